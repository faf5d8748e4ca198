"""A party's answers in rounds of refinement: clear, sealed, or sealed and private."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tallyfly.errors import BudgetError, require
from tallyfly.plans.plan import Plan
from tallyfly.plans.rounds import agreed_rounds, private_round_kind
from tallyfly.sharing.contribution import Contribution
from tallyfly.sharing.gathering import require_signed_share
from tallyfly.sharing.ledger import Ledger
from tallyfly.sharing.release import Sender
from tallyfly.sharing.sealing.conditions import Conditions
from tallyfly.sharing.sealing.opening import AnyShare
from tallyfly.sharing.sealing.sealed_share import SealedShare, require_unaltered
from tallyfly.sharing.spending import Release
from tallyfly.sharing.split import Split
from tallyfly.sums.round_payload import RoundKind, RoundSums

Slopes = Callable[[], RoundSums]


@dataclass(frozen=True)
class RoundSender:
    """Making one refuses all that can be refused before a request comes."""

    plan: Plan
    sender: Sender
    split: Split | None = None  # of the rows that answer
    counts: str = ""  # the digest of their clear sums

    def __post_init__(self) -> None:
        sender = self.sender
        sender.require_can_send(self.plan)
        if sender.privacy is None:
            return
        require(self.plan.protection.is_sealed, "private rounds need a plan with `keyholders=`, who add the noise")
        private_round_kind(self.plan)
        if sender.ledger:
            self._require_paid(sender.ledger)

    def _require_paid(self, ledger: Ledger) -> None:
        sender = replace(self.sender, privacy=self.plan.protection.privacy)  # as it was for its share
        paid = sender.releases_on_record(self.plan)
        if not paid:
            raise BudgetError(
                f"the ledger {ledger.path} has no share from {sender.party!r} under this plan with "
                f"`version={sender.version}`, and the share is what pays for the rounds; use the ledger that it used"
            )
        if all(release.person_column and release.split != self.split for release in paid):
            raise BudgetError(
                "the share paid only for the people that it did not hold out; give the `holdout=` and `person=` that "
                "it had"
            )
        # A Flower node records no digest.
        if all(release.counts not in ("", self.counts) for release in paid):
            raise BudgetError(
                f"these are not the rows of the share from {sender.party!r}, and it paid for no others; give the table "
                "that it had, with the same `holdout=`, `person=` and `rows_per_person=`"
            )

    def answer(self, kind: RoundKind, number: int, slopes: Slopes) -> AnyShare:
        """A private round is answered once: asked again, with any weights, it gives the stored file."""
        if self.sender.privacy:
            return self._private(kind, number, slopes)
        sums = slopes()
        wanted = self._release(number, kind.request + kind.digest(sums))
        return self.sender.spend(wanted, lambda: self._packed(kind, sums))

    def _private(self, kind: RoundKind, number: int, slopes: Slopes) -> AnyShare:
        assert kind == private_round_kind(self.plan).answering(kind.request)
        n_rounds = agreed_rounds(self.plan)
        if not 1 <= number <= n_rounds:
            raise BudgetError(f"round {number} is asked for, and the plan's epsilon pays for only {n_rounds}")
        wanted = self._release(number, "")
        ledger = self.sender.ledger

        def draw() -> AnyShare:
            if ledger and wanted in ledger.releases():
                raise BudgetError(f"round {number} was answered, and its file beside the ledger {ledger.path} is lost")
            return self._packed(kind, slopes())

        return self.sender.spend(wanted, draw)

    def _release(self, number: int, digest: str) -> Release:
        return Release(self.sender.party, self.plan.fingerprint, self.sender.version, None, digest, round=number)

    def _packed(self, kind: RoundKind, sums: RoundSums) -> AnyShare:
        return self.sender.packed(self.plan, kind, sums, None, 1)


def require_answers(share: AnyShare, plan: Plan, kind: RoundKind, counted: Contribution) -> None:
    """That it answers the request of `kind`, for the party that counted this."""
    require(share.parties == (counted.party,), f"it is not from {counted.party!r}")
    require(isinstance(share, SealedShare) == plan.protection.is_sealed, "it is not sealed as the plan's shares are")
    if isinstance(share, SealedShare):
        require_unaltered(share)
        share.seal.require_under(plan)
        wanted = Conditions.of(plan, kind, plan.protection.privacy, counted.experiment, kind.request)
        share.seal.require_conditions(wanted, "this round")
        return
    require(share.header.kind == kind, "it answers another request")
    share.require_adds_to(plan.fingerprint, kind)
    require_signed_share(plan, share)
    n_rows = kind.n_rows(share.decode())
    require(n_rows == counted.rows, f"it is of {n_rows:,} rows, and that party's share is of {counted.about_rows:,}")
