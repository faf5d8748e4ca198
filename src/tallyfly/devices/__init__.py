"""Where the kernels run. Plans, readouts, files and estimators are the same on every device."""

from tallyfly.devices.cpu import Cpu
from tallyfly.devices.cuda import open_cuda
from tallyfly.errors import InvalidValueError


def open_device(name: str, n_jobs: int | None) -> Cpu:
    if name not in ("cpu", "cuda"):
        raise InvalidValueError(f"device={name!r} is not available; use 'cpu' or 'cuda'")
    return open_cuda(n_jobs) if name == "cuda" else Cpu(n_jobs)
