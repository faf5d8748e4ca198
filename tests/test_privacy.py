"""The noise is drawn from the system, so these tests cannot be seeded; each fails by chance under once in a million."""

import numpy as np
import pytest
import scipy.stats
from cases import MEMORIES, counts_of, flies, seeds, wisards
from dp_accounting.pld import privacy_loss_distribution as accountant
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf
from tallyfly.sums.privacy import Privacy, Sensitivity

BOUNDS = {"bounds": (np.zeros(4), 1), "classes": [0, 1, 2]}
X, Y = np.random.default_rng(0).random((300, 4)), np.arange(300) % 3


def small_model(n_rams=4, tuple_size=3, additive=False):
    return (
        tf.make_plan(tf.WiSARDClassifier(tuple_size, n_rams=n_rams, additive=additive), **BOUNDS).estimator().fit(X, Y)
    )


@given(
    flies() | flies(tf.FlyBloomFilter) | wisards([m for m in MEMORIES if m["memory"] not in ("dict", "bloom")]),
    st.lists(st.sampled_from([np.nan, 0.0, 0.5, 1.0, -7.0, 1.7e308, -1.7e308, 5e-324]), min_size=4, max_size=4),
    st.integers(1, 3),
)
def test_one_person_changes_at_most_k_counts_by_their_rows(model, row, most):
    plan = tf.make_plan(model, **BOUNDS)
    people = [*range(300), *["extra"] * 5]
    without, among = (
        plan.estimator().fit(rows, labels, groups=people[: len(rows)], rows_per_person=most).share("a", None).counts
        for rows, labels in ((X, Y), (np.vstack([X, [row] * 5]), np.append(Y, [1] * 5)))
    )
    assert set(np.unique(among - without)) <= {0, most}
    assert np.count_nonzero(among - without) <= plan.layout.k


@pytest.mark.parametrize(("epsilon", "delta"), [(2.0, 0.0), (1.0, 1e-6)])
def test_the_noise_has_its_distribution_on_every_count(epsilon, delta):
    model = small_model(4, 11)
    noise = (model.share("a", epsilon, delta).counts - model.share("a", None).counts).ravel()
    scale, values = Privacy(epsilon, delta).scale(Sensitivity.of_ones(4)), np.arange(-400, 401)
    chances = np.exp(-(values**2) / (2 * scale**2) if delta else -np.abs(values) / scale)
    edge = int(3 * scale)
    expected = np.bincount(values.clip(-edge, edge) + edge, chances) / chances.sum() * len(noise)
    assert scipy.stats.chisquare(np.bincount(noise.clip(-edge, edge) + edge), expected).pvalue > 1e-7


@pytest.mark.parametrize(("epsilon", "delta", "k", "rows"), [(1, 1e-6, 16, 1), (4, 1e-3, 9, 2), (1, 0, 8, 3)])
def test_an_independent_accountant_confirms_the_scale(epsilon, delta, k, rows):
    scale = Privacy(epsilon, delta, rows).scale(Sensitivity.of_ones(k))
    if delta:
        loss = accountant.from_discrete_gaussian_mechanism(scale, rows, truncation_bound=int(20 * scale))
    else:
        loss = accountant.from_discrete_laplace_mechanism(1 / scale, rows, value_discretization_interval=1e-5)
    assert 0.85 * epsilon < loss.self_compose(k).get_epsilon_for_delta(delta or 1e-12) < 1.001 * epsilon


@pytest.mark.parametrize("epsilon", [1e-3, 0.3, 99, 101, 1e9, 1e300])
@pytest.mark.parametrize("delta", [0, 1e-300, 1e-6, 0.9])
def test_opendp_accepts_the_scale_across_the_range(epsilon, delta):
    assert len(Privacy(epsilon, delta, 2).measurement(Sensitivity.of_ones(37))([0, 0])) == 2


def audited_epsilon(n_releases=1500):
    """A lower bound on ε at confidence 1 - 1e-7, from how often one event follows with a row and without it."""
    plan = tf.make_plan(tf.WiSARDClassifier(1, n_rams=2, additive=False), bounds=([0], [1]), classes=[0])
    hits = []
    for rows in ([[0]], [[0], [1]]):
        model = plan.estimator().fit(rows, [0] * len(rows))
        tables = np.array([model.share("a", 2.0, version=i, ledger=False).counts.ravel() for i in range(n_releases)])
        hits.append(np.sum((tables[:, 1::2] >= 1).all(axis=1)))
    without = scipy.stats.beta.ppf(1 - 5e-8, hits[0] + 1, n_releases - hits[0])
    return np.log(scipy.stats.beta.ppf(5e-8, hits[1], n_releases - hits[1] + 1) / without)


def test_an_audit_passes_and_would_catch_half_the_noise(monkeypatch):
    assert 1 < audited_epsilon() <= 2
    measurement = Privacy.measurement
    monkeypatch.setattr(Privacy, "measurement", lambda self, k: measurement(Privacy(2 * self.epsilon), k))
    assert audited_epsilon() > 2


def test_a_private_share_says_nothing_but_what_its_noisy_counts_do():
    share = small_model().forget(X[Y == 0], Y[Y == 0]).share("a", epsilon=0.05)
    header, (part,) = tf.load(share.to_bytes()).header, share.contributions
    assert header.extent.class_rows is None and part.rows is None and share.is_private
    assert part.estimated_rows == max(0, round(share.counts.sum() / 4))
    assert part.digest == share.decode().digest()
    assert np.mean(share.counts[:, 0] != 0) > 0.7


def test_only_the_same_release_of_the_same_counts_repeats(tmp_path):
    model = small_model()
    first = model.share("a", epsilon=1).to_bytes()
    assert model.share("a", epsilon=1.0).to_bytes() == tf.load(model.to_bytes()).share("a", 1).to_bytes() == first
    assert model.fit(X, Y).partial_fit(X, Y).forget(X, Y).share("a", 1).to_bytes() == first
    elsewhere = tf.Ledger(tmp_path / "another.json")
    assert tf.load(model.to_bytes()).share("a", 1, ledger=elsewhere).to_bytes() == first
    others = model.share("a", 1, version=1, budget=3), model.partial_fit(X, Y).share("a", 1, budget=3)
    assert all((other.counts != tf.load(first).counts).any() for other in others)


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        (lambda: tf.make_plan(tf.WiSARDClassifier(memory="dict"), **BOUNDS), "memory='table'"),
        (lambda: tf.make_plan(tf.WiSARDClassifier(memory="bloom"), **BOUNDS), "counting-bloom"),
        (lambda: tf.make_plan(tf.FlyNNClassifier(), X, Y), "public=True"),
        (lambda: tf.make_plan(tf.FlyBloomFilter(recovery=0.1), **BOUNDS), "recovery=0"),
    ],
)
def test_what_cannot_be_private_is_refused_with_the_way_out(plan, cause):
    with pytest.raises(tf.TallyflyError, match=cause):
        plan().estimator().fit(X, Y).share("a", epsilon=1)


@pytest.mark.parametrize(
    "bad", [(0,), (-1,), (np.inf,), (np.nan,), ("1",), (True,), (1e-200,), (1, 1), (1, -0.1), (None, 0.1)]
)
def test_impossible_privacy_is_refused(bad):
    with pytest.raises(tf.TallyflyError, match=r"epsilon|delta"):
        small_model().share("a", *bad)


@pytest.mark.parametrize("kind", [tf.WiSARDClassifier, tf.FlyNNClassifier])
def test_private_and_clear_shares_merge_and_learn(kind):
    rows = np.random.default_rng(0).random((9000, 4))
    labels = (rows[:, 0] * 3).astype(int)
    plan = tf.make_plan(kind(), **BOUNDS, epsilon=2, delta=1e-6, expected_rows=8000, expected_parties=2)
    a, b = (plan.estimator().fit(rows[i:8000:2], labels[i:8000:2]) for i in range(2))
    private, mixed = (plan.merge([a.share("a", 2, 1e-6), b.share("b", *how)]) for how in ((2, 1e-6), (None,)))
    assert private.is_private_ and not mixed.is_private_
    for model in (private, mixed):
        assert model.score(rows[8000:], labels[8000:]) > 0.75
        np.testing.assert_array_equal(tf.load(model.to_bytes()).predict_proba(X), model.predict_proba(X))
    assert counts_of(plan.merge([a.share("a", 2, 1e-6) + b.share("b", 2, 1e-6)])) == counts_of(private)
    with pytest.raises(tf.TallyflyError, match="cannot forget"):
        private.forget(rows[:1], labels[:1])
    assert not tf.load(private.partial_fit(X, Y).to_bytes()).is_private_


@pytest.mark.parametrize("delta", [0, 1e-6])
@pytest.mark.parametrize("additive", [False, True])
def test_a_huge_epsilon_is_no_noise(delta, additive):
    model = small_model(additive=additive)
    merged = model.plan_.merge([model.share("a", 1e12, delta, ledger=False)])
    np.testing.assert_allclose(merged.predict_proba(X), model.predict_proba(X), atol=1e-3)


def test_a_private_filter_still_knows_strangers():
    rows = np.random.default_rng(0).normal(0.3, 0.05, (5000, 4))
    plan = tf.make_plan(tf.FlyBloomFilter(), bounds=BOUNDS["bounds"], epsilon=1, delta=1e-6, expected_rows=5000)
    merged = plan.merge([plan.estimator().fit(rows).share("a", 1, 1e-6)]).calibrate(rows[:500])
    assert np.mean(merged.predict(rows[:200] + 0.5) == -1) > 0.95
    assert not tf.load(merged.to_bytes()).is_private_  # its threshold came from rows


def test_too_few_rows_for_the_noise_are_pointed_out():
    with pytest.warns(tf.TallyflyWarning, match="too few for the noise"):
        tf.make_plan(tf.WiSARDClassifier(), **BOUNDS, epsilon=0.1, expected_rows=200, expected_parties=5)


@given(seeds, st.integers(1, 4))
def test_each_person_keeps_their_first_rows_across_batches(seed, most):
    people, model = np.random.default_rng(seed).integers(0, 40, 300), small_model()
    model.fit(X[:100], Y[:100], groups=people[:100], rows_per_person=most)
    model.partial_fit(X[100:], Y[100:], groups=people[100:].astype(float))
    first = [row for row in range(300) if np.sum(people[:row] == people[row]) < most]
    assert counts_of(model) == counts_of(small_model().fit(X[first], Y[first]))


def test_a_persons_protection_cannot_be_lost_on_the_way():
    model = small_model().fit(X, Y, groups=np.arange(300) // 10, rows_per_person=5)
    loaded = tf.load(model.to_bytes())
    assert loaded.share("a", 1).contributions[0].noise(model.plan_.payload_kind).widest_laplace == pytest.approx(5 * 4)
    for call, cause in [
        (lambda: model.partial_fit(X, Y), "needs `groups"),
        (lambda: model.partial_fit(X[:2], Y[:2], groups=[1, None]), "row 1 has no person"),
        (lambda: model.forget(X[:1], Y[:1]), "cannot forget"),
        (lambda: loaded.partial_fit(X, Y, groups=Y), "does not know whose rows"),
        (lambda: small_model().partial_fit(X, Y, groups=Y), "came without `groups"),
    ]:
        with pytest.raises(tf.TallyflyError, match=cause):
            call()


def test_a_refined_copy_keeps_its_own_people():
    model = small_model().fit(X, Y, groups=np.arange(300))
    with pytest.warns(tf.TallyflyWarning):
        tf.refine(model, [(X, Y), (X[:0], Y[:0])]).partial_fit(X[:2], Y[:2], groups=["Nat", "Nan"])
    assert model.partial_fit(X[:2], Y[:2], groups=["Nat", "Nan"]).class_count_.sum() == 302
