"""The ledger: what each party has spent of its privacy, across plans and runs."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tallyfly.base import files, records
from tallyfly.base.text import folded
from tallyfly.errors import BudgetError, InvalidFileError, InvalidValueError, require
from tallyfly.sharing.share import Share
from tallyfly.sums.privacy import Privacy

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Release:
    party: str
    plan: str
    version: int
    privacy: Privacy
    counts: str  # a digest of the clear counts, which is why the ledger must stay with the party

    @property
    def key(self) -> str:
        return records.digest(self)[:32]


@dataclass(frozen=True)
class _Book:
    version: int
    releases: list[Release]
    checksum: str


class Ledger:
    """A JSON file and, in a folder beside it, the shares released. By default $TALLYFLY_LEDGER, else in ~/.tallyfly."""

    def __init__(self, path: files.Path | None = None) -> None:
        if path is not None:
            files.require_path(path)
        self.path = Path(
            path or os.environ.get("TALLYFLY_LEDGER") or Path.home() / ".tallyfly" / "ledger.json"
        ).resolve()
        self._shares = self.path.with_name(self.path.name + ".shares")

    def releases(self) -> list[Release]:
        if not self.path.exists() and not any(self._shares.glob("*.share")):
            return []
        try:
            book = records.decode(files.read(self.path), _Book)
            intact = book.checksum == records.digest(book.releases) and book.version == FORMAT_VERSION
        except InvalidValueError:
            intact = False
        if not intact:
            raise InvalidFileError(f"the ledger {self.path} is corrupt, so what was spent is unknown; restore it")
        return book.releases

    def spent(self, party: str) -> tuple[float, float]:
        """The party's total (ε, δ), whatever the case of its name."""
        return _spent(self.releases(), party)

    def release(self, wanted: Release, budget: float | None, draw: Callable[[], Share]) -> Share:
        """The share on record for this release or, within the budget, a new one: recorded before it is seen."""
        from filelock import FileLock  # it brings in asyncio, which only this needs

        stored = self._shares / f"{wanted.key}.share"
        with files.access("keep the ledger", self.path):
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._shares.mkdir(0o700, exist_ok=True)
            lock = FileLock(self.path.with_name(self.path.name + ".lock")).acquire()
        with lock:
            releases = self.releases()
            if wanted in releases and stored.exists():
                return Share.open(stored)
            self._require_budget(releases, wanted, budget)  # also if on record: with its share lost, it is drawn anew
            share = draw()
            with files.access("keep the ledger", self.path):
                self._write([*releases, wanted])
            share.save(stored)
            return share

    def _require_budget(self, releases: list[Release], wanted: Release, budget: float | None) -> None:
        (spent, spent_delta), cost = _spent(releases, wanted.party), wanted.privacy
        total = spent + cost.epsilon
        if spent if budget is None else total > budget * (1 + 1e-12):
            raise BudgetError(
                f"party {wanted.party!r} has spent epsilon {spent:g}, and this release would bring that to {total:g}; "
                f"that needs a total budget of at least {total:g} (the ledger is {self.path})"
            )
        require(spent_delta + cost.delta < 1, f"party {wanted.party!r} would have spent a delta of 1 or more")

    def _write(self, releases: list[Release]) -> None:
        book = _Book(FORMAT_VERSION, releases, records.digest(releases))
        files.write(self.path, records.encode(book, indent=1))
        self.path.chmod(0o600)
        if os.name == "posix":  # the new name must be on disk too
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def _spent(releases: list[Release], party: str) -> tuple[float, float]:
    costs = [entry.privacy for entry in releases if folded(entry.party) == folded(party)]
    return math.fsum(cost.epsilon for cost in costs), math.fsum(cost.delta for cost in costs)
