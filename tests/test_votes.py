"""The kernel of votes takes several ways through a tally, by its size and the numbers of rows and classes."""

import numpy as np
import pytest

import tallyfly as tf
from tallyfly.kernels.cells import BAYES, BLEACH, CLASS_LANES, DECAY
from tallyfly.kernels.cpu.decay_table import sum_tabulated, table_for
from tallyfly.kernels.cpu.votes import sum_votes

MOST = 300


@pytest.mark.parametrize("n_classes", [1, 2, 3, 4, 5, 17])
@pytest.mark.parametrize(("n_rams", "depth", "width"), [(11, 1, 40), (3, 2, 7), (9, 1, 2**17)])
def test_a_rows_votes_are_the_same_in_any_batch(n_classes, n_rams, depth, width):
    rng = np.random.default_rng(0)
    n_slots = n_rams * depth
    n_rows = 437
    buffer = np.zeros((n_slots * width + 1) * n_classes + CLASS_LANES, np.int32)
    table = buffer[:-CLASS_LANES].reshape(-1, n_classes)
    cells = (rng.integers(0, width, (n_slots, n_rows)) + width * np.arange(n_slots)[:, None]).astype(np.int32)
    table[cells + 1] = rng.integers(-50, 400, (*cells.shape, n_classes))
    cells[rng.random(cells.shape) < 0.1] = -2
    counts = table[np.maximum(cells + 1, 0)].reshape(n_rams, depth, n_rows, n_classes).min(axis=1).clip(0, MOST)
    gains = rng.random(n_classes + CLASS_LANES)
    rules = [
        (BLEACH, np.array([90.0]), counts >= 90),
        (DECAY, 0.99**2.0 ** np.arange(9), 1 - 0.99**counts),
        (BAYES, gains, np.log1p(counts * gains[:n_classes])),
    ]
    for kind, terms, by_ram in rules:
        votes = np.empty((n_rows, n_classes))
        sum_votes(kind, terms, cells, depth, buffer, MOST, votes)
        np.testing.assert_allclose(votes, by_ram.sum(axis=0), 1e-12, 1e-12)
        for batch in (slice(5, 6), slice(190, 193)):
            alone = np.empty_like(votes[batch])
            sum_votes(kind, terms, cells[:, batch].copy(), depth, buffer, MOST, alone)
            np.testing.assert_array_equal(alone, votes[batch])
        if kind == DECAY and depth == 1 and n_classes <= 2:
            tabulated = table_for(terms, buffer, n_classes, MOST, 2)
            from_table = np.empty_like(votes)
            sum_tabulated(cells, tabulated, from_table)
            np.testing.assert_array_equal(from_table, votes)


@pytest.mark.parametrize("memory", ["table", "dict"])
def test_rows_enough_for_a_table_of_votes_get_the_votes_of_a_few(memory):
    X = np.random.default_rng(0).standard_normal((3000, 4))
    model = tf.WiSARDClassifier(5, n_rams=7, memory=memory, decay=0.9).fit(X[:200], X[:200, 0] > 0)
    np.testing.assert_array_equal(model.responses(X)[-40:], model.responses(X[-40:]))
