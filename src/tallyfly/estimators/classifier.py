"""What every classifier does with labels and scores."""

import copy
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from tallyfly.base import files
from tallyfly.base.docstrings import documented
from tallyfly.errors import InvalidValueError, require
from tallyfly.estimators.counting import PEOPLE_ARE_ROUTED, TallyEstimator
from tallyfly.estimators.holding import require_people_hidden
from tallyfly.model.classifier import Classifier
from tallyfly.model.earlier import warn_of_what_is_lost
from tallyfly.model.refinement.protocol import Participant, Problem
from tallyfly.plans.parameters import checked
from tallyfly.plans.plan import Plan
from tallyfly.rows.blocks import Rows
from tallyfly.rows.labels import as_labels, class_numbers, classes_in, matched
from tallyfly.rows.people import warn_of_rows_left_out, with_groups
from tallyfly.sharing.key import Key
from tallyfly.sharing.ledger import Ledger
from tallyfly.sharing.release import Sender
from tallyfly.sharing.sealing.opening import AnyShare
from tallyfly.sharing.split import Split
from tallyfly.tables.frame_people import repeats_in_frame

if TYPE_CHECKING:
    from tallyfly.jobs.scoring import Labelled


class TallyClassifier(ClassifierMixin, TallyEstimator[Classifier]):
    __metadata_request__fit = PEOPLE_ARE_ROUTED
    __metadata_request__partial_fit = PEOPLE_ARE_ROUTED

    @documented()
    def fit(self, X: Any, y: Any, *, groups: Any = None, rows_per_person: int | None = None) -> Self:
        """Counts the rows afresh, under `plan` or else under one made from them.

        Returns
        -------
        self
            This estimator.
        """
        return self._fit_afresh(X, y, None, groups, rows_per_person, more_will_follow=False)

    @documented()
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, *, groups: Any = None, rows_per_person: int | None = None
    ) -> Self:
        """Adds rows, and drops any refined weights.

        With no `plan`, the first call makes one from its rows (10 or more) and `classes`.

        Returns
        -------
        self
            This estimator.
        """
        if not hasattr(self, "plan_"):
            return self._fit_afresh(X, y, classes, groups, rows_per_person, more_will_follow=True)
        _require_known(classes, self.plan_)
        model, rows, labels = self._model_and_labelled_rows(X, y)
        model.learn(rows, labels, model.device.on_host(groups), rows_per_person)
        self._note_people(X, groups)
        return self

    @documented()
    def forget(self, X: Any, y: Any) -> Self:
        """Takes out rows that you vouch were learned, and drops any refined weights.

        It is refused if a count would go below 0, or more counts than rows would be left. For Fly and `ignore_zero`
        that check reads the whole tally, so forget rows in batches. The plan keeps what it took from them.

        Returns
        -------
        self
            This estimator.
        """
        model, rows, labels = self._model_and_labelled_rows(X, y)
        model.forget(rows, labels)
        return self

    @documented(classes="new classes")
    def with_classes(self, classes: Any) -> Self:
        """A copy under `plan_.with_classes(classes)`, which goes on with `partial_fit` and `share(since=)`.

        Returns
        -------
        estimator
            With the same counts, and no refined weights or calibration.
        """
        model = self.model_
        wider = model.plan.with_classes(classes)
        if wider is model.plan:
            return copy.deepcopy(self)
        warn_of_what_is_lost(model, "the model")
        fitted: Self = self.wrapping(model.with_plan(wider)).set_params(plan=wider)
        fitted._set_model(fitted._model, self._frame_columns)
        return fitted

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted."""
        self._require_fitted()
        return self._model.classes

    @property
    def class_count_(self) -> np.ndarray:
        """The number of rows of each class in the tally."""
        self._require_fitted()
        return self._model.class_rows

    @property
    def is_refined_(self) -> bool:
        """Whether predictions come from refined weights. Setting `refine_rounds=0` turns back to the readout."""
        return self.model_.is_refined

    @property
    def weights_(self) -> np.ndarray:
        """The log-odds that refinement adds, [cell that has a count, class]. All are 0 if its rounds never helped."""
        self._require_fitted()
        if self._model.weights is None:
            raise AttributeError("only a refined model has weights_")
        return self._model.weights.values

    @documented()
    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score; of equals, the first in `classes_`. A calibrated model uses its threshold.

        Returns
        -------
        ndarray
            A class for each row.
        """
        model, rows = self._model_and_rows(X)
        return model.predict(rows)

    @documented()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability.

        Returns
        -------
        ndarray
            [row, class].
        """
        model, rows = self._model_and_rows(X)
        return model.probabilities(rows)

    @documented()
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of each class's probability. It stays finite where that rounds to 0.

        Returns
        -------
        ndarray
            [row, class].
        """
        model, rows = self._model_and_rows(X)
        return model.log_probabilities(rows)

    @documented()
    def explain(self, X: Any) -> np.ndarray:
        """What each of the plan's columns adds to each row's scores, beside the average row's.

        The parts sum to the scores. With two classes the first's are all 0, so the second's are log-odds.

        Returns
        -------
        ndarray
            [row, column + 2, class]: each column's part, then the cells' part, then the baseline.
        """
        model, rows = self._model_and_rows(X)
        return model.explain(rows)

    @property
    def feature_importances_(self) -> np.ndarray:
        """How far each of the plan's columns usually moves the additive part's scores. They sum to 1."""
        importances = self.model_.importances()
        if importances is None:
            raise AttributeError("only a model that predicts with an additive part has feature_importances_")
        return importances

    @documented()
    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's score: its log-probability, up to a constant.

        Returns
        -------
        ndarray
            [row, class]; with two classes, the second's log-odds.
        """
        model, rows = self._model_and_rows(X)
        return model.decisions(rows)

    @documented()
    def responses(self, X: Any) -> np.ndarray:
        """The readout's raw votes.

        Returns
        -------
        ndarray
            [row, class].
        """
        model, rows = self._model_and_rows(X)
        return model.responses(rows)

    @documented()
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Labels are matched to the classes as in `fit`; one that matches none counts as an error.

        Returns
        -------
        float
            From 0 to 1.
        """
        model, rows, labels = self._model_and_labelled_rows(X, y)
        classes = model.classes.tolist()
        numbers = matched(labels, classes)
        for label in classes_in(labels[numbers < 0])[:1]:
            alike = isinstance(label, str) == isinstance(classes[0], str)
            require(alike, f"y does not fit the classes: it has {label!r}, and they are like {classes[0]!r}")
        predicted = model.scores(rows, model.predicted_numbers)
        try:
            return float(accuracy_score(numbers, predicted, sample_weight=sample_weight))
        except (TypeError, ValueError) as error:
            raise InvalidValueError(f"sample_weight does not fit X: {error}") from None

    @documented(groups="judged groups")
    def evaluate(
        self,
        X: Any,
        y: Any,
        *,
        by: Any = None,
        by_values: Any = (),
        by_cuts: Any = (),
        positive: Any = None,
        groups: Any = None,
    ) -> dict[str, Any]:
        """The model's figures on these rows, with 95% intervals. They are exact, and so not private.

        Returns
        -------
        dict
            What `tallyfly score --json` prints; see docs/judging.md.
        """
        from tallyfly.jobs.scoring import evaluated, groups_in  # it imports Arrow

        part = self.labelled(X, y)
        grouping, names = groups_in(X, len(part.rows), self.model_, by, by_values, by_cuts)
        part = part._replace(rows=with_groups(part.rows, groups), groups=names)
        return evaluated(self.model_, [part], grouping, positive)

    @documented()
    def score_file(
        self,
        X: Any,
        y: Any,
        party: str,
        epsilon: float | None,
        delta: float = 0.0,
        version: int = 0,
        *,
        by: Any = None,
        by_values: Any = (),
        by_cuts: Any = (),
        groups: Any = None,
        rows_per_person: int | None = None,
        ledger: Ledger | Literal[False] | None = None,
        budget: float | None = None,
        trust: Any = None,
        key: Key | files.Path | None = None,
        protect_rows: bool = False,
    ) -> AnyShare:
        """The model's results on rows that it did not learn, as counts to send, for `pool_scores` and `calibrate`.

        It is released as a share is. Its ε adds to all that the party has spent, so it usually needs a `budget`.

        Returns
        -------
        Share or SealedShare
            Save it, and send the file.
        """
        from tallyfly.jobs.score_files import ScoreJob  # they import Arrow
        from tallyfly.jobs.scoring import groups_in

        sender = Sender.checked(party, epsilon, delta, version, ledger=ledger, budget=budget, trust=trust, key=key)
        if sender.privacy and groups is None and not protect_rows:
            repeats = repeats_in_frame(X)
            if repeats and (repeated := repeats.plainest):
                require_people_hidden(repeated.column, sender)
        part = self.labelled(X, y)
        grouping, names = groups_in(X, len(part.rows), self.model_, by, by_values, by_cuts)
        most_rows = checked("rows_per_person", rows_per_person) or (None if groups is None else 1)
        job = ScoreJob(self.model_, sender, grouping, most_rows)
        scored = job.count([part._replace(groups=names, persons=groups)])
        if rows_per_person is None:
            warn_of_rows_left_out(len(part.rows), scored.n_rows)
        return job.release(scored, Split())

    @property
    def threshold_(self) -> float:
        """With two classes, the positive one is predicted above this probability: a half, unless it was calibrated."""
        if len(self.classes_) != 2:
            raise AttributeError("only a model of two classes has a threshold_")
        return self._model.calibration.threshold if self._model.calibration else 0.5

    @documented()
    def labelled(self, X: Any, y: Any) -> "Labelled":
        """For tallyfly's own use. Rows to score."""
        from tallyfly.jobs.scoring import Labelled  # it imports Arrow

        model, rows, labels = self._model_and_labelled_rows(X, y)
        return Labelled(rows, class_numbers(labels, model.classes.tolist()))

    @documented()
    def refined_on(self, parties: list[tuple[Any, Any, Any]], rounds: int) -> Self:
        """For tallyfly's own use. See `tallyfly.refine`."""
        model = self.model_.unrefined_copy()
        problem = model.problem()
        weights = problem.solve_here([self._participant(problem, *table) for table in parties], rounds)
        return self.wrapping(model.set_weights(weights, rounds))

    def _participant(self, problem: Problem, X: Any, y: Any, groups: Any) -> Participant:
        model, rows, labels = self._model_and_labelled_rows(X, y)
        return model.participant(problem, with_groups(rows, model.device.on_host(groups)), labels)

    def _model_and_labelled_rows(self, X: Any, y: Any) -> tuple[Classifier, Rows, np.ndarray]:
        model, rows = self._model_and_rows(X)
        return model, rows, as_labels(model.device.on_host(y), len(rows))

    def _fit_afresh(
        self, X: Any, y: Any, classes: Any, groups: Any, rows_per_person: int | None, more_will_follow: bool
    ) -> Self:
        settings, device, rows = self._first_rows(X)
        labels = as_labels(device.on_host(y), len(rows))
        groups = device.on_host(groups)
        model = self._empty_model(settings, with_groups(rows, groups), labels, classes, more_will_follow)
        _require_known(classes, model.plan)
        model.fit(rows, labels, groups, rows_per_person)
        if self.plan is None and not more_will_follow:  # solves now; under a plan, a party may only want to share
            model.scorer()
        self._set_model(model, rows.columns)
        self._note_people(X, groups)
        return self


def _require_known(classes: Any, plan: Plan) -> None:
    if classes is not None:
        unknown = set(classes_in(classes)).difference(plan.classes or ())
        require(not unknown, f"classes= has {sorted(map(repr, unknown))[:5]}, unknown to the plan; see `with_classes`")
