"""A classifier's program: its scorer, unfolded into one sum."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from tallyfly.base.text import printable
from tallyfly.devices.device import Device
from tallyfly.exporting.cell_weights import CellWeights, count_matrix
from tallyfly.exporting.inputs import input_piece
from tallyfly.exporting.pieces import Piece, tables
from tallyfly.exporting.program import Program
from tallyfly.exporting.term_weights import TermWeights
from tallyfly.exporting.units import units_of
from tallyfly.model.blending import BlendScorer
from tallyfly.model.classifier import Classifier
from tallyfly.model.refinement.scoring import CorrectedScorer, RidgeScorer
from tallyfly.model.scorers import FadingScorer, Scorer, VoteScorer
from tallyfly.rows.blocks import Rows

_CODE_BYTES = 1100
_LOOKUP_CODE_BYTES = 500


class _Sum(NamedTuple):
    parts: tuple[CellWeights, ...]
    constants: np.ndarray | float = 0.0


def _evidence(scorer: Scorer, factor: float, counts: csr_array) -> _Sum:
    """factor × the evidence of a scorer that reads cells."""
    match scorer:
        case VoteScorer(voting=voting):
            return _Sum((CellWeights.of_votes(counts, voting, factor),))
        case FadingScorer(old=old, new=new, old_weight=weight):
            from_old = _evidence(old, factor * weight * old.sharpness, counts)
            from_new = _evidence(new, factor * (1 - weight) * new.sharpness, counts)
            return _Sum(from_old.parts + from_new.parts)
        case CorrectedScorer(votes=votes, votes_weight=weight, weights=corrections):
            voted = _evidence(votes, factor * weight * votes.sharpness, counts)
            return _Sum((*voted.parts, CellWeights.of_refinement(counts, corrections.values, factor)))
        case RidgeScorer(weights=weights):
            return _Sum((CellWeights.of_refinement(counts, weights.values, factor),), factor * scorer.shares)
    raise NotImplementedError(type(scorer))


@dataclass(frozen=True)
class Scoring(Program):
    """The scores are offsets + the terms' part + the cells' part."""

    offsets: np.ndarray
    cut: float
    counts: csr_array | None = None  # the model's, which tell where rows fall
    cells: tuple[CellWeights, ...] = ()
    cell_offsets: np.ndarray | float = 0.0
    terms: TermWeights | None = None
    is_present: np.ndarray | None = None  # beside terms, the cells' part is centred on these classes
    cells_weight: float = 1.0  # their share of a blend

    @classmethod
    def of(cls, model: Classifier) -> Self:
        scorer = model.scorer()
        program = cls(model.plan, None, scorer.offsets, model.cut)
        if not isinstance(scorer, BlendScorer):
            return program.with_cells(model, scorer, scorer.sharpness, 0.0)
        blend = scorer.blend
        terms = TermWeights(blend.circuit, blend.part.times(scorer.sharpness))
        program = replace(program, offsets=scorer.offsets - terms.part.offsets, terms=terms, cells_weight=0.0)
        cells = scorer.cells
        if not (cells and blend.cells_weight):
            return program
        factor = scorer.sharpness * blend.cells_weight
        weight = cells.votes_weight if isinstance(cells, CorrectedScorer) else blend.cells_weight
        program = replace(program, is_present=blend.part.class_rows > 0, cells_weight=weight)
        return program.with_cells(model, cells, factor * cells.sharpness, factor * cells.offsets)

    def with_cells(self, model: Classifier, scorer: Scorer, factor: float, offsets: np.ndarray | float) -> Self:
        exported = model.tally.export()
        counts = count_matrix(exported)
        found = _evidence(scorer, factor, counts)
        units = units_of(self.plan.circuit, exported)
        cell_offsets = self._centred(found.constants + offsets)
        return replace(self, units=units, counts=counts, cells=found.parts, cell_offsets=cell_offsets)

    def _centred(self, scores: np.ndarray | float) -> np.ndarray | float:
        if self.is_present is None:
            return scores
        present = np.where(self.is_present, scores, 0.0)
        return present - present.sum(axis=-1, keepdims=True) / self.is_present.sum()

    @property
    def _constants(self) -> np.ndarray:
        return self.offsets + self.cell_offsets + (self.terms.offsets if self.terms else 0.0)

    def scores(self, device: Device, rows: Rows, batch: slice) -> np.ndarray:
        scores = np.tile(self._constants, (batch.stop - batch.start, 1))
        if self.units:
            cells = self.units.cells(device, rows, batch)
            scores += self._centred(sum(weights.scores(self.units, cells) for weights in self.cells))
        if self.terms:
            scores += self.terms.scores(rows, batch)
        return scores

    def pieces(self) -> list[Piece]:
        pieces = [input_piece(self.plan)]
        names = [f"weights{number}" for number in range(len(self.cells))]
        if self.units:
            pieces += [self.units.piece(), Piece("lookup.c", _LOOKUP_CODE_BYTES)]
            pieces += [weights.piece(self.units, name) for weights, name in zip(self.cells, names, strict=True)]
        if self.terms:
            pieces += self.terms.pieces()
        return [*pieces, self._main_piece(names)]

    def _main_piece(self, names: list[str]) -> Piece:
        labels = [printable(str(label)).encode() + b"\0" for label in self.plan.classes or ()]
        found = tables(offset=self._constants, name_start=np.cumsum([0, *map(len, labels[:-1])]))
        if self.is_present is not None:
            found |= tables(is_present=self.is_present)
        text = b"".join(labels)
        return Piece("classifier.c", _CODE_BYTES + len(text), found, {"program": self, "names": names, "text": text})
