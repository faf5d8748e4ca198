"""The folder. Each side reads only the names that it expects, and each file appears whole or not at all."""

import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tallyfly.base import container, files
from tallyfly.errors import BudgetError, FileAccessError, InvalidValueError
from tallyfly.model.refinement.protocol import Asked, digest_of

REQUEST = "request"  # the current one, or the mark that the run has finished
_READ_AND_WRITE = 0o666
Found = TypeVar("Found")


@dataclass(frozen=True)
class Finished:
    plan: str


@dataclass(frozen=True)
class Round:
    """A request's file, and the names of the files that belong to it."""

    data: bytes
    asked: Asked
    digest: str

    @classmethod
    def of(cls, data: bytes) -> "Round":
        return cls(data, container.unwrap(data).header("request", Asked), digest_of(data))

    @property
    def model(self) -> str:
        return f"{digest_of(self.asked.run.encode())[:12]}.tally"

    @property
    def prefix(self) -> str:
        return f"{self.asked.number:04}-{self.digest[:12]}"

    @property
    def envelopes(self) -> str:
        return f"{self.prefix}.envelopes"

    def answer(self, party: str) -> str:
        return self.prefix + suffix_of(party, "answer")

    def unseal(self, keyholder: str) -> str:
        return self.prefix + suffix_of(keyholder, "unseal")


def suffix_of(owner: str, extension: str) -> str:
    return f"-{files.name_for(owner)}.{extension}"


class Place:
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        if not folder.is_dir():
            raise FileAccessError(f"cannot use {folder}: it is not a folder; make it, for all sides to read and write")
        self.folder = folder
        self.say = say
        self._said: set[str] = set()

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.say(message)

    def read(self, name: str, understand: Callable[[bytes], Found]) -> Found | None:
        """None if it is not there yet, or no longer, or if `understand` refuses it."""
        path = self.folder / name
        with self.forgiving(name):
            return understand(container.read(path)) if os.path.isfile(path) else None
        return None

    @contextmanager
    def forgiving(self, name: str) -> Iterator[None]:
        """A file that is half-written, stale or foreign counts as one that has not come."""
        try:
            yield
        except BudgetError:
            raise
        except (InvalidValueError, FileAccessError) as error:
            self.say_once(f"note: {self.folder / name} is passed over: {error}")

    def publish(self, name: str, data: bytes) -> None:
        """With the folder's permissions and group. A link by that name is replaced, and never followed."""
        if self.read(name, bytes) == data:
            return
        with files.access("write", self.folder / name):
            of_folder = self.folder.stat()
            descriptor, draft = tempfile.mkstemp(".tmp", ".tallyfly-", self.folder)
            try:
                with open(descriptor, "wb") as file:
                    _take_permissions(descriptor, of_folder)
                    file.write(data)
                    file.flush()
                    os.fsync(descriptor)
                os.replace(draft, self.folder / name)
            finally:
                with suppress(FileNotFoundError):
                    os.remove(draft)

    def clear(self, suffix: str, but: str = "") -> None:
        """Removes one side's own files of other rounds."""
        for path in self.folder.glob(f"[0-9][0-9][0-9][0-9]-????????????{suffix}"):
            if path.name != but:
                with suppress(OSError):
                    path.unlink()

    def current(self, plan: str) -> Round | Finished | None:
        def understand(data: bytes) -> Round | Finished | None:
            opened = container.unwrap(data)
            if opened.kind != "finished":
                return Round.of(data)
            finished = opened.header("finished", Finished)
            return finished if finished.plan == plan else None

        return self.read(REQUEST, understand)

    def listing(self) -> set[tuple[str, int, int]]:
        """It changes whenever a file does."""
        found = set()
        with files.access("read", self.folder), os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(OSError):  # it has just gone
                    found.add((entry.name, entry.stat().st_size, entry.stat().st_ctime_ns))
        return found


def _take_permissions(descriptor: int, of_folder: os.stat_result) -> None:
    """Where the system has them. A file whose group is not the folder's gives that group no more than others."""
    if os.name != "posix":
        return
    mode = stat.S_IMODE(of_folder.st_mode) & _READ_AND_WRITE
    with suppress(OSError):
        os.fchown(descriptor, -1, of_folder.st_gid)
    if os.fstat(descriptor).st_gid != of_folder.st_gid:
        mode = mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError):  # some network drives set their own
        os.fchmod(descriptor, mode | stat.S_IRUSR | stat.S_IWUSR)
