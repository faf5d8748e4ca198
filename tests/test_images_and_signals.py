"""Images and signals through the public interface."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from birds import ok

import tallyfly as tf

N_TRAINING = 300


def waves(n_rows=500):
    """Two channels. A class is a frequency and a lag between them; no single step says anything."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 4
    angles = rng.uniform(0, 7, (n_rows, 1)) + np.where(y < 2, 0.5, 0.8)[:, None] * np.arange(40)
    lagging = angles + np.pi * (y % 2)[:, None]
    return np.hstack([np.sin(angles), np.sin(lagging)]) + rng.normal(0, 0.3, (n_rows, 80)), y


def stripes(n_rows=500):
    """12 × 16 in colour. A class is the stripes' direction and their colour, at any shift."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 4
    across = np.indices((12, 16))[y % 2]
    X = rng.normal(100, 20, (n_rows, 12, 16, 3))
    X[np.arange(n_rows), :, :, y // 2 * 2] += 50 * np.sin(across + rng.uniform(0, 7, (n_rows, 1, 1)))
    return X.reshape(n_rows, -1).round(), y


KINDS = {
    "signal": (waves, {"signal_shape": (2, 40)}, (-16, 16)),
    "image": (stripes, {"image_shape": (12, 16, 3)}, (0, 255)),
}
each_kind = pytest.mark.parametrize(("make", "shape", "bounds"), KINDS.values(), ids=KINDS)
each_family = pytest.mark.parametrize("family", [tf.AdditiveClassifier, tf.WiSARDClassifier])


def held_out_score(model, X, y):
    return model.fit(X[:N_TRAINING], y[:N_TRAINING]).score(X[N_TRAINING:], y[N_TRAINING:])


@each_kind
@each_family
def test_patterns_are_found_at_any_shift(make, shape, bounds, family):
    X, y = make()
    assert held_out_score(family(**shape), X, y) > 0.97
    assert held_out_score(tf.make_plan(family(**shape), bounds=bounds, classes=range(4)).estimator(), X, y) > 0.97
    assert held_out_score(tf.AdditiveClassifier(), X, y) < 0.8


@each_kind
def test_bounds_that_are_far_too_wide_still_learn(make, shape, bounds):
    plan = tf.make_plan(tf.WiSARDClassifier(**shape), bounds=np.multiply(bounds, 1000), classes=range(4))
    assert held_out_score(plan.estimator(), *make()) > 0.65


@each_kind
def test_missing_values_cost_little(make, shape, bounds):
    X, y = make()
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    assert held_out_score(tf.WiSARDClassifier(**shape), X, y) > 0.95


@each_family
def test_digits_are_read_well_and_with_fair_confidence(digits, family):
    X, y, X_test, y_test = digits
    probabilities = family(image_shape=(8, 8)).fit(X, y).predict_proba(X_test)
    accuracy = np.mean(probabilities.argmax(axis=1) == y_test)
    assert accuracy > 0.975
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.02)


@each_kind
def test_parties_equal_the_pool_and_forgetting_undoes(make, shape, bounds):
    X, y = make()
    plan = tf.make_plan(tf.WiSARDClassifier(**shape), bounds=bounds, classes=range(4))
    pooled = plan.estimator().fit(X[:400], y[:400]).predict_proba(X)
    shares = [plan.estimator().fit(X[own], y[own]).share(f"{own}", epsilon=None) for own in np.s_[:33, 33:400]]
    assert np.array_equal(plan.merge(shares).predict_proba(X), pooled)
    assert np.array_equal(plan.estimator().fit(X, y).forget(X[400:], y[400:]).predict_proba(X), pooled)


def test_no_type_layout_or_number_of_threads_changes_a_result():
    X, y = stripes(2100)
    X = X.clip(0, 255)
    model = tf.AdditiveClassifier(image_shape=(12, 16, 3), n_jobs=1)
    expected = model.fit(X, y).predict_proba(X[:70])
    assert np.array_equal(model.predict_proba(X[69:70]), expected[69:])
    for same in X.astype(np.uint8), np.asfortranarray(X, np.float32), scipy.sparse.csr_array(X):
        assert np.array_equal(model.set_params(n_jobs=3).fit(same, y).predict_proba(same[:70]), expected)


@each_kind
def test_private_shares_learn(make, shape, bounds):
    X, y = make(4300)
    privacy = {"epsilon": 8.0, "delta": 1e-6}
    hints = {"expected_rows": 4000, "expected_parties": 2, "max_share_bytes": 150_000}
    plan = tf.make_plan(tf.WiSARDClassifier(**shape), bounds=bounds, classes=range(4), **privacy, **hints)
    fitted = {f"{own}": plan.estimator().fit(X[own], y[own]) for own in np.s_[:2000, 2000:4000]}
    shares = [own.share(party, ledger=False, **privacy) for party, own in fitted.items()]
    assert max(len(share.to_bytes()) for share in shares) <= 150_000
    assert plan.merge(shares).score(X[4000:], y[4000:]) > 0.65


def test_an_explanation_points_at_the_part_that_differs():
    rng = np.random.default_rng(0)
    X = rng.normal(0, 1, (400, 20, 20))
    y = np.arange(400) % 2
    X[y == 1, 2:6, 14:18] += 4
    X = X.reshape(400, -1)
    model = tf.WiSARDClassifier(image_shape=(20, 20)).fit(X, y)
    row, column = divmod(model.feature_importances_.argmax(), 20)
    assert row < 8 and column > 11
    parts = model.explain(X[:5]).sum(axis=1)
    assert np.allclose(parts[:, 1] - parts[:, 0], model.decision_function(X[:5]))


@pytest.mark.parametrize("shape", [{"image_shape": (9, 9)}, {"signal_shape": (3, 40)}, {"signal_shape": (80,)}])
def test_a_shape_that_does_not_fit_is_refused_by_name(shape):
    with pytest.raises(tf.InvalidValueError, match=next(iter(shape))):
        tf.AdditiveClassifier(**shape).fit(*waves())


@pytest.mark.parametrize("setting", ["image_shape=8x8", "signal_shape=8x8"])
@pytest.mark.parametrize("model", ["wisard", "additive"])
def test_the_command_line_keeps_a_tables_order_and_its_constant_columns(digits, tmp_path, monkeypatch, setting, model):
    monkeypatch.chdir(tmp_path)
    X, y = digits[0][:400], digits[1][:400]
    frame = pd.DataFrame(X.astype(int), columns=[f"pixel {i}" for i in range(64)]).assign(digit=y)
    frame.to_csv("all.csv", index=False)
    frame.iloc[:, ::-1].to_csv("reversed.csv", index=False)
    family = {"wisard": tf.WiSARDClassifier, "additive": tf.AdditiveClassifier}[model]
    expected = family(**{setting.split("=")[0]: (8, 8)}).fit(X, y).plan_.additive.terms

    ok("fit", "all.csv", "--label", "digit", "--model", model, "--set", setting, "-o", "fitted.tally")
    assert tf.load("fitted.tally").plan_.additive.terms.tuples == expected.tuples

    ok("survey", "all.csv", "--label", "digit", "--no-privacy", "-o", "a.survey")
    ok("plan", "a.survey", "--model", model, "--set", setting, "-o", "plan.json")
    ok("share", "plan.json", "reversed.csv", "--party", "a", "--no-privacy", "-o", "a.share")
    ok("merge", "plan.json", "a.share", "-o", "merged.tally")
    for name in "fitted.tally", "merged.tally":
        assert Path(name).exists()
        predicted = pd.read_csv(io.StringIO(ok("predict", name, "reversed.csv").out))
        assert np.mean(predicted.iloc[:, 0] == y) > 0.95
        assert tf.load(name).score(*digits[2:]) > 0.9
