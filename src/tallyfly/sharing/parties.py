"""Which of several shares count, so that each party counts once."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from tallyfly.errors import MergeError, TallyflyWarning
from tallyfly.sharing.contribution import Contribution, party_key
from tallyfly.sums.payload import PayloadKind

_FALSE_ALARM = 1e-4  # the most chance that a merge is refused because two honest parties have equal sums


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
            key = party_key(part.party)
            latest[key] = max(part.version, latest.get(key, 0))
    in_order = sorted(offers, key=lambda offer: [part.party for part in offer.contributions])
    distinct = {frozenset(map(_identity, offer.contributions)): offer for offer in in_order}.values()
    current = [offer for offer in distinct if not _is_replaced(offer, latest)]
    _require_no_overlap(current)
    for offer in distinct:
        if _is_replaced(offer, latest):
            (old,) = offer.contributions
            newer = latest[party_key(old.party)]
            message = f"{offer.title} is left out: version {newer} of party {old.party!r} replaces its {old.version}"
            warnings.warn(message, TallyflyWarning, stacklevel=2)
    return current


def _identity(part: Contribution) -> tuple[object, ...]:
    return party_key(part.party), part.version, part.privacy, part.digest


def _is_replaced(offer: Listed, latest: dict[str, int]) -> bool:
    if len(offer.contributions) > 1:  # a sum cannot be taken apart
        return False
    (part,) = offer.contributions
    return part.version < latest[party_key(part.party)]


def _require_no_overlap(offers: Sequence[Listed]) -> None:
    holders: dict[str, Listed] = {}
    for offer in offers:
        for part in offer.contributions:
            other = holders.setdefault(party_key(part.party), offer)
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


def require_different_tables(offers: Sequence[Offer], kind: PayloadKind[Any], sums_of: Callable[[Offer], Any]) -> None:
    """Refuses exact sums that come under two names, unless they are so few that parties could well agree by chance."""
    exact = [(part, offer) for offer in offers for part in offer.contributions if not part.privacy]
    holders: dict[str, tuple[Contribution, Offer]] = {}
    plausible: set[str] = set()
    for part, offer in exact:
        twin, other = holders.setdefault(part.digest, (part, offer))
        if other is offer or part.digest in plausible:
            continue
        fewer_parties = min(other, offer, key=lambda each: len(each.contributions))
        if kind.chance_of_equal(sums_of(fewer_parties), part.about_rows) * len(exact) ** 2 < _FALSE_ALARM:
            raise MergeError(
                f"parties {twin.party!r} and {part.party!r} have exactly the same counts, in {other.title} and "
                f"{offer.title}, so one table would count twice; leave one of them out",
                party=part.party,
            )
        plausible.add(part.digest)


def all_contributions(offers: Sequence[Listed]) -> tuple[Contribution, ...]:
    return tuple(sorted((part for offer in offers for part in offer.contributions), key=lambda part: part.party))
