"""The discriminant of a table with three or more classes, from noisy moments.

Each class stands far from the rest, and what is hard is to tell it from its neighbours. So this whitens by the
covariance within the classes, with a ridge that grows with the noise, and fits no class against all others.
"""

import numpy as np

from tallyfly.plans.additive.discriminant import Discriminant, weighed, with_heavy_tails
from tallyfly.plans.additive.noisy_curves import NoisyTable

_RIDGE = 0.25  # of the edge of the spectrum of the products' noise
_LEAST_SIGNAL = 0.1  # of the noise in the classes' means: what is taken to lie between them, however little is seen
_CAUTION = 0.3  # as for a small class in the clear
_HIDDEN = 0.05  # of the ridge: the variance that a direction has, though noise made it seem to have none


def solve(table: NoisyTable) -> Discriminant:
    departures = table.departures()
    n_terms = table.circuit.n_terms
    gains = 1 / table.rows**2 - 2 / (table.rows * table.n_rows) + len(table.rows) / table.n_rows**2
    noises = table.sums_variance * gains  # in each term of a class's departure
    projection = table.centring @ table.centring.T  # the shape of that noise
    between = departures.T @ (departures * table.shares[:, None])
    noise = table.shares @ noises * np.trace(projection)
    signal = max(np.trace(between) - noise, _LEAST_SIGNAL * noise)

    variances, axes = np.linalg.eigh(table.covariance - between * signal / (signal + noise))
    variances = np.maximum(variances, 0)
    ridge = _RIDGE * table.edge + variances.mean() * (noise / signal + n_terms / table.n_rows)
    inverse = (axes / (variances + ridge)) @ axes.T
    weights = inverse @ departures.T

    seen = np.sum(weights * departures.T, axis=0)
    chances = noises * np.vdot(inverse, projection) + np.sum(variances / (variances + ridge)) / table.rows
    distances = np.maximum(seen - chances, _LEAST_SIGNAL * np.minimum(seen, table.shares @ seen))
    excess, _ = table.excess_variance(weights)
    total = np.sum(weights * (table.covariance @ weights), axis=0)
    score_variances = (variances + _HIDDEN * ridge) @ (axes.T @ weights) ** 2 + max(excess, 0) * total
    found = with_heavy_tails(weighed(table, weights, score_variances, distances, _CAUTION * chances))
    return found._replace(weights=found.weights / table.circuit.encoder.steps)
