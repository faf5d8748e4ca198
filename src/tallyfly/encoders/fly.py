"""The Fly encoder: centre and scale, a sparse random projection, then k-winner-take-all."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import scipy.sparse

from tallyfly import limits
from tallyfly.encoders import draws
from tallyfly.encoders.draws import Purpose
from tallyfly.encoders.fly_sparse import SparseFly
from tallyfly.encoders.spec import Positive, Spec
from tallyfly.errors import require, require_at_most
from tallyfly.kernels.cells import N_ALARMS
from tallyfly.kernels.cpu.features import LARGEST, standardise
from tallyfly.kernels.cpu.fly import fly_winners, tiling_for
from tallyfly.kernels.cpu.projection import BLOCK, activations, pack_wiring
from tallyfly.kernels.cpu.select import winner_take_all
from tallyfly.records import Within

N_OFFSETS = 64
MAX_ACTIVATION = 1e30  # keeps the offsets within float32
Reach = Annotated[float, Within(least=0, most=LARGEST)]


@dataclass(frozen=True, kw_only=True)
class FlySpec(Spec):
    kind: Literal["fly"] = "fly"
    n_cells: Positive
    n_active: Positive
    fan_in: Positive
    signed: bool | Literal["balanced"]
    repeats: Annotated[int, Within(least=1, most=64)] = 1  # how often a cell may draw one feature
    wired: tuple[Annotated[int, Within(least=0)], ...] | None = None  # the features that cells draw from, if not all
    center: Literal["columns", "rows"] | None = None
    scale: bool = False
    offset: Annotated[float, Within(least=0, most=1e6)] = 0.0  # the offsets' deviation, in units of `activation`
    activation: Annotated[float, Within(least=0, most=MAX_ACTIVATION)] = 0.0
    alarm: Annotated[float, Within(least=0, most=1e37)] = 0.0  # see `FlyEncoder`
    centres: tuple[float, ...] = (0.0,)  # one for each feature, or one for all
    gains: tuple[float, ...] = (1.0,)
    reaches: tuple[Reach, ...] = (LARGEST,)  # scaled values are clipped to ± these

    @property
    def n_wired(self) -> int:
        return self.n_features if self.wired is None else len(self.wired)

    def __post_init__(self) -> None:
        require(self.offset or not self.alarm, "an alarm needs offsets")
        if self.wired is not None:
            require(np.diff([-1, *self.wired, self.n_features]).min() > 0, "the wired features must be in order")
        require_at_most(self.n_features, limits.MAX_FEATURES, "the number of features")
        require_at_most(self.n_cells, limits.MAX_FLY_CELLS, "n_cells")
        require(self.n_active <= self.n_cells, f"n_active={self.n_active} is more than n_cells={self.n_cells}")
        require(
            self.fan_in <= self.n_wired * self.repeats,
            f"fan_in={self.fan_in} is more than the {self.n_wired} feature(s) of X",
        )
        require_at_most(self.n_cells * self.fan_in, limits.MAX_WIRES, "n_cells × fan_in")
        for values in (self.centres, self.gains, self.reaches):
            require(len(values) in (1, self.n_features), "there must be a centre, a gain and a reach for each feature")
            require(np.isfinite(values).all(), "the features' values are too large to centre and scale")


class FlyEncoder:
    """Cell c adds inputs[c, :n_added[c // BLOCK]] and subtracts the rest, in that order, in float32.

    An offset is one more input, added first: `constants` follow the features as extra columns. With an `alarm`, the
    first few are so low that their cells never win, unless a feature is clipped: then they are `alarm`, and do.
    """

    depth = 1
    owners = None

    def __init__(self, spec: FlySpec) -> None:
        self.spec, self.n_cells, self.n_slots = spec, spec.n_cells, spec.n_active
        self.centres = np.resize(np.array(spec.centres, np.float64), spec.n_features)
        self.gains = np.resize(np.array(spec.gains, np.float64), spec.n_features)
        self.reaches = np.resize(np.array(spec.reaches, np.float64), spec.n_features)
        self.inputs, self.n_added = _wire(spec)
        self.constants = np.empty(0, np.float32)
        if spec.offset:
            steps = (2 * np.arange(N_OFFSETS) + 1) / N_OFFSETS - 1
            self.constants = (steps * (np.sqrt(3) * spec.offset * spec.activation)).astype(np.float32)
            if spec.alarm:
                self.constants[:N_ALARMS] = -4 * (1 + spec.offset) * spec.activation
            chosen = draws.below(N_OFFSETS, spec.random_state, Purpose.OFFSETS, spec.n_cells, 1)
            self.inputs, self.n_added = np.hstack([spec.n_features + chosen, self.inputs]), self.n_added + 1
        self.inputs = self.inputs.astype(np.int32)
        self.n_columns = spec.n_features + len(self.constants)
        self.cost = spec.n_cells * (self.inputs.shape[1] + 4) // 96 + self.n_columns  # nanoseconds a row, roughly
        self.used_features, self.narrowed = None, _narrowed(spec)
        if self.narrowed:
            self.used_features, self.cost = np.array(spec.wired), self.narrowed.cost
        self.wiring = pack_wiring(self.inputs, self.subtracts(), self.n_columns)
        self._tiling = tiling_for(spec.n_features, spec.n_cells, spec.n_active, self.inputs.shape[1], spec.repeats)

    @cached_property
    def sparse(self) -> SparseFly:
        return SparseFly(self)

    def subtracts(self) -> np.ndarray:
        """For each of `inputs`."""
        return _subtracts(self.n_added, *self.inputs.shape)

    def matrix(self) -> scipy.sparse.csr_matrix:
        """M, with a column for each feature and constant."""
        fan_in = self.inputs.shape[1]
        entries = np.where(self.subtracts(), -1, 1).astype(np.float32).ravel(), self.inputs.ravel().copy()
        shape = self.n_cells, self.n_columns
        matrix = scipy.sparse.csr_matrix((*entries, np.arange(self.n_cells + 1) * fan_in), shape)
        matrix.sum_duplicates()
        return matrix

    def features(self, X: np.ndarray) -> np.ndarray:
        features = np.empty((len(X), self.n_columns), np.float32)
        features[:, self.spec.n_features :] = self.constants
        standardise(X, self.centres, self.gains, self.reaches, self.spec.center == "rows", self.spec.alarm, features)
        features.flags.writeable = False
        return features

    def sums(self, features: np.ndarray) -> np.ndarray:
        """Of every cell, for one row."""
        sums = np.empty((1, len(self.n_added) * BLOCK), np.float32)
        activations(features[0], self.wiring, sums[0])
        return sums[:, : self.n_cells]

    def winners(self, features: np.ndarray, out: np.ndarray) -> None:
        """Writes out[row], the winning cells in ascending order."""
        if len(features) == 1:
            winner_take_all(self.sums(features), out)
        else:
            fly_winners(features, (self.wiring, self.n_added), self._tiling, False, out, 0)

    def encode(self, X: np.ndarray, out: np.ndarray, first: int) -> None:
        """Writes out[slot, first + row]. X has the used features."""
        if self.narrowed:
            self.narrowed.encode(X, out, first)
        elif len(X) == 1:
            winners = np.empty((1, self.n_slots), np.int32)
            self.winners(self.features(X), winners)
            out[:, first] = winners
        else:
            fly_winners(self.features(X), (self.wiring, self.n_added), self._tiling, True, out, first)


def _narrowed(spec: FlySpec) -> FlyEncoder | None:
    """An encoder that gives the same cells from the wired features alone, if they are few and no other matters."""
    if spec.wired is None or 2 * len(spec.wired) > spec.n_features or spec.center == "rows" or spec.alarm:
        return None
    centres, gains, reaches = (
        values if len(values) == 1 else tuple(values[i] for i in spec.wired)
        for values in (spec.centres, spec.gains, spec.reaches)
    )
    return FlyEncoder(replace(spec, n_features=spec.n_wired, wired=None, centres=centres, gains=gains, reaches=reaches))


def _wire(spec: FlySpec) -> tuple[np.ndarray, np.ndarray]:
    seed, n_blocks = spec.random_state, -(-spec.n_cells // BLOCK)
    picks = draws.distinct_below(spec.n_wired * spec.repeats, seed, Purpose.INPUTS, spec.n_cells, spec.fan_in)
    features = np.arange(spec.n_features) if spec.wired is None else spec.wired
    picks = np.tile(np.array(features, np.int32), spec.repeats)[picks]
    if spec.signed == "balanced":
        n_added = spec.fan_in // 2 + spec.fan_in % 2 * draws.below(2, seed, Purpose.SIGNS, n_blocks)
    elif spec.signed:
        n_added = draws.below(2, seed, Purpose.SIGNS, n_blocks, spec.fan_in).sum(axis=1)
    else:
        n_added = np.full(n_blocks, spec.fan_in)
    shift = _subtracts(n_added, *picks.shape) * np.int32(spec.n_features)
    return np.sort(picks + shift, axis=1) - shift, n_added.astype(np.int64)


def _subtracts(n_added: np.ndarray, n_cells: int, fan_in: int) -> np.ndarray:
    return np.arange(fan_in) >= np.repeat(n_added, BLOCK)[:n_cells, None]
