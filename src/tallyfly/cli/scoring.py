"""How well a classifier does, gathered batch by batch in memory that does not grow with the rows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from tallyfly.rows.labels import Label
from tallyfly.tables.columns.histogram import Histogram

_BUCKETS = 2**22  # for all classes together; ROC AUC is exact until a class's scores outnumber its part
_MOST_EACH = 2**16


class Scorecard:
    def __init__(self, classes: Sequence[Label]) -> None:
        self.classes, self._confusion = classes, Counter[int]()
        empty = Histogram(max(256, min(_MOST_EACH, _BUCKETS // len(classes))))
        self._others, self._own = [empty] * len(classes), [empty] * len(classes)

    def add(self, truth: np.ndarray, probabilities: np.ndarray) -> None:
        """`truth` holds class numbers."""
        pairs, counts = np.unique(
            truth.astype(np.int64) * len(self.classes) + probabilities.argmax(1), return_counts=True
        )
        self._confusion.update(dict(zip(pairs.tolist(), counts.tolist(), strict=True)))
        with np.errstate(divide="ignore"):  # log-odds, since a histogram would blur probabilities near 1
            odds = np.clip(np.log(probabilities) - np.log1p(-probabilities), -1e3, 1e3)
        for number, scores in enumerate(odds.T):
            self._own[number] = self._own[number].including(scores[truth == number])
            self._others[number] = self._others[number].including(scores[truth != number])

    def results(self) -> dict[str, Any]:
        n = len(self.classes)
        confusion = np.zeros((n, n), np.int64)
        confusion.flat[list(self._confusion)] = list(self._confusion.values())
        right, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
        areas = [_area(own, others) for own, others in zip(self._own, self._others, strict=True)]
        known = [area for area in areas if area is not None]
        per_class = [
            {
                "class": self.classes[i],
                "rows": int(actual[i]),
                "recall": _ratio(right[i], actual[i]),
                "precision": _ratio(right[i], predicted[i]),
                "f1": _ratio(2 * right[i], actual[i] + predicted[i]),
                "roc_auc": areas[i],
            }
            for i in range(n)
        ]
        return {
            "rows": int(actual.sum()),
            "accuracy": _ratio(right.sum(), actual.sum()),
            "majority_baseline": _ratio(actual.max(), actual.sum()),
            "balanced_accuracy": float(np.mean(right[actual > 0] / actual[actual > 0])),
            "roc_auc": (known[-1] if n == 2 else float(np.mean(known))) if known else None,
            "classes": list(self.classes),
            "per_class": per_class,
            "confusion_matrix": confusion.tolist(),
        }


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _area(own: Histogram, others: Histogram) -> float | None:
    """The chance that a row of the class scores above a row of another; a tie counts half."""
    if not own.n or not others.n:
        return None
    shift = max(own.shift, others.shift)
    keys, other_keys = own.keys >> (shift - own.shift), others.keys >> (shift - others.shift)
    running = np.append(0, np.cumsum(others.counts)) / others.n
    below, up_to = (running[np.searchsorted(other_keys, keys, side)] for side in ("left", "right"))
    return float((own.counts * (below + up_to)).sum() / (2 * own.n))
