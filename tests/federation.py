"""Three parties' tables and settings, and a network of them in one process."""

import json

from birds import birds, labelled

import tallyfly as tf
from tallyfly.engines.flower import node
from tallyfly.engines.flower.coordinator import Coordinator
from tallyfly.engines.flower.run_config import RunConfig
from tallyfly.estimators.entry import estimator_around

PARTIES = ("a", "b", "c")
KEYHOLDERS = ("ethics", "registry")
COLUMNS = ["island", "bill_mm", "mass_g", "drift", "sex", "ringed", "seen"]
CLEAR = {"no_privacy": True, "allow_refinement": True}
PRIVATE = {"epsilon": 1.0, "budget": 1.0, "ledger": "ledger.json"}


def write_toml(path, more="", **settings):
    lines = [f"{name} = {json.dumps(value)}\n" for name, value in settings.items() if value is not None]
    path.write_text("".join(lines) + more, "utf-8")
    return path


def public_plan(frame=None, **params):
    estimator = tf.WiSARDClassifier(**{"n_rams": 16, "tuple_size": 5} | params)
    return tf.make_plan(estimator, *labelled(birds(200, 9) if frame is None else frame), public=True)


class Federation:
    def __init__(self, folder):
        self.folder, self.plan, self.said = folder, public_plan(), []
        self.frames = {party: birds(120, seed) for seed, party in enumerate(PARTIES)}
        self.meddle = lambda party, request, reply: reply
        self.plan.save(folder / "plan.json")
        for party, frame in self.frames.items():
            frame.to_csv(folder / f"{party}.csv", index=False)
            self.node(party, **CLEAR)

    def node(self, name, more="", **settings):
        usual = {
            "party": name,
            "table": f"{name}.csv",
            "label": "species",
            "columns": COLUMNS,
            "classes": self.plan.classes,
        }
        return write_toml(self.folder / f"{name}.toml", more, **usual | settings)

    def settings(self, more="", **settings):
        return write_toml(self.folder / "run.toml", more, **{"plan": "plan.json", "output": "model.tally"} | settings)

    def share(self, party, plan=None):
        plan = plan or self.plan
        return plan.estimator().fit(*tf.read_table(self.folder / f"{party}.csv", plan)).share(party, None)

    def expected(self, parties, rounds=0, plan=None):
        """The model from merging files."""
        plan = plan or self.plan
        model = plan.merge([self.share(party, plan).to_bytes() for party in parties])
        tables = [tf.read_table(self.folder / f"{party}.csv", plan) for party in parties]
        return (tf.refine(model, tables, rounds) if rounds else model).to_bytes()

    @property
    def model(self):
        return (self.folder / "model.tally").read_bytes()

    def ask(self, party, kind="share", plan=None, **more):
        plan = plan or self.plan
        request = {"ask": kind.encode(), "plan": plan.to_bytes(), "fingerprint": plan.fingerprint.encode()} | more
        return node.answer(self.folder / f"{party}.toml", request, self.said.append)

    def run(self, **settings):
        path = self.settings(**{"parties": PARTIES, "timeout": 0.01, "connect_timeout": 0.01} | settings)
        return estimator_around(Coordinator(RunConfig.load(path), self, self.said.append).run())

    def nodes(self):
        return dict.fromkeys(range(len(PARTIES)), "")

    def send(self, number, request):
        party = PARTIES[number]
        return self.meddle(party, request, node.answer(self.folder / f"{party}.toml", request, self.said.append))

    def receive(self, ticket):
        return ticket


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
