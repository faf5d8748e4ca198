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
from tallyfly.sharing.history import Follows
from tallyfly.sharing.split import Split
from tallyfly.sharing.trace import Trace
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
    follows: Follows | None = None  # for an update
    parent: str = ""  # the key of the release that it follows, if that is on record
    table: str = field(default="", compare=False)  # see `same_table`
    trace: Trace | None = field(default=None, compare=False)
    widened_from: str = field(default="", compare=False)  # the plan as it was made, if it has gained classes

    @property
    def key(self) -> str:
        return records.digest(replace(self, split=None, table="", trace=None, widened_from=""))[:32]

    @property
    def same_table(self) -> str:
        """Equal for the same counts, whatever classes were added to the plan. Empty if they are unknown."""
        return self.table or (self.counts and f"{self.plan} {self.counts}")

    @property
    def original_plan(self) -> str:
        return self.widened_from or self.plan

    @property
    def has_new_people(self) -> bool:
        return bool(self.follows and self.follows.new_people)

    @property
    def person_column(self) -> str | None:
        return name_key(self.split.person) if self.split and self.split.person and self.split.fraction else None

    def may_hold(self, person_column: str | None, place: float) -> bool:
        if self.split is None or person_column is None or self.person_column != person_column:
            return True
        return (place < self.split.fraction) == bool(self.scored)

    def may_overlap(self, other: "Release") -> bool:
        return any(map(all, _by_place([self, other], self.person_column)))


def may_share_people(wanted: Release, earlier: Sequence[Release]) -> bool:
    """New people are in none of the releases that an update follows, but they may be in any other."""
    apart = set()
    parent = wanted.parent if wanted.has_new_people else ""
    for at in reversed(range(len(earlier))):
        if parent and earlier[at].key == parent:
            apart.add(at)
            parent = earlier[at].parent
    return any(wanted.may_overlap(release) for at, release in enumerate(earlier) if at not in apart)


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
        costs = [release.privacy if held else None for release, held in zip(releases, together, strict=True)]
        epsilon = max(epsilon, _dearest(releases, [cost.epsilon if cost else 0.0 for cost in costs]))
        delta = max(delta, _dearest(releases, [cost.delta if cost else 0.0 for cost in costs]))
    return epsilon, delta


def _dearest(releases: Sequence[Release], costs: Sequence[float]) -> float:
    """The most that one person can cost, who cannot be both in an update of new people and in what that follows.

    Updates form trees, and each comes after its parent. So going backward, a release has heard from all its updates:
    what they can cost a person who has been in nothing yet, and one who has.
    """
    if not any(release.has_new_people for release in releases):
        return math.fsum(costs)
    if_new: dict[str, list[float]] = defaultdict(list)  # by the parent's key
    if_known: dict[str, list[float]] = defaultdict(list)
    for release, cost in zip(reversed(releases), reversed(costs), strict=True):
        key = release.key
        later_if_new = math.fsum(if_new.pop(key, ()))
        later_if_known = math.fsum(if_known.pop(key, ()))
        if_new[release.parent].append(max(cost + later_if_known, later_if_new))
        if_known[release.parent].append(later_if_known if release.has_new_people else cost + later_if_known)
    return math.fsum(cost for roots in if_new.values() for cost in roots)


def _by_place(releases: Sequence[Release], person_column: str | None) -> Iterator[list[bool]]:
    """Which releases may hold one person, for each stretch of places."""
    for place in {0.0, *(release.split.fraction for release in releases if release.split)}:
        yield [release.may_hold(person_column, place) for release in releases]
