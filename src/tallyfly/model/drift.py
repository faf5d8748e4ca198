"""How a filter with recovery follows a stream that drifts.

Far from the plan's centre all rows point one way and win the same cells, whatever the weights do. So each row is moved
back, by the stream's recent centre and spread, before it is encoded.
"""

from dataclasses import dataclass

import numpy as np

from tallyfly.base import container
from tallyfly.encoders.fly import FlyCircuit
from tallyfly.errors import require
from tallyfly.kernels.cpu.drift import (
    LEAST_MEMORY,
    LEAST_SPREAD,
    MOST_SPREAD,
    Home,
    Whereabouts,
    believed_places,
    bring_home,
)
from tallyfly.rows.blocks import Rows

_ALARM_SPREADS = 7  # about where a plan from a normal sample has its alarm
_LEAST_MARGIN = 2  # a feature with a long tail seems this much narrower than its plan says, with no drift
_PREFIX = "drift."


def _pace(recovery: float) -> float:
    """A row fades from the weights evenly over 1 / recovery rows, so what they hold is a third as old on average."""
    return 3 * recovery / (1 + 3 * recovery * LEAST_MEMORY)


def _home(circuit: FlyCircuit) -> Home:
    spreads = np.resize(np.array(circuit.encoder.spreads, np.float64), len(circuit.centres))
    with np.errstate(all="ignore"):
        margins = np.fmax(_LEAST_MARGIN, _ALARM_SPREADS * spreads * np.abs(circuit.gains) / circuit.reaches)
    return Home(circuit.centres, spreads, margins)


@dataclass(frozen=True)
class Drift:
    home: Home
    now: Whereabouts

    @classmethod
    def none_yet(cls, circuit: FlyCircuit) -> "Drift":
        home = _home(circuit)
        trends = np.zeros(len(home.centres))
        marks = np.zeros(len(home.centres), np.uint8)
        return cls(home, Whereabouts(home.centres, trends, home.spreads, home.spreads, marks)).copy()

    def copy(self) -> "Drift":
        return Drift(self.home, Whereabouts(*map(np.array, self.now)))

    def believed(self) -> tuple[np.ndarray, np.ndarray]:
        """The centres and spreads that `undone` moves back to the home's."""
        centres, spreads = np.empty((2, len(self.home.centres)))
        believed_places(self.home, self.now, centres, spreads)
        return centres, spreads

    def undone(self, rows: Rows, batch: slice) -> Rows:
        """The rows, less the drift so far."""
        return self.follow(rows, batch, 0, 0.0)

    def follow(self, rows: Rows, batch: slice, n_seen: int, recovery: float) -> Rows:
        """Each row less the drift before it; the row then counts toward the drift."""
        X = np.add(rows.block(batch), 0.0, dtype=np.float64)  # a copy, in which -0 is 0
        bring_home(X, self.home, self.now, n_seen, _pace(recovery))
        return Rows(X, X.dtype)

    def to_arrays(self) -> container.Arrays:
        return {_PREFIX + name: array for name, array in zip(Whereabouts._fields, self.now, strict=True)}

    @classmethod
    def from_arrays(cls, arrays: container.Arrays, circuit: FlyCircuit) -> "Drift":
        start = cls.none_yet(circuit)
        found = [container.array(arrays, name, like.dtype.type, len(like)) for name, like in start.to_arrays().items()]
        now = Whereabouts(*found)
        spreads = np.array([now.spreads, now.moving_spreads])
        in_range = np.isfinite([now.centres, now.trends]) & (spreads >= LEAST_SPREAD) & (spreads <= MOST_SPREAD)
        require(in_range.all(), "its stream's centres or spreads are out of range")
        return cls(start.home, now).copy()
