"""Reading and writing whole files, with errors that name them."""

import errno
import hashlib
import os
import re
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeGuard

from tallyfly.base import limits
from tallyfly.errors import FileAccessError, InvalidFileError, InvalidTypeError, InvalidValueError

Path = str | os.PathLike[str]
Source = Path | bytes | bytearray | memoryview
SECRET_KEY = b'{"format": "tallyfly secret key"'  # how its file starts
_IRREPLACEABLE = {SECRET_KEY: "a secret key", b"SQLite format 3\0": "a keyholder's ledger, or another database"}
_OWNER_ALONE = 0o600
_ANYONE = 0o666  # less the umask


@contextmanager
def access(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileAccessError(f"cannot {verb} {os.fspath(path)}: {error.strerror or error}") from error


def require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise InvalidTypeError(f"expected a path, not {path!r:.60}")


def is_source(value: object) -> TypeGuard[Source]:
    return isinstance(value, str | os.PathLike | bytes | bytearray | memoryview)


def name_of(source: Source, unnamed: str = "the file given as bytes") -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else unnamed


def name_for(owner: str) -> str:
    """A party chooses its name, so that cannot be used in a path as it is."""
    return f"{re.sub('[^A-Za-z0-9-]', '_', owner)[:40]}-{hashlib.sha256(owner.encode()).hexdigest()[:16]}"


def read(source: Source, most: Callable[[bytes], int] = lambda _: limits.MAX_HEADER_BYTES) -> bytes:
    """At most one byte more than `most` gives for the file's first bytes."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    require_path(source)
    with access("read", source), open(source, "rb") as file:
        left = most(file.peek(64)) + 1
        pieces = []
        while piece := file.read(min(left, 2**22)):
            pieces.append(piece)
            left -= len(piece)
        return b"".join(pieces)


@contextmanager
def replacing(path: Path, public: bool = False) -> Iterator[str]:
    """Yields a path to write to, which takes the place of `path` only if the block succeeds.

    The file is for its owner alone, unless it is `public`: then it has the usual permissions, or those of the old one.
    """
    require_path(path)
    target = os.path.realpath(path)
    with access("write", path):
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or device cannot be replaced
            yield os.fspath(path)
            return
        require_replaceable(path)
        draft = os.path.join(os.path.dirname(target), f".tallyfly-{secrets.token_hex(8)}.tmp")
        try:
            os.close(os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, _ANYONE if public else _OWNER_ALONE))
            if public and os.path.exists(target):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode) | stat.S_IWUSR)
            yield draft
            with open(draft, "r+b") as written:
                os.fsync(written.fileno())
            os.replace(draft, target)
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)


def write(path: Path, data: bytes, public: bool = False) -> None:
    with replacing(path, public) as draft, open(draft, "wb") as file:
        file.write(data)


def require_replaceable(path: Path) -> None:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return
    with access("read", path), open(path, "rb") as file:
        start = file.read(len(SECRET_KEY))
    for magic, what in _IRREPLACEABLE.items():
        if start.startswith(magic):
            raise FileAccessError(f"cannot write {os.fspath(path)}: it is {what}; choose another name")


def require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise FileAccessError(
            f"cannot write {os.fspath(path)}: it exists, and is never overwritten; choose another name"
        )


def create(path: Path, data: bytes) -> None:
    """A file for its owner alone, which takes the place of nothing."""
    require_new(path)
    with access("write", path):
        descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY | getattr(os, "O_BINARY", 0), _OWNER_ALONE)
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
        except BaseException:
            os.remove(path)
            raise
    sync_folder(os.path.dirname(os.path.abspath(path)))


def sync_folder(path: Path) -> None:
    """Puts the names in it on disk, where the system can: Windows and some network drives cannot."""
    if os.name != "posix":
        return
    with access("write", path):
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
        finally:
            os.close(folder)


@contextmanager
def blame(name: str, kind: type[InvalidValueError] = InvalidFileError) -> Iterator[None]:
    """Turns what goes wrong with a file's contents into an error that starts with its name."""
    try:
        yield
    except InvalidValueError as error:
        raise (type(error) if isinstance(error, InvalidFileError) else kind)(f"{name}: {error}") from None


def require_version(found: int, known: int) -> None:
    if not 1 <= found <= known:
        raise InvalidFileError(f"it has format version {found}, newer than this tallyfly reads ({known}); upgrade")
