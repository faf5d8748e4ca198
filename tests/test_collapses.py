"""Cases in which a model could silently learn nothing, for both families and every way of making a plan."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestCentroid

import tallyfly as tf
from tallyfly.model.classifier import Classifier
from tallyfly.rows.column import in_feature_order
from tallyfly.sums.noisy_tally import NoisyTally
from tallyfly.sums.privacy import Noise

SOURCES = ["sample", "surveys", "bounds", "schema"]
sources = pytest.mark.parametrize("source", SOURCES)
families = pytest.mark.parametrize("kind", [tf.WiSARDClassifier, tf.FlyNNClassifier])
with_and_without_moments = pytest.mark.parametrize("additive", ["auto", False])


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


def recall(model, X, y, label):
    return np.mean(model.predict(X[y == label]) == label)


def blobs(n_rows, n_features, n_classes, spread=1.0):
    rng = np.random.default_rng(0)
    y = rng.integers(0, n_classes, n_rows)
    return rng.standard_normal((n_classes, n_features))[y] + spread * rng.standard_normal((n_rows, n_features)), y


@families
@with_and_without_moments
@pytest.mark.parametrize("source", [*SOURCES, "a sample without it"])
def test_a_rare_class_is_found_under_a_uniform_prior(kind, additive, source):
    X, y = blobs(4000, 30, 8, spread=2.5)
    kept = np.append(np.flatnonzero(y[:2500] > 0), np.flatnonzero(y == 0)[:20])
    seen = kept if source in SOURCES else kept[:-20]
    plan = plan_from(
        source if source in SOURCES else "sample", kind(additive=additive), X[seen], y[seen], classes=range(8)
    )
    model = plan.estimator().fit(X[kept], y[kept])
    priors = [None, [0.3, *[1] * 7], "uniform", [3, *[1] * 7]]
    recalls = [recall(model.set_params(class_prior=prior), X[2500:], y[2500:], 0) for prior in priors]
    assert recalls == sorted(recalls) and recalls[2] > (0.4 if additive else 0.15)
    assert model.set_params(class_prior="uniform").score(X[2500:], y[2500:]) > 0.55


@families
@with_and_without_moments
def test_private_parties_find_a_class_of_a_tenth(kind, additive):
    rng = np.random.default_rng(0)
    y = rng.random(24_000) < 0.1
    X = rng.standard_normal((24_000, 6)) + 1.2 * y[:, None]
    privacy = {"epsilon": 1.0, "delta": 1e-6}
    sizes = {"expected_rows": 20_000, "expected_parties": 5, "max_share_bytes": 12_000}  # few counts, for quick noise
    plan = plan_from("bounds", kind(additive=additive), X, y, **privacy, **sizes)
    parties = [plan.estimator().fit(X[i:20_000:5], y[i:20_000:5]) for i in range(5)]
    merged = plan.merge([party.share(str(i), **privacy, ledger=False) for i, party in enumerate(parties)])
    clear = plan.estimator().fit(X[:20_000], y[:20_000])
    assert recall(merged, X[20_000:], y[20_000:], True) > 0.4 * recall(clear, X[20_000:], y[20_000:], True) > 0.15
    assert 0.04 < merged.predict_proba(X[20_000:])[:, 1].mean() < 0.2


@families
@pytest.mark.parametrize("noise", [Noise(1800.0), Noise(1800.0, 1800.0, 30.0)], ids=["Gaussian", "Laplace"])
def test_noise_leaves_the_cells_evidence_level_between_unequal_classes(kind, noise):
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 6))
    y = rng.random(20_000) < 0.1  # nothing tells the classes apart
    plan = plan_from("bounds", kind(additive=False), X, y, epsilon=1.0, delta=1e-6, expected_rows=20_000)
    tally = NoisyTally(plan.layout, noise)
    draw, scale = (rng.laplace, noise.widest_laplace) if noise.widest_laplace else (rng.normal, noise.deviation)
    tally.table[:] = plan.estimator().fit(X, y).tally_.table + np.rint(draw(0, scale, tally.table.shape))
    scores = Classifier(plan, plan.model_settings, tally).decisions(X[:2000])
    assert np.mean(scores[~y[:2000]]) == pytest.approx(np.log(1 / 9), abs=0.8)


@families
def test_the_default_prior_is_the_empirical_one(kind):
    X, y = blobs(600, 5, 6)
    model = kind(additive=False).fit(X, np.minimum(y, 2))
    usual = model.predict_proba(X)
    np.testing.assert_allclose(model.set_params(class_prior="empirical").predict_proba(X), usual, atol=1e-9)


def test_an_older_plans_negative_prior_weight_does_not_undo_a_prior():
    X, y = blobs(600, 5, 6, spread=2)
    y = np.minimum(y, 1)
    plan = tf.make_plan(tf.FlyNNClassifier(additive=False), X, y)
    older = tuple(replace(readout, levelled=False, prior_weight=-2.0) for readout in plan.readouts)
    model = replace(plan, readouts=older).estimator().fit(X, y)
    assert 0 < recall(model, X, y, 0) <= recall(model.set_params(class_prior="uniform"), X, y, 0)


@families
@with_and_without_moments
@sources
def test_one_row_of_a_new_class_changes_little(kind, additive, source):
    X, y = blobs(2600, 8, 20)
    model = plan_from(source, kind(additive=additive), X[:2000], y[:2000], classes=range(21)).estimator()
    before = model.fit(X[:2000], y[:2000]).predict_proba(X[2000:])
    after = model.partial_fit(X[:1], [20]).predict_proba(X[2000:])
    assert np.abs(after - before).sum(axis=1).mean() < 0.03


def test_one_row_of_a_new_class_does_not_swap_an_older_plans_readout():
    X, y = blobs(1000, 8, 5)
    plan = tf.make_plan(tf.FlyNNClassifier(additive=False), X, classes=range(6))
    decay = replace(plan.readouts[0], levelled=False, prior_weight=0.0, most_imbalance=2.0)
    model = replace(plan, readouts=(decay, *plan.readouts[1:])).estimator().fit(X, y)
    before = model.responses(X)[:, :5]
    np.testing.assert_array_equal(model.partial_fit(X[:1], [5]).responses(X)[:, :5], before)


@families
def test_a_small_samples_readout_fades_as_rows_come(kind):
    X, y = blobs(1300, 8, 5, spread=1.5)
    plan = tf.make_plan(kind(additive=False), X[:100], y[:100])
    model = plan.estimator().fit(X[:480], y[:480])
    steps = [model.partial_fit(X[i : i + 10], y[i : i + 10]).predict_proba(X[1100:]) for i in range(480, 1030, 10)]
    changes = np.abs(np.diff(steps, axis=0)).mean(axis=(1, 2))
    assert plan.readouts[0].most_rows == 500 and changes.max() < 2.5 * np.median(changes)


@families
@sources
def test_many_overlapping_classes_of_few_rows(kind, source):
    X, y = blobs(7000, 20, 300, spread=1.5)
    peer = NearestCentroid().fit(X[:6000], y[:6000]).score(X[6000:], y[6000:])
    model = plan_from(source, kind(), X[:6000], y[:6000]).estimator().fit(X[:6000], y[:6000])
    assert model.score(X[6000:], y[6000:]) > 0.8 * peer


@families
def test_many_classes_do_not_flatten_the_cells_scores(kind):
    X, y = blobs(7000, 20, 300, spread=2)
    model = kind(additive=False).fit(X[:6000], y[:6000])
    most_votes = np.mean(model.responses(X[6000:]).argmax(axis=1) == y[6000:])
    assert model.plan_.readouts[0].prior_weight > 0 and model.score(X[6000:], y[6000:]) > 0.9 * most_votes


@families
@with_and_without_moments
def test_surveys_tell_noise_columns_from_the_rest(kind, additive):
    X, y = blobs(2400, 6, 24, spread=0.5)
    X = np.hstack([X, np.random.default_rng(1).standard_normal((2400, 40))])
    y %= 3
    pooled = accuracy("sample", kind(additive=additive), X, y)
    assert accuracy("surveys", kind(additive=additive), X, y) > max(pooled - 0.04, 0.75)


@families
def test_surveys_leave_room_for_columns_that_matter_only_together(kind):
    X = np.random.default_rng(0).standard_normal((4000, 6))
    assert accuracy("surveys", kind(additive=False), X, 2 * (X[:, 0] * X[:, 1] > 0) + (X[:, 2] > 0)) > 0.8


@families
@pytest.mark.parametrize("source", ["bounds", "schema"])
@pytest.mark.parametrize("case", ["incomes", "unit vectors"])
def test_loose_bounds_cost_little(kind, source, case):
    if case == "incomes":
        X = np.random.default_rng(0).lognormal(10.5, 0.6, (3000, 4))
        y = X[:, 0] + X[:, 1] > 60_000 + X[:, 3] / 2
        X = X[:, :3]
        bounds = 0, 1e7
    else:
        X, y = blobs(3000, 128, 10, spread=4)
        X /= np.linalg.norm(X, axis=1, keepdims=True)
        bounds = -1, 1
    assert accuracy(source, kind(), X, y, bounds) > accuracy("sample", kind(), X, y) - 0.05


@with_and_without_moments
@pytest.mark.parametrize("low", [-1, 0])
def test_fly_from_bounds_has_no_cliff_in_the_number_of_columns(additive, low):
    scores = []
    for n_columns in range(39, 44):
        X = np.random.default_rng(0).uniform(low, 1, (3000, n_columns))
        y = X.mean(axis=1) > (low + 1) / 2
        scores.append(accuracy("bounds", tf.FlyNNClassifier(additive=additive), X, y, (low, 1)))
    assert min(scores) > 0.82


def counts_and_temperature(n_counts, n_rows=800):
    rng = np.random.default_rng(0)
    return np.column_stack([rng.uniform(150_000, 400_000, (n_rows, n_counts)), rng.uniform(36, 40, n_rows)])


@sources
@pytest.mark.parametrize("n_counts", [1, 2, 5])
@with_and_without_moments
def test_fly_reads_a_column_in_small_units(source, n_counts, additive):
    X = counts_and_temperature(n_counts)
    assert accuracy(source, tf.FlyNNClassifier(additive=additive), X, X[:, -1] > 38) > 0.9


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
@with_and_without_moments
def test_fly_withstands_a_few_far_values_in_every_column(source, additive):
    X, y = blobs(4000, 12, 8)
    spoilt = np.where(np.random.default_rng(1).random(X.shape) < 0.002, 9999, X)
    model = tf.FlyNNClassifier(additive=additive)
    assert accuracy(source, model, spoilt, y) > accuracy(source, model, X, y) - 0.03


@with_and_without_moments
@sources
def test_a_missing_value_that_was_never_seen_is_about_average(additive, source):
    X = np.random.default_rng(0).uniform(60, 180, (1500, 4))
    y = np.searchsorted([90, 150], X[:, 0])
    model = plan_from(source, tf.WiSARDClassifier(additive=additive), X, y).estimator().fit(X, y)
    X[:, 0] = np.nan
    assert np.mean(model.predict(X) == 1) > 0.95


@with_and_without_moments
@sources
def test_a_missing_value_that_was_seen_is_its_own(additive, source):
    X = np.random.default_rng(0).uniform(60, 180, (3000, 4))
    y = np.where(np.arange(3000) % 4, np.searchsorted([90, 150], X[:, 0]), 3)
    X[y == 3, 0] = np.nan
    assert accuracy(source, tf.WiSARDClassifier(additive=additive), X, y) > 0.93


def small_private_plan(source, n_numbers, **params):
    X = pd.DataFrame(np.random.default_rng(0).random((300, n_numbers))).add_prefix("x")
    columns = {name: {"bounds": [0, 1]} for name in X} | {"region": {"categories": [f"r{i}" for i in range(30)]}}
    given = {
        "schema": {"schema": {"columns": columns}},
        "sample": {
            "X": X.assign(region=[f"r{i % 30}" for i in range(300)]),
            "y": X["x0"].to_numpy() > 0.5,
            "public": True,
        },
    }[source]
    return tf.make_plan(tf.WiSARDClassifier(**params), **given, classes=[False, True], epsilon=1.0, expected_rows=1000)


@pytest.mark.parametrize("source", ["schema", "sample"])
@pytest.mark.parametrize("seed", range(3))
def test_a_small_private_plan_reads_every_column(source, seed):
    plan = small_private_plan(source, 40, additive=False, random_state=seed)
    columns = np.repeat(np.arange(41), [column.n_features for column in in_feature_order(plan.columns)])
    assert plan.circuit.bits.size < 80
    assert set(columns[plan.circuit.bits.ravel() // plan.encoder.resolution]) == set(range(41))


def test_a_private_plan_too_small_for_every_column_names_those_that_it_drops():
    with pytest.warns(tf.TallyflyWarning, match="never reads 'x"):
        small_private_plan("schema", 60, tuple_size=4, n_rams=8, additive=False)
    terms = small_private_plan("schema", 60, tuple_size=4, n_rams=8).additive.terms
    assert terms.n_features == 90


@families
@sources
@pytest.mark.parametrize("wobble", [0.0, 0.1])
def test_repeated_visits_leave_new_patients_risks_true(kind, source, wobble):
    rng = np.random.default_rng(0)
    patients = rng.standard_normal((3000, 12))
    outcomes = (patients[:, 0] - patients[:, 1] + rng.logistic(size=3000) > 1.5).astype(int)
    visits = np.repeat(patients[:1000], 5, axis=0) + wobble * rng.standard_normal((5000, 12))
    labels = np.repeat(outcomes[:1000], 5)
    model = plan_from(source, kind(), visits, labels).estimator().fit(visits, labels)
    risks = model.predict_proba(patients[1000:])[:, 1]
    truth = outcomes[1000:]
    assert abs(risks.mean() - truth.mean()) < 0.06
    assert np.mean((risks - truth) ** 2) < 0.9 * truth.var()
