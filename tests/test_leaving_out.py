"""A merge can pass over a party, unless it is inside a sum."""

import pytest
from birds import ok, refused
from consortium import Consortium
from test_audit import patients, plan_of, shares_of

import tallyfly as tf


@pytest.fixture(scope="module")
def plan():
    return plan_of()


@pytest.fixture(scope="module")
def shares(plan):
    return shares_of(plan, [patients(100, seed) for seed in range(4)])


def test_the_model_is_that_of_the_other_shares(plan, shares):
    newer = plan.estimator().fit(*patients(50, 9)).share("site 0", None, version=1)
    expected = plan.merge(shares[1:]).to_bytes()
    assert plan.merge([*shares, newer], leave_out="Site_0").to_bytes() == expected
    whole_sum = plan.merge([shares[0] + shares[1], *shares[2:]], leave_out=["site 0", "site 1"])
    assert whole_sum.to_bytes() == plan.merge(shares[2:]).to_bytes()


def test_what_would_leave_a_party_in_is_refused(plan, shares):
    with pytest.raises(tf.MergeError, match="names 'site 9', but no share is theirs; here are 'site 0'"):
        plan.merge(shares, leave_out=["site 9"])
    with pytest.raises(tf.MergeError, match=r"'site 1' cannot be left out.*a sum cannot be taken apart") as caught:
        plan.merge([shares[0] + shares[1], shares[2]], leave_out="site 1")
    assert caught.value.party == "site 1"
    with pytest.raises(tf.MergeError, match="leaves no share"):
        plan.merge(shares[0], leave_out="site 0")


def test_a_sealed_party_can_be_left_out_only_before_the_opening():
    group = Consortium()
    north, south, east = group.shares()
    given = [north, south, east, *group.answers([north, south])]
    assert [part.party for part in group.plan.merge(given, leave_out="east").contributions_] == ["north", "south"]
    with pytest.raises(tf.MergeError, match=r"'south' cannot be left out.*opened sum"):
        group.plan.merge(given, leave_out=["east", "south"])


def test_on_the_command_line(plan, shares, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan.save("plan.json")
    for i, share in enumerate(shares):
        share.save(f"{i}.share")
    merge = ["merge", "plan.json", *(f"{i}.share" for i in range(4)), "-o", "model.tally", "--leave-out"]
    assert "--leave-out names 'west'" in refused(*merge, "west")
    ok(*merge, "site 3")
    assert (tmp_path / "model.tally").read_bytes() == plan.merge(shares[:3]).to_bytes()
