"""Small models and awkward tables that the property tests draw from."""

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

import tallyfly as tf
from tallyfly.encoders.fly import FlyEncoder

seeds = st.integers(0, 2**32 - 1)

VALUES = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "ties": lambda rng, shape: rng.integers(0, 3, shape).astype(float),
    "mostly zero": lambda rng, shape: rng.random(shape) * (rng.random(shape) < 0.1),
    "constant rows": lambda rng, shape: np.broadcast_to(rng.integers(-1, 2, (shape[0], 1)) * 0.1, shape).copy(),
    "near ties": lambda rng, shape: 1 + rng.integers(0, 4, shape) * 2.0**-23,
    "every scale": lambda rng, shape: rng.standard_normal(shape) * 10.0 ** rng.integers(-44, 37, shape),
    "tiny": lambda rng, shape: rng.standard_normal(shape) * 1e-40,
    "huge": lambda rng, shape: rng.uniform(-3e38, 3e38, shape),
}


@st.composite
def matrices(draw, rows=(1, 70), columns=(1, 40), missing=False):
    rng = np.random.default_rng(draw(seeds))
    X = VALUES[draw(st.sampled_from(list(VALUES)))](rng, (draw(st.integers(*rows)), draw(st.integers(*columns))))
    if missing and draw(st.booleans()):
        X[rng.random(X.shape) < 0.2] = np.nan
    return X


def has_rows_that_differ(X):
    return len(np.unique(np.nan_to_num(X, nan=7), axis=0)) > 1


@st.composite
def labelled(draw, rows=(2, 70)):
    X = draw(matrices(rows, (2, 20), missing=True))
    y = np.random.default_rng(draw(seeds)).integers(0, draw(st.sampled_from([2, 3, 19])), len(X))
    assume(len(set(y)) > 1 and has_rows_that_differ(X))  # else there is nothing to learn
    return X, y


MEMORIES = [
    {"memory": "table", "width": 64},
    {"memory": "table", "width": 24},
    {"memory": "dict"},
    {"memory": "count-min", "width": 7, "depth": 3},
    {"memory": "counting-bloom", "fpr": 0.1, "capacity": 8},
    {"memory": "bloom", "fpr": 0.2, "capacity": 8},
]


@st.composite
def wisards(draw, memories=MEMORIES):
    return tf.WiSARDClassifier(
        tuple_size=draw(st.sampled_from([1, 3, 6, 16, 17, 32, 33, 70])),
        resolution=draw(st.integers(1, 9)),
        thermometer=draw(st.sampled_from(["linear", "distributive"])),
        n_rams=draw(st.sampled_from([None, 1, 9, 60])),
        ignore_zero=draw(st.booleans()),
        random_state=draw(seeds),
        **draw(st.sampled_from(memories)),
    )


@st.composite
def flies(draw, kind=tf.FlyNNClassifier):
    n_cells = draw(st.integers(1, 300))
    return kind(
        n_cells=n_cells,
        n_active=draw(st.integers(1, min(n_cells, 20))),
        fan_in=draw(st.sampled_from([1, 2, "auto"])),
        signed=draw(st.sampled_from([False, True, "balanced"])),
        center=draw(st.sampled_from(["columns", "rows", None])),
        scale=draw(st.booleans()),
        offset=draw(st.sampled_from([0, 1, "auto"])),
        random_state=draw(seeds),
    )


@st.composite
def branched_encoders(draw, n_features, most_clusters=200):
    branches = draw(st.integers(1, 7))
    fan_in = branches * draw(st.sampled_from([1, 2, 3, 9]))
    n_clusters = draw(st.integers(1, most_clusters))
    return FlyEncoder(
        n_features=n_features,
        random_state=draw(seeds),
        n_cells=n_clusters << branches,
        n_active=draw(st.integers(1, min(n_clusters, 20))),
        fan_in=fan_in,
        branches=branches,
        repeats=-(-fan_in // n_features),
        signed=draw(st.sampled_from([False, True, "balanced"])),
        offset=draw(st.sampled_from([0.0, 0.5])),
        activation=2.0,
    )


classifiers = flies() | wisards()

SMALL = {
    "fly": lambda **params: tf.FlyNNClassifier(**{"n_cells": 512, "n_active": 16} | params),
    "table": lambda **params: tf.WiSARDClassifier(**{"n_rams": 32, "tuple_size": 10, "width": 256} | params),
    "dict": lambda **params: tf.WiSARDClassifier(**{"n_rams": 32, "tuple_size": 18, "memory": "dict"} | params),
}


def counts_of(model):
    """Everything that a model has counted, comparable with ==."""
    return model.plan_.payload_kind.digest(model.model_.sums())
