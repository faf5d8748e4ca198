"""Kernels for NVIDIA GPUs. Each public function queues one on a stream, and takes arrays that are on the GPU."""
