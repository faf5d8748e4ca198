"""Which of several shares count, so that each party counts once."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from tallyfly.errors import MergeError, TallyflyWarning
from tallyfly.sharing.chains import Link, chain_among
from tallyfly.sharing.contribution import Contribution, joined, party_key
from tallyfly.sums.payload import PayloadKind

_FALSE_ALARM = 1e-4  # the most chance that a merge is refused because two honest parties have equal sums


class Listed(Protocol):
    """A share, as far as its header tells."""

    @property
    def title(self) -> str: ...

    @property
    def contributions(self) -> tuple[Contribution, ...]: ...


Offer = TypeVar("Offer", bound=Listed)


def each_party_once(offers: Sequence[Offer], models: Sequence[Offer] = (), may_be_change: bool = False) -> list[Offer]:
    """Drops repeats, and a party's own files that do not lead to its latest version. The order makes no difference.

    `models` are some of the offers. Unless the result `may_be_change`, each party needs a whole share.
    """
    in_order = sorted(offers, key=lambda offer: [(part.party, part.version) for part in offer.contributions])
    distinct = list({frozenset(map(_identity, offer.contributions)): offer for offer in in_order}.values())
    fresh = _beyond_models(distinct, models)
    chains = _chains(fresh, may_be_change)
    used = {link.at for chain in chains.values() for link in chain}
    for at, offer in enumerate(fresh):
        if at not in used:
            old = offer.contributions[0]
            newer = chains[party_key(old.party)][-1].part.version
            if newer == old.version:
                _warn_left_out(offer, f"version {newer} of party {old.party!r} is here already")
            else:
                _warn_left_out(offer, f"version {newer} of party {old.party!r} replaces its {old.version}")
    return [offer for at, offer in enumerate(fresh) if at in used]


def _chains(offers: Sequence[Listed], may_be_change: bool) -> dict[str, list[Link]]:
    """By each party's key."""
    links: dict[str, list[Link]] = defaultdict(list)
    for at, offer in enumerate(offers):
        title = offer.title
        for part in offer.contributions:
            links[party_key(part.party)].append(Link(part, title, at, len(offer.contributions) > 1))
    return {key: chain_among(own, may_be_change) for key, own in links.items()}


def _identity(part: Contribution) -> tuple[object, ...]:
    return party_key(part.party), part.version, part.privacy, part.digest, part.follows, part.history


def _warn_left_out(offer: Listed, reason: str) -> None:
    warnings.warn(f"{offer.title} is left out: {reason}", TallyflyWarning, stacklevel=3)


def _beyond_models(offers: list[Offer], models: Sequence[Offer]) -> list[Offer]:
    """Without those that one of the models has been through."""
    for model in models:
        twin = next((offer for offer in offers if offer.contributions == model.contributions), None)
        if twin is None:
            continue
        held = {party_key(part.party): part for part in model.contributions}
        kept = []
        for offer in offers:
            if offer is not twin and all(_has_passed(held.get(party_key(p.party)), p) for p in offer.contributions):
                _warn_left_out(offer, f"it was merged into {model.title} already")
            else:
                kept.append(offer)
        offers = kept
    return offers


def _has_passed(whole: Contribution | None, part: Contribution) -> bool:
    """Whether it has been in the part's state, and has taken out whatever the part has."""
    if whole is None or whole.is_clear != part.is_clear:
        return False
    if part.opened:
        return set(whole.all_draws).issuperset(part.all_draws)
    taken_out = {step for step in part.history if step.is_taken_out}
    states = {(step.version, step.state) for step in whole.steps}
    return (part.version, part.last_state) in states and taken_out.issubset(whole.history)


def require_different_tables(offers: Sequence[Offer], kind: PayloadKind[Any], sums_of: Callable[[Offer], Any]) -> None:
    """Refuses exact sums that come under two names, unless they are so few that parties could well agree by chance."""
    exact = [(part, offer) for offer in offers for part in offer.contributions if not part.privacy]
    holders: dict[str, tuple[Contribution, Offer]] = {}
    plausible: set[str] = set()
    for part, offer in exact:
        counts = part.last_state if part.history else part.steps[0].digest
        twin, other = holders.setdefault(counts, (part, offer))
        if other is offer or counts in plausible or party_key(twin.party) == party_key(part.party):
            continue
        fewer_parties = min(other, offer, key=lambda each: len(each.contributions))
        if is_beyond_chance(kind, sums_of(fewer_parties), part.about_rows, len(exact) ** 2):
            raise MergeError(
                f"parties {twin.party!r} and {part.party!r} have exactly the same counts, in {other.title} and "
                f"{offer.title}, so one table would count twice; leave one of them out",
                party=part.party,
            )
        plausible.add(counts)


def is_beyond_chance(kind: PayloadKind[Any], sums: Any, n_rows: int, n_pairs: int = 1) -> bool:
    """Whether only the same rows could have given these sums twice."""
    return kind.chance_of_equal(sums, n_rows) * n_pairs < _FALSE_ALARM


def all_contributions(offers: Sequence[Listed]) -> tuple[Contribution, ...]:
    """One for each party, of the offers that `each_party_once` kept."""
    chains = _chains(offers, may_be_change=True).values()
    return tuple(sorted((joined([link.part for link in chain]) for chain in chains), key=lambda part: part.party))
