"""An exported header, built with warnings as errors and sanitisers, answers as its model does."""

import warnings
from dataclasses import replace
from functools import cache

import headers
import numpy as np
import pytest
from birds import birds, labelled
from conftest import ROOT
from sklearn.datasets import load_digits

import tallyfly as tf
from tallyfly.exporting.export import export_model, program_of
from tallyfly.exporting.shrinking import shrunk
from tallyfly.model.scorers import FadingScorer, softmax
from tallyfly.rows.column_rows import ColumnRows
from tallyfly.tables.batches import Batches
from tallyfly.tables.inputs import rows_under

FIXTURES = ROOT / "tests/fixtures"
BIRDS = labelled(birds(300))
NEW_BIRDS = labelled(birds(400, seed=1))[0]


def numbers(n, seed, n_classes=3):
    """Of uneven classes, with ties and missing values."""
    rng = np.random.default_rng(seed)
    y = np.minimum(rng.integers(n_classes + 2, size=n), n_classes - 1)
    X = rng.normal(size=(n, 6)) + np.sin(np.outer(y + 1, np.arange(1, 7)))
    X[:, 0] = X[:, 0].round()
    X[:, 1] = X[:, 1] * 1e3 + 1e9
    X[:, 2:4][rng.random((n, 2)) < 0.05 + 0.1 * (y[:, None] == 0)] = np.nan
    return X, y


def awkward():
    X = numbers(400, 1)[0]
    X[0] = np.nan
    X[1] = 0
    X[2:8, :] += np.diag([1e30, -1e30, 1e6, -1e6, 1e-300, 50])
    return X


@cache
def pictures():
    X, y = load_digits(return_X_y=True)
    fresh = X[600:800].copy()
    fresh[::7, 20] = np.nan
    fresh[0] = np.nan
    return X[:600], y[:600], fresh


def on_numbers(model, n_classes=3):
    return model.fit(*numbers(500, 0, n_classes)), awkward()


def on_pictures(model):
    return model.fit(*pictures()[:2]), pictures()[2]


def wisard(tuple_size=6, **parameters):
    return tf.WiSARDClassifier(tuple_size, **{"n_rams": 24} | parameters)


def fly(**parameters):
    return tf.FlyNNClassifier(n_cells=300, n_active=12, **parameters)


def clustered(fitted_on, **parameters):
    model, X = fitted_on(tf.FlyNNClassifier(n_cells=16 * 150, n_active=12, **parameters))
    assert model.plan_.encoder.branches
    return model, X


def small_filter(**parameters):
    return tf.FlyBloomFilter(n_cells=400, n_active=10, **parameters)


def private(model, X, y, fresh):
    plan = tf.make_plan(model, bounds=(np.full(X.shape[1], -4), 4), classes=np.unique(y).tolist(), epsilon=30.0)
    return plan.merge([plan.estimator().fit(X, y).share("a", 30.0, ledger=False, allow_noisy=True)]), fresh


def private_numbers(model):
    X, y = numbers(2000, 0)
    return private(model, X[:, 2:], y, awkward()[:, 2:])


def embeddings(is_private):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=900)
    X = rng.normal(size=(900, 300)) + rng.normal(size=(3, 300))[y] / 4
    X[800::3, 5] = np.nan
    X[800] = np.nan
    if is_private:
        return private(tf.AdditiveClassifier(), X[:800], y[:800], X[800:])
    return tf.AdditiveClassifier().fit(X[:800], y[:800]), X[800:]


def fading():
    model, X = on_numbers(wisard(additive=False))
    first, *others = model.plan_.readouts
    readouts = replace(first, most_rows=350), replace(first, sharpness=2.0, decay=0.7, decay_rows=None), *others
    model = replace(model.plan_, readouts=readouts).estimator().fit(*numbers(500, 0))
    assert isinstance(model.model_.scorer(), FadingScorer)
    return model, X


def calibrated():
    model, X = on_numbers(wisard(), 2)
    held_out, y = numbers(500, 2, 2)
    model = tf.calibrate(model, X=held_out, y=y, sensitivity=0.95, positive=0)
    assert model.model_.cut
    return model, X


def with_an_empty_class():
    model = wisard(additive=True).partial_fit(*numbers(500, 0), classes=[-1, 0, 1, 2])
    return model, awkward()


def drifted():
    X = numbers(900, 0)[0]
    model = small_filter(recovery=0.01).fit(X[:300])
    model.observe(3 * X[300:] + 10)
    return model, 3 * awkward() + 10


def saved(path):
    model = tf.load(path)
    return model, next(iter(Batches.open(FIXTURES / "format-1/birds.csv", model.plan_))).X


_OWN_WIRING = {0: [[0, 9], [17, 25, 41]], 1: [[1, 33], [8], [20, 44]], 2: [[5, 6, 30]]}
CASES = {
    "curves": lambda: (tf.AdditiveClassifier().fit(*BIRDS), NEW_BIRDS),
    "values": lambda: embeddings(False),
    "values_of_one_length": lambda: embeddings(True),
    "image": lambda: on_pictures(tf.AdditiveClassifier(image_shape=(8, 8))),
    "colours": lambda: on_pictures(wisard(image_shape=(4, 8, 2))),
    "signal": lambda: on_pictures(tf.AdditiveClassifier(signal_shape=(2, 32))),
    "table": lambda: (wisard().fit(*BIRDS), NEW_BIRDS),
    "hashed": lambda: on_numbers(wisard(40, width=1000, decay=0.6)),
    "dictionary": lambda: on_numbers(wisard(40, memory="dict", readout="bayes")),
    "bloom": lambda: on_numbers(wisard(12, memory="bloom")),
    "rising": lambda: on_numbers(wisard(3, memory="count-min", width=7, depth=2, bleach="rising")),
    "bleached": lambda: on_numbers(wisard(12, memory="counting-bloom", bleach=3)),
    "no_zeros": lambda: on_pictures(wisard(4, memory="dict", ignore_zero=True, bleach="rising")),
    "wired_apart": lambda: on_numbers(tf.WiSARDClassifier(resolution=8, mapping=_OWN_WIRING, readout="decay")),
    "many_classes": lambda: on_numbers(wisard(readout="bayes"), 70),
    "empty_class": with_an_empty_class,
    "fading": fading,
    "calibrated": calibrated,
    "refined": lambda: on_numbers(wisard(refine_rounds=8, additive=True)),
    "refined_sketch": lambda: on_numbers(wisard(memory="count-min", depth=2, refine_rounds=8, additive=False)),
    "noisy": lambda: private_numbers(wisard(4)),
    "fly": lambda: (fly().fit(*BIRDS), NEW_BIRDS),
    "fly_by_rows": lambda: on_pictures(fly(center="rows", signed=False, decay=0.5)),
    "fly_refined": lambda: on_numbers(fly(refine_rounds=8)),
    "clusters": lambda: clustered(on_numbers),
    "clusters_of_pixels": lambda: clustered(on_pictures, offset=0.0, refine_rounds=4),
    "filter": lambda: on_numbers(small_filter()),
    "filter_of_birds": lambda: (small_filter().fit(BIRDS[0]), NEW_BIRDS),
    "drifted": drifted,
}
CASES |= {
    "old_" + path.stem.replace("-", "_"): lambda path=path: saved(path)
    for path in sorted(FIXTURES.glob("format-1/*.tally"))
}
SHRUNK = ["curves", "image", "table", "hashed", "dictionary", "rising", "wired_apart", "refined", "fly", "filter"]
SHRUNK += ["clusters"]


@cache
def case(name):
    """The model, its rows as Python takes them, and as C does."""
    with warnings.catch_warnings(action="ignore"):
        estimator, X = CASES[name]()
        rows = rows_under(estimator.plan_, estimator.model_.device, X)
    values = rows.values.T if isinstance(rows, ColumnRows) else X
    return estimator.model_, rows, values


def budget_of(name):
    """Its code, and most of its tables."""
    pieces = program_of(case(name)[0]).pieces()
    return sum(piece.code_bytes + piece.table_bytes * 4 // 5 for piece in pieces)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("headers")
    for name in CASES:
        export_model(case(name)[0], folder / f"{name}.h", name, None, None)
    for name in SHRUNK:
        export_model(case(name)[0], folder / f"small_{name}.h", f"small_{name}", budget_of(name), None)
    return folder


@pytest.fixture(scope="module")
def program(folder):
    return headers.build_all(folder, [path.stem for path in folder.glob("*.h")])


def own_cells(model, rows):
    """A dict's are numbered in the order of a file."""
    batch = slice(0, len(rows))
    if drift := getattr(model, "drift", None):
        rows = drift.undone(rows, batch)
    codes = model.device.encode(model.plan.circuit, rows, batch)
    if model.plan.layout.n_cells:
        return codes
    counts = model.tally.export()
    n_rams = len(counts.starts) - 1
    rams = np.repeat(np.arange(n_rams), np.diff(counts.starts))
    known = {(ram, *key): cell for cell, (ram, key) in enumerate(zip(rams, counts.keys.T.tolist(), strict=True))}
    if model.plan.encoder.ignore_zero:
        known |= {(ram, 0): -2 for ram in range(n_rams)}
    addresses = codes.view(np.uint32).reshape(-1, n_rams, len(rows)).transpose(1, 2, 0).tolist()
    return np.array([[known.get((ram, *key), -1) for key in keys] for ram, keys in enumerate(addresses)])


def assert_same_answers(program, name):
    model, rows, values = case(name)
    found = headers.answers(program, name, values, model.plan.n_classes)
    with warnings.catch_warnings(action="ignore"):
        scores = model.scores(rows)
    if len(found.cells):
        np.testing.assert_array_equal(found.cells, own_cells(model, rows))
    if model.plan.classifies:
        tolerance = 1e-3 if model.is_refined else 1e-5
        np.testing.assert_allclose(found.scores, scores, rtol=1e-7, atol=tolerance)
        np.testing.assert_allclose(found.probabilities, softmax(found.scores), rtol=1e-12, atol=1e-300)
        np.testing.assert_array_equal(found.predicted, model.predicted_numbers(scores))
    else:
        np.testing.assert_array_equal(found.scores[:, 0], scores)
        np.testing.assert_allclose(found.probabilities[:, 0], model.novelty(rows), atol=1e-12)
        if model.threshold is not None:
            np.testing.assert_array_equal(found.predicted, model.predict(rows) < 0)


@pytest.mark.parametrize("name", CASES)
def test_c_answers_as_python_does(program, name):
    assert_same_answers(program, name)


def test_so_does_optimised_cpp_that_may_fuse_products_with_sums(folder):
    names = ["curves", "values_of_one_length", "signal", "table", "fly_by_rows", "clusters", "drifted"]
    program = headers.build_all(folder, names, headers.FUSED)
    for name in names:
        assert_same_answers(program, name)


@pytest.mark.parametrize("name", SHRUNK)
def test_the_cost_is_measured_on_what_c_computes(program, name):
    model, rows, values = case(name)
    small = shrunk(program_of(model), budget_of(name))
    found = headers.answers(program, f"small_{name}", values, model.plan.n_classes)
    expected = small.scores(model.device, rows, slice(0, len(rows)))
    assert small.n_bytes <= budget_of(name)
    np.testing.assert_allclose(found.scores, expected.reshape(len(rows), -1), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", ["curves", "table", "fly", "filter_of_birds"])
def test_what_is_no_value_is_missing(program, name):
    model, _, values = case(name)
    is_category = np.array([column.kind == "category" for column in model.plan.columns])
    wrong = np.array([np.where(is_category, code, np.inf * code) for code in (-1, 0.5, 3, 1e300)])
    rows = np.vstack([np.full(values.shape[1], np.nan), wrong])
    scores = headers.answers(program, name, rows, model.plan.n_classes).scores
    assert np.isfinite(scores).all() and (scores == scores[0]).all()


@pytest.mark.parametrize("name", CASES)
def test_no_number_is_too_large_or_small(program, name):
    model, _, values = case(name)
    extremes = [1.7e308, -1.7e308, 3e38, -3e38, 5e-324, 0.0, np.nan, np.inf]
    rows = np.random.default_rng(0).choice(extremes, (20, values.shape[1]))
    found = headers.answers(program, name, rows, model.plan.n_classes)
    assert np.isfinite(found.scores).all() and np.isfinite(found.probabilities).all()


@pytest.mark.parametrize(("name", "n_clusters"), [("fly", 100), ("clusters", 50)])
def test_a_smaller_fly_keeps_its_cells_wires(name, n_clusters):
    model = case(name)[0]
    fewer = program_of(model).units.first(4).circuit
    np.testing.assert_array_equal(fewer.inputs, model.plan.circuit.inputs[:n_clusters])
    np.testing.assert_array_equal(fewer.subtracts(), model.plan.circuit.subtracts()[:n_clusters])
