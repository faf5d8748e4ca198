"""What is believed of a column's curve before its classes are seen: that it is smooth, and likely a slope."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tallyfly.encoders.curves import CurveCircuit

_TOTAL_VARIANCE = 4.0  # of the log-odds, which the columns share
_SLOPE = 0.7
_BENDS = 0.7
_ROUGHNESS = 0.01


def covariance(circuit: CurveCircuit, mean: np.ndarray) -> np.ndarray:
    """Of the weights of terms that are scaled to sum to 1 in each column, and that have this mean."""
    whole = np.zeros((circuit.n_terms, circuit.n_terms))
    for terms, blocks in _blocks(circuit, mean):
        whole[terms[:, :, None], terms[:, None, :]] = blocks
    return whole


def precision(circuit: CurveCircuit, mean: np.ndarray) -> np.ndarray:
    """The inverse of `covariance`."""
    whole = np.zeros((circuit.n_terms, circuit.n_terms))
    for terms, blocks in _blocks(circuit, mean):
        roots = np.linalg.inv(np.linalg.cholesky(blocks))  # squared, they stay positive however steep a slope may be
        whole[terms[:, :, None], terms[:, None, :]] = roots.mT @ roots
    return whole


def _blocks(circuit: CurveCircuit, mean: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For columns of one size and kind at a time: their terms[column, i], and covariance[column, i, j]."""
    starts = defaultdict(list)
    for span, column in zip(circuit.spans, circuit.encoder.columns, strict=True):
        starts[span.stop - span.start, isinstance(column, tuple)].append(span.start)
    for (size, is_number), firsts in starts.items():
        terms = np.add.outer(firsts, np.arange(size))
        shares = mean[terms[:, :-1]] + 1e-12
        shares /= shares.sum(axis=1, keepdims=True)
        free = _smooth(circuit.knots[terms[:, :-1]], shares) if is_number else np.eye(size - 1)[None]
        yield terms, _about_the_mean(free, shares) * (_TOTAL_VARIANCE / len(circuit.spans))


def _about_the_mean(free: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """With a last term for "missing". A curve is measured from its own mean, so that is average until rows show it."""
    n_columns, n = shares.shape
    pulls = free @ shares[:, :, None]
    blocks = np.zeros((n_columns, n + 1, n + 1))
    blocks[:, :n, :n] = free - pulls - pulls.mT + shares[:, None, :] @ pulls + _ROUGHNESS * np.eye(n)
    blocks[:, n, n] = 1
    return blocks


def _smooth(knots: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The slope is for each deviation of the values that were met, so that loose bounds do not flatten it."""
    places = knots / np.abs(knots).max(axis=1, keepdims=True).clip(1e-300)
    places -= np.sum(shares * places, axis=1, keepdims=True)
    deviations = np.sqrt(np.sum(shares * places**2, axis=1, keepdims=True))
    places /= np.maximum(deviations, 1e-5 * np.abs(places).max(axis=1, keepdims=True)).clip(1e-300)
    ranks = np.linspace(0, 2, knots.shape[1])
    return _SLOPE * places[:, :, None] * places[:, None, :] + _BENDS * np.exp(-np.abs(ranks - ranks[:, None]))
