"""Data, timing and tables for the benchmarks."""

import argparse
import time
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np

TABLES = ("breast_cancer", "glass", "iris", "letter", "motionsense", "satimage", "segment", "vehicle", "wine")
_OPENML = {"mnist": ("mnist_784", 60_000), "letter": ("letter", 16_000)}


def arguments(description, **flags):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="a folder of NAME.npz files with X_train, y_train, X_test, y_test")
    for name, options in flags.items():
        parser.add_argument(f"--{name}", **options)
    return parser.parse_args()


def dataset(name, folder):
    """(X_train, y_train, X_test, y_test). With no folder, MNIST and letter come from OpenML."""
    if folder is not None:
        with np.load(folder / f"{name}.npz") as arrays:
            return tuple(arrays[key] for key in ("X_train", "y_train", "X_test", "y_test"))
    if name not in _OPENML:
        raise SystemExit(f"{name} needs --data FOLDER")
    from sklearn.datasets import fetch_openml

    title, cut = _OPENML[name]
    X, y = fetch_openml(title, version=1, return_X_y=True, as_frame=False, parser="liac-arff")
    X, y = X.astype(np.uint8), np.unique(y, return_inverse=True)[1]
    return X[:cut], y[:cut], X[cut:], y[cut:]


def seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """The median time, after one run to warm up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def table(header, rows):
    """Prints Markdown, so that the docs can take it as it is."""
    print()
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def federate(plan, X, y, seed, n_parties=4):
    """The clear shares of parties that each hold a random, equal part of the rows."""
    parts = np.array_split(np.random.default_rng(seed).permutation(len(X)), n_parties)
    return [plan.estimator().fit(X[own], y[own]).share(f"party {i}", epsilon=None) for i, own in enumerate(parts)]
