"""A keyholder's work: open each envelope of one sum, once, and answer with its masks less the full noise."""

from collections.abc import Iterable

import numpy as np

from tallyfly.base import threads
from tallyfly.errors import InvalidValueError
from tallyfly.plans.plan import Plan
from tallyfly.sharing.sealing.answer import Answer, signed_answer
from tallyfly.sharing.sealing.keyholder_ledger import KeyholderLedger, Opening
from tallyfly.sharing.sealing.residues import Residues
from tallyfly.sharing.sealing.roll import Roll, as_marks, first_repeat, in_order, list_digest, mark_of
from tallyfly.sharing.sealing.seal import Seal, bound_to
from tallyfly.sharing.signing import Signer, message_of
from tallyfly.sums.vectors import drawn_noise


class Unsealing:
    """One sum at one keyholder. Making it checks the shares, and opens nothing."""

    def __init__(self, plan: Plan, seals: Iterable[Seal], signer: Signer, ledger: KeyholderLedger) -> None:
        self._roll = Roll(plan)
        keyholders = plan.protection.keyholders
        if signer.public not in keyholders:
            named = " and ".join(map(str, keyholders))
            raise InvalidValueError(f"the key {signer.public} is not one of this plan's keyholders, who are {named}")
        self._number = keyholders.index(signer.public)
        self._original = plan.original.fingerprint.encode()  # or a wider plan would escape the rule on parties
        self._signer = signer
        self._ledger = ledger
        self._seed_marks = bytearray()
        for seal in seals:
            self._add(seal)
        self._roll.require_complete()
        if (twice := first_repeat(self._seed_marks)) is not None:
            raise self._roll.refusal(twice, "has the same seed as another in this sum; leave both out")

    def _add(self, seal: Seal) -> None:
        self._roll.add(seal)
        if len(self._roll) == 1:
            self._masks = Residues(seal.conditions)
        seed = self._signer.secret.seed_in(seal.envelope(self._number), bound_to(seal.binding, self._number))
        if seed is None:
            raise seal.refusal(
                "has an envelope that does not open: it was altered, or moved from another plan, party or privacy"
            )
        self._seed_marks += mark_of("seed", seed)
        self._masks.add_stream(seed)

    def __len__(self) -> int:
        return len(self._roll)

    @property
    def list_digest(self) -> str:
        return list_digest(in_order(self._roll.share_marks))

    def check(self) -> None:
        """Refuses whatever `answer` would, and records nothing."""
        if not self._roll.conditions.experiment:
            self._ledger.answer(self._opening(), self._require_compatible, None)

    def answer(self) -> Answer:
        conditions = self._roll.conditions
        if conditions.experiment:
            values = self._draw()
        else:
            values = self._ledger.answer(self._opening(), self._require_compatible, self._draw) or b""
        return signed_answer(conditions, in_order(self._roll.share_marks), values, self._signer)

    def _opening(self) -> Opening:
        conditions = self._roll.conditions
        parties = b"" if conditions.privacy else in_order(self._roll.party_marks)
        return Opening(self._original, message_of("sum", conditions), in_order(self._seed_marks), parties)

    def _require_compatible(self, earlier: Opening) -> None:
        roll = self._roll
        if (at := _first_among(self._seed_marks, earlier.seeds)) is not None:
            raise roll.refusal(
                at,
                "was opened before, in a different sum, and the difference of two sums would expose a party; give "
                "exactly the earlier list again, or only shares that were not in it",
            )
        is_exact = roll.conditions.privacy is None and earlier.plan == self._original
        is_same_set = is_exact and earlier.parties == in_order(roll.party_marks)
        if is_exact and not is_same_set and (at := _first_among(roll.party_marks, earlier.parties)) is not None:
            raise roll.refusal(
                at,
                "is from a party that was opened before, among others; with no noise the difference would expose "
                "someone, so two sums under one plan must have the same parties or none in common",
            )

    def _draw(self) -> bytes:
        conditions = self._roll.conditions
        values = Residues(conditions)
        values.add_bytes(self._masks.to_bytes())
        if conditions.privacy:
            values.add_vector(-drawn_noise(conditions.sections, conditions.privacy, threads.thread_count(None)))
        return values.to_bytes()


def _first_among(marks: bytearray, others_in_order: bytes) -> int | None:
    others = as_marks(others_in_order)
    if not len(others):
        return None
    nearest = np.minimum(np.searchsorted(others, as_marks(marks)), len(others) - 1)
    found = np.flatnonzero(others[nearest] == as_marks(marks))
    return int(found[0]) if len(found) else None
