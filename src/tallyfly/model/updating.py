"""Which of a model's rows an update holds."""

import warnings
from dataclasses import replace
from typing import NamedTuple

from tallyfly.base import records
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.model.journal import MOST_MARKS, Journal
from tallyfly.plans.plan import Plan
from tallyfly.sharing.history import STATE_DIGITS
from tallyfly.sharing.parties import is_beyond_chance
from tallyfly.sharing.release import Sender
from tallyfly.sharing.share import Share
from tallyfly.sharing.since import Since
from tallyfly.sharing.trace import Trace
from tallyfly.sums.classes import for_classes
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


def change_since(since: Since, sender: Sender, plan: Plan, sums: Learned, journal: Journal) -> Change:
    """`journal` is marked at the sums. Refuses rather than guess which rows are new."""
    kind = plan.payload_kind
    state = since.follows.state
    trace = sender.followed_trace()
    if state == journal.origin:
        return Change(sums, journal)
    for name in (state, trace.state) if trace else (state,):
        if (learned := journal.learned_since(name, kind)) is not None:
            return Change(learned, journal)
    if since.only_new:
        _require_may_be_new(sums, since, trace, plan)
        return Change(sums, replace(journal, origin=state))
    if (earlier := since.exact_sums(plan)) is not None:
        return Change(_beyond(earlier, sums, since), replace(journal, origin=None))
    require(
        sender.is_clear,
        f"which of these rows came after {since.title} is unknown, and a private or sealed update is never a "
        "difference from an old file; give just the new rows, and say so with `only_new=True`",
    )
    require(has_state(sums, state, plan, since), _unknown_update(since))
    return Change(difference(sums, sums), replace(journal, origin=None))


def _require_may_be_new(sums: Learned, since: Since, trace: Trace | None, plan: Plan) -> None:
    """The caller says that they are. Sums can show that to be wrong, but never that it is right."""
    kind = plan.payload_kind
    states = [since.follows.state, *([trace.state] if trace else [])]
    if isinstance(since.last, Share):
        states.append(since.last.contributions[0].digest)
    sent = sums if any(has_state(sums, state, plan, since) for state in states) else since.recounted
    require(
        sent is None or not is_beyond_chance(kind, sent, kind.n_rows(sent)),
        f"these rows include those of {since.title}, which would count twice; leave out `only_new=True`",
    )
    if trace and since.new_people and trace.may_be_in(sums):
        doubt = f"these rows may include those of {since.title}; if they do, the update understates its epsilon"
        warnings.warn(doubt, TallyflyWarning, stacklevel=2)


def has_state(sums: Learned, state: str, plan: Plan, since: Since) -> bool:
    """Whether they are the sums that had this name, when the plan had only the classes of `since`."""
    narrow = since.plan_within(plan)
    then = for_classes(sums, plan.classes or (), narrow.classes or ())
    kind = narrow.payload_kind
    return kind.n_rows(then) == plan.payload_kind.n_rows(sums) and kind.digest(then).startswith(state)


def _beyond(earlier: Learned, sums: Learned, since: Since) -> Learned:
    try:
        return difference(sums, earlier)
    except InvalidValueError:
        raise InvalidValueError(
            f"these rows lack some that were sent up to {since.title}, and an update only adds; {_IF_ONLY_NEW}; if "
            "some were changed or forgotten, send a whole share, with a higher `version=` and no `since=`"
        ) from None


def _unknown_update(since: Since) -> str:
    return (
        f"{since.title} is only an update, and which of these rows came after it is unknown (a table must start with "
        f"the rows that were sent; a model remembers its last {MOST_MARKS} shares, until it forgets or is fitted "
        f"afresh); give all the party's files so far as `since=` or, {_IF_ONLY_NEW}"
    )
