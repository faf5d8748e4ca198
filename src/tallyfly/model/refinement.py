"""Refinement: ridge regression on the cells, by conjugate gradients whose messages add up across parties.

With H the 0/1 matrix of rows × cells, it solves (HᵀH + λI) W = HᵀY for centred one-hot targets Y. The right side is
the tally. Each round broadcasts a direction D, and each party answers Hᵀ(H D) for its rows. D holds whole numbers,
so every sum is exact, and the weights are the same to the last bit however the rows are split.
These messages are not private.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tallyfly.base import limits, threads
from tallyfly.devices.device import Device, LabelsOf
from tallyfly.errors import InvalidValueError, require
from tallyfly.kernels.cpu import refine as kernels
from tallyfly.plans.plan import Plan
from tallyfly.plans.readout import prior_offsets
from tallyfly.rows.blocks import Rows
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.tally import Tally

RIDGE = 0.05  # λ, for each cell that a row counts in
_BATCH_BYTES = 2**27  # each batch pulls the tables through the cache once
_CACHE_BYTES = 2**28  # a party keeps this much of its rows' cells between rounds, and encodes the rest again
_LEAST_TASK = 2**17


class Support:
    """The cells that have a count, numbered from 1 in an order that every party derives alike from the tally."""

    def __init__(self, plan: Plan, tally: CountTable) -> None:
        plan.require_can_be_refined()
        if not isinstance(tally, Tally):
            raise InvalidValueError("a model with a private share in it cannot be refined: its counts are noisy")
        self.plan = plan
        self.tally = tally
        self.cells = tally.occupied()
        self.positions = np.zeros(tally.n_cells + 2, np.int32)  # a dict keeps the empty cells of a call that failed
        self.positions[self.cells + 1] = np.arange(1, len(self.cells) + 1)
        self.shape = len(self.cells) + 1, kernels.padded_width(plan.n_classes)

    @property
    def products(self) -> tuple[Callable[..., None], Callable[..., None]]:
        return kernels.products(min(self.shape[1], kernels.WIDEST))

    def table(self, values: np.ndarray, dtype: type) -> np.ndarray:
        """[cell, class] values, padded for the kernels."""
        table: np.ndarray = np.zeros(self.shape, dtype)
        table[1:, : self.plan.n_classes] = values
        return table

    def batches(self, rows: Rows, n_bytes: int) -> list[slice]:
        row_bytes = 4 * self.plan.circuit.n_slots + 16 * self.shape[1]
        return threads.even_spans(len(rows), 1, max(1, n_bytes // row_bytes), 1)

    def places(self, device: Device, rows: Rows, batch: slice) -> np.ndarray:
        """The positions of the rows' cells, [slot, row]."""
        cells = self.tally.cells_of(device.encode(self.plan.circuit, rows, batch), n_threads=device.n_threads)
        parts = threads.even_spans(len(cells), _LEAST_TASK // cells.shape[1], len(cells), device.n_threads)
        threads.run(lambda slots: kernels.locate(cells[slots], self.positions), parts, device.n_threads)
        return cells

    def gather(self, places: np.ndarray, table: np.ndarray, n_threads: int) -> np.ndarray:
        """H table."""
        out, gather = np.zeros((places.shape[1], self.shape[1]), table.dtype), self.products[0]
        parts = threads.even_spans(len(out), _LEAST_TASK // len(places), len(out), n_threads)
        threads.run(lambda span: gather(places, span.start, table, out[span]), parts, n_threads)
        return out


@dataclass(frozen=True)
class Weights:
    """A refined readout. It belongs to the tally as it stood, and must be dropped when that changes."""

    support: Support
    table: np.ndarray

    @property
    def values(self) -> np.ndarray:
        """[cell with a count, class]."""
        return self.table[1:, : self.support.plan.n_classes]

    @property
    def sharpness(self) -> float:
        """Log-odds for each unit of estimated share. More classes shrink the estimates more."""
        return 4 * math.log(self.support.plan.n_classes + 1)

    def offsets(self, prior: np.ndarray | None) -> np.ndarray:
        """The weights have learned the classes' sizes, so another prior takes their place."""
        class_rows = self.support.tally.class_rows
        return prior_offsets(class_rows, (class_rows if prior is None else prior) / np.maximum(class_rows, 1), 1)

    def respond(self, device: Device, rows: Rows, emit: Callable[[slice, np.ndarray], None]) -> None:
        """Emits each class's estimated share of the row, which may stray outside 0 to 1."""
        support, class_rows = self.support, self.support.tally.class_rows
        for batch in support.batches(rows, _BATCH_BYTES // 2):
            sums = support.gather(support.places(device, rows, batch), self.table, device.n_threads)
            emit(batch, sums[:, : len(class_rows)] + class_rows / max(class_rows.sum(), 1))


class Participant:
    """One party's side."""

    def __init__(self, support: Support, device: Device, rows: Rows, labels_of: LabelsOf) -> None:
        self._support, self._device, self._rows, self._labels_of = support, device, rows, labels_of
        self._cached: dict[int, np.ndarray] = {}

    def _each_batch(self) -> Iterator[tuple[slice, np.ndarray]]:
        for batch in self._support.batches(self._rows, _BATCH_BYTES):
            cells = self._cached.get(batch.start)
            if cells is None:
                cells = self._support.places(self._device, self._rows, batch)
                if 4 * batch.stop * len(cells) <= _CACHE_BYTES:
                    self._cached[batch.start] = cells
            yield batch, cells

    def _scatter(self, cells: np.ndarray, values: np.ndarray, total: np.ndarray) -> None:
        n_threads = self._support.plan.layout.memory.most_writers(self._device.n_threads)
        parts = threads.even_spans(len(cells), _LEAST_TASK // len(values), len(cells), n_threads)
        threads.run(lambda slots: self._support.products[1](cells[slots], values, total), parts, n_threads)

    def answer(self, direction: np.ndarray | None, total: np.ndarray) -> None:
        """Adds Hᵀ(H direction) to `total`. No direction is the roll call: its counts, with its classes' rows first."""
        if direction is not None:
            _require_message(direction, self._support, np.int32)
        for batch, cells in self._each_batch():
            if direction is None:
                values = (self._labels_of(batch)[:, None] == np.arange(total.shape[1])).astype(np.int32)
                total[0] += values.sum(axis=0)
            else:
                values = self._support.gather(cells, direction, self._device.n_threads)
            self._scatter(cells, values, total)


class Solver:
    """The coordinator's side."""

    def __init__(self, support: Support, n_threads: int = 1) -> None:
        tally, layout = support.tally, support.plan.layout
        limits.require_memory(32 * support.shape[0] * support.shape[1], "refinement", "use fewer cells or RAMs")
        self._support, self._n_threads, k = support, n_threads, layout.k
        self._ridge, n_rows = RIDGE * k, max(1, int(tally.class_rows.sum()))
        self._largest = min(2**31 // k, 2**63 // (k * n_rows)) - 1  # so that H D fits 32 bits, and Hᵀ H D 64
        require(self._largest >= 2**7, "there are too many rows and cells to refine exactly")
        self._parts = threads.spans(support.shape[0], max(1, 2**19 // support.shape[1]))  # whatever the threads

        counts = tally.table.take(support.cells, 0)
        totals = np.einsum("ij->i", counts, dtype=np.float64)
        self._scaling = np.append(0, 1 / (totals + self._ridge))
        self._residual = support.table(counts - totals[:, None] * (tally.class_rows / n_rows), np.float32)
        self._weights, self.direction = np.zeros(support.shape, np.float32), np.zeros(support.shape, np.int32)
        self._turn(np.ones(support.shape[1]), np.zeros(support.shape[1]))  # no entry of z starts beyond 1

    @property
    def weights(self) -> Weights:
        return Weights(self._support, self._weights.copy())

    def require_same_rows(self, roll_call: np.ndarray) -> None:
        """A silent party, or a stray row, would leave the two sides of the equation about different rows."""
        _require_message(roll_call, self._support, np.int64)
        tally, n = self._support.tally, self._support.plan.n_classes
        taking_part, counted = int(roll_call[0].sum()), int(tally.class_rows.sum())
        same = np.array_equal(roll_call[0, :n], tally.class_rows)
        require(
            same and np.array_equal(roll_call[1:, :n], tally.table.take(self._support.cells, 0)),
            f"the rows taking part ({taking_part:,}) are not the {counted:,} rows in the tally, or have other labels; "
            "every merged party must take part, with exactly the rows and labels that it counted",
        )

    def _each_part(self, task: Callable[[slice], np.ndarray]) -> np.ndarray:
        return np.array(threads.run(task, self._parts, self._n_threads))

    def step(self, product: np.ndarray) -> None:
        """Takes the sum of the parties' answers, and sets the next `direction`."""
        _require_message(product, self._support, np.int64)
        d, r, ridge = self.direction, self._residual, self._ridge
        curvature, slope = self._each_part(lambda s: kernels.measure(d[s], product[s], r[s], ridge)).sum(axis=0)
        curvature[curvature <= 0] = np.inf  # a class that is solved, or padding
        steps, w, scaling = slope / curvature, self._weights, self._scaling
        sums = self._each_part(lambda s: kernels.advance(d[s], product[s], r[s], w[s], scaling[s], ridge, steps))
        memory = -sums[:, 0].sum(axis=0) / curvature  # keeps the next direction conjugate to this one
        self._turn(sums[:, 1].max(axis=0) + np.abs(memory) * sums[:, 2].max(axis=0), memory)

    def _turn(self, bound: np.ndarray, memory: np.ndarray) -> None:
        unit = self._largest / np.where(bound > 1e-30, bound, np.inf)
        d, r, scaling = self.direction, self._residual, self._scaling
        self._each_part(lambda s: kernels.turn(d[s], r[s], scaling[s], unit, unit * memory))


def _require_message(message: np.ndarray, support: Support, dtype: type) -> None:
    fits = message.shape == support.shape and message.dtype == dtype and message.flags.c_contiguous
    require(fits, "a refinement message does not fit this model")


def solve(support: Support, ask_all: Callable[[np.ndarray | None], np.ndarray], rounds: int, n_threads: int) -> Weights:
    """The whole protocol. `ask_all(direction)` is the sum of every party's answer."""
    solver = Solver(support, n_threads)
    solver.require_same_rows(ask_all(None))
    for _ in range(rounds):
        solver.step(ask_all(solver.direction))
    return solver.weights


def refine_here(support: Support, parties: list[Participant], rounds: int, n_threads: int) -> Weights:
    total = np.empty(support.shape, np.int64)

    def ask_all(direction: np.ndarray | None) -> np.ndarray:
        total[:] = 0
        for party in parties:
            party.answer(direction, total)
        return total

    return solve(support, ask_all, rounds, n_threads)
