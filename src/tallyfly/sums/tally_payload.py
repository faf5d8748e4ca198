"""A tally as a share's payload."""

import numpy as np

from tallyfly.base import container, limits
from tallyfly.errors import require
from tallyfly.sums import packing, plausibility
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.counts import Counts, Extent
from tallyfly.sums.layout import Layout
from tallyfly.sums.noisy_tally import NoisyTally
from tallyfly.sums.payload import PayloadKind, Total
from tallyfly.sums.plausibility import FALSE_ALARM, chance_of_equal
from tallyfly.sums.privacy import Noise, Privacy, Sensitivity
from tallyfly.sums.tally import Tally
from tallyfly.sums.vectors import Section


class TallyTotal(Total[Counts]):
    """Exact until the first noisy counts arrive."""

    def __init__(self, layout: Layout) -> None:
        self._tally: CountTable = Tally(layout)

    def add(self, sums: Counts) -> None:
        if sums.noise and isinstance(self._tally, Tally):
            exact = self._tally.export()
            self._tally = NoisyTally(sums.layout, sums.noise)
            self._tally.absorb(exact)
        self._tally.absorb(sums)

    def tally(self, noise: Noise | None) -> CountTable:
        self._tally.noise = noise or Noise()
        return self._tally

    def moments(self, noise: Noise | None) -> None:
        """A tally alone has none."""

    def export(self, noise: Noise | None) -> Counts:
        return self.tally(noise).export()


class TallyKind(PayloadKind[Counts]):
    tag = "tally"
    layout_record = Layout
    extent_record = Extent
    layout: Layout

    @property
    def sensitivity(self) -> Sensitivity:
        return self.layout.sensitivity

    def noise(self, privacy: Privacy) -> Noise:
        self.layout.memory.require_can_be_private()
        return super().noise(privacy)

    def with_noise(self, sums: Counts, privacy: Privacy, n_threads: int) -> Counts:
        noise = self.noise(privacy)
        return Counts.from_noisy(privacy.release(sums.dense(), self.sensitivity, n_threads), self.layout, noise)

    def extent(self, sums: Counts) -> Extent:
        return sums.extent

    def to_arrays(self, sums: Counts) -> container.Arrays:
        return packing.to_arrays(sums)

    def most_bytes(self, extent: Extent, noise: Noise | None) -> int:
        return packing.most_bytes(self.layout, extent, noise)

    def from_arrays(self, arrays: container.Arrays, extent: Extent, noise: Noise | None) -> Counts:
        return packing.from_arrays(arrays, self.layout, extent, noise)

    def digest(self, sums: Counts) -> str:
        return sums.digest()

    def n_rows(self, sums: Counts) -> int:
        return sums.n_rows

    def doubt_in_rows(self, noise: Noise) -> float:
        return noise.bound(self.layout.n_entries, FALSE_ALARM) / self.layout.k

    def mean_entry(self, n_rows: float) -> float:
        return n_rows * self.layout.k / self.layout.n_entries

    def chance_of_equal(self, sums: Counts, n_rows: int) -> float:
        return chance_of_equal(sums, n_rows)

    def new_total(self) -> TallyTotal:
        return TallyTotal(self.layout)

    def sections(self, is_noisy: bool) -> tuple[Section, ...]:
        layout = self.layout
        layout.memory.require_can_be_sealed()
        counts = Section("counts", layout.n_entries, 1, self.sensitivity)
        if is_noisy:
            return (counts,)
        return counts, Section("counted rows", layout.n_classes, 1, Sensitivity.of_ones(1))

    def to_vector(self, sums: Counts, is_noisy: bool) -> np.ndarray:
        table = sums.dense().ravel()
        return table if is_noisy else np.append(table, sums.class_rows)

    def from_vector(self, vector: np.ndarray, noise: Noise | None) -> Counts:
        layout = self.layout
        if noise:
            table = vector.reshape(-1, layout.n_classes)
            plausibility.require_within_noise(table, layout, noise)
            return Counts.from_noisy(table, layout, noise)
        require(vector.min() >= 0, "it has negative counts")
        class_rows = vector[layout.n_entries :].copy()
        require(class_rows.sum(dtype=np.float64) <= limits.MAX_ROWS, "it has too many rows")
        places = np.flatnonzero(vector[: layout.n_entries])
        counts = Counts(layout, class_rows, places, vector[places])
        plausibility.require_possible(counts)
        return counts
