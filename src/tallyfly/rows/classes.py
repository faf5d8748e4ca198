"""Telling a column of classes from a measurement."""

from collections.abc import Mapping
from typing import Any

from tallyfly.base.matching import listed
from tallyfly.errors import InvalidValueError

MOST_LONE = 20  # classes with one row that any table may have
_MOST_LONE_PART = 0.1  # of the classes; with five rows a class, dealt at random, a thirtieth have one


def refuse_measurement(class_rows: Mapping[Any, int]) -> None:
    """Refuses labels such as survival times: numbers with gaps between them, of which many occur only once.

    Text is never a measurement, and neither are classes numbered in turn, however few rows each has.
    """
    if not class_rows or any(isinstance(label, str) for label in class_rows):
        return
    n_classes = len(class_rows)
    has_gaps = max(class_rows) - min(class_rows) >= n_classes
    n_lone = sum(n_rows == 1 for n_rows in class_rows.values())
    if has_gaps and n_lone > max(MOST_LONE, _MOST_LONE_PART * n_classes):
        raise InvalidValueError(
            f"the label has {n_classes:,} different numbers ({listed(sorted(class_rows), 3)}), {n_lone:,} of them in "
            "one row each, so it looks like a measurement; cut it into a few classes or, if these are the classes, "
            "declare them in a schema"
        )
