from dataclasses import replace

import naive
import numpy as np
import pytest
import scipy.sparse
from cases import VALUES, branched_encoders, counts_of, flies, matrices, seeds
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf
from tallyfly.devices import Cpu
from tallyfly.encoders.fly import FlyCircuit, FlyEncoder
from tallyfly.model.novelty_filter import NoveltyFilter
from tallyfly.rows.arrays import array_rows


def winners(hasher, X):
    return hasher.transform(X).indices.reshape(len(X), -1)


@given(matrices(), st.integers(1, 700), st.booleans(), seeds, st.data())
def test_flyhash_equals_float32_sums(X, n_cells, signed, seed, data):
    k = data.draw(st.integers(1, n_cells) | st.integers(1, min(n_cells, 8)))
    hasher = tf.FlyHash(n_cells, k, data.draw(st.integers(1, X.shape[1])), signed=signed, random_state=seed).fit(X)
    np.testing.assert_array_equal(winners(hasher, X), naive.fly_cells(hasher.circuit_, X))


@pytest.mark.parametrize("values", ["normal", "ties", "constant rows"])
@pytest.mark.parametrize(
    "shape",
    [(400, 500, 300, 9), (9000, 64, 5, 3), (12, 70_001, 3, 7), (12, 40_000, 3, 16_383), (12, 40_000, 3, 33_000)],
)
def test_flyhash_beyond_16_bits(shape, values):
    X = VALUES[values](np.random.default_rng(0), (3, shape[0]))
    hasher = tf.FlyHash(n_cells=shape[1], fan_in=shape[2], n_active=shape[3], signed=True).fit(X)
    np.testing.assert_array_equal(winners(hasher, X), naive.fly_cells(hasher.circuit_, X))


@pytest.mark.parametrize("signed", [False, True])
def test_the_code_is_the_winners_of_the_components(signed):
    X = np.random.default_rng(0).integers(0, 256, (40, 100), np.uint8)
    hasher = tf.FlyHash(999, 10, 12, signed=signed).fit(X)
    M, code = hasher.components_.toarray(), hasher.transform(X)
    assert (np.abs(M).sum(axis=1) == 12).all() and set(M.ravel()) == {0, 1, -1 * signed}
    assert code.format == "csr" and code.shape == (40, 999) and (code.data == 1).all()
    np.testing.assert_array_equal(winners(hasher, X), naive.winner_take_all(X @ M.T.astype(np.int64), 10))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300])
def test_flyhash_refuses_what_float32_cannot_rank(bad):
    with pytest.raises(tf.TallyflyError, match="row 1, column 2"):
        tf.FlyHash().fit(np.eye(3)).transform([[0, 0, 0], [0, 0, bad]])


def test_the_published_flynn(digits):
    X, y, X_test, _ = digits
    shape = {"n_cells": 1000, "n_active": 20, "fan_in": 8, "signed": False}
    model = tf.FlyNNClassifier(**shape, center=None, scale=False, offset=0, decay=0.8).fit(X, y)
    hasher = tf.FlyHash(**shape).fit(X)
    novelty = hasher.transform(X_test) @ 0.8 ** (hasher.transform(X).T @ np.eye(10)[y])
    np.testing.assert_allclose(model.responses(X_test), 20 - novelty, atol=1e-12)


@given(flies(tf.FlyBloomFilter), matrices((1, 40), (4, 4), missing=True), st.sampled_from([0, 0.03, 1]), st.data())
def test_a_stream_follows_the_published_filter(model, X, recovery, data):
    plan = tf.make_plan(model.set_params(decay=0.7, recovery=recovery), bounds=([-1] * 4, [1] * 4))
    if plan.encoder.center == "columns" and recovery:  # which follows drift; see test_drift.py
        plan = replace(plan, encoder=replace(plan.encoder, spreads=None))
    model, cut = plan.estimator(), data.draw(st.integers(0, len(X) - 1))
    cells = naive.fly_cells(plan.circuit, X)
    on_arrival, weights = naive.fly_bloom_stream(cells, plan.encoder.n_cells, 0.7, recovery)
    if cut:
        model = tf.load(model.partial_fit(X[:cut]).to_bytes())
    np.testing.assert_allclose(model.observe(X[cut:]), on_arrival[cut:], atol=1e-12)
    np.testing.assert_allclose(model.novelty(X), weights[cells].mean(axis=1), atol=1e-12)


def test_observing_is_novelty_then_learning(digits):
    X = digits[0]
    streamed, stepped = tf.FlyBloomFilter().fit(X[:100]), tf.FlyBloomFilter().fit(X[:100])
    expected = [(stepped.novelty([row])[0], stepped.partial_fit([row]))[0] for row in X[100:120]]
    np.testing.assert_allclose(streamed.observe(X[100:120]), expected, atol=1e-12)
    assert counts_of(streamed) == counts_of(stepped)


def test_a_filter_with_recovery_neither_shares_nor_forgets(digits):
    model = tf.FlyBloomFilter(recovery=0.01).fit(digits[0])
    for recovery in (0.01, 0):
        with pytest.raises(tf.TallyflyError, match="recovery cannot share"):
            model.set_params(recovery=recovery).share("a", epsilon=None)
        with pytest.raises(tf.TallyflyError, match="recovery cannot forget"):
            model.forget(digits[0][:1])


def test_a_merged_filter_flags_strangers_once_calibrated(digits):
    X, y, X_test, y_test = digits
    X = X[y < 5]
    plan = tf.make_plan(tf.FlyBloomFilter(contamination=0.1), X)
    merged = plan.merge(plan.estimator().fit(X[i::2]).share(f"party {i}", epsilon=None) for i in range(2))
    np.testing.assert_array_equal(merged.novelty(X_test), plan.estimator().fit(X).novelty(X_test))
    with pytest.raises(tf.TallyflyError, match="calibrate"):
        merged.predict(X_test)
    flagged = tf.load(merged.calibrate(X).to_bytes()).predict(X_test) == -1
    assert flagged[y_test < 5].mean() < 0.2 and flagged[y_test >= 5].mean() > 0.6


def test_unwired_features_are_skipped_with_no_change_in_cells():
    X, y = np.random.default_rng(0).standard_normal((70, 90)), np.arange(70) % 2
    X[:, np.arange(90) % 3 > 0] *= 0.01
    model = tf.FlyNNClassifier(300, 9, offset=1, scale=False).fit(X, y)
    assert model.plan_.circuit.narrowed
    np.testing.assert_array_equal(model.share("a", None).counts, naive.Model(model.plan_, X, y).table())


@pytest.mark.parametrize("values", VALUES)
def test_cells_summed_in_several_chunks_are_the_same(values):
    X = VALUES[values](np.random.default_rng(0), (35, 30))
    hasher = tf.FlyHash(25_003, 40, 7, signed=True).fit(X)
    np.testing.assert_array_equal(winners(hasher, X), naive.fly_cells(hasher.circuit_, X))


@given(st.integers(2, 140), st.sampled_from([1, 9, 125, 126]), st.booleans(), st.sampled_from([1, 2, 256]), st.data())
def test_bytes_give_the_cells_of_the_same_values_as_floats(n_rows, fan_in, signed, n_values, data):
    X = 255 - np.random.default_rng(data.draw(seeds)).integers(0, n_values, (n_rows, 130), np.uint8)
    n_cells = data.draw(st.integers(20, 500) | st.just(13_001))
    hasher = tf.FlyHash(n_cells, data.draw(st.integers(1, 20)), fan_in, signed=signed).fit(X)
    np.testing.assert_array_equal(winners(hasher, X), winners(hasher, X.astype(np.float32)))
    np.testing.assert_array_equal(winners(hasher, X[:3]), naive.fly_cells(hasher.circuit_, X[:3]))


@given(matrices(missing=True), st.data())
def test_clusters_equal_float32_sums(X, data):
    circuit = FlyCircuit(data.draw(branched_encoders(X.shape[1])))
    expected = naive.fly_cells(circuit, X)
    np.testing.assert_array_equal(Cpu(1).encode(circuit, array_rows(X), slice(0, len(X))).T, expected)
    np.testing.assert_array_equal(Cpu(1).encode(circuit, array_rows(X), slice(0, 1)).T, expected[:1])
    np.testing.assert_array_equal(circuit.sparse.winners(scipy.sparse.csr_array(X)), expected)


def test_a_clusters_winner_is_the_largest_of_its_cells():
    X = np.random.default_rng(0).standard_normal((50, 30))
    sizes = {"n_cells": 800, "n_active": 9, "fan_in": 9, "branches": 3}
    circuit = FlyCircuit(FlyEncoder(n_features=30, random_state=0, signed=True, **sizes))
    branches = (X[:, circuit.inputs] * np.where(circuit.subtracts(), -1, 1)).reshape(50, 100, 3, 3).sum(axis=3)
    cells = branches @ np.where(np.arange(8) >> np.arange(3)[:, None] & 1, -1, 1)
    cells[cells < cells.max(axis=2, keepdims=True)] = -np.inf
    found = Cpu(1).encode(circuit, array_rows(X), slice(0, 50)).T
    np.testing.assert_array_equal(found, naive.winner_take_all(cells.reshape(50, 800), 9))


@pytest.mark.parametrize(
    ("params", "branches"),
    [
        ({}, 4),
        ({"fan_in": 8}, 0),
        ({"signed": False}, 0),
        ({"decay": 0.5}, 0),
        ({"readout": "decay"}, 0),
        ({"n_cells": 30_001}, 0),
        ({"n_cells": 512}, 0),
    ],
)
def test_cells_come_in_clusters_unless_a_published_rule_is_asked_for(digits, params, branches):
    assert tf.make_plan(tf.FlyNNClassifier(**params), digits[0], digits[1]).encoder.branches == branches


@pytest.mark.parametrize("fault", [{"fan_in": 7}, {"n_cells": 66}, {"n_active": 17}, {"alarm": 1.0, "offset": 1.0}])
def test_clusters_that_do_not_fit_are_refused(fault):
    usual = {"n_cells": 64, "n_active": 2, "fan_in": 4, "branches": 2}
    with pytest.raises(tf.TallyflyError, match=r"branch|cluster"):
        FlyEncoder(n_features=9, random_state=0, signed=True, **usual | fault)


def test_ctrl_c_while_calibrating_keeps_the_filter(digits, monkeypatch):
    X, unfitted = digits[0], tf.FlyBloomFilter(512, 16)
    model = tf.FlyBloomFilter(512, 16).fit(X[:100])
    before = model.to_bytes()

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(NoveltyFilter, "set_threshold", interrupted)
    for learn in (model.fit, unfitted.partial_fit):
        with pytest.raises(KeyboardInterrupt):
            learn(X)
    assert model.to_bytes() == before and not hasattr(unfitted, "plan_")


@pytest.mark.parametrize("recovery", [0, 0.2])
def test_a_new_recovery_applies_only_to_later_rows(digits, recovery):
    X = digits[0][:200]
    model = tf.FlyBloomFilter(512, 16, center=None, decay=0.7, recovery=0.01).fit(X[:150])
    cells = naive.fly_cells(model.plan_.circuit, X)
    weights = naive.fly_bloom_stream(cells[:150], 512, 0.7, 0.01)[1]
    on_arrival = naive.fly_bloom_stream(cells[150:], 512, 0.7, recovery, weights)[0]
    for each in (tf.load(model.set_params(recovery=recovery).to_bytes()), model):
        np.testing.assert_allclose(each.novelty(X), weights[cells].mean(axis=1), atol=1e-12)
        np.testing.assert_allclose(each.observe(X[150:]), on_arrival, atol=1e-12)
