"""How well a single cell tells a row's class."""

import numpy as np

from tallyfly.kernels.cpu.jit import kernel


@kernel
def left_out_gain(table: np.ndarray, shares: np.ndarray) -> float:
    """The mean log of how much likelier a counted row's class is by the other rows in its cell than by `shares`."""
    gain = 0.0
    n_counted = 0
    for cell in range(len(table)):
        counts = table[cell]
        total = 0
        for label in range(len(counts)):
            total += max(counts[label], 0)
        n_counted += total
        if total < 2:
            continue
        for label in range(len(counts)):
            if counts[label] > 0:
                chance = (counts[label] - 1 + shares[label]) / total
                gain += counts[label] * np.log(chance / shares[label])
    return gain / max(n_counted, 1)
