"""Runs the CPU kernels on threads, over blocks of rows small enough that memory does not grow with their number."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tallyfly.base import threads
from tallyfly.devices import batching
from tallyfly.devices.device import EmitVotes, LabelsOf
from tallyfly.devices.ranking import comparable, rankable_matrix, refuse_nan
from tallyfly.encoders.base import Circuit
from tallyfly.encoders.fly import FlyCircuit
from tallyfly.encoders.tuples import TupleCircuit
from tallyfly.kernels.cpu import decay_table, select, votes
from tallyfly.plans.readout import Rule
from tallyfly.rows.blocks import Rows
from tallyfly.rows.column_rows import ColumnRows
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.stripes import Stripes

TILE = 64  # spans of rows are multiples of the kernels' tiles
_LEAST_TASK = 200_000  # nanoseconds: less is not worth waking a thread for
_MOST_TASK = 50_000_000  # and more delays Ctrl-C
_LABELS_AT_ONCE = 2**17
_SCRATCH_BYTES = 2**26  # cells and votes, for all threads together


class Cpu:
    def __init__(self, n_jobs: int | None) -> None:
        self.n_threads = threads.thread_count(n_jobs)

    def resident_rows(self, X: Any) -> Rows | None:
        return None

    def on_host(self, values: Any) -> Any:
        return values

    def _each_span(self, task: Callable[[slice], None], n_rows: int, cost: int, most: int) -> None:
        """`cost` is a rough time for one row, in nanoseconds."""
        most = max(1, min(most, max(TILE, _MOST_TASK // cost)))
        tile = min(TILE, 1 << most.bit_length() - 1)
        parts = threads.even_spans(n_rows, _LEAST_TASK // cost, most, self.n_threads, tile)
        threads.run(task, parts, self.n_threads)

    def winner_take_all(self, A: Any, k: int) -> Any:
        A = rankable_matrix(A, k)
        out = np.empty((A.shape[0], k), np.int64)

        def choose(span: slice) -> None:
            if (row := select.winner_take_all(comparable(A[span]), out[span])) >= 0:
                refuse_nan(span.start + row)

        self._each_span(choose, len(out), A.shape[1] // 4 + 20 * k, max(1, 2**20 // A.shape[1]))
        return out

    def hash(self, circuit: FlyCircuit, rows: Rows) -> np.ndarray:
        out = np.empty((len(rows), circuit.n_slots), np.int32)

        def choose(span: slice) -> None:
            if rows.is_sparse and circuit.sparse.is_quicker(block := rows.sparse_block(span, finite=True)):
                out[span] = circuit.sparse.winners(block)
            elif rows.dtype == np.uint8 and circuit.takes_bytes(span.stop - span.start):
                circuit.winners(rows.block(span), out[span])
            else:
                circuit.winners(rows.finite_block(span), out[span])

        self._each_span(choose, len(rows), circuit.cost, max(32, 2**18 // rows.n_features))
        return out

    def encode(self, circuit: Circuit, rows: Rows, batch: slice) -> np.ndarray:
        codes = np.empty((circuit.n_slots, batch.stop - batch.start), np.int32)

        def fill(span: slice) -> None:
            _encode(circuit, rows, slice(batch.start + span.start, batch.start + span.stop), codes, span.start)

        self._each_span(fill, codes.shape[1], circuit.cost, rows.block_height(circuit.used_features))
        return codes

    def count(self, circuit: Circuit, tally: CountTable, rows: Rows, labels_of: LabelsOf, step: int) -> CountTable:
        """Each thread encodes and counts spans of its own, so none sleeps between the two."""
        if tally.grows:
            return batching.count_in_turn(self, circuit, tally, rows, labels_of, step)
        labels, class_rows = _all_labels(labels_of, len(rows), tally.layout.n_classes)
        undoable = len(rows) <= batching.batch_height(circuit)
        if not undoable and tally.class_rows.any():
            tally = tally.copy()
        span_bytes = min(batching.BATCH_BYTES, _SCRATCH_BYTES // self.n_threads)

        def write(stripes: Stripes) -> None:
            def add(span: slice) -> None:
                own = labels[span].astype(np.int32)
                stripes.count(circuit.own_cells(_codes(circuit, rows, span), own), own, step)

            self._each_span(add, len(rows), circuit.cost + circuit.n_slots, span_bytes // (4 * circuit.n_slots))

        tally.change(step * class_rows, write, self.n_threads, undoable)
        return tally

    def respond(self, circuit: Circuit, tally: CountTable, rows: Rows, rule: Rule, emit: EmitVotes) -> None:
        n_classes = tally.layout.n_classes
        tabulated = self._tabulated(circuit, tally, len(rows), rule)

        def answer(span: slice) -> None:
            cells = tally.cells_of(_codes(circuit, rows, span))
            out = np.empty((span.stop - span.start, n_classes))
            places, buffer = tally.for_votes(cells)
            if tabulated is None:
                votes.respond(rule, places, circuit.depth, buffer, out)
            else:
                decay_table.sum_tabulated(places, tabulated, out)
            emit(span, out, cells)

        n_vectors = -(-n_classes // 16)
        slot_bytes = 8 if tally.grows else 4
        row_bytes = slot_bytes * circuit.n_slots + 640 * n_vectors
        most = min(8192, _SCRATCH_BYTES // (self.n_threads * row_bytes))
        self._each_span(answer, len(rows), circuit.cost + 3 * circuit.n_slots * n_vectors, most)

    def _tabulated(self, circuit: Circuit, tally: CountTable, n_rows: int, rule: Rule) -> np.ndarray | None:
        """The vote of each count, where so many rows repay that."""
        n_classes = tally.layout.n_classes
        n_entries = tally.n_cells * n_classes
        if not decay_table.is_repaid(rule.kind, circuit.depth, n_classes, n_entries, n_rows * circuit.n_slots):
            return None
        _, buffer = tally.for_votes(np.empty((0, 0), np.int32))
        return decay_table.table_for(rule.terms, buffer, n_classes, rule.most, self.n_threads)


def _all_labels(labels_of: LabelsOf, n_rows: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Every row's class number, in the narrowest type, and each class's rows."""
    labels = np.empty(n_rows, np.min_scalar_type(n_classes))
    class_rows = np.zeros(n_classes, np.int64)
    for span in threads.spans(n_rows, _LABELS_AT_ONCE):
        labels[span] = numbers = labels_of(span)
        class_rows += np.bincount(numbers, minlength=n_classes)
    return labels, class_rows


def _codes(circuit: Circuit, rows: Rows, span: slice) -> np.ndarray:
    codes = np.empty((circuit.n_slots, span.stop - span.start), np.int32)
    for part in threads.pieces(span, rows.block_height(circuit.used_features)):
        _encode(circuit, rows, part, codes, part.start - span.start)
    return codes


def _encode(circuit: Circuit, rows: Rows, span: slice, codes: np.ndarray, first: int) -> None:
    """Writes one block's codes from codes[:, first] on."""
    if rows.is_sparse and isinstance(circuit, FlyCircuit):
        block = rows.sparse_block(span)
        if circuit.sparse.is_quicker(block):
            codes[:, first : first + block.shape[0]] = circuit.sparse.winners(block).T
            return
    if isinstance(rows, ColumnRows) and isinstance(circuit, TupleCircuit):
        circuit.encode_columns(rows.values, rows.layout, span, codes, first)
        return
    circuit.encode(rows.used_block(span, circuit.used_features), codes, first)
