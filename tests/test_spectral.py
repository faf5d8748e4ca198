"""The solve of many terms under noise. The noise is simulated, so that it is seeded."""

import numpy as np
import pytest
from scipy.special import log_softmax

from tallyfly.encoders.values import ValueTerms
from tallyfly.plans.additive.part import solve
from tallyfly.sums.moments import MomentLayout, MomentNoise, Moments
from tallyfly.sums.privacy import Noise

N_TERMS = 120
ENCODER = ValueTerms(n_features=N_TERMS, centres=(0.0,), gains=(8.0,), length=300)


def rows_of(class_rows, seed, shift=0.0):
    """Classes that differ partly along five strong directions, which mislead the nearest mean."""
    world = np.random.default_rng(0)
    strong = world.standard_normal((5, N_TERMS))
    means = shift + 0.25 * world.standard_normal((len(class_rows), N_TERMS))
    means += 0.4 * world.standard_normal((len(class_rows), 5)) @ strong
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(class_rows), dtype=np.int32), class_rows)
    X = means[labels] + rng.standard_normal((len(labels), 5)) @ strong + rng.standard_normal((len(labels), N_TERMS))
    return ENCODER.circuit().terms(X), labels


def solved(terms, labels, n_classes, deviation):
    """`deviation` is for each unit of sensitivity."""
    moments = Moments(MomentLayout(n_classes=n_classes, n_terms=N_TERMS, bounds=ENCODER.bounds))
    moments.count(terms, labels)
    if deviation:
        rng = np.random.default_rng(1)
        deviations = {"class_rows": 4 * deviation, "sums": 300 * deviation, "products": 300**2 * deviation}
        arrays = {
            name: own + rng.normal(0, deviations[name], len(own)).round() for name, own in moments.arrays().items()
        }
        noise = MomentNoise(**{name: Noise(each**2) for name, each in deviations.items()})
        moments = Moments.from_arrays(moments.layout, arrays, noise)
    return solve(ENCODER.circuit(), moments)


def on_new_rows(class_rows, deviation, shift=0.0):
    """Log-probabilities of new rows, as many of each class, and their labels."""
    part = solved(*rows_of(class_rows, 1, shift), len(class_rows), deviation)
    terms, labels = rows_of([500] * len(class_rows), 2, shift)
    return log_softmax(terms @ part.weights + part.offsets, axis=1), labels


def accuracy(scores, labels):
    return np.mean(scores.argmax(axis=1) == labels)


def test_with_hardly_any_noise_it_is_the_clear_solve():
    clear, _ = on_new_rows([2000] * 4, 0)
    noisy, _ = on_new_rows([2000] * 4, 1e-3)
    assert np.abs(np.exp(clear) - np.exp(noisy)).mean() < 0.02


@pytest.mark.parametrize("shift", [0.0, 3.0])
def test_the_strong_directions_are_found_through_the_noise(shift):
    terms, labels = rows_of([2000] * 4, 1, shift)
    means = np.array([terms[labels == label].mean(axis=0) for label in range(4)])
    nearest_mean = accuracy(terms @ means.T - np.sum(means**2, axis=1) / 2, labels)
    clear = accuracy(*on_new_rows([2000] * 4, 0, shift))
    assert nearest_mean < clear - 0.15
    assert accuracy(*on_new_rows([2000] * 4, 2, shift)) > clear - 0.05


def test_two_uneven_classes_are_told_apart_along_their_common_mean():
    labels = np.repeat(np.arange(2, dtype=np.int32), [9000, 1000])
    X = np.random.default_rng(0).standard_normal((len(labels), N_TERMS)) + 0.5 * (labels[:, None] == 0)
    terms = ENCODER.circuit().terms(X)
    part = solved(terms, labels, 2, 5)
    assert accuracy(terms @ part.weights + part.offsets, labels) > 0.98


def test_a_rare_class_keeps_its_recall():
    scores, labels = on_new_rows([3000, 3000, 3000, 150], 2)
    assert np.mean(scores[labels == 3].argmax(axis=1) == 3) > 0.75
    assert accuracy(scores, labels) > 0.85


@pytest.mark.parametrize("deviation", [0, 1, 5, 20])
def test_it_is_about_as_sure_as_it_is_right(deviation):
    """These classes are normal, so the allowance for heavy tails makes it too timid."""
    scores, labels = on_new_rows([2000] * 4, deviation)
    assert -0.25 < np.exp(scores.max(axis=1)).mean() - accuracy(scores, labels) < 0.1


def test_with_every_direction_lost_it_still_beats_a_guess():
    scores, labels = on_new_rows([2000] * 4, 100)
    assert accuracy(scores, labels) > 0.45
    assert -scores[np.arange(len(labels)), labels].mean() < np.log(4) - 0.1


@pytest.mark.parametrize("class_rows", [[2000] * 4, [2000, 2000, 2000, 0], [1, 0, 0, 0]])
@pytest.mark.parametrize("deviation", [1e3, 1e9])
def test_nothing_but_noise_is_little_worse_than_a_guess(class_rows, deviation):
    scores, labels = on_new_rows(class_rows, deviation)
    assert -scores[np.arange(len(labels)), labels].mean() < np.log(4) + 0.05


def test_noise_that_hides_the_classes_sizes_leaves_none_out_of_the_question():
    terms, labels = rows_of([50] * 12, 1)
    drowned = solved(terms, labels, 12, 200).class_rows
    assert drowned.max() < 10 * drowned.min()
    assert solved(terms, labels, 12, 0.1).class_rows == pytest.approx([50] * 12, abs=2)


def test_rows_that_point_one_way_are_counted_again_by_their_sums():
    errors = {shift: solved(*rows_of([100] * 30, 1, shift), 30, 5).class_rows - 100 for shift in (0.0, 6.0)}
    assert errors[6.0].std() < 0.6 * errors[0.0].std()
