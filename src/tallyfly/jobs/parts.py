"""A part of one party's rows, which a task reads where it runs."""

from collections.abc import Callable
from typing import Any, Protocol

from tallyfly.plans.plan import Plan
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.report import Report
from tallyfly.tables.surveys import Survey


class Part(Protocol):
    def feed(self, plan: Plan, take: Callable[[Any, Any], object]) -> Report:
        """Calls `take(X, y)` on its rows, some at a time and never none. A refusal names the part.

        The report is not judged, since that is for the sum of all the parts'.
        """

    def survey(self, choices: Choices, labelled: bool) -> Survey | None:
        """None if it has no rows to learn from."""
