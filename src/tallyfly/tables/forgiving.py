"""Reading for a private node: no value is refused, and no row bears on how another is read.

A refusal would answer a question about the rows with no noise. A convention guessed from one row, such as the decimal
mark, would let that row change more counts than the noise covers.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyfly.base.matching import MISSING, loose, tidy
from tallyfly.errors import TallyflyWarning
from tallyfly.rows.blocks import ColumnRows
from tallyfly.rows.people import person_key
from tallyfly.tables.batches import Batches
from tallyfly.tables.columns.dates import parse_date
from tallyfly.tables.columns.fields import Fields
from tallyfly.tables.columns.numbers import parse_number
from tallyfly.tables.columns.reader import ColumnReader, LabelReader
from tallyfly.tables.formats.arrow_types import plain
from tallyfly.tables.formats.table import Grid, RawPiece, Table

_PLAIN_NUMBER = r"^-?[0-9]{1,18}(\.[0-9]{1,18})?$"


class ForgivenTable(Table):
    """Another table's cells, with no convention guessed from them. It may have a row of totals, or no rows."""

    def __init__(self, table: Table) -> None:
        reading = replace(table.reading, decimal=table.reading.decimal or ".", infer=False)
        super().__init__(table.title, table.names, reading)
        self._table = table

    def _raw_pieces(self, wanted: Sequence[int]) -> Iterator[RawPiece]:
        table = self._table
        for raw in table._grid_pieces() if isinstance(table, Grid) else table._raw_pieces(wanted):
            arrays = [raw.arrays[at] for at in wanted] if isinstance(table, Grid) else raw.arrays
            yield raw._replace(arrays=list(map(_legible, arrays)))
        yield RawPiece([pa.nulls(1)] * len(wanted), np.zeros(1, np.int64), 1)  # a blank row, since one is required


def _legible(array: pa.Array) -> pa.Array:
    array = plain(array)
    opaque = pa.types.is_nested(array.type) or "binary" in str(array.type)  # only some bytes can be read as text
    return pa.nulls(len(array)) if opaque else array


class _Reader(ColumnReader):
    """What cannot be read is missing."""

    def _amounts(self, fields: Fields) -> np.ndarray:
        is_date, values = self.column.kind == "date", None
        if pa.types.is_floating(fields.array.type) and not is_date:
            values = fields.array.cast(pa.float64()).to_numpy(zero_copy_only=False)
        elif not pa.types.is_string(fields.array.type):
            values = fields.plain_dates() if is_date else fields.plain_numbers()
        if values is None:
            values = self._each_text(fields, is_date)[fields.positions]
        return np.where(np.isinf(values) | np.isin(values, self._coded_values), np.nan, values)

    def _each_text(self, fields: Fields, is_date: bool) -> np.ndarray:
        parse, convention = (parse_date, fields.date_order()) if is_date else (parse_number, fields.decimal())
        values = np.full(len(fields.texts), np.nan)
        if not is_date and convention == ".":
            texts = pa.array(fields.texts, pa.string())
            simple = pc.if_else(pc.match_substring_regex(texts, _PLAIN_NUMBER), texts, None)
            values[:] = simple.cast(pa.float64()).to_numpy(zero_copy_only=False)
        for position in np.flatnonzero(np.isnan(values)).tolist():
            if not self._is_missing(text := fields.texts[position]):
                with suppress(ValueError, ArithmeticError):
                    values[position] = parse(tidy(text), convention)
                if np.isnan(values[position]):
                    self._meet_unknown(fields, position)
        return values


class _LabelReader(LabelReader):
    _meet_unknown = ColumnReader._meet_unknown


def forgiving_batches(
    strict: Batches, person: str | None
) -> Iterator[tuple[ColumnRows, np.ndarray | None, np.ndarray | None]]:
    """(X, y, persons) of the rows that can be used, under the same table, columns and classes."""
    table, n = ForgivenTable(strict.table), len(strict.columns)
    readers: list[ColumnReader] = [_Reader(column) for column in strict.columns]
    readers += [_LabelReader(strict.label.column, strict.classes.tolist())] if strict.label else []
    wanted = table.find([*(reader.column.name for reader in readers), *filter(None, [person])])
    for fields, _ in table.pieces(wanted):
        values = np.array([reader.read(column) for reader, column in zip(readers, fields, strict=False)])
        usable = ~np.isnan(values[n]) if strict.label else ~np.isnan(values).all(axis=0)
        persons = None
        if person:
            persons = np.array(list(map(_person, fields[-1].texts)), object)[fields[-1].positions]
            usable &= persons != ""
        if usable.any():
            y = strict.classes[values[n, usable].astype(np.int64)] if strict.label else None
            yield ColumnRows(values[:n, usable], strict.columns), y, None if persons is None else persons[usable]
    for reader in readers:
        if reader.n_unknown:
            message = f"{reader.n_unknown:,} values in column {reader.column.name!r} could not be used"
            warnings.warn(message, TallyflyWarning, stacklevel=2)


def _person(text: str) -> str:
    """Empty if it names no one."""
    return loose(text) if tidy(text) not in MISSING and person_key(loose(text)) else ""
