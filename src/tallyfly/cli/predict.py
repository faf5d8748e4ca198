"""`tallyfly predict`."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TextIO

from typer import Option

from tallyfly.cli import options as o
from tallyfly.tables.formats.options import Reading


@o.reads_tables
def predict(
    model_file: o.ModelFile,
    data: o.Tables,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="A CSV, in place of stdout.")] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    explain: Annotated[bool, Option("--explain", help="Add each column's effect on the log-odds.")] = False,
    novelty: Annotated[bool, Option("--novelty", help="Add how new each row is, from 0 to 1.")] = False,
    ids: Annotated[list[str] | None, Option("--id", metavar="COL", help="Carry this column through.")] = None,
    allow_unknown: o.AllowUnknown = None,
    label: Annotated[str | None, Option(metavar="COL", help="A column to pass over, if the plan has no names.")] = None,
    calibrate: o.Calibrate = None,
    assignments: o.Assignments = None,
    scheduler: o.Scheduler = None,
    *,
    reading: Reading,
) -> None:
    """Write a prediction for each row of a table, as CSV."""
    from tallyfly.cli import predictions, settings, steps, talk
    from tallyfly.cli.sources import Sources
    from tallyfly.errors import require
    from tallyfly.model.novelty_filter import NoveltyFilter
    from tallyfly.tables.selection import Selection

    with talk.showing_notes():
        suffix = output.suffix.lower() if output else ""
        is_another_format = output and steps.is_table(output) and suffix not in (".csv", ".tsv")
        require(not is_another_format, f"predict writes CSV or TSV, not {suffix}")
        selection = Selection(carry=ids or (), allow_unknown=allow_unknown or ())
        sources = Sources(data, scheduler, reading, selection, label, needs_labels=False)
        if output:
            steps.check_output(output, [model_file, *sources.paths, calibrate], is_table=True)
        model = settings.apply(steps.open_file(model_file, "model"), assignments, bool(calibrate))
        require(model.plan.classifies or not proba, "a novelty model has no classes, and so no --proba")
        require(model.plan.classifies or not explain, "a novelty model has no classes, and so no --explain")
        if calibrate:
            steps.calibrate(model, calibrate, reading)
        if isinstance(model, NoveltyFilter) and model.threshold is None:
            talk.say("note: this merged model has no threshold, so only novelty is given; --calibrate DATA sets one")
        batches = sources.open(model.plan)
        form = predictions.Form(selection.carry, proba, explain, novelty, "\t" if suffix == ".tsv" else ",")
        with _destination(output) as file:
            if scheduler is not None:
                report = predictions.write_from_cluster(file, form, model, sources)
            else:
                predictions.write(file, form, model, talk.watched(batches, f"Predicting {sources.title}"))
                report = batches.report
        if n_empty := report.n_empty:
            talk.say(
                f"note: {n_empty:,} empty row(s) inside {sources.title} have no prediction; --id COL tells rows apart"
            )
        if output:
            talk.say(f"Wrote {output}: {report.n_rows:,} rows.")


@contextmanager
def _destination(output: Path | None) -> Iterator[TextIO]:
    """Nothing reaches the file, or stdout, until the whole table has been accepted."""
    from tallyfly.base import files

    if output and (output.is_file() or not output.exists()):
        with files.replacing(output) as draft, open(draft, "w", encoding="utf-8", newline="") as file:
            yield file
        return
    with tempfile.TemporaryFile() as spool:
        with open(spool.fileno(), "w", encoding="utf-8", newline="", closefd=False) as file:
            yield file
        spool.seek(0)
        if output:  # a pipe or a device
            with files.access("write", output), open(output, "wb") as target:
                shutil.copyfileobj(spool, target)
        else:
            shutil.copyfileobj(spool, sys.stdout.buffer)
