"""A figure with its doubt, and the 95% interval that follows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Z = 1.959964  # the normal deviate of a 95% interval
Interval = tuple[float, float]


class Estimate(NamedTuple):
    """The two variances are kept apart, since only that of sampling shrinks as a figure nears its limits."""

    value: float
    sampling: float
    noise: float

    @property
    def deviation(self) -> float:
        return math.sqrt(max(self.sampling, 0) + self.noise)


class Figure(NamedTuple):
    value: float | None = None  # None if the rows cannot give one
    interval: Interval | None = None  # None if they are too few to trust it


def unbounded(estimate: Estimate) -> Figure:
    reach = Z * estimate.deviation
    return Figure(estimate.value, (estimate.value - reach, estimate.value + reach))


def proportion(estimate: Estimate, n_rows: float) -> Figure:
    """Wilson's interval, with noise: each θ that is within Z of the estimate, at a variance of θ(1 − θ)/n + noise.

    n is the number of trials that has the estimate's sampling variance, or `n_rows` where that says nothing.
    """
    value = min(max(estimate.value, 0.0), 1.0)
    is_informative = estimate.sampling > 1e-15 and 0 < value < 1
    each = estimate.sampling / (value * (1 - value)) if is_informative else 1 / n_rows
    if estimate.noise:  # noise may have brought the estimate near a limit, where that ratio has no bound
        each = min(each, 1 / n_rows)
    low, high = _solved(value, linear=each, square=-each, noise=estimate.noise)
    return Figure(value, (min(max(low, 0), value), max(min(high, 1), value)))


def non_negative(estimate: Estimate, n_rows: float) -> Figure:
    """Likewise for a figure whose sampling variance grows with it, as a count's does."""
    value = max(estimate.value, 0.0)
    each = estimate.sampling / value if estimate.sampling > 0 and value > 0 else 1 / n_rows
    low, high = _solved(value, linear=each, square=0, noise=estimate.noise)
    return Figure(value, (min(max(low, 0), value), high))


def mean_of(figures: Sequence[Figure]) -> Figure:
    """Of independent figures. Each one's reach on either side is added in squares, which keeps their skew."""
    values = np.array([figure.value for figure in figures])
    reaches = np.array([figure.interval for figure in figures]) - values[:, None]
    below, above = np.sqrt((reaches**2).sum(axis=0)) / len(figures)
    mean = float(values.mean())
    return Figure(mean, (mean - below, mean + above))


def _solved(value: float, linear: float, square: float, noise: float) -> Interval:
    """The roots of (value − θ)² = Z²(linear θ + square θ² + noise)."""
    leading = 1 - Z**2 * square
    middle = (value + Z**2 * linear / 2) / leading
    reach = math.sqrt(max(middle**2 - (value**2 - Z**2 * noise) / leading, 0))
    return middle - reach, middle + reach
