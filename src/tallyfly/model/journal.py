"""What a party's model has learned since each of its latest shares, so that it can send just the change."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np

from tallyfly.base import container, records
from tallyfly.base.records import Within
from tallyfly.errors import require
from tallyfly.plans.plan import Plan
from tallyfly.sharing.history import STATE_DIGITS, State
from tallyfly.sums.classes import for_classes
from tallyfly.sums.counts import Extent
from tallyfly.sums.differences import Learned, difference
from tallyfly.sums.payload import PayloadKind

MOST_MARKS = 8
_MOST_NAMES = 16
_NAME = "journal"
Names = Annotated[tuple[State, ...], Within(most=_MOST_NAMES)]


class _Packed(NamedTuple):
    extent: Extent
    data: bytes

    @classmethod
    def of(cls, sums: Learned, kind: PayloadKind[Any]) -> "_Packed":
        return cls(kind.extent(sums), kind.pack(sums))

    def sums(self, kind: PayloadKind[Any]) -> Learned:
        return kind.unpack(self.data, self.extent, None)


@dataclass(frozen=True)
class _Record:
    marks: Annotated[tuple[Names, ...], Within(most=MOST_MARKS + 1)]
    steps: tuple[Extent, ...]
    origin: State | None = None

    def __post_init__(self) -> None:
        require(len(self.steps) == max(len(self.marks) - 1, 0), "its journal has the wrong number of steps")


@dataclass(frozen=True)
class Journal:
    """A *mark* is a moment at which the model shared, or was saved. It goes by the states that name that moment.

    It costs nothing until the model learns again.
    """

    marks: tuple[Names, ...] = ()  # the earliest first
    steps: tuple[_Packed, ...] = ()  # the rows between each mark and the next
    base: _Packed | None = None  # all the rows at the last mark, once there are more
    origin: str | None = None  # a state that all the model's rows came after
    has_sent: bool = False

    def before_learning(self, sums: Callable[[], Learned], kind: PayloadKind[Any]) -> "Journal":
        if self.base or not self.marks:
            return self
        now = sums()
        return replace(self.named(kind.digest(now)), base=_Packed.of(now, kind))

    def after_forgetting(self) -> "Journal":
        """Its steps would keep the rows that were forgotten."""
        return Journal(has_sent=self.has_sent)

    def marked(self, sums: Learned, kind: PayloadKind[Any]) -> "Journal":
        """With its last mark at the model's sums as they now stand."""
        if self.base is None:
            return replace(self, marks=self.marks or ((),))
        step = _Packed.of(difference(sums, self.base.sums(kind)), kind)
        marks = (*self.marks[-MOST_MARKS:], ())
        return replace(self, marks=marks, steps=(*self.steps, step)[-MOST_MARKS:], base=None)

    def named(self, state: str) -> "Journal":
        """With one more name for its last mark."""
        *earlier, last = self.marks
        names = tuple(dict.fromkeys([*last, state[:STATE_DIGITS]]))
        return replace(self, marks=(*earlier, names[-_MOST_NAMES:]))

    def after_sending(self, state: str) -> "Journal":
        return replace(self.named(state), has_sent=True)

    def learned_since(self, state: str, kind: PayloadKind[Any]) -> Learned | None:
        """Up to the last mark. None if it does not know the state."""
        known = [at for at, names in enumerate(self.marks) if state in names]
        if not known:
            return None
        steps = self.steps[known[-1] :]
        if len(steps) == 1:
            return steps[0].sums(kind)
        return kind.sum_of(step.sums(kind) for step in steps)

    def widened(self, sums: Learned, narrow: Plan, wide: Plan) -> "Journal":
        if not self.marks:
            return self
        kind = narrow.payload_kind
        journal = self.marked(sums, kind).named(kind.digest(sums))
        moved = (for_classes(step.sums(kind), narrow.classes or (), wide.classes or ()) for step in journal.steps)
        return replace(journal, steps=tuple(_Packed.of(step, wide.payload_kind) for step in moved))

    def to_arrays(self, sums: Callable[[], Learned], kind: PayloadKind[Any]) -> container.Arrays:
        """Nothing, for a model that has never shared."""
        if not self.has_sent:
            return {}
        journal = self.marked(sums(), kind) if self.base else self
        record = _Record(journal.marks, tuple(step.extent for step in journal.steps), journal.origin)
        parts = {f"{_NAME}.{at}": step.data for at, step in enumerate(journal.steps)}
        parts[_NAME] = records.encode(record)
        return {name: np.frombuffer(data, np.uint8) for name, data in parts.items()}

    @classmethod
    def from_arrays(cls, arrays: container.Arrays) -> "Journal":
        """It has a mark at the saved sums, which may be those of a share that was made just after they were saved."""
        if _NAME not in arrays:
            return cls(marks=((),))

        def data(name: str) -> bytes:
            return container.array(arrays, name, np.uint8, None).tobytes()

        record = records.decode(data(_NAME), _Record)
        steps = tuple(_Packed(extent, data(f"{_NAME}.{at}")) for at, extent in enumerate(record.steps))
        return cls(record.marks or ((),), steps, None, record.origin, has_sent=True)
