"""What every estimator that wraps a `Model` does: plan, count, share and save."""

from collections.abc import Iterable
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np

from tallyfly.base import files
from tallyfly.devices import open_device
from tallyfly.devices.device import Device
from tallyfly.errors import require
from tallyfly.estimators.base import Estimator
from tallyfly.model.making import new_model
from tallyfly.model.model import Model
from tallyfly.planning.basis import Basis
from tallyfly.planning.planner import plan_from, require_agreement
from tallyfly.plans.families import FAMILIES, FamilyName
from tallyfly.plans.plan import Plan
from tallyfly.plans.settings import Settings
from tallyfly.rows.arrays import is_frame
from tallyfly.rows.blocks import Rows
from tallyfly.rows.column import Columns
from tallyfly.sharing.contribution import Contribution
from tallyfly.sharing.ledger import Ledger
from tallyfly.sharing.release import Sender
from tallyfly.sharing.share import Share
from tallyfly.sums.count_table import CountTable
from tallyfly.tables.inputs import rows_on, rows_under

Wrapped = TypeVar("Wrapped", bound=Model)


class TallyEstimator(Estimator, Generic[Wrapped]):
    """A subclass supplies its family and its parameters."""

    family: ClassVar[FamilyName]
    plan: Plan | None
    _model: Wrapped
    _frame_columns: Columns | None  # those that it was fitted on, if the plan names none

    @property
    def model_(self) -> Wrapped:
        """The plain model inside, with this estimator's parameters as they now stand."""
        self._require_fitted()
        self._model.settings = self._settings(FAMILIES[self.family].model_parameters)
        return self._model

    @property
    def plan_(self) -> Plan:
        """The plan under which it counts."""
        self._require_fitted()
        return self._model.plan

    @property
    def tally_(self) -> CountTable:
        """Its counts by cell and class."""
        self._require_fitted()
        return self._model.tally

    @property
    def contributions_(self) -> tuple[Contribution, ...]:
        """The parties merged into it; empty for a party's own model."""
        self._require_fitted()
        return self._model.contributions

    @property
    def is_private_(self) -> bool:
        """Whether all that it holds came through private shares."""
        self._require_fitted()
        return self._model.is_private

    def novelty(self, X: Any) -> np.ndarray:
        """For each row, from 0 (familiar) to 1 (never seen): its cells' mean decay^count, in the nearest class."""
        model, rows = self._model_and_rows(X)
        return model.novelty(rows)

    def share(
        self,
        party: str,
        epsilon: float | None,
        delta: float = 0.0,
        version: int = 0,
        *,
        ledger: Ledger | None = None,
        budget: float | None = None,
    ) -> Share:
        """This party's counts, to send. `epsilon=None` sends them with no privacy; a higher `version` replaces.

        Asked again for the same private release, an unchanged model returns the same share. Any other spends
        epsilon again, which a `ledger` refuses unless the total `budget` allows it.
        """
        return self.model_.share(Sender.checked(party, epsilon, delta, version, ledger=ledger, budget=budget))

    def to_bytes(self) -> bytes:
        """The model's file, with its plan, for `tallyfly.load`."""
        return self.model_.to_bytes()

    def save(self, path: files.Path) -> None:
        """Writes the model, with its plan, for `tallyfly.load`."""
        self.model_.save(path)

    def checked_settings(self) -> Settings:
        """Its parameters, checked by themselves and against its `plan`, if it has one."""
        settings = self._settings(FAMILIES[self.family].defaults)
        if (plan := self.plan) is not None:
            require(isinstance(plan, Plan), f"plan must come from make_plan or load, not be a {type(plan).__name__}")
            require_agreement(settings, plan)
        return settings

    def wrapping(self, model: Model) -> Self:
        """A fitted estimator around the model, with the model's settings and otherwise this one's parameters."""
        fitted: Self = type(self)(**self.get_params(deep=False))
        fitted.set_params(**{name: model.settings[name] for name in model.settings.family.model_parameters})
        has_same_plan = getattr(self, "plan_", None) is model.plan
        fitted._set_model(model, self._frame_columns if has_same_plan else None)
        return fitted

    def _settings(self, names: Iterable[str]) -> Settings:
        return Settings(self.family).changed({name: getattr(self, name) for name in names})

    def _set_model(self, model: Model, frame_columns: Columns | None = None) -> None:
        """Nothing is set before this, so a failure leaves the estimator as it was."""
        plan = model.plan
        self._model = cast(Wrapped, model)
        self._frame_columns = None if plan.columns else frame_columns
        self._remember_features(plan.encoder.n_features, plan.columns or frame_columns)

    def _model_and_rows(self, X: Any) -> tuple[Wrapped, Rows]:
        model = self.model_
        if self._frame_columns and is_frame(X):  # under a plan with no names, frames follow the one that was fitted
            return model, rows_on(model.device, X, self._frame_columns)
        return model, rows_under(model.plan, model.device, X)

    def _first_rows(self, X: Any) -> tuple[Settings, Device, Rows]:
        settings = self.checked_settings()
        device = open_device(settings["device"], settings["n_jobs"])
        return settings, device, rows_under(self.plan, device, X) if self.plan else rows_on(device, X)

    def _empty_model(
        self, settings: Settings, rows: Rows, labels: np.ndarray | None, classes: Any, more_will_follow: bool
    ) -> Wrapped:
        """Under its `plan`, or else under one made from these rows."""
        plan = self.plan
        if plan is None:
            basis = Basis.of_sample(settings, rows, labels)
            if more_will_follow:
                basis.require_enough_rows(settings, "first batch")
            plan = plan_from(basis, settings, classes, for_a_stream=more_will_follow)
        return cast(Wrapped, new_model(plan, settings))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
