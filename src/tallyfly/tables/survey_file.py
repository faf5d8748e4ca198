"""A survey's file: counts of texts in the header, and all histograms, and all counts by class, end to end in arrays."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, starmap
from typing import Annotated, Any, Literal

import numpy as np

from tallyfly.base import container, limits, records
from tallyfly.base.records import Within
from tallyfly.errors import require
from tallyfly.rows.column import MAX_CATEGORIES, MAX_COLUMNS
from tallyfly.tables.columns.by_class import ByClass
from tallyfly.tables.columns.histogram import Histogram
from tallyfly.tables.columns.profile import Profile

_MOST_ROWS = 2**40  # so that the sum of many surveys cannot wrap
_HISTOGRAMS = "numbers", "dates"
_BY_CLASS = "numbers_by_class", "dates_by_class", "texts_by_class"
Count = Annotated[int, Within(least=0, most=_MOST_ROWS)]
Texts = Annotated[dict[str, Annotated[int, Within(least=1, most=_MOST_ROWS)]], Within(most=MAX_CATEGORIES)]


@dataclass(frozen=True)
class _Buckets:
    n: Annotated[int, Within(least=1, most=Histogram.most)]
    shift: Annotated[int, Within(least=0, most=63)]
    low: float
    high: float


@dataclass(frozen=True)
class _Keys:
    n: Annotated[int, Within(least=1, most=MAX_CATEGORIES)]
    shift: Annotated[int, Within(least=0, most=63)] = 0


@dataclass(frozen=True)
class _Column:
    name: Annotated[str, Within(least=1)]
    kept: bool
    categorical: bool
    left_out: Annotated[str, Within(most=200)]
    n_text: Count
    n_with_units: Count
    whole: bool
    texts: Texts | None
    numbers: _Buckets | None
    dates: _Buckets | None
    numbers_by_class: _Keys | None = None
    dates_by_class: _Keys | None = None
    texts_by_class: _Keys | None = None


@dataclass(frozen=True)
class _Header:
    profiles: Annotated[list[_Column], Within(least=1, most=MAX_COLUMNS)]
    n_rows: Annotated[int, Within(least=1, most=_MOST_ROWS)]
    named: bool
    label: str | None
    label_kind: Literal["text", "boolean"] | None
    label_counts: Texts
    by_class: bool = False


def _sorted(counts: Counter[str]) -> dict[str, int]:
    """The order of first appearance would tell which values share the first rows."""
    return dict(sorted(counts.items()))


def write(fields: dict[str, Any]) -> bytes:
    columns = []
    histograms = []
    tables = []
    for profile in fields["profiles"]:
        entry = {name: getattr(profile, name) for name in records.names_of(_Column)}
        for name in _HISTOGRAMS:
            found = entry[name]
            histograms.append(found)
            entry[name] = _Buckets(len(found.keys), found.shift, found.low, found.high) if found.n else None
        for name in _BY_CLASS:
            table = entry[name]
            tables.append(table)
            entry[name] = _Keys(len(table.keys), table.shift) if len(table.keys) else None
        entry["texts"] = profile.texts and _sorted(profile.texts)
        columns.append(_Column(**entry))
    fields = {**fields, "profiles": columns, "label_counts": _sorted(fields["label_counts"])}
    header = _Header(**fields)
    arrays = {name: np.concatenate([getattr(found, name) for found in histograms]) for name in ("keys", "counts")}
    if header.by_class:
        labels = tuple(header.label_counts)
        arrays["class_keys"] = np.concatenate([table.keys for table in tables])
        arrays["class_counts"] = np.concatenate([table.at(table.keys, labels, table.shift) for table in tables])
    return container.wrap("survey", header, container.pack(arrays))


def _listed(header: _Header, names: Sequence[str]) -> list[Any]:
    """These fields of each column, in turn."""
    return [getattr(column, name) for column in header.profiles for name in names]


def _n_keys(listed: list[Any]) -> int:
    return sum(each.n for each in listed if each)


def _spans(listed: list[Any]) -> Iterator[tuple[Any, slice]]:
    """Each with its run in the arrays."""
    edges = accumulate((each.n if each else 0 for each in listed), initial=0)
    return zip(listed, starmap(slice, pairwise(edges)), strict=True)


def _histograms(header: _Header, arrays: container.Arrays) -> Iterator[Histogram]:
    listed = _listed(header, _HISTOGRAMS)
    keys = container.array(arrays, "keys", np.uint64, _n_keys(listed))
    counts = container.array(arrays, "counts", np.int64, len(keys))
    require(((counts > 0) & (counts <= header.n_rows)).all(), "its counts are out of range")
    for buckets, span in _spans(listed):
        if buckets is None:
            yield Histogram()
        else:
            yield Histogram(Histogram.most, keys[span], counts[span], buckets.shift, buckets.low, buckets.high)


def _tables_by_class(header: _Header, arrays: container.Arrays) -> Iterator[ByClass]:
    labels = tuple(sorted(header.label_counts))
    class_rows = np.array([header.label_counts[label] for label in labels])
    every = _listed(header, _BY_CLASS)
    n_keys = _n_keys(every)
    require(labels if header.by_class else not n_keys, "its counts by class do not go with its labels")
    for listed, span in _spans(every):
        if listed is None:
            yield ByClass()
            continue
        keys = container.array(arrays, "class_keys", np.uint64, n_keys)[span]
        counts = container.array(arrays, "class_counts", np.int64, n_keys, len(labels))[span]
        in_range = ((counts >= 0) & (counts <= class_rows)).all() and (counts.sum(axis=0) <= class_rows).all()
        require(in_range and (keys[1:] > keys[:-1]).all(), "its counts by class do not add up")
        yield ByClass(keys, labels, counts, listed.shift)


def read(opened: container.Container) -> dict[str, Any]:
    header = opened.header("survey", _Header)
    n_buckets = _n_keys(_listed(header, _HISTOGRAMS))
    n_class_keys = _n_keys(_listed(header, _BY_CLASS))
    n_bytes = 16 * n_buckets + 8 * n_class_keys * (1 + len(header.label_counts))
    limits.require_memory(4 * n_bytes, "its content", "survey fewer columns")
    arrays = container.unpack(opened.payload, n_bytes)
    tables = _tables_by_class(header, arrays)
    histograms = _histograms(header, arrays)
    profiles = []
    for column in header.profiles:
        entry = records.fields_of(column)
        entry["texts"] = None if column.texts is None else Counter(column.texts)
        entry |= {name: next(histograms) for name in _HISTOGRAMS}
        entry |= {name: next(tables) for name in _BY_CLASS}
        profile = Profile(**entry)
        profiles.append(profile)
        adds_up = profile.texts is None or profile.texts.total() == profile.n_present
        sound = profile.numbers.is_sound and profile.dates.is_sound and profile.n_present <= header.n_rows
        require(adds_up and sound, f"its counts for column {profile.name!r} do not add up")
    labels = Counter(header.label_counts)
    require(labels.total() in (0, header.n_rows), "its classes' rows do not add up to its own")
    require(header.label_kind != "boolean" or set(labels) <= {"true", "false"}, "its labels are not of their type")
    return records.fields_of(header) | {"profiles": profiles, "label_counts": labels}
