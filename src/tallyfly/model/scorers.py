"""How a classifier scores rows. A scorer holds, as plain fields, all that decides the scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tallyfly.devices.device import Device
from tallyfly.encoders.base import Circuit
from tallyfly.model.refinement import Weights
from tallyfly.plans.readout import Readout, Rule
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
        self.evidence(device, rows, lambda span, evidence: emit(span, evidence * self.sharpness + self.offsets))


@dataclass(frozen=True)
class VoteScorer(Scorer):
    """Each of a row's cells votes by its counts."""

    circuit: Circuit
    tally: CountTable
    readout: Readout
    rule: Rule

    @classmethod
    def of(cls, circuit: Circuit, tally: CountTable, readout: Readout, prior: np.ndarray | None) -> "VoteScorer":
        offsets = readout.offsets(tally, prior, circuit.depth)
        return cls(readout.sharpness, offsets, circuit, tally, readout, readout.rule(tally))

    def responses(self, device: Device, rows: Rows, emit: Emit) -> None:
        as_published = self.rule._replace(fall_back=False)
        device.respond(self.circuit, self.tally, rows, as_published, lambda span, votes, _: emit(span, votes))

    def evidence(self, device: Device, rows: Rows, emit: Emit) -> None:
        n_units = self.tally.layout.k // self.circuit.depth

        def emit_votes(span: slice, votes: np.ndarray, _: np.ndarray) -> None:
            emit(span, self.readout.evidence(votes, n_units))

        device.respond(self.circuit, self.tally, rows, self.rule, emit_votes)


@dataclass(frozen=True)
class WeightScorer(Scorer):
    """Each of a row's cells adds its refined weights."""

    weights: Weights

    @classmethod
    def of(cls, weights: Weights, prior: np.ndarray | None) -> "WeightScorer":
        return cls(weights.sharpness, weights.offsets(prior), weights)

    def responses(self, device: Device, rows: Rows, emit: Emit) -> None:
        self.weights.respond(device, rows, emit)

    def evidence(self, device: Device, rows: Rows, emit: Emit) -> None:
        self.weights.respond(device, rows, emit)


def softmax(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
