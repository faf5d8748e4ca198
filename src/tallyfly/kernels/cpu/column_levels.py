"""The levels that `tuple_codes` reads, straight from values[column, row]: no category is spread into features."""

from typing import Any, NamedTuple

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned
from tallyfly.kernels.cpu.tuples import LANES, Ladders, climb
from tallyfly.kernels.cpu.vectors import convert, full, load, store, where

NO_CATEGORY = -1


class Sources(NamedTuple):
    """What each ladder reads. Those of one column follow one another."""

    columns: np.ndarray
    categories: np.ndarray  # whose 0/1 feature it is, or NO_CATEGORY for a number
    flag_levels: np.ndarray  # [ladder, 0 or 1]


@helper
def _of_category(codes: Any, ladders: Ladders, sources: Sources, ladder: int) -> Any:
    if_chosen = full(np.int16, sources.flag_levels[ladder, 1], LANES)
    levels = where(codes == sources.categories[ladder], if_chosen, sources.flag_levels[ladder, 0])
    return where(codes > NO_CATEGORY, levels, ladders.missing_levels[ladder])


@kernel
def find_column_levels(
    values: np.ndarray, first: int, n_rows: int, ladders: Ladders, sources: Sources, levels: np.ndarray
) -> None:
    """As `find_levels`, for so many rows from `first` on."""
    n_ladders = len(sources.columns)
    tile = aligned(LANES, np.float64)
    tile[:] = 0
    for top in range(0, n_rows, LANES):
        codes = full(np.int16, NO_CATEGORY, LANES)
        for ladder in range(n_ladders):
            column = sources.columns[ladder]
            is_number = sources.categories[ladder] == NO_CATEGORY
            if ladder == 0 or column != sources.columns[ladder - 1]:
                if top + LANES <= n_rows:
                    store(tile, 0, load(values, column * values.shape[1] + first + top, LANES))
                else:
                    for row in range(n_rows - top):
                        tile[row] = values[column, first + top + row]
                if not is_number:
                    numbers = load(tile, 0, LANES)
                    codes = convert(convert(where(numbers >= 0, numbers, NO_CATEGORY), np.int32), np.int16)
            at = top * n_ladders + ladder * LANES
            if is_number:
                store(levels, at, climb(load(tile, 0, LANES), ladders, ladder))
            else:
                store(levels, at, _of_category(codes, ladders, sources, ladder))
