"""Counting one party's parts under a plan, here or on workers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np

from tallyfly.base.progress import Progress
from tallyfly.devices.cpu import Cpu
from tallyfly.errors import require
from tallyfly.jobs.parts import Chunk, Part, Take
from tallyfly.jobs.runners import Here, Runner, settings_for_tasks
from tallyfly.jobs.splits import split_of
from tallyfly.model import bounds
from tallyfly.model.making import new_model
from tallyfly.model.model import Model
from tallyfly.plans.plan import Plan
from tallyfly.plans.settings import Settings
from tallyfly.rows.blocks import in_encoder_order
from tallyfly.sums.moments import Moments
from tallyfly.sums.tally import Tally
from tallyfly.tables.inputs import rows_under
from tallyfly.tables.report import Report


class _Counted(NamedTuple):
    tally: Tally
    moments: Moments | None
    outside: np.ndarray | None
    report: Report


def count(
    runner: Runner, parts: Sequence[Part], plan: Plan, settings: Settings, rows_per_person: int | None = None
) -> tuple[Model, Report]:
    """A model of the parts' rows, and what their reading found, not yet judged."""
    settings.require_countable_in_parts()
    model = new_model(plan, settings)
    model.require_usable_settings()
    if isinstance(runner, Here):
        report = _count_into(model, parts, rows_per_person, runner.advance)
    else:
        require(rows_per_person is None, "a person's rows may be in any part, so they cannot be limited on workers")
        sent = plan.to_bytes(), settings_for_tasks(model.settings, runner.n_jobs)
        tally, moments, outside, report = runner.total(_count_part, parts, _add_counted, *sent)
        model = new_model(plan, settings, tally, moments)
        model.outside = outside
    model.has_guessed_rows = report.is_guessed
    if rows_per_person is None and (repeated := report.repeated_people):
        model.repeated_ids = repeated.column
    model.split = split_of(report.selection, report.missing)
    return model, report


def read(parts: Sequence[Part], plan: Plan, advance: Progress) -> tuple[Report, np.ndarray | None]:
    """What `count` would find, with nothing counted: its report, and its model's `outside`."""
    outside = None

    def take(chunk: Chunk) -> None:
        nonlocal outside
        rows = in_encoder_order(rows_under(plan, Cpu(1), chunk.X), plan.columns)
        outside = bounds.added(outside, bounds.outside_counts(plan, rows))

    return _feed_in_turn(parts, plan, take, advance), outside


def _count_into(model: Model, parts: Sequence[Part], rows_per_person: int | None, advance: Progress) -> Report:
    def take(chunk: Chunk) -> None:
        persons = None if rows_per_person is None else chunk.persons
        model.learn(rows_under(model.plan, model.device, chunk.X), chunk.y, persons, rows_per_person)

    report = _feed_in_turn(parts, model.plan, take, advance)
    return replace(report, is_guessed=model.has_guessed_rows)  # a part may hand over a frame that is not yet read


def _feed_in_turn(parts: Sequence[Part], plan: Plan, take: Take, advance: Progress) -> Report:
    def take_and_advance(n_parts_done: int, chunk: Chunk) -> None:
        take(chunk)
        advance((n_parts_done + chunk.done) / len(parts))

    return sum((part.feed(plan, partial(take_and_advance, i)) for i, part in enumerate(parts)), Report())


@lru_cache(1)
def _opened_plan(plan_file: bytes) -> Plan:
    return Plan.from_bytes(plan_file)


def _count_part(part: Part, plan_file: bytes, settings: Settings) -> _Counted:
    model = new_model(_opened_plan(plan_file), settings)
    report = _count_into(model, [part], None, lambda _: None)
    assert isinstance(model.tally, Tally)
    return _Counted(model.tally, model.moments, model.outside, report)


def _add_counted(counted: list[_Counted]) -> _Counted:
    tallies, moments, outsides, reports = zip(*counted, strict=True)
    total = Tally(tallies[0].layout)
    for tally in tallies:
        total.add(tally)
    return _Counted(
        total, moments[0] and reduce(Moments.plus, moments), reduce(bounds.added, outsides), sum(reports, Report())
    )
