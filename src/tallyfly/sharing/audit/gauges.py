"""How far each party's sums are from what the others' would lead one to expect, beyond chance and noise.

A party is compared class by class, so its mix of classes does not count against it.
"""

from typing import NamedTuple

import numpy as np

from tallyfly.encoders.curves import CurveCircuit
from tallyfly.encoders.terms import LARGEST_TERM
from tallyfly.encoders.values import ValueCircuit
from tallyfly.plans.plan import Plan
from tallyfly.sharing.audit.correlations import Correlations
from tallyfly.sharing.audit.profiles import Profiles
from tallyfly.sums.moments import Moments

SURE = 4.0  # standard errors
_FEWEST_ROWS = 5  # of a class, among the others, to compare with
_USUAL_AXES = 64  # over which the cells' variance is taken to be spread, since no products tell
_TINY = 1e-9


class Estimate(NamedTuple):
    value: np.ndarray
    error: np.ndarray  # its standard error

    def least(self, n_errors: float = SURE) -> np.ndarray:
        return self.value - n_errors * self.error

    def most(self) -> np.ndarray:
        return self.value + SURE * self.error


class Mix(NamedTuple):
    """The mean row of some mix of classes, for each party."""

    terms: np.ndarray  # [party, term]
    variances: Estimate  # [party, term]: over all the classes, since squares are not kept by class
    sampling: np.ndarray  # [party, 1]: the variance of the means, in units of one row's
    noise: np.ndarray  # [party, 2], as in `Profiles`

    @classmethod
    def of(cls, profiles: Profiles, weights: np.ndarray) -> "Mix":
        """weights[party, class] is what each row of a class counts for."""
        n_rows = np.maximum(profiles.rows.sum(axis=1, keepdims=True), 1)
        by_class = np.sum(weights**2, axis=1, keepdims=True)
        means = profiles.sums.sum(axis=1) / n_rows
        squares = profiles.squares / n_rows
        in_rows, in_sums, in_squares = profiles.noise.T[:, :, None] / n_rows**2
        in_variances = in_squares + (in_rows * squares**2 + 4 * in_sums * means**2) * weights.shape[1]
        return cls(
            np.einsum("pc,pct->pt", weights, profiles.sums),
            Estimate(np.maximum(squares - means**2, 0), np.sqrt(np.abs(in_variances))),
            np.sum(weights**2 * profiles.sampling, axis=1, keepdims=True),
            profiles.noise[:, :2] * by_class,
        )


class Comparison:
    """Parties beside their others, in the classes of which the others surely have rows."""

    def __init__(self, own: Profiles, others: Profiles) -> None:
        self.own = own
        self.others = others
        self.is_known = others.rows - SURE * np.sqrt(others.noise[:, :1]) >= _FEWEST_ROWS
        self.per_other_row = self.is_known / np.maximum(others.rows, 1)
        self.rows = np.maximum(own.rows, 0) * self.is_known
        n_rows = self.rows.sum(axis=1, keepdims=True)
        self.has_rows = n_rows[:, 0] > SURE * np.sqrt(own.noise[:, 0] * self.is_known.sum(axis=1))
        self.class_parts = self.rows / np.maximum(n_rows, 1)
        self.seen = Mix.of(own, self.is_known / np.maximum(n_rows, 1))
        self.expected = Mix.of(others, self.class_parts * self.per_other_row)
        n_other_rows = np.maximum(others.rows.sum(axis=1, keepdims=True), 1)
        self.whatever_the_class = Mix.of(others, np.ones_like(others.rows) / n_other_rows)


class Gauge:
    """For terms that belong to no one column: those of images and signals, and folded cells."""

    names_columns = False
    caution = 1.0  # how many times larger the errors of `agreement` could be

    def __init__(self, plan: Plan, moments: Moments | None) -> None:
        self._covariance = None
        if moments is None:
            self._total_variance = float(plan.layout.k)  # a row has at most k cells
            self._widest_variance = self._total_variance / _USUAL_AXES
            self.caution = np.sqrt(_USUAL_AXES / 2)  # at worst, each row has one of two sets of cells
            return
        n_rows = max(moments.n_rows, 1)
        mean = moments.sums.sum(axis=0) / n_rows
        doubt = SURE * moments.noise.products.deviation / n_rows
        self._total_variance = max(np.sum(moments.squares / n_rows - mean**2), 0) + doubt * np.sqrt(len(mean))
        self._widest_variance = self._total_variance
        if moments.layout.is_paired:
            self._widest_variance = doubt
            self._covariance = moments.product_matrix() / n_rows
            if moments.is_noisy:  # the classes' means would take too much off it
                self._covariance -= np.outer(mean, mean)
            else:
                weighted = moments.sums / np.sqrt(np.maximum(moments.class_rows, 1) * n_rows)[:, None]
                self._covariance -= weighted.T @ weighted

    def distances(self, seen: Mix, expected: Mix) -> Estimate:
        """[party, 1]: between the mean rows, over their length."""
        squared_length = np.sum(expected.terms**2, axis=1, keepdims=True) + _TINY
        noise = seen.noise + expected.noise
        by_chance = (seen.sampling + expected.sampling) * self._total_variance
        by_chance += noise[:, :1] * squared_length + noise[:, 1:2] * seen.terms.shape[1]
        squared = np.sum((seen.terms - expected.terms) ** 2, axis=1, keepdims=True)
        # A square over many terms varies little, so it is sure once it is twice what chance gives on average.
        beyond_chance = np.maximum(squared - by_chance, 0)
        return Estimate(SURE * np.sqrt(beyond_chance / squared_length), np.sqrt(by_chance / squared_length))

    def in_correlations(self, both: Comparison) -> np.ndarray:
        """Further distances, with the same errors."""
        return np.zeros(1)

    def comparable(self, both: Comparison) -> np.ndarray:
        """[party, term]: how much of the others' differences between classes a party could show."""
        return np.ones_like(both.seen.terms)

    def agreement(self, both: Comparison) -> Estimate:
        """[party]: the slope of its classes' differences on the others'. 1: the same; 0: unrelated; -1: opposite."""
        own = both.own
        others = both.others
        comparable = self.comparable(both)
        means = others.sums * both.per_other_row[:, :, None]
        directions = (means - both.expected.terms[:, None]) * comparable[:, None] * (both.rows > 0)[:, :, None]
        lengths = np.sum(directions**2, axis=2)
        shown = np.einsum("pct,pct->p", own.sums, directions)

        # The errors in the others' means lengthen the directions, and no party can show that part.
        sampling = others.sampling * both.per_other_row**2
        noise = others.noise[:, None] * both.per_other_row[:, :, None] ** 2
        errors = sampling * self._total_variance * np.mean(comparable**2, axis=1, keepdims=True)
        errors += noise[:, :, 1] * np.sum(comparable**2, axis=1, keepdims=True)
        errors += noise[:, :, 0] * np.sum((both.expected.terms * comparable) ** 2, axis=1, keepdims=True)
        due = np.sum(both.rows * (lengths - (1 - both.class_parts) * errors), axis=1)

        along = self._variance_along(directions, lengths)
        levels = np.einsum("pt,pct->pc", both.seen.terms, directions) ** 2
        variance = both.rows * along + own.noise[:, 1:2] * lengths + own.noise[:, :1] * levels
        in_others = sampling * along + noise[:, :, 1] * lengths + noise[:, :, 0] * levels
        variance = np.sum(variance + 2 * both.rows**2 * in_others, axis=1)
        is_measured = (due > _TINY) & both.has_rows & (np.count_nonzero(both.rows, axis=1) > 1)
        due = np.where(is_measured, due, 1)
        return Estimate(np.where(is_measured, shown / due, 1), np.where(is_measured, np.sqrt(variance) / due, np.inf))

    def _variance_along(self, directions: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Of one row, within its class. What the products do not tell is taken at its worst."""
        at_worst = self._widest_variance * lengths
        if self._covariance is None:
            return at_worst
        turned = (directions.reshape(-1, directions.shape[2]) @ self._covariance).reshape(directions.shape)
        return at_worst + np.maximum(np.sum(turned * directions, axis=2), 0)


class ValueGauge(Gauge):
    """For wide rows, where a column has one term: its mean (as Cohen's d) and its spread."""

    names_columns = True

    def distances(self, seen: Mix, expected: Mix) -> Estimate:
        noise = seen.noise + expected.noise
        doubt = SURE * np.sqrt(noise[:, :1] * expected.terms**2 + noise[:, 1:])
        deviations = np.sqrt((seen.variances.most() + expected.variances.most()) / 2 + 1)  # terms are whole numbers
        in_means = np.clip((np.abs(seen.terms - expected.terms) - doubt) / deviations, 0, np.pi)
        sampling = seen.sampling + expected.sampling
        slack = 1 + SURE * sampling * LARGEST_TERM**2  # what a few rows at the end of the range add to a variance
        wider = np.maximum(seen.variances.least(), 0) / (expected.variances.most() + slack)
        narrower = np.maximum(expected.variances.least(), 0) / (seen.variances.most() + slack)
        in_spreads = np.log1p(np.maximum(np.maximum(wider, narrower) - 1, 0)) / 2
        return _with_sampling(np.maximum(in_means, in_spreads), sampling)


class CurveGauge(Gauge):
    """For a table: the part of a column's values up to each knot, or in each category. Missing ones are left aside."""

    names_columns = True

    def __init__(self, plan: Plan, moments: Moments | None, circuit: CurveCircuit) -> None:
        super().__init__(plan, moments)
        self.circuit = circuit
        self._correlations = Correlations(circuit)
        self._is_value = np.ones(circuit.n_terms, bool)
        self._is_value[circuit.first_terms[1:] - 1] = False

    def distances(self, seen: Mix, expected: Mix) -> Estimate:
        gaps = _gaps(self.parts(seen), self.parts(expected)) * self._is_value
        widest = np.maximum.reduceat(gaps, self.circuit.first_terms[:-1], axis=1)
        return _with_sampling(widest, seen.sampling / self._present(seen) + expected.sampling / self._present(expected))

    def comparable(self, both: Comparison) -> np.ndarray:
        ratios = np.minimum(self._present(both.seen) / self._present(both.expected), 1)
        return ratios[:, self.circuit.owners] * self._is_value

    def in_correlations(self, both: Comparison) -> np.ndarray:
        present = np.minimum(self._present(both.seen), self._present(both.expected))
        return self._correlations.gaps(both.own, both.others, present)

    def parts(self, mix: Mix) -> Estimate:
        """[party, term], with the error that noise gives it."""
        steps = self.circuit.encoder.steps
        owners = self.circuit.owners
        present = self._present(mix)[:, owners]
        parts = self._up_to(mix.terms * self._is_value) / steps / present
        n_inside = self._up_to(np.ones((1, len(owners))))
        n_outside = np.maximum(self.circuit.by_column(self._is_value.astype(int))[owners] - n_inside, 0)
        parts = np.clip(parts, 0, 1)
        n_noises = n_inside * (1 - parts) ** 2 + n_outside * parts**2
        is_sure = present * steps > SURE * np.sqrt(mix.noise[:, 1:2] * (n_inside + n_outside))
        return Estimate(parts, np.where(is_sure, np.sqrt(mix.noise[:, 1:2] * n_noises) / steps / present, 1))

    def _up_to(self, terms: np.ndarray) -> np.ndarray:
        running = np.cumsum(terms, axis=1)
        before = (running - terms)[:, self.circuit.first_terms[self.circuit.owners]]
        return np.where(np.isnan(self.circuit.knots), terms, running - before)

    def _present(self, mix: Mix) -> np.ndarray:
        """[party, column]: the part of the rows that have a value."""
        return np.maximum(self.circuit.by_column(mix.terms * self._is_value) / self.circuit.encoder.steps, _TINY)


def gauge_for(plan: Plan, moments: Moments | None) -> Gauge:
    circuit = plan.additive.circuit if plan.additive else None
    if isinstance(circuit, CurveCircuit):
        return CurveGauge(plan, moments, circuit)
    return ValueGauge(plan, moments) if isinstance(circuit, ValueCircuit) else Gauge(plan, moments)


def _gaps(first: Estimate, second: Estimate) -> np.ndarray:
    """Cohen's h between proportions, from 0 to π, once they have been moved as close as their noise allows."""
    above = _angle(first.least()) - _angle(second.most())
    below = _angle(second.least()) - _angle(first.most())
    return np.maximum(np.maximum(above, below), 0)


def _angle(part: np.ndarray) -> np.ndarray:
    """On this scale, a proportion of n rows has a variance of 1 / n, whatever it is."""
    return 2 * np.arcsin(np.sqrt(np.clip(part, 0, 1)))


def _with_sampling(gaps: np.ndarray, sampling: np.ndarray) -> Estimate:
    return Estimate(gaps, np.broadcast_to(np.sqrt(sampling), gaps.shape))
