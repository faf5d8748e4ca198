"""From a discriminant to log-odds. It takes each class's scores to be normal, so in their tails it is far too sure."""

import numpy as np

from tallyfly.encoders.curves import CurveCircuit
from tallyfly.plans.additive.discriminant import Discriminant
from tallyfly.plans.additive.numerics import gamma_quantiles, logistic, rising_root

_QUANTILES = (np.arange(256) + 0.5) / 256
_LEAST_SKEW = 0.01
_MOST_SKEW = 4.0
_LEAST_SEPARATION = 1e-9


def relinked(found: Discriminant, circuit: CurveCircuit, class_means: np.ndarray, rows: np.ndarray) -> Discriminant:
    """For a table of two classes, whose sums tell how each column's part of the score is spread in each class.

    That gives the variance and skewness of each class's scores, and a logistic line is fitted to those two shapes.
    """
    if found.separation < _LEAST_SEPARATION:
        return found
    shares = rows / rows.sum()
    contrast = found.weights[:, 1] - found.weights[:, 0]
    variances, skews = _shapes(circuit, contrast, class_means)
    variances *= found.separation / (shares @ variances)  # columns are not independent, but the products know the whole
    centres = np.array([-0.5, 0.5]) * found.separation
    scores = centres[:, None] + np.sqrt(variances)[:, None] * np.array([_skewed(skew) for skew in skews])
    slope, shift = _logistic_line(scores, rows)
    offsets = slope * found.offsets + np.array([-0.5, 0.5]) * shift
    return Discriminant(slope * found.weights, offsets, found.separation)


def _shapes(circuit: CurveCircuit, contrast: np.ndarray, class_means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's variance and skewness of the scores, were its columns independent."""
    chances = class_means / circuit.encoder.steps
    parts = contrast - circuit.by_column(chances * contrast)[:, circuit.owners]
    variances = np.sum(chances * parts**2, axis=1)
    variances += 0.01 * variances.mean() + 1e-100  # a class of one row has none
    return variances, np.sum(chances * parts**3, axis=1) / variances**1.5


def _skewed(skew: float) -> np.ndarray:
    """Quantiles of the gamma distribution with mean 0, variance 1 and this skewness."""
    shape = 4 / np.clip(abs(skew), _LEAST_SKEW, _MOST_SKEW) ** 2
    return np.copysign(1, skew) * (gamma_quantiles(shape, _QUANTILES) - 1) * np.sqrt(shape)


def _logistic_line(scores: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    """The slope and shift that best turn scores[class, quantile] into a log-likelihood ratio.

    The slope only ever softens them: where columns repeat one another, the shapes promise more than the rows keep.
    """
    weights = np.repeat(rows / rows.sum() / scores.shape[1], scores.shape[1])
    doubts = 1 / (rows + 2)  # Platt's, or classes that never meet would have no best line
    truth = np.repeat([doubts[0], 1 - doubts[1]], scores.shape[1])
    scores = scores.ravel()
    prevalence = rows[1] / rows.sum()
    prior = np.log(rows[1] / rows[0])

    def shift_at(slope: float) -> float:
        """That which makes the mean risk the prevalence."""

        def excess_at(shift: float) -> tuple[float, float]:
            risks = logistic(slope * scores + prior + shift)
            return weights @ risks - prevalence, weights @ (risks * (1 - risks))

        reach = slope * np.abs(scores).max() + 1
        return rising_root(excess_at, -reach, reach, 0.0)

    def fall_at(slope: float) -> tuple[float, float]:
        """Of the likelihood, with the slope; and how fast that grows."""
        risks = logistic(slope * scores + prior + shift_at(slope))
        spreads = weights * risks * (1 - risks) + 1e-300
        centred = scores - spreads @ scores / spreads.sum()
        return (weights * scores) @ (risks - truth), spreads @ centred**2

    if fall_at(1)[0] <= 0 or (weights * scores) @ (prevalence - truth) >= 0:
        return 1.0, shift_at(1)
    slope = rising_root(fall_at, 0.0, 1.0, 1.0)
    return slope, shift_at(slope)
