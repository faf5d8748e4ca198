"""What planning needs to know of the 0/1 features that categories become. Counting the categories tells it all."""

import numpy as np

from tallyfly.planning.importance import gains_of
from tallyfly.rows.column_rows import ColumnRows


class Indicators:
    """Each array has an entry for each of `features`."""

    def __init__(
        self, rows: ColumnRows, picked: np.ndarray | slice, labels: np.ndarray | int = 0, n_classes: int = 1
    ) -> None:
        features: list[int] = []
        ones = []
        n_present = []
        for place, first, n_categories in rows.layout[rows.layout[:, 2] > 0].tolist():
            codes = np.fmin(rows.values[place, picked], n_categories).astype(np.intp)  # a missing one comes last
            if n_classes > 1:
                codes = codes * n_classes + labels
            counts = np.bincount(codes, minlength=(n_categories + 1) * n_classes).reshape(-1, n_classes)
            features += range(first, first + n_categories)
            ones.append(counts[:-1])
            n_present += [counts[:-1].sum()] * n_categories
        self.features = features
        self._ones_by_class = np.concatenate(ones)
        self._class_rows = counts.sum(axis=0)
        self._ones = self._ones_by_class.sum(axis=1)
        self._n_present = np.array(n_present)

    @property
    def ranges(self) -> np.ndarray:
        """[2, feature]; both ends are 0 where no row has a value."""
        has_ones = self._ones > 0
        return np.array([has_ones & (self._ones == self._n_present), has_ones], np.float64)

    @property
    def moments(self) -> np.ndarray:
        """[feature, 2]: the mean and the standard deviation."""
        means = self._ones / np.maximum(self._n_present, 1)
        return np.column_stack([means, np.sqrt(means * (1 - means))])

    def by_sorting(self, resolution: int) -> np.ndarray:
        """[feature, resolution + 2]: the cuts, the median, and the part of the rows that is missing."""
        cuts = np.tile(self.ranges.mean(axis=0), (resolution, 1))
        medians = 2 * self._ones > self._n_present
        return np.column_stack([*cuts, medians, 1 - self._n_present / self._class_rows.sum()])

    @property
    def gains(self) -> np.ndarray:
        """What each says about the class."""
        return np.maximum(gains_of(self._ones_by_class, self._class_rows), 0)
