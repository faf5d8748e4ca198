"""A calibrated model's probabilities are true, and every way to predict uses them and its threshold."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from birds import ok, refused
from patients import SCHEMA, labelled, patients

import tallyfly as tf

pytestmark = pytest.mark.filterwarnings("ignore:epsilon covers only")
ELSEWHERE = {"strength": 0.5, "shift": -1.0}
HELD_OUT = labelled(patients(8000, 1, **ELSEWHERE))
FRESH = labelled(patients(20_000, 2, **ELSEWHERE))


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted = tf.make_plan(tf.WiSARDClassifier(), schema=SCHEMA).estimator().fit(*labelled(patients(3000, 0)))
    fitted.save("m.tally")
    return fitted


@pytest.mark.parametrize("epsilon", [None, 2.0])
@pytest.mark.parametrize("positive", ["ill", "well"])
def test_score_files_correct_the_probabilities_and_set_the_threshold(model, epsilon, positive):
    file = model.score_file(*HELD_OUT, "a", epsilon)
    better = tf.load(tf.calibrate(model, [file], sensitivity=0.9, positive=positive).to_bytes())
    before, after = (each.evaluate(*FRESH, positive=positive) for each in (model, better))
    assert before["calibration_slope"] < 0.65
    assert after["calibration_slope"] == pytest.approx(1, abs=0.15)
    assert after["observed_over_expected"] == pytest.approx(1, abs=0.06)
    assert after["sensitivity"] == pytest.approx(0.9, abs=0.04)
    assert after["roc_auc"] == pytest.approx(before["roc_auc"])
    risks = better.predict_proba(FRESH[0])[:, ["ill", "well"].index(positive)]
    assert np.array_equal(better.predict(FRESH[0]) == positive, risks > better.threshold_)
    assert better.score(*FRESH) == after["accuracy"]
    np.testing.assert_allclose(
        better.explain(FRESH[0]).sum(axis=1)[:, 1], better.decision_function(FRESH[0]), atol=1e-4
    )
    pooled = tf.pool_scores(better, [file])
    assert pooled["scored_before_calibration"] and pooled["sensitivity"] == pytest.approx(0.91, abs=0.02)
    again = tf.calibrate(better, [file], sensitivity=0.9)
    assert again.to_bytes() == better.to_bytes()


def test_a_second_correction_builds_on_the_first(model):
    once = tf.calibrate(model, X=HELD_OUT[0], y=HELD_OUT[1])
    twice = tf.calibrate(once, [once.score_file(*HELD_OUT, "a", None)])
    np.testing.assert_allclose(twice.predict_proba(FRESH[0]), once.predict_proba(FRESH[0]), atol=0.005)


def test_many_classes_get_a_temperature():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 4))
    model = tf.AdditiveClassifier().fit(X[:2000], (3 * X + rng.gumbel(size=X.shape))[:2000].argmax(axis=1))
    X, y = X[2000:], (X + rng.gumbel(size=X.shape))[2000:].argmax(axis=1)
    better = tf.calibrate(model, model.score_file(X[::2], y[::2], "a", None))
    after = better.evaluate(X[1::2], y[1::2])
    assert after["calibration_slope"] == pytest.approx(1, abs=0.15)
    assert after["log_loss"] < 0.85 * model.evaluate(X[1::2], y[1::2])["log_loss"]
    assert np.array_equal(better.predict(X), model.predict(X))
    with pytest.raises(tf.InvalidValueError, match="two classes"):
        tf.calibrate(model, threshold=0.3)


@pytest.mark.filterwarnings("ignore:.*scored with no")
def test_it_is_private_only_if_the_score_files_were():
    plan = tf.make_plan(tf.AdditiveClassifier(), schema=SCHEMA, epsilon=5.0, expected_rows=3000, expected_parties=1)
    model = plan.merge([plan.estimator().fit(*labelled(patients(3000, 0))).share("a", 5.0)])
    private = model.score_file(*HELD_OUT, "b", 1.0)
    exact = model.score_file(*FRESH, "c", None)
    spoiled = tf.load(tf.calibrate(model, [private, exact]).to_bytes())
    assert tf.load(tf.calibrate(model, [private]).to_bytes()).is_private_
    assert tf.calibrate(model, threshold=0.2).is_private_
    assert not spoiled.is_private_
    assert not tf.calibrate(spoiled, threshold=0.2).is_private_
    assert not tf.calibrate(spoiled, [spoiled.score_file(*HELD_OUT, "d", 1.0)]).is_private_
    assert not tf.calibrate(model, X=FRESH[0], y=FRESH[1]).is_private_


def test_a_correction_never_outlives_its_model(model):
    saved = model.to_bytes()
    better = tf.calibrate(model, X=HELD_OUT[0], y=HELD_OUT[1], threshold=0.2)
    with pytest.raises(tf.InvalidValueError, match="other settings"):
        tf.load(better.to_bytes()).set_params(readout="bayes").predict(FRESH[0])
    with pytest.warns(tf.TallyflyWarning, match="calibration and threshold were dropped"):
        refined = tf.refine(better, [labelled(patients(3000, 0))], 2)
    with pytest.warns(tf.TallyflyWarning, match="calibration and threshold were dropped"):
        better.partial_fit(*HELD_OUT)
    assert better.threshold_ == refined.threshold_ == 0.5
    assert model.to_bytes() == saved


def test_rows_that_support_no_correction_are_refused(model):
    X, y = HELD_OUT
    with pytest.raises(tf.InvalidValueError, match="too few rows"):
        tf.calibrate(model, X=X[:6], y=y[:6])
    with pytest.raises(tf.InvalidValueError, match="do not rise"):
        tf.calibrate(model, X=X, y=np.where(y == "ill", "well", "ill"))


def test_the_command(model):
    patients(2000, 1, **ELSEWHERE).to_csv("t.csv", index=False)
    ok("score", "m.tally", "t.csv", "--party", "a", "--no-privacy", "-o", "a.score")
    wish = "--sensitivity", 0.8, "--positive", "ill"
    assert "predicts ill above" in ok("calibrate", "m.tally", "a.score", *wish, "-o", "files.tally").err
    ok("calibrate", "m.tally", "t.csv", *wish, "-o", "table.tally")
    for path in ("files.tally", "table.tally"):
        assert 0.8 <= json.loads(ok("score", path, "t.csv", "--json").out)["sensitivity"] < 0.805
    ok("calibrate", "files.tally", "--threshold", 0.25, "-o", "set.tally")
    written = pd.read_csv(io.StringIO(ok("predict", "set.tally", "t.csv", "--proba").out))
    assert ((written["prediction"] == "ill") == (written["p_ill"] > 0.25)).all()
    assert "above a probability of 0.25" in ok("inspect", "set.tally").out
    assert "give one of" in refused("calibrate", "m.tally", "a.score", *wish, "--threshold", 0.2, "-o", "x.tally")
    assert "needs score files" in refused("calibrate", "m.tally", *wish, "-o", "x.tally")
    assert "another model" in refused("calibrate", "m.tally", "-o", "x.tally", *score_of("set.tally"))


def score_of(model_file):
    ok("score", model_file, "t.csv", "--party", "a", "--no-privacy", "-o", "other.score")
    return ["other.score"]
