"""The DATA of `fit`, `share` and `predict`: one table, or many files read here or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tallyfly.cli import steps, talk
from tallyfly.errors import require
from tallyfly.jobs import partwise
from tallyfly.jobs.folders import FilePart, FolderBatches, table_files
from tallyfly.plans.plan import Plan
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
        self.paths, self.selection, self._scheduler = table_files(data), selection, scheduler
        self.title = str(data[0]) if len(data) == 1 else f"{len(self.paths):,} files"
        self.is_one_table = scheduler is None and len(data) == 1 and self.paths == list(data)
        self._parts = [FilePart(path, reading, selection, label, needs_labels) for path in self.paths]

    def open(self, plan: Plan) -> BatchSource:
        return self._parts[0].open(plan) if self.is_one_table else FolderBatches(self._parts, plan, self.title)

    @contextmanager
    def cluster(self) -> Iterator[tuple[Any, list[FilePart]]]:
        from tallyfly.engines.dask.runner import connected

        parts = [piece for part in self._parts for piece in part.split()]
        with connected(str(self._scheduler), talk.say) as runner:
            yield runner, parts

    @contextmanager
    def _here(self) -> Iterator[tuple[Any, list[FilePart]]]:
        with talk.progress(f"Reading {self.title}") as advance:
            yield partwise.Here(advance), self._parts

    def fit(self, estimator: Any, chosen: Choices) -> Any:
        """The rows are never in memory together, so the plan comes from surveys."""
        first = self._parts[0]
        if not first.label:
            steps.require_label(None, estimator, open_table(first.path, first.reading).names)
        with self._here() if self._scheduler is None else self.cluster() as (runner, parts):
            plan = partwise.plan_for(runner, parts, estimator, chosen)
            model, report = partwise.count(runner, parts, estimator, plan)
            report.judge(self.title)
            steps.say_held_out(report)
            return partwise.finish(runner, parts, model)
