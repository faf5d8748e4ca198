"""What every estimator that keeps a tally does: plan, count, share and save."""

import inspect
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import sklearn.exceptions
from sklearn.base import BaseEstimator

from tallyfly import model_file, parameters
from tallyfly.devices import Cpu, open_device
from tallyfly.encoders.fly import FlySpec
from tallyfly.encoders.spec import require
from tallyfly.encoders.tuples import TupleSpec
from tallyfly.errors import InvalidValueError, TallyflyError, TallyflyWarning
from tallyfly.io import files
from tallyfly.kernels.cells import IGNORED
from tallyfly.labels import Label, class_numbers
from tallyfly.plan import Family, Plan
from tallyfly.planning.hints import Hints
from tallyfly.planning.summary import SampleSummary, Summary
from tallyfly.readout import Readout, chosen_readouts
from tallyfly.rows import Rows
from tallyfly.share import Contribution, Share
from tallyfly.tally import Tally

LEAST_ROWS_TO_PLAN = 10
_FEW_ROWS_TO_PLAN = 50
_MAKE_A_PLAN = "give more rows, or use a plan from make_plan(estimator, bounds=...)"
_READOUT_PARAMETERS = ("readout", "decay", "bleach")
_LOCAL_PARAMETERS = ("plan", "n_jobs", "device")  # no part of any file


class NotFittedError(TallyflyError, sklearn.exceptions.NotFittedError):
    pass


class Estimator(BaseEstimator):
    """Checked parameters, a device, and rows of the width that was fitted."""

    n_jobs: int | None
    device: str
    n_features_in_: int

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Stores `__init__`'s arguments untouched, as scikit-learn requires."""
        vars(self).update({name: value for name, value in arguments.items() if name != "self"})

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()}

    def _changed(self, *names: str) -> dict[str, Any]:
        """Those of the named parameters (or of all) that differ from their defaults, checked."""
        defaults = self._defaults()
        given = {name: getattr(self, name) for name in names or defaults if name != "plan" and name in defaults}
        checked = {name: parameters.checked(name, x) for name, x in given.items() if x is not defaults[name]}
        return {name: value for name, value in checked.items() if value != defaults[name]}

    def _params(self, *names: str) -> dict[str, Any]:
        return self._defaults() | self._changed(*names)

    def _open_device(self) -> Cpu:
        params = self._params("device", "n_jobs")
        return open_device(params["device"], params["n_jobs"])

    def _require_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _require_width(self, rows: Rows, n_features: int) -> Rows:
        if rows.n_features != n_features:
            raise InvalidValueError(
                f"X has {rows.n_features} features, but {type(self).__name__} is expecting {n_features} features "
                "as input"
            )
        return rows

    def _remember_features(self, n_features: int, names: tuple[str, ...] | None) -> None:
        self.n_features_in_ = n_features
        vars(self).pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class TallyEstimator(Estimator):
    """A subclass supplies its family and how its parameters settle into an encoder and readouts."""

    family: ClassVar[Family]
    plan: Plan | None
    plan_: Plan
    tally_: Tally
    contributions_: tuple[Contribution, ...]  # the parties merged in; empty for a purely local model

    def _settle(
        self, params: dict[str, Any], summary: Summary, classes: Any, labels: np.ndarray | None, hints: Hints
    ) -> tuple[FlySpec | TupleSpec, tuple[Readout, ...]]:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    # Planning

    @classmethod
    def _portable_names(cls) -> list[str]:
        """The parameters that files carry beside the encoder."""
        elsewhere = {*_LOCAL_PARAMETERS, *FlySpec.__struct_fields__, *TupleSpec.__struct_fields__}
        return [name for name in cls._defaults() if name not in elsewhere]

    def _settings(self) -> dict[str, Any]:
        return self._changed(*self._portable_names())

    def _make_plan(
        self, summary: Summary, source: Any, classes: tuple[Label, ...] | None, labels: np.ndarray | None, hints: Hints
    ) -> Plan:
        params = self._params()
        encoder, readouts = self._settle(params, summary, classes, labels, hints)
        settings = {name: value for name, value in self._settings().items() if name not in _READOUT_PARAMETERS}
        return Plan(
            family=self.family,
            source=source,
            classes=classes,
            readouts=chosen_readouts(readouts, *(params.get(name, "auto") for name in _READOUT_PARAMETERS)),
            settings=self._portable(settings, classes),
            columns=summary.names,
            encoder=encoder,
        )

    def _portable(self, settings: dict[str, Any], classes: tuple[Label, ...] | None) -> dict[str, Any]:
        """The settings as JSON would give them back."""
        return msgspec.json.decode(msgspec.json.encode(settings))

    def _sample_summary(self, rows: Rows, device: Cpu) -> SampleSummary:
        seed = self._params("random_state")["random_state"]
        return SampleSummary(rows, seed if isinstance(seed, int) else 0, device.n_threads)

    def _needs_sample(self) -> bool:
        """Whether the encoder takes anything but its width from the rows that it is planned on."""
        return True

    def _vet_sample(self, summary: SampleSummary, what: str) -> None:
        n = len(summary.rows)
        if not self._needs_sample():
            return
        require(n >= LEAST_ROWS_TO_PLAN, f"a {what} of {n} row(s) is too small to make a plan from; {_MAKE_A_PLAN}")
        require(np.less(*summary.ranges).any(), f"the {what}'s rows are all alike, so no plan fits; {_MAKE_A_PLAN}")
        if n < _FEW_ROWS_TO_PLAN:
            message = f"the plan is fixed by a {what} of only {n} rows; for a better one, {_MAKE_A_PLAN}"
            warnings.warn(message, TallyflyWarning, stacklevel=5)

    def _given_plan(self) -> Plan | None:
        plan, changed = self.plan, self._changed()
        if plan is None:
            return None
        require(isinstance(plan, Plan), f"plan must come from make_plan or load, not be a {type(plan).__name__}")
        require(
            plan.family == self.family, f"{type(self).__name__} cannot use a {plan.family} plan; see plan.estimator()"
        )
        for name, value in changed.items():
            if name in plan.encoder.__struct_fields__ and not self._agrees(plan, name, value):
                raise InvalidValueError(
                    f"{name}={repr(value)[:80]} conflicts with the plan, which fixes it for every party; "
                    f"leave {name} at its default, or make a new plan"
                )
        return plan

    def _agrees(self, plan: Plan, name: str, value: Any) -> bool:
        settled = getattr(plan.encoder, name)
        unseeded = name == "random_state" and not isinstance(value, int)
        return unseeded or (value or None) == (settled or None)

    # Counting

    def _start(
        self, X: Any, device: Cpu, labels_for: Callable[[Rows], Any], classes_for: Callable[[Any], Any], more: bool
    ) -> tuple[Plan, Rows, Any]:
        """The plan for a fresh tally, with the rows and labels as read. `more` says that other batches will follow."""
        plan = self._given_plan()
        rows = self._rows(X, device, plan) if plan else device.rows(X)
        labels = labels_for(rows)
        if plan is None:
            summary, classes = self._sample_summary(rows, device), classes_for(labels)
            if more:
                self._vet_sample(summary, "first batch")
            plan = self._make_plan(summary, "sample", classes, labels, Hints(len(rows)))
        return plan, rows, labels

    def _rows(self, X: Any, device: Cpu, plan: Plan) -> Rows:
        return self._require_width(device.rows(X, plan.columns), plan.encoder.n_features)

    def _fitted_rows(self, X: Any) -> tuple[Cpu, Rows]:
        self._require_fitted()
        device = self._open_device()
        return device, self._rows(X, device, self.plan_)

    @staticmethod
    def _count(device: Cpu, plan: Plan, tally: Tally, rows: Rows, labels: np.ndarray | None, step: int) -> Tally:
        def labels_of(span: slice) -> np.ndarray:
            if labels is None or plan.classes is None:
                return np.zeros(span.stop - span.start, np.int32)
            return class_numbers(labels[span], plan.classes, span.start)

        require(step > 0 or not plan.layout.one_bit, "a bloom memory cannot forget; use memory='counting-bloom'")
        return device.count(plan.wired, tally, rows, labels_of, step)

    def _adopt(self, plan: Plan, tally: Tally, contributions: tuple[Contribution, ...] = ()) -> Self:
        """Becomes the model of this tally. Nothing is set before this, so a failure leaves the model as it was."""
        self.plan_, self.tally_, self.contributions_ = plan, tally, contributions
        self._remember_features(plan.encoder.n_features, plan.columns)
        return self

    # Reading

    def _readouts(self, plan: Plan) -> tuple[Readout, ...]:
        changed = self._changed(*_READOUT_PARAMETERS)
        return chosen_readouts(plan.readouts, *(changed.get(name, "auto") for name in _READOUT_PARAMETERS))

    def _decay_readout(self, plan: Plan) -> Readout:
        return next(readout for readout in self._readouts(plan) if readout.kind == "decay")

    def novelty(self, X: Any) -> np.ndarray:
        """For each row, from 0 (familiar) to 1 (never seen): its cells' mean decay^count, in the nearest class."""
        device, rows = self._fitted_rows(X)
        encoder, tally, out = self.plan_.wired, self.tally_, np.empty(len(rows))

        def emit(span: slice, votes: np.ndarray, cells: np.ndarray) -> None:
            taking_part: Any = len(cells)
            if encoder.owners is not None:
                taking_part = (cells != IGNORED).T @ np.eye(votes.shape[1])[encoder.owners]
            elif tally.layout.skips_zero:
                taking_part = (cells != IGNORED).sum(axis=0)[:, None]
            out[span] = 1 - (votes * encoder.depth / np.maximum(taking_part, 1)).max(axis=1)

        device.respond(encoder, tally, rows, self._decay_readout(self.plan_).rule(tally.class_rows, tally.most), emit)
        return out

    # Files

    def share(self, party: str, epsilon: float | None, delta: float = 0.0, version: int = 0) -> Share:
        """This party's counts, to send. `epsilon=None` sends them with no privacy; a higher `version` replaces."""
        self._require_fitted()
        party, version = parameters.checked("party", party), parameters.checked("version", version)
        require(
            not self.contributions_,
            "a merged model cannot share, since its parties would count twice; pass on "
            "their shares, or the sum of them",
        )
        require(epsilon is None and not delta, "private shares are not available; epsilon=None shares with no privacy")
        counts = self.tally_.export()
        rows = int(counts.class_rows.sum())
        contribution = Contribution(party=party, version=version, rows=rows, digest=counts.digest())
        return Share.of(counts, self.plan_.fingerprint, (contribution,))

    def _extras(self) -> dict[str, np.ndarray]:
        """Learned state beside the tally, for the model's file."""
        return {}

    def _restore(self, extras: dict[str, np.ndarray]) -> None:
        require(not extras, "it holds arrays that its model has no use for")

    def to_bytes(self) -> bytes:
        self._require_fitted()
        settings = self._portable(self._settings(), self.plan_.classes)
        return model_file.write(
            model_file.Saved(self.plan_, settings, self.tally_, self.contributions_, self._extras())
        )

    def save(self, path: files.Path) -> None:
        """Writes the model, with its plan, for `tallyfly.load`."""
        files.write(path, self.to_bytes())
