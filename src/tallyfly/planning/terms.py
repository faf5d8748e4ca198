"""Chooses the terms of a table or of embeddings, from what is known of the features."""

import math

import numpy as np

from tallyfly.encoders.curves import CurveTerms, Knots
from tallyfly.encoders.terms import LARGEST_TERM, MOST_PAIRED_TERMS
from tallyfly.encoders.values import ValueTerms
from tallyfly.planning.design import compact
from tallyfly.planning.summary import Summary
from tallyfly.rows.column import in_feature_order

MOST_KNOTS = 12
_MOST_CURVES = 96  # a table with more numbers gives each one term
_USUAL_TERMS = 256  # for all the numbers together: the solve takes the cube of this
_LEAST_KNOTS = 3
_FINE_CUTS = 119
_TAIL_CUTS = 2  # of the fine cuts, those in the outer 2.5% at either end
_COARSE_STEPS = 16  # enough where the knots are known to lie among the values
_REACH = 6.0  # deviations from its mean, past which a value is clipped
_USUAL_SIZE = 32  # of a term, in a row that is scaled to a fixed length


def table_terms(summary: Summary, most_knots: int, is_private: bool) -> CurveTerms | ValueTerms:
    """A curve for each column or, where the columns are too many for that, their values."""
    categories = _categories(summary)
    n_numbers = categories.count(0)
    if n_numbers > _MOST_CURVES:
        return value_terms(summary, is_private)
    n_knots = min(most_knots, max(_LEAST_KNOTS, _USUAL_TERMS // max(n_numbers, 1) - 1))
    may_be_loose = summary.n_rows is None and not is_private
    cuts = summary.quantile_cuts(_FINE_CUTS)
    lows, highs = summary.ranges

    columns: list[Knots | int] = []
    feature = 0
    for n_categories in categories:
        ends = lows[feature], highs[feature]
        if n_categories:
            columns.append(n_categories)
        elif is_private:
            columns.append(_knots(cuts[feature, _TAIL_CUTS:-_TAIL_CUTS], ends, n_knots))
        elif may_be_loose:
            columns.append(_wary_knots(cuts[feature], ends, n_knots))
        else:
            columns.append(_knots(cuts[feature], ends, n_knots))
        feature += n_categories or 1

    n_terms = sum(1 + (column if isinstance(column, int) else len(column)) for column in columns)
    if n_terms > MOST_PAIRED_TERMS:
        return value_terms(summary, is_private)
    return CurveTerms(steps=LARGEST_TERM if may_be_loose else _COARSE_STEPS, columns=tuple(columns))


def _categories(summary: Summary) -> list[int]:
    """For each column in the features' order, how many categories it has: 0 if it is a single feature."""
    if not summary.columns:
        return [0] * summary.n_features
    return [len(column.categories) for column in in_feature_order(summary.columns)]


def _knots(cuts: np.ndarray, ends: tuple[float, float], n_knots: int) -> Knots:
    """Spread evenly over the distinct cuts, so that a value that most rows share takes only one knot."""
    cuts = np.unique(cuts)
    if len(cuts) < n_knots:  # so few values that each has a knot
        return _rising(np.append(cuts[:-1] / 2 + cuts[1:] / 2, ends))
    return _rising(cuts[np.linspace(0, len(cuts) - 1, n_knots).round().astype(int)])


def _wary_knots(cuts: np.ndarray, ends: tuple[float, float], n_knots: int) -> Knots:
    """With no rows seen, the values may fill a sliver of their bounds, most likely near 0: so knots close in on it."""
    low, high = ends
    knots = _knots(cuts, ends, n_knots - 2)
    if len(knots) <= 2 or not low <= 0 <= high:
        return _rising(np.append(knots, ends))
    ladder = 4.0 ** -np.arange(2, 2 + n_knots // 3)
    return _rising(np.concatenate([knots[1:-1], ends, low * ladder, high * ladder]))


def _rising(knots: np.ndarray) -> Knots:
    return tuple((np.unique(knots / 2) * 2 + 0.0).tolist())  # as halved by the kernel


def value_terms(summary: Summary, is_private: bool) -> ValueTerms:
    lows, highs = summary.ranges
    means, deviations = summary.moments
    if summary.n_rows is None:  # values that cannot go below 0 mostly lie near it
        means = np.where(lows == 0, 0, means)
    with np.errstate(over="ignore"):
        reaches = np.minimum(np.maximum(highs - means, means - lows), _REACH * deviations)
    usable = reaches > 1e-300
    usual = np.median(reaches[usable]) if usable.any() else 1.0  # for a feature that has not varied yet
    gains = LARGEST_TERM / np.where(usable, reaches, usual)
    length = math.ceil(_USUAL_SIZE * math.sqrt(summary.n_features)) if is_private else None
    return ValueTerms(n_features=summary.n_features, centres=compact(means), gains=compact(gains), length=length)
