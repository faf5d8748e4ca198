"""Keeps at most a set number of rows from each person, so that noise can protect the person and not only a row."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tallyfly.base.text import folded
from tallyfly.errors import InvalidValueError, require
from tallyfly.rows.blocks import Rows


class People:
    """How many rows of each person a model has counted."""

    def __init__(self, rows_per_person: int, remembered: bool = True) -> None:
        self.rows_per_person, self.remembered = rows_per_person, remembered  # no file carries people's ids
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
    keep, changed = np.zeros(len(ids), bool), dict[str, int]()
    for row, person in enumerate(map(person_key, ids.tolist())):
        if not person:
            raise InvalidValueError(f"row {row} has no person in groups, so that person's rows cannot be limited")
        if (n := changed.get(person) or people.held.get(person, 0)) < people.rows_per_person:
            keep[row], changed[person] = True, n + 1
    kept = np.flatnonzero(keep)
    return Admission(rows if keep.all() else rows.subset(kept), kept, people, changed)


def person_key(person: Any) -> str:
    """One spelling for 7, 7.0 and "007", and for "ab" and "AB ": to merge two people is safe, to split one is not."""
    text = str(person).strip()
    if text in ("", "None", "nan", "NaN", "<NA>", "NaT"):
        return ""
    return folded(text).removesuffix(".0").lstrip("0") or "0"
