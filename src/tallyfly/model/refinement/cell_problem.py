"""Exact rounds: weights for the cells, on top of the one-file scores. Their messages are not private.

The tally has counted the rows that answer, so each row is scored with its own counts left out.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from tallyfly.base import threads
from tallyfly.devices import terms
from tallyfly.devices.device import Device, LabelsOf
from tallyfly.errors import require
from tallyfly.model.blending import BlendScorer
from tallyfly.model.refinement import cell_sums
from tallyfly.model.refinement.cell_solver import CellSolver
from tallyfly.model.refinement.cell_sums import Start
from tallyfly.model.refinement.protocol import KEPT_BYTES, MOST_LEVEL, Participant, Problem, Request
from tallyfly.model.refinement.support import Support, tasks_of, within
from tallyfly.model.scorers import CellScorer, Scorer
from tallyfly.rows.blocks import Rows
from tallyfly.rows.people import person_hashes
from tallyfly.sums.round_payload import RoundKind, RoundSums

_MOST_ROWS_OF_A_GATHER = 2**14


class CellProblem(Problem):
    def __init__(self, support: Support, scorer: Scorer, start: dict[str, Any]) -> None:
        """`scorer` is the one-file model's, under the settings in `start`."""
        plan = support.plan
        require(plan.layout.k * plan.n_classes * MOST_LEVEL < 2**31, "there are too many cells and classes to refine")
        self.support = support
        self.kind = RoundKind(cell_sums.layout_of(support))
        self.row_bytes = 4 * plan.circuit.n_slots + 8 * plan.n_classes + 24
        self._start = start
        self._offsets = scorer.offsets
        self._blend = scorer.blend if isinstance(scorer, BlendScorer) else None
        votes = scorer.cells if isinstance(scorer, BlendScorer) else scorer
        assert isinstance(votes, CellScorer)
        self._votes = votes

    def participant(self, device: Device, rows: Rows, labels_of: LabelsOf) -> Participant:
        return _CellParticipant(self, device, rows, labels_of)

    def solver(self, n_rounds: int) -> CellSolver:
        return CellSolver(self.support, self._start, n_rounds)

    @cached_property
    def _less_one(self) -> np.ndarray:
        buffer = self.support.tally.buffer
        return buffer - (buffer > 0)

    def left_out_scores(self, rows: Rows, span: slice, cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
        votes = self._votes
        evidence = votes.evidence_in(cells, self.support.tally.buffer)
        own = np.arange(len(labels)), labels
        evidence[own] = votes.evidence_in(cells, self._less_one)[own]
        scores = votes.sharpness * evidence
        if self._blend:
            scores = np.ascontiguousarray(self._blend.cells_weight * (scores + votes.offsets))
            terms.add_scores(self._blend.circuit, self._blend.part.weights, rows, span, scores)
        return scores + self._offsets


class _CellParticipant(Participant):
    def __init__(self, problem: CellProblem, device: Device, rows: Rows, labels_of: LabelsOf) -> None:
        self._problem = problem
        self._support = problem.support
        self._device = device
        self._rows = rows
        self._labels_of = labels_of
        self._cached: dict[int, tuple[np.ndarray, Start]] = {}

    def answer(self, request: Request) -> RoundSums:
        support = self._support
        layout = self._problem.kind.layout
        levels = support.padded(cell_sums.completed(request.levels.astype(np.int32)), np.int32)
        slopes = np.zeros(support.shape, np.int64)
        notes = np.zeros(layout.n_notes, np.int64)
        for places, start in self._each_batch():
            notes += self._add_batch(places, start, request, levels, slopes)
        return RoundSums(slopes[1:, : layout.width], notes)

    def _add_batch(
        self, places: np.ndarray, start: Start, request: Request, levels: np.ndarray, slopes: np.ndarray
    ) -> np.ndarray:
        """Returns the batch's notes."""
        support = self._support
        n_threads = self._device.n_threads
        by_row = np.zeros((places.shape[1], support.shape[1]), np.int32)

        def fill(span: slice) -> np.ndarray:
            corrections = support.gather(places, levels, span) * request.asked.unit
            own = Start(*(array[span] for array in start))
            by_row[span, : support.plan.n_classes], notes = cell_sums.row_sums(
                own, corrections, request.asked.holds_out
            )
            return notes

        notes = threads.run(fill, tasks_of(places, n_threads, _MOST_ROWS_OF_A_GATHER), n_threads)
        support.scatter(places, by_row, slopes, n_threads)
        return np.sum(notes, axis=0)

    def _each_batch(self) -> Iterator[tuple[np.ndarray, Start]]:
        for batch in self._support.batches(self._rows):
            prepared = self._cached.get(batch.start) or self._prepared(batch)
            if batch.stop * self._problem.row_bytes <= KEPT_BYTES:
                self._cached[batch.start] = prepared
            yield prepared

    def _prepared(self, batch: slice) -> tuple[np.ndarray, Start]:
        n_threads = self._device.n_threads
        cells = self._support.cells_of(self._device, self._rows, batch)
        labels = self._labels_of(batch)

        def score(span: slice) -> np.ndarray:
            own_cells = np.ascontiguousarray(cells[:, span])
            return self._problem.left_out_scores(self._rows, within(batch, span), own_cells, labels[span])

        scores = np.concatenate(threads.run(score, tasks_of(cells, n_threads), n_threads))
        places = self._support.locate(cells)
        ids = self._rows.persons
        persons = np.zeros(len(labels), np.uint64) if ids is None else person_hashes(ids[batch])
        return places, Start(scores, labels, places.sum(axis=0, dtype=np.int64), persons)
