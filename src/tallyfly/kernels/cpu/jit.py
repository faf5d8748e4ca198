"""The ways that a CPU function is compiled."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba

from tallyfly.kernels.cpu.cache import KernelCache
from tallyfly.kernels.cpu.compiling import HelperCompiler, KernelCompiler

_compile = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)

# Numba's cache misses changes to a kernel's helpers in other files, so each state of the kernels gets its own names.
_HERE = Path(__file__).parent
_SOURCES = b"".join(path.read_bytes() for path in sorted([*_HERE.glob("*.py"), *_HERE.parent.glob("*.py")]))
_STATE = hashlib.sha256(_SOURCES + str(numba.config.BOUNDSCHECK).encode()).hexdigest()[:8]


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled on first use and kept on disk."""
    function.__qualname__ += f"_{_STATE}"
    compiled = _compile(pipeline_class=KernelCompiler)(function)
    compiled._cache = KernelCache(function)  # where `cache=True` would put Numba's own
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Inlined into kernels. It may not allocate, so its arrays need no reference counts, which are atomic."""
    return _compile(pipeline_class=HelperCompiler, no_cpython_wrapper=True, forceinline=True, _nrt=False)(function)


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that stays a function. In one long kernel, the inner loops would have too few registers."""
    return _compile(pipeline_class=HelperCompiler, no_cpython_wrapper=True, _nrt=False)(function)
