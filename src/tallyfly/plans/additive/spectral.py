"""The discriminant of many correlated terms from noisy moments: only what stands above the noise's spectrum is kept.

Noise of deviation s in each entry of a symmetric n × n matrix has its eigenvalues within ±2s√n, the edge. A direction
of variance v above half the edge comes out at v + edge² / 4v, somewhat turned, and the variance along the turned
direction is √(eigenvalue² − edge²). A weaker direction is lost among the noise's own.
"""

from typing import Any

import numpy as np

from tallyfly.plans.additive.discriminant import SPHERE_ROWS, Discriminant, Scatter, weighed
from tallyfly.plans.additive.noisy_rows import likely_rows
from tallyfly.sums.moments import Moments

_RIDGE = 0.2  # of the edge; the strongest of the lost directions have 0.5
_HIDDEN = 0.4  # of the edge: the variance along a difference of classes, which favours the strongest of them
_MOST_HIDDEN = 0.04  # of all the lost variance, for when the edge is far above every direction
_USUAL_BETWEEN = 0.05  # of the terms' variance: what is taken to lie between the classes until more is seen
_LEAST_BELIEF = 0.1  # a distance that noise makes negative is this part of the doubt about it
_ROUNDING = 1e-12
_TINY = 1e-100


class NoisyScatter(Scatter):
    """Its `mean` weighs classes by their precision, so that its noise is independent of the departures'."""

    def __init__(self, moments: Moments, present: np.ndarray) -> None:
        rows, self._rows_variances = likely_rows(moments)
        super().__init__(moments, present, rows)
        self.noise = moments.noise
        self._pooled_mean = self.mean
        self._mean_noise = len(self.mean) * len(self.rows) * self.noise.sums.variance / self.n_rows**2  # in its square
        self._trusts = self.rows**2 / np.sum(self.rows**2)
        self.mean = self._trusts @ self.class_means
        self.departures = self.class_means - self.mean
        self._noise_gains = (1 - self._trusts) / self.rows**2  # from the variance in a sum to that in a departure

    @property
    def edge(self) -> float:
        return 2 * self.noise.products.deviation * np.sqrt(len(self.mean)) / self.n_rows

    @property
    def most_variance(self) -> float:
        """Of all the terms together, by the bound on a row's length."""
        square = self._moments.layout.bounds.square
        left = square - self._pooled_mean @ self._pooled_mean + self._mean_noise
        doubt = np.sqrt((2 * self._mean_noise + 4 * square) * self._mean_noise / len(self.mean))
        return min(max(left, 0) + doubt, square)

    def covariance(self) -> np.ndarray:
        """Within the classes. Besides the products' noise it has little of the sums'."""
        mean = self._pooled_mean
        departures = (self.class_means - mean) * (self._real_parts() * np.sqrt(self.shares))[:, None]
        covariance = self._moments.product_matrix() / self.n_rows - np.outer(mean, mean) - departures.T @ departures

        # The mean's square holds the mean times its own noise, which would pass for a strong direction.
        along = mean / max(np.linalg.norm(mean), _TINY)
        across = covariance @ along
        across -= along * (along @ across)
        from_noise = (mean @ mean) * self._mean_noise
        spurious = np.outer(along, across) * min(1, from_noise / max(across @ across, _TINY))
        return covariance - spurious - spurious.T

    def _real_parts(self) -> np.ndarray:
        """How much of each class's departure is likely to be no noise."""
        noises = len(self.mean) * self.noise.sums.variance * self._noise_gains
        excess = self._trusts @ (np.sum(self.departures**2, axis=1) - noises)
        real = max(excess, 0) / max(1 - self._trusts @ self._trusts, _ROUNDING)  # the usual square, about a fair centre
        return real / (real + noises + _TINY)

    def chance_variances(self, axes: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """[class, axis]: what noise and the luck of the rows add to the square of a departure."""
        noises = self.noise.sums.variance + np.outer(self._rows_variances, (self.mean @ axes) ** 2)
        return self._noise_gains[:, None] * noises + np.outer(1 / self.rows - 1 / self.n_rows, variances)

    def likely_distances(self, excesses: np.ndarray, chances: np.ndarray, ridged: np.ndarray) -> np.ndarray:
        """Each class's squared distance from the centre, given what it has beyond chance on each axis.

        Where noise hides a class's own it is like the others', and where it hides those too, a usual one.
        """
        spreads = np.maximum(1 - 2 * self._trusts + self._trusts @ self._trusts, _ROUNDING)  # of classes drawn alike
        seen = excesses.sum(axis=1) / spreads
        doubts = 2 * np.sum(chances**2, axis=1) / spreads**2
        precisions = 1 / (doubts + _TINY)
        usual = _USUAL_BETWEEN * self.most_variance * np.mean(1 / ridged)
        usual = _updated(usual, np.average(seen, weights=precisions), 1 / precisions.sum())
        return spreads * _updated(usual, seen, doubts)


def solve(scatter: NoisyScatter) -> Discriminant:
    edge = scatter.edge
    eigenvalues, axes = np.linalg.eigh(scatter.covariance())
    found = np.sqrt(np.maximum(eigenvalues, edge) ** 2 - edge**2)
    is_lost = found == 0
    found *= min(1, scatter.most_variance / max(found.sum(), _TINY))
    lost = min(max(eigenvalues.sum() - found.sum(), edge / 2), scatter.most_variance)  # the sum's noise is edge / 2
    variances = found + is_lost * lost / max(is_lost.sum(), 1)
    ridged = found + _RIDGE * edge + SPHERE_ROWS * variances.sum() / scatter.n_rows

    departures = scatter.departures @ axes
    weights = departures / ridged
    chances = scatter.chance_variances(axes, variances)
    distances = scatter.likely_distances((departures**2 - chances) / ridged, chances / ridged, ridged)

    hidden = 1 / (1 / (_HIDDEN * edge) + 1 / (_MOST_HIDDEN * lost))
    real_squares = np.maximum((departures**2 - chances) @ ridged**-2, 0)
    score_variances = weights**2 @ variances + hidden * real_squares
    from_chance = chances @ (variances / ridged**2)  # it falls mostly where rows vary little
    return weighed(scatter, axes @ weights.T, score_variances, distances, from_chance)


def _updated(belief: Any, seen: Any, doubt: Any) -> Any:
    """A positive amount, believed to within its own size, after it is seen with noise of variance `doubt`."""
    gain = belief**2 / (belief**2 + doubt + _TINY)
    return np.maximum(belief + gain * (seen - belief), _LEAST_BELIEF * np.minimum(belief, np.sqrt(doubt)))
