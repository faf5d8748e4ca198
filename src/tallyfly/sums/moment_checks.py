"""What an honest party's moments must satisfy. A liar who keeps to these cannot be told from the moments."""

import numpy as np

from tallyfly.base import blas
from tallyfly.errors import require
from tallyfly.sums.moments import MOST_ROWS, Moments
from tallyfly.sums.plausibility import FALSE_ALARM
from tallyfly.sums.privacy import Noise

_ROUNDING = 1e-12
_SLACK = 1e-11  # of the largest square, for a covariance that is singular, as a table's always is
_N_KINDS = 5  # of noise that are bounded below, which share the chance of a false alarm


def require_possible(moments: Moments) -> None:
    """With noise, each of these follows if the noise in every entry, and in a few sums of entries, is within bounds."""
    noise = moments.noise
    beyond = ", by more than its noise explains" if moments.is_noisy else ""
    doubt = _doubt(noise.class_rows, 1, moments.class_rows.size)
    require(moments.class_rows.min() >= -doubt, "its moments have a negative number of rows" + beyond)
    require(moments.class_rows.sum(dtype=np.float64) <= MOST_ROWS, "its moments have too many rows")
    most_rows = (moments.class_rows + doubt) * (1 + _ROUNDING)
    require(_sums_fit(moments, most_rows), "its sums of terms do not agree with its number of rows" + beyond)
    require(_products_fit(moments, most_rows.sum()), "its products do not agree with its number of rows" + beyond)
    if not moments.is_noisy:
        require(_has_a_covariance(moments), "its products do not agree with its sums of terms")


def _doubt(noise: Noise, n_summed: int, n_sums: int) -> float:
    return noise.bound(n_summed, FALSE_ALARM / _N_KINDS / n_sums)


def _sums_fit(moments: Moments, most_rows: np.ndarray) -> bool:
    bounds = moments.layout.bounds
    sums = moments.sums.astype(np.float64)
    one = _doubt(moments.noise.sums, 1, sums.size)
    many = _doubt(moments.noise.sums, moments.layout.n_terms, len(sums))
    return bool(
        (sums.min(axis=1) >= bounds.lowest * most_rows - one).all()
        and (sums.max(axis=1) <= bounds.highest * most_rows + one).all()
        and (np.abs(sums.sum(axis=1)) <= bounds.l1 * most_rows + many).all()
    )


def _products_fit(moments: Moments, most_rows: float) -> bool:
    bounds = moments.layout.bounds
    products = moments.arrays()["products"]
    one = _doubt(moments.noise.products, 1, products.size)
    many = _doubt(moments.noise.products, moments.layout.n_terms, 1)
    return bool(
        products.min() >= bounds.lowest * bounds.highest * most_rows - one
        and products.max() <= bounds.largest**2 * most_rows + one
        and moments.squares.min() >= -one
        and moments.squares.sum(dtype=np.float64) <= bounds.square * most_rows + many
    )


def _has_a_covariance(moments: Moments) -> bool:
    """Whether no mixture of the terms has a negative variance within the classes."""
    slack = _SLACK * moments.layout.bounds.largest**2 * max(moments.n_rows, 1)
    weighted = moments.sums / np.sqrt(np.maximum(moments.class_rows, 1))[:, None]
    if not moments.layout.is_paired:
        return bool((moments.squares + slack >= np.sum(weighted**2, axis=0)).all())
    scatter = moments.product_matrix()
    scatter[np.diag_indices_from(scatter)] += slack
    with blas.one_thread():
        scatter -= weighted.T @ weighted
        try:
            np.linalg.cholesky(scatter)
        except np.linalg.LinAlgError:
            return False
    return True


def chance_of_equal(moments: Moments, n_rows: int) -> float:
    """About the most chance that two parties' sums are equal, each from `n_rows` rows drawn from these.

    Their difference is near normal, and must be 0 along every axis, on a grid no coarser than the largest term.
    """
    total = max(moments.n_rows, 1)
    mean = moments.sums.sum(axis=0) / total
    if moments.layout.is_paired:
        with blas.one_thread():
            variances = np.linalg.eigvalsh(moments.product_matrix() / total - np.outer(mean, mean))
    else:
        variances = np.max(moments.squares / total - mean**2, keepdims=True)
    in_steps = n_rows * variances / moments.layout.bounds.largest**2
    return float(np.prod(1 / np.sqrt(np.maximum(in_steps, 1))))
