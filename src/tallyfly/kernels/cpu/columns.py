"""Rows that are held as values[column, row], in which a category is its number and NaN is a missing value."""

import numpy as np

from tallyfly.kernels.cpu.jit import kernel


@kernel
def spread_columns(
    values: np.ndarray, rows: np.ndarray, wanted: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    """Writes the features of these rows to out[i, places[feature]], all 0 so far. A place below 0 is left out.

    wanted[j] is a column, its first feature, and its number of categories: 0 if it is a single feature.
    """
    for i in range(len(rows)):
        for j in range(len(wanted)):
            value = values[np.uint64(wanted[j, 0]), np.uint64(rows[i])]
            first = wanted[j, 1]
            n_categories = wanted[j, 2]
            if 0 <= value < n_categories:
                place = places[np.uint64(first + np.int64(value))]
                if place >= 0:
                    out[i, np.uint64(place)] = 1
                continue
            for feature in range(first, first + max(n_categories, 1)):
                place = places[np.uint64(feature)]
                if place >= 0:
                    out[i, np.uint64(place)] = value
