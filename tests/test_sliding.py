import math
from dataclasses import replace

import naive
import numpy as np
import pytest
from cases import VALUES, seeds
from hypothesis import given
from hypothesis import strategies as st

from tallyfly.base import records
from tallyfly.encoders.sliding import ImageTerms, SignalTerms, SlidingTuple
from tallyfly.errors import InvalidValueError, TallyflyWarning
from tallyfly.planning.sliding import image_terms, signal_terms
from tallyfly.planning.summary import BoundsSummary, SampleSummary
from tallyfly.rows.blocks import Rows, read_only

sides = st.integers(1, 12)
image_shapes = st.tuples(sides, sides) | st.tuples(sides, sides, st.integers(1, 4))
signal_shapes = st.tuples(st.integers(1, 4), st.integers(1, 40))


def summary_of(X):
    return SampleSummary(Rows(X, X.dtype), 0, 1)


def terms_of(encoder, X):
    return encoder.circuit().terms(read_only(np.ascontiguousarray(X)))


@st.composite
def planned(draw):
    """An encoder and rows for it."""
    rng = np.random.default_rng(draw(seeds))
    is_image = draw(st.booleans())
    shape = draw(image_shapes if is_image else signal_shapes)
    X = VALUES[draw(st.sampled_from(list(VALUES)))](rng, (draw(st.integers(1, 70)), math.prod(shape)))
    if draw(st.booleans()):
        X[rng.random(X.shape) < 0.2] = np.nan
    summary = summary_of(X) if draw(st.booleans()) else BoundsSummary((-2, 5), X.shape[1])
    most_terms = draw(st.sampled_from([15, 100, 300, 2048]))
    if is_image:
        encoder = image_terms(shape, summary, most_terms=most_terms)
    else:
        encoder = signal_terms(shape, summary, draw(seeds), most_terms=min(most_terms, 400))
    assert encoder.n_terms <= most_terms
    return encoder, X


@given(planned())
def test_terms_are_the_naive_ones(case):
    encoder, X = case
    assert np.array_equal(terms_of(encoder, X), naive.sliding_terms(encoder, X))


@given(seeds, st.booleans())
def test_any_wiring_that_the_record_accepts_gives_the_naive_terms(seed, is_image):
    rng = np.random.default_rng(seed)
    tuples = tuple(
        SlidingTuple(wires=tuple((*rng.integers(0, 60, 2).tolist(), rng.normal()) for _ in range(4))) for _ in range(3)
    )
    square = int(rng.integers(1, 45 * 127**2))
    fields = {"n_features": 60, "centres": (0, 1e308, 2), "gains": (-1, 0, 1e308), "tuples": tuples, "square": square}
    encoder = ImageTerms(image_shape=(4, 5, 3), **fields) if is_image else SignalTerms(signal_shape=(3, 20), **fields)
    X = rng.standard_normal((5, 60))
    assert np.array_equal(terms_of(encoder, X), naive.sliding_terms(encoder, X))


def test_counts_may_pass_8_and_16_bits():
    X = np.random.default_rng(0).normal([[0], [2], [9]], 1, (3, 9000))
    lone_values = SlidingTuple(wires=tuple((step, step, 0.0) for step in range(4)))
    fields = {"n_features": 9000, "centres": (0,), "gains": (1,), "tuples": (lone_values,), "square": 127**2}
    encoder = SignalTerms(signal_shape=(1, 9000), **fields)
    assert np.array_equal(terms_of(encoder, X), naive.sliding_terms(encoder, X))


@given(planned(), seeds)
def test_no_row_passes_the_bounds(case, seed):
    encoder, X = case
    rng = np.random.default_rng(seed)
    strangers = [make(rng, (4, X.shape[1])) for make in VALUES.values()]
    extremes = rng.choice([-1.7e308, 1.7e308, np.nan, 0], (9, X.shape[1]))
    terms = terms_of(encoder, np.vstack([X, *strangers, extremes, np.eye(3, X.shape[1])])).astype(np.int64)
    bounds = encoder.bounds
    assert bounds.lowest <= terms.min() and terms.max() <= bounds.highest
    assert terms.sum(axis=1).max() <= bounds.l1
    assert (terms**2).sum(axis=1).max() <= bounds.square


def test_real_rows_nearly_fill_the_bound(digits):
    encoder = image_terms((8, 8), BoundsSummary((0, 16), 64))
    squares = np.sum(terms_of(encoder, digits[0]).astype(np.int64) ** 2, axis=1)
    assert squares.min() > 0.95 * encoder.bounds.square


def test_terms_do_not_depend_on_the_type_or_the_block():
    X = np.random.default_rng(0).integers(0, 256, (75, 9 * 11 * 3))
    for encoder in image_terms((9, 11, 3), summary_of(X)), signal_terms((3, 99), summary_of(X), 0):
        expected = terms_of(encoder, X.astype(np.float64))
        for dtype in np.uint8, np.float32:
            assert np.array_equal(terms_of(encoder, X.astype(dtype)), expected)
        assert np.array_equal(np.vstack([terms_of(encoder, row[None] * 1.0) for row in X]), expected)


@pytest.mark.parametrize(("unit", "zero"), [(2.0**-900, 0), (2.0**1000, 0), (1, 2.0**40)])
def test_the_units_of_a_sample_do_not_matter(digits, unit, zero):
    X = digits[0][:200]
    moved = X * unit + zero
    expected = terms_of(image_terms((8, 8), summary_of(X)), X)
    assert np.array_equal(terms_of(image_terms((8, 8), summary_of(moved)), moved), expected)


def test_a_row_with_no_values_has_no_terms():
    encoder = signal_terms((2, 30), BoundsSummary((-1, 1), 60), 0)
    assert not terms_of(encoder, np.full((1, 60), np.nan)).any()


@given(planned())
def test_a_planned_record_survives_a_file(case):
    encoder, _ = case
    assert records.decode(records.encode(encoder), ImageTerms | SignalTerms) == encoder


@given(planned(), seeds)
def test_spreading_over_the_features_keeps_the_sum(case, seed):
    encoder, _ = case
    by_term = np.random.default_rng(seed).standard_normal((2, 3, encoder.n_terms))
    by_feature = encoder.circuit().by_feature(by_term)
    assert by_feature.shape == (2, 3, encoder.n_features)
    assert np.allclose(by_feature.sum(axis=-1), by_term.sum(axis=-1))


@pytest.mark.parametrize("is_image", [True, False])
def test_a_term_is_spread_over_the_features_that_can_change_it(is_image):
    summary = BoundsSummary((-1, 1), 288)
    encoder = image_terms((9, 16, 2), summary) if is_image else signal_terms((3, 96), summary, 0, most_terms=300)
    X = np.random.default_rng(0).standard_normal((288, 288))
    circuit = encoder.circuit()
    for term in range(0, encoder.n_terms, 105):
        region = np.arange(term, term + 15)
        is_read = circuit.by_feature(np.eye(encoder.n_terms)[term]) > 0
        only_those = terms_of(encoder, np.where(is_read, X, np.nan))[:, region]
        assert np.array_equal(only_those > 0, terms_of(encoder, X)[:, region] > 0)
        assert not is_read.all()


@pytest.mark.parametrize("n_channels", [1, 2, 3, 5, 16, 51, 99, 300])
def test_every_channel_is_read(n_channels):
    summary = BoundsSummary((0, 1), 64 * n_channels)
    for encoder in image_terms((8, 8, n_channels), summary), signal_terms((n_channels, 64), summary, 0):
        spread = encoder.circuit().by_feature(np.ones(encoder.n_terms))
        assert encoder.grid.view(spread).sum(axis=(0, 1)).min() > 0


def test_channels_that_are_left_out_are_reported():
    with pytest.warns(TallyflyWarning, match="read 8 of the 10 channels"):
        signal_terms((10, 20), BoundsSummary((0, 1), 200), 0, most_terms=30)


def _with_wire(encoder, wire):
    first = encoder.tuples[0]
    return {"tuples": (replace(first, wires=(wire, *first.wires[1:])),)}


FAULTS = {
    "image_shape": lambda encoder: {"image_shape": (8, 9)},
    "must be .height, width": lambda encoder: {"image_shape": (-8, -8)},
    "a centre and a gain": lambda encoder: {"gains": (1.0, 1.0)},
    "there must be": lambda encoder: {"tuples": ()},
    "the number of terms": lambda encoder: {"tuples": encoder.tuples * 3},
    "`square`": lambda encoder: {"square": 2**31},
    "4 wires": lambda encoder: {"tuples": (SlidingTuple(wires=((0, 1, 0.0),)), *encoder.tuples)},
    "outside 0 to 63": lambda encoder: _with_wire(encoder, (0, 64, 0.0)),
    "a feature outside": lambda encoder: _with_wire(encoder, (-1, 0, 0.0)),
    "4 regions for 1 places": lambda encoder: _with_wire(encoder, (0, 63, 0.0)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_record_that_would_mislead_the_kernel_is_refused(message):
    encoder = image_terms((8, 8), BoundsSummary((0, 16), 64))
    with pytest.raises(InvalidValueError, match=message):
        replace(encoder, **FAULTS[message](encoder))
