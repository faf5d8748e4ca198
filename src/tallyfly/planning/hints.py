"""What is known, when a plan is made, about the counting that will follow."""

from dataclasses import dataclass, fields
from typing import Any

from tallyfly.plans import parameters


@dataclass(frozen=True)
class Hints:
    expected_rows: int | None = None  # of all parties together
    expected_parties: int | None = None
    epsilon: float | None = None
    delta: float = 0.0
    max_share_bytes: int | None = None
    cells_percent: int = 100  # of the privacy budget; the planner sets it, where moments take the rest
    beside_sliding: bool = False  # the planner sets it, where sliding tuples do most of the work

    @classmethod
    def checked(cls, *values: Any) -> "Hints":
        return cls(*(parameters.checked(field.name, value) for field, value in zip(fields(cls), values, strict=False)))
