"""An opened model keeps its counts compactly while it only predicts, and is otherwise the model that was saved."""

import copy
import gc
import pickle
import tracemalloc

import numpy as np
import pytest

import tallyfly as tf
from tallyfly.base.container import Container
from tallyfly.sums.compact_tally import CompactTally

SETTINGS = {
    "default": {},
    "refined": {"refine_rounds": 3},
    "rising bleach": {"bleach": "rising"},
    "decay": {"readout": "decay", "ignore_zero": True},
    "count-min": {"memory": "count-min", "depth": 2},
    "bloom": {"memory": "bloom"},
}


def rows(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % 20
    return rng.normal(size=(n_rows, 8)) + np.random.default_rng(0).normal(size=(20, 8))[y] * 2, y


def fitted(**settings):
    return tf.WiSARDClassifier(14, n_rams=48, width=4096, **settings).fit(*rows(600))


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_it_predicts_the_same_without_the_full_table(settings):
    model = fitted(**settings)
    opened = tf.load(model.to_bytes())
    X, _ = rows(150, 1)
    for method in ("predict_proba", "responses", "novelty"):
        np.testing.assert_array_equal(getattr(opened, method)(X), getattr(model, method)(X))
    assert isinstance(opened.tally_, CompactTally) and "buffer" not in vars(opened.tally_)
    assert opened.to_bytes() == model.to_bytes()


def test_it_holds_a_small_part_of_the_full_table():
    model = fitted()
    data = model.to_bytes()
    X, _ = rows(1)
    tf.load(data).predict(X)
    tracemalloc.start()
    opened = tf.load(data)
    opened.predict(X)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < model.tally_.table.nbytes / 4


def test_what_was_unpacked_is_freed_without_waiting_for_the_collector():
    X, y = rows(200)
    data = tf.WiSARDClassifier(image_shape=(6, 4)).fit(np.tile(X, 3), y).to_bytes()
    tf.load(data)
    gc.collect()
    gc.disable()
    try:
        tf.load(data)
        assert not [each for each in gc.get_objects() if isinstance(each, Container)]
    finally:
        gc.enable()


@pytest.mark.parametrize("through", [lambda model: model, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_it_learns_and_forgets(through):
    model = fitted()
    opened = through(tf.load(model.to_bytes()))
    X, y = rows(100, 1)
    for change in (lambda each: each.partial_fit(X, y), lambda each: each.forget(X[:40], y[:40])):
        opened.predict(X)
        np.testing.assert_array_equal(change(opened).predict_proba(X), change(model).predict_proba(X))
    assert opened.to_bytes() == model.to_bytes()


def test_counts_too_large_for_16_bits():
    X, y = rows(200)
    model = tf.WiSARDClassifier(12, n_rams=4, additive=False).fit(X, y)
    model.partial_fit(np.repeat(X[:1], 70_000, axis=0), np.zeros(70_000, int))
    opened = tf.load(model.to_bytes())
    assert isinstance(opened.tally_, CompactTally)
    np.testing.assert_array_equal(opened.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(opened.tally_.table, model.tally_.table)
