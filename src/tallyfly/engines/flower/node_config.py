"""What a node's operator allows. Nothing in a message is a setting."""

import re
from dataclasses import dataclass
from pathlib import Path

from tallyfly.engines.flower import settings
from tallyfly.errors import require
from tallyfly.plans.parameters import checked
from tallyfly.sharing.contribution import require_party_name
from tallyfly.sums.privacy import Privacy
from tallyfly.tables.formats.options import Reading

_MOST_COUNTS = 2**27
_MOST_NOISY_COUNTS = 2**23


@dataclass(frozen=True)
class Uplink:
    coordinator: str
    root_certificate: Path
    key: Path


@dataclass(frozen=True, kw_only=True)
class NodeConfig:
    party: str
    share: Path | None
    table: Path | None
    reading: Reading
    label: str | None
    columns: tuple[str, ...]
    classes: tuple[str, ...]
    plans: tuple[str, ...]
    version: int
    no_privacy: bool
    allow_refinement: bool
    privacy: Privacy | None
    person: str | None
    budget: float | None
    ledger: Path | None
    max_counts: int
    uplink: Uplink | None

    def __post_init__(self) -> None:
        require_party_name(self.party)
        require(bool(self.share) != bool(self.table), "give either share, a finished share file, or table")
        require(not (self.privacy and self.no_privacy), "give either epsilon and budget or no_privacy, not both")
        require(bool(self.privacy) == bool(self.budget), "a private node needs both epsilon and a total budget")
        require(self.privacy or not self.person, "person needs epsilon and budget")
        require(not (self.share and self.privacy), "a finished share has its noise already; remove epsilon and budget")
        require(
            not self.allow_refinement or (self.table and not self.privacy),
            "refinement needs a table and is not private, so allow_refinement cannot go with share or epsilon",
        )
        require(
            self.share or self.columns or self.plans, "list the columns and classes, or the plans, that may be used"
        )
        for fingerprint in self.plans:
            whole = re.fullmatch("[0-9a-f]{32}", fingerprint)
            require(whole, f"plans must list whole fingerprints, as inspect shows them, not {fingerprint!r}")

    @property
    def names(self) -> list[str]:
        """Every column that the operator has named."""
        return [*self.columns, *filter(None, [self.label, self.person])]

    @classmethod
    def load(cls, path: Path) -> "NodeConfig":
        with settings.opened(path) as given:
            person = given.take("person", str)
            privacy = _privacy(given, person)
            fields = {
                "party": checked("party", given.take("party", str, needed=True)),
                "share": given.path("share"),
                "table": given.path("table"),
                "reading": _reading(given.section("reading")),
                "label": given.take("label", str),
                "columns": given.texts("columns"),
                "classes": given.texts("classes"),
                "plans": given.texts("plans"),
                "version": checked("version", given.take("version", int, 0)),
                "no_privacy": given.take("no_privacy", bool, False),
                "allow_refinement": given.take("allow_refinement", bool, False),
                "budget": given.positive("budget", float),
                "ledger": given.path("ledger"),
                "max_counts": given.positive("max_counts", int, _MOST_NOISY_COUNTS if privacy else _MOST_COUNTS),
                "uplink": _uplink(given.section("network")),
            }
            given.finish()  # a misspelling explains more than what follows from it
            return cls(privacy=privacy, person=person, **fields)


def _privacy(given: settings.Settings, person: str | None) -> Privacy | None:
    epsilon, delta = (
        checked(name, given.take(name, float, unset)) for name, unset in [("epsilon", None), ("delta", 0)]
    )
    rows = checked("rows_per_person", given.take("rows_per_person", int))
    require(epsilon or not delta, "delta needs epsilon")
    require(person or not rows, "rows_per_person needs person, the column that says whose each row is")
    return Privacy(epsilon, delta, (rows or 1) if person else None) if epsilon else None


def _reading(given: settings.Settings | None) -> Reading:
    if given is None:
        return Reading()
    options = {name: given.take(name, str) for name in ("encoding", "separator", "sheet", "decimal", "date_order")}
    reading = Reading(**options, missing=given.texts("missing"))
    given.finish()
    return reading


def _uplink(given: settings.Settings | None) -> Uplink | None:
    if given is None:
        return None
    address = given.take("coordinator", str, needed=True)
    settings.host_and_port(address)
    uplink = Uplink(address, given.path("root_certificate", needed=True), given.path("key", needed=True))
    given.finish()
    return uplink
