"""Finding, at the start of a table that has grown, the rows that a party has sent already."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tallyfly.jobs.parts import Chunk, Part
from tallyfly.model.making import new_model
from tallyfly.model.model import Model
from tallyfly.plans.plan import Plan
from tallyfly.plans.settings import Settings
from tallyfly.sharing.release import Sender
from tallyfly.tables.inputs import rows_under


class _EnoughError(Exception):
    """Stops the reading."""


def with_sent_rows(
    sender: Sender, parts: Sequence[Part], plan: Plan, settings: Settings, rows_per_person: int | None
) -> Sender:
    """The sender, knowing the sums of the table's first rows if they are exactly those behind its `since`."""
    since = sender.since
    if since is None:
        return sender
    if sender.is_clear:
        n_rows, state = since.follows.rows, since.follows.state
    elif trace := sender.followed_trace():
        n_rows, state = trace.rows, trace.state
    else:
        return sender
    if not n_rows:  # any table starts with none
        return sender
    model = new_model(plan, settings)
    with suppress(_EnoughError):
        for part in parts:
            part.feed(plan, lambda chunk: _learn_up_to(n_rows, model, chunk, rows_per_person))
    sums = model.sums()
    return replace(sender, since=replace(since, recounted=sums)) if since.names(sums, state, plan) else sender


def _learn_up_to(n_rows: int, model: Model, chunk: Chunk, rows_per_person: int | None) -> None:
    rows = rows_under(model.plan, model.device, chunk.X)
    start = 0
    while start < len(rows):  # more than once only where some of a person's rows are left out
        if model.n_rows == n_rows:
            raise _EnoughError
        some = np.arange(start, min(start + n_rows - model.n_rows, len(rows)))
        labels = None if chunk.y is None else chunk.y[some]
        persons = None if rows_per_person is None or chunk.persons is None else chunk.persons[some]
        model.learn(rows.subset(some), labels, persons, rows_per_person)
        start += len(some)
