"""The Flower ServerApp. Its run config names the coordinator's file."""

import json
import warnings
from pathlib import Path

from flwr.app import Context, Message
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid, ServerApp

from tallyfly.engines.flower import log
from tallyfly.engines.flower.coordinator import Coordinator
from tallyfly.engines.flower.messages import Content
from tallyfly.engines.flower.records import from_records, to_records
from tallyfly.engines.flower.run_config import RunConfig
from tallyfly.errors import TallyflyError

_FAULTS = {
    ErrorCode.NODE_UNAVAILABLE: "its node is no longer connected",
    ErrorCode.CLIENT_APP_CRASHED: "its process stopped",
    ErrorCode.LOAD_CLIENT_APP_EXCEPTION: "its node could not load the app; is tallyfly installed there?",
}

app = ServerApp()


class GridNetwork:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid

    def nodes(self) -> dict[int, str]:
        return {node.node_id: node.name for node in self._grid.get_nodes()}

    def send(self, node: int, request: Content) -> str:
        tickets = self._grid.push_messages([Message(to_records(request), node, "query")])
        return next(iter(tickets), None) or ""

    def receive(self, ticket: str) -> Content | str | None:
        if not ticket:
            return _FAULTS[ErrorCode.NODE_UNAVAILABLE]
        try:  # one reply at a time, so that a malformed one takes no other with it
            reply = next(iter(self._grid.pull_messages([ticket])), None)
        except (ValueError, TypeError, KeyError):
            return "its reply is malformed"
        if reply is None:
            return None
        if reply.has_error():
            return _FAULTS.get(reply.error.code, f"Flower reports error {reply.error.code}")
        return from_records(reply.content)


@app.main()
def main(grid: Grid, context: Context) -> None:
    warnings.showwarning = lambda message, *_, **__: log.say(f"note: {message}")
    try:
        local_parties = tuple(json.loads(str(context.run_config["local-parties"])))
        config = RunConfig.load(Path(str(context.run_config["settings"])), local_parties)
        Coordinator(config, GridNetwork(grid), log.say).run()
    except TallyflyError as error:
        log.say(f"{log.ERROR}{error}")
        raise
    log.say(log.FINISHED)
