"""The building blocks: winner-take-all, and FlyHash as a transformer."""

from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from tallyfly.devices import open_device
from tallyfly.devices.device import Device
from tallyfly.encoders.fly import FlyCircuit
from tallyfly.estimators.base import Estimator
from tallyfly.planning.fly import hash_encoder
from tallyfly.plans.parameters import checked, seed_from
from tallyfly.tables.inputs import rows_on


def winner_take_all(A: Any, k: int, *, n_jobs: int | None = None, device: str = "cpu") -> Any:
    """The columns of each row's k largest entries, ascending. Exactly k: the lowest column wins a tie."""
    return open_device(checked("device", device), checked("n_jobs", n_jobs)).winner_take_all(A, checked("k", k))


class FlyHash(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A sparse 0/1 code: the `n_active` largest entries of M x, where M is `components_`. See docs/reference.md."""

    def __init__(
        self,
        n_cells: int | str = "auto",
        n_active: int | str = "auto",
        fan_in: int | str = "auto",
        *,
        signed: bool | str = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draws M. Only the number of features matters."""
        params = {name: checked(name, value) for name, value in self.get_params().items()}
        rows = rows_on(self._open_device(), X)
        rows.require_finite()
        self.circuit_ = FlyCircuit(hash_encoder(params, rows.n_features, seed_from(params["random_state"])))
        self._columns = rows.columns
        self._remember_features(rows.n_features, rows.columns)
        return self

    @property
    def components_(self) -> scipy.sparse.csr_matrix:
        self._require_fitted()
        return self.circuit_.matrix()

    @property
    def _n_features_out(self) -> int:
        return self.circuit_.n_cells

    def transform(self, X: Any) -> scipy.sparse.csr_matrix:
        self._require_fitted()
        device = self._open_device()
        rows = rows_on(device, X, self._columns)
        rows.require_width(self.circuit_.encoder.n_features, "FlyHash")
        winners = device.hash(self.circuit_, rows)
        starts = np.arange(0, winners.size + 1, winners.shape[1], dtype=np.int32 if winners.size < 2**31 else np.int64)
        entries = np.ones(winners.size, np.float32), winners.ravel(), starts
        code = scipy.sparse.csr_matrix(entries, (len(rows), self.circuit_.n_cells))
        code.has_canonical_format = True
        return code

    def _open_device(self) -> Device:
        return open_device(checked("device", self.device), checked("n_jobs", self.n_jobs))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
