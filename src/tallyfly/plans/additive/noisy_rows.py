"""How many rows each class has, from noisy moments of images, signals or embeddings."""

import numpy as np

from tallyfly.plans.additive.numerics import mean_above_zero
from tallyfly.sums.moments import Moments

_BETWEEN = 0.05  # of the terms' variance: how much the classes' means may differ along the mean of all


def likely_rows(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Each class's expected rows, and the variance of the noise in them.

    Classes' sizes are taken to be exponential about their mean.
    So a class whose count the noise has made negative is rare only as far as the noise can tell.
    """
    counts, variances = _recounted(moments)
    deviations = np.sqrt(variances)
    mean = max(counts.mean(), moments.noise.class_rows.deviation / np.sqrt(len(counts)))
    centres = counts / deviations - deviations / mean  # of normal distributions, which are cut off at 0
    rows = deviations * [mean_above_zero(centre) for centre in centres]
    return np.maximum(rows, 1), variances


def _recounted(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Each class's rows, and their variance. Where all rows point much the same way, the sums count them again."""
    counts = moments.class_rows.astype(np.float64)
    variance = moments.noise.class_rows.variance
    sums = moments.sums.astype(np.float64)
    n_rows = max(counts.sum(), np.sqrt(len(counts) * variance))
    total = sums.sum(axis=0)
    own_noise = len(total) * moments.noise.sums.variance
    along = sums @ total - own_noise
    square = along.sum()  # of the total, without its noise
    if square <= 0:
        return counts, np.full(len(counts), variance)
    recounts = n_rows * along / square
    from_noise = moments.noise.sums.variance * (total @ total + own_noise) * (n_rows / square) ** 2
    alike = min(square / n_rows**2 / moments.layout.bounds.square, 1)  # the mean's part of a row's square
    from_classes = np.maximum(counts, recounts) ** 2 * _BETWEEN * max(1 / alike - 1, _BETWEEN)
    doubts = from_noise + from_classes
    gains = variance / (variance + doubts)
    return counts + gains * (recounts - counts), gains * doubts
