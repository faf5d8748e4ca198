"""Nodes that seal and nodes that hold a key, without Flower's processes."""

from dataclasses import replace

import pytest
from birds import labelled
from consortium import flipped, vector_of, with_seal
from federation import CLEAR, PARTIES, SealedFederation, write_toml

import tallyfly as tf
from tallyfly.engines.flower.node_config import NodeConfig
from tallyfly.engines.flower.readiness import require_ready

pytestmark = pytest.mark.filterwarnings("ignore:the rows are too few", "ignore:a plan small enough")


@pytest.fixture
def fed(tmp_path):
    return SealedFederation(tmp_path)


def sums_of(model):
    return sorted((part.party, part.opened.n_parties) for part in model.contributions_)


def test_a_sealed_run_can_be_repeated(fed):
    assert fed.run().is_private_
    first = fed.model
    for answer in fed.folder.glob("*.received/*/*/*.unseal"):
        answer.unlink()
    fed.run()
    assert fed.model == first and tf.Ledger(fed.folder / "a.ledger.json").spent("a") == (1, 0)


def test_with_no_noise_the_sum_is_exact_and_nothing_else_is_sent(fed):
    fed.set_plan(epsilon=None, parties=[fed.keys[party] for party in PARTIES])
    exact = {"epsilon": None, "budget": None, "no_privacy": True}
    with pytest.raises(tf.InvalidValueError, match="fingerprint in plans"):
        NodeConfig.load(fed.sealing_node("a", **exact))
    for party in PARTIES:
        fed.sealing_node(party, **exact, signing_key=f"{party}.key", plans=[fed.plan.fingerprint])
    tables = [tf.read_table(fed.folder / f"{party}.csv", fed.plan) for party in PARTIES]
    assert (
        vector_of(fed.run(), False) == sum(vector_of(fed.plan.estimator().fit(*each), False) for each in tables)
    ).all()
    assert fed.ask("a", "survey", labelled=b"yes")["refused"] == b"NO_SURVEYS"
    assert fed.ask("a", "refine")["refused"] == b"NO_REFINEMENT"
    sent = fed.ask("a")["share"]
    fed.frames["a"].assign(species="Dodo", mass_g="heavy").to_csv(fed.folder / "a.csv", index=False)
    assert fed.ask("a")["share"] == sent
    fed.sealing_node("a", **exact, signing_key="a.key", plans=[fed.plan.fingerprint], version=1)
    assert len(fed.ask("a")["share"]) == pytest.approx(len(sent), abs=4)


def test_a_node_seals_only_as_its_operator_agreed(fed):
    assert fed.ask("a", plan=fed.unsealed_plan)["refused"] == b"UNTRUSTED"
    for options in ({"epsilon": 2.0}, {"epsilon": 1.0, "keyholders": [fed.keys["registry"], fed.keys["b"]]}):
        fed.set_plan(**options)
        assert fed.ask("a")["refused"] == b"UNTRUSTED"
    fed.set_plan(epsilon=1.0)
    fed.sealing_node("a", trust=None)
    assert fed.ask("a")["refused"] == b"UNTRUSTED" and not (fed.folder / "a.ledger.json").exists()
    assert fed.ask("b", "unseal")["refused"] == b"NO_KEY" and fed.ask("ethics")["refused"] == b"ONLY_A_KEY"


def test_experiments_need_consent_and_other_sums_are_not_opened(fed):
    local = fed.plan.estimator().fit(*labelled(fed.frames["a"]))
    share = local.share("a", 1.0, trust=fed.keys["ethics"], ledger=False)
    share.save(fed.folder / "a.share")
    write_toml(fed.folder / "a.toml", party="a", share="a.share")
    assert fed.ask("a")["refused"] == b"NO_CONSENT"
    envelopes = tf.Envelopes.of(fed.plan, share)
    assert fed.ask("ethics", "unseal", envelopes=envelopes.to_bytes())["refused"] == b"WILL_NOT_OPEN"
    write_toml(fed.folder / "ethics.toml", party="ethics", keyholder_key="ethics.key", open_experiments=True)
    assert "answer" in fed.ask("ethics", "unseal", envelopes=envelopes.to_bytes())
    of_a_round = replace(envelopes, conditions=replace(envelopes.conditions, request="round 1"))
    assert fed.ask("ethics", "unseal", envelopes=of_a_round.to_bytes())["refused"] == b"WILL_NOT_OPEN"


def test_a_late_party_is_opened_in_a_second_sum(fed):
    fed.meddle = lambda name, request, reply: None if name == "c" else reply
    assert sums_of(fed.run(min_parties=2)) == [("a", 2), ("b", 2)]
    fed.meddle = lambda name, request, reply: reply
    assert sums_of(fed.run()) == [("a", 2), ("b", 2), ("c", 1)]
    for party in PARTIES:
        fed.sealing_node(party, version=1, budget=2.0)
    assert sums_of(fed.run()) == [("a", 3), ("b", 3), ("c", 3)]


def test_an_envelope_that_one_keyholder_cannot_open_does_not_lose_the_sum(fed):
    def spoil(name, request, reply):
        if name != "b" or "share" not in reply:
            return reply
        share = tf.load(reply["share"])
        return {"share": with_seal(share, data=flipped(share.seal.data, 150)).to_bytes()}

    fed.meddle = spoil
    assert sums_of(fed.run(min_parties=2)) == [("a", 2), ("c", 2)]
    assert any("'b' is out: keyholder 'registry' will not open" in line for line in fed.said)


def test_keyholders_and_parties_may_stay_outside_flower(fed):
    local = fed.plan.estimator().fit(*labelled(fed.frames["a"]))
    local.share("a", 1.0, trust=fed.keys["ethics"]).save(fed.folder / "a.share")
    require_ready(NodeConfig.load(write_toml(fed.folder / "a.toml", party="a", share="a.share")))
    fed.names.remove("ethics")
    with pytest.raises(tf.TallyflyError, match=r"need the answer of 'ethics'.*list\.envelopes"):
        fed.run(keyholders=["registry"])
    (envelopes,) = fed.folder.glob("*.received/*/*/list.envelopes")
    fed.keys["ethics"].unseal(fed.plan, envelopes).save(envelopes.with_name("mine.unseal"))
    assert len(fed.run(keyholders=["registry"]).contributions_) == 3


def test_a_party_can_hold_a_key_and_a_false_answer_is_not_kept(fed):
    fed.set_plan(epsilon=1.0, keyholders=[fed.keys["a"], fed.keys["ethics"]])
    fed.sealing_node("a", keyholder_key="a.key")
    fed.names.remove("registry")

    def spoil(name, request, reply):
        if name != "ethics" or "answer" not in reply:
            return reply
        answer = tf.load(reply["answer"])
        return {"answer": replace(answer, values=flipped(answer.values, 0)).to_bytes()}

    fed.meddle = spoil
    with pytest.raises(tf.TallyflyError, match=r"'ethics'.* was altered"):
        fed.run(keyholders=["a", "ethics"])
    fed.meddle = lambda name, request, reply: reply
    assert len(fed.run(keyholders=["a", "ethics"]).contributions_) == 3


def test_a_keyholder_without_its_ledger_does_not_connect(fed):
    config = NodeConfig.load(fed.folder / "ethics.toml")
    require_ready(config)
    (fed.folder / "ethics.key.ledger").unlink()
    with pytest.raises(tf.InvalidFileError, match="is not there"):
        require_ready(config)


def test_signed_clear_shares_can_be_refined(fed):
    fed.set_plan(keyholders=None, parties=[fed.keys[party] for party in PARTIES])
    for party in PARTIES:
        fed.node(party, **CLEAR, signing_key=f"{party}.key")
    assert fed.run(keyholders=None, refine_rounds=2).is_refined_
