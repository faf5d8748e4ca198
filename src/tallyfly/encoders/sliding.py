"""The terms of images and signals: how often a few tuples, slid over the row, saw each address in each region.

1. Each value is centred and scaled, by channel, and rounded to float32.
2. A bit says whether a value, or the difference of two, is above a threshold. It is 0 where a value is missing.
3. A tuple's four bits are an address, at every place where the tuple fits. Address 0 is not counted.
4. Along each axis the places are cut into two patches for each region. A region weighs the counts of its own patches
   by 3 and of the patch on either side by 1, so that a small shift changes little.
5. A row's counts are scaled to add up to `square`, and a term is the root of one, rounded down. So no row's terms
   are longer than √square, and nearly every row's are that long, which wastes none of a privacy budget.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from tallyfly.base import limits
from tallyfly.base.records import Within
from tallyfly.encoders.base import Positive, require_image_shape
from tallyfly.encoders.terms import LARGEST_TERM, MOST_PAIRED_TERMS, TermBounds, TermCircuit
from tallyfly.errors import require, require_at_most
from tallyfly.kernels.cpu.sliding import N_ADDRESSES, TUPLE_SIZE, Wiring, sliding_terms

Threshold = Annotated[float, Within(least=-1e30, most=1e30)]
# The features that a bit reads at the tuple's first place. It takes the second from the first, unless they are one.
Wire = tuple[int, int, Threshold]


@dataclass(frozen=True)
class Grid:
    """Where a row's features lie. A signal is one line high."""

    height: int
    width: int
    n_channels: int
    channels_first: bool

    @classmethod
    def of_image(cls, shape: tuple[int, ...], n_features: int) -> "Grid":
        require_image_shape(shape, n_features)
        height, width, n_channels = (*shape, 1)[:3]
        return cls(height, width, n_channels, channels_first=False)

    @classmethod
    def of_signal(cls, shape: tuple[int, ...], n_features: int) -> "Grid":
        require(
            len(shape) == 2 and min(shape) > 0 and math.prod(shape) == n_features,
            f"`signal_shape={shape}` must be (channels, steps) with {n_features} values in all, "
            "one for each feature of X, channel after channel",
        )
        n_channels, n_steps = shape
        return cls(1, n_steps, n_channels, channels_first=True)

    @property
    def strides(self) -> tuple[int, int, int]:
        """In features, of one step down, one across, and one channel."""
        if self.channels_first:
            return self.width, 1, self.height * self.width
        return self.width * self.n_channels, self.n_channels, 1

    def feature(self, y: int, x: int, channel: int) -> int:
        down, across, deeper = self.strides
        return y * down + x * across + channel * deeper

    def locate(self, feature: int) -> tuple[int, int, int]:
        """(y, x, channel)."""
        down, across, deeper = self.strides
        return feature // down % self.height, feature // across % self.width, feature // deeper % self.n_channels

    def view(self, by_feature: np.ndarray) -> np.ndarray:
        """values[..., feature] as [..., y, x, channel]."""
        leading = by_feature.shape[:-1]
        if self.channels_first:
            return np.moveaxis(by_feature.reshape(*leading, self.n_channels, self.height, self.width), -3, -1)
        return by_feature.reshape(*leading, self.height, self.width, self.n_channels)

    def places(self, wires: tuple[Wire, ...]) -> tuple[int, int]:
        """How many places a tuple takes, down and across, before it would leave the grid."""
        ys, xs, _ = zip(*map(self.locate, _features_read(wires)), strict=True)
        return self.height - max(ys), self.width - max(xs)


def _features_read(wires: tuple[Wire, ...]) -> list[int]:
    return [feature for first, second, _ in wires for feature in (first, second)]


@dataclass(frozen=True, kw_only=True)
class SlidingTuple:
    wires: tuple[Wire, ...]
    regions: tuple[Positive, Positive] = (1, 1)  # down and across

    @property
    def n_terms(self) -> int:
        return math.prod(self.regions) * N_ADDRESSES


@dataclass(frozen=True, kw_only=True)
class SlidingTerms(ABC):
    """Terms are in order of tuple, region and address. Plans come from other parties, so all is checked here."""

    n_features: Positive
    centres: tuple[float, ...]  # for each channel
    gains: tuple[float, ...]
    tuples: tuple[SlidingTuple, ...]
    square: Positive

    @property
    @abstractmethod
    def grid(self) -> Grid: ...

    @property
    def n_terms(self) -> int:
        return sum(each.n_terms for each in self.tuples)

    @property
    def bounds(self) -> TermBounds:
        return TermBounds(
            lowest=0,
            highest=min(LARGEST_TERM, math.isqrt(self.square)),
            l1=math.isqrt(self.n_terms * self.square),  # by Cauchy and Schwarz
            square=self.square,
        )

    def circuit(self) -> "SlidingCircuit":
        return SlidingCircuit(self)

    def __post_init__(self) -> None:
        require_at_most(self.n_features, limits.MAX_FEATURES, "the number of features")
        grid = self.grid
        require(len(self.centres) == len(self.gains) == grid.n_channels, "each channel must have a centre and a gain")
        require(self.tuples, "there must be a sliding tuple")
        require_at_most(self.n_terms, MOST_PAIRED_TERMS, "the number of terms")
        require(0 < self.square <= self.n_terms * LARGEST_TERM**2, "the terms' squares cannot add up to `square`")
        for each in self.tuples:
            require(len(each.wires) == TUPLE_SIZE, f"a sliding tuple must have {TUPLE_SIZE} wires")
            is_inside = all(0 <= feature < self.n_features for feature in _features_read(each.wires))
            require(is_inside, f"a sliding tuple reads a feature outside 0 to {self.n_features - 1}")
            for n_regions, n_places in zip(each.regions, grid.places(each.wires), strict=True):
                require(0 < n_regions <= n_places, f"a sliding tuple has {n_regions} regions for {n_places} places")


@dataclass(frozen=True, kw_only=True)
class ImageTerms(SlidingTerms):
    kind: Literal["image"] = "image"
    image_shape: tuple[Positive, ...]

    @property
    def grid(self) -> Grid:
        return Grid.of_image(self.image_shape, self.n_features)


@dataclass(frozen=True, kw_only=True)
class SignalTerms(SlidingTerms):
    kind: Literal["signal"] = "signal"
    signal_shape: tuple[Positive, ...]

    @property
    def grid(self) -> Grid:
        return Grid.of_signal(self.signal_shape, self.n_features)


class SlidingCircuit(TermCircuit):
    def __init__(self, encoder: SlidingTerms) -> None:
        self.encoder = encoder
        self.n_terms = encoder.n_terms
        self._grid = grid = encoder.grid
        self._centres, self._gains = np.empty((2, encoder.n_features))
        grid.view(self._centres)[:] = encoder.centres
        grid.view(self._gains)[:] = encoder.gains
        self._wiring = Wiring(
            features=np.array([[wire[:2] for wire in each.wires] for each in encoder.tuples], np.int64),
            thresholds=np.array([[wire[2] for wire in each.wires] for each in encoder.tuples], np.float32),
            places=np.array([grid.places(each.wires) for each in encoder.tuples], np.int64),
            regions=np.array([each.regions for each in encoder.tuples], np.int64),
            strides=grid.strides[:2],
        )

    def terms(self, X: np.ndarray) -> np.ndarray:
        require(X.shape[1] == self.encoder.n_features, f"X has {X.shape[1]} features, not {self.encoder.n_features}")
        out = np.empty((len(X), self.n_terms), np.int8)
        sliding_terms(X, self._centres, self._gains, self._wiring, self.encoder.square, out)
        return out

    def by_feature(self, by_term: np.ndarray) -> np.ndarray:
        """A region's terms go to its places, by their weights, and from each place evenly to what the tuple reads."""
        leading = by_term.shape[:-1]
        out = np.zeros((*leading, self.encoder.n_features))
        canvas = self._grid.view(out)
        start = 0
        for each, (tall, wide) in zip(self.encoder.tuples, self._wiring.places, strict=True):
            own = by_term[..., start : start + each.n_terms]
            by_region = own.reshape(*leading, *each.regions, N_ADDRESSES).sum(axis=-1, dtype=np.float64)
            by_place = _place_weights(each.regions[0], tall).T @ by_region @ _place_weights(each.regions[1], wide)
            read = sorted(set(_features_read(each.wires)))
            by_place /= len(read)
            for y, x, channel in map(self._grid.locate, read):
                canvas[..., y : y + tall, x : x + wide, channel] += by_place
            start += each.n_terms
        return out


def _place_weights(n_regions: int, n_places: int) -> np.ndarray:
    """[region, place] along one axis: each place's part of a region."""
    starts = (np.arange(2 * n_regions + 1) * n_places + n_regions) // (2 * n_regions)
    patches = np.repeat(np.arange(2 * n_regions), np.diff(starts))
    distances = np.abs(2 * patches - 1 - 4 * np.arange(n_regions)[:, None])  # from a region's middle, in half patches
    weights = np.maximum(4 - distances, 0)
    return weights / weights.sum(axis=1, keepdims=True)
