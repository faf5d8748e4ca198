"""Adding many shares up, and vetting each party beside the rest."""

import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Generic, NamedTuple

import numpy as np

from tallyfly.base import files, threads
from tallyfly.errors import InvalidFileError, InvalidValueError, MergeError
from tallyfly.sharing.audit.auditor import Auditor
from tallyfly.sharing.contribution import Contribution, total_noise
from tallyfly.sharing.leaving_out import LeftOut
from tallyfly.sharing.parties import all_contributions, each_party_once, require_different_tables
from tallyfly.sharing.share import Share
from tallyfly.sharing.summand import Summand
from tallyfly.sums.payload import PayloadKind, Sums, Total

ShareSource = Share | Summand | files.Source
DROWNING = 10
_UNNOTICED_NOISE = 3  # a deviation that drowns nothing, however small the sums
_MOST_THREADS = 4  # each holds one share's sums, and only one adds at a time


class _Offer(NamedTuple):
    source: ShareSource
    title: str
    contributions: tuple[Contribution, ...]
    is_model: bool


def add_up(
    sources: Iterable[ShareSource],
    fingerprint: str,
    kind: PayloadKind[Sums],
    max_rows: int | None = None,
    allow_noisy: bool = False,
    vet: Callable[[Share], None] = lambda _: None,
    auditor: Auditor | None = None,
    left_out: LeftOut | None = None,
    fitted: Callable[[Share], Summand] | None = None,
) -> tuple[Total[Sums], tuple[Contribution, ...]]:
    """Adds each share as it is read, so that few are in memory at once. If some must be left out, starts again.

    A share must have the fingerprint, unless `fitted` says how others are laid out for it.
    """
    left_out = left_out or LeftOut()
    opener = _Opener(fitted or partial(_as_it_is, fingerprint, kind), vet, left_out)
    adder = _Adder(kind, opener, auditor)
    offers = adder.add_all(list(sources))
    left_out.require_all_met(offers)
    if not offers:
        raise MergeError("there are no shares to merge")
    chosen = each_party_once(offers, [offer for offer in offers if offer.is_model])
    contributions = all_contributions(chosen)
    require_different_tables(chosen, kind, opener.sums_of)
    if max_rows is not None:
        _require_few_rows(chosen, contributions, kind, max_rows)
    if not allow_noisy:
        _require_no_drowning(chosen, kind)
    if len(chosen) < len(adder.added):
        adder = _Adder(kind, opener)
        for before, now in zip(chosen, adder.add_all([offer.source for offer in chosen]), strict=True):
            if now.contributions != before.contributions:
                raise MergeError(f"{before.title} changed while it was being merged")
    if auditor:
        models = [offer for offer in chosen if offer.is_model]
        auditor.judge(chosen, adder.total, total_noise(contributions, kind), models)
    return adder.total, contributions


def _as_it_is(fingerprint: str, kind: PayloadKind[Any], share: Share) -> Summand:
    share.require_adds_to(fingerprint, kind)
    return Summand.of(share)


class _Opener(NamedTuple):
    fitted: Callable[[Share], Summand]
    vet: Callable[[Share], None]
    left_out: LeftOut

    def open(self, source: ShareSource) -> Summand | None:
        """None if it is to be left out."""
        if isinstance(source, Summand):
            return None if self.left_out.covers(source) else source
        share = Share.open(source)
        if self.left_out.covers(share):
            return None
        summand = self.fitted(share)
        self.vet(share)
        return summand

    def sums_of(self, offer: _Offer) -> Any:
        summand = self.open(offer.source)
        assert summand
        return summand.decode()


class _Adder(Generic[Sums]):
    def __init__(self, kind: PayloadKind[Sums], opener: _Opener, auditor: Auditor | None = None) -> None:
        self._auditor = auditor
        self._opener = opener
        self._lock = threading.Lock()
        self.total = kind.new_total()
        self.added: set[frozenset[Contribution]] = set()

    def add_all(self, sources: list[ShareSource]) -> list[_Offer]:
        offers = threads.run(self._add, sources, min(_MOST_THREADS, threads.thread_count(None)))
        return [offer for offer in offers if offer]

    def _add(self, source: ShareSource) -> _Offer | None:
        share = self._opener.open(source)
        if share is None:
            return None
        try:
            self._add_once(share)
        except InvalidFileError:  # it names the share already
            raise
        except InvalidValueError as error:
            raise MergeError(f"{share.title}: {error}", party=share.sole_party) from None
        return _Offer(source, share.title, share.contributions, share.is_model)

    def _add_once(self, share: Summand) -> None:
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


def _require_few_rows(
    offers: list[_Offer], contributions: tuple[Contribution, ...], kind: PayloadKind[Any], max_rows: int
) -> None:
    """In all of a party's files together."""
    for part in contributions:
        if _sure_rows(part, kind) > max_rows:
            latest = next(offer for offer in offers if any(each.digest == part.digest for each in offer.contributions))
            raise MergeError(
                f"{latest.title}: party {part.party!r} claims {part.about_rows:,} rows, more than the {max_rows:,} "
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
