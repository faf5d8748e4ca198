"""FlyNN: a fly Bloom filter for each class."""

from typing import Any

from tallyfly.base.docstrings import documented
from tallyfly.estimators.classifier import TallyClassifier
from tallyfly.plans.plan import Plan


@documented()
class FlyNNClassifier(TallyClassifier):
    """Counts, for each class, the cells that win a sparse random projection of each row.

    The published algorithm is `signed=False, center=None, scale=False, offset=0, readout="decay"`.

    Attributes
    ----------
    plan_ : Plan
        The plan under which it counts. `plan_.encoder` and `plan_.readouts` hold what 'auto' became.
    classes_ : ndarray
        The classes, sorted.
    class_count_ : ndarray
        The rows of each class.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = tf.FlyNNClassifier().fit(X[::2], y[::2])
    >>> model.predict(X[[1, 51]]).tolist()
    [0, 1]
    """

    family = "fly"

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
        additive: bool | str = "auto",
        readout: str = "auto",
        decay: float | str = "auto",
        bleach: int | str = "auto",
        class_prior: Any = None,
        refine_rounds: int = 0,
        plan: Plan | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._store_parameters(locals())
