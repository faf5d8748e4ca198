"""A model's answers for the rows of a Dask collection, as another collection."""

from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from tallyfly.engines.dask.partitions import Partition, has_categories
from tallyfly.engines.dask.runner import OnDask, held
from tallyfly.engines.dask.splitting import blocks, partitions, whole_rows, with_every_column
from tallyfly.errors import require
from tallyfly.estimators.counting import TallyEstimator
from tallyfly.jobs.parts import Chunk
from tallyfly.jobs.runners import SentModel
from tallyfly.plans.plan import Plan
from tallyfly.tables.inputs import rows_under
from tallyfly.tables.report import Report

_MODEL_METHODS = {
    "predict": "predict",
    "predict_proba": "probabilities",
    "predict_log_proba": "log_probabilities",
    "decision_function": "decisions",
    "explain": "explain",
    "novelty": "novelty",
}


def predict(
    model: TallyEstimator[Any], X: da.Array | dd.DataFrame, *, client: Client | None = None
) -> da.Array | dd.Series:
    """Each row's class, lazily; from a filter, -1 for an outlier and 1 for an ordinary row.

    Parameters
    ----------
    model : classifier or FlyBloomFilter
        A fitted one.
    X : Dask array or data frame
        The rows. If the plan has categories, a frame is read once now, to refuse a column that is mostly unknown.
    client : distributed.Client, optional
        Where that reading is done. By default the current client, or else Dask's threads.

    Returns
    -------
    Dask array or series
        An array for an array. For a frame, a series with its partitions and index, ready for `X.assign`.
    """
    return _answers(model, X, "predict", client)


def predict_proba(
    model: TallyEstimator[Any], X: da.Array | dd.DataFrame, *, client: Client | None = None
) -> da.Array | dd.DataFrame:
    """Each row's probability of each class, lazily.

    Parameters
    ----------
    model : classifier
        A fitted one.
    X : Dask array or data frame
        The rows. If the plan has categories, a frame is read once now, to refuse a column that is mostly unknown.
    client : distributed.Client, optional
        Where that reading is done. By default the current client, or else Dask's threads.

    Returns
    -------
    Dask array or data frame
        A column for each of `model.classes_`. For a frame, a frame with its partitions and index.
    """
    return _answers(model, X, "predict_proba", client)


def predict_log_proba(
    model: TallyEstimator[Any], X: da.Array | dd.DataFrame, *, client: Client | None = None
) -> da.Array | dd.DataFrame:
    """The logarithms of `predict_proba`, lazily.

    Parameters
    ----------
    model : classifier
        A fitted one.
    X : Dask array or data frame
        The rows. If the plan has categories, a frame is read once now, to refuse a column that is mostly unknown.
    client : distributed.Client, optional
        Where that reading is done. By default the current client, or else Dask's threads.

    Returns
    -------
    Dask array or data frame
        A column for each of `model.classes_`. For a frame, a frame with its partitions and index.
    """
    return _answers(model, X, "predict_log_proba", client)


def explain(model: TallyEstimator[Any], X: da.Array | dd.DataFrame, *, client: Client | None = None) -> da.Array:
    """What each of the plan's columns adds to each row's scores, lazily.

    Parameters
    ----------
    model : classifier
        A fitted one.
    X : Dask array or data frame
        The rows. If the plan has categories, a frame is read once now, to refuse a column that is mostly unknown.
    client : distributed.Client, optional
        Where that reading is done. By default the current client, or else Dask's threads.

    Returns
    -------
    Dask array
        [row, column + 2, class], as from the model's own `explain`. It has a chunk for each of a frame's partitions.
    """
    return _answers(model, X, "explain", client)


def decision_function(
    model: TallyEstimator[Any], X: da.Array | dd.DataFrame, *, client: Client | None = None
) -> da.Array | dd.Series | dd.DataFrame:
    """The scores of the model's own `decision_function`, lazily.

    Parameters
    ----------
    model : classifier or FlyBloomFilter
        A fitted one.
    X : Dask array or data frame
        The rows. If the plan has categories, a frame is read once now, to refuse a column that is mostly unknown.
    client : distributed.Client, optional
        Where that reading is done. By default the current client, or else Dask's threads.

    Returns
    -------
    Dask array, series or data frame
        One score for each row, or with over two classes, one for each class. A frame's partitions and index are kept.
    """
    return _answers(model, X, "decision_function", client)


def novelty(
    model: TallyEstimator[Any], X: da.Array | dd.DataFrame, *, client: Client | None = None
) -> da.Array | dd.Series:
    """Each row's novelty, from 0 (familiar) to 1 (never seen), lazily.

    Parameters
    ----------
    model : classifier or FlyBloomFilter
        A fitted one.
    X : Dask array or data frame
        The rows. If the plan has categories, a frame is read once now, to refuse a column that is mostly unknown.
    client : distributed.Client, optional
        Where that reading is done. By default the current client, or else Dask's threads.

    Returns
    -------
    Dask array or series
        An array for an array. For a frame, a series with its partitions and index.
    """
    return _answers(model, X, "novelty", client)


@dataclass(frozen=True)
class _Question:
    """What is asked of each block of rows."""

    sent: SentModel
    method: str
    no_answers: np.ndarray  # of the answers' type and width
    classes: tuple[Any, ...]

    def in_pandas(self, answers: np.ndarray, index: pd.Index) -> pd.Series | pd.DataFrame:
        if answers.ndim == 1:
            return pd.Series(answers, index, name=self.method)
        return pd.DataFrame(answers, index, list(self.classes))


def _answers(model: Any, X: Any, method: str, client: Client | None) -> Any:
    require(isinstance(model, TallyEstimator) and hasattr(model, method), f"{method} needs a model that has it")
    X = whole_rows(X)
    plan = model.plan_
    blank_row = np.full((1, plan.encoder.n_features), np.nan)  # the one row that is within any bounds
    no_answers = getattr(model, method)(blank_row)[:0]
    question = _Question(SentModel.of(model.model_, OnDask.n_jobs), method, no_answers, plan.classes or ())
    if has_categories(X, plan):
        _judge(OnDask(client), X, plan)
    if isinstance(X, dd.DataFrame) and no_answers.ndim <= 2:
        return _frame_of_answers(X, question)
    return _array_of_answers(X, question)


def _judge(runner: OnDask, X: dd.DataFrame, plan: Plan) -> None:
    """Over all the rows, so that how they are split decides nothing."""
    report = runner.total(_report, partitions(runner, X, None), _add_reports, plan)
    if report.n_rows:
        report.judge("X")


def _report(part: Partition, plan: Plan) -> Report:
    return part.feed(plan, lambda chunk: None)


def _add_reports(reports: list[Report]) -> Report:
    return sum(reports, Report())


def _frame_of_answers(X: dd.DataFrame, question: _Question) -> Any:
    """Dask pairs this with X by partition. A new collection would be joined to it by index, which may repeat."""
    meta = question.in_pandas(question.no_answers, dd.utils.make_meta(X).index)
    # The question is not `held`, since Dask 2025.1 would pass the delayed object itself.
    return with_every_column(X).map_partitions(_answer_frame, question, meta=meta, enforce_metadata=False)


def _array_of_answers(X: da.Array | dd.DataFrame, question: _Question) -> da.Array:
    shared = held(question)
    parts = blocks(X)
    heights = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    pieces = []
    for number, (block, n_rows) in enumerate(zip(parts, heights, strict=True)):
        answers = dask.delayed(_answer, pure=False)(block, shared, number)
        shape = n_rows, *question.no_answers.shape[1:]
        pieces.append(da.from_delayed(answers, shape, meta=question.no_answers))
    return da.concatenate(pieces, allow_unknown_chunksizes=True)


def _answer_frame(X: pd.DataFrame, question: _Question, partition_info: Any = None) -> pd.Series | pd.DataFrame:
    return question.in_pandas(_answer(X, question, partition_info["number"]), X.index)


def _answer(X: Any, question: _Question, number: int) -> np.ndarray:
    model = question.sent.opened()
    answer = getattr(model, _MODEL_METHODS[question.method])
    found = [question.no_answers]

    def take(chunk: Chunk) -> None:
        found.append(answer(rows_under(model.plan, model.device, chunk.X)))

    Partition(number, X, None).feed(model.plan, take)
    return np.concatenate(found)
