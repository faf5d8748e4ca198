"""The additive part alone."""

from typing import Any

from tallyfly.base.docstrings import documented
from tallyfly.estimators.classifier import TallyClassifier
from tallyfly.plans.plan import Plan


@documented()
class AdditiveClassifier(TallyClassifier):
    """A curve for each column, solved from moments that add up across parties. It has no cells.

    Attributes
    ----------
    plan_ : Plan
        The plan under which it counts. `plan_.additive.terms` holds its knots.
    classes_ : ndarray
        The classes, sorted.
    class_count_ : ndarray
        The rows of each class.
    feature_importances_ : ndarray
        How far each column usually moves the scores.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = tf.AdditiveClassifier().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.explain(X[:1]).shape
    (1, 6, 3)
    """

    family = "additive"

    def __init__(
        self,
        *,
        image_shape: tuple[int, ...] | None = None,
        signal_shape: tuple[int, int] | None = None,
        class_prior: Any = None,
        plan: Plan | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._store_parameters(locals())
