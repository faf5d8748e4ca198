"""The line from the log-odds that a model states to those that the outcomes bear out: a logistic regression."""

from typing import NamedTuple

import numpy as np
import scipy  # its parts are slow to import, and so load when first used

from tallyfly.judging.estimate import Estimate
from tallyfly.judging.ranking import Ranking

_MOST_STEPS = 50
_SETTLED = 1e-8
_UNCHANGED = np.array([0.0, 1.0])


class Line(NamedTuple):
    offset: Estimate
    slope: Estimate


def fitted_line(ranking: Ranking, pull: float = 0.0) -> Line | None:
    """None if no line fits, as when the classes do not overlap. `pull` is a prior's precision about no change."""
    own = ranking.counts[1]
    rows = ranking.counts.sum(axis=0)
    terms = np.stack([np.ones(len(rows)), ranking.log_odds])
    weighed = terms * _weights(ranking)
    line = np.zeros(2)
    for _ in range(_MOST_STEPS):
        risks = scipy.special.expit(line[0] + line[1] * ranking.log_odds)
        curvature = np.einsum("ip,jp->ij", weighed * rows * risks * (1 - risks), terms) + pull * np.eye(2)
        least, most = np.linalg.eigvalsh(curvature)
        if least <= max(1e-12 * most, 1e-9):
            return None
        inverse = np.linalg.inv(curvature)
        step = inverse @ ((weighed * (own - rows * risks)).sum(axis=1) - pull * (line - _UNCHANGED))
        line += step
        if np.abs(step).max() < _SETTLED:
            residuals = np.stack([-risks, 1 - risks])
            offset, slope = (ranking.estimate(line[i], residuals * (inverse[i] @ weighed)) for i in range(2))
            return Line(offset, slope)
    return None


def _weights(ranking: Ranking) -> np.ndarray:
    """The part of each place's variance that is not noise, were the rows spread evenly. They keep the fit unbiased."""
    if ranking.spread is None:
        return np.ones(len(ranking.log_odds))
    risks = ranking.risks
    from_rows = max(ranking.n_rows, 1) / ranking.binned.shape[1] * risks * (1 - risks) + 1e-300
    weights = from_rows / (from_rows + ranking.noise * (risks**2 + (1 - risks) ** 2))
    weights[[0, -1]] = 0  # their rows' log-odds are not known
    return weights
