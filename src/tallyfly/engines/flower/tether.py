"""`tether PID COMMAND...`: runs one of Flower's commands until the process PID ends, however it does.

It polls, since on Windows a thread that waits on a pipe can hang the import of NumPy.
"""

import sys
import threading
import time
from contextlib import suppress
from importlib.metadata import entry_points

import psutil

_POLL_SECONDS = 0.25


def _wait_for_end(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS)


def _end_with(pid: int) -> None:
    _wait_for_end(pid)
    this = psutil.Process()
    for process in [*this.children(recursive=True), this]:
        with suppress(psutil.Error):
            process.kill()


def main() -> None:
    parent = int(sys.argv[1])
    sys.argv = sys.argv[2:]
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    command = entry_points(group="console_scripts")[sys.argv[0]].load()
    sys.exit(command())


if __name__ == "__main__":
    main()
