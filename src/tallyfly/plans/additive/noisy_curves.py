"""A table's discriminant from noisy moments, by a solve that knows how noisy each of them is."""

import numpy as np

from tallyfly.encoders.curves import CurveCircuit
from tallyfly.plans.additive import curve_prior
from tallyfly.plans.additive.discriminant import Discriminant
from tallyfly.sums.moments import Moments

_USUAL_CORRELATION = 0.03  # the mean squared correlation of terms of different columns, before any is seen
_CORRELATIONS = _USUAL_CORRELATION * np.geomspace(0.01, 10, 19)
_DOUBT_IN_VARIANCE = 0.7  # how far a score's variance may be from what the shrunken covariance says
_REPEATED = 1.5  # unless the products say otherwise, columns that all tell the class are taken to repeat one another
_MOST_EXPLAINED = 0.9  # of a score's variance, by the classes


class NoisyTable:
    """Estimates of the terms' means and covariance, with the terms scaled to sum to 1 in each column."""

    def __init__(self, circuit: CurveCircuit, moments: Moments) -> None:
        steps = circuit.encoder.steps
        self.circuit = circuit
        self.sums_variance = moments.noise.sums.variance / steps**2
        self._same_column = circuit.owners == circuit.owners[:, None]
        self._sizes = np.array(circuit.encoder.term_counts)

        sums = moments.sums / steps
        self.rows = self._class_rows(moments, sums)
        self.n_rows = self.rows.sum()
        self.shares = self.rows / self.n_rows
        sums += ((self.rows[:, None] - circuit.by_column(sums)) / self._sizes)[:, circuit.owners]
        self._sums = sums
        self.mean = self.as_chances(np.maximum(sums.sum(axis=0), 0.3 * np.sqrt(self.sums_variance)))
        self.centring = np.eye(circuit.n_terms) - self._same_column * self.mean[:, None]

        self._products_variance = moments.noise.products.variance / (steps**2 * self.n_rows) ** 2
        self._seen = moments.product_matrix() / (steps**2 * self.n_rows) - np.outer(self.mean, self.mean)
        self.covariance, self.covariance_doubt = self._shrunken_covariance()

    def as_chances(self, amounts: np.ndarray) -> np.ndarray:
        amounts = np.maximum(amounts, 1e-12)
        return amounts / self.circuit.by_column(amounts)[..., self.circuit.owners]

    def _class_rows(self, moments: Moments, sums: np.ndarray) -> np.ndarray:
        """Each column's terms count the rows again."""
        counts = np.column_stack([moments.class_rows, self.circuit.by_column(sums)])
        precisions = 1 / np.append(moments.noise.class_rows.variance, self._sizes * self.sums_variance)
        doubt = 1 / np.sqrt(precisions.sum())
        return np.maximum(counts @ precisions / precisions.sum(), max(1, doubt))

    def _if_independent(self) -> np.ndarray:
        """The covariance that the means imply. A number's term goes together with its two neighbours'."""
        is_flag = (self._sizes == 3)[self.circuit.owners]  # two knots, with no value between them
        at_knots = np.where(np.isnan(self.circuit.knots) | is_flag, 0, self.mean)
        around = np.convolve(at_knots, [1, 0, 1])[1:-1] + 1e-300
        between = at_knots[:-1] * at_knots[1:] * (1 / around[:-1] + 1 / around[1:])  # the rows between two knots
        overlaps = between / 6  # if they are spread evenly there
        products = np.diag(overlaps, 1) + np.diag(overlaps, -1)
        products += np.diag(self.mean - products.sum(axis=1))
        return products - self._same_column * np.outer(self.mean, self.mean)

    def _shrunken_covariance(self) -> tuple[np.ndarray, np.ndarray]:
        """Each entry moves from independence toward what was seen, by its signal over its noise. Also its doubt."""
        guess = self._if_independent()
        surprises = self._seen - guess
        scales = np.outer(self.mean * (1 - self.mean), self.mean * (1 - self.mean))
        expected = scales * self._likeliest_correlation(surprises, scales)
        kept = expected / (expected + self._products_variance)
        surprises = self.centring @ surprises @ self.centring.T
        values, vectors = np.linalg.eigh(guess + self.centring @ (kept * surprises) @ self.centring.T)
        return (vectors * np.maximum(values, 0)) @ vectors.T, expected * (1 - kept)

    def _likeliest_correlation(self, surprises: np.ndarray, scales: np.ndarray) -> float:
        pairs = np.triu(~self._same_column)
        squares = surprises[pairs] ** 2
        scales = scales[pairs]

        def loss(correlation: float) -> float:
            variances = correlation * scales + self._products_variance
            return np.sum(np.log(variances) + squares / variances) + np.log(correlation / _USUAL_CORRELATION) ** 2

        return min(_CORRELATIONS, key=loss)

    @property
    def edge(self) -> float:
        """The largest eigenvalue that the products' noise has."""
        return 2 * np.sqrt(self._products_variance * self.circuit.n_terms)

    def departures(self) -> np.ndarray:
        """[class, term]: each class's mean less that of all rows."""
        return (self._sums / self.rows[:, None] - self._sums.sum(axis=0) / self.n_rows) @ self.centring.T

    def contrasts(self) -> np.ndarray:
        """[class, term]: each class's mean less that of all other rows."""
        others = (self._sums.sum(axis=0) - self._sums) / (self.n_rows - self.rows)[:, None]
        return (self._sums / self.rows[:, None] - others) @ self.centring.T

    def excess_variance(self, weights: np.ndarray) -> tuple[float, float]:
        """By what part these weights' scores vary more than the shrunken covariance says, and how unsure that is.

        Shrinking hides that columns repeat one another. The products as seen do not, and their noise averages out.
        """
        shrunken = self.shares @ np.sum(weights * (self.covariance @ weights), axis=0)
        seen = self.shares @ np.sum(weights * (self._seen @ weights), axis=0)
        noise = 2 * self._products_variance * np.sum(((weights * self.shares) @ weights.T) ** 2)
        expected = (_DOUBT_IN_VARIANCE * shrunken) ** 2
        trust = expected / max(expected + noise, 1e-300)
        return trust * (seen - shrunken) / max(shrunken, 1e-300), 1 - trust


def solve(table: NoisyTable) -> tuple[Discriminant, np.ndarray]:
    """The discriminant, and the classes' means of the terms that it implies."""
    weights = _regression(table)
    departures = (table.covariance @ weights).T
    between = departures @ weights  # [class, class]: the mean of each score in each class
    roots = np.sqrt(table.shares)
    explained, axes = np.linalg.eigh(roots[:, None] * between * roots)
    explained = np.maximum(explained, 0)
    within = np.maximum(1 - explained, 1 - _MOST_EXPLAINED)
    excess, unsure = table.excess_variance(weights)
    within = np.maximum(within + excess, _DOUBT_IN_VARIANCE * within) + unsure**3 * _REPEATED * explained
    to_likelihoods = roots[:, None] * ((axes / within) @ axes.T) / roots  # from the total covariance to that within
    weights = weights @ to_likelihoods
    distances = np.sum(departures.T * weights, axis=0)
    offsets = -distances / 2 - table.mean @ weights
    separation = 2 * table.shares @ distances / (1 - table.shares @ table.shares)
    steps = table.circuit.encoder.steps
    return Discriminant(weights / steps, offsets, separation), steps * table.as_chances(table.mean + departures)


def _regression(table: NoisyTable) -> np.ndarray:
    """[term, class]: the expected weights that the covariance turns into each class's departure from the mean."""
    prior = curve_prior.covariance(table.circuit, table.mean) * len(table.rows) / 2  # one of many stands further out
    prior = table.centring.T @ prior @ table.centring
    reach = prior @ table.covariance
    from_products = np.diag(table.covariance_doubt @ prior.diagonal() + 1e-9)
    for_all = table.covariance @ reach + from_products
    from_sums = table.sums_variance * table.centring @ table.centring.T
    weights = np.empty((table.circuit.n_terms, len(table.rows)))
    for label, contrast in enumerate(table.contrasts()):
        own = table.rows[label]
        others = table.n_rows - own
        sampling = table.covariance * (1 / own + 1 / others)
        noise = from_sums * (1 / own**2 + (len(table.rows) - 1) / others**2)
        weights[:, label] = reach @ np.linalg.solve(for_all + sampling + noise, contrast) * others / table.n_rows
    return weights - (weights @ table.shares)[:, None]
