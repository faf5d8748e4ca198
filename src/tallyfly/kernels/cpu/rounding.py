"""Tiles of features rounded to integers, whose sums are twice as many to a vector as those of float32."""

from typing import Any, NamedTuple

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.lanewise import LANES
from tallyfly.kernels.cpu.tiles import aligned, fill_tile
from tallyfly.kernels.cpu.vectors import convert, full, load, store, where

NARROW_LIMIT = 32000  # the largest 16-bit sum, with room for a margin
WIDE_LIMIT = 4_000_000  # `_nearest` works up to 2²²
_ROUNDER = 1.5 * 2.0**23


class Rounding(NamedTuple):
    n_features: int  # the other columns are constants, of which a cell reads one
    fan_in: int
    repeats: int  # how often a cell may read one column
    limit: int  # the largest sum
    margin: int  # how far two sums may be out of order


def margin_for(n_steps: int, fan_in: int, limit: int) -> int:
    """Rounding moves each input by at most 1/2, and each float32 step errs by at most 2⁻²⁴ of the largest sum."""
    return fan_in + int(2.1 * (n_steps + 1) * limit * 2.0**-24) + 1


@helper
def _size(values: Any) -> Any:
    return max(values, full(np.float32, 0, LANES) - values)


@helper
def _nearest(values: Any) -> Any:
    return (values + _ROUNDER) - _ROUNDER


@helper
def _reach(floats: np.ndarray, rounding: Rounding) -> Any:
    """For each lane, a bound on any cell's sum: every input at some level, and all that lies above that level."""
    zero = full(np.float32, 0, LANES)
    stop = rounding.n_features * LANES
    largest = total = excess = offset = zero
    for at in range(0, stop, LANES):
        size = _size(load(floats, at, LANES))
        largest = max(largest, size)
        total = total + size
    half = largest * 0.5
    for at in range(0, stop, LANES):
        excess = excess + max(_size(load(floats, at, LANES)) - half, zero)
    for at in range(stop, len(floats), LANES):
        offset = max(offset, _size(load(floats, at, LANES)))
    weight = rounding.repeats * (1 + rounding.n_features * 2.0**-22)  # those two sums are themselves inexact
    reach = min(min(total * weight, half * rounding.fan_in + excess * weight), largest * rounding.fan_in)
    return max(reach + offset, 1e-30)


@kernel
def round_tiles(features: np.ndarray, rounding: Rounding, tiles: np.ndarray, margins: np.ndarray) -> None:
    """Scales each row so that no sum passes the limit. Small whole numbers lose nothing, and have a margin of 0."""
    floats = aligned(features.shape[1] * LANES, np.float32)
    zero = full(np.float32, 0, LANES)
    for first in range(0, len(features), LANES):
        fill_tile(features, first, floats, LANES)
        reach = _reach(floats, rounding)
        scale = where(reach < 1e38, (zero + rounding.limit) / reach, 0)  # sums may overflow, so leave all undecided
        fraction = zero
        for at in range(0, len(floats), LANES):
            values = load(floats, at, LANES)
            fraction = max(fraction, _size(values - _nearest(values)))
        is_whole = (fraction == 0) & (scale >= 1)
        scale = where(is_whole, convert(convert(min(scale, rounding.limit), np.int32), np.float32), scale)
        for at in range(0, len(floats), LANES):
            store(tiles, first * features.shape[1] + at, convert(_nearest(load(floats, at, LANES) * scale), np.int32))
        store(margins, first, where(is_whole, zero, rounding.margin))
