"""The cells that have weights, and products with the 0/1 matrix H of rows × those cells."""

import numpy as np

from tallyfly.base import threads
from tallyfly.devices.device import Device
from tallyfly.errors import InvalidValueError
from tallyfly.kernels.cpu import refine as kernels
from tallyfly.plans.plan import Plan
from tallyfly.rows.blocks import Rows
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.tally import Tally

_BATCH_BYTES = 2**26  # each batch pulls the tables through the cache once
_LEAST_TASK = 2**17
_MOST_ROWS_OF_A_TASK = 2048


class Support:
    """The cells that have a count, numbered from 1 in an order that every party derives alike from the tally."""

    def __init__(self, plan: Plan, tally: CountTable) -> None:
        plan.require_can_be_refined()
        if not isinstance(tally, Tally):
            raise InvalidValueError("a model with a private share in it cannot be refined: its counts are noisy")
        self.plan = plan
        self.tally = tally
        self.cells = tally.occupied()
        self._positions = np.zeros(tally.n_cells + 2, np.int32)  # a dict keeps the empty cells of a call that failed
        self._positions[self.cells + 1] = np.arange(1, len(self.cells) + 1)
        self.shape = len(self.cells) + 1, kernels.padded_width(plan.n_classes)

    def padded(self, values: np.ndarray, dtype: type) -> np.ndarray:
        """[cell, class] values as a table for the kernels."""
        table: np.ndarray = np.zeros(self.shape, dtype)
        self.unpadded(table)[:] = values
        return table

    def unpadded(self, table: np.ndarray) -> np.ndarray:
        return table[1:, : self.plan.n_classes]

    def batches(self, rows: Rows) -> list[slice]:
        row_bytes = 4 * self.plan.circuit.n_slots + 32 * self.shape[1]
        return threads.even_spans(len(rows), 1, max(1, _BATCH_BYTES // row_bytes), 1)

    def cells_of(self, device: Device, rows: Rows, batch: slice) -> np.ndarray:
        """[slot, row]."""
        return self.tally.cells_of(device.encode(self.plan.circuit, rows, batch), n_threads=device.n_threads)

    def locate(self, cells: np.ndarray) -> np.ndarray:
        """Turns cells into their places in a table, where they stand."""
        kernels.locate(cells, self._positions)
        return cells

    def gather(self, places: np.ndarray, table: np.ndarray, span: slice) -> np.ndarray:
        """H table, for a span of the rows: [row, class]."""
        out = np.zeros((span.stop - span.start, self.shape[1]), table.dtype)
        gather, _ = kernels.products(min(self.shape[1], kernels.WIDEST))
        gather(places, span.start, table, out)
        return out[:, : self.plan.n_classes]

    def scatter(self, places: np.ndarray, values: np.ndarray, table: np.ndarray, n_threads: int) -> None:
        """table += Hᵀ values."""
        _, scatter = kernels.products(min(self.shape[1], kernels.WIDEST))
        n_writers = self.plan.layout.memory.most_writers(n_threads)
        parts = threads.even_spans(len(places), _LEAST_TASK // len(values), len(places), n_writers)
        threads.run(lambda slots: scatter(places[slots], values, table), parts, n_writers)


def tasks_of(cells: np.ndarray, n_threads: int, most: int = _MOST_ROWS_OF_A_TASK) -> list[slice]:
    """Spans of a batch's rows, for threads."""
    n_slots, n_rows = cells.shape
    return threads.even_spans(n_rows, _LEAST_TASK // n_slots, most, n_threads)


def within(batch: slice, span: slice) -> slice:
    """A span of a batch, among all the rows."""
    return slice(batch.start + span.start, batch.start + span.stop)
