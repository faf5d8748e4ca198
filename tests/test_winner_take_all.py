import naive
import numpy as np
import pytest
import scipy.sparse
from cases import matrices, seeds
from hypothesis import given
from hypothesis import strategies as st

import tallyfly as tf


@given(matrices((1, 5), (1, 400)), st.sampled_from([np.float32, np.float64]), seeds, st.data())
def test_equals_a_sort(A, dtype, seed, data):
    A, rng = A.astype(dtype), np.random.default_rng(seed)
    for special in (np.inf, -np.inf, -0.0):
        A[rng.random(A.shape) < rng.choice([0, 0.05, 0.9])] = special
    k = data.draw(st.integers(1, A.shape[1]) | st.integers(1, min(4, A.shape[1])))
    np.testing.assert_array_equal(tf.winner_take_all(A, k), naive.winner_take_all(A, k))


def test_equals_the_published_bisection_without_ties():
    A = np.random.default_rng(0).standard_normal((50, 3000))
    winners = np.nonzero(naive.published_winner_take_all(A, 32))[1].reshape(50, 32)
    np.testing.assert_array_equal(tf.winner_take_all(A, 32), winners)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i4", "i8", "u8", ">u8", "f2", ">f4", np.longdouble])
def test_no_type_loses_precision(dtype):
    steps, dtype = np.random.default_rng(0).integers(0, 4, (6, 90)), np.dtype(dtype)
    if dtype.kind == "f":
        A = (1 + steps.astype(dtype) * np.finfo(dtype).eps).astype(dtype)
    else:
        A = steps > 1 if dtype.kind == "b" else (np.iinfo(dtype).max - (3 - steps).astype(dtype)).astype(dtype)
    expected = naive.winner_take_all(A if dtype.kind == "b" else steps, 30)
    np.testing.assert_array_equal(tf.winner_take_all(np.asfortranarray(A), 30), expected)


def test_lists_sparse_and_empty_input():
    assert tf.winner_take_all([[1, 3, 2]], 2).tolist() == [[1, 2]]
    assert tf.winner_take_all(scipy.sparse.coo_matrix([[-1, 0, 2, 0]]), 2).tolist() == [[1, 2]]
    assert tf.winner_take_all(np.zeros((0, 5)), 2).shape == (0, 2)


@pytest.mark.parametrize(
    ("A", "k", "cause"),
    [
        ([[1, 2], [3, np.nan]], 1, "row 1 .* NaN"),
        ([[1, 2]], 3, "k=3 is more"),
        ([[1, 2]], 0, "k must be"),
        ([[1, 2]], 1.5, "k must be"),
        ([1, 2], 1, "must be a matrix"),
        ([[1j, 2]], 1, "real numbers"),
    ],
)
def test_refusals(A, k, cause):
    with pytest.raises(tf.TallyflyError, match=cause):
        tf.winner_take_all(A, k)
