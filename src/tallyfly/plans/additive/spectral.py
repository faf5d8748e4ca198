"""The discriminant of many correlated terms from noisy moments: only what stands above the noise's spectrum is kept.

Noise of deviation s in each entry of a symmetric n × n matrix has its eigenvalues within ±2s√n, the edge. A direction
of variance v above half the edge comes out at v + edge² / 4v, somewhat turned, and the variance along the turned
direction is √(eigenvalue² − edge²). A weaker direction is lost among the noise's own.
"""

import numpy as np

from tallyfly.plans.additive.discriminant import SPHERE_ROWS, Discriminant, Scatter, on_new_rows
from tallyfly.sums.moments import Moments

_RIDGE = 0.2  # of the edge; the strongest of the lost directions have 0.5
_HIDDEN = 0.4  # of the edge: the variance along a difference of classes, which favours the strongest of them
_MOST_HIDDEN = 0.04  # of all the lost variance, for when the edge is far above every direction
_LEAST_VARIANCE = 0.05  # of a row's squared length, since noise may make it seem that rows do not vary
_TINY = 1e-300


class NoisyScatter(Scatter):
    """Its `mean` weighs classes by their precision, so that its noise is independent of the departures'."""

    def __init__(self, moments: Moments, present: np.ndarray) -> None:
        super().__init__(moments, present)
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
        return min(max(left, _LEAST_VARIANCE * square), square)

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
        real = max(excess, 0) / max(1 - self._trusts @ self._trusts, 1e-12)  # the usual square, about a fair centre
        return real / (real + noises + _TINY)

    def chance_variances(self, axes: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """[class, axis]: what noise and the luck of the rows add to the square of a departure."""
        noises = self.noise.sums.variance + self.noise.class_rows.variance * (self.mean @ axes) ** 2
        return np.outer(self._noise_gains, noises) + np.outer(1 / self.rows - 1 / self.n_rows, variances)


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
    biases = chances @ (1 / ridged)
    hidden = 1 / (1 / (_HIDDEN * edge) + 1 / (_MOST_HIDDEN * lost))
    real_squares = np.maximum((departures**2 - chances) @ ridged**-2, 0)
    score_variances = weights**2 @ variances + hidden * real_squares
    caution = chances @ (variances / ridged**2) / np.maximum(biases, _TINY)  # noise falls mostly where rows vary little
    return on_new_rows(scatter, axes @ weights.T, score_variances, biases, caution)
