"""Solves the additive part by the method that suits the terms and the noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallyfly.base import blas
from tallyfly.encoders.curves import CurveCircuit
from tallyfly.encoders.terms import TermCircuit
from tallyfly.encoders.values import ValueCircuit
from tallyfly.plans.additive import curve_prior, discriminant, link, noisy_classes, noisy_curves, noisy_rows, spectral
from tallyfly.plans.additive.discriminant import Discriminant, Scatter
from tallyfly.sums.moments import Moments


@dataclass(frozen=True)
class AdditivePart:
    """(terms − mean) @ weights + baseline is each class's log-likelihood, up to a constant, with no prior in it."""

    weights: np.ndarray  # [term, class]
    baseline: np.ndarray  # of the average row
    mean: np.ndarray
    sizes: np.ndarray  # how far each term usually moves the scores
    class_rows: np.ndarray  # estimates, if there is noise
    separation: float  # the mean squared distance between two classes, in deviations within a class

    @cached_property
    def offsets(self) -> np.ndarray:
        """What is added to terms @ weights."""
        return self.baseline - np.einsum("t,tc->c", self.mean, self.weights)

    def times(self, factor: float) -> "AdditivePart":
        return replace(self, weights=self.weights * factor, baseline=self.baseline * factor)

    def plus(self, weights: np.ndarray, offsets: np.ndarray, circuit: TermCircuit) -> "AdditivePart":
        """With terms @ weights + offsets added to its scores."""
        added = Discriminant(weights.astype(np.float64), offsets.astype(np.float64), 0.0)
        if isinstance(circuit, CurveCircuit):
            added = _centred(added, circuit, self.mean)
        total = self.weights + added.weights
        baseline = self.baseline + added.offsets + np.einsum("t,tc->c", self.mean, added.weights)
        sizes = self.sizes * total.std(axis=1) / np.maximum(self.weights.std(axis=1), 1e-300)
        return replace(self, weights=total, baseline=baseline, sizes=sizes)


class _Solved(NamedTuple):
    """For the classes that have rows."""

    discriminant: Discriminant
    class_rows: np.ndarray
    mean: np.ndarray
    spreads: np.ndarray  # how far each term usually is from its mean


def solve(circuit: TermCircuit, moments: Moments) -> AdditivePart:
    n_classes = moments.layout.n_classes
    present = np.flatnonzero((moments.class_rows > 0) | moments.is_noisy)  # noise may hide a small class
    weights = np.zeros((circuit.n_terms, n_classes))
    baseline = np.zeros(n_classes)
    class_rows = np.maximum(moments.class_rows, 0).astype(np.float64)
    if len(present) < 2:
        nothing = np.zeros(circuit.n_terms)
        return AdditivePart(weights, baseline, nothing, nothing, class_rows + moments.is_noisy, 0.0)

    with blas.one_thread():
        if isinstance(circuit, CurveCircuit):
            solved = _of_curves(circuit, moments, present)
        else:
            solved = _of_values(circuit, moments, present)
        found = solved.discriminant
        at_the_mean = found.offsets + solved.mean @ found.weights
    weights[:, present] = found.weights - found.weights.mean(axis=1, keepdims=True)
    baseline[present] = at_the_mean - at_the_mean.mean()
    class_rows[present] = solved.class_rows
    sizes = solved.spreads * found.weights.std(axis=1)
    return AdditivePart(weights, baseline, solved.mean, sizes, class_rows, found.separation)


def _of_curves(circuit: CurveCircuit, moments: Moments, present: np.ndarray) -> _Solved:
    steps = circuit.encoder.steps
    if moments.is_noisy:
        table = noisy_curves.NoisyTable(circuit, moments)
        if len(present) > 2:
            mean = steps * table.mean
            return _Solved(_centred(noisy_classes.solve(table), circuit, mean), table.rows, mean, mean)
        rows = table.rows
        found, class_means = noisy_curves.solve(table)
    else:
        scatter = Scatter(moments, present)
        rows = scatter.rows
        class_means = scatter.class_means
        telling_rows = np.mean(rows * (1 - scatter.shares))  # what a class's contrast with the rest is worth
        ridge = curve_prior.precision(circuit, scatter.mean / steps) * (steps**2 / telling_rows)
        found = discriminant.with_covariance(scatter, ridge)
    if len(present) == 2:
        found = link.relinked(found, circuit, class_means, rows)
    else:
        found = discriminant.with_heavy_tails(found)
    mean = rows @ class_means / rows.sum()
    return _Solved(_centred(found, circuit, mean), rows, mean, mean)


def _centred(found: Discriminant, circuit: CurveCircuit, mean: np.ndarray) -> Discriminant:
    """The same scores, with each curve measured from its mean. It is free to move, as its terms have a fixed sum."""
    steps = circuit.encoder.steps
    levels = circuit.by_column(found.weights.T * mean / steps)
    weights = found.weights - levels.T[circuit.owners]
    return found._replace(weights=weights, offsets=found.offsets + steps * levels.sum(axis=1))


def _of_values(circuit: TermCircuit, moments: Moments, present: np.ndarray) -> _Solved:
    rows = noisy_rows.likely_rows(moments)[0] if moments.is_noisy else None
    scatter = Scatter(moments, present, rows)
    if not moments.layout.is_paired:
        found = discriminant.with_variances(scatter, moments)
    elif moments.is_noisy:
        found = spectral.solve(spectral.NoisyScatter(moments, present))
    else:
        has_one_scale = not isinstance(circuit, ValueCircuit)
        found = discriminant.with_covariance(scatter, scatter.sphere_ridge(has_one_scale))
    spreads = np.sqrt(scatter.total_variances())
    return _Solved(discriminant.with_heavy_tails(found), scatter.rows, scatter.mean, spreads)
