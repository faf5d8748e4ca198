"""A model's results on some rows, as a payload: counts by group, class and bin of log-odds.

With two classes, a row adds 1 in one place. With K, it adds 1 to each class's ranking, at most 1 to the ranking of its
two likeliest, and 1 to the confusion matrix. It is in one group, so groups cost no sensitivity.
"""

import hashlib
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from tallyfly.base import container, limits, records
from tallyfly.base.records import Within
from tallyfly.errors import require, require_at_most
from tallyfly.sums import packing
from tallyfly.sums.payload import PayloadKind, Total
from tallyfly.sums.plausibility import FALSE_ALARM, chance_of_outcome
from tallyfly.sums.privacy import Noise, Privacy, Sensitivity
from tallyfly.sums.score_bins import ScoreBins
from tallyfly.sums.vectors import Section

MOST_GROUPS = 200
Name = Annotated[str, Within(least=1, most=1000)]


@dataclass(frozen=True, kw_only=True)
class ScoreLayout:
    model: Annotated[str, Within(pattern="[0-9a-f]{64}")]  # its digest
    n_classes: Annotated[int, Within(least=2, most=limits.MAX_CLASSES)]
    bins: ScoreBins
    by: Name | None = None  # the column that divides the rows
    groups: Annotated[tuple[Name, ...], Within(most=MOST_GROUPS)] = ()
    are_fixed: bool = False  # whether the groups were settled before any row was read
    crowding: Annotated[float, Within(least=1, most=limits.MAX_ROWS)] = 1.0  # in a clear file, a row's person's rows

    def __post_init__(self) -> None:
        require(bool(self.by) == bool(self.groups), "its groups are misdescribed")
        require(len(set(self.groups)) == len(self.groups), "it lists a group twice")
        require_at_most(self.n_groups * self.group_size, limits.MAX_NOISY_ENTRIES, "the number of counts of scores")

    @property
    def n_groups(self) -> int:
        return len(self.groups) or 1

    @property
    def n_rankings(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes + 1

    @property
    def group_size(self) -> int:
        n_confusions = 0 if self.n_classes == 2 else self.n_classes**2
        return self.n_rankings * 2 * self.bins.n_bins + n_confusions

    def parts_of(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of one group's counts: [ranking, is of the class, bin], and [true class, predicted class]."""
        end = self.n_rankings * 2 * self.bins.n_bins
        return counts[:end].reshape(self.n_rankings, 2, -1), counts[end:].reshape(-1, self.n_classes)


@dataclass(frozen=True)
class ScoreCounts:
    values: np.ndarray  # [group, entry]

    def dense(self) -> np.ndarray:
        return self.values.copy()


@dataclass(frozen=True)
class ScoreExtent:
    """The layout gives every size."""


class _ScoreTotal(Total[ScoreCounts]):
    def __init__(self, layout: ScoreLayout) -> None:
        self._values = np.zeros((layout.n_groups, layout.group_size), np.int64)

    def add(self, sums: ScoreCounts) -> None:
        self._values += sums.values

    def export(self, noise: Noise | None) -> ScoreCounts:
        return ScoreCounts(self._values)


class ScoreKind(PayloadKind[ScoreCounts]):
    tag = "scores"
    layout_record = ScoreLayout
    extent_record = ScoreExtent
    layout: ScoreLayout

    @property
    def request(self) -> str:
        return self.layout.model

    @property
    def sensitivity(self) -> Sensitivity:
        return Sensitivity.of_ones(1 if self.layout.n_classes == 2 else self.layout.n_classes + 2)

    @property
    def _size(self) -> int:
        return self.layout.n_groups * self.layout.group_size

    def noise(self, privacy: Privacy) -> Noise:
        require(self.layout.bins.is_coarse, "noisy scores must have coarse bins")
        return super().noise(privacy)

    def with_noise(self, sums: ScoreCounts, privacy: Privacy, n_threads: int) -> ScoreCounts:
        return ScoreCounts(privacy.release(sums.values, self.sensitivity, n_threads))

    def extent(self, sums: ScoreCounts) -> ScoreExtent:
        return ScoreExtent()

    def to_arrays(self, sums: ScoreCounts) -> container.Arrays:
        return {"values": packing.signed_to_planes(sums.values.ravel())}

    def most_bytes(self, extent: ScoreExtent, noise: Noise | None) -> int:
        return 8 * self._size

    def from_arrays(self, arrays: container.Arrays, extent: ScoreExtent, noise: Noise | None) -> ScoreCounts:
        planes = container.array(arrays, "values", np.uint8, None, self._size)
        return self.from_vector(packing.signed_from_planes(planes), noise)

    def digest(self, sums: ScoreCounts) -> str:
        return records.digest([self.layout, hashlib.sha256(sums.values.astype("<i8").tobytes()).hexdigest()])[:32]

    def _of_each_row(self, sums: ScoreCounts) -> np.ndarray:
        """The entries among which each row is counted once."""
        n_classes = self.layout.n_classes
        return sums.values if n_classes == 2 else sums.values[:, -(n_classes**2) :]

    def n_rows(self, sums: ScoreCounts) -> int:
        return min(max(int(self._of_each_row(sums).sum()), 0), limits.MAX_ROWS)

    def doubt_in_rows(self, noise: Noise) -> float:
        layout = self.layout
        return noise.bound(self._size if layout.n_classes == 2 else layout.n_groups * layout.n_classes**2, FALSE_ALARM)

    def mean_entry(self, n_rows: float) -> float:
        return n_rows * self.sensitivity.l1 / self._size

    def chance_of_equal(self, sums: ScoreCounts, n_rows: int) -> float:
        counts = self._of_each_row(sums)
        return chance_of_outcome(counts[counts > 0], n_rows / max(self.n_rows(sums), 1))

    def new_total(self) -> _ScoreTotal:
        return _ScoreTotal(self.layout)

    def sections(self, is_noisy: bool) -> tuple[Section, ...]:
        return (Section("scores", self._size, 1, self.sensitivity),)

    def to_vector(self, sums: ScoreCounts, is_noisy: bool) -> np.ndarray:
        return sums.values.ravel()

    def from_vector(self, vector: np.ndarray, noise: Noise | None) -> ScoreCounts:
        require(np.abs(vector).sum(dtype=np.float64) < limits.MAX_NOISY_COUNT, "its counts are too large")
        values = vector.reshape(self.layout.n_groups, -1)
        reach = noise.bound(1, FALSE_ALARM / 2 / self._size) if noise else 0
        require(values.min() >= -reach, "it has negative counts, by more than any noise explains")
        if self.layout.n_classes > 2:
            for counts in values:
                self._require_agreement(*self.layout.parts_of(counts), noise)
        return ScoreCounts(values)

    def _require_agreement(self, rankings: np.ndarray, confusion: np.ndarray, noise: Noise | None) -> None:
        n_summed = self.layout.bins.n_bins * 2 + confusion.size
        reach = noise.bound(n_summed, FALSE_ALARM / 2 / self._size) if noise else 0
        class_rows = confusion.sum(axis=1)
        stated = np.stack([class_rows.sum() - class_rows, class_rows], axis=1)
        do_agree = np.abs(rankings[:-1].sum(axis=2) - stated).max() <= reach
        require(do_agree and rankings[-1].sum() <= class_rows.sum() + reach, "its counts disagree about their rows")
