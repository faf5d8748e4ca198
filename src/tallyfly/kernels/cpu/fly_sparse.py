"""FlyHash on sparse rows, which differ from a row of zeros only in the clusters that read their few entries.

The clusters that add column c are readers[starts[2c] : starts[2c + 1]], and those that subtract it follow.
"""

from typing import Any

import numpy as np

from tallyfly.kernels.cells import N_ALARMS
from tallyfly.kernels.cpu.features import as_feature, scaled
from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.projection import exact_sum, name_cells
from tallyfly.kernels.cpu.select import winner_take_all


@helper
def _add_entries(changed: np.ndarray, features: np.ndarray, fan_out: Any, sums: np.ndarray) -> None:
    """Adding zero is exact, so where the other features are zero, this is each cell's sum in its wiring's order."""
    starts, readers = fan_out
    for subtracts in range(2):
        for column in changed:
            value = -features[0, column] if subtracts else features[0, column]
            for cell in readers[starts[2 * column + subtracts] : starts[2 * column + subtracts + 1]]:
                sums[0, np.uint64(cell)] += value


@helper
def _sum_again(changed: np.ndarray, features: np.ndarray, fan_out: Any, wiring: Any, sums: np.ndarray) -> None:
    starts, readers = fan_out
    for column in changed:
        for cluster in readers[starts[2 * column] : starts[2 * column + 2]]:
            sums[0, np.uint64(cluster)] = exact_sum(features, np.int64(0), wiring, np.int64(cluster))[0]


@kernel
def sparse_winners(
    entries: Any,
    scaling: Any,
    alarm: float,
    blank: Any,
    is_zero: bool,
    fan_out: Any,
    wiring: Any,
    out: np.ndarray,
) -> None:
    """Writes the winners of CSR rows. `blank` is the features and sums of a row of zeros; those may be all zero."""
    row_starts, columns, values = entries
    centre, gain, reach = scaling
    features = blank[0].copy()
    sums = blank[1].copy()
    changed = np.empty(features.shape[1], np.int64)
    for row in range(len(out)):
        n = 0
        clipped = False
        for at in range(row_starts[row], row_starts[row + 1]):
            changed[n] = column = columns[at]
            value = scaled(values[at], centre[column], gain[column], reach[column])
            features[0, column] = as_feature(value)
            clipped |= abs(value) >= reach[column]
            n += 1
        for column in range(len(centre), len(centre) + N_ALARMS * (clipped and alarm > 0)):
            changed[n] = column
            features[0, column] = alarm
            n += 1
        if is_zero:
            _add_entries(changed[:n], features, fan_out, sums)
        else:
            _sum_again(changed[:n], features, fan_out, wiring, sums)
        winner_take_all(sums, out[row : row + 1])
        name_cells(features, wiring, out[row])
        for cell in range(sums.shape[1]):
            sums[0, cell] = blank[1][0, cell]
        for column in changed[:n]:
            features[0, column] = blank[0][0, column]
