"""Rows go through the GPU a chunk at a time, on two streams, so that one chunk is copied while another is computed."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np
from numba import cuda

from tallyfly.base import threads
from tallyfly.devices.cuda.arrays import current_gpu
from tallyfly.errors import InvalidValueError
from tallyfly.kernels.cuda.jit import WARP

CHUNK_BYTES = 2**26  # for a chunk's largest array
_MOST_ROWS = 2**20  # more would delay Ctrl-C
_NO_FAULT = np.iinfo(np.int32).max
_OUT_OF_MEMORY = 2  # the driver's error code

Finish = Callable[[], None]


class _Buffers:
    """Named arrays whose memory is kept between calls, since allocating it takes longer than many kernels."""

    def __init__(self, allocate: Any) -> None:
        self._allocate = allocate
        self._bytes: dict[str, Any] = {}
        self._latest: dict[str, Any] = {}

    def __call__(self, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        """An array that is good until `name` is next asked for."""
        array = self._latest.pop(name, None)
        if array is None or array.shape != shape or array.dtype != dtype:
            size = prod(shape) * np.dtype(dtype).itemsize
            if len(self._bytes.get(name, ())) < size:
                self._bytes[name] = self._allocate(1 << (size - 1).bit_length(), np.uint8)
            array = self._bytes[name][:size].view(dtype).reshape(shape)
        self._latest[name] = array
        return array


class Workspace:
    """A stream, with arrays to `borrow` on the GPU and pinned ones that it can copy while the host goes on."""

    def __init__(self) -> None:
        self.stream = cuda.stream()
        self.borrow = _Buffers(cuda.device_array)
        self._pinned = _Buffers(cuda.pinned_array)
        self._refuse: Callable[[int], object] | None = None

    def send(self, name: str, shape: tuple[int, ...], dtype: Any, fill: Callable[[np.ndarray], object]) -> Any:
        """Queues a copy to the GPU of what `fill` writes."""
        staged = self._pinned(name, shape, dtype)
        array = self.borrow(name, shape, dtype)
        fill(staged)
        array.copy_to_device(staged, stream=self.stream)
        return array

    def send_copy(self, name: str, values: np.ndarray) -> Any:
        return self.send(name, values.shape, values.dtype, lambda staged: np.copyto(staged, values))

    def fetch(self, name: str, array: Any) -> np.ndarray:
        """Queues a copy to the host, which is there after `wait`."""
        return array.copy_to_host(self._pinned(name, tuple(array.shape), array.dtype), stream=self.stream)

    @contextmanager
    def watch(self, refuse: Callable[[int], object]) -> Iterator[Any]:
        """A `fault` array for a kernel. If that puts a row in it, `wait` calls `refuse(row)`, which must raise."""
        fault = self.send_copy("fault", np.array([_NO_FAULT], np.int32))
        yield fault
        self._fault = self.fetch("fault", fault)
        self._refuse = refuse

    def wait(self, check: bool = True) -> None:
        refuse = self._refuse
        self._refuse = None
        self.stream.synchronize()
        if check and refuse and self._fault[0] != _NO_FAULT:
            refuse(int(self._fault[0]))
            raise InvalidValueError("the array on the GPU changed while it was being read")


_idle: dict[int, list[tuple[Workspace, Workspace]]] = defaultdict(list)  # by GPU; a pair serves one call at a time


def each_chunk(n_rows: int, row_bytes: int, start: Callable[[Workspace, slice], Finish | None]) -> None:
    """`start` queues a chunk's work, and may return what to do once that is done. Chunks finish in order."""
    most = max(1, min(CHUNK_BYTES // max(row_bytes, 1), _MOST_ROWS))
    idle = _idle[current_gpu()]
    queued = deque[tuple[Workspace, Finish | None]]()
    try:
        pair = idle.pop()
    except IndexError:
        pair = Workspace(), Workspace()

    def finish_oldest() -> None:
        workspace, finish = queued.popleft()
        workspace.wait()
        if finish:
            finish()

    try:
        for i, span in enumerate(threads.spans(n_rows, most - most % WARP or most)):
            if len(queued) == len(pair):
                finish_oldest()
            queued.append((pair[i % 2], start(pair[i % 2], span)))
        while queued:
            finish_oldest()
    finally:
        for workspace in pair:  # after a failure too, nothing may go on using the caller's arrays or these buffers
            workspace.wait(check=False)
        idle.append(pair)


@contextmanager
def refusing_what_does_not_fit() -> Iterator[None]:
    try:
        yield
    except cuda.cudadrv.driver.CudaAPIError as error:
        if error.code != _OUT_OF_MEMORY:
            raise
        _idle.clear()
        raise InvalidValueError(
            "the GPU is out of memory; free some, use fewer cells or RAMs, or use `device='cpu'`"
        ) from error
