"""Machine-level steps for kernels: prefetching, bit casts, and logarithms without a library.

Nothing here is reordered or fused by the compiler, so each gives the same bits on every processor.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamrec.jit.compiler import inline

f32: Any = np.float32
i64: Any = np.int64


def address(context: Any, builder: Any, kind: Any, values: Any, element: Any, count: Any = None) -> Any:
    """For intrinsics: a pointer to `element` in the array `values[0]`, at the flat index `values[1]`.

    Under NUMBA_BOUNDSCHECK=1, the kernel raises `IndexError` unless the array holds `count` elements from
    there on, by default one.
    """
    array, index = context.make_array(kind)(context, builder, values[0]), values[1]
    if context.enable_boundscheck:
        length = builder.mul(count or index.type(1), index.type(context.get_abi_sizeof(element)))
        start, size = (builder.mul(items, array.itemsize) for items in (index, array.nitems))
        for offset in (start, builder.add(start, length)):
            cgutils.do_boundscheck(context, builder, offset, builder.add(size, size.type(1)))
    return builder.bitcast(builder.gep(array.data, [index]), element.as_pointer())


@intrinsic
def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        # A prefetch beyond the array does no harm, so this address is never checked.
        place = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        builder.call(fetch, [builder.bitcast(place, cgutils.voidptr_t), word(0), word(3), word(1)])

    return types.void(array, types.intp), build


prefetch: Any = _prefetch  # prefetch(array, index) starts loading the element at a flat index


@intrinsic
def _exchange(typing: Any, array: Any, start: Any, count: Any, words: Any, at: Any, reading: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        length = builder.mul(values[2], values[2].type(array.dtype.bitwidth // 32))
        own = address(context, builder, array, values, ir.IntType(32), length)
        other = address(context, builder, words, values[3:], ir.IntType(32), length)
        target, source = builder.select(values[5], own, other), builder.select(values[5], other, own)
        cgutils.raw_memcpy(builder, target, source, length, 4)
        return builder.add(values[4], length)

    return types.intp(array, types.intp, types.intp, words, types.intp, types.boolean), build


# exchange(array, start, count, words, at, reading) copies a flat run of the array to 32-bit words, or back
# from them if it is reading. It returns the word after the run.
exchange: Any = _exchange


@inline
def as_float(word: Any) -> Any:
    return np.int32(word).view(np.float32)


@inline
def as_word(number: Any) -> Any:
    return f32(number).view(np.int32)


@inline
def log2(number: Any) -> Any:
    """log2 of a positive float32, within 3e-5, exact at powers of two. Loops over it become vector code."""
    word = as_word(number)
    m = as_float(np.int32(word & 0x7FFFFF | 0x3F800000)) - f32(1)
    curve = f32(0.441740) + m * (f32(-0.266030) + m * (f32(0.146314) + m * f32(-0.044005)))
    return f32(np.int32((word >> 23) - 127)) + m + m * (f32(1) - m) * curve


@inline
def halved(times: Any) -> Any:
    """2 ** -times as a float32, within 1e-5 of itself, for times ≥ 0. It stops at 2 ** -60."""
    power = min(f32(times), f32(60))
    whole = np.int32(power)
    m = power - f32(whole)
    curve = f32(0.193065) + m * (f32(-0.046406) + m * f32(0.006843))
    return (f32(1) - f32(0.5) * m - m * (f32(1) - m) * curve) * as_float(np.int32((127 - whole) << 23))
