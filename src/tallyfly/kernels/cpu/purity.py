"""How well a single cell tells a row's class."""

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned

_TABULATED = 128  # counts; most are smaller, and a look-up spares both a logarithm and a branch that is hard to foresee


@helper
def _own_part(count: int, share: float) -> float:
    return count * np.log((count - 1 + share) / share) if count > 1 else 0.0


@kernel
def left_out_gain(table: np.ndarray, shares: np.ndarray) -> float:
    """The mean log of how much likelier a counted row's class is by the other rows in its cell than by `shares`.

    That chance is (count - 1 + share) / total, so a cell adds a part for each count, less one for its total.
    """
    n_classes = len(shares)
    parts = aligned((n_classes + 1) * _TABULATED, np.float64)  # the last are the totals'
    for label in range(n_classes + 1):
        for count in range(_TABULATED):
            parts[label * _TABULATED + count] = _own_part(count, shares[label] if label < n_classes else 1.0)
    gain = 0.0
    n_counted = 0
    for cell in range(len(table)):
        total = 0
        own = 0.0
        for label in range(n_classes):
            count = max(table[cell, label], 0)
            total += count
            if count < _TABULATED:
                own += parts[np.uint64(label * _TABULATED + count)]
            else:
                own += _own_part(count, shares[label])
        n_counted += total
        if total < _TABULATED:
            gain += own - parts[np.uint64(n_classes * _TABULATED + total)]
        else:
            gain += own - _own_part(total, 1.0)
    return gain / max(n_counted, 1)
