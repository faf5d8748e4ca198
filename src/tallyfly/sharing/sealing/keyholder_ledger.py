"""A keyholder's ledger: every seed that it has opened, and what it answered. It is an SQLite database."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from tallyfly.base import files
from tallyfly.errors import FileAccessError, InvalidFileError, require
from tallyfly.plans.public_key import PublicKey

_PATIENCE_SECONDS = 3600  # another process holds the ledger while it draws its noise
_TABLES = """
CREATE TABLE head (owner TEXT NOT NULL, checksum BLOB NOT NULL);
CREATE TABLE sums (number INTEGER PRIMARY KEY, plan BLOB, conditions BLOB, seeds BLOB, parties BLOB, answer BLOB);
"""
_START = b"tallyfly keyholder's ledger 1"
_START_AFRESH = "so what was opened is unknown, and the key must open nothing more; make a new key, and a new plan"


class Opening(NamedTuple):
    """One sum."""

    plan: bytes  # its fingerprint
    conditions: bytes  # their digest
    seeds: bytes  # their marks, in order
    parties: bytes  # likewise; empty if the sum has noise


class KeyholderLedger:
    def __init__(self, owner: PublicKey, path: Path | None = None) -> None:
        """With no path it is new, and lasts as long as this process, like a key that was never saved."""
        self.path = path
        self._owner = owner.fingerprint
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._in_memory: sqlite3.Connection | None = None

    def move_to(self, path: Path) -> None:
        """From memory into a new file."""
        with self._lock:
            files.create(path, self._memory().serialize())
            self.path = path
            self._in_memory = None

    def require_sound(self) -> None:
        with self._transaction() as database:
            self._verified_checksum(database)

    def answer(
        self, wanted: Opening, require_compatible: Callable[[Opening], None], draw: Callable[[], bytes] | None
    ) -> bytes | None:
        """The answer on record for this sum or, if every other sum allows it, a new one. No `draw` records nothing.

        It is committed before it is returned. So a failure at any point has opened nothing, or leaves it for a retry.
        """
        with self._transaction() as database:
            checksum = self._verified_checksum(database)
            same = "SELECT answer FROM sums WHERE plan = ? AND conditions = ? AND seeds = ? AND parties = ?"
            if stored := database.execute(same, wanted).fetchone():
                return stored[0]
            for row in database.execute("SELECT plan, conditions, seeds, parties FROM sums"):
                require_compatible(Opening(*row))
            if draw is None:
                return None
            answer = draw()
            database.execute("INSERT INTO sums VALUES (NULL, ?, ?, ?, ?, ?)", (*wanted, answer))
            database.execute("UPDATE head SET checksum = ?", [_chained(checksum, *wanted, answer)])
        return answer

    def _verified_checksum(self, database: sqlite3.Connection) -> bytes:
        """Of the whole, since SQLite does not notice a changed byte."""
        heads = database.execute("SELECT owner, checksum FROM head").fetchall()
        if len(heads) == 1 and heads[0][0] != self._owner:
            raise InvalidFileError(f"the ledger {self.path} is another key's, or damaged, {_START_AFRESH}")
        checksum = _START
        for row in database.execute("SELECT plan, conditions, seeds, parties, answer FROM sums ORDER BY number"):
            if not all(isinstance(part, bytes) for part in row):
                raise self._damaged()
            checksum = _chained(checksum, *row)
        if heads != [(self._owner, checksum)]:
            raise self._damaged()
        return checksum

    def _damaged(self) -> InvalidFileError:
        return InvalidFileError(f"the ledger {self.path} is damaged, {_START_AFRESH}")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """No other thread or process is in one at the same time."""
        try:
            with self._lock, self._connection() as database, database:
                database.execute("BEGIN IMMEDIATE")
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if _is_of_the_system(error):
                raise FileAccessError(f"cannot keep the ledger {self.path}: {error}; nothing is lost") from None
            raise self._damaged() from None

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if self.path is None:
            yield self._memory()
            return
        if not os.path.exists(self.path):
            raise InvalidFileError(
                f"the key's ledger {self.path} is not there; if it was moved, say where with `ledger=`; if it is lost, "
                "make a new key, and a new plan, since what was opened is unknown"
            )
        address = f"{self.path.as_uri()}?mode=rw"  # which never creates one
        with closing(sqlite3.connect(address, _PATIENCE_SECONDS, isolation_level=None, uri=True)) as database:
            database.execute("PRAGMA synchronous = EXTRA")  # a commit outlasts a power cut, even just after it
            database.execute("PRAGMA fullfsync = ON")
            yield database

    def _memory(self) -> sqlite3.Connection:
        require(os.getpid() == self._process, "a key that was never saved cannot be used after a fork; save it first")
        if self._in_memory is None:
            self._in_memory = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
            self._in_memory.executescript(_TABLES)
            self._in_memory.execute("INSERT INTO head VALUES (?, ?)", [self._owner, _START])
        return self._in_memory


def _chained(checksum: bytes, *parts: bytes) -> bytes:
    return hashlib.sha256(checksum + b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


def _is_of_the_system(error: Exception) -> bool:
    """A full disk or a refusal to write, say, and not what is in the file."""
    faults = "BUSY", "CANTOPEN", "FULL", "IOERR", "LOCKED", "NOMEM", "PERM", "READONLY"
    return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(faults)
