"""Numba kernels for the CPU. Each releases the GIL; threads are started outside them."""
