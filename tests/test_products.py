import numpy as np
import pytest
from cases import seeds
from hypothesis import given
from hypothesis import strategies as st

from tallyfly.kernels.cpu.products import PAIRS, PANEL, add_small_moments, score_small

row_counts = st.integers(0, 9) | st.integers(2 * PAIRS - 2, 2 * PAIRS + 3)
term_counts = st.integers(1, 2 * PANEL + 5)


@given(seeds, row_counts, term_counts)
def test_moments_are_added_exactly(seed, n_rows, n_terms):
    rng = np.random.default_rng(seed)
    terms = rng.integers(-127, 128, (n_rows, n_terms), np.int8)
    labels = rng.integers(0, 3, n_rows, np.int32)
    sums = np.full((3, n_terms), 2**40)
    products = np.full((n_terms, n_terms), -(2**50))
    add_small_moments(terms, labels, sums, products)
    wide = terms.astype(np.int64)
    assert np.array_equal(sums - 2**40, np.eye(3, dtype=np.int64)[labels].T @ wide)
    assert np.array_equal(np.triu(products + 2**50), np.triu(wide.T @ wide))


@pytest.mark.parametrize("second", [127, -127])
def test_sums_of_the_largest_products_pass_32_bits(second):
    n_rows = 140_001
    terms = np.tile(np.array([-127, second], np.int8), (n_rows, 1))
    products = np.zeros((2, 2), np.int64)
    add_small_moments(terms, np.zeros(n_rows, np.int32), np.zeros((1, 2), np.int64), products)
    assert products[0].tolist() == [n_rows * 127**2, n_rows * -127 * second]


@given(seeds, st.integers(1, 11), term_counts, st.integers(1, 12))
def test_a_row_scores_the_same_in_any_block(seed, n_rows, n_terms, n_classes):
    rng = np.random.default_rng(seed)
    terms = rng.integers(-127, 128, (n_rows, n_terms), np.int8)
    weights = rng.standard_normal((n_terms, n_classes))
    together, alone = np.ones((2, n_rows, n_classes))
    score_small(terms, weights, together)
    for row in range(n_rows):
        score_small(terms[row : row + 1], weights, alone[row : row + 1])
    assert np.array_equal(together, alone)
    assert np.allclose(together, 1 + terms @ weights, rtol=0, atol=1e-9)
