"""WiSARD addresses and cells, as the CPU's `tuple_codes` defines them, from values[feature, row].

A task is one RAM for WARP rows. Neighbouring tasks have the same rows, whose values therefore stay in cache.
"""

from typing import Any

import numpy as np

from tallyfly.kernels.cells import IGNORED, MIX_1, MIX_2
from tallyfly.kernels.cuda import warp
from tallyfly.kernels.cuda.jit import WARP, helper, kernel
from tallyfly.kernels.cuda.launching import launch_over


@helper
def _word(values: Any, row: int, columns: Any, thresholds: Any, if_missing: Any, w: int) -> Any:
    word = np.uint32(0)
    for bit in range(min(32, len(columns) - 32 * w)):
        at = np.uint32(32 * w + bit)
        value = values[columns[at], np.uint32(row)]
        lit = value > thresholds[at] if value == value else if_missing[at]
        word = np.uint32(word | np.int64(lit) << bit)
    return word


@helper
def _mix(h: Any) -> Any:
    h = np.uint32(np.uint64(h ^ (h >> 16)) * np.uint64(MIX_1))
    h = np.uint32(np.uint64(h ^ (h >> 13)) * np.uint64(MIX_2))
    return np.uint32(h ^ (h >> 16))


@kernel()
def _codes(
    n_tasks: int,
    values: Any,
    columns: Any,
    thresholds: Any,
    if_missing: Any,
    salts: Any,
    depth: int,
    width: int,
    kept: int,
    ignore_zero: bool,
    out: Any,
) -> None:
    n_rams = len(columns)
    n_words = (columns.shape[1] + 31) // 32
    for task in range(warp.first_task(), n_tasks, warp.task_step()):
        tile, ram = divmod(task, n_rams)
        row = tile * WARP + warp.lane()
        if row >= values.shape[1]:
            continue
        if not depth:
            for w in range(n_words):
                out[w * n_rams + ram, row] = np.int32(
                    _word(values, row, columns[ram], thresholds[ram], if_missing[ram], w)
                )
            continue
        low = _word(values, row, columns[ram], thresholds[ram], if_missing[ram], 0)
        for slot in range(ram * depth, (ram + 1) * depth):
            h = _mix(np.uint32(salts[slot] ^ low))
            lit = low != 0
            for w in range(1, n_words):  # taken afresh for each probe, as registers cannot hold any number of them
                word = _word(values, row, columns[ram], thresholds[ram], if_missing[ram], w)
                h = _mix(np.uint32(h ^ word))
                lit = lit | (word != 0)
            bucket = np.int64(h) * (width >> kept) >> 32
            cell = slot * width + (bucket << kept) + (np.int64(low) & ((1 << kept) - 1))
            out[slot, row] = cell if lit or not ignore_zero else IGNORED


def tuple_codes(stream: Any, values: Any, columns: Any, *rest: Any) -> None:
    """`rest` is `_codes`'s arguments from `thresholds` on. There is a salt for each slot; depth 0 gives addresses."""
    n_tasks = len(columns) * -(-values.shape[1] // WARP)
    launch_over(_codes, stream, n_tasks, n_tasks, values, columns, *rest)
