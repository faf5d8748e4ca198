"""The Fly encoder: centre and scale, a sparse random projection, then k-winner-take-all."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np

from tallyfly.base import limits
from tallyfly.base.records import Within
from tallyfly.encoders import draws
from tallyfly.encoders.base import Circuit, Encoder, Positive
from tallyfly.encoders.draws import Purpose
from tallyfly.encoders.fly_tiles import TiledFly, input_type
from tallyfly.errors import require, require_at_most
from tallyfly.kernels.cells import N_ALARMS
from tallyfly.kernels.cpu.drift import LEAST_SPREAD, MOST_SPREAD
from tallyfly.kernels.cpu.features import LARGEST, standardise
from tallyfly.kernels.cpu.fly_sparse import sparse_winners
from tallyfly.kernels.cpu.lanewise import LANES
from tallyfly.kernels.cpu.projection import BLOCK, MOST_BRANCHES, activations, name_row_cells, pack_inputs
from tallyfly.kernels.cpu.select import winner_take_all

N_OFFSETS = 64
MAX_ACTIVATION = 1e30  # keeps the offsets within float32
Reach = Annotated[float, Within(least=0, most=LARGEST)]
Spread = Annotated[float, Within(least=LEAST_SPREAD, most=MOST_SPREAD)]


@dataclass(frozen=True, kw_only=True)
class FlyEncoder(Encoder):
    kind: Literal["fly"] = "fly"
    n_cells: Positive
    n_active: Positive
    fan_in: Positive
    signed: bool | Literal["balanced"]
    balance: Annotated[float, Within(least=0, most=1)] = 0.0  # how far random signs are drawn toward balanced ones
    repeats: Annotated[int, Within(least=1, most=64)] = 1  # how often a cell may draw one feature
    branches: Annotated[int, Within(least=0, most=MOST_BRANCHES)] = 0  # see `FlyCircuit`
    wired: tuple[Annotated[int, Within(least=0)], ...] | None = None  # the features that cells draw from, if not all
    center: Literal["columns", "rows"] | None = None
    scale: bool = False
    offset: Annotated[float, Within(least=0, most=1e6)] = 0.0  # the offsets' deviation, in units of `activation`
    activation: Annotated[float, Within(least=0, most=MAX_ACTIVATION)] = 0.0
    alarm: Annotated[float, Within(least=0, most=1e37)] = 0.0  # see `FlyCircuit`
    centres: tuple[float, ...] = (0.0,)  # one for each feature, or one for all
    gains: tuple[float, ...] = (1.0,)
    reaches: tuple[Reach, ...] = (LARGEST,)  # scaled values are clipped to ± these
    spreads: tuple[Spread, ...] | None = None  # unscaled; a filter with recovery moves a drifting stream back to them

    @property
    def n_wired(self) -> int:
        return self.n_features if self.wired is None else len(self.wired)

    @property
    def n_clusters(self) -> int:
        return self.n_cells >> self.branches

    @property
    def n_wires(self) -> int:
        return self.n_clusters * self.fan_in

    def __post_init__(self) -> None:
        require(self.offset or not self.alarm, "an alarm needs offsets")
        if self.wired is not None:
            require(np.diff([-1, *self.wired, self.n_features]).min() > 0, "the wired features must be in order")
        require_at_most(self.n_features, limits.MAX_FEATURES, "the number of features")
        require_at_most(self.n_cells, limits.MAX_FLY_CELLS, "n_cells")
        require(self.n_active <= self.n_cells, f"n_active={self.n_active} is more than n_cells={self.n_cells}")
        if self.branches:
            require(not self.alarm, "an encoder with branches has no alarm")
            require(self.fan_in % self.branches == 0, "every branch must have as many inputs")
            require(self.n_cells % 2**self.branches == 0, "the cells must make whole clusters")
            require(self.n_active <= self.n_clusters, "a cluster has at most one active cell")
        require(
            self.fan_in <= self.n_wired * self.repeats,
            f"fan_in={self.fan_in} is more than the {self.n_wired} feature(s) of X",
        )
        require_at_most(self.n_cells * self.fan_in, limits.MAX_WIRES, "n_cells × fan_in")
        require(self.spreads is None or len(self.spreads) in (1, self.n_features), "each feature must have a spread")
        for values in (self.centres, self.gains, self.reaches):
            require(len(values) in (1, self.n_features), "there must be a centre, a gain and a reach for each feature")
            require(np.isfinite(values).all(), "the features' values are too large to centre and scale")


class FlyCircuit(Circuit):
    """Cluster c adds or `subtracts` each of inputs[c], in that order, in float32. The largest sums win.

    With no branches, a cluster is one cell. With b of them, it is 2^b cells that read the same inputs, in b equal runs,
    each with either sign. Only its largest cell can win. That one's sum is of the branches' sums without their signs,
    and bit q of its number in the cluster is set if branch q's sum is below 0. So one sum stands for 2^b.

    An offset is one more input, added first: `constants` follow the features as extra columns. With an `alarm`, the
    first few are so low that their cells never win, unless a feature is clipped: then they are `alarm`, and do.
    """

    def __init__(self, encoder: FlyEncoder) -> None:
        self.encoder = encoder
        self.n_cells = encoder.n_cells
        self.n_slots = encoder.n_active
        self.centres = np.resize(np.array(encoder.centres, np.float64), encoder.n_features)
        self.gains = np.resize(np.array(encoder.gains, np.float64), encoder.n_features)
        self.reaches = np.resize(np.array(encoder.reaches, np.float64), encoder.n_features)
        self.inputs, self.n_added = _wire(encoder)
        self.constants = np.empty(0, np.float32)
        if encoder.offset:
            steps = (2 * np.arange(N_OFFSETS) + 1) / N_OFFSETS - 1
            self.constants = (steps * (np.sqrt(3) * encoder.offset * encoder.activation)).astype(np.float32)
            if encoder.alarm:
                self.constants[:N_ALARMS] = -4 * (1 + encoder.offset) * encoder.activation
            chosen = draws.below(N_OFFSETS, encoder.random_state, Purpose.OFFSETS, encoder.n_clusters, 1)
            self.inputs = np.hstack([encoder.n_features + chosen, self.inputs])
            self.n_added[:, 0] += 1
        self.inputs = self.inputs.astype(np.int32)
        self.n_columns = encoder.n_features + len(self.constants)
        fan_in = self.inputs.shape[1]
        branch_size = encoder.fan_in // max(encoder.branches, 1)
        self.ends = fan_in - branch_size * np.arange(encoder.branches, -1, -1)  # of the trunk and of each branch
        self.cost = encoder.n_clusters * (fan_in + 4) // 160 + 2 * self.n_slots + self.n_columns
        self.used_features = None
        self.narrowed = _narrowed(encoder)
        if self.narrowed:
            self.used_features = np.array(encoder.wired)
            self.cost = self.narrowed.cost
        packed = pack_inputs(self.inputs, self.subtracts(), input_type(self.n_columns, fan_in))
        self.wiring = packed, self.n_added, self.ends
        self._tiled = TiledFly(self.wiring, encoder.n_clusters, self.n_slots, encoder.n_features, encoder.repeats)

    @cached_property
    def sparse(self) -> "SparseFly":
        return SparseFly(self)

    def subtracts(self) -> np.ndarray:
        """For each of `inputs`."""
        by_run = np.diff(self.ends, prepend=0)
        return np.hstack(
            [_subtracts(n, len(self.inputs), size) for n, size in zip(self.n_added.T, by_run, strict=True)]
        )

    def matrix(self) -> Any:
        """M as a sparse matrix, with a column for each feature and constant. There must be no branches."""
        import scipy.sparse  # dense rows do without SciPy

        fan_in = self.inputs.shape[1]
        signs = np.where(self.subtracts(), -1, 1).astype(np.float32).ravel()
        starts = np.arange(self.n_cells + 1) * fan_in
        matrix = scipy.sparse.csr_matrix((signs, self.inputs.ravel().copy(), starts), (self.n_cells, self.n_columns))
        matrix.sum_duplicates()
        return matrix

    def features(self, X: np.ndarray) -> np.ndarray:
        features = np.empty((len(X), self.n_columns), np.float32)
        features[:, self.encoder.n_features :] = self.constants
        by_row = self.encoder.center == "rows"
        standardise(X, self.centres, self.gains, self.reaches, by_row, self.encoder.alarm, features)
        features.flags.writeable = False
        return features

    def sums(self, features: np.ndarray) -> np.ndarray:
        """Of every cluster, for one row."""
        sums = np.empty((1, len(self.n_added) * BLOCK), np.float32)
        activations(features[0], self.wiring, sums[0])
        return sums[:, : len(self.inputs)]

    def takes_bytes(self, n_rows: int) -> bool:
        return n_rows > 1 and self._tiled.takes_bytes

    def winners(self, features: np.ndarray, out: np.ndarray) -> None:
        """Writes out[row], the winning cells in ascending order. Features are float32, or bytes if it `takes_bytes`."""
        if len(features) > 1:
            self._tiled.by_row(features, out)
            return
        winner_take_all(self.sums(features), out)
        if self.encoder.branches:
            name_row_cells(features, self.wiring, out[0])

    def encode(self, X: np.ndarray, out: np.ndarray, first: int) -> None:
        """Writes out[slot, first + row]. X has the used features."""
        if self.narrowed:
            self.narrowed.encode(X, out, first)
        elif len(X) == 1:
            winners = np.empty((1, self.n_slots), np.int32)
            self.winners(self.features(X), winners)
            out[:, first] = winners
        else:
            self._tiled.by_slot(self.features(X), out, first)


class SparseFly:
    """The same cells from sparse rows, for the cost of the wires that their entries touch."""

    def __init__(self, circuit: FlyCircuit) -> None:
        self._circuit = circuit
        encoder = circuit.encoder
        self._blank = circuit.features(np.zeros((1, encoder.n_features)))
        is_alarmed = not np.array_equal(self._blank[0, encoder.n_features :], circuit.constants)
        self.is_possible = encoder.center != "rows" and not is_alarmed
        self._is_zero = not (encoder.alarm or encoder.branches) and not self._blank[0, : encoder.n_features].any()
        self._n_readers = np.bincount(circuit.inputs.ravel(), minlength=circuit.n_columns)

    def is_quicker(self, block: Any) -> bool:
        """Than making these CSR rows dense. The costs are nanoseconds, roughly."""
        circuit = self._circuit
        n_rows = block.shape[0]
        per_wire = 1 if self._is_zero else circuit.inputs.shape[1]
        per_row = len(circuit.inputs) // 4 + 20 * circuit.n_slots
        cost = self._n_readers[block.indices].sum() * per_wire + n_rows * per_row
        return self.is_possible and cost < max(n_rows, LANES // 2) * circuit.cost

    @cached_property
    def _fan_out(self) -> tuple[np.ndarray, np.ndarray]:
        import scipy.sparse  # dense rows do without SciPy

        circuit = self._circuit
        columns = (2 * circuit.inputs + circuit.subtracts()).ravel()
        starts = np.arange(0, len(columns) + 1, circuit.inputs.shape[1], dtype=np.int32)
        wires = np.ones(len(columns), bool), columns, starts
        by_column = scipy.sparse.csr_matrix(wires, (len(circuit.inputs), 2 * circuit.n_columns)).tocsc()
        return by_column.indptr, by_column.indices

    @cached_property
    def _blank_sums(self) -> np.ndarray:
        return self._circuit.sums(self._blank).copy()

    def winners(self, block: Any) -> np.ndarray:
        """[row, k], of CSR rows in canonical form."""
        circuit = self._circuit
        blank = self._blank, self._blank_sums
        out = np.empty((block.shape[0], circuit.n_slots), np.int32)
        entries = block.indptr.astype(np.int64), block.indices.astype(np.int32), block.data.astype(np.float64)
        scaling = circuit.centres, circuit.gains, circuit.reaches
        sparse_winners(
            entries, scaling, circuit.encoder.alarm, blank, self._is_zero, self._fan_out, circuit.wiring, out
        )
        return out


def _narrowed(encoder: FlyEncoder) -> FlyCircuit | None:
    """An encoder that gives the same cells from the wired features alone, if they are few and no other matters."""
    if encoder.wired is None or 2 * len(encoder.wired) > encoder.n_features:
        return None
    if encoder.center == "rows" or encoder.alarm:
        return None
    centres, gains, reaches = (
        values if len(values) == 1 else tuple(values[i] for i in encoder.wired)
        for values in (encoder.centres, encoder.gains, encoder.reaches)
    )
    encoder = replace(encoder, spreads=None)
    return FlyCircuit(
        replace(encoder, n_features=encoder.n_wired, wired=None, centres=centres, gains=gains, reaches=reaches)
    )


def _wire(encoder: FlyEncoder) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's inputs, and n_added[block of clusters, run]. A run's added inputs come first."""
    seed = encoder.random_state
    n_choices = encoder.n_wired * encoder.repeats
    picks = draws.distinct_below(n_choices, seed, Purpose.INPUTS, encoder.n_clusters, encoder.fan_in)
    features = np.arange(encoder.n_features) if encoder.wired is None else encoder.wired
    picks = np.tile(np.array(features, np.int32), encoder.repeats)[picks]
    runs = np.split(picks, max(encoder.branches, 1), axis=1)
    n_added = _draw_n_added(encoder, (-(-encoder.n_clusters // BLOCK), len(runs)), runs[0].shape[1])
    for run, own_added in zip(runs, n_added.T, strict=True):
        shift = _subtracts(own_added, *run.shape) * np.int32(encoder.n_features)
        run[:] = np.sort(run + shift, axis=1) - shift
    if encoder.branches:
        n_added = np.pad(n_added, ((0, 0), (1, 0)))  # the trunk is empty so far
    return picks, n_added


def _draw_n_added(encoder: FlyEncoder, shape: tuple[int, int], run_size: int) -> np.ndarray:
    seed = encoder.random_state
    if encoder.signed == "balanced":
        return run_size // 2 + run_size % 2 * draws.below(2, seed, Purpose.SIGNS, *shape)
    if not encoder.signed:
        return np.full(shape, run_size, np.int64)
    n_added = draws.below(2, seed, Purpose.SIGNS, *shape, run_size).sum(axis=2)
    return np.rint(n_added + encoder.balance * (run_size / 2 - n_added)).astype(np.int64)


def _subtracts(n_added: np.ndarray, n_clusters: int, run_size: int) -> np.ndarray:
    return np.arange(run_size) >= np.repeat(n_added, BLOCK)[:n_clusters, None]
