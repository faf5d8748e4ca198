"""Counting, with atomic additions: integers add up alike in any order."""

from typing import Any

import numpy as np
from numba import cuda

from tallyfly.kernels.cells import ANY_CLASS
from tallyfly.kernels.cuda.jit import WARP, kernel
from tallyfly.kernels.cuda.launching import launch_over


@kernel()
def _clear(counts: Any) -> None:
    for at in range(cuda.grid(1), len(counts), cuda.gridsize(1)):
        counts[at] = 0


def clear(stream: Any, counts: Any) -> None:
    launch_over(_clear, stream, -(-len(counts) // WARP), counts)


@kernel()
def _add_counts(cells: Any, labels: Any, owners: Any, n_classes: int, counts: Any) -> None:
    for at in range(cuda.grid(1), cells.size, cuda.gridsize(1)):
        slot, row = divmod(at, len(labels))
        cell, label = np.int64(cells[slot, row]), labels[row]
        if cell >= 0 and (owners[slot] == ANY_CLASS or owners[slot] == label):
            cuda.atomic.add(counts, cell * n_classes + label, 1)


def add_counts(stream: Any, cells: Any, labels: Any, owners: Any, n_classes: int, counts: Any) -> None:
    """Adds 1 to counts[cells[slot, row] * n_classes + labels[row]], unless the slot's owner is another class."""
    launch_over(_add_counts, stream, -(-cells.size // WARP), cells, labels, owners, n_classes, counts)
