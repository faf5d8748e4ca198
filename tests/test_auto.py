"""Default settings on awkward tables, against a random forest."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

import tallyfly as tf
from tallyfly.base import limits


def heavy_tailed():
    X, y = make_classification(1600, 12, n_informative=6, n_classes=3, class_sep=1.5, random_state=4)
    return np.exp(1.5 * X) * 10.0 ** np.arange(-6, 6), y


def binary():
    X = np.random.default_rng(5).random((1600, 50)) < 0.4
    return X, (X[:, 0] & X[:, 1]) | (X[:, 2] & ~X[:, 3])


TABLES = {
    "wide and noisy": lambda: make_classification(1000, 300, n_informative=6, class_sep=1.5, random_state=1),
    "unbalanced": lambda: make_classification(2400, 15, n_informative=5, weights=[0.92], random_state=2),
    "tiny": lambda: make_classification(120, 6, n_informative=3, class_sep=2, random_state=3),
    "heavy-tailed": heavy_tailed,
    "binary": binary,
    "many classes": lambda: make_classification(
        2400, 20, n_informative=14, n_classes=60, n_clusters_per_class=1, class_sep=3, random_state=6
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_defaults_stay_near_a_forest(name):
    X, y = TABLES[name]()
    train, test = (X[::2], y[::2]), (X[1::2], y[1::2])
    forest = RandomForestClassifier(40, random_state=0).fit(*train).score(*test)
    assert tf.WiSARDClassifier().fit(*train).score(*test) > forest - 0.03
    assert tf.FlyNNClassifier().fit(*train).score(*test) > forest - 0.08


@pytest.mark.parametrize("kind", [tf.WiSARDClassifier, tf.FlyNNClassifier])
@pytest.mark.parametrize(("rounds", "slack"), [(0, 0.03), (15, 0.1)])  # refined sharpness is by rule, not by trial
def test_confidence_matches_accuracy(kind, rounds, slack):
    X, y = make_classification(5000, 12, n_informative=8, n_classes=5, random_state=0)
    model = kind(refine_rounds=rounds).fit(X[:3000], y[:3000])
    assert model.predict_proba(X[3000:]).max(axis=1).mean() == pytest.approx(model.score(X[3000:], y[3000:]), abs=slack)


@pytest.mark.parametrize("kind", [tf.WiSARDClassifier, tf.FlyNNClassifier])
@pytest.mark.parametrize("source", ["sample", "small sample", "bounds", "private"])
def test_shares_keep_to_a_byte_budget(kind, source, digits):
    X, y, X_test, y_test = digits
    given = {"bounds": (np.zeros(64), 16), "classes": range(10)}
    if "sample" in source:
        given = {"X": X[:100], "y": y[:100]} if "small" in source else {"X": X, "y": y}
    epsilon = 50.0 if source == "private" else None
    plan = tf.make_plan(kind(), **given, max_share_bytes=8000, expected_rows=1300, expected_parties=2, epsilon=epsilon)
    shares = [plan.estimator().fit(X[i::2], y[i::2]).share(f"p{i}", epsilon, ledger=False).to_bytes() for i in range(2)]
    assert 2000 < max(map(len, shares)) <= 8000
    assert plan.merge(shares).score(X_test, y_test) > (0.75 if epsilon else 0.85)


def test_an_impossible_budget_is_refused(digits):
    with pytest.raises(tf.TallyflyError, match="no share fits"):
        tf.make_plan(tf.WiSARDClassifier(), *digits[:2], max_share_bytes=100)


def test_a_filter_flags_far_rows_and_few_fresh_ones():
    X = np.random.default_rng(0).standard_normal((2300, 25))
    model = tf.FlyBloomFilter(contamination=0.05).fit(X[:300])
    assert np.mean(model.predict(X[300:]) == -1) < 0.12
    assert (model.predict(8 * X[:300]) == -1).all()


def test_one_far_value_is_flagged_even_where_outliers_were_learned():
    X = np.random.default_rng(0).standard_t(2, (800, 20))
    model, far = tf.FlyBloomFilter().fit(X), X[:200].copy()
    far[np.arange(200), np.arange(200) % 20] = 1e4
    assert model.novelty(far).min() > 0.95 and (model.predict(far) == -1).all()
    assert model.partial_fit(far).novelty(far).max() < 0.5


@pytest.mark.parametrize("kind", [tf.WiSARDClassifier, tf.FlyNNClassifier])
def test_a_tiny_labelled_sample_does_no_harm(kind):
    X, y = make_classification(
        9000, 12, n_informative=10, n_classes=20, n_clusters_per_class=3, class_sep=2, random_state=0
    )
    plans = (tf.make_plan(kind(), X[:150], labels, classes=range(20)) for labels in (y[:150], None))
    labelled, unlabelled = (plan.estimator().fit(X[:7000], y[:7000]).score(X[7000:], y[7000:]) for plan in plans)
    assert labelled > unlabelled - 0.03


@pytest.mark.parametrize("kind", [tf.WiSARDClassifier, tf.FlyNNClassifier])
@pytest.mark.parametrize("n_classes", [2, 150, 600, 1100, 5000])
def test_default_plans_from_bounds_can_be_private(kind, n_classes):
    plan = tf.make_plan(kind(), bounds=([0] * 50, 1), classes=range(n_classes), expected_rows=10_000)
    assert plan.layout.n_cells * n_classes <= limits.MAX_NOISY_ENTRIES


def test_cells_that_weigh_little_beside_the_additive_part_get_fewer_rams():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 6))
    by_a_line = X[:, 0] + X[:, 1] + rng.logistic(size=5000) > 0
    by_a_product = X[:, 0] * X[:, 1] > 0

    def n_rams(y, **settings):
        return tf.make_plan(tf.WiSARDClassifier(**settings), X, y).encoder.n_rams

    assert n_rams(by_a_line) < n_rams(by_a_line, additive=False) == n_rams(by_a_product)
    assert n_rams(by_a_line, n_rams=200) == 200
    assert n_rams(by_a_line, refine_rounds=5) == n_rams(by_a_product, refine_rounds=5)
