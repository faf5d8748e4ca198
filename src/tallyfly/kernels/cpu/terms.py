"""The terms of tables and of embeddings."""

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned
from tallyfly.kernels.cpu.vectors import convert, full, load, store, where

_TILE = 64  # rows, whose terms stay in the first cache
_LANES = 16
_CLASS_LANES = 4


@helper
def _first_flag(values: np.ndarray, at: int, n_categories: int) -> int:
    """Only the first flag that is set counts, so that no row can pass the bounds. With none, the value is missing."""
    chosen = n_categories
    for category in range(n_categories):
        chosen = min(chosen, category if values[np.uint64(at + category)] > 0.5 else n_categories)
    return chosen


@helper
def _between_knots(
    halves: np.ndarray, knots: np.ndarray, belows: np.ndarray, rises: np.ndarray, gaps: np.ndarray
) -> None:
    """For a tile of halved numbers: the knot below each, how far above that it is, and how far the next knot is.

    A missing value lies wholly at the term after the last knot.
    """
    last = len(knots) - 1
    for at in range(0, _TILE, _LANES):
        half = load(halves, at, _LANES)
        below = full(np.float64, 0, _LANES)
        low = full(np.float64, knots[0], _LANES)
        high = full(np.float64, knots[1] if last else np.inf, _LANES)
        for knot in range(1, last):
            is_reached = half >= knots[knot]
            below = where(is_reached, full(np.float64, knot, _LANES), below)
            low = where(is_reached, high, low)
            high = where(is_reached, full(np.float64, knots[knot + 1], _LANES), high)
        is_present = half >= -np.inf
        store(belows, at, convert(where(is_present, below, np.float64(last)), np.int32))
        store(rises, at, where(is_present, half - low, 1.0))
        store(gaps, at, where(is_present, high - low, 1.0))


@helper
def _among_categories(
    halves: np.ndarray, n_categories: int, belows: np.ndarray, rises: np.ndarray, gaps: np.ndarray
) -> None:
    """Like `_between_knots`, for categories' numbers."""
    for at in range(0, _TILE, _LANES):
        number = load(halves, at, _LANES) * 2
        is_present = number < n_categories
        store(belows, at, convert(where(is_present, number, np.float64(n_categories - 1)), np.int32))
        store(rises, at, where(is_present, full(np.float64, 0, _LANES), 1.0))
        store(gaps, at, full(np.float64, 1, _LANES))


@kernel
def place_on_curves(
    values: np.ndarray,
    starts: np.ndarray,
    row_step: int,
    are_coded: bool,
    first_terms: np.ndarray,
    knots: np.ndarray,
    steps: int,
    lowers: np.ndarray,
    uppers: np.ndarray,
) -> None:
    """A column shares its steps between two terms: the one after lowers[column, row] gets uppers[column, row] of them.

    Its value is values[starts[column] + row × row_step]. A category is its number if the values `are_coded`, and
    otherwise a flag for each. knots[term] is halved, so that no gap overflows, and NaN for a category. A column's last
    term is "missing".
    """
    halves = aligned(_TILE, np.float64)
    rises = aligned(_TILE, np.float64)
    gaps = aligned(_TILE, np.float64)
    belows = aligned(_TILE, np.int32)
    for top in range(0, lowers.shape[1], _TILE):
        n_rows = min(_TILE, lowers.shape[1] - top)
        for column in range(len(starts)):
            start = starts[column] + top * row_step
            first = first_terms[column]
            n_knots = first_terms[column + 1] - first - 1
            is_category = np.isnan(knots[first])
            if is_category and not are_coded:
                for i in range(n_rows):
                    halves[i] = _first_flag(values, start + i * row_step, n_knots) / 2
            elif row_step == 1 and n_rows == _TILE:
                store(halves, 0, convert(load(values, start, _TILE), np.float64) * 0.5)
            else:
                for i in range(n_rows):
                    halves[i] = np.float64(values[np.uint64(start + i * row_step)]) / 2
            if is_category:
                _among_categories(halves, n_knots, belows, rises, gaps)
            else:
                _between_knots(halves, knots[first : first + n_knots], belows, rises, gaps)
            for i in range(n_rows):
                at = np.uint64(column), np.uint64(top + i)
                lowers[at] = first + belows[i]
                uppers[at] = np.int32(min(max(rises[i] / gaps[i], 0.0), 1.0) * steps + 0.5)


@kernel
def curve_terms(lowers: np.ndarray, uppers: np.ndarray, steps: int, out: np.ndarray) -> None:
    """Fills out[row, term], all 0 so far, from what `place_on_curves` found."""
    for top in range(0, len(out), _TILE):
        for column in range(len(lowers)):
            for row in range(np.uint64(top), np.uint64(min(top + _TILE, len(out)))):
                lower = np.uint64(lowers[column, row])
                out[row, lower] = steps - uppers[column, row]
                out[row, lower + np.uint64(1)] = uppers[column, row]


@kernel
def score_curves(lowers: np.ndarray, uppers: np.ndarray, steps: int, weights: np.ndarray, out: np.ndarray) -> None:
    """out[row, class] += terms[row] @ weights[:, class], with none of the terms that are 0 ever made."""
    n_terms, n_classes = weights.shape
    lines = aligned(2 * _CLASS_LANES * n_terms, np.float64)  # each term's score at all steps, and its rise for one
    sums = aligned(_TILE * _CLASS_LANES, np.float64)
    for first in range(0, n_classes, _CLASS_LANES):
        n_labels = min(_CLASS_LANES, n_classes - first)
        lines[:] = 0
        for term in range(n_terms - 1):
            for i in range(n_labels):
                weight = weights[term, first + i]
                lines[np.uint64(2 * term * _CLASS_LANES + i)] = steps * weight
                lines[np.uint64((2 * term + 1) * _CLASS_LANES + i)] = weights[term + 1, first + i] - weight
        for top in range(0, len(out), _TILE):
            n_rows = min(_TILE, len(out) - top)
            sums[:] = 0
            for column in range(len(lowers)):
                for row in range(n_rows):
                    at = np.uint64(column), np.uint64(top + row)
                    line = 2 * _CLASS_LANES * np.int64(lowers[at])
                    rise = load(lines, line + _CLASS_LANES, _CLASS_LANES) * np.float64(uppers[at])
                    score = load(lines, line, _CLASS_LANES) + rise
                    store(sums, row * _CLASS_LANES, load(sums, row * _CLASS_LANES, _CLASS_LANES) + score)
            for i in range(n_labels):
                for row in range(n_rows):
                    out[np.uint64(top + row), np.uint64(first + i)] += sums[np.uint64(row * _CLASS_LANES + i)]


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
