"""The rows that `predict` writes, made here or on Dask's workers."""

import io
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TextIO

import numpy as np

from tallyfly.cli.sources import Sources
from tallyfly.jobs import partwise
from tallyfly.jobs.folders import FilePart
from tallyfly.tables.batches import Batch
from tallyfly.tables.csv_output import CsvOutput
from tallyfly.tables.report import Report


class Form(NamedTuple):
    carry: Sequence[str]
    proba: bool
    novelty: bool
    separator: str


def write(file: TextIO, form: Form, model: Any, batches: Iterable[Batch]) -> None:
    writer = None
    for batch in batches:
        answers = _answers(model, batch.X, form.proba, form.novelty)
        writer = writer or CsvOutput(file, [*form.carry, *answers], form.separator)
        writer.write([*batch.carried, *answers.values()])


def write_from_cluster(file: TextIO, form: Form, model: Any, sources: Sources) -> Report:
    total, has_header = Report(), False
    with sources.cluster() as (runner, parts):
        sent = form, model.to_bytes(), partwise.task_params(model, runner.n_jobs)
        for text, report in runner.each(_written, parts, *sent):
            file.write(text.partition("\n")[2] if has_header else text)
            total, has_header = total + report, has_header or bool(text)
    total.judge(sources.title)
    return total


def _written(part: FilePart, form: Form, model_file: bytes, params: partwise.Params) -> tuple[str, Report]:
    model, text = partwise.opened_model(model_file, params), io.StringIO()
    batches = part.open(model.plan_)
    write(text, form, model, batches.unjudged())
    return text.getvalue(), batches.report


def _answers(model: Any, X: Any, proba: bool, novelty: bool) -> dict[str, Any]:
    if model.family == "novelty":
        scores = model.novelty(X)
        if not hasattr(model, "offset_"):
            return {"novelty": scores}
        return {"prediction": np.where(model.predict(X) < 0, "outlier", "ordinary"), "novelty": scores}
    answers = {"prediction": model.predict(X)}
    if proba:
        answers |= {
            f"p_{label}": column for label, column in zip(model.classes_, model.predict_proba(X).T, strict=True)
        }
    return answers | ({"novelty": model.novelty(X)} if novelty else {})
