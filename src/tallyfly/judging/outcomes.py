"""All that is known of how a model did on some rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tallyfly.judging.estimate import Estimate
from tallyfly.judging.ranking import Ranking


@dataclass(frozen=True)
class Outcomes:
    rankings: Sequence[Ranking]  # for each class
    confusion: np.ndarray  # [true class, predicted class]
    confusion_noise: np.ndarray | float = 0.0  # the variance in each entry
    contest: Ranking | None = None  # with more than two classes; see `contests`
    crowding: float = 1.0  # the rows of a row's person, on average

    @classmethod
    def of_two(cls, ranking: Ranking, cut: float, crowding: float = 1.0) -> "Outcomes":
        """From the ranking of the second class, which is predicted above the cut."""
        sides = np.stack([ranking.log_odds <= cut, ranking.log_odds > cut]).astype(float)
        noise = ranking.noise * (ranking.by_bin(sides) ** 2).sum(axis=1)
        confusion = (ranking.counts[:, None] * sides).sum(axis=2)
        return cls((ranking.mirrored(), ranking), confusion, np.stack([noise, noise]), crowding=crowding)

    def as_people(self) -> "Outcomes":
        """As many independent rows as these are worth if each person's are all alike (Kish's design effect)."""
        crowding = self.crowding
        return Outcomes(
            [ranking.divided_by(crowding) for ranking in self.rankings],
            self.confusion / crowding,
            self.confusion_noise / crowding**2,
            self.contest.divided_by(crowding) if self.contest else None,
        )

    @property
    def is_noisy(self) -> bool:
        return self.rankings[0].noise > 0

    def from_confusion(self, value: float, gradient: np.ndarray) -> Estimate:
        squares = gradient**2
        return Estimate(
            float(value), float((self.confusion * squares).sum()), float((self.confusion_noise * squares).sum())
        )


def log_odds_of(probabilities: np.ndarray) -> np.ndarray:
    """Bins and histograms would blur probabilities near 1."""
    with np.errstate(divide="ignore"):
        return np.clip(np.log(probabilities) - np.log1p(-probabilities), -1e3, 1e3)


def contests(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each row whose class is one of its two likeliest: whether it is the later one, and the log-odds of that.

    These are a two-class problem, whose calibration slope is the factor by which all the scores should be scaled.
    """
    rows = np.arange(len(truth))
    earlier, later = np.sort(np.argpartition(scores, -2, axis=1)[:, -2:], axis=1).T
    with np.errstate(invalid="ignore"):
        leads = scores[rows, later] - scores[rows, earlier]
    is_settled = ((truth == earlier) | (truth == later)) & np.isfinite(leads)
    return (truth == later)[is_settled], leads[is_settled]
