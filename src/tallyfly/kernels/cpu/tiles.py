"""Tiles: a few rows transposed, so that one column of all of them is one vector."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from tallyfly.kernels.cpu.jit import helper
from tallyfly.kernels.cpu.vectors import SQUARE, transpose_square

CACHE_LINE = 64
CACHED_BYTES = 2**23  # entries of a larger table are asked for before they are needed


@intrinsic
def aligned(_: Any, size: Any, dtype: Any) -> Any:
    """An empty array that starts on a cache line, so that no vector straddles two. It is quick to compile."""
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item = context.get_data_type(kind.dtype)
        itemsize = context.get_constant(types.intp, context.get_abi_sizeof(item))
        memory = context.nrt.meminfo_alloc_aligned(builder, builder.mul(values[0], itemsize), CACHE_LINE)
        data = builder.bitcast(context.nrt.meminfo_data(builder, memory), item.as_pointer())
        array = context.make_array(kind)(context, builder)
        context.populate_array(
            array, data=data, shape=values[:1], strides=[itemsize], itemsize=itemsize, meminfo=memory
        )
        return array._getvalue()  # noqa: SLF001 (Numba's own way)

    return kind(types.intp, dtype), emit


@helper
def fill_tile(X: np.ndarray, first: int, tile: np.ndarray, lanes: int) -> int:
    """Sets tile[column * lanes + i] = X[first + i, column], and returns how many lanes hold a row."""
    rows, columns = min(lanes, len(X) - first), X.shape[1]
    whole_rows, whole_columns = rows - rows % SQUARE, columns - columns % SQUARE
    if rows < lanes:
        tile[:] = 0
    for row in range(0, whole_rows, SQUARE):
        for column in range(0, whole_columns, SQUARE):
            transpose_square(X, (first + row) * columns + column, columns, tile, column * lanes + row, lanes)
    for row in range(rows):
        for column in range(whole_columns if row < whole_rows else 0, columns):
            tile[np.uint64(column * lanes + row)] = X[np.uint64(first + row), np.uint64(column)]
    return rows
