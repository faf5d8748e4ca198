"""Adding shares up, so that each party counts once."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tallyfly.contribution import Contribution, total_noise
from tallyfly.counts import Layout
from tallyfly.errors import MergeError
from tallyfly.honesty import FALSE_ALARM
from tallyfly.io import files
from tallyfly.noisy_tally import empty_tally
from tallyfly.share import Share
from tallyfly.tally import Tally

DROWNING = 10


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
    """Reads each file twice, first to see who is in it, so that only one is in memory at a time."""

    def opened(source: Share | files.Source) -> Share:
        share = Share.open(source)
        if share.fingerprint != fingerprint:
            raise MergeError(
                f"{share.title} was counted under another plan: its fingerprint is {share.fingerprint[:12]}, "
                f"not {fingerprint[:12]}; every party must use the same plan file"
            )
        if share.header.layout != layout:
            raise MergeError(f"{share.title} does not have the shape that its plan gives")
        with files.blame(share.title, MergeError):
            total_noise(share.contributions, layout)
        return share

    offers = []
    for source in sources:
        share = opened(source)
        offers.append(_Offer(source, share.title, share.contributions))
    if not offers:
        raise MergeError("there are no shares to merge")
    chosen = _each_party_once(offers)
    contributions = tuple(sorted((part for offer in chosen for part in offer.contributions), key=lambda x: x.party))
    if max_rows is not None:
        _require_few_rows(chosen, layout, max_rows)
    if not allow_noisy:
        _require_no_drowning(chosen, layout)
    tally = empty_tally(layout, total_noise(contributions, layout))
    for offer in chosen:
        share = opened(offer.source)
        if share.contributions != offer.contributions:
            raise MergeError(f"{offer.title} changed while it was being merged")
        counts = share.decode()
        with files.blame(offer.title, MergeError):
            tally.absorb(counts)
    return tally, contributions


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
