"""The additive part alone."""

from typing import Any

from tallyfly.estimators.classifier import TallyClassifier
from tallyfly.plans.plan import Plan


class AdditiveClassifier(TallyClassifier):
    """A curve for each column, solved from moments that add up across parties. See docs/additive.md."""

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
