"""What the two encoders' settings have in common."""

from dataclasses import dataclass
from typing import Annotated

from tallyfly.base.records import Within

Seed = Annotated[int, Within(least=0, most=2**63 - 1)]
Positive = Annotated[int, Within(least=1, most=2**63 - 1)]


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """Everything that decides a row's cells. A field that settles an estimator's parameter has its name.

    Specs also come from other parties' files, so each checks all that its kernels rely on.
    """

    n_features: Positive
    random_state: Seed
