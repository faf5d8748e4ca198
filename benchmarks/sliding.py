"""Accuracy and calibration on images and signals, for each way of making a plan. Needs --data."""

import gzip
import warnings
from pathlib import Path

import numpy as np
from common import arguments, dataset, table
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import tallyfly as tf

PARTIES = 4
FASHION = Path("/usr/share/datasets/fashion-mnist")  # where Debian's dataset-fashion-mnist puts it


def fashion_mnist(folder):
    def read(name, header_bytes):
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header_bytes)

    arrays = []
    for part in ("train", "t10k"):
        arrays.append(read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 784))
        arrays.append(read(f"{part}-labels-idx1-ubyte.gz", 8))
    return arrays


def digits():
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    return X, y, X_test, y_test


def plain_fit(X, y, settings, bounds):
    return tf.WiSARDClassifier(**settings).fit(X, y)


def from_bounds(X, y, settings, bounds):
    return tf.make_plan(tf.WiSARDClassifier(**settings), bounds=bounds, classes=np.unique(y)).estimator().fit(X, y)


def from_loose_bounds(X, y, settings, bounds):
    return from_bounds(X, y, settings, np.multiply(bounds, 100))


def moments_alone(X, y, settings, bounds):
    return tf.AdditiveClassifier(**settings).fit(X, y)


def cells_alone(X, y, settings, bounds):
    settings = {name: value for name, value in settings.items() if name != "signal_shape"}
    return tf.WiSARDClassifier(additive=False, **settings).fit(X, y)


def with_noise(X, y, settings, bounds, delta=1e-6):
    hints = {"epsilon": 1.0, "delta": delta, "expected_rows": len(X), "expected_parties": PARTIES}
    plan = tf.make_plan(tf.WiSARDClassifier(**settings), bounds=bounds, classes=np.unique(y), **hints)
    fitted = [plan.estimator().fit(X[first::PARTIES], y[first::PARTIES]) for first in range(PARTIES)]
    return plan.merge([own.share(f"party {i}", 1.0, delta, ledger=False) for i, own in enumerate(fitted)])


def with_pure_noise(X, y, settings, bounds):
    return with_noise(X, y, settings, bounds, delta=0.0)


def forest(X, y, settings, bounds):
    return RandomForestClassifier(n_jobs=-1, random_state=settings["random_state"]).fit(X, y)


WAYS = {
    "plain `fit`": plain_fit,
    "plan from bounds": from_bounds,
    "from bounds 100 times too wide": from_loose_bounds,
    "moments alone": moments_alone,
    "cells alone": cells_alone,
    "four parties' noise, ε = 1, δ = 1e-6": with_noise,
    "the same, δ = 0": with_pure_noise,
    "random forest": forest,
}


def figures(way, data, shape, bounds, n_seeds):
    X, y, X_test, y_test = data
    runs = []
    for seed in range(n_seeds):
        model = way(X, y, shape | {"random_state": seed}, bounds)
        probabilities = model.predict_proba(X_test)
        is_right = model.classes_[probabilities.argmax(axis=1)] == y_test
        runs.append((is_right.mean(), probabilities.max(axis=1).mean()))
    accuracy, confidence = np.mean(runs, axis=0)
    return f"{accuracy:.3f} / {confidence:.3f}"


if __name__ == "__main__":
    options = arguments(
        __doc__,
        seeds={"type": int, "default": 2},
        fashion={"type": Path, "default": FASHION, "help": "Fashion-MNIST's four .gz files, if there are any"},
        ways={"nargs": "+", "default": [""], "help": "rows that contain one of these"},
    )
    warnings.simplefilter("ignore", tf.TallyflyWarning)  # the small sets have too few rows for the noise
    sets = {"MNIST": (dataset("mnist", options.data), {"image_shape": (28, 28)}, (0, 255))}
    if options.fashion.is_dir():
        sets["Fashion-MNIST"] = fashion_mnist(options.fashion), {"image_shape": (28, 28)}, (0, 255)
    sets["digits"] = digits(), {"image_shape": (8, 8)}, (0, 16)
    sets["motionsense"] = dataset("motionsense", options.data), {"signal_shape": (6, 60)}, (-16, 16)
    titles = [title for title in WAYS if any(part in title for part in options.ways)]
    rows = ([title, *(figures(WAYS[title], *each, options.seeds) for each in sets.values())] for title in titles)
    table(["accuracy / mean probability of the prediction", *sets], rows)
