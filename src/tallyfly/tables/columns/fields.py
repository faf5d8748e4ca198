"""One column's fields in a piece of a table, converted by Arrow where they are regular and one by one where not."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyfly.base.matching import MISSING, loose, quoted
from tallyfly.errors import InvalidTypeError, InvalidValueError
from tallyfly.tables.columns.dates import days

_MISSING = pa.array(sorted(MISSING))
_PROBED = 256
_SIMPLE_NUMBER = r"^-?[0-9]{1,18}(\.[0-9]{1,18})?$"


def holds(array: pa.Array, mark: bytes) -> bool:
    """Whether the mark may be in the text: far quicker than asking each field."""
    data = array.buffers()[2] if pa.types.is_string(array.type) else None
    return data is not None and mark in data.to_pybytes()


@dataclass
class Fields:
    values: pa.Array
    picks: np.ndarray | None  # each field's place in `values`, unless they are one for each field
    column: str
    row_numbers: np.ndarray
    place: Callable[[int], str]  # a row's name in messages
    find_decimal: Callable[[], str | None]
    find_date_order: Callable[[], str | None]

    def __len__(self) -> int:
        return len(self.row_numbers)

    @cached_property
    def array(self) -> pa.Array:
        """A value for each field."""
        return self.values if self.picks is None else self.values.take(self.picks)

    @cached_property
    def decimal(self) -> str | None:
        return self.find_decimal()

    @cached_property
    def date_order(self) -> str | None:
        return self.find_date_order()

    def where(self, wanted: np.ndarray, row_numbers: np.ndarray) -> "Fields":
        """Those in the mask, whose rows have these numbers."""
        return replace(self, values=self.array.filter(wanted), picks=None, row_numbers=row_numbers)

    def _for_each_field(self, by_value: np.ndarray) -> np.ndarray:
        return by_value if self.picks is None else by_value.take(self.picks)

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        try:
            encoded = pc.dictionary_encode(self.values, null_encoding="encode")
            return pa.DictionaryArray.from_arrays(encoded.indices, encoded.dictionary.cast(pa.string()).fill_null(""))
        except pa.ArrowException:
            message = f"column {self.column!r} holds {self.values.type}, not numbers, dates or text; leave it out"
            raise InvalidTypeError(message) from None

    @property
    def n_distinct(self) -> int:
        return len(self._encoded.dictionary)

    @cached_property
    def texts(self) -> list[str]:
        """The distinct fields as text, in order of first appearance."""
        return self._encoded.dictionary.to_pylist()

    @property
    def ids(self) -> list[str]:
        """Like `texts`. A workbook has only floats, and Arrow would write a long id as 1.2345678901e+10."""
        return list(map(loose, self.texts)) if pa.types.is_floating(self.values.type) else self.texts

    @cached_property
    def positions(self) -> np.ndarray:
        """Each field's position in `texts`."""
        if self.picks is not None and self.n_distinct == len(self.values):
            return self.picks
        return self._for_each_field(self._encoded.indices.to_numpy())

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.positions, minlength=self.n_distinct)

    def refusal(self, position: int, fault: object) -> InvalidValueError:
        """Names the first row with this one of the `texts`."""
        row = self.row_numbers[np.argmax(self.positions == position)]
        return InvalidValueError(f"{self.place(row)}, column {self.column!r}: {quoted(self.texts[position])} {fault}")

    def simple_numbers(self) -> np.ndarray:
        """For each of the `texts`, its value if it is only digits with a decimal point, and otherwise NaN."""
        if self.decimal != ".":
            return np.full(self.n_distinct, np.nan)
        texts = self._encoded.dictionary
        simple = pc.if_else(pc.match_substring_regex(texts, _SIMPLE_NUMBER), texts, None)
        return np.array(simple.cast(pa.float64()).to_numpy(zero_copy_only=False))

    def plain_numbers(self) -> np.ndarray | None:
        """All of them at once, NaN where missing, unless some field needs a closer look."""
        array = self.values
        kind = array.type
        if pa.types.is_string(kind):
            if holds(array, b".") and self.decimal != ".":
                return None
            if holds(array, b","):
                if self.decimal != ",":
                    return None
                array = pc.replace_substring(array, ",", ".")
            array = _cast_text(array, pa.float64())
        elif pa.types.is_decimal(kind):  # by way of text, which rounds as a CSV's digits do
            array = array.cast(pa.string())
        elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
            return None
        values = None if array is None else array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return None if values is None or np.isinf(values).any() else self._for_each_field(values)

    def plain_dates(self) -> np.ndarray | None:
        """Like `plain_numbers`."""
        array = self.values
        kind = array.type
        if pa.types.is_string(kind):
            array = _cast_text(array, pa.timestamp("us"))
        elif not (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
            return None
        if array is None:
            return None
        moments = array.cast(pa.timestamp("us"), safe=False).to_numpy(zero_copy_only=False)
        return self._for_each_field(np.where(np.isnat(moments), np.nan, days(moments.view(np.int64))))


class Amounts(Fields):
    """Fields that were read as plain numbers already. Only the numbers may be asked for."""

    picks = None

    def __init__(self, numbers: np.ndarray) -> None:
        self._numbers = numbers

    def __len__(self) -> int:
        return len(self._numbers)

    @cached_property
    def values(self) -> pa.Array:
        return pa.array(self._numbers)

    def where(self, wanted: np.ndarray, row_numbers: np.ndarray) -> "Amounts":
        return Amounts(self._numbers[wanted])

    def plain_numbers(self) -> np.ndarray:
        return self._numbers


def _cast_text(array: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Arrow is slow to fail, so each way is tried on a few fields first."""
    for prepare in (lambda fields: fields, _without_missing):
        with suppress(pa.ArrowInvalid):
            prepare(array[:_PROBED]).cast(kind)
            return prepare(array).cast(kind)
    return None


def _without_missing(array: pa.Array) -> pa.Array:
    array = pc.ascii_trim_whitespace(array) if holds(array, b" ") else array
    return pc.if_else(pc.is_in(array, _MISSING), None, array)
