"""The coordinator against nodes that fail in each way, without Flower's processes."""

import pytest
from birds import labelled
from federation import CLEAR, PARTIES, PRIVATE, Federation, public_plan

import tallyfly as tf


@pytest.fixture
def fed(tmp_path):
    return Federation(tmp_path)


def spoiling(kind, reply):
    return lambda party, request, honest: reply if (party, request["ask"]) == ("b", kind) else honest


@pytest.mark.parametrize(("memory", "rounds"), [("table", 0), ("table", 3), ("dict", 2)])
def test_the_model_is_that_of_merged_files(fed, memory, rounds):
    plan = public_plan(memory=memory)
    plan.save(fed.folder / "plan.json")
    fed.run(refine_rounds=rounds)
    assert fed.model == fed.expected(PARTIES, rounds, plan)


@pytest.mark.parametrize("family", ["wisard", "additive", "novelty"])
def test_a_plan_from_surveys_is_kept(fed, family):
    plan = fed.run(plan=None, model=family).plan_
    assert plan.source == "surveys" and fed.model == fed.expected(PARTIES, plan=plan)
    fed.meddle = lambda party, request, reply: None if party == "b" else reply
    assert fed.run(plan=None, model=family).plan_ == plan and fed.model == fed.expected(PARTIES, plan=plan)


def test_a_faulty_node_is_named_and_left_out(fed):
    for reply, why in [
        (None, "did not answer within"),
        ("its node is no longer connected", "no longer connected"),
        ({"refused": b"\x1b[2J"}, "it refused."),
        ({}, "has no share"),
        ({"share": fed.share("b").to_bytes()[:-1]}, "checksum"),
        ({"share": fed.share("b", public_plan(random_state=1)).to_bytes()}, "another plan"),
        ({"share": fed.share("c").to_bytes()}, "it is from 'c'"),
        ({"share": (fed.share("b") + fed.share("c")).to_bytes()}, "sum of several"),
    ]:
        fed.meddle, fed.said = spoiling(b"share", reply), []
        with pytest.raises(tf.TallyflyError, match=f"only 2 of the 3 parties.*'b': .*{why.rstrip('.')}"):
            fed.run()
        assert not (fed.folder / "model.tally").exists()
        fed.run(min_parties=2)
        assert fed.model == fed.expected("ac") and any("'b' is out" in line and why in line for line in fed.said)
        (fed.folder / "model.tally").unlink()


def test_names_cannot_be_taken_twice_or_made_up(fed):
    fed.node("c", party="a", **CLEAR)
    assert fed.run(min_parties=1).contributions_[0].party == "b" and fed.model == fed.expected("b")
    fed.node("c", party="../x", **CLEAR)
    fed.run(min_parties=1)
    assert fed.model == fed.expected("ab")
    fed.run(parties=None, min_parties=3)
    assert len(list(fed.folder.glob("model.tally.received/*/*.share"))) == 3


def test_a_share_that_would_drown_the_rest_is_left_out(fed):
    noisy = fed.plan.estimator().fit(*labelled(fed.frames["b"])).share("b", 1e-4)
    fed.meddle = spoiling(b"share", {"share": noisy.to_bytes()})
    fed.run(min_parties=2)
    assert fed.model == fed.expected("ac")


@pytest.mark.parametrize("reply", [None, {"slopes": b"junk"}])
def test_refinement_starts_again_from_the_survivors(fed, reply):
    def lose_b(party, request, honest):
        return reply if party == "b" and "Refined: round 1 of 3." in fed.said else honest

    fed.meddle = lose_b
    fed.run(refine_rounds=3, min_parties=2)
    assert fed.model == fed.expected("ac", 3)
    fed.said.clear()
    with pytest.raises(tf.TallyflyError, match="only 2 of the 3"):
        fed.run(refine_rounds=3)


def test_no_budget_is_spent_on_a_run_that_refines(fed):
    fed.node("b", **PRIVATE)
    fed.run(refine_rounds=1, min_parties=2)
    assert fed.model == fed.expected("ac", 1) and not (fed.folder / "ledger.json").exists()


def test_a_restart_loses_nothing(fed):
    def crash(party, request, reply):
        return None if party == "c" and request["ask"] == b"share" else reply

    fed.meddle = crash
    with pytest.raises(tf.TallyflyError):
        fed.run()
    fed.meddle = lambda party, request, reply: reply if party == "c" else None
    fed.run()
    assert fed.model == fed.expected(PARTIES)


def test_kept_shares_give_way_to_new_rows_and_to_a_refusal(fed):
    fed.run()
    fed.frames["a"][:60].to_csv(fed.folder / "a.csv", index=False)
    fed.node("b")
    fed.run(min_parties=2)
    assert fed.model == fed.expected("ac")
