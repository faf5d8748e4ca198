"""Folds a tally of any size into a few sums for each class."""

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel

FOLD_BITS = 9
_ODD = np.uint64(0x9E3779B97F4A7C15)


@helper
def _mixed(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(32))) * _ODD
    return (word ^ (word >> np.uint64(29))) * _ODD


@kernel
def name_cells(keys: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """A dict's cells are numbered differently at each party, so each is named by its RAM and its address."""
    for ram in range(len(starts) - 1):
        for cell in range(starts[ram], starts[ram + 1]):
            name = _mixed(np.uint64(ram + 1))
            for word in range(len(keys)):
                name = _mixed(name ^ np.uint64(keys[word, cell]))
            out[cell] = name


@kernel
def fold(places: np.ndarray, values: np.ndarray, names: np.ndarray, out: np.ndarray) -> None:
    """Adds each count, with a sign, to one of its class's sums. With no `names`, a cell's name is its number."""
    n_classes = np.uint64(len(out))
    for i in range(len(places)):
        place = np.uint64(places[i])
        cell = place // n_classes
        drawn = _mixed((names[cell] if len(names) else cell) + _ODD)
        sign = np.float64((drawn >> np.uint64(63 - FOLD_BITS)) & np.uint64(1)) * 2 - 1
        out[place - cell * n_classes, drawn >> np.uint64(64 - FOLD_BITS)] += sign * values[i]
