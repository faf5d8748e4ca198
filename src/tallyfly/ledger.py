"""The ledger: what each party has spent of its privacy, across plans and runs."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tallyfly import records
from tallyfly.encoders.spec import require
from tallyfly.errors import BudgetError, FileAccessError, InvalidFileError, InvalidValueError
from tallyfly.io import files
from tallyfly.people import folded
from tallyfly.privacy import Privacy
from tallyfly.share import Share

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

    def releases(self, party: str | None = None) -> list[Release]:
        """Those of one party, whatever the case of its name, or all."""
        if not self.path.exists() and not any(self._shares.glob("*.share")):
            return []
        try:
            book = records.decode(files.read(self.path), _Book)
            intact = book.checksum == records.digest(book.releases) and book.version == FORMAT_VERSION
        except InvalidValueError:
            intact = False
        if not intact:
            raise InvalidFileError(f"the ledger {self.path} is corrupt, so what was spent is unknown; restore it")
        return [entry for entry in book.releases if party is None or folded(entry.party) == folded(party)]

    def spent(self, party: str) -> tuple[float, float]:
        """The party's total (ε, δ)."""
        costs = [entry.privacy for entry in self.releases(party)]
        return math.fsum(cost.epsilon for cost in costs), math.fsum(cost.delta for cost in costs)

    def release(self, wanted: Release, budget: float | None, draw: Callable[[], Share]) -> Share:
        """The share on record for this release or, within the budget, a new one: recorded before it is seen."""
        from filelock import FileLock  # it brings in asyncio, which only this needs

        stored = self._shares / f"{wanted.key}.share"
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._shares.mkdir(0o700, exist_ok=True)
            with FileLock(self.path.with_name(self.path.name + ".lock")):
                releases = self.releases()
                if wanted in releases and stored.exists():
                    return Share.open(stored)
                self._require_budget(wanted, budget)  # also if on record: with its share lost, it is drawn anew
                share = draw()
                self._write([*releases, wanted])
                share.save(stored)
                return share
        except OSError as error:
            raise FileAccessError(f"cannot keep the ledger {self.path}: {error.strerror or error}") from error

    def _require_budget(self, wanted: Release, budget: float | None) -> None:
        (spent, spent_delta), cost = self.spent(wanted.party), wanted.privacy
        total = spent + cost.epsilon
        if total > (cost.epsilon if budget is None else budget) * (1 + 1e-12) or (spent and budget is None):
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
