"""From a discriminant to log-odds. It takes each class's scores to be normal, so in their tails it is far too sure."""

import numpy as np
from scipy.special import expit, gammaincinv

from tallyfly.encoders.curves import CurveCircuit
from tallyfly.plans.additive.discriminant import Discriminant

_QUANTILES = (np.arange(256) + 0.5) / 256
_LEAST_SKEW = 0.01
_MOST_SKEW = 4.0
_LEAST_SEPARATION = 1e-9
_STEPS = 30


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
    return np.copysign(1, skew) * (gammaincinv(shape, _QUANTILES) - shape) / np.sqrt(shape)


def _logistic_line(scores: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    """The slope and shift that best turn scores[class, quantile] into a log-likelihood ratio, by Newton's method."""
    unit = np.abs(scores).mean()
    design = np.column_stack([scores.ravel() / unit, np.ones(scores.size)])
    weights = np.repeat(rows / rows.sum(), scores.shape[1])
    truth = np.repeat((rows + 1) / (rows + 2), scores.shape[1])  # Platt's doubt, or classes apart would have no line
    truth[: scores.shape[1]] = 1 - truth[: scores.shape[1]]
    prior = np.log(rows[1] / rows[0])

    def loss(line: np.ndarray) -> float:
        odds = design @ line
        return weights @ (np.logaddexp(0, odds) - truth * odds)

    line = np.array([0, prior])
    for _ in range(_STEPS):
        risks = expit(design @ line)
        curvature = (design.T * (weights * risks * (1 - risks))) @ design + 1e-12 * np.eye(2)
        step = np.linalg.solve(curvature, design.T @ (weights * (truth - risks)))
        if np.abs(step).max() < 1e-5:
            break
        before = loss(line)
        while loss(line + step) > before:
            step /= 2
        line += step
    return line[0] / unit, line[1] - prior
