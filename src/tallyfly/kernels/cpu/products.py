"""Moments and scores of dense terms: int8[row, term], in exact arithmetic."""

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned
from tallyfly.kernels.cpu.vectors import REGISTER_BYTES, convert, dot_pairs, full, lane, load, store

PANEL = REGISTER_BYTES // 2  # terms whose int32 sums fill two registers
STRIP = 4  # terms that are multiplied with a panel at once
PAIRS = 192  # pairs of rows in a tile: two panels stay in the first cache, and no int32 sum can wrap
SCORE_LANES = 8
SCORED_TOGETHER = 4


@helper
def _pack(terms: np.ndarray, first: int, n_pairs: int, tile: np.ndarray) -> None:
    """tile[panel, pair, i] holds one term of two rows, as the halves of an int32. What is past an edge is 0."""
    n_terms = terms.shape[1]
    for pair in range(n_pairs):
        row = first + 2 * pair
        has_second = row + 1 < len(terms)
        for start in range(0, n_terms, PANEL):
            at = start * PAIRS + pair * PANEL
            if has_second and start + PANEL <= n_terms:
                low = convert(load(terms, row * n_terms + start, PANEL), np.int32)
                high = convert(load(terms, (row + 1) * n_terms + start, PANEL), np.int32)
                store(tile, at, (low & 0xFFFF) | (high << 16))
                continue
            store(tile, at, full(np.int32, 0, PANEL))
            for term in range(start, min(start + PANEL, n_terms)):
                second = terms[row + 1, term] if has_second else 0
                tile[at + term - start] = (terms[row, term] & 0xFFFF) | (second << 16)


@helper
def _multiply(tile: np.ndarray, strip: int, panel: int, n_pairs: int, out: np.ndarray) -> None:
    """out[i, j] = the sum over the tile's rows of term strip + i times term panel + j."""
    within = strip % PANEL
    strip_at = (strip - within) * PAIRS + within
    a = b = c = d = full(np.int32, 0, PANEL)
    for step in range(0, n_pairs * PANEL, PANEL):
        others = load(tile, panel * PAIRS + step, PANEL)
        a = a + dot_pairs(others, full(np.int32, tile[np.uint64(strip_at + step)], PANEL))
        b = b + dot_pairs(others, full(np.int32, tile[np.uint64(strip_at + step + 1)], PANEL))
        c = c + dot_pairs(others, full(np.int32, tile[np.uint64(strip_at + step + 2)], PANEL))
        d = d + dot_pairs(others, full(np.int32, tile[np.uint64(strip_at + step + 3)], PANEL))
    store(out, 0, a)
    store(out, PANEL, b)
    store(out, 2 * PANEL, c)
    store(out, 3 * PANEL, d)


@helper
def _add_to(totals: np.ndarray, at: int, values: np.ndarray, first: int, n: int) -> None:
    """totals[at : at + n] += values[first : first + n], both indexed flat."""
    whole = n - n % PANEL
    for i in range(0, whole, PANEL):
        store(totals, at + i, load(totals, at + i, PANEL) + convert(load(values, first + i, PANEL), np.int64))
    for i in range(whole, n):
        store(totals, at + i, load(totals, at + i, 1) + convert(load(values, first + i, 1), np.int64))


@kernel
def add_small_moments(terms: np.ndarray, labels: np.ndarray, sums: np.ndarray, products: np.ndarray) -> None:
    """Adds each row to sums[its label], and its products of two terms to the upper triangle of `products`.

    Some entries just under the diagonal change too. Labels must be rows of `sums`.
    """
    n_rows, n_terms = terms.shape
    tile = aligned(-(-n_terms // PANEL) * PANEL * PAIRS, np.int32)
    block = aligned(STRIP * PANEL, np.int32)
    for row in range(n_rows):
        _add_to(sums, labels[row] * n_terms, terms, row * n_terms, n_terms)
    for first in range(0, n_rows, 2 * PAIRS):
        n_pairs = min(PAIRS, (n_rows - first + 1) // 2)
        _pack(terms, first, n_pairs, tile)
        for panel in range(0, n_terms, PANEL):
            stop = min(panel + PANEL, n_terms)
            for strip in range(0, stop, STRIP):
                _multiply(tile, strip, panel, n_pairs, block)
                for term in range(strip, min(strip + STRIP, stop)):
                    _add_to(products, term * n_terms + panel, block, (term - strip) * PANEL, stop - panel)


@kernel
def score_small(terms: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out[row, class] += terms[row] @ weights[:, class], in float64, and in an order that no other row affects."""
    n_rows, n_terms = terms.shape
    n_classes = weights.shape[1]
    width = -(-n_terms // SCORE_LANES) * SCORE_LANES
    by_class = aligned(n_classes * width, np.float64)
    values = aligned(SCORED_TOGETHER * width, np.float64)
    values[:] = 0
    for label in range(n_classes):
        for term in range(width):
            by_class[np.uint64(label * width + term)] = weights[term, label] if term < n_terms else 0
    for first in range(0, n_rows, SCORED_TOGETHER):
        together = min(SCORED_TOGETHER, n_rows - first)
        for row in range(together):
            for term in range(n_terms):
                values[np.uint64(row * width + term)] = terms[np.uint64(first + row), np.uint64(term)]
        for label in range(n_classes):
            a = b = c = d = full(np.float64, 0, SCORE_LANES)
            for at in range(0, width, SCORE_LANES):
                some = load(by_class, label * width + at, SCORE_LANES)
                a = a + some * load(values, at, SCORE_LANES)
                b = b + some * load(values, width + at, SCORE_LANES)
                c = c + some * load(values, 2 * width + at, SCORE_LANES)
                d = d + some * load(values, 3 * width + at, SCORE_LANES)
            parts = a, b, c, d
            for row in range(together):
                total = 0.0
                for i in range(SCORE_LANES):
                    total += lane(parts[row], i)
                out[first + row, label] += total
