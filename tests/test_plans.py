import json
from functools import partial

import numpy as np
import pytest
from cases import SMALL, counts_of
from sklearn.base import clone

import tallyfly as tf
from tallyfly.errors import TallyflyWarning
from tallyfly.kernels.cpu.counts import by_size

small = pytest.mark.parametrize("make", SMALL.values(), ids=SMALL)


@small
def test_the_fingerprint_covers_only_what_decides_counts(make, digits):
    X, y = digits[:2]
    make = partial(make, additive=True)
    plan = tf.make_plan(make(), X, y)
    assert (
        tf.make_plan(make(bleach=2, n_jobs=1, class_prior="uniform"), X, y, public=True).fingerprint == plan.fingerprint
    )
    for other in (
        tf.make_plan(make(additive=False), X, y),
        tf.make_plan(make(random_state=1), X, y),
        tf.make_plan(make(), X + 1, y),
        tf.make_plan(make(), X, y + 1),
    ):
        assert other.fingerprint != plan.fingerprint


@small
def test_a_plan_carries_the_estimators_choices(make, digits):
    X, y = digits[:2]
    model = make(bleach=2, class_prior=np.arange(1, 11))
    plan = tf.load(tf.make_plan(model, X, y).to_bytes())
    merged = plan.merge([clone(plan.estimator()).fit(X, y).share("a", epsilon=None)])
    np.testing.assert_array_equal(merged.predict_proba(X), model.fit(X, y).predict_proba(X))
    assert json.loads(plan.to_bytes())["plan"]["classes"] == list(range(10))


@small
def test_parameters_may_repeat_the_plan_but_not_contradict_it(make, digits):
    X, y = digits[:2]
    plan = tf.make_plan(make(), X, y)
    assert counts_of(make(plan=plan).fit(X, y)) == counts_of(make().fit(X, y))
    with pytest.raises(tf.TallyflyError, match="random_state=5 conflicts with the plan"):
        make(plan=plan, random_state=5).fit(X, y)
    with pytest.raises(tf.TallyflyError, match="cannot use"):
        tf.FlyBloomFilter(plan=plan).fit(X)


@pytest.mark.parametrize("model", [tf.FlyNNClassifier(), tf.WiSARDClassifier()])
def test_a_plan_from_bounds_learns(model, digits):
    plan = tf.make_plan(model, bounds=(np.zeros(64), 16), classes=range(10))
    assert plan.estimator().fit(*digits[:2]).score(*digits[2:]) > 0.93


@small
def test_a_first_batch_too_small_to_plan_from(make, digits):
    X, y = digits[:2]
    model = make()
    for rows, cause in [(X[:1], "too small"), (np.ones((60, 64)), "all alike")]:
        with pytest.raises(tf.TallyflyError, match=cause):
            model.partial_fit(rows, y[: len(rows)], classes=range(10))
        with pytest.raises(tf.TallyflyError, match=cause):
            tf.FlyBloomFilter().observe(rows)
    assert not hasattr(model, "plan_")
    with pytest.warns(TallyflyWarning, match="only 20 rows"):
        model.partial_fit(X[:20], y[:20], classes=range(10))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (tf.FlyNNClassifier(n_cells=10, n_active=11), "n_active=11 is more than n_cells=10"),
        (tf.FlyNNClassifier(fan_in=65), "fan_in=65 is more than the 64"),
        (tf.FlyNNClassifier(n_active=0), "n_active must be"),
        (tf.FlyNNClassifier(n_cells=10**12), "n_cells .* too large"),
        (tf.FlyNNClassifier(decay=1), "decay must be"),
        (tf.FlyNNClassifier(decay=np.nan), "decay must be"),
        (tf.FlyNNClassifier(class_prior=[1, 2]), "2 weights for 10 classes"),
        (tf.FlyNNClassifier(n_jobs=0), "n_jobs must be"),
        (tf.FlyNNClassifier(plan="plan.json"), "plan must come from"),
        (tf.WiSARDClassifier(tuple_size=True), "tuple_size must be"),
        (tf.WiSARDClassifier(memory="list"), "memory must be"),
        (tf.WiSARDClassifier(image_shape=(8, 9)), "image_shape"),
        (tf.WiSARDClassifier(thermometer=None, mapping=[[64]]), "bit 64"),
        (tf.WiSARDClassifier(mapping=[[-1]]), "mapping must be"),
        (tf.WiSARDClassifier(mapping={0: [[1]]}), "no tuples for the class 1"),
        (tf.WiSARDClassifier(30, n_rams=10**5, width=2**30), "too large"),
        (tf.WiSARDClassifier(resolution=10**9), "too large"),
    ],
)
def test_impossible_parameters_are_named(model, cause, digits):
    with pytest.raises(tf.TallyflyError, match=cause) as refusal:
        model.fit(*digits[:2])
    assert isinstance(refusal.value, ValueError) and not hasattr(model, "plan_")


def test_a_tally_too_large_for_memory_is_refused():
    with pytest.raises(tf.TallyflyError, match="too large for memory"):
        tf.WiSARDClassifier(24, n_rams=100, width=2**24).fit(np.random.default_rng(0).random((5000, 9)), range(5000))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "either a sample"),
        ({"bounds": ([0], [1])}, "classes="),
        ({"bounds": ([0, 2], [1, 1]), "classes": [0, 1]}, "feature 1"),
        ({"bounds": ([0], [np.inf]), "classes": [0, 1]}, "finite"),
        ({"bounds": (0, 1), "classes": [0, 1]}, "every feature"),
        ({"X": np.eye(60), "y": np.arange(60) % 3, "classes": [0, 1]}, "unknown class 2"),
    ],
)
def test_make_plan_refusals(given, cause):
    with pytest.raises(tf.TallyflyError, match=cause):
        tf.make_plan(tf.WiSARDClassifier(), **given)


def test_counts_are_sorted_by_size_in_half_octaves():
    counts = np.array([-3, 0, *range(1, 700), 2**40, 2**62])
    n_counts, totals = by_size(counts)
    sizes = [
        count if count <= 16 else 7 + 2 * count.bit_length() + int(f"{count:b}"[1]) for count in counts[2:].tolist()
    ]
    np.testing.assert_array_equal(n_counts, np.bincount(sizes, minlength=len(n_counts)))
    np.testing.assert_array_equal(totals, np.bincount(sizes, counts[2:], len(n_counts)))


@small
def test_a_chosen_decay_is_not_levelled(make, digits):
    X, y = digits[0], np.minimum(digits[1], 2)
    model = make(decay=0.9).fit(X[:600], y[:600])
    np.testing.assert_array_equal(model.predict(X[600:]), model.responses(X[600:]).argmax(axis=1))
