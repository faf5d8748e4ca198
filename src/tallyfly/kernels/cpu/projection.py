"""The sums of a Fly encoder's clusters: for a tile of rows, for one row, or for one cluster.

A cluster's inputs are a trunk and then any branches. Its sum is the trunk's, plus each branch's without its sign. The
branches' signs are its pattern, which picks one of its cells. With no branches, a cluster is one cell.

`wiring` is (inputs, n_added, ends). inputs[block, t, j] is input t of cluster block * BLOCK + j, as column * STEP,
plus 1 if it is subtracted. Run 0 is the trunk and the others are branches. A run stops at input ends[run]; the
clusters of a block add its first n_added[block, run] inputs and subtract the rest.
"""

from typing import Any

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel, routine
from tallyfly.kernels.cpu.lanewise import LANES, keep_two_largest
from tallyfly.kernels.cpu.tiles import aligned
from tallyfly.kernels.cpu.vectors import LINES, bits_in, full, load_lines, store

BLOCK = LINES
STEP = 8  # so that x86 addressing scales an index to its column's offset for free
MOST_BRANCHES = 7
IN_DOUBT = 1 << MOST_BRANCHES  # marks a pattern that rounding may have changed
_SIGNS = np.array([1, -1], np.float32)
_UNIT = LANES // STEP
_WIDTH = BLOCK * LANES


def pack_inputs(inputs: np.ndarray, subtracts: np.ndarray, dtype: type) -> np.ndarray:
    """Lays out (clusters, fan-in) column numbers."""
    packed = np.empty((-(-len(inputs) // BLOCK) * BLOCK, inputs.shape[1]), np.uint32)
    packed[: len(inputs)] = inputs * STEP + subtracts
    packed[len(inputs) :] = subtracts[-1]
    return np.ascontiguousarray(packed.reshape(-1, BLOCK, inputs.shape[1]).transpose(0, 2, 1), dtype)


@helper
def _bounds(wiring: Any, block: int, run: int) -> tuple[int, int, int]:
    """Where in `inputs` a run starts, turns to subtracting, and stops."""
    inputs, n_added, ends = wiring
    first = block * inputs.shape[1]
    start = first + (ends[np.uint64(run - 1)] if run else 0)
    turn = start + n_added[np.uint64(block), np.uint64(run)]
    return start * BLOCK, turn * BLOCK, (first + ends[np.uint64(run)]) * BLOCK


@helper
def _run_sums(tile: np.ndarray, wiring: Any, block: int, run: int) -> Any:
    at, turn, stop = _bounds(wiring, block, run)
    sums = full(tile.dtype, 0, _WIDTH)
    while at < turn:
        sums = sums + load_lines(tile, 0, wiring[0], at, _UNIT, LANES)
        at += BLOCK
    while at < stop:
        sums = sums - load_lines(tile, -_UNIT, wiring[0], at, _UNIT, LANES)
        at += BLOCK
    return sums


@helper
def _keep(sums: Any, place: int, group_bits: int, out: Any) -> None:
    store(out[0], place * _WIDTH, sums)
    keep_two_largest(sums, out[1], 2 * (place >> group_bits))


@routine
def project(tile: np.ndarray, wiring: Any, blocks: Any, out: Any) -> None:
    """Of blocks with no branches. `out` is their sums, and the two largest so far in each group of 2^group_bits."""
    first, stop, group_bits = blocks
    for block in range(first, stop):
        _keep(_run_sums(tile, wiring, block, np.int64(0)), block - first, group_bits, out)


@routine
def project_branches(tile: np.ndarray, wiring: Any, blocks: Any, out: Any, doubt: int, patterns: np.ndarray) -> None:
    """Also writes patterns[cluster * LANES + row]. A sign is in doubt if its sum is nearer to 0 than `doubt`."""
    first, stop, group_bits = blocks
    sign_bit = bits_in(tile) - 1
    zero = full(tile.dtype, 0, _WIDTH)
    for block in range(first, stop):
        total = _run_sums(tile, wiring, block, np.int64(0))
        pattern = zero
        least = zero + doubt
        for run in range(len(wiring[2]) - 1, 0, -1):
            branch = _run_sums(tile, wiring, block, run)
            size = max(branch, zero - branch)
            total = total + size
            least = min(least, size)
            pattern = (pattern << 1) | ((branch >> sign_bit) & 1)
        store(patterns, block * _WIDTH, pattern | (((least - doubt) >> sign_bit) & IN_DOUBT))
        _keep(total, block - first, group_bits, out)


@routine
def project_bytes(tile: np.ndarray, wiring: Any, blocks: Any, even: Any, odd: Any) -> None:
    """For a tile whose lanes each hold two rows' bytes, so that one load serves both.

    Whole lanes are summed, and so are their upper bytes. What is left of the first is the sum of the lower bytes.
    """
    first, stop, group_bits = blocks
    for block in range(first, stop):
        at, turn, end = _bounds(wiring, block, np.int64(0))
        both = upper = full(tile.dtype, 0, _WIDTH)
        while at < turn:
            values = load_lines(tile, 0, wiring[0], at, _UNIT, LANES)
            both = both + values
            upper = upper + ((values >> 8) & 255)
            at += BLOCK
        while at < end:
            values = load_lines(tile, -_UNIT, wiring[0], at, _UNIT, LANES)
            both = both - values
            upper = upper - ((values >> 8) & 255)
            at += BLOCK
        _keep(both - (upper << 8), block - first, group_bits, even)
        _keep(upper, block - first, group_bits, odd)


@routine
def exact_sum(features: np.ndarray, row: int, wiring: Any, cluster: int) -> tuple[Any, int]:
    """In float32, with the cluster's pattern."""
    inputs, _, ends = wiring
    block = np.uint64(cluster) // np.uint64(BLOCK)
    j = np.uint64(cluster) % np.uint64(BLOCK)
    total = np.float32(0)
    pattern: Any = 0
    t = 0
    for run in range(len(ends)):
        part = np.float32(0)
        while t < ends[run]:
            packed = inputs[block, np.uint64(t), j]
            part += features[np.uint64(row), np.uint64(packed // STEP)] * _SIGNS[packed & 1]
            t += 1
        total += abs(part) if run else part
        pattern |= (part < 0) << run
    return total, pattern >> 1


@helper
def name_cells(features: np.ndarray, wiring: Any, winners: np.ndarray) -> None:
    """Turns the first row's winning clusters into cells."""
    n_branches = len(wiring[2]) - 1
    for i in range(len(winners) if n_branches else 0):
        cluster = np.int64(winners[i])
        winners[i] = cluster << n_branches | exact_sum(features, np.int64(0), wiring, cluster)[1]


@kernel
def name_row_cells(features: np.ndarray, wiring: Any, winners: np.ndarray) -> None:
    name_cells(features, wiring, winners)


@kernel
def activations(features: np.ndarray, wiring: Any, out: np.ndarray) -> None:
    """Every cluster's float32 sum for one row: quicker than a tile that would be nearly empty."""
    inputs, _, ends = wiring
    signed = aligned(len(features) * STEP, np.float32)
    for column in range(len(features)):
        signed[column * STEP] = features[column]
        signed[column * STEP + 1] = -features[column]
    zero = full(np.float32, 0, BLOCK)
    at = 0
    for block in range(len(inputs)):
        total = zero
        for run in range(len(ends)):
            part = zero
            while at < (block * inputs.shape[1] + ends[run]) * BLOCK:
                part = part + load_lines(signed, 0, inputs, at, 1, 1)
                at += BLOCK
            total = total + (max(part, zero - part) if run else part)
        store(out, block * BLOCK, total)
