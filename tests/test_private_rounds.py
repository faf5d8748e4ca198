"""Rounds of refinement under a sealed plan with noise."""

import math
from dataclasses import replace

import numpy as np
import pytest
from consortium import NO_NOISE, PRIVACY, Consortium
from dp_accounting.pld import privacy_loss_distribution as accountant
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf
from tallyfly.errors import BudgetError
from tallyfly.model.refinement.protocol import MOST_LEVEL, Asked, Request
from tallyfly.model.refinement.term_problem import bounded_errors
from tallyfly.plans.rounds import private_round_kind
from tallyfly.sharing.release import Sender
from tallyfly.sharing.rounds import RoundSender
from tallyfly.sharing.split import Split
from tallyfly.sums.moment_payload import sensitivities

ROUNDS = 4


def with_rounds(**options):
    return Consortium(tf.WiSARDClassifier(n_rams=8, tuple_size=4, refine_rounds=ROUNDS), **options)


@pytest.fixture(scope="module")
def group():
    return with_rounds(expected_rows=50_000)


@pytest.fixture(scope="module")
def one_file(group):
    shares = group.shares(ledger=False)
    with pytest.warns(tf.TallyflyWarning, match="not refined"):
        return group.merged(shares)


def test_the_share_and_all_rounds_together_spend_the_plans_epsilon(group):
    plan = group.plan
    privacy = plan.protection.privacy
    of_a_row = [plan.layout.sensitivity, *sensitivities(plan.additive.layout(3)).values()]
    sections = plan.payload_kind.sections(is_noisy=True)
    ratios = [row.l2 / privacy.scale(each.sensitivity) for row, each in zip(of_a_row, sections, strict=True)]
    (slopes,) = private_round_kind(plan).sections(is_noisy=True)
    privacy.measurement(slopes.sensitivity)  # OpenDP confirms it
    ratios += [plan.protection.rounds.length / privacy.scale(slopes.sensitivity)] * ROUNDS

    from opendp import combinators, domains, measurements, metrics

    space = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l2_distance(T="f64")
    composed = combinators.make_composition([measurements.make_gaussian(*space, 1 / ratio) for ratio in ratios])
    converted = combinators.make_fix_delta(combinators.make_zCDP_to_approxDP(composed), privacy.delta)
    assert 0.99 < converted.map(1.0)[0] <= privacy.epsilon
    losses = accountant.from_gaussian_mechanism(1 / math.hypot(*ratios))
    assert 0.9 < losses.get_epsilon_for_delta(privacy.delta) <= privacy.epsilon


@given(st.integers(0, 2**32), st.integers(1, 2**24), st.integers(2, 30))
def test_no_rows_slopes_are_longer_than_the_bound(seed, length, n_classes):
    rng = np.random.default_rng(seed)
    squared_lengths = (2 ** rng.uniform(0, 45, 200)).astype(np.int64)
    errors = bounded_errors(rng.uniform(-1, 1, (200, n_classes)), squared_lengths, length)
    for squared, row in zip(squared_lengths.tolist(), errors.tolist(), strict=True):
        assert squared * sum(error**2 for error in row) <= length**2


@pytest.mark.parametrize("unit", [0.0, 1e-3, 1e6])
def test_one_row_moves_an_answer_no_further_whatever_the_request(group, one_file, unit):
    X, y = group.tables["north"]
    X = np.vstack([[1e30, -1e30, np.nan, 0], X[1:]])
    model = one_file.model_
    problem = model.agreed_problem()
    layout = problem.kind.layout
    levels = np.random.default_rng(0).integers(-MOST_LEVEL, MOST_LEVEL, (layout.height, layout.width))
    request = Request(Asked(number=1, unit=unit), levels)

    def slopes(rows):
        return model.participant(problem, X[rows], y[rows]).answer(request).slopes

    for row in range(5):
        moved = slopes(slice(None)) - slopes(np.arange(len(y)) != row)
        np.testing.assert_array_equal(moved, slopes([row]))
        assert np.linalg.norm(moved) <= group.plan.protection.rounds.length


def test_an_exact_model_cannot_draw_exact_answers(group):
    exact = group.plan.estimator(refine_rounds=0).fit(*group.tables["north"]).model_
    assert exact.agreed_problem().kind == private_round_kind(group.plan)


def test_the_ledger_is_charged_once_and_each_round_is_answered_once(group, tmp_path):
    ledger = tf.Ledger(tmp_path / "ledger.json")
    sender = Sender.checked("north", **PRIVACY, ledger=ledger, trust=group.a.public)
    with pytest.raises(BudgetError, match="has no share"):
        RoundSender(group.plan, sender)
    group.share("north", ledger=ledger)
    kind = private_round_kind(group.plan)
    (paid,) = ledger.releases()
    with pytest.raises(BudgetError, match="not the rows"):
        RoundSender(group.plan, sender, counts="other")

    def answer(number, request):
        own = RoundSender(group.plan, sender, counts=paid.counts)
        return own.answer(kind.answering(request), number, kind.new_total().export)

    answers = [answer(number, "a").to_bytes() for number in range(1, ROUNDS + 1)]
    assert len(set(answers)) == ROUNDS and answer(2, "other weights").to_bytes() == answers[1]
    assert ledger.spent("north") == (1.0, 1e-6)
    assert [release.round for release in ledger.releases()] == list(range(ROUNDS + 1))
    with pytest.raises(BudgetError, match="pays for only 4"):
        answer(ROUNDS + 1, "a")
    with pytest.raises(BudgetError, match="has no share"):
        RoundSender(group.plan, replace(sender, version=1))
    for stored in tmp_path.glob("ledger.json.shares/*"):
        stored.unlink()
    with pytest.raises(BudgetError, match="is lost"):
        answer(2, "a")


def test_rounds_may_not_use_people_that_the_share_held_out(group, tmp_path):
    sender = Sender.checked("north", **PRIVACY, ledger=tf.Ledger(tmp_path / "ledger.json"), trust=group.a.public)
    split = Split(0.2, "patient")
    sender.spend(sender.release_of(group.plan, "", split), lambda: group.share("north", ledger=False))
    RoundSender(group.plan, sender, split)
    for other in (Split(), Split(0.1, "patient")):
        with pytest.raises(BudgetError, match="did not hold out"):
            RoundSender(group.plan, sender, other)


@pytest.mark.parametrize(
    ("options", "reason"), [({"expected_rows": 500}, "pay only from"), ({"delta": 0.0}, "need `delta=`")]
)
def test_where_rounds_would_not_pay_the_one_file_has_it_all(options, reason):
    with pytest.warns(tf.TallyflyWarning, match=reason):
        plan = with_rounds(**options).plan
    assert plan.protection.rounds is None and not plan.estimator().refine_rounds
    assert plan.payload_kind == Consortium(**options).plan.payload_kind


def test_private_rounds_beat_one_file_where_rows_are_many():
    rng = np.random.default_rng(0)
    X = np.clip(rng.normal(size=(40_000, 1)) + 0.4 * rng.normal(size=(40_000, 8)), -4, 4)
    y = (4 * (X[:, 0] - X[:, 1]) + X[:, 2] + rng.logistic(size=len(X)) > 2).astype(int)
    keys = [tf.Key.generate(name) for name in "ab"]
    known = {"bounds": (-4 * np.ones(8), 4 * np.ones(8)), "classes": [0, 1], "expected_rows": 30_000}
    parties = {"north": (X[:20_000], y[:20_000]), "south": (X[20_000:30_000], y[20_000:30_000])}
    losses = []
    for rounds in (0, 15):
        estimator = tf.WiSARDClassifier(refine_rounds=rounds)
        plan = tf.make_plan(estimator, keyholders=[key.public for key in keys], **known, **PRIVACY)
        model = tf.load(tf.federate(plan, parties, **PRIVACY, keyholders=keys).to_bytes())
        losses.append(-model.predict_log_proba(X[30_000:])[np.arange(10_000), y[30_000:]].mean())
    assert model.is_private_ and model.is_refined_ and losses[1] < losses[0]
    np.testing.assert_allclose(model.explain(X[:9]).sum(axis=1)[:, 1], model.decision_function(X[:9]), atol=1e-8)


def test_sealed_rounds_without_noise_give_the_pooled_weights():
    group = Consortium(tf.WiSARDClassifier(n_rams=64, tuple_size=6, refine_rounds=ROUNDS), NO_NOISE)
    group.tables = {party: (X, (y + (X[:, 3] > 1)) % 3) for party, (X, y) in group.tables.items()}
    model = tf.federate(group.plan, group.tables, None, keyholders=group.keyholders)
    pooled = group.fitted(*group.tables)
    assert pooled.weights_.any()
    np.testing.assert_array_equal(model.weights_, pooled.weights_)
