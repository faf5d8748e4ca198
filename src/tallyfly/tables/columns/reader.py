"""Reads one column by its kind, and keeps count of what it could not use."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from tallyfly.base.matching import MISSING, TRUTH, Matcher, label_matcher, listed, loose, tidy
from tallyfly.rows.column import Column
from tallyfly.tables.columns.dates import parse_date
from tallyfly.tables.columns.faults import Ambiguous, Unreadable
from tallyfly.tables.columns.fields import Fields
from tallyfly.tables.columns.numbers import parse_number

_EXAMPLES = 100
_LEAST_TO_JUDGE = 5  # values; with fewer, as in a request for one row, "mostly" says nothing
FIX_OR_SKIP = "correct it or, if it stands for no value, name it with --missing"


def refuse_mixed_percentages(fields: Fields, values: np.ndarray) -> None:
    """12% is 0.12, so a bare 12 beside it is in doubt. `values` has one for each of the cells' texts."""
    marked = np.array(["%" in text for text in fields.texts]) & ~np.isnan(values)
    if marked.any() and (bare := ~marked & (np.abs(values) > 0)).any():
        raise fields.refusal(int(np.argmax(bare)), "has no % sign, but other numbers there do; write them all alike")


class ColumnReader:
    """Gives a number for each cell: its value, its days since 1970, or its category's position. NaN is missing."""

    def __init__(self, column: Column) -> None:
        self.column, self.n_rows, self.n_missing, self.n_unknown, self.n_outside = column, 0, 0, 0, 0
        self.unknown: Counter[str] = Counter()  # some of the unknown categories
        self._codes = set(map(loose, column.missing))
        self._coded_values = []
        for code in column.missing:
            with suppress(Unreadable):
                self._coded_values.append(parse_date(code, None) if column.kind == "date" else parse_number(code, "."))
        self._matcher: Matcher[int] | None = None
        if column.is_indicator:
            self._matcher = label_matcher(column.categories or (False, True), column.aliases)

    def read(self, fields: Fields) -> np.ndarray:
        n_unknown = self.n_unknown
        values = self._categories(fields, self._matcher) if self._matcher else self._amounts(fields)
        self.n_rows += len(values)
        self.n_missing += int(np.count_nonzero(np.isnan(values))) - (self.n_unknown - n_unknown)
        if bounds := self.column.bounds:
            self.n_outside += int(np.count_nonzero((values < bounds[0]) | (values > bounds[1])))
        return values

    def _is_missing(self, text: str) -> bool:
        return tidy(text) in MISSING or (bool(self._codes) and loose(text) in self._codes)

    def _amounts(self, fields: Fields) -> np.ndarray:
        is_date = self.column.kind == "date"
        values = fields.plain_dates() if is_date else fields.plain_numbers()
        if values is None:
            parse, convention = (parse_date, fields.date_order()) if is_date else (parse_number, fields.decimal())
            distinct = np.full(len(fields.texts), np.nan)
            for position, text in enumerate(fields.texts):
                try:
                    distinct[position] = np.nan if self._is_missing(text) else parse(tidy(text), convention)
                except Unreadable as fault:
                    advice = "" if isinstance(fault, Ambiguous) else f"; {FIX_OR_SKIP}"
                    raise fields.refusal(position, f"{fault}{advice}") from None
            refuse_mixed_percentages(fields, distinct)
            values = distinct[fields.positions]
        return np.where(np.isin(values, self._coded_values), np.nan, values) if self._coded_values else values

    def _categories(self, fields: Fields, matcher: Matcher[int]) -> np.ndarray:
        distinct = np.full(len(fields.texts), np.nan)
        for position, text in enumerate(fields.texts):
            found = matcher.find(text, loosely=False)
            if found is None and not self._is_missing(text) and (found := matcher.find(text)) is None:
                self._meet_unknown(fields, position)
            if found is not None:
                distinct[position] = found
        return distinct[fields.positions]

    def _meet_unknown(self, fields: Fields, position: int) -> None:
        text, count = tidy(fields.texts[position]), int(fields.counts[position])
        self.n_unknown += count
        if text in self.unknown or len(self.unknown) < _EXAMPLES:
            self.unknown[text] += count

    @property
    def is_mostly_unknown(self) -> bool:
        n_present = self.n_rows - self.n_missing
        return n_present >= _LEAST_TO_JUDGE and 2 * self.n_unknown > n_present

    @property
    def unknown_in_words(self) -> str:
        known = self.column.categories or [word for word in TRUTH if len(word) > 1]
        return (
            f"{self.n_unknown:,} of {self.n_rows - self.n_missing:,} values in column {self.column.name!r} are unknown "
            f"to the plan ({listed((text for text, _ in self.unknown.most_common()), 4)}; it has {listed(known)})"
        )


class LabelReader(ColumnReader):
    """Gives each cell's class number. An unknown label is refused."""

    def __init__(self, column: Column, classes: Sequence[object]) -> None:
        super().__init__(column)
        self._classes, self._matcher = classes, label_matcher(classes, column.aliases)

    def _meet_unknown(self, fields: Fields, position: int) -> None:
        raise fields.refusal(
            position,
            f"is not one of the plan's classes ({listed(self._classes, 10)}); correct it, or make a plan that has it",
        )
