"""A tuple circuit's wires as the CPU reads them: each threshold is compared once, as a rung of a ladder."""

from collections.abc import Callable

import numpy as np

from tallyfly.base import threads
from tallyfly.kernels.cpu.column_levels import NO_CATEGORY, Sources, find_column_levels
from tallyfly.kernels.cpu.tiles import aligned_array
from tallyfly.kernels.cpu.tuples import (
    BYTE_WIRES,
    LANES,
    TOP_LEVEL,
    Addressing,
    Ladders,
    Wires,
    find_levels,
    tuple_codes,
)

_LEVEL_BYTES = 2**19  # held at once, so that they stay in the second cache


def rounded_down(thresholds: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """For rows of this type, which leaves every comparison as it is in float64."""
    if dtype == np.uint8:
        return np.floor(np.clip(thresholds, -1, 255)).astype(np.int16)
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(dtype)
        return np.where(nearest > thresholds, np.nextafter(nearest, dtype.type(-np.inf)), nearest)


class LadderedTuples:
    def __init__(self, columns: np.ndarray, thresholds: np.ndarray, if_missing: np.ndarray, addressing: Addressing):
        """The arrays are [ram, wire]. A wire asks whether its column is above its threshold."""
        order = np.lexsort((~if_missing.ravel(), thresholds.ravel(), columns.ravel()))
        asked = [each.ravel()[order] for each in (columns, thresholds, if_missing)]
        is_new = np.any([_changes(each) for each in asked], axis=0)
        question_of_wire = np.empty(columns.shape, np.int64)
        question_of_wire.ravel()[order] = np.cumsum(is_new) - 1
        columns, thresholds, if_missing = (each[is_new] for each in asked)

        # A missing value has one level on a ladder, so the rungs that it passes must come first.
        rungs = _places_in_runs(_changes(columns) | (_changes(if_missing) & if_missing)) % TOP_LEVEL
        starts = np.flatnonzero(rungs == 0)
        missing_levels = np.add.reduceat(if_missing, starts, dtype=np.int64)
        self._exact = Ladders(columns[starts], np.append(starts, len(rungs)), thresholds, missing_levels)
        self._ladders: dict[np.dtype, Ladders] = {}
        places = (np.cumsum(rungs == 0) - 1) * LANES
        self._wires = Wires(
            _padded(places[question_of_wire], 0, np.int64), _padded(rungs[question_of_wire], TOP_LEVEL, np.int8)
        )
        self._addressing = addressing

    def ladders_for(self, dtype: np.dtype) -> Ladders:
        if dtype not in self._ladders:
            self._ladders[dtype] = self._exact._replace(thresholds=rounded_down(self._exact.thresholds, dtype))
        return self._ladders[dtype]

    def encode(self, X: np.ndarray, out: np.ndarray, first: int) -> None:
        ladders = self.ladders_for(X.dtype)
        self._encode(lambda span, levels: find_levels(X[span], ladders, levels), len(X), out, first)

    def sources_in(self, layout: np.ndarray, used_features: np.ndarray | None) -> Sources:
        """For rows of this `ColumnRows.layout`."""
        ladders = self._exact
        features = ladders.columns if used_features is None else used_features[ladders.columns]
        columns, firsts, n_categories = layout[np.searchsorted(layout[:, 1], features, "right") - 1].T
        categories = np.where(n_categories > 0, features - firsts, NO_CATEGORY)
        is_passed = ladders.thresholds[:, None] < [0, 1]
        return Sources(columns.copy(), categories, np.add.reduceat(is_passed, ladders.starts[:-1], dtype=np.int64))

    def encode_columns(self, values: np.ndarray, sources: Sources, rows: slice, out: np.ndarray, first: int) -> None:
        ladders = self.ladders_for(values.dtype)

        def fill(span: slice, levels: np.ndarray) -> None:
            find_column_levels(values, rows.start + span.start, span.stop - span.start, ladders, sources, levels)

        self._encode(fill, rows.stop - rows.start, out, first)

    def _encode(self, fill: Callable[[slice, np.ndarray], None], n_rows: int, out: np.ndarray, first: int) -> None:
        """`fill` writes a span's levels."""
        tile_size = len(self._exact.columns) * LANES
        n_tiles = max(1, min(_LEVEL_BYTES // tile_size, -(-n_rows // LANES)))
        levels = aligned_array((n_tiles, tile_size), np.int8)
        for span in threads.spans(n_rows, n_tiles * LANES):
            fill(span, levels)
            tuple_codes(levels, span.stop - span.start, self._wires, self._addressing, out, first + span.start)


def _changes(values: np.ndarray) -> np.ndarray:
    """Which differ from the one before. The first does."""
    return np.append(True, values[1:] != values[:-1])


def _places_in_runs(is_start: np.ndarray) -> np.ndarray:
    numbers = np.arange(len(is_start))
    return numbers - np.maximum.accumulate(numbers * is_start)


def _padded(by_wire: np.ndarray, filling: int, dtype: type) -> np.ndarray:
    n_rams, n_wires = by_wire.shape
    padded = np.full((n_rams, -(-n_wires // BYTE_WIRES) * BYTE_WIRES), filling, dtype)
    padded[:, :n_wires] = by_wire
    return padded
