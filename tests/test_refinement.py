from functools import partial

import naive
import numpy as np
import pytest
from cases import MEMORIES, SMALL, flies, labelled, seeds, wisards
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf
import tallyfly.sums.tally
from tallyfly.model.refinement import cell_sums
from tallyfly.model.refinement.protocol import Request
from tallyfly.model.scorers import log_softmax
from tallyfly.sums.round_payload import RoundExtent

small = pytest.mark.parametrize("make", SMALL.values(), ids=SMALL)
refinable = flies() | wisards(MEMORIES[:-1])


def noisy_table(n_rows, seed=0, bend=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    return X, (X[:, 0] + bend * X[:, 1] * X[:, 2] + rng.logistic(size=n_rows) > 1.5).astype(int)


def loss(model, X, y):
    return -model.predict_log_proba(X)[np.arange(len(y)), y].mean()


@given(refinable, labelled((2, 30)), seeds)
def test_an_answer_is_the_slope_of_the_log_loss(model, table, seed):
    X, y = table
    fitted = model.fit(X, y).model_
    problem = fitted.problem()
    H = naive.cell_matrix(fitted.plan, X)
    request = Request.near(np.random.default_rng(seed).normal(size=(H.shape[1], fitted.plan.n_classes - 1)), 1)
    rows = model._model_and_rows(X)[1]
    sums = fitted.participant(problem, rows, np.asarray(y)).answer(request)
    labels = np.searchsorted(fitted.classes, y)
    everyone = slice(0, len(y))
    start = problem.left_out_scores(rows, everyone, problem.support.cells_of(fitted.device, rows, everyone), labels)
    log_chances = log_softmax(start + H @ cell_sums.completed(request.levels * request.asked.unit))
    slopes = H.T @ (np.exp(log_chances) - np.eye(len(fitted.classes))[labels])
    np.testing.assert_allclose(sums.slopes / 1024, slopes[:, :-1], atol=len(y) * len(fitted.classes) / 1024)
    losses = np.minimum(-log_chances[np.arange(len(y)), labels], 16)
    assert cell_sums.Notes.of(sums.notes).loss == pytest.approx(losses.sum(), abs=1e-3)


@pytest.mark.parametrize("family", [tf.WiSARDClassifier, tf.FlyNNClassifier])
@pytest.mark.parametrize("rounds", [2, 15, 100])
def test_noisy_labels_are_not_learned(family, rounds):
    X, y = noisy_table(2000)
    test = noisy_table(10_000, 1)
    one_file = family().fit(X, y)
    refined = tf.refine(one_file, [(X, y)], rounds)
    assert loss(refined, *test) < loss(one_file, *test) + 0.005
    assert refined.predict_proba(test[0])[:, 1].mean() == pytest.approx(test[1].mean(), rel=0.1)
    assert refined.model_.weights.outcome.n_rounds < 40


def test_what_one_file_misses_is_learned():
    X, y = noisy_table(4000, bend=3)
    test = noisy_table(5000, 1, bend=3)
    one_file = tf.WiSARDClassifier(6).fit(X, y)
    assert loss(tf.refine(one_file, [(X, y)]), *test) < loss(one_file, *test) - 0.01


def test_rounds_that_never_help_give_back_the_one_file_model():
    X, y = noisy_table(500)
    one_file = tf.WiSARDClassifier().fit(X, y)
    refined = tf.load(tf.refine(one_file, [(X, y)], 1).to_bytes())
    assert not refined.weights_.any()
    np.testing.assert_array_equal(refined.predict_proba(X), one_file.predict_proba(X))


def test_weights_keep_the_readout_that_they_correct_but_follow_the_prior(digits):
    X, y = digits[:2]
    refined = tf.WiSARDClassifier(n_rams=16, refine_rounds=6).fit(X, y)
    expected = refined.decision_function(X)
    np.testing.assert_array_equal(tf.load(refined.set_params(bleach=3).to_bytes()).decision_function(X), expected)
    prior = np.arange(1.0, 11)
    shift = refined.set_params(class_prior=prior).decision_function(X) - expected - np.log(prior / np.bincount(y))
    assert np.ptp(shift) < 1e-6


def test_a_solver_goes_on_from_its_saved_state(digits):
    X, y = digits[:2]
    estimator = tf.WiSARDClassifier(n_rams=16).fit(X, y)
    problem = estimator.model_.problem()
    party = estimator.model_.participant(problem, X, y)
    solver = problem.solver(9)
    while solver.request:
        packed = problem.kind.pack(party.answer(Request.from_bytes(solver.request.to_bytes(), problem.kind)))
        solver.step(problem.kind.unpack(packed, RoundExtent(), None))
        saved = solver.to_bytes()
        solver = problem.solver(9)
        solver.restore(saved)
    assert solver.weights().helps
    np.testing.assert_array_equal(solver.weights().values, tf.refine(estimator, [(X, y)], 9).weights_)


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
