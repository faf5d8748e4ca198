"""What both classifiers do with labels and votes."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from tallyfly.encoders.spec import require
from tallyfly.estimators.counting import TallyEstimator
from tallyfly.labels import Label, as_labels, classes_in
from tallyfly.plan import Plan
from tallyfly.share import Contribution
from tallyfly.tally import Tally


class TallyClassifier(ClassifierMixin, TallyEstimator):
    def fit(self, X: Any, y: Any) -> Self:
        """Counts the rows afresh, under `plan` or else under one made from them."""
        return self._fit(X, y, None, more=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Adds rows. With no `plan`, the first call makes one from its rows and `classes`."""
        if not hasattr(self, "plan_"):
            return self._fit(X, y, classes, more=True)
        _require_known(classes, self.plan_)
        return self._update(X, y, 1)

    def forget(self, X: Any, y: Any) -> Self:
        """Takes out rows that were learned, as if they never had been. The plan keeps what it took from them."""
        return self._update(X, y, -1)

    def _fit(self, X: Any, y: Any, classes: Any, more: bool) -> Self:
        device = self._open_device()
        plan, rows, labels = self._start(
            X,
            device,
            lambda rows: as_labels(y, len(rows)),
            lambda labels: classes_in(labels if classes is None else classes),
            more,
        )
        _require_known(classes, plan)
        self._prior(plan.classes, np.ones(plan.n_classes))  # refused now, rather than at the first predict
        self._readouts(plan)
        require(not self._params("refine_rounds")["refine_rounds"], "refinement is not available; use refine_rounds=0")
        return self._adopt(plan, self._count(device, plan, Tally(plan.layout), rows, labels, 1))

    def _update(self, X: Any, y: Any, step: int) -> Self:
        device, rows = self._fitted_rows(X)
        self.tally_ = self._count(device, self.plan_, self.tally_, rows, as_labels(y, len(rows)), step)
        return self

    def _adopt(self, plan: Plan, tally: Tally, contributions: tuple[Contribution, ...] = ()) -> Self:
        self.classes_ = np.array(plan.classes)
        return super()._adopt(plan, tally, contributions)

    @property
    def class_count_(self) -> np.ndarray:
        """The number of rows of each class in the tally."""
        return self.tally_.class_rows.copy()

    def _prior(self, classes: Any, class_rows: np.ndarray) -> np.ndarray | None:
        prior = self._params("class_prior")["class_prior"]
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
        tally, readout = self.tally_, self._readouts(self.plan_)[0]
        log_prior = readout.log_prior(tally.class_rows, self._prior(self.plan_.classes, tally.class_rows))
        like = finish(np.zeros((0, len(log_prior))))
        out = np.empty((len(rows), *like.shape[1:]), like.dtype)

        def emit(span: slice, votes: np.ndarray, _: np.ndarray) -> None:
            out[span] = finish(votes if raw else readout.scores(votes, log_prior))

        rule = readout.rule(tally.class_rows, tally.most)._replace(fall_back=not raw)
        device.respond(self.plan_.wired, tally, rows, rule, emit)
        return out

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
