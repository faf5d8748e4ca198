"""Tiles: a few rows transposed, so that one column of all of them is one vector."""

from typing import Any

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.vectors import SQUARE, transpose_square

CACHE_LINE = 64
CACHED_BYTES = 2**23  # entries of a larger table are asked for before they are needed


@kernel
def aligned(size: int, dtype: Any) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    spare = np.empty(size + CACHE_LINE, dtype)
    skip = (-np.int64(spare.ctypes.data) % CACHE_LINE) // spare.itemsize
    return spare[skip : skip + size]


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
