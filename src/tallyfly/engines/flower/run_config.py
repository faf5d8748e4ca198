"""What the coordinator is to do."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from tallyfly.base.records import Within
from tallyfly.encoders.base import Positive
from tallyfly.engines.flower import settings
from tallyfly.engines.flower.settings import Location, Name
from tallyfly.errors import require
from tallyfly.plans.families import FamilyName
from tallyfly.sharing.contribution import party_key

_Seconds = Annotated[float, Within(above=0)]


@dataclass(frozen=True)
class Listener:
    listen: str
    certificate: Location
    key: Location
    nodes: dict[str, Location] = field(default_factory=dict)  # each party's public key

    def __post_init__(self) -> None:
        settings.host_and_port(self.listen)
        require(self.nodes, "[network.nodes] must give each party's public key")


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """Each field is a setting in the coordinator's file; docs/deployment.md describes them."""

    output: Location
    received: Location
    plan: Location | None = None
    model: FamilyName | None = None
    set: dict[str, Any] = field(default_factory=dict)
    parties: tuple[Name, ...] = ()  # empty: whoever is connected
    min_parties: Positive | None = None  # None: all of the parties
    keyholders: tuple[Name, ...] = ()  # those of the plan's that are nodes
    refine_rounds: Annotated[int, Within(least=0, most=1000)] = 0
    max_rows: Positive | None = None
    allow_noisy: bool = False
    allow_unusual: tuple[Name, ...] = ()
    connect_timeout: _Seconds = 120
    timeout: _Seconds = 600
    network: Listener | None = None

    @classmethod
    def load(cls, path: Path, local_parties: tuple[str, ...] = ()) -> "RunConfig":
        """Unless the file lists the parties, they are those with a key in it and those that run here."""
        with settings.opened(path) as written:
            written.setdefault("received", f"{written.get('output')}.received")
            config = settings.as_record(written, cls, path)
            if not config.parties:
                remote_parties = config.network.nodes if config.network else ()
                nodes = (*remote_parties, *local_parties)
                config = replace(config, parties=tuple(name for name in nodes if name not in config.keyholders))
            require(config.quorum, "it needs parties, min_parties or some nodes to start")
            config.require_usable_output()
            return config

    def __post_init__(self) -> None:
        require(bool(self.plan) != bool(self.model), "give either plan, a plan file, or model, to plan from surveys")
        require(self.model or not self.set, "[set] is for a plan from surveys; a plan file has its own")
        require(len({party_key(party) for party in self.parties}) == len(self.parties), "a party is named twice")
        require(
            not self.parties or self.quorum <= len(self.parties),
            f"min_parties is {self.min_parties}, but there are only {len(self.parties)} parties",
        )

    def require_usable_output(self) -> None:
        require(self.output.parent.is_dir() and not self.output.is_dir(), f"cannot write a model to {self.output}")
        require(not self.plan or self.plan.resolve() != self.output.resolve(), "output would overwrite the plan")

    @property
    def quorum(self) -> int:
        return self.min_parties or len(self.parties)
