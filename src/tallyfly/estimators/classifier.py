"""What both classifiers do with labels and votes."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from tallyfly.base import container
from tallyfly.devices import Cpu
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.estimators.counting import TallyEstimator
from tallyfly.model.refinement import Party, Support, Weights, refine_here
from tallyfly.plans.plan import Plan
from tallyfly.plans.readout import readout_for
from tallyfly.rows.labels import Label, as_labels, classes_in, matched
from tallyfly.rows.people import Admission
from tallyfly.sharing.contribution import Contribution
from tallyfly.sums.tally import Tally


class TallyClassifier(ClassifierMixin, TallyEstimator):
    _weights: Weights | None

    def fit(self, X: Any, y: Any, groups: Any = None, rows_per_person: int | None = None) -> Self:
        """Counts the rows afresh, under `plan` or else under one made from them.

        With `groups`, a person for each row, only each person's first `rows_per_person` rows (1 by default) are
        counted, and private shares protect the person.
        """
        return self._fit(X, y, None, groups, rows_per_person, more=False)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, groups: Any = None, rows_per_person: int | None = None
    ) -> Self:
        """Adds rows. With no `plan`, the first call makes one from its rows and `classes`."""
        if not hasattr(self, "plan_"):
            return self._fit(X, y, classes, groups, rows_per_person, more=True)
        _require_known(classes, self.plan_)
        device, rows = self._fitted_rows(X)
        labels = as_labels(device.labels(y), len(rows))
        admission = self._admit(device, rows, groups, rows_per_person, fresh=False)
        return self._change_counts(device, admission, labels, 1)

    def forget(self, X: Any, y: Any) -> Self:
        """Takes out rows that were learned, as if they never had been. The plan keeps what it took from them."""
        device, rows = self._fitted_rows(X)
        labels = as_labels(device.labels(y), len(rows))
        return self._change_counts(device, Admission(rows), labels, -1)

    def _change_counts(self, device: Cpu, admission: Admission, labels: np.ndarray, step: int) -> Self:
        was_refined = self.is_refined_  # this can refuse a parameter, so it comes before any count changes
        tally = self._count(device, self.plan_, self.tally_, admission.rows, admission.of(labels), step)
        self._weights = None
        self._take(tally, admission)
        if was_refined:
            message = (
                "the counts changed, so the refined weights were dropped; predictions are one-pass until refined again"
            )
            warnings.warn(message, TallyflyWarning, stacklevel=3)
        return self

    def _fit(self, X: Any, y: Any, classes: Any, groups: Any, rows_per_person: int | None, more: bool) -> Self:
        device, rounds = self._open_device(), self._param("refine_rounds")
        plan, rows, labels = self._start(
            X,
            device,
            lambda rows: as_labels(device.labels(y), len(rows)),
            lambda labels: classes_in(labels if classes is None else classes),
            more,
        )
        _require_known(classes, plan)
        self._prior(plan.classes, np.ones(plan.n_classes))  # refused now, rather than at the first predict
        self._readouts(plan)
        admission = self._admit(device, rows, groups, rows_per_person, fresh=True)
        given, rows, labels, weights = rows, admission.rows, admission.of(labels), None
        tally = self._count(device, plan, Tally(plan.layout), rows, labels, 1)
        if rounds:
            support = Support(plan, tally)
            party = Party(support, device, rows, self._labels_of(plan, labels))
            weights = refine_here(support, [party], rounds, device.n_threads)
        self._adopt(plan, tally)._take(tally, admission)._weights = weights
        self._note_frame(given)
        return self

    def _adopt(self, plan: Plan, tally: Tally, contributions: tuple[Contribution, ...] = ()) -> Self:
        self.classes_, self._weights = np.array(plan.classes), None
        return super()._adopt(plan, tally, contributions)

    @property
    def is_refined_(self) -> bool:
        """Whether predictions come from refined weights. Setting `refine_rounds=0` turns back to the readout."""
        self._require_fitted()
        return self._weights is not None and self._param("refine_rounds") > 0

    @property
    def weights_(self) -> np.ndarray:
        """The refined weights, [cell, class], for the cells that have a count."""
        self._require_fitted()
        if self._weights is None:
            raise AttributeError("only a refined model has weights_")
        return self._weights.values

    def refinement_party(self, support: Support, X: Any, y: Any) -> Party:
        """The party with these rows, for an engine that carries the protocol in `tallyfly.model.refinement`."""
        device, rows = self._fitted_rows(X)
        return Party(support, device, rows, self._labels_of(self.plan_, as_labels(device.labels(y), len(rows))))

    def adopt_weights(self, weights: Weights, rounds: int) -> Self:
        require(weights.support.tally is self.tally_, "these weights were refined for another model")
        self._weights = weights
        return self.set_params(refine_rounds=rounds)

    def _extras(self) -> dict[str, np.ndarray]:
        return super()._extras() | ({"weights": self._weights.values} if self._weights else {})

    def _restore(self, extras: dict[str, np.ndarray]) -> None:
        super()._restore(extras)
        if "weights" in extras:
            support = Support(self.plan_, self.tally_)
            values = container.array(extras, "weights", np.float32, len(support.cells), self.plan_.n_classes)
            require((np.abs(values) < 1e20).all(), "its weights are out of range")
            self._weights = Weights(support, support.table(values, np.float32))

    @property
    def class_count_(self) -> np.ndarray:
        """The number of rows of each class in the tally."""
        self._require_fitted()
        return self.tally_.class_rows.copy()

    def _prior(self, classes: Any, class_rows: np.ndarray) -> np.ndarray | None:
        prior = self._param("class_prior")
        if prior is None:
            return None
        if isinstance(prior, str):
            return class_rows if prior == "empirical" else np.ones(len(classes))
        if isinstance(prior, dict):
            require(set(prior) == set(classes), "class_prior must name each class, and nothing else")
            prior = [prior[label] for label in classes]
        require(len(prior) == len(classes), f"class_prior has {len(prior)} weights for {len(classes)} classes")
        require(any(prior), "class_prior must give some class a weight above 0")
        return np.array(prior)

    def _portable(self, settings: dict[str, Any], classes: tuple[Label, ...] | None) -> dict[str, Any]:
        if classes and isinstance(settings.get("class_prior"), dict):  # JSON's keys are only ever strings
            settings = settings | {"class_prior": np.asarray(self._prior(classes, np.ones(len(classes)))).tolist()}
        return super()._portable(settings, classes)

    def _answer(self, X: Any, finish: Callable[..., np.ndarray], raw: bool = False) -> np.ndarray:
        """`finish` of the scores (or raw votes), taken a span of rows at a time."""
        device, rows = self._fitted_rows(X)
        tally, readout = self.tally_, readout_for(self._readouts(self.plan_, self.tally_.class_rows.sum()), self.tally_)
        prior, weights = self._prior(self.plan_.classes, tally.class_rows), self.is_refined_ and self._weights
        if weights:
            sharpness, offsets = weights.sharpness, weights.offsets(prior)
        else:
            sharpness, offsets = readout.sharpness, readout.offsets(tally, prior, self.plan_.circuit.depth)
        n_units = tally.layout.k // self.plan_.circuit.depth
        like = finish(np.zeros((0, len(offsets))))
        out = np.empty((len(rows), *like.shape[1:]), like.dtype)

        def emit(span: slice, votes: np.ndarray, _: object = None) -> None:
            if not raw:
                votes = (votes if weights else readout.evidence(votes, n_units)) * sharpness + offsets
            out[span] = finish(votes)

        if weights:
            weights.respond(device, rows, emit)
        else:
            device.respond(self.plan_.circuit, tally, rows, readout.rule(tally)._replace(fall_back=not raw), emit)
        return out

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Labels are matched to the classes as in `fit`; one that matches none counts as an error."""
        predicted, classes = self._answer(X, lambda scores: scores.argmax(axis=1)), self.classes_.tolist()
        labels = as_labels(self._open_device().labels(y), len(predicted))
        numbers = matched(labels, classes)
        for label in classes_in(labels[numbers < 0])[:1]:
            alike = isinstance(label, str) == isinstance(classes[0], str)
            require(alike, f"y does not fit the classes: it has {label!r}, and they are like {classes[0]!r}")
        try:
            return float(accuracy_score(numbers, predicted, sample_weight=sample_weight))
        except (TypeError, ValueError) as error:
            raise InvalidValueError(f"sample_weight does not fit X: {error}") from None

    def responses(self, X: Any) -> np.ndarray:
        """The readout's raw votes, [row, class]."""
        return self._answer(X, np.asarray, raw=True)

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores, [row, class]; with two classes, the second's log-odds."""
        return self._answer(X, lambda scores: scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._answer(X, _softmax)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score; of equals, the first in `classes_`."""
        return self._answer(X, lambda scores: self.classes_[scores.argmax(axis=1)])


def _require_known(classes: Any, plan: Plan) -> None:
    if classes is not None:
        unknown = set(classes_in(classes)).difference(plan.classes or ())
        require(not unknown, f"classes= has {sorted(map(repr, unknown))[:5]}, unknown to the plan, which is fixed")


def _softmax(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
