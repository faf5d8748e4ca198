"""The estimators' methods over Dask collections. Only tallies and sums come back to the client."""

from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from tallyfly.engines.dask.partitions import blocks, has_names, partitions, whole_rows
from tallyfly.engines.dask.runner import OnDask, held
from tallyfly.errors import require
from tallyfly.estimators.counting import TallyEstimator
from tallyfly.estimators.refining import require_classifier
from tallyfly.jobs import fitting
from tallyfly.jobs.runners import SentModel
from tallyfly.plans.parameters import checked
from tallyfly.plans.plan import Plan
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.inputs import rows_under

_MODEL_METHODS = {
    "predict": "predict",
    "predict_proba": "probabilities",
    "predict_log_proba": "log_probabilities",
    "decision_function": "decisions",
    "novelty": "novelty",
}


def fit(estimator: Any, X: Any, y: Any = None, *, client: Any = None) -> Any:
    """A fitted copy of the estimator (or of a plan's), as `fit` would give under the same plan.

    With no plan, one is made from the partitions' surveys. `y` may name a column of a data frame.
    """
    estimator = estimator.estimator() if isinstance(estimator, Plan) else estimator
    require(isinstance(estimator, TallyEstimator), "fit takes a plan, a classifier or a FlyBloomFilter")
    settings = estimator.checked_settings()
    classifies = settings.family.classifies
    require(y is not None or not classifies, "a classifier requires y to be passed")
    runner = OnDask(client)
    parts = partitions(X, y if classifies else None)
    plan = estimator.plan or fitting.plan_for(runner, parts, settings, _numbers_kept(X, y))
    model, _ = fitting.fit(runner, parts, plan, settings, "X")
    return estimator.wrapping(model)


def _numbers_kept(X: Any, y: Any) -> Choices:
    """As in a local `fit`, a numeric column is used even if it looks like an identifier."""
    if not has_names(X):
        return Choices()
    label = y if isinstance(y, str) else getattr(y, "name", None)
    return Choices(keep=[name for name, dtype in X.dtypes.items() if dtype.kind in "biuf" and name != label])


def refine(model: Any, X: Any, y: Any, rounds: int = 15, *, client: Any = None) -> Any:
    """A refined copy of the model. The rows must be exactly those in its tally; each round reads them again."""
    require_classifier(model)
    require(y is not None, "refine requires y to be passed")
    unrefined = model.model_.unrefined_copy()
    return model.wrapping(fitting.refine(OnDask(client), partitions(X, y), unrefined, checked("rounds", rounds)))


def predict(model: Any, X: Any) -> Any:
    """Lazy, like the rest below: a Dask array for an array, and a series or frame with X's index for a frame."""
    return _answers(model, X, "predict")


def predict_proba(model: Any, X: Any) -> Any:
    return _answers(model, X, "predict_proba")


def predict_log_proba(model: Any, X: Any) -> Any:
    return _answers(model, X, "predict_log_proba")


def decision_function(model: Any, X: Any) -> Any:
    return _answers(model, X, "decision_function")


def novelty(model: Any, X: Any) -> Any:
    return _answers(model, X, "novelty")


def _answers(model: Any, X: Any, method: str) -> Any:
    require(isinstance(model, TallyEstimator) and hasattr(model, method), f"{method} needs a model that has it")
    X = whole_rows(X)
    classes = model.plan_.classes
    like = getattr(model, method)(np.zeros((1, model.plan_.encoder.n_features)))[:0]
    sent = held(SentModel.of(model.model_, OnDask.n_jobs)), held((method, like))
    if isinstance(X, dd.DataFrame):
        meta = _in_pandas(like, dd.utils.make_meta(X).index, method, classes)
        answers = [dask.delayed(_answer_frame, pure=False)(part, *sent) for part in blocks(X)]
        return dd.from_delayed(answers, meta, X.divisions if X.known_divisions else None, verify_meta=False)
    answers = [
        da.from_delayed(dask.delayed(_answer, pure=False)(block, *sent), (n_rows, *like.shape[1:]), meta=like)
        for block, n_rows in zip(blocks(X), X.chunks[0], strict=True)
    ]
    return da.concatenate(answers, allow_unknown_chunksizes=True)


def _answer(X: Any, sent: SentModel, asked: tuple[str, np.ndarray]) -> np.ndarray:
    method, like = asked
    if not X.shape[0]:
        return like
    model = sent.opened()
    return getattr(model, _MODEL_METHODS[method])(rows_under(model.plan, model.device, X))


def _answer_frame(X: Any, sent: SentModel, asked: tuple[str, np.ndarray]) -> Any:
    return _in_pandas(_answer(X, sent, asked), X.index, asked[0], sent.opened().plan.classes)


def _in_pandas(answers: np.ndarray, index: Any, name: str, classes: Any) -> Any:
    return pd.Series(answers, index, name=name) if answers.ndim == 1 else pd.DataFrame(answers, index, list(classes))
