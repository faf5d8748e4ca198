"""`tallyfly warmup`: makes the calls in `kernel_calls`, which leaves each CPU kernel compiled on disk."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path

import psutil
from joblib import Parallel, delayed

from tallyfly.base import threads
from tallyfly.cli import talk
from tallyfly.cli.garbage import collect_rarely
from tallyfly.cli.kernel_calls import CALLS
from tallyfly.errors import FileAccessError, TallyflyWarning
from tallyfly.kernels.cpu import jit
from tallyfly.kernels.cpu.cache import folders_for

_MOST_PROCESSES = 4  # more would mostly compile the same kernels at once
_PROCESS_BYTES = 800_000_000


def run() -> None:
    folder = folders_for(Path(jit.__file__)).writable
    if folder is None:
        raise FileAccessError(
            "there is no folder to keep the kernels in; set NUMBA_CACHE_DIR to one that you can write and others cannot"
        )
    start = time.perf_counter()
    processes = Parallel(_n_processes(), return_as="generator_unordered", batch_size=1)
    with talk.progress("Compiling") as advance, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A worker stopped")  # joblib replaces one that has grown, and loses no call
        for n_done, _ in enumerate(processes(map(delayed(_in_a_process), CALLS)), 1):
            advance(n_done / len(CALLS))
    talk.say(f"The kernels are ready in {folder} ({time.perf_counter() - start:.0f} s).")


def _n_processes() -> int:
    """Threads would not help: a process compiles one kernel at a time."""
    n_that_fit = psutil.virtual_memory().available // _PROCESS_BYTES
    return max(1, min(threads.thread_count(None), _MOST_PROCESSES, n_that_fit))


def _in_a_process(call: Callable[[], None]) -> None:
    collect_rarely()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TallyflyWarning)  # they are about made-up rows
        call()
