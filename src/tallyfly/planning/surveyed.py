"""From the parties' surveys to what planning needs."""

from collections import Counter
from typing import Any

import numpy as np

from tallyfly.base import files
from tallyfly.base.matching import TRUTH, loose, merge_spellings
from tallyfly.errors import require
from tallyfly.planning.spreads import Counted, SpreadSummary
from tallyfly.rows.column import Column, ranked
from tallyfly.tables.columns.choosing import Choices, choose_columns
from tallyfly.tables.columns.profile import Profile
from tallyfly.tables.surveys import Survey, add_surveys


def pooled_survey(surveys: Any) -> Survey:
    """Of surveys, or of their paths or bytes."""
    return add_surveys([surveys] if isinstance(surveys, Survey) or files.is_source(surveys) else surveys)


def survey_summary(survey: Survey, choices: Choices, by_position: bool) -> SpreadSummary:
    if survey.named:
        choices.apply(survey.profiles, "the surveys")
        chosen = choose_columns(survey.profiles, survey.n_rows)
        columns = [column.spanning(*_spreads(column, profile)[0].ends) for column, profile in chosen]
        spreads = [spread for pair in chosen for spread in _spreads(*pair)]
        summary = SpreadSummary(spreads, tuple(columns) if by_position else ranked(columns))
    else:
        require(choices == Choices(), "columns cannot be chosen in surveys of arrays, which have no names")
        summary = SpreadSummary([_spreads(Column(p.name, "number"), p)[0] for p in survey.profiles], None)
    summary.n_rows = survey.n_rows
    summary.label_column = Column(survey.label, "label") if survey.label else None
    return summary


def _spreads(column: Column, profile: Profile) -> list[Counted]:
    texts = profile.texts or Counter()
    if column.kind == "category":
        return [Counted.indicator(count, profile.n_present) for count in merge_spellings(texts).values()]
    if column.kind == "boolean":
        return [Counted.indicator(sum(count for text, count in texts.items() if TRUTH[loose(text)]), profile.n_present)]
    found = profile.dates if column.kind == "date" else profile.numbers
    found = found if found.n else found.including(np.zeros(1))
    return [Counted(found.values, found.counts, (found.low, found.high))]
