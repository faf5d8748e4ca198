"""What a plan says of keys: who must sign, and who can open a sum, with what noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from tallyfly.base import limits, records
from tallyfly.base.records import Within
from tallyfly.base.text import folded
from tallyfly.encoders.base import Positive
from tallyfly.errors import InvalidValueError, require, require_at_most
from tallyfly.plans.public_key import PublicKey
from tallyfly.sums.payload import PayloadKind
from tallyfly.sums.privacy import Privacy
from tallyfly.sums.round_payload import RoundsBudget
from tallyfly.sums.vectors import largest_entry

MOST_KEYHOLDERS = 16


@dataclass(frozen=True, kw_only=True)
class Protection:
    """The default is none: shares are neither sealed nor required to be signed."""

    keyholders: Annotated[tuple[PublicKey, ...], Within(most=MOST_KEYHOLDERS)] = ()
    parties: tuple[PublicKey, ...] = ()  # if any, every share must be signed by the key that has its party's name
    min_parties: Positive = 1
    privacy: Privacy | None = None  # that each keyholder's noise gives by itself
    max_total_rows: Annotated[int, Within(least=0, most=limits.MAX_ROWS)] = 0  # in one sealed sum
    rounds: RoundsBudget | None = None  # of private refinement, within `privacy`

    def __post_init__(self) -> None:
        _require_different(self.keyholders, "keyholders")
        _require_different(self.parties, "parties")
        require(not self.rounds or (self.privacy and self.privacy.delta), "private rounds need epsilon and delta")
        n_listed = len(self.parties)
        require(
            not self.parties or self.min_parties <= n_listed,
            f"`min_parties={self.min_parties}` can never be met: the plan lists {n_listed:,} parties",
        )
        if self.is_sealed:
            self._require_sound_sealing()
            return
        require(self.privacy is None and not self.max_total_rows, "only a sealed plan fixes its privacy and its rows")
        require(self.parties or self.min_parties == 1, "`min_parties=` needs `keyholders=` or `parties=`")

    def _require_sound_sealing(self) -> None:
        require(
            len(self.keyholders) > 1,
            "a sealed plan needs two or more different `keyholders=`: one alone could read every share",
        )
        require(self.max_total_rows, "a sealed plan must limit its rows")
        if self.privacy is None:
            require(
                self.parties and self.min_parties > 1,
                "with no `epsilon=`, a party is hidden only among other real parties, so a sealed plan needs their "
                "keys (`parties=`), and `min_parties=` of 2 or more",
            )

    @property
    def is_sealed(self) -> bool:
        return bool(self.keyholders)

    def __bool__(self) -> bool:
        return bool(self.keyholders or self.parties)

    @cached_property
    def digest(self) -> str:
        """In full: a plan's fingerprint is short enough for its author to find two plans that share one."""
        return records.digest(self)

    @cached_property
    def party_keys(self) -> dict[str, PublicKey]:
        return {key.name: key for key in self.parties}

    def bits_for(self, kind: PayloadKind[Any], privacy: Privacy | None) -> int:
        """Of the modulus, which holds any sum of `max_total_rows` rows with every keyholder's noise, and its sign."""
        sections = kind.sections(privacy is not None)
        require_at_most(sum(each.size for each in sections), limits.MAX_NOISY_ENTRIES, "the number of sums to seal")
        largest = largest_entry(sections, self.max_total_rows, privacy, len(self.keyholders))
        require(largest < limits.MAX_NOISY_COUNT, "no modulus holds these sums and noise; lower `max_total_rows=`")
        return 32 if largest < 2**31 else 64


def _require_different(keys: Sequence[PublicKey], role: str) -> None:
    owners: dict[tuple[str, str], PublicKey] = {}
    for key in keys:
        for mark in ("key", key.signing), ("key", key.sealing), ("name", folded(key.name)):
            if mark in owners:
                raise InvalidValueError(
                    f"the plan's {role} have one {mark[0]} twice, in {owners[mark]} and {key}; each needs its own"
                )
            owners[mark] = key
