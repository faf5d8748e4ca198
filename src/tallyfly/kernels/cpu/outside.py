"""Counts the values that lie outside their features' limits."""

import numpy as np

from tallyfly.kernels.cpu.jit import kernel


@kernel
def count_outside(X: np.ndarray, limits: np.ndarray, out: np.ndarray) -> int:
    """limits[0 and 1, feature] are the lows and highs. Adds the values to out[0], and those outside to out[1]."""
    lows = limits[0]
    highs = limits[1]
    present = out[0]
    outside = out[1]
    for row in range(len(X)):
        values = X[row]
        for feature in range(len(values)):
            value = np.float64(values[feature])
            present[feature] += value == value
            outside[feature] += (value < lows[feature]) | (value > highs[feature])
    n_outside = 0
    for count in outside:
        n_outside += count
    return n_outside
