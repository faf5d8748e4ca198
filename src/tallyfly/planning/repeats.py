"""Finds rows that go together: one person's, and neighbours that nearly repeat one another, as a patient's visits do.

A row that is held out while its twin is counted makes memorising look like learning.
"""

import numpy as np

MOST_FEATURES = 32  # enough to tell a twin from a stranger
_NEAR = 0.5  # of the usual distance between two rows of one class
_LEAST_RUNS = 100


def order_by_person(persons: np.ndarray) -> np.ndarray:
    """Each person's rows follow their first. `persons` are hashes, and a row with 0 stays where it is."""
    _, firsts, numbers = np.unique(persons, return_index=True, return_inverse=True)
    return np.argsort(np.where(persons > 0, firsts[numbers], np.arange(len(persons))), kind="stable")


def run_starts(values: np.ndarray, labels: np.ndarray, persons: np.ndarray, shuffled: np.ndarray) -> np.ndarray:
    """For each of values[row, feature], the first row of its run of twins. `shuffled` is any random order."""
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    between_strangers = _gaps(values[by_class])
    means = between_strangers.mean(axis=0, dtype=np.float64)
    weights = np.divide(1, means, out=np.zeros(len(means)), where=means > 0)
    usual = np.median(np.einsum("rf,f->r", between_strangers, weights))
    is_twin = np.einsum("rf,f->r", _gaps(values), weights) < _NEAR * usual
    is_twin |= (persons[1:] == persons[:-1]) & (persons[1:] > 0)
    numbers = np.arange(len(values))
    starts = np.maximum.accumulate(np.where(np.append(False, is_twin), 0, numbers))
    longest = max(len(values) // _LEAST_RUNS, 1)
    return numbers - (numbers - starts) % longest


def _gaps(values: np.ndarray) -> np.ndarray:
    """Between each row and the next. A missing value makes none."""
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = np.abs(np.diff(values.astype(np.float32, copy=False), axis=0))
    gaps[~np.isfinite(gaps)] = 0
    return gaps
