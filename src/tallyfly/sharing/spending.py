"""What some releases cost together, for the person who is in most of them.

A split by person puts each id at a place from 0 to 1. Shares hold the people at or above its fraction, and score files
those below. A release with any other split, or none on record, may hold anyone.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tallyfly.base import records
from tallyfly.base.matching import name_key
from tallyfly.sharing.contribution import Contribution, party_key
from tallyfly.sharing.split import Split
from tallyfly.sums.privacy import Privacy


@dataclass(frozen=True)
class Release:
    party: str
    plan: str
    version: int
    privacy: Privacy | None  # None: sealed with no noise, which costs nothing, and is kept only to be sent again
    counts: str  # a digest of the clear counts, which is why the ledger must stay with the party; may be empty
    scored: str = ""  # for a score file, the model's digest
    split: Split | None = field(default=None, compare=False)  # only one by person
    round: int = 0  # of refinement, whose answers the share has paid for; 0 for the share

    @property
    def key(self) -> str:
        return records.digest(replace(self, split=None))[:32]

    @property
    def person_column(self) -> str | None:
        return name_key(self.split.person) if self.split and self.split.person and self.split.fraction else None

    def may_hold(self, person_column: str | None, place: float) -> bool:
        if self.split is None or person_column is None or self.person_column != person_column:
            return True
        return (place < self.split.fraction) == bool(self.scored)

    def may_overlap(self, other: "Release") -> bool:
        return any(len(together) == 2 for together in _by_place([self, other], self.person_column))


def total(releases: Sequence[Release]) -> tuple[float, float]:
    """ε and δ. Each column of ids gives a bound, and the lowest is kept."""
    columns = {release.person_column for release in releases}
    return min((_most(releases, column) for column in columns), default=(0.0, 0.0))


class Cost(NamedTuple):
    """What one party's files state, together."""

    party: str
    privacy: Privacy | None  # None if any of them is exact
    experiment: bool


def stated_costs(shares: Iterable[Contribution], score_files: Iterable[Contribution]) -> dict[str, Cost]:
    """By each party's key. A score file that is listed twice counts once."""
    by_party: dict[str, list[tuple[Contribution, str]]] = defaultdict(list)
    for parts, scored in ((shares, ""), (dict.fromkeys(score_files), "a model")):
        for part in parts:
            by_party[party_key(part.party)].append((part, scored))
    return {key: _cost(sent) for key, sent in by_party.items()}


def _cost(sent: list[tuple[Contribution, str]]) -> Cost:
    party = sent[0][0].party
    is_experiment = any(part.experiment for part, _ in sent)
    limits = [part.privacy.rows_per_person or 0 for part, _ in sent if part.privacy]
    if len(limits) < len(sent):
        return Cost(party, None, is_experiment)
    epsilon, delta = total([Release(party, "", 0, part.privacy, "", scored, part.split) for part, scored in sent])
    return Cost(party, Privacy(epsilon, delta, min(limits) or None), is_experiment)


def _most(releases: Sequence[Release], person_column: str | None) -> tuple[float, float]:
    epsilon = delta = 0.0
    for together in _by_place(releases, person_column):
        costs = [release.privacy for release in together if release.privacy]
        epsilon = max(epsilon, math.fsum(cost.epsilon for cost in costs))
        delta = max(delta, math.fsum(cost.delta for cost in costs))
    return epsilon, delta


def _by_place(releases: Sequence[Release], person_column: str | None) -> Iterator[list[Release]]:
    """The releases that may hold one person, for each stretch of places."""
    for place in {0.0, *(release.split.fraction for release in releases if release.split)}:
        yield [release for release in releases if release.may_hold(person_column, place)]
