"""The WiSARD encoder: thermometer bits, cut into tuples, each the address of one RAM."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np

from tallyfly.base import limits
from tallyfly.base.records import Within
from tallyfly.encoders import draws, wiring
from tallyfly.encoders.base import Circuit, Encoder, Positive, require_image_shape
from tallyfly.encoders.draws import Purpose
from tallyfly.encoders.ladders import LadderedTuples
from tallyfly.errors import require, require_at_most
from tallyfly.kernels.cells import IGNORED
from tallyfly.kernels.cpu.column_levels import Sources
from tallyfly.kernels.cpu.tuples import Addressing

MemoryName = Literal["table", "dict", "bloom", "counting-bloom", "count-min"]
Position = Annotated[int, Within(least=0)]
Weight = Annotated[int, Within(least=1, most=wiring.MAX_WEIGHT)]
ALL_WIRES = 64  # the unit of `missing_wires`
Part = Annotated[int, Within(least=0, most=ALL_WIRES)]


@dataclass(frozen=True, kw_only=True)
class TupleEncoder(Encoder):
    kind: Literal["tuples"] = "tuples"
    thermometer: Literal["distributive", "linear"] | None
    resolution: Positive
    tuple_size: Positive
    n_rams: Positive | None  # None: every bit once
    image_shape: tuple[Positive, ...] | None = None
    window: Positive | None = None  # the side of the square that a tuple is drawn from
    margin: Position = 0  # pixels at each edge that no square covers
    ignore_zero: bool = False
    memory: MemoryName
    width: Positive | None  # cells for each probe; None for a dict
    depth: Annotated[int, Within(least=1, most=limits.MAX_DEPTH)] = 1
    fpr: float | None = None
    capacity: int | None = None
    owners: tuple[Position, ...] | None = None  # the class that each RAM serves, if classes are wired apart
    mapping: tuple[tuple[Position, ...], ...] | None = None
    weights: tuple[Weight, ...] | None = None  # each feature's part of the wires
    dealt: bool = False  # whether features get exactly those parts, rather than by chance
    thresholds: tuple[tuple[float, ...], ...]  # for each feature, or once for all, as are the next two
    missing_levels: tuple[Position, ...] = (0,)  # how many of its bits a missing value lights
    missing_wires: tuple[Part, ...] = (0,)  # the part of its wires that ask only whether it is missing

    @property
    def n_bits(self) -> int:
        return self.n_features * self.resolution

    @property
    def total_rams(self) -> int:
        return self.n_rams or -(-self.n_bits // self.tuple_size)

    @property
    def n_wires(self) -> int:
        return self.total_rams * self.tuple_size

    def __post_init__(self) -> None:
        require_at_most(self.n_features, limits.MAX_FEATURES, "the number of features")
        require_at_most(self.n_bits, limits.MAX_BITS, "features × resolution")
        require_at_most(self.total_rams, limits.MAX_RAMS, "the number of RAMs")
        require_at_most(self.n_wires, limits.MAX_WIRES, "n_rams × tuple_size")
        require((self.width is None) == (self.memory == "dict"), "every memory but dict has a width")
        require(self.depth == 1 or self.memory not in ("table", "dict"), f"a {self.memory} memory has depth 1")
        n_cells = self.total_rams * self.depth * (self.width or 1)
        require_at_most(n_cells, limits.MAX_CELLS, "the tally's number of cells (n_rams × depth × width)")
        require(
            len(self.thresholds) in (1, self.n_features) and set(map(len, self.thresholds)) == {self.resolution},
            "each feature must have `resolution` thresholds",
        )
        require(
            {len(self.missing_levels), len(self.missing_wires)} <= {1, self.n_features}
            and max(self.missing_levels) <= self.resolution,
            "each feature must have one way to read a missing value",
        )
        require(not self.dealt or (self.weights and self.n_rams), "dealing the wires needs weights and n_rams")
        if self.image_shape is not None:
            require_image_shape(self.image_shape, self.n_features)
        require(self.window is None or (self.image_shape and self.n_rams), "windows need image_shape and n_rams")
        require(2 * self.margin < min((self.image_shape or (1,))[:2]), "the margin leaves nothing of the image")
        require(self.weights is None or len(self.weights) == self.n_features, "each feature must have one weight")
        if self.mapping is not None:
            require(len(self.mapping) == self.n_rams, f"mapping has {len(self.mapping)} tuples, not {self.n_rams}")
            require(all(self.mapping), "mapping has an empty tuple")
            longest = max(map(len, self.mapping))
            last = max(map(max, self.mapping))
            require(longest == self.tuple_size, f"mapping has tuples of {longest}, not tuple_size={self.tuple_size}")
            require(last < self.n_bits, f"mapping names bit {last}, but the input has bits 0 to {self.n_bits - 1}")
        require(self.owners is None or len(self.owners) == self.n_rams, "each RAM must have one owner")


class TupleCircuit(Circuit):
    """Bit i of RAM r's address is input bit bits[r, i], or always 0 where that is -1.

    Input bit b is features[b // resolution] > its threshold number b % resolution. Where `asks_missing`, `bits`
    is -1 and the wire is lit only by a missing value. Any wire's answer to a missing value is `if_missing`.
    """

    def __init__(self, encoder: TupleEncoder) -> None:
        self.encoder = encoder
        self.depth = encoder.depth
        wired = _wire(encoder)
        features, levels = np.divmod(np.maximum(wired, 0), encoder.resolution)
        self.features = features
        self.asks_missing = (wired >= 0) & _asks_missing(encoder, features)
        self.bits = np.where(self.asks_missing, -1, wired)
        lit_by_missing = levels < _of_features(encoder.missing_levels, features)
        self.if_missing = self.asks_missing | (wired >= 0) & lit_by_missing
        self.n_rams = len(self.bits)
        self.n_words = -(-encoder.tuple_size // 32)
        self.n_slots = self.n_rams * (encoder.depth if encoder.width else self.n_words)
        self.owners = None if encoder.owners is None else np.repeat(encoder.owners, encoder.depth)  # for each slot
        self.cost = 1 + self.bits.size // 64 + (self.n_slots + encoder.n_features) // 8  # nanoseconds a row, roughly
        self.kept = _bits_kept(encoder)
        n_probes = encoder.depth if encoder.width else 0
        self.salts = draws.words(encoder.random_state, Purpose.SALTS, self.n_rams, n_probes).astype(np.uint32)

        table = np.array(encoder.thresholds, np.float64)
        self.thresholds = np.where(self.bits < 0, np.inf, table[features % len(table), levels])
        self.thresholds[self.asks_missing] = np.finfo(np.float64).max
        used = np.flatnonzero(np.bincount(features.ravel(), minlength=encoder.n_features))
        self.used_features = used if 2 * len(used) < encoder.n_features else None  # else copying them out costs more
        columns = features if self.used_features is None else np.searchsorted(used, features)
        self.columns = np.array(columns, np.uint32)
        self._sources: dict[bytes, Sources] = {}

    @cached_property
    def laddered(self) -> LadderedTuples:
        addressing = Addressing(self.salts, self.encoder.width or 1, self.kept, self.encoder.ignore_zero)
        return LadderedTuples(self.columns, self.thresholds, self.if_missing, addressing)

    @property
    def slot_classes(self) -> np.ndarray:
        return super().slot_classes if self.owners is None else self.owners

    def own_cells(self, cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if self.owners is not None:
            cells[self.owners[:, None] != labels] = IGNORED
        return cells

    def slots_asked(self, cells: np.ndarray, n_classes: int) -> Any:
        if self.owners is not None:
            return (cells != IGNORED).T @ np.eye(n_classes)[self.owners]
        if self.encoder.ignore_zero:
            return (cells != IGNORED).sum(axis=0)[:, None]
        return len(cells)

    def encode(self, X: np.ndarray, out: np.ndarray, first: int) -> None:
        """Writes out[slot, first + row]: cells or, for a dict memory, address words. X has the used features."""
        self.laddered.encode(X, out, first)

    def encode_columns(self, values: np.ndarray, layout: np.ndarray, span: slice, out: np.ndarray, first: int) -> None:
        """The same for a span of `ColumnRows`."""
        key = layout.tobytes()
        if key not in self._sources:
            self._sources[key] = self.laddered.sources_in(layout, self.used_features)
        self.laddered.encode_columns(values, self._sources[key], span, out, first)


def _of_features(values: tuple[int, ...], features: np.ndarray) -> np.ndarray:
    return np.array(values)[features % len(values)]


def _asks_missing(encoder: TupleEncoder, features: np.ndarray) -> np.ndarray:
    if not any(encoder.missing_wires):
        return np.zeros(features.shape, bool)
    lots = draws.below(ALL_WIRES, encoder.random_state, Purpose.MISSING, *features.shape)
    return lots < _of_features(encoder.missing_wires, features)


def _wire(encoder: TupleEncoder) -> np.ndarray:
    if encoder.mapping is not None:
        return wiring.padded(encoder.mapping, encoder.tuple_size)
    seed = encoder.random_state
    if encoder.n_rams:
        sizes = encoder.resolution, encoder.n_rams, encoder.tuple_size
        if encoder.window and encoder.image_shape:
            side = min(encoder.window, encoder.n_features)
            return wiring.windowed(encoder.image_shape, side, encoder.margin, *sizes, seed)
        if encoder.weights:
            draw = wiring.dealt if encoder.dealt else wiring.weighted
            return draw(encoder.weights, *sizes, seed)
    return wiring.permuted(encoder.n_bits, encoder.n_rams, encoder.tuple_size, seed)


def _bits_kept(encoder: TupleEncoder) -> int:
    """How many low bits of an address can be read back from its cell.

    A hashed table keeps a third of the cell's bits unhashed, so that it can still draw mental images.
    """
    if encoder.memory != "table" or encoder.width is None:
        return 0
    if encoder.tuple_size < 32 and encoder.width == 2**encoder.tuple_size:
        return encoder.tuple_size
    powers_of_two = (encoder.width & -encoder.width).bit_length() - 1
    return min(encoder.width.bit_length() // 3, powers_of_two, encoder.tuple_size)
