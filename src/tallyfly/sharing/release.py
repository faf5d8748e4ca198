"""Turning a party's tally into its share, clear or private."""

import warnings

from tallyfly.base import limits
from tallyfly.errors import TallyflyWarning, require
from tallyfly.plans.plan import Plan
from tallyfly.sharing.contribution import Contribution
from tallyfly.sharing.share import Share
from tallyfly.sums.counts import Counts
from tallyfly.sums.privacy import Privacy
from tallyfly.sums.tally import Tally

_SIZE_IT = "make the plan with epsilon= and expected_rows=, which sizes it for the noise"
_SLOW_ENTRIES = 2**20


def clear_share(plan: Plan, tally: Tally, party: str, version: int) -> Share:
    return _share_of(tally.export(), plan, party, version, None)


def require_can_be_private(plan: Plan) -> None:
    layout = plan.layout
    require(layout.n_cells, "a dict memory cannot be private, since its keys reveal rows; use memory='table'")
    require(layout.can_be_private, "a bloom memory has no counts to add noise to; use memory='counting-bloom'")
    require(
        plan.is_public,
        f"this plan was made from {plan.source} rows that were not declared public, so it reveals them whatever the "
        "noise; make the plan from bounds or a schema, or from a sample with public=True",
    )
    entries = (layout.n_cells or 0) * layout.n_classes
    require(entries <= limits.MAX_NOISY_ENTRIES, f"{entries:,} counts are too many to add noise to; {_SIZE_IT}")


def private_share(plan: Plan, tally: Tally, party: str, version: int, privacy: Privacy, n_threads: int) -> Share:
    """Nothing of the tally is read but its table, and that only to add noise."""
    require_can_be_private(plan)
    layout, noise = plan.layout, privacy.noise(plan.layout.k)
    if tally.table.size > _SLOW_ENTRIES:
        message = f"adding noise to {tally.table.size:,} counts is slow and drowns them; {_SIZE_IT}"
        warnings.warn(message, TallyflyWarning, stacklevel=4)
    noisy = Counts.from_noisy(privacy.release(tally.table, layout.k, n_threads), layout, noise)
    return _share_of(noisy, plan, party, version, privacy)


def _share_of(counts: Counts, plan: Plan, party: str, version: int, privacy: Privacy | None) -> Share:
    contribution = Contribution(
        party=party,
        version=version,
        privacy=privacy,
        rows=None if privacy else counts.n_rows,
        estimated_rows=counts.n_rows if privacy else None,
        digest=counts.digest(),
    )
    return Share.of(counts, plan.fingerprint, (contribution,))
