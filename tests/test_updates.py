"""Updates: only the change is sent, and nothing is ever counted twice or missed."""

import warnings
from itertools import permutations

import numpy as np
import pytest
from devices import BOUNDS, ESTIMATORS, ROWS, Device, assert_pooled, plan_for, pooled
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf

PLAN = plan_for("blend")


@pytest.mark.parametrize("family", ESTIMATORS)
def test_updates_add_up_to_the_pooled_model(family):
    plan = plan_for(family)
    north, south = Device(plan, "north"), Device(plan, "south")
    files = [north.send(0), south.send(1), north.send(2), north.send(3), south.send(4)]
    model = plan.merge(files[:2])
    for update in files[2:]:
        model = plan.merge([update.to_bytes(), model.to_bytes()])
    at_once = plan.merge(files[::-1])
    assert_pooled(model, plan, range(5))
    assert model.to_bytes() == at_once.to_bytes()
    assert [(part.party, part.version, part.rows) for part in model.contributions_] == [
        ("north", 2, 3 * ROWS),
        ("south", 1, 2 * ROWS),
    ]


@pytest.mark.parametrize("family", ESTIMATORS)
def test_an_update_holds_only_the_new_rows(family):
    plan = plan_for(family)
    device = Device(plan)
    device.send(0)
    update = device.send(1)
    alone = pooled(plan, [1]).share("north", None)
    assert update.contributions[0].rows == ROWS
    if family == "bloom":
        assert 0 < update.counts.sum() < alone.counts.sum()
    else:
        assert update.payload == alone.payload


def test_a_model_may_be_an_object_a_path_or_bytes_in_any_place(tmp_path):
    device = Device(PLAN)
    model = PLAN.merge([device.send(0), Device(PLAN, "south").send(1)])
    before = model.to_bytes()
    model.save(tmp_path / "model.tally")
    updates = device.send(2), device.send(3)
    for earlier in model, before, tmp_path / "model.tally":
        for order in permutations([earlier, *updates]):
            assert_pooled(PLAN.merge(order), PLAN, range(4))
    assert model.to_bytes() == before


def test_two_models_merge_unless_they_overlap():
    a, b, c = (Device(PLAN, name).send(batch) for batch, name in enumerate("abc"))
    assert_pooled(PLAN.merge([PLAN.merge([a, b]), PLAN.merge([c])]), PLAN, range(3))
    with pytest.warns(tf.TallyflyWarning, match="already"):
        assert_pooled(PLAN.merge([PLAN.merge([a, b]), PLAN.merge([a, b, c])]), PLAN, range(3))
    with pytest.raises(tf.MergeError, match="count twice"):
        PLAN.merge([PLAN.merge([a, b]), PLAN.merge([b, c])])


def test_a_gap_is_refused():
    device = Device(PLAN)
    first, _, third = device.send(0), device.send(1), device.send(2)
    with pytest.raises(tf.MergeError, match=r"follows version 1 .* reaches only version 0") as refusal:
        PLAN.merge([PLAN.merge([first]), third])
    assert refusal.value.party == "north"
    with pytest.raises(tf.MergeError, match="which is not here"):
        PLAN.merge([third])


def test_a_repeat_counts_once():
    device = Device(PLAN)
    files = [device.send(batch) for batch in range(3)]
    model = PLAN.merge([*files, files[1], Device(PLAN, "south").send(3)])
    for again in [*files, device.local.share("north", None, version=2), files[1] + files[2]]:
        with pytest.warns(tf.TallyflyWarning, match="merged into the earlier model already"):
            assert PLAN.merge([again, model]).to_bytes() == model.to_bytes()


def test_a_fork_is_refused():
    device = Device(PLAN)
    first = device.send(0)
    twin = device.restarted()
    ours, theirs, after_theirs = device.send(1), twin.send(2), twin.send(3)
    model = PLAN.merge([first, ours, Device(PLAN, "south").send(4)])
    for files in [first, ours, theirs], [model, theirs], [model, after_theirs], [model, theirs, after_theirs]:
        with pytest.raises(tf.MergeError, match=r"two different|two histories|count twice"):
            PLAN.merge(files)


@given(st.data())
def test_whatever_arrives_is_refused_or_counted_exactly(data):
    """Whole shares and updates since any earlier version, which are lost, repeated and reordered."""
    plan = plan_for("table")
    device = Device(plan)
    files = [device.send(0)]
    for batch in range(1, 5):
        files.append(device.send(batch, since=data.draw(st.sampled_from([None, *files]))))
    model = plan.merge([Device(plan, "south").send(5)])
    for arrivals in data.draw(st.lists(st.lists(st.sampled_from(files), min_size=1, max_size=4), max_size=5)):
        with warnings.catch_warnings(action="ignore"):
            try:
                model = plan.merge([model, *arrivals])
            except tf.MergeError:
                continue
        version = model.contributions_[0].version
        assert version >= max(file.contributions[0].version for file in arrivals)
        assert_pooled(model, plan, [*range(version + 1), 5])


def test_an_update_follows_a_whole_share_or_the_updates_that_equal_it():
    device = Device(PLAN)
    chain = [device.send(0), device.send(1)]
    whole = device.local.share("north", None, version=1)
    update = device.send(2, since=whole)
    assert_pooled(PLAN.merge([*chain, update]), PLAN, range(3))
    assert_pooled(PLAN.merge([whole, update]), PLAN, range(3))


def test_updates_add_to_one_another_and_to_a_share():
    device = Device(PLAN)
    first, second, third = (device.send(batch) for batch in range(3))
    assert_pooled(PLAN.merge([first, (second + third).to_bytes()]), PLAN, range(3))
    assert_pooled(PLAN.merge([sum([first, second, third]).to_bytes()]), PLAN, range(3))
    with pytest.raises(tf.MergeError, match="reaches only"):
        first + third


@pytest.mark.parametrize("family", ["blend", "dict", "bloom", "novelty"])
@pytest.mark.parametrize("saves_before_sharing", [False, True])
def test_a_device_goes_on_from_its_saved_model(family, saves_before_sharing):
    plan = plan_for(family)
    device = Device(plan)
    files = []
    for batch in range(4):
        device.learn(batch)
        saved = device.local.to_bytes()
        files.append(device.share())
        device.local = tf.load(saved if saves_before_sharing else device.local.to_bytes())
        device.last = files[-1].to_bytes()
    assert_pooled(plan.merge(files), plan, range(4))


def test_rows_learned_before_a_restart_are_in_the_next_update():
    device = Device(PLAN)
    files = [device.send(0), device.send(1)]
    device.learn(2)
    assert_pooled(PLAN.merge([*files, device.restarted().send(3)]), PLAN, range(4))


def test_a_model_fitted_afresh_needs_all_the_files_or_only_the_new_rows():
    device = Device(PLAN)
    files = [device.send(0), device.send(1)]
    with pytest.raises(tf.InvalidValueError, match="only an update"):
        pooled(PLAN, range(3)).share("north", None, since=files[1])
    with pytest.raises(tf.InvalidValueError, match="lack some that were sent"):
        pooled(PLAN, [2]).share("north", None, since=files)
    assert_pooled(PLAN.merge([*files, pooled(PLAN, range(3)).share("north", None, since=files)]), PLAN, range(3))
    for batches in [1], [0, 1]:
        with pytest.raises(tf.InvalidValueError, match="would count twice"):
            pooled(PLAN, batches).share("north", None, since=files[1], only_new=True)
    device.local = pooled(PLAN, [2])
    files += [device.share(only_new=True), device.send(3)]
    assert_pooled(PLAN.merge(files), PLAN, range(4))


def test_forgotten_rows_leave_the_saved_model_and_end_the_updates():
    device = Device(PLAN)
    first, second = device.send(0), device.send(1)
    device.local.forget(*device.rows(1))
    assert len(device.local.to_bytes()) < len(pooled(PLAN, [0]).to_bytes()) + 100
    device.learn(2)
    with pytest.raises(tf.InvalidValueError, match="until it forgets"):
        device.share()
    model = PLAN.merge([first, second, Device(PLAN, "south").send(3)])
    whole = device.local.share("north", None, version=2)
    with pytest.raises(tf.MergeError, match="count twice"):
        PLAN.merge([model, whole])
    assert_pooled(PLAN.merge([model, whole], take_out=[first, second]), PLAN, [0, 2, 3])


def test_since_must_be_the_party_s_own_earlier_share():
    device = Device(PLAN)
    first = device.send(0, version=3)
    assert device.send(1).contributions[0].version == 4
    refused = {
        "higher `version=`": {"since": first, "version": 3},
        "alone": {"since": Device(PLAN, "south").send(0)},
        "another plan": {"since": Device(plan_for("table")).send(0)},
        "expected a share": {"since": 3},
        "are for an update": {"only_new": True},
        "for a private update": {"since": first, "new_people": True},
    }
    for words, options in refused.items():
        with pytest.raises(tf.TallyflyError, match=words):
            device.local.share("north", None, **options)


def test_an_empty_update_changes_only_the_version():
    north, south = Device(PLAN), Device(PLAN, "south")
    model = PLAN.merge([north.send(0), south.send(1), north.share(), south.share()])
    assert_pooled(model, PLAN, range(2))
    assert [part.version for part in model.contributions_] == [1, 1]


@pytest.mark.parametrize("family", sorted(set(ESTIMATORS) - {"bloom"}))
def test_a_window_slides(family):
    plan = plan_for(family)
    device = Device(plan)
    files = [device.send(batch) for batch in range(5)]
    model = plan.merge(files[:2])
    for at in range(2, 5):
        model = plan.merge([model.to_bytes(), files[at]], take_out=files[at - 2].to_bytes())
        assert_pooled(model, plan, [at - 1, at])
    assert model.contributions_[0].rows == 2 * ROWS
    with pytest.warns(tf.TallyflyWarning, match="already"):
        assert_pooled(plan.merge([model, *files]), plan, [3, 4])
    assert_pooled(plan.merge(files, take_out=files[1]), plan, [0, 2, 3, 4])
    assert_pooled(plan.merge([(sum(files) - files[0]).to_bytes()]), plan, range(1, 5))


def test_only_what_went_in_comes_out_and_only_once():
    device = Device(PLAN)
    first, second = device.send(0), device.send(1)
    model = PLAN.merge([first, Device(PLAN, "south").send(2)])
    for stranger in second, Device(PLAN).send(1), Device(PLAN, "east").send(0):
        with pytest.raises(tf.MergeError, match="not one of the files"):
            PLAN.merge([model], take_out=stranger)
    without = PLAN.merge([model], take_out=first)
    with pytest.raises(tf.MergeError, match="has been already"):
        PLAN.merge([without], take_out=first)
    assert_pooled(PLAN.merge([without, second]), PLAN, [1, 2])
    assert len(PLAN.merge([without], leave_out="north").contributions_) == 1
    with pytest.raises(tf.MergeError, match="leaves no share"):
        PLAN.merge([first], take_out=first)


def test_bits_cannot_be_taken_out():
    plan = plan_for("bloom")
    device = Device(plan)
    files = [device.send(0), device.send(1)]
    with pytest.raises(tf.MergeError, match="counting-bloom"):
        plan.merge(files, take_out=files[0])


def test_a_party_s_history_is_bounded(monkeypatch):
    monkeypatch.setattr("tallyfly.sharing.contribution.MOST_STEPS", 2)
    device = Device(PLAN)
    files = [device.send(batch) for batch in range(4)]
    model = PLAN.merge([*files, Device(PLAN, "south").send(4)])
    assert len(model.contributions_[0].history) == 2
    with pytest.warns(tf.TallyflyWarning, match="left out"):
        assert_pooled(PLAN.merge([model, files[0], files[1]]), PLAN, range(5))


def test_a_model_must_hold_its_parties_rows_and_no_others():
    device = Device(PLAN)
    first = device.send(0)
    with pytest.raises(tf.MergeError, match="own model"):
        PLAN.merge([device.local])
    learned = PLAN.merge([first]).partial_fit(*device.rows(1))
    forgot = PLAN.merge([first]).forget(*(part[:5] for part in device.rows(0)))
    for model in learned, forgot, learned.to_bytes():
        with pytest.raises(tf.MergeError, match="since it was merged"):
            PLAN.merge([model])
    with pytest.raises(tf.MergeError, match="another plan"):
        plan_for("table").merge([PLAN.merge([first])])


def test_settings_carry_over_but_refinement_does_not():
    device = Device(PLAN)
    model = PLAN.merge([device.send(0)]).set_params(class_prior="uniform")
    refined = tf.refine(model, [device.rows(0)], rounds=2)
    with pytest.warns(tf.TallyflyWarning, match="must be refined again"):
        updated = PLAN.merge([refined, device.send(1)])
    assert updated.class_prior == "uniform" and not updated.is_refined_


def test_what_a_filter_observes_is_in_its_update():
    plan = plan_for("novelty")
    device = Device(plan)
    first = device.send(0)
    device.local.observe(device.rows(1)[0])
    model = plan.merge([first]).calibrate(device.rows(2)[0])
    with pytest.warns(tf.TallyflyWarning, match="must be calibrated again"):
        assert_pooled(plan.merge([model, device.share()]), plan, range(2))


def test_max_rows_counts_all_of_a_party_s_files():
    device = Device(PLAN)
    model = PLAN.merge([device.send(0)])
    with pytest.raises(tf.MergeError, match=f"claims {2 * ROWS} rows"):
        PLAN.merge([model, device.send(1)], max_rows=ROWS)


def test_the_audit_takes_neither_a_model_nor_a_first_share_for_a_flood():
    rng = np.random.default_rng(0)
    X = rng.uniform(*BOUNDS, (30_000, 4))
    y = np.where(X[:, 0] > 0, "sit", "walk")
    locals_ = {name: PLAN.estimator().fit(X[at::3], y[at::3]) for at, name in enumerate("abc")}
    firsts = {name: local.share(name, None) for name, local in locals_.items()}
    updates = [
        local.partial_fit(X[at : at + 5], y[at : at + 5]).share(name, None, since=firsts[name])
        for at, (name, local) in enumerate(locals_.items())
    ]
    model = PLAN.merge(firsts.values())
    with warnings.catch_warnings(action="error"):
        PLAN.merge([model, *updates])
        PLAN.merge([*firsts.values(), *updates])
    flipped = locals_["a"].partial_fit(X[:2000], np.where(y[:2000] == "sit", "walk", "sit"))
    with pytest.warns(tf.TallyflyWarning, match=r"'a'.* stands out"):
        PLAN.merge([model, flipped.share("a", None, since=firsts["a"])])
