"""Whether people have several rows each in the data frames that a model learns, for the sake of a private share."""

from typing import TYPE_CHECKING, Any

from tallyfly.base.packages import needing_packages
from tallyfly.rows.arrays import is_frame
from tallyfly.tables.columns.identifiers import names_people

if TYPE_CHECKING:
    from tallyfly.tables.repeats import RepeatsByColumn


def repeats_in_frame(X: Any) -> "RepeatsByColumn | None":
    """None unless X is a frame with a column that is named like people's ids."""
    if not (is_frame(X) and any(names_people(str(name)) for name in X.columns)):
        return None
    with needing_packages("reading a column of people's ids", "or give the plan's features as an array of numbers"):
        from tallyfly.tables.formats.frames import MemoryTable
        from tallyfly.tables.formats.options import Reading
        from tallyfly.tables.repeats import RepeatsByColumn

    return RepeatsByColumn.of_table(MemoryTable.of_frame(X, Reading()))
