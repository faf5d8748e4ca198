"""WiSARD, with DRASiW's counts."""

from typing import Any

import numpy as np

from tallyfly.base.docstrings import documented
from tallyfly.estimators.classifier import TallyClassifier
from tallyfly.plans.plan import Plan


@documented()
class WiSARDClassifier(TallyClassifier):
    """Counts, for each class, the addresses that tuples of a row's thermometer bits spell.

    The published algorithm is `n_rams=None, memory="dict", bleach="rising"`.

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
    >>> model = tf.WiSARDClassifier().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    family = "wisard"

    def __init__(
        self,
        tuple_size: int | str = "auto",
        resolution: int | str = "auto",
        *,
        thermometer: str | None = "distributive",
        n_rams: int | str | None = "auto",
        image_shape: tuple[int, ...] | None = None,
        signal_shape: tuple[int, int] | None = None,
        mapping: Any = None,
        ignore_zero: bool = False,
        memory: str = "table",
        width: int | str = "auto",
        depth: int | str = "auto",
        fpr: float | str = "auto",
        capacity: int | str = "auto",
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

    def mental_images(self) -> np.ndarray:
        """What each class has learned: for each feature, the mean part of its thermometer that the rows lit.

        A hashed table knows a third of each address, so its images are partial.

        Returns
        -------
        ndarray
            [class, *image_shape], or [class, feature].
        """
        return self.model_.mental_images()
