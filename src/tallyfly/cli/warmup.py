"""`tallyfly warmup`: runs each CPU kernel on each type of input, which leaves it compiled in Numba's cache."""

import time
from itertools import product

import numpy as np

import tallyfly as tf
from tallyfly.cli import talk

_MANY_ROWS = 2**15  # of one class, which widens a tally to 32 bits


def run() -> None:
    start, rng = time.perf_counter(), np.random.default_rng(0)
    y = np.append(np.arange(64) % 2, np.zeros(_MANY_ROWS, int))
    X = rng.integers(0, 200, (len(y), 4))
    models = [
        tf.WiSARDClassifier(n_rams=8),
        tf.WiSARDClassifier(8, n_rams=8, memory="dict", thermometer="linear", bleach="rising"),
        tf.FlyNNClassifier(64),
        tf.FlyBloomFilter(64),
    ]
    steps = list(product((np.uint8, np.float32, np.float64), models, (64, len(X))))
    with talk.progress("Compiling") as advance:
        for done, (dtype, model, n_rows) in enumerate(steps):
            rows = X[:n_rows].astype(dtype)
            model.fit(rows, y[:n_rows]).partial_fit(rows[:9], y[:9]).predict(rows[:1])
            model.plan_.merge([model.share("a", epsilon=None)]).novelty(rows)
            tf.FlyHash().fit_transform(rows[:9])
            tf.winner_take_all(rows[:9], 2)
            advance(done / len(steps))
        for n_classes in (2, 6, 10, 14):  # refinement is compiled for each width of vector
            tf.WiSARDClassifier(n_rams=8, refine_rounds=1).fit(X[:64], np.arange(64) % n_classes).predict(X[:9])
        for recovery in (0.0, 0.1):
            tf.FlyBloomFilter(64, recovery=recovery).observe(X[:64])
    talk.say(f"The kernels are ready ({time.perf_counter() - start:.0f} s).")
