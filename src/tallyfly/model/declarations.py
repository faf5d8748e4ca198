"""Checks what a caller declares of an update's rows. Sums and ids can show it to be wrong, but never to be right."""

import warnings

from tallyfly.errors import TallyflyWarning, require
from tallyfly.plans.plan import Plan
from tallyfly.rows.people import People
from tallyfly.sharing.contribution import party_key
from tallyfly.sharing.parties import is_beyond_chance
from tallyfly.sharing.release import Sender
from tallyfly.sharing.share import Share
from tallyfly.sharing.since import Since
from tallyfly.sums.differences import Learned


def require_only_new(sums: Learned, since: Since, sender: Sender, plan: Plan) -> None:
    """Of a model that does not know the share which it follows."""
    trace = sender.followed_trace()
    states = [since.follows.state, *([trace.state] if trace else [])]
    is_sent = any(since.names(sums, state, plan) for state in states) or _were_sent(sums, since, sender, plan)
    sent = sums if is_sent else since.recounted
    require(
        sent is None or not _is_no_chance(sent, plan),
        f"these rows include some that were sent up to {since.title}, and would count twice; give just the rows that "
        "came after it, or the whole table with no `only_new=True`",
    )
    if trace and since.new_people and trace.may_be_in(sums):
        doubt = f"these rows may include those of {since.title}; if they do, the update understates its epsilon"
        warnings.warn(doubt, TallyflyWarning, stacklevel=2)


def require_new_people(change: Learned, since: Since, sender: Sender, plan: Plan, people: People | None) -> None:
    have_returned = people and people.have_returned(plan.payload_kind.n_rows(change))
    require(
        not (have_returned or (_were_sent(change, since, sender, plan) and _is_no_chance(change, plan))),
        f"some of this update's people were counted up to {since.title}, so they are not new; leave out "
        "`new_people=True`, and give a `budget=`",
    )


def _were_sent(sums: Learned, since: Since, sender: Sender, plan: Plan) -> bool:
    """Whether one of the party's earlier files had just these sums, by the files at hand or by the ledger."""
    if sender.is_clear:
        digests = [share.contributions[0].digest for share in since.shares if isinstance(share, Share)]
        return any(since.names(sums, digest, plan) for digest in digests)
    table = sender.release_of_rows(plan, sums).same_table
    own = party_key(sender.party), table
    return any(
        (party_key(release.party), release.same_table) == own and release.version <= since.follows.version
        for release in (sender.ledger.releases() if sender.ledger else ())
    )


def _is_no_chance(sums: Learned, plan: Plan) -> bool:
    return is_beyond_chance(plan.payload_kind, sums, plan.payload_kind.n_rows(sums))
