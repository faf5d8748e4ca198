"""The bins of log-odds in a score file. They follow from the model alone, and never from the rows that are scored."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from tallyfly.base.records import Within
from tallyfly.errors import require

_MOST_FINE = 2**16
_FINE_FOR_ALL_CLASSES = 2**20
_FINE_REACH = 750.0  # log-odds past which a probability is 0
_COARSE_REACH = 5.0  # beyond both even odds and the usual ones
_BEND = 2.0  # bins are even within about this of the centre, and then widen
_FEWEST_COARSE = 12
_MOST_COARSE = 128
LogOdds = Annotated[float, Within(least=-1e3, most=1e3)]


@dataclass(frozen=True, kw_only=True)
class ScoreBins:
    """Exact counts have fine bins. Noisy ones have coarse bins, since each bin adds noise."""

    n_bins: Annotated[int, Within(least=_FEWEST_COARSE, most=_MOST_FINE)]
    is_coarse: bool
    low: LogOdds  # the first edge
    centre: LogOdds  # where bins are narrowest
    high: LogOdds  # the last edge
    cut: LogOdds  # one of the edges: with two classes, the second is predicted above it

    def __post_init__(self) -> None:
        is_in_order = self.low + 1 <= self.centre <= self.high - 1
        require(is_in_order and self.n_bins % 2 == 0, "its bins are misdescribed")
        require(not self.is_coarse or self.n_bins <= _MOST_COARSE, "it has too many bins")

    @classmethod
    def fine(cls, n_classes: int, cut: float) -> "ScoreBins":
        n_bins = max(256, min(_MOST_FINE, _FINE_FOR_ALL_CLASSES // n_classes // 2 * 2))
        return cls(n_bins=n_bins, is_coarse=False, low=-_FINE_REACH, centre=0.0, high=_FINE_REACH, cut=cut)

    @classmethod
    def coarse(cls, class_rows: np.ndarray, cut: float) -> "ScoreBins":
        """For a model with these rows. Binning's error falls as the square of the bins, and sampling's as √rows."""
        n_bins = min(max(2 * round(1.5 * float(class_rows.sum()) ** 0.25), _FEWEST_COARSE), _MOST_COARSE)
        if len(class_rows) == 2:
            centre = round(4 * math.log((class_rows[1] + 1) / (class_rows[0] + 1))) / 4
            low = min(centre, 0) - _COARSE_REACH
            high = max(centre, 0) + _COARSE_REACH
        else:
            centre = 0.0
            high = _COARSE_REACH + round(math.log(len(class_rows)))
            low = -high
        return cls(n_bins=n_bins, is_coarse=True, low=low, centre=centre, high=high, cut=cut)

    @cached_property
    def edges(self) -> np.ndarray:
        """Between the bins. The first and last bins have no outer edge."""
        first, last = np.arcsinh((np.array([self.low, self.high]) - self.centre) / _BEND)
        edges = self.centre + _BEND * np.sinh(np.linspace(first, last, self.n_bins - 1))
        edges[np.abs(edges - self.cut).argmin()] = self.cut
        return edges

    def numbers_of(self, log_odds: np.ndarray) -> np.ndarray:
        """A bin includes its upper edge."""
        return np.searchsorted(self.edges, log_odds)
