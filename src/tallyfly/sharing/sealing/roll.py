"""The list of the shares in one sum, checked as it grows."""

import hashlib

import numpy as np

from tallyfly.errors import MergeError, require
from tallyfly.plans.plan import Plan
from tallyfly.sharing.contribution import party_key
from tallyfly.sharing.sealing.conditions import Conditions
from tallyfly.sharing.sealing.seal import MARK_BYTES, Seal

_MARK = np.dtype(f"V{MARK_BYTES}")


def mark_of(purpose: str, data: bytes) -> bytes:
    return hashlib.sha256(f"tallyfly {purpose}\0".encode() + data).digest()[:MARK_BYTES]


def as_marks(data: bytes | bytearray) -> np.ndarray:
    return np.frombuffer(data, _MARK)


def in_order(data: bytes | bytearray) -> bytes:
    return np.sort(as_marks(data)).tobytes()


def first_repeat(data: bytes | bytearray) -> int | None:
    """The position of a mark that has come before."""
    marks = as_marks(data)
    order = np.argsort(marks, kind="stable")
    repeats = order[1:][marks[order[1:]] == marks[order[:-1]]]
    return int(repeats.min()) if len(repeats) else None


def list_digest(marks_in_order: bytes) -> str:
    """Names a set of shares, for people and in messages."""
    return mark_of("list", marks_in_order).hex()


class Roll:
    """It keeps two marks and the name of each party, packed, so that a million take some 50 MB."""

    def __init__(self, plan: Plan) -> None:
        require(plan.protection.is_sealed, "this plan has no keyholders, so its shares are not sealed; merge them")
        self._plan = plan
        self._first: Seal | None = None
        self._names = bytearray()
        self.share_marks = bytearray()
        self.party_marks = bytearray()

    def __len__(self) -> int:
        return len(self.share_marks) // MARK_BYTES

    @property
    def conditions(self) -> Conditions:
        if self._first is None:
            raise MergeError("there are no sealed shares")
        return self._first.conditions

    def add(self, seal: Seal) -> None:
        seal.require_under(self._plan)
        if self._first is None:
            if not seal.conditions.request:
                seal.require_counts_under(self._plan)
            if self._plan.protection.privacy and not seal.conditions.privacy:
                raise seal.refusal("asks for no noise, under a plan that counts on noise")
            self._first = seal
        seal.require_conditions(self._first.conditions, self._first.title)
        party = seal.origin.party
        self._names += party.encode() + b"\n"
        self.share_marks += seal.mark
        self.party_marks += mark_of("party", party_key(party).encode())

    def refusal(self, position: int, fault: str) -> MergeError:
        party = self._names.split(b"\n", position + 1)[position].decode()
        return MergeError(f"the share from {party!r} {fault}", party=party)

    def require_complete(self) -> None:
        """Once every share is in."""
        _ = self.conditions
        if (twice := first_repeat(self.share_marks)) is not None:
            raise self.refusal(twice, "is given twice, and would count twice; give each file once")
        if (twice := first_repeat(self.party_marks)) is not None:
            raise self.refusal(twice, "is not that party's only one in this sum; leave all but one of them out")
        fewest = self._plan.protection.min_parties
        if len(self) < fewest:
            raise MergeError(f"the plan opens no sum of fewer than {fewest:,} parties, and this has {len(self):,}")
