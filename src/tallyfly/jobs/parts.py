"""A part of one party's rows, which a task reads where it runs."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from tallyfly.plans.plan import Plan
from tallyfly.tables.batches import Batches
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.report import Report
from tallyfly.tables.surveys import Survey


class Chunk(NamedTuple):
    """Some of a part's rows, and never none."""

    X: Any
    y: np.ndarray | None
    persons: np.ndarray | None = None
    done: float = 1.0  # how much of the part has been read


Take = Callable[[Chunk], object]


class Part(Protocol):
    def feed(self, plan: Plan, take: Take) -> Report:
        """Gives `take` its rows. A refusal names the part. The report is not judged: that is for all parts' sum."""

    def survey(self, choices: Choices, labelled: bool) -> Survey | None:
        """None if it has no rows to learn from."""


class TablePart(Part, Protocol):
    """One that is read from a file."""

    def inferring_nothing(self) -> Self:
        """Read so that no row bears on how another is."""


def feed_batches(batches: Batches, take: Take) -> Report:
    for batch in batches.unjudged():
        take(Chunk(batch.X, batch.y, batch.persons, batch.done))
    return batches.report
