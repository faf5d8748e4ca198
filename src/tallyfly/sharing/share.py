"""A share: what a party sends, or the sum of what several sent."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tallyfly.base import container, files
from tallyfly.base.docstrings import documented
from tallyfly.errors import MergeError, require
from tallyfly.plans.plan import AddedClasses
from tallyfly.sharing.contribution import Contribution, stated_rows, total_noise
from tallyfly.sharing.header import ShareHeader
from tallyfly.sharing.parties import all_contributions, each_party_once, require_different_tables
from tallyfly.sharing.signing import Signer, message_of
from tallyfly.sharing.taking_out import parties_without, sums_without
from tallyfly.sums.moment_payload import JointKind
from tallyfly.sums.payload import PayloadKind, Sums
from tallyfly.sums.score_payload import ScoreKind
from tallyfly.sums.tally_payload import TallyKind

_PARTIES_SHOWN = 3


@dataclass(frozen=True, repr=False)
class Share:
    """What a party sends: its sums, and who it is. `a + b` is a share of both, and `a + b - a` takes `a` out again.

    Get one from an estimator's `share`, or from `load`.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> plan = tf.make_plan(tf.WiSARDClassifier(), bounds=([4, 2, 1, 0], [8, 5, 7, 3]), classes=[0, 1, 2])
    >>> north = plan.estimator().fit(X[:70], y[:70]).share("north", epsilon=None)
    >>> south = plan.estimator().fit(X[70:], y[70:]).share("south", epsilon=None)
    >>> (north + south).parties
    ('north', 'south')
    """

    header: ShareHeader
    payload: bytes
    name: str = field(default="", compare=False)  # where it came from, for error messages

    @classmethod
    @documented(kind="payload kind")
    def of(
        cls,
        kind: PayloadKind[Sums],
        sums: Sums,
        fingerprint: str,
        contributions: tuple[Contribution, ...],
        added_classes: AddedClasses = (),
    ) -> "Share":
        """For tallyfly's own use. Packs the sums."""
        header = ShareHeader(
            payload=kind.tag,
            fingerprint=fingerprint,
            added_classes=added_classes,
            layout=kind.layout,
            extent=kind.extent(sums),
            contributions=contributions,
        )
        return cls(header, kind.pack(sums))

    @classmethod
    @documented(kind="payload kind")
    def of_total(
        cls,
        kind: PayloadKind[Sums],
        sums: Sums,
        fingerprint: str,
        contributions: tuple[Contribution, ...],
        added_classes: AddedClasses,
    ) -> "Share":
        """For tallyfly's own use. Packs what was added up, widened or left over."""
        share = cls.of(kind, sums, fingerprint, contributions, added_classes)
        is_recounted = len(contributions) == 1 and kind.digest(sums) != contributions[0].digest
        return replace(share, header=replace(share.header, is_recounted=is_recounted))

    @classmethod
    @documented()
    def open(cls, source: "Share | files.Source") -> "Share":
        """For tallyfly's own use. See `tallyfly.load`."""
        if isinstance(source, Share):
            return source
        with container.opening(source) as opened:
            return cls.from_container(opened, source)

    @classmethod
    @documented()
    def from_container(cls, opened: container.Container, source: files.Source) -> "Share":
        """For tallyfly's own use. See `tallyfly.load`."""
        return cls(opened.header("share", ShareHeader), opened.payload, files.name_of(source, unnamed=""))

    @property
    def fingerprint(self) -> str:
        """That of the plan under which it was counted."""
        return self.header.fingerprint

    @property
    def added_classes(self) -> AddedClasses:
        """Those that its plan had gained by `with_classes`. A plan needs them to merge it."""
        return self.header.added_classes

    @property
    def contributions(self) -> tuple[Contribution, ...]:
        """Each party's name, version, privacy and rows."""
        return self.header.contributions

    @property
    def is_private(self) -> bool:
        """Whether every party in it added noise, with an ε of at most 20 and a δ of at most 0.001."""
        return all(part.is_private for part in self.contributions)

    @property
    def parties(self) -> tuple[str, ...]:
        """The names of the parties in it."""
        return tuple(part.party for part in self.contributions)

    @property
    def counts(self) -> np.ndarray:
        """A copy of the counts, [cell, class], as int64."""
        return self.decode().dense()

    @property
    def title(self) -> str:
        """For tallyfly's own use. Its name in messages."""
        shown = ", ".join(map(repr, self.parties[:_PARTIES_SHOWN]))
        if len(self.contributions) > _PARTIES_SHOWN:
            shown += ", …"
        return f"{self.name} (from {shown})" if self.name else f"the share from {shown}"

    @property
    def sole_party(self) -> str | None:
        """For tallyfly's own use. The party's name, unless it is a sum over several."""
        return self.contributions[0].party if len(self.contributions) == 1 else None

    @property
    def message(self) -> bytes:
        """For tallyfly's own use. What its party signs."""
        return message_of("share", replace(self.header, signature=None), self.payload)

    @documented()
    def signed_by(self, signer: Signer) -> "Share":
        """For tallyfly's own use. A signed copy."""
        return replace(self, header=replace(self.header, signature=signer.sign(self.message)))

    def decode(self) -> Any:
        """For tallyfly's own use. The sums, checked against all that the header states."""
        kind = self.header.kind
        with files.blame(self.title):
            sums = kind.unpack(self.payload, self.header.extent, total_noise(self.contributions, kind))
            self._require_stated_rows(kind.n_rows(sums))
            if self.sole_party and not self.header.is_recounted:
                require(kind.digest(sums) == self.contributions[0].digest, "its digest is not that of its counts")
            return sums

    def _require_stated_rows(self, n_rows: int) -> None:
        stated = stated_rows(self.contributions)
        if not any(part.privacy for part in self.contributions):
            require(n_rows == stated, "its parties' rows do not add up to its own")
            return
        # Each estimate was rounded and clipped at 0, so it may be higher than its part of the sum, but not lower.
        n_estimates = sum(len(part.draws) or 1 for part in self.contributions)
        require(n_rows <= (stated + n_estimates) * (1 + 1e-9), "its counts hold more rows than it states")
        require(n_estimates > 1 or n_rows >= stated, "it overstates its rows")

    @documented(kind="payload kind")
    def require_adds_to(self, fingerprint: str, kind: PayloadKind[Any]) -> None:
        """For tallyfly's own use. Refuses a share of another plan or shape."""
        if self.fingerprint != fingerprint:
            raise MergeError(
                f"{self.title} was counted under another plan: its fingerprint is {self.fingerprint[:12]}, "
                f"not {fingerprint[:12]}; every party must use the same plan file",
                party=self.sole_party,
            )
        if self.header.payload == ScoreKind.tag != kind.tag:
            raise MergeError(f"{self.title} is a score file, where a share is wanted", party=self.sole_party)
        if self.header.kind != kind:
            raise MergeError(f"{self.title} does not have the shape that its plan gives", party=self.sole_party)

    def to_bytes(self) -> bytes:
        """The share's file."""
        return container.wrap("share", self.header, self.payload)

    @documented()
    def save(self, path: files.Path) -> None:
        """Writes the share. Unless it is private, only its owner can read it."""
        files.write(path, self.to_bytes(), public=self.is_private)

    def __add__(self, other: Any) -> "Share":
        if not isinstance(other, Share):
            return NotImplemented
        kind = self.header.kind
        self._require_like(other)
        shares = each_party_once([self, other], may_be_change=True)
        require_different_tables(shares, kind, Share.decode)
        total = kind.new_total()
        for share in shares:
            sums = share.decode()
            with files.blame(share.title, MergeError):
                total.add(sums)
        contributions = all_contributions(shares)
        return self._holding(total.export(total_noise(contributions, kind)), contributions)

    def __sub__(self, other: Any) -> "Share":
        if not isinstance(other, Share):
            return NotImplemented
        self._require_like(other)
        require(isinstance(self.header.kind, TallyKind | JointKind), "only counts that were learned can be taken out")
        contributions = parties_without(other, self.contributions)
        return self._holding(sums_without(other.title, other.decode(), self.decode()), contributions)

    def _require_like(self, other: "Share") -> None:
        if other.fingerprint != self.fingerprint and other.added_classes != self.added_classes:
            raise MergeError(
                f"{self.title} and {other.title} have different classes, and only a plan knows their order; give both "
                "to the `merge` of a plan that has them all"
            )
        other.require_adds_to(self.fingerprint, self.header.kind)

    def _holding(self, sums: Any, contributions: tuple[Contribution, ...]) -> "Share":
        return Share.of_total(self.header.kind, sums, self.fingerprint, contributions, self.added_classes)

    def __radd__(self, other: Any) -> "Share":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __repr__(self) -> str:
        return f"<Share under plan {self.fingerprint[:12]}: {self.title}>"
