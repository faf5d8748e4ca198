"""From rows to a score file's counts, and from those, added up, to `Outcomes`."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from tallyfly.errors import require
from tallyfly.judging.outcomes import Outcomes, contests, log_odds_of
from tallyfly.judging.ranking import SUREST, Ranking
from tallyfly.model.scorers import softmax
from tallyfly.sums.privacy import Noise
from tallyfly.sums.score_bins import ScoreBins
from tallyfly.sums.score_payload import ScoreLayout

_PLACES_IN_A_BIN = 4
_BEYOND_THE_ENDS = 1.0  # in log-odds, where the rows of the first and last bins are taken to be


def count_into(
    counts: np.ndarray, layout: ScoreLayout, truth: np.ndarray, scores: np.ndarray, predicted: np.ndarray
) -> None:
    """Adds rows to one group's counts. `truth` and `predicted` hold class numbers."""
    bins = layout.bins
    rankings, confusion = layout.parts_of(counts)
    log_odds = log_odds_of(softmax(scores))
    if layout.n_classes == 2:
        last_below = bins.numbers_of(np.array(bins.cut))
        numbers = bins.numbers_of(log_odds[:, 1])
        numbers = np.where(predicted, np.maximum(numbers, last_below + 1), np.minimum(numbers, last_below))  # rounding
        np.add.at(rankings[0], (truth, numbers), 1)
        return
    for number, ranking in enumerate(rankings[:-1]):
        np.add.at(ranking, ((truth == number).astype(np.intp), bins.numbers_of(log_odds[:, number])), 1)
    is_later, leads = contests(truth, scores)
    np.add.at(rankings[-1], (is_later.astype(np.intp), bins.numbers_of(leads)), 1)
    np.add.at(confusion, (truth, predicted), 1)


@dataclass(frozen=True)
class Binned:
    """The counts of one group of one file, or a sum of such."""

    bins: ScoreBins
    rankings: np.ndarray
    confusion: np.ndarray
    noise: float  # the variance in each count
    crowding: float  # see `Outcomes`

    @classmethod
    def of(cls, layout: ScoreLayout, counts: np.ndarray, noise: Noise | None, crowding: float = 1.0) -> "Binned":
        variance = noise.whole_variance if noise else 0.0
        return cls(layout.bins, *layout.parts_of(counts.astype(float)), variance, crowding)

    @property
    def _weight(self) -> float:
        """Its rows. Noise may make their number negative."""
        return max(float(self.rankings[0].sum()), 1e-9)

    def __add__(self, other: "Binned") -> "Binned":
        bins = self.bins if self.bins.is_coarse else other.bins
        rankings = self._rankings_in(bins) + other._rankings_in(bins)
        others_part = other._weight / (self._weight + other._weight)
        crowding = self.crowding + others_part * (other.crowding - self.crowding)
        return Binned(bins, rankings, self.confusion + other.confusion, self.noise + other.noise, crowding)

    def _rankings_in(self, bins: ScoreBins) -> np.ndarray:
        if bins == self.bins:
            return self.rankings
        require(
            bins.is_coarse and not self.bins.is_coarse and bins.cut == self.bins.cut, "its bins are not the others'"
        )
        rankings = np.zeros((*self.rankings.shape[:2], bins.n_bins))
        np.add.at(rankings.T, bins.numbers_of(_middles(self.bins.edges)), self.rankings.T)
        return rankings

    def outcomes(self) -> Outcomes:
        rankings = [self._ranking(counts) for counts in self.rankings]
        if len(rankings) == 1:
            return Outcomes.of_two(rankings[0], self.bins.cut, self.crowding)
        return Outcomes(rankings[:-1], self.confusion, self.noise, rankings[-1], self.crowding)

    def _ranking(self, counts: np.ndarray) -> Ranking:
        if self.bins.is_coarse:
            return replace(_spread_over(self.bins), binned=counts, noise=self.noise)
        is_met = counts.any(axis=0)
        return Ranking(np.clip(_middles(self.bins.edges)[is_met], -SUREST, SUREST), counts[:, is_met])


def _middles(edges: np.ndarray) -> np.ndarray:
    return np.concatenate([edges[:1] - _BEYOND_THE_ENDS, (edges[1:] + edges[:-1]) / 2, edges[-1:] + _BEYOND_THE_ENDS])


@lru_cache(4)
def _spread_over(bins: ScoreBins) -> Ranking:
    """An empty ranking that divides a bin along the slope of its neighbours, which undoes most of binning's bias."""
    middles = _middles(bins.edges)
    widths = np.diff(bins.edges)
    offsets = widths[:, None] * ((np.arange(_PLACES_IN_A_BIN) + 0.5) / _PLACES_IN_A_BIN - 0.5)
    densities = np.diag(1 / widths)
    slopes = np.gradient(densities, middles[1:-1], axis=1)
    inner = (densities[:, :, None] + slopes[:, :, None] * offsets) * widths[:, None] / _PLACES_IN_A_BIN
    spread = np.pad(inner.reshape(len(widths), -1), 1)
    spread[0, 0] = spread[-1, -1] = 1
    log_odds = np.concatenate([middles[:1], (middles[1:-1, None] + offsets).ravel(), middles[-1:]])
    return Ranking(log_odds, np.zeros((2, bins.n_bins)), spread=spread)
