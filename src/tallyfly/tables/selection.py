"""Which of a table's rows are wanted."""

from collections.abc import Sequence
from dataclasses import dataclass

from tallyfly.tables.holdout import Holdout


@dataclass(frozen=True)
class Selection:
    """Which rows are wanted, and what of them beside the features."""

    person: str | None = None  # the column that says whose each row is
    holdout: Holdout | None = None
    carry: Sequence[str] = ()  # columns whose text goes along with the rows
    allow_unknown: Sequence[str] = ()  # columns whose values may be mostly unknown
    seek_people: bool = False  # whether to look for a column in which people repeat; see `Report.repeated_people`
    finds_persons: bool = False  # whether, with no `person`, a column that is named as people's ids sets `Rows.persons`

    @property
    def splits_by_row(self) -> bool:
        return self.holdout is not None and not self.person

    @property
    def names(self) -> list[str]:
        """The columns that it needs."""
        return [*self.carry, self.person] if self.person else list(self.carry)
