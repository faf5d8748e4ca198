"""How a GPU function is compiled and launched."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.core import config

SIMULATED = bool(config.ENABLE_CUDASIM)
# The simulator starts an operating-system thread for each GPU thread, so its warps are narrow unless told otherwise.
WARP = int(os.environ.get("TALLYFLY_SIMULATED_WARP", "4")) if SIMULATED else 32
WARPS = 2 if SIMULATED else 8  # in a block, unless a kernel says otherwise
_MOST_BLOCKS = 2 if SIMULATED else 2**16  # for kernels whose warps loop over their work
_FEWEST_BLOCKS = 1 if SIMULATED else 128  # numba-cuda warns of fewer, and idle blocks cost next to nothing
_UNASKED_SHARED_BYTES = 48 * 1024  # a kernel must opt in to more

if not SIMULATED and not hasattr(np, "row_stack"):  # NumPy 2.5 removed it, and numba-cuda 0.30 cannot load without it
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        import_module("numba.cuda.np.arrayobj")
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


def shared_limit() -> int:
    """The bytes of shared memory that one block may have."""
    return _UNASKED_SHARED_BYTES if SIMULATED else int(cuda.get_current_device().MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)


def launch(function: Any, stream: Any, blocks: int, warps: int, shared_bytes: int, *arguments: Any) -> None:
    """A kernel must allow for more than `blocks` blocks."""
    configuration = max(blocks, _FEWEST_BLOCKS), warps * WARP, stream, shared_bytes
    if SIMULATED:
        import_module("tallyfly.kernels.cuda.simulator").run(function, configuration, arguments)
        return
    function = function.specialize(*arguments)
    if shared_bytes > _UNASKED_SHARED_BYTES:
        _allow_all_shared_memory(function)
    function[configuration](*arguments)


def launch_over(function: Any, stream: Any, n_tasks: int, *arguments: Any) -> None:
    """For a kernel whose warps share out `n_tasks` by looping from `first_task()` in steps of `task_step()`."""
    launch(function, stream, min(-(-n_tasks // WARPS), _MOST_BLOCKS), WARPS, 0, *arguments)


def _allow_all_shared_memory(specialised: Any) -> None:
    """numba-cuda has no option for this."""
    driver = cuda.cudadrv.driver
    (compiled,) = specialised.overloads.values()
    attribute = driver.binding.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    handle = compiled.library.get_cufunc().handle
    driver.driver.cuKernelSetAttribute(attribute, shared_limit(), handle, cuda.get_current_device().id)
