"""Rows that are held as values[column, row], in which a category is its number and NaN is a missing value."""

import numpy as np

from tallyfly.kernels.cpu.jit import kernel

_TILE = 32  # rows, so that lines of both layouts are used whole while they are in the first cache


@kernel
def spread_columns(
    values: np.ndarray, rows: np.ndarray, wanted: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    """Writes the features of these rows to out[i, places[feature]], all 0 so far. A place below 0 is left out.

    wanted[j] is a column, its first feature, and its number of categories: 0 if it is a single feature.
    """
    for top in range(0, len(rows), _TILE):
        stop = min(top + _TILE, len(rows))
        for j in range(len(wanted)):
            column = np.uint64(wanted[j, 0])
            first = wanted[j, 1]
            n_categories = wanted[j, 2]
            if not n_categories:
                own = places[np.uint64(first)]
                if own >= 0:
                    for i in range(top, stop):
                        out[np.uint64(i), np.uint64(own)] = values[column, np.uint64(rows[np.uint64(i)])]
                continue
            for i in range(top, stop):
                value = values[column, np.uint64(rows[np.uint64(i)])]
                if 0 <= value < n_categories:
                    place = places[np.uint64(first + np.int64(value))]
                    if place >= 0:
                        out[np.uint64(i), np.uint64(place)] = 1
                    continue
                for feature in range(first, first + n_categories):
                    place = places[np.uint64(feature)]
                    if place >= 0:
                        out[np.uint64(i), np.uint64(place)] = value
