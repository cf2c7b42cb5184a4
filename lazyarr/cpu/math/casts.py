"""Conversions between dtypes."""

import numpy as np

from lazyarr.cpu.host import host
from lazyarr.cpu.llvm.builder import Complex, DType, Value, constant
from lazyarr.cpu.math.flag_raising import insist_on
from lazyarr.cpu.math.floats import from_bits, to_bits
from lazyarr.cpu.math.lanes import FLOAT64, rarely, resize

INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)


def cast(value: Value | Complex, dtype: DType) -> Value | Complex:
    """Convert as `ndarray.astype` does."""
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        if isinstance(value, Complex):
            return Complex(cast_real(value.real, part), cast_real(value.imag, part))
        real = cast_real(value, part)
        return Complex(real, real.like(0))
    if isinstance(value, Value):
        return cast_real(value, dtype)
    if dtype.kind == "b":
        return (value.real != 0) | (value.imag != 0)
    return cast_real(value.real, dtype)


def cast_real(x: Value, dtype: DType) -> Value:
    if x.dtype == dtype:
        return x
    if x.known is not None and np.can_cast(x.dtype, dtype):
        return constant(x.function, dtype, x.lanes, x.dtype.type(x.known).astype(dtype).item())
    if dtype.kind == "b":
        return x != 0
    if x.dtype.kind == "f":
        return resize(x, dtype) if dtype.kind == "f" else _truncate(x, dtype)
    if dtype.kind == "f":
        return _to_float(x, dtype)
    if x.dtype.kind == "b" or x.dtype.itemsize < dtype.itemsize:
        return x.convert("sext" if x.dtype.kind == "i" else "zext", dtype)
    return x.convert("trunc", dtype) if x.dtype.itemsize > dtype.itemsize else x.bitcast(dtype)


def _to_float(x: Value, dtype: DType) -> Value:
    if x.dtype.kind == "b":
        return x.select(constant(x.function, dtype, x.lanes, 1), 0)
    before_avx512 = host().x86 and host().vector_bytes < 64
    if (x.dtype, dtype) == (INT64, FLOAT64) and x.lanes > 1 and before_avx512:
        # There is no such vector instruction. With each half planted in a float's fraction,
        # only the last addition rounds.
        low = from_bits((x & 0xFFFFFFFF) | 0x43300000_00000000)
        high = from_bits((to_bits(x, "u") >> 32) ^ 0x45300000_80000000)
        return (high - (2.0**84 + 2.0**63 + 2.0**52)) + low
    return x.convert("sitofp" if x.dtype.kind == "i" else "uitofp", dtype)


def _truncate(x: Value, dtype: DType) -> Value:
    """Round toward zero. C leaves NaN and overflow undefined; these are the results of x86."""
    if dtype == np.uint64:
        high = x >= 2.0**63
        low = _truncate(high.select(x - 2.0**63, x), INT64)
        return high.select(low ^ (1 << 63), low).bitcast(dtype)
    through = INT32 if np.can_cast(dtype, INT32) else INT64
    lowest = np.iinfo(through).min
    whole, is_outside = x.convert("fptosi", through), ~(abs(x) < -lowest)

    def with_lowest() -> Value:
        insist_on(whole)
        return is_outside.select(lowest, whole)

    return cast_real(rarely(is_outside.any(), whole, with_lowest), dtype)
