"""Random wiring that no library version can change: SplitMix64, whose n-th output is a function of seed and n."""

from enum import IntEnum
from math import prod

import numpy as np

from tallyfly.kernels.cpu.planning import pick_distinct

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Purpose(IntEnum):
    """Each use of the seed has a stream of its own."""

    INPUTS = 1
    SIGNS = 2
    OFFSETS = 3
    WINDOWS = 4
    SALTS = 5
    SAMPLE = 6
    SLIDING = 7
    MISSING = 8


def mix(z: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, of uint64 words."""
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> 31


def splitmix64(state: int, n: int) -> np.ndarray:
    return mix(np.arange(1, n + 1, dtype=np.uint64) * _GOLDEN + np.uint64(state))


def raw(seed: int, purpose: Purpose, *shape: int) -> np.ndarray:
    """Distinct 64-bit draws."""
    return splitmix64(int(splitmix64(seed, purpose)[-1]), prod(shape)).reshape(shape)


def words(seed: int, purpose: Purpose, *shape: int) -> np.ndarray:
    """32-bit draws, as int64."""
    return (raw(seed, purpose, *shape) >> np.uint64(32)).view(np.int64)


def below(n: int | np.ndarray, seed: int, purpose: Purpose, *shape: int) -> np.ndarray:
    return words(seed, purpose, *shape) * n >> 32


def distinct_below(n: int, seed: int, purpose: Purpose, n_lists: int, size: int) -> np.ndarray:
    """Lists with no repeat inside any one."""
    draws = words(seed, purpose, n_lists, size)
    pick_distinct(draws, n)
    return draws
