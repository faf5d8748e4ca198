"""Which of several shares count, so that each party counts once."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from tallyfly.errors import MergeError
from tallyfly.sharing.contribution import Contribution


class Listed(Protocol):
    """A share, as far as its header tells."""

    @property
    def title(self) -> str: ...

    @property
    def contributions(self) -> tuple[Contribution, ...]: ...


Offer = TypeVar("Offer", bound=Listed)


def each_party_once(offers: Sequence[Offer]) -> list[Offer]:
    """Drops repeats, and a party's own share where it has a higher version. The order given makes no difference."""
    latest: dict[str, int] = {}
    for offer in offers:
        for part in offer.contributions:
            latest[part.party] = max(part.version, latest.get(part.party, 0))
    distinct = {frozenset(offer.contributions): offer for offer in offers}.values()
    current = [offer for offer in distinct if not _is_replaced(offer, latest)]
    _require_no_overlap(current)
    return current


def _is_replaced(offer: Listed, latest: dict[str, int]) -> bool:
    if len(offer.contributions) > 1:  # a sum cannot be taken apart
        return False
    (part,) = offer.contributions
    return part.version < latest[part.party]


def _require_no_overlap(offers: Sequence[Listed]) -> None:
    holders: dict[str, Listed] = {}
    for offer in offers:
        for part in offer.contributions:
            other = holders.setdefault(part.party, offer)
            if other is not offer:
                raise MergeError(_overlap_in_words(part, other, offer), party=part.party)


def _overlap_in_words(part: Contribution, first: Listed, second: Listed) -> str:
    if len(first.contributions) == len(second.contributions) == 1:
        return (
            f"party {part.party!r} has two different shares of version {part.version}: {first.title} and "
            f"{second.title}; give the newer a higher version, or each party a name of its own"
        )
    return (
        f"party {part.party!r} is in both {first.title} and {second.title}, and would count twice; "
        "a sum cannot be taken apart, so merge the parties' own shares"
    )


def all_contributions(offers: Sequence[Listed]) -> tuple[Contribution, ...]:
    return tuple(sorted((part for offer in offers for part in offer.contributions), key=lambda part: part.party))
