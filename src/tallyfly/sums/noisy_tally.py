"""A tally that a private share has gone into. Its counts may be negative, and its rows are only estimates."""

from functools import cached_property

import numpy as np

from tallyfly.base import limits
from tallyfly.errors import InvalidValueError
from tallyfly.kernels.cpu.counts import add_at
from tallyfly.sums.counts import Counts, Layout
from tallyfly.sums.privacy import Noise
from tallyfly.sums.tally import Tally


class NoisyTally(Tally):
    noise: Noise

    def __init__(self, layout: Layout, noise: Noise) -> None:
        self.layout, self.noise, self.index = layout, noise, None
        self.buffer = self._allocate(layout.n_cells or 0, np.int64)

    @property
    def class_rows(self) -> np.ndarray:
        """At least 1 each: noise may hide a small class, which must not rule it out."""
        return np.maximum(self._sums[0], 1)

    @class_rows.setter
    def class_rows(self, _: np.ndarray) -> None:
        self.__dict__.pop("_sums", None)

    @property
    def positive_sums(self) -> np.ndarray:
        """[partition, class] sums of the counts as readouts see them, clipped at 0."""
        return self._sums[1]

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray]:
        by_partition = self.table.reshape(self.layout.n_partitions, -1, self.layout.n_classes)
        rows = self.layout.rows_from(self.table.sum(axis=0, dtype=np.float64))
        return rows, np.maximum(by_partition, 0).sum(axis=1, dtype=np.float64)

    @property
    def most(self) -> int:
        return limits.MAX_ROWS

    def prepare_for(self, change: np.ndarray) -> np.ndarray:
        if change.min() < 0:
            raise InvalidValueError("a model with a private share in it cannot forget: its counts are noisy")
        self._make_writable()
        return change

    def absorb(self, counts: Counts) -> None:
        self._make_writable()
        if add_at(self.table.ravel(), counts.places, counts.values) >= limits.MAX_NOISY_COUNT:
            add_at(self.table.ravel(), counts.places, -counts.values)
            raise InvalidValueError("the noisy counts would be too large to hold")
        self.class_rows = counts.class_rows

    def export(self) -> Counts:
        return Counts.from_noisy(self.table, self.layout, self.noise)


def empty_tally(layout: Layout, noise: Noise | None) -> Tally:
    return Tally(layout) if noise is None else NoisyTally(layout, noise)
