"""Steps that several commands take."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from tallyfly import describing
from tallyfly.batches import Batches, Selection, gather
from tallyfly.cli import talk
from tallyfly.cli.options import Family, with_settings
from tallyfly.columns.choosing import Choices
from tallyfly.columns.matching import listed
from tallyfly.encoders.spec import require
from tallyfly.errors import FileAccessError, InvalidValueError
from tallyfly.estimators.entry import ESTIMATORS, load
from tallyfly.holdout import Holdout
from tallyfly.io.tables.opening import PARQUET, WORKBOOKS, open_table
from tallyfly.io.tables.options import Reading
from tallyfly.plan import Plan
from tallyfly.rows import Rows
from tallyfly.sample import labelled_rows, sample_batches
from tallyfly.surveys import Survey

_TABLES = (".csv", ".tsv", ".gz", *PARQUET, *WORKBOOKS)
_MOST_COLUMNS_SHOWN = 60


def check_output(output: Path, inputs: Iterable[Path | None], is_table: bool = False) -> None:
    """Refuses before any work is done."""
    for source in filter(None, inputs):
        if os.path.isfile(output) and os.path.exists(source) and os.path.samefile(output, source):
            raise InvalidValueError(f"{output} is also an input, and would be lost; choose another name")
    if not is_table and output.suffix.lower() in _TABLES:
        raise InvalidValueError(f"{output} is named like a table, which this command does not write; choose another")
    if os.path.isdir(output) or not os.path.isdir(output.parent):
        fault = "it is a folder" if os.path.isdir(output) else "its folder does not exist"
        raise FileAccessError(f"cannot write {output}: {fault}")


def open_file(path: Path, kind: str) -> Any:
    """A model also serves where a plan is wanted."""
    require(path.suffix.lower() not in _TABLES, f"{path} is a table, where a {kind} is wanted; the {kind} comes first")
    held = load(path)
    found = describing.kind_of_file(held)
    if (found, kind) == ("model", "plan"):
        return held.plan_
    require(
        found == kind, f"{path} is a {found}, not a {kind}" + "; merge it first" * ((found, kind) == ("share", "model"))
    )
    return held


def new_estimator(family: Family, settings: list[str] | None) -> Any:
    return with_settings(ESTIMATORS[family](), settings)


def selection(
    fraction: float | None, person: str | None, allow_unknown: list[str] | None = None, held_out: bool = False
) -> Selection:
    holdout = None if fraction is None else Holdout(fraction, held_out)
    return Selection(person, holdout, allow_unknown=allow_unknown or ())


def read_sample(
    data: Path, reading: Reading, estimator: Any, label: str | None, chosen: Choices, rows: Selection
) -> tuple[Rows, np.ndarray | None]:
    """A table with no plan yet, in memory."""
    expected: Sequence[str] = [*filter(None, [label]), *rows.names]
    table = open_table(data, reading, expected)
    if estimator.family == "novelty" and label:
        chosen, label = chosen.ignoring(label), None
    require_label(label, estimator, table.names)
    with talk.progress(f"Looking at {data}") as advance:
        batches = sample_batches(table, label, chosen, rows, estimator._reads_by_position(), advance)
    sample = labelled_rows(talk.watched(batches, f"Reading {data}"), batches.label)
    say_held_out(batches)
    return sample


def require_label(label: str | None, estimator: Any, names: Sequence[str]) -> None:
    require(
        label or estimator.family == "novelty",
        f"name the column of classes with --label (one of {listed(filter(None, names), 12)}), or use --model novelty",
    )


def say_held_out(batches: Batches) -> None:
    if batches.n_other_side:
        talk.say(f"{batches.n_other_side:,} rows are held out; score with the same --holdout uses just those.")


def calibrate(model: Any, data: Path, reading: Reading) -> None:
    require(model.family == "novelty", "--calibrate is for novelty models")
    model.calibrate(gather(talk.watched(Batches.open(data, model.plan_, reading), f"Reading {data}"))[0])


def show_columns(plan: Plan, to: TextIO, most: int | None = _MOST_COLUMNS_SHOWN) -> None:
    columns = plan.columns or ()
    rows = [(column.name, str(column.kind), describing.column_in_words(column)) for column in columns[:most]]
    if len(rows) < len(columns):
        rows.append((f"and {len(columns) - len(rows):,} more", "", "inspect lists them all"))
    if plan.classes:
        rows.append((plan.label or "(classes)", "label", listed(plan.classes, 30)))
    talk.show_table(("column", "kind", "values"), rows, "<", to)


def show_parties(parties: list[dict[str, Any]], to: TextIO) -> None:
    def row(party: dict[str, Any]) -> tuple[object, ...]:
        parts = f"{party['part_of_rows']:.1%}", f"{party['part_of_noise']:.1%}"
        if not (privacy := party["privacy"]):
            return party["party"], party["version"], f"{party['rows']:,}", *parts, "none: exact counts"
        unit = f"person of up to {n:,} row(s)" if (n := privacy["rows_per_person"]) else "row"
        noise = f"ε = {privacy['epsilon']:g}, δ = {privacy['delta']:g} for each {unit}"
        return party["party"], party["version"], f"about {party['estimated_rows']:,}", *parts, noise

    talk.show_table(("party", "version", "rows", "of rows", "of noise", "privacy"), map(row, parties), "<>>>><", to)


def show_survey(survey: Survey, to: TextIO) -> None:
    columns = describing.facts(survey)["columns"]
    rows = [(c["name"], "" if c["missing"] is None else c["missing"], c["holds"]) for c in columns]
    talk.show_table(("column", "missing", "what the survey holds"), rows, "<><", to)


def save(held: Any, output: Path, what: str, as_json: bool) -> None:
    """Writes a plan, survey, share or model, and says what it reveals."""
    held.save(output)
    talk.say(f"Wrote {output}: {what}.")
    talk.say(describing.reveals(held))
    if as_json:
        talk.show_json({"output": str(output), **describing.facts(held)})


def beside_json(as_json: bool) -> TextIO:
    """Where a table goes: it is the result, unless JSON is."""
    return sys.stderr if as_json else sys.stdout
