"""Who is in a share or a model, and under what privacy."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Annotated, Any

from tallyfly.base.records import Within
from tallyfly.base.text import folded
from tallyfly.errors import require
from tallyfly.sharing.split import Split
from tallyfly.sums.counts import RowCount
from tallyfly.sums.payload import PayloadKind
from tallyfly.sums.privacy import Noise, Privacy

Digest = Annotated[str, Within(pattern="[0-9a-f]{32}")]
_SEPARATORS = re.compile(r"[\s_.\u2010-\u2015-]+")
_NOT_BETWEEN_DIGITS = re.compile(r"(?<!\d)-|-(?!\d)")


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

    def __post_init__(self) -> None:
        require_party_name(self.party)
        private = self.privacy is not None
        require((self.rows is None) == private == (self.estimated_rows is not None), "its rows are misdescribed")

    @property
    def is_private(self) -> bool:
        return self.privacy is not None and self.privacy.protects

    @property
    def about_rows(self) -> int:
        return self.rows or self.estimated_rows or 0

    def noise(self, kind: PayloadKind[Any]) -> Noise:
        return kind.noise(self.privacy) if self.privacy else Noise()


def require_party_name(party: str) -> None:
    plain = party.isprintable() and party == party.strip()
    require(plain, f"a party's name must be printable, with no space at either end, not {party!r}")


def party_key(party: str) -> str:
    """Equal for "Clinic A", "clinic-a" and "clinic_a", though not for "site 1-2" and "site 12"."""
    return _NOT_BETWEEN_DIGITS.sub("", _SEPARATORS.sub("-", folded(party))) or party


def total_noise(contributions: Iterable[Contribution], kind: PayloadKind[Any]) -> Noise | None:
    noises = [part.noise(kind) for part in contributions if part.privacy]
    return reduce(Noise.plus, noises) if noises else None
