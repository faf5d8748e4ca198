"""Real SuperLinks and SuperNodes, started by the commands, on loopback."""

import re
import signal
import ssl
import stat
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
from birds import labelled, ok
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from federation import PARTIES, PRIVATE, Federation, SealedFederation, write_toml

import tallyfly as tf
from tallyfly.engines.flower import clock
from tallyfly.engines.flower.gateway import gateway, loopback_certificate
from tallyfly.engines.flower.node_config import Uplink
from tallyfly.engines.flower.processes import LOOPBACK, free_ports, processes
from tallyfly.engines.flower.run_config import Listener

PATIENCE = 400  # seconds; only a failure takes them
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="signals")


class Command:
    def __init__(self, folder, name, *arguments):
        self.log = folder / f"{name}.log"
        self.family = set()
        with open(self.log, "w") as log:
            command = [sys.executable, "-m", "tallyfly", "flower", *map(str, arguments)]
            self.process = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)

    def wait_until(self, is_so):
        deadline = time.monotonic() + PATIENCE
        while True:
            has_ended = self.process.poll() is not None
            with suppress(psutil.Error):
                self.family |= {self.process, *self.process.children(recursive=True)}
            if is_so():
                return
            assert not has_ended and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.1)

    def says(self, text):
        self.wait_until(lambda: text in self.log.read_text())

    def alive(self):
        found = []
        for process in self.family:
            with suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def listens_on(self):
        hosts = set()
        for process in self.alive():
            with suppress(psutil.Error):
                hosts |= {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
        return hosts

    def status(self):
        """Once it has ended, and left nothing running."""
        self.wait_until(lambda: self.process.poll() is not None and not self.alive())
        return self.process.returncode


@contextmanager
def started(*arguments):
    command = Command(*arguments)
    try:
        yield command
    finally:
        with suppress(psutil.Error):
            command.process.terminate()
        command.process.wait(PATIENCE)


def node_keys(folder, party):
    key = ec.generate_private_key(ec.SECP384R1())
    encoding = serialization.Encoding
    private = key.private_bytes(encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption())
    (folder / party).write_bytes(private)
    (folder / f"{party}.pub").write_bytes(
        key.public_key().public_bytes(encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    )


@pytest.fixture(scope="module")
def wounded(tmp_path_factory):
    """A refining run whose node b is killed once its share is in. Flower takes a minute to notice, so others go on."""
    fed = Federation(tmp_path_factory.mktemp("wounded"))
    fed.expected(PARTIES, 1)  # compiles the kernels once, for every process
    settings = fed.settings(refine_rounds=2, min_parties=2, connect_timeout=PATIENCE)
    with started(fed.folder, "run", "run", settings, *(f"{party}.toml" for party in PARTIES)) as command:
        command.says("Received the share of 'b'")
        assert command.listens_on() == {LOOPBACK}
        for process in command.process.children():
            line = process.cmdline()
            if "flower-supernode" in line and "b.toml" in Path(line[line.index("--node-config") + 1]).read_text():
                process.kill()
        yield fed, command


def test_tls_and_node_keys_with_the_control_api_out_of_reach(wounded, tmp_path):
    fed = Federation(tmp_path)
    (port,) = free_ports(1)
    certificate, key = loopback_certificate(tmp_path)
    private = fed.plan.estimator().fit(*labelled(fed.frames["a"])).share("a", 1.0)
    private.save(tmp_path / "a.share")
    for party in "ab":
        node_keys(tmp_path, party)
    uplink = f'[network]\ncoordinator = "{LOOPBACK}:{port}"\nroot_certificate = "{certificate.name}"\nkey = '
    write_toml(tmp_path / "a.toml", uplink + '"a"', party="a", share="a.share")
    fed.node("b", uplink + '"b"', **PRIVATE)
    network = f'listen = "{LOOPBACK}:{port}"\ncertificate = "{certificate.name}"\nkey = "{key.name}"'
    settings = fed.settings(
        f'[network]\n{network}\n[network.nodes]\na = "a.pub"\nb = "b.pub"', connect_timeout=PATIENCE
    )
    with started(tmp_path, "run", "run", settings) as run:
        run.says("Listening on")
        with started(tmp_path, "a", "node", "a.toml") as a, started(tmp_path, "b", "node", "b.toml") as b:
            trust = ssl.create_default_context(cafile=certificate)
            with httpx.Client(base_url=f"https://{LOOPBACK}:{port}", verify=trust, trust_env=False, timeout=60) as web:
                for path in ("/v1/control/list-runs", "/v1/fleet/..%2Fcontrol%2Flist-runs", "/v1/runtime/get-nodes"):
                    assert web.post(path).status_code == 404
                unsigned = web.post("/v1/fleet/pull-messages", headers={"content-type": "application/protobuf"})
                assert unsigned.status_code == 401
            assert run.status() == 0, run.log.read_text()
            assert "clock" not in a.log.read_text()
            a.says("sent its share")
            b.says("sent its share")
            a.process.send_signal(signal.SIGINT)
            b.process.kill()
            assert a.status() != 0
            psutil.wait_procs(b.alive(), 10)
            assert not b.alive()
    (stored,) = tmp_path.glob("ledger.json.shares/*.share")
    assert fed.model == fed.plan.merge([private, stored]).to_bytes() and tf.load(fed.model).is_private_


def test_a_killed_node_is_left_out_and_the_model_is_that_of_merged_files(wounded):
    fed, command = wounded
    assert command.status() == 0, command.log.read_text()
    assert "Party 'b' is out" in command.log.read_text() and fed.model == fed.expected("ac", 2)
    received = sorted(fed.folder.glob("model.tally.received/*/*.share"))
    ok("merge", fed.folder / "plan.json", *received, "-o", fed.folder / "all.tally")
    assert (fed.folder / "all.tally").read_bytes() == fed.expected(PARTIES)


@pytest.mark.parametrize(
    ("ahead", "fault"), [(0, None), (-200, None), (6, "ahead of the coordinator's.* 5 s"), (-400, "behind.* 305 s")]
)
def test_a_node_is_told_when_its_clock_is_one_that_flower_refuses(tmp_path, monkeypatch, ahead, fault):
    certificate, key = loopback_certificate(tmp_path)
    address, superlink = (f"{LOOPBACK}:{port}" for port in free_ports(2))
    uplink = Uplink(address, certificate, key)
    monkeypatch.setenv("no_proxy", LOOPBACK)
    monkeypatch.setattr(clock, "time", SimpleNamespace(time=lambda: time.time() + ahead))
    with gateway(Listener(address, certificate, key, {"a": key}), superlink, certificate):
        found = clock.clock_fault(uplink)
    assert re.search(fault, found) if fault else found is None
    assert clock.clock_fault(uplink) is None  # the coordinator has gone


def test_temporary_folders_and_keys_are_for_their_owner_alone():
    with processes() as running:
        home = running.home("coordinator")
        _, key = loopback_certificate(home)
        modes = [stat.S_IMODE(path.stat().st_mode) for path in (running.folder, home, key)]
    assert modes == [0o700, 0o700, 0o600]


@pytest.mark.filterwarnings("ignore:the rows are too few")
def test_nodes_seal_and_hold_keys(tmp_path):
    fed = SealedFederation(tmp_path)
    fed.set_plan(epsilon=1.0, keyholders=[fed.keys["a"], fed.keys["ethics"]], parties=[fed.keys["a"]])
    fed.sealing_node("a", keyholder_key="a.key", signing_key="a.key")
    settings = fed.settings(parties=["a"], keyholders=["a", "ethics"])
    ok("flower", "run", settings, tmp_path / "a.toml", tmp_path / "ethics.toml")
    (part,) = tf.load(fed.model).contributions_
    assert part.is_private and part.opened.n_keyholders == 2
