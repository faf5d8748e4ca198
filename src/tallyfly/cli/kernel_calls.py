"""Small jobs that between them call each CPU kernel on each usual type of input."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse

import tallyfly as tf
from tallyfly.encoders.terms import MOST_PAIRED_TERMS
from tallyfly.exporting.export import program_of
from tallyfly.rows.column import Column
from tallyfly.rows.column_rows import ColumnRows
from tallyfly.tables.formats.regular_lines import RegularLines

_TYPES = np.uint8, np.float32, np.float64
_FEW_ROWS = 64
_TOO_MANY_FOR_CURVES = 100
_MANY_ROWS = 2**15  # of one class, which widens a tally to 32 bits


def _rows(n_rows: int = _FEW_ROWS, n_features: int = 4) -> tuple[np.ndarray, np.ndarray]:
    y = np.zeros(n_rows, int)
    y[:_FEW_ROWS:2] = 1
    return np.random.default_rng(0).integers(0, 200, (n_rows, n_features)), y


def _count_and_score(models: list[Any], dtype: type) -> None:
    for model, n_rows in product(models, (_FEW_ROWS, _FEW_ROWS + _MANY_ROWS)):
        X, y = _rows(n_rows)
        X = X.astype(dtype)
        model.fit(X, y)
        model.partial_fit(X[:9], y[:9])
        model.predict(X[:1])
        merged = model.plan_.merge([model.share("a", epsilon=None)])
        merged.novelty(X)
        merged.novelty(X[:1])
        if isinstance(model, tf.FlyBloomFilter):
            model.observe(X[:9])
            model.set_params(recovery=0.1).observe(X[:9])
            program_of(model.model_).pieces()  # exporting reads the drift
            model.set_params(recovery=0.0)


def _use_wisards(dtype: type) -> None:
    models = [
        tf.WiSARDClassifier(n_rams=8),
        tf.WiSARDClassifier(8, 1, n_rams=80, memory="dict", thermometer="linear", bleach="rising"),
        tf.WiSARDClassifier(20, n_rams=8, memory="dict"),
    ]
    _count_and_score(models, dtype)


def _use_flies() -> None:
    for dtype in _TYPES:
        _count_and_score([tf.FlyNNClassifier(1024, 4), tf.FlyBloomFilter(64)], dtype)


def _hash(n_columns: int) -> None:
    """The Fly kernels are compiled for each width of index and sum."""
    rows = np.eye(2, n_columns)
    hasher = tf.FlyHash(4096, 8, 6).fit(rows)
    for each in (rows, rows[:1], rows.astype(np.float32), rows.astype(np.uint8), scipy.sparse.csr_array(rows)):
        hasher.transform(each)


def _take_winners() -> None:
    for dtype in (*_TYPES, np.int64):
        tf.winner_take_all(_rows()[0].astype(dtype), 2)


def _refine() -> None:
    """Refinement is compiled for each width of vector."""
    X, _ = _rows()
    for n_classes in (2, 6, 10, 14):
        y = np.arange(len(X)) % n_classes
        tf.WiSARDClassifier(n_rams=8, refine_rounds=3).fit(X, y).predict(X[:9])


def _use_other_terms() -> None:
    """Those of images, signals, embeddings and rows too wide to pair."""
    X, y = _rows(n_features=MOST_PAIRED_TERMS + 1)
    shapes: list[dict[str, Any]] = [{"image_shape": (10, 10)}, {"signal_shape": (2, 50)}, {}]
    for dtype, shape in product(_TYPES, shapes):
        rows = X[:, :100].astype(dtype)
        tf.AdditiveClassifier(**shape).fit(rows, y).predict(rows)
    tf.AdditiveClassifier().fit(X, y)


def _count_privately() -> None:
    X, y = _rows(n_features=_TOO_MANY_FOR_CURVES)
    X = X.astype(np.float64)
    plan = tf.make_plan(tf.WiSARDClassifier(2, n_rams=2, additive=True), X, y, public=True, epsilon=1000)
    plan.merge([plan.estimator().fit(X, y).share("a", epsilon=1000, ledger=False)]).predict(X)
    X, y = _rows()
    for model in (tf.WiSARDClassifier(2, n_rams=2, bleach="rising"), tf.FlyBloomFilter(8)):
        plan = tf.make_plan(model, bounds=([0] * 4, [200] * 4), classes=[0, 1])
        share = plan.estimator().fit(X, y).share("a", epsilon=1000, ledger=False)
        merged = plan.merge([share]).partial_fit(X, y)
        if isinstance(model, tf.FlyBloomFilter):
            merged.calibrate(X)
        merged.predict(X)


def _open_models() -> None:
    """With many classes and few counts, they are kept compactly."""
    for n_rows in (_FEW_ROWS, _FEW_ROWS + _MANY_ROWS):
        X, y = _rows(n_rows)
        y[:20] = np.arange(20)
        y[20:] = 0
        model = tf.WiSARDClassifier(14, n_rams=8, width=2**14).fit(X, y)
        tf.load(model.to_bytes(), tf.PlainModel).novelty(X[:9])


def _predict_many_rows() -> None:
    """They repay a table of votes."""
    for n_rows in (_FEW_ROWS, _FEW_ROWS + _MANY_ROWS):
        X, y = _rows(n_rows)
        tf.WiSARDClassifier(1, n_rams=8, decay=0.5).fit(X, y).predict(_rows(_MANY_ROWS)[0])


def _read_columns() -> None:
    """As a table with categories gives them."""
    X, y = _rows()
    columns = Column("a", "number"), Column.category("b", ["x", "y"])
    rows = ColumnRows(X.T[:2] % 2, columns)
    tf.WiSARDClassifier(n_rams=8).fit(rows, y).predict(rows)


def _read_lines() -> None:
    """As a large CSV file gives them."""
    lines = RegularLines.of(b"1.5,a\n2,b\n", ",", 2)
    assert lines is not None
    lines.read({0: "."})


# Calls that may run at once should share few kernels, and the short ones come last.
CALLS: list[Callable[[], None]] = [
    partial(_use_wisards, np.float64),
    partial(_hash, 500),
    partial(_hash, 9000),
    _use_other_terms,
    _use_flies,
    partial(_use_wisards, np.float32),
    partial(_use_wisards, np.uint8),
    _count_privately,
    _take_winners,
    _read_lines,
    _refine,
    _open_models,
    _read_columns,
    _predict_many_rows,
]
