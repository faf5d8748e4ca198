"""Which of a model's rows an update holds."""

import warnings
from dataclasses import replace
from typing import NamedTuple

from tallyfly.base import records
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.model import declarations
from tallyfly.model.journal import MOST_MARKS, Journal
from tallyfly.plans.plan import Plan
from tallyfly.rows.people import People
from tallyfly.sharing.history import STATE_DIGITS
from tallyfly.sharing.release import Sender
from tallyfly.sharing.since import Since
from tallyfly.sums.differences import Learned, difference

_IF_ONLY_NEW = "if they all came after it, say so with `only_new=True`"


class Change(NamedTuple):
    sums: Learned
    journal: Journal  # the model's, once the change is sent

    def state(self, plan: Plan, since: Since, all_sums: Learned) -> str:
        """That which a clear update leads to: the whole share's, where the model has all the party's rows."""
        kind = plan.payload_kind
        if self.journal.origin is None:
            return kind.digest(all_sums)[:STATE_DIGITS]
        return records.digest([since.follows.state, kind.digest(self.sums)])[:STATE_DIGITS]


def change_since(
    since: Since, sender: Sender, plan: Plan, sums: Learned, journal: Journal, people: People | None
) -> Change:
    """`journal` is marked at the sums."""
    change = _change(since, sender, plan, sums, journal)
    if since.new_people:
        declarations.require_new_people(change.sums, since, sender, plan, people)
    return change


def _change(since: Since, sender: Sender, plan: Plan, sums: Learned, journal: Journal) -> Change:
    """Refuses rather than guess which rows are new."""
    kind = plan.payload_kind
    state = since.follows.state
    trace = sender.followed_trace()
    if state == journal.origin:
        return Change(sums, journal)
    for name in (state, trace.state) if trace else (state,):
        if (learned := journal.learned_since(name, kind)) is not None:
            return Change(learned, journal)
    if since.only_new:
        declarations.require_only_new(sums, since, sender, plan)
        return Change(sums, replace(journal, origin=state))
    if (earlier := since.exact_sums(plan)) is not None:
        change = _beyond(earlier, sums, since)
        if since.recounted is None and kind.n_rows(earlier) and kind.n_rows(change):
            _warn_of_rows_unseen(kind.n_rows(earlier), since)
        return Change(change, replace(journal, origin=None))
    require(
        sender.is_clear,
        f"which of these rows came after {since.title} is unknown, and a private or sealed update is never a "
        "difference from an old file; give just the new rows, and say so with `only_new=True`",
    )
    require(since.names(sums, state, plan), _unknown_update(since))
    return Change(difference(sums, sums), replace(journal, origin=None))


def _beyond(earlier: Learned, sums: Learned, since: Since) -> Learned:
    try:
        return difference(sums, earlier)
    except InvalidValueError:
        raise InvalidValueError(
            f"these rows lack some that were sent up to {since.title}, and an update only adds; {_IF_ONLY_NEW}; if "
            "some were changed or forgotten, send a whole share, with a higher `version=` and no `since=`"
        ) from None


def _warn_of_rows_unseen(n_rows: int, since: Since) -> None:
    """Many new rows can cover every count of a few old ones, so a subtraction that works proves nothing."""
    message = (
        f"these rows are taken to include the {n_rows:,} that were sent up to {since.title}, which their sums cannot "
        f"confirm; {_IF_ONLY_NEW}, or the earlier rows are lost"
    )
    warnings.warn(message, TallyflyWarning, stacklevel=2)


def _unknown_update(since: Since) -> str:
    return (
        f"{since.title} is only an update, and which of these rows came after it is unknown (a table must start with "
        f"the rows that were sent; a model remembers its last {MOST_MARKS} shares, until it forgets or is fitted "
        f"afresh); give all the party's files so far as `since=` or, {_IF_ONLY_NEW}"
    )
