"""The groups into which a column divides the rows that are scored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from tallyfly.base.matching import listed, loose, name_key, tidy
from tallyfly.errors import require
from tallyfly.rows.column import Column, Columns
from tallyfly.rows.column_rows import ColumnRows
from tallyfly.rows.people import person_spelling
from tallyfly.sums.score_payload import MOST_GROUPS

MISSING = "(missing)"
OTHER = "(other)"


@dataclass(frozen=True)
class Grouping:
    """By a plan's category, by bands of one of its numbers, by declared values, or by whatever values are met."""

    name: str
    column: Column | None = None  # the plan's, if the groups come from its values
    cuts: tuple[float, ...] = ()
    declared: tuple[str, ...] = ()
    _spellings: dict[str, str] = field(default_factory=dict, compare=False)

    @classmethod
    def of(
        cls, columns: Columns | None, name: str, declared: Sequence[Any] = (), cuts: Sequence[float] = ()
    ) -> "Grouping":
        require(not (len(declared) and len(cuts)), "give one of `by_values=` and `by_cuts=`")
        require(max(len(declared), len(cuts)) < MOST_GROUPS, f"there may be at most {MOST_GROUPS} groups")
        column = next((each for each in columns or () if name_key(each.name) == name_key(name)), None)
        if len(cuts):
            require(column and column.kind == "number", f"`by_cuts=` is for one of the plan's numbers, not {name!r}")
            require(np.isfinite(np.asarray(cuts, float)).all(), "`by_cuts=` must be finite numbers")
            return cls(column.name if column else name, column, cuts=tuple(sorted(set(map(float, cuts)))))
        if column and column.is_indicator:
            require(not len(declared), f"the plan declares the values of {name!r}; leave out `by_values=`")
            return cls(column.name, column)
        values = [tidy(str(value)) for value in declared]
        is_each_once = len({*map(loose, [*values, OTHER])}) == len(values) + 1
        require(is_each_once and all(values), f"`by_values=` must each name a group of its own, not {listed(values)}")
        return cls(tidy(name), declared=tuple(sorted(values, key=loose)))

    @property
    def fixed(self) -> tuple[str, ...] | None:
        """Every group's name, if they are known without looking at any row."""
        if self.cuts:
            cuts = list(map(_in_full, self.cuts))
            between = [f"{low} to under {high}" for low, high in pairwise(cuts)]
            return f"under {cuts[0]}", *between, f"{cuts[-1]} and over", MISSING
        if self.column:
            return *(self.column.categories or ("false", "true")), MISSING
        return (*self.declared, OTHER) if self.declared else None

    def of_features(self, rows: ColumnRows) -> np.ndarray:
        """Each row's group, by name."""
        assert self.column and self.fixed
        values = rows.values[[each.name for each in rows.columns].index(self.column.name)]
        numbers = np.searchsorted(self.cuts, values, "right") if self.cuts else values
        return np.array(self.fixed, object)[np.where(np.isnan(values), -1, numbers).astype(np.int64)]

    def of_texts(self, texts: np.ndarray) -> np.ndarray:
        """Each row's group, by name."""
        known = {loose(value): value for value in self.declared}
        found: dict[tuple[type, str], str] = {}  # by type too, since 1 == True, and no row may bear on another's group
        names = np.empty(len(texts), object)
        for row, value in enumerate(texts.tolist()):
            key = type(value), str(value)
            if key not in found:
                found[key] = known.get(loose(str(value)), OTHER) if known else self._as_first_met(value)
            names[row] = found[key]
        return names

    def _as_first_met(self, value: Any) -> str:
        """So that "North" and "north " are one group."""
        spelling = person_spelling(value) or MISSING
        return self._spellings.setdefault(loose(spelling), spelling)

    def require_few(self, n_groups: int) -> None:
        require(
            n_groups <= MOST_GROUPS,
            f"column {self.name!r} has more than {MOST_GROUPS} values, too many for `by=`; name those wanted with "
            "`by_values=`, or divide a number with `by_cuts=`",
        )

    def in_order(self, names: Sequence[str]) -> list[str]:
        if self.fixed:
            return [name for name in self.fixed if name in names]
        return sorted(names, key=_place)


def _in_full(cut: float) -> str:
    """Rounded, close cuts would give two groups one name."""
    return f"{cut:g}" if float(f"{cut:g}") == cut else repr(cut).removesuffix(".0")


def _place(name: str) -> tuple[bool, bool, str]:
    """Whole numbers in their order, then texts, then the missing."""
    return name == MISSING, not name.isdigit(), name.zfill(20) if name.isdigit() else name
