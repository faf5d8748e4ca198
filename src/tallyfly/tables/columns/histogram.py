"""A sparse histogram that comes out the same however its values are split and merged."""

from dataclasses import dataclass, field

import numpy as np

_SIGN = np.uint64(2**63)


def _keys(values: np.ndarray) -> np.ndarray:
    """Integers in the same order as the floats."""
    bits = (np.asarray(values, np.float64) + 0.0).view(np.uint64)
    flipped = (bits.view(np.int64) >> 63).view(np.uint64)  # all bits of a negative number, and the sign of any
    flipped |= _SIGN
    bits ^= flipped
    return bits


def _floats(keys: np.ndarray) -> np.ndarray:
    return np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float64)


@dataclass(frozen=True)
class Histogram:
    """Counts by the top bits of each value's key. It drops the fewest bits, `shift`, that leave `most` buckets."""

    most: int = 2048
    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    shift: int = 0
    low: float = np.inf
    high: float = -np.inf

    @property
    def n(self) -> int:
        return int(self.counts.sum())

    def including(self, values: np.ndarray, counts: np.ndarray | None = None) -> "Histogram":
        """With these values too, each `counts` times. NaN is skipped."""
        present = ~np.isnan(values)
        if not present.all():
            values = values[present]
        if not len(values):
            return self
        keys = _keys(values) >> self.shift
        if counts is None:
            keys, counts = np.unique(keys, return_counts=True)
        else:
            counts = counts[present]
        return self + Histogram(self.most, keys, counts, self.shift, float(values.min()) + 0, float(values.max()) + 0)

    def __add__(self, other: "Histogram") -> "Histogram":
        if not len(other.keys):
            return self
        shift = max(self.shift, other.shift)
        keys = np.concatenate([part.keys >> (shift - part.shift) for part in (self, other)])
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        counts = np.concatenate([self.counts, other.counts])[order]
        if len(keys) > self.most:  # two neighbours fall together once their highest differing bit is dropped
            more = int(np.partition(keys[1:] ^ keys[:-1], -self.most)[-self.most]).bit_length()
            keys = keys >> more
            shift += more
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        low = min(self.low, other.low)
        high = max(self.high, other.high)
        return Histogram(self.most, keys[starts], np.add.reduceat(counts, starts), shift, low, high)

    def places_of(self, values: np.ndarray) -> np.ndarray:
        """The buckets of values that it includes."""
        if len(self.keys) < 2:
            return np.zeros(len(values), np.intp)
        needless = int((self.keys[1:] ^ self.keys[:-1]).min()).bit_length() - 1  # low bits that tell no two apart
        own = self.keys >> needless
        wanted = _keys(values) >> self.shift + needless
        if own[-1] - own[0] > 4 * len(values):
            return np.searchsorted(own, wanted)
        place_of = np.empty(int(own[-1] - own[0]) + 1, np.intp)  # several times as quick as the search
        place_of[own - own[0]] = np.arange(len(own))
        return place_of.take((wanted - own[0]).view(np.int64))

    def _at(self, offset: int) -> np.ndarray:
        return _floats(np.clip(self.keys << self.shift | np.uint64(offset), *_keys(np.array([self.low, self.high]))))

    @property
    def values(self) -> np.ndarray:
        """The middle of each bucket, which is the exact value while `shift` is 0."""
        return self._at(2**self.shift // 2)

    @property
    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        return self._at(0), self._at(2**self.shift - 1)

    @property
    def is_sound(self) -> bool:
        """What must hold for one read from a file."""
        if not len(self.keys):
            return self.shift == 0
        ends = np.array([self.low, self.high])
        return bool(
            len(self.keys) <= self.most
            and np.isfinite(ends).all()
            and self.low <= self.high
            and (self.keys[1:] > self.keys[:-1]).all()
            and (_keys(ends) >> self.shift == self.keys[[0, -1]]).all()
        )
