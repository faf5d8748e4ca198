from functools import partial

import naive
import numpy as np
import pytest
from cases import MEMORIES, SMALL, flies, labelled, seeds, wisards
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf
import tallyfly.model.refinement
import tallyfly.sums.tally

small = pytest.mark.parametrize("make", SMALL.values(), ids=SMALL)
refinable = flies() | wisards(MEMORIES[:-1])


@given(refinable, labelled((2, 30)))
def test_enough_rounds_reach_the_ridge_solution(model, table):
    X, y = table
    model.set_params(refine_rounds=150).fit(X, y)
    weights, fitted = naive.ridge(model.plan_, X, y, tallyfly.model.refinement.RIDGE)
    np.testing.assert_allclose(model.weights_, weights, atol=1e-4)
    np.testing.assert_allclose(model.responses(X), fitted, atol=1e-4)


@given(refinable, labelled(), seeds, st.booleans())
def test_any_split_gives_the_pooled_weights_exactly(model, table, seed, by_class):
    X, y = table
    plan, owner = model.fit(X, y).plan_, y if by_class else np.random.default_rng(seed).integers(4, size=len(y))
    parties = [(X[owner == i], y[owner == i]) for i in set(owner)]
    merged = plan.merge(plan.estimator().fit(*own).share(f"p{i}", epsilon=None) for i, own in enumerate(parties))
    refined, pooled = tf.refine(merged, parties[::-1], rounds=15), plan.estimator(refine_rounds=15, n_jobs=1).fit(X, y)
    np.testing.assert_array_equal(refined.weights_, pooled.weights_)
    np.testing.assert_array_equal(tf.load(refined.to_bytes()).predict_proba(X), pooled.predict_proba(X))
    assert not merged.is_refined_


@pytest.mark.parametrize("make", [partial(SMALL["fly"], n_cells=2048, n_active=64), SMALL["table"], SMALL["dict"]])
def test_refinement_is_more_accurate(make, digits):
    models = [make(refine_rounds=15, additive=False, random_state=seed).fit(*digits[:2]) for seed in range(4)]
    refined = sum(model.score(*digits[2:]) for model in models)
    assert refined > sum(model.set_params(refine_rounds=0).score(*digits[2:]) for model in models)


@small
def test_other_rows_than_those_counted_are_refused(make, digits):
    X, y = digits[:2]
    model, swapped = make().fit(X, y), np.vstack([X[:-1], 16 - X[-1]])
    for parties in ([(X[:900], y[:900])], [(X, y), (X[:1], y[:1])], [(swapped, y)], [(X, np.roll(y, 1))], []):
        with pytest.raises(tf.TallyflyError, match="not the 1,300 rows in the tally"):
            tf.refine(model, parties)


@small
@pytest.mark.parametrize("change", ["partial_fit", "forget"])
def test_changed_counts_never_meet_stale_weights(make, change, digits):
    X, y = digits[:2]
    refined, plain = make(refine_rounds=3).fit(X, y), make().fit(X, y)
    with pytest.warns(tf.TallyflyWarning, match="dropped"):
        getattr(refined, change)(X[:200], y[:200])
    expected = getattr(plain, change)(X[:200], y[:200]).predict_proba(X)
    np.testing.assert_array_equal(tf.load(refined.to_bytes()).predict_proba(X), expected)


def test_a_fault_in_reading_a_party_keeps_its_own_words(digits, tmp_path):
    model = tf.WiSARDClassifier(n_rams=4).fit(*digits[:2])
    (tmp_path / "a.csv").touch()
    with pytest.raises(tf.TallyflyError, match=r"a\.csv is empty"):
        tf.refine(model, (tf.read_table(path, model) for path in tmp_path.iterdir()))
    for parties in (None, digits[:2]):
        with pytest.raises(tf.TallyflyError, match=r"one \(X, y\) for each party"):
            tf.refine(model, parties)


def test_what_cannot_be_refined_is_refused(digits):
    X, y = digits[:2]
    with pytest.raises(tf.TallyflyError, match="bloom memory cannot be refined"):
        tf.WiSARDClassifier(n_rams=4, memory="bloom", refine_rounds=1).fit(X, y)
    plan = tf.make_plan(tf.WiSARDClassifier(2, n_rams=4), X, y, public=True)
    with pytest.raises(tf.TallyflyError, match="noisy"):
        tf.refine(plan.merge([plan.estimator().fit(X, y).share("a", epsilon=1e9, ledger=False)]), [(X, y)])


def test_a_refined_dict_outlives_an_interrupted_batch(digits, monkeypatch):
    X, y = digits[:2]
    model = SMALL["dict"](refine_rounds=2).fit(X[:20], y[:20])
    expected, n_cells = model.predict_proba(X), model.tally_.n_cells

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tallyfly.sums.tally.Tally, "count", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, np.full(len(X), y[0]))
    assert model.tally_.n_cells > n_cells
    np.testing.assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize("change", ["partial_fit", "forget"])
def test_bad_rounds_are_refused_before_the_counts_change(change, digits):
    model = SMALL["table"](refine_rounds=2).fit(*digits[:2])
    before = model.to_bytes()
    with pytest.raises(tf.TallyflyError, match="refine_rounds must be"):
        getattr(model.set_params(refine_rounds=-1), change)(*digits[:2])
    assert model.set_params(refine_rounds=2).to_bytes() == before


@pytest.mark.parametrize("name", ["is_refined_", "weights_", "class_count_"])
def test_an_unfitted_model_says_so(name):
    with pytest.raises(AttributeError, match="not fitted yet"):
        getattr(tf.WiSARDClassifier(), name)
