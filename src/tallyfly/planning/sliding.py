"""Which tuples slide over an image or a signal. Values are measured in their channel's standard deviations."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tallyfly.encoders import draws
from tallyfly.encoders.draws import Purpose
from tallyfly.encoders.sliding import Grid, ImageTerms, SignalTerms, SlidingTuple, Wire
from tallyfly.encoders.terms import MOST_PAIRED_TERMS
from tallyfly.errors import TallyflyWarning, require
from tallyfly.kernels.cpu.sliding import N_ADDRESSES, TUPLE_SIZE
from tallyfly.planning.summary import Summary

FEWEST_TERMS = N_ADDRESSES
_USUAL_TERM = 20  # the root mean square: rounding costs 3% of a row's length, and few terms reach 127
_TINY = 1e-300  # a deviation whose inverse is finite
_FAR = 1e6  # deviations: further than any threshold need be

_IMAGE_REGIONS = 16
_FEW_REGIONS = 9
_CROSS = ((0, 1), (1, 0), (0, -1), (-1, 0))
_CORNERS = ((1, 1), (1, -1), (-1, -1), (-1, 1))

_SIGNAL_TERMS = 1500
_SIGNAL_REGIONS = 4  # of a tuple that tells when something happened
_TIMED_PART = 0.06  # of tuples, which do
_MIXED_PART = 0.15  # of tuples, which read several channels
_CHANCES = 6  # drawn for each tuple and each bit
_LONE_PART = 0.35  # of bits, which read a value and not a difference
_SIGN_PART = 0.3  # of differences, which only ask which value is the larger, so no bounds are too loose for them
_OCTAVES = (-9.0, 0.5)  # thresholds span these, so that loose bounds or an outlier in the sample do little harm
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples fall evenly, and in step with no number of channels


class _Stencil(NamedTuple):
    """Four points around a centre."""

    directions: tuple[tuple[int, int], ...]
    reach: float  # as a part of the image's side
    threshold: float
    is_lone: bool = False  # whether a bit reads its point alone, or takes it from the centre


_RIDGES = _Stencil(_CROSS, 1 / 14, 0.15)
_HOLLOWS = _Stencil(_CORNERS, 1 / 28, -1e-6)  # only which value is the larger, so no bounds are too loose for it
_SHADES = _Stencil(_CROSS, 1 / 28, 0.0, is_lone=True)


class _Scale(NamedTuple):
    """Of one channel. The last three are scaled values."""

    centre: float
    gain: float
    low: float
    high: float
    rest: float  # the nearest to 0 that a value can be, where most values lie if the range is wide on one side


class _Bit(NamedTuple):
    channel: int
    point: tuple[int, int]
    other: tuple[int, int]  # which is taken from it, unless it is the same
    threshold: float


def image_terms(shape: Sequence[int], summary: Summary, *, most_terms: int = MOST_PAIRED_TERMS) -> ImageTerms:
    """Fixed stencils, which tell classes apart better than random ones do."""
    grid = Grid.of_image(tuple(shape), summary.n_features)
    room = _room(most_terms)
    stencils = _stencils(grid, room)
    n_regions = min(_IMAGE_REGIONS, room // len(stencils))
    tuples = []
    for stencil, channels in stencils:
        wires = _wires(_stencil_bits(stencil, channels, grid), grid)
        tuples.append(SlidingTuple(wires=wires, regions=_regions(grid.places(wires), n_regions)))
    return ImageTerms(image_shape=tuple(shape), **_fields(grid, _scales(grid, summary), tuples))


def signal_terms(
    shape: Sequence[int], summary: Summary, seed: int, *, most_terms: int = MOST_PAIRED_TERMS
) -> SignalTerms:
    """Random tuples of many lengths, with thresholds of many sizes, since nothing says at what scale classes differ."""
    grid = Grid.of_signal(tuple(shape), summary.n_features)
    room = _room(min(most_terms, _SIGNAL_TERMS))
    scales = _scales(grid, summary)
    is_crowded = grid.n_channels > room // 2  # then too few tuples are left for each channel to have its own
    chances = draws.words(seed, Purpose.SLIDING, room, 1 + TUPLE_SIZE, _CHANCES) / 2**32
    tuples: list[SlidingTuple] = []
    while room:
        number = len(tuples)
        own, *for_bits = chances[number].tolist()
        role = number * _GOLDEN % 1
        if is_crowded:
            channels = _channels_in_turn(number, grid)
        elif role < _MIXED_PART and number >= grid.n_channels:
            channels = [int(chance * grid.n_channels) for chance in own[:TUPLE_SIZE]]
        else:
            channels = [number % grid.n_channels] * TUPLE_SIZE
        length = min(grid.width, round(4 * max(1, grid.width / 12) ** own[-1]))  # from 4 steps to a third of all
        bits = [_drawn_bit(c, length, scales[c], each) for c, each in zip(channels, for_bits, strict=True)]
        wires = _wires(bits, grid)
        n_regions = min(room, _SIGNAL_REGIONS) if role > 1 - _TIMED_PART else 1
        regions = _regions(grid.places(wires), n_regions)
        tuples.append(SlidingTuple(wires=wires, regions=regions))
        room -= math.prod(regions)
    return SignalTerms(signal_shape=tuple(shape), **_fields(grid, scales, tuples))


def _room(most_terms: int) -> int:
    """How many regions all the tuples may have together."""
    require(
        most_terms >= FEWEST_TERMS, f"a sliding tuple takes {FEWEST_TERMS} terms, and there is room for {most_terms}"
    )
    return min(most_terms, MOST_PAIRED_TERMS) // N_ADDRESSES


def _channels_in_turn(number: int, grid: Grid) -> list[int]:
    return [(number * TUPLE_SIZE + bit) % grid.n_channels for bit in range(TUPLE_SIZE)]


def _scales(grid: Grid, summary: Summary) -> list[_Scale]:
    described = (*summary.moments, *summary.ranges)
    means, deviations, lows, highs = (grid.view(values).reshape(-1, grid.n_channels) for values in described)
    scales = []
    for channel in range(grid.n_channels):
        low = float(lows[:, channel].min())
        high = float(highs[:, channel].max())
        unit = max(-low, high, _TINY)  # so that squares stay finite
        own_means = means[:, channel] / unit
        deviation = math.sqrt(own_means.var() + np.mean((deviations[:, channel] / unit) ** 2)) * unit
        centre = float(own_means.mean() * unit)
        gain = 1 / deviation if deviation > _TINY else 1.0
        ends = ((value / 2 - centre / 2) * gain * 2 for value in (low, high, min(max(low, 0), high)))
        scales.append(_Scale(centre, gain, *(min(max(end, -_FAR), _FAR) for end in ends)))
    return scales


def _stencils(grid: Grid, room: int) -> list[tuple[_Stencil, list[int]]]:
    """Each with the channels of its bits. Where room is short, tuples are given up sooner than regions."""
    most = max(1, room // _FEW_REGIONS)
    if grid.n_channels == 1:
        return [(stencil, [0] * TUPLE_SIZE) for stencil in (_RIDGES, _HOLLOWS, _SHADES)[:most]]
    turns = [_channels_in_turn(number, grid) for number in range(min(-(-grid.n_channels // TUPLE_SIZE), room))]
    stencils = [(stencil, channels) for stencil in (_SHADES, _HOLLOWS) for channels in turns]  # a bit for each channel
    del stencils[max(most, len(turns)) :]
    n_ridges = min(grid.n_channels, most - len(stencils))  # and a tuple for each
    for number in range(n_ridges):
        directions = _CORNERS if number % 2 else _CROSS  # channels are often alike
        channel = number * grid.n_channels // n_ridges
        stencils.append((_RIDGES._replace(directions=directions), [channel] * TUPLE_SIZE))
    return stencils


def _stencil_bits(stencil: _Stencil, channels: list[int], grid: Grid) -> list[_Bit]:
    reach = max(1, round(stencil.reach * math.sqrt(grid.height * grid.width)))
    down = min(reach, (grid.height - 1) // 2)
    across = min(reach, (grid.width - 1) // 2)
    bits = []
    for channel, (y, x) in zip(channels, stencil.directions, strict=True):
        point = y * down, x * across
        bits.append(_Bit(channel, point if stencil.is_lone else (0, 0), point, stencil.threshold))
    return bits


def _drawn_bit(channel: int, length: int, scale: _Scale, chances: list[float]) -> _Bit:
    for_step, for_lag, for_size, for_sign, for_kind, for_anchor = chances
    step = int(for_step * length)
    size = 2 ** (_OCTAVES[0] + for_size * (_OCTAVES[1] - _OCTAVES[0]))
    offset = math.copysign(float(f"{size:.2g}"), for_sign - 0.5)  # rounded, so that every machine writes the same
    if for_kind >= _LONE_PART and length > 1:
        other = (step + 1 + int(for_lag * (length - 1))) % length
        return _Bit(channel, (0, step), (0, other), 0.0 if for_anchor < _SIGN_PART else offset)
    anchor = scale.rest if for_anchor < 0.5 else 0.0
    if not scale.low <= anchor + offset < scale.high:  # the bit would never change
        offset = -offset
    return _Bit(channel, (0, step), (0, step), round(anchor + offset, 5))


def _wires(bits: list[_Bit], grid: Grid) -> tuple[Wire, ...]:
    """At the first place: as far up and left as the tuple goes."""
    ys, xs = zip(*(point for bit in bits for point in (bit.point, bit.other)), strict=True)

    def feature(point: tuple[int, int], channel: int) -> int:
        return grid.feature(point[0] - min(ys), point[1] - min(xs), channel)

    return tuple((feature(bit.point, bit.channel), feature(bit.other, bit.channel), bit.threshold) for bit in bits)


def _regions(places: tuple[int, int], most: int) -> tuple[int, int]:
    """At most `most` regions, which are about square."""
    tall, wide = places
    down = min(max(1, round(math.sqrt(most * tall / wide))), tall, most)
    return down, min(most // down, wide)


def _fields(grid: Grid, scales: list[_Scale], tuples: list[SlidingTuple]) -> dict[str, Any]:
    read = {grid.locate(wire[0])[2] for each in tuples for wire in each.wires}
    if unread := sorted(set(range(grid.n_channels)) - read):
        warnings.warn(
            f"the additive part has room to read {len(read)} of the {grid.n_channels} channels, and leaves out "
            f"{len(unread)}, from channel {unread[0]} on; put the channels that matter most first",
            TallyflyWarning,
            stacklevel=2,
        )
    return {
        "n_features": grid.height * grid.width * grid.n_channels,
        "centres": tuple(scale.centre for scale in scales),
        "gains": tuple(scale.gain for scale in scales),
        "tuples": tuple(tuples),
        "square": _USUAL_TERM**2 * sum(each.n_terms for each in tuples),
    }
