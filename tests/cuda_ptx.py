"""Compiles every CUDA kernel for one GPU, which needs none: `python tests/cuda_ptx.py 90 FOLDER`.

The simulator runs kernels as Python, so only this sees their types. It cannot share a process with the simulator.
"""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numba import cuda
from numba.cuda.types import boolean, float16, float32, float64, int16, int32, int64, uint8, uint32, uint64

from tallyfly.kernels.cuda import columns, counts, fly, select, tuples, votes

CELLS, FAULT, REALS, TABLE = int32[:, ::1], int32[::1], float64[::1], float64[:, ::1]


def winners(element, shared, matrix=None):
    key_of, key_type = select._keys_for(np.dtype(str(element)))
    keys = CELLS if key_type is np.int32 else int64[:, ::1]
    signature = matrix or element[:, ::1], int64, int64, keys, CELLS, FAULT, int64[:, ::1]
    return select._winners_kernel(key_of, key_type, shared), signature


def flyhash(tile_shared, pools_shared, has_branches=False):
    wiring = uint64[:, ::1], int64[:, ::1], int64[::1]
    signature = float32[:, ::1], *wiring, int64, int64, CELLS, CELLS, boolean, CELLS
    return fly._winners_kernel(tile_shared, pools_shared, has_branches), signature


def transpose(matrix, element):
    return columns._transpose, (int64, matrix, int64, boolean, FAULT, element[:, ::1])


def codes(element, threshold):
    wiring = uint32[:, ::1], threshold[:, ::1], boolean[:, ::1], uint32[::1]
    return tuples._codes, (int64, element[:, ::1], *wiring, int64, int64, int64, boolean, CELLS)


KERNELS = {
    "winners_float32": winners(float32, True),
    "winners_float16_strided": winners(float16, False, float16[:, :]),
    "winners_float64": winners(float64, True),
    "winners_int32": winners(int32, True),
    "winners_uint64": winners(uint64, False),
    "fly_shared": flyhash(True, True),
    "fly_spilled": flyhash(False, False),
    "fly_branched": flyhash(True, True, has_branches=True),
    "fly_branched_spilled": flyhash(False, False, has_branches=True),
    "transpose_uint8": transpose(boolean[:, ::1], uint8),
    "transpose_float32": transpose(float16[:, :], float32),
    "transpose_float64": transpose(int64[::1, :], float64),
    "gather": (columns._gather, (float16[:, :], int64[::1], int64[::1], float32[:, ::1])),
    "row_means": (columns._row_means, (uint8[:, ::1], TABLE, REALS)),
    "standardise": (
        columns._standardise,
        (int64, TABLE, TABLE, boolean, REALS, float32[::1], float64, float32[:, ::1]),
    ),
    "codes_uint8": codes(uint8, int16),
    "codes_float32": codes(float32, float32),
    "clear": (counts._clear, (int32[::1],)),
    "add_counts_int32": (counts._add_counts, (CELLS, int32[::1], int64[::1], int64, int32[::1])),
    "add_counts_int64": (counts._add_counts, (CELLS, int32[::1], int64[::1], int64, int64[::1])),
    "sum_votes": (votes._sum_votes, (int64, REALS, CELLS, int64, int16[::1], int64, TABLE)),
    "break_ties": (votes._break_ties, (CELLS, int64, int64[::1], int64, boolean, TABLE)),
}

if __name__ == "__main__":
    capability, folder = divmod(int(sys.argv[1]), 10), Path(sys.argv[2])
    # numba-cuda asks for the current GPU whenever a kernel calls a device function.
    cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=capability)
    for name, (kernel, signature) in KERNELS.items():
        bounds = kernel.targetoptions["launch_bounds"]
        ptx, _ = cuda.compile_ptx(kernel.py_func, signature, cc=capability, launch_bounds=bounds)
        (folder / f"{name}.ptx").write_text(ptx)
