"""The three roles in a refinement. Every transport drives these, and nothing else."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Annotated

import numpy as np

from tallyfly.base import container
from tallyfly.base.records import Within
from tallyfly.devices.device import Device, LabelsOf
from tallyfly.errors import require
from tallyfly.model.refinement.weights import Weights
from tallyfly.rows.blocks import Rows
from tallyfly.sums import packing
from tallyfly.sums.round_payload import MOST_ROUNDS, RoundKind, RoundSums

MOST_LEVEL = 2**11  # of a weight in a request
KEPT_BYTES = 2**28  # a participant keeps this much of its rows between rounds, and works out the rest again
_LEAST_UNIT = 1e-12


@dataclass(frozen=True, kw_only=True)
class Asked:
    number: Annotated[int, Within(least=1, most=MOST_ROUNDS)]
    unit: Annotated[float, Within(least=0, most=1e6)]  # log-odds for each level
    holds_out: bool = False  # whether some rows only judge the weights, and give no slopes
    run: Annotated[str, Within(most=64)] = ""  # between machines, the digest of the model's file


@dataclass(frozen=True)
class Request:
    """Asks for the slopes of the log loss at these weights. They are whole numbers, so every sum is exact."""

    asked: Asked
    levels: np.ndarray  # [height, width] of the round's layout

    @classmethod
    def near(cls, weights: np.ndarray, number: int, holds_out: bool = False) -> "Request":
        unit = max(float(np.abs(weights).max(initial=0)) / MOST_LEVEL, _LEAST_UNIT)
        levels = np.rint(weights / np.float32(unit)).astype(np.int16)
        return cls(Asked(number=number, unit=unit, holds_out=holds_out), levels)

    def in_run(self, run: str) -> "Request":
        return replace(self, asked=replace(self.asked, run=run))

    def to_bytes(self) -> bytes:
        planes = packing.signed_to_planes(self.levels.astype(np.int64).ravel())
        return container.wrap("request", self.asked, container.pack({"levels": planes}))

    @classmethod
    def from_bytes(cls, data: bytes, kind: RoundKind) -> "Request":
        """Checked, so that no kernel reads out of bounds and no sum wraps."""
        opened = container.unwrap(data)
        asked = opened.header("request", Asked)
        shape = kind.layout.height, kind.layout.width
        size = shape[0] * shape[1]
        planes = container.array(container.unpack(opened.payload, 2 * size), "levels", np.uint8, None, size)
        levels = packing.signed_from_planes(planes)
        require(np.abs(levels).max(initial=0) <= MOST_LEVEL, "its weights are out of range")
        return cls(asked, levels.astype(np.int16).reshape(shape))


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Participant(ABC):
    """Some of a party's rows."""

    @abstractmethod
    def answer(self, request: Request) -> RoundSums: ...


class Solver(ABC):
    """The coordinator's side."""

    request: Request | None  # the next; None once it has finished

    @abstractmethod
    def step(self, sums: RoundSums) -> None:
        """Takes the sum of the answers to `request`."""

    @abstractmethod
    def weights(self) -> Weights:
        """Once it has finished."""

    @abstractmethod
    def to_bytes(self) -> bytes:
        """Its state. It holds sums of the answers."""

    @abstractmethod
    def restore(self, data: bytes) -> None: ...


class Problem(ABC):
    """What is to be fitted. Every side derives it alike from the one-file model."""

    kind: RoundKind
    row_bytes: int  # what a participant keeps of a row

    @abstractmethod
    def participant(self, device: Device, rows: Rows, labels_of: LabelsOf) -> Participant: ...

    @abstractmethod
    def solver(self, n_rounds: int) -> Solver: ...

    def solve(self, ask_all: Callable[[Request], RoundSums], n_rounds: int) -> Weights:
        solver = self.solver(n_rounds)
        while solver.request:
            solver.step(ask_all(solver.request))
        return solver.weights()

    def solve_here(self, participants: Sequence[Participant], n_rounds: int) -> Weights:
        return self.solve(lambda request: self.sum_of(participants, request), n_rounds)

    def sum_of(self, participants: Sequence[Participant], request: Request) -> RoundSums:
        if not participants:
            return self.kind.new_total().export()
        return reduce(RoundSums.plus, (each.answer(request) for each in participants))
