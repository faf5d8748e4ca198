"""A wider plan merges what was counted before, and lifts no limit."""

from dataclasses import replace

import numpy as np
import pytest
from devices import ESTIMATORS, Device, assert_pooled, plan_for, pooled
from test_private_updates import REAL, exact_devices, keys, opened, protected, spent  # noqa: F401

import tallyfly as tf

pytestmark = pytest.mark.filterwarnings("ignore:.*(noise|drown)")
PLAN = plan_for("blend")
JOGGING = 10, ("jog", "walk")
SWIMMING = 11, ("sit", "swim")


@pytest.mark.parametrize("family", sorted(set(ESTIMATORS) - {"novelty"}))
def test_devices_that_add_different_classes_agree(family):
    plan = plan_for(family)
    north, south = Device(plan), Device(plan, "south")
    firsts = [north.send(0), south.send(1), north.send(2)]
    north.learn(3)
    north.local = north.local.with_classes(["jog"])
    south.local = south.local.with_classes(["swim"])
    updates = [north.restarted().send(JOGGING), south.send(SWIMMING)]
    ours = north.local.plan_.with_classes(updates[1].added_classes)
    theirs = tf.load(south.local.plan_.with_classes(north.local.classes_).to_bytes())
    assert ours == theirs and ours.classes == ("jog", "sit", "swim", "walk")
    model = ours.merge([*firsts, *updates])
    assert_pooled(model, replace(plan, classes=ours.classes), [0, 1, 2, 3, JOGGING, SWIMMING])
    assert theirs.merge([plan.merge(firsts).to_bytes(), *updates[::-1]]).to_bytes() == model.to_bytes()
    if family != "bloom":
        assert_pooled(ours.merge([model], take_out=firsts), ours, [3, JOGGING, SWIMMING])


def test_a_narrower_plan_names_the_classes_that_it_lacks():
    share = Device(PLAN.with_classes(["jog"])).send(JOGGING)
    for plan in PLAN, PLAN.with_classes(["swim"]):
        with pytest.raises(tf.MergeError, match="added to this plan since: 'jog'"):
            plan.merge([share])
    with pytest.raises(tf.MergeError, match="another plan"):
        plan_for("table").with_classes(["jog"]).merge([share])
    with pytest.raises(tf.MergeError, match="different classes"):
        share + Device(PLAN, "south").send(0)


def test_a_widened_share_can_be_passed_on():
    wider = PLAN.with_classes(["jog"])
    total = wider.merge([Device(PLAN).send(0)]).model_.total()
    assert_pooled(wider.merge([total.to_bytes()]), wider, [0])


def test_a_model_fitted_afresh_follows_a_narrower_share():
    first = Device(PLAN).send(0)
    wider = PLAN.with_classes(["jog"])
    update = pooled(wider, [0, JOGGING]).share("north", None, since=first)
    assert_pooled(wider.merge([first, update]), wider, [0, JOGGING])


def test_what_cannot_be_a_new_class():
    assert PLAN.with_classes(["sit"]) is PLAN.with_classes([]) is PLAN
    assert PLAN.with_classes("jog") == PLAN.with_classes(np.array(["jog", "jog"]))
    for classes, words in ([7], "of the type"), (["Sit"], "reads 'Sit' as"), ([" "], "needs a name"), (None, "Unknown"):
        with pytest.raises(tf.InvalidValueError, match=words):
            PLAN.with_classes(classes)
    with pytest.raises(tf.InvalidValueError, match="no classes"):
        plan_for("novelty").with_classes(["jog"])


def test_a_prior_gains_a_weight():
    plan = tf.make_plan(tf.WiSARDClassifier(class_prior=[1, 3]), bounds=([0], [1]), classes=[0, 5])
    wider = plan.with_classes([2.0]).with_classes([9])
    assert wider == plan.with_classes([9]).with_classes([2])
    assert wider.classes == (0, 2, 5, 9) and wider.settings["class_prior"] == [1, 2, 3, 2]


def test_an_estimator_that_made_its_own_plan_can_be_widened():
    local = tf.WiSARDClassifier(refine_rounds=2).fit(*Device.rows(0))
    with pytest.warns(tf.TallyflyWarning, match="refined again"):
        wider = local.with_classes(["jog"])
    assert wider.partial_fit(*Device.rows(JOGGING)).class_count_.all()
    assert local.class_count_.shape == (2,) and local.is_refined_


@pytest.mark.parametrize("family", ["blend", "table", "additive"])
def test_a_private_share_gets_the_noise_that_the_class_would_have_had(family):
    plan = plan_for(family)
    share = Device(plan, **REAL).send(0)
    wider = plan.with_classes(["swim", "jog"])
    model = wider.merge([share])
    table = model.tally_.table
    np.testing.assert_array_equal(table[:, [1, 3]], share.counts)
    if plan.has_cells:
        assert table[:, [0, 2]].var() == pytest.approx(model.tally_.noise.variance, rel=0.25)
    stepwise = plan.merge([share]).with_classes(["swim"]).with_classes(["jog"])
    assert stepwise.to_bytes() == model.to_bytes() == wider.merge([model.model_.total().to_bytes()]).to_bytes()
    assert tf.load(model.to_bytes()).is_private_


def test_the_ledger_knows_a_party_and_its_table_under_any_classes():
    device = Device(PLAN, **REAL)
    device.send(0)
    device.local = device.local.with_classes(["jog"])
    for name in "north", "alias":
        with pytest.raises(tf.BudgetError):
            device.local.share(name, **REAL)
    device.send(JOGGING, new_people=True)
    assert spent() == 1
    pooled(PLAN.with_classes(["jog"]), [(3, ("jog", "sit"))]).share("south", **REAL)
    with pytest.raises(tf.BudgetError):
        pooled(PLAN.with_classes(["jog", "swim"]), [(3, ("jog", "sit"))]).share("another", **REAL)


def test_keyholders_keep_their_rules_under_a_wider_plan(keys):  # noqa: F811
    names = "north", "south", "east"
    plan = protected(keys, names, min_parties=2)
    wider = plan.with_classes(["jog"])
    devices = exact_devices(plan, keys, names)
    shares = [device.send(at) for at, device in enumerate(devices)]
    firsts = opened(plan, keys, shares)
    assert keys["ethics"].unseal(wider, shares) == firsts[3]
    with pytest.raises(tf.MergeError, match="opened before"):
        keys["ethics"].unseal(wider, shares[:2])
    for device in devices:
        device.local = device.local.with_classes(["jog"])
    again = [device.local.share(device.name, version=1, **device.options) for device in devices[:2]]
    with pytest.raises(tf.MergeError, match="same parties or none"):
        keys["ethics"].unseal(wider, again)
    with pytest.raises(tf.MergeError, match="another plan"):
        keys["ethics"].unseal(replace(wider, added_classes=()), again)
    with pytest.raises(tf.MergeError, match="a sum of its own"):
        keys["ethics"].unseal(wider, [*again, shares[2]])
    batches = [(20 + at, ("jog", "sit")) for at in range(3)]
    updates = opened(wider, keys, [device.send(batch) for device, batch in zip(devices, batches, strict=True)])
    assert_pooled(wider.merge([*firsts, *updates]), wider, [0, 1, 2, *batches])


def test_signatures_are_still_needed(keys):  # noqa: F811
    plan = protected(keys, ("north", "south"), is_sealed=False)
    wider = plan.with_classes(["jog"])
    signed = Device(plan, key=keys["north"]).send(0)
    assert_pooled(wider.merge([signed]), wider, [0])
    with pytest.raises(tf.MergeError, match="not signed"):
        wider.merge([replace(signed, header=replace(signed.header, signature=None))])
    jogging = Device(wider, key=keys["north"]).send(JOGGING)
    other = plan.with_classes(["hop"])
    renamed = replace(jogging.header, fingerprint=other.fingerprint, added_classes=("hop",))
    with pytest.raises(tf.MergeError, match="altered"):
        other.merge([replace(jogging, header=renamed)])
