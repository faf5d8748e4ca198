"""Fits a program into a number of bytes, by keeping fewer units and rounding the weights.

Of the ways that fit, it takes the one whose scores are expected to stray least from the model's. No rows are needed for
that, since the counts say how often each class's rows fall in each cell.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tallyfly.errors import InvalidValueError
from tallyfly.exporting.cell_weights import CellWeights
from tallyfly.exporting.program import Program
from tallyfly.exporting.scoring import Scoring
from tallyfly.exporting.watching import Watching

# How many steps the largest weight may have, so that the rest fill 16, 8, 4, 2 or 1 bits. None leaves them as they are.
_SIGNED_STEPS = (None, 2**15 - 1, 127, 7, 1)
_VOTE_STEPS = (None, 256, 16, 4, 2, 1)
_ENTRIES_READ = 2**18  # the first units speak for the rest
_CLASSES_READ = 256


class _Rounding(NamedTuple):
    """Its squared error in the scores is steady + wavering / the units that are kept."""

    n_steps: int | None
    steady: float
    wavering: float = 0.0

    def error(self, n_units: int) -> float:
        return self.steady + self.wavering / n_units


class _Cells(NamedTuple):
    """How a set of cells' weights moves the scores, in squares that are summed over the classes."""

    signal: float  # between the classes' mean rows
    wavering: float  # were there but one unit
    roundings: list[_Rounding]


def shrunk(program: Program, max_bytes: int) -> Program:
    if isinstance(program, Watching):
        n_units = _most_that_fit(program.first, 1, program.n_units, max_bytes)
        if n_units is None:
            raise _too_small(max_bytes, program.first(1).n_bytes)
        return program.first(n_units)
    assert isinstance(program, Scoring)
    return _Shrinker(program).within(max_bytes)


def _too_small(max_bytes: int, least: int) -> InvalidValueError:
    return InvalidValueError(
        f"this model does not fit in `max_bytes={max_bytes}`: at its smallest it takes {least:,} bytes; "
        "allow more, or use a model with fewer columns or classes"
    )


def _most_that_fit(program_of: Callable[[int], Program], fewest: int, most: int, max_bytes: int) -> int | None:
    """Units. The search rises from the fewest, so that no program much larger than the budget is ever laid out."""
    if program_of(fewest).n_bytes > max_bytes:
        return None
    fitting = fewest
    too_many = most + 1
    while too_many - fitting > 1:
        tried = min(2 * fitting + 1, most) if too_many > most else (fitting + too_many) // 2
        if program_of(tried).n_bytes <= max_bytes:
            fitting = tried
        else:
            too_many = tried
    return fitting


class _Shrinker:
    def __init__(self, whole: Scoring) -> None:
        self._whole = whole
        self._cells = _measured_cells(whole)
        self._ladders = [cells.roundings for cells in self._cells]
        if terms := whole.terms:
            self._ladders.append([_Rounding(n, terms.rounded(n).rounding_error) for n in _SIGNED_STEPS])

    def within(self, max_bytes: int) -> Scoring:
        whole = self._whole
        fewest = 0 if whole.terms else 1
        found = []
        for roundings in self._choices():
            n_units = _most_that_fit(partial(self._program, roundings), fewest, whole.n_units, max_bytes)
            if n_units is not None:
                found.append((self._error(roundings, n_units), roundings, n_units))
            if n_units == whole.n_units:  # what is coarser can only be worse
                break
        if not found:
            raise _too_small(max_bytes, min(self._program(each, fewest).n_bytes for each in self._choices()))
        _, roundings, n_units = min(found, key=lambda each: each[0])
        return self._program(roundings, n_units)

    def _choices(self) -> Iterator[list[_Rounding]]:
        """From the finest. Bits buy most when every set of weights is rounded to about the same error."""
        n_units = max(self._whole.n_units, 1)
        latest = [ladder[0] for ladder in self._ladders]
        yield latest
        for allowed in sorted({rounding.error(n_units) for ladder in self._ladders for rounding in ladder}):
            choice = [
                next((each for each in reversed(ladder) if each.error(n_units) <= allowed), ladder[0])
                for ladder in self._ladders
            ]
            if choice != latest:
                latest = choice
                yield choice

    def _cells_error(self, roundings: list[_Rounding], n_units: int) -> float:
        left_out = 1 / n_units - 1 / self._whole.n_units
        pairs = zip(self._cells, roundings, strict=False)
        return sum(cells.wavering * left_out + rounding.error(n_units) for cells, rounding in pairs)

    def _trust(self, roundings: list[_Rounding], n_units: int) -> float:
        """As in a Wiener filter: the part of their weight that cells keep, where the terms can take over the rest."""
        if not self._whole.terms:
            return 1.0
        if not n_units:
            return 0.0
        error = self._cells_error(roundings, n_units)
        return self._signal / (self._signal + error) if error else 1.0

    @property
    def _signal(self) -> float:
        return sum(cells.signal for cells in self._cells)

    def _error(self, roundings: list[_Rounding], n_units: int) -> float:
        if not self._whole.terms:
            return self._cells_error(roundings, n_units)
        trust = self._trust(roundings, n_units)
        return (1 - trust) * self._signal + self._terms_gain(trust) ** 2 * roundings[-1].steady

    def _terms_gain(self, trust: float) -> float:
        weight = self._whole.cells_weight
        return (1 - trust * weight) / (1 - weight)

    def _program(self, roundings: list[_Rounding], n_units: int) -> Scoring:
        whole = self._whole
        trust = self._trust(roundings, n_units)
        program = replace(whole, units=None, cells=(), cell_offsets=trust * whole.cell_offsets)
        if whole.terms:
            program = replace(program, terms=whole.terms.times(self._terms_gain(trust)).rounded(roundings[-1].n_steps))
        if not (whole.units and n_units):
            return program
        units = whole.units.first(n_units)
        kept = units.kept_cells()
        cells = tuple(
            replace(weights.in_cells(kept).rounded(rounding.n_steps), factor=trust * weights.factor)
            for weights, rounding in zip(whole.cells, roundings, strict=False)
        )
        return replace(program, units=units, cells=cells)


def _measured_cells(whole: Scoring) -> list[_Cells]:
    if whole.units is None or whole.counts is None:
        return []
    n_entries = max(1, *(weights.values.nnz for weights in whole.cells))
    n_read = min(whole.n_units, -(-whole.n_units * _ENTRIES_READ // n_entries))
    read = whole.units.first(n_read).kept_cells()
    falls = _Falls.of(whole.counts[read])
    return [_measured(weights.in_cells(read), falls, whole) for weights in whole.cells]


def _measured(weights: CellWeights, falls: "_Falls", whole: Scoring) -> _Cells:
    assert whole.units
    n_reads = whole.n_units * (1 if weights.voting else whole.units.depth)
    exact = weights.amounts()
    means, wavering = falls.moments(exact)
    highest = max(float(np.abs(exact.data).max(initial=0)), 1e-100)
    ends = weights.evidence(np.outer([0, n_reads * highest], np.ones(exact.shape[1])))
    gain = (weights.factor * (ends[1] - ends[0]).mean() / highest) ** 2  # from a mean amount to a score
    roundings = []
    for n_steps in _VOTE_STEPS if weights.voting else _SIGNED_STEPS:
        biases, noise = falls.moments(weights.rounded(n_steps).amounts() - exact)
        roundings.append(_Rounding(n_steps, gain * _mean_square(biases), gain * noise))
    return _Cells(gain * _mean_square(means - means.mean(axis=0)), gain * wavering, roundings)


def _mean_square(by_class: np.ndarray) -> float:
    return float((by_class**2).sum(axis=1).mean())


@dataclass(frozen=True)
class _Falls:
    """chances[class, cell] that one of a row's cells is that one. A rare class counts as much as any."""

    chances: csr_array

    @classmethod
    def of(cls, counts: csr_array) -> "_Falls":
        totals = counts.sum(axis=0)
        counted = np.flatnonzero(totals) if totals.any() else np.zeros(1, np.int64)
        counted = counted[:: -(-len(counted) // _CLASSES_READ)]
        return cls(csr_array(counts.T)[counted] * (1 / np.maximum(totals[counted, None], 1)))

    def moments(self, amounts: csr_array) -> tuple[np.ndarray, float]:
        """[row's class, class] means, and the variance about them. What all classes get alike changes nothing."""
        means = (self.chances @ amounts).toarray()
        means -= means.mean(axis=1, keepdims=True)
        squares = (amounts * amounts).sum(axis=1) - amounts.sum(axis=1) ** 2 / amounts.shape[1]
        return means, max(float((self.chances @ squares).mean()) - _mean_square(means), 0.0)
