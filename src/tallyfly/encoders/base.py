"""What all encoders, and all circuits, have in common."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from tallyfly.base.records import Within
from tallyfly.errors import require
from tallyfly.kernels.cells import ANY_CLASS

Seed = Annotated[int, Within(least=0, most=2**63 - 1)]
Positive = Annotated[int, Within(least=1, most=2**63 - 1)]


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """Everything that decides a row's cells. A field that settles an estimator's parameter has its name.

    Encoders also come from other parties' files, so each checks all that its kernels rely on.
    """

    n_features: Positive
    random_state: Seed

    @property
    def n_wires(self) -> int:
        """How many inputs its circuit reads, counting each as often as it is read."""
        return 0


class Circuit(ABC):
    """An encoder's wiring, ready to run. It gives each row a code in each of its slots."""

    n_slots: int
    depth = 1  # consecutive slots of which a readout takes the least count
    cost: int  # nanoseconds a row, roughly
    used_features: np.ndarray | None  # None: all of them

    @abstractmethod
    def encode(self, X: np.ndarray, out: np.ndarray, first: int) -> None:
        """Writes out[slot, first + row]. X has the used features."""

    @property
    def slot_classes(self) -> np.ndarray:
        """The class whose rows count in each slot."""
        return np.full(self.n_slots, ANY_CLASS)

    def own_cells(self, cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The [slot, row] cells in which rows of these classes count. It may write over `cells`."""
        return cells

    def slots_asked(self, cells: np.ndarray, n_classes: int) -> Any:
        """How many slots take part in each [row, class] vote, in a form that broadcasts to that shape."""
        return len(cells)


def require_image_shape(shape: tuple[int, ...], n_features: int) -> None:
    require(
        len(shape) in (2, 3) and min(shape) > 0 and math.prod(shape) == n_features,
        f"`image_shape={shape}` must be (height, width) or (height, width, channels) "
        f"with {n_features} values in all, one for each feature of X",
    )
