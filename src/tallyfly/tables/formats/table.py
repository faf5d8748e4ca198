"""What every kind of table does: name its columns, and give their fields a piece at a time."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyfly.base import threads
from tallyfly.base.matching import find_columns, tidy
from tallyfly.errors import require_at_most
from tallyfly.rows.column import MAX_COLUMNS
from tallyfly.tables.columns.fields import Amounts, Fields
from tallyfly.tables.columns.numbers import text_of_number
from tallyfly.tables.columns.policy import STRICT, Policy
from tallyfly.tables.formats.arrow_types import values_and_picks
from tallyfly.tables.formats.conventions import Conventions
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.regular_lines import RegularLines

PIECE_FIELDS = 2**21
_WORD = re.compile(r"[^\W\d_]{2}")
_TOTALS = re.compile(r"(grand |sub)?totals?:?|(sum|summe|gesamt|average|mean):?", re.IGNORECASE)

Item = TypeVar("Item")


class RawPiece(NamedTuple):
    arrays: Sequence[pa.Array]
    row_numbers: np.ndarray
    done: float  # the part of the table that has been read


class Piece(NamedTuple):
    fields: list[Fields]
    row_numbers: np.ndarray
    done: float

    def where(self, wanted: np.ndarray) -> "Piece":
        if wanted.all():
            return self
        numbers = self.row_numbers[wanted]
        return Piece([fields.where(wanted, numbers) for fields in self.fields], numbers, self.done)


class Table(ABC):
    separator: str | None = None
    policy: Policy = STRICT  # a fault that depends on the rows' values goes through `policy.refuse`
    n_empty_rows = 0  # those skipped between the first and last rows with a value
    categorical: frozenset[int] = frozenset()  # columns whose type says that they are categories
    numeric: frozenset[int] = frozenset()  # columns that are used as numbers, whatever they look like

    def __init__(self, title: str, names: Sequence[str], reading: Reading) -> None:
        require_at_most(len(names), MAX_COLUMNS, f"the number of columns in {title}")
        self.title = title
        self.names = list(names)
        self.reading = reading
        self._conventions: Conventions | None = None

    @property
    def has_guessed(self) -> bool:
        """Whether some of the rows read so far have settled how others are read."""
        return self._conventions is not None and self._conventions.has_guessed

    @abstractmethod
    def _raw_pieces(self, wanted: Sequence[int]) -> Iterator[RawPiece]: ...

    def find(self, names: Sequence[str]) -> list[int]:
        return find_columns(self.names, names, self.title)

    def place(self, row: int) -> str:
        return f"{self.title}, row {row}"

    def read_by(self, policy: Policy) -> None:
        self.policy = policy
        self.reading = reading_under(policy, self.reading)

    def made_ahead(self, items: Iterator[Item]) -> Iterator[Item]:
        """Each item is made on a thread while the one before is in use, unless the reading keeps to one thread."""
        return threads.ahead(items) if self.reading.ahead else items

    def pieces(self, wanted: Sequence[int], is_amount: Callable[[int], bool] = lambda _: False) -> Iterator[Piece]:
        """The fields of the columns at these positions. No piece is empty, so a table with no rows has none.

        If `is_amount(i)`, nothing but the numbers in the i-th of them is needed, so it may come as `Amounts`.
        """
        conventions: Conventions | None = None
        for raw in self._raw_pieces(wanted):
            if not len(raw.row_numbers):
                continue
            fields: dict[int, Fields] = {}
            given = raw.arrays
            if isinstance(given, RegularLines):
                sought = filter(is_amount, range(len(wanted)))
                decimals = {i: conventions.sure_decimal(i) for i in sought} if conventions else {}
                n_threads = threads.thread_count(None if self.reading.ahead else 1)
                numbers, given = given.read(decimals, _numbers_like(self.reading.missing), n_threads)
                fields = {i: Amounts(values) for i, values in numbers.items()}
            stored = list(map(values_and_picks, given))
            arrays = [_without(self.reading.missing, self.policy.legible(array)) for array, _ in stored]
            conventions = self._conventions = conventions or Conventions(arrays, self.separator, self.reading)
            others = [i for i in range(len(wanted)) if i not in fields]
            for i, array, (_, picks) in zip(others, arrays, stored, strict=True):
                decimal = partial(conventions.decimal, i, array)
                date_order = partial(conventions.date_order, i, array)
                name = self.names[wanted[i]]
                fields[i] = Fields(array, picks, name, raw.row_numbers, self.place, decimal, date_order)
            yield Piece([fields[i] for i in range(len(wanted))], raw.row_numbers, raw.done)


class Grid(Table):
    """A table that people lay out by hand, which may have empty rows and a row of totals."""

    @abstractmethod
    def _grid_pieces(self) -> Iterator[RawPiece]:
        """Every column, from the row after the header."""

    def _raw_pieces(self, wanted: Sequence[int]) -> Iterator[RawPiece]:
        self.n_empty_rows = 0
        last: RawPiece | None = None
        for whole in self._grid_pieces():
            piece = _without_empty_rows(whole)
            numbers = piece.row_numbers
            if len(numbers):
                first = last.row_numbers[-1] + 1 if last else numbers[0]
                self.n_empty_rows += int(numbers[-1] + 1 - first) - len(numbers)
                last = piece
                yield RawPiece(_only(piece.arrays, wanted), numbers, piece.done)
        if last and (word := _totals_word(last.arrays)):
            self.policy.refuse(f"{self.place(last.row_numbers[-1])} looks like a row of totals ({word!r}); remove it")


def reading_under(policy: Policy, asked: Reading) -> Reading:
    return replace(asked, **policy.fixed_options(asked.decimal))


def _only(arrays: Sequence[pa.Array], wanted: Sequence[int]) -> Sequence[pa.Array]:
    return arrays.only(wanted) if isinstance(arrays, RegularLines) else [arrays[at] for at in wanted]


def _without_empty_rows(piece: RawPiece) -> RawPiece:
    if isinstance(piece.arrays, RegularLines) and piece.arrays.are_surely_filled():
        return piece
    filled = _filled_rows(piece.arrays)
    if filled.all():
        return piece
    mask = pa.array(filled)
    return RawPiece([array.filter(mask) for array in piece.arrays], piece.row_numbers[filled], piece.done)


def _without(codes: Sequence[str], array: pa.Array) -> pa.Array:
    if codes:
        spelled = pa.array([text for code in codes for text in _spellings(code)])
        with suppress(pa.ArrowException):  # what cannot be text is refused when it is read, by its column's name
            return pc.if_else(pc.is_in(pc.utf8_trim_whitespace(array.cast(pa.string())), spelled), None, array)
    return array


def _numbers_like(codes: Sequence[str]) -> list[float]:
    """Only its text tells whether a field with one of these values is a code."""
    numbers = []
    for code in codes:
        with suppress(ValueError):
            numbers.append(float(code.replace(",", ".")))
    return numbers


def _spellings(code: str) -> list[str]:
    """-999 may be saved as -999.0 or -999,00. Three places are left out, since they could be thousands."""
    if not (number := re.fullmatch(r"(-?\d+)(?:[.,](\d\d?))?", code)):
        return [code]
    whole = number[1]
    fraction = (number[2] or "").rstrip("0")
    padded = [whole + mark + fraction.ljust(places, "0") for mark in ".," for places in (1, 2, 4, 5, 6)]
    return [*padded, text_of_number(float(f"{whole}.{fraction}")) if fraction else whole]


def _filled_rows(arrays: Sequence[pa.Array]) -> np.ndarray:
    filled = np.zeros(len(arrays[0]), bool)
    for array in arrays:
        if filled.all():
            break
        is_text = pa.types.is_string(array.type)
        has_value = pc.not_equal(pc.utf8_trim_whitespace(array), "") if is_text else array.is_valid()
        filled |= has_value.fill_null(False).to_numpy(zero_copy_only=False)
    return filled


def _totals_word(arrays: Sequence[pa.Array]) -> str | None:
    """The word that marks the last row as totals: its only text, and in no other row of that column."""
    row = arrays.last_row() if isinstance(arrays, RegularLines) else [array[-1].as_py() for array in arrays]
    with_words = [at for at, field in enumerate(row) if isinstance(field, str) and _WORD.search(field)]
    if len(with_words) != 1:
        return None
    column = arrays[with_words[0]]
    word = row[with_words[0]]
    if len(column) < 3 or not _TOTALS.fullmatch(tidy(word)):
        return None
    return word if pc.sum(pc.equal(column, word)).as_py() == 1 else None
