"""Runs one of Flower's commands until its input closes, which happens however the process that started it ends."""

import os
import sys
import threading
from contextlib import suppress
from importlib.metadata import entry_points

import psutil


def _end_with_input() -> None:
    os.read(0, 1)
    for process in [*psutil.Process().children(recursive=True), psutil.Process()]:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    del sys.argv[0]
    threading.Thread(target=_end_with_input, daemon=True).start()
    sys.exit(entry_points(group="console_scripts")[sys.argv[0]].load()())
