"""The terms of tables and of embeddings."""

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned
from tallyfly.kernels.cpu.vectors import bitmask, count_bits, full, load

_KNOT_LANES = 16


@helper
def _knots_reached(value: float, knots: np.ndarray, first: int, n_knots: int) -> int:
    """How many of `n_knots` from the first are at most the value. `knots` must run on for a vector's length."""
    spread = full(np.float64, value, _KNOT_LANES)
    n_reached = 0
    for done in range(0, n_knots, _KNOT_LANES):
        own_lanes = (1 << min(n_knots - done, _KNOT_LANES)) - 1
        n_reached += count_bits(bitmask(spread >= load(knots, first + done, _KNOT_LANES)) & own_lanes)
    return n_reached


@helper
def _category(X: np.ndarray, row: int, first: int, n_categories: int) -> int:
    """Only the first flag that is set counts, so that no row can pass the bounds. With none, the value is missing."""
    chosen = n_categories
    for category in range(n_categories):
        chosen = min(chosen, category if X[np.uint64(row), np.uint64(first + category)] > 0.5 else n_categories)
    return chosen


@kernel
def curve_terms(
    X: np.ndarray, first_features: np.ndarray, first_terms: np.ndarray, knots: np.ndarray, steps: int, out: np.ndarray
) -> None:
    """Fills out[row, term], all 0 so far. knots[term] is NaN for a category, and a column's last term is "missing"."""
    halves = aligned(len(knots) + _KNOT_LANES, np.float64)
    for term in range(len(halves)):
        halves[term] = knots[term] / 2 if term < len(knots) else 0  # halved, so that no gap overflows
    for row in range(len(X)):
        for column in range(len(first_features) - 1):
            feature = first_features[column]
            first = first_terms[column]
            n_knots = first_terms[column + 1] - first - 1
            half = np.float64(X[np.uint64(row), np.uint64(feature)]) / 2
            if np.isnan(halves[np.uint64(first)]):
                out[row, first + _category(X, row, feature, n_knots)] = steps
            elif np.isnan(half):
                out[row, first + n_knots] = steps
            elif n_knots == 1:
                out[row, first] = steps
            else:
                below = np.uint64(first + _knots_reached(half, halves, first + 1, n_knots - 2))
                above = below + np.uint64(1)
                part = (half - halves[below]) / (halves[above] - halves[below])
                upper = int(min(max(part, 0.0), 1.0) * steps + 0.5)
                out[np.uint64(row), below] = steps - upper
                out[np.uint64(row), above] = upper


@helper
def _level(value: float, centre: float, gain: float, largest: float) -> float:
    level = (value - centre) * gain
    if np.isnan(level):
        return 0.0
    return min(max(level, -largest), largest)


@kernel
def value_terms(X: np.ndarray, centres: np.ndarray, gains: np.ndarray, largest: int, out: np.ndarray) -> None:
    for row in range(len(X)):
        for feature in range(X.shape[1]):
            level = _level(np.float64(X[row, feature]), centres[feature], gains[feature], np.float64(largest))
            out[row, feature] = np.int32(np.rint(level))


@kernel
def scale_to_length(terms: np.ndarray, length: int, largest: int) -> None:
    """Scales each row to that length. Rounding is toward 0, so no row is longer."""
    for row in range(len(terms)):
        square = 0
        for term in range(terms.shape[1]):
            square += int(terms[row, term]) ** 2
        gain = length / np.sqrt(max(square, 1)) * (1 - 1e-12)
        for term in range(terms.shape[1]):
            terms[row, term] = min(max(np.int32(terms[row, term] * gain), -largest), largest)


@kernel
def add_sums_and_squares(terms: np.ndarray, labels: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    for row in range(len(terms)):
        own = sums[labels[row]]
        for term in range(terms.shape[1]):
            value = np.int64(terms[row, term])
            own[term] += value
            squares[term] += value * value
