"""Scoring a model on labelled rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tallyfly.base.matching import find_columns
from tallyfly.errors import require
from tallyfly.judging.groups import Grouping
from tallyfly.judging.outcomes import Outcomes
from tallyfly.judging.results import Results, results_of
from tallyfly.judging.scorecard import Scorecard
from tallyfly.model.classifier import Classifier
from tallyfly.model.model import Model
from tallyfly.rows.arrays import is_frame
from tallyfly.rows.blocks import Rows
from tallyfly.rows.people import person_hashes
from tallyfly.tables.batches import Batch, rows_in_memory
from tallyfly.tables.inputs import rows_under
from tallyfly.tables.repeats import Repeats


class Labelled(NamedTuple):
    """Some rows to score."""

    rows: Rows
    truth: np.ndarray  # class numbers
    groups: np.ndarray | None = None  # each row's, by name
    persons: Any = None  # those whose rows are to be limited

    def added_to(self, repeats: Repeats) -> Repeats:
        if self.rows.persons is None:
            return repeats
        hashes = person_hashes(self.rows.persons)
        return repeats.including_hashes(hashes[hashes > 0])

    def each_group(self, grouping: Grouping | None, met: Iterable[str]) -> Iterator[tuple[str, np.ndarray | slice]]:
        """Its name, and which rows are in it. With no grouping, all rows are in one with an empty name."""
        if grouping is None or self.groups is None:
            yield "", slice(None)
            return
        names = set(self.groups.tolist())
        grouping.require_few(len(names.union(met)))
        for name in names:
            yield name, self.groups == name


def carried_for(grouping: Grouping | None) -> list[str]:
    """The columns whose text must be read beside the features."""
    return [grouping.name] if grouping and not grouping.column else []


def labelled_in(batches: Iterable[Batch], model: Model, grouping: Grouping | None) -> Iterator[Labelled]:
    for batch in batches:
        assert batch.class_numbers is not None
        groups = None
        if grouping:
            groups = grouping.of_features(batch.X) if grouping.column else grouping.of_texts(batch.carried[0])
        yield Labelled(rows_under(model.plan, model.device, batch.X), batch.class_numbers, groups, batch.persons)


def groups_in(
    X: Any, n_rows: int, model: Classifier, by: Any, by_values: Any, by_cuts: Any
) -> tuple[Grouping | None, np.ndarray | None]:
    """For rows in memory. `by` names a column of a data frame, or has a value for each row."""
    if by is None:
        require(not len(by_values) and not len(by_cuts), "`by_values=` and `by_cuts=` need `by=`")
        return None, None
    if not isinstance(by, str):
        values = np.asarray(by, object)
        require(values.shape == (n_rows,), f"`by=` must name a column, or give a value for each of the {n_rows:,} rows")
        grouping = Grouping.of(None, str(getattr(by, "name", None) or "group"), by_values, by_cuts)
        return grouping, grouping.of_texts(values)
    require(is_frame(X), "`by=` can name a column only of a data frame; give a value for each row")
    grouping = Grouping.of(model.plan.columns, by, by_values, by_cuts)
    if grouping.column:
        return grouping, grouping.of_features(rows_in_memory(X, (grouping.column,)))
    (at,) = find_columns(list(map(str, X.columns)), [by], "X")
    return grouping, grouping.of_texts(np.asarray(X[X.columns[at]], object))


def outcomes_on(
    model: Classifier, parts: Iterable[Labelled], grouping: Grouping | None = None
) -> tuple[Outcomes, dict[str, Outcomes]]:
    """Of all the rows, and of each group."""
    whole = Scorecard(model.plan.n_classes)
    by_group: dict[str, Scorecard] = defaultdict(lambda: Scorecard(model.plan.n_classes))
    repeats = Repeats("")
    for part in parts:
        repeats = part.added_to(repeats)
        scores = model.scores(part.rows)
        predicted = model.predicted_numbers(scores)
        whole.add(part.truth, scores, predicted)
        if grouping is None:
            continue
        for name, inside in part.each_group(grouping, by_group):
            by_group[name].add(part.truth[inside], scores[inside], predicted[inside])
    names = grouping.in_order(list(by_group)) if grouping else []

    def outcomes_of(card: Scorecard) -> Outcomes:
        return replace(card.outcomes(), crowding=repeats.crowding)

    return outcomes_of(whole), {name: outcomes_of(by_group[name]) for name in names}


def evaluated(model: Classifier, parts: Iterable[Labelled], grouping: Grouping | None, positive: Any) -> Results:
    """The exact figures, for the eyes of whoever holds the rows."""
    classes = model.classes.tolist()
    number = model.positive_class(positive)
    whole, by_group = outcomes_on(model, parts, grouping)
    results = results_of(whole, classes, number)
    if grouping:
        results["by"] = grouping.name
        results["groups"] = {name: results_of(outcomes, classes, number) for name, outcomes in by_group.items()}
    return results
