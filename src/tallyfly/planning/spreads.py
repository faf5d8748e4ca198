"""What planning needs to know about the features, from surveys or a schema: how each one's values are spread."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tallyfly.kernels.cpu.planning import cuts_above
from tallyfly.planning.summary import Summary, even_steps
from tallyfly.rows.column import Columns, feature_order

_TAIL = 0.025  # the part of the values on either side of a typical range


@dataclass
class Counted:
    """Distinct values, ascending, and how often each occurs."""

    values: np.ndarray
    counts: np.ndarray
    ends: tuple[float, float]
    fixed_cuts = None

    @classmethod
    def indicator(cls, ones: int, total: int) -> "Counted":
        return cls(np.array([0.0, 1.0]), np.array([total - ones, ones]), (0.0, 1.0))

    @property
    def moments(self) -> tuple[float, float]:
        unit = np.abs(self.values).max() or 1.0  # so that squares stay finite
        values = self.values / unit
        weights = self.counts / self.counts.sum()
        mean = (values * weights).sum()
        variance = ((values - mean) ** 2 * weights).sum()
        return mean * unit, np.sqrt(variance) * unit

    @property
    def median(self) -> float:
        return self.values[np.searchsorted(np.cumsum(self.counts), (self.counts.sum() - 1) // 2, "right")]

    def quantile_cuts(self, resolution: int) -> np.ndarray:
        ranks = (even_steps(resolution) * (self.counts.sum() - 1)).astype(np.int64)
        places = np.searchsorted(np.cumsum(self.counts), ranks, "right")
        return cuts_above(np.array([self.values], np.float64), np.array([len(self.values)]), places[None])[0]


@dataclass
class Declared:
    """Values are taken to be spread evenly over the typical range, with a few between it and the ends."""

    ends: tuple[float, float]
    typical: tuple[float, float]
    fixed_cuts: Sequence[float] | None = None

    @property
    def moments(self) -> tuple[float, float]:
        low, high = self.typical
        return low / 2 + high / 2, (high / 2 - low / 2) / np.sqrt(3)

    @property
    def median(self) -> float:
        return self.quantile_cuts(1)[0]

    def quantile_cuts(self, resolution: int) -> np.ndarray:
        if self.fixed_cuts:
            n = len(self.fixed_cuts)
            return np.array(self.fixed_cuts)[(2 * np.arange(resolution) + 1) * n // (2 * resolution)]
        low, high = self.ends
        start, stop = self.typical
        below = _TAIL if low < start else 0
        above = _TAIL if stop < high else 0
        places = [0, below, 1 - above, 1]
        return np.interp(even_steps(resolution), places, np.array([low, start, stop, high]) / 2) * 2


Spread = Counted | Declared


class SpreadSummary(Summary):
    def __init__(self, spreads: Sequence[Spread], columns: Columns | None) -> None:
        """There is a spread for each feature of the columns as they are listed."""
        self._spreads = [spreads[i] for i in feature_order(columns)] if columns else spreads
        self.n_features = len(spreads)
        self._columns = columns

    @property
    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        lows, highs = np.array([spread.ends for spread in self._spreads], np.float64).T
        return lows, highs

    @property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        means, deviations = np.array([spread.moments for spread in self._spreads]).T
        return means, deviations

    def quantile_cuts(self, resolution: int) -> np.ndarray:
        return np.array([spread.quantile_cuts(resolution) for spread in self._spreads])

    @property
    def medians(self) -> np.ndarray:
        return np.array([spread.median for spread in self._spreads])

    @property
    def missing_parts(self) -> np.ndarray | None:
        n_present = [spread.counts.sum() for spread in self._spreads if isinstance(spread, Counted)]
        return 1 - np.array(n_present) / self.n_rows if self.n_rows else None

    def linear_cuts(self, resolution: int) -> np.ndarray:
        cuts = super().linear_cuts(resolution)
        for feature, spread in enumerate(self._spreads):
            if spread.fixed_cuts:
                cuts[feature] = spread.quantile_cuts(resolution)
        return cuts
