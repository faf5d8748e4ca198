"""Starting a SuperLink and SuperNodes for the app, and stopping them."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from tallyfly.base import files
from tallyfly.engines import EngineError, require_extra
from tallyfly.engines.flower import log
from tallyfly.engines.flower.bundle import toml_text, write_app
from tallyfly.engines.flower.coordinator import starting_point
from tallyfly.engines.flower.node_config import NodeConfig
from tallyfly.engines.flower.processes import LOOPBACK, Child, Processes, free_ports, processes
from tallyfly.engines.flower.readiness import require_ready, require_usable_table
from tallyfly.engines.flower.run_config import Listener, RunConfig
from tallyfly.errors import require
from tallyfly.sharing.contribution import party_key

Say = Callable[[str], None]
_START_SECONDS = 120
_POLL_SECONDS = 0.2
_RECONNECT_SECONDS = 3


def run(settings: Path, node_settings: Sequence[Path] = (), say: Say = print) -> Path:
    """Runs the coordinator, with a SuperNode here for each of `node_settings`. Returns the path of the model."""
    require_extra("flower", "flwr")
    node_configs = list(map(NodeConfig.load, node_settings))
    parties = tuple(node.party for node in node_configs)
    require(len(set(map(party_key, parties))) == len(parties), "two of the nodes' files have the same party")
    config = RunConfig.load(settings, parties)
    require(
        bool(parties) != bool(config.network),
        f"name the files of the nodes to start here, or give {settings} a [network] for nodes elsewhere, not both",
    )
    starting_point(config)
    for node in node_configs:
        if node.hides_its_rows:  # any other can say for itself what is wrong
            require_usable_table(node)
    link_port, *node_ports = free_ports(1 + len(parties))
    with processes() as started, ExitStack() as doors:
        address = f"{LOOPBACK}:{link_port}"
        if config.network:
            link = _open_to_network(started, doors, config.network, link_port)
            say(f"Listening on {config.network.listen}.")
        else:
            link = _start_link(started, link_port, None, "--insecure")
        nodes = {
            party: _start_node(started, path, port, "--superlink", address, "--insecure")
            for party, path, port in zip(parties, node_settings, node_ports, strict=True)
        }
        and_nodes = f" and {len(nodes)} SuperNode(s)" if nodes else ""
        say(f"Started a SuperLink on {address}{and_nodes}.")
        app = started.folder / "app"
        write_app(app, settings, parties)
        stream = started.start(started.home("coordinator"), "flwr", "run", app, "--stream")
        _follow(stream, link, nodes, say)
    return config.output


def _start_link(started: Processes, port: int, certificate: Path | None, *options: object) -> Child:
    home = started.home("coordinator")
    trust = f"root-certificates = {toml_text(certificate)}" if certificate else "insecure = true"
    connection = f'[superlink]\ndefault = "own"\n[superlink.own]\naddress = "{LOOPBACK}:{port}"\n{trust}\n'
    files.write(home / "config.toml", connection.encode())
    link = started.start(home, "flower-superlink", "--host", LOOPBACK, "--port", port, *options)
    deadline = time.monotonic() + _START_SECONDS
    while link.is_running() and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((LOOPBACK, port)) == 0:
                return link
        time.sleep(_POLL_SECONDS)
    raise link.failure()


def _open_to_network(started: Processes, doors: ExitStack, listener: Listener, port: int) -> Child:
    from tallyfly.engines.flower.gateway import gateway, loopback_certificate  # these come with the extra

    for path in (listener.certificate, listener.key, *listener.nodes.values()):
        files.read(path)
    home = started.home("coordinator")
    certificate, key = loopback_certificate(home)
    tls = "--ssl-ca-certfile", certificate, "--ssl-certfile", certificate, "--ssl-keyfile", key
    link = _start_link(started, port, certificate, "--enable-supernode-auth", *tls)
    for party, public_key in listener.nodes.items():
        try:
            started.start(home, "flwr", "supernode", "register", public_key, f"--name={party}").finish()
        except EngineError as error:
            raise EngineError(f"cannot register {public_key} as the key of {party!r}: {error}") from None
    doors.enter_context(gateway(listener, f"{LOOPBACK}:{port}", certificate))
    return link


def _start_node(started: Processes, settings: Path, port: int, *options: object) -> Child:
    home = started.home(f"node-{port}")
    files.write(home / "node.toml", f"tallyfly = {toml_text(settings.absolute())}\n".encode())
    own = "--node-config", home / "node.toml", "--host", LOOPBACK, "--port", port
    return started.start(home, "flower-supernode", *own, *options)


def _follow(stream: Child, link: Child, nodes: dict[str, Child], say: Say) -> None:
    """Passes on what the apps say, until the coordinator has finished."""
    while True:
        stopped = [child for child in (link, stream) if not child.is_running()]
        for party, node in nodes.items():
            node.is_running()  # notes its descendants
            for line in node.new_lines():
                say(f"[{party}] {line}")
        for line in stream.new_lines():
            if line == log.FINISHED:
                return
            if line.startswith(log.ERROR):
                raise EngineError(line.removeprefix(log.ERROR))
            say(line)
        if stopped:
            raise stopped[0].failure()
        time.sleep(_POLL_SECONDS)


def serve(settings: Path, say: Say = print) -> None:
    """Runs a SuperNode until it is interrupted. Each run has a SuperLink of its own, so it connects again after one."""
    require_extra("flower", "flwr")
    from tallyfly.engines.flower.clock import clock_fault  # its libraries come with the extra

    config = NodeConfig.load(settings)
    uplink = config.network
    if uplink is None:
        raise EngineError(f"{settings} needs a [network] with coordinator, root_certificate and key")
    for path in (uplink.root_certificate, uplink.key):
        files.read(path)
    require_ready(config)
    secure = "--root-certificates", uplink.root_certificate, "--auth-supernode-private-key", uplink.key
    say(f"Party {config.party!r} is waiting for {uplink.coordinator}. Stop it with Ctrl-C.")
    while True:
        with processes() as started:
            node = _start_node(started, settings, *free_ports(1), "--superlink", uplink.coordinator, *secure)
            try:
                was_connected = _follow_node(node, say)
            finally:
                node.ask_to_stop()
            say("Disconnected; connecting again." if was_connected else f"Not connected; {node.failure()}")
        if fault := clock_fault(uplink):
            say(fault)
        time.sleep(_RECONNECT_SECONDS)


def _follow_node(node: Child, say: Say) -> bool:
    """Passes on what the node says until it stops. Returns whether it connected."""
    is_connected = False
    while node.is_running():
        time.sleep(_POLL_SECONDS)
        if not is_connected and node.has_logged("SuperNode ID"):
            is_connected = True
            say("Connected.")
        for line in node.new_lines():
            say(line)
    return is_connected
