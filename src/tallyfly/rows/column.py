"""A column as a plan records it, and the features that it becomes."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from tallyfly.base.matching import name_key
from tallyfly.base.numerals import are_codes, as_integer, has_spare_zeros
from tallyfly.errors import require, require_at_most

Kind = Literal["number", "category", "boolean", "date", "label"]
MAX_CATEGORIES = 2**12
USUAL_CATEGORIES = 2**8  # a column with more is used only if asked for
MAX_COLUMNS = 2**16


@dataclass(frozen=True)
class Column:
    """A category becomes one 0/1 feature for each of its values. Any other kind is one feature; a date counts days."""

    name: str
    kind: Kind
    categories: tuple[str, ...] = ()
    aliases: dict[str, str] = field(default_factory=dict, hash=False)  # other spellings, each with its category
    missing: tuple[str, ...] = ()  # codes for no value, beside the usual ones
    bounds: tuple[float, float] | None = None  # a value outside them is reported, and used as it is
    rank: int | None = None  # see `in_feature_order`
    exact_zeros: bool = False  # whether 0042 is unknown, and not the category 042
    century_by_bounds: bool = False  # whether the bounds place a year of two digits, and not the span 1940 to 2039

    def __post_init__(self) -> None:
        what = f"column {self.name!r}"
        require(bool(self.categories) == (self.kind == "category"), f"{what} needs categories if it is a category")
        require_at_most(len(self.categories), MAX_CATEGORIES, f"the number of categories in {what}")
        require(len(set(self.categories)) == len(self.categories), f"{what} lists a category twice")
        strays = self.kind != "label" and set(self.aliases.values()).difference(self.categories)
        require(not strays, f"{what} has an alias for no category")
        require(self.bounds or not self.century_by_bounds, f"{what} needs bounds to tell a year's century by")
        if self.bounds:
            low, high = self.bounds
            require(-math.inf < low <= high < math.inf, f"the bounds of {what} must be finite, low first")

    @classmethod
    def category(cls, name: str, categories: Sequence[str], **fields: Any) -> "Column":
        """For a new plan. Zeros that a number would not have show that the categories are codes."""
        spelled = categories if are_codes(categories) else map(as_integer, categories)
        exact_zeros = any(map(has_spare_zeros, spelled))
        return cls(name, "category", tuple(categories), exact_zeros=exact_zeros, **fields)

    @property
    def n_features(self) -> int:
        return len(self.categories) or 1

    @property
    def is_indicator(self) -> bool:
        return self.kind in ("category", "boolean")

    @property
    def identity(self) -> tuple[Any, ...]:
        """What decides the counts."""
        identity: list[Any] = [name_key(self.name), self.kind, self.categories, self.aliases, self.missing]
        # Only where they are set, so that a plan without them keeps its fingerprint.
        if self.exact_zeros:
            identity.append("exact zeros")
        if self.century_by_bounds:
            identity.append(self.bounds)
        return tuple(identity)

    def spanning(self, low: float, high: float) -> "Column":
        """With bounds for values seen, rounded outwards so that they give away no one's exact value."""
        if self.is_indicator:
            return self
        span = (high - low) or abs(high)
        if not 1e-290 < span < 1e290:
            return self
        digits = -math.floor(math.log10(span) - 0.5)
        step = 10.0**-digits
        below = round(math.floor(low / step) * step, digits)
        above = round(math.ceil(high / step) * step, digits)
        return replace(self, bounds=(min(below, float(low)), max(above, float(high))))


Columns = tuple[Column, ...]


def date_text(n_days: float) -> str:
    return str(np.datetime64(int(np.clip(np.floor(n_days), -1e9, 1e9)), "D"))


def ranked(columns: Sequence[Column]) -> Columns:
    """Ranks the columns by name (x2 before x10), so that their order in a file changes no count."""

    def natural(i: int) -> tuple[list[str], str]:
        parts = re.split(r"([0-9]+)", name_key(columns[i].name))
        return [part.zfill(20) if j % 2 else part for j, part in enumerate(parts)], columns[i].name

    ranks = np.argsort(sorted(range(len(columns)), key=natural)).tolist()
    if ranks == sorted(ranks):
        return tuple(columns)
    return tuple(replace(column, rank=rank) for column, rank in zip(columns, ranks, strict=True))


def in_feature_order(columns: Sequence[Column]) -> list[Column]:
    """The order in which the encoder sees them. Callers' arrays always follow the order in which they are listed."""
    return sorted(columns, key=lambda column: column.rank or 0)


def column_order(columns: Sequence[Column]) -> np.ndarray:
    """For each column in that order, its position as listed."""
    return np.argsort([column.rank or 0 for column in columns], kind="stable")


def column_of_each_feature(columns: Sequence[Column]) -> list[Column]:
    """In the order in which the encoder sees them."""
    return [column for column in in_feature_order(columns) for _ in range(column.n_features)]


def column_numbers(columns: Sequence[Column]) -> np.ndarray:
    """For each feature of the columns as listed, its column's position."""
    return np.repeat(np.arange(len(columns)), [column.n_features for column in columns])


def feature_order(columns: Sequence[Column]) -> np.ndarray:
    """For each of the encoder's features, its position among the features of the columns as listed."""
    return np.argsort(np.array([column.rank or 0 for column in columns])[column_numbers(columns)], kind="stable")


def feature_names(columns: Sequence[Column]) -> list[str]:
    return [
        name
        for column in columns
        for name in [f"{column.name} = {category}" for category in column.categories] or [column.name]
    ]
