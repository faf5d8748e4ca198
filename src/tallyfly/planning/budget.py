"""Sizes an encoder so that each party's share fits in `max_share_bytes`."""

import math
from collections.abc import Iterator
from dataclasses import replace

from tallyfly.base import container
from tallyfly.errors import InvalidValueError
from tallyfly.planning.design import Design, Shape
from tallyfly.planning.trial import Trial
from tallyfly.plans.plan import Plan
from tallyfly.sums import packing
from tallyfly.sums.layout import Layout
from tallyfly.sums.privacy import Privacy

_SPARE = 1.04  # parties with as many rows still differ a little
_PILOT_UNITS = 32
_PAYLOAD_BYTES = 120  # of framing, however few the counts
_HEADER_BYTES = 500 + _PAYLOAD_BYTES


def shapes_that_fit(design: Design) -> Iterator[Shape]:
    """Each of the design's shapes, with as many units as fit."""
    allowed = design.hints.max_share_bytes or 0
    found = False
    for shape in design.for_bytes():
        units = min(shape.units, _PILOT_UNITS)
        for attempt in range(8):
            size = _share_bytes(design, design.plan_of(design.encoder(replace(shape, units=units))))
            if size <= allowed and attempt:
                found = True
                yield replace(shape, units=units)
                break
            ratio = (allowed - _HEADER_BYTES) / (size - _HEADER_BYTES)
            caution = 0.95 if attempt else 1
            units = max(1, min(shape.units, int(units * ratio * caution)))
    if not found:
        raise _too_small(allowed)


def shrink_noisy(design: Design, shape: Shape, privacy: Privacy) -> Shape:
    allowed = design.hints.max_share_bytes or 0
    while True:
        layout = design.plan_of(design.encoder(shape)).layout
        noise = privacy.noise(layout.sensitivity.for_part(design.hints.cells_percent))
        noise_bits = math.log2(1 + 12 * noise.deviation) + 1
        noise_bytes = (layout.n_cells or 0) * layout.n_classes * noise_bits / 8
        if _most_bytes(layout, _party_rows(design)) + noise_bytes <= allowed:
            return shape
        if shape.width > 8:
            shape = replace(shape, width=shape.width // 2, tuple_size=max(shape.tuple_size - 1, 0))
        elif shape.units > 1:
            shape = replace(shape, units=shape.units * 3 // 4)
        else:
            raise _too_small(allowed)


def _too_small(allowed: int) -> InvalidValueError:
    return InvalidValueError(f"no share fits in `max_share_bytes={allowed}`; allow more, or leave the sizes at 'auto'")


def _party_rows(design: Design) -> int:
    return -(-design.n_rows // (design.hints.expected_parties or 1))


def _share_bytes(design: Design, plan: Plan) -> float:
    """Measured on the sample if there is one, and for more rows than it has, extrapolated."""
    n_rows = _party_rows(design)
    most = _most_bytes(plan.layout, n_rows)
    if design.trial is None:
        return most
    size, n_counted = _measure(design.trial, plan, n_rows)
    if n_counted < n_rows:  # each doubling of the rows adds no larger a part than the one before
        half_size, _ = _measure(design.trial, plan, n_counted // 2)
        growth = min(1, math.log2(size / half_size) + 0.05)
        extrapolated = size * (n_rows / n_counted) ** growth
        size = max(size, min(most, extrapolated))
    return size * _SPARE + _HEADER_BYTES + 4 * plan.n_classes


def _measure(trial: Trial, plan: Plan, n_rows: int) -> tuple[float, int]:
    """The bytes that the counts of at most so many rows take, and how many rows there were."""
    tally, _ = trial.count(plan, n_rows)
    counts = tally.export()
    packed = container.pack(packing.to_arrays(counts))
    return max(1, len(packed) - _PAYLOAD_BYTES), counts.n_rows


def _most_bytes(layout: Layout, n_rows: int) -> float:
    """No counts of a given mean hold more information than geometric ones; zstd needs up to a third more."""
    touched = n_rows * layout.k
    entries = (layout.n_cells or touched) * layout.n_classes
    mean = touched / entries
    entropy = (1 + mean) * math.log2(1 + mean) - mean * math.log2(mean)
    bits = entries * entropy + touched * layout.key_bits
    return 4 / 3 * bits / 8 + _HEADER_BYTES + 8 * layout.n_classes
