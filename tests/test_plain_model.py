"""`PlainModel` beside the estimators. tests/test_small_install.py runs it without them."""

import numpy as np
import pytest

import tallyfly as tf

X = np.random.default_rng(0).normal(size=(400, 5))
y = np.where(X[:, 0] > 0, "up", "down")
BOUNDS = [-4] * 5, [4] * 5


def test_a_classifier_forgets_and_takes_settings_and_classes():
    plan = tf.make_plan(tf.WiSARDClassifier(), bounds=BOUNDS, classes=["down", "up"])
    answers = []
    for model in (tf.PlainModel(plan), plan.estimator()):
        model.partial_fit(X, y).forget(X[:50], y[:50]).set_params(class_prior=[0.2, 0.8])
        answers.append(model.predict_proba(X))
        wider = model.set_params(class_prior=None).with_classes(["side"]).partial_fit(X[:9] + 1, ["side"] * 9)
        answers.append(wider.to_bytes())
        assert wider.classes_.tolist() == ["down", "side", "up"] and len(model.classes_) == 2
    np.testing.assert_array_equal(answers[0], answers[2])
    assert answers[1] == answers[3]


@pytest.mark.parametrize("recovery", [0.0, 0.01])
def test_a_filter_calibrates_and_observes(recovery):
    plan = tf.make_plan(tf.FlyBloomFilter(recovery=recovery), bounds=BOUNDS)
    plain, estimator = (model.partial_fit(X[:300]) for model in (tf.PlainModel(plan), plan.estimator()))
    np.testing.assert_array_equal(plain.predict(X * 2), estimator.predict(X * 2))
    np.testing.assert_array_equal(plain.observe(X[300:]), estimator.observe(X[300:]))
    np.testing.assert_array_equal(plain.calibrate(X).predict(X), estimator.calibrate(X).predict(X))


def test_refusals():
    plan = tf.make_plan(tf.WiSARDClassifier(), bounds=BOUNDS, classes=["down", "up"])
    model = tf.PlainModel(plan)
    of_novelty = tf.make_plan(tf.FlyBloomFilter(), bounds=BOUNDS)
    merged = tf.PlainModel.merge(of_novelty, tf.PlainModel(of_novelty).partial_fit(X).share("a", None))
    for call, words in [
        (lambda: tf.PlainModel("plan.json"), "must come from make_plan or load"),
        (lambda: model.predict(X), "no rows yet"),
        (lambda: model.partial_fit(X), "requires y"),
        (lambda: model.partial_fit(X[:, :2], y), "features"),
        (lambda: model.set_params(n_rams=3), "not a parameter that this model can change"),
        (lambda: model.set_params(class_prior=[1.0]), "class_prior"),
        (lambda: model.observe(X), "is for a novelty filter"),
        (lambda: merged.predict_proba(X), "is for a classifier"),
        (lambda: merged.predict(X), "no threshold yet"),
        (lambda: tf.load(plan.to_bytes(), tf.PlainModel), "holds a Plan"),
    ]:
        with pytest.raises(tf.InvalidValueError, match=words):
            call()
    assert np.mean(model.partial_fit(X, y).predict(X) == y) > 0.9
