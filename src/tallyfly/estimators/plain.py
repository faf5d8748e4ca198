"""The way to a model for a device, which has no scikit-learn."""

import copy
from typing import Any, Self

import numpy as np

from tallyfly.base.docstrings import documented
from tallyfly.errors import InvalidValueError, require
from tallyfly.estimators.holding import ModelHolder, Shares, merge_given
from tallyfly.model.classifier import Classifier
from tallyfly.model.earlier import warn_of_what_is_lost
from tallyfly.model.making import new_model
from tallyfly.model.model import Model
from tallyfly.model.novelty_filter import NoveltyFilter
from tallyfly.plans.plan import Plan, require_plan
from tallyfly.rows.blocks import Rows
from tallyfly.rows.labels import as_labels


@documented(plan="plain plan")
class PlainModel(ModelHolder[Model]):
    """A model of any family that counts, shares, merges and predicts without scikit-learn, SciPy or Arrow.

    It starts with no rows. Its methods and its files are an estimator's, but it never makes a plan or refines.
    Open one with `load(path, PlainModel)`.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> plan = tf.make_plan(tf.WiSARDClassifier(), bounds=([4, 2, 1, 0], [8, 5, 7, 3]), classes=[0, 1, 2])
    >>> share = tf.PlainModel(plan).partial_fit(X, y).share("drone-7", epsilon=None)
    >>> tf.PlainModel.merge(plan, [share]).predict(X[:1]).tolist()
    [0]
    """

    def __init__(self, plan: Plan) -> None:
        require_plan(plan)
        self._model = new_model(plan)

    @classmethod
    @documented(model="plain model")
    def around(cls, model: Model) -> Self:
        """For tallyfly's own use."""
        plain: Self = cls.__new__(cls)
        plain._model = model
        return plain

    @classmethod
    @documented(plan="plain plan")
    def merge(cls, plan: Plan, shares: Shares, **options: Any) -> Self:
        """Adds shares, updates and merged models up, as `Plan.merge` does."""
        require_plan(plan)
        return cls.around(merge_given(plan, shares, **options))

    @documented()
    def set_params(self, **params: Any) -> Self:
        """Sets any of the estimator's parameters that the plan does not fix, such as `n_jobs` or `class_prior`."""
        model = self._model
        names = model.settings.family.model_parameters
        for name in params:
            require(name in names, f"`{name}=` is not a parameter that this model can change: {', '.join(names)}")
        trial = copy.copy(model)
        trial.settings = model.settings.changed(params)
        trial.require_usable_settings()
        model.settings = trial.settings
        return self

    @documented()
    def partial_fit(self, X: Any, y: Any = None, *, groups: Any = None, rows_per_person: int | None = None) -> Self:
        """Adds rows, and drops any refined weights. A filter takes no `y`, and calibrates on its first rows."""
        model, rows = self._model_and_rows(X)
        given = rows, self._labels(y, rows), model.device.on_host(groups), rows_per_person
        if isinstance(model, NoveltyFilter) and not model.n_rows:
            model.fit(*given)
        else:
            model.learn(*given)
        self._note_people(X, groups)
        return self

    @documented()
    def forget(self, X: Any, y: Any = None) -> Self:
        """Takes out rows that you vouch were learned."""
        model, rows = self._model_and_rows(X)
        model.forget(rows, self._labels(y, rows))
        return self

    @documented(classes="new classes")
    def with_classes(self, classes: Any) -> Self:
        """A copy under `plan_.with_classes(classes)`, with the same counts."""
        wider = self.plan_.with_classes(classes)
        if wider is self.plan_:
            return copy.deepcopy(self)
        warn_of_what_is_lost(self._model, "the model")
        return self.around(self._model.with_plan(wider))

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted."""
        if not isinstance(self._model, Classifier):
            raise AttributeError("a novelty filter has no classes_")
        return self._model.classes

    @documented()
    def predict(self, X: Any) -> np.ndarray:
        """Each row's class; for a novelty filter, -1 for an outlier and 1 for an ordinary row."""
        model, rows = self._model_and_rows(X)
        if isinstance(model, Classifier):
            return self._classifier("predict").predict(rows)
        novelty_filter = self._filter("predict")
        require(novelty_filter.threshold is not None, "this filter has no threshold yet; call calibrate(X) first")
        return novelty_filter.predict(rows)

    @documented()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability, [row, class]."""
        return self._classifier("predict_proba").probabilities(self._model_and_rows(X)[1])

    @documented()
    def calibrate(self, X: Any) -> Self:
        """Sets a novelty filter's threshold, to flag the `contamination` most novel of these ordinary rows."""
        self._filter("calibrate").calibrate(self._model_and_rows(X)[1])
        return self

    @documented()
    def observe(self, X: Any) -> np.ndarray:
        """For a novelty filter, each row's novelty given every row before it; then the rows are learned."""
        novelty = self._filter("observe").observe(self._model_and_rows(X)[1])
        self._note_people(X, None)
        return novelty

    def _classifier(self, method: str) -> Classifier:
        model = self._model
        if not isinstance(model, Classifier):
            raise InvalidValueError(f"`{method}` is for a classifier, and this is a novelty filter")
        require(model.class_rows.any(), "this model has no rows yet; call partial_fit, or merge shares")
        return model

    def _filter(self, method: str) -> NoveltyFilter:
        if not isinstance(self._model, NoveltyFilter):
            raise InvalidValueError(f"`{method}` is for a novelty filter, and this is a classifier")
        return self._model

    def _labels(self, y: Any, rows: Rows) -> np.ndarray | None:
        return as_labels(self._model.device.on_host(y), len(rows)) if self.plan_.classifies else None

    def __repr__(self) -> str:
        return f"<PlainModel of {self._model.n_rows:,} rows, under {self.plan_!r}>"
