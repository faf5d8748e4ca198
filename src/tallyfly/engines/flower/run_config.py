"""What the coordinator is to do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tallyfly.engines.flower import settings
from tallyfly.errors import require
from tallyfly.plans.parameters import checked


@dataclass(frozen=True)
class Listener:
    host: str
    port: int
    certificate: Path
    key: Path
    node_keys: dict[str, Path]  # each party's public key


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    output: Path
    received: Path
    plan: Path | None
    family: str | None  # of a plan to be made from surveys
    parameters: dict[str, Any]
    parties: tuple[str, ...]  # empty: whoever is connected
    min_parties: int | None  # None: all of the parties
    refine_rounds: int
    max_rows: int | None
    allow_noisy: bool
    connect_timeout: float
    timeout: float
    listener: Listener | None

    def __post_init__(self) -> None:
        require(bool(self.plan) != bool(self.family), "give either plan, a plan file, or model, to plan from surveys")
        require(self.family in (None, "wisard", "fly", "novelty"), "model must be wisard, fly or novelty")
        require(self.family or not self.parameters, "[set] is for a plan from surveys; a plan file has its own")
        require(len({party.casefold() for party in self.parties}) == len(self.parties), "a party is named twice")
        require(
            not self.parties or self.quorum <= len(self.parties),
            f"min_parties is {self.min_parties}, but there are only {len(self.parties)} parties",
        )
        require(self.output.parent.is_dir() and not self.output.is_dir(), f"cannot write a model to {self.output}")
        require(not self.plan or self.plan.resolve() != self.output.resolve(), "output would overwrite the plan")

    @property
    def quorum(self) -> int:
        return self.min_parties or len(self.parties)

    @classmethod
    def load(cls, path: Path, local_parties: tuple[str, ...] = ()) -> "RunConfig":
        """Unless the file lists the parties, they are those with a key in it and those that run here."""
        with settings.opened(path) as given:
            output, listener = given.path("output", needed=True), _listener(given.section("network"))
            fields = {
                "received": given.path("received", f"{output}.received"),
                "plan": given.path("plan"),
                "family": given.take("model", str),
                "parameters": given.take("set", dict, {}),
                "parties": given.texts("parties") or (*(listener.node_keys if listener else ()), *local_parties),
                "min_parties": given.positive("min_parties", int),
                "refine_rounds": checked("refine_rounds", given.take("refine_rounds", int, 0)),
                "max_rows": given.positive("max_rows", int),
                "allow_noisy": given.take("allow_noisy", bool, False),
                "connect_timeout": given.positive("connect_timeout", float, 120),
                "timeout": given.positive("timeout", float, 600),
            }
            given.finish()
            require(fields["parties"] or fields["min_parties"], "it needs parties, min_parties or some nodes to start")
            return cls(output=output, listener=listener, **fields)


def _listener(given: settings.Settings | None) -> Listener | None:
    if given is None:
        return None
    host, port = settings.host_and_port(given.take("listen", str, needed=True))
    nodes = given.section("nodes")
    node_keys = {party: nodes.path(party) for party in nodes.names()} if nodes else {}
    listener = Listener(host, port, given.path("certificate", needed=True), given.path("key", needed=True), node_keys)
    given.finish()
    require(node_keys, "[network.nodes] must give each party's public key")
    return listener
