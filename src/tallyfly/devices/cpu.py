"""Runs the CPU kernels on threads, over blocks of rows small enough that memory does not grow with their number."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import scipy.sparse

from tallyfly.base import threads
from tallyfly.encoders.fly import FlyCircuit
from tallyfly.errors import InvalidValueError
from tallyfly.kernels.cells import IGNORED
from tallyfly.kernels.cpu import select, votes
from tallyfly.plans.plan import Circuit
from tallyfly.plans.readout import Rule
from tallyfly.rows.blocks import Rows, read_only
from tallyfly.sums.stripes import Stripes
from tallyfly.sums.tally import Tally
from tallyfly.tables.inputs import as_rows

TILE = 64  # spans of rows are multiples of the kernels' tiles
_LEAST_TASK = 200_000  # nanoseconds: less is not worth waking a thread for
_MOST_TASK = 50_000_000  # and more delays Ctrl-C
_BATCH_BYTES = 2**24  # the cells that are counted together
_LABELS_AT_ONCE = 2**17
_SCRATCH_BYTES = 2**26  # cells and votes, for all threads together

LabelsOf = Callable[[slice], np.ndarray]
Emit = Callable[[slice, np.ndarray, np.ndarray], None]


class Cpu:
    def __init__(self, n_jobs: int | None) -> None:
        self.n_threads = threads.thread_count(n_jobs)

    def rows(self, X: Any, columns: Any = None) -> Rows:
        return as_rows(X, columns)

    def labels(self, y: Any) -> Any:
        """`y` as the host can read it."""
        return y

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
        """[row, k] winners of the raw rows, which must be finite in float32."""
        out = np.empty((len(rows), circuit.n_slots), np.int32)

        def choose(span: slice) -> None:
            if rows.is_sparse and circuit.sparse.is_quicker(block := rows.sparse_block(span, finite=True)):
                out[span] = circuit.sparse.winners(block)
            else:
                circuit.winners(rows.finite_block(span), out[span])

        self._each_span(choose, len(rows), circuit.cost, max(32, 2**18 // rows.n_features))
        return out

    def batches(self, circuit: Circuit, rows: Rows) -> list[slice]:
        """The spans to `encode` one after another."""
        most = min(_BATCH_BYTES // (4 * circuit.n_slots), 2**20)
        return threads.even_spans(len(rows), 1, max(most, 1), 1)

    def encode(self, circuit: Circuit, rows: Rows, batch: slice) -> np.ndarray:
        """[slot, row] codes."""
        codes = np.empty((circuit.n_slots, batch.stop - batch.start), np.int32)

        def fill(span: slice) -> None:
            _encode(circuit, rows, slice(batch.start + span.start, batch.start + span.stop), codes, span.start)

        self._each_span(fill, codes.shape[1], circuit.cost, rows.block_height(circuit.used_features))
        return codes

    def count(self, circuit: Circuit, tally: Tally, rows: Rows, labels_of: LabelsOf, step: int) -> Tally:
        """The tally with the rows added or subtracted: the same object, or a new one. A failure changes nothing."""
        batches = self.batches(circuit, rows)
        if len(batches) > 1:  # only one batch can be taken back
            tally = tally.copy() if tally.index or tally.class_rows.any() else tally
            if not tally.index:
                return self._count_side_by_side(circuit, tally, rows, labels_of, step)
        for batch in batches:
            labels = labels_of(batch)
            cells = tally.cells_of(self.encode(circuit, rows, batch), step > 0, self.n_threads)
            tally.count(_owned(circuit, cells, labels), labels, step, self.n_threads)
            del cells  # so that the next batch takes its memory, rather than fresh pages
        return tally

    def _count_side_by_side(self, circuit: Circuit, tally: Tally, rows: Rows, labels_of: LabelsOf, step: int) -> Tally:
        """Each thread encodes and counts spans of its own, so none sleeps between the two."""
        n_classes = tally.layout.n_classes
        labels, change = np.empty(len(rows), np.min_scalar_type(n_classes)), np.zeros(n_classes, np.int64)
        for span in threads.spans(len(rows), _LABELS_AT_ONCE):
            labels[span] = labels_of(span)
            change += np.bincount(labels[span], minlength=n_classes)

        def add(span: slice) -> None:
            own = labels[span].astype(np.int32)
            stripes.count(_owned(circuit, _codes(circuit, rows, span), own), own, step)

        with tally.changing(step * change):
            stripes, n_bytes = Stripes(tally, self.n_threads), min(_BATCH_BYTES, _SCRATCH_BYTES // self.n_threads)
            self._each_span(add, len(rows), circuit.cost + circuit.n_slots, n_bytes // (4 * circuit.n_slots))
        return tally

    def respond(self, circuit: Circuit, tally: Tally, rows: Rows, rule: Rule, emit: Emit) -> None:
        """Calls emit(span, votes[row, class], cells[slot, row]) for each span of rows, from any thread."""
        n_classes = tally.layout.n_classes

        def answer(span: slice) -> None:
            cells, out = tally.cells_of(_codes(circuit, rows, span)), np.empty((span.stop - span.start, n_classes))
            votes.respond(rule, cells, circuit.depth, tally.buffer, out)
            emit(span, out, cells)

        vectors = -(-n_classes // 16)
        row_bytes = (8 if tally.index else 4) * circuit.n_slots + 640 * vectors
        most = min(8192, _SCRATCH_BYTES // (self.n_threads * row_bytes))
        self._each_span(answer, len(rows), circuit.cost + 3 * circuit.n_slots * vectors, most)


def _owned(circuit: Circuit, cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Where each class has RAMs of its own, a row counts only in those."""
    if circuit.owners is not None:
        cells[circuit.owners[:, None] != labels] = IGNORED
    return cells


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
    circuit.encode(rows.used_block(span, circuit.used_features), codes, first)


def rankable_matrix(A: Any, k: int) -> Any:
    try:
        A = A.tocsr() if scipy.sparse.issparse(A) else np.asarray(A)
    except ValueError as error:
        raise InvalidValueError(f"A must be a matrix of real numbers: {error}") from None
    require_rankable(A.shape, A.dtype, k)
    return A


def require_rankable(shape: tuple[int, ...], dtype: np.dtype, k: int) -> None:
    if len(shape) != 2 or dtype.kind not in "biuf":
        raise InvalidValueError(f"A must be a matrix of real numbers, not an array of shape {shape} and type {dtype}")
    if k > shape[1]:
        raise InvalidValueError(f"k={k} is more than the {shape[1]} columns of A")


def refuse_nan(row: int) -> NoReturn:
    raise InvalidValueError(f"row {row} of A has a NaN, which cannot be ranked")


def comparable(A: Any) -> np.ndarray:
    """As float32, float64 or int64, with every comparison unchanged."""
    A = A.toarray() if scipy.sparse.issparse(A) else A
    if A.dtype.kind == "u" and A.dtype.itemsize == 8:
        A = (A ^ np.uint64(2**63)).view(np.int64)
    elif A.dtype.itemsize > 8:  # extended precision: rank by position among the distinct values
        A = np.where(np.isnan(A), np.nan, np.unique(A, return_inverse=True)[1].reshape(A.shape))
    narrow = A.dtype.itemsize <= (4 if A.dtype.kind == "f" else 2)
    return read_only(np.ascontiguousarray(A, np.float32 if narrow else np.float64 if A.dtype.kind == "f" else np.int64))
