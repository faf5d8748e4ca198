"""Rows turned into columns[feature, row], where a warp reads one feature of WARP rows at one stroke."""

import math
from typing import Any

import numpy as np
from numba import cuda

from tallyfly.kernels.cells import N_ALARMS
from tallyfly.kernels.cpu.features import LARGEST
from tallyfly.kernels.cuda import warp
from tallyfly.kernels.cuda.jit import WARP, helper, kernel
from tallyfly.kernels.cuda.launching import launch_over

_STRIPE = 32  # the features of WARP rows that make one task: enough to use all of each cache line that is fetched


def _n_patches(shape: tuple[int, int]) -> int:
    return -(-shape[0] // _STRIPE) * -(-shape[1] // WARP)


@helper
def _patch(task: int, shape: tuple[int, int]) -> tuple[int, int, int]:
    """This lane's row, and the first and last-plus-one of its features, which are none if there is no such row."""
    tile, stripe = divmod(task, (shape[0] + _STRIPE - 1) // _STRIPE)
    row, first = tile * WARP + warp.lane(), stripe * _STRIPE
    return row, first, min(first + _STRIPE, shape[0]) if row < shape[1] else first


@kernel()
def _transpose(n_tasks: int, X: Any, first_row: int, allow_nan: bool, fault: Any, out: Any) -> None:
    for task in range(warp.first_task(), n_tasks, warp.task_step()):
        row, first, stop = _patch(task, out.shape)
        faulty = False
        for feature in range(first, stop):
            value = out.dtype.type(np.float64(X[first_row + row, feature]))  # rounded twice, as on the CPU
            out[feature, row] = value
            faulty |= abs(np.float64(value)) == math.inf or (value != value and not allow_nan)
        if faulty:
            cuda.atomic.min(fault, 0, row)


def transpose(stream: Any, X: Any, first_row: int, allow_nan: bool, fault: Any, out: Any) -> None:
    """out[feature, row] = X[first_row + row, feature]. Lowers fault[0] to any `row` that is not finite in `out`."""
    n_tasks = _n_patches(out.shape)
    launch_over(_transpose, stream, n_tasks, n_tasks, X, first_row, allow_nan, fault, out)


@kernel()
def _gather(X: Any, rows: Any, features: Any, out: Any) -> None:
    for i in range(warp.first_task(), len(rows), warp.task_step()):
        for j in range(warp.lane(), len(features), WARP):
            out[i, j] = X[rows[i], features[j]]


def gather(stream: Any, X: Any, rows: Any, features: Any, out: Any) -> None:
    """out[i, j] = X[rows[i], features[j]]."""
    launch_over(_gather, stream, len(rows), X, rows, features, out)


@helper
def _clipped(value: float, most: float) -> float:
    return -most if value < -most else most if value > most else value


@helper
def _scaled(columns: Any, scaling: Any, feature: int, row: int) -> float:
    centre, gain, reach = scaling[feature, 0], scaling[feature, 1], scaling[feature, 2]
    return _clipped(warp.times(np.float64(columns[feature, row]) - centre, gain), reach)


@helper
def _is_clipped(columns: Any, scaling: Any, row: int) -> bool:
    clipped = False
    for feature in range(len(columns)):
        clipped |= abs(_scaled(columns, scaling, feature, row)) >= scaling[feature, 2]
    return clipped


@kernel()
def _row_means(columns: Any, scaling: Any, means: Any) -> None:
    for row in range(cuda.grid(1), len(means), cuda.gridsize(1)):
        total, present = 0.0, 0
        for feature in range(len(columns)):
            value = _scaled(columns, scaling, feature, row)
            if value == value:
                total, present = total + value, present + 1
        means[row] = total / max(present, 1)


@kernel()
def _standardise(
    n_tasks: int, columns: Any, scaling: Any, by_row: bool, means: Any, constants: Any, alarm: float, out: Any
) -> None:
    for task in range(warp.first_task(), n_tasks, warp.task_step()):
        row, first, stop = _patch(task, out.shape)
        for feature in range(first, stop):
            if feature < len(columns):
                value = _scaled(columns, scaling, feature, row) - (means[row] if by_row else 0.0)
                out[feature, row] = _clipped(value, LARGEST) if value == value else 0.0
            else:
                alarmed = alarm > 0 and feature < len(columns) + N_ALARMS and _is_clipped(columns, scaling, row)
                out[feature, row] = alarm if alarmed else constants[feature - len(columns)]


def standardise(
    stream: Any, columns: Any, scaling: Any, by_row: bool, means: Any, constants: Any, alarm: float, out: Any
) -> None:
    """As the CPU's, with scaling[feature] = (centre, gain, reach) and `constants` as further features.

    `means` is scratch, a float64 for each row.
    """
    if by_row:
        launch_over(_row_means, stream, -(-len(means) // WARP), columns, scaling, means)
    n_tasks = _n_patches(out.shape)
    launch_over(_standardise, stream, n_tasks, n_tasks, columns, scaling, by_row, means, constants, alarm, out)
