"""The Fly encoder's way with sparse rows: the same cells, for the cost of the wires that their entries touch."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from tallyfly.kernels.cpu.fly_sparse import sparse_winners
from tallyfly.kernels.cpu.lanewise import LANES

if TYPE_CHECKING:
    from tallyfly.encoders.fly import FlyEncoder


class SparseFly:
    def __init__(self, encoder: "FlyEncoder") -> None:
        self._encoder, spec = encoder, encoder.spec
        self._blank = encoder.features(np.zeros((1, spec.n_features)))
        is_alarmed = not np.array_equal(self._blank[0, spec.n_features :], encoder.constants)
        self.is_possible = spec.center != "rows" and not is_alarmed
        self._is_zero = not spec.alarm and not self._blank[0, : spec.n_features].any()
        self._n_readers = np.bincount(encoder.inputs.ravel(), minlength=encoder.n_columns)

    def is_quicker(self, block: Any) -> bool:
        """Than making these CSR rows dense. The costs are nanoseconds, roughly."""
        encoder, n_rows = self._encoder, block.shape[0]
        per_wire = 1 if self._is_zero else encoder.inputs.shape[1]
        cost = self._n_readers[block.indices].sum() * per_wire + n_rows * (encoder.n_cells // 4 + 20 * encoder.n_slots)
        return self.is_possible and cost < max(n_rows, LANES // 2) * encoder.cost

    @cached_property
    def _fan_out(self) -> tuple[np.ndarray, np.ndarray]:
        encoder = self._encoder
        columns, n_wires = (2 * encoder.inputs + encoder.subtracts()).ravel(), encoder.inputs.size
        wires = np.ones(n_wires, bool), columns, np.arange(0, n_wires + 1, encoder.inputs.shape[1], dtype=np.int32)
        by_column = scipy.sparse.csr_matrix(wires, (encoder.n_cells, 2 * encoder.n_columns)).tocsc()
        return by_column.indptr, by_column.indices

    @cached_property
    def _blank_sums(self) -> np.ndarray:
        return self._encoder.sums(self._blank).copy()

    def winners(self, block: Any) -> np.ndarray:
        """[row, k], of CSR rows in canonical form."""
        encoder, blank = self._encoder, (self._blank, self._blank_sums)
        out = np.empty((block.shape[0], encoder.n_slots), np.int32)
        entries = block.indptr.astype(np.int64), block.indices.astype(np.int32), block.data.astype(np.float64)
        scaling = encoder.centres, encoder.gains, encoder.reaches
        sparse_winners(entries, scaling, encoder.spec.alarm, blank, self._is_zero, self._fan_out, encoder.wiring, out)
        return out
