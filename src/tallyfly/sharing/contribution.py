"""Who is in a share or a model, and under what privacy."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Annotated, Any

from tallyfly.base.records import Within
from tallyfly.base.text import folded
from tallyfly.errors import require
from tallyfly.plans.protection import MOST_KEYHOLDERS
from tallyfly.plans.public_key import OwnerName
from tallyfly.sharing.history import MOST_STEPS, STATE_DIGITS, Follows, State, Step, Version
from tallyfly.sharing.split import Split
from tallyfly.sums.counts import RowCount
from tallyfly.sums.payload import PayloadKind
from tallyfly.sums.privacy import Noise, Privacy

Digest = Annotated[str, Within(pattern="[0-9a-f]{32}")]
_SEPARATORS = re.compile(r"[\s_.\u2010-\u2015-]+")
_NOT_BETWEEN_DIGITS = re.compile(r"(?<!\d)-|-(?!\d)")


@dataclass(frozen=True, kw_only=True)
class OpenedSum:
    """The sum of sealed shares that a party was opened in. Only the whole has rows and noise."""

    shares: Digest  # of their list
    n_parties: Annotated[int, Within(least=1, most=2**40)]
    n_keyholders: Annotated[int, Within(least=2, most=MOST_KEYHOLDERS)]
    rows: RowCount  # an estimate, if there is noise


@dataclass(frozen=True)
class Draw:
    """One private or sealed file of a party's."""

    privacy: Privacy | None
    opened: OpenedSum | None = None
    new_people: bool = False

    def noise(self, kind: PayloadKind[Any]) -> Noise:
        """A sealed party has an equal part of its keyholders' draws."""
        if self.privacy is None:
            return Noise()
        noise = kind.noise(self.privacy)
        return noise.times(self.opened.n_keyholders / self.opened.n_parties) if self.opened else noise


@dataclass(frozen=True, kw_only=True)
class Contribution:
    """One party's part. In a private one, all that depends on the rows is derived from the noisy counts.

    With updates in it, the rows and privacy are those of all its files together, and the rest is of the latest.
    """

    party: OwnerName
    version: Version
    privacy: Privacy | None
    rows: RowCount | None  # None if private
    estimated_rows: RowCount | None  # None if not
    digest: Digest  # of the counts as sent: tells the same share sent twice from two that disagree
    experiment: bool = False  # no ledger was kept
    split: Split | None = field(default=None, compare=False)  # None: not recorded
    opened: OpenedSum | None = None  # if it was sealed: then it has no rows of its own, and the digest is the sum's
    follows: Follows | None = None  # if it is only a change
    state: State | None = None  # that it leads to, where that is not its digest
    history: Annotated[tuple[Step, ...], Within(most=MOST_STEPS)] = ()  # unless it is one file, as that was sent
    draws: tuple[Draw, ...] = ()  # if it is several private or sealed files

    def __post_init__(self) -> None:
        require_party_name(self.party)
        private = self.privacy is not None
        if self.opened:
            require(self.rows is None and self.estimated_rows is None, "its rows are misdescribed")
        else:
            require((self.rows is None) == private == (self.estimated_rows is not None), "its rows are misdescribed")
        require(not self.follows or self.follows.version < self.version, "it follows a version that is not earlier")
        if self.draws:
            is_sound = self.privacy == guarantee_of(self.draws) and self.opened == self.draws[-1].opened
            require(is_sound and self.history, "its privacy is not that of its files")

    @property
    def is_private(self) -> bool:
        return self.privacy is not None and self.privacy.protects

    @property
    def about_rows(self) -> int:
        return self.rows or self.estimated_rows or 0

    def noise(self, kind: PayloadKind[Any]) -> Noise:
        return reduce(Noise.plus, (draw.noise(kind) for draw in self.all_draws), Noise())

    @property
    def is_clear(self) -> bool:
        return not self.privacy and not self.opened

    @property
    def all_draws(self) -> tuple[Draw, ...]:
        if self.draws or self.is_clear:
            return self.draws
        return (Draw(self.privacy, self.opened, bool(self.follows and self.follows.new_people)),)

    @property
    def last_state(self) -> str:
        return self.state or self.digest[:STATE_DIGITS]

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.history or (Step(self.version, self.last_state, self.digest[:STATE_DIGITS]),)

    @property
    def is_taken_out(self) -> bool:
        """Then it only remembers the party's versions."""
        return self.rows == 0 and any(step.is_taken_out for step in self.history)

    def leads_to(self, follows: Follows) -> bool:
        is_unnamed = self.opened and not self.state  # sums that were opened before there were updates
        return self.version == follows.version and bool(is_unnamed or self.last_state == follows.state)


def joined(parts: Sequence[Contribution]) -> Contribution:
    """One party's parts, each of which follows the one before."""
    first = parts[0]
    last = parts[-1]
    if len(parts) == 1:
        return first
    draws = tuple(draw for part in parts for draw in part.all_draws)
    rows = sum(part.about_rows for part in parts)
    return replace(
        last,
        party=first.party,
        privacy=guarantee_of(draws),
        rows=None if last.rows is None else rows,
        estimated_rows=None if last.estimated_rows is None else rows,
        experiment=any(part.experiment for part in parts),
        split=last.split if all(part.split == last.split for part in parts) else None,
        follows=first.follows,
        history=tuple(step for part in parts for step in part.steps)[-MOST_STEPS:],
        draws=draws,
    )


def guarantee_of(draws: Sequence[Draw]) -> Privacy | None:
    """For the person who is in most of them: costs add up, but new people were in none before."""
    epsilon = delta = 0.0
    limits = []
    for draw in draws:
        if draw.privacy is None:
            return None
        combine = max if draw.new_people else math.fsum
        epsilon = combine([epsilon, draw.privacy.epsilon])
        delta = combine([delta, draw.privacy.delta])
        limits.append(draw.privacy.rows_per_person or 0)
    if not draws:
        return None
    return Privacy(epsilon, min(delta, math.nextafter(1, 0)), min(limits) or None)


def require_party_name(party: str) -> None:
    plain = party.isprintable() and party == party.strip()
    require(plain, f"a party's name must be printable, with no space at either end, not {party!r}")


def party_key(party: str) -> str:
    """Equal for "Clinic A", "clinic-a" and "clinic_a", though not for "site 1-2" and "site 12"."""
    return _NOT_BETWEEN_DIGITS.sub("", _SEPARATORS.sub("-", folded(party))) or party


def opened_in(contributions: Iterable[Contribution]) -> Counter[OpenedSum]:
    """Each opened sum, with how many of the parties are in it."""
    return Counter(draw.opened for part in contributions for draw in part.all_draws if draw.opened)


def stated_rows(contributions: Sequence[Contribution]) -> int:
    return sum(part.about_rows for part in contributions) + sum(each.rows for each in opened_in(contributions))


def total_noise(contributions: Iterable[Contribution], kind: PayloadKind[Any]) -> Noise | None:
    noises = [part.noise(kind) for part in contributions if part.privacy]
    return reduce(Noise.plus, noises) if noises else None
