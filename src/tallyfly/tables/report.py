"""What reading a table under a plan found. The reports of its parts add up to the whole table's."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tallyfly.base.matching import find_columns
from tallyfly.errors import TallyflyWarning
from tallyfly.rows.labels import Label
from tallyfly.tables.columns.categories import na_in_words
from tallyfly.tables.columns.policy import STRICT, Policy
from tallyfly.tables.columns.report import MANY_ROWS, ColumnReport
from tallyfly.tables.repeats import Repeats, RepeatsByColumn, require_one_row_each
from tallyfly.tables.selection import Selection


@dataclass(frozen=True)
class Report:
    """`Report()` is that of no rows. Whether a column is mostly unknown is a question about the whole table, so add
    the parts' reports first, and then `judge` the sum.
    """

    title: str = "X"
    selection: Selection = field(default_factory=Selection)
    policy: Policy = STRICT
    columns: tuple[ColumnReport, ...] = ()
    label: ColumnReport | None = None
    class_rows: Counter[Label] = field(default_factory=Counter)  # of the rows given
    n_rows: int = 0  # those given
    n_other_side: int = 0  # those that the holdout left out
    n_unusable: int = 0  # those that a lenient reading skipped for having no value, or no sure person
    n_empty: int = 0  # blank lines between the first row and the last
    missing: tuple[str, ...] = ()  # the reading's own codes for no value
    is_guessed: bool = False  # see `Rows.is_guessed`
    repeats: RepeatsByColumn = field(default_factory=RepeatsByColumn)

    def __add__(self, other: "Report") -> "Report":
        described = self if self.columns else other
        columns = described.columns
        if self.columns and other.columns:
            columns = tuple(ours + theirs for ours, theirs in zip(self.columns, other.columns, strict=True))
        return replace(
            described,
            columns=columns,
            label=self.label + other.label if self.label and other.label else described.label,
            class_rows=self.class_rows + other.class_rows,
            n_rows=self.n_rows + other.n_rows,
            n_other_side=self.n_other_side + other.n_other_side,
            n_unusable=self.n_unusable + other.n_unusable,
            n_empty=self.n_empty + other.n_empty,
            is_guessed=self.is_guessed or other.is_guessed,
            repeats=self.repeats + other.repeats,
        )

    @property
    def n_unlabelled(self) -> int:
        return self.label.n_missing if self.label else 0

    @property
    def repeated_people(self) -> Repeats | None:
        """The column in which people most plainly have several rows each, if one was looked for."""
        return self.repeats.plainest

    def require_one_row_each(self, title: str) -> None:
        """If the selection asked."""
        if self.selection.seek_people:
            require_one_row_each(self.repeated_people, title)

    @property
    def _labels(self) -> list[ColumnReport]:
        return [self.label] if self.label else []

    def judge(self, title: str | None = None) -> None:
        """Refuses a table that does not fit the plan, if the policy refuses, and warns of what could not be used.

        A sum has its first part's title, so give the whole table's.
        """
        title = title or self.title
        for fault in self._faults(title):
            self.policy.refuse(fault)
        for doubt in self._doubts():
            warnings.warn(f"{title}: {doubt}", TallyflyWarning, stacklevel=2)
        warn_unlabelled(self.n_unlabelled, title)

    def _faults(self, title: str) -> Iterator[str]:
        names = [found.column.name for found in self.columns]
        allowed = find_columns(names, self.selection.allow_unknown, "the plan")
        for at, found in enumerate(self.columns):
            if found.is_mostly_unknown and at not in allowed:
                yield (
                    f"{title}: {found.unknown_in_words}; recode them, give the plan aliases for them, or count them "
                    f"as missing with `allow_unknown={found.column.name!r}`"
                )
        judged = [found for at, found in enumerate(self.columns) if at not in allowed]
        for found in [*judged, *self._labels]:
            if twins := found.twin_codes:
                yield (
                    f"{title}: column {found.column.name!r} has both {twins[0]!r} and {twins[1]!r}, which the plan "
                    "would count as one; if they are, write them alike, and if not, make a plan that has both"
                )
        if self.n_rows:
            return
        if self.n_other_side:
            yield f"`holdout=` leaves none of the {self.n_other_side:,} rows of {title} to use"
        else:
            yield no_rows_in_words(self.n_unlabelled, title)

    def _doubts(self) -> Iterator[str]:
        for found in self.columns:
            name = found.column.name
            if found.n_unknown:
                yield f"{found.unknown_in_words}, and count as missing"
            elif found.n_rows >= MANY_ROWS and not found.n_present:
                yield f"column {name!r} has no values"
            elif found.n_present >= MANY_ROWS and 2 * found.n_outside > found.n_present:
                yield f"most values in column {name!r} are outside the plan's bounds; check their unit"
        for found in [*self.columns, *self._labels]:
            if found.near_misses:
                yield found.near_misses_in_words
            if found.n_na:
                yield na_in_words(found.column.name, found.n_na, found.codes_like_na)
        if self.label and self.label.n_unknown:
            yield f"{self.label.unknown_in_words}, and their rows are skipped"
        if self.n_unusable:
            yield (
                f"{self.n_unusable:,} row(s) are skipped for having no value, no person, or an id that is also written "
                "in another way, such as aB3 beside Ab3"
            )
        holdout = self.selection.holdout
        total = self.n_rows + self.n_other_side
        if holdout and total and self.selection.splits_by_row:
            if repeated := self.repeated_people:
                yield (
                    f"{repeated}, so they are on both sides of the split, and scores will be better than for new "
                    f"people; `person={repeated.column!r}` keeps each on one side"
                )
            part = (self.n_rows if holdout.held_out else self.n_other_side) / total
            if abs(part - holdout.fraction) > max(0.05, 2 / total**0.5):
                yield f"{part:.0%} of the rows are held out, since equal rows go together; `person=` splits by an id"


def no_rows_in_words(n_unlabelled: int, title: str) -> str:
    return f"no row of {title} has a label" if n_unlabelled else f"{title} has a header but no rows"


def warn_unlabelled(n_rows: int, title: str) -> None:
    if n_rows:
        warnings.warn(f"{n_rows:,} row(s) of {title} have no label and are skipped", TallyflyWarning, stacklevel=3)
