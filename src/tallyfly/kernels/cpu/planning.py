"""The loops that making a plan needs."""

import numpy as np

from tallyfly.kernels.cpu.jit import kernel


@kernel
def widen_range(X: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> None:
    """Stretches each column's range to hold the rows; NaN is skipped.

    `lows` and `highs` may hold the columns several times over, which fills the vectors when rows are short.
    """
    values = X.ravel()
    for start in range(0, len(values), len(lows)):
        line = values[start : start + len(lows)]
        for i in range(len(line)):
            lows[i] = line[i] if line[i] < lows[i] else lows[i]
            highs[i] = line[i] if line[i] > highs[i] else highs[i]


@kernel
def pick_distinct(draws: np.ndarray, n: int) -> None:
    """Turns each row of 32-bit draws into distinct numbers below n, by a Fisher–Yates shuffle that never restarts."""
    deck = np.arange(n)
    for row in range(len(draws)):
        for i in range(draws.shape[1]):
            j = i + (draws[row, i] * (n - i) >> 32)
            deck[i], deck[j] = deck[j], deck[i]
            draws[row, i] = deck[i]
