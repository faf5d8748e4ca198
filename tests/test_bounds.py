"""A party refuses a column that is largely outside the plan's bounds, and `predict` tells of a row far outside."""

import warnings

import numpy as np
import pytest
from birds import ok, refused, run
from federation import PRIVATE, Federation
from test_audit import SCHEMA, patients, plan_of

import tallyfly as tf

X, y = patients(3000, 0)
NUMBERS = X.drop(columns="smokes")


def shared(plan, rows, labels=y, **options):
    return plan.estimator().fit(rows, labels).share("north", None, **options)


@pytest.mark.parametrize(("column", "value"), [("pulse", 0), ("pressure", 999)])
@pytest.mark.parametrize("source", ["schema", "sample", "surveys", "bounds"])
def test_a_column_of_codes_is_refused_unless_allowed(source, column, value):
    basis = {
        "schema": {"schema": SCHEMA},
        "sample": {"X": X, "y": y},
        "surveys": {"surveys": [tf.survey(X, y)]},
        "bounds": {"bounds": (NUMBERS.min(), NUMBERS.max()), "classes": [0, 1]},
    }
    plan = tf.make_plan(tf.AdditiveClassifier(), **basis[source])
    coded = X.assign(**{column: X[column].where(np.arange(len(X)) % 3 == 0, value)})
    with pytest.raises(tf.TallyflyError, match=f"6[5-8]% of the values in column '{column}'.*allow_outside="):
        shared(plan, coded, allow_outside="age")
    assert shared(plan, coded, allow_outside=[column.upper()]).parties == ("north",)
    assert shared(plan, X.assign(**{column: X[column].where(np.arange(len(X)) % 3 > 0, value)}))
    with pytest.raises(tf.TallyflyError, match="has no column 'height'"):
        shared(plan, X, allow_outside="height")


def test_arrays_in_another_order_are_refused():
    rows = X.to_numpy(float)
    with pytest.raises(tf.TallyflyError, match="column 'age'"):
        shared(plan_of(), rows[:, [0, 2, 1, 3, 4]])
    plan = tf.make_plan(tf.WiSARDClassifier(), bounds=([0] * 5, [400, 110, 300, 250, 1]), classes=[0, 1])
    with pytest.raises(tf.TallyflyError, match="allow_outside=1`"):
        shared(tf.load(plan.to_bytes()), rows[:, [0, 2, 1, 3, 4]])
    assert shared(plan, rows[:, [0, 2, 1, 3, 4]], allow_outside=1)


def test_a_site_somewhat_beyond_a_samples_range_passes():
    plan = tf.make_plan(tf.AdditiveClassifier(), X[X.age < 50], y[X.age < 50])
    assert shared(plan, X[X.age > 65], y[X.age > 65])


@pytest.mark.filterwarnings("error::tallyfly.TallyflyWarning")
def test_zero_is_not_far_from_a_count_that_was_seen_from_one():
    counts = np.random.default_rng(0).integers(1, 16, (300, 2))
    model = tf.AdditiveClassifier().fit(counts, counts[:, 0] > 8)
    assert model.predict([[0, 3]]).tolist() == [False]


def test_a_value_at_a_bound_is_inside_in_float32():
    plan = tf.make_plan(tf.AdditiveClassifier(), bounds=([0, 0], [0.1, 1]), classes=[0, 1])
    assert shared(plan, np.full((len(y), 2), 0.1, np.float32))


def test_the_verdict_follows_the_rows_through_batches_files_and_forgetting():
    model = plan_of().estimator().fit(X[:100], y[:100])
    wrong = X[100:400].assign(pressure=999)
    for start in range(0, 300, 3):
        model.partial_fit(wrong[start : start + 3], y[start : start + 3])
    model = tf.load(model.to_bytes())
    with pytest.raises(tf.TallyflyError, match="75% of the values in column 'pressure'"):
        model.share("north", None)
    model = tf.load(model.forget(wrong, y[:300]).to_bytes())
    assert model.partial_fit(wrong[:9], y[:9]).share("north", None)


def test_a_refusal_spends_nothing():
    plan = plan_of(epsilon=1.0, expected_rows=3000)
    with pytest.raises(tf.TallyflyError, match="outside"):
        plan.estimator().fit(X.assign(pulse=0), y).share("north", 1.0)
    assert tf.Ledger().spent("north") == (0, 0)


def test_predict_tells_of_a_far_row_but_a_novelty_filter_does_not():
    odd = X.assign(age=np.where(np.arange(len(X)) == 2000, 630, X.age))
    for model in (plan_of().estimator().fit(X, y), tf.WiSARDClassifier().fit(X, y)):
        with pytest.warns(tf.TallyflyWarning, match="column 'age' has the value 630, far outside"):
            model.predict_proba(odd)
        with warnings.catch_warnings(action="error"):
            model.predict(X.assign(age=115))
    with warnings.catch_warnings(action="error"):
        assert tf.FlyBloomFilter().fit(X).predict(odd).shape == (len(X),)


def test_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan_of().save("plan.json")
    X.assign(age=630, ill=y).to_csv("north.csv", index=False)
    share = ["share", "plan.json", "north.csv", "--party", "north", "--no-privacy", "-o", "north.share"]
    assert "--allow-outside age" in refused(*share) and not (tmp_path / "north.share").exists()
    assert "--allow-outside age" in run(*share, "--check").err
    ok(*share, "--allow-outside", "age")
    ok("merge", "plan.json", "north.share", "-o", "model.tally")
    assert "'age' has the value 630" in ok("predict", "model.tally", "north.csv").err


def test_only_a_clear_node_refuses(tmp_path):
    fed = Federation(tmp_path)
    fed.frames["a"].assign(mass_g=1e6).to_csv(tmp_path / "a.csv", index=False)
    assert "refused" in fed.ask("a") and "'mass_g'" in fed.said[-1]
    fed.node("a", no_privacy=True, allow_outside=["mass_g"])
    assert "share" in fed.ask("a")
    fed.node("a", **PRIVATE, allow_noisy=True)
    assert "share" in fed.ask("a")


def test_rows_that_a_filter_observed_are_judged_like_those_it_fitted():
    model = tf.make_plan(tf.FlyBloomFilter(64), bounds=([0, 0], [1, 1])).estimator()
    model.observe(np.random.default_rng(0).random((50, 2)) + np.array([0, 100]))
    with pytest.raises(tf.TallyflyError, match="allow_outside=1`"):
        model.share("north", None)
