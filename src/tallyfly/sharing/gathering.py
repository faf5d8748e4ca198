"""What is given to a merge under a plan, opened if it is sealed and checked if it must be signed."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from tallyfly.errors import MergeError
from tallyfly.plans.plan import Plan
from tallyfly.sharing.audit.auditor import Auditor
from tallyfly.sharing.contribution import Contribution, total_noise
from tallyfly.sharing.leaving_out import LeftOut
from tallyfly.sharing.merge import ShareSource, add_up
from tallyfly.sharing.sealing.answer import Answer
from tallyfly.sharing.sealing.opening import Sent, SentSource, open_sent, opened_sums
from tallyfly.sharing.sealing.sealed_share import SealedShare
from tallyfly.sharing.share import Share
from tallyfly.sharing.signing import require_signed
from tallyfly.sharing.summand import Summand
from tallyfly.sharing.taking_out import is_within, parties_without, sums_without
from tallyfly.sums.payload import Total


def total_under(
    plan: Plan,
    sources: Iterable[SentSource],
    max_rows: int | None = None,
    allow_noisy: bool = False,
    allow_unusual: Sequence[str] = (),
    leave_out: Sequence[str] = (),
    models: Sequence[Summand] = (),
    take_out: Iterable[SentSource] = (),
) -> tuple[Total[Any], tuple[Contribution, ...]]:
    """The caller vouches for `models`. What they hold is taken out first, so that a newer share can take its place."""
    left_out = LeftOut(leave_out)
    outgoing = [Summand.under(plan, _clear(open_sent(source))) for source in take_out]
    kept = []
    for model in models:
        held = [share for share in outgoing if is_within(share, model.contributions)]
        outgoing = [share for share in outgoing if share not in held]
        kept.append(_without_absent(_without(model, held), left_out))
    kept = [model for model in kept if model.contributions]
    total, contributions = _added_up(plan, sources, kept, max_rows, allow_noisy, allow_unusual, left_out)
    if outgoing:
        sums = total.export(total_noise(contributions, plan.payload_kind))
        left = _without(Summand("", contributions, lambda: sums), outgoing)
        contributions = left.contributions
        total = plan.payload_kind.new_total()
        total.add(left.decode())
    _require_enough(plan, contributions)
    return total, contributions


def _added_up(
    plan: Plan,
    sources: Iterable[SentSource],
    models: Sequence[Summand],
    max_rows: int | None,
    allow_noisy: bool,
    allow_unusual: Sequence[str],
    left_out: LeftOut,
) -> tuple[Total[Any], tuple[Contribution, ...]]:
    with closing(Auditor(plan, allow_unusual)) as auditor:
        add = partial(add_up, fingerprint=plan.fingerprint, kind=plan.payload_kind, auditor=auditor, left_out=left_out)
        fitted = partial(Summand.under, plan)
        if plan.protection.is_sealed:
            sums = opened_sums(plan, list(sources), max_rows, left_out)
            return add([*models, *sums], allow_noisy=True, fitted=fitted)
        vet = partial(require_signed_share, plan)
        shares = [*models, *map(_unsealed, sources)]
        return add(shares, max_rows=max_rows, allow_noisy=allow_noisy, vet=vet, fitted=fitted)


def _clear(sent: Sent) -> Share:
    if not isinstance(sent, Share):
        raise MergeError(f"{sent!r} cannot be taken out: an opened sum cannot be taken apart; merge the other sums")
    return sent


def _without(whole: Summand, shares: Sequence[Summand]) -> Summand:
    if not shares:
        return whole
    contributions = whole.contributions
    sums = whole.decode()
    for share in shares:
        contributions = parties_without(share, contributions)
        sums = sums_without(share.title, share.decode(), sums)
    return replace(whole, contributions=contributions, decode=lambda: sums)


def _without_absent(model: Summand, left_out: LeftOut) -> Summand:
    """A party can be left out of a model once none of its rows are in it."""
    present = tuple(part for part in model.contributions if not (part.is_taken_out and left_out.names(part.party)))
    return replace(model, contributions=present)


def _require_enough(plan: Plan, contributions: tuple[Contribution, ...]) -> None:
    fewest = plan.protection.min_parties
    n_parties = sum(not part.is_taken_out for part in contributions)
    if not n_parties:
        raise MergeError("`take_out=` leaves no share in the model")
    if n_parties < fewest:
        raise MergeError(f"the plan needs the shares of at least {fewest:,} parties, and here are {n_parties:,}")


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
