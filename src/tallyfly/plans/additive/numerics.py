"""The few routines that a solve needs beyond NumPy's. SciPy has them, but is a third of a device's whole install."""

import math
from collections.abc import Callable

import numpy as np

from tallyfly.base.threads import spans

_SMALL_SIDE = 48  # of a matrix that is not worth halving
_GRID = 2**13
_LAST_LOG_DENSITY = 25  # below the peak's, past which a tail holds nothing
_MOST_STEPS = 200
_CLOSE = 1e-9
_FAR_BELOW = -20.0  # deviations, a little past which a normal tail rounds to 0


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The inverse of its Cholesky factor, so that root.T @ root is its own inverse. It must be positive definite."""
    root = np.zeros(matrix.shape)
    _fill_inverse_root(matrix, root)
    return root


def _fill_inverse_root(matrix: np.ndarray, root: np.ndarray) -> None:
    if len(matrix) <= _SMALL_SIDE:
        root[:] = np.tril(np.linalg.inv(np.linalg.cholesky(matrix)))
        return
    half = len(matrix) // 2
    first = root[:half, :half]
    second = root[half:, half:]
    _fill_inverse_root(matrix[:half, :half], first)
    across = _lower_times(first, matrix[:half, half:])
    rest = across.T @ across
    _fill_inverse_root(np.subtract(matrix[half:, half:], rest, out=rest), second)
    np.negative(_lower_times(second, across.T @ first), out=root[half:, :half])


def _lower_times(lower: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """lower @ matrix, passing over most of the zeros above its diagonal."""
    product = np.empty(matrix.shape)
    for rows in spans(len(lower), 2 * _SMALL_SIDE):
        np.matmul(lower[rows, : rows.stop], matrix[: rows.stop], out=product[rows])
    return product


def trace_between(root: np.ndarray, banded: np.ndarray) -> float:
    """Of root @ banded @ root.T, for a root that is lower triangular and the cost of the band."""
    trace = 0.0
    for columns in spans(len(banded), _SMALL_SIDE):
        rows = np.flatnonzero(banded[:, columns].any(axis=1))
        if len(rows):
            band = slice(rows[0], rows[-1] + 1)
            below = root[columns.start :]
            trace += np.vdot(below[:, band].T @ below[:, columns], banded[band, columns])
    return trace


def gamma_quantiles(shape: float, chances: np.ndarray) -> np.ndarray:
    """As multiples of the mean. The density of their logarithm is smooth, so it is summed on a grid."""
    depth = _LAST_LOG_DENSITY / shape
    reach = depth + math.sqrt(2 * depth)
    edges = np.linspace(-reach, math.log1p(reach), _GRID + 1)
    middles = (edges[:-1] + edges[1:]) / 2
    below = np.cumsum(np.exp(shape * (middles - np.expm1(middles))))
    return np.exp(np.interp(chances * below[-1], below, edges[1:]))


def mean_above_zero(centre: float) -> float:
    """Of a normal distribution of deviation 1, cut off at 0."""
    if centre > _FAR_BELOW:
        return centre + math.sqrt(2 / math.pi) * math.exp(-centre * centre / 2) / math.erfc(-centre / math.sqrt(2))
    mean = 0.0
    for n in range(10, 0, -1):  # Laplace's continued fraction
        mean = n / (mean - centre)
    return mean


def rising_root(value_and_slope: Callable[[float], tuple[float, float]], low: float, high: float, at: float) -> float:
    """Where a function rises through 0, between two bounds: Newton's steps, or halving where they would leave."""
    for _ in range(_MOST_STEPS):
        value, slope = value_and_slope(at)
        low, high = (at, high) if value < 0 else (low, at)
        step = -value / slope if slope * (high - low) > abs(value) else (low + high) / 2 - at
        at += step
        if abs(step) <= _CLOSE * (abs(at) + _CLOSE**0.5):
            break
    return at


def logistic(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-log_odds, 700)))
