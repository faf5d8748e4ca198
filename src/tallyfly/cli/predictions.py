"""The rows that `predict` writes, made here or on Dask's workers."""

import io
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TextIO

import numpy as np

from tallyfly.base.matching import name_key
from tallyfly.cli.sources import Sources
from tallyfly.errors import require
from tallyfly.jobs.folders import FilePart
from tallyfly.jobs.runners import SentModel
from tallyfly.model import explaining
from tallyfly.model.classifier import Classifier
from tallyfly.model.model import Model
from tallyfly.model.novelty_filter import NoveltyFilter
from tallyfly.model.scorers import softmax
from tallyfly.rows.blocks import Rows
from tallyfly.tables.batches import Batch
from tallyfly.tables.csv_output import CsvOutput
from tallyfly.tables.inputs import rows_under
from tallyfly.tables.report import Report


class Form(NamedTuple):
    carry: Sequence[str]
    proba: bool
    explain: bool
    novelty: bool
    separator: str


def write(file: TextIO, form: Form, model: Model, batches: Iterable[Batch]) -> None:
    writer = None
    for batch in batches:
        answers = _answers(model, rows_under(model.plan, model.device, batch.X), form)
        writer = writer or CsvOutput(file, _header(form, list(answers)), form.separator)
        writer.write([*batch.carried, *answers.values()])


def write_from_cluster(file: TextIO, form: Form, model: Model, sources: Sources) -> Report:
    total = Report()
    with sources.cluster() as (runner, parts):
        for text, report in runner.each(_written, parts, form, SentModel.of(model, runner.n_jobs)):
            has_header = total.n_rows > 0
            file.write(text.partition("\n")[2] if has_header else text)
            total += report
    total.judge(sources.title)
    return total


def _written(part: FilePart, form: Form, sent: SentModel) -> tuple[str, Report]:
    model = sent.opened()
    batches = part.open(model.plan)
    text = io.StringIO()
    write(text, form, model, batches.unjudged())
    return text.getvalue(), batches.report


def _header(form: Form, answer_names: list[str]) -> list[str]:
    taken = set(map(name_key, answer_names))
    for name in form.carry:
        require(name_key(name) not in taken, f"--id {name!r} would give the output two columns of that name; rename it")
        taken.add(name_key(name))
    return [*form.carry, *answer_names]


def _as_written(labels: np.ndarray) -> np.ndarray:
    """Classes that are floats are whole numbers."""
    return np.char.mod("%.0f", labels) if labels.dtype.kind == "f" else labels


def _answers(model: Model, rows: Rows, form: Form) -> dict[str, np.ndarray]:
    if isinstance(model, Classifier):
        return _classified(model, rows, form)
    if isinstance(model, NoveltyFilter) and model.threshold is not None:
        predictions, novelty = model.predictions_and_novelty(rows)
        return {"prediction": np.where(predictions < 0, "outlier", "ordinary"), "novelty": novelty}
    return {"novelty": model.novelty(rows)}


def _classified(model: Classifier, rows: Rows, form: Form) -> dict[str, np.ndarray]:
    answers = {}
    if form.proba:
        scores = model.scores(rows)
        answers["prediction"] = _as_written(model.likeliest(scores))
        for label, column in zip(_as_written(model.classes), softmax(scores).T, strict=True):
            answers[f"p_{label}"] = column
    else:
        answers["prediction"] = _as_written(model.predict(rows))
    if form.explain:
        answers |= _effects(model, rows)
    if form.novelty:
        answers["novelty"] = model.novelty(rows)
    return answers


def _effects(model: Classifier, rows: Rows) -> dict[str, np.ndarray]:
    names = [f"effect_{column.name}" for column in explaining.columns_of(model.plan)]
    return dict(zip([*names, "cells_effect", "baseline"], model.effects(rows).T, strict=True))
