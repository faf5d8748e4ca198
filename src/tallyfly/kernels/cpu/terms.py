"""The terms of tables and of embeddings."""

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel


@helper
def _place_number(value: float, knots: np.ndarray, steps: int, out: np.ndarray) -> None:
    """Shares `steps` between the knots on either side of the value, the nearer one getting more."""
    if value >= knots[-1]:
        out[len(knots) - 1] = steps
        return
    if value <= knots[0]:
        out[0] = steps
        return
    below = 0
    for i in range(1, len(knots) - 1):
        below += value >= knots[np.uint64(i)]
    low = knots[np.uint64(below)] / 2  # halved, so that no gap overflows
    high = knots[np.uint64(below + 1)] / 2
    upper = int((value / 2 - low) / (high - low) * steps + 0.5)
    out[np.uint64(below)] = steps - upper
    out[np.uint64(below + 1)] = upper


@helper
def _place_category(flags: np.ndarray, steps: int, out: np.ndarray) -> None:
    """Only the first flag that is set counts, so that no row can pass the bounds. With none, the value is missing."""
    chosen = 0
    while chosen < len(flags) and not flags[chosen] > 0.5:
        chosen += 1
    out[chosen] = steps


@kernel
def curve_terms(
    X: np.ndarray, first_features: np.ndarray, first_terms: np.ndarray, knots: np.ndarray, steps: int, out: np.ndarray
) -> None:
    """Fills out[row, term], all 0 so far. knots[term] is NaN for a category, and a column's last term is "missing"."""
    for row in range(len(X)):
        features = X[row]
        terms = out[row]
        for column in range(len(first_features) - 1):
            feature = first_features[column]
            start = first_terms[column]
            missing = first_terms[column + 1] - 1
            value = np.float64(features[feature])
            if np.isnan(knots[start]):
                _place_category(features[feature : first_features[column + 1]], steps, terms[start:])
            elif np.isnan(value):
                terms[missing] = steps
            else:
                _place_number(value, knots[start:missing], steps, terms[start:])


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
