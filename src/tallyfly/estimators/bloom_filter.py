"""The fly Bloom filter: how new is this row?"""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from tallyfly.base.docstrings import documented
from tallyfly.estimators.base import NotFittedError
from tallyfly.estimators.counting import PEOPLE_ARE_ROUTED, TallyEstimator
from tallyfly.model.novelty_filter import NoveltyFilter
from tallyfly.plans.plan import Plan


@documented()
class FlyBloomFilter(OutlierMixin, TallyEstimator[NoveltyFilter]):
    """Tells how new a row is.

    Each cell has a weight that starts at 1, shrinks by `decay` when a row wins it, and otherwise grows by `recovery`,
    up to 1. A row's novelty is its cells' mean weight.

    Attributes
    ----------
    plan_ : Plan
        The plan under which it counts. `plan_.encoder` and `plan_.readouts` hold what 'auto' became.
    offset_ : float
        The threshold of `score_samples` below which a row is an outlier.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = tf.FlyBloomFilter().fit(X[y == 0])
    >>> model.predict(X[[0, 100]]).tolist()
    [1, -1]
    """

    family = "novelty"
    __metadata_request__fit = PEOPLE_ARE_ROUTED
    __metadata_request__partial_fit = PEOPLE_ARE_ROUTED

    def __init__(
        self,
        n_cells: int | str = "auto",
        n_active: int | str = "auto",
        fan_in: int | str = "auto",
        *,
        signed: bool | str = "auto",
        center: str | None = "columns",
        scale: bool | str = "auto",
        offset: float | str = "auto",
        decay: float | str = "auto",
        recovery: float = 0.0,
        contamination: float = 0.05,
        plan: Plan | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._store_parameters(locals())

    @documented(y="ignored y")
    def fit(self, X: Any, y: Any = None, *, groups: Any = None, rows_per_person: int | None = None) -> Self:
        """Learns the rows afresh, then calibrates on them.

        Returns
        -------
        self
            This estimator.
        """
        return self._fit_afresh(X, groups, rows_per_person, more_will_follow=False)

    @documented(y="ignored y")
    def partial_fit(self, X: Any, y: Any = None, *, groups: Any = None, rows_per_person: int | None = None) -> Self:
        """Adds rows. The first call also calibrates on them.

        Returns
        -------
        self
            This estimator.
        """
        if not hasattr(self, "plan_"):
            return self._fit_afresh(X, groups, rows_per_person, more_will_follow=True)
        model, rows = self._model_and_rows(X)
        model.learn(rows, None, model.device.on_host(groups), rows_per_person)
        self._note_people(X, groups)
        return self

    @documented()
    def observe(self, X: Any) -> np.ndarray:
        """Each row's novelty given every row before it; then the rows are learned.

        Returns
        -------
        ndarray
            From 0 (familiar) to 1 (never seen).
        """
        if hasattr(self, "plan_"):
            model, rows = self._model_and_rows(X)
            novelty = model.observe(rows)
        else:
            settings, _, rows = self._first_rows(X)
            model = self._empty_model(settings, rows, None, None, more_will_follow=True)
            novelty = model.observe(rows)
            self._set_model(model, rows.columns)
        self._note_people(X, None)
        return novelty

    @documented(y="ignored y")
    def forget(self, X: Any, y: Any = None) -> Self:
        """Takes out rows that were learned, as if they never had been.

        Returns
        -------
        self
            This estimator.
        """
        model, rows = self._model_and_rows(X)
        model.forget(rows)
        return self

    @documented()
    def calibrate(self, X: Any) -> Self:
        """Sets `predict`'s threshold so that it flags the `contamination` most novel of these ordinary rows.

        A merged filter needs this, as does one that has learned much since `fit`.

        Returns
        -------
        self
            This estimator.
        """
        model, rows = self._model_and_rows(X)
        model.calibrate(rows)
        return self

    @property
    def offset_(self) -> float:
        """The threshold of `score_samples` below which a row is an outlier."""
        return self._require_threshold()

    @documented()
    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the novelty, but a row with a count in every cell is scored with one count less.

        So learned rows and fresh ones meet the same threshold.

        Returns
        -------
        ndarray
            From -1 to 0; lower is more abnormal.
        """
        model, rows = self._model_and_rows(X)
        return model.scores(rows)

    @documented()
    def decision_function(self, X: Any) -> np.ndarray:
        """`score_samples` less the threshold.

        Returns
        -------
        ndarray
            Below 0 for an outlier.
        """
        self._require_threshold()
        model, rows = self._model_and_rows(X)
        return model.decisions(rows)

    @documented()
    def predict(self, X: Any) -> np.ndarray:
        """Tells outliers from ordinary rows.

        Returns
        -------
        ndarray
            -1 for an outlier, and 1 for an ordinary row.
        """
        self._require_threshold()
        model, rows = self._model_and_rows(X)
        return model.predict(rows)

    def _require_threshold(self) -> float:
        self._require_fitted()
        if self._model.threshold is None:
            raise NotFittedError("this filter has no threshold yet; call calibrate(X) with some ordinary rows first")
        return self._model.threshold

    def _fit_afresh(self, X: Any, groups: Any, rows_per_person: int | None, more_will_follow: bool) -> Self:
        settings, device, rows = self._first_rows(X)
        model = self._empty_model(settings, rows, None, None, more_will_follow)
        self._set_model(model.fit(rows, None, device.on_host(groups), rows_per_person), rows.columns)
        self._note_people(X, groups)
        return self
