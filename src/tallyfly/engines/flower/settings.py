"""A TOML file of settings, taken field by field, so that a misspelt or mistyped one is refused."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tallyfly.base import files
from tallyfly.errors import InvalidValueError

_KINDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", dict: "a table", list: "a list"}


class Settings:
    def __init__(self, fields: dict[str, Any], folder: Path) -> None:
        self._left, self._folder = dict(fields), folder

    def take(self, name: str, kind: type, default: Any = None, needed: bool = False) -> Any:
        if name not in self._left:
            if needed:
                raise InvalidValueError(f"it needs {name}")
            return default
        value = self._left.pop(name)
        if type(value) is not kind and (kind, type(value)) != (float, int):
            raise InvalidValueError(f"{name} must be {_KINDS[kind]}, not {value!r}")
        return value

    def positive(self, name: str, kind: type, default: Any = None) -> Any:
        value = self.take(name, kind, default)
        if value is not None and not 0 < value < float("inf"):
            raise InvalidValueError(f"{name} must be finite and above 0, not {value!r}")
        return value

    def texts(self, name: str) -> tuple[str, ...]:
        values = self.take(name, list, [])
        if any(isinstance(value, list | dict) for value in values):
            raise InvalidValueError(f"{name} must be a list of names")
        return tuple(map(str, values))

    def path(self, name: str, default: str | None = None, needed: bool = False) -> Any:
        """Relative to the file's folder."""
        text = self.take(name, str, default, needed)
        return None if text is None else self._folder / Path(text).expanduser()

    def section(self, name: str) -> "Settings | None":
        fields = self.take(name, dict)
        return None if fields is None else Settings(fields, self._folder)

    def names(self) -> list[str]:
        return list(self._left)

    def finish(self) -> None:
        if self._left:
            raise InvalidValueError(f"{next(iter(self._left))!r} is not a setting here; see docs/deployment.md")


@contextmanager
def opened(path: Path) -> Iterator[Settings]:
    data = files.read(path)
    with files.blame(str(path), InvalidValueError):
        try:
            fields = tomllib.loads(data.decode("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InvalidValueError(f"it is not TOML: {error}") from None
        yield Settings(fields, path.absolute().parent)


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and "/" not in host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InvalidValueError(f"an address must be HOST:PORT, not {address!r}")
    return host.strip("[]"), int(port)
