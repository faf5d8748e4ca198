"""The CUDA device. Only its submodules import numba-cuda, so that the CPU never needs it."""

from functools import cache
from importlib.util import find_spec

from tallyfly.devices.device import Device
from tallyfly.errors import InvalidValueError, how_to_install

_INSTALL = how_to_install("cuda")
_OLDEST_GPU = (7, 5)


def open_cuda(n_jobs: int | None) -> Device:
    _require_gpu()
    from tallyfly.devices.cuda.device import Cuda

    return Cuda(n_jobs)


def _refusal(lack: str, remedy: str) -> InvalidValueError:
    return InvalidValueError(f"device='cuda' needs {lack}; {remedy}, or use `device='cpu'`")


@cache
def _require_gpu() -> None:
    if find_spec("numba_cuda") is None:  # else `numba.cuda` is Numba's own, retired, version
        raise _refusal("numba-cuda, which is not installed", _INSTALL)
    try:
        from numba import cuda
        from numba.cuda.core import config
    except ImportError as error:
        raise _refusal(f"numba-cuda, which failed to load ({error})", _INSTALL) from error
    if config.ENABLE_CUDASIM:
        return
    try:
        gpu = cuda.get_current_device()
    except Exception as error:  # the driver's loader, numba-cuda and cuda-core each have errors of their own
        cause = " ".join(str(error).split()).rstrip(" :")
        raise _refusal(f"an NVIDIA GPU and its driver, and found none ({cause})", "check `nvidia-smi`") from error
    if tuple(gpu.compute_capability) < _OLDEST_GPU:
        raise _refusal(f"compute capability 7.5 or more, and this GPU has {gpu.compute_capability}", "use a newer one")
    if not cuda.is_available():
        raise _refusal("NVIDIA's compiler library, libnvvm, which was not found", _INSTALL)
