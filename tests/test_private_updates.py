"""Private, sealed and signed updates: what they count, cost and state."""

from itertools import combinations

import numpy as np
import pytest
from devices import ROWS, Device, assert_pooled, plan_for, pooled
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf
from tallyfly.sharing import spending
from tallyfly.sharing.history import Follows
from tallyfly.sums.privacy import Privacy

pytestmark = pytest.mark.filterwarnings("ignore:.*(noise|drown)")
PLAN = plan_for("blend")
FAINT = {"epsilon": 1e9, "ledger": False}  # noise that is all but surely 0
REAL = {"epsilon": 1.0, "allow_noisy": True}


def spent(party="north"):
    return tf.Ledger().spent(party)[0]


def test_a_private_update_counts_only_the_new_rows():
    device = Device(PLAN, **FAINT)
    files = [device.send(0), device.send(1), device.restarted().send(2)]
    np.testing.assert_array_equal(files[1].counts, pooled(PLAN, [1]).share("north", None).counts)
    model = PLAN.merge([PLAN.merge(files[:2]).to_bytes(), files[2]])
    np.testing.assert_array_equal(model.tally_.table, pooled(PLAN, range(3)).tally_.table)
    assert model.contributions_[0].estimated_rows == 3 * ROWS


def test_its_noise_is_its_own_and_the_model_allows_for_every_draw():
    device = Device(PLAN, budget=3, **REAL)
    first, update = device.send(0), device.send(1, epsilon=2.0)
    noises = [file.counts - pooled(PLAN, [at]).share("x", None).counts for at, file in enumerate([first, update])]
    variances = [PLAN.payload_kind.noise(Privacy(epsilon)).variance for epsilon in (1.0, 2.0)]
    assert abs(np.corrcoef(*(noise.ravel() for noise in noises))[0, 1]) < 0.2
    assert noises[1].var() == pytest.approx(variances[1], rel=0.4)
    model = tf.load(PLAN.merge([PLAN.merge([first]), update]).to_bytes())
    assert model.tally_.noise.variance == pytest.approx(sum(variances))
    assert model.contributions_[0].privacy == Privacy(3.0) and model.is_private_
    assert PLAN.merge([(first + update).to_bytes()]).to_bytes() == model.to_bytes()


def test_it_spends_again_and_only_once():
    device = Device(PLAN, **REAL)
    first = device.send(0)
    with pytest.raises(tf.BudgetError, match=r"budget=2.*new_people=True"):
        device.send(1)
    update = device.share(budget=2)
    again = device.restarted().local.share("north", since=first, budget=2, **REAL)
    assert again.to_bytes() == update.to_bytes() and spent() == 2
    with pytest.raises(tf.BudgetError):
        device.send(2, budget=2)


def test_new_people_cost_nothing_more():
    device = Device(PLAN, **REAL)
    files = [device.send(0), device.send(1, new_people=True), device.send(2, new_people=True)]
    assert spent() == PLAN.merge(files).contributions_[0].privacy.epsilon == 1
    files.append(device.send(3, budget=2))
    files.append(device.send(4, new_people=True))
    assert spent() == PLAN.merge(files).contributions_[0].privacy.epsilon == 2


def test_people_are_new_only_once():
    device = Device(PLAN, **REAL)
    first = device.send(0)
    device.send(1, new_people=True)
    with pytest.raises(tf.BudgetError, match="budget=2"):
        device.send(2, since=first, new_people=True)
    device.share(since=first, new_people=True, budget=2)
    assert spent() == 2


def test_people_are_not_new_beside_a_share_that_the_update_does_not_follow():
    device = Device(PLAN, **REAL)
    device.send(0)
    device.last = device.local.share("north", 1.0, ledger=False)
    with pytest.raises(tf.BudgetError):
        device.send(1, new_people=True)


@given(st.lists(st.tuples(st.integers(0, 7), st.booleans(), st.integers(1, 4)), min_size=1, max_size=7))
def test_the_total_is_that_of_the_dearest_person(updates):
    releases, ancestors = [], []
    for version, (parent, is_new, epsilon) in enumerate(updates):
        has_parent = parent < version
        follows = Follows(parent, "0" * 16, new_people=is_new) if has_parent else None
        key = releases[parent].key if has_parent else ""
        releases.append(spending.Release("a", "", version, Privacy(epsilon), "", follows=follows, parent=key))
        ancestors.append({parent, *ancestors[parent]} if has_parent else set())
    everyone = range(len(releases))
    possible = (
        chosen
        for size in everyone
        for chosen in combinations(everyone, size + 1)
        if not any(releases[at].has_new_people and ancestors[at] & set(chosen) for at in chosen)
    )
    assert spending.total(releases)[0] == max(sum(updates[at][2] for at in chosen) for chosen in possible)


def test_which_rows_of_a_model_fitted_afresh_are_new_is_never_guessed():
    first = Device(PLAN, **REAL).send(0)
    corrected = pooled(PLAN, [0]).forget(*(part[:5] for part in Device.rows(0)))
    for model in corrected, pooled(PLAN, [0, 1]), pooled(PLAN, [1]):
        with pytest.raises(tf.InvalidValueError, match="only_new=True"):
            model.share("north", since=first, new_people=True, **REAL)
    with pytest.raises(tf.InvalidValueError, match="would count twice"):
        pooled(PLAN, [0]).share("north", since=first, only_new=True, new_people=True, **REAL)
    fresh = pooled(PLAN, [1])
    update = fresh.share("north", since=first, only_new=True, budget=2, **REAL)
    assert fresh.share("north", since=first, budget=2, **REAL).to_bytes() == update.to_bytes()
    assert spent() == 2


def test_new_people_among_what_may_be_the_old_rows_are_doubted():
    first = Device(PLAN, **REAL).send(0)
    with pytest.warns(tf.TallyflyWarning, match="understates its epsilon"):
        pooled(PLAN, [0, 1]).share("north", since=first, only_new=True, new_people=True, **REAL)


def test_a_batch_that_was_sent_is_never_new():
    device = Device(PLAN, **REAL)
    device.send(0)
    device.send(1, new_people=True)
    for batch in 0, 1:
        with pytest.raises(tf.InvalidValueError, match="would count twice"):
            pooled(PLAN, [batch]).share("north", since=device.last, only_new=True, budget=9, **REAL)
    with pytest.raises(tf.InvalidValueError, match="are not new"):
        device.send(1, new_people=True)
    assert len(tf.Ledger().releases()) == 2


def test_people_whose_ids_were_counted_are_not_new():
    local = PLAN.estimator()
    last = None
    for batch, first_id in enumerate([0, ROWS, 2 * ROWS - 1]):
        local.partial_fit(*Device.rows(batch), groups=first_id + np.arange(ROWS), rows_per_person=2)
        if batch < 2:
            last = local.share("north", since=last, new_people=bool(batch), **REAL)
    with pytest.raises(tf.InvalidValueError, match="are not new"):
        local.share("north", since=last, new_people=True, **REAL)
    assert spent() == 1


def test_the_ledger_must_have_the_share_that_is_followed(tmp_path):
    device = Device(PLAN, **REAL)
    device.send(0)
    with pytest.raises(tf.BudgetError, match="the one that it used"):
        device.send(1, ledger=tf.Ledger(tmp_path / "another.json"))


def test_clear_rows_in_a_private_model_do_not_pass_for_private():
    model = PLAN.merge([Device(PLAN, **REAL).send(0)]).partial_fit(*Device.rows(1))
    model.model_.split = None  # as in the files of 0.1.0
    with pytest.raises(tf.MergeError, match="since it was merged"):
        PLAN.merge([model.to_bytes()])


def test_a_threshold_does_not_hide_clear_rows():
    plan = plan_for("novelty")
    X, _ = Device.rows(1)
    share = Device(plan, **FAINT | {"epsilon": 20.0}).send(0)
    with pytest.warns(tf.TallyflyWarning, match="calibrated again"):
        assert plan.merge([plan.merge([share]).calibrate(X)]).is_private_
    model = plan.merge([share]).partial_fit(X).calibrate(X)
    model.model_.split = None
    with pytest.raises(tf.MergeError, match="since it was merged"):
        plan.merge([model.to_bytes()])


def test_with_no_ledger_the_caller_must_say_that_the_rows_are_new():
    first = Device(PLAN, **FAINT).send(0)
    with pytest.raises(tf.InvalidValueError, match="only_new=True"):
        pooled(PLAN, [1]).share("north", since=first, **FAINT)
    update = pooled(PLAN, [1]).share("north", since=first, only_new=True, **FAINT)
    assert PLAN.merge([first, update]).class_count_.sum() == 2 * ROWS


def test_a_device_that_saved_before_it_shared_finds_its_place_by_the_ledger():
    device = Device(PLAN, budget=40, epsilon=20.0, allow_noisy=True)
    device.learn(0)
    saved = device.local.to_bytes()
    device.share()
    device.local = tf.load(saved)
    device.send(1)
    assert tf.Ledger().releases()[-1].counts == PLAN.payload_kind.digest(pooled(PLAN, [1]).model_.sums())


def test_a_forgotten_row_is_never_a_negative_update():
    device = Device(PLAN, budget=9, **REAL)
    device.send(0)
    device.local.forget(*(part[:20] for part in device.rows(0)))
    with pytest.raises(tf.InvalidValueError, match="never a difference"):
        device.share()
    assert spent() == 1


def test_an_update_is_as_private_as_what_it_follows():
    for first, second in (FAINT, {"epsilon": None}), ({}, FAINT):
        device = Device(PLAN, **first)
        device.send(0)
        with pytest.raises(tf.InvalidValueError, match="an update to it must"):
            device.send(1, **second)


def test_only_a_clear_share_comes_out_of_a_noisy_model():
    noisy, clear = Device(PLAN, **REAL).send(0), Device(PLAN, "south").send(1)
    model = PLAN.merge([noisy, clear], allow_noisy=True)
    with pytest.raises(tf.MergeError, match="only a clear share"):
        PLAN.merge([model], take_out=noisy)
    left = PLAN.merge([model], take_out=clear, leave_out="south")
    assert left.to_bytes() == PLAN.merge([noisy]).to_bytes()


@pytest.fixture
def keys():
    return {name: tf.Key.generate(name) for name in ("ethics", "registry", "north", "south", "east")}


def protected(keys, parties=(), is_sealed=True, **options):
    holders = {"keyholders": (keys["ethics"].public, keys["registry"].public)} if is_sealed else {}
    listed = {"parties": tuple(keys[name].public for name in parties)} if parties else {}
    return plan_for("blend", **holders, **listed, **options)


def opened(plan, keys, shares):
    return [*shares, keys["ethics"].unseal(plan, shares), keys["registry"].unseal(plan, shares)]


def test_sealed_updates_are_opened_in_a_sum_of_their_own(keys):
    plan = protected(keys, epsilon=1.0, expected_rows=5000)
    devices = [Device(plan, name, trust=keys["ethics"].public, **REAL) for name in ("north", "south")]
    firsts = opened(plan, keys, [device.send(at) for at, device in enumerate(devices)])
    updates = opened(plan, keys, [devices[0].send(2, budget=2), devices[1].send(3, new_people=True)])
    model = plan.merge(firsts)
    updated = tf.load(plan.merge([*updates, model.to_bytes()]).to_bytes())
    assert updated.to_bytes() == plan.merge([*updates, *firsts]).to_bytes()
    assert updated.tally_.noise.variance == pytest.approx(2 * model.tally_.noise.variance)
    assert [part.privacy.epsilon for part in updated.contributions_] == [spent("north"), spent("south")] == [2, 1]
    with pytest.warns(tf.TallyflyWarning, match="already"):
        assert plan.merge([updated, *updates]).to_bytes() == updated.to_bytes()
    with pytest.raises(tf.MergeError, match="which is not here"):
        plan.merge(updates)
    with pytest.raises(tf.MergeError, match="cannot be taken out"):
        plan.merge([updated], take_out=firsts[0])


def test_a_sealed_gap_is_found_before_the_sum_is_opened(keys):
    plan = protected(keys, epsilon=1.0, expected_rows=5000)
    north, south = (Device(plan, name, trust=keys["ethics"].public, budget=3, **REAL) for name in ("north", "south"))
    first = north.send(0)
    model = plan.merge(opened(plan, keys, [first]))
    north.send(1)  # which is lost
    for share, words in (north.send(2), "version 0, which the model has"), (first, "does not follow"):
        with pytest.raises(tf.MergeError, match=words):
            tf.Envelopes.of(plan, [share], onto=model)
    newcomer = south.send(3)
    with pytest.raises(tf.MergeError, match="does not have its party"):
        tf.Envelopes.of(plan, [south.send(4)], onto=model)
    shares = [north.share(since=first, budget=4), newcomer]
    assert tf.Envelopes.of(plan, shares, onto=model).parties == ("north", "south")
    assert [part.version for part in plan.merge([model, *opened(plan, keys, shares)]).contributions_] == [3, 0]


def exact_devices(plan, keys, names):
    trust = [keys[name].public for name in ("ethics", *names)]
    return [Device(plan, name, trust=trust, key=keys[name]) for name in names]


def test_exact_sealed_updates_keep_to_the_same_parties(keys):
    names = "north", "south", "east"
    plan = protected(keys, names, min_parties=2)
    devices = exact_devices(plan, keys, names)
    model = plan.merge(opened(plan, keys, [device.send(at) for at, device in enumerate(devices)]))
    updates = [device.send(3 + at) for at, device in enumerate(devices)]
    with pytest.raises(tf.MergeError, match="same parties or none"):
        opened(plan, keys, updates[:2])
    assert_pooled(plan.merge([model, *opened(plan, keys, updates)]), plan, range(6))


def test_a_signed_plan_takes_signed_updates_and_no_stranger_s_model(keys):
    plan = protected(keys, ("north", "south"), is_sealed=False)
    device = Device(plan, key=keys["north"])
    model = plan.merge([device.send(0)])
    update = device.send(1)
    assert_pooled(plan.merge([model, update]), plan, range(2))
    assert_pooled(plan.merge([update], onto=model.to_bytes()), plan, range(2))
    for saved in model.to_bytes(), tf.load(model.to_bytes()):
        with pytest.raises(tf.MergeError, match="`onto=`"):
            plan.merge([saved, update])
    unsigned = tf.Share.of(update.header.kind, update.decode(), update.fingerprint, update.contributions)
    with pytest.raises(tf.MergeError, match="not signed"):
        plan.merge([model, unsigned])
