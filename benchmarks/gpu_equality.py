"""Does the GPU give the CPU's cells, tallies and scores? Each check is a name and a function that asserts."""

from functools import partial
from itertools import product

import numpy as np
import scipy.sparse
from numba import cuda

import tallyfly as tf
from tallyfly.devices import open_device
from tallyfly.devices.cuda import streams
from tallyfly.encoders.fly import FlyCircuit, FlyEncoder
from tallyfly.rows.arrays import array_rows

equal = np.testing.assert_array_equal

VALUES = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "ties": lambda rng, shape: rng.integers(-1, 2, shape) * 1.0,
    "constant": lambda rng, shape: np.full(shape, -0.1),
    "rising": lambda rng, shape: np.sort(rng.standard_normal(shape)),
    "subnormal": lambda rng, shape: rng.standard_normal(shape) * 1e-41,
    "overflowing": lambda rng, shape: rng.uniform(-3e38, 3e38, shape),
}
# (features, cells, fan-in, k). The last three outgrow shared memory in the tile, the pools, and both.
HASHES = [(1, 1, 1, 1), (5, 257, 2, 257), (16, 8192, 4, 32), (50, 2000, 6, 100), (784, 16384, 20, 32)]
HASHES += [(3000, 1003, 30, 7), (40, 9000, 3, 2500), (2500, 5000, 9, 1200)]
# (features, clusters, branches, fan-in, k). The last two outgrow shared memory.
CLUSTERS = [
    (3, 1, 1, 1, 1),
    (20, 2048, 4, 8, 128),
    (784, 4001, 4, 20, 160),
    (2500, 999, 7, 21, 9),
    (40, 4000, 2, 6, 1200),
]
RANKINGS = [(1, 1), (33, 32), (255, 1), (2000, 100), (16385, 32), (9000, 5000), (200_000, 300)]  # (columns, k)
MEMORIES = [
    {"memory": "table", "tuple_size": 8},
    {"memory": "table", "tuple_size": 32, "width": 1000, "ignore_zero": True},
    {"memory": "dict", "tuple_size": 40, "ignore_zero": True},
    {"memory": "count-min", "tuple_size": 70, "width": 50, "depth": 3},
    {"memory": "bloom", "tuple_size": 12, "fpr": 0.05, "capacity": 100},
]
CLASSIFIERS = [tf.WiSARDClassifier(n_rams=70, **memory) for memory in MEMORIES] + [
    tf.FlyNNClassifier(),
    tf.FlyNNClassifier(n_cells=1500, n_active=20, center="rows", signed="balanced"),
    tf.FlyNNClassifier(n_cells=1500, n_active=20, center="columns", scale=True, offset=1.0),
]


def generator():
    return np.random.default_rng(0)


def labelled(dtype, n_rows=1501):
    rng = generator()
    y = rng.integers(0, 19, n_rows)
    X = (rng.poisson(rng.uniform(0, 3, (19, 45))[y]) * rng.uniform(1, 9, 45)).astype(dtype)
    if X.dtype.kind == "f":
        X[rng.random(X.shape) < 0.02] = np.nan
    return X, y


def winners(kind, n_columns, k):
    for dtype in (np.float32, np.float64):
        A = VALUES[kind](generator(), (11, n_columns)).astype(dtype)
        expected = tf.winner_take_all(A, k)
        equal(tf.winner_take_all(A, k, device="cuda"), expected)
        equal(tf.winner_take_all(cuda.to_device(A), k, device="cuda").copy_to_host(), expected)


def winners_of_type(dtype):
    A = generator().integers(0, 256, (9, 3000 * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    A = A.view(np.uint8) > 200 if dtype == "?" else np.nan_to_num(A, posinf=np.inf, neginf=-np.inf)
    equal(tf.winner_take_all(cuda.to_device(A), 50, device="cuda").copy_to_host(), tf.winner_take_all(A, 50))


def flyhash(kind, n_features, n_cells, fan_in, k):
    X = VALUES[kind](generator(), (67, n_features))
    hasher = tf.FlyHash(n_cells=n_cells, n_active=k, fan_in=fan_in, signed=kind != "ties").fit(X)
    expected = hasher.transform(X).indices
    for given in (X, cuda.to_device(X)):
        equal(hasher.set_params(device="cuda").transform(given).indices, expected)


def clusters(kind, n_features, n_clusters, branches, fan_in, k):
    rows = array_rows(VALUES[kind](generator(), (67, n_features)))
    sizes = {"n_cells": n_clusters << branches, "branches": branches, "fan_in": fan_in, "n_active": k}
    encoder = FlyEncoder(n_features=n_features, random_state=0, signed=True, offset=0.5, activation=1.0, **sizes)
    circuit = FlyCircuit(encoder)
    equal(*(open_device(name, None).encode(circuit, rows, slice(0, len(rows))) for name in ("cuda", "cpu")))


def classifier(estimator, dtype):
    X, y = labelled(dtype)
    plan = tf.make_plan(estimator, X, y)
    cpu, gpu = plan.estimator().fit(X, y), plan.estimator(device="cuda").fit(cuda.to_device(X[:900]), y[:900])
    gpu.partial_fit(X[900:-1], y[900:-1]).partial_fit(X[-1:], y[-1:])
    equal(gpu.tally_.export().digest(), cpu.tally_.export().digest())
    unseen = np.vstack([X[:100], X[:100, ::-1]])
    equal(gpu.novelty(unseen), cpu.novelty(unseen))
    for readout in ("decay", "bleach", "bayes"):
        found, expected = (model.set_params(readout=readout).responses(unseen) for model in (gpu, cpu))
        np.testing.assert_allclose(found, expected, 1e-15 * (readout == "bayes"))
    if not plan.layout.one_bit:
        assert not gpu.forget(X, y).tally_.table.any()


def bloom_filter():
    X, _ = labelled(np.float32)
    cpu, gpu = (tf.FlyBloomFilter(n_cells=1000, n_active=10, device=device) for device in ("cpu", "cuda"))
    equal(gpu.fit(cuda.to_device(X[:700])).observe(X[700:]), cpu.fit(X[:700]).observe(X[700:]))
    equal(gpu.decision_function(X), cpu.decision_function(X))


def many_chunks():
    X, y = labelled(np.float32, 3000)
    usual, streams.CHUNK_BYTES = streams.CHUNK_BYTES, 2**15
    try:
        for estimator in (CLASSIFIERS[1], CLASSIFIERS[2], CLASSIFIERS[-1]):
            plan = tf.make_plan(estimator, X, y)
            expected = plan.estimator().fit(X, y).novelty(X)
            for given in (X, scipy.sparse.csr_matrix(X), cuda.to_device(np.asfortranarray(X))):
                equal(plan.estimator(device="cuda").fit(given, y).novelty(given), expected)
        X = np.nan_to_num(X)
        equal(tf.winner_take_all(X, 7, device="cuda"), tf.winner_take_all(X, 7))
    finally:
        streams.CHUNK_BYTES = usual


def refusals():
    X, y = labelled(np.float32)
    model = tf.WiSARDClassifier(n_rams=8, device="cuda").fit(X, y)
    before, X[1234, 5] = model.tally_.export().digest(), np.inf
    with np.testing.assert_raises_regex(tf.TallyflyError, "row 1234, column 5 of X is infinity"):
        model.partial_fit(cuda.to_device(X), y)
    equal(model.tally_.export().digest(), before)
    A = np.zeros((70, 900), np.float32)
    A[41:, 777] = -np.nan
    with np.testing.assert_raises_regex(tf.TallyflyError, "row 41 of A has a NaN"):
        tf.winner_take_all(cuda.to_device(A), 3, device="cuda")


def pytorch():
    import torch

    A = generator().standard_normal((300, 700), np.float32)
    tensor, hasher = torch.from_numpy(A).cuda().requires_grad_(), tf.FlyHash(n_cells=500, n_active=9).fit(A)
    for view in (tensor, tensor.T, tensor[5::2, 1::3], tensor.half(), tensor[:1].expand(40, -1)):
        found = tf.winner_take_all(view, 9, device="cuda")
        assert found.is_cuda
        equal(found.cpu().numpy(), tf.winner_take_all(view.detach().cpu().numpy(), 9))
    expected, late = hasher.transform(A).indices, torch.zeros_like(tensor)
    hasher.set_params(device="cuda").transform(late)  # compiled now, so that the race below is a race
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        late.copy_(tensor.detach())
        equal(hasher.transform(late).indices, expected)


def checks():
    for kind, shape in product(VALUES, RANKINGS):
        yield f"winner_take_all, {kind}, {shape}", partial(winners, kind, *shape)
    for dtype in ("?", "u1", "i2", "i4", "i8", "u8", "f2"):
        yield f"winner_take_all, {np.dtype(dtype)}", partial(winners_of_type, dtype)
    for kind, shape in product(VALUES, HASHES):
        yield f"FlyHash, {kind}, {shape}", partial(flyhash, kind, *shape)
    for kind, shape in product(VALUES, CLUSTERS):
        yield f"clusters, {kind}, {shape}", partial(clusters, kind, *shape)
    for estimator, dtype in product(CLASSIFIERS, ("uint8", "float32", "float64")):
        yield f"{' '.join(repr(estimator).split())}, {dtype}", partial(classifier, estimator, dtype)
    for check in (bloom_filter, many_chunks, refusals, pytorch):
        yield check.__name__.replace("_", " "), check
