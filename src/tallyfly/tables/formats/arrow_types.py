"""Arrow's many types, reduced to the few that columns are read from."""

import pyarrow as pa
import pyarrow.compute as pc


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one piece, and with one type for all text, durations and times of day."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = plain(array.dictionary).take(array.indices)
    if pa.types.is_duration(array.type):  # as seconds, since the unit is whatever its writer chose
        per_second = 1000.0 ** ("s", "ms", "us", "ns").index(array.type.unit)
        return pc.divide(array.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
    if pa.types.is_time(array.type):
        return array.cast(pa.time32("s"), safe=False)
    textual = pa.types.is_large_string, pa.types.is_string_view, pa.types.is_null
    return array.cast(pa.string()) if any(test(array.type) for test in textual) else array
