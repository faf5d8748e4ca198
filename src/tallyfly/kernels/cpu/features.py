"""A Fly encoder's features: its columns centred, scaled and clipped."""

from typing import Any

import numpy as np

from tallyfly.kernels.cells import N_ALARMS
from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned

LARGEST = float(np.finfo(np.float32).max)


@helper
def scaled(value: float, centre: float, gain: float, reach: float) -> float:
    value = (value - centre) * gain
    value = -reach if value < -reach else value  # not `max`, which may lose a NaN
    return reach if value > reach else value


@helper
def as_feature(value: float) -> Any:
    return np.float32(min(max(value, -LARGEST), LARGEST) if value == value else 0.0)


@kernel
def standardise(
    X: np.ndarray, centre: np.ndarray, gain: np.ndarray, reach: np.ndarray, by_row: bool, alarm: float, out: np.ndarray
) -> None:
    """Centres, scales and clips in float64 and rounds once to float32. A missing value becomes 0.

    An `alarm` is written after the features of any row that is clipped.
    """
    values = aligned(X.shape[1], np.float64)
    for row in range(len(X)):
        for column in range(len(values)):
            values[column] = scaled(X[row, column], centre[column], gain[column], reach[column])
        if alarm:
            clipped = False
            for column in range(len(values)):
                clipped |= abs(values[column]) >= reach[column]
            if clipped:
                out[row, len(values) : len(values) + N_ALARMS] = alarm
        mean = 0.0
        if by_row:
            present = 0
            for value in values:
                mean += value if value == value else 0.0
                present += value == value
            mean /= present
        for column in range(len(values)):
            out[row, column] = as_feature(values[column] - mean)
