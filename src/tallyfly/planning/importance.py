"""How much each feature says about the class."""

import numpy as np
import scipy  # its parts are slow to import, and so load when first used

MOST_CUTS = 16  # that are tried for a feature: more would only find chance gains
_MOST_EVEN_PART = 0.75
_FEATURES_READ_TOGETHER = 7


def gains_of(lefts: np.ndarray, class_rows: np.ndarray) -> np.ndarray:
    """The G-test statistic of each split, given the rows on one side of it as [split, class]."""
    return 2 * (_fit(lefts) + _fit(class_rows - lefts) - _fit(class_rows))


def best_gain(lefts: np.ndarray, class_rows: np.ndarray) -> float:
    return float(gains_of(lefts, class_rows).max(initial=0))


def _fit(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(axis=-1)
    return scipy.special.xlogy(counts, counts).sum(axis=-1) - scipy.special.xlogy(totals, totals)


def importance_of(gains: np.ndarray, n_rows: int, n_classes: int) -> np.ndarray:
    """Each feature's best gain beyond what chance gives, as a part of the largest. All are above 0."""
    freedom = n_classes - 1
    doubt = 2 * np.sqrt(2 * freedom)
    # With few rows in a class, features get the benefit of the doubt, unless so many would swamp the good ones.
    has_few_rows = n_rows < 16 * n_classes
    benefit = doubt * min(1, (16 / len(gains)) ** 2) if has_few_rows else 0
    weights = np.maximum(gains - freedom - doubt, 0) + 0.02 * gains + benefit + 1e-6
    return np.maximum(np.round(weights / weights.max(), 6), 1e-6)  # rounded, so that no CPU's log changes a plan


def hedged(importance: np.ndarray) -> np.ndarray:
    """For a plan that cannot be tried: features may matter only together, so a part of the weight is spread evenly.

    The more features there are, the less likely a unit is to read the right ones together, and the smaller that part.
    """
    even_part = min(_MOST_EVEN_PART, (_FEATURES_READ_TOGETHER / len(importance)) ** 2)
    weights = (1 - even_part) * importance / importance.mean() + even_part
    return np.maximum(np.round(weights / weights.max(), 6), 1e-6)
