"""What a share carries: named arrays of whole numbers that add up across parties, with a stated sensitivity.

Sharing, merging and releasing know only these two interfaces, so a new kind of sum is a new pair of classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from tallyfly.base import container
from tallyfly.sums.privacy import Noise, Privacy, Sensitivity
from tallyfly.sums.vectors import Section

Sums = TypeVar("Sums")


class Total(ABC, Generic[Sums]):
    """A running sum, which stays in the form that is quickest to add to."""

    @abstractmethod
    def add(self, sums: Sums) -> None: ...

    @abstractmethod
    def export(self, noise: Noise | None) -> Sums:
        """`noise` is that of all the parties, added in an order that does not depend on the files'."""


class PayloadKind(ABC, Generic[Sums]):
    """A kind of sums in one shape. Two payloads can be added when their kinds are equal."""

    tag: ClassVar[str]  # its name in files
    layout_record: ClassVar[type[Any]]  # of `layout`
    extent_record: ClassVar[type[Any]]  # of one payload's sizes, which are checked before it is expanded

    def __init__(self, layout: Any) -> None:
        self.layout = layout

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PayloadKind) and (other.tag, other.layout) == (self.tag, self.layout)

    def __hash__(self) -> int:
        return hash((self.tag, self.layout))

    @property
    @abstractmethod
    def sensitivity(self) -> Sensitivity: ...

    @property
    def request(self) -> str:
        """The digest of what the sums answer, to which a seal binds them. A party's own counts have none."""
        return ""

    def noise(self, privacy: Privacy) -> Noise:
        """Of one party's release. It follows from ε, δ and the shape: no file states its own."""
        return privacy.noise(self.sensitivity)

    @abstractmethod
    def with_noise(self, sums: Sums, privacy: Privacy, n_threads: int) -> Sums: ...

    @abstractmethod
    def extent(self, sums: Sums) -> Any: ...

    @abstractmethod
    def to_arrays(self, sums: Sums) -> container.Arrays: ...

    @abstractmethod
    def most_bytes(self, extent: Any, noise: Noise | None) -> int:
        """The most that `to_arrays` can return for sums of this extent."""

    @abstractmethod
    def from_arrays(self, arrays: container.Arrays, extent: Any, noise: Noise | None) -> Sums:
        """Refuses sums that no honest party could have sent."""

    def pack(self, sums: Sums) -> bytes:
        return container.pack(self.to_arrays(sums))

    def unpack(self, packed: bytes, extent: Any, noise: Noise | None) -> Sums:
        return self.from_arrays(container.unpack(packed, self.most_bytes(extent, noise)), extent, noise)

    @abstractmethod
    def digest(self, sums: Sums) -> str: ...

    @abstractmethod
    def n_rows(self, sums: Sums) -> int:
        """An estimate, if there is noise."""

    @abstractmethod
    def doubt_in_rows(self, noise: Noise) -> float:
        """How far this noise can move `n_rows`."""

    @abstractmethod
    def mean_entry(self, n_rows: float) -> float:
        """The usual size of a sum over so many rows, beside which noise is large or small."""

    def chance_of_equal(self, sums: Sums, n_rows: int) -> float:
        """At most how often two honest parties would have the same exact sums, from `n_rows` of these rows each."""
        return 1.0

    @abstractmethod
    def new_total(self) -> Total[Sums]: ...

    def sum_of(self, parts: Iterable[Sums]) -> Sums:
        """Of exact sums."""
        total = self.new_total()
        for part in parts:
            total.add(part)
        return total.export(None)

    @abstractmethod
    def sections(self, is_noisy: bool) -> tuple[Section, ...]:
        """Its arrays as one vector, for sealing. With noise, they are just those that `with_noise` releases."""

    @abstractmethod
    def to_vector(self, sums: Sums, is_noisy: bool) -> np.ndarray:
        """Exact sums as int64, in the order of `sections`."""

    @abstractmethod
    def from_vector(self, vector: np.ndarray, noise: Noise | None) -> Sums:
        """Refuses sums that no honest parties could have sent. No entry may reach `limits.MAX_NOISY_COUNT`."""
