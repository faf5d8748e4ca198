"""Finds whether people have several rows each, in memory that does not grow with the table."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyfly.base.matching import MISSING, name_key, tidy
from tallyfly.encoders.draws import mix
from tallyfly.errors import InvalidValueError
from tallyfly.tables.columns.fields import holds
from tallyfly.tables.columns.identifiers import least_people, names_people
from tallyfly.tables.formats.table import Table

MOST_KEPT = 2**18  # ids
_NO_ONE = pa.array([text.lower() for text in MISSING])


@dataclass(frozen=True)
class Repeats:
    """The rows of each id in one column. It adds up across pieces and files.

    Past `MOST_KEPT` ids it keeps those with the lowest hashes: a random sample of the people, each with all their rows.
    """

    column: str
    n_rows: int = 0  # those with an id
    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64), repr=False)  # rising
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64), repr=False)

    def including(self, ids: pa.Array) -> "Repeats":
        return self.including_hashes(_hashes(_folded(ids)))

    def including_hashes(self, hashes: np.ndarray) -> "Repeats":
        n_rows = len(hashes)
        if len(self.hashes) == MOST_KEPT:
            hashes = hashes[hashes <= self.hashes[-1]]
        return self + Repeats(self.column, n_rows, *np.unique(hashes, return_counts=True))

    def __add__(self, other: "Repeats") -> "Repeats":
        n_rows = self.n_rows + other.n_rows
        if not len(other.hashes):
            return Repeats(self.column, n_rows, self.hashes, self.counts)
        hashes = np.concatenate([self.hashes, other.hashes])
        order = np.argsort(hashes, kind="stable")
        hashes = hashes[order]
        starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
        counts = np.add.reduceat(np.concatenate([self.counts, other.counts])[order], starts)
        return Repeats(self.column, n_rows, hashes[starts[:MOST_KEPT]], counts[:MOST_KEPT].copy())

    @property
    def n_people(self) -> int:
        """An estimate, past `MOST_KEPT`."""
        return round(self.n_rows / self.counts.mean()) if self.n_rows else 0

    @property
    def most_rows(self) -> int:
        """Of one person among those kept."""
        return int(self.counts.max(initial=0))

    @property
    def crowding(self) -> float:
        """The rows of a row's person, on average."""
        return round(float(np.average(self.counts, weights=self.counts)), 2) if self.n_rows else 1.0

    @property
    def shows_repeats(self) -> bool:
        return self.most_rows > 1 and self.n_people >= least_people(self.column)

    def __str__(self) -> str:
        about = "about " if len(self.hashes) == MOST_KEPT else ""
        return (
            f"column {self.column!r} names {about}{self.n_people:,} people in {self.n_rows:,} rows, "
            f"some of them {self.most_rows:,} times"
        )


@dataclass(frozen=True)
class RepeatsByColumn:
    """Of each column whose name suggests people's ids. Columns of one name add up."""

    columns: tuple[Repeats, ...] = ()

    @classmethod
    def of_table(cls, table: Table, aside: Sequence[int] = ()) -> "RepeatsByColumn":
        """In a pass of its own."""
        sought = people_columns(table.names, aside)
        found = cls.named([table.names[at] for at in sought])
        for piece in table.pieces(sought) if sought else ():
            found = found.including([fields.array for fields in piece.fields])
        return found

    @classmethod
    def named(cls, names: Sequence[str]) -> "RepeatsByColumn":
        return cls(tuple(Repeats(tidy(name)) for name in names))

    def including(self, ids: Sequence[pa.Array]) -> "RepeatsByColumn":
        """With more rows: an array for each of its columns."""
        return RepeatsByColumn(tuple(map(Repeats.including, self.columns, ids)))

    def __add__(self, other: "RepeatsByColumn") -> "RepeatsByColumn":
        by_key: dict[str, Repeats] = {}
        for found in (*self.columns, *other.columns):
            key = name_key(found.column)
            by_key[key] = by_key[key] + found if key in by_key else found
        return RepeatsByColumn(tuple(by_key.values()))

    @property
    def plainest(self) -> Repeats | None:
        """The column in which people most plainly have several rows each."""
        repeated = [found for found in self.columns if found.shows_repeats]
        return max(repeated, key=lambda found: found.n_rows - found.n_people, default=None)


def people_columns(names: Sequence[str], aside: Sequence[int]) -> list[int]:
    return [at for at, name in enumerate(names) if names_people(name) and at not in aside]


def require_one_row_each(repeated: Repeats | None, title: str) -> None:
    """Noise that is fitted to one row does not hide a person who has many."""
    if repeated:
        raise InvalidValueError(
            f"{title}: {repeated}, and noise for one row would not hide them; protect each person with "
            f"`person={repeated.column!r}` and `rows_per_person=`, or only each row with `protect_rows=True`"
        )


def _folded(ids: pa.Array) -> pa.Array:
    """The ids that are there, as bytes. It only has to notice repeats, so it is rougher than `person_key`."""
    if pa.types.is_nested(ids.type):
        return pa.array([], pa.binary())
    if "binary" in str(ids.type):
        return ids.drop_null().cast(pa.binary())
    if pa.types.is_floating(ids.type):
        with suppress(pa.ArrowInvalid):
            ids = ids.cast(pa.int64())
    texts = pc.ascii_lower(pc.ascii_trim_whitespace(ids.drop_null().cast(pa.string())))
    texts = texts.filter(pc.invert(pc.is_in(texts, _NO_ONE)))
    if holds(texts, b".0"):
        texts = pc.replace_substring_regex(texts, r"\.0+$", "")
    return pc.ascii_ltrim(texts, "0").cast(pa.binary())


def _hashes(ids: pa.Array) -> np.ndarray:
    """The sum of a hash of each byte with its place, since Arrow has no hash to call and Python's loop is slow."""
    if not len(ids):
        return np.zeros(0, np.uint64)
    _, offsets, data = ids.buffers()
    ends = np.frombuffer(offsets, np.int32)[ids.offset : ids.offset + len(ids) + 1]
    octets = np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]]
    ends = ends - ends[0]
    places = np.arange(1, len(octets) + 1, dtype=np.uint64) - np.repeat(ends[:-1].astype(np.uint64), np.diff(ends))
    running = np.zeros(len(octets) + 1, np.uint64)
    np.cumsum(mix(places << 8 | octets), out=running[1:])
    return np.diff(running[ends])
