"""The features of a private round: a row's terms, less their mean, and shrunk along the directions that vary most.

Noise is fitted to the longest row, so no length should go where it tells little. All comes from the noisy moments,
which are public. The arithmetic is on whole numbers, so a row's features never depend on the rows beside it.
"""

import numpy as np

from tallyfly.base import blas
from tallyfly.plans.rounds import FEATURE_UNIT
from tallyfly.sums.moments import Moments

_FINE = 16  # steps of the mean, for each of a term
_AXIS_UNIT = 2**12
_MOST_AXES = 128
_NOISE_RIDGE = 0.5  # of the largest variance that noise alone would show
_RIDGE = 0.05  # of the mean variance
_LARGEST = 2**15 - 1


class Whitening:
    def __init__(self, moments: Moments) -> None:
        layout = moments.layout
        self.n_rows = max(moments.n_rows, 1)
        mean = moments.sums.sum(axis=0, dtype=np.float64) / self.n_rows
        self._centre = np.rint(_FINE * np.clip(mean, layout.bounds.lowest, layout.bounds.highest))
        edge = 2 * moments.noise.products.deviation / self.n_rows * np.sqrt(layout.n_terms)
        variances, axes = _above_noise(moments, mean, edge)

        total = _total_variance(moments, mean, edge)
        n_others = layout.n_terms - len(variances)
        of_others = max(total - variances.sum(), _RIDGE * total) / n_others
        variances = np.append(np.maximum(variances, of_others), of_others)
        gains = 1 / np.sqrt(variances + _NOISE_RIDGE * edge + _RIDGE * total / layout.n_terms)
        whitened = variances * gains**2
        squared_length = whitened[:-1].sum() + n_others * whitened[-1]

        self.top_variance = float(whitened.max() / squared_length)  # of the features, whose usual length is 1
        self._gain = FEATURE_UNIT / _FINE * gains[-1] / np.sqrt(squared_length)
        self._axes = np.rint(_AXIS_UNIT * axes)
        self._shrinking = (1 - gains[:-1] / gains[-1]) / _AXIS_UNIT
        self._constant = round(FEATURE_UNIT * np.sqrt(self.top_variance))

    def features(self, terms: np.ndarray) -> np.ndarray:
        """int16[row, term + 1]. The last is the same in every row."""
        departures = terms * float(_FINE) - self._centre
        removed = np.rint(departures @ self._axes * self._shrinking)
        departures -= removed @ self._axes.T / _AXIS_UNIT
        features = np.full((len(terms), terms.shape[1] + 1), self._constant, np.int16)
        features[:, :-1] = np.clip(np.rint(departures * self._gain), -_LARGEST, _LARGEST)
        return features

    def on_terms(self, weights: np.ndarray) -> np.ndarray:
        """[term + 1, class] that give the scores which features @ weights do. The last row is added as it is."""
        own = weights[:-1].astype(np.float64)
        with blas.one_thread():
            own = self._gain * (own - self._axes @ (self._shrinking[:, None] * (self._axes.T @ own)) / _AXIS_UNIT)
            offsets = self._constant * weights[-1] - self._centre @ own
        return np.vstack([_FINE * own, offsets]) / FEATURE_UNIT


def _total_variance(moments: Moments, mean: np.ndarray, edge: float) -> float:
    """Rather too high than too low, which would make every feature, and so every step, too long."""
    layout = moments.layout
    n_rows = max(moments.n_rows, 1)
    seen = moments.squares.sum(dtype=np.float64) / n_rows - mean @ mean
    noise_in_mean = layout.n_terms * layout.n_classes * moments.noise.sums.variance / n_rows**2
    return float(np.clip(max(seen + noise_in_mean, edge), 1, layout.bounds.square))


def _above_noise(moments: Moments, mean: np.ndarray, edge: float) -> tuple[np.ndarray, np.ndarray]:
    """The variances that stand out of the noise, less what it adds to them, and their axes."""
    if not moments.layout.is_paired:
        return np.empty(0), np.empty((len(mean), 0))
    with blas.one_thread():
        seen, axes = np.linalg.eigh(moments.product_matrix() / max(moments.n_rows, 1) - np.outer(mean, mean))
    n_kept = min(int(np.sum(seen > edge)), _MOST_AXES, len(seen) - 1)
    kept = slice(len(seen) - n_kept, None)
    return (seen[kept] + np.sqrt(seen[kept] ** 2 - edge**2)) / 2, axes[:, kept]
