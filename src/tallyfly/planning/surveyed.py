"""From the parties' surveys to what planning needs."""

from collections import Counter
from typing import Any

import numpy as np

from tallyfly.base import files
from tallyfly.base.matching import TRUTH, loose, merge_spellings
from tallyfly.errors import require
from tallyfly.planning.importance import MOST_CUTS, best_gain, importance_of
from tallyfly.planning.spreads import Counted, SpreadSummary
from tallyfly.planning.summary import even_steps
from tallyfly.rows.column import Column, feature_order, ranked
from tallyfly.tables.columns.by_class import ByClass, text_key
from tallyfly.tables.columns.choosing import Choices, choose_columns
from tallyfly.tables.columns.profile import Profile
from tallyfly.tables.surveys import Survey, add_surveys


def pooled_survey(surveys: Any) -> Survey:
    """Of surveys, or of their paths or bytes."""
    return add_surveys([surveys] if isinstance(surveys, Survey) or files.is_source(surveys) else surveys)


def survey_summary(survey: Survey, choices: Choices, by_position: bool) -> SpreadSummary:
    columns = None
    if survey.named:
        choices.apply(survey.profiles, "the surveys")
        chosen = choose_columns(survey.profiles, survey.n_rows)
        spanning = [column.spanning(*_spreads(column, profile)[0].ends) for column, profile in chosen]
        columns = tuple(spanning) if by_position else ranked(spanning)
    else:
        require(choices == Choices(), "columns cannot be chosen in surveys of arrays, which have no names")
        chosen = [(Column(profile.name, "number"), profile) for profile in survey.profiles]
    summary = SpreadSummary([spread for pair in chosen for spread in _spreads(*pair)], columns)
    summary.n_rows = survey.n_rows
    summary.label_column = Column(survey.label, "label") if survey.label else None
    if survey.by_class and len((classes := _Classes(survey.label_counts)).rows) > 1:
        gains = np.array([gain for pair in chosen for gain in _gains(*pair, classes)])
        order = feature_order(columns) if columns else slice(None)
        summary.importance = importance_of(gains[order], survey.n_rows, len(classes.rows))
    return summary


class _Classes:
    """The labels, with those that are one class in different spellings together."""

    def __init__(self, label_counts: Counter[str]) -> None:
        self._labels = tuple(sorted(label_counts))
        names = [loose(label) for label in self._labels]
        if set(names) <= set(TRUTH):
            names = [str(TRUTH[name]) for name in names]
        self._members = (np.array(names)[:, None] == np.unique(names)).astype(np.int64)
        self.rows = np.array([label_counts[label] for label in self._labels]) @ self._members

    def counts(self, table: ByClass) -> np.ndarray:
        """[key, class]."""
        return table.at(table.keys, self._labels, table.shift) @ self._members


def _gains(column: Column, profile: Profile, classes: _Classes) -> list[float]:
    """What each of the column's features says about the class. A number among categories gets its column's gain."""
    table = profile.dates_by_class if column.kind == "date" else profile.numbers_by_class
    by_cuts = _gain_of_cuts(classes.counts(table), classes.rows)
    if not column.is_indicator:
        return [by_cuts]
    by_key = dict(zip(profile.texts_by_class.keys.tolist(), classes.counts(profile.texts_by_class), strict=True))
    by_value: dict[Any, np.ndarray] = {}
    for text in profile.texts or ():
        if text_key(text) in by_key:
            value = TRUTH[loose(text)] if column.kind == "boolean" else loose(text)
            by_value[value] = by_value.get(value, 0) + by_key[text_key(text)]
    gains = {value: best_gain(counts[None], classes.rows) for value, counts in by_value.items()}
    if column.kind == "boolean":
        return [max(by_cuts, *gains.values(), 0.0)]
    return [gains.get(loose(category), by_cuts) for category in column.categories]


def _gain_of_cuts(counts: np.ndarray, class_rows: np.ndarray) -> float:
    """From [bucket, class] counts. The rows with no value come first."""
    below = np.cumsum([class_rows - counts.sum(axis=0), *counts], axis=0)
    places = np.searchsorted(below.sum(axis=1), even_steps(MOST_CUTS) * class_rows.sum())
    either_side = np.union1d(places, np.maximum(places - 1, 0))
    return best_gain(below[either_side], class_rows)


def _spreads(column: Column, profile: Profile) -> list[Counted]:
    texts = profile.texts or Counter()
    if column.kind == "category":
        return [Counted.indicator(count, profile.n_present) for count in merge_spellings(texts).values()]
    if column.kind == "boolean":
        return [Counted.indicator(sum(count for text, count in texts.items() if TRUTH[loose(text)]), profile.n_present)]
    found = profile.dates if column.kind == "date" else profile.numbers
    found = found if found.n else found.including(np.zeros(1))
    return [Counted(found.values, found.counts, (found.low, found.high))]
