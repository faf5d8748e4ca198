"""What a share says of itself, before its payload is expanded."""

from dataclasses import dataclass
from typing import Annotated, Any

from tallyfly.base import records
from tallyfly.base.records import Within
from tallyfly.errors import require
from tallyfly.sharing.contribution import Contribution, Digest
from tallyfly.sums.moment_payload import JointKind
from tallyfly.sums.payload import PayloadKind
from tallyfly.sums.tally_payload import TallyKind

PAYLOAD_KINDS: dict[str, type[PayloadKind[Any]]] = {kind.tag: kind for kind in (TallyKind, JointKind)}


@dataclass(frozen=True, kw_only=True)
class ShareHeader:
    payload: Annotated[str, Within(most=40)] = TallyKind.tag  # its kind, whose records the layout and extent are
    fingerprint: Digest
    layout: Any
    extent: Any
    contributions: Annotated[tuple[Contribution, ...], Within(least=1)]

    def __post_init__(self) -> None:
        require(self.payload in PAYLOAD_KINDS, f"it holds {self.payload!r}, which this tallyfly cannot read; upgrade")
        require(len({part.party for part in self.contributions}) == len(self.contributions), "it lists a party twice")
        kind = PAYLOAD_KINDS[self.payload]
        for name, record in (("layout", kind.layout_record), ("extent", kind.extent_record)):
            if not isinstance(value := getattr(self, name), record):
                object.__setattr__(self, name, records.conform(value, record))

    @property
    def kind(self) -> PayloadKind[Any]:
        return PAYLOAD_KINDS[self.payload](self.layout)
