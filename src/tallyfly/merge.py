"""Adding shares up, so that each party counts once."""

from collections.abc import Iterable
from typing import NamedTuple

from tallyfly.counts import Layout
from tallyfly.errors import MergeError
from tallyfly.io import files
from tallyfly.share import Contribution, Share
from tallyfly.tally import Tally


class _Offer(NamedTuple):
    source: Share | files.Source
    title: str
    contributions: tuple[Contribution, ...]


def add_up(
    sources: Iterable[Share | files.Source], fingerprint: str, layout: Layout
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
        return share

    offers = []
    for source in sources:
        share = opened(source)
        offers.append(_Offer(source, share.title, share.contributions))
    if not offers:
        raise MergeError("there are no shares to merge")
    chosen, tally = _each_party_once(offers), Tally(layout)
    for offer in chosen:
        share = opened(offer.source)
        if share.contributions != offer.contributions:
            raise MergeError(f"{offer.title} changed while it was being merged")
        counts = share.decode()
        with files.blame(offer.title, MergeError):
            tally.absorb(counts)
    return tally, tuple(sorted((part for offer in chosen for part in offer.contributions), key=lambda x: x.party))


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
