"""`tallyfly warmup`: runs each CPU kernel on each type of input, which leaves it compiled in Numba's cache."""

import time
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse

import tallyfly as tf
from tallyfly.cli import talk

_FEW_ROWS = 64
_MANY_ROWS = 2**15  # of one class, which widens a tally to 32 bits


def run() -> None:
    start, n_rows = time.perf_counter(), _MANY_ROWS + _FEW_ROWS
    X, y = np.random.default_rng(0).integers(0, 200, (n_rows, 4)), np.zeros(n_rows, int)
    y[:_FEW_ROWS:2] = 1
    models: list[Any] = [
        tf.WiSARDClassifier(n_rams=8),
        tf.WiSARDClassifier(8, 1, n_rams=80, memory="dict", thermometer="linear", bleach="rising"),
        tf.WiSARDClassifier(20, n_rams=8, memory="dict"),
        tf.FlyNNClassifier(64),
        tf.FlyBloomFilter(64),
    ]
    steps = list(product((np.uint8, np.float32, np.float64), models, (_FEW_ROWS, n_rows)))
    with talk.progress("Compiling") as advance:
        for done, (dtype, model, n) in enumerate(steps):
            rows = X[:n].astype(dtype)
            model.fit(rows, y[:n]).partial_fit(rows[:9], y[:9]).predict(rows[:1])
            model.plan_.merge([model.share("a", epsilon=None)]).novelty(rows)
            if isinstance(model, tf.FlyBloomFilter):
                model.observe(rows[:9])
                model.set_params(recovery=0.1).observe(rows[:9])
                model.set_params(recovery=0.0)
            tf.FlyHash().fit_transform(rows[:9])
            tf.winner_take_all(rows[:9], 2)
            advance(done / len(steps))
        for n_classes in (2, 6, 10, 14):  # refinement is compiled for each width of vector
            tf.WiSARDClassifier(n_rams=8, refine_rounds=1).fit(X[:64], np.arange(64) % n_classes).predict(X[:9])
        for n_columns, fan_in in product((500, 9000), (6, 200)):  # the Fly kernels, for each width of index and sum
            hasher = tf.FlyHash(4096, 8, fan_in).fit(rows := np.eye(2, n_columns))
            for each in (rows, rows[:1], scipy.sparse.csr_array(rows)):
                hasher.transform(each)
        tf.winner_take_all(X[:9], 2)
        _count_privately(X[:_FEW_ROWS], y[:_FEW_ROWS])
    talk.say(f"The kernels are ready ({time.perf_counter() - start:.0f} s).")


def _count_privately(X: np.ndarray, y: np.ndarray) -> None:
    for model in (tf.WiSARDClassifier(2, n_rams=2, bleach="rising"), tf.FlyBloomFilter(8)):
        plan = tf.make_plan(model, bounds=([0] * 4, [200] * 4), classes=[0, 1])
        merged = plan.merge([plan.estimator().fit(X, y).share("a", epsilon=1000)]).partial_fit(X, y)
        (merged.calibrate(X) if isinstance(model, tf.FlyBloomFilter) else merged).predict(X)
