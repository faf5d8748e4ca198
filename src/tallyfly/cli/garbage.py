"""Numba and scikit-learn make many objects and little garbage; searching them is a third of a short run."""

import atexit
import gc

_NEW_OBJECTS = 1_000_000  # more than compiling a command's kernels makes


def collect_rarely() -> None:
    gc.set_threshold(_NEW_OBJECTS)
    atexit.register(gc.freeze)
