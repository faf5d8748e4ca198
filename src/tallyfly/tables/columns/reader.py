"""Reads one column by its kind, and keeps count of what it could not use."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa

from tallyfly.base.matching import MISSING, USUAL_MISSING, listed, loose, tidy
from tallyfly.rows.blocks import INFINITY
from tallyfly.rows.column import Column, date_text
from tallyfly.tables.columns.categories import Categories
from tallyfly.tables.columns.dates import date_readings, parse_date
from tallyfly.tables.columns.faults import Ambiguous, Unreadable
from tallyfly.tables.columns.fields import Fields
from tallyfly.tables.columns.numbers import parse_number, parse_result
from tallyfly.tables.columns.policy import Policy
from tallyfly.tables.columns.report import ColumnReport

FIX_OR_SKIP = "correct it or, if it stands for no value, name it with `missing=`"
_CODE_FOUND_BY_VALUE = re.compile(r"-?[0-9]+(\.[0-9]+)?|\D*")  # one that is no number at all is never read as one


def refuse_mixed_percentages(fields: Fields, values: np.ndarray, policy: Policy) -> None:
    """12% is 0.12, so a bare 12 beside it is in doubt. `values` has one for each of the fields' texts."""
    marked = np.array(["%" in text for text in fields.texts]) & ~np.isnan(values)
    bare = ~marked & (np.abs(values) > 0)
    if marked.any() and bare.any():
        fault = "has no % sign, but other numbers there do; write them all alike"
        policy.refuse_value(fields, int(np.argmax(bare)), fault)


def _with_advice(fault: Unreadable, text: str) -> str:
    if text in ("inf", "-inf"):  # as a float is spelled
        return f"is {INFINITY}"
    return str(fault) if isinstance(fault, Ambiguous) else f"{fault}; {FIX_OR_SKIP}"


@lru_cache(maxsize=1024)
def _categories_of(column: Column) -> Categories:
    """Kept, since a model reads the same columns again for every request."""
    return Categories(column.categories or (False, True), column)


class ColumnReader:
    """Gives a number for each field: its value, its days since 1970, or its category's position. NaN is missing."""

    def __init__(self, column: Column, policy: Policy) -> None:
        self.column = column
        self.report = ColumnReport(column)
        self._policy = policy
        self._is_date = column.kind == "date"
        self._codes = set(map(loose, column.missing))
        self._coded_values = []
        for code in column.missing:
            with suppress(Unreadable):
                self._coded_values.append(parse_date(code, None) if self._is_date else parse_number(code, "."))
        # What "9,999" is worth depends on the decimal mark, so only its text shows that it is the code.
        self._needs_text = column.kind == "number" and not all(map(_CODE_FOUND_BY_VALUE.fullmatch, self._codes))
        self.needs_only_numbers = column.kind == "number" and not self._needs_text
        self._known: Categories | None = None
        if column.is_indicator:
            self._known = _categories_of(column)

    def read(self, fields: Fields) -> np.ndarray:
        report = self.report
        n_unknown_before = report.n_unknown
        values = self._categories(fields, self._known) if self._known else self._amounts(fields)
        report.n_rows += len(values)
        report.n_missing += int(np.count_nonzero(np.isnan(values))) - (report.n_unknown - n_unknown_before)
        if self.column.bounds:
            low, high = self.column.bounds
            report.n_outside += int(np.count_nonzero((values < low) | (values > high)))
        return values

    def _is_missing(self, text: str, usual: frozenset[str] = MISSING) -> bool:
        return tidy(text) in usual or (bool(self._codes) and loose(text) in self._codes)

    def _amounts(self, fields: Fields) -> np.ndarray:
        is_read_as_text = self._needs_text and pa.types.is_string(fields.values.type)
        values = None if is_read_as_text else self._policy.amounts_at_once(fields, self._is_date)
        if values is None:
            values = self._distinct_amounts(fields)[fields.positions]
        return np.where(np.isin(values, self._coded_values), np.nan, values) if self._coded_values else values

    def _distinct_amounts(self, fields: Fields) -> np.ndarray:
        """One for each of the fields' texts."""
        values = np.full(fields.n_distinct, np.nan) if self._is_date else fields.simple_numbers()
        convention = fields.date_order if self._is_date else fields.decimal
        for position in np.flatnonzero(np.isnan(values)).tolist():
            text = fields.texts[position]
            if self._is_missing(text):
                continue
            try:
                if self._is_date:
                    values[position] = self._date(fields, position, convention)
                else:
                    values[position] = parse_result(tidy(text), convention)
            except Unreadable as fault:
                self._policy.refuse_value(fields, position, _with_advice(fault, text))
                self._meet_unknown(fields, position)
        refuse_mixed_percentages(fields, values, self._policy)
        return values

    def _date(self, fields: Fields, position: int, order: str | None) -> float:
        readings = date_readings(tidy(fields.texts[position]), order)
        if len(readings) == 1 or not self.column.bounds:
            return readings[0]
        low, high = self.column.bounds
        allowed = [day for day in readings if low <= day <= high]
        if self.column.century_by_bounds:
            if len(allowed) > 1:
                either = " or ".join(map(date_text, sorted(allowed)))
                raise Ambiguous(f"could be {either}; write years with four digits, or narrow the column's bounds")
            return min(readings, key=lambda day: max(low - day, day - high))
        if allowed and readings[0] not in allowed:
            fault = (
                f"would be {date_text(readings[0])} under this plan, whose bounds allow only {date_text(allowed[0])}; "
                "write years with four digits"
            )
            self._policy.refuse_value(fields, position, fault)
        return readings[0]

    def _categories(self, fields: Fields, known: Categories) -> np.ndarray:
        distinct = [self._category(fields, position, known) for position in range(fields.n_distinct)]
        return np.array(distinct, float).take(fields.positions)

    def _category(self, fields: Fields, position: int, known: Categories) -> int | None:
        text = fields.texts[position]
        found = known.exactly(text)
        is_near_miss = False
        if found is None:
            if known.codes_like_na and tidy(text) == "NA":
                self.report.add_na(int(fields.counts[position]), known.codes_like_na)
            if self._is_missing(text, USUAL_MISSING):
                return None
            found = known.loosely(text)
            if found is None:
                if not self._is_missing(text):  # only now, since a plan may have a category such as ".a"
                    self._meet_unknown(fields, position)
                return None
            is_near_miss = known.is_near_miss(text)
        if is_near_miss:
            self.report.add_near_miss(tidy(text), str(known.numeral_for(text)))
        elif numeral := known.numeral_for(text):
            self.report.numerals_met.add(numeral)
        return found

    def _meet_unknown(self, fields: Fields, position: int) -> None:
        self.report.add_unknown(tidy(fields.texts[position]), int(fields.counts[position]))


class LabelReader(ColumnReader):
    """Gives each field's class number. A strict policy refuses an unknown label."""

    def __init__(self, column: Column, classes: Sequence[object], policy: Policy) -> None:
        super().__init__(column, policy)
        self._known = Categories(classes, column)
        self._fault = (
            f"is not one of the plan's classes ({listed(classes, 10)}); correct it, or add it with `with_classes`"
        )

    def _meet_unknown(self, fields: Fields, position: int) -> None:
        self._policy.refuse_value(fields, position, self._fault)
        super()._meet_unknown(fields, position)
