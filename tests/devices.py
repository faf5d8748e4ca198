"""Devices that go on learning, for the tests of updates and of new classes."""

import copy
from functools import cache

import numpy as np

import tallyfly as tf

BOUNDS = -4.0, 4.0
ROWS = 40
CLASSES = ("sit", "walk")
_CENTRES = {"sit": -1.5, "walk": 1.5, "jog": 0.0, "swim": 3.0}
_SMALL = {"tuple_size": 6, "n_rams": 12, "additive": False}
ESTIMATORS = {
    "blend": tf.WiSARDClassifier(6, n_rams=12, additive=True),
    "additive": tf.AdditiveClassifier(),
    "fly": tf.FlyNNClassifier(n_cells=128, n_active=8, additive=False),
    "novelty": tf.FlyBloomFilter(n_cells=128, n_active=8),
    "skips zero": tf.WiSARDClassifier(ignore_zero=True, memory="dict", **_SMALL),
    "long keys": tf.WiSARDClassifier(40, n_rams=3, memory="dict", additive=False),
    **{name: tf.WiSARDClassifier(memory=name, **_SMALL) for name in ("table", "dict", "bloom", "count-min")},
}


@cache
def plan_for(family, **options):
    classes = {} if family == "novelty" else {"classes": CLASSES}
    return tf.make_plan(ESTIMATORS[family], bounds=([BOUNDS[0]] * 4, [BOUNDS[1]] * 4), **classes, **options)


def rows_of(batch):
    """A batch is a seed, or a seed and its classes."""
    seed, classes = batch if isinstance(batch, tuple) else (batch, CLASSES)
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, ROWS)
    return np.clip(rng.normal([[_CENTRES[label]] for label in y], 1, (ROWS, 4)), *BOUNDS), y


def pooled(plan, batches):
    return plan.estimator().fit(*map(np.concatenate, zip(*map(rows_of, batches), strict=True)))


def assert_pooled(model, plan, batches):
    expected = pooled(plan, batches)
    kind = plan.payload_kind
    assert kind.digest(model.model_.sums()) == kind.digest(expected.model_.sums())
    X, _ = rows_of(99)
    answer = "predict_proba" if plan.classes else "novelty"
    np.testing.assert_allclose(getattr(model, answer)(X), getattr(expected, answer)(X), rtol=1e-9, atol=1e-12)


class Device:
    rows = staticmethod(rows_of)

    def __init__(self, plan, name="north", epsilon=None, **options):
        self.name = name
        self.local = plan.estimator()
        self.options = {"epsilon": epsilon, **options}
        self.last = None
        self.n_sent = 0

    def learn(self, batch):
        self.local.partial_fit(*rows_of(batch))

    def share(self, **options):
        """What it has learned since its last share."""
        options = {"since": self.last, **self.options, **options}
        if options["since"] is None or options["since"] is not self.last:
            options.setdefault("version", self.n_sent)
        self.last = self.local.share(self.name, **options)
        self.n_sent += 1
        return self.last

    def send(self, batch, **options):
        self.learn(batch)
        return self.share(**options)

    def restarted(self):
        twin = copy.copy(self)
        twin.local = tf.load(self.local.to_bytes())
        return twin
