"""Arrays that are on the GPU already: PyTorch's, CuPy's, Numba's, and any with `__cuda_array_interface__`."""

import sys
from typing import Any

import numpy as np
from numba import cuda

from tallyfly.errors import InvalidTypeError, InvalidValueError
from tallyfly.kernels.cuda.columns import gather
from tallyfly.rows.blocks import Rows


def _is_a(array: Any, library: str, kind: str) -> bool:
    return library in sys.modules and isinstance(array, getattr(sys.modules[library], kind))


def device_view(array: Any, name: str) -> Any:
    """The array as the kernels take it, with no copy; None if it is on the host."""
    if getattr(array, "__cuda_ndarray__", False):
        view = array
    else:
        if _is_a(array, "torch", "Tensor"):
            array = array.detach()  # else one that records gradients withholds its interface
        try:
            interface = getattr(array, "__cuda_array_interface__", None)
            if interface is None:
                return None
            view = cuda.from_cuda_array_interface({**interface, "stream": None}, owner=array)
        except (KeyError, NotImplementedError, RuntimeError, TypeError) as error:
            raise InvalidTypeError(f"{name} is on the GPU, but cannot be read: {error}") from None
        if view.size:
            _require_current_gpu(interface["data"][0], name)
    if view.dtype.kind not in "biuf":
        raise InvalidTypeError(f"{name} must hold real numbers of a NumPy type, not {array.dtype}; convert to float32")
    # PyTorch's interface does not name the stream that is filling the array, so wait for them all.
    cuda.synchronize()
    return view


def _require_current_gpu(pointer: int, name: str) -> None:
    driver = cuda.cudadrv.driver
    attribute = driver.binding.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    home = int(driver.driver.cuPointerGetAttribute(attribute, pointer))
    current = current_gpu()
    if home != current:
        raise InvalidValueError(f"{name} is on GPU {home}, but the current GPU is {current}; make GPU {home} current")


def current_gpu() -> int:
    context = cuda.current_context()
    return int(getattr(context.device, "id", 0))  # the simulator's one GPU has no number


def indices_like(array: Any, shape: tuple[int, int]) -> Any:
    """An int64 array on the GPU, from `array`'s own library if that is PyTorch or CuPy."""
    if _is_a(array, "torch", "Tensor"):
        return array.new_empty(shape, dtype=sys.modules["torch"].int64)
    if _is_a(array, "cupy", "ndarray"):
        return sys.modules["cupy"].empty(shape, np.int64)
    return cuda.device_array(shape, np.int64)


def upload(array: np.ndarray) -> Any:
    """A copy on the GPU. An empty array becomes one zero, since a kernel cannot be given a null pointer."""
    return cuda.to_device(np.ascontiguousarray(array) if array.size else np.zeros(1, array.dtype))


class DeviceRows(Rows):
    """Kernels read `array` where it is. Planning, and the wording of a refusal, read copies on the host."""

    is_resident = True

    def __init__(self, array: Any) -> None:
        if array.ndim != 2 or not array.size:
            raise InvalidTypeError(f"X must be a table with rows and columns, not an array of shape {array.shape}")
        super().__init__(array, array.dtype)
        self.array = array
        self._gpu = current_gpu()

    def _cut(self, rows: slice | np.ndarray, features: np.ndarray | None) -> np.ndarray:
        numbers = np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else np.asarray(rows, np.int64)
        features = np.arange(self.n_features) if features is None else np.asarray(features, np.int64)
        if not len(numbers) or not len(features):
            return np.empty((len(numbers), len(features)), self.dtype)
        with cuda.gpus[self._gpu]:  # planning calls from threads that have chosen no GPU
            piece = cuda.device_array((len(numbers), len(features)), self.dtype)
            gather(0, self.array, upload(numbers), upload(features), piece)
            return piece.copy_to_host()
