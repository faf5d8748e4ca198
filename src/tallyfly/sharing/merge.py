"""Adding shares up, so that each party counts once."""

import threading
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tallyfly.base import files, threads
from tallyfly.errors import MergeError
from tallyfly.sharing.contribution import Contribution, total_noise
from tallyfly.sharing.share import Share
from tallyfly.sums.counts import Layout
from tallyfly.sums.noisy_tally import NoisyTally
from tallyfly.sums.plausibility import FALSE_ALARM
from tallyfly.sums.tally import Tally

DROWNING = 10
_MOST_THREADS = 4  # each holds one share's counts, and only one adds at a time


class _Offer(NamedTuple):
    source: Share | files.Source
    title: str
    contributions: tuple[Contribution, ...]


def add_up(
    sources: Iterable[Share | files.Source],
    fingerprint: str,
    layout: Layout,
    max_rows: int | None = None,
    allow_noisy: bool = False,
) -> tuple[Tally, tuple[Contribution, ...]]:
    """Counts each share as it is read, so that few are in memory at once. If some must be left out, starts again."""
    total = _Total(fingerprint, layout)
    offers = total.add_all(list(sources))
    if not offers:
        raise MergeError("there are no shares to merge")
    chosen = _each_party_once(offers)
    contributions = tuple(sorted((part for offer in chosen for part in offer.contributions), key=lambda x: x.party))
    if max_rows is not None:
        _require_few_rows(chosen, layout, max_rows)
    if not allow_noisy:
        _require_no_drowning(chosen, layout)
    if len(chosen) < len(total.counted):
        total = _Total(fingerprint, layout)
        for before, now in zip(chosen, total.add_all([offer.source for offer in chosen]), strict=True):
            if now.contributions != before.contributions:
                raise MergeError(f"{before.title} changed while it was being merged")
    total.tally.noise = total_noise(contributions, layout)
    return total.tally, contributions


class _Total:
    def __init__(self, fingerprint: str, layout: Layout) -> None:
        self._fingerprint, self._lock = fingerprint, threading.Lock()
        self.tally, self.counted = Tally(layout), set[frozenset[Contribution]]()

    def add_all(self, sources: list[Share | files.Source]) -> list[_Offer]:
        return threads.run(self._add, sources, min(_MOST_THREADS, threads.thread_count(None)))

    def _add(self, source: Share | files.Source) -> _Offer:
        share = Share.open(source)
        if share.fingerprint != self._fingerprint:
            raise MergeError(
                f"{share.title} was counted under another plan: its fingerprint is {share.fingerprint[:12]}, "
                f"not {self._fingerprint[:12]}; every party must use the same plan file"
            )
        if share.header.layout != self.tally.layout:
            raise MergeError(f"{share.title} does not have the shape that its plan gives")
        counts, who = share.decode(), frozenset(share.contributions)
        with self._lock, files.blame(share.title, MergeError):
            if counts.noise and not self.tally.noise:
                clear, self.tally = self.tally, NoisyTally(counts.layout, counts.noise)
                self.tally.absorb(clear.export())
            if who not in self.counted:
                self.counted.add(who)
                self.tally.absorb(counts)
        return _Offer(source, share.title, share.contributions)


def _sure_rows(part: Contribution, layout: Layout) -> float:
    """The rows that a party has even if its noise made it look larger."""
    entries = (layout.n_cells or 0) * layout.n_classes
    return max(0, part.about_rows - part.noise(layout).bound(entries, FALSE_ALARM) / layout.k)


def _require_few_rows(offers: list[_Offer], layout: Layout, max_rows: int) -> None:
    for offer in offers:
        for part in offer.contributions:
            if _sure_rows(part, layout) > max_rows:
                raise MergeError(
                    f"{offer.title}: party {part.party!r} claims {part.about_rows:,} rows, more than the {max_rows:,} "
                    "allowed"
                )


def _require_no_drowning(offers: list[_Offer], layout: Layout) -> None:
    """Refuses if leaving out the noisiest parties would multiply the rows for each unit of noise."""
    parts = [(part, offer) for offer in offers for part in offer.contributions]
    if not any(part.privacy for part, _ in parts):
        return
    parts.sort(key=lambda pair: pair[0].noise(layout).variance)
    variances = np.array([part.noise(layout).variance for part, _ in parts])
    entries = (layout.n_cells or 1) * layout.n_classes
    # Noise is only noticed once it passes the mean count, and estimates count only for what noise cannot explain.
    rows = np.cumsum([max(1.0, _sure_rows(part, layout)) for part, _ in parts])
    clarity = rows / np.sqrt(np.cumsum(variances) + np.maximum(rows * layout.k / entries, 3) ** 2)
    could_stop = np.append(variances[1:] > variances[:-1], True)  # parties with equal noise stand or fall together
    best = int(np.argmax(clarity * could_stop))
    if clarity[best] > DROWNING * clarity[-1]:
        part, offer = parts[-1]
        others = f" (so would {len(parts) - best - 2} more)" * (len(parts) > best + 2)
        raise MergeError(
            f"{offer.title}: party {part.party!r} brings far more noise than rows "
            f"({variances[-1] / variances.sum():.1%} of all the noise), and would drown the rest{others}; "
            "leave it out, or pass allow_noisy=True (--allow-noisy)"
        )


def _each_party_once(offers: list[_Offer]) -> list[_Offer]:
    """Drops repeats, and a party's own share where it has a higher version. The order given makes no difference."""
    latest: dict[str, int] = {}
    for offer in offers:
        for part in offer.contributions:
            latest[part.party] = max(part.version, latest.get(part.party, 0))
    current = [
        offer
        for offer in {frozenset(offer.contributions): offer for offer in offers}.values()
        if len(offer.contributions) > 1 or offer.contributions[0].version == latest[offer.contributions[0].party]
    ]
    holder: dict[str, _Offer] = {}
    for offer in current:
        for part in offer.contributions:
            other = holder.setdefault(part.party, offer)
            if other is offer:
                continue
            if len(other.contributions) == len(offer.contributions) == 1:
                raise MergeError(
                    f"party {part.party!r} has two different shares of version {part.version}: {other.title} and "
                    f"{offer.title}; give the newer a higher version, or each party a name of its own"
                )
            raise MergeError(
                f"party {part.party!r} is in both {other.title} and {offer.title}, and would count twice; "
                "a sum cannot be taken apart, so merge the parties' own shares"
            )
    return current
