"""Compiling kernels with numba: the cache on disk, machine-level steps and vectors."""
