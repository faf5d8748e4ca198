"""What a header computes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from tallyfly.devices.device import Device
from tallyfly.exporting.pieces import Piece, bytes_of
from tallyfly.exporting.units import Units
from tallyfly.plans.plan import Plan
from tallyfly.rows.blocks import Rows


@dataclass(frozen=True)
class Program(ABC):
    plan: Plan
    units: Units | None

    @property
    def n_units(self) -> int:
        return self.units.n_units if self.units else 0

    @property
    def n_bytes(self) -> int:
        return bytes_of(self.pieces())

    @abstractmethod
    def pieces(self) -> list[Piece]:
        """Each needs only those before it."""

    @abstractmethod
    def scores(self, device: Device, rows: Rows, batch: slice) -> np.ndarray:
        """As C finds them, so that what shrinking cost can be measured with no compiler."""
