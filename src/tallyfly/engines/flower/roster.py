"""The coordinator's view of the nodes: who is there, who is out and why, and whether enough are left."""

import time
from collections.abc import Callable, Iterator
from typing import Protocol

from tallyfly.base.matching import listed
from tallyfly.engines import EngineError
from tallyfly.engines.flower.messages import Content, refusal_in
from tallyfly.engines.flower.run_config import RunConfig

_POLL_SECONDS = 0.25
_MOST_LISTED = 10
_MOST_NAME_BYTES = 800  # 200 characters


class Network(Protocol):
    def nodes(self) -> dict[int, str]:
        """Those connected, each with the name that its key was registered under, if any."""

    def send(self, node: int, request: Content) -> str:
        """Returns a ticket for the reply."""

    def receive(self, ticket: str) -> Content | str | None:
        """The reply, or why there will be none, or None if it has not come yet."""


class Roster:
    def __init__(self, network: Network, config: RunConfig, say: Callable[[str], None]) -> None:
        self._network = network
        self._config = config
        self._say = say
        self.nodes: dict[str, int] = {}  # the parties that can be asked
        self.keyholders: dict[str, int] = {}
        self.refiners: set[str] = set()
        self.faults: dict[str, str] = {}
        self.unwilling: set[str] = set()  # those whose fault is a refusal

    def leave_out(self, party: str, why: str) -> None:
        self.nodes.pop(party, None)
        self.keyholders.pop(party, None)
        self.faults[party] = why
        self._say(f"Party {party!r} is out: {why}.")

    def require_quorum(self, n_parties: int) -> None:
        if n_parties < self._config.quorum:
            reasons = [f"{party!r}: {why}" for party, why in self.faults.items()]
            if len(reasons) > _MOST_LISTED:
                reasons[_MOST_LISTED:] = [f"and {len(reasons) - _MOST_LISTED:,} more"]
            shortfall = f"only {n_parties} of the {self._config.quorum} parties needed (min_parties) can take part"
            raise EngineError("; ".join([shortfall, *reasons]))

    def greet(self) -> None:
        """Learns each node's party as it connects, so that one which fails later can be named."""
        config = self._config
        greeted: dict[int, str] = {}  # each node's registered name
        waiting: dict[int, str] = {}  # each node's ticket
        deadline = time.monotonic() + config.connect_timeout
        while time.monotonic() < deadline:
            for node, name in self._network.nodes().items():
                if node not in greeted:
                    greeted[node] = name
                    waiting[node] = self._network.send(node, {"ask": b"hello"})
            for node, ticket in list(waiting.items()):
                if (reply := self._network.receive(ticket)) is not None:
                    del waiting[node]
                    self._enrol_or_leave_out(node, greeted[node], reply)
            if self._has_heard_enough(len(waiting)):
                break
            time.sleep(_POLL_SECONDS)
        silent = config.parties or [greeted[node] or f"node {node}" for node in waiting]
        for party in [*silent, *config.keyholders]:
            if not self._has_heard(party):
                self.leave_out(party, f"it did not connect and answer within {config.connect_timeout:g} s")
        self._say(f"Connected: {listed(sorted(self.nodes | self.keyholders), _MOST_LISTED) or 'no one'}.")

    def _has_heard(self, name: str) -> bool:
        return name in self.nodes or name in self.keyholders or name in self.faults

    def _has_heard_enough(self, n_unanswered: int) -> bool:
        if not all(map(self._has_heard, self._config.keyholders)):
            return False
        if self._config.parties:
            return all(map(self._has_heard, self._config.parties))
        return n_unanswered == 0 and len(self.nodes) >= self._config.quorum

    def _enrol_or_leave_out(self, node: int, registered: str, reply: Content | str) -> None:
        claimed = "" if isinstance(reply, str) else reply.get("party", b"")[:_MOST_NAME_BYTES].decode(errors="replace")
        party = registered or claimed or f"node {node}"
        if isinstance(reply, str):
            self.leave_out(party, reply)
        elif "refused" in reply:
            self._leave_out_unwilling(party, reply)
        elif claimed != party:
            self.leave_out(party, f"its node calls itself {claimed!r}")
        elif self._config.parties and party not in (*self._config.parties, *self._config.keyholders):
            self.leave_out(party, "it is not one of the parties")
        elif self._has_heard(party):
            self.leave_out(party, "two nodes claim its name")
        else:
            self._enrol(party, node, reply)

    def _enrol(self, party: str, node: int, reply: Content) -> None:
        if party in self._config.keyholders:
            self.keyholders[party] = node
        if party in self._config.parties or party not in self._config.keyholders:
            self.nodes[party] = node
        if "refines" in reply:
            self.refiners.add(party)

    def _leave_out_unwilling(self, party: str, reply: Content) -> None:
        self.unwilling.add(party)
        self.leave_out(party, refusal_in(reply))

    def ask(self, request: Content, nodes: dict[str, int] | None = None) -> Iterator[tuple[str, Content]]:
        """Each party's reply, as it comes. Those that fail, refuse or take too long are left out."""
        asked = self.nodes if nodes is None else nodes
        waiting = {party: self._network.send(node, request) for party, node in asked.items()}
        deadline = time.monotonic() + self._config.timeout
        while waiting:
            is_late = time.monotonic() > deadline  # read first: time spent on others' replies makes no one late
            for party, ticket in list(waiting.items()):
                reply = self._network.receive(ticket)
                if reply is None and not is_late:
                    continue
                del waiting[party]
                if not isinstance(reply, dict):
                    self.leave_out(party, reply or f"it did not answer within {self._config.timeout:g} s")
                elif "refused" in reply:
                    self._leave_out_unwilling(party, reply)
                else:
                    yield party, reply
            if waiting:
                time.sleep(_POLL_SECONDS)
