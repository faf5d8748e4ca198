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
from tallyfly.estimators.refining import copy_to_refine
from tallyfly.jobs import partwise
from tallyfly.plans.parameters import checked
from tallyfly.plans.plan import Plan
from tallyfly.tables.columns.choosing import Choices


def fit(estimator: Any, X: Any, y: Any = None, *, client: Any = None) -> Any:
    """A fitted copy of the estimator (or of a plan's), as `fit` would give under the same plan.

    With no plan, one is made from the partitions' surveys. `y` may name a column of a data frame.
    """
    estimator = estimator.estimator() if isinstance(estimator, Plan) else estimator
    require(isinstance(estimator, TallyEstimator), "fit takes a plan, a classifier or a FlyBloomFilter")
    estimator._params()
    require(y is not None or estimator.family == "novelty", "a classifier requires y to be passed")
    runner, parts = OnDask(client), partitions(X, y if estimator.family != "novelty" else None)
    plan = estimator._given_plan() or partwise.plan_for(runner, parts, estimator, _numbers_kept(X, y))
    estimator._readouts(plan)
    model, report = partwise.count(runner, parts, estimator, plan)
    require(model.tally_.class_rows.any(), "X has no rows")
    report.judge()
    return partwise.finish(runner, parts, model)


def _numbers_kept(X: Any, y: Any) -> Choices:
    """As in a local `fit`, a numeric column is used even if it looks like an identifier."""
    if not has_names(X):
        return Choices()
    label = y if isinstance(y, str) else getattr(y, "name", None)
    return Choices(keep=[name for name, dtype in X.dtypes.items() if dtype.kind in "biuf" and name != label])


def refine(model: Any, X: Any, y: Any, rounds: int = 15, *, client: Any = None) -> Any:
    """A refined copy of the model. The rows must be exactly those in its tally; each round reads them again."""
    refined = copy_to_refine(model)
    require(y is not None, "refine requires y to be passed")
    return partwise.refine(OnDask(client), partitions(X, y), refined, checked("rounds", rounds))


def predict(model: Any, X: Any) -> Any:
    """Lazy, like the rest below: a Dask array for an array, and a series or frame with X's index for a frame."""
    return _answers(model, X, "predict")


def predict_proba(model: Any, X: Any) -> Any:
    return _answers(model, X, "predict_proba")


def decision_function(model: Any, X: Any) -> Any:
    return _answers(model, X, "decision_function")


def novelty(model: Any, X: Any) -> Any:
    return _answers(model, X, "novelty")


def _answers(model: Any, X: Any, method: str) -> Any:
    require(isinstance(model, TallyEstimator) and hasattr(model, method), f"{method} needs a model that has it")
    model._require_fitted()
    X, classes = whole_rows(X), model.plan_.classes
    like = getattr(model, method)(np.zeros((1, model.plan_.encoder.n_features)))[:0]
    sent = held(model.to_bytes()), held((partwise.task_params(model, OnDask.n_jobs), method, like))
    if isinstance(X, dd.DataFrame):
        meta = _in_pandas(like, X._meta.index, method, classes)
        answers = [dask.delayed(_answer_frame, pure=False)(part, *sent) for part in blocks(X)]
        return dd.from_delayed(answers, meta, X.divisions if X.known_divisions else None, verify_meta=False)
    answers = [
        da.from_delayed(dask.delayed(_answer, pure=False)(block, *sent), (n_rows, *like.shape[1:]), meta=like)
        for block, n_rows in zip(blocks(X), X.chunks[0], strict=True)
    ]
    return da.concatenate(answers, allow_unknown_chunksizes=True)


def _answer(X: Any, model_file: bytes, asked: tuple[partwise.Params, str, np.ndarray]) -> np.ndarray:
    params, method, like = asked
    return getattr(partwise.opened_model(model_file, params), method)(X) if X.shape[0] else like


def _answer_frame(X: Any, model_file: bytes, asked: tuple[partwise.Params, str, np.ndarray]) -> Any:
    classes = partwise.opened_model(model_file, asked[0]).plan_.classes
    return _in_pandas(_answer(X, model_file, asked), X.index, asked[1], classes)


def _in_pandas(answers: np.ndarray, index: Any, name: str, classes: Any) -> Any:
    return pd.Series(answers, index, name=name) if answers.ndim == 1 else pd.DataFrame(answers, index, list(classes))
