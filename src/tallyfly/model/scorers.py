"""How a classifier scores rows. A scorer holds, as plain fields, all that decides the scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tallyfly.base.layouts import along_rows
from tallyfly.devices.device import Device
from tallyfly.encoders.base import Circuit
from tallyfly.kernels.cpu.votes import respond
from tallyfly.plans.readout import Readout
from tallyfly.plans.voting import Voting
from tallyfly.rows.blocks import Rows
from tallyfly.sums.count_table import CountTable

Emit = Callable[[slice, np.ndarray], None]  # a span of rows and its [row, class] values, from any thread


@dataclass(frozen=True)
class Scorer(ABC):
    """A class's score is sharpness × its evidence + its offset: a log-probability, up to a constant."""

    sharpness: float
    offsets: np.ndarray

    @abstractmethod
    def responses(self, device: Device, rows: Rows, emit: Emit) -> None:
        """Emits the raw votes."""

    @abstractmethod
    def evidence(self, device: Device, rows: Rows, emit: Emit) -> None: ...

    def scores(self, device: Device, rows: Rows, emit: Emit) -> None:
        def emit_scores(span: slice, evidence: np.ndarray) -> None:
            emit(span, along_rows(evidence) * self.sharpness + self.offsets)

        self.evidence(device, rows, emit_scores)


@dataclass(frozen=True)
class CellScorer(Scorer):
    """One that reads the tally's counts."""

    @abstractmethod
    def evidence_in(self, cells: np.ndarray, buffer: np.ndarray) -> np.ndarray:
        """Of cells[slot, row], from counts that are laid out as the tally's."""


@dataclass(frozen=True)
class VoteScorer(CellScorer):
    """Each of a row's cells votes by its counts."""

    circuit: Circuit
    tally: CountTable
    voting: Voting

    @classmethod
    def of(cls, circuit: Circuit, tally: CountTable, readout: Readout, prior: np.ndarray | None) -> "VoteScorer":
        voting = Voting.of(readout, tally, circuit.depth)
        return cls(readout.sharpness, voting.offsets(prior), circuit, tally, voting)

    def responses(self, device: Device, rows: Rows, emit: Emit) -> None:
        as_published = self.voting.rule._replace(fall_back=False)
        device.respond(self.circuit, self.tally, rows, as_published, lambda span, votes, _: emit(span, votes))

    def evidence(self, device: Device, rows: Rows, emit: Emit) -> None:
        def emit_votes(span: slice, votes: np.ndarray, _: np.ndarray) -> None:
            emit(span, self.voting.evidence(votes))

        device.respond(self.circuit, self.tally, rows, self.voting.rule, emit_votes)

    def evidence_in(self, cells: np.ndarray, buffer: np.ndarray) -> np.ndarray:
        cells = np.ascontiguousarray(cells)  # a GPU's are copied only now
        votes = np.empty((cells.shape[1], len(self.offsets)))
        respond(self.voting.rule, cells, self.circuit.depth, buffer, votes)
        return self.voting.evidence(votes)


@dataclass(frozen=True)
class FadingScorer(CellScorer):
    """The weighed mean of two readouts' scores, while a tally outgrows the sample that the first was tried on."""

    old: VoteScorer
    new: VoteScorer
    old_weight: float

    @classmethod
    def of(cls, old: VoteScorer, new: VoteScorer, old_weight: float) -> "FadingScorer":
        return cls(1.0, old_weight * old.offsets + (1 - old_weight) * new.offsets, old, new, old_weight)

    def responses(self, device: Device, rows: Rows, emit: Emit) -> None:
        self.new.responses(device, rows, emit)

    def evidence(self, device: Device, rows: Rows, emit: Emit) -> None:
        old = self.old
        new = self.new

        def emit_both(span: slice, votes: np.ndarray, cells: np.ndarray) -> None:
            emit(span, self._mean(old.evidence_in(*old.tally.for_votes(cells)), new.voting.evidence(votes)))

        device.respond(new.circuit, new.tally, rows, new.voting.rule, emit_both)

    def evidence_in(self, cells: np.ndarray, buffer: np.ndarray) -> np.ndarray:
        return self._mean(self.old.evidence_in(cells, buffer), self.new.evidence_in(cells, buffer))

    def _mean(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return self.old_weight * self.old.sharpness * old + (1 - self.old_weight) * self.new.sharpness * new


def softmax(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def log_softmax(scores: np.ndarray) -> np.ndarray:
    behind = scores - scores.max(axis=-1, keepdims=True)
    return behind - np.log(np.exp(behind).sum(axis=-1, keepdims=True))
