"""A novelty filter's weights when they recover, which makes them depend on the order of the rows."""

from dataclasses import dataclass

import numpy as np

from tallyfly.base import container
from tallyfly.errors import require
from tallyfly.kernels.cpu.novelty import recovering_weights


@dataclass(frozen=True)
class Recovering:
    """A cell had its weight when `as_of` rows had been seen. What it has regained since is added when it is read."""

    weights: np.ndarray
    as_of: np.ndarray
    rate: float

    def at_rate(self, rate: float, n_seen: int) -> "Recovering":
        """A writable copy. What is owed at the old rate is paid before a new one applies."""
        if rate == self.rate:
            return Recovering(np.array(self.weights), np.array(self.as_of), rate)
        paid = np.minimum(1, self.weights + self.rate * (n_seen - self.as_of))
        return Recovering(paid, np.full(len(paid), n_seen), rate)

    def novelty(self, cells: np.ndarray, n_seen: int) -> np.ndarray:
        found = np.empty(cells.shape[1])
        weights, as_of = (np.require(array, requirements="W") for array in (self.weights, self.as_of))
        recovering_weights(cells, weights, as_of, n_seen, 1.0, self.rate, False, found)
        return found

    def observe(self, cells: np.ndarray, n_seen: int, decay: float) -> np.ndarray:
        """Each row's novelty as it arrives; its cells then decay."""
        found = np.empty(cells.shape[1])
        recovering_weights(cells, self.weights, self.as_of, n_seen, decay, self.rate, True, found)
        return found

    def to_arrays(self) -> container.Arrays:
        return {"weights": self.weights, "as_of": self.as_of}

    @classmethod
    def from_arrays(cls, arrays: container.Arrays, n_cells: int, n_seen: int, rate: float) -> "Recovering":
        weights = container.array(arrays, "weights", np.float64, n_cells)
        as_of = container.array(arrays, "as_of", np.int64, n_cells)
        in_range = (weights >= 0) & (weights <= 1) & (as_of >= 0) & (as_of <= n_seen)
        require(in_range.all(), "its weights are out of range")
        return cls(weights, as_of, rate)
