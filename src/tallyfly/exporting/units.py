"""A model's cells as C finds them. They come in units that were wired at random, so any few speak for all.

A unit is one RAM, or one of a fly's winners with its part of the cells.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tallyfly.devices.device import Device
from tallyfly.encoders.base import Circuit
from tallyfly.encoders.fly import FlyCircuit
from tallyfly.encoders.tuples import TupleCircuit
from tallyfly.exporting.pieces import Piece, tables
from tallyfly.kernels.cells import IGNORED, MIX_1, MIX_2, N_ALARMS, UNSEEN
from tallyfly.kernels.cpu.projection import BLOCK
from tallyfly.rows.blocks import Rows
from tallyfly.sums.counts import Counts

_HIGHEST = np.finfo(np.float64).max
_TUPLE_CODE_BYTES = 700
_FLY_CODE_BYTES = 1700


class Units(ABC):
    depth = 1

    @property
    @abstractmethod
    def n_units(self) -> int:
        """That vote for each class."""

    @property
    @abstractmethod
    def n_slots(self) -> int: ...

    @abstractmethod
    def first(self, n_units: int) -> Self: ...

    @abstractmethod
    def kept_cells(self) -> np.ndarray:
        """For each of its cells, that cell's number in the model's counts."""

    @abstractmethod
    def parts_kept(self) -> np.ndarray | float:
        """Of the model's units, for each class."""

    @abstractmethod
    def cells(self, device: Device, rows: Rows, batch: slice) -> np.ndarray:
        """[slot, row], numbered as C numbers them."""

    @abstractmethod
    def piece(self) -> Piece: ...


def units_of(circuit: Circuit, counts: Counts) -> Units:
    if isinstance(circuit, FlyCircuit):
        return FlyUnits(circuit, circuit)
    assert isinstance(circuit, TupleCircuit)
    return TupleUnits(circuit, counts, np.arange(circuit.n_rams))


@dataclass(frozen=True)
class FlyUnits(Units):
    whole: FlyCircuit
    circuit: FlyCircuit

    @property
    def n_units(self) -> int:
        return self.circuit.n_slots

    @property
    def n_slots(self) -> int:
        return self.circuit.n_slots

    def first(self, n_units: int) -> Self:
        """As large a part of the clusters wins, so one must still reach about the same sum. Each keeps its wires."""
        if n_units == self.n_units:
            return self
        encoder = self.whole.encoder
        n_cells = round(encoder.n_clusters * n_units / encoder.n_active) << encoder.branches
        return replace(self, circuit=FlyCircuit(replace(encoder, n_cells=n_cells, n_active=n_units)))

    def kept_cells(self) -> np.ndarray:
        return np.arange(self.circuit.n_cells)

    def parts_kept(self) -> float:
        return self.n_units / self.whole.n_slots

    def cells(self, device: Device, rows: Rows, batch: slice) -> np.ndarray:
        return device.encode(self.circuit, rows, batch)

    def piece(self) -> Piece:
        circuit = self.circuit.narrowed or self.circuit
        encoder = circuit.encoder
        used = self.circuit.used_features
        found = tables(
            fly_feature=np.arange(encoder.n_features) if used is None else used,
            fly_centre=circuit.centres,
            fly_gain=circuit.gains,
            fly_reach=circuit.reaches,
            fly_constant=circuit.constants,
            fly_input=circuit.inputs,
            fly_n_added=circuit.n_added,
        )
        facts = {"circuit": circuit, "encoder": encoder, "block": BLOCK, "n_alarms": N_ALARMS, "follows_drift": False}
        return Piece("fly.c", _FLY_CODE_BYTES, found, facts)


@dataclass(frozen=True)
class TupleUnits(Units):
    circuit: TupleCircuit
    counts: Counts  # for a dict's addresses
    rams: np.ndarray

    @property
    def depth(self) -> int:  # type: ignore[override]
        return self.circuit.depth

    @property
    def n_units(self) -> int:
        return int(self._by_owner(self.rams).max())

    @property
    def n_slots(self) -> int:
        return len(self.rams) * self.depth

    def first(self, n_units: int) -> Self:
        """Where classes are wired apart, so many for each."""
        owners = self._owners
        order = np.argsort(owners, kind="stable")
        turns = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
        return replace(self, rams=np.sort(order[turns < n_units]))

    def kept_cells(self) -> np.ndarray:
        sizes = np.diff(self._own_starts)
        return np.arange(sizes.sum()) + np.repeat(self._starts[self.rams] - self._own_starts[:-1], sizes)

    def parts_kept(self) -> np.ndarray:
        in_all = self._by_owner(np.arange(self.circuit.n_rams))
        return np.maximum(self._by_owner(self.rams), 1) / np.maximum(in_all, 1)

    def cells(self, device: Device, rows: Rows, batch: slice) -> np.ndarray:
        codes = device.encode(self.circuit, rows, batch)
        n_rows = codes.shape[1]
        if self.counts.keys is not None:
            return self._looked_up(codes.view(np.uint32).reshape(-1, self.circuit.n_rams, n_rows))
        kept = codes.reshape(-1, self.depth, n_rows)[self.rams]
        moved = kept - (self._starts[self.rams] - self._own_starts[:-1])[:, None, None]
        return np.where(kept < 0, kept, moved).reshape(-1, n_rows)

    def piece(self) -> Piece:
        """Many wires ask the same question of the same feature, and C answers each once."""
        circuit = self.circuit
        thresholds = np.clip(circuit.thresholds[self.rams], -_HIGHEST, _HIGHEST)
        asked = np.stack([circuit.features[self.rams], thresholds, circuit.if_missing[self.rams]], axis=-1)
        questions, wires = np.unique(asked.reshape(-1, 3), axis=0, return_inverse=True)
        features, firsts = np.unique(questions[:, 0].astype(np.int64), return_index=True)
        found = tables(
            asked_feature=features,
            first_question=np.append(firsts, len(questions)),
            threshold=questions[:, 1],
            if_missing=questions[:, 2].astype(bool),
            wire=wires,
        )
        if self.counts.keys is None:
            found |= tables(salt=circuit.salts[self.rams])
        else:
            found |= tables(key=self.counts.keys[:, self.kept_cells()].T, first_key=self._own_starts)
        facts = {
            "circuit": circuit,
            "encoder": circuit.encoder,
            "n_rams": len(self.rams),
            "n_features": len(features),
            "n_questions": len(questions),
            "multipliers": (MIX_1, MIX_2),
            "unseen": UNSEEN,
            "ignored": IGNORED,
        }
        return Piece("tuples.c", _TUPLE_CODE_BYTES, found, facts)

    @cached_property
    def _owners(self) -> np.ndarray:
        return np.array(self.circuit.encoder.owners or [0] * self.circuit.n_rams)

    def _by_owner(self, rams: np.ndarray) -> np.ndarray:
        n_owners = self.counts.layout.n_classes if self.circuit.encoder.owners else 1
        return np.bincount(self._owners[rams], minlength=n_owners)

    @cached_property
    def _starts(self) -> np.ndarray:
        """Each RAM's first cell in the model, and then the number of cells."""
        if self.counts.starts is not None:
            return self.counts.starts
        return np.arange(self.circuit.n_rams + 1) * (self.counts.n_cells // self.circuit.n_rams)

    @cached_property
    def _own_starts(self) -> np.ndarray:
        return np.append(0, np.cumsum(np.diff(self._starts)[self.rams]))

    def _looked_up(self, addresses: np.ndarray) -> np.ndarray:
        """A dict's cells, from addresses[word, RAM, row]."""
        assert self.counts.keys is not None
        cells = np.full((len(self.rams), addresses.shape[2]), UNSEEN)
        for slot, ram in enumerate(self.rams):
            keys = _sortable(self.counts.keys[:, self._starts[ram] : self._starts[ram + 1]])
            wanted = _sortable(addresses[:, ram])
            places = np.searchsorted(keys, wanted)
            is_held = np.searchsorted(keys, wanted, "right") > places
            cells[slot, is_held] = self._own_starts[slot] + places[is_held]
            if self.circuit.encoder.ignore_zero:
                cells[slot, ~addresses[:, ram].any(axis=0)] = IGNORED
        return cells


def _sortable(words: np.ndarray) -> np.ndarray:
    """[word, address], lowest word first, as strings of bytes in the addresses' order."""
    return np.ascontiguousarray(words[::-1].T, ">u4").view(f"S{4 * len(words)}")[:, 0]
