"""A table's decimal mark and order of day and month, from the values in its first piece that allow only one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyfly.tables.columns.dates import ORDER_EVIDENCE
from tallyfly.tables.columns.fields import holds
from tallyfly.tables.columns.numbers import DECIMAL_EVIDENCE
from tallyfly.tables.formats.options import Reading

# Every text whose reading a convention can change matches these. Other scripts have digits and marks of their own.
_TWO_WAY_NUMBER = r"[.,]\d{3}(\D|$)|[^\x00-\x7f]"
_TWO_WAY_DATE = r"[-/]|[^\x00-\x7f]"


class _Evidence:
    def __init__(self, arrays: Sequence[pa.Array], patterns: Mapping[str, str], marks: Sequence[bytes]) -> None:
        self._arrays = arrays
        self._patterns = patterns
        self._marks = marks

    @cached_property
    def _found(self) -> dict[int | None, set[str]]:
        """All columns are searched at once, since Arrow compiles a pattern anew for each call."""
        marked = {at: array for at, array in enumerate(self._arrays) if any(holds(array, m) for m in self._marks)}
        found: dict[int | None, set[str]] = defaultdict(set)
        if not marked:
            return found
        starts = np.cumsum([0, *map(len, marked.values())])[:-1]
        for name, regex in self._patterns.items():
            matches = pc.match_substring_regex(pa.concat_arrays(list(marked.values())), regex).fill_null(False)
            by_column = np.logical_or.reduceat(matches.to_numpy(zero_copy_only=False), starts)
            for at in compress(marked, by_column):
                found[at].add(name)
                found[None].add(name)
        return found

    def of(self, column: int | None) -> set[str]:
        """The conventions that the column shows, or with None, that any does."""
        return self._found[column]


class Conventions:
    """An option decides; then the column's own values; then the other columns'. None is for "in doubt"."""

    def __init__(self, arrays: Sequence[pa.Array], separator: str | None, reading: Reading) -> None:
        self._separator = separator
        self._reading = reading
        self._decimals = _Evidence(arrays, DECIMAL_EVIDENCE, [b".", b","])
        self._orders = _Evidence(arrays, ORDER_EVIDENCE, [b"/", b"-"])
        self._arrays = arrays
        self._marks: dict[int, tuple[str | None, str | None]] = {}
        self.has_guessed = False  # whether some rows have settled how others are read

    def decimal(self, column: int, array: pa.Array) -> str | None:
        if self._reading.decimal:
            return self._reading.decimal
        shown, unaided = self._decimal_shown_and_unaided(column)
        return unaided if shown == unaided else self._guessed(shown, array, _TWO_WAY_NUMBER)

    def sure_decimal(self, column: int) -> str | None:
        """What `decimal` gives for any fields; None if it needs to see them."""
        if self._reading.decimal:
            return self._reading.decimal
        shown, unaided = self._decimal_shown_and_unaided(column)
        return shown if shown == unaided or self.has_guessed else None

    def date_order(self, column: int, array: pa.Array) -> str | None:
        if self._reading.date_order or not self._reading.infer:
            return self._reading.date_order
        return self._guessed(_only(self._orders.of(column) or self._orders.of(None)), array, _TWO_WAY_DATE)

    def _decimal_shown_and_unaided(self, column: int) -> tuple[str | None, str | None]:
        if column not in self._marks:
            # Semicolons are the sign of a decimal comma. Elsewhere 1.234 is the usual decimal, but 1,234 may be either.
            unaided = None if self._separator == ";" or holds(self._arrays[column], b",") else "."
            self._marks[column] = self._decimal_shown(column, unaided), unaided
        return self._marks[column]

    def _decimal_shown(self, column: int, otherwise: str | None) -> str | None:
        if own := self._decimals.of(column):
            return _only(own)
        if others := self._decimals.of(None):
            return None if self._separator == "," and "," in others else _only(others)
        return otherwise

    def _guessed(self, shown: str | None, array: pa.Array, two_way: str) -> str | None:
        """Without `infer`, other rows can only put a value in doubt."""
        if shown is None or not self._reading.infer:
            return None
        if not self.has_guessed and pa.types.is_string(array.type):
            self.has_guessed = bool(pc.any(pc.match_substring_regex(array, two_way)).as_py())
        return shown


def _only(options: set[str]) -> str | None:
    return min(options) if len(options) == 1 else None
