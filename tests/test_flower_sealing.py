"""Nodes that seal and nodes that hold a key, without Flower's processes."""

from dataclasses import replace

import pytest
from birds import birds, labelled
from consortium import flipped, vector_of, with_seal
from federation import CLEAR, PARTIES, PRIVATE, Federation, write_toml

import tallyfly as tf
from tallyfly.engines.flower import node
from tallyfly.engines.flower.node_config import NodeConfig
from tallyfly.engines.flower.readiness import require_ready

pytestmark = pytest.mark.filterwarnings("ignore:the rows are too few", "ignore:a plan small enough")
KEYHOLDERS = ("ethics", "registry")


class SealedFederation(Federation):
    def __init__(self, folder, **options):
        super().__init__(folder)
        self.names = [*PARTIES, *KEYHOLDERS]
        self.keys = {name: tf.Key.generate(name) for name in self.names}
        for name, key in self.keys.items():
            key.save(folder / f"{name}.key")
        self.unsealed_plan = self.plan
        self.set_plan(**{"epsilon": 1.0} | options)
        for party in PARTIES:
            self.sealing_node(party)
        for name in KEYHOLDERS:
            write_toml(folder / f"{name}.toml", party=name, keyholder_key=f"{name}.key")

    def set_plan(self, **options):
        estimator = tf.WiSARDClassifier(n_rams=16, tuple_size=5)
        usual = {"keyholders": [self.keys[name] for name in KEYHOLDERS], "public": True}
        self.plan = tf.make_plan(estimator, *labelled(birds(200, 9)), **usual | options)
        self.plan.save(self.folder / "plan.json")

    def sealing_node(self, party, **settings):
        usual = PRIVATE | {"trust": "ethics.key.pub", "ledger": f"{party}.ledger.json"}
        return self.node(party, **usual | settings)

    def run(self, **settings):
        return super().run(**{"keyholders": KEYHOLDERS} | settings)

    def nodes(self):
        return dict.fromkeys(range(len(self.names)), "")

    def send(self, number, request):
        name = self.names[number]
        return self.meddle(name, request, node.answer(self.folder / f"{name}.toml", request, self.said.append))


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


def test_a_node_seals_only_as_its_operator_agreed(fed):
    assert fed.ask("a", plan=fed.unsealed_plan)["refused"] == b"UNTRUSTED"
    for options in ({"epsilon": 2.0}, {"epsilon": 1.0, "keyholders": [fed.keys["registry"], fed.keys["b"]]}):
        fed.set_plan(**options)
        assert fed.ask("a")["refused"] == b"UNTRUSTED"
    fed.set_plan(epsilon=1.0)
    fed.sealing_node("a", trust=None)
    assert fed.ask("a")["refused"] == b"UNTRUSTED" and not (fed.folder / "a.ledger.json").exists()
    assert fed.ask("b", "unseal")["refused"] == b"NO_KEY" and fed.ask("ethics")["refused"] == b"ONLY_A_KEY"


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
