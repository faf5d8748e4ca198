"""The solve's own routines, against SciPy's."""

import numpy as np
import pytest
from scipy import optimize, special

from tallyfly.kernels.cpu.purity import left_out_gain
from tallyfly.plans.additive import link, numerics


@pytest.mark.parametrize("side", [1, 48, 49, 211])
def test_the_inverse_root_inverts(side):
    rows = np.random.default_rng(side).normal(size=(side + 5, side)) * np.geomspace(1e-3, 1e3, side)
    matrix = rows.T @ rows
    root = numerics.inverse_root(matrix)
    np.testing.assert_allclose(root @ matrix @ root.T, np.eye(side), atol=1e-9)
    banded = np.triu(np.tril(matrix, 5), -5)
    assert numerics.trace_between(root, banded) == pytest.approx(np.trace(root @ banded @ root.T))
    matrix[-1, -1] = 0
    with pytest.raises(np.linalg.LinAlgError):
        numerics.inverse_root(matrix)


@pytest.mark.parametrize("shape", [0.25, 1, 7, 300, 40_000])
def test_gamma_quantiles(shape):
    chances = (np.arange(256) + 0.5) / 256
    errors = shape * numerics.gamma_quantiles(shape, chances) - special.gammaincinv(shape, chances)
    assert np.abs(errors).max() < 5e-4 * np.sqrt(shape)


@pytest.mark.parametrize("centre", [-1e3, -40, -20.01, -19.99, -3, 0, 2, 50, 1e9])
def test_the_mean_of_a_normal_distribution_cut_off_at_zero(centre):
    expected = centre + np.sqrt(2 / np.pi) / special.erfcx(-centre / np.sqrt(2))
    assert numerics.mean_above_zero(centre) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("separation", [1e-4, 1, 30, 1e4, 1e9])
@pytest.mark.parametrize("rows", [(1, 1), (50, 70), (1e6, 3), (20, 1e9)])
def test_the_logistic_line_keeps_the_prevalence_and_fits_best(separation, rows):
    rows = np.array(rows, float)
    scores = np.array([[-0.5], [0.5]]) * separation + 1.3 * np.sqrt(separation) * np.array([link._skewed(2)] * 2)
    shares = rows / rows.sum()
    truth = np.array([[1 / (rows[0] + 2)], [1 - 1 / (rows[1] + 2)]])

    def risks(slope, shift):
        return special.expit(slope * scores + shift + np.log(rows[1] / rows[0]))

    def shift_at(slope):
        reach = slope * np.abs(scores).max() + 1
        return optimize.brentq(lambda shift: shares @ risks(slope, shift).mean(axis=1) - shares[1], -reach, reach)

    def rise_at(slope):
        return shares @ (scores * (truth - risks(slope, shift_at(slope)))).mean(axis=1)

    best = optimize.brentq(rise_at, 0, 1, xtol=1e-300, rtol=1e-9) if rise_at(1) < 0 < rise_at(0) else 1.0
    np.testing.assert_allclose(risks(*link._logistic_line(scores, rows)), risks(best, shift_at(best)), atol=1e-5)


@pytest.mark.parametrize("largest", [2, 40, 3000])
def test_the_gain_of_cells_with_a_row_left_out(largest):
    rng = np.random.default_rng(largest)
    table = rng.integers(-1, largest, (200, 3), np.int32) * (rng.random((200, 3)) < 0.5)
    shares = np.array([0.7, 0.29, 0.01])
    counts = np.maximum(table, 0)
    cells, labels = np.nonzero(counts)
    chances = (counts[cells, labels] - 1 + shares[labels]) / counts.sum(axis=1)[cells]
    expected = np.average(np.log(chances / shares[labels]), weights=counts[cells, labels])
    assert left_out_gain(table, shares) == pytest.approx(expected)
