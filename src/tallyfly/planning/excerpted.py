"""A summary of a table that is too large to hold."""

from functools import cached_property

import numpy as np

from tallyfly.planning.summary import SampleSummary
from tallyfly.rows.column import column_numbers, feature_order
from tallyfly.tables.excerpt import Excerpt


def summary_of(excerpt: Excerpt, seed: int, n_threads: int) -> SampleSummary:
    if excerpt.is_whole:
        return SampleSummary(excerpt.rows, seed, n_threads)
    return ExcerptSummary(excerpt, seed, n_threads)


class ExcerptSummary(SampleSummary):
    """The number of rows and the ranges are the whole table's."""

    def __init__(self, excerpt: Excerpt, seed: int, n_threads: int) -> None:
        super().__init__(excerpt.rows, seed, n_threads)
        self.n_rows = excerpt.n_rows
        self._excerpt = excerpt

    @cached_property
    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        columns = self._excerpt.rows.columns
        owners = column_numbers(columns)[feature_order(columns)]
        lows, highs = np.nan_to_num(self._excerpt.ends[:, owners]) + 0.0  # adding 0 turns -0 into 0
        is_category = np.array([bool(column.categories) for column in columns])[owners]
        return np.where(is_category, lows == highs, lows), np.where(is_category, 1, highs)

    @property
    def has_variety(self) -> bool:
        lows, highs = self.ranges
        return bool((lows < highs).any()) or super().has_variety
