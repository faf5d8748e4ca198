"""Arrow's many types, reduced to the few that columns are read from."""

import pyarrow as pa
import pyarrow.compute as pc

from tallyfly.tables.formats.extension_types import from_storage

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FARTHEST_DAY = 10**8  # from 1970; a little further, and a count of microseconds overflows


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one piece, and with one type for all text, durations and times of day."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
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
