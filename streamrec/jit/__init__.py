"""Compiling kernels with numba.

compiler     the decorators
lowering     a shorter way to LLVM's code
cache        compiled code on disk
structs      groups of arrays that a kernel gets as one pointer
intrinsics   prefetching, bit casts, and logarithms that give the same bits everywhere
simd         a vector of 32 numbers in registers
"""
