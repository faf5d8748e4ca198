"""The building blocks: winner-take-all, and FlyHash as a transformer."""

from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from tallyfly.base.docstrings import documented
from tallyfly.devices import open_device
from tallyfly.devices.device import Device
from tallyfly.encoders.fly import FlyCircuit
from tallyfly.estimators.base import Estimator
from tallyfly.planning.fly import hash_encoder
from tallyfly.plans.parameters import checked, seed_from
from tallyfly.tables.inputs import rows_on


@documented()
def winner_take_all(A: Any, k: int, *, n_jobs: int | None = None, device: str = "cpu") -> Any:
    """The columns of each row's k largest entries. There are exactly k: the lowest column wins a tie.

    Returns
    -------
    ndarray
        [row, k] column numbers, ascending.

    Examples
    --------
    >>> import tallyfly as tf
    >>> tf.winner_take_all([[1, 9, 5, 5]], 2).tolist()
    [[1, 2]]
    """
    return open_device(checked("device", device), checked("n_jobs", n_jobs)).winner_take_all(A, checked("k", k))


@documented()
class FlyHash(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A transformer to a sparse 0/1 code: the `n_active` largest entries of `components_ @ x`, in float32.

    By default there are 20 cells for each feature (256 to 32,768), 5% are active (at most 128), and each reads a tenth
    of the features.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> code = tf.FlyHash(n_cells=200, n_active=10).fit_transform(X)
    >>> code.shape, code.nnz
    ((150, 200), 1500)
    """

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

    @documented(y="ignored y")
    def fit(self, X: Any, y: Any = None) -> Self:
        """Draws the projection. Only the number of features matters.

        Returns
        -------
        self
            This estimator.
        """
        params = {name: checked(name, value) for name, value in self.get_params().items()}
        rows = rows_on(self._open_device(), X)
        rows.require_finite()
        self.circuit_ = FlyCircuit(hash_encoder(params, rows.n_features, seed_from(params["random_state"])))
        self._columns = rows.columns
        self._remember_features(rows.n_features, rows.columns)
        return self

    @property
    def components_(self) -> scipy.sparse.csr_matrix:
        """The projection, [cell, feature]."""
        self._require_fitted()
        return self.circuit_.matrix()

    @property
    def _n_features_out(self) -> int:
        return self.circuit_.n_cells

    @documented()
    def transform(self, X: Any) -> scipy.sparse.csr_matrix:
        """Codes the rows, which must be finite in float32.

        Returns
        -------
        csr_matrix
            [row, cell], with a 1 for each winner.
        """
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
