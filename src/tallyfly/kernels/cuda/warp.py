"""What the lanes of a warp do together. Every lane must make each of these calls that involves the others.

Numba widens all integer arithmetic to 64 bits, which a GPU does in two halves, and checks a signed index for
being negative. So hot loops cast back to 32 bits, and index with unsigned numbers.
"""

from typing import Any

import numpy as np
from numba import cuda

from tallyfly.kernels.cuda.jit import SIMULATED, WARP, helper

if SIMULATED:
    from tallyfly.kernels.cuda import simulator

    _exchanges: Any = simulator
    _arithmetic: Any = simulator
else:
    from numba.cuda import libdevice

    _exchanges = cuda
    _arithmetic = libdevice

_ALL = 0xFFFFFFFF
_HALVINGS = WARP.bit_length() - 1


@helper
def lane() -> Any:
    return np.int32(cuda.threadIdx.x & (WARP - 1))


@helper
def warp_in_block() -> Any:
    return np.int32(cuda.threadIdx.x >> _HALVINGS)


@helper
def first_task() -> int:
    return cuda.grid(1) >> _HALVINGS


@helper
def task_step() -> int:
    return cuda.gridsize(1) >> _HALVINGS


@helper
def sync() -> None:
    """Makes each lane's reads and writes so far come before the others' next."""
    _exchanges.syncwarp(_ALL)


@helper
def anyone(vote: bool) -> bool:
    return _exchanges.ballot_sync(_ALL, vote) != 0


@helper
def rank(vote: bool) -> tuple[Any, Any]:
    """How many lower lanes vote yes, and how many lanes in all."""
    votes = np.uint32(_exchanges.ballot_sync(_ALL, vote))
    lower = np.uint32(votes & np.uint32((1 << np.int64(lane())) - 1))
    return np.int32(cuda.popc(lower)), np.int32(cuda.popc(votes))


@helper
def total(count: Any) -> Any:
    for step in range(_HALVINGS):
        count = np.int32(count + _exchanges.shfl_xor_sync(_ALL, count, 1 << step))
    return count


@helper
def lowest(value: Any) -> Any:
    for step in range(_HALVINGS):
        value = min(value, _exchanges.shfl_xor_sync(_ALL, value, 1 << step))
    return value


@helper
def highest(value: Any) -> Any:
    for step in range(_HALVINGS):
        value = max(value, _exchanges.shfl_xor_sync(_ALL, value, 1 << step))
    return value


@helper
def times(a: float, b: float) -> float:
    """a × b, rounded. The compiler would fuse a plain product with the next addition, and so differ from the CPU."""
    return _arithmetic.dmul_rn(a, b)
