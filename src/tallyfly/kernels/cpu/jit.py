"""The two ways that a CPU function is compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

_compile = partial(numba.njit, nogil=True, error_model="numpy")


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Called from Python; compiled on first use and kept on disk."""
    try:
        return _compile(cache=True)(function)
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return _compile()(function)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Called only from kernels, whose cache entries include it."""
    return _compile(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)
