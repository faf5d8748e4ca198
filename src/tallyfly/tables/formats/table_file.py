"""Where a table's bytes are: in a file of their own, or in a zip."""

import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO

import pyarrow as pa

from tallyfly.base import files
from tallyfly.base.matching import listed
from tallyfly.errors import InvalidFileError

MAX_UNPACKED_BYTES = 2**31
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)
_ENCRYPTED = 1  # among a zip entry's flags
_MAYBE_TEXT = (".txt", ".tab", ".dat", ".data")


class TableFile:
    def __init__(self, path: files.Path) -> None:
        self._path = path
        self.name = os.fspath(path)

    def is_named(self, suffixes: str | tuple[str, ...]) -> bool:
        return self.name.lower().endswith(suffixes)

    def size(self) -> int:
        return os.path.getsize(self._path)

    @contextmanager
    def streamed(self) -> Iterator[IO[bytes]]:
        """To be read from start to end."""
        with files.access("read", self._path), open(self._path, "rb") as file:
            yield file

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        with self.streamed() as file:
            yield file

    @contextmanager
    def for_arrow(self) -> Iterator[pa.NativeFile]:
        # Opened here, since Arrow would take a name such as s3://… for an address.
        with pa.OSFile(self.name) as file:
            yield file


class ZippedFile(TableFile):
    """The one table in a zip, which may also hold notes and the like."""

    def __init__(self, path: files.Path, suffixes: tuple[str, ...]) -> None:
        super().__init__(path)
        with self._archive() as archive:
            self._entry = _only_table(archive.infolist(), suffixes, self.name)
        refuse_unsafe([self._entry], self.name, "unpack it first")
        self.name = f"{self.name}/{self._entry.filename}"

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with super().streamed() as file, zipfile.ZipFile(file) as archive:
                yield archive
        except (*ZIP_FAULTS, UnicodeError) as error:
            raise InvalidFileError(f"{os.fspath(self._path)} is not a sound zip: {error}") from None

    def size(self) -> int:
        return self._entry.file_size

    @contextmanager
    def streamed(self) -> Iterator[IO[bytes]]:
        with self._archive() as archive, archive.open(self._entry) as file:
            yield file

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """A copy that only its owner can read, and that the system removes even if the process is killed."""
        with files.access("unpack", self._path), tempfile.TemporaryFile() as copy:
            with self.streamed() as file:
                shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy

    @contextmanager
    def for_arrow(self) -> Iterator[pa.NativeFile]:
        with self.seekable() as file:
            yield pa.PythonFile(file, "r")


def refuse_unsafe(entries: Sequence[zipfile.ZipInfo], name: str, remedy: str) -> None:
    """Python unpacks no more than an entry's stated size, and in small steps if the method is the usual one."""
    if any(entry.flag_bits & _ENCRYPTED for entry in entries):
        raise InvalidFileError(f"{name} is protected by a password; {remedy}")
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        raise InvalidFileError(f"{name} is compressed by a method other than Deflate; {remedy}")
    size = sum(entry.file_size for entry in entries)
    if size > MAX_UNPACKED_BYTES:
        raise InvalidFileError(f"{name} unpacks to {size:,} bytes, past the limit of {MAX_UNPACKED_BYTES:,}; {remedy}")


def _only_table(entries: Sequence[zipfile.ZipInfo], suffixes: tuple[str, ...], name: str) -> zipfile.ZipInfo:
    shown = [entry for entry in entries if not entry.is_dir() and not _is_hidden(entry.filename)]
    tables = [entry for entry in shown if entry.filename.lower().endswith(suffixes)]
    if not tables:
        tables = [entry for entry in shown if entry.filename.lower().endswith(_MAYBE_TEXT)]
    if not tables:
        held = listed(entry.filename for entry in shown) or "nothing"
        raise InvalidFileError(f"{name} holds no file that is named like a table; it holds {held}")
    if len(tables) > 1:
        held = listed(entry.filename for entry in tables)
        raise InvalidFileError(f"{name} holds several tables ({held}); unpack it, and name the one to read")
    return tables[0]


def _is_hidden(name: str) -> bool:
    """Such as the companions that macOS adds, and the lock of an open workbook."""
    path = PurePosixPath(name)
    return "__MACOSX" in path.parts or path.name.startswith((".", "~$"))
