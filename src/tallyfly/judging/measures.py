"""What one class's `Ranking` says: how well it is told from the rest, and how true its probabilities are."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy  # its parts are slow to import, and so load when first used

from tallyfly.judging.estimate import Estimate
from tallyfly.judging.ranking import Ranking

OWN = np.array([[0.0], [1.0]])  # picks the class's own rows out of a ranking's counts
_MOST_BANDS = 10
_ROWS_IN_A_BAND = 20  # and as many again for each unit of noise


class Band(NamedTuple):
    """Rows of like predicted risk."""

    rows: float
    predicted: float
    observed: Estimate


def roc_auc(ranking: Ranking) -> Estimate:
    """The chance that a row of the class scores above a row of another; a tie counts half. DeLong's variance."""
    n_rest, n_own = ranking.class_rows
    rest, own = ranking.counts
    rest_below = (np.cumsum(rest) - rest / 2) / n_rest
    own_above = 1 - (np.cumsum(own) - own / 2) / n_own
    area = (own * rest_below).sum() / n_own
    return ranking.estimate(area, np.stack([(own_above - area) / n_rest, (rest_below - area) / n_own]))


def roc_curve(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    """The parts of the rest, and of the class, that are above each cut, from the highest. With noise, made to rise."""
    running = np.cumsum(ranking.counts[:, ::-1], axis=1) / np.array(ranking.class_rows)[:, None]
    rest, own = (
        np.concatenate([[0], scipy.optimize.isotonic_regression(side).x[:-1].clip(0, 1), [1]]) for side in running
    )
    return rest, own


def pr_auc(ranking: Ranking) -> Estimate:
    """Average precision: the mean, over the class's rows, of its share among the rows that score as high."""
    own = ranking.counts[1]
    n_own = ranking.class_rows[1]
    rest_above, own_above = np.cumsum(ranking.counts[:, ::-1], axis=1)[:, ::-1]
    if ranking.spread is not None:  # a place is then a range of scores, and not a tie
        rest_above = rest_above - ranking.counts[0] / 2
        own_above = own_above - own / 2
    floor = ranking.noise**0.5  # fewer rows than this are noise, which must not be divided by
    own_above = np.maximum(own_above, floor)
    all_above = np.maximum(own_above + np.maximum(rest_above, 0), 1e-300)
    precision = own_above / all_above
    area = (own * precision).sum() / n_own
    lost = np.cumsum(own * precision / all_above)
    gained = np.cumsum(own * (1 - precision) / all_above)
    return ranking.estimate(area, np.stack([-lost, precision - area + gained]) / n_own)


def brier(ranking: Ranking) -> Estimate:
    return ranking.ratio((ranking.risks - OWN) ** 2, 1.0)


def surprise(ranking: Ranking) -> np.ndarray:
    """The log loss of one of the class's own rows, at each place."""
    return np.logaddexp(0, -ranking.log_odds)


def observed_over_expected(ranking: Ranking) -> Estimate | None:
    is_expected = (ranking.counts * ranking.risks).sum() > 0
    return ranking.ratio(OWN, ranking.risks) if is_expected else None


def bands(ranking: Ranking) -> list[Band]:
    """Tenths of the rows by predicted risk; fewer, if rows are few or noisy."""
    n_bands = int(np.clip(ranking.n_rows / (_ROWS_IN_A_BAND * (1 + ranking.noise**0.5)), 2, _MOST_BANDS))
    rows = ranking.counts.sum(axis=0)
    running = np.maximum.accumulate(np.cumsum(rows))
    ends = np.searchsorted(running, ranking.n_rows * np.arange(1, n_bands) / n_bands) + 1
    found = []
    for start, end in pairwise(np.unique([0, *ends, len(rows)]).tolist()):
        inside = np.zeros(len(rows))
        inside[start:end] = 1
        if (n_rows := float((rows * inside).sum())) >= 1:
            predicted = np.average(ranking.risks[start:end], weights=np.maximum(rows[start:end], 0))
            found.append(Band(n_rows, float(predicted), ranking.ratio(OWN * inside, inside)))
    return found
