"""Keeps at most a set number of rows from each person, so that noise can protect the person and not only a row."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tallyfly.base.matching import MISSING, loose, tidy
from tallyfly.base.text import folded
from tallyfly.errors import InvalidValueError, require
from tallyfly.rows.blocks import Rows

_WHOLE_WITH_ZEROS = re.compile(r"(-?[0-9]+)[.,]00?")


class People:
    """How many rows of each person a model has counted."""

    def __init__(self, rows_per_person: int, remembered: bool = True) -> None:
        self.rows_per_person = rows_per_person
        self.remembered = remembered  # no file carries people's ids
        self.held: dict[str, int] = {}


@dataclass
class Admission:
    """The rows to count. A person's first rows are kept, whoever else is in the data."""

    rows: Rows
    kept: np.ndarray | None = None
    people: People | None = None
    changed: dict[str, int] = field(default_factory=dict)

    def of(self, labels: np.ndarray) -> np.ndarray:
        return labels if self.kept is None else labels[self.kept]

    def commit(self) -> People | None:
        """Call once the rows are counted."""
        if self.people:
            self.people.held.update(self.changed)
        return self.people


def admit(people: People | None, fresh: bool, groups: Any, rows_per_person: int | None, rows: Rows) -> Admission:
    if groups is None:
        require(rows_per_person is None, "rows_per_person needs groups=, a person for each row")
        require(people is None, "this model limits each person's rows, so every batch needs groups=")
        return Admission(rows)
    require(fresh or people, "this model's earlier rows came without groups=, so people's rows cannot be limited")
    people = people or People(rows_per_person or 1)
    require(people.remembered, "a saved model does not know whose rows it holds; fit it afresh with groups=")
    require(
        rows_per_person in (None, people.rows_per_person), f"this model has rows_per_person={people.rows_per_person}"
    )
    ids = np.asarray(groups, object)
    require(ids.shape == (len(rows),), f"groups must name a person for each of the {len(rows)} rows")
    keep = np.zeros(len(ids), bool)
    changed: dict[str, int] = {}
    for row, person in enumerate(ids.tolist()):
        spelling = person_spelling(person)
        if not spelling:
            raise InvalidValueError(f"row {row} has no person in `groups=`, so that person's rows cannot be limited")
        key = person_key(spelling)
        n_counted = changed.get(key) or people.held.get(key, 0)
        if n_counted < people.rows_per_person:
            keep[row] = True
            changed[key] = n_counted + 1
    kept = np.flatnonzero(keep)
    return Admission(rows if keep.all() else rows.subset(kept), kept, people, changed)


def person_spelling(person: Any) -> str:
    """An id without what saving a table adds: padding, and the ".0" of a whole number. Empty if it names no one."""
    if isinstance(person, float) and person.is_integer():
        return str(int(person))
    text = str(person)
    if not (text.isascii() and text.isalnum()):
        text = tidy(text)
        if whole := _WHOLE_WITH_ZEROS.fullmatch(text):
            return whole[1]
    return "" if text in MISSING or text == "None" else text


def person_key(spelling: str) -> str:
    """Equal for spellings that may be one person's, such as "7" and "007", or "ab" and "AB".

    Holdouts hash it, so it is part of the formats.
    """
    if not (spelling.isascii() and spelling.isdigit()):
        spelling = folded(loose(spelling)).removesuffix(".0")
    return spelling.lstrip("0") or "0"
