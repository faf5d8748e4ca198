"""Counting. `cells` is laid out [slot, row], so that one RAM's counts stay in cache for a block of rows."""

import numpy as np

from tallyfly.kernels.cpu.jit import kernel


@kernel
def add_counts(cells: np.ndarray, labels: np.ndarray, step: int, counts: np.ndarray, applied: np.ndarray) -> int:
    """Adds `step` for each row and slot, and marks the slots done. Returns the lowest count written, at most 0."""
    lowest = 0
    for slot in range(len(cells)):
        for row in range(len(labels)):
            cell = cells[slot, row]
            if cell >= 0:
                at = np.uint64(cell), np.uint64(labels[row])
                counts[at] += step
                if step < 0:
                    lowest = min(lowest, counts[at])
        applied[slot] = True
    return lowest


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
                weights[cell], as_of[cell] = weight * decay, clock + 1
        out[row] = total / len(cells)
        clock += learn
