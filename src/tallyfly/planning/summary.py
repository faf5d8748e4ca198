"""What planning needs to know about the features, from a sample or from declared bounds."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tallyfly.base import threads
from tallyfly.encoders import draws
from tallyfly.errors import InvalidValueError
from tallyfly.kernels.cpu.planning import cuts_above, split_gains, widen_range
from tallyfly.planning.indicators import Indicators
from tallyfly.rows.blocks import Rows, SparseRows
from tallyfly.rows.column import Column, Columns, column_numbers, feature_order
from tallyfly.rows.column_rows import ColumnRows

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]
_LEAST_TASK = 2**16
_SAMPLED_VALUES = 2**20
_LEAST_SAMPLED_ROWS = 1024
_MOST_SAMPLED_ROWS = 8192


def even_steps(resolution: int) -> np.ndarray:
    return np.arange(1, resolution + 1) / (resolution + 1)


class Summary(ABC):
    n_features: int
    n_rows: int | None = None  # how many rows it describes, if any
    label_column: Column | None = None
    importance: np.ndarray | None = None  # of each feature, if it knows; a labelled sample's is the trial's
    _columns: Columns | None = None

    @property
    def columns(self) -> Columns | None:
        """For the plan."""
        return self._columns

    @property
    @abstractmethod
    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's lowest and highest value."""

    @property
    @abstractmethod
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's mean and standard deviation."""

    @abstractmethod
    def quantile_cuts(self, resolution: int) -> np.ndarray:
        """(features, resolution) thresholds with about as many values between each two."""

    @property
    def medians(self) -> np.ndarray:
        return self.moments[0]

    @property
    def missing_parts(self) -> np.ndarray | None:
        """For each feature, the part of the rows that lack it; None if no rows were seen."""
        return None

    def linear_cuts(self, resolution: int) -> np.ndarray:
        lows, highs = (ends[:, None] for ends in self.ranges)
        return lows + (highs / 2 - lows / 2) * even_steps(resolution) * 2  # halved, so that no range overflows


class BoundsSummary(Summary):
    """With only bounds known, values are taken to be spread evenly between them."""

    def __init__(self, bounds: Any, n_features: int | None) -> None:
        misshapen = InvalidValueError("bounds must be (lows, highs), each with a number for every feature")
        try:
            lows, highs = np.broadcast_arrays(*(np.asarray(ends, np.float64) for ends in bounds))
        except (TypeError, ValueError):
            raise misshapen from None
        if lows.ndim == 0 and n_features:
            lows = np.full(n_features, lows)
            highs = np.full(n_features, highs)
        if lows.ndim != 1 or not lows.size:
            raise misshapen
        sound = np.isfinite(lows) & np.isfinite(highs) & (lows <= highs)
        if not sound.all():
            i = np.argmin(sound)
            raise InvalidValueError(f"the bounds of feature {i}, {lows[i]} and {highs[i]}, must be finite, low first")
        self.n_features = len(lows)
        self._ranges = lows, highs
        named = {tuple(ends.keys()) for ends in bounds if hasattr(ends, "keys")}  # as in frame.min(), frame.max()
        if len(named) > 1:
            raise InvalidValueError("the lows and the highs must name the same columns, in the same order")
        if named and all(isinstance(name, str) for name in min(named)):
            each = zip(min(named), lows.tolist(), highs.tolist(), strict=True)
            self._columns = tuple(Column(name, "number", bounds=(low, high)) for name, low, high in each)

    @property
    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        return self._ranges

    @property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        lows, highs = self._ranges
        return lows / 2 + highs / 2, (highs / 2 - lows / 2) / np.sqrt(3)

    def quantile_cuts(self, resolution: int) -> np.ndarray:
        return self.linear_cuts(resolution)


class SampleSummary(Summary):
    """Ranges come from every row; the rest from a seeded subsample of a large table."""

    def __init__(self, rows: Rows, seed: int, n_threads: int) -> None:
        self.rows = rows
        self.n_features = rows.n_features
        self.n_rows = len(rows)
        self._seed = seed
        self._n_threads = n_threads
        self._columns = rows.columns
        self._from_sorting: np.ndarray | None = None
        self._coded = rows if isinstance(rows, ColumnRows) and rows.has_categories else None

    @cached_property
    def columns(self) -> Columns | None:
        if not self._columns:
            return None
        owners = column_numbers(self._columns)[feature_order(self._columns)].tolist()
        ends = dict(zip(owners, np.transpose(self.ranges).tolist(), strict=True))
        return tuple(column.spanning(*ends[i]) for i, column in enumerate(self._columns))

    @property
    def has_variety(self) -> bool:
        return len(self.rows) == 1 or not self.rows.are_all_alike()

    def pick_rows(self, n: int) -> np.ndarray:
        """One row from each of n equal stretches, so that sorted or periodic tables are sampled fairly."""
        if n >= len(self.rows):
            return np.arange(len(self.rows))
        edges = np.arange(n + 1) * len(self.rows) // n
        return edges[:-1] + draws.below(np.diff(edges), self._seed, draws.Purpose.SAMPLE, n)

    @cached_property
    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.rows, SparseRows):
            lows, highs = _sparse_ranges(self.rows)
        elif self._coded:
            lows, highs = _coded_ranges(self._coded)
        else:
            lows, highs = _dense_ranges(self.rows, self._n_threads)
        has_values = lows <= highs
        return np.where(has_values, lows, 0) + 0.0, np.where(has_values, highs, 0) + 0.0  # adding 0 turns -0 into 0

    def gains(self, picked: np.ndarray, cuts: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
        """What each feature's best cut says about the picked rows' labels."""

        def of_block(block: np.ndarray, features: np.ndarray) -> np.ndarray:
            return split_gains(block, cuts[features], labels, n_classes)

        gains = self._by_feature(picked, of_block, np.zeros(self.n_features))
        if self._coded:
            indicators = Indicators(self._coded, picked, labels, n_classes)
            is_cut = (cuts[indicators.features] < 1).any(axis=1)
            gains[indicators.features] = indicators.gains * is_cut
        return gains

    def _by_feature(self, picked: np.ndarray, measure: Measure, out: np.ndarray) -> np.ndarray:
        """Sets out[features] = measure(block, features) for the picked rows, a few features at a time.

        Features in which sparse rows have no entry are passed over, and so are those of categories.
        """
        rows = self.rows.subset(picked)
        features = np.arange(self.n_features)
        if rows.is_sparse:
            entries = rows.sparse_block(slice(None))
            features = np.flatnonzero(np.bincount(entries.indices, minlength=self.n_features))
        elif self._coded:
            _, firsts, n_categories = self._coded.layout.T
            features = firsts[n_categories == 0]

        def fill(part: slice) -> None:
            some = features[part]
            wanted = some if len(some) < self.n_features else None
            out[some] = measure(rows.block(slice(None), wanted), some)

        least = _LEAST_TASK // len(picked)
        most = _SAMPLED_VALUES // len(picked)
        parts = threads.even_spans(len(features), least, most, self._n_threads)
        threads.run(fill, parts, self._n_threads)
        return out

    @cached_property
    def _subsample(self) -> np.ndarray:
        return self.pick_rows(np.clip(_SAMPLED_VALUES // self.n_features, _LEAST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS))

    @cached_property
    def _indicators(self) -> Indicators | None:
        """Of the subsample."""
        return Indicators(self._coded, self._subsample) if self._coded else None

    def _of_subsample(self, measure: Callable[[np.ndarray], np.ndarray], width: int) -> np.ndarray:
        """[feature, width]. `measure` may overwrite its (features, rows) in float64."""
        out = np.zeros((self.n_features, width))
        return self._by_feature(
            self._subsample, lambda block, _: measure(np.array(block.T, np.float64, order="C")), out
        )

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        found = self._of_subsample(_moments, 2)
        if indicators := self._indicators:
            found[indicators.features] = indicators.moments
        means, deviations = found.T.copy()
        return means, deviations

    def quantile_cuts(self, resolution: int) -> np.ndarray:
        found = self._of_subsample(lambda columns: _by_sorting(columns, resolution), resolution + 2)
        if indicators := self._indicators:
            found[indicators.features] = indicators.by_sorting(resolution)
        self._from_sorting = found[:, resolution:]
        return np.ascontiguousarray(found[:, :resolution])

    @property
    def _medians_and_missing_parts(self) -> np.ndarray:
        """[2, feature]. They come with any cuts, which saves a sort."""
        if self._from_sorting is None:
            self.quantile_cuts(1)
        return np.transpose(self._from_sorting)  # type: ignore[arg-type]

    @property
    def medians(self) -> np.ndarray:
        return self._medians_and_missing_parts[0]

    @property
    def missing_parts(self) -> np.ndarray:
        return self._medians_and_missing_parts[1]


def _dense_ranges(rows: Rows, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    top, bottom = (255, 0) if rows.dtype == np.uint8 else (np.inf, -np.inf)
    height = rows.block_height()
    shape = -(-512 // rows.n_features), rows.n_features

    def range_of(part: slice) -> tuple[np.ndarray, np.ndarray]:
        lows = np.full(shape, top, rows.dtype)
        highs = np.full(shape, bottom, rows.dtype)
        for span in threads.pieces(part, height):
            widen_range(rows.block(span), lows.ravel(), highs.ravel())
        return lows.min(axis=0), highs.max(axis=0)

    parts = threads.even_spans(len(rows), height, len(rows), n_threads)
    found = np.array(threads.run(range_of, parts, n_threads), np.float64)
    return found[:, 0].min(axis=0), found[:, 1].max(axis=0)


def _coded_ranges(rows: ColumnRows) -> np.ndarray:
    ends = rows.extremes().block(slice(0, 2)).copy()
    indicators = Indicators(rows, slice(None))
    ends[:, indicators.features] = indicators.ranges
    return ends


def _sparse_ranges(rows: SparseRows) -> tuple[np.ndarray, np.ndarray]:
    lows = np.full(rows.n_features, np.inf)
    highs = np.full(rows.n_features, -np.inf)
    n_entries = np.zeros(rows.n_features, np.int64)
    for block in map(rows.sparse_block, rows.sparse_spans()):
        values = block.data.astype(np.float64)
        np.fmin.at(lows, block.indices, values)
        np.fmax.at(highs, block.indices, values)
        n_entries += np.bincount(block.indices, minlength=rows.n_features)
    zero = np.where(n_entries < len(rows), 0, np.nan)
    return np.fmin(lows, zero), np.fmax(highs, zero)


def _moments(columns: np.ndarray) -> np.ndarray:
    missing = np.isnan(columns)
    n = np.maximum(columns.shape[1] - missing.sum(axis=1), 1)
    columns[missing] = 0
    largest = np.abs(columns).max(axis=1)
    unit = np.where(largest > 0, largest, 1)  # so that squares stay finite, and a constant's deviation is exactly 0
    columns /= unit[:, None]
    means = columns.sum(axis=1) / n
    columns -= means[:, None]
    columns[missing] = 0
    deviations = np.sqrt((columns * columns).sum(axis=1) / n)
    return np.column_stack([means * unit, deviations * unit])


def _by_sorting(columns: np.ndarray, resolution: int) -> np.ndarray:
    """For each column: its cuts, its median, and the part of it that is missing."""
    columns.sort()
    n_present = (columns == columns).sum(axis=1)
    ranks = (even_steps(resolution) * (n_present[:, None] - 1)).astype(np.int64)
    medians = np.nan_to_num(columns[np.arange(len(columns)), np.maximum(n_present - 1, 0) // 2])
    return np.column_stack([cuts_above(columns, n_present, ranks), medians, 1 - n_present / columns.shape[1]])
