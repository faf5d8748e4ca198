"""Arrow's many types, reduced to the few that columns are read from."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyfly.tables.formats.extension_types import from_storage

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FARTHEST_DAY = 10**8  # from 1970; a little further, and a count of microseconds overflows


class Stored(NamedTuple):
    """A column's fields, as `Fields` holds them."""

    values: pa.Array
    picks: np.ndarray | None = None


def in_one_piece(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def values_and_picks(array: pa.Array | pa.ChunkedArray | Stored) -> Stored:
    """A dictionary stays coded."""
    if isinstance(array, Stored):
        return array
    array = in_one_piece(array)
    if not pa.types.is_dictionary(array.type):
        return Stored(plain(array))
    codes = array.indices
    if codes.null_count:
        codes = (codes if pa.types.is_signed_integer(codes.type) else codes.cast(pa.int64())).fill_null(-1)
    return in_order_met(array.dictionary, codes.to_numpy())


def in_order_met(listed: pa.Array, codes: np.ndarray) -> Stored:
    """Only the listed values that occur, in order of first appearance. The code -1 stands for no value."""
    values = plain(listed)
    met = pc.unique(pa.array(codes)).to_numpy()
    in_order = np.arange(len(met))
    if len(met) == len(values) and np.array_equal(met, in_order):
        return Stored(values, codes.astype(np.intp))
    place_of = np.empty(len(values) + 1, np.intp)
    place_of[met] = in_order
    return Stored(values.take(pa.array(met, mask=met < 0)), place_of.take(codes))


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one piece, and with one type for all text, durations and times of day."""
    array = in_one_piece(array)
    kind = array.type
    if pa.types.is_dictionary(kind):
        return plain(array.dictionary).take(array.indices)
    if isinstance(kind, pa.BaseExtensionType):
        details = kind.__arrow_ext_serialize__() if isinstance(kind, pa.ExtensionType) else b""
        return plain(from_storage(array.storage, kind.extension_name, details))
    if pa.types.is_duration(kind):  # as seconds, since the unit is whatever its writer chose
        return pc.divide(array.cast(pa.int64()).cast(pa.float64(), safe=False), float(_PER_SECOND[kind.unit]))
    if pa.types.is_time(kind):
        return array.cast(pa.time32("s"), safe=False)
    if pa.types.is_date32(kind):
        return _within(array, pa.int32(), _FARTHEST_DAY)
    if pa.types.is_date64(kind):
        return _within(array, pa.int64(), _FARTHEST_DAY * 86_400 * _PER_SECOND["ms"])
    if pa.types.is_timestamp(kind) and kind.unit in ("s", "ms"):
        return _within(array, pa.int64(), _FARTHEST_DAY * 86_400 * _PER_SECOND[kind.unit])
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return array.cast(pa.decimal128(kind.precision, kind.scale))
    if pa.types.is_float16(kind):
        return array.cast(pa.float32())
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return array.cast(pa.string())
    return array


def _within(dates: pa.Array, storage: pa.DataType, farthest: int) -> pa.Array:
    """A database's "infinity" must stay late, and not wrap around to some other date."""
    counts = dates.view(storage)
    counts = pc.min_element_wise(counts, pa.scalar(farthest, storage), skip_nulls=False)
    counts = pc.max_element_wise(counts, pa.scalar(-farthest, storage), skip_nulls=False)
    return counts.view(dates.type)
