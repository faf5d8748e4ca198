"""Judges held-out votes, and fits the two numbers that turn them into probabilities."""

import numpy as np
import scipy  # its parts are slow to import, and so load when first used

_RIVALS = 30
_PULL = 10.0  # how many rows' worth of evidence holds the prior's weight at 1
_PRIOR_WEIGHTS = 0.5, 4.0  # never negative, though holding rows out of small classes makes it seem so


def _others(votes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The votes, with each row's own class ruled out."""
    others = votes.copy()
    others[np.arange(len(labels)), labels] = -np.inf
    return others


def among_present(labels: np.ndarray, class_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes that a sample has, at least two, and the labels as places among them. The rest cannot be judged."""
    present = np.union1d(np.flatnonzero(class_rows), labels)
    if len(present) < 2:
        present = np.arange(len(class_rows))
    return present, np.searchsorted(present, labels)


def soft_errors(votes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each row, near 0 if its class leads clearly and near 1 if it trails: an error rate, with less noise."""
    margins = votes[np.arange(len(labels)), labels] - _others(votes, labels).max(axis=1)
    unit = max(np.abs(margins).mean(), 1e-300)
    steepnesses = np.geomspace(0.5, 24, 8)[:, None]
    errors = scipy.special.expit(-margins / unit * steepnesses) ** 2
    return errors[errors.mean(axis=1).argmin()]


def _rival_ranks(n_others: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of a row's other classes, from the likeliest, are worked with; and how many each stands for.

    The likeliest alone would not do: a row's own class would often trail them all, and votes would seem to mislead.
    """
    edges = np.arange(n_others + 1)
    if n_others > _RIVALS:
        edges = np.append(0, np.unique(np.rint(np.geomspace(1, n_others, _RIVALS)).astype(np.int64)))
    return (edges[:-1] + edges[1:]) // 2, np.diff(edges)


def calibrate(votes: np.ndarray, labels: np.ndarray, class_rows: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The sharpness and prior weight of greatest likelihood, and each row's squared error under them."""
    n = len(labels)
    ranks, n_stood_for = _rival_ranks(votes.shape[1] - 1)
    n_rivals = len(ranks)
    rivals = np.argsort(-_others(votes, labels), axis=1, kind="stable")[:, ranks]
    log_multiples = np.log([1, *n_stood_for])[:, None]
    classes = np.column_stack([labels, rivals])
    lead = np.take_along_axis(votes - votes.max(axis=1, keepdims=True), classes, 1)
    unit = max(float(np.abs(lead).mean()), 1e-9)
    log_rows = np.log(np.maximum(class_rows, 0.5))
    terms = np.array([lead.T / unit, log_rows[classes.T]], order="C")  # [term, class, row]
    targets = np.full((1 + n_rivals, 1), 0.5 / n / n_rivals)  # some doubt, or a clean sample would give certainty
    targets[0] = 1 - 0.5 / n
    aimed = (terms * targets).sum(axis=(1, 2))

    def probabilities(weights: np.ndarray) -> tuple[np.ndarray, float]:
        """And the sum of the logarithms of what each row's were divided by."""
        scores = weights[0] * terms[0] + weights[1] * terms[1] + log_multiples
        tops = scores.max(axis=0)
        odds = np.exp(scores - tops)
        totals = odds.sum(axis=0)
        return odds / totals, (tops + np.log(totals)).sum()

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        found, divided = probabilities(weights)
        drift = weights[1] - 1
        value = _PULL * drift**2 / 2 + divided - (weights * aimed).sum()
        slope = np.einsum("cr,tcr->t", found, terms) - aimed + np.array([0, _PULL * drift])
        return value / n, slope / n

    # Not L-BFGS-B: it wakes OpenBLAS's threads, which then spin on the cores that counting needs.
    bounds = [(0.05, 1e3), _PRIOR_WEIGHTS]
    options = {"ftol": 1e-6, "scale": np.array([10.0, 3.0]), "offset": np.zeros(2)}
    weights = scipy.optimize.minimize(loss, [4, 1], jac=True, method="TNC", bounds=bounds, options=options).x
    found, _ = probabilities(weights)
    sharpness = float(f"{weights[0] / unit:.3g}")
    return sharpness, round(float(weights[1]), 2), (1 - found[0]) ** 2
