from dataclasses import replace

import naive
import numpy as np
import pytest

import tallyfly as tf


def test_the_published_wiring_uses_every_bit_once(digits):
    bits = tf.WiSARDClassifier(28, 4, n_rams=None).fit(*digits[:2]).plan_.circuit.bits
    assert bits.shape == (10, 28) and sorted(bits[bits >= 0]) == list(range(256))


def test_tuples_of_an_image_lie_in_one_window():
    model = tf.WiSARDClassifier(12, 3, n_rams=50, image_shape=(20, 30, 2))
    plan = tf.make_plan(model, bounds=(0, 255), classes=[0, 1])
    rows, columns = np.divmod(plan.circuit.bits // (3 * 2), 30)
    assert max(np.ptp(rows, axis=1).max(), np.ptp(columns, axis=1).max()) < plan.encoder.window < 20
    assert all(len(set(bits)) == 12 for bits in plan.circuit.bits.tolist())


def test_thermometers():
    X, y = np.array([[0, 1, 2, 3, 4, 5, 6, 100], [7] * 7 + [9], [0] + [9] * 7]).T, np.arange(8) % 2
    linear, distributive = (
        tf.WiSARDClassifier(2, 3, thermometer=kind).fit(X, y).plan_.encoder.thresholds
        for kind in ("linear", "distributive")
    )
    assert linear[0] == (25, 50, 75)
    assert distributive == ((1.5, 3.5, 5.5), (8, 8, 8), (4.5, 4.5, 4.5))


def test_bits_with_a_mapping_vote_as_worked_by_hand():
    model = tf.WiSARDClassifier(thermometer=None, mapping=[[0, 1], [2, 3], [4]], memory="dict", bleach=1)
    model.fit([[1, 1, 0, 0, 1], [1, 1, 0, 1, 1], [0, 0, 1, 1, 0]], ["a", "a", "b"])
    row = [[1, 1, 0, 1, 0]]
    assert model.responses(row).tolist() == [[2, 1]]
    assert model.set_params(bleach=2).responses(row).tolist() == [[1, 0]]


@pytest.mark.parametrize("memory", ["dict", "table"])
def test_each_class_may_bring_its_own_wiring(memory):
    rng = np.random.default_rng(0)
    X, y = rng.random((90, 24)) < 0.2, np.arange(90) % 3
    mapping = {str(label): rng.permutation(24).reshape(4, 6) for label in range(3)}
    settings = {"thermometer": None, "memory": memory, "bleach": 2, "decay": 0.5, "ignore_zero": True}
    model = tf.WiSARDClassifier(mapping=mapping, **settings).fit(X, y)
    for label in range(3):
        alone = tf.WiSARDClassifier(mapping=mapping[str(label)], **settings).fit(X, y)
        np.testing.assert_array_equal(model.responses(X)[:, label], alone.responses(X)[:, label])
    np.testing.assert_allclose(model.novelty(X), naive.Model(model.plan_, X, y).novelty(X, 0.5))
    np.testing.assert_array_equal(tf.load(model.to_bytes()).responses(X), model.responses(X))


@pytest.mark.parametrize("fpr", [0.02, 0.2])
def test_a_bloom_memory_at_capacity_has_its_false_positive_rate(fpr):
    bits = np.random.default_rng(0).integers(0, 2, (2200, 400))
    model = tf.WiSARDClassifier(40, thermometer=None, n_rams=None, memory="bloom", fpr=fpr, capacity=200, bleach=1)
    model.partial_fit(bits[:200], np.zeros(200), classes=[0])
    assert (model.responses(bits[:200]) == 10).all()
    assert model.responses(bits[200:]).mean() / 10 == pytest.approx(fpr, rel=0.2)


@pytest.mark.parametrize(("memory", "tuple_size"), [("dict", 70), ("table", 7)])
def test_mental_images_are_the_mean_thermometer(digits, memory, tuple_size):
    X, y = digits[:2]
    model = tf.WiSARDClassifier(tuple_size, 4, n_rams=None, image_shape=(8, 8), memory=memory, ignore_zero=True)
    lit = naive.thermometer_bits(model.fit(X, y).plan_.encoder, X).reshape(-1, 8, 8, 4).mean(axis=3)
    np.testing.assert_allclose(model.mental_images(), [lit[y == label].mean(axis=0) for label in range(10)])


def test_default_mental_images_look_like_their_class(digits):
    X, y = digits[:2]
    images = tf.WiSARDClassifier(image_shape=(8, 8)).fit(X, y).mental_images().reshape(10, 64)
    likeness = np.corrcoef(images, [X[y == label].mean(axis=0) for label in range(10)])[:10, 10:]
    assert likeness.argmax(axis=1).tolist() == list(range(10))


def test_what_a_memory_cannot_do_is_refused(digits):
    X, y = digits[:2]
    model = tf.WiSARDClassifier(n_rams=8, memory="bloom").fit(X, y)
    with pytest.raises(tf.TallyflyError, match="cannot forget"):
        model.forget(X, y)
    with pytest.raises(tf.TallyflyError, match="no mental images"):
        model.mental_images()
    with pytest.raises(tf.TallyflyError, match="bleach=2"):
        model.set_params(bleach=2).predict(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rams", [4, 200])
def test_missing_values_fall_in_the_naive_cells(dtype, n_rams):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 3)).astype(dtype)
    X[rng.random(X.shape) < 0.3] = np.nan
    X[0] = np.finfo(dtype).max
    y = np.arange(150) % 2
    model = tf.WiSARDClassifier(6, 8, n_rams=n_rams, additive=False).fit(X, y)
    assert model.plan_.circuit.asks_missing.any() and model.plan_.encoder.missing_levels != (0,)
    np.testing.assert_array_equal(model.tally_.export().dense(), naive.Model(model.plan_, X, y).table())


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_hundreds_of_thresholds_in_any_order_give_the_naive_cells(dtype):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 256, (1100, 2)).astype(dtype)
    if dtype != np.uint8:
        X[rng.random(X.shape) < 0.1] = np.nan
    y = np.arange(len(X)) % 2
    plan = tf.make_plan(tf.WiSARDClassifier(9, 400, n_rams=70, width=16, additive=False), X, y)
    thresholds = tuple(map(tuple, rng.uniform(-9, 265, (2, 400)).round(1).tolist()))
    for own in (thresholds, tuple(tuple(sorted(each)) for each in thresholds)):
        changed = replace(plan, encoder=replace(plan.encoder, thresholds=own))
        table = changed.estimator().fit(X, y).tally_.export().dense()
        np.testing.assert_array_equal(table, naive.Model(changed, X, y).table())
