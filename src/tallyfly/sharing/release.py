"""Turning a party's sums into its share, clear or private."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tallyfly.base import limits
from tallyfly.errors import TallyflyWarning, require
from tallyfly.plans.parameters import checked
from tallyfly.plans.plan import Plan
from tallyfly.sharing.contribution import Contribution, require_party_name
from tallyfly.sharing.ledger import Ledger, Release
from tallyfly.sharing.share import Share
from tallyfly.sums.privacy import Privacy

_SIZE_IT = "make the plan with `epsilon=` and `expected_rows=`, which sizes it for the noise"
_SLOW_ENTRIES = 2**20


@dataclass(frozen=True)
class Sender:
    """A party, and how it has chosen to send."""

    party: str
    privacy: Privacy | None = None
    version: int = 0
    ledger: Ledger | None = None
    budget: float | None = None

    @classmethod
    def checked(
        cls,
        party: Any,
        epsilon: Any,
        delta: Any = 0.0,
        version: Any = 0,
        *,
        ledger: Any = None,
        budget: Any = None,
    ) -> "Sender":
        party = checked("party", party)
        epsilon = checked("epsilon", epsilon)
        delta = checked("delta", delta)
        version = checked("version", version)
        budget = checked("budget", budget)
        require_party_name(party)
        require(ledger is None or isinstance(ledger, Ledger), "ledger must be a tallyfly.Ledger")
        if epsilon is None:
            require(not delta and budget is None, "`delta=` and `budget=` are for a private share, with `epsilon=`")
            return cls(party, None, version)
        require(ledger or budget is None, "a budget needs a ledger to keep count: pass ledger=tallyfly.Ledger()")
        return cls(party, Privacy(epsilon, delta), version, ledger, budget)

    def require_can_send(self, plan: Plan) -> None:
        """What can be refused before any row is read."""
        if self.privacy is None:
            return
        plan.payload_kind.noise(self.privacy)
        require(
            plan.is_public,
            f"this plan was made from {plan.source} rows that were not declared public, so it reveals them whatever "
            "the noise; make the plan from bounds or a schema, or from a sample with `public=True`",
        )
        entries = plan.layout.n_entries + plan.n_moments
        require(entries <= limits.MAX_NOISY_ENTRIES, f"{entries:,} counts are too many to add noise to; {_SIZE_IT}")

    def protecting(self, rows_per_person: int | None) -> "Sender":
        """For sums with at most so many rows of each person; None protects a row."""
        if self.privacy is None:
            return self
        return replace(self, privacy=replace(self.privacy, rows_per_person=rows_per_person))

    def release_of(self, plan: Plan, digest: str) -> Release:
        """What the ledger would record for the clear sums with this digest."""
        assert self.privacy
        return Release(self.party, plan.fingerprint, self.version, self.privacy, digest)

    def release_of_any_sums(self, plan: Plan) -> Release:
        """The latest on record that is this release but for its sums, or else a new one."""
        wanted = self.release_of(plan, "")
        earlier = self.ledger.releases() if self.ledger else []
        return next((old for old in reversed(earlier) if replace(old, counts="") == wanted), wanted)

    def spend(self, wanted: Release, draw: Callable[[], Share]) -> Share:
        return self.ledger.release(wanted, self.budget, draw) if self.ledger else draw()

    def share_of(self, plan: Plan, sums: Any, n_threads: int) -> Share:
        """With privacy this is a new draw, so it belongs inside `spend`. All that it states comes from noisy sums."""
        self.require_can_send(plan)
        kind = plan.payload_kind
        if self.privacy:
            _warn_if_slow(plan)
            sums = kind.with_noise(sums, self.privacy, n_threads)
        n_rows = kind.n_rows(sums)
        contribution = Contribution(
            party=self.party,
            version=self.version,
            privacy=self.privacy,
            rows=None if self.privacy else n_rows,
            estimated_rows=n_rows if self.privacy else None,
            digest=kind.digest(sums),
        )
        return Share.of(kind, sums, plan.fingerprint, (contribution,))


def _warn_if_slow(plan: Plan) -> None:
    if (entries := plan.layout.n_entries + plan.n_moments) > _SLOW_ENTRIES:
        message = f"adding noise to {entries:,} counts is slow and drowns them; {_SIZE_IT}"
        warnings.warn(message, TallyflyWarning, stacklevel=2)
