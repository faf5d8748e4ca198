"""FlyNN: a fly Bloom filter for each class."""

from typing import Any

from tallyfly.estimators.classifier import TallyClassifier
from tallyfly.plans.plan import Plan


class FlyNNClassifier(TallyClassifier):
    """Counts, for each class, the cells that win a sparse random projection of each row. See docs/reference.md.

    The published algorithm is `signed=False, center=None, scale=False, offset=0, readout="decay"`.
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
