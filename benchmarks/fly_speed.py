"""FlyHash and winner-take-all against BLAS and argpartition, with all cores allowed to both."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from common import arguments, seconds, table
from joblib import cpu_count
from threadpoolctl import threadpool_limits

import tallyfly as tf

SHAPES = [(784, 16384, 20, 32), (784, 16384, 78, 64), (128, 2560, 13, 32), (50, 2000, 6, 100), (16, 8192, 4, 32)]
BLOCKS = (16, 32, 64, 128, 256, 512, 1024)


def peer_times(X, M, k):
    """The best time with BLAS's own threads, and the best with one block of rows for each core."""

    def winners(block):
        return np.argpartition(block @ M, -k, axis=1)[:, -k:].copy()

    def best_time(each):
        """The size of block is chosen on a few rows."""

        def time_with(size, rows, repeats):
            blocks = np.split(rows, range(size, len(rows), size))
            return seconds(lambda: list(each(winners, blocks)), repeats) / len(rows)

        size = min(BLOCKS, key=lambda size: time_with(size, X[: max(256, size * cpu_count())], 1))
        return time_with(size, X, 3) * len(X)

    plain = best_time(map)
    with ThreadPoolExecutor(cpu_count()) as pool, threadpool_limits(1):
        threaded = best_time(pool.map)
    time.sleep(0.5)  # BLAS's threads spin for a while after their last job
    return plain, threaded


def flyhash(rng, n_rows):
    rows, ratios = [], []
    for shape in SHAPES:
        X = rng.standard_normal((n_rows, shape[0]), np.float32)
        hasher = tf.FlyHash(n_cells=shape[1], fan_in=shape[2], n_active=shape[3]).fit(X)
        ours = seconds(lambda X=X, hasher=hasher: hasher.transform(X))
        peers = np.array(peer_times(X, np.ascontiguousarray(hasher.components_.T.toarray()), shape[3]))
        ratios.append(peers / ours)
        rows.append(
            [shape, f"{ours / n_rows * 1e6:.2f}", *(f"{p / n_rows * 1e6:.1f} ({p / ours:.1f}×)" for p in peers)]
        )
    rows.append(["geometric mean", "", *(f"{ratio:.1f}×" for ratio in np.exp(np.log(ratios).mean(axis=0)))])
    header = ["features, cells, fan-in, k", "tallyfly, µs a row", "BLAS + argpartition", "the same on a thread pool"]
    table(header, rows)


def pixels(rng, n_rows):
    """Four fifths of them are 0, as in MNIST."""
    X = rng.integers(0, 256, (n_rows, 784), np.uint8) * (rng.random((n_rows, 784)) < 0.2)
    rows = []
    for shape in SHAPES[:2]:
        hasher = tf.FlyHash(n_cells=shape[1], fan_in=shape[2], n_active=shape[3]).fit(X)
        as_bytes, as_floats = (seconds(partial(hasher.transform, each)) for each in (X, X.astype(np.float32)))
        times = (f"{each / n_rows * 1e6:.2f}" for each in (as_bytes, as_floats))
        rows.append([shape, *times, f"{as_floats / as_bytes:.2f}×"])
    table(["pixels", "uint8, µs a row", "the same as float32", "ratio"], rows)


def winner_take_all(rng):
    A = rng.standard_normal((2000, 16384), np.float32)
    ours, peer = seconds(lambda: tf.winner_take_all(A, 32)), seconds(lambda: np.argpartition(A, -32, axis=1)[:, -32:])
    row = ["2,000 × 16,384, k = 32", f"{ours * 1e3:.1f}", f"{peer * 1e3:.1f}", f"{peer / ours:.1f}×"]
    table(["winner_take_all", "tallyfly, ms", "argpartition, ms", "ratio"], [row])


if __name__ == "__main__":
    options = arguments(__doc__, rows={"type": int, "default": 8192})
    flyhash(np.random.default_rng(0), options.rows)
    pixels(np.random.default_rng(0), options.rows)
    winner_take_all(np.random.default_rng(0))
