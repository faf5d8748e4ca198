"""A model in, a header out."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tallyfly.base import files
from tallyfly.errors import TallyflyWarning, require
from tallyfly.exporting.cost import Part, cost_of, scores_in_header
from tallyfly.exporting.header import header_of
from tallyfly.exporting.pieces import bytes_of
from tallyfly.exporting.program import Program
from tallyfly.exporting.scoring import Scoring
from tallyfly.exporting.shrinking import shrunk
from tallyfly.exporting.watching import Watching
from tallyfly.model.classifier import Classifier
from tallyfly.model.model import Model
from tallyfly.model.novelty_filter import NoveltyFilter
from tallyfly.plans.parameters import checked
from tallyfly.rows.blocks import Rows

MOST_BYTES = 2**27  # C counts a table's bits in 32
_NAME = re.compile(r"[A-Za-z](_?[A-Za-z0-9]){0,23}")  # C++ keeps names with two underscores in a row for itself


def program_of(model: Model) -> Program:
    if isinstance(model, NoveltyFilter):
        return Watching.of(model)
    assert isinstance(model, Classifier)
    return Scoring.of(model)


def export_model(
    model: Model,
    path: files.Path,
    name: str,
    max_bytes: int | None,
    parts: Iterable[Part] | None,
    ordinary: Rows | None = None,
) -> dict[str, Any]:
    """Writes the header, and returns the facts of it. The parts are read only once the program is settled.

    `ordinary` are the rows on which a filter was just calibrated.
    """
    require(
        isinstance(name, str) and _NAME.fullmatch(name),
        f"`name=` starts every name in the header, so it must be up to 24 ASCII letters and digits, a letter first, "
        f"with single underscores between them if you like; {repr(name)[:80]} is not",
    )
    max_bytes = checked("max_bytes", max_bytes)
    whole = program_of(model)
    program = whole if max_bytes is None else shrunk(whole, min(max_bytes, MOST_BYTES))
    if isinstance(program, Watching) and program.threshold is not None and program.n_units < whole.n_units:
        assert isinstance(model, NoveltyFilter)
        program = _with_own_threshold(model, program, ordinary)
    pieces = program.pieces()
    n_bytes = bytes_of(pieces)
    require(
        n_bytes <= MOST_BYTES,
        f"this model would take {n_bytes:,} bytes in C, and the limit is {MOST_BYTES:,}; shrink it with `max_bytes=`",
    )
    facts = {
        "name": name,
        "bytes": n_bytes,
        "table_bytes": sum(piece.table_bytes for piece in pieces),
        "units": [whole.n_units, program.n_units],
        "private": model.is_private,
        "cost": None if parts is None else cost_of(model, program, parts),
    }
    files.write(path, header_of(program, pieces, name, model.is_private).encode(), public=model.is_private)
    return facts


def _with_own_threshold(model: NoveltyFilter, program: Watching, ordinary: Rows | None) -> Watching:
    """Fewer cells spread the scores, so the model's threshold flags more of them."""
    if ordinary is None:
        message = (
            "this shrunk filter has the whole model's threshold, and may flag several times as many rows; "
            "give `tallyfly export` some ordinary rows with --calibrate DATA, to set its own"
        )
        warnings.warn(message, TallyflyWarning, stacklevel=4)
        return program
    scores = scores_in_header(model, program, ordinary)
    return replace(program, threshold=model.threshold_among(scores))
