"""The fly Bloom filter's readings of its one class. `cells` is laid out [slot, row]."""

import numpy as np

from tallyfly.kernels.cpu.jit import kernel
from tallyfly.kernels.cpu.tiles import aligned
from tallyfly.kernels.cpu.votes import power, tabulate_powers


@kernel
def counts_on_arrival(cells: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """What each row would find in its cells if the rows before it had been counted. `counts` ends as it began."""
    for row in range(cells.shape[1]):
        for slot in range(len(cells)):
            out[row, slot] = counts[cells[slot, row]]
            counts[cells[slot, row]] += 1
    for cell in cells.ravel():
        counts[cell] -= 1


@kernel
def novelty_to_others(cells: np.ndarray, counts: np.ndarray, squares: np.ndarray, out: np.ndarray) -> None:
    """Each row's mean γ^count, with one count less if no cell is empty. squares[i] is γ^(2^i), while that matters."""
    powers = tabulate_powers(squares)
    most = 2 ** len(squares) - 1
    own = aligned(len(out), np.int64)
    own[:] = 1
    out[:] = 0
    for slot in range(len(cells)):
        for row in range(len(out)):
            own[row] &= counts[np.uint64(cells[slot, row])] > 0
    for slot in range(len(cells)):
        for row in range(len(out)):
            out[row] += power(min(max(counts[np.uint64(cells[slot, row])] - own[row], 0), most), powers)
    for row in range(len(out)):
        out[row] /= len(cells)


@kernel
def recovering_weights(
    cells: np.ndarray,
    weights: np.ndarray,
    as_of: np.ndarray,
    clock: int,
    decay: float,
    recovery: float,
    learn: bool,
    out: np.ndarray,
) -> None:
    """Each row's mean weight, then its lesson if `learn`.

    weights[cell] held when `as_of[cell]` rows had been seen; the recovery since is added when the cell is read.
    """
    for row in range(cells.shape[1]):
        total = 0.0
        for slot in range(len(cells)):
            cell = cells[slot, row]
            weight = min(1.0, weights[cell] + recovery * (clock - as_of[cell]))
            total += weight
            if learn:
                weights[cell] = weight * decay
                as_of[cell] = clock + 1
        out[row] = total / len(cells)
        if learn:
            clock += 1
