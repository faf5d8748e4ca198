"""Sealed shares added up as they come, and then opened into an ordinary share."""

from collections.abc import Sequence
from typing import Any

from tallyfly.base import limits
from tallyfly.base.matching import listed
from tallyfly.errors import InvalidValueError, MergeError, require
from tallyfly.plans.plan import Plan
from tallyfly.sharing.contribution import Contribution, OpenedSum
from tallyfly.sharing.sealing.answer import Answer, require_genuine
from tallyfly.sharing.sealing.residues import Residues
from tallyfly.sharing.sealing.roll import Roll, in_order, list_digest
from tallyfly.sharing.sealing.seal import Origin
from tallyfly.sharing.sealing.sealed_share import SealedShare, require_unaltered
from tallyfly.sharing.share import Share
from tallyfly.sums.vectors import largest_entry

SEAL_AGAIN = "the parties must seal again, with a higher `version=`, and pay their epsilon again"


class SealedSum:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._roll = Roll(plan)
        self._origins: list[Origin] = []
        self._states: dict[str, str] = {}  # by party

    def __len__(self) -> int:
        return len(self._roll)

    def add(self, share: SealedShare) -> None:
        require_unaltered(share)
        self._roll.add(share.seal)
        if not self._origins:
            self._residues = Residues(share.seal.conditions)
        self._residues.add_bytes(share.masked)
        self._origins.append(share.seal.origin)
        self._states[share.seal.origin.party] = share.seal.state

    def opened(self, answers: Sequence[Answer], max_rows: int | None = None) -> Share:
        """`max_rows` takes the place of the plan's `max_total_rows`."""
        self._roll.require_complete()
        self._require_all(answers)
        conditions = self._roll.conditions
        residues = Residues(conditions)
        residues.add_bytes(self._residues.to_bytes())
        for answer in answers:
            residues.subtract_bytes(answer.values)
        sums = self._checked(residues)
        self._require_few_rows(sums, max_rows)
        return Share.of(conditions.kind, sums, conditions.plan, self._contributions(sums), conditions.added_classes)

    def _require_all(self, answers: Sequence[Answer]) -> None:
        marks = in_order(self._roll.share_marks)
        for answer in answers:
            require_genuine(answer, self._plan)
            if (answer.marks, answer.conditions) != (marks, self._roll.conditions):
                raise MergeError(
                    f"{answer.title} is for a different set of shares: {answer.n_parties:,} of them, where "
                    f"{len(self):,} are here; give exactly the shares that the keyholders opened"
                )
        for keyholder in self._plan.protection.keyholders:
            own = [answer for answer in answers if answer.keyholder == keyholder]
            if not own:
                raise MergeError(
                    f"the answer of keyholder {keyholder.name!r} for {self._title} is missing, and nothing opens "
                    "without it; it must unseal exactly these shares"
                )
            if len(own) > 1:
                raise MergeError(f"{own[0].title} and {own[1].title} are for the same shares; give one of them")

    @property
    def _title(self) -> str:
        return f"the sum of {listed([origin.party for origin in self._origins], 5)}"

    def _checked(self, residues: Residues) -> Any:
        conditions = self._roll.conditions
        discrepancies = residues.discrepancies()
        if discrepancies.any() and not (discrepancies.astype(f"u{conditions.bits // 8}")).any():
            raise self._overrun()
        try:
            require(not discrepancies.any(), "its totals are not those of its entries")
            vector = residues.vector()
            require(max(int(vector.max()), -int(vector.min())) < limits.MAX_NOISY_COUNT, "its numbers are too large")
            return conditions.kind.from_vector(vector, conditions.noise)
        except InvalidValueError as error:
            raise MergeError(
                f"{self._title} is opened, but fails its checks ({error}): a share or an answer was garbage, and "
                f"sealing hides which; the sum is lost, so {SEAL_AGAIN}"
            ) from None

    def _require_few_rows(self, sums: Any, max_rows: int | None) -> None:
        conditions = self._roll.conditions
        n_rows = conditions.kind.n_rows(sums)
        doubt = conditions.kind.doubt_in_rows(conditions.noise) if conditions.noise else 0
        sure_rows = max(n_rows - doubt, 0)
        largest = largest_entry(conditions.sections, sure_rows, conditions.privacy, conditions.n_keyholders)
        if largest >= 2 ** (conditions.bits - 1):
            raise self._overrun()
        most = max_rows or self._plan.protection.max_total_rows
        if sure_rows > most:
            limit = f"`max_rows={most}`" if max_rows else f"the plan's max_total_rows of {most:,}"
            raise MergeError(
                f"{self._title} has about {n_rows:,} rows, which overruns {limit}; its modulus still holds them, so "
                f"if they can be real, give `max_rows={n_rows}`"
            )

    def _overrun(self) -> MergeError:
        return MergeError(
            f"{self._title} overruns its modulus: it has far more rows than the plan's max_total_rows of "
            f"{self._plan.protection.max_total_rows:,}; the sum is lost, so make a plan with a higher "
            "`max_total_rows=`, under which the parties must seal again, and pay their epsilon again"
        )

    def _contributions(self, sums: Any) -> tuple[Contribution, ...]:
        conditions = self._roll.conditions
        opened = OpenedSum(
            shares=list_digest(in_order(self._roll.share_marks)),
            n_parties=len(self),
            n_keyholders=conditions.n_keyholders,
            rows=conditions.kind.n_rows(sums),
        )
        digest = conditions.kind.digest(sums)
        return tuple(
            Contribution(
                party=origin.party,
                version=origin.version,
                privacy=conditions.privacy,
                rows=None,
                estimated_rows=None,
                digest=digest,
                experiment=conditions.experiment,
                split=origin.split,
                opened=opened,
                follows=origin.follows,
                state=self._states[origin.party],
            )
            for origin in sorted(self._origins, key=lambda origin: origin.party)
        )
