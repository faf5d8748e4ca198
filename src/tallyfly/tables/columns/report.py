"""What reading one column found."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from tallyfly.base.matching import TRUTH, listed
from tallyfly.rows.column import MAX_CATEGORIES, Column

MANY_ROWS = 20  # from so many on, a column that is empty or mostly out of bounds is worth a note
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
    near_misses: dict[str, str] = field(default_factory=dict)  # some texts, and the values with other zeros they fit
    numerals_met: set[str] = field(default_factory=set)  # the known values in digits that occur as they are written
    n_na: int = 0  # rows with NA, where it might be one of the `codes_like_na`
    codes_like_na: Sequence[str] = ()

    def __add__(self, other: "ColumnReport") -> "ColumnReport":
        return ColumnReport(
            self.column,
            self.n_rows + other.n_rows,
            self.n_missing + other.n_missing,
            self.n_unknown + other.n_unknown,
            self.n_outside + other.n_outside,
            Counter(dict((self.unknown + other.unknown).most_common(_EXAMPLES))),
            dict(islice((self.near_misses | other.near_misses).items(), MAX_CATEGORIES)),
            self.numerals_met | other.numerals_met,
            self.n_na + other.n_na,
            self.codes_like_na or other.codes_like_na,
        )

    def add_unknown(self, text: str, count: int) -> None:
        self.n_unknown += count
        if text in self.unknown or len(self.unknown) < _EXAMPLES:
            self.unknown[text] += count

    def add_near_miss(self, text: str, known: str) -> None:
        if len(self.near_misses) < MAX_CATEGORIES:
            self.near_misses[text] = known

    def add_na(self, count: int, codes: Sequence[str]) -> None:
        self.n_na += count
        self.codes_like_na = codes

    @property
    def has_doubtful_values(self) -> bool:
        return bool(self.n_unknown or self.near_misses or self.n_na)

    @property
    def twin_codes(self) -> tuple[str, str] | None:
        """Two codes that both occur, differ only in zeros, and would be counted as one."""
        spelled = {known: known for known in self.numerals_met}
        for text, known in self.near_misses.items():
            if spelled.setdefault(known, text) != text:
                return spelled[known], text
        return None

    @property
    def near_misses_in_words(self) -> str:
        return (
            f"column {self.column.name!r} has {listed(self.near_misses, 3)}, taken for the plan's "
            f"{listed(self.near_misses.values(), 3)} though the zeros differ; if these are other codes, make a plan "
            "that has them"
        )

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
