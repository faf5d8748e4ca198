"""Judges held-out votes, and fits the two numbers that turn them into probabilities."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

_RIVALS = 30  # classes that matter to a row's probabilities
_PULL = 3.0  # how many rows' worth of evidence holds the prior's weight at its usual value


def soft_errors(votes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each row, near 0 if its class leads clearly and near 1 if it trails: an error rate, with less noise."""
    own, others = np.arange(len(labels)), votes.copy()
    others[own, labels] = -np.inf
    margins = votes[own, labels] - others.max(axis=1)
    scaled = margins / max(np.abs(margins).mean(), 1e-300) * np.geomspace(0.5, 24, 8)[:, None]
    errors = expit(-scaled) ** 2
    return errors[errors.mean(axis=1).argmin()]


def calibrate(
    votes: np.ndarray, labels: np.ndarray, class_rows: np.ndarray, usual_weight: float
) -> tuple[float, float, np.ndarray]:
    """The sharpness and prior weight of greatest likelihood, and each row's squared error under them."""
    n, others = len(labels), votes.copy()
    others[np.arange(n), labels] = -np.inf
    n_rivals = min(_RIVALS, votes.shape[1] - 1)
    classes = np.column_stack([labels, np.argpartition(-others, n_rivals - 1, axis=1)[:, :n_rivals]])
    lead = np.take_along_axis(votes - votes.max(axis=1, keepdims=True), classes, 1)
    unit = max(float(np.abs(lead).mean()), 1e-9)
    terms = np.array([lead.T / unit, np.log(np.maximum(class_rows, 0.5))[classes.T]], order="C")  # [term, class, row]
    targets = np.full((1 + n_rivals, 1), 0.5 / n / n_rivals)  # some doubt, or a clean sample would give certainty
    targets[0] = 1 - 0.5 / n
    aimed = (terms * targets).sum(axis=(1, 2))

    def probabilities(weights: np.ndarray) -> tuple[np.ndarray, float]:
        """And the sum of the logarithms of what each row's were divided by."""
        scores = weights[0] * terms[0] + weights[1] * terms[1]
        tops = scores.max(axis=0)
        odds = np.exp(scores - tops)
        totals = odds.sum(axis=0)
        return odds / totals, (tops + np.log(totals)).sum()

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        (found, divided), drift = probabilities(weights), weights[1] - usual_weight
        slope = np.einsum("cr,tcr->t", found, terms) - aimed + np.array([0, _PULL * drift])
        return (_PULL * drift**2 / 2 + divided - (weights * aimed).sum()) / n, slope / n

    # Not L-BFGS-B: it wakes OpenBLAS's threads, which then spin on the cores that counting needs.
    bounds, options = [(0.05, 1e3), (-5, 5)], {"ftol": 1e-6, "scale": np.array([10.0, 3.0]), "offset": np.zeros(2)}
    weights = minimize(loss, [4, usual_weight], jac=True, method="TNC", bounds=bounds, options=options).x
    errors = (1 - probabilities(weights)[0][0]) ** 2
    return float(f"{weights[0] / unit:.3g}"), round(float(weights[1]), 2), errors
