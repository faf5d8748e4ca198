"""What a share says of itself, before its payload is expanded."""

from dataclasses import dataclass
from typing import Annotated, Any

from tallyfly.base import records
from tallyfly.base.records import Within
from tallyfly.errors import require
from tallyfly.plans.plan import AddedClasses
from tallyfly.sharing.contribution import Contribution, Digest, opened_in
from tallyfly.sharing.signing import Signature
from tallyfly.sums.moment_payload import JointKind
from tallyfly.sums.payload import PayloadKind
from tallyfly.sums.round_payload import RoundKind
from tallyfly.sums.score_payload import ScoreKind
from tallyfly.sums.tally_payload import TallyKind

PAYLOAD_KINDS: dict[str, type[PayloadKind[Any]]] = {
    kind.tag: kind for kind in (TallyKind, JointKind, ScoreKind, RoundKind)
}


def kind_named(tag: str) -> type[PayloadKind[Any]]:
    require(tag in PAYLOAD_KINDS, f"it holds {tag!r}, which this tallyfly cannot read; upgrade")
    return PAYLOAD_KINDS[tag]


@dataclass(frozen=True, kw_only=True)
class ShareHeader:
    payload: Annotated[str, Within(most=40)] = TallyKind.tag  # its kind, whose records the layout and extent are
    fingerprint: Digest
    added_classes: AddedClasses = ()  # of its plan
    layout: Any
    extent: Any
    contributions: Annotated[tuple[Contribution, ...], Within(least=1)]
    is_recounted: bool = False  # one party's sums, but not as it sent them, so they do not have its digest
    signature: Signature | None = None  # of the rest of the header, and of the payload

    def __post_init__(self) -> None:
        kind = kind_named(self.payload)
        require(len({part.party for part in self.contributions}) == len(self.contributions), "it lists a party twice")
        are_whole = (each.n_parties == n_listed for each, n_listed in opened_in(self.contributions).items())
        require(all(are_whole), "it lists only some of the parties of an opened sum")
        for name, record in (("layout", kind.layout_record), ("extent", kind.extent_record)):
            value = getattr(self, name)
            if not isinstance(value, record):
                object.__setattr__(self, name, records.conform(value, record))

    @property
    def kind(self) -> PayloadKind[Any]:
        return PAYLOAD_KINDS[self.payload](self.layout)
