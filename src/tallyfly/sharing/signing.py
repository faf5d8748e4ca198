"""Who signed a file, and whether the plan accepts that."""

import hashlib
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from tallyfly.base import records
from tallyfly.base.records import Within
from tallyfly.errors import InvalidValueError, MergeError
from tallyfly.plans.protection import Protection
from tallyfly.plans.public_key import PublicKey
from tallyfly.sharing import primitives


@dataclass(frozen=True)
class Signature:
    key: PublicKey
    value: Annotated[str, Within(pattern="[0-9a-f]{128}")]

    def is_of(self, message: bytes) -> bool:
        return primitives.is_signed(message, bytes.fromhex(self.value), self.key)


class Signer(NamedTuple):
    public: PublicKey
    secret: primitives.Secret

    def sign(self, message: bytes) -> Signature:
        return Signature(self.public, self.secret.sign(message).hex())


def message_of(purpose: str, record: Any, *parts: bytes) -> bytes:
    """A digest to sign or to bind. The purpose keeps one kind of file from passing for another."""
    digests = [hashlib.sha256(part).hexdigest() for part in parts]
    return bytes.fromhex(records.digest(["tallyfly", purpose, record, digests]))


def require_may_sign(protection: Protection, party: str, key: PublicKey | None) -> None:
    """For the party itself, before it spends anything."""
    if not protection.parties:
        return
    listed = protection.party_keys.get(party)
    if listed is None:
        raise InvalidValueError(f"the plan lists its parties, and none is named {party!r}; `inspect` shows them")
    if key is None:
        raise InvalidValueError(f"this plan takes only signed shares; give the secret key of {listed} as `key=`")
    if key != listed:
        raise InvalidValueError(f"the plan lists the key {listed} for this party, but `key=` is {key}")


def require_signed(protection: Protection, party: str, signature: Signature | None, message: bytes, title: str) -> None:
    """A signature must be right wherever there is one, and there must be one if the plan lists its parties."""
    if fault := _fault(protection, party, signature, message):
        raise MergeError(f"{title} {fault}", party=party)


def _fault(protection: Protection, party: str, signature: Signature | None, message: bytes) -> str | None:
    if signature and not signature.is_of(message):
        return "was altered after it was signed; ask its party for it again"
    if not protection.parties:
        return None
    listed = protection.party_keys.get(party)
    if listed is None:
        return "is not from one of the parties that the plan lists"
    if signature is None:
        return f"is not signed, and the plan needs the signature of {listed}"
    if signature.key != listed:
        return f"is signed by another key: {signature.key}, where the plan lists {listed}"
    return None
