"""The two ways that a CPU function is compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

_compile = partial(numba.njit, nogil=True, error_model="numpy")


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled on first use and kept on disk."""
    try:
        return _compile(cache=True)(function)
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return _compile()(function)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Inlined into kernels. It may not allocate, so its arrays need no reference counts, which are atomic."""
    return _compile(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, _nrt=False)(function)
