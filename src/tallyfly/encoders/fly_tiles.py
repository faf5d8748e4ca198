"""A Fly encoder's winners for many rows, which the CPU takes as tiles of integers."""

import numpy as np

from tallyfly.kernels.cpu import rounding
from tallyfly.kernels.cpu.fly import Tiles, fly_winners, sifting_for
from tallyfly.kernels.cpu.lanewise import LANES
from tallyfly.kernels.cpu.projection import STEP
from tallyfly.kernels.cpu.tiles import aligned_array, byte_tiles

_NARROW_FAN_IN = 160  # beyond this, 16-bit sums leave too many clusters undecided
_NO_SLOTS = np.empty((0, 0), np.int32)
_NO_FEATURES = np.frombuffer(b"", np.float32).reshape(0, 0)  # read-only, as all features are

Wiring = tuple[np.ndarray, np.ndarray, np.ndarray]  # see kernels/cpu/projection.py


def input_type(n_columns: int, fan_in: int) -> type:
    """Of the wiring's inputs. Sums are as wide, so that the kernels are compiled for only two types."""
    return np.uint16 if n_columns * STEP <= 2**16 and fan_in <= _NARROW_FAN_IN else np.uint32


class TiledFly:
    def __init__(self, wiring: Wiring, n_clusters: int, k: int, n_features: int, repeats: int) -> None:
        inputs, _, ends = wiring
        fan_in = inputs.shape[1]
        is_narrow = inputs.dtype == np.uint16
        limit = rounding.NARROW_LIMIT if is_narrow else rounding.WIDE_LIMIT
        margin = rounding.margin_for(fan_in + len(ends), fan_in, limit)
        self.takes_bytes = is_narrow and 255 * fan_in <= limit and len(ends) == 1
        self._wiring = wiring
        self._sum_type = np.int16 if is_narrow else np.int32
        self._rounding = rounding.Rounding(n_features, fan_in, repeats, limit, margin)
        self._sifting = sifting_for(n_clusters, k, margin)

    def by_row(self, features: np.ndarray, out: np.ndarray) -> None:
        """Writes out[row, slot]. The features are float32, or bytes if it `takes_bytes`."""
        tiles = _of_bytes(features) if features.dtype == np.uint8 else self._rounded(features)
        fly_winners(tiles, self._wiring, self._sifting, out, _NO_SLOTS, 0)

    def by_slot(self, features: np.ndarray, out: np.ndarray, first: int) -> None:
        """Writes out[slot, first + row]."""
        scratch = np.empty((LANES, len(out)), np.int32)
        fly_winners(self._rounded(features), self._wiring, self._sifting, scratch, out, first)

    def _rounded(self, features: np.ndarray) -> Tiles:
        n_tiles = -(-len(features) // LANES)
        values = aligned_array((n_tiles, features.shape[1] * LANES), self._sum_type)
        margins = np.empty(n_tiles * LANES, self._sum_type)
        rounding.round_tiles(features, self._rounding, values, margins)
        return Tiles(values, margins, len(features), 1, features)


def _of_bytes(X: np.ndarray) -> Tiles:
    values = byte_tiles(X).view(np.int16)
    return Tiles(values, np.zeros(len(values) * LANES, np.int16), len(X), 2, _NO_FEATURES)
