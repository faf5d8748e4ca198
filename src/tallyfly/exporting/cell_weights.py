"""What each cell adds to each class: a readout's votes, or refinement's weights."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from tallyfly.exporting.pieces import Piece, Table, tables
from tallyfly.exporting.units import Units
from tallyfly.kernels.cells import CLASS_LANES
from tallyfly.kernels.cpu.votes import respond
from tallyfly.plans.readout import Rule
from tallyfly.plans.voting import Voting
from tallyfly.sums.counts import Counts
from tallyfly.sums.tally import type_for

FINEST = 2**15 - 1  # steps, to which refined weights are rounded even with no budget
_WORD_BITS = 64
_WORDS_IN_A_RUN = 2  # C is told how many bits are set before each run, and counts the rest
_CODE_BYTES = 1100


def count_matrix(counts: Counts) -> csr_array:
    """[cell, class]. No readout tells a count below 0, which noise makes, from 0."""
    is_counted = counts.values > 0
    places = np.divmod(counts.places[is_counted], counts.layout.n_classes)
    return csr_array((counts.values[is_counted], places), shape=(counts.n_cells, counts.layout.n_classes))


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    """In place of its entries. Zeros are left out."""
    changed = csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True)
    changed.eliminate_zeros()
    return changed


def votes_under(rule: Rule, counts: np.ndarray) -> np.ndarray:
    """[row, class] from counts[unit, row, class], by the model's own kernel."""
    n_units, n_rows, n_classes = counts.shape
    dtype = type_for(np.array([rule.most]))  # the tally's, for which the kernel is compiled already
    buffer: np.ndarray = np.pad(counts.ravel().astype(dtype), (n_classes, CLASS_LANES))
    cells = np.arange(n_units * n_rows, dtype=np.int32).reshape(n_units, n_rows)
    votes = np.empty((n_rows, n_classes))
    respond(rule, cells, 1, buffer, votes)
    return votes


@dataclass(frozen=True)
class CellWeights:
    """A class's score gains factor × the evidence of its sum, which is step × the values in a row's cells."""

    values: csr_array  # [cell, class]
    factor: float
    voting: Voting | None = None  # with none, the sum is the evidence, and every probe of a unit adds to it
    step: float = 1.0

    @classmethod
    def of_votes(cls, counts: csr_array, voting: Voting, factor: float) -> Self:
        """A rising bleach needs the order of the counts, which stand in place of their votes."""
        rule = voting.rule
        distinct, ranks = np.unique(np.minimum(counts.data, rule.most), return_inverse=True)
        if rule.rising:
            return cls(with_values(counts, ranks + 1.0), factor, voting)
        in_every_class = np.broadcast_to(distinct[None, :, None], (1, len(distinct), counts.shape[1]))
        return cls(with_values(counts, votes_under(rule, in_every_class)[ranks, counts.indices]), factor, voting)

    @classmethod
    def of_refinement(cls, counts: csr_array, values: np.ndarray, factor: float) -> Self:
        """`values` has a row for each cell with a count."""
        n_classes = counts.shape[1]
        starts = np.append(0, np.cumsum(np.diff(counts.indptr) > 0)) * n_classes
        labels = np.tile(np.arange(n_classes, dtype=np.int32), len(values))
        return cls(csr_array((values.ravel(), labels, starts), shape=counts.shape), factor).rounded(FINEST)

    @property
    def is_rising(self) -> bool:
        return self.voting is not None and self.voting.rule.rising

    @property
    def largest(self) -> float:
        return float(np.abs(self.values.data).max(initial=0))

    def amounts(self) -> csr_array:
        """What each cell adds to the sums."""
        data = self.values.data
        return with_values(self.values, np.minimum(data, 1) if self.is_rising else data * self.step)

    def in_cells(self, cells: np.ndarray) -> Self:
        return replace(self, values=self.values[cells])

    def rounded(self, n_steps: int | None) -> Self:
        """To whole steps, of which the largest value has so many. Those that come to 0 take no room."""
        if n_steps is None or self.is_rising or not self.largest:
            return self
        step = self.largest / n_steps
        values = with_values(self.values, np.rint(self.values.data.astype(np.float64) / step))
        return replace(self, values=values, step=self.step * step)

    def evidence(self, sums: np.ndarray) -> np.ndarray:
        return self.voting.evidence(sums) if self.voting else sums

    def scores(self, units: Units, cells: np.ndarray) -> np.ndarray:
        """[row, class] from cells[slot, row], as C has them."""
        found = np.zeros((*cells.shape, self.values.shape[1]))
        found[cells >= 0] = self.values[cells[cells >= 0]].toarray()
        found = found.reshape(-1, self._depth(units), *found.shape[1:]).min(axis=1)
        sums = found.sum(axis=0)
        if self.voting and self.is_rising:
            sums = votes_under(self.voting.rule, found.astype(np.int64))
        return self.factor * self.evidence(sums * self._scales(units))

    def piece(self, units: Units, name: str) -> Piece:
        """One bit says whether a cell has values. Such a cell has a bit for each class, and each set bit a value."""
        n_cells, n_classes = self.values.shape
        n_entries = np.diff(self.values.indptr)
        occupied = np.flatnonzero(n_entries)
        starts = np.arange(1, len(occupied) + 1) * n_classes  # after those that all empty cells share
        entries = np.repeat(starts, n_entries[occupied]) + self.values.indices
        cell_bits, cells_before = _bitmap(occupied, n_cells)
        class_bits, entries_before = _bitmap(entries, (len(occupied) + 1) * n_classes)
        is_whole = bool((self.values.data == np.rint(self.values.data)).all())
        is_whole &= self.largest * units.n_slots < 2**31
        codes, levels = _coded(self.values.data.astype(np.int64 if is_whole else np.float64))
        found = tables(
            cell_bits=cell_bits,
            cells_before=cells_before,
            class_bits=class_bits,
            entries_before=entries_before * (len(levels) > 1),
            level=levels,
            scale=self._scales(units),
        )
        found["code"] = Table(codes, may_pack=True)
        if self.voting and self.voting.boosts is not None:
            found |= tables(boost=self.voting.boosts)
        if self.voting and self.voting.own_votes is not None:
            found |= tables(own_votes=self.voting.own_votes)
        facts = {
            "name": name,
            "weights": self,
            "depth": self._depth(units),
            "n_levels": len(levels),
            "sum_type": "int32_t" if is_whole else "double",
        }
        return Piece("cell_weights.c", _CODE_BYTES, {f"{name}_{key}": table for key, table in found.items()}, facts)

    def _depth(self, units: Units) -> int:
        """A vote rises with its count, so the least count's vote is the least vote."""
        return units.depth if self.voting else 1

    def _scales(self, units: Units) -> np.ndarray:
        """The units that are kept stand for all."""
        return np.broadcast_to(self.step / units.parts_kept(), self.values.shape[1])


def _bitmap(places: np.ndarray, n_bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Its words, with a run to spare, and how many bits are set before each run."""
    run_bits = _WORD_BITS * _WORDS_IN_A_RUN
    bits = np.zeros((n_bits // run_bits + 2) * run_bits, bool)
    bits[places] = True
    words = np.packbits(bits, bitorder="little").view("<u8").astype(np.uint64)
    return words, np.searchsorted(places, np.arange(0, len(bits), run_bits))


def _coded(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's place among the distinct values, and those."""
    levels = np.unique(values)
    return np.searchsorted(levels, values), levels
