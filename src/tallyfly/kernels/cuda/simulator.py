"""What numba-cuda's simulator lacks: exchanges within a warp, and multiplication with a stated rounding."""

import sys
import threading
from typing import Any

import numpy as np
from numba import cuda

from tallyfly.kernels.cuda.jit import WARP, helper

_SWITCH_SECONDS = 1e-5  # the simulator polls its threads, holding the GIL this long at a time
_one_at_a_time = threading.Lock()


class _Warp:
    def __init__(self) -> None:
        self._offered: list[Any] = [None] * WARP
        self._shown: list[Any] = []
        self._barrier = threading.Barrier(WARP, self._show, timeout=60)  # a lane that never comes is an error

    def _show(self) -> None:
        self._shown = self._offered.copy()

    def exchange(self, lane: int, value: Any) -> list[Any]:
        self._offered[lane] = value
        self._barrier.wait()
        return self._shown


_warps: list[_Warp] = []  # blocks run one after another, so they share these


def run(function: Any, configuration: tuple[Any, ...], arguments: tuple[Any, ...]) -> None:
    with _one_at_a_time:
        _warps[:] = [_Warp() for _ in range(configuration[1] // WARP)]
        usual = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            function[configuration](*arguments)
        finally:
            sys.setswitchinterval(usual)


@helper
def _exchange(value: Any) -> tuple[int, list[Any]]:
    """This lane's number, and every lane's value."""
    warp, lane = divmod(cuda.threadIdx.x, WARP)
    return lane, _warps[warp].exchange(lane, value)


def ballot_sync(_mask: int, vote: bool) -> Any:
    return np.uint32(sum(bool(each) << lane for lane, each in enumerate(_exchange(vote)[1])))


def shfl_xor_sync(_mask: int, value: Any, distance: int) -> Any:
    lane, values = _exchange(value)
    return values[lane ^ distance]


def syncwarp(_mask: int) -> None:
    _exchange(None)


def dmul_rn(a: float, b: float) -> float:
    return float(a) * float(b)
