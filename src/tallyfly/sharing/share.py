"""A share: what a party sends, or the sum of what several sent."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from tallyfly.base import container, files
from tallyfly.base.records import Within
from tallyfly.errors import require
from tallyfly.sharing.contribution import Contribution, Digest, total_noise
from tallyfly.sums import packing
from tallyfly.sums.counts import Counts, Extent, Layout


@dataclass(frozen=True, kw_only=True)
class ShareHeader:
    fingerprint: Digest
    layout: Layout
    extent: Extent
    contributions: Annotated[tuple[Contribution, ...], Within(least=1)]

    def __post_init__(self) -> None:
        require(len({part.party for part in self.contributions}) == len(self.contributions), "it lists a party twice")
        if self.extent.class_rows is not None:
            rows = sum(part.about_rows for part in self.contributions)
            require(rows == sum(self.extent.class_rows), "its parties' rows do not add up to its own")


@dataclass(frozen=True, repr=False)
class Share:
    """Counts and who contributed them. They stay compressed until they are needed."""

    header: ShareHeader
    payload: bytes
    name: str = field(default="", compare=False)  # where it came from, for error messages

    @classmethod
    def of(cls, counts: Counts, fingerprint: str, contributions: tuple[Contribution, ...]) -> "Share":
        header = ShareHeader(
            fingerprint=fingerprint, layout=counts.layout, extent=counts.extent, contributions=contributions
        )
        return cls(header, container.pack(packing.to_arrays(counts)))

    @classmethod
    def open(cls, source: "Share | files.Source") -> "Share":
        if isinstance(source, Share):
            return source
        data = container.read(source)
        with files.blame(files.name_of(source)):
            return cls.from_container(container.unwrap(data), source)

    @classmethod
    def from_container(cls, opened: container.Container, source: files.Source) -> "Share":
        return cls(opened.header("share", ShareHeader), opened.payload, files.name_of(source, unnamed=""))

    @property
    def fingerprint(self) -> str:
        return self.header.fingerprint

    @property
    def contributions(self) -> tuple[Contribution, ...]:
        return self.header.contributions

    @property
    def is_private(self) -> bool:
        """Whether every party in it added noise."""
        return all(part.privacy for part in self.contributions)

    @property
    def parties(self) -> tuple[str, ...]:
        return tuple(part.party for part in self.contributions)

    @property
    def counts(self) -> np.ndarray:
        """A copy of the counts, [cell, class], as int64."""
        return self.decode().dense()

    def decode(self) -> Counts:
        layout, extent = self.header.layout, self.header.extent
        with files.blame(self.title):
            noise = total_noise(self.contributions, layout)
            arrays = container.unpack(self.payload, packing.most_bytes(layout, extent, noise))
            counts = packing.from_arrays(arrays, layout, extent, noise)
            if noise:  # each estimate was rounded and clipped at 0, so it may be higher than its part, but not lower
                stated = sum(part.about_rows + 1 for part in self.contributions)
                require(counts.n_rows <= stated * (1 + 1e-9), "its counts hold more rows than it states")
                require(len(self.contributions) > 1 or counts.n_rows >= stated - 1, "it overstates its rows")
            return counts

    @property
    def title(self) -> str:
        shown = ", ".join(repr(part.party) for part in self.contributions[:3]) + ", …" * (len(self.contributions) > 3)
        return f"{self.name} (from {shown})" if self.name else f"the share from {shown}"

    def to_bytes(self) -> bytes:
        return container.wrap("share", self.header, self.payload)

    def save(self, path: files.Path) -> None:
        files.write(path, self.to_bytes())

    def __add__(self, other: Any) -> "Share":
        from tallyfly.sharing.merge import add_up  # merging is built on shares

        if not isinstance(other, Share):
            return NotImplemented
        tally, contributions = add_up([self, other], self.fingerprint, self.header.layout, allow_noisy=True)
        return Share.of(tally.export(), self.fingerprint, contributions)

    def __radd__(self, other: Any) -> "Share":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __repr__(self) -> str:
        return f"<Share under plan {self.fingerprint[:12]}: {self.title}>"
