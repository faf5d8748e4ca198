"""Runs the CUDA kernels over chunks of rows. The tally stays on the host, so no copy of it can go stale."""

from typing import Any

import numpy as np
from numba import cuda

from tallyfly.base import threads
from tallyfly.devices import batching
from tallyfly.devices.cuda.arrays import DeviceRows, device_view, indices_like, upload
from tallyfly.devices.cuda.circuits import on_gpu
from tallyfly.devices.cuda.streams import Finish, Workspace, each_chunk, refusing_what_does_not_fit
from tallyfly.devices.device import EmitVotes, LabelsOf
from tallyfly.devices.ranking import comparable, rankable_matrix, refuse_nan, require_rankable
from tallyfly.encoders.base import Circuit
from tallyfly.encoders.fly import FlyCircuit
from tallyfly.errors import require, require_at_most
from tallyfly.kernels.cuda import counts, select, votes
from tallyfly.kernels.cuda.columns import transpose
from tallyfly.plans.readout import Rule
from tallyfly.rows.blocks import Rows
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.stripes import NOT_LEARNED

_SPARSE_BATCH = 4  # with this many counts in the tally for each cell of the batch, the cells are the cheaper copy


class Cuda:
    """The host's threads only stage rows, and look after a dict memory's index."""

    def __init__(self, n_jobs: int | None) -> None:
        self.n_threads = threads.thread_count(n_jobs)

    def resident_rows(self, X: Any) -> Rows | None:
        array = device_view(X, "X")
        return None if array is None else DeviceRows(array)

    def on_host(self, values: Any) -> Any:
        array = device_view(values, "y")
        if array is None:
            return values
        require(min(array.strides, default=0) >= 0, "y is a reversed view on the GPU; pass a copy of it")
        return array.copy_to_host()

    @refusing_what_does_not_fit()
    def winner_take_all(self, A: Any, k: int) -> Any:
        source = device_view(A, "A")
        if source is None:
            A = rankable_matrix(A, k)
            dtype = comparable(A[:0]).dtype
            out = np.empty((A.shape[0], k), np.int64)
        else:
            require_rankable(tuple(source.shape), source.dtype, k)
            dtype = source.dtype
            out = indices_like(A, (source.shape[0], k))
        n_rows, n_columns = (A if source is None else source).shape
        require_at_most(n_columns, select.MAX_COLUMNS, "the number of columns of A")
        target = device_view(out, "the result")

        def choose(workspace: Workspace, span: slice) -> Finish | None:
            if source is None:
                values = workspace.send_copy("rows", comparable(A[span]))
                first = 0
            else:
                values = source
                first = span.start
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
        fly = on_gpu(circuit)
        target = device_view(out, "the result")

        def choose(workspace: Workspace, span: slice) -> Finish | None:
            winners = _winners_for(workspace, span, circuit.n_slots, np.int32, target)
            fly.winners(workspace, self._columns(workspace, rows, span, None, finite=True), False, winners)
            return _deliver(workspace, winners, out[span]) if target is None else None

        each_chunk(len(rows), max(fly.row_bytes, 4 * circuit.n_slots), choose)

    def _columns(
        self, workspace: Workspace, rows: Rows, span: slice, features: np.ndarray | None, finite: bool = False
    ) -> Any:
        """columns[feature, row] on the GPU. Rows from the host bring only `features`; `finite` is as `finite_block`."""
        dtype = np.float32 if finite else rows.dtype
        n_rows = span.stop - span.start

        def read(start: int, stop: int) -> np.ndarray:
            part = slice(span.start + start, span.start + stop)
            return rows.finite_block(part) if finite else rows.used_block(part, features)

        def stage(staged: np.ndarray) -> None:
            parts = threads.spans(n_rows, rows.block_height(features))
            threads.run(lambda part: np.copyto(staged[part], read(part.start, part.stop)), parts, self.n_threads)

        if isinstance(rows, DeviceRows):
            X = rows.array
            first = span.start
        else:
            width = rows.n_features if features is None else len(features)
            X = workspace.send("rows", (n_rows, width), dtype, stage)
            first = 0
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
    def count(self, circuit: Circuit, tally: CountTable, rows: Rows, labels_of: LabelsOf, step: int) -> CountTable:
        """Counts the rows apart, and adds them to a copy of the tally. A dict, or a small batch, is added by cell."""
        if tally.grows or len(rows) * circuit.n_slots * _SPARSE_BATCH < tally.table.size:
            return batching.count_in_turn(self, circuit, tally, rows, labels_of, step)
        n_classes = tally.layout.n_classes
        found = cuda.device_array(tally.table.size, np.int32 if len(rows) < 2**31 else np.int64)
        slot_classes = upload(circuit.slot_classes)
        class_rows = np.zeros(n_classes, np.int64)
        counts.clear(0, found)  # the other streams wait for the default one

        def add(workspace: Workspace, span: slice) -> None:
            labels = labels_of(span)
            class_rows[:] += np.bincount(labels, minlength=n_classes)
            cells = self._codes(workspace, circuit, rows, span)
            sent = workspace.send_copy("labels", labels)
            counts.add_counts(workspace.stream, cells, sent, slot_classes, n_classes, found)

        each_chunk(len(rows), _row_bytes(circuit, rows), add)
        counted = found.copy_to_host().reshape(tally.table.shape)
        tally = tally.copy()

        def write(_: object) -> None:
            table = tally.table
            if step > 0:
                np.add(table, counted, out=table)
            else:
                require((table >= counted).all(), NOT_LEARNED)
                np.subtract(table, counted, out=table)

        tally.change(step * class_rows, write, undoable=False)
        return tally

    @refusing_what_does_not_fit()
    def respond(self, circuit: Circuit, tally: CountTable, rows: Rows, rule: Rule, emit: EmitVotes) -> None:
        n_classes = tally.layout.n_classes
        terms = upload(rule.terms)
        reading = circuit.depth, upload(tally.buffer), int(rule.most)

        def answer(workspace: Workspace, span: slice) -> Finish:
            cells = self._codes(workspace, circuit, rows, span)
            if tally.grows:
                addresses = workspace.fetch("addresses", cells)
                workspace.wait()
                cells = workspace.send_copy("cells", tally.cells_of(addresses))
            out = workspace.borrow("votes", (span.stop - span.start, n_classes), np.float64)
            votes.sum_votes(workspace.stream, rule.kind, terms, cells, *reading, out)
            if rule.rising:
                votes.break_ties(workspace.stream, cells, *reading, rule.fall_back, out)
            fetched = workspace.fetch("votes", out)
            on_demand = _CopiedOnDemand(workspace, cells)
            return lambda: emit(span, fetched.copy(), on_demand)  # type: ignore[arg-type]

        each_chunk(len(rows), max(_row_bytes(circuit, rows), 8 * n_classes), answer)


class _CopiedOnDemand(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for a chunk's cells while `emit` runs. Few callers read more than their length."""

    def __init__(self, workspace: Workspace, cells: Any) -> None:
        self._workspace = workspace
        self._cells = cells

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
