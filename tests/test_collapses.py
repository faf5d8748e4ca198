"""Cases in which a model could silently learn nothing, for both families and every way of making a plan."""

import numpy as np
import pytest

import tallyfly as tf

SOURCES = ["sample", "surveys", "bounds", "schema"]
sources = pytest.mark.parametrize("source", SOURCES)


def plan_from(source, estimator, X, y, bounds=None, **hints):
    """`bounds` are what an expert would declare; by default, the rows' own range."""
    lows, highs = np.broadcast_arrays(*(bounds or (np.nanmin(X, axis=0), np.nanmax(X, axis=0))), X[0])[:2]
    columns = {f"x{i}": {"bounds": ends} for i, ends in enumerate(zip(lows, highs, strict=True))}
    given = {
        "sample": lambda: {"X": X, "y": y, "public": True},
        "surveys": lambda: {"surveys": [tf.survey(X[i::2], y[i::2]) for i in range(2)]},
        "bounds": lambda: {"bounds": (lows, highs)},
        "schema": lambda: {"schema": {"columns": columns}},
    }[source]()
    return tf.make_plan(estimator, **given, **{"classes": np.unique(y)} | hints)


def accuracy(source, estimator, X, y, bounds=None):
    """Learns the first half of the rows, and is scored on the second."""
    n = len(X) // 2
    return plan_from(source, estimator, X[:n], y[:n], bounds).estimator().fit(X[:n], y[:n]).score(X[n:], y[n:])


def counts_and_temperature(n_counts, n_rows=800):
    rng = np.random.default_rng(0)
    return np.column_stack([rng.uniform(150_000, 400_000, (n_rows, n_counts)), rng.uniform(36, 40, n_rows)])


@sources
@pytest.mark.parametrize("n_counts", [1, 2, 5])
def test_fly_reads_a_column_in_small_units(source, n_counts):
    X = counts_and_temperature(n_counts)
    assert accuracy(source, tf.FlyNNClassifier(), X, X[:, -1] > 38) > 0.9


@pytest.mark.parametrize("n_counts", [1, 2, 5])
def test_the_filter_reads_a_column_in_small_units(n_counts):
    X = counts_and_temperature(n_counts)
    fevers = X[:20].copy()
    fevers[:, -1] = 45
    assert (tf.FlyBloomFilter().fit(X).predict(fevers) == -1).all()


def test_a_pixel_that_is_hardly_ever_lit_is_not_magnified(digits):
    encoder = tf.make_plan(tf.FlyBloomFilter(), digits[0]).encoder
    hardly_lit = (digits[0] > 0).mean(axis=0) < 0.005
    assert not encoder.scale and hardly_lit.sum() > 3
    assert (np.resize(encoder.gains, 64)[hardly_lit] == 1).all()


@pytest.mark.parametrize("source", ["sample", "surveys"])
def test_fly_withstands_a_few_far_values_in_every_column(source):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 8, 4000)
    X = rng.standard_normal((8, 12))[y] + rng.standard_normal((4000, 12))
    spoilt = np.where(rng.random(X.shape) < 0.002, 9999, X)
    clean = accuracy(source, tf.FlyNNClassifier(), X, y)
    assert accuracy(source, tf.FlyNNClassifier(), spoilt, y) > clean - 0.03
