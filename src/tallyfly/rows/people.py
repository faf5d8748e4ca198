"""Keeps at most a set number of rows from each person, so that noise can protect the person and not only a row."""

import hashlib
import re
import warnings
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tallyfly.base.matching import MISSING, loose, quoted, tidy
from tallyfly.base.text import folded
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.rows.blocks import Rows

_WHOLE_WITH_ZEROS = re.compile(r"(-?[0-9]+)[.,]00?")


class Spelled(NamedTuple):
    """The rows met with one spelling of an id."""

    spelling: str
    n_counted: int = 0
    n_left_out: int = 0


Person = tuple[Spelled, ...]  # ids that have one key


class People:
    """How many rows of each person a model has met."""

    def __init__(self, rows_per_person: int, remembered: bool = True) -> None:
        self.rows_per_person = rows_per_person
        self.remembered = remembered  # no file carries people's ids
        self.held: dict[str, Person] = {}  # by key
        self._first_row_of: dict[str, int] = {}
        self._first_rows = array("q")  # for each counted row, the first of its person's

    def note_counted(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._first_rows.append(self._first_row_of.setdefault(key, len(self._first_rows)))

    def have_returned(self, n_latest: int) -> bool:
        """Whether anyone in the latest counted rows is in an earlier one too."""
        start = len(self._first_rows) - n_latest
        return min(self._first_rows[start:], default=start) < start


@dataclass
class Admission:
    """The rows to count. A person's first rows are kept, whoever else is in the data."""

    rows: Rows
    kept: np.ndarray | None = None
    people: People | None = None
    changed: dict[str, Person] = field(default_factory=dict)
    counted: list[str] = field(default_factory=list)  # each kept row's key

    def of(self, labels: np.ndarray) -> np.ndarray:
        return labels if self.kept is None else labels[self.kept]

    def commit(self) -> People | None:
        """Call once the rows are counted."""
        if self.people:
            self.people.held.update(self.changed)
            self.people.note_counted(self.counted)
        return self.people


def admit(people: People | None, fresh: bool, groups: Any, rows_per_person: int | None, rows: Rows) -> Admission:
    if groups is None:
        require(rows_per_person is None, "`rows_per_person=` needs `groups=`, a person for each row")
        require(people is None, "this model limits each person's rows, so every batch needs `groups=`")
        return Admission(rows)
    require(fresh or people, "this model's earlier rows came without `groups=`, so people's rows cannot be limited")
    people = people or People(rows_per_person or 1)
    require(people.remembered, "a saved model does not know whose rows it holds; fit it afresh with `groups=`")
    require(
        rows_per_person in (None, people.rows_per_person), f"this model has `rows_per_person={people.rows_per_person}`"
    )
    ids = _ids_of(groups, len(rows))
    rows = rows.of_persons(ids)
    starts, lengths = _runs(ids)
    admitted = []  # how many of each run's first rows
    changed: dict[str, Person] = {}
    counted: list[str] = []
    for row, person, n_rows in zip(starts.tolist(), ids[starts].tolist(), lengths.tolist(), strict=True):
        spelling = person_spelling(person)
        if not spelling:
            raise InvalidValueError(f"row {row} has no person in `groups=`, so that person's rows cannot be limited")
        key = person_key(spelling)
        met = changed.get(key) or people.held.get(key, ())
        n_admitted, changed[key] = _with_rows(met, spelling, n_rows, people.rows_per_person)
        admitted.append(n_admitted)
        counted += [key] * n_admitted
    kept = np.flatnonzero(np.arange(len(ids)) < np.repeat(starts + admitted, lengths))
    return Admission(rows if len(kept) == len(ids) else rows.subset(kept), kept, people, changed, counted)


def _runs(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and length of each run of one object. A table's reader gives one object for all the rows of an id."""
    addresses = np.fromiter(map(id, ids), np.int64, len(ids))
    starts = np.flatnonzero(np.diff(addresses, prepend=0))
    return starts, np.diff(starts, append=len(ids))


def with_groups(rows: Rows, groups: Any) -> Rows:
    return rows if groups is None else rows.of_persons(_ids_of(groups, len(rows)))


def _ids_of(groups: Any, n_rows: int) -> np.ndarray:
    ids = np.asarray(groups, object)
    require(ids.shape == (n_rows,), f"`groups=` must name a person for each of the {n_rows} rows")
    return ids


def warn_of_rows_left_out(n_rows: int, n_counted: int) -> None:
    """For a caller who named people, and no limit."""
    if n_counted < n_rows:
        message = (
            f"`groups=` counts one row of each person, so {n_rows - n_counted:,} of {n_rows:,} are left out; "
            "say how many to count with `rows_per_person=`"
        )
        warnings.warn(message, TallyflyWarning, stacklevel=3)


def _with_rows(met: Person, spelling: str, n_rows: int, rows_per_person: int) -> tuple[int, Person]:
    """How many of some more rows are counted, and what has then been met."""
    n_counted = n_left_out = 0
    room = rows_per_person
    others = []
    for each in met:
        room -= each.n_counted
        if each.spelling == spelling:
            _, n_counted, n_left_out = each
        else:
            others.append(each)
    n_admitted = min(n_rows, room)
    ours = Spelled(spelling, n_counted + n_admitted, n_left_out + n_rows - n_admitted)
    if others and n_admitted < n_rows:
        _require_limit_holds(ours, others, rows_per_person)
    return n_admitted, (*others, ours)


def _require_limit_holds(ours: Spelled, others: list[Spelled], rows_per_person: int) -> None:
    """If aB3 and Ab3 are two people, removing one admits rows of the other: up to twice what the noise covers."""
    theirs = others[0]
    n_changed_without_them = theirs.n_counted + min(theirs.n_counted, ours.n_left_out)
    require(
        len(others) == 1 and n_changed_without_them <= rows_per_person,
        f"the ids {quoted(theirs.spelling)} and {quoted(ours.spelling)} may be one person's or two people's, and no "
        f"limit of {rows_per_person:,} row(s) would hold in both cases; write each person's id in one way, and let two "
        "people's differ by more than case or zeros",
    )


def spelled_in_several_ways(spellings: Iterable[str]) -> set[str]:
    """The spellings that share their key with another."""
    first_of: dict[str, str] = {}
    doubtful: set[str] = set()
    for spelling in spellings:
        first = first_of.setdefault(person_key(spelling), spelling)
        if first != spelling:
            doubtful.update((first, spelling))
    return doubtful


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
    is_plain = spelling.isascii() and spelling.isalnum() and (spelling.isdigit() or spelling[0].isalpha())
    key = spelling.lower() if is_plain else folded(loose(spelling)).removesuffix(".0")  # the first is only quicker
    return key.lstrip("0") or "0"


def person_hashes(persons: np.ndarray) -> np.ndarray:
    """Equal for ids that may be one person's, and 0 for a row that names no one."""
    ids = persons.tolist()
    position_of = {person: position for position, person in enumerate(dict.fromkeys(ids))}
    positions = np.fromiter(map(position_of.__getitem__, ids), np.int64, len(ids))
    spellings = list(map(person_spelling, position_of))
    is_someone = np.array(list(map(bool, spellings)), bool)
    return (text_hashes(map(person_key, spellings)) * is_someone)[positions]


def text_hashes(texts: Iterable[str]) -> np.ndarray:
    digests = b"".join(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")
