"""How a kernel is launched, on a GPU or on the simulator."""

from typing import Any

from numba import cuda

from tallyfly.kernels.cuda.jit import SIMULATED, WARP, WARPS

if SIMULATED:
    from tallyfly.kernels.cuda import simulator

_MOST_BLOCKS = 2 if SIMULATED else 2**16  # for kernels whose warps loop over their work
_FEWEST_BLOCKS = 1 if SIMULATED else 128  # numba-cuda warns of fewer, and idle blocks cost next to nothing
_UNASKED_SHARED_BYTES = 48 * 1024  # a kernel must opt in to more


def shared_limit() -> int:
    """The bytes of shared memory that one block may have."""
    return _UNASKED_SHARED_BYTES if SIMULATED else int(cuda.get_current_device().MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)


def launch(function: Any, stream: Any, blocks: int, warps: int, shared_bytes: int, *arguments: Any) -> None:
    """A kernel must allow for more than `blocks` blocks."""
    configuration = max(blocks, _FEWEST_BLOCKS), warps * WARP, stream, shared_bytes
    if SIMULATED:
        simulator.run(function, configuration, arguments)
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
