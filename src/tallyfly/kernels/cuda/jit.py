"""How a GPU function is compiled."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.core import config

SIMULATED = bool(config.ENABLE_CUDASIM)
# The simulator starts an operating-system thread for each GPU thread, so its warps are narrow unless told otherwise.
WARP = int(os.environ.get("TALLYFLY_SIMULATED_WARP", "4")) if SIMULATED else 32
WARPS = 2 if SIMULATED else 8  # in a block, unless a kernel says otherwise

if not SIMULATED and not hasattr(np, "row_stack"):  # NumPy 2.5 removed it, and numba-cuda 0.30 cannot load without it
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        import numba.cuda.np.arrayobj  # noqa: F401
    finally:
        del vars(np)["row_stack"]


def kernel(warps: int = WARPS, alone: bool = False) -> Callable[[Callable[..., None]], Any]:
    """Compiled on first use, with few enough registers for blocks of `warps`.

    A block that is `alone` may have all of a multiprocessor's registers; the assembler would else spill to fit two.
    Link-time optimisation is off so that the PTX which the tests inspect is the PTX that runs.
    """
    bounds = (warps * WARP, 1) if alone else warps * WARP
    return cuda.jit() if SIMULATED else cuda.jit(launch_bounds=bounds, lto=False)


def helper(function: Callable[..., Any]) -> Any:
    """Inlined into kernels, so that the compiler knows which memory each array is in."""
    return cuda.jit(device=True)(function) if SIMULATED else cuda.jit(device=True, forceinline=True)(function)
