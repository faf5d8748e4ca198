"""All of a sealed share but its masked sums: who sent it, each keyholder's envelope, and the signature."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from tallyfly.errors import MergeError, require
from tallyfly.plans.plan import Plan
from tallyfly.plans.public_key import OwnerName, PublicKey
from tallyfly.sharing.contribution import require_party_name
from tallyfly.sharing.history import STATE_DIGITS, Follows, Version
from tallyfly.sharing.primitives import ENVELOPE_BYTES, SIGNATURE_BYTES
from tallyfly.sharing.sealing.conditions import Conditions
from tallyfly.sharing.signing import Signature, message_of, require_signed
from tallyfly.sharing.split import Split

DIGEST_BYTES = 32
MARK_BYTES = 16


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a party states in the open. None of it depends on its rows."""

    party: OwnerName
    version: Version
    key: PublicKey | None = None  # that signed
    split: Split | None = None
    follows: Follows | None = None

    def __post_init__(self) -> None:
        require_party_name(self.party)
        require(not self.follows or self.follows.version < self.version, "it follows a version that is not earlier")


@dataclass(frozen=True)
class Seal:
    conditions: Conditions
    origin: Origin
    data: bytes  # the digest of the masked sums, then each keyholder's envelope, then any signature
    name: str = ""  # where it came from, for error messages

    def __post_init__(self) -> None:
        require(len(self.data) == seal_bytes(self.conditions, self.origin), "its envelopes are not all there")

    @property
    def title(self) -> str:
        party = self.origin.party
        return f"{self.name} (from {party!r})" if self.name else f"the sealed share from {party!r}"

    @property
    def sums_digest(self) -> bytes:
        return self.data[:DIGEST_BYTES]

    def envelope(self, number: int) -> bytes:
        """That of the plan's keyholder with this number."""
        start = DIGEST_BYTES + number * ENVELOPE_BYTES
        return self.data[start : start + ENVELOPE_BYTES]

    @cached_property
    def binding(self) -> bytes:
        return binding_of(self.conditions, self.origin, self.sums_digest)

    @property
    def _end_of_envelopes(self) -> int:
        return DIGEST_BYTES + self.conditions.n_keyholders * ENVELOPE_BYTES

    @cached_property
    def message(self) -> bytes:
        return signed_message(self.binding, self.data[: self._end_of_envelopes])

    @property
    def mark(self) -> bytes:
        """Stands for the share in a keyholder's answer."""
        return self.message[:MARK_BYTES]

    @property
    def state(self) -> str:
        """What an update names when it follows this share."""
        return self.mark.hex()[:STATE_DIGITS]

    @property
    def signature(self) -> Signature | None:
        key = self.origin.key
        return Signature(key, self.data[self._end_of_envelopes :].hex()) if key else None

    def require_under(self, plan: Plan) -> None:
        """That it was sealed under the plan or a narrower one, and signed as the plan asks."""
        conditions = self.conditions
        plan = conditions.plan_within(plan, self.title)
        protection = plan.protection
        stated = conditions.plan, conditions.protection, conditions.n_keyholders
        if stated != (plan.fingerprint, protection.digest, len(protection.keyholders)):
            raise self.refusal(
                f"was sealed under another plan: its fingerprint is {conditions.plan[:12]}, not "
                f"{plan.fingerprint[:12]}; every party must use the same plan file"
            )
        require_signed(protection, self.origin.party, self.signature, self.message, self.title)

    def require_counts_under(self, plan: Plan) -> None:
        """That it is a party's share, with the privacy that the plan fixes."""
        narrow = self.conditions.plan_within(plan, self.title)
        self.require_conditions(Conditions.of_counts(narrow, self.conditions.experiment), "the plan")

    def require_conditions(self, wanted: Conditions, whose: str) -> None:
        if self.conditions != wanted:
            raise self.refusal(f"differs from {whose} in {self.conditions.difference(wanted)}")

    def refusal(self, fault: str) -> MergeError:
        return MergeError(f"{self.title} {fault}", party=self.origin.party)


def seal_bytes(conditions: Conditions, origin: Origin) -> int:
    signature_bytes = SIGNATURE_BYTES if origin.key else 0
    return DIGEST_BYTES + conditions.n_keyholders * ENVELOPE_BYTES + signature_bytes


def binding_of(conditions: Conditions, origin: Origin, sums_digest: bytes) -> bytes:
    """An envelope opens only beside exactly these."""
    return message_of("envelope", [conditions, origin], sums_digest)


def bound_to(binding: bytes, number: int) -> bytes:
    """HPKE's `info`, for the plan's keyholder with this number."""
    return binding + bytes([number])


def signed_message(binding: bytes, digest_and_envelopes: bytes) -> bytes:
    return message_of("sealed share", None, binding, digest_and_envelopes)


def digest_of(masked: bytes) -> bytes:
    return hashlib.sha256(masked).digest()
