"""A user's scalar function, compiled by numba and called lane by lane."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from lazyarr.cpu.llvm import numba_functions, toolchain
from lazyarr.cpu.llvm.builder import Complex, Function, Value, scalar_type, vector_type
from lazyarr.cpu.math.lanes import in_pieces
from lazyarr.ir.dtypes import DType, NDArray, real_dtype

_BYTE, _STATUS = np.dtype(np.uint8), np.dtype(np.int32)
_LOOP = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)


def _part_dtype(dtype: DType) -> DType:
    """numba passes a bool as a byte, and a complex number as two reals."""
    return _BYTE if dtype.kind == "b" else real_dtype(dtype)


def _load(function: Function, dtype: DType, base: str, index: int | str) -> Value:
    address = function.emit(f"getelementptr {scalar_type(dtype)}, ptr {base}, i64 {index}")
    name = function.emit(f"load {vector_type(dtype, 1)}, ptr {address}, align 1")
    return Value(function, dtype, 1, name)


@dataclass(frozen=True)
class ScalarFunction:
    """One result of a user's function, compiled for operands of given dtypes.

    Its repr is all that generated code depends on, and so can be part of a kernel's key.
    """

    symbol: str
    dtype: DType = field(repr=False)
    operand_dtypes: tuple[DType, ...] = field(repr=False)
    jitted: Any = field(repr=False, compare=False)
    name: str = field(repr=False, compare=False)
    has_loops: ClassVar[bool] = False

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.jitted, self.operand_dtypes, self.name)

    @functools.cached_property
    def _raising(self) -> Callable[..., Any]:
        return numba_functions.callable_from_python(self.jitted)

    def _call(self, result: str, parts: Sequence[Value]) -> str:
        """Emit a call that stores to `result`, and return its status: nonzero if it raised."""
        function = parts[0].function
        arguments = [(scalar_type(part.dtype), part.lane()) for part in parts]
        exception = function.alloca("ptr")
        return function.call("i32", self.symbol, ("ptr", result), ("ptr", exception), *arguments)

    def emit(self, *operands: Value | Complex) -> tuple[Value | Complex, Value]:
        """Emit the call for every lane. Return the results, and the lanes that raised."""
        parts: list[Value] = []
        for operand in operands:
            if isinstance(operand, Complex):
                parts += operand.real, operand.imag
            else:
                parts.append(
                    operand.convert("zext", _BYTE) if operand.dtype.kind == "b" else operand
                )
        function, part_dtype = parts[0].function, _part_dtype(self.dtype)

        def one_lane(*parts: Value) -> list[Value]:
            slot = function.alloca("[2 x i64], align 16")
            function.do(f"store <2 x i64> zeroinitializer, ptr {slot}")  # a failure stores nothing
            status = Value.from_scalar(function, _STATUS, self._call(slot, parts))
            count = self.dtype.itemsize // part_dtype.itemsize
            return [status, *(_load(function, part_dtype, slot, i) for i in range(count))]

        status, real, *imag = in_pieces(one_lane, *parts, lanes=1)
        if imag:
            return Complex(real, *imag), status != 0
        return real != 0 if self.dtype.kind == "b" else real, status != 0

    def _make_loop(self, name: str, dtypes: Sequence[DType]) -> Function:
        """Map over a table of arrays, the result's first. Return how many elements were done."""
        function = Function(name, "i64", ["ptr", "i64"])
        table, size = function.arguments
        slots = (f"getelementptr ptr, ptr {table}, i64 {i}" for i in range(1 + len(dtypes)))
        output, *inputs = (function.emit(f"load ptr, ptr {function.emit(s)}") for s in slots)
        with function.repeat(size) as i:
            element = f"getelementptr [{self.dtype.itemsize} x i8], ptr {output}, i64 {i}"
            parts = [_load(function, dtype, base, i) for dtype, base in zip(dtypes, inputs)]
            status = self._call(function.emit(element), parts)
            stop, carry_on = function.new_block(), function.new_block()
            function.branch(function.emit(f"icmp ne i32 {status}, 0"), stop, carry_on)
            function.start_block(stop)
            function.do(f"ret i64 {i}")
            function.start_block(carry_on)
        function.do(f"ret i64 {size}")
        return function

    def __call__(self, *arrays: NDArray) -> NDArray:
        """Apply to NumPy arrays of one shape. The same machine code serves both back ends."""
        result = np.empty(arrays[0].shape, self.dtype)
        if not result.size:
            return result
        parts = [
            np.ascontiguousarray(part, _part_dtype(array.dtype))
            for array in arrays
            for part in ((array.real, array.imag) if array.dtype.kind == "c" else (array,))
        ]
        dtypes = [part.dtype for part in parts]
        (code,) = toolchain.load([(f"map {self!r}", lambda name: self._make_loop(name, dtypes))])
        table = np.array([array.ctypes.data for array in (result, *parts)], np.uintp)
        done = _LOOP(code.address)(table.ctypes.data, result.size)
        if done < result.size:
            self._raising(*(array.flat[done] for array in arrays))
            raise RuntimeError("a vectorized function raised, but not when called again")
        return result


def _rebuild(jitted: Any, dtypes: tuple[DType, ...], name: str) -> ScalarFunction:
    symbol, dtype = numba_functions.compile_scalar(jitted, dtypes)
    if isinstance(dtype, int):
        raise TypeError("it must return a number or a tuple of them, not nested tuples")
    return ScalarFunction(symbol, dtype, dtypes, jitted, name)


def specialize(
    function: Callable[..., Any], dtypes: tuple[DType, ...], name: str
) -> ScalarFunction | tuple[ScalarFunction, ...]:
    """Compile `function` for `dtypes`: once, or once for each item if it returns a tuple."""
    jitted = numba_functions.jit_scalar(function)
    symbol, result = numba_functions.compile_scalar(jitted, dtypes)
    if isinstance(result, int):
        return tuple(
            _rebuild(numba_functions.jit_scalar(function, i), dtypes, name) for i in range(result)
        )
    return ScalarFunction(symbol, result, dtypes, jitted, name)
