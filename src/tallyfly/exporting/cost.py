"""What exporting cost, on rows that had no part in it."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tallyfly.base import threads
from tallyfly.exporting.program import Program
from tallyfly.exporting.watching import Watching
from tallyfly.model.classifier import Classifier
from tallyfly.model.model import Model
from tallyfly.model.novelty_filter import NoveltyFilter
from tallyfly.model.scorers import log_softmax
from tallyfly.rows.blocks import Rows, in_encoder_order

Part = tuple[Rows, np.ndarray | None]  # with their class numbers, if those are known
Cost = dict[str, Any]
_VALUES_AT_ONCE = 2**22
_LEAST_LOG = np.log(1e-15)  # of a probability, or one row of a class that is ruled out would be all the loss


def cost_of(model: Model, program: Program, parts: Iterable[Part]) -> Cost:
    """Each figure but `rows` and `agreement` is a pair: the model's, and the header's."""
    if isinstance(model, NoveltyFilter):
        assert isinstance(program, Watching)
        return _of_filter(model, program, parts)
    assert isinstance(model, Classifier)
    return _of_classifier(model, program, parts)


def _scored(
    model: Classifier | NoveltyFilter, program: Program, parts: Iterable[Part]
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """The model's scores and the header's, stacked, and the truth."""
    for rows, truth in parts:
        if len(rows):
            yield np.stack([model.scores(rows), scores_in_header(model, program, rows)]), truth


def scores_in_header(model: Model, program: Program, rows: Rows) -> np.ndarray:
    height = max(1, _VALUES_AT_ONCE // (model.plan.circuit.n_slots * model.plan.n_classes))
    arranged = in_encoder_order(rows, model.plan.columns)
    return np.concatenate([program.scores(model.device, arranged, batch) for batch in threads.spans(len(rows), height)])


def _of_classifier(model: Classifier, program: Program, parts: Iterable[Part]) -> Cost:
    n_classes = model.plan.n_classes
    n_rows = 0
    n_agreed = 0
    class_rows = np.zeros(n_classes, np.int64)
    n_right = np.zeros((2, n_classes), np.int64)
    losses = np.zeros(2)
    for both, truth in _scored(model, program, parts):
        predicted = list(map(model.predicted_numbers, both))
        n_rows += both.shape[1]
        n_agreed += int((predicted[0] == predicted[1]).sum())
        if truth is not None:
            class_rows += np.bincount(truth, minlength=n_classes)
            n_right += [np.bincount(truth[each == truth], minlength=n_classes) for each in predicted]
            logs = np.array([log_softmax(scores)[np.arange(len(truth)), truth] for scores in both])
            losses -= np.maximum(logs, _LEAST_LOG).sum(axis=1)
    cost: Cost = {"rows": n_rows, "agreement": n_agreed / max(n_rows, 1)}
    if class_rows.any():
        rarest = int(np.where(class_rows > 0, class_rows, n_rows + 1).argmin())
        cost["accuracy"] = (n_right.sum(axis=1) / n_rows).tolist()
        cost["rarest_class"] = model.classes.tolist()[rarest]
        cost["rarest_recall"] = (n_right[:, rarest] / class_rows[rarest]).tolist()
        cost["log_loss"] = (losses / n_rows).tolist()
    return cost


def _of_filter(model: NoveltyFilter, program: Watching, parts: Iterable[Part]) -> Cost:
    n_rows = 0
    n_agreed = 0
    change = 0.0
    n_flagged = np.zeros(2, np.int64)
    for both, _ in _scored(model, program, parts):
        n_rows += both.shape[1]
        change += float(np.abs(both[0] - both[1]).sum())
        if model.threshold is not None:
            flagged = both < np.array([[model.threshold], [program.threshold]])
            n_agreed += int((flagged[0] == flagged[1]).sum())
            n_flagged += flagged.sum(axis=1)
    cost: Cost = {"rows": n_rows, "score_change": change / max(n_rows, 1)}
    if model.threshold is not None:
        cost["agreement"] = n_agreed / max(n_rows, 1)
        cost["flagged"] = (n_flagged / max(n_rows, 1)).tolist()
    return cost
