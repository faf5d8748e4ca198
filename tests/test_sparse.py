"""Sparse rows give the plans and cells of dense ones, without being made dense."""

import tracemalloc

import naive
import numpy as np
import pytest
import scipy.sparse
from cases import SMALL, classifiers, counts_of, flies, has_rows_that_differ, matrices, seeds
from hypothesis import assume, given
from hypothesis import strategies as st

import tallyfly as tf


@st.composite
def mostly_zero(draw, rows=(12, 40), missing=True):
    X = draw(matrices(rows, (2, 60), missing))
    X[np.random.default_rng(draw(seeds)).random(X.shape) > draw(st.sampled_from([0.02, 0.3, 1]))] = 0
    assume(has_rows_that_differ(X))
    return X


@given(flies() | flies(tf.FlyBloomFilter), mostly_zero(), st.sampled_from([1, 1000]))
def test_the_sparse_kernel_equals_float32_sums(model, X, stretch):
    circuit = model.fit(X, np.arange(len(X)) % 2).plan_.circuit
    X = X * stretch  # which sets off a filter's alarm
    if circuit.sparse.is_possible:
        np.testing.assert_array_equal(circuit.sparse.winners(scipy.sparse.csr_array(X)), naive.fly_cells(circuit, X))
    else:
        assert not circuit.sparse.is_quicker(scipy.sparse.csr_array(X))


@given(classifiers, mostly_zero((20, 60)))
def test_sparse_rows_give_the_same_plan(model, X):
    y = np.arange(len(X)) % 3
    assert model.fit(scipy.sparse.csr_array(X), y).plan_ == model.fit(X, y).plan_


def words(n_rows=90, n_columns=5000):
    """With entries repeated and out of order, as when a matrix is built from tokens."""
    columns = np.random.default_rng(0).zipf(1.3, n_rows * 12) * 7 % n_columns
    values = np.random.default_rng(1).random(len(columns))
    return scipy.sparse.csr_array((values, columns, np.arange(n_rows + 1) * 12), (n_rows, n_columns))


@pytest.mark.parametrize("signed", [False, True])
def test_flyhash_on_tokens(signed):
    X, hasher = words(), tf.FlyHash(3000, 20, 400, signed=signed).fit(words())
    assert hasher.circuit_.sparse.is_quicker(X)
    winners = hasher.transform(X).indices.reshape(-1, 20)
    np.testing.assert_array_equal(winners, naive.fly_cells(hasher.circuit_, X.toarray()))
    np.testing.assert_array_equal(X.indices, words().indices)


def test_the_filter_on_tokens():
    X = words()
    sparse, dense = (tf.FlyBloomFilter(4000, 30).fit(each[:60]) for each in (X, X.toarray()))
    assert sparse.plan_.circuit.sparse.is_quicker(X) and counts_of(sparse) == counts_of(dense)
    np.testing.assert_array_equal(sparse.decision_function(X), dense.decision_function(X.toarray()))


@pytest.mark.parametrize(("bad", "model"), [(np.inf, tf.FlyBloomFilter(99, 3)), (np.nan, tf.FlyHash(99, 3, 9))])
def test_a_bad_entry_is_named(bad, model):
    X = words().tolil()
    X[77, 4321] = bad
    with pytest.raises(tf.TallyflyError, match="row 77, column 4321"):
        model.fit(X)


def test_an_entry_outside_the_columns_reaches_no_kernel():
    X, hasher = words(1), tf.FlyHash(99, 3, 9).fit(words())
    X.indices[0] = 10**6
    with pytest.raises(tf.TallyflyError, match="malformed"):
        hasher.transform(X)


@pytest.mark.parametrize("make", SMALL.values(), ids=SMALL)
def test_sparse_input_is_never_dense_as_a_whole(make):
    X, y = scipy.sparse.random_array((6000, 20_000), density=1e-3, format="csr", rng=0), np.arange(6000) % 2
    make().fit(X[:9], y[:9]).predict(X[:9])
    tracemalloc.start()
    make(n_jobs=2).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 20_000 * 8 / 6
