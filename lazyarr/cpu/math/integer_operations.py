"""Integer operations with NumPy's results, and without LLVM's undefined cases."""

import numpy as np

from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.math.casts import INT32, cast_real
from lazyarr.cpu.math.flag_raising import flag_if
from lazyarr.cpu.math.floats import floor, from_bits, to_bits
from lazyarr.cpu.math.lanes import FLOAT32, FLOAT64, patch
from lazyarr.ir.errstate import DIVIDE_BY_ZERO, OVERFLOW


def _width(x: Value) -> int:
    return 8 * int(x.dtype.itemsize)


def sign(x: Value) -> Value:
    return cast_real(x > 0, x.dtype) - cast_real(x < 0, x.dtype)


def left_shift(x: Value, count: Value) -> Value:
    return (to_bits(count, "u") < _width(x)).select(x << (count & (_width(x) - 1)), 0)


def right_shift(x: Value, count: Value) -> Value:
    last = _width(x) - 1
    within = to_bits(count, "u") <= last
    if x.dtype.kind == "i":
        return x >> within.select(count, last)
    return within.select(x >> (count & last), 0)


def _floor_divide_by_positive(x: Value, divisor: int) -> Value:
    """LLVM turns unsigned division by a constant into a multiplication."""
    if divisor.bit_count() == 1:
        return x >> (divisor.bit_length() - 1)
    if x.dtype.kind == "u":
        return x // divisor
    negative = x >> (_width(x) - 1)
    return (to_bits(x ^ negative, "u") // divisor).bitcast(x.dtype) ^ negative


def _floor_divide_in_hardware(x: Value, y: Value) -> Value:
    quotient = x // y
    if x.dtype.kind == "u":
        return quotient
    rest = x - quotient * y
    return ((rest != 0) & ((rest ^ y) < 0)).select(quotient - 1, quotient)


def _floor_divide_through_floats(x: Value, y: Value) -> Value:
    """No CPU divides vectors of integers, but a float quotient of small ones floors exactly."""
    if _width(x) < 64:
        real, whole = (FLOAT32, INT32) if _width(x) < 32 else (FLOAT64, x.dtype)
        quotient = floor(cast_real(x, real) / cast_real(y, real))
        opcode = "fptoui" if whole.kind == "u" else "fptosi"
        return cast_real(quotient.convert(opcode, whole), x.dtype)
    # Integers below 2**51 convert both ways by an addition to this number's fraction.
    shifter = 1.5 * 2.0**52
    shifter_bits = int(np.float64(shifter).view(np.int64))
    top, bottom = (from_bits(n + shifter_bits) - shifter for n in (x, y))
    quotient = (floor(top / bottom) + shifter).bitcast(x.dtype) - shifter_bits
    offset = 2**50 if x.dtype.kind == "i" else 0
    large = to_bits((x + offset) | (y + offset), "u") >> 51 != 0
    return patch(quotient, large, _floor_divide_in_hardware, x, y)


def floor_divide(x: Value, y: Value) -> Value:
    if y.known is not None and y.known > 0:
        return _floor_divide_by_positive(x, int(y.known))
    # Division by 0, or of the lowest integer by -1, would trap. Both results are x * y.
    trivial = (y == 0) | (y == -1) if x.dtype.kind == "i" else y == 0
    with x.function.when(trivial.any(), rarely=True):
        flag_if(y == 0, DIVIDE_BY_ZERO)
        if x.dtype.kind == "i":
            flag_if((y == -1) & (x == np.iinfo(x.dtype).min), OVERFLOW)
    quotient = _floor_divide_through_floats(x, trivial.select(1, y))
    return trivial.select(-x & y, quotient)


def remainder(x: Value, y: Value) -> Value:
    if y.known is not None and y.known > 0 and int(y.known).bit_count() == 1:
        return x & (y - 1)
    return (y == 0).select(0, x - floor_divide(x, y) * y)


def fmod(x: Value, y: Value) -> Value:
    rest = remainder(x, y)
    if x.dtype.kind == "u":
        return rest
    return ((rest != 0) & ((x ^ y) < 0)).select(rest - y, rest)


def power(x: Value, y: Value) -> Value:
    function = x.function
    starts = x.like(1), x, to_bits(y, "u")
    before, body, after = function.block, function.new_block(), function.new_block()
    function.jump(body)
    function.start_block(body)
    phis = [function.phi(start.type, (start.name, before)) for start in starts]
    result, square, left = (Value(function, s.dtype, s.lanes, p.name) for s, p in zip(starts, phis))
    result, left = (left & 1 != 0).select(result * square, result), left >> 1
    for phi, following in zip(phis, (result, square * square, left)):
        phi.add(following.name, body)
    function.branch((left != 0).any(), body, after)
    function.start_block(after)
    return result
