"""WiSARD, with DRASiW's counts."""

from typing import Any

import numpy as np

from tallyfly.estimators.classifier import TallyClassifier
from tallyfly.plans.plan import Plan


class WiSARDClassifier(TallyClassifier):
    """Counts, for each class, the addresses that tuples of a row's thermometer bits spell. See docs/reference.md.

    The published algorithm is `n_rams=None, memory="dict", bleach="rising"`.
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

        The shape is (classes, *image_shape), or (classes, features).
        """
        return self.model_.mental_images()
