"""Sums of a fixed size as one flat vector: the form in which they are sealed, and in which a keyholder adds noise."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tallyfly.sums.privacy import Noise, Privacy, Sensitivity

_FALSE_ALARM = 1e-12  # the most chance that noise takes some entry of a section past `reach`


class Section(NamedTuple):
    """One named array's run in the vector."""

    name: str
    size: int
    largest: int  # the most that one row moves an entry
    sensitivity: Sensitivity  # as raised for its part of the budget

    def reach(self, n_rows: float, privacy: Privacy | None, n_draws: int) -> float:
        """How far from 0 an entry can be."""
        noise = privacy.noise(self.sensitivity).times(n_draws) if privacy else Noise()
        return n_rows * self.largest + noise.bound(1, _FALSE_ALARM / self.size)


def largest_entry(sections: Sequence[Section], n_rows: float, privacy: Privacy | None, n_draws: int) -> float:
    return max(section.reach(n_rows, privacy, n_draws) for section in sections)


def split(vector: np.ndarray, sections: Sequence[Section]) -> dict[str, np.ndarray]:
    ends = np.cumsum([section.size for section in sections])
    return {section.name: vector[end - section.size : end] for section, end in zip(sections, ends, strict=True)}


def drawn_noise(sections: Sequence[Section], privacy: Privacy, n_threads: int) -> np.ndarray:
    """One whole draw, as a party that sent a private share would add."""
    draws = [privacy.release(np.zeros(each.size, np.int64), each.sensitivity, n_threads) for each in sections]
    return np.concatenate(draws)


def digest_of_arrays(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
    return digest.hexdigest()[:32]
