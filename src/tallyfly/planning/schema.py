"""A schema: the columns and classes as a person declares them, so that a plan needs no rows. See docs/schema.md."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise
from typing import Any, Literal

from tallyfly.base import files, records
from tallyfly.base.matching import canonical, name_key, tidy
from tallyfly.base.numerals import as_integer
from tallyfly.errors import InvalidTypeError, InvalidValueError, require, require_at_most
from tallyfly.planning.spreads import Counted, Declared, Spread, SpreadSummary
from tallyfly.rows.column import MAX_COLUMNS, Column, Kind
from tallyfly.rows.labels import Label, classes_in
from tallyfly.tables.columns.dates import fits_usual_centuries, parse_date
from tallyfly.tables.columns.faults import Unreadable

MAX_SCHEMA_BYTES = 2**24
Amount = float | str  # or a date
Values = list[Label] | dict[str, list[Label] | Label]  # the second gives each its aliases


@dataclass(frozen=True)
class _Entry:
    kind: Literal["number", "category", "boolean", "date"] | None = None
    bounds: tuple[Amount, Amount] | None = None
    typical: tuple[Amount, Amount] | None = None
    cuts: list[Amount] | None = None
    categories: Values | None = None
    missing: list[Label] | Label = field(default_factory=list)

    @property
    def amounts(self) -> list[Amount]:
        return [*(self.bounds or ()), *(self.typical or ()), *(self.cuts or ())]


@dataclass(frozen=True)
class _Document:
    columns: dict[str, Any]
    label: str | None = None
    classes: Values | None = None
    missing: list[Label] | Label = field(default_factory=list)  # in every column


def read_schema(source: Any) -> tuple[SpreadSummary, tuple[Label, ...] | None]:
    """The features and classes that a TOML or JSON file, or a dict of the same shape, declares."""
    if not isinstance(source, Mapping | str | os.PathLike):
        raise InvalidTypeError(f"schema must be a path or a dict, not a {type(source).__name__}")
    with files.blame("the schema" if isinstance(source, Mapping) else os.fspath(source), InvalidValueError):
        document = _convert(source if isinstance(source, Mapping) else _decode(source), _Document)
        require(document.columns, "it declares no columns")
        require_at_most(len(document.columns), MAX_COLUMNS, "the number of columns")
        require(name_key(document.label or "\0") not in map(name_key, document.columns), "its label is also a column")
        columns = []
        spreads = []
        for name, entry in document.columns.items():
            with files.blame(f"column {name!r}", InvalidValueError):
                column, column_spreads = _column(name, _convert(entry, _Entry), _texts(document.missing))
            columns.append(column)
            spreads += column_spreads
        summary = SpreadSummary(spreads, tuple(columns))
        aliases = _aliases(document.classes)
        require(document.label or not aliases, "classes with aliases need a label")
        if document.label:
            summary.label_column = Column(document.label, "label", aliases=aliases, missing=_texts(document.missing))
        return summary, classes_in(list(document.classes)) if document.classes else None


def _decode(path: files.Path) -> Any:
    data = files.read(path)
    require_at_most(len(data), MAX_SCHEMA_BYTES, "its size in bytes")
    if os.fspath(path).lower().endswith(".json"):
        return records.parse(data)
    return records.parse_toml(data)


def _convert(value: Any, kind: type[Any]) -> Any:
    try:
        return records.decode(json.dumps(value, default=_plain).encode(), kind)
    except (ValueError, TypeError) as error:
        raise InvalidValueError(f"{error}; the fields are {', '.join(records.names_of(kind))}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, range | set | date):
        return str(value) if isinstance(value, date) else list(value)
    raise TypeError(f"it cannot hold a {type(value).__name__}")


def _texts(values: list[Label] | Label) -> tuple[str, ...]:
    values = values if isinstance(values, list) else [values]
    return tuple(tidy(value) if isinstance(value, str) else as_integer(canonical(str(value))) for value in values)


def _aliases(values: Values | None) -> dict[str, str]:
    if not isinstance(values, dict):
        return {}
    aliases: dict[str, str] = {}
    for name, others in values.items():
        for alias in _texts(others):
            meant = aliases.setdefault(alias, alias if alias in values else name)
            require(meant == name, f"{alias!r} stands for both {meant!r} and {name!r}")
    return aliases


def _implied_kind(entry: _Entry) -> Kind:
    if entry.categories is not None:
        return "category"
    return "date" if any(isinstance(amount, str) for amount in entry.amounts) else "number"


def _column(name: str, entry: _Entry, shared_codes: tuple[str, ...]) -> tuple[Column, list[Spread]]:
    kind = entry.kind or _implied_kind(entry)
    missing = tuple(dict.fromkeys(shared_codes + _texts(entry.missing)))
    require(bool(entry.categories) == (kind == "category"), "a category needs categories, and no other kind has any")
    if kind not in ("category", "boolean"):
        return _column_of_amounts(name, entry, kind, missing)
    require(not entry.amounts, f"a {kind} has no bounds, typical range or cuts")
    if entry.categories:
        categories = tuple(entry.categories) if isinstance(entry.categories, dict) else _texts(entry.categories)
        column = Column.category(name, categories, aliases=_aliases(entry.categories), missing=missing)
    else:
        column = Column(name, kind, missing=missing)
    return column, [Counted.indicator(1, max(column.n_features, 2))] * column.n_features


def _column_of_amounts(name: str, entry: _Entry, kind: Kind, missing: tuple[str, ...]) -> tuple[Column, list[Spread]]:
    require(entry.amounts, 'it needs bounds, a typical range, cuts, categories, or kind = "boolean"')
    bounds, typical, cuts = (
        [_amount(amount, kind) for amount in given or ()] for given in (entry.bounds, entry.typical, entry.cuts)
    )
    require(bounds == sorted(bounds) and typical == sorted(typical), "a range must have its low end first")
    require(all(a < b for a, b in pairwise(cuts)), "its cuts must rise")
    everything = bounds + typical + cuts
    ends = min(everything), max(everything)
    require(not bounds or ends == tuple(bounds), "its typical range and cuts must lie within its bounds")
    start, *_, stop = typical or (cuts if len(cuts) > 1 else ends)
    by_bounds = kind == "date" and bool(bounds) and not fits_usual_centuries(*ends)
    column = Column(name, kind, missing=missing, bounds=ends if bounds else None, century_by_bounds=by_bounds)
    return column, [Declared(ends, (start, stop), cuts or None)]


def _amount(amount: Amount, kind: str) -> float:
    if not isinstance(amount, str):
        require(kind == "number" and math.isfinite(amount), f"{amount} is not a finite {kind}")
        return amount
    require(kind == "date", f"{amount!r} is not a number; write numbers without quotes")
    try:
        return parse_date(tidy(amount), None)
    except Unreadable:
        raise InvalidValueError(
            f"{amount!r} is neither a number without quotes nor a date such as 2024-01-31"
        ) from None
