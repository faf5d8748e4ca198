"""Linear discriminant analysis: a mean for each class, and one covariance within them all."""

from typing import NamedTuple, Protocol

import numpy as np

from tallyfly.errors import InvalidValueError
from tallyfly.plans.additive.numerics import inverse_root, trace_between
from tallyfly.sums.moments import Moments

_ROUNDING_VARIANCE = 1 / 12
_JITTER = 1e-10  # of the largest square: more than a file's products may fall short of being possible
SPHERE_ROWS = 2.0  # for each term, the rows' worth of belief that terms are uncorrelated
_LEAST_VARIANCE = 0.05  # of the mean variance, so that a term that hardly varies gets no huge weight
_CAUTION = 0.3  # 1 would shrink a small class's mean as far as is best on average, which costs that class its recall
_LEAST_SIGNAL = 0.05  # the part of the distance between classes that is taken as real, however few the rows
_STEEPEST = 3.0  # the most that log-odds rise for each deviation of a score; a logistic distribution's tails give 3.6


class Discriminant(NamedTuple):
    """terms @ weights + offsets is each class's log-likelihood, up to a constant."""

    weights: np.ndarray  # [term, class]
    offsets: np.ndarray
    separation: float  # the mean squared distance between two classes, in deviations within a class


class Classes(Protocol):
    shares: np.ndarray  # each class's part of the rows
    mean: np.ndarray  # of the terms


class Scatter:
    """The classes that have rows, in floating point."""

    def __init__(self, moments: Moments, present: np.ndarray, rows: np.ndarray | None = None) -> None:
        self.rows = np.maximum(moments.class_rows[present], 1).astype(np.float64) if rows is None else rows
        self.n_rows = self.rows.sum()
        self.shares = self.rows / self.n_rows
        self.class_means = moments.sums[present] / self.rows[:, None]
        self.mean = self.shares @ self.class_means
        self.departures = self.class_means - self.mean
        self.freedom = self.n_rows - len(self.rows) + 1  # one more row, of the total variance, is made up
        self._moments = moments
        self._squares = moments.squares.astype(np.float64)

    def total_variances(self) -> np.ndarray:
        return np.maximum(self._squares / self.n_rows - self.mean**2, 0)

    def variances(self) -> np.ndarray:
        """Within the classes."""
        scatter = np.maximum(self._squares - self.rows @ self.class_means**2, 0)
        jitter = _JITTER * self._moments.layout.bounds.largest**2 * self.n_rows
        return (scatter + self.total_variances() + jitter) / self.freedom

    def covariance(self) -> np.ndarray:
        """Within the classes."""
        weighted = self.class_means * np.sqrt(self.rows)[:, None]
        covariance = self._moments.product_matrix()
        covariance -= weighted.T @ weighted
        covariance /= self.freedom
        np.fill_diagonal(covariance, self.variances())
        return covariance

    def floored_variances(self) -> np.ndarray:
        variances = self.variances()
        return variances + _LEAST_VARIANCE * variances.mean() + _ROUNDING_VARIANCE

    def sphere_ridge(self, has_one_scale: bool) -> np.ndarray:
        """Shrinks toward uncorrelated terms, the further the more terms there are for the rows."""
        variances = self.floored_variances()
        if has_one_scale:
            variances[:] = variances.mean()
        return np.diag(variances * SPHERE_ROWS * len(self.mean) / self.freedom)


def with_covariance(scatter: Scatter, ridge: np.ndarray) -> Discriminant:
    covariance = scatter.covariance()
    try:
        root = inverse_root(covariance + ridge)
    except np.linalg.LinAlgError:
        raise InvalidValueError("these moments are not those of any rows: their covariance is negative") from None
    weights = root.T @ (root @ scatter.departures.T)
    n_fitted = len(root) - trace_between(root, ridge)
    left = max(1 - n_fitted / scatter.freedom, 1 / scatter.freedom)  # the fit has used up the rest of the rows
    variances = np.sum(weights * (covariance @ weights), axis=0) / left**2
    biases = n_fitted / left * (1 / scatter.rows - 1 / scatter.n_rows)
    return _on_new_rows(scatter, weights, variances, biases)


def with_variances(scatter: Scatter, moments: Moments) -> Discriminant:
    """For terms too many to pair, which are taken to be uncorrelated."""
    doubt = moments.noise.products.deviation / scatter.n_rows
    variances = scatter.floored_variances() + 2 * doubt
    weights = scatter.departures.T / variances[:, None]
    from_rows = np.sum(scatter.variances() / variances) * (1 / scatter.rows - 1 / scatter.n_rows)
    from_noise = np.sum(1 / variances) * moments.noise.sums.variance * (1 - scatter.shares) / scatter.rows**2
    return _on_new_rows(scatter, weights, variances @ weights**2, from_rows + from_noise)


def _on_new_rows(scatter: Scatter, weights: np.ndarray, variances: np.ndarray, biases: np.ndarray) -> Discriminant:
    """Corrects for having met the same rows twice, in the weights and in the means.

    Chance adds `biases` to each class's squared distance from the centre. On new rows, scores have these `variances`.
    """
    seen = np.sum(weights * scatter.departures.T, axis=0)
    distances = np.maximum(seen - biases, _LEAST_SIGNAL * np.minimum(seen, scatter.shares @ seen))
    return weighed(scatter, weights, variances, distances, _CAUTION * biases)


def weighed(
    scatter: Classes, weights: np.ndarray, variances: np.ndarray, distances: np.ndarray, doubts: np.ndarray
) -> Discriminant:
    """Turns scores into log-likelihoods. On new rows they have these `variances`, and a class's own rows have its score
    higher than the centre's by its distance. A class is trusted less, the more its doubt is beside the usual distance.
    """
    unlike = 1 - scatter.shares @ scatter.shares  # the chance that two rows are of different classes
    usual = scatter.shares @ distances / unlike
    if not usual > 0:
        return Discriminant(np.zeros_like(weights), np.zeros_like(distances), 0.0)
    trust = usual / (usual + doubts)
    gains = trust * (scatter.shares @ (trust * distances)) / (scatter.shares @ (trust**2 * variances))
    weights = weights * gains
    offsets = -gains * distances / 2 - scatter.mean @ weights
    return Discriminant(weights, offsets, 2 * scatter.shares @ (gains * distances) / unlike)


def with_heavy_tails(found: Discriminant) -> Discriminant:
    """Between normal classes d deviations apart, the log-odds rise by d for each deviation.

    Real scores have tails that are about exponential, and the further apart two classes, the more of their confusion
    lies in those tails, where the slope stays the same.
    """
    softening = 1 / np.sqrt(1 + found.separation / _STEEPEST**2)
    return found._replace(weights=softening * found.weights, offsets=softening * found.offsets)
