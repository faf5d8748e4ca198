"""What is given to a merge under a plan, opened if it is sealed and checked if it must be signed."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from tallyfly.errors import MergeError
from tallyfly.plans.plan import Plan
from tallyfly.sharing.audit.auditor import Auditor
from tallyfly.sharing.contribution import Contribution
from tallyfly.sharing.leaving_out import LeftOut
from tallyfly.sharing.merge import ShareSource, add_up
from tallyfly.sharing.sealing.answer import Answer
from tallyfly.sharing.sealing.opening import SentSource, opened_sums
from tallyfly.sharing.sealing.sealed_share import SealedShare
from tallyfly.sharing.share import Share
from tallyfly.sharing.signing import require_signed
from tallyfly.sums.payload import Total


def total_under(
    plan: Plan,
    sources: Iterable[SentSource],
    max_rows: int | None = None,
    allow_noisy: bool = False,
    allow_unusual: Sequence[str] = (),
    leave_out: Sequence[str] = (),
) -> tuple[Total[Any], tuple[Contribution, ...]]:
    left_out = LeftOut(leave_out)
    with closing(Auditor(plan, allow_unusual)) as auditor:
        add = partial(add_up, fingerprint=plan.fingerprint, kind=plan.payload_kind, auditor=auditor, left_out=left_out)
        if plan.protection.is_sealed:
            return add(opened_sums(plan, list(sources), max_rows, left_out), allow_noisy=True)
        vet = partial(require_signed_share, plan)
        total, contributions = add(map(_unsealed, sources), max_rows=max_rows, allow_noisy=allow_noisy, vet=vet)
    fewest = plan.protection.min_parties
    if len(contributions) < fewest:
        raise MergeError(
            f"the plan needs the shares of at least {fewest:,} parties, and here are {len(contributions):,}"
        )
    return total, contributions


def _unsealed(source: SentSource) -> ShareSource:
    if isinstance(source, SealedShare | Answer):
        raise MergeError(f"{source!r} is of a sealed plan, and this one has no keyholders; use the same plan file")
    return source


def require_signed_share(plan: Plan, share: Share) -> None:
    signature = share.header.signature
    if not (signature or plan.protection.parties):
        return
    if share.sole_party is None:
        raise MergeError(f"{share.title} is a sum, which no party can have signed; merge the parties' own shares")
    require_signed(plan.protection, share.sole_party, signature, share.message, share.title)
