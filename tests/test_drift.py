"""A filter with recovery follows a stream that drifts."""

import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import naive
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics import roc_auc_score

import tallyfly as tf
from tallyfly.base import container
from tallyfly.model import model_file

equal = np.testing.assert_array_equal
ALONG = np.linspace(0, 1, 5000)[:, None]
SOME = np.arange(8) < 2
DRIFTS = {
    "none": (0, 1),
    "jump": (10, 1),
    "far jump": (300, 1),
    "gradual": (10 * ALONG, 1),
    "quick and gradual": (50 * ALONG, 1),
    "some columns": (10 * SOME, 1),
    "wider": (0, 1 + 9 * SOME),
    "narrower": (3, 0.05),
}


def normal(n_rows, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, 8))


def ordinary_and_odd(centre=0, spread=1):
    """The odd rows are 6 standard deviations off in one column."""
    odd = normal(400, 8) + 6 * np.eye(8)[np.arange(400) % 8]
    return centre + spread * normal(1000, 7), centre + spread * odd


def auc(model, ordinary, odd):
    return roc_auc_score([0] * len(ordinary) + [1] * len(odd), model.novelty(np.vstack([ordinary, odd])))


def staying(plan):
    """As plans were before filters followed drift."""
    return replace(plan, encoder=replace(plan.encoder, spreads=None))


def small(recovery=0.01, **params):
    return tf.FlyBloomFilter(512, 16, decay=0.5, recovery=recovery, **params).fit(normal(200))


@pytest.mark.parametrize("way", ["observe", "partial_fit under bounds", "fit"])
@pytest.mark.parametrize("drift", DRIFTS)
def test_it_follows_the_stream_and_keeps_its_threshold(drift, way):
    centres, spreads = (np.broadcast_to(each, (5000, 8)) for each in DRIFTS[drift])
    sample = normal(1500)
    stream = centres + spreads * normal(5000, 1)
    model = tf.FlyBloomFilter(recovery=0.001)
    if way == "observe":
        model.fit(sample).observe(stream)
    elif way == "fit":
        model.fit(np.vstack([sample, stream]))
    else:
        model = tf.make_plan(model, bounds=([-20] * 8, [20] * 8)).estimator()
        model.partial_fit(sample).partial_fit(stream)
    ordinary, odd = ordinary_and_odd(centres[-1], spreads[-1])
    assert auc(model, ordinary, odd) > 0.98
    assert np.mean(model.predict(ordinary) == -1) < 0.12 and np.mean(model.predict(odd) == -1) > 0.85


def test_recovery_may_be_set_after_the_plan_is_made():
    model = tf.FlyBloomFilter().fit(normal(1000)).set_params(recovery=0.001)
    assert auc(model.partial_fit(10 + normal(5000, 1)), *ordinary_and_odd(10)) > 0.98


def test_a_still_stream_is_scored_as_if_it_were_not_followed():
    rng = np.random.default_rng(0)
    kinds = normal(4000), rng.random(4000), rng.exponential(size=4000), rng.random(4000) < 0.02, np.ones(4000)
    X = np.column_stack(kinds)
    plan = tf.make_plan(tf.FlyBloomFilter(recovery=0.001), X)
    followed, stayed = (each.estimator().observe(X) for each in (plan, staying(plan)))
    np.testing.assert_allclose(followed[2000:], stayed[2000:], atol=0.005)


def test_a_row_that_has_just_jumped_is_novel():
    model = tf.FlyBloomFilter(recovery=0.001).fit(normal(1500)).partial_fit(10 + normal(5000, 1))
    for centre in (0, 20):  # the old place is new again
        assert (model.predict(centre + normal(50, 2)) == -1).all()
    novelty = model.observe(np.vstack([10 + normal(200, 3), 20 + normal(1, 4)]))
    assert novelty[-1] > novelty[:-1].max()


def test_wild_and_missing_values_do_not_lead_it_astray():
    rng = np.random.default_rng(0)
    stream = 10 + normal(5000, 1)
    stream[rng.random(5000) < 0.02] = 1.7e308
    stream[rng.random(5000) < 0.01] = -1.7e308
    stream[rng.random(stream.shape) < 0.2] = np.nan
    model = tf.FlyBloomFilter(recovery=0.001).fit(normal(1500)).partial_fit(stream)
    assert auc(tf.load(model.to_bytes()), *ordinary_and_odd(10)) > 0.95


def test_a_column_may_stick_or_change_its_constant():
    def rows(X, constant):
        return np.column_stack([X, np.full(len(X), constant)])

    stream = normal(5000, 1)
    stream[:, 0] = 0.0
    model = tf.FlyBloomFilter(recovery=0.001).fit(rows(normal(1500), 1)).partial_fit(rows(stream, 100))
    model.partial_fit(rows(normal(200, 2), 100))
    assert auc(model, *(rows(X, 100) for X in ordinary_and_odd())) > 0.98


def naive_bring_home(circuit, X, recovery):
    """One feature at a time, for values that never repeat."""
    pace = 3 * recovery / (1 + 96 * recovery)
    out = X.copy()
    for feature, usual_spread in enumerate(np.resize(circuit.encoder.spreads, X.shape[1])):
        usual_centre = circuit.centres[feature]
        margin = max(2, 7 * usual_spread * circuit.gains[feature] / circuit.reaches[feature])
        centre, trend, spread = usual_centre, 0, usual_spread
        for n, value in enumerate(X[:, feature]):
            if np.isnan(value):
                continue
            unit = max(spread, min(usual_spread, spread * margin))
            shift = np.interp(abs(centre - usual_centre) / unit, [0.3, 0.6], [usual_centre, centre])
            scale = np.interp(max(unit / usual_spread, usual_spread / unit), [1.3, 1.6], [usual_spread, unit])
            out[n, feature] = usual_centre + (value - shift) * usual_spread / scale
            step = max(pace, 1 / (32 + n))
            pull = np.clip(value - centre, -3.2 * unit, 3.2 * unit)
            centre += (step + pace) * pull + trend
            trend += pace**2 * pull
            spread += step * (np.sqrt(np.pi / 2) * abs(pull) - spread)
    return out


def test_it_is_the_published_filter_on_rows_that_are_moved_back():
    plan = small().plan_
    X = np.arange(8) + normal(300, 1) * [1, 1, 1, 1, 2, 3, 5, 9]
    X[::7, 2] = np.nan
    cells = naive.fly_cells(plan.circuit, naive_bring_home(plan.circuit, X, 0.01))
    expected = naive.fly_bloom_stream(cells, 512, 0.5, 0.01)[0]
    np.testing.assert_allclose(plan.estimator().observe(X), expected, atol=1e-12)


def test_batches_saving_and_the_kind_of_input_change_nothing(monkeypatch):
    X = np.maximum(0, np.round(np.linspace(0, 30, 400)[:, None] + 3 * normal(400, 1)))
    whole = small()
    expected = whole.observe(X)
    monkeypatch.setattr("tallyfly.devices.batching.BATCH_BYTES", 64 * 30)
    model = small()
    found = []
    kinds = np.asarray, np.uint8, scipy.sparse.csr_array, np.asfortranarray, pd.DataFrame
    for part, kind in zip(np.split(X, [1, 50, 51, 300]), kinds, strict=True):
        before = model.novelty(part)
        found.append(model.observe(kind(part)))
        assert found[-1][0] == before[0]
        model = tf.load(model.to_bytes())
    equal(np.concatenate(found), expected)
    assert model.to_bytes() == whole.to_bytes() == small().partial_fit(X).to_bytes()


def test_reading_and_failing_leave_it_as_it_was(monkeypatch):
    monkeypatch.setattr("tallyfly.devices.batching.BATCH_BYTES", 64 * 30)
    model = small()
    before = model.to_bytes()
    X = 10 + normal(100)
    equal(model.novelty(X), model.novelty(X[::-1])[::-1])
    X[99, 3] = np.inf
    with pytest.raises(tf.TallyflyError, match="row 99, column 3"):
        model.observe(X)
    assert model.to_bytes() == before


def test_with_recovery_turned_off_it_stays_where_it_is():
    model = small().partial_fit(10 + normal(500)).set_params(recovery=0.0)
    before = saved(model).extras["drift.centres"]
    equal(saved(model.partial_fit(normal(100))).extras["drift.centres"], before)
    np.testing.assert_allclose(before, 10, atol=1)


def saved(model):
    return model_file.read(container.unwrap(model.to_bytes()))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("centres", np.full(8, np.nan)),
        ("trends", np.full(8, np.inf)),
        ("spreads", np.zeros(8)),
        ("moving_spreads", np.full(8, -1.0)),
        ("centres", np.zeros(7)),
        ("marks", np.zeros(8)),
    ],
)
def test_a_damaged_state_is_refused(name, values):
    parts = saved(small())
    parts.extras[f"drift.{name}"] = values
    with pytest.raises(tf.TallyflyError, match=r"out of range|wrong"):
        tf.load(model_file.write(parts))


def test_other_filters_keep_their_cells():
    X = 10 + normal(100, 1)
    plan = small(recovery=0.0).plan_
    assert plan.fingerprint != staying(plan).fingerprint
    equal(plan.estimator().observe(X), staying(plan).estimator().observe(X))
    for old in (staying(small().plan_), small(center=None).plan_, small(center="rows").plan_):
        expected = naive.fly_bloom_stream(naive.fly_cells(old.circuit, X), 512, 0.5, 0.01)[0]
        np.testing.assert_allclose(old.estimator().observe(X), expected, atol=1e-12)


ON_THE_SIMULATOR = """
import numpy as np
from numba import cuda
import tallyfly as tf

X = np.random.default_rng(0).normal(size=(24, 3))
plan = tf.make_plan(tf.FlyBloomFilter(30, 3, 2, recovery=0.1), X)
cpu, gpu = plan.estimator(), plan.estimator(device="cuda")
X += 4
np.testing.assert_array_equal(gpu.observe(X[:12]), cpu.observe(X[:12]))
np.testing.assert_array_equal(gpu.observe(cuda.to_device(X[12:20])), cpu.observe(X[12:20]))
np.testing.assert_array_equal(gpu.novelty(X[20:]), cpu.novelty(X[20:]))
assert gpu.to_bytes() == cpu.to_bytes()
"""


@pytest.mark.skipif(not find_spec("numba_cuda"), reason="numba-cuda is not installed")
def test_the_gpu_follows_as_the_cpu_does():
    subprocess.run([sys.executable, "-c", ON_THE_SIMULATOR], env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, check=True)
