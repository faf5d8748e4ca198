"""A TOML file of settings, read as a record, so that a misspelt or mistyped one is refused."""

import dataclasses
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Annotated, Any, TypeVar

from tallyfly.base import files, records
from tallyfly.base.records import Written
from tallyfly.errors import InvalidValueError

Record = TypeVar("Record")
Name = Annotated[str, Written(str | int | float | bool | date, str)]  # the class 1 needs no quotes
Location = Annotated[Path, Written(str, Path)]  # relative to the file's folder


@contextmanager
def opened(path: Path) -> Iterator[dict[str, Any]]:
    """Yields the settings as they are written. An error in the block names the file."""
    data = files.read(path)
    with files.blame(str(path), InvalidValueError):
        yield records.parse_toml(data)


def as_record(written: dict[str, Any], kind: type[Record], path: Path) -> Record:
    try:
        record = records.conform(written, kind)
    except records.MismatchError as error:
        raise InvalidValueError(f"{error}; see docs/deployment.md") from None
    return _anchored(record, path.absolute().parent)


def _anchored(value: Any, folder: Path) -> Any:
    """With each relative path in it taken from `folder`."""
    if isinstance(value, Path):
        return folder / os.path.expanduser(value)
    if isinstance(value, tuple):
        return tuple(_anchored(item, folder) for item in value)
    if isinstance(value, dict):
        return {name: _anchored(item, folder) for name, item in value.items()}
    if dataclasses.is_dataclass(type(value)):
        return dataclasses.replace(value, **_anchored(records.fields_of(value), folder))
    return value


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    is_host = host and "/" not in host
    is_port = port.isdecimal() and 0 < int(port) < 2**16
    if not (is_host and is_port):
        raise InvalidValueError(f"an address must be HOST:PORT, not {address!r}")
    return host.strip("[]"), int(port)
