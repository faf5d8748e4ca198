"""The additive part's probabilities, its blend with the cells, and its explanations."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from birds import birds, labelled, ok, refused
from cases import labelled as awkward_tables
from hypothesis import given
from scipy.special import expit, log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import tallyfly as tf

pytestmark = pytest.mark.filterwarnings("ignore::tallyfly.TallyflyWarning")
close = np.testing.assert_allclose
FAMILIES = [tf.AdditiveClassifier, tf.WiSARDClassifier, tf.FlyNNClassifier]
every_family = pytest.mark.parametrize("family", FAMILIES)
SCHEMA = {
    "classes": [0, 1],
    "columns": {
        "weight": {"bounds": [30, 200], "typical": [50, 110]},
        "age": {"bounds": [18, 100], "typical": [25, 85]},
        "age_again": {"bounds": [18, 100], "typical": [25, 85]},
        "ward": {"categories": ["a", "b", "c"]},
        "smokes": {"kind": "boolean"},
        "shoe": {"bounds": [35, 48]},
    },
}


def patients(n, seed=0):
    """A rare outcome, with a column that repeats another, a curve that bends, and a column of noise."""
    rng = np.random.default_rng(seed)
    age = rng.normal(55, 14, n).clip(18, 100)
    weight = rng.normal(80, 14, n).clip(30, 200)
    ward = rng.choice(["a", "b", "c"], n, p=[0.6, 0.3, 0.1])
    smokes = rng.random(n) < 0.2
    odds = -4.2 + (age - 55) / 14 + ((weight - 80) / 25) ** 2 + 1.5 * (ward == "c") + smokes
    columns = [weight, age, age + rng.normal(0, 1, n), ward, smokes, rng.integers(35, 49, n)]
    return (
        pd.DataFrame(dict(zip(SCHEMA["columns"], columns, strict=True))),
        (rng.random(n) < expit(odds)).astype(int),
        odds,
    )


def fitted(family, way, X, y):
    if way == "fit":
        return family().fit(X, y)
    if way == "surveys":
        return tf.make_plan(family(), surveys=[tf.survey(X, y)]).estimator().fit(X, y)
    if way == "schema":
        return tf.make_plan(family(), schema=SCHEMA).estimator().fit(X, y)
    privacy = {"epsilon": 1, "delta": 1e-6}
    plan = tf.make_plan(family(), schema=SCHEMA, expected_rows=len(X), expected_parties=2, **privacy)
    return plan.merge(plan.estimator().fit(X[i::2], y[i::2]).share(f"p{i}", **privacy, ledger=False) for i in range(2))


@every_family
@pytest.mark.parametrize("way", ["fit", "surveys", "schema", "noise"])
def test_risks_are_calibrated(family, way):
    X, y, _ = patients(30_000)
    X_new, y_new, truth = patients(20_000, seed=1)
    odds = fitted(family, way, X, y).decision_function(X_new)
    slope = LogisticRegression(C=1e9).fit(odds[:, None], y_new).coef_[0, 0]
    is_noisy = way == "noise"
    assert expit(odds).mean() == pytest.approx(y.mean(), rel=1 / 3 if is_noisy else 0.1)
    assert 0.5 < slope < 2 if is_noisy else 0.75 < slope < 4 / 3
    assert roc_auc_score(y_new, odds) > roc_auc_score(y_new, truth) - (0.04 if is_noisy else 0.02)


@pytest.mark.parametrize("n_features", [10, 200])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_labels_that_are_noise_get_little_more_than_the_prevalence(n_features, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, n_features))
    model = tf.AdditiveClassifier().fit(X[:300], np.arange(300) % n_classes)
    assert model.predict_proba(X[300:]).max(axis=1).mean() < 1 / n_classes + 0.12


@pytest.mark.parametrize("family", FAMILIES[1:])
@pytest.mark.parametrize("from_bounds", [False, True])
def test_the_blend_follows_whichever_part_can_learn(family, from_bounds):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 8))

    def cells_weight(y):
        plan = tf.make_plan(family(), bounds=([-1] * 8, 1), classes=[False, True]) if from_bounds else None
        return family(plan=plan).fit(X, y).model_.blend.cells_weight

    assert cells_weight(X[:, 0] * X[:, 1] > 0) > 0.8
    assert cells_weight(rng.random(len(X)) < expit(X.sum(axis=1))) < 0.5


@pytest.mark.parametrize("high", [2e5, 1e7, 1e9])
def test_loose_bounds_cost_little(high):
    rng = np.random.default_rng(0)
    X = rng.lognormal(10.5, 0.5, (4000, 3)).clip(0, 2e5)
    y = X[:, 0] > X[:, 1]
    plan = tf.make_plan(tf.WiSARDClassifier(), bounds=([0] * 3, high), classes=[False, True])
    assert plan.estimator().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.9


def test_a_missing_value_is_average_until_rows_show_otherwise():
    X, y, _ = patients(5000)
    blank = X[:5].assign(age=np.nan, ward=None)
    close(fitted(tf.AdditiveClassifier, "schema", X, y).explain(blank)[:, [1, 3]], 0, atol=0.05)
    X.loc[(y == 1) & (X.index % 2 == 0), "age"] = np.nan
    assert (fitted(tf.AdditiveClassifier, "schema", X, y).explain(blank)[:, 1, 1] > 2).all()


@pytest.mark.parametrize("width", [20, 200, 2100])
def test_a_small_class_is_neither_lost_nor_a_thief(width):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(6, width)) * 3.5 / np.sqrt(width)
    y = np.repeat(np.arange(6), [300, 300, 300, 300, 25, 1])
    y_new = np.arange(1200) % 6
    model = tf.AdditiveClassifier(class_prior="uniform").fit(centres[y] + rng.normal(size=(len(y), width)), y)
    right = model.predict(centres[y_new] + rng.normal(size=(len(y_new), width))) == y_new
    large = right[y_new < 4].mean()
    assert large > 0.65 and right[y_new == 4].mean() > (0.8 * large if width < 1000 else 0.3)


@every_family
def test_a_prior_shifts_every_row_alike(family):
    X, y, _ = patients(2000)
    model = family().fit(X, y)
    usual = model.decision_function(X)
    close(model.set_params(class_prior="empirical").decision_function(X), usual)
    close(model.set_params(class_prior=[1, 3]).decision_function(X), usual + np.log(3 * (1 - y.mean()) / y.mean()))


@given(awkward_tables(rows=(12, 70)))
def test_any_table_gives_finite_probabilities(table):
    X, y = table
    plan = tf.make_plan(tf.AdditiveClassifier(), bounds=([-1] * X.shape[1], 1), classes=range(19))
    models = [plan.estimator().fit(X, y), plan.estimator().fit(X[:2], y[:2])]
    if len(set(y)) in (2, 3) and np.nanmax(np.fmax.reduce(X) > np.fmin.reduce(X)):
        models.append(tf.AdditiveClassifier().fit(X, y))
    for model in models:
        close(tf.load(model.to_bytes()).predict_proba(X).sum(axis=1), 1)
        assert set(model.predict(X)) <= set(y)


@pytest.mark.parametrize("width", [1, 4, 100, 2100])
@pytest.mark.parametrize("n_classes", [1, 2, 5])
@pytest.mark.parametrize("epsilon", [1e-3, 1, 1e4])
def test_any_noise_gives_finite_probabilities(width, n_classes, epsilon):
    X = np.random.default_rng(0).random((20, width))
    plan = tf.make_plan(tf.AdditiveClassifier(), bounds=([0] * width, 1), classes=range(n_classes), epsilon=epsilon)
    share = plan.estimator().fit(X, np.arange(20) % min(n_classes, 3)).share("a", epsilon, ledger=False)
    close(plan.merge([share]).predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("params", "has_moments"),
    [
        ({}, True),
        ({"tuple_size": 6, "n_rams": 8}, True),
        ({"additive": False}, False),
        ({"bleach": "rising"}, False),
        ({"decay": 0.5}, False),
        ({"readout": "bayes"}, False),
        ({"memory": "dict"}, False),
        ({"mapping": [[0, 1], [2, 3]]}, False),
        ({"bleach": 2, "additive": True}, True),
    ],
)
def test_auto_leaves_the_published_rules_alone(params, has_moments, digits):
    model = tf.WiSARDClassifier(**params).fit(*digits[:2])
    assert (model.plan_.additive is not None) == hasattr(model, "feature_importances_") == has_moments
    assert hasattr(model.plan_.merge([model.share("a", None)]), "feature_importances_") == has_moments


def test_a_stream_has_moments_only_if_it_asks(digits):
    assert tf.FlyNNClassifier(64).partial_fit(*digits[:2]).plan_.additive is None
    assert tf.FlyNNClassifier(64, additive=True).partial_fit(*digits[:2]).plan_.additive


def test_a_blended_model_can_turn_to_its_cells(digits):
    X, y, X_test, _ = digits
    blended = tf.WiSARDClassifier().fit(X, y)
    cells = tf.WiSARDClassifier(additive=False).fit(X, y)
    close(blended.responses(X_test), cells.responses(X_test))
    close(blended.set_params(additive=False).predict_proba(X_test), cells.predict_proba(X_test))
    blended.set_params(additive="auto", bleach=2)
    close(blended.predict_proba(X_test), cells.set_params(bleach=2).predict_proba(X_test))


def test_what_cannot_be_done_is_refused_with_its_cause(digits):
    X, y = digits[:2]
    cells_alone = tf.make_plan(tf.WiSARDClassifier(n_rams=4, additive=False), X, y)
    additive = tf.AdditiveClassifier().fit(X, y)
    for call, cause in [
        (lambda: cells_alone.estimator(additive=True).fit(X, y), "has cells alone"),
        (lambda: additive.plan_.estimator(image_shape=(8, 8)).fit(X, y), "conflicts with the plan"),
        (lambda: tf.AdditiveClassifier(image_shape=(8, 8), signal_shape=(8, 8)).fit(X, y), "not both"),
        (lambda: tf.WiSARDClassifier(signal_shape=(8, 8), additive=False).fit(X, y), "only the additive part"),
        (lambda: additive.novelty(X), "has none"),
        (lambda: tf.refine(additive, [(X, y)]), "has none"),
    ]:
        with pytest.raises(tf.TallyflyError, match=cause):
            call()


@pytest.mark.parametrize(
    "model",
    [
        *(family() for family in FAMILIES),
        tf.WiSARDClassifier(image_shape=(8, 8)),
        tf.AdditiveClassifier(signal_shape=(2, 32)),
        tf.WiSARDClassifier(additive=False),
        tf.WiSARDClassifier(n_rams=8, refine_rounds=2),
    ],
)
@pytest.mark.parametrize("n_classes", [2, 10])
def test_an_explanation_sums_to_the_scores(model, n_classes, digits):
    X, y, X_test, _ = digits
    model.fit(X, y % n_classes)
    parts = model.explain(X_test[:50])
    assert parts.shape == (50, 64 + 2, n_classes)
    totals = parts.sum(axis=1)
    close(totals[:, 1] if n_classes == 2 else totals, model.decision_function(X_test[:50]), atol=1e-8)
    close(log_softmax(totals, axis=1), model.predict_log_proba(X_test[:50]), atol=1e-8)


@every_family
def test_explanations_speak_of_the_tables_own_columns(family):
    X, y, _ = patients(20_000)
    X = X.drop(columns="age_again")
    model = family().fit(X, y)
    importances = pd.Series(model.feature_importances_, X.columns)
    assert importances.idxmax() == "age" and importances.idxmin() == "shoe" and importances.sum() == pytest.approx(1)
    effects = pd.DataFrame(model.explain(X)[:, :-2, 1], columns=X.columns)
    close(effects.mean(), 0, atol=1e-8)
    assert effects.ward.nunique() == 3 and effects.ward.groupby(X.ward).mean().idxmax() == "c"
    assert effects.age.corr(X.age) > 0.8 and effects.weight.corr((X.weight - 80) ** 2) > 0.8
    weight = model.model_.curves()[0]
    close(np.interp(X.weight, weight.knots, weight.effects[:-1, 1]), effects.weight, atol=0.1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_commands_explain_and_draw(n_classes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = birds(300)
    frame = frame[frame.species.isin(frame.species.unique()[:n_classes])]
    frame.to_csv("all.csv", index=False)
    ok("fit", "all.csv", "--label", "species", "--model", "additive", "-o", "m.tally")
    written = pd.read_csv(io.StringIO(ok("predict", "m.tally", "all.csv", "--proba", "--explain").out))
    names = list(labelled(frame)[0].columns)
    effects = written[[*(f"effect_{name}" for name in names), "cells_effect", "baseline"]]
    log_chances = np.log(written.filter(regex="^p_").to_numpy())
    compared = log_chances if n_classes == 2 else np.sort(log_chances)[:, 1:]
    close(effects.sum(axis=1), compared[:, 1] - compared[:, 0], atol=1e-3)

    assert "Columns that matter most" in ok("inspect", "m.tally", "--curves", "curves.svg").out
    assert all(name in (tmp_path / "curves.svg").read_text("utf-8") for name in names)
    assert list(json.loads(ok("inspect", "m.tally", "--json").out)["importances"]) == names
    ok("fit", "all.csv", "--label", "species", "--set", "additive=false", "-o", "cells.tally")
    assert "cells alone" in refused("inspect", "cells.tally", "--curves", "curves.png")


def test_many_noisy_classes_are_told_apart_with_fitting_confidence():
    rng = np.random.default_rng(0)
    mixing = np.eye(12) + 0.3 * rng.normal(size=(12, 12))
    y = rng.integers(20, size=12_000)
    X = rng.normal(size=(20, 12))[y] + rng.normal(size=(len(y), 12)) @ mixing
    known = {"bounds": ([-6] * 12, [6] * 12), "classes": range(20), "expected_rows": 10_000}
    plan = tf.make_plan(tf.WiSARDClassifier(), epsilon=1.0, delta=1e-6, **known)
    model = tf.federate(plan, {"north": (X[:10_000], y[:10_000])}, 1.0, 1e-6)
    accuracy = model.score(X[10_000:], y[10_000:])
    assert accuracy > 0.55 and abs(model.predict_proba(X[10_000:]).max(axis=1).mean() - accuracy) < 0.2
