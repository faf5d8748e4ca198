"""Scoring a model on labelled rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tallyfly.base.matching import listed
from tallyfly.errors import require
from tallyfly.judging.groups import Grouping
from tallyfly.judging.results import Results, results_of
from tallyfly.judging.scorecard import Scorecard
from tallyfly.model.classifier import Classifier
from tallyfly.rows.blocks import Rows
from tallyfly.rows.labels import matched
from tallyfly.tables.batches import Batch
from tallyfly.tables.inputs import rows_under


class Labelled(NamedTuple):
    """Some rows to score."""

    rows: Rows
    truth: np.ndarray  # class numbers
    groups: np.ndarray | None = None  # each row's, by name
    persons: Any = None


def carried_for(grouping: Grouping | None) -> list[str]:
    """The columns whose text must be read beside the features."""
    return [grouping.name] if grouping and not grouping.column else []


def labelled_in(batches: Iterable[Batch], model: Classifier, grouping: Grouping | None) -> Iterator[Labelled]:
    for batch in batches:
        assert batch.class_numbers is not None
        groups = None
        if grouping:
            groups = grouping.of_features(batch.X) if grouping.column else grouping.of_texts(batch.carried[0])
        yield Labelled(rows_under(model.plan, model.device, batch.X), batch.class_numbers, groups, batch.persons)


def positive_class(model: Classifier, label: Any) -> int:
    """The number of the class that counts as the event: by default, the second of two."""
    classes = model.classes.tolist()
    if label is None:
        return len(classes) - 1
    require(len(classes) == 2, f"`positive=` is for two classes, and this model has {len(classes):,}")
    number = int(matched(np.array([label], object), classes)[0])
    require(number >= 0, f"`positive=` must be one of the classes, {listed(classes)}, not {label!r}")
    return number


def evaluated(model: Classifier, parts: Iterable[Labelled], grouping: Grouping | None, positive: Any) -> Results:
    """The exact figures, for the eyes of whoever holds the rows."""
    classes = model.classes.tolist()
    number = positive_class(model, positive)
    whole = Scorecard(len(classes))
    by_group: dict[str, Scorecard] = defaultdict(lambda: Scorecard(len(classes)))
    for part in parts:
        scores = model.scores(part.rows)
        predicted = scores.argmax(axis=1)
        whole.add(part.truth, scores, predicted)
        if grouping and part.groups is not None:
            names = set(part.groups.tolist())
            grouping.require_few(len(names.union(by_group)))
            for name in names:
                inside = part.groups == name
                by_group[name].add(part.truth[inside], scores[inside], predicted[inside])
    results = results_of(whole.outcomes(), classes, number)
    if grouping:
        results["by"] = grouping.name
        results["groups"] = {
            name: results_of(by_group[name].outcomes(), classes, number) for name in grouping.in_order(list(by_group))
        }
    return results
