"""Runs the CUDA kernels over chunks of rows. The tally stays on the host, so no copy of it can go stale."""

from typing import Any

import numpy as np
from numba import cuda

from tallyfly.base import threads
from tallyfly.devices.cpu import Cpu, Emit, LabelsOf, comparable, rankable_matrix, refuse_nan, require_rankable
from tallyfly.devices.cuda.arrays import DeviceRows, device_view, indices_like, upload
from tallyfly.devices.cuda.circuits import on_gpu
from tallyfly.devices.cuda.streams import Finish, Workspace, each_chunk, refusing_what_does_not_fit
from tallyfly.encoders.fly import FlyCircuit
from tallyfly.errors import require, require_at_most
from tallyfly.kernels.cuda import counts, select, votes
from tallyfly.kernels.cuda.columns import transpose
from tallyfly.plans.plan import Circuit
from tallyfly.plans.readout import Rule
from tallyfly.rows.blocks import Rows
from tallyfly.sums.tally import NOT_LEARNED, Tally

_SPARSE_BATCH = 4  # with this many counts in the tally for each cell of the batch, the cells are the cheaper copy


class Cuda(Cpu):
    """The host's threads only stage rows, and look after a dict memory's index."""

    def rows(self, X: Any, columns: Any = None) -> Rows:
        array = device_view(X, "X")
        return super().rows(X, columns) if array is None else DeviceRows(array)

    def labels(self, y: Any) -> Any:
        array = device_view(y, "y")
        if array is None:
            return y
        require(min(array.strides, default=0) >= 0, "y is a reversed view on the GPU; pass a copy of it")
        return array.copy_to_host()

    @refusing_what_does_not_fit()
    def winner_take_all(self, A: Any, k: int) -> Any:
        source = device_view(A, "A")
        if source is None:
            A = rankable_matrix(A, k)
            dtype, out = comparable(A[:0]).dtype, np.empty((A.shape[0], k), np.int64)
        else:
            require_rankable(tuple(source.shape), source.dtype, k)
            dtype, out = source.dtype, indices_like(A, (source.shape[0], k))
        n_rows, n_columns = (A if source is None else source).shape
        require_at_most(n_columns, select.MAX_COLUMNS, "the number of columns of A")
        target = device_view(out, "the result")

        def choose(workspace: Workspace, span: slice) -> Finish | None:
            if source is None:
                values, first = workspace.send_copy("rows", comparable(A[span])), 0
            else:
                values, first = source, span.start
            winners = _winners_for(workspace, span, k, np.int64, target)
            with workspace.watch(lambda row: refuse_nan(span.start + row)) as fault:
                select.winner_take_all(workspace.stream, values, first, workspace.borrow, fault, winners)
            return _deliver(workspace, winners, out[span]) if target is None else None

        copied = 0 if target is not None else max(n_columns * dtype.itemsize, 8 * k)
        each_chunk(n_rows, max(copied, select.winner_pools(dtype, k).lent_bytes), choose)
        return out

    def hash(self, circuit: FlyCircuit, rows: Rows) -> np.ndarray:
        out = np.empty((len(rows), circuit.n_slots), np.int32)
        self.hash_into(circuit, rows, out)
        return out

    @refusing_what_does_not_fit()
    def hash_into(self, circuit: FlyCircuit, rows: Rows, out: Any) -> None:
        """As `hash`, into a C-ordered int32 array that may be on the GPU."""
        fly, target = on_gpu(circuit), device_view(out, "the result")

        def choose(workspace: Workspace, span: slice) -> Finish | None:
            winners = _winners_for(workspace, span, circuit.n_slots, np.int32, target)
            fly.winners(workspace, self._columns(workspace, rows, span, None, finite=True), False, winners)
            return _deliver(workspace, winners, out[span]) if target is None else None

        each_chunk(len(rows), max(fly.row_bytes, 4 * circuit.n_slots), choose)

    def _columns(
        self, workspace: Workspace, rows: Rows, span: slice, features: np.ndarray | None, finite: bool = False
    ) -> Any:
        """columns[feature, row] on the GPU. Rows from the host bring only `features`; `finite` is as `finite_block`."""
        dtype, n_rows = np.float32 if finite else rows.dtype, span.stop - span.start

        def read(start: int, stop: int) -> np.ndarray:
            part = slice(span.start + start, span.start + stop)
            return rows.finite_block(part) if finite else rows.used_block(part, features)

        def stage(staged: np.ndarray) -> None:
            parts = threads.spans(n_rows, rows.block_height(features))
            threads.run(lambda part: np.copyto(staged[part], read(part.start, part.stop)), parts, self.n_threads)

        if isinstance(rows, DeviceRows):
            X, first = rows.array, span.start
        else:
            width = rows.n_features if features is None else len(features)
            X, first = workspace.send("rows", (n_rows, width), dtype, stage), 0
        columns = workspace.borrow("transposed", (X.shape[1], n_rows), dtype)
        with workspace.watch(lambda row: read(row, row + 1)) as fault:
            transpose(workspace.stream, X, first, not finite, fault, columns)
        return columns

    def _codes(self, workspace: Workspace, circuit: Circuit, rows: Rows, span: slice) -> Any:
        codes = workspace.borrow("codes", (circuit.n_slots, span.stop - span.start), np.int32)
        on_gpu(circuit).encode(workspace, self._columns(workspace, rows, span, circuit.used_features), codes)
        return codes

    @refusing_what_does_not_fit()
    def encode(self, circuit: Circuit, rows: Rows, batch: slice) -> np.ndarray:
        out = np.empty((circuit.n_slots, batch.stop - batch.start), np.int32)

        def fill(workspace: Workspace, span: slice) -> Finish:
            codes = self._codes(workspace, circuit, rows, slice(batch.start + span.start, batch.start + span.stop))
            return _deliver(workspace, codes, out[:, span])

        each_chunk(out.shape[1], _row_bytes(circuit, rows), fill)
        return out

    @refusing_what_does_not_fit()
    def count(self, circuit: Circuit, tally: Tally, rows: Rows, labels_of: LabelsOf, step: int) -> Tally:
        """Counts the rows apart, and adds them to a copy of the tally. A dict, or a small batch, is added by cell."""
        if tally.index or len(rows) * circuit.n_slots * _SPARSE_BATCH < tally.table.size:
            return super().count(circuit, tally, rows, labels_of, step)
        n_classes = tally.layout.n_classes
        found = cuda.device_array(tally.table.size, np.int32 if len(rows) < 2**31 else np.int64)
        owners = upload(np.full(circuit.n_slots, counts.ANY_CLASS) if circuit.owners is None else circuit.owners)
        class_rows = np.zeros(n_classes, np.int64)
        counts.clear(0, found)  # the other streams wait for the default one

        def add(workspace: Workspace, span: slice) -> None:
            labels = labels_of(span)
            class_rows[:] += np.bincount(labels, minlength=n_classes)
            cells, sent = self._codes(workspace, circuit, rows, span), workspace.send_copy("labels", labels)
            counts.add_counts(workspace.stream, cells, sent, owners, n_classes, found)

        each_chunk(len(rows), _row_bytes(circuit, rows), add)
        tally = tally.copy()
        with tally.changing(step * class_rows):
            table, change = tally.table, found.copy_to_host().reshape(tally.table.shape)
            require(step > 0 or bool((table >= change).all()), NOT_LEARNED)
            (np.add if step > 0 else np.subtract)(table, change, out=table)
        return tally

    @refusing_what_does_not_fit()
    def respond(self, circuit: Circuit, tally: Tally, rows: Rows, rule: Rule, emit: Emit) -> None:
        n_classes, terms = tally.layout.n_classes, upload(rule.terms)
        reading = circuit.depth, upload(tally.buffer), int(rule.most)

        def answer(workspace: Workspace, span: slice) -> Finish:
            cells = self._codes(workspace, circuit, rows, span)
            if tally.index:
                addresses = workspace.fetch("addresses", cells)
                workspace.wait()
                cells = workspace.send_copy("cells", tally.cells_of(addresses))
            out = workspace.borrow("votes", (span.stop - span.start, n_classes), np.float64)
            votes.sum_votes(workspace.stream, rule.kind, terms, cells, *reading, out)
            if rule.rising:
                votes.break_ties(workspace.stream, cells, *reading, rule.fall_back, out)
            fetched, on_demand = workspace.fetch("votes", out), _CopiedOnDemand(workspace, cells)
            return lambda: emit(span, fetched.copy(), on_demand)  # type: ignore[arg-type]

        each_chunk(len(rows), max(_row_bytes(circuit, rows), 8 * n_classes), answer)


class _CopiedOnDemand(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for a chunk's cells while `emit` runs. Few callers read more than their length."""

    def __init__(self, workspace: Workspace, cells: Any) -> None:
        self._workspace, self._cells = workspace, cells

    def __len__(self) -> int:
        return len(self._cells)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        fetched = self._workspace.fetch("cells", self._cells)
        self._workspace.wait()
        return np.array(fetched, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*(np.asarray(each) if each is self else each for each in inputs), **options)


def _row_bytes(circuit: Circuit, rows: Rows) -> int:
    return max(on_gpu(circuit).row_bytes, rows.n_features * rows.dtype.itemsize, 4 * circuit.n_slots)


def _winners_for(workspace: Workspace, span: slice, k: int, dtype: type, target: Any) -> Any:
    """Where a kernel writes a chunk's winners: in `target` itself, if there is one on the GPU."""
    return workspace.borrow("winners", (span.stop - span.start, k), dtype) if target is None else target[span]


def _deliver(workspace: Workspace, array: Any, out: np.ndarray) -> Finish:
    fetched = workspace.fetch("result", array)
    return lambda: np.copyto(out, fetched)
