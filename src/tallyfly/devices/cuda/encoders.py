"""An encoder's arrays on the GPU, and the kernels that it runs on columns[feature, row]."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tallyfly.devices.cuda.arrays import current_gpu, upload
from tallyfly.devices.cuda.streams import Workspace
from tallyfly.encoders.fly import FlyEncoder
from tallyfly.encoders.tuples import TupleEncoder
from tallyfly.kernels.cuda import fly
from tallyfly.kernels.cuda.columns import standardise
from tallyfly.kernels.cuda.tuples import tuple_codes
from tallyfly.plan import Encoder


class FlyOnGpu:
    def __init__(self, encoder: FlyEncoder) -> None:
        self._spec, self._n_columns, self._narrowed = encoder.spec, encoder.n_columns, encoder.narrowed
        self._placement = fly.placement_for(encoder.n_columns, encoder.n_slots)
        self._wiring = upload(fly.pack_wiring(encoder.inputs, self._placement)), upload(encoder.n_added)
        self._scaling = upload(np.column_stack([encoder.centres, encoder.gains, encoder.reaches]))
        self._constants, self._alarm = upload(encoder.constants), encoder.spec.alarm
        self.row_bytes = max(4 * encoder.n_columns, self._placement.pools.lent_bytes)

    def winners(self, workspace: Workspace, features: Any, by_slot: bool, out: Any) -> None:
        n_cells, placement = self._spec.n_cells, self._placement
        fly.fly_winners(workspace.stream, features, *self._wiring, n_cells, placement, workspace.borrow, by_slot, out)

    def encode(self, workspace: Workspace, columns: Any, out: Any) -> None:
        if self._narrowed and len(columns) < self._spec.n_features:  # only the used features are sent from the host
            return on_gpu(self._narrowed).encode(workspace, columns, out)
        n_rows, by_row = columns.shape[1], self._spec.center == "rows"
        features = workspace.borrow("features", (self._n_columns, n_rows), np.float32)
        means = workspace.borrow("means", (n_rows,), np.float64)
        standardise(workspace.stream, columns, self._scaling, by_row, means, self._constants, self._alarm, features)
        self.winners(workspace, features, True, out)


class TuplesOnGpu:
    row_bytes = 0

    def __init__(self, encoder: TupleEncoder) -> None:
        spec, used = encoder.spec, encoder.used_features
        columns = np.asarray(encoder.columns)
        originals = columns if used is None else used[columns].astype(np.uint32)
        self._columns = {spec.n_features: upload(originals)}  # by the number of features that the rows come with
        if used is not None:  # only these are sent from the host
            self._columns[len(used)] = upload(columns)
        kinds = map(np.dtype, (np.uint8, np.float32, np.float64))
        self._thresholds = {dtype: upload(encoder.thresholds_for(dtype)) for dtype in kinds}
        salts, depth = upload(encoder.salts.ravel()), encoder.salts.shape[1]
        self._memory = salts, depth, spec.width or 1, encoder.kept, spec.ignore_zero

    def encode(self, workspace: Workspace, columns: Any, out: Any) -> None:
        wiring = self._columns[len(columns)], self._thresholds[columns.dtype]
        tuple_codes(workspace.stream, columns, *wiring, *self._memory, out)


# An encoder never changes, so its copy lasts as long as it does. Held apart, the copy is in no pickle or file.
_copies: WeakKeyDictionary[Encoder, dict[int, Any]] = WeakKeyDictionary()


def on_gpu(encoder: Encoder) -> Any:
    copies, gpu = _copies.setdefault(encoder, {}), current_gpu()
    if gpu not in copies:
        copies[gpu] = FlyOnGpu(encoder) if isinstance(encoder, FlyEncoder) else TuplesOnGpu(encoder)
    return copies[gpu]
