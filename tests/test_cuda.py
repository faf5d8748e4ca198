"""The CUDA device, on numba-cuda's simulator, against the naive algorithms and the CPU."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import naive
import numba
import numpy as np
import pytest
import scipy.sparse
from cases import MEMORIES, VALUES, counts_of

import tallyfly as tf
from tallyfly.devices import open_device
from tallyfly.encoders.fly import FlyCircuit, FlyEncoder
from tallyfly.rows.arrays import array_rows
from tallyfly.sums.compact_tally import CompactTally

pytestmark = pytest.mark.skipif(not find_spec("numba_cuda"), reason="numba-cuda is not installed")
equal = np.testing.assert_array_equal


@pytest.fixture(scope="module", autouse=True)
def cuda():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMBA_ENABLE_CUDASIM", "1")
        numba.config.reload_config()
        from numba import cuda

        yield cuda


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("tallyfly.devices.cuda.streams._MOST_ROWS", 4)


def table(n_rows=14, n_features=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 4, (n_rows, n_features)) * rng.choice([0, 0.3, 1], (n_rows, n_features))
    return X, np.arange(n_rows) % 3


def fly(**params):
    return tf.FlyNNClassifier(**{"n_cells": 40, "n_active": 3, "fan_in": 3} | params)


def wisard(**params):
    defaults = {"n_rams": 5, "tuple_size": 4, "resolution": 3, "thermometer": "linear"}
    return tf.WiSARDClassifier(**defaults | params)


def on_both(estimator, X, y):
    """The estimator fitted on the CPU and on the GPU, under one plan."""
    cpu = estimator.fit(X, y)
    return cpu, cpu.plan_.estimator(device="cuda").fit(X, y)


@pytest.mark.parametrize("kind", ["normal", "ties", "constant rows", "near ties", "every scale", "tiny"])
@pytest.mark.parametrize(("n_columns", "k"), [(1, 1), (7, 7), (70, 1), (131, 9)])
def test_winners_equal_a_sort(kind, n_columns, k):
    A = VALUES[kind](np.random.default_rng(k), (1, n_columns)).astype(np.float32)
    equal(tf.winner_take_all(A, k, device="cuda"), naive.winner_take_all(A, k))


def test_winners_of_sorted_and_extreme_rows(small_chunks):
    rising = np.arange(70.0)
    A = np.array([rising, -rising, np.full(70, -np.inf), np.resize([0.0, -0.0], 70), np.resize([np.inf, -np.inf], 70)])
    equal(tf.winner_take_all(A, 5, device="cuda"), naive.winner_take_all(A, 5))
    assert tf.winner_take_all(np.zeros((0, 5)), 2, device="cuda").shape == (0, 2)


@pytest.mark.parametrize("dtype", ["?", "i2", "i4", "i8", "u8", "f2", "f8"])
def test_winners_of_a_device_array_stay_there_and_lose_no_precision(cuda, dtype):
    steps, dtype = np.random.default_rng(0).integers(0, 4, (2, 40)), np.dtype(dtype)
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        A = np.array([least, least + 1, most - 1, most], dtype)[steps * [[1], [0]]]
    else:
        A = steps > 1 if dtype.kind == "b" else (-1 - steps * np.finfo(dtype).eps).astype(dtype)
    winners = tf.winner_take_all(cuda.to_device(np.asfortranarray(A)), 12, device="cuda")
    equal(winners.copy_to_host(), naive.winner_take_all(A, 12))


def test_winners_refusals(cuda, small_chunks):
    A = np.ones((7, 3), np.float32)
    A[5:, 1] = -np.nan
    for given in (A, cuda.to_device(A)):
        with pytest.raises(tf.TallyflyError, match="row 5 of A has a NaN"):
            tf.winner_take_all(given, 1, device="cuda")
        with pytest.raises(tf.TallyflyError, match="k=4 is more"):
            tf.winner_take_all(given, 4, device="cuda")
    with pytest.raises(tf.TallyflyError, match="real numbers"):
        tf.winner_take_all(cuda.to_device(A.astype(complex)), 1, device="cuda")


@pytest.mark.filterwarnings("ignore:overflow")  # the simulator adds in NumPy
@pytest.mark.parametrize("kind", VALUES)
def test_flyhash_equals_naive(kind):
    X = VALUES[kind](np.random.default_rng(1), (3, 9)).astype(np.float32)
    hasher = tf.FlyHash(n_cells=77, n_active=5, fan_in=4, signed=True, device="cuda").fit(X)
    equal(hasher.transform(X).indices.reshape(3, 5), naive.fly_cells(hasher.circuit_, X))


@pytest.mark.parametrize(
    ("n_features", "room", "in_shared"), [(5, 640, (True, False)), (90, 1200, (False, True)), (90, 640, (False, False))]
)
def test_shapes_that_outgrow_shared_memory(monkeypatch, n_features, room, in_shared):
    from tallyfly.kernels.cuda.fly import placement_for

    monkeypatch.setattr("tallyfly.kernels.cuda.launching.shared_limit", lambda: room)
    placement = placement_for(n_features, 10)
    assert (placement.tile_shared, placement.pools.shared) == in_shared
    assert placement.shared_bytes <= room
    X = np.random.default_rng(2).integers(0, 9, (5, n_features))
    hasher = tf.FlyHash(n_cells=70, n_active=10, fan_in=3, device="cuda").fit(X)
    equal(hasher.transform(X).indices.reshape(5, 10), naive.fly_cells(hasher.circuit_, X))
    equal(
        tf.winner_take_all(X.T[:3].repeat(20, 1), 40, device="cuda"), naive.winner_take_all(X.T[:3].repeat(20, 1), 40)
    )


def test_warps_of_the_real_width():
    script = """
import naive, numpy as np, tallyfly as tf
A = np.random.default_rng(0).integers(-9, 9, (1, 600)).astype(np.float32)
assert (tf.winner_take_all(A, 40, device="cuda") == naive.winner_take_all(A, 40)).all()
"""
    environment = os.environ | {"TALLYFLY_SIMULATED_WARP": "32"}
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=os.path.dirname(__file__), check=True)


@pytest.mark.parametrize(
    "params",
    [{"center": "rows", "signed": "balanced"}, {"center": "columns", "scale": True, "offset": 1.0}, {"center": None}],
)
def test_fly_cells_equal_naive(params):
    X, y = table(12, 35)
    plan = fly(**params).fit(X, y).plan_
    X[1], X[2, ::3], X[3, :2] = np.nan, np.nan, (1e300, -1e300)
    device = open_device("cuda", 1)
    equal(device.encode(plan.circuit, array_rows(X), slice(1, 6)).T, naive.fly_cells(plan.circuit, X[1:6]))


@pytest.mark.parametrize(("n_features", "offset"), [(6, 0.5), (90, 0.0)])
def test_clusters_equal_naive(monkeypatch, n_features, offset):
    monkeypatch.setattr("tallyfly.kernels.cuda.launching.shared_limit", lambda: 1200)  # too little for the wide tile
    X, _ = table(5, n_features)
    sizes = {"n_cells": 8 * 43, "n_active": 4, "fan_in": 6, "branches": 3}
    encoder = FlyEncoder(n_features=n_features, random_state=0, signed=True, offset=offset, activation=1.0, **sizes)
    circuit = FlyCircuit(encoder)
    equal(open_device("cuda", 1).encode(circuit, array_rows(X), slice(0, 5)).T, naive.fly_cells(circuit, X))


@pytest.mark.parametrize("memory", MEMORIES, ids=lambda memory: "-".join(map(str, memory.values())))
@pytest.mark.parametrize(("tuple_size", "dtype"), [(6, np.uint8), (32, np.float32), (35, np.float64)])
def test_wisard_equals_naive(memory, tuple_size, dtype):
    X, y = table(12, 14)
    X, params = X.astype(dtype), {"tuple_size": tuple_size, "ignore_zero": tuple_size != 32, "n_rams": 3}
    plan = wisard(**params, **memory).fit(X, y).plan_
    model, expected = plan.estimator(device="cuda", bleach=1).fit(X[:9], y[:9]), naive.Model(plan, X[:9], y[:9])
    equal(model.tally_.export().dense(), expected.table())
    equal(model.responses(X[7:]), expected.bleach_votes(X[7:], 1))


@pytest.mark.parametrize("estimator", [fly(), wisard(n_rams=19, memory="count-min", width=3, depth=2)])
def test_scores_equal_the_cpus(estimator):
    X, y = table(24)
    cpu, gpu = on_both(estimator, X, y)
    assert counts_of(cpu) == counts_of(gpu)
    for settings in ({"readout": "decay"}, {"readout": "bayes"}, {"readout": "bleach", "bleach": 2}):
        # Only the logarithm in bayes may differ, in its last bit.
        on_gpu, on_cpu = (model.set_params(**settings).responses(X[:4]) for model in (gpu, cpu))
        np.testing.assert_allclose(on_gpu, on_cpu, 1e-15 * (settings["readout"] == "bayes"))


def test_missing_values_equal_naive():
    X, y = table(12, 5)
    X[::2, 1] = X[1::3, 3] = np.nan
    plan = wisard(n_rams=6).fit(X, y).plan_
    assert plan.circuit.asks_missing.any()
    equal(plan.estimator(device="cuda").fit(X, y).tally_.export().dense(), naive.Model(plan, X, y).table())


def test_a_fading_readout_equals_the_cpus():
    X, y = table(24)
    plan = wisard(additive=False).fit(X, y).plan_
    plan = replace(plan, readouts=(replace(plan.readouts[0], most_rows=16), *plan.readouts[2:]))
    on_gpu, on_cpu = (plan.estimator(device=device).fit(X, y).predict_proba(X) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-12)


def test_rising_bleach():
    X, y = table(30, 3)
    X, y = np.vstack([X, [[9, 9, 9]] * 4]), np.append(y, [0, 0, 1, 1])  # a tie that no bleach breaks
    cpu, gpu = on_both(wisard(tuple_size=2, n_rams=6, bleach="rising"), X, y)
    expected = naive.Model(cpu.plan_, X, y)
    assert (expected.rising_votes(X[-6:]) != expected.bleach_votes(X[-6:], 1)).any()
    equal(gpu.responses(X[-6:]), expected.rising_votes(X[-6:]))
    equal(gpu.predict_proba(X[-6:]), cpu.predict_proba(X[-6:]))


@pytest.mark.parametrize(
    "params", [{"ignore_zero": True}, {"ignore_zero": True, "memory": "dict"}, {"n_rams": 2, "tuple_size": 1}]
)
def test_wisard_novelty_equals_the_cpus(cuda, params, small_chunks):
    X, y = table()
    cpu, gpu = on_both(wisard(**params), X, y)
    unseen = table(9, seed=1)[0]
    equal(gpu.novelty(unseen), cpu.novelty(unseen))
    equal(gpu.novelty(cuda.to_device(unseen)), cpu.novelty(unseen))


def test_classes_wired_apart():
    X, y = table()
    mapping = {0: [[0, 4], [7, 9]], 1: [[1, 3]], 2: [[5, 16], [2, 12]]}
    cpu, gpu = on_both(tf.WiSARDClassifier(mapping=mapping, resolution=3), X, y)
    assert cpu.plan_.circuit.owners is not None
    assert counts_of(cpu) == counts_of(gpu)
    equal(gpu.novelty(X), cpu.novelty(X))


def test_a_noisy_tally_is_read_and_added_to_as_on_the_cpu():
    X, y = table()
    plan = tf.make_plan(wisard(), bounds=(np.zeros(6), np.full(6, 3)), classes=[0, 1, 2])
    share = plan.estimator().fit(X, y).share("a", epsilon=1.0)
    cpu, gpu = plan.merge([share]), plan.merge([share]).set_params(device="cuda")
    assert gpu.tally_.table.min() < 0
    equal(gpu.partial_fit(X, y).tally_.table, cpu.partial_fit(X, y).tally_.table)
    equal(gpu.class_count_, cpu.class_count_)
    for readout in ("decay", "bayes"):
        np.testing.assert_allclose(*(model.set_params(readout=readout).responses(X) for model in (gpu, cpu)), 1e-15)


def test_refinement_equals_the_cpus():
    X, y = table()
    cpu, gpu = on_both(wisard(refine_rounds=2), X, y)
    equal(gpu.decision_function(X), cpu.decision_function(X))


def test_bloom_filter_equals_the_cpus():
    X, _ = table(12)
    plan = tf.FlyBloomFilter(n_cells=30, n_active=3, fan_in=2).fit(X).plan_
    cpu, gpu = plan.estimator(), plan.estimator(device="cuda")
    equal(gpu.observe(X[:4]), cpu.observe(X[:4]))
    equal(gpu.partial_fit(X[4:8]).novelty(X[8:]), cpu.partial_fit(X[4:8]).novelty(X[8:]))


def test_every_kind_of_input_gives_one_model(cuda, small_chunks):
    X, y = table()
    cpu = wisard().fit(X, y)
    for given in (cuda.to_device(X), cuda.to_device(np.asfortranarray(X)), scipy.sparse.csr_matrix(X)):
        gpu = wisard(device="cuda").fit(given, y)
        assert (gpu.plan_.fingerprint, counts_of(gpu)) == (cpu.plan_.fingerprint, counts_of(cpu))
    equal(open_device("cuda", 1).on_host(cuda.to_device(y)), y)


def test_a_gpu_party_merges_with_a_cpu_party_and_opens_anywhere():
    X, y = table()
    pooled, gpu = on_both(wisard(), X, y)
    plan = pooled.plan_
    first, second = plan.estimator(device="cuda").fit(X[:9], y[:9]), plan.estimator().fit(X[9:], y[9:])
    assert counts_of(plan.merge([first.share("a", None), second.share("b", None)])) == counts_of(pooled)
    assert gpu.to_bytes() == plan.estimator().fit(X, y).to_bytes()
    assert b"numba" not in pickle.dumps(gpu)


@pytest.mark.parametrize("n_rows", [1, 14])  # added by cell, and as a table
def test_answers_follow_the_tally(n_rows):
    (X, y), (more, labels) = table(), table(n_rows, seed=3)
    cpu, gpu = on_both(wisard(readout="decay"), X, y)
    before = gpu.responses(more)
    equal(gpu.partial_fit(more, labels).responses(more), cpu.partial_fit(more, labels).responses(more))
    assert (gpu.responses(more) != before).any()
    equal(gpu.forget(more, labels).responses(more), before)


def test_a_failure_changes_nothing(cuda, small_chunks, monkeypatch):
    X, y = table()
    model = wisard(device="cuda").fit(X, y)
    before, infinite = counts_of(model), X.copy()
    infinite[9, 2] = np.inf
    for given in (infinite, cuda.to_device(infinite)):
        with pytest.raises(tf.TallyflyError, match="row 9, column 2 of X is infinity"):
            model.partial_fit(given, y)
    with pytest.raises(tf.TallyflyError, match="row 13 has the unknown class"):
        model.partial_fit(X, [*y[:-1], 7])
    with pytest.raises(tf.TallyflyError, match="cannot forget"):
        model.forget(X[::-1], y)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tallyfly.kernels.cuda.counts.add_counts", interrupt)
        model.partial_fit(X, y)
    assert counts_of(model) == before
    assert not model.forget(X, y).tally_.table.any()


def test_flyhash_refuses_what_float32_cannot_hold(cuda):
    hasher = tf.FlyHash(n_cells=8, n_active=2, fan_in=2, device="cuda").fit(np.ones((1, 3)))
    with pytest.raises(tf.TallyflyError, match="row 1, column 2 of X is NaN"):
        hasher.transform(cuda.to_device(np.array([[1, 2, 3], [1, 2, np.nan]])))
    with pytest.raises(tf.TallyflyError, match="must be a table"):
        hasher.transform(cuda.to_device(np.ones(3)))


def test_running_out_of_gpu_memory_is_a_refusal(cuda, monkeypatch):
    def allocate(*_):
        error = cuda.cudadrv.driver.CudaAPIError()
        error.code = 2
        raise error

    monkeypatch.setattr(cuda, "device_array", allocate)
    with pytest.raises(tf.TallyflyError, match="GPU is out of memory"):
        wisard(device="cuda").fit(*table())


def test_unwired_features_and_alarms_equal_the_cpus():
    X, y = table(n_features=45)
    X[:, 9:] *= 1e-3
    cpu, gpu = on_both(fly(fan_in="auto", scale=False), X, y)
    assert cpu.plan_.circuit.narrowed and counts_of(gpu) == counts_of(cpu)
    cpu, gpu = on_both(tf.FlyBloomFilter(70, 2, 3), X[:, :6], None)
    equal(gpu.novelty(X[:, :6] ** 4), cpu.novelty(X[:, :6] ** 4))
    assert cpu.plan_.encoder.alarm and counts_of(gpu.partial_fit(X[:, :6] * 9)) == counts_of(
        cpu.partial_fit(X[:, :6] * 9)
    )


def test_forgetting_may_not_leave_more_counts_than_rows():
    plan = tf.make_plan(fly(n_cells=4, n_active=2, offset=0, additive=False), bounds=([0] * 6, 1), classes=[0])
    X = np.random.default_rng(0).random((200, 6))
    with_cells = dict(zip(map(tuple, naive.fly_cells(plan.circuit, X).tolist()), X, strict=True))
    model = plan.estimator(device="cuda").fit([with_cells[0, 1], with_cells[0, 2]], [0, 0])
    with pytest.raises(tf.TallyflyError, match="more counts than rows"):
        model.forget([with_cells[1, 2]], [0])
    assert model.tally_.table.ravel().tolist() == [2, 1, 1, 0]


@pytest.mark.parametrize("estimator", [tf.AdditiveClassifier(), wisard(), fly()])
def test_the_host_does_the_terms_of_rows_that_are_on_the_gpu(cuda, estimator):
    X, y = table()
    cpu = estimator.fit(X, y)
    gpu = cpu.plan_.estimator(device="cuda").fit(cuda.to_device(X), y)
    assert counts_of(gpu) == counts_of(cpu)
    np.testing.assert_allclose(gpu.explain(cuda.to_device(X)), cpu.explain(X), atol=1e-6)


@pytest.mark.filterwarnings("ignore:the plan is fixed by a sample")
def test_an_opened_model_between_two_readouts_scores_as_on_the_cpu():
    X = np.random.default_rng(0).standard_normal((150, 6))
    y = np.arange(150) % 10
    plan = tf.make_plan(tf.WiSARDClassifier(16, n_rams=2, width=2**14, additive=False), X[:21], y[:21])
    opened = tf.load(plan.estimator().fit(X, y).to_bytes())
    assert isinstance(opened.tally_, CompactTally) and 0 < plan.readouts[0].weight_at(150) < 1
    expected = opened.predict_proba(X[:2])
    np.testing.assert_allclose(opened.set_params(device="cuda").predict_proba(X[:2]), expected)
