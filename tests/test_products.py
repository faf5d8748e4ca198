import os
import subprocess
import sys

import numpy as np
import pytest
from cases import seeds
from hypothesis import given
from hypothesis import strategies as st

from tallyfly.kernels.cpu.products import PANEL, TILE_ROWS, add_small_moments, score_small

row_counts = st.integers(0, 9) | st.integers(TILE_ROWS - 2, TILE_ROWS + 3)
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


def test_moments_are_the_same_on_a_cpu_with_no_products_of_bytes():
    script = """
import numpy as np
from tallyfly.kernels.cpu.products import TILE_ROWS, WORD_ROWS, add_small_moments
terms = np.random.default_rng(0).integers(-127, 128, (TILE_ROWS + 3, 37), np.int8)
products = np.zeros((37, 37), np.int64)
add_small_moments(terms, np.zeros(len(terms), np.int32), np.zeros((1, 37), np.int64), products)
assert WORD_ROWS == 2
assert np.array_equal(np.triu(products), np.triu(terms.T.astype(np.int64) @ terms))
"""
    plain_cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", script], env=os.environ | plain_cpu, check=True)
