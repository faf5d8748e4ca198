"""Which of its rows a party kept back, so that a model is never judged on rows that it learned."""

from dataclasses import dataclass
from typing import Annotated, Literal

from tallyfly.base.records import Within

Hashing = Literal["exact", "float32"]  # of a row's numbers: every bit, or what float32 and a workbook both keep


@dataclass(frozen=True)
class Split:
    fraction: Annotated[float, Within(least=0, below=1)] = 0.0  # 0: every row was counted
    person: str | None = None  # the column whose ids were hashed, if not each row's values
    hashing: Hashing = "exact"
    missing: tuple[str, ...] = ()  # the party's own codes for no value, which change a row's hash
