"""Where the kernels run. Plans, readouts, files and estimators are the same on every device."""

from tallyfly.devices.cpu import Cpu
from tallyfly.errors import InvalidValueError


def open_device(name: str, n_jobs: int | None) -> Cpu:
    if name != "cpu":
        raise InvalidValueError(f"device={name!r} is not available; use 'cpu'")
    return Cpu(n_jobs)
