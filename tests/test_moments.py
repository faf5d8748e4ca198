"""Terms and moments: exact, bounded whatever the row, covered by the noise, and checked in files."""

import pickle
from dataclasses import replace

import naive
import numpy as np
import pytest
import scipy.sparse
from birds import birds, labelled
from cases import counts_of, matrices
from dp_accounting.pld import privacy_loss_distribution as accountant
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf
from tallyfly.encoders.curves import CurveTerms
from tallyfly.encoders.values import ValueTerms
from tallyfly.planning.summary import SampleSummary
from tallyfly.planning.terms import table_terms, value_terms
from tallyfly.rows.arrays import array_rows
from tallyfly.sums.moment_payload import JointSums, sensitivities
from tallyfly.sums.moments import MomentLayout, Moments
from tallyfly.sums.privacy import Privacy

pytestmark = pytest.mark.filterwarnings("ignore::tallyfly.TallyflyWarning")
equal = np.testing.assert_array_equal
WIDTHS = {"curves": 5, "values": 100, "unpaired": 2100}
every_width = pytest.mark.parametrize("width", WIDTHS.values(), ids=WIDTHS)
EXTREMES = [np.nan, 0.0, 0.3, 1.0, -1.0, 5e-324, 1.7e308, -1.7e308]


def table(width, n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % 3
    return (rng.normal(size=(n_rows, width)) + (np.arange(width) % 3 == y[:, None])) / 4, y


def plan_for(width, estimator=None, **hints):
    return tf.make_plan(estimator or tf.AdditiveClassifier(), bounds=([-1] * width, 1), classes=[0, 1, 2], **hints)


def arrays_of(share):
    return share.decode().moments.arrays()


@given(matrices(missing=True), st.integers(2, 12))
def test_terms_equal_their_naive_twins(X, n_knots):
    summary = SampleSummary(array_rows(X[::2]), 0, 1)
    curves = table_terms(summary, n_knots, is_private=False)
    equal(curves.circuit().terms(X), naive.curve_terms(X, curves))
    values = value_terms(summary, is_private=False)
    equal(values.circuit().terms(X), naive.value_terms(X, values))


def test_a_category_takes_one_term_whatever_its_flags():
    encoder = CurveTerms(steps=9, columns=(3, (0.0, 1.0), 1))
    X = np.array([[0, 1, 0, 0.5, 1], [1, 1, 1, 7, 0], [np.nan] * 5, [0, 0, 0, -7, 0.2]])
    terms = encoder.circuit().terms(X)
    equal(terms, naive.curve_terms(X, encoder))
    equal(terms.sum(axis=1), encoder.bounds.l1)


@every_width
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_moments_equal_their_naive_twin(width, n_jobs):
    X, y = table(width, 300_000 // width)
    plan = plan_for(width)
    moments = plan.estimator(n_jobs=n_jobs).fit(X, y).model_.moments
    expected = naive.moments(plan.additive.circuit.terms(X), y, 3, width != WIDTHS["unpaired"])
    for name, array in moments.arrays().items():
        equal(array, expected[name])


@every_width
@pytest.mark.parametrize("estimator", [tf.AdditiveClassifier(), tf.WiSARDClassifier(n_rams=16), tf.FlyNNClassifier(64)])
def test_any_split_of_the_rows_gives_the_pooled_model(width, estimator):
    X, y = table(width)
    plan = plan_for(width, estimator)
    pooled = plan.estimator().fit(X, y)
    shares = [plan.estimator().fit(X[y == label], y[y == label]).share(f"p{label}", None) for label in range(3)]
    streamed = plan.estimator().partial_fit(X[:1], y[:1])
    streamed.predict(X[:1])
    others = [
        plan.merge([shares[2].to_bytes(), shares[0] + shares[1]]),
        streamed.partial_fit(scipy.sparse.csr_array(X[1:]), y[1:]),
        plan.estimator().fit(np.vstack([X, X[:40] / 2]), np.append(y, y[:40])).forget(X[:40] / 2, y[:40]),
        tf.load(pooled.to_bytes()),
        pickle.loads(pickle.dumps(pooled)),
    ]
    for other in others:
        assert counts_of(other) == counts_of(pooled)
        equal(other.predict_proba(X), pooled.predict_proba(X))
    equal(pooled.predict_proba(X[7:8]), pooled.predict_proba(X)[7:8])


@every_width
def test_a_call_that_fails_leaves_the_moments_as_they_were(width):
    X, y = table(width)
    model = plan_for(width).estimator().fit(X[:6], y[:6])
    before = model.to_bytes()
    with pytest.raises(tf.TallyflyError, match="not all of them were learned"):
        model.forget(np.ones((1, width)), [0])
    with pytest.raises(tf.TallyflyError, match="infinity"):
        model.partial_fit(np.vstack([X, np.full(width, np.inf)]), np.append(y, 0))
    with pytest.raises(tf.TallyflyError):
        model.partial_fit(X[:2], [0, 5])
    assert model.to_bytes() == before


@pytest.mark.parametrize(
    "encoder",
    [
        CurveTerms(steps=16, columns=((0.0, 0.3, 1.0), 2, (-1.0, 1.0))),
        ValueTerms(n_features=4, centres=(0.0,), gains=(127.0,)),
        ValueTerms(n_features=4, centres=(0.3,), gains=(90.0,), length=150),
        ValueTerms(n_features=2100, centres=(0.0,), gains=(127.0,), length=1000),
    ],
)
def test_no_row_moves_the_moments_past_their_sensitivity_and_some_come_near(encoder):
    layout = MomentLayout(n_classes=2, n_terms=encoder.n_terms, bounds=encoder.bounds)
    rng = np.random.default_rng(0)
    X = rng.choice(EXTREMES, (300, encoder.n_features))
    X[:100][rng.random(X[:100].shape) > rng.random((100, 1)) ** 4] = np.nan
    moves = [Moments(layout).count(row[None], np.ones(1, np.int32)).arrays() for row in encoder.circuit().terms(X)]
    for name, stated in sensitivities(layout).items():
        assert 0.7 * stated.l1 <= max(np.abs(move[name]).sum() for move in moves) <= stated.l1
        assert 0.8 * stated.l2 <= max(np.linalg.norm(move[name]) for move in moves) <= stated.l2


@pytest.mark.parametrize("delta", [0, 1e-6])
@pytest.mark.parametrize("rows_per_person", [1, 3])
def test_the_noise_on_all_the_arrays_together_spends_no_more_than_the_budget(delta, rows_per_person):
    """The noise is measured in real shares, and so is the furthest that one person moves each array."""
    plan = plan_for(3, tf.WiSARDClassifier(3, n_rams=4, additive=True), epsilon=1, delta=delta)
    knots = np.array([[column[0] for column in plan.additive.terms.columns]] * 5)
    model = plan.estimator().fit(knots, [0] * 5, groups=[7] * 5, rows_per_person=rows_per_person)

    def sent(epsilon, delta=0, version=0):
        share = model.share("a", epsilon, delta, version, ledger=False)
        return arrays_of(share) | {"cells": share.counts.ravel()}

    exact = sent(None)
    releases = [sent(1, delta, version) for version in range(100)]
    kind = plan.payload_kind
    noise = kind.noise(Privacy(1, delta, rows_per_person))
    stated = kind.moment_noise(noise)._asdict() | {"cells": noise}
    for name, move in exact.items():
        errors = np.array([release[name] - move for release in releases])
        assert np.mean(errors**2) == pytest.approx(stated[name].variance, rel=15 / np.sqrt(errors.size))
    if not delta:
        assert 0.97 < sum(np.abs(move).sum() / stated[name].widest_laplace for name, move in exact.items()) <= 1
        return
    distance = np.sqrt(sum(move @ move / stated[name].variance for name, move in exact.items()))
    assert 0.85 < accountant.from_gaussian_mechanism(1 / distance).get_epsilon_for_delta(delta) <= 1


def test_the_noise_of_unlike_parties_adds_up():
    X, y = table(5)
    plan = plan_for(5, epsilon=1)
    model = plan.estimator().fit(X, y)
    shares = [model.share("a", 2, ledger=False), model.share("b", 1, 1e-6, ledger=False), model.share("c", None)]
    merged = tf.load(plan.merge(shares, allow_noisy=True).to_bytes())
    each = np.array([share.decode().moments.noise for share in shares])
    np.testing.assert_allclose(np.array(merged.model_.moments.noise)[:, 0], each[:, :, 0].sum(axis=0))
    equal(merged.model_.moments.sums.ravel(), sum(arrays_of(share)["sums"] for share in shares))
    with pytest.raises(tf.TallyflyError, match="cannot forget: its counts are noisy"):
        merged.forget(X[:1], y[:1])


def forged(share, name, place, amount):
    """With a digest that matches, as a liar's would."""
    sums = share.decode()
    arrays = sums.moments.arrays()
    arrays[name][place] += amount
    changed = JointSums(sums.counts, Moments.from_arrays(sums.moments.layout, arrays, sums.moments.noise))
    kind = share.header.kind
    part = replace(share.contributions[0], digest=kind.digest(changed))
    return tf.Share.of(kind, changed, share.fingerprint, (part,))


@every_width
@pytest.mark.parametrize("epsilon", [None, 10])
@pytest.mark.parametrize("name", ["class_rows", "sums", "products"])
@pytest.mark.parametrize("amount", [-(10**12), 10**12])
def test_impossible_moments_are_refused_by_party(width, epsilon, name, amount):
    plan = plan_for(width, epsilon=epsilon)
    share = plan.estimator().fit(*table(width, 30)).share("mallory", epsilon, ledger=False)
    assert plan.merge([forged(share, name, 1, 0)]).contributions_
    with pytest.raises(tf.TallyflyError, match="mallory"):
        plan.merge([forged(share, name, 1, amount)])


@every_width
def test_sums_that_the_products_cannot_hold_are_refused(width):
    plan = plan_for(width)
    share = plan.estimator().fit(np.zeros((30, width)), np.arange(30) % 3).share("mallory", None)
    with pytest.raises(tf.TallyflyError, match="do not agree with its"):
        plan.merge([forged(share, "sums", 0, 50)])


def test_one_table_under_two_names_is_refused_but_small_parties_may_agree():
    X, y = table(5)
    plan = plan_for(5)
    large = plan.estimator().fit(X, y)
    with pytest.raises(tf.MergeError):
        plan.merge([large.share("a", None), large.share("b", None)])
    small = plan.estimator().fit(X[:3], y[:3])
    assert plan.merge([small.share("a", None), small.share("b", None)]).class_count_.tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    "estimator", [tf.AdditiveClassifier(), tf.WiSARDClassifier(), tf.FlyNNClassifier(additive=True)]
)
@pytest.mark.parametrize("epsilon", [None, 1])
@pytest.mark.parametrize("allowed", [8_000, 40_000])
def test_a_byte_budget_covers_the_moments(estimator, epsilon, allowed):
    X, y = labelled(birds(3000))
    delta = 1e-6 if epsilon else 0
    plan = tf.make_plan(estimator, X, y, public=True, epsilon=epsilon, delta=delta, max_share_bytes=allowed)
    assert plan.additive
    assert len(plan.estimator().fit(X, y).share("a", epsilon, delta, ledger=False).to_bytes()) <= allowed


def test_a_budget_too_small_for_moments_goes_to_the_cells_unless_they_were_asked_for():
    assert plan_for(100, tf.WiSARDClassifier(), max_share_bytes=3000).additive is None
    with pytest.raises(tf.TallyflyError, match="no moments fit"):
        plan_for(100, tf.WiSARDClassifier(additive=True), max_share_bytes=3000)
