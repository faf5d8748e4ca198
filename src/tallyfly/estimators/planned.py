"""How an estimator comes by its plan, and reads rows under it."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import numpy as np

from tallyfly.base import records
from tallyfly.devices import Cpu
from tallyfly.encoders.fly import FlyEncoder
from tallyfly.encoders.tuples import TupleEncoder
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.estimators.base import Estimator
from tallyfly.planning.hints import Hints
from tallyfly.planning.summary import SampleSummary, Summary
from tallyfly.plans.plan import Family, Plan
from tallyfly.plans.readout import Readout, chosen_readouts
from tallyfly.rows.blocks import Rows, in_encoder_order
from tallyfly.rows.column import Column
from tallyfly.rows.labels import Label, NamedLabels

LEAST_ROWS_TO_PLAN = 10
_FEW_ROWS_TO_PLAN = 50
_MAKE_A_PLAN = "give more rows, or use a plan from make_plan(estimator, bounds=...)"
READOUT_PARAMETERS = ("readout", "decay", "bleach")
_LOCAL_PARAMETERS = ("plan", "n_jobs", "device")  # no part of any file


class PlannedEstimator(Estimator):
    """A subclass supplies its family and how its parameters settle into an encoder and readouts."""

    family: ClassVar[Family]
    plan: Plan | None

    def _settle(
        self, params: dict[str, Any], summary: Summary, classes: Any, labels: np.ndarray | None, hints: Hints
    ) -> tuple[FlyEncoder | TupleEncoder, tuple[Readout, ...]]:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @classmethod
    @cache
    def _portable_names(cls) -> list[str]:
        """The parameters that files carry beside the encoder."""
        elsewhere = {*_LOCAL_PARAMETERS, *records.names_of(FlyEncoder), *records.names_of(TupleEncoder)}
        return [name for name in cls._defaults() if name not in elsewhere]

    def _settings(self) -> dict[str, Any]:
        return self._changed(*self._portable_names())

    def _make_plan(
        self, summary: Summary, source: Any, classes: tuple[Label, ...] | None, labels: np.ndarray | None, hints: Hints
    ) -> Plan:
        params = self._params()
        encoder, readouts = self._settle(params, summary, classes, labels, hints)
        settings = {name: value for name, value in self._settings().items() if name not in READOUT_PARAMETERS}
        return Plan(
            family=self.family,
            source=source,
            classes=classes,
            readouts=chosen_readouts(readouts, *(params.get(name, "auto") for name in READOUT_PARAMETERS)),
            settings=self._portable(settings, classes),
            label_column=summary.label_column if classes else None,
            columns=summary.columns,
            encoder=encoder,
            sized_for_epsilon=hints.epsilon,
        )

    def _portable(self, settings: dict[str, Any], classes: tuple[Label, ...] | None) -> dict[str, Any]:
        """The settings as JSON would give them back."""
        return records.parse(records.encode(settings))

    def _sample_summary(self, rows: Rows, device: Cpu, labels: np.ndarray | None = None) -> SampleSummary:
        seed = self._param("random_state")
        summary = SampleSummary(rows, seed if isinstance(seed, int) else 0, device.n_threads)
        if isinstance(labels, NamedLabels) and labels.name:
            summary.label_column = Column(labels.name, "label")
        return summary

    def _reads_by_position(self) -> bool:
        """Whether the caller's parameters refer to features by their order."""
        return bool(self._changed("image_shape", "mapping"))

    def _needs_sample(self) -> bool:
        """Whether the encoder takes anything but its width from the rows that it is planned on."""
        return True

    def _vet_sample(self, summary: Summary, what: str) -> None:
        n = summary.n_rows or 0
        if not self._needs_sample():
            return
        require(n >= LEAST_ROWS_TO_PLAN, f"a {what} of {n} row(s) is too small to make a plan from; {_MAKE_A_PLAN}")
        require(np.less(*summary.ranges).any(), f"the {what}'s rows are all alike, so no plan fits; {_MAKE_A_PLAN}")
        if n < _FEW_ROWS_TO_PLAN:
            message = f"the plan is fixed by a {what} of only {n} rows; for a better one, {_MAKE_A_PLAN}"
            warnings.warn(message, TallyflyWarning, stacklevel=5)

    def _given_plan(self) -> Plan | None:
        plan = self.plan
        if plan is None:
            return None
        require(isinstance(plan, Plan), f"plan must come from make_plan or load, not be a {type(plan).__name__}")
        require(
            plan.family == self.family, f"{type(self).__name__} cannot use a {plan.family} plan; see plan.estimator()"
        )
        for name, value in self._changed().items():
            if name in records.names_of(type(plan.encoder)) and not self._agrees(plan, name, value):
                raise InvalidValueError(
                    f"{name}={repr(value)[:80]} conflicts with the plan, which fixes it for every party; "
                    f"leave {name} at its default, or make a new plan"
                )
        return plan

    def _agrees(self, plan: Plan, name: str, value: Any) -> bool:
        settled = getattr(plan.encoder, name)
        unseeded = name == "random_state" and not isinstance(value, int)
        return unseeded or (value or None) == (settled or None)

    def _start(
        self, X: Any, device: Cpu, labels_for: Callable[[Rows], Any], classes_for: Callable[[Any], Any], more: bool
    ) -> tuple[Plan, Rows, Any]:
        """The plan for a fresh tally, with the rows and labels as read. `more` says that other batches will follow."""
        plan = self._given_plan()
        rows = self._rows(X, device, plan) if plan else device.rows(X)
        labels = labels_for(rows)
        if plan is None:
            summary, classes = self._sample_summary(rows, device, labels), classes_for(labels)
            if more:
                self._vet_sample(summary, "first batch")
            plan = self._make_plan(summary, "sample", classes, labels, Hints())
        return plan, rows, labels

    def _rows(self, X: Any, device: Cpu, plan: Plan) -> Rows:
        rows = device.rows(X, plan.columns)
        if rows.columns and not plan.columns:
            require(len(rows.columns) == rows.n_features, "this plan was made from arrays, so X must hold numbers")
            message = "the plan names no columns, so X's are taken in order; to match them by name, use a schema"
            warnings.warn(message, TallyflyWarning, stacklevel=5)
        return in_encoder_order(self._require_width(rows, plan.encoder.n_features), plan.columns)
