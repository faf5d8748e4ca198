"""What every estimator that wraps a `Model` does: plan, count, share and save."""

from collections.abc import Iterable
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar, cast

import numpy as np

from tallyfly.base import files
from tallyfly.base.docstrings import documented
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
from tallyfly.sharing.key import Key
from tallyfly.sharing.ledger import Ledger
from tallyfly.sharing.release import Sender
from tallyfly.sharing.sealing.opening import AnyShare
from tallyfly.sums.count_table import CountTable
from tallyfly.tables.inputs import rows_on, rows_under

Wrapped = TypeVar("Wrapped", bound=Model)
# Under scikit-learn's metadata routing, these reach `fit` unless the caller says otherwise.
PEOPLE_ARE_ROUTED = {"groups": True, "rows_per_person": True}


class TallyEstimator(Estimator, Generic[Wrapped]):
    """A subclass supplies its family and its parameters."""

    family: ClassVar[FamilyName]
    plan: Plan | None
    _model: Wrapped
    _frame_columns: Columns | None  # those that it was fitted on, if the plan names none

    @property
    def model_(self) -> Wrapped:
        """For tallyfly's own use. The plain model inside, with the parameters as they now stand."""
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
        """For tallyfly's own use. Its counts by cell and class."""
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

    @documented()
    def novelty(self, X: Any) -> np.ndarray:
        """How new each row is: its cells' mean weight, in the nearest class.

        Returns
        -------
        ndarray
            From 0 (familiar) to 1 (never seen).
        """
        model, rows = self._model_and_rows(X)
        return model.novelty(rows)

    @documented()
    def share(
        self,
        party: str,
        epsilon: float | None,
        delta: float = 0.0,
        version: int = 0,
        *,
        ledger: Ledger | Literal[False] | None = None,
        budget: float | None = None,
        allow_noisy: bool = False,
        allow_outside: str | int | Iterable[str | int] = (),
        trust: Any = None,
        key: Key | files.Path | None = None,
        since: Any = None,
        only_new: bool = False,
        new_people: bool = False,
    ) -> AnyShare:
        """This party's counts, to send.

        A private release is recorded in the ledger. Asking for the same one again gives the same share, and any other
        needs a `budget`. A merged model cannot share. Under a plan with keyholders, the share is sealed.
        A column whose values are mostly outside the plan's bounds is refused, and nothing is spent.
        With `since` it is an update, which holds only the rows learned after that share.

        Returns
        -------
        Share or SealedShare
            Save it, and send the file.

        Examples
        --------
        >>> import tallyfly as tf
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> plan = tf.make_plan(tf.WiSARDClassifier(), bounds=([4, 2, 1, 0], [8, 5, 7, 3]), classes=[0, 1, 2])
        >>> plan.estimator().fit(X, y).share("north", epsilon=None).parties
        ('north',)
        """
        model = self.model_
        spending = {"ledger": ledger, "budget": budget, "allow_noisy": allow_noisy}
        sender = Sender.checked(
            party, epsilon, delta, version, trust=trust, key=key, allow_outside=allow_outside, **spending
        )
        return model.share(sender.following(since, only_new, new_people))

    def to_bytes(self) -> bytes:
        """The model's file, with its plan, for `tallyfly.load`."""
        return self.model_.to_bytes()

    @documented()
    def save(self, path: files.Path) -> None:
        """Writes the model, with its plan, for `tallyfly.load`. Unless it is private, only its owner can read it."""
        self.model_.save(path)

    def checked_settings(self) -> Settings:
        """For tallyfly's own use. Its parameters, checked by themselves and against its `plan`."""
        settings = self._settings(FAMILIES[self.family].defaults)
        if (plan := self.plan) is not None:
            require(isinstance(plan, Plan), f"plan must come from make_plan or load, not be a {type(plan).__name__}")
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
