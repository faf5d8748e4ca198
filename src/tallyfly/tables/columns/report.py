"""What reading one column found."""

from collections import Counter
from dataclasses import dataclass, field

from tallyfly.base.matching import TRUTH, listed
from tallyfly.rows.column import Column

_EXAMPLES = 100
_LEAST_TO_JUDGE = 5  # values; with fewer, as in a request for one row, "mostly" says nothing


@dataclass
class ColumnReport:
    """Counts that add up across pieces and files."""

    column: Column
    n_rows: int = 0
    n_missing: int = 0
    n_unknown: int = 0  # values that are there but could not be used
    n_outside: int = 0  # of the plan's bounds
    unknown: Counter[str] = field(default_factory=Counter)  # some of the unknown values

    def __add__(self, other: "ColumnReport") -> "ColumnReport":
        return ColumnReport(
            self.column,
            self.n_rows + other.n_rows,
            self.n_missing + other.n_missing,
            self.n_unknown + other.n_unknown,
            self.n_outside + other.n_outside,
            Counter(dict((self.unknown + other.unknown).most_common(_EXAMPLES))),
        )

    def add_unknown(self, text: str, count: int) -> None:
        self.n_unknown += count
        if text in self.unknown or len(self.unknown) < _EXAMPLES:
            self.unknown[text] += count

    @property
    def n_present(self) -> int:
        return self.n_rows - self.n_missing

    @property
    def is_mostly_unknown(self) -> bool:
        return self.n_present >= _LEAST_TO_JUDGE and 2 * self.n_unknown > self.n_present

    @property
    def unknown_in_words(self) -> str:
        how_many = f"{self.n_unknown:,} of {self.n_present:,} values in column {self.column.name!r}"
        examples = listed((text for text, _ in self.unknown.most_common()), 4)
        if not self.column.is_indicator:
            return f"{how_many} could not be used ({examples})"
        known = self.column.categories or [word for word in TRUTH if len(word) > 1]
        return f"{how_many} are unknown to the plan ({examples}; it has {listed(known)})"
