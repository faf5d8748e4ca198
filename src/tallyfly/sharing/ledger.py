"""The ledger: what each party has spent of its privacy, across plans and runs."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tallyfly.base import files, records
from tallyfly.base.docstrings import documented
from tallyfly.base.matching import listed
from tallyfly.errors import BudgetError, InvalidFileError, InvalidValueError
from tallyfly.sharing import spending
from tallyfly.sharing.contribution import party_key
from tallyfly.sharing.sealing.opening import AnyShare, open_share
from tallyfly.sharing.since import state_of
from tallyfly.sharing.spending import Release
from tallyfly.sums.privacy import MOST_DELTA

FORMAT_VERSION = 1
_ROUNDING = 1 + 1e-12


@dataclass(frozen=True)
class _Book:
    version: int
    releases: list[Release]
    checksum: str


@documented(path="ledger path")
class Ledger:
    """What each party has spent of its privacy: a JSON file and, in a folder beside it, the shares released.

    Examples
    --------
    >>> import tallyfly as tf
    >>> tf.Ledger("ledger.json").spent("north")
    (0.0, 0.0)
    """

    def __init__(self, path: files.Path | None = None) -> None:
        if path is not None:
            files.require_path(path)
        usual = os.environ.get("TALLYFLY_LEDGER") or "~/.tallyfly/ledger.json"
        self.path = Path(path or usual).expanduser().resolve()
        self._shares = self.path.with_name(self.path.name + ".shares")

    def releases(self) -> list[Release]:
        """Every release on record, the earliest first."""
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

    @documented()
    def spent(self, party: str) -> tuple[float, float]:
        """What a party has spent, however its name was spelled, and under any name that sent the same counts.

        Returns
        -------
        (float, float)
            The total ε and δ, for the person who is in most of its releases.
        """
        return spending.total(_releases_of(party, self.releases()))

    @documented()
    def release(self, wanted: Release, budget: float | None, draw: Callable[[], AnyShare]) -> AnyShare:
        """For tallyfly's own use. The share on record for this release or, within the budget, a new one.

        A share is stored, then recorded, and only then seen. So a failure at any point costs nothing, or leaves the
        share for the next try.
        """
        from filelock import FileLock  # it brings in asyncio, which only this needs

        with files.access("keep the ledger", self.path):
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._shares.mkdir(0o700, exist_ok=True)
            lock = FileLock(self.path.with_name(self.path.name + ".lock")).acquire()
        with lock:
            releases = self.releases()
            n_draws = releases.count(wanted)
            for earlier in range(n_draws):
                if (paid_for := self._path_of(wanted, earlier)).exists():
                    return open_share(paid_for)
            self._require_budget(releases, wanted, budget)  # also if on record: with its share lost, it is drawn anew
            if not self.path.exists():  # shares with no ledger beside them would mean that it was lost
                self._write(releases)
            stored = self._path_of(wanted, n_draws)
            share = open_share(stored) if stored.exists() else self._stored(draw(), stored)
            self._write([*releases, wanted])
            return share

    @documented()
    def release_behind(self, party: str, version: int, state: str) -> Release | None:
        """For tallyfly's own use. The release whose stored share has this state."""
        n_draws: Counter[Release] = Counter()
        for release in self.releases():
            is_share = not (release.scored or release.round)
            if is_share and release.version == version and party_key(release.party) == party_key(party):
                stored = self._path_of(release, n_draws[release])
                n_draws[release] += 1
                if stored.exists() and state_of(open_share(stored)) == state:
                    return release
        return None

    def _path_of(self, release: Release, n_earlier_draws: int) -> Path:
        """Each draw has a name of its own, so that one which was never recorded cannot pass for an earlier one."""
        suffix = f"-{n_earlier_draws}" if n_earlier_draws else ""
        return self._shares / f"{release.key}{suffix}.share"

    def _stored(self, share: AnyShare, path: Path) -> AnyShare:
        files.write(path, share.to_bytes())
        files.sync_folder(self._shares)
        return share

    def _require_budget(self, releases: list[Release], wanted: Release, budget: float | None) -> None:
        if wanted.privacy is None:
            return
        *earlier, _ = _releases_of(wanted.party, [*releases, wanted])
        spent, _ = spending.total(earlier)
        total, total_delta = spending.total([*earlier, wanted])
        who = f"party {wanted.party!r}"
        if other_names := sorted({release.party for release in earlier} - {wanted.party}):
            who += f" (also known, by its name or its counts, as {listed(other_names)})"
        is_over = spending.may_share_people(wanted, earlier) if budget is None else total > budget * _ROUNDING
        if is_over:
            could_be_new = wanted.parent and not wanted.has_new_people
            if_new = ", or `new_people=True` if no one in it was in the earlier files" if could_be_new else ""
            raise BudgetError(
                f"{who} has spent epsilon {spent:g}, and this release would bring that to {total:g}; that needs a "
                f"total budget of at least {total:g}, as in `budget={total:g}`{if_new} (the ledger is {self.path})"
            )
        if total_delta > MOST_DELTA * _ROUNDING:
            raise BudgetError(
                f"{who} would have spent a delta of {total_delta:g} in all, and the most is {MOST_DELTA:g}; "
                "use a smaller one, such as `delta=1e-6`"
            )

    def _write(self, releases: list[Release]) -> None:
        book = _Book(FORMAT_VERSION, releases, records.digest(releases))
        files.write(self.path, records.encode(book, indent=1))
        files.sync_folder(self.path.parent)


def _releases_of(party: str, releases: list[Release]) -> list[Release]:
    """Names that have released the same counts are one party's."""
    releases = [release for release in releases if release.privacy]
    names = {party_key(party)}
    while True:
        own = [release for release in releases if party_key(release.party) in names]
        sent = {release.same_table for release in own} - {""}
        linked = {party_key(release.party) for release in releases if release.same_table in sent}
        if linked <= names:
            return own
        names |= linked
