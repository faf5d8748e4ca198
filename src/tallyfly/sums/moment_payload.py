"""A tally and moments together as a share's payload, under one (ε, δ)."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from tallyfly.base import container, records
from tallyfly.base.records import Within
from tallyfly.errors import require
from tallyfly.sums import moment_checks, packing
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.counts import Counts, Extent
from tallyfly.sums.layout import Layout
from tallyfly.sums.moments import MomentLayout, MomentNoise, Moments
from tallyfly.sums.payload import PayloadKind, Total
from tallyfly.sums.plausibility import FALSE_ALARM, chance_of_equal
from tallyfly.sums.privacy import Noise, Privacy, Sensitivity
from tallyfly.sums.tally_payload import TallyKind, TallyTotal
from tallyfly.sums.vectors import Section, split

Percent = Annotated[int, Within(least=1, most=97)]
_PREFIX = "moments."


@dataclass(frozen=True, kw_only=True)
class BudgetSplit:
    """The percentage of a private share's budget that each of its arrays takes: of ε or, with a δ, of zCDP's rho."""

    cells: Percent
    class_rows: Percent
    sums: Percent
    products: Percent

    def __post_init__(self) -> None:
        require(sum(records.fields_of(self).values()) == 100, "the parts of the budget must add up to 100")


@dataclass(frozen=True, kw_only=True)
class JointLayout:
    tally: Layout
    moments: MomentLayout
    split: BudgetSplit
    percent: Annotated[int, Within(least=1, most=100)] = 100  # of the whole budget; private rounds have the rest

    def __post_init__(self) -> None:
        require(self.tally.n_classes == self.moments.n_classes, "its tally and its moments have different classes")


class JointSums(NamedTuple):
    counts: Counts
    moments: Moments

    def dense(self) -> np.ndarray:
        return self.counts.dense()


class JointTotal(Total[JointSums]):
    def __init__(self, kind: "JointKind") -> None:
        self._kind = kind
        self._moments = Moments(kind.layout.moments)
        self._cells = TallyTotal(kind.layout.tally)

    def add(self, sums: JointSums) -> None:
        self._moments = self._moments.plus(sums.moments)
        self._cells.add(sums.counts)

    def tally(self, noise: Noise | None) -> CountTable:
        return self._cells.tally(noise)

    def moments(self, noise: Noise | None) -> Moments:
        self._moments.noise = self._kind.moment_noise(noise)
        return self._moments

    def export(self, noise: Noise | None) -> JointSums:
        return JointSums(self._cells.export(noise), self.moments(noise))


class JointKind(PayloadKind[JointSums]):
    """Its `Noise` is that of the tally's counts. That of the moments follows from it."""

    tag = "tally and moments"
    layout_record = JointLayout
    extent_record = Extent
    layout: JointLayout

    @property
    def _of_tally(self) -> TallyKind:
        return TallyKind(self.layout.tally)

    @property
    def sensitivity(self) -> Sensitivity:
        return self.layout.tally.sensitivity.for_part(self.layout.split.cells).for_part(self.layout.percent)

    @property
    def moment_sensitivities(self) -> dict[str, Sensitivity]:
        """Of each array, as raised for its part of the budget."""
        parts = records.fields_of(self.layout.split)
        of_a_row = sensitivities(self.layout.moments)
        return {name: each.for_part(parts[name]).for_part(self.layout.percent) for name, each in of_a_row.items()}

    def noise(self, privacy: Privacy) -> Noise:
        self.layout.tally.memory.require_can_be_private()
        for sensitivity in self.moment_sensitivities.values():
            privacy.noise(sensitivity)  # refuses an absurd amount
        return super().noise(privacy)

    def moment_noise(self, noise: Noise | None) -> MomentNoise:
        if noise is None:
            return MomentNoise()
        each = {name: noise.rescaled(self.sensitivity, own) for name, own in self.moment_sensitivities.items()}
        return MomentNoise(**each)

    def with_noise(self, sums: JointSums, privacy: Privacy, n_threads: int) -> JointSums:
        noise = self.noise(privacy)
        table = privacy.release(sums.counts.dense(), self.sensitivity, n_threads)
        arrays = sums.moments.arrays()
        for name, sensitivity in self.moment_sensitivities.items():
            arrays[name] = privacy.release(arrays[name], sensitivity, n_threads)
        return JointSums(
            Counts.from_noisy(table, self.layout.tally, noise),
            Moments.from_arrays(self.layout.moments, arrays, self.moment_noise(noise)),
        )

    def extent(self, sums: JointSums) -> Extent:
        return sums.counts.extent

    def to_arrays(self, sums: JointSums) -> container.Arrays:
        packed = {_PREFIX + name: packing.signed_to_planes(array) for name, array in sums.moments.arrays().items()}
        return packing.to_arrays(sums.counts) | packed

    def most_bytes(self, extent: Extent, noise: Noise | None) -> int:
        return packing.most_bytes(self.layout.tally, extent, noise) + 8 * sum(self.layout.moments.sizes.values())

    def from_arrays(self, arrays: container.Arrays, extent: Extent, noise: Noise | None) -> JointSums:
        counts = packing.from_arrays(arrays, self.layout.tally, extent, noise)
        flat = {
            name: packing.signed_from_planes(container.array(arrays, _PREFIX + name, np.uint8, None, size))
            for name, size in self.layout.moments.sizes.items()
        }
        return self._checked(counts, flat, noise)

    def _checked(self, counts: Counts, flat: dict[str, np.ndarray], noise: Noise | None) -> JointSums:
        moments = Moments.from_arrays(self.layout.moments, flat, self.moment_noise(noise))
        moment_checks.require_possible(moments)
        require(self._rows_agree(counts, moments), "its tally and its moments disagree about the number of rows")
        return JointSums(counts, moments)

    def _rows_agree(self, counts: Counts, moments: Moments) -> bool:
        if not counts.noise:
            return np.array_equal(counts.class_rows, moments.class_rows)
        tally = self.layout.tally
        doubt = counts.noise.bound(tally.n_entries, FALSE_ALARM) / tally.k + self.doubt_in_rows(counts.noise)
        return counts.n_rows <= moments.n_rows + doubt + 1  # a row may count in fewer cells than k, but not in more

    def digest(self, sums: JointSums) -> str:
        return records.digest([sums.counts.digest(), sums.moments.digest()])[:32]

    def n_rows(self, sums: JointSums) -> int:
        return sums.moments.n_rows

    def doubt_in_rows(self, noise: Noise) -> float:
        return self.moment_noise(noise).class_rows.bound(self.layout.moments.n_classes, FALSE_ALARM)

    def mean_entry(self, n_rows: float) -> float:
        return self._of_tally.mean_entry(n_rows)

    def chance_of_equal(self, sums: JointSums, n_rows: int) -> float:
        return min(chance_of_equal(sums.counts, n_rows), moment_checks.chance_of_equal(sums.moments, n_rows))

    def new_total(self) -> JointTotal:
        return JointTotal(self)

    def sections(self, is_noisy: bool) -> tuple[Section, ...]:
        counts, *counted_rows = self._of_tally.sections(is_noisy)
        return counts._replace(sensitivity=self.sensitivity), *counted_rows, *self._moment_sections()

    def _moment_sections(self) -> list[Section]:
        term = self.layout.moments.bounds.largest
        largest = {"class_rows": 1, "sums": term, "products": term**2}
        sizes = self.layout.moments.sizes
        return [Section(name, sizes[name], largest[name], each) for name, each in self.moment_sensitivities.items()]

    def to_vector(self, sums: JointSums, is_noisy: bool) -> np.ndarray:
        arrays = sums.moments.arrays()
        of_moments = [arrays[section.name] for section in self._moment_sections()]
        return np.concatenate([self._of_tally.to_vector(sums.counts, is_noisy), *of_moments])

    def from_vector(self, vector: np.ndarray, noise: Noise | None) -> JointSums:
        start = len(vector) - sum(self.layout.moments.sizes.values())
        counts = self._of_tally.from_vector(vector[:start], noise)
        return self._checked(counts, split(vector[start:], self._moment_sections()), noise)


def exported(tally: CountTable, moments: Moments | None) -> Counts | JointSums:
    """A model's sums, as a share carries them."""
    return tally.export() if moments is None else JointSums(tally.export(), moments)


def sensitivities(layout: MomentLayout) -> dict[str, Sensitivity]:
    """How far a row with terms t moves each array: 1 in its class's rows, t in its class's sums, and t_i·t_j for i ≤ j.

    Over i ≤ j, the products' sizes sum to ((Σ|t|)² + Σt²) / 2, and their squares to ((Σt²)² + Σt⁴) / 2.
    """
    bounds = layout.bounds
    fourth = bounds.square * bounds.largest**2  # the most that Σt⁴ can be
    if layout.is_paired:
        products = Sensitivity(-(-(bounds.l1**2 + bounds.square) // 2), _root((bounds.square**2 + fourth) / 2))
    else:
        products = Sensitivity(bounds.square, _root(fourth))
    sums = Sensitivity(bounds.l1, _root(bounds.square))
    return {"class_rows": Sensitivity.of_ones(1), "sums": sums, "products": products}


def _root(square: float) -> float:
    return math.sqrt(square) * (1 + 1e-15)  # never rounded down
