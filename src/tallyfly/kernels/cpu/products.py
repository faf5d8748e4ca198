"""Moments and scores of dense terms: int8[row, term], in exact arithmetic."""

import numpy as np

from tallyfly.kernels.cpu import vectors
from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned
from tallyfly.kernels.cpu.vectors import convert, full, lane, load, store

# A word is an int32 that holds one term of several rows, whose products one instruction adds up. The instruction for
# bytes wants one side unsigned, so that side's terms are raised by 128, and what this adds is taken off again.
if vectors.HAS_BYTE_PRODUCTS:
    WORD_ROWS = 4
    _RAISE = np.uint32(0x80808080).view(np.int32)
    _add_products = vectors.add_byte_products
else:
    WORD_ROWS = 2
    _RAISE = np.int32(0)
    _add_products = vectors.add_pair_products
_ROW_BITS = 32 // WORD_ROWS
_ROW_MASK = 2**_ROW_BITS - 1

PANEL = vectors.REGISTER_BYTES // 2  # terms whose int32 sums fill two registers
STRIP = 4  # terms that are multiplied with a panel at once
TILE_WORDS = 192  # of each term: a panel stays in the first cache, and no int32 sum can wrap
TILE_ROWS = TILE_WORDS * WORD_ROWS
SCORE_LANES = 8
SCORED_TOGETHER = 4


@helper
def _pack(terms: np.ndarray, tile: np.ndarray) -> None:
    """tile[panel, word, term in the panel] holds the rows, and then 0. Past the last term it may hold anything."""
    n_rows, n_terms = terms.shape
    for first in range(0, n_rows, WORD_ROWS):
        for panel in range(0, n_terms, PANEL):
            at = panel * TILE_WORDS + first // WORD_ROWS * PANEL
            words = full(np.int32, 0, PANEL)
            if (first + WORD_ROWS - 1) * n_terms + panel + PANEL <= terms.size:
                for i in range(WORD_ROWS):
                    values = convert(load(terms, (first + i) * n_terms + panel, PANEL), np.int32)
                    words = words | ((values & _ROW_MASK) << (i * _ROW_BITS))
                store(tile, at, words)
                continue
            store(tile, at, words)
            for row in range(first, min(first + WORD_ROWS, n_rows)):
                for term in range(panel, min(panel + PANEL, n_terms)):
                    tile[at + term - panel] |= (terms[row, term] & _ROW_MASK) << ((row - first) * _ROW_BITS)


@helper
def _find_surpluses(tile: np.ndarray, n_words: int, surpluses: np.ndarray) -> None:
    """What raising one side adds to every sum of products with each term."""
    for panel in range(0, len(surpluses), PANEL):
        total = full(np.int32, 0, PANEL)
        for step in range(0, n_words * PANEL, PANEL):
            total = _add_products(total, full(np.int32, _RAISE, PANEL), load(tile, panel * TILE_WORDS + step, PANEL))
        store(surpluses, panel, total)


@helper
def _multiply(tile: np.ndarray, n_words: int, surpluses: np.ndarray, strip: int, panel: int, out: np.ndarray) -> None:
    """out[i, j] = the sum over the tile's rows of term strip + i times term panel + j."""
    within = strip % PANEL
    strip_at = (strip - within) * TILE_WORDS + within
    a = b = c = d = full(np.int32, 0, PANEL)
    for step in range(0, n_words * PANEL, PANEL):
        raised = load(tile, panel * TILE_WORDS + step, PANEL) ^ _RAISE
        a = _add_products(a, raised, full(np.int32, tile[np.uint64(strip_at + step)], PANEL))
        b = _add_products(b, raised, full(np.int32, tile[np.uint64(strip_at + step + 1)], PANEL))
        c = _add_products(c, raised, full(np.int32, tile[np.uint64(strip_at + step + 2)], PANEL))
        d = _add_products(d, raised, full(np.int32, tile[np.uint64(strip_at + step + 3)], PANEL))
    store(out, 0, a - surpluses[strip])
    store(out, PANEL, b - surpluses[strip + 1])
    store(out, 2 * PANEL, c - surpluses[strip + 2])
    store(out, 3 * PANEL, d - surpluses[strip + 3])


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
    surpluses = aligned(-(-n_terms // PANEL) * PANEL, np.int32)
    tile = aligned(len(surpluses) * TILE_WORDS, np.int32)
    block = aligned(STRIP * PANEL, np.int32)
    for row in range(n_rows):
        _add_to(sums, labels[row] * n_terms, terms, row * n_terms, n_terms)
    for first in range(0, n_rows, TILE_ROWS):
        n_words = min(TILE_WORDS, -(-(n_rows - first) // WORD_ROWS))
        _pack(terms[first : first + TILE_ROWS], tile)
        _find_surpluses(tile, n_words, surpluses)
        for panel in range(0, n_terms, PANEL):
            stop = min(panel + PANEL, n_terms)
            for strip in range(0, stop, STRIP):
                _multiply(tile, n_words, surpluses, strip, panel, block)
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
