"""A share: what a party sends, or the sum of what several sent."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from tallyfly.counts import Counts, Extent, Layout
from tallyfly.encoders.spec import require
from tallyfly.io import container, files

Digest = Annotated[str, Meta(pattern="^[0-9a-f]{32}\\Z")]


class Contribution(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One party's part in a share or a model."""

    party: Annotated[str, Meta(min_length=1, max_length=200)]
    version: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    rows: Annotated[int, Meta(ge=0)]
    digest: Digest  # tells the same share sent twice from two that disagree

    def __post_init__(self) -> None:
        plain = self.party.isprintable() and self.party == self.party.strip()
        require(plain, f"a party's name must be printable, with no space at either end, not {self.party!r}")


class ShareHeader(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    fingerprint: Digest
    layout: Layout
    extent: Extent
    contributions: Annotated[tuple[Contribution, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        require(len({part.party for part in self.contributions}) == len(self.contributions), "it lists a party twice")
        rows = sum(part.rows for part in self.contributions)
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
        return cls(header, container.pack(counts.to_arrays()))

    @classmethod
    def open(cls, source: "Share | files.Source") -> "Share":
        if isinstance(source, Share):
            return source
        data = files.read(source)
        with files.blame(files.name_of(source)):
            return cls.from_envelope(container.unseal(data), source)

    @classmethod
    def from_envelope(cls, envelope: container.Envelope, source: files.Source) -> "Share":
        return cls(envelope.header("share", ShareHeader), envelope.payload, files.name_of(source, unnamed=""))

    @property
    def fingerprint(self) -> str:
        return self.header.fingerprint

    @property
    def contributions(self) -> tuple[Contribution, ...]:
        return self.header.contributions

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
            return Counts.from_arrays(container.unpack(self.payload, Counts.most_bytes(layout, extent)), layout, extent)

    @property
    def title(self) -> str:
        shown = ", ".join(repr(part.party) for part in self.contributions[:3]) + ", …" * (len(self.contributions) > 3)
        return f"{self.name} (from {shown})" if self.name else f"the share from {shown}"

    def to_bytes(self) -> bytes:
        return container.seal("share", self.header, self.payload)

    def save(self, path: files.Path) -> None:
        files.write(path, self.to_bytes())

    def __add__(self, other: Any) -> "Share":
        from tallyfly.merge import add_up  # merging is built on shares

        if not isinstance(other, Share):
            return NotImplemented
        tally, contributions = add_up([self, other], self.fingerprint, self.header.layout)
        return Share.of(tally.export(), self.fingerprint, contributions)

    def __radd__(self, other: Any) -> "Share":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __repr__(self) -> str:
        return f"<Share under plan {self.fingerprint[:12]}: {self.title}>"
