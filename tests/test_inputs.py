"""A row's cells depend on its values alone, however they are passed."""

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from cases import SMALL, classifiers, counts_of, seeds, wisards
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf

small = pytest.mark.parametrize("make", SMALL.values(), ids=SMALL)
FORMS = [
    *(lambda X, dtype=dtype: X.astype(dtype) for dtype in ("u1", "i1", "u2", ">i4", "i8", "u8", "f2", "f4", "g", "O")),
    np.asfortranarray,
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    np.ndarray.tolist,
    scipy.sparse.csr_array,
    scipy.sparse.csc_matrix,
    scipy.sparse.coo_array,
    pd.DataFrame,
    lambda X: pd.DataFrame(X).astype("Int64"),
]


@given(classifiers, seeds, st.sampled_from(FORMS), st.integers(2, 150), st.integers(2, 40))
def test_type_layout_batch_and_threads_change_nothing(model, seed, form, n_rows, n_columns):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 100, (n_rows, n_columns)).astype(float), np.arange(n_rows) % 3
    counts, scores = counts_of(model.set_params(n_jobs=1).fit(X, y)), model.decision_function(X)
    assert counts_of(model.set_params(n_jobs=3).fit(form(X), y)) == counts
    np.testing.assert_array_equal(model.decision_function(form(X)), scores)
    np.testing.assert_array_equal(model.decision_function(X[-1:]), scores[-1:])


@small
def test_many_threads_on_many_rows_equal_one(make):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((70_001, 6)), rng.integers(0, 3, 70_001)
    one, many = (make(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 5))
    assert counts_of(one) == counts_of(many)
    np.testing.assert_array_equal(one.predict_proba(X), many.predict_proba(X))


@given(wisards(), seeds)
def test_float32_beside_a_threshold_compares_as_float64(model, seed):
    lows = np.random.default_rng(seed).standard_normal(3)
    plan = tf.make_plan(model, bounds=(lows, lows + 1), classes=[0])
    near = np.broadcast_to(np.array(plan.encoder.thresholds, np.float32), (3, model.resolution)).T
    X = np.vstack([np.nextafter(near, np.float32(-9)), near, np.nextafter(near, np.float32(9))])
    y = np.zeros(len(X), int)
    np.testing.assert_array_equal(plan.estimator().fit(X, y).share("a", None).counts, naive.Model(plan, X, y).table())


@small
def test_a_memory_map_is_read_in_place(make, digits, tmp_path):
    np.save(tmp_path / "X.npy", digits[0])
    assert counts_of(make().fit(np.load(tmp_path / "X.npy", "r"), digits[1])) == counts_of(make().fit(*digits[:2]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frames_columns_are_matched_by_name(frame, digits):
    X, y = digits[:2]
    columns = {f"pixel {i}": X[:, i] for i in range(64)}
    model = SMALL["table"]().fit(frame(columns), y)
    shuffled = frame({"note": ["text"] * len(X)} | dict(reversed(columns.items())))
    np.testing.assert_array_equal(model.predict(shuffled), model.predict(X))
    del columns["pixel 7"]
    with pytest.raises(tf.TallyflyError, match="pixel 7"):
        model.predict(frame(columns))


@pytest.mark.parametrize(
    "names",
    [
        np.array(["no", "yes"]),
        np.array(["né", "yes"], object),
        np.array([False, True]),
        np.array([-5, 2**62]),
        np.arange(2.0),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.Series, lambda y: pd.Series(y, dtype="category")])
def test_labels_come_back_as_given(names, form, digits):
    X, y = digits[0], digits[1] % 2
    predicted = tf.load(SMALL["fly"]().fit(X, form(names[y])).to_bytes()).predict(X).tolist()
    assert predicted == names[SMALL["fly"]().fit(X, y).predict(X)].tolist()
    assert type(predicted[0]) is type(names.tolist()[0])


@pytest.mark.parametrize(
    ("y", "cause"),
    [([0, 0.5], "continuous"), ([0, np.nan], "NaN"), (["a", None], "None"), (["a", 1], "mixes"), ([[0, 1]] * 2, "1d")],
)
def test_labels_that_are_not_classes_are_refused(y, cause):
    with pytest.raises(tf.TallyflyError, match=cause):
        SMALL["fly"]().fit(np.eye(2), y)


def test_infinity_is_refused_even_in_a_column_that_no_tuple_reads():
    model = tf.WiSARDClassifier(thermometer=None, mapping=[[0]]).fit(np.eye(9), range(9))
    for form in (np.array, scipy.sparse.csr_array):
        with pytest.raises(tf.TallyflyError, match="column 8 of X is infinity"):
            model.predict(form([[0] * 8 + [np.inf]]))


def test_frames_keep_their_names_under_a_plan_from_bounds(digits):
    frame, y = pd.DataFrame(digits[0]).add_prefix("p"), digits[1]
    named = tf.make_plan(SMALL["table"](), bounds=(frame.min(), frame.max()), classes=y).estimator()
    with pytest.warns(tf.TallyflyWarning, match="taken in order"):
        plain = tf.make_plan(SMALL["table"](), bounds=(np.zeros(64), 16), classes=y).estimator().fit(frame, y)
    for model in (plain, named.fit(frame.iloc[:, ::-1], y)):
        np.testing.assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(digits[0]))


def test_score_matches_labels_as_fit_does(digits):
    X, odd = digits[0], digits[1] % 2
    model = SMALL["fly"]().fit(X, np.array(["false", "true"])[odd])
    right = (model.predict(X) == "true") == odd
    assert model.score(X, odd > 0) == model.score(X, np.array(["FALSE", "True"])[odd]) == right.mean()
    assert model.score(X, np.array(["false", "maybe"])[odd]) == (right & (odd == 0)).mean()
    with pytest.raises(tf.TallyflyError, match="does not fit the classes"):
        model.score(X, odd + 5)
