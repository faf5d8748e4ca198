"""A circuit's arrays on the GPU, and the kernels that it runs on columns[feature, row]."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tallyfly.devices.cuda.arrays import current_gpu, upload
from tallyfly.devices.cuda.streams import Workspace
from tallyfly.encoders.base import Circuit
from tallyfly.encoders.fly import FlyCircuit
from tallyfly.encoders.ladders import rounded_down
from tallyfly.encoders.tuples import TupleCircuit
from tallyfly.kernels.cuda import fly
from tallyfly.kernels.cuda.columns import standardise
from tallyfly.kernels.cuda.tuples import tuple_codes


class FlyOnGpu:
    def __init__(self, circuit: FlyCircuit) -> None:
        self._encoder = circuit.encoder
        self._n_columns = circuit.n_columns
        self._narrowed = circuit.narrowed
        self._placement = fly.placement_for(circuit.n_columns, circuit.n_slots)
        wiring = fly.pack_wiring(circuit.inputs, self._placement), circuit.n_added, circuit.ends
        self._wiring = tuple(map(upload, wiring))
        self._scaling = upload(np.column_stack([circuit.centres, circuit.gains, circuit.reaches]))
        self._constants = upload(circuit.constants)
        self._alarm = circuit.encoder.alarm
        self.row_bytes = max(4 * circuit.n_columns, self._placement.pools.lent_bytes)

    def winners(self, workspace: Workspace, features: Any, by_slot: bool, out: Any) -> None:
        n_clusters = self._encoder.n_clusters
        placement = self._placement
        fly.fly_winners(workspace.stream, features, self._wiring, n_clusters, placement, workspace.borrow, by_slot, out)

    def encode(self, workspace: Workspace, columns: Any, out: Any) -> None:
        if self._narrowed and len(columns) < self._encoder.n_features:  # only the used features are sent from the host
            return on_gpu(self._narrowed).encode(workspace, columns, out)
        n_rows = columns.shape[1]
        by_row = self._encoder.center == "rows"
        features = workspace.borrow("features", (self._n_columns, n_rows), np.float32)
        means = workspace.borrow("means", (n_rows,), np.float64)
        standardise(workspace.stream, columns, self._scaling, by_row, means, self._constants, self._alarm, features)
        self.winners(workspace, features, True, out)


class TuplesOnGpu:
    row_bytes = 0

    def __init__(self, circuit: TupleCircuit) -> None:
        encoder = circuit.encoder
        used = circuit.used_features
        columns = np.asarray(circuit.columns)
        originals = columns if used is None else used[columns].astype(np.uint32)
        self._columns = {encoder.n_features: upload(originals)}  # by the number of features that the rows come with
        if used is not None:  # only these are sent from the host
            self._columns[len(used)] = upload(columns)
        kinds = map(np.dtype, (np.uint8, np.float32, np.float64))
        self._thresholds = {dtype: upload(rounded_down(circuit.thresholds, dtype)) for dtype in kinds}
        self._if_missing = upload(circuit.if_missing)
        salts = upload(circuit.salts.ravel())
        depth = circuit.salts.shape[1]
        self._memory = salts, depth, encoder.width or 1, circuit.kept, encoder.ignore_zero

    def encode(self, workspace: Workspace, columns: Any, out: Any) -> None:
        wiring = self._columns[len(columns)], self._thresholds[columns.dtype], self._if_missing
        tuple_codes(workspace.stream, columns, *wiring, *self._memory, out)


_ON_GPU: dict[type[Circuit], Any] = {FlyCircuit: FlyOnGpu, TupleCircuit: TuplesOnGpu}

# A circuit never changes, so its copy lasts as long as it does. Held apart, the copy is in no pickle or file.
_copies: WeakKeyDictionary[Circuit, dict[int, Any]] = WeakKeyDictionary()


def on_gpu(circuit: Circuit) -> Any:
    copies = _copies.setdefault(circuit, {})
    gpu = current_gpu()
    if gpu not in copies:
        copies[gpu] = _ON_GPU[type(circuit)](circuit)
    return copies[gpu]
