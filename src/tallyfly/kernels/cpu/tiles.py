"""Tiles: a few rows transposed, so that one column of all of them is one vector."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.vectors import SQUARE, bits_in, load, prefetch, store, transpose_square

CACHE_LINE = 64
BYTE_LANES = 64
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
def fetch_next(array: np.ndarray, at: int, stop: int) -> int:
    """Asks for the entries from `at` to `stop`, and returns where to go on. A few at a time overlap with the work."""
    while at < stop:
        prefetch(array, at)
        at += 8 * CACHE_LINE // bits_in(array)
    return at


@helper
def transpose(X: np.ndarray, first: int, rows: int, out: np.ndarray, at: int, step: int) -> None:
    """Sets out[at + column * step + i], indexed flat, to X[first + i, column] for so many rows."""
    columns = X.shape[1]
    whole_rows = rows - rows % SQUARE if columns >= SQUARE else 0
    for start in range(0, columns, SQUARE):
        column = min(start, columns - SQUARE)  # the last square overlaps the one before
        for row in range(0, whole_rows, SQUARE):
            transpose_square(X, (first + row) * columns + column, columns, out, at + column * step + row, step)
    for row in range(whole_rows, rows):
        for column in range(columns):
            store(out, at + column * step + row, load(X, (first + row) * columns + column, 1))


@helper
def fill_tile(X: np.ndarray, first: int, tile: np.ndarray, lanes: int) -> int:
    """Sets tile[column * lanes + i] = X[first + i, column], and returns how many lanes hold a row."""
    rows = min(lanes, len(X) - first)
    if rows < lanes:
        tile[:] = 0
    transpose(X, first, rows, tile, np.int64(0), np.int64(lanes))
    return rows


def byte_tiles(X: np.ndarray) -> np.ndarray:
    """[tile, column * BYTE_LANES + row in the tile] of rows of bytes."""
    tiles = aligned_array((-(-len(X) // BYTE_LANES), X.shape[1] * BYTE_LANES), np.uint8)
    _fill_byte_tiles(X, tiles)
    return tiles


@kernel
def _fill_byte_tiles(X: np.ndarray, tiles: np.ndarray) -> None:
    for number in range(len(tiles)):
        fill_tile(X, number * BYTE_LANES, tiles[number], BYTE_LANES)


def aligned_array(shape: tuple[int, int], dtype: Any) -> np.ndarray:
    """As `aligned`, outside a kernel."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    spare = np.empty(size + CACHE_LINE, np.uint8)
    skip = -spare.ctypes.data % CACHE_LINE
    return spare[skip : skip + size].view(dtype).reshape(shape)
