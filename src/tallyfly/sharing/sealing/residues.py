"""A vector of sums modulo 2ⁿ, followed by each section's total modulo 2⁶⁴.

The totals are masked like the rest, and take the totals of the same noise, so they cost no privacy. In an opened sum
they count the rows in 64 bits, and show whether an entry has wrapped or a share was garbage.
"""

from collections.abc import Sequence

import numpy as np

from tallyfly.errors import require
from tallyfly.sharing import primitives
from tallyfly.sharing.sealing.conditions import Conditions
from tallyfly.sums.vectors import Section, split

_TOTAL_BYTES = 8


def n_bytes(sections: Sequence[Section], bits: int) -> int:
    return sum(section.size for section in sections) * bits // 8 + _TOTAL_BYTES * len(sections)


class Residues:
    """It starts at zero. As bytes, each number is little-endian."""

    def __init__(self, conditions: Conditions) -> None:
        self._sections = conditions.sections
        self._word_bytes = conditions.bits // 8
        self._bytes = np.zeros(n_bytes(self._sections, conditions.bits), np.uint8)
        self._parts = self._parts_of(self._bytes)
        self._zeros = bytes(len(self._bytes))
        self._stream = np.empty_like(self._bytes)
        self._stream_parts = self._parts_of(self._stream)

    def _parts_of(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        end = len(raw) - _TOTAL_BYTES * len(self._sections)
        return raw[:end].view(f"<u{self._word_bytes}"), raw[end:].view("<u8")

    def add_vector(self, vector: np.ndarray) -> None:
        self._add((vector.astype(f"<u{self._word_bytes}"), self._totals_of(vector)))

    def add_stream(self, seed: bytes) -> None:
        primitives.write_stream(seed, self._zeros, self._stream)
        self._add(self._stream_parts)

    def add_bytes(self, data: bytes) -> None:
        self._add(self._read(data))

    def subtract_bytes(self, data: bytes) -> None:
        for mine, theirs in zip(self._parts, self._read(data), strict=True):
            mine -= theirs

    def _add(self, parts: tuple[np.ndarray, np.ndarray]) -> None:
        words, totals = self._parts
        words += parts[0]
        totals += parts[1]

    def _read(self, data: bytes) -> tuple[np.ndarray, np.ndarray]:
        require(len(data) == len(self._bytes), "its sums are not of the size that it states")
        return self._parts_of(np.frombuffer(data, np.uint8))

    def _totals_of(self, vector: np.ndarray) -> np.ndarray:
        return np.array([part.sum() for part in split(vector, self._sections).values()], np.int64).view(np.uint64)

    def to_bytes(self) -> bytes:
        return self._bytes.tobytes()

    def vector(self) -> np.ndarray:
        """The whole numbers nearest to zero that have these residues."""
        return self._parts[0].view(f"<i{self._word_bytes}").astype(np.int64)

    def discrepancies(self) -> np.ndarray:
        """Between the totals and those of `vector`. Entries that wrapped leave multiples of the modulus."""
        return self._parts[1] - self._totals_of(self.vector())
