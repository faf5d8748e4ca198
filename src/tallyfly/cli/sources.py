"""The DATA of `fit`, `share` and `predict`: one table, or many files read here or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tallyfly.cli import steps, talk
from tallyfly.errors import require
from tallyfly.jobs import fitting
from tallyfly.jobs.folders import FilePart, FolderBatches, table_files
from tallyfly.jobs.runners import Here, Runner
from tallyfly.jobs.splits import split_of
from tallyfly.model.making import new_model
from tallyfly.model.model import Model
from tallyfly.planning.basis import Basis
from tallyfly.planning.planner import plan_from
from tallyfly.plans.plan import Plan
from tallyfly.plans.settings import Settings
from tallyfly.tables.batches import BatchSource
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.formats.opening import open_table
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.selection import Selection


class Sources:
    def __init__(
        self,
        data: Sequence[Path],
        scheduler: str | None,
        reading: Reading,
        selection: Selection,
        label: str | None,
        needs_labels: bool = True,
    ) -> None:
        require(scheduler is None or scheduler.strip(), "--scheduler needs an address, such as tcp://127.0.0.1:8786")
        self.paths = table_files(data)
        self.selection = selection
        self.title = str(data[0]) if len(data) == 1 else f"{len(self.paths):,} files"
        self.is_one_table = scheduler is None and len(data) == 1 and self.paths == list(data)
        self.parts = [FilePart(path, reading, selection, label, needs_labels) for path in self.paths]
        self._scheduler = scheduler

    def open(self, plan: Plan) -> BatchSource:
        return self.parts[0].open(plan) if self.is_one_table else FolderBatches(self.parts, plan, self.title)

    @contextmanager
    def cluster(self) -> Iterator[tuple[Any, list[FilePart]]]:
        from tallyfly.engines.dask.runner import connected

        parts = [piece for part in self.parts for piece in part.split()]
        with connected(str(self._scheduler), talk.say) as runner:
            yield runner, parts

    @contextmanager
    def workplace(self, doing: str) -> Iterator[tuple[Runner, list[FilePart]]]:
        """The cluster, if there is one, and otherwise this process."""
        if self._scheduler is not None:
            with self.cluster() as found:
                yield found
            return
        with talk.progress(f"{doing} {self.title}") as advance:
            yield Here(advance), self.parts

    def fit(self, settings: Settings, chosen: Choices) -> Model:
        return self._fit_table(settings, chosen) if self.is_one_table else self._fit_parts(settings, chosen)

    def _fit_table(self, settings: Settings, chosen: Choices) -> Model:
        """The plan is tried on an excerpt. If that is not the whole table, the table is read again."""
        (part,) = self.parts
        excerpt = steps.read_excerpt(part.path, part.reading, settings, part.label, chosen, self.selection)
        plan = plan_from(Basis.of_excerpt(settings, excerpt), settings)
        if excerpt.is_whole:
            model = new_model(plan, settings).fit(excerpt.rows, excerpt.labels)
            model.split = split_of(self.selection, part.reading.missing)
            return model
        del excerpt  # to make room
        if settings.chosen.get("recovery"):
            return fitting.fit_in_order(part, plan, settings, self.title)
        with self.workplace("Counting") as (runner, parts):
            return fitting.fit(runner, parts, plan, settings, self.title)[0]

    def _fit_parts(self, settings: Settings, chosen: Choices) -> Model:
        """The plan comes from surveys, so it is the same however the rows are split."""
        first = self.parts[0]
        if not first.label:
            steps.require_label(None, settings, open_table(first.path, first.reading).names)
        with self.workplace("Reading") as (runner, parts):
            plan = fitting.plan_for(runner, parts, settings, chosen)
            model, report = fitting.fit(runner, parts, plan, settings, self.title)
        steps.say_held_out(report)
        return model
