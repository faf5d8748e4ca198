"""Steps that several commands take."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tallyfly.base import files
from tallyfly.base.matching import listed
from tallyfly.cli import describing, talk
from tallyfly.errors import FileAccessError, InvalidValueError, require
from tallyfly.jobs.loading import open_any
from tallyfly.model.model import Model
from tallyfly.model.novelty_filter import NoveltyFilter
from tallyfly.plans.settings import Settings
from tallyfly.rows.blocks import Rows
from tallyfly.tables.batches import Batches, gather
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.excerpt import Excerpt, excerpt_of
from tallyfly.tables.formats.opening import TABLE_SUFFIXES, open_table
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.holdout import NEWEST_HASHING, Holdout
from tallyfly.tables.report import Report
from tallyfly.tables.sample import sample_batches
from tallyfly.tables.selection import Selection

_TABLES = (".gz", *TABLE_SUFFIXES)


def check_output(output: Path, inputs: Iterable[Path | None], is_table: bool = False) -> None:
    """Refuses before any work is done."""
    for source in filter(None, inputs):
        if os.path.isfile(output) and os.path.exists(source) and os.path.samefile(output, source):
            raise InvalidValueError(f"{output} is also an input, and would be lost; choose another name")
    files.require_replaceable(output)
    if not is_table and output.suffix.lower() in _TABLES:
        raise InvalidValueError(f"{output} is named like a table, which this command does not write; choose another")
    if os.path.isdir(output) or not os.path.isdir(output.parent):
        fault = "it is a folder" if os.path.isdir(output) else "its folder does not exist"
        raise FileAccessError(f"cannot write {output}: {fault}")


def is_table(path: Path) -> bool:
    return path.suffix.lower() in _TABLES


def open_file(path: Path, kind: str) -> Any:
    """A model also serves where a plan is wanted."""
    require(not is_table(path), f"{path} is a table, where a {kind} is wanted; the {kind} comes first")
    held: Any = open_any(path)
    found = describing.kind_of_file(held)
    if (found, kind) == ("model", "plan"):
        return held.plan
    advice = "; merge it first" if found.endswith("share") and kind == "model" else ""
    require(found == kind, f"{path} is a {found}, not a {kind}{advice}")
    return held


def selection(fraction: float | None, person: str | None, allow_unknown: list[str] | None = None) -> Selection:
    """The rows to learn from."""
    holdout = None if fraction is None else Holdout(fraction, hashing=NEWEST_HASHING)
    return Selection(person, holdout, allow_unknown=allow_unknown or ())


def read_excerpt(
    data: Path, reading: Reading, settings: Settings, label: str | None, chosen: Choices, rows: Selection
) -> Excerpt:
    """Of a table with no plan yet."""
    table = open_table(data, reading, [*filter(None, [label]), *rows.names])
    if label and not settings.family.classifies:
        chosen = chosen.ignoring(label)
        label = None
    require_label(label, settings, table.names)
    with talk.progress(f"Looking at {data}") as advance:
        batches = sample_batches(table, label, chosen, rows, settings.reads_by_position, advance)
    with talk.progress(f"Reading {data}") as advance:
        excerpt = excerpt_of(batches, advance)
    say_held_out(batches.report)
    return excerpt


def require_label(label: str | None, settings: Settings, names: Sequence[str]) -> None:
    require(
        label or not settings.family.classifies,
        f"name the column of classes with --label (one of {listed(filter(None, names), 12)}), or use --model novelty",
    )


def say_held_out(report: Report) -> None:
    if report.n_other_side:
        talk.say(f"{report.n_other_side:,} rows are held out; score with the same --holdout uses just those.")


def calibrate(model: Model, data: Path, reading: Reading) -> Rows:
    """Returns the rows."""
    if not isinstance(model, NoveltyFilter):
        raise InvalidValueError("--calibrate is for novelty models")
    rows, _ = gather(talk.watched(Batches.open(data, model.plan, reading), f"Reading {data}"))
    model.calibrate(rows)
    return rows


def save(held: Any, output: Path, what: str, as_json: bool) -> None:
    """Writes a plan, survey, share or model, and says what it reveals."""
    held.save(output)
    talk.say(f"Wrote {output}: {what}.")
    talk.say(describing.reveals(held))
    if as_json:
        talk.show_json({"output": str(output), **describing.facts(held)})
