"""What is believed of a column's curve before its classes are seen: that it is smooth, and likely a slope."""

import numpy as np
from scipy.linalg import block_diag, lapack

from tallyfly.encoders.curves import CurveCircuit

_TOTAL_VARIANCE = 4.0  # of the log-odds, which the columns share
_SLOPE = 0.7
_BENDS = 0.7
_ROUGHNESS = 0.01


def covariance(circuit: CurveCircuit, mean: np.ndarray) -> np.ndarray:
    """Of the weights of terms that are scaled to sum to 1 in each column, and that have this mean."""
    return block_diag(*_blocks(circuit, mean))


def precision(circuit: CurveCircuit, mean: np.ndarray) -> np.ndarray:
    """The inverse of `covariance`."""
    inverse = np.zeros((circuit.n_terms, circuit.n_terms))
    for span, block in zip(circuit.spans, _blocks(circuit, mean), strict=True):
        root = lapack.dtrtri(lapack.dpotrf(block)[0])[0]  # squared, it stays positive however steep a slope may be
        inverse[span, span] = root @ root.T
    return inverse


def _blocks(circuit: CurveCircuit, mean: np.ndarray) -> list[np.ndarray]:
    each = _TOTAL_VARIANCE / len(circuit.spans)
    return [each * _column(circuit.knots[span][:-1], mean[span][:-1]) for span in circuit.spans]


def _column(knots: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The curve is measured from its own mean, so a missing value is average until rows show otherwise."""
    n = len(knots)
    shares = (mean + 1e-12) / (mean + 1e-12).sum()
    free = np.eye(n) if np.isnan(knots[0]) else _smooth(knots, shares)
    pulls = free @ shares
    block = np.eye(n + 1)
    block[:n, :n] *= _ROUGHNESS
    block[:n, :n] += free - pulls - pulls[:, None] + shares @ pulls
    return block


def _smooth(knots: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The slope is for each deviation of the values that were met, so that loose bounds do not flatten it."""
    places = knots / (np.abs(knots).max() or 1)
    places -= shares @ places
    places /= max(np.sqrt(shares @ places**2), 1e-5 * np.abs(places).max(), 1e-300)
    ranks = np.arange(len(knots)) * (2 / max(len(knots) - 1, 1))
    return _SLOPE * places * places[:, None] + _BENDS * np.exp(-np.abs(ranks - ranks[:, None]))
