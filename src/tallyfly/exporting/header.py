"""Writes a program's pieces out as one header."""

import hashlib
import re
from functools import cache
from importlib import resources

import jinja2
import numpy as np

from tallyfly.exporting.pieces import Piece, literals
from tallyfly.exporting.program import Program

# In a comment these would end it, seem to open another, or make a trigraph.
_UNSAFE = re.compile(r"(?<=/)\*|\*(?=/)|(?<=\?)\?")
_MOST_SHOWN = 500  # characters of a name; C99 promises lines of only 4,095


def _quoted(name: object) -> str:
    """Safe inside a comment, with Python's escapes."""
    text = str(name)
    shown = repr(text[:_MOST_SHOWN]) + "..." * (len(text) > _MOST_SHOWN)
    return _UNSAFE.sub(lambda found: f"\\x{ord(found[0]):02x}", shown)


def _double(value: float) -> str:
    return literals(np.array([value], np.float64))[0]


@cache
def _template(file_name: str, name: str) -> jinja2.Template:
    """Templates are written for the name "model". It is changed before any user's text is in them."""
    source = (resources.files(__package__) / "templates" / file_name).read_text("utf-8")
    source = re.sub(r"\b(model|MODEL)_", lambda found: f"{name if found[1] == 'model' else name.upper()}_", source)
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(quoted=_quoted, double=_double)
    return environment.from_string(source)


def header_of(program: Program, pieces: list[Piece], name: str, is_private: bool) -> str:
    parts = []
    for piece in pieces:
        parts.append(_template("tables.c", name).render(tables=piece.tables))
        parts.append(_template(piece.template, name).render(piece.facts))
    body = "\n\n".join(part.strip() for part in parts if part)
    # With the digest in its guard, a second model of the same name is an error, and is not passed over in silence.
    digest = hashlib.sha256(body.encode()).hexdigest()[:8].upper()
    facts = {"program": program, "plan": program.plan, "is_private": is_private}
    return _template("header.c", name).render(facts, body=body, digest=digest) + "\n"
