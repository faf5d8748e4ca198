"""The loops that making a plan needs."""

import numpy as np

from tallyfly.kernels.cpu.jit import kernel


@kernel
def widen_range(X: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> None:
    """Stretches each column's range to hold the rows; NaN is skipped."""
    for row in range(len(X)):
        for column in range(X.shape[1]):
            value = X[row, column]
            lows[column] = value if value < lows[column] else lows[column]
            highs[column] = value if value > highs[column] else highs[column]


@kernel
def pick_distinct(draws: np.ndarray, n: int) -> None:
    """Turns each row of 32-bit draws into distinct numbers below n, by a Fisher–Yates shuffle that never restarts."""
    deck = np.arange(n)
    for row in range(len(draws)):
        for i in range(draws.shape[1]):
            j = i + (draws[row, i] * (n - i) >> 32)
            deck[i], deck[j] = deck[j], deck[i]
            draws[row, i] = deck[i]
