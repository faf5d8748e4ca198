"""What refinement leaves in a model. Weights belong to the sums as they stood, and are dropped when those change."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np

from tallyfly.base import container, records
from tallyfly.base.records import Within
from tallyfly.errors import require
from tallyfly.model.refinement.support import Support
from tallyfly.plans.plan import Plan
from tallyfly.plans.settings import READOUT_PARAMETERS, Settings
from tallyfly.sums.count_table import CountTable

_START_PARAMETERS = ("additive", *READOUT_PARAMETERS)  # they decide the scores that the weights correct


@dataclass(frozen=True, kw_only=True)
class Outcome:
    start: dict[str, Any]  # the settings of the one-file model
    n_rounds: Annotated[int, Within(least=0)]  # that were used
    variance: float | None = None  # of the prior, for the sum of a row's weights
    gain: float | None = None  # in log loss, for each held-out row


def start_of(settings: Settings) -> dict[str, Any]:
    return settings.only(_START_PARAMETERS).for_file(None)


@dataclass(frozen=True)
class Weights:
    table: np.ndarray  # as scoring reads them

    @property
    def values(self) -> np.ndarray:
        """float32[cell or term, class]."""
        return self.table

    def settings_from(self, settings: Settings) -> Settings:
        """Those that the model scores by."""
        return settings

    def to_arrays(self) -> container.Arrays:
        return {"weights": self.values}


@dataclass(frozen=True)
class RidgeWeights(Weights):
    """In files of models that were refined by ridge regression. They take the place of the one-file scores."""

    support: Support

    @property
    def values(self) -> np.ndarray:
        return self.support.unpadded(self.table)


@dataclass(frozen=True)
class Corrections(Weights):
    """Log-odds that are added to the one-file scores. If the rounds never helped, all are 0."""

    array_name: ClassVar[str] = "corrections"
    outcome: Outcome

    @cached_property
    def helps(self) -> bool:
        return bool(self.values.any())

    def settings_from(self, settings: Settings) -> Settings:
        others = {name: value for name, value in settings.chosen.items() if name not in _START_PARAMETERS}
        return replace(settings, chosen=others).changed(self.outcome.start)

    def to_arrays(self) -> container.Arrays:
        return {self.array_name: self.values, "refinement": np.frombuffer(records.encode(self.outcome), np.uint8)}


@dataclass(frozen=True)
class CellCorrections(Corrections):
    support: Support

    @property
    def values(self) -> np.ndarray:
        return self.support.unpadded(self.table)


@dataclass(frozen=True)
class TermCorrections(Corrections):
    """From private rounds. The last row is the baseline's."""

    array_name = "term_corrections"


def weights_in(extras: container.Arrays, plan: Plan, tally: CountTable) -> Weights | None:
    """From a model's file."""
    if "weights" in extras:
        support = Support(plan, tally)
        return RidgeWeights(_table(extras, "weights", support), support)
    if "refinement" not in extras:
        return None
    outcome = records.decode(container.array(extras, "refinement", np.uint8, None).tobytes(), Outcome)
    start = Settings.from_file(plan.family, outcome.start)
    require(start_of(start) == outcome.start, "its refinement starts from settings that none can")
    if plan.additive and TermCorrections.array_name in extras:
        require(start.wants_blend, "its refinement is of an additive part that it does not use")
        return TermCorrections(
            _values(extras, TermCorrections.array_name, plan.additive.terms.n_terms + 1, plan), outcome
        )
    support = Support(plan, tally)
    return CellCorrections(_table(extras, CellCorrections.array_name, support), outcome, support)


def _table(extras: container.Arrays, name: str, support: Support) -> np.ndarray:
    return support.padded(_values(extras, name, len(support.cells), support.plan), np.float32)


def _values(extras: container.Arrays, name: str, height: int, plan: Plan) -> np.ndarray:
    values = container.array(extras, name, np.float32, height, plan.n_classes)
    require(-1e20 < values.min(initial=0) <= values.max(initial=0) < 1e20, "its weights are out of range")
    return values
