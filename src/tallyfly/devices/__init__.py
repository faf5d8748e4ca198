"""Where the kernels run. Plans, readouts, files and estimators are the same on every device."""

from tallyfly.devices.cpu import Cpu
from tallyfly.devices.cuda import open_cuda
from tallyfly.devices.device import Device


def open_device(name: str, n_jobs: int | None) -> Device:
    return open_cuda(n_jobs) if name == "cuda" else Cpu(n_jobs)
