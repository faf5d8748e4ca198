"""Scores from the additive part and the cells together."""

from dataclasses import dataclass

import numpy as np

from tallyfly.base import threads
from tallyfly.devices import terms
from tallyfly.devices.device import Device
from tallyfly.encoders.terms import TermCircuit
from tallyfly.model.scorers import Emit, Scorer
from tallyfly.plans.additive import blend
from tallyfly.plans.additive.part import AdditivePart, solve
from tallyfly.plans.additive.record import Additive
from tallyfly.plans.readout import prior_offsets
from tallyfly.rows.blocks import Rows
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.moments import Moments

_SCORES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Blend:
    """What is solved from the sums, once for each change in them."""

    circuit: TermCircuit
    part: AdditivePart  # weighed already
    cells_weight: float

    @classmethod
    def of(cls, additive: Additive, moments: Moments, tally: CountTable) -> "Blend":
        part = solve(additive.circuit, moments)
        weight = blend.cells_weight(additive.leaning, blend.skill_of(tally), part.separation)
        return cls(additive.circuit, part.times(1 - weight), weight)


@dataclass(frozen=True)
class BlendScorer(Scorer):
    """Evidence is terms @ weights, plus the cells' weighed log-likelihoods less their mean over the classes."""

    blend: Blend
    cells: Scorer | None  # with an even prior; None if there are no cells

    @classmethod
    def of(cls, blend: Blend, cells: Scorer | None, prior: np.ndarray | None) -> "BlendScorer":
        class_rows = blend.part.class_rows
        offsets = blend.part.offsets + prior_offsets(class_rows, class_rows if prior is None else prior, 1)
        return cls(1.0, offsets, blend, cells)

    def responses(self, device: Device, rows: Rows, emit: Emit) -> None:
        if self.cells:
            self.cells.responses(device, rows, emit)
        else:
            self.evidence(device, rows, emit)

    def evidence(self, device: Device, rows: Rows, emit: Emit) -> None:
        def add_terms(span: slice, evidence: np.ndarray) -> None:
            terms.add_scores(self.blend.circuit, self.blend.part.weights, rows, span, evidence)
            emit(span, evidence)

        self.from_cells(device, rows, add_terms)

    def from_cells(self, device: Device, rows: Rows, emit: Emit) -> None:
        """Emits the cells' part of the evidence. Where they have no weight, they are not looked up."""
        n_classes = len(self.offsets)
        weight = self.blend.cells_weight
        is_present = self.blend.part.class_rows > 0

        def emit_weighed(span: slice, scores: np.ndarray) -> None:
            scores = np.where(is_present, scores, 0.0)
            scores -= scores.sum(axis=1, keepdims=True) / is_present.sum()
            scores *= weight
            emit(span, np.ascontiguousarray(scores))

        def emit_nothing(block: slice) -> None:
            for span in threads.pieces(block, max(1, _SCORES_AT_ONCE // n_classes)):
                emit(span, np.zeros((span.stop - span.start, n_classes)))

        if self.cells and weight:
            self.cells.scores(device, rows, emit_weighed)
        else:
            terms.each_block(emit_nothing, self.blend.circuit, rows, device.n_threads)
