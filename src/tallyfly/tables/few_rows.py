"""A frame of a few rows, as in a request, for which setting up a table would take far longer than scoring them.

It reads only values that a table would read without a word, and remembers what `ColumnReader` made of each text.
"""

import datetime
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tallyfly.rows.column import Column, Columns
from tallyfly.rows.column_rows import ColumnRows

_FLOATS = {float, np.float64, np.float32}
_INTEGERS = {int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}
_BOOLEANS = {bool, np.bool_}
_LARGEST_INTEGER = 2**63 - 1
_EXACT_IN_FLOAT32 = 2**24
_SPELLINGS_OF_NOTHING = "", "nan", "<NA>", "NaT"
_LONGEST_TEXT = 256  # that is remembered


def few_rows(frame: Any, labels: list[str], columns: Columns) -> ColumnRows | None:
    """None if some value needs the whole table's reading. The `labels` must include every column's name."""
    try:
        fields = _fields_of(frame, labels, columns)
    except (OverflowError, ValueError):  # as for a date that Python cannot hold
        return None
    values = [_read(column, field) for column, own in zip(columns, fields, strict=True) for field in own]
    if None in values:
        return None
    return ColumnRows(np.array(values).reshape(len(columns), -1), columns)


def _fields_of(frame: Any, labels: list[str], columns: Columns) -> list[Sequence[Any]]:
    if len(frame) == 1 and hasattr(frame, "iloc"):  # pandas gives a row sooner than its columns
        by_name = dict(zip(labels, frame.iloc[0].to_list(), strict=True))
        return [(by_name[column.name],) for column in columns]
    return [frame[column.name].to_list() for column in columns]


def _read(column: Column, field: Any) -> float | None:
    kind = type(field)
    is_number = math.isfinite(field) if kind in _FLOATS else kind in _INTEGERS and abs(int(field)) <= _LARGEST_INTEGER
    if is_number and column.kind == "number":
        return _read_alone(column, field) if column.missing else float(field)
    if field is None or kind.__name__ in ("NAType", "NaTType") or (kind in _FLOATS and math.isnan(field)):
        return math.nan if column.kind != "category" or _has_no_empty_category(column) else None
    if kind in _BOOLEANS and column.kind == "boolean":
        return float(field)
    is_short_text = kind is str and len(field) <= _LONGEST_TEXT
    if column.is_indicator and (is_short_text or kind in _BOOLEANS or (is_number and _is_plain_code(field))):
        return _remembered(column, field)
    if column.kind == "date" and _is_plain_date(field):
        return _read_alone(column, field)
    return None  # numbers and dates in text are read as the other fields show


def _is_plain_code(number: Any) -> bool:
    """A float may have been a narrower one, or an integer, before it came here. A table would spell each in its way."""
    if type(number) in _INTEGERS:
        return True
    is_minus_zero = number == 0 and math.copysign(1, number) < 0
    return bool(number % 1 == 0 and abs(number) < _EXACT_IN_FLOAT32 and not is_minus_zero)


def _is_plain_date(field: Any) -> bool:
    """Those of pandas can be finer and farther than Python's."""
    if not isinstance(field, datetime.date):
        return False
    return datetime.MINYEAR <= field.year <= datetime.MAXYEAR and not getattr(field, "nanosecond", 0)


@lru_cache(maxsize=2**12)
def _has_no_empty_category(column: Column) -> bool:
    """A table may spell out a missing value, and a schema may list that text as a category."""
    values = [_read_alone(column, text) for text in _SPELLINGS_OF_NOTHING]
    return all(value is not None and math.isnan(value) for value in values)


def _read_alone(column: Column, field: Any) -> float | None:
    """As in a table of this one field; None if that table's report would mention it."""
    from tallyfly.tables.batches import field_alone  # it imports Arrow, which numbers must not pay for

    return field_alone(column, field)


_remembered = lru_cache(maxsize=2**12, typed=True)(_read_alone)
