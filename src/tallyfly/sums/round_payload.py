"""A round of refinement's answers as a payload: slopes of the log loss, and a few totals beside them."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np

from tallyfly.base import container, limits
from tallyfly.base.records import Within
from tallyfly.errors import InvalidValueError, require, require_at_most
from tallyfly.sums import packing
from tallyfly.sums.payload import PayloadKind, Total
from tallyfly.sums.privacy import Noise, Privacy, Sensitivity
from tallyfly.sums.vectors import Section, digest_of_arrays

MOST_NOTE = 2**20  # that one row adds
MOST_ROUNDS = 1000


@dataclass(frozen=True, kw_only=True)
class RoundsBudget:
    """Private rounds have equal shares of a part of zCDP's rho."""

    n_rounds: Annotated[int, Within(least=1, most=MOST_ROUNDS)]
    percent: Annotated[int, Within(least=1, most=99)]  # for all of them; the one file has the rest
    length: Annotated[int, Within(least=1, most=2**24)]  # the most that one row's slopes have, in the L2 norm


@dataclass(frozen=True, kw_only=True)
class RoundLayout:
    height: Annotated[int, Within(least=0, most=limits.MAX_ENTRIES)]
    width: Annotated[int, Within(least=0, most=limits.MAX_CLASSES)]
    largest: Annotated[int, Within(least=1, most=2**24)]  # the most that one row moves a slope
    n_notes: Annotated[int, Within(least=0, most=3 * limits.MAX_CLASSES)] = 0  # the first counts the rows
    budget: RoundsBudget | None = None  # None: exact
    request: Annotated[str, Within(most=64)] = ""  # the digest of the one that is answered

    def __post_init__(self) -> None:
        require_at_most(self.height * self.width, limits.MAX_ENTRIES, "the number of slopes")
        require(not (self.budget and self.n_notes), "a private round has nothing but slopes")


@dataclass(frozen=True)
class RoundExtent:
    """The layout says all."""


class RoundSums(NamedTuple):
    slopes: np.ndarray  # int64[height, width]
    notes: np.ndarray

    def plus(self, other: "RoundSums") -> "RoundSums":
        return RoundSums(self.slopes + other.slopes, self.notes + other.notes)


class RoundTotal(Total[RoundSums]):
    def __init__(self, layout: RoundLayout) -> None:
        self._slopes = np.zeros((layout.height, layout.width), np.int64)
        self._notes = np.zeros(layout.n_notes, np.int64)

    def add(self, sums: RoundSums) -> None:
        self._slopes += sums.slopes
        self._notes += sums.notes

    def export(self, noise: Noise | None = None) -> RoundSums:
        return RoundSums(self._slopes, self._notes)


class RoundKind(PayloadKind[RoundSums]):
    tag = "round"
    layout_record = RoundLayout
    extent_record = RoundExtent
    layout: RoundLayout

    @property
    def _n_slopes(self) -> int:
        return self.layout.height * self.layout.width

    @property
    def sensitivity(self) -> Sensitivity:
        """As raised for one round's part of the budget."""
        budget = self.layout.budget
        if budget is None:
            raise InvalidValueError("exact rounds of refinement take no noise")
        l1 = budget.length * (math.isqrt(self._n_slopes) + 1) * budget.n_rounds
        l2 = budget.length * math.sqrt(budget.n_rounds) * (1 + 1e-15)
        return Sensitivity(l1, l2).for_part(budget.percent)

    @property
    def request(self) -> str:
        return self.layout.request

    def answering(self, request: str) -> "RoundKind":
        """The kind of the answers to one request, which add up with no others."""
        return RoundKind(replace(self.layout, request=request))

    def with_noise(self, sums: RoundSums, privacy: Privacy, n_threads: int) -> RoundSums:
        return RoundSums(privacy.release(sums.slopes, self.sensitivity, n_threads), sums.notes)

    def extent(self, sums: RoundSums) -> RoundExtent:
        return RoundExtent()

    def to_arrays(self, sums: RoundSums) -> container.Arrays:
        return {"slopes": packing.signed_to_planes(sums.slopes.ravel()), "notes": sums.notes}

    def most_bytes(self, extent: RoundExtent, noise: Noise | None) -> int:
        return 8 * (self._n_slopes + self.layout.n_notes)

    def from_arrays(self, arrays: container.Arrays, extent: RoundExtent, noise: Noise | None) -> RoundSums:
        slopes = packing.signed_from_planes(container.array(arrays, "slopes", np.uint8, None, self._n_slopes))
        return self._checked(slopes, container.array(arrays, "notes", np.int64, self.layout.n_notes))

    def _checked(self, slopes: np.ndarray, notes: np.ndarray) -> RoundSums:
        sums = RoundSums(slopes.reshape(self.layout.height, self.layout.width), notes)
        if len(notes):
            n_rows = self.n_rows(sums)
            require(0 <= n_rows <= limits.MAX_ROWS, "its number of rows is out of range")
            require(_largest(notes) <= n_rows * MOST_NOTE, "its totals are more than its rows could give")
            require(_largest(slopes) <= n_rows * self.layout.largest, "its slopes are more than its rows could give")
        return sums

    def digest(self, sums: RoundSums) -> str:
        return digest_of_arrays(array.astype(np.int64, copy=False) for array in sums)

    def n_rows(self, sums: RoundSums) -> int:
        """0 if they are not counted."""
        return int(sums.notes[:1].sum())

    def doubt_in_rows(self, noise: Noise) -> float:
        return 0.0

    def mean_entry(self, n_rows: float) -> float:
        return n_rows * self.layout.largest / max(self._n_slopes, 1)

    def new_total(self) -> RoundTotal:
        return RoundTotal(self.layout)

    def sections(self, is_noisy: bool) -> tuple[Section, ...]:
        layout = self.layout
        if is_noisy:
            return (Section("slopes", self._n_slopes, layout.largest, self.sensitivity),)
        unused = Sensitivity(0, 0.0)
        slopes = Section("slopes", self._n_slopes, layout.largest, unused)
        return tuple(each for each in (slopes, Section("notes", layout.n_notes, MOST_NOTE, unused)) if each.size)

    def to_vector(self, sums: RoundSums, is_noisy: bool) -> np.ndarray:
        return np.concatenate([sums.slopes.ravel(), sums.notes])

    def from_vector(self, vector: np.ndarray, noise: Noise | None) -> RoundSums:
        return self._checked(vector[: self._n_slopes], vector[self._n_slopes :])


def _largest(values: np.ndarray) -> int:
    return max(int(values.max(initial=0)), -int(values.min(initial=0)))
