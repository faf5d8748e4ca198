"""Adding many shares up, and vetting each party beside the rest."""

import threading
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tallyfly.base import files, threads
from tallyfly.errors import InvalidFileError, InvalidValueError, MergeError
from tallyfly.sharing.audit.auditor import Auditor
from tallyfly.sharing.contribution import Contribution, total_noise
from tallyfly.sharing.leaving_out import LeftOut
from tallyfly.sharing.parties import all_contributions, each_party_once, require_different_tables
from tallyfly.sharing.share import Share
from tallyfly.sums.payload import PayloadKind, Total

ShareSource = Share | files.Source
Sums = TypeVar("Sums")
DROWNING = 10
_UNNOTICED_NOISE = 3  # a deviation that drowns nothing, however small the sums
_MOST_THREADS = 4  # each holds one share's sums, and only one adds at a time


class _Offer(NamedTuple):
    source: ShareSource
    title: str
    contributions: tuple[Contribution, ...]


def add_up(
    sources: Iterable[ShareSource],
    fingerprint: str,
    kind: PayloadKind[Sums],
    max_rows: int | None = None,
    allow_noisy: bool = False,
    vet: Callable[[Share], None] = lambda _: None,
    auditor: Auditor | None = None,
    left_out: LeftOut | None = None,
) -> tuple[Total[Sums], tuple[Contribution, ...]]:
    """Adds each share as it is read, so that few are in memory at once. If some must be left out, starts again."""
    left_out = left_out or LeftOut()
    adder = _Adder(fingerprint, kind, vet, left_out, auditor)
    offers = adder.add_all(list(sources))
    left_out.require_all_met(offers)
    if not offers:
        raise MergeError("there are no shares to merge")
    chosen = each_party_once(offers)
    require_different_tables(chosen, kind, lambda offer: Share.open(offer.source).decode())
    if max_rows is not None:
        _require_few_rows(chosen, kind, max_rows)
    if not allow_noisy:
        _require_no_drowning(chosen, kind)
    if len(chosen) < len(adder.added):
        adder = _Adder(fingerprint, kind, vet, left_out)
        for before, now in zip(chosen, adder.add_all([offer.source for offer in chosen]), strict=True):
            if now.contributions != before.contributions:
                raise MergeError(f"{before.title} changed while it was being merged")
    contributions = all_contributions(chosen)
    if auditor:
        auditor.judge(chosen, adder.total, total_noise(contributions, kind))
    return adder.total, contributions


class _Adder(Generic[Sums]):
    def __init__(
        self,
        fingerprint: str,
        kind: PayloadKind[Sums],
        vet: Callable[[Share], None],
        left_out: LeftOut,
        auditor: Auditor | None = None,
    ) -> None:
        self._auditor = auditor
        self._left_out = left_out
        self._vet = vet
        self._fingerprint = fingerprint
        self._kind = kind
        self._lock = threading.Lock()
        self.total = kind.new_total()
        self.added: set[frozenset[Contribution]] = set()

    def add_all(self, sources: list[ShareSource]) -> list[_Offer]:
        offers = threads.run(self._add, sources, min(_MOST_THREADS, threads.thread_count(None)))
        return [offer for offer in offers if offer]

    def _add(self, source: ShareSource) -> _Offer | None:
        share = Share.open(source)
        if self._left_out.covers(share):
            return None
        share.require_adds_to(self._fingerprint, self._kind)
        self._vet(share)
        try:
            self._add_once(share)
        except InvalidFileError:  # it names the share already
            raise
        except InvalidValueError as error:
            raise MergeError(f"{share.title}: {error}", party=share.sole_party) from None
        return _Offer(source, share.title, share.contributions)

    def _add_once(self, share: Share) -> None:
        sums = share.decode()
        if self._auditor:
            self._auditor.note(share.contributions, sums)
        parties = frozenset(share.contributions)
        with self._lock:
            if parties not in self.added:
                self.added.add(parties)
                self.total.add(sums)


def _sure_rows(part: Contribution, kind: PayloadKind[Any]) -> float:
    """The rows that a party has even if its noise made it look larger."""
    return max(0, part.about_rows - kind.doubt_in_rows(part.noise(kind)))


def _require_few_rows(offers: list[_Offer], kind: PayloadKind[Any], max_rows: int) -> None:
    for offer in offers:
        for part in offer.contributions:
            if _sure_rows(part, kind) > max_rows:
                raise MergeError(
                    f"{offer.title}: party {part.party!r} claims {part.about_rows:,} rows, more than the {max_rows:,} "
                    "allowed",
                    party=part.party,
                )


def _require_no_drowning(offers: list[_Offer], kind: PayloadKind[Any]) -> None:
    """Refuses if leaving out the noisiest parties would multiply the rows for each unit of noise."""
    parts = [(part, offer) for offer in offers for part in offer.contributions]
    if not any(part.privacy for part, _ in parts):
        return
    parts.sort(key=lambda pair: pair[0].noise(kind).variance)
    variances = np.array([part.noise(kind).variance for part, _ in parts])
    rows = np.cumsum([max(1.0, _sure_rows(part, kind)) for part, _ in parts])
    # Noise is only noticed once it passes the usual entry.
    unnoticed = np.maximum([kind.mean_entry(n_rows) for n_rows in rows], _UNNOTICED_NOISE)
    clarity = rows / np.sqrt(np.cumsum(variances) + unnoticed**2)
    could_stop = np.append(variances[1:] > variances[:-1], True)  # parties with equal noise stand or fall together
    best = int(np.argmax(clarity * could_stop))
    if clarity[best] <= DROWNING * clarity[-1]:
        return
    part, offer = parts[-1]
    n_others = len(parts) - best - 2
    others = f" (so would {n_others} more)" if n_others else ""
    raise MergeError(
        f"{offer.title}: party {part.party!r} brings far more noise than rows "
        f"({variances[-1] / variances.sum():.1%} of all the noise), and would drown the rest{others}; "
        "leave it out, or give `allow_noisy=True`",
        party=part.party,
    )
