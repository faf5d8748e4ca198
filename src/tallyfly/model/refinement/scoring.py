"""Scores from cells that have weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tallyfly.base import threads
from tallyfly.devices.device import Device
from tallyfly.model.blending import BlendScorer
from tallyfly.model.refinement.support import Support, tasks_of, within
from tallyfly.model.refinement.weights import CellCorrections, RidgeWeights, TermCorrections, Weights
from tallyfly.model.scorers import CellScorer, Emit, Scorer
from tallyfly.plans.readout import prior_offsets
from tallyfly.rows.blocks import Rows


def corrected(one_file: Scorer, weights: Weights) -> Scorer:
    if isinstance(weights, TermCorrections):
        assert isinstance(one_file, BlendScorer)
        blend = one_file.blend
        part = blend.part.plus(weights.values[:-1], weights.values[-1], blend.circuit)
        return replace(
            one_file, offsets=one_file.offsets + part.offsets - blend.part.offsets, blend=replace(blend, part=part)
        )
    if not isinstance(weights, CellCorrections) or not weights.helps:
        return one_file
    if isinstance(one_file, CellScorer):
        return CorrectedScorer.of(one_file, 1.0, weights)
    assert isinstance(one_file, BlendScorer) and isinstance(one_file.cells, CellScorer)
    cells = CorrectedScorer.of(one_file.cells, one_file.blend.cells_weight, weights)
    return replace(one_file, blend=replace(one_file.blend, cells_weight=1.0), cells=cells)


@dataclass(frozen=True)
class CorrectedScorer(Scorer):
    """Evidence is a part of the votes' scores, plus the weights of the row's cells."""

    votes: CellScorer
    votes_weight: float
    weights: CellCorrections

    @classmethod
    def of(cls, votes: CellScorer, votes_weight: float, weights: CellCorrections) -> "CorrectedScorer":
        return cls(1.0, votes_weight * votes.offsets, votes, votes_weight, weights)

    def responses(self, device: Device, rows: Rows, emit: Emit) -> None:
        self.votes.responses(device, rows, emit)

    def evidence(self, device: Device, rows: Rows, emit: Emit) -> None:
        support = self.weights.support
        table = self.weights.table
        sharpness = self.votes_weight * self.votes.sharpness

        def of_cells(cells: np.ndarray) -> np.ndarray:
            voted = sharpness * self.votes.evidence_in(*support.tally.for_votes(cells))
            return voted + support.gather(support.locate(cells), table, slice(0, len(voted)))

        _emit_each(of_cells, support, device, rows, emit)


@dataclass(frozen=True)
class RidgeScorer(Scorer):
    """Evidence is each class's estimated share of the row, which may stray outside 0 to 1."""

    weights: RidgeWeights

    @classmethod
    def of(cls, weights: RidgeWeights, prior: np.ndarray | None) -> "RidgeScorer":
        class_rows = weights.support.tally.class_rows
        sharpness = 4 * math.log(len(class_rows) + 1)  # more classes shrink the estimates more
        wanted = class_rows if prior is None else prior  # the weights have learned the classes' sizes
        return cls(sharpness, prior_offsets(class_rows, wanted / np.maximum(class_rows, 1), 1), weights)

    @property
    def shares(self) -> np.ndarray:
        """The evidence of a row whose cells have no weights."""
        class_rows = self.weights.support.tally.class_rows
        return class_rows / max(class_rows.sum(), 1)

    def responses(self, device: Device, rows: Rows, emit: Emit) -> None:
        self.evidence(device, rows, emit)

    def evidence(self, device: Device, rows: Rows, emit: Emit) -> None:
        support = self.weights.support
        table = self.weights.table
        shares = self.shares

        def of_cells(cells: np.ndarray) -> np.ndarray:
            return support.gather(support.locate(cells), table, slice(0, cells.shape[1])) + shares

        _emit_each(of_cells, support, device, rows, emit)


def _emit_each(
    of_cells: Callable[[np.ndarray], np.ndarray], support: Support, device: Device, rows: Rows, emit: Emit
) -> None:
    def emit_batch(batch: slice) -> None:
        cells = support.cells_of(device, rows, batch)

        def emit_span(span: slice) -> None:
            emit(within(batch, span), of_cells(cells[:, span].copy()))

        threads.run(emit_span, tasks_of(cells, device.n_threads), device.n_threads)

    for batch in support.batches(rows):
        emit_batch(batch)
