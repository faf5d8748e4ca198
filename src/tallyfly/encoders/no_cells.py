"""The encoder of a model that is its additive part alone."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tallyfly.base import limits
from tallyfly.encoders.base import Circuit, Encoder
from tallyfly.errors import require_at_most


@dataclass(frozen=True, kw_only=True)
class NoCells(Encoder):
    """Every row counts in the same place, so that the tally holds only each class's rows."""

    kind: Literal["none"] = "none"

    def __post_init__(self) -> None:
        require_at_most(self.n_features, limits.MAX_FEATURES, "the number of features")


class NoCircuit(Circuit):
    n_slots = 1
    cost = 10
    used_features = np.zeros(1, np.int64)

    def encode(self, X: np.ndarray, out: np.ndarray, first: int) -> None:
        out[0, first : first + len(X)] = 0
