"""A part of one party's rows, which a task reads where it runs, and what the reading found."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from tallyfly.plans.plan import Plan
from tallyfly.tables.batches import Batches
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.columns.reader import ColumnReader
from tallyfly.tables.surveys import Survey

_OF_A_READER = ("n_rows", "n_missing", "n_unknown", "n_outside")


@dataclass
class Findings:
    """Whether a column is mostly unknown is a question about the whole table, so the parts' figures are added first."""

    figures: Counter[Any] = field(default_factory=Counter)
    unknown: Counter[tuple[int, str]] = field(default_factory=Counter)

    def note(self, batches: Batches) -> None:
        self.figures.update(
            n_rows=batches.n_rows, n_other_side=batches.n_other_side, n_empty=batches.table.n_empty_rows
        )
        for i, reader in enumerate(_readers(batches)):
            self.figures.update({(i, name): getattr(reader, name) for name in _OF_A_READER})
            self.unknown.update({(i, text): n for text, n in reader.unknown.most_common(4)})

    @classmethod
    def added(cls, parts: Sequence["Findings"]) -> "Findings":
        total = cls()
        for part in parts:
            total.figures += part.figures
            total.unknown += part.unknown
        return total

    def credit(self, unread: Batches) -> Batches:
        """Makes it as if `unread` had read every part, so that it can judge them."""
        unread.table.n_empty_rows = self.figures["n_empty"]
        unread.n_rows, unread.n_other_side = self.figures["n_rows"], self.figures["n_other_side"]
        for i, reader in enumerate(_readers(unread)):
            vars(reader).update({name: self.figures[i, name] for name in _OF_A_READER})
            reader.unknown = Counter({text: n for (column, text), n in self.unknown.items() if column == i})
        return unread


def _readers(batches: Batches) -> list[ColumnReader]:
    return [*batches.readers, *filter(None, [batches.label])]


class Part(Protocol):
    def feed(self, plan: Plan, take: Callable[[Any, Any], object]) -> Findings:
        """Calls `take(X, y)` on its rows, some at a time and never none. A refusal names the part."""

    def survey(self, choices: Choices, labelled: bool) -> Survey | None:
        """None if it has no rows to learn from."""
