"""Counts that a private share has gone into. They may be negative, and their rows are only estimates."""

import math

import numpy as np

from tallyfly.base import limits
from tallyfly.errors import InvalidValueError, require
from tallyfly.kernels.cpu.counts import add_at
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.counts import Counts
from tallyfly.sums.layout import Layout
from tallyfly.sums.privacy import Noise

NOISY_CANNOT_FORGET = "a model with a private share in it cannot forget: its counts are noisy"


class NoisyTally(CountTable):
    def __init__(self, layout: Layout, noise: Noise) -> None:
        super().__init__(layout, noise, np.int64)

    @property
    def class_rows(self) -> np.ndarray:
        """At least 1 each: noise may hide a small class, which must not rule it out."""
        rows = self.remembered("rows", lambda: self.layout.rows_from(self.table.sum(axis=0, dtype=np.float64)))
        return np.maximum(rows, 1)

    @property
    def likely_rows(self) -> np.ndarray:
        """To divide by: a class that the noise hides is taken to be about as large as the noise."""
        deviation = self.noise.deviation * math.sqrt(self.n_cells) / self.layout.k
        return np.hypot(self.class_rows, deviation)

    @property
    def most(self) -> int:
        return limits.MAX_ROWS

    def absorb(self, counts: Counts) -> None:
        self._make_writable()
        if add_at(self.table.ravel(), counts.places, counts.values) >= limits.MAX_NOISY_COUNT:
            add_at(self.table.ravel(), counts.places, -counts.values)
            raise InvalidValueError("the noisy counts would be too large to hold")
        self._commit(counts.class_rows)

    def export(self) -> Counts:
        return Counts.from_noisy(self.table, self.layout, self.noise)

    def _prepare_for(self, change: np.ndarray) -> None:
        require(change.min() >= 0, NOISY_CANNOT_FORGET)
        self._make_writable()

    def _commit(self, change: np.ndarray) -> None:
        self._derived = {}
