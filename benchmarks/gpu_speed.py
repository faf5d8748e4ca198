"""FlyHash and winner-take-all against PyTorch, with the rows on the GPU. Every time is wall-clock, in seconds."""

from functools import partial
from itertools import product

import numpy as np
import torch
from common import seconds, table
from fly_speed import SHAPES

import tallyfly as tf
from tallyfly.devices import open_device
from tallyfly.rows.arrays import array_rows

RANKINGS = [(16384, 32), (16384, 64), (8192, 32), (2560, 32), (2000, 100)]  # (columns, k)
N_FEATURES = 20
CLASSIFIERS = list(product((tf.WiSARDClassifier, tf.FlyNNClassifier), (True, False)))
PEERS = {"topk": "matmul + topk", "tf32": "the same in TF32", "bisection": "matmul + 64 rounds"}
TARGETS = {"topk": 3, "bisection": 10, "winner_take_all": 2}
BLOCK_BYTES = (2**25, 2**28, 2**31)  # the peers take whichever size of block suits them; the first fits in L2


def timed(work, repeats=7):
    return seconds(lambda: (work(), torch.cuda.synchronize()), repeats)


def published_bisection(A, k, rounds=64, margin=1e-3):
    """Da Cunha, Natale, Rivet and Rossi's. It gives a mask, and is not charged for turning that into indices."""
    low, high = A.amin(1, keepdim=True) - margin, A.amax(1, keepdim=True) + margin
    for _ in range(rounds):
        middle = (low + high) / 2
        count = (middle < A).sum(1, keepdim=True)
        low, high = torch.where(count > k, middle, low), torch.where(count < k, middle, high)
    return middle < A


def top_k(A, k):
    return torch.topk(A, k, sorted=False).indices


def peer_time(X, M, k, select, tf32=False, repeats=3):
    def run(height):
        for block in X.split(height):
            select(block @ M, k)

    torch.backends.cuda.matmul.allow_tf32 = tf32
    return min(timed(lambda size=size: run(size // (4 * M.shape[1])), repeats) for size in BLOCK_BYTES)


def flyhash(n_rows, n_features, n_cells, fan_in, k):
    X = torch.randn(n_rows, n_features, device="cuda")
    hasher = tf.FlyHash(n_cells=n_cells, fan_in=fan_in, n_active=k, device="cuda").fit(X[:1])
    M, device = torch.from_numpy(hasher.components_.T.toarray()).cuda(), open_device("cuda", None)
    return {
        "shape": [n_features, n_cells, fan_in, k],
        # Like the peers, this leaves the winners on the GPU; `transform` goes on to a SciPy matrix on the host.
        "tallyfly": timed(
            lambda: device.hash_into(hasher.circuit_, array_rows(X), X.new_empty((n_rows, k), dtype=torch.int32))
        ),
        "transform": timed(lambda: hasher.transform(X)),
        "topk": peer_time(X, M, k, top_k),
        "tf32": peer_time(X, M, k, top_k, tf32=True),
        "bisection": peer_time(X, M, k, published_bisection, repeats=1),
    }


def winner_take_all(n_rows, n_columns, k):
    A = torch.randn(n_rows, n_columns, device="cuda")
    ours = timed(lambda: tf.winner_take_all(A, k, device="cuda"))
    traffic = (A.numel() * 4 + n_rows * k * 8) / ours
    return {"shape": [n_columns, k], "tallyfly": ours, "topk": timed(lambda: top_k(A, k)), "bytes_per_second": traffic}


def classifier(n_rows, kind, additive):
    """Whole calls under one plan, each device with the rows in its own memory."""
    X = torch.randn(n_rows, N_FEATURES)
    y = (X[:, 0] * X[:, 1] + X[:, 2] > 0).numpy()
    plan = tf.make_plan(kind(additive=additive), X.numpy(), y)
    times = {}
    for device, rows in (("cuda", X.cuda()), ("cpu", X.numpy())):
        model = plan.estimator(device=device)
        times[device] = [timed(partial(model.fit, rows, y), 3), timed(partial(model.predict_proba, rows), 3)]
    return {"model": f"{kind.__name__}(additive={additive})", **times}


def copy_bandwidth():
    """Bytes read and written in a second by a plain copy."""
    source = torch.ones(2**28, device="cuda")
    target = torch.empty_like(source)
    return 2 * 4 * source.numel() / timed(lambda: target.copy_(source))


def mean_gain(results, peer):
    return float(np.exp(np.mean([np.log(result[peer] / result["tallyfly"]) for result in results])))


def measure(n_rows):
    torch.manual_seed(0)
    hashes = [flyhash(n_rows, *shape) for shape in SHAPES]
    rankings = [winner_take_all(n_rows, *shape) for shape in RANKINGS]
    gains = {peer: mean_gain(hashes, peer) for peer in PEERS} | {"winner_take_all": mean_gain(rankings, "topk")}
    return {
        "gpu": torch.cuda.get_device_name(),
        "rows": n_rows,
        "copy_bytes_per_second": copy_bandwidth(),
        "flyhash": hashes,
        "winner_take_all": rankings,
        "classifiers": [classifier(n_rows, *each) for each in CLASSIFIERS],
        "geometric_mean_gains": gains,
        "targets_met": {name: gains[name] >= target for name, target in TARGETS.items()},
    }


def show(timings):
    def cells(result, *peers):
        ours = result["tallyfly"]
        against = (f"{result[peer] * 1e3:.2f} ({result[peer] / ours:.1f}×)" for peer in peers)
        return [tuple(result["shape"]), f"{ours * 1e3:.2f}", *against]

    def mean(name):
        return f"{timings['geometric_mean_gains'][name]:.1f}×" + (
            f" (target {TARGETS[name]}×)" if name in TARGETS else ""
        )

    print(f"\n{timings['gpu']}, {timings['rows']:,} rows, milliseconds")
    rows = [[*cells(result, *PEERS), f"{result['transform'] * 1e3:.2f}"] for result in timings["flyhash"]]
    header = ["features, cells, fan-in, k", "tallyfly", *PEERS.values(), "transform, to the host"]
    table(header, [*rows, ["geometric mean", "", *map(mean, PEERS), ""]])
    rows = [
        [*cells(result, "topk"), f"{result['bytes_per_second'] / timings['copy_bytes_per_second']:.0%}"]
        for result in timings["winner_take_all"]
    ]
    header = ["columns, k", "winner_take_all", "torch.topk", "share of a copy's bandwidth"]
    table(header, [*rows, ["geometric mean", "", mean("winner_take_all"), ""]])
    rows = [
        [
            result["model"],
            *(f"{own * 1e3:.1f} ({cpu / own:.1f}×)" for own, cpu in zip(result["cuda"], result["cpu"], strict=True)),
        ]
        for result in timings["classifiers"]
    ]
    table([f"{N_FEATURES} features, against the CPU", "fit", "predict_proba"], rows)
