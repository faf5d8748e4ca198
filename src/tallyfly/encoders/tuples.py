"""The WiSARD encoder: thermometer bits, cut into tuples, each the address of one RAM."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Annotated, Literal

import numpy as np

from tallyfly import limits
from tallyfly.encoders import draws, wiring
from tallyfly.encoders.draws import Purpose
from tallyfly.encoders.spec import Positive, Spec
from tallyfly.errors import require, require_at_most
from tallyfly.kernels.cpu.tuples import CUT_LANES, levels_reached, tuple_codes
from tallyfly.records import Within

Memory = Literal["table", "dict", "bloom", "counting-bloom", "count-min"]
Index = Annotated[int, Within(least=0)]
Weight = Annotated[int, Within(least=1, most=wiring.MAX_WEIGHT)]


@dataclass(frozen=True, kw_only=True)
class TupleSpec(Spec):
    kind: Literal["tuples"] = "tuples"
    thermometer: Literal["distributive", "linear"] | None
    resolution: Positive
    tuple_size: Positive
    n_rams: Positive | None  # None: every bit once
    image_shape: tuple[Positive, ...] | None = None
    window: Positive | None = None  # the side of the square that a tuple is drawn from
    margin: Index = 0  # pixels at each edge that no square covers
    ignore_zero: bool = False
    memory: Memory
    width: Positive | None  # cells for each probe; None for a dict
    depth: Annotated[int, Within(least=1, most=limits.MAX_DEPTH)] = 1
    fpr: float | None = None
    capacity: int | None = None
    owners: tuple[Index, ...] | None = None  # the class that each RAM serves, if classes are wired apart
    mapping: tuple[tuple[Index, ...], ...] | None = None
    weights: tuple[Weight, ...] | None = None  # each feature's part of the wires
    thresholds: tuple[tuple[float, ...], ...]  # for each feature, or once for all

    @property
    def n_bits(self) -> int:
        return self.n_features * self.resolution

    @property
    def total_rams(self) -> int:
        return self.n_rams or -(-self.n_bits // self.tuple_size)

    def __post_init__(self) -> None:
        require_at_most(self.n_features, limits.MAX_FEATURES, "the number of features")
        require_at_most(self.n_bits, limits.MAX_BITS, "features × resolution")
        require_at_most(self.total_rams, limits.MAX_RAMS, "the number of RAMs")
        require_at_most(self.total_rams * self.tuple_size, limits.MAX_WIRES, "n_rams × tuple_size")
        require((self.width is None) == (self.memory == "dict"), "every memory but dict has a width")
        require(self.depth == 1 or self.memory not in ("table", "dict"), f"a {self.memory} memory has depth 1")
        n_cells = self.total_rams * self.depth * (self.width or 1)
        require_at_most(n_cells, limits.MAX_CELLS, "the tally's number of cells (n_rams × depth × width)")
        require(
            len(self.thresholds) in (1, self.n_features) and set(map(len, self.thresholds)) == {self.resolution},
            "each feature must have `resolution` thresholds",
        )
        if self.image_shape is not None:
            require(
                len(self.image_shape) in (2, 3) and prod(self.image_shape) == self.n_features,
                f"image_shape={self.image_shape} must be (height, width) or (height, width, channels) "
                f"with {self.n_features} values in all, one for each feature of X",
            )
        require(self.window is None or (self.image_shape and self.n_rams), "windows need image_shape and n_rams")
        require(2 * self.margin < min((self.image_shape or (1,))[:2]), "the margin leaves nothing of the image")
        require(self.weights is None or len(self.weights) == self.n_features, "each feature must have one weight")
        if self.mapping is not None:
            require(len(self.mapping) == self.n_rams, f"mapping has {len(self.mapping)} tuples, not {self.n_rams}")
            require(all(self.mapping), "mapping has an empty tuple")
            longest, last = max(map(len, self.mapping)), max(map(max, self.mapping))
            require(longest == self.tuple_size, f"mapping has tuples of {longest}, not tuple_size={self.tuple_size}")
            require(last < self.n_bits, f"mapping names bit {last}, but the input has bits 0 to {self.n_bits - 1}")
        require(self.owners is None or len(self.owners) == self.n_rams, "each RAM must have one owner")


class TupleEncoder:
    """Bit i of RAM r's address is input bit bits[r, i], or always 0 where that is -1.

    Input bit b is features[b // resolution] > its threshold number b % resolution.
    """

    def __init__(self, spec: TupleSpec) -> None:
        self.spec, self.depth = spec, spec.depth
        self.bits = _wire(spec)
        self.n_rams, self.n_words = len(self.bits), -(-spec.tuple_size // 32)
        self.n_slots = self.n_rams * (spec.depth if spec.width else self.n_words)
        self.owners = None if spec.owners is None else np.repeat(spec.owners, spec.depth)  # for each slot
        self.cost = 1 + self.bits.size // 64 + (self.n_slots + spec.n_features) // 8  # nanoseconds a row, roughly
        self.kept, self._n_cuts = _bits_kept(spec), -(-spec.resolution // CUT_LANES) * CUT_LANES
        n_probes = spec.depth if spec.width else 0
        self.salts = draws.words(spec.random_state, Purpose.SALTS, self.n_rams, n_probes).astype(np.uint32)

        features, levels = np.divmod(np.maximum(self.bits, 0), spec.resolution)
        table = np.array(spec.thresholds, np.float64)
        self.thresholds = np.where(self.bits < 0, np.inf, table[features % len(table), levels])
        used = np.flatnonzero(np.bincount(features.ravel(), minlength=spec.n_features))
        self.used_features = used if 2 * len(used) < spec.n_features else None  # else copying them out costs more
        self.columns = (features if self.used_features is None else np.searchsorted(used, features)).astype(np.uint32)

    @cached_property
    def _byte_thresholds(self) -> np.ndarray:
        return np.floor(np.clip(self.thresholds, -1, 255)).astype(np.int16)

    @cached_property
    def _float32_thresholds(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            nearest = self.thresholds.astype(np.float32)
            return np.where(nearest > self.thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)

    @cached_property
    def _ranking(self) -> tuple[np.ndarray, np.ndarray]:
        """Each used feature's thresholds, and for each wire, the number of them that a value must pass, less 1."""
        table, cuts = np.array(self.spec.thresholds), np.full((self.spec.n_features, self._n_cuts), np.inf)
        cuts[:, : table.shape[1]] = table
        cuts = cuts if self.used_features is None else cuts[self.used_features]
        levels = (cuts[:, :, None] >= cuts[:, None, :]).sum(axis=2) - 1
        wired = levels[self.columns, np.maximum(self.bits, 0) % self.spec.resolution]
        return cuts, np.where(self.bits < 0, 255, wired).astype(np.int16)

    def thresholds_for(self, dtype: np.dtype) -> np.ndarray:
        """Rounded down to the rows' own type, which leaves every comparison as it is in float64."""
        if dtype == np.uint8:
            return self._byte_thresholds
        return self._float32_thresholds if dtype == np.float32 else self.thresholds

    def encode(self, X: np.ndarray, out: np.ndarray, first: int) -> None:
        """Writes out[slot, first + row]: cells or, for a dict memory, address words. X has the used features."""
        # Bytes compare several times as fast as floats, which repays ranking where many wires read each feature.
        if X.dtype != np.uint8 and self.spec.resolution < 255 and self.bits.size > 4 * X.shape[1] * self._n_cuts:
            (cuts, thresholds), floats, X = self._ranking, X, np.empty(X.shape, np.uint8)
            levels_reached(floats, cuts, X)
            X.flags.writeable = False
        else:
            thresholds = self.thresholds_for(X.dtype)
        width = self.spec.width or 1
        tuple_codes(X, self.columns, thresholds, self.salts, width, self.kept, self.spec.ignore_zero, out, first)


def _wire(spec: TupleSpec) -> np.ndarray:
    if spec.mapping is not None:
        return wiring.padded(spec.mapping, spec.tuple_size)
    if spec.window and spec.image_shape and spec.n_rams:
        sizes = spec.resolution, spec.n_rams, spec.tuple_size
        return wiring.windowed(
            spec.image_shape, min(spec.window, spec.n_features), spec.margin, *sizes, spec.random_state
        )
    if spec.weights and spec.n_rams:
        return wiring.weighted(spec.weights, spec.resolution, spec.n_rams, spec.tuple_size, spec.random_state)
    return wiring.permuted(spec.n_bits, spec.n_rams, spec.tuple_size, spec.random_state)


def _bits_kept(spec: TupleSpec) -> int:
    """How many low bits of an address can be read back from its cell.

    A hashed table keeps a third of the cell's bits unhashed, so that it can still draw mental images.
    """
    if spec.memory != "table" or spec.width is None:
        return 0
    if spec.tuple_size < 32 and spec.width == 2**spec.tuple_size:
        return spec.tuple_size
    powers_of_two = (spec.width & -spec.width).bit_length() - 1
    return min(spec.width.bit_length() // 3, powers_of_two, spec.tuple_size)
