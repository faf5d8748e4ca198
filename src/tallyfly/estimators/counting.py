"""What every estimator that wraps a `Model` does: plan and count."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self, cast

import numpy as np

from tallyfly.base.docstrings import documented
from tallyfly.devices import open_device
from tallyfly.devices.device import Device
from tallyfly.estimators.base import Estimator
from tallyfly.estimators.holding import ModelHolder, Wrapped
from tallyfly.model.making import new_model
from tallyfly.model.model import Model
from tallyfly.planning.basis import Basis
from tallyfly.planning.planner import plan_from, require_agreement
from tallyfly.plans.families import FAMILIES, FamilyName
from tallyfly.plans.plan import Plan, require_plan
from tallyfly.plans.settings import Settings
from tallyfly.rows.arrays import is_frame
from tallyfly.rows.blocks import Rows
from tallyfly.rows.column import Columns
from tallyfly.sums.count_table import CountTable
from tallyfly.tables.inputs import rows_on, rows_under

# Under scikit-learn's metadata routing, these reach `fit` unless the caller says otherwise.
PEOPLE_ARE_ROUTED = {"groups": True, "rows_per_person": True}


class TallyEstimator(Estimator, ModelHolder[Wrapped]):
    """A subclass supplies its family and its parameters."""

    family: ClassVar[FamilyName]
    plan: Plan | None
    _frame_columns: Columns | None  # those that it was fitted on, if the plan names none

    @property
    def model_(self) -> Wrapped:
        """For tallyfly's own use. The plain model inside, with the parameters as they now stand."""
        self._require_fitted()
        self._model.settings = self._settings(FAMILIES[self.family].model_parameters)
        return self._model

    @property
    def tally_(self) -> CountTable:
        """For tallyfly's own use. Its counts by cell and class."""
        self._require_fitted()
        return self._model.tally

    def checked_settings(self) -> Settings:
        """For tallyfly's own use. Its parameters, checked by themselves and against its `plan`."""
        settings = self._settings(FAMILIES[self.family].defaults)
        if (plan := self.plan) is not None:
            require_plan(plan)
            require_agreement(settings, plan)
        return settings

    @documented(model="plain model")
    def wrapping(self, model: Model) -> Self:
        """For tallyfly's own use. A fitted copy around the model, with the model's settings."""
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
        self._repeats = None
        self._frame_columns = None if plan.columns else frame_columns
        self._remember_features(plan.encoder.n_features, plan.columns or frame_columns)

    def _model_and_rows(self, X: Any) -> tuple[Wrapped, Rows]:
        self._require_fitted()
        if self._frame_columns and is_frame(X):  # under a plan with no names, frames follow the one that was fitted
            model = self.model_
            return model, rows_on(model.device, X, self._frame_columns)
        return super()._model_and_rows(X)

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
