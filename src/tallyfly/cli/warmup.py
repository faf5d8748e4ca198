"""`tallyfly warmup`: runs each CPU kernel on each type of input, which leaves it compiled on disk."""

import time
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import tallyfly as tf
from tallyfly.cli import talk
from tallyfly.encoders.terms import MOST_PAIRED_TERMS
from tallyfly.errors import FileAccessError
from tallyfly.kernels.cpu import jit
from tallyfly.kernels.cpu.cache import folders_for
from tallyfly.rows.column import Column
from tallyfly.rows.column_rows import ColumnRows
from tallyfly.tables.formats.regular_lines import RegularLines

_FEW_ROWS = 64
_MANY_ROWS = 2**15  # of one class, which widens a tally to 32 bits


def run() -> None:
    folder = folders_for(Path(jit.__file__)).writable
    if folder is None:
        raise FileAccessError(
            "there is no folder to keep the kernels in; set NUMBA_CACHE_DIR to one that you can write and others cannot"
        )
    start = time.perf_counter()
    n_rows = _MANY_ROWS + _FEW_ROWS
    X = np.random.default_rng(0).integers(0, 200, (n_rows, 4))
    y = np.zeros(n_rows, int)
    y[:_FEW_ROWS:2] = 1
    models: list[Any] = [
        tf.WiSARDClassifier(n_rams=8),
        tf.WiSARDClassifier(8, 1, n_rams=80, memory="dict", thermometer="linear", bleach="rising"),
        tf.WiSARDClassifier(20, n_rams=8, memory="dict"),
        tf.FlyNNClassifier(512, 4),
        tf.FlyBloomFilter(64),
    ]
    steps = list(product((np.uint8, np.float32, np.float64), models, (_FEW_ROWS, n_rows)))
    with talk.progress("Compiling") as advance:
        for done, (dtype, model, n) in enumerate(steps):
            _count_and_score(model, X[:n].astype(dtype), y[:n])
            advance(done / len(steps))
        _refine(X[:_FEW_ROWS])
        _hash_wide_rows()
        _use_other_terms()
        _read_columns(X[:_FEW_ROWS], y[:_FEW_ROWS])
        _read_lines()
        tf.winner_take_all(X[:9], 2)
        _count_privately(X[:_FEW_ROWS], y[:_FEW_ROWS])
    talk.say(f"The kernels are ready in {folder} ({time.perf_counter() - start:.0f} s).")


def _count_and_score(model: Any, X: np.ndarray, y: np.ndarray) -> None:
    model.fit(X, y)
    model.partial_fit(X[:9], y[:9])
    model.predict(X[:1])
    merged = model.plan_.merge([model.share("a", epsilon=None)])
    merged.novelty(X)
    if isinstance(model, tf.FlyBloomFilter):
        model.observe(X[:9])
        model.set_params(recovery=0.1).observe(X[:9])
        model.set_params(recovery=0.0)
    tf.FlyHash().fit_transform(X[:9])
    tf.winner_take_all(X[:9], 2)


def _refine(X: np.ndarray) -> None:
    """Refinement is compiled for each width of vector."""
    for n_classes in (2, 6, 10, 14):
        y = np.arange(len(X)) % n_classes
        tf.WiSARDClassifier(n_rams=8, refine_rounds=3).fit(X, y).predict(X[:9])


def _hash_wide_rows() -> None:
    """The Fly kernels are compiled for each width of index and sum."""
    for n_columns in (500, 9000):
        rows = np.eye(2, n_columns)
        hasher = tf.FlyHash(4096, 8, 6).fit(rows)
        for each in (rows, rows[:1], rows.astype(np.uint8), scipy.sparse.csr_array(rows)):
            hasher.transform(each)


def _use_other_terms() -> None:
    """Those of images, signals, embeddings and rows too wide to pair; and one of them under noise."""
    y = np.arange(_FEW_ROWS) % 2
    X = np.random.default_rng(0).integers(0, 200, (_FEW_ROWS, MOST_PAIRED_TERMS + 1))
    shapes: list[dict[str, Any]] = [{"image_shape": (10, 10)}, {"signal_shape": (2, 50)}, {}]
    for dtype, shape in product((np.uint8, np.float32, np.float64), shapes):
        rows = X[:, :100].astype(dtype)
        tf.AdditiveClassifier(**shape).fit(rows, y).predict(rows)
    tf.AdditiveClassifier().fit(X, y)
    plan = tf.make_plan(tf.WiSARDClassifier(2, n_rams=2), X[:, :100], y, public=True, epsilon=1000)
    plan.merge([plan.estimator().fit(X[:, :100], y).share("a", epsilon=1000, ledger=False)]).predict(X[:, :100])


def _read_columns(X: np.ndarray, y: np.ndarray) -> None:
    """As a table with categories gives them."""
    columns = Column("a", "number"), Column.category("b", ["x", "y"])
    rows = ColumnRows(X.T[:2] % 2, columns)
    tf.WiSARDClassifier(n_rams=8).fit(rows, y).predict(rows)


def _read_lines() -> None:
    """As a large CSV file gives them."""
    lines = RegularLines.of(b"1.5,a\n2,b\n", ",", 2)
    assert lines is not None
    lines.read({0: "."})


def _count_privately(X: np.ndarray, y: np.ndarray) -> None:
    for model in (tf.WiSARDClassifier(2, n_rams=2, bleach="rising"), tf.FlyBloomFilter(8)):
        plan = tf.make_plan(model, bounds=([0] * 4, [200] * 4), classes=[0, 1])
        share = plan.estimator().fit(X, y).share("a", epsilon=1000, ledger=False)
        merged = plan.merge([share]).partial_fit(X, y)
        if isinstance(model, tf.FlyBloomFilter):
            merged.calibrate(X)
        merged.predict(X)
