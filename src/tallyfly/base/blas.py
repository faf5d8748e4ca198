"""Keeps BLAS on the caller's thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

_TURN = threading.RLock()  # the limit is the whole process's, so two threads would undo each other's
_controller = cache(ThreadpoolController)


@contextmanager
def one_thread() -> Iterator[None]:
    """Its own threads spin, long after a call, on the cores that the kernels need; and their number sways results."""
    with _TURN, _controller().limit(limits=1, user_api="blas"):
        yield
