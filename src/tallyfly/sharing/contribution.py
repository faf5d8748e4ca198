"""Who is in a share or a model, and under what privacy."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Annotated, Any

from tallyfly.base.records import Within
from tallyfly.base.text import folded
from tallyfly.errors import require
from tallyfly.plans.protection import MOST_KEYHOLDERS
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


@dataclass(frozen=True, kw_only=True)
class Contribution:
    """One party's part. In a private one, all that depends on the rows is derived from the noisy counts."""

    party: Annotated[str, Within(least=1, most=200)]
    version: Annotated[int, Within(least=0, most=2**63 - 1)]
    privacy: Privacy | None
    rows: RowCount | None  # None if private
    estimated_rows: RowCount | None  # None if not
    digest: Digest  # of the counts as sent: tells the same share sent twice from two that disagree
    experiment: bool = False  # no ledger was kept
    split: Split | None = field(default=None, compare=False)  # None: not recorded
    opened: OpenedSum | None = None  # if it was sealed: then it has no rows of its own, and the digest is the sum's

    def __post_init__(self) -> None:
        require_party_name(self.party)
        private = self.privacy is not None
        if self.opened:
            require(self.rows is None and self.estimated_rows is None, "its rows are misdescribed")
        else:
            require((self.rows is None) == private == (self.estimated_rows is not None), "its rows are misdescribed")

    @property
    def is_private(self) -> bool:
        return self.privacy is not None and self.privacy.protects

    @property
    def about_rows(self) -> int:
        return self.rows or self.estimated_rows or 0

    def noise(self, kind: PayloadKind[Any]) -> Noise:
        """A sealed party has an equal part of its keyholders' draws."""
        if self.privacy is None:
            return Noise()
        draw = kind.noise(self.privacy)
        return draw.times(self.opened.n_keyholders / self.opened.n_parties) if self.opened else draw


def require_party_name(party: str) -> None:
    plain = party.isprintable() and party == party.strip()
    require(plain, f"a party's name must be printable, with no space at either end, not {party!r}")


def party_key(party: str) -> str:
    """Equal for "Clinic A", "clinic-a" and "clinic_a", though not for "site 1-2" and "site 12"."""
    return _NOT_BETWEEN_DIGITS.sub("", _SEPARATORS.sub("-", folded(party))) or party


def opened_in(contributions: Iterable[Contribution]) -> Counter[OpenedSum]:
    """Each opened sum, with how many of the parties are in it."""
    return Counter(part.opened for part in contributions if part.opened)


def stated_rows(contributions: Sequence[Contribution]) -> int:
    return sum(part.about_rows for part in contributions) + sum(each.rows for each in opened_in(contributions))


def total_noise(contributions: Iterable[Contribution], kind: PayloadKind[Any]) -> Noise | None:
    noises = [part.noise(kind) for part in contributions if part.privacy]
    return reduce(Noise.plus, noises) if noises else None
