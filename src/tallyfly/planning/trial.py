"""Tries encoders and readouts on a labelled sample. Holding rows out is only a subtraction."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tallyfly.base import threads
from tallyfly.devices import Cpu
from tallyfly.encoders import draws
from tallyfly.kernels.cells import CLASS_LANES
from tallyfly.kernels.cpu import votes as kernels
from tallyfly.planning import repeats
from tallyfly.planning.importance import importance_of
from tallyfly.planning.summary import SampleSummary, Summary
from tallyfly.plans.plan import Plan
from tallyfly.plans.readout import Readout
from tallyfly.plans.voting import Voting
from tallyfly.rows.blocks import Rows
from tallyfly.rows.column_rows import ColumnRows
from tallyfly.rows.labels import class_numbers
from tallyfly.rows.people import person_hashes
from tallyfly.sums.tally import Tally

_LEAST_ROWS = 20
_AMPLE_ROWS = 4000
_MOST_ROWS = 8000
_MOST_CODES = 2**23  # rows × slots
_HELD_ROWS = 1000
_PICKED_VALUES = 2**22
_RANKING_VALUES = 2**20


class HeldOut(NamedTuple):
    """How the chosen cells and readout did on a trial's first rows."""

    scores: np.ndarray  # [row, class] log-probabilities, up to a constant
    tally: Tally


class Trial:
    def __init__(self, summary: SampleSummary, labels: np.ndarray, classes: Any, seed: int, n_threads: int) -> None:
        self._summary = summary
        self._labels = labels
        self._classes = classes
        self._seed = seed
        self.n_threads = n_threads
        self.n_classes = len(classes)

    @classmethod
    def on(cls, summary: Summary, labels: Any, classes: Any, seed: int, n_jobs: int | None) -> "Trial | None":
        if not isinstance(summary, SampleSummary) or labels is None or len(labels) < _LEAST_ROWS or len(classes) < 2:
            return None
        return cls(summary, labels, classes, seed, threads.thread_count(n_jobs))

    @cached_property
    def _picked(self) -> np.ndarray:
        """In random order, so that any stretch is a fair sample. Rows that repeat stay together."""
        d = self._summary.n_features
        picked = self._summary.pick_rows(min(_MOST_ROWS, max(1024, _PICKED_VALUES // d)))
        persons = np.zeros(len(picked), np.uint64)
        if (ids := self._summary.rows.persons) is not None:
            persons = person_hashes(ids[picked])
            order = repeats.order_by_person(persons)
            picked = picked[order]
            persons = persons[order]
        keys = draws.raw(self._seed, draws.Purpose.SAMPLE, len(picked))
        features = np.linspace(0, d, min(d, repeats.MOST_FEATURES), endpoint=False).astype(np.int64)
        values = self._summary.rows.block(picked, features, check=False)
        starts = repeats.run_starts(values, self._class_numbers(picked), persons, np.argsort(keys))
        return picked[np.argsort(keys[starts], kind="stable")]

    @cached_property
    def rows(self) -> Rows:
        """Copied out once for all trials, unless that would be large."""
        rows = self._summary.rows
        is_compact = rows.is_sparse or isinstance(rows, ColumnRows)
        if is_compact or len(self._picked) * rows.n_features > 2 * _PICKED_VALUES:
            return rows.subset(self._picked)
        return Rows(rows.block(self._picked), rows.dtype)

    @cached_property
    def labels(self) -> np.ndarray:
        return self._class_numbers(self._picked)

    def _class_numbers(self, picked: np.ndarray) -> np.ndarray:
        try:
            return class_numbers(self._labels[picked], self._classes)
        except ValueError:
            class_numbers(self._labels, self._classes)  # the same refusal, with the row's own number
            raise

    @property
    def reach(self) -> int | None:
        """Past this many rows, a tally is too unlike a small sample's for its findings to hold."""
        return 5 * len(self._labels) if len(self._labels) < _AMPLE_ROWS else None

    @property
    def most_held(self) -> int:
        """How many of the first rows are held out to judge by."""
        n_vectors = -(-self.n_classes // CLASS_LANES)
        return max(400, _HELD_ROWS * 3 // (2 + n_vectors))

    def importance(self, cuts: np.ndarray) -> np.ndarray:
        """How much each feature's best cut says about the class."""
        d = self._summary.n_features
        n = min(len(self._picked), 4096, max(1024, _RANKING_VALUES // d))
        labels = self.labels[:n]
        gains = self._summary.gains(self._picked[:n], cuts, labels, self.n_classes)
        return importance_of(gains, n, len(np.unique(labels)))

    def rows_counted(self, plan: Plan) -> int:
        return min(len(self._picked), max(512, _MOST_CODES // plan.circuit.n_slots))

    def count(self, plan: Plan, most_rows: int = _MOST_ROWS) -> tuple[Tally, np.ndarray]:
        """The tally of the first rows, and their cells."""
        n = min(most_rows, self.rows_counted(plan))
        codes = Cpu(self.n_threads).encode(plan.circuit, self.rows, slice(0, n))
        tally = Tally(plan.layout)
        cells = tally.cells_of(codes, True, self.n_threads)
        tally.count(cells, self.labels[:n], 1, self.n_threads)
        return tally, cells

    def held_out_evidence(self, plan: Plan, readouts: Sequence[Readout]) -> tuple[np.ndarray, Tally]:
        """[readout, row, class] for the first rows, each from a tally without it; and the last such tally."""
        tally, cells = self.count(plan)
        n = cells.shape[1]
        n_held = min(n, self.most_held)
        votes = np.empty((len(readouts), n_held, self.n_classes))
        votings: list[Voting] = []
        for fold in threads.spans(n_held, -(-n // 10)):
            held = np.ascontiguousarray(cells[:, fold])
            tally.count(held, self.labels[fold], -1, self.n_threads)
            # Every fold leaves much the same tally, so the first one's votings serve for all.
            votings = votings or [Voting.of(readout, tally, plan.circuit.depth) for readout in readouts]
            self._vote(votings, tally, held, plan.circuit.depth, votes[:, fold])
            if fold.stop < n_held:
                tally.count(held, self.labels[fold], 1, self.n_threads)
        return votes, tally

    def _vote(self, votings: Sequence[Voting], tally: Tally, cells: np.ndarray, depth: int, out: np.ndarray) -> None:
        """Writes the evidence to out[readout, row, class]."""

        def vote(i: int) -> None:
            kernels.respond(votings[i].rule, cells, depth, tally.buffer, out[i])
            out[i] = votings[i].evidence(out[i])

        threads.run(vote, range(len(votings)), self.n_threads if cells.size > 2**15 else 1)
