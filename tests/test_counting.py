"""Tallies and readouts, for both families and every memory."""

import naive
import numpy as np
import pytest
from cases import MEMORIES, SMALL, classifiers, counts_of, flies, labelled, wisards
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf
import tallyfly.devices.batching
import tallyfly.sums.stripes

small = pytest.mark.parametrize("make", SMALL.values(), ids=SMALL)


@given(classifiers, labelled())
def test_counts_and_votes_equal_the_naive_ones(model, table):
    (X, y), cut = table, (len(table[0]) + 1) // 2
    plan = model.fit(X, y).plan_
    model = plan.estimator().fit(X[:cut], y[:cut])
    slow = naive.Model(plan, X[:cut], y[:cut])
    np.testing.assert_array_equal(model.share("a", epsilon=None).counts, slow.table())

    def votes(**readout):
        return model.set_params(**readout).responses(X)

    smoothing = next(readout.smoothing for readout in plan.readouts if readout.kind == "bayes")
    np.testing.assert_allclose(votes(readout="bayes"), slow.bayes_votes(X, smoothing), atol=1e-10)
    for decay in (0.0, 0.1, 0.999):
        np.testing.assert_allclose(votes(readout="decay", decay=decay), slow.decay_votes(X, decay), atol=1e-12)
    np.testing.assert_allclose(model.novelty(X), slow.novelty(X, 0.999), atol=1e-12)
    np.testing.assert_array_equal(votes(readout="bleach", bleach="rising"), slow.rising_votes(X))
    for bleach in [1] if plan.layout.one_bit else [1, 3, 10**6]:
        np.testing.assert_array_equal(votes(bleach=bleach), slow.bleach_votes(X, bleach))


@given(flies() | wisards(MEMORIES[:-1]), labelled(), st.data())
def test_forgetting_undoes_learning(model, table, data):
    (X, y), cut = table, data.draw(st.integers(1, len(table[0]) - 1))
    first = model.fit(X, y).plan_.estimator().partial_fit(X[:cut], y[:cut])
    model.forget(X[cut:], y[cut:])
    assert counts_of(model) == counts_of(first)
    np.testing.assert_array_equal(model.predict_proba(X), first.predict_proba(X))


@small
@pytest.mark.parametrize("batch_bytes", [2**12, 2**25])
def test_a_refused_batch_changes_nothing(make, digits, batch_bytes, monkeypatch):
    monkeypatch.setattr(tallyfly.devices.batching, "BATCH_BYTES", batch_bytes)
    X, y, X_test, y_test = digits
    model = make().fit(X, y).forget(X[:300], y[:300])
    before, infinite = model.to_bytes(), np.vstack([X[:-1], np.full(64, np.inf)])
    for call, cause in [
        (lambda: model.forget(np.vstack([X[300:600], X_test]), np.append(y[300:600], y_test)), "below zero"),
        (lambda: model.forget(X, y), "below zero"),
        (lambda: model.partial_fit(X, np.append(y[:-1], 10)), "row 1299 has the unknown class 10"),
        (lambda: model.partial_fit(infinite, y), "row 1299, column 0 of X is infinity"),
        (lambda: model.partial_fit(X[:, :9], y), "9 features.* expecting 64"),
        (lambda: model.fit(infinite, y), "infinity"),
        (lambda: model.fit(X, y[1:]), "1300 rows and 1299 labels"),
    ]:
        with pytest.raises(tf.TallyflyError, match=cause):
            call()
        assert model.to_bytes() == before


@small
def test_ctrl_c_while_counting_changes_nothing(make, digits, monkeypatch):
    X, y = digits[:2]
    model, add_counts = make(n_jobs=1).fit(X[:500], y[:500]), tallyfly.sums.stripes.add_counts
    before = model.to_bytes()

    def interrupted(cells, labels, step, counts, applied):
        add_counts(cells[:5] if step > 0 else cells, labels, step, counts, applied)
        if step > 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(tallyfly.sums.stripes, "add_counts", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, y)
    assert model.to_bytes() == before


@small
def test_counts_widen_rather_than_wrap(make):
    plan = tf.make_plan(make(additive=False), bounds=([0] * 3, [1] * 3), classes=[0, 1])
    model, X = plan.estimator(), np.ones((20_000, 3))
    for _ in range(4):
        model.partial_fit(X, np.ones(len(X), int))
    assert set(model.share("a", epsilon=None).counts[:, 1]) - {0} == {80_000}
    for _ in range(20):
        model.tally_.absorb(model.tally_.export())
    model = tf.load(model.to_bytes()).set_params(bleach=80_000 * 2**20)
    assert model.responses(X[:1]).tolist() == [[0, plan.layout.n_partitions * plan.layout.cells_each]]
    with pytest.raises(tf.TallyflyError, match="at most"):
        for _ in range(20):
            model.tally_.absorb(model.tally_.export())


@small
@pytest.mark.parametrize("readout", ["bayes", "decay", "bleach"])
def test_a_class_with_no_rows_is_never_predicted(make, readout, digits):
    X, y, X_test, _ = digits
    model = make(readout=readout).partial_fit(X[y > 1], y[y > 1], classes=range(10))
    probabilities = model.predict_proba(np.vstack([X_test, -1e9 * X_test]))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert not probabilities[:, :2].any()


@small
def test_class_priors(make, digits):
    X, y = digits[0], np.where(digits[1] == 8, "eight", "other")
    model = make(class_prior="uniform").fit(X, y)
    uniform, counts = model.decision_function(X), model.class_count_
    np.testing.assert_allclose(
        model.set_params(class_prior="empirical").decision_function(X) - uniform, np.log(counts[1] / counts[0])
    )
    model = tf.load(model.set_params(class_prior={"other": 0.2, "eight": 0.8}).to_bytes())
    np.testing.assert_allclose(model.decision_function(X) - uniform, np.log(0.25))


@pytest.mark.parametrize("model", [tf.FlyNNClassifier(), tf.WiSARDClassifier()])
def test_defaults_learn_digits(model, digits):
    assert model.fit(*digits[:2]).score(*digits[2:]) > 0.95


@pytest.mark.parametrize("memory", ["fly", "table", "dict"])
def test_forgetting_a_stranger_never_leaves_a_model_that_cannot_be_opened(memory):
    X, y = np.random.default_rng(0).standard_normal((100, 8)), np.zeros(100, int)
    wisard = tf.WiSARDClassifier(2, 1, n_rams=3, ignore_zero=True, memory=memory, additive=False)
    plan = tf.make_plan(tf.FlyNNClassifier(8, 4, 2, additive=False) if memory == "fly" else wisard, X, y, classes=[0])
    refusals = []
    for i in range(90):
        model = plan.estimator().fit(X[i : i + 3], y[:3])
        before = model.to_bytes()
        try:
            model.forget(X[i + 3 : i + 4], y[:1])
        except tf.TallyflyError as error:
            refusals.append(str(error))
            assert model.to_bytes() == before
        assert counts_of(tf.load(model.to_bytes())) == counts_of(model)
    assert any("more counts than rows" in refusal for refusal in refusals)


@given(classifiers, labelled((30, 70)), st.integers(1, 4))
def test_threads_that_count_side_by_side_equal_one_batch(model, table, n_jobs):
    X, y = table
    plan = model.fit(X, y).plan_
    first = counts_of(plan.estimator().fit(X[:9], y[:9]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tallyfly.devices.batching, "BATCH_BYTES", 16 * plan.circuit.n_slots)
        split = plan.estimator(n_jobs=n_jobs).fit(X, y)
        assert counts_of(split) == counts_of(model)
        assert plan.layout.one_bit or counts_of(split.forget(X[9:], y[9:])) == first


def test_an_emptied_model_stays_empty_after_a_refusal(digits, monkeypatch):
    X, y = digits[0].copy(), digits[1]
    model = SMALL["table"]().fit(X, y).forget(X, y)
    monkeypatch.setattr(tallyfly.devices.batching, "BATCH_BYTES", 2**14)
    X[-1, 0] = np.inf
    with pytest.raises(tf.TallyflyError, match="infinity"):
        model.partial_fit(X, y)
    assert not model.tally_.buffer.any() and not model.class_count_.any()
