"""Three parties and two keyholders under one sealed plan, and ways to spoil what they send."""

from dataclasses import replace

import numpy as np

import tallyfly as tf
from tallyfly.sharing.sealing.conditions import Conditions
from tallyfly.sharing.sealing.seal import Origin
from tallyfly.sharing.sealing.sealed_share import sealed

PARTIES = ("north", "south", "east")
PRIVACY = {"epsilon": 1.0, "delta": 1e-6}
NO_NOISE = {"epsilon": None, "delta": 0.0}
BOUNDS = ([-4] * 4, [6] * 4)


def rows(n, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    return rng.normal(size=(n, 4)) + 2.5 * np.eye(4)[y], y


class Consortium:
    def __init__(self, estimator=None, privacy=PRIVACY, signed=False, **options):
        self.privacy = privacy
        self.a, self.b = self.keyholders = tf.Key.generate("ethics"), tf.Key.generate("registry")
        self.keys = {party: tf.Key.generate(party) for party in PARTIES} if signed or privacy is NO_NOISE else {}
        self.tables = {party: rows(600 + 100 * seed, seed) for seed, party in enumerate(PARTIES)}
        self.estimator = tf.WiSARDClassifier(n_rams=8, tuple_size=4) if estimator is None else estimator
        self.plan = self.new_plan(**options)

    def new_plan(self, **options):
        usual = {
            "bounds": BOUNDS,
            "classes": None if isinstance(self.estimator, tf.FlyBloomFilter) else [0, 1, 2],
            "expected_rows": 6000,
            "keyholders": [self.a.public, self.b.public],
            "parties": [key.public for key in self.keys.values()],
            "min_parties": 2 if self.privacy is NO_NOISE else None,
        }
        return tf.make_plan(self.estimator, **usual | self.privacy | options)

    def fitted(self, *parties, plan=None):
        X, y = (np.concatenate(each) for each in zip(*map(self.tables.get, parties), strict=True))
        return (plan or self.plan).estimator().fit(X, y)

    def share(self, party, plan=None, **options):
        usual = {"trust": self.a.public, "key": self.keys.get(party)}
        return self.fitted(party, plan=plan).share(party, **self.privacy | usual | options)

    def shares(self, *parties, **options):
        return [self.share(party, **options) for party in parties or PARTIES]

    def answers(self, shares):
        return [key.unseal(self.plan, shares) for key in self.keyholders]

    def merged(self, shares, **options):
        return self.plan.merge([*shares, *self.answers(shares)], **options)

    def crafted(self, party, vector=None, key=None, **conditions):
        """A share sealed with none of a party's checks."""
        usual = Conditions.of_counts(self.plan, experiment=False)
        stated = replace(usual, **conditions)
        if vector is None:
            vector = np.zeros(sum(section.size for section in stated.sections), np.int64)
        return sealed(
            self.plan, stated, Origin(party=party, version=0, key=key and key.public), vector, key and key.signer
        )


def vector_of(model, is_noisy):
    return model.plan_.payload_kind.to_vector(model.model_.sums(), is_noisy)


def with_seal(share, **changes):
    return replace(share, seal=replace(share.seal, **changes))


def flipped(data, at):
    changed = bytearray(data)
    changed[at] ^= 0x80
    return bytes(changed)
