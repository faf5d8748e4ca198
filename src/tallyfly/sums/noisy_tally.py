"""Counts that a private share has gone into. They may be negative, and their rows are only estimates."""

from functools import cached_property

import numpy as np

from tallyfly.base import limits
from tallyfly.errors import InvalidValueError, require
from tallyfly.kernels.cpu.counts import add_at
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.counts import Counts
from tallyfly.sums.layout import Layout
from tallyfly.sums.privacy import Noise


class NoisyTally(CountTable):
    def __init__(self, layout: Layout, noise: Noise) -> None:
        super().__init__(layout, noise, np.int64)

    @cached_property
    def class_rows(self) -> np.ndarray:
        """At least 1 each: noise may hide a small class, which must not rule it out."""
        return np.maximum(self.layout.rows_from(self.table.sum(axis=0, dtype=np.float64)), 1)

    @cached_property
    def positive_sums(self) -> np.ndarray:
        """[partition, class] sums of the counts as readouts see them, clipped at 0."""
        by_partition = self.table.reshape(self.layout.n_partitions, -1, self.layout.n_classes)
        return np.maximum(by_partition, 0).sum(axis=1, dtype=np.float64)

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
        require(change.min() >= 0, "a model with a private share in it cannot forget: its counts are noisy")
        self._make_writable()

    def _commit(self, change: np.ndarray) -> None:
        for derived in ("class_rows", "positive_sums"):
            self.__dict__.pop(derived, None)
