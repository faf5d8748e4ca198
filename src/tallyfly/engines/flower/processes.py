"""Flower's processes: started offline with a home of their own, watched, and all stopped at the end."""

import os
import re
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tallyfly.engines import EngineError
from tallyfly.engines.flower import log

LOOPBACK = "127.0.0.1"
_GRACE_SECONDS = 2
_COLOURS = re.compile("\x1b\\[[0-9;]*m")
_EXIT_REASON = re.compile(r"(?s)Exit Code: \d+(.+?)(?:For more information|\n[A-Z]+ ?:|$)")  # Flower's own form
_MOST_REASON_CHARACTERS = 400
_ENVIRONMENT = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.3",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8",
}


def free_ports(n: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(n)]


def _environment(home: Path) -> dict[str, str]:
    unproxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    no_proxy = f"{LOOPBACK},{unproxied}" if unproxied else LOOPBACK
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    own = {"FLWR_HOME": str(home), "PATH": path, "no_proxy": no_proxy, "NO_PROXY": no_proxy}
    return os.environ | _ENVIRONMENT | own


class Child:
    def __init__(self, command: list[str], home: Path) -> None:
        self.name = command[0]
        self._log = home / f"{self.name}-{time.monotonic_ns()}.log"
        self._n_bytes_read = 0
        with open(self._log, "wb") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tallyfly.engines.flower.tether", str(os.getpid()), *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=_environment(home),
                start_new_session=True,  # Ctrl-C is for us, to stop them in order
            )
        self._family = {psutil.Process(self._process.pid)}

    def is_running(self) -> bool:
        """Also notes its descendants, which could not be traced once it has died."""
        if self._process.poll() is not None:
            return False
        with suppress(psutil.Error):
            found = psutil.Process(self._process.pid).children(recursive=True)
            self._family = {process for process in self._family if process.is_running()}.union(found)
        return True

    def new_lines(self) -> list[str]:
        """Our own lines among what it has logged since the last call."""
        with open(self._log, "rb") as file:
            file.seek(self._n_bytes_read)
            lines = [line for line in file if line.endswith(b"\n")]
        self._n_bytes_read += sum(map(len, lines))
        texts = (line.decode(errors="replace").rstrip() for line in lines)
        return [text.removeprefix(log.MARK) for text in texts if text.startswith(log.MARK)]

    def has_logged(self, text: str) -> bool:
        return text.encode() in self._log.read_bytes()

    def failure(self) -> EngineError:
        text = _COLOURS.sub("", self._log.read_text("utf-8", "replace"))
        reasons = _EXIT_REASON.findall(text)
        reason = reasons[-1] if reasons else text
        one_line = " ".join(reason.split())
        return EngineError(f"{self.name} stopped: {one_line[-_MOST_REASON_CHARACTERS:]}")

    def finish(self) -> None:
        if self._process.wait():
            raise self.failure()

    def ask_to_stop(self) -> None:
        """A SuperNode then signs off, so that its key can connect again at once."""
        if self.is_running():
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE_SECONDS)

    def kill(self) -> None:
        self.is_running()  # notes its descendants
        if os.name == "posix":  # also whatever it started a moment ago
            with suppress(OSError):
                groups = (os.getpgid(process.pid) for process in self._family if process.is_running())
                if self._process.pid in groups:  # else the number may be another's by now
                    os.killpg(self._process.pid, signal.SIGKILL)
        for process in self._family:
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()


class Processes:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.folder = folder
        self._cleanup = cleanup

    def home(self, name: str) -> Path:
        home = self.folder / name
        home.mkdir(mode=0o700, exist_ok=True)
        return home

    def start(self, home: Path, *command: object) -> Child:
        child = Child(list(map(str, command)), home)
        self._cleanup.callback(child.kill)
        return child


@contextmanager
def processes() -> Iterator[Processes]:
    """Their logs, keys and state are in a temporary folder that only its owner can enter."""
    with tempfile.TemporaryDirectory(prefix="tallyfly-", ignore_cleanup_errors=True) as folder, ExitStack() as cleanup:
        yield Processes(Path(folder), cleanup)
