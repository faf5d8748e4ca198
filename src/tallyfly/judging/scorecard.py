"""`Outcomes` gathered batch by batch, in memory that does not grow with the rows."""

from collections import Counter
from dataclasses import replace

import numpy as np

from tallyfly.judging.outcomes import Outcomes, contests, log_odds_of
from tallyfly.judging.ranking import SUREST, Ranking
from tallyfly.model.scorers import softmax
from tallyfly.tables.columns.histogram import Histogram

_BUCKETS = 2**22  # for all classes together; ROC AUC is exact until a class's scores outnumber its part
_MOST_EACH = 2**16


class _Sides:
    """The log-odds of one class's own rows, and of the rest."""

    def __init__(self, most: int) -> None:
        self._rest = self._own = Histogram(most)

    def add(self, is_own: np.ndarray, log_odds: np.ndarray) -> None:
        self._rest = self._rest.including(log_odds[~is_own])
        self._own = self._own.including(log_odds[is_own])

    def ranking(self) -> Ranking:
        both = replace(self._own, most=2 * self._own.most) + self._rest
        binned = np.zeros((2, len(both.keys)))
        for counts, side in zip(binned, (self._rest, self._own), strict=True):
            np.add.at(counts, np.searchsorted(both.keys, side.keys >> (both.shift - side.shift)), side.counts)
        return Ranking(np.clip(both.values, -SUREST, SUREST), binned)


class Scorecard:
    def __init__(self, n_classes: int) -> None:
        most = max(256, min(_MOST_EACH, _BUCKETS // n_classes))
        self._by_class = [_Sides(most) for _ in range(n_classes)]
        self._contest = _Sides(_MOST_EACH) if n_classes > 2 else None
        self._confusion = Counter[int]()

    def add(self, truth: np.ndarray, scores: np.ndarray, predicted: np.ndarray) -> None:
        """`truth` and `predicted` hold class numbers."""
        pairs, counts = np.unique(truth.astype(np.int64) * len(self._by_class) + predicted, return_counts=True)
        self._confusion.update(dict(zip(pairs.tolist(), counts.tolist(), strict=True)))
        for number, log_odds in enumerate(log_odds_of(softmax(scores)).T):
            self._by_class[number].add(truth == number, log_odds)
        if self._contest:
            self._contest.add(*contests(truth, scores))

    def outcomes(self) -> Outcomes:
        confusion = np.zeros((len(self._by_class),) * 2)
        confusion.flat[list(self._confusion)] = list(self._confusion.values())
        rankings = [sides.ranking() for sides in self._by_class]
        return Outcomes(rankings, confusion, contest=self._contest.ranking() if self._contest else None)
