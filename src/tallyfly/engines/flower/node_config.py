"""What a node's operator allows. Nothing in a message is a setting."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from tallyfly.base import records
from tallyfly.base.records import Written
from tallyfly.encoders.base import Positive
from tallyfly.engines.flower import settings
from tallyfly.engines.flower.settings import Location, Name
from tallyfly.errors import require
from tallyfly.plans.public_key import OwnerName
from tallyfly.sharing.contribution import require_party_name
from tallyfly.sharing.history import Version
from tallyfly.sharing.key import Key
from tallyfly.sharing.ledger import Ledger
from tallyfly.sharing.release import Sender
from tallyfly.sums.privacy import MOST_DELTA, MOST_EPSILON, Delta, Epsilon, Privacy, RowsPerPerson
from tallyfly.tables.formats.options import Reading

_USUAL_ROWS = 2000
_MOST_COUNTS = 2**27
_MOST_NOISY_COUNTS = 2**23


@dataclass(frozen=True)
class Uplink:
    coordinator: str
    root_certificate: Location
    key: Location

    def __post_init__(self) -> None:
        settings.host_and_port(self.coordinator)


@dataclass(frozen=True)
class _ReadingSettings:
    """The options of a `Reading` that are the operator's to set."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[Name, ...] = ()

    def reading(self) -> Reading:
        return Reading(**records.fields_of(self))


@dataclass(frozen=True, kw_only=True)
class NodeConfig:
    """Each field is a setting in the node's file; docs/deployment.md describes them."""

    party: OwnerName
    share: Location | None = None
    table: Location | None = None
    reading: Annotated[Reading, Written(_ReadingSettings, _ReadingSettings.reading)] = field(default_factory=Reading)
    label: str | None = None
    columns: tuple[Name, ...] = ()
    classes: tuple[Name, ...] = ()
    plans: tuple[Name, ...] = ()
    version: Version = 0
    no_privacy: bool = False
    allow_refinement: bool = False
    epsilon: Epsilon | None = None
    delta: Delta = 0.0
    budget: Epsilon | None = None
    ledger: Location | None = None
    person: str | None = None
    rows_per_person: RowsPerPerson | None = None
    protect_rows: bool = False
    expected_rows: Positive = _USUAL_ROWS
    allow_noisy: bool = False
    trust: tuple[Location, ...] = ()
    signing_key: Location | None = None
    keyholder_key: Location | None = None
    keyholder_ledger: Location | None = None
    allow_outside: tuple[Name, ...] = ()
    open_experiments: bool = False
    max_counts: Positive
    network: Uplink | None = None

    @classmethod
    def load(cls, path: Path) -> "NodeConfig":
        with settings.opened(path) as written:
            draws_noise = "epsilon" in written or "keyholder_key" in written
            written.setdefault("max_counts", _MOST_NOISY_COUNTS if draws_noise else _MOST_COUNTS)
            if isinstance(written.get("trust"), str):
                written["trust"] = [written["trust"]]
            return settings.as_record(written, cls, path)

    def __post_init__(self) -> None:
        require_party_name(self.party)
        has_one_source = bool(self.share) != bool(self.table)
        require(has_one_source or self.only_holds_a_key, "give either share, a finished share file, or table")
        self._require_clear_consent()
        self._require_clear_sealing()
        require(
            not self.table or self.columns or self.plans, "list the columns and classes, or the plans, that may be used"
        )
        for fingerprint in self.plans:
            is_whole = re.fullmatch("[0-9a-f]{32}", fingerprint)
            require(is_whole, f"plans must list whole fingerprints, as inspect shows them, not {fingerprint!r}")

    def _require_clear_consent(self) -> None:
        require(self.epsilon or not self.delta, "delta needs epsilon")
        require(
            self.privacy is None or self.privacy.protects,
            f"an epsilon over {MOST_EPSILON:g}, or a delta over {MOST_DELTA:g}, would protect no one",
        )
        require(
            self.person or not self.rows_per_person,
            "rows_per_person needs person, the column that says whose each row is",
        )
        require(not (self.epsilon and self.no_privacy), "give either epsilon and budget or no_privacy, not both")
        require(bool(self.epsilon) == bool(self.budget), "a private node needs both epsilon and a total budget")
        require(self.epsilon or not self.person, "person needs epsilon and budget")
        require(not (self.share and self.epsilon), "a finished share has its noise already; remove epsilon and budget")
        require(
            not self.allow_refinement or (self.table and not self.epsilon),
            "refinement needs a table and is not private, so allow_refinement cannot go with share or epsilon",
        )

    def _require_clear_sealing(self) -> None:
        require(self.table or not (self.trust or self.signing_key), "trust and signing_key are for a node with a table")
        require(self.keyholder_key or not self.keyholder_ledger, "keyholder_ledger needs keyholder_key")
        require(not (self.trust and self.allow_refinement), "refinement is not sealed, so it cannot go with trust")
        require(
            self.epsilon or self.plans or not self.trust,
            "with no noise, a sealed share is hidden only among the plan's parties; confirm their keys, and put the "
            "plan's fingerprint in plans",
        )

    @property
    def only_holds_a_key(self) -> bool:
        return bool(self.keyholder_key) and not self.share and not self.table

    @property
    def hides_its_rows(self) -> bool:
        """By noise or by a seal. Then it may refuse nothing for them."""
        return bool(self.epsilon or self.trust)

    def keyholder(self) -> Key:
        assert self.keyholder_key
        return Key.load(self.keyholder_key, ledger=self.keyholder_ledger)

    @property
    def privacy(self) -> Privacy | None:
        return None if self.epsilon is None else Privacy(self.epsilon, self.delta, self.most_rows_each)

    @property
    def most_rows_each(self) -> int | None:
        """How many of a person's rows are counted. None if it is rows that are protected, or nothing."""
        return (self.rows_per_person or 1) if self.person else None

    def sender(self) -> Sender:
        ledger = Ledger(self.ledger) if self.hides_its_rows else None
        return Sender.checked(
            self.party,
            self.epsilon,
            self.delta,
            self.version,
            ledger=ledger,
            budget=self.budget,
            allow_noisy=self.allow_noisy,
            allow_outside=self.allow_outside,
            trust=self.trust,
            key=self.signing_key,
        )

    @property
    def names(self) -> list[str]:
        """Every column that the operator has named."""
        return [*self.columns, *self.not_features]

    @property
    def not_features(self) -> list[str]:
        return list(filter(None, [self.label, self.person]))
