"""Runs the vector functions on NumPy arrays, without the rest of the compiler."""

import ctypes
import uuid

import numpy as np

from lazyarr.cpu.llvm import toolchain
from lazyarr.cpu.llvm.builder import Complex, Function, Value, constant, vector_type

BYTE = np.dtype(np.uint8)


def _load(function, pointer, dtype, lanes):
    if dtype.kind == "c":
        pairs = _load(function, pointer, np.finfo(dtype).dtype, 2 * lanes)
        return Complex(*(pairs.shuffle(range(start, 2 * lanes, 2)) for start in (0, 1)))
    if dtype.kind == "b":
        return _load(function, pointer, BYTE, lanes) != 0
    name = function.emit(f"load {vector_type(dtype, lanes)}, ptr {pointer}, align 1")
    return Value(function, dtype, lanes, name)


def _store(function, pointer, value):
    if isinstance(value, Complex):
        order = np.arange(2 * value.lanes).reshape(2, -1).T.flat
        value = value.real.shuffle(order, value.imag)
    elif value.dtype.kind == "b":
        value = value.convert("zext", BYTE)
    function.do(f"store {value}, ptr {pointer}, align 1")


def literal(model, number):
    """Return `number` as a known constant of the same kind as `model`."""
    if isinstance(model, Complex):
        return Complex(model.real.like(number.real), model.real.like(number.imag))
    return constant(model.function, model.dtype, model.lanes, number)


def run(emit, *arrays, lanes=4):
    """Return the arrays that `emit`, which gives a list of vectors, makes of `arrays`."""
    size = len(arrays[0])
    steps = -(-size // lanes)
    inputs = [np.resize(array, steps * lanes) for array in arrays]
    outputs = []

    def make(symbol):
        function = Function(symbol, "void", ["ptr", "i64"])
        table, count = function.arguments

        def address(slot, dtype):
            entry = function.emit(f"getelementptr ptr, ptr {table}, i64 {slot}")
            base = function.emit(f"load ptr, ptr {entry}")
            step = f"[{lanes * dtype.itemsize} x i8]"
            return function.emit(f"getelementptr {step}, ptr {base}, i64 {counter}")

        with function.repeat(count) as counter:
            operands = [
                _load(function, address(slot, array.dtype), array.dtype, lanes)
                for slot, array in enumerate(inputs)
            ]
            for slot, result in enumerate(emit(*operands), len(inputs)):
                outputs.append(np.empty(steps * lanes, result.dtype))
                _store(function, address(slot, result.dtype), result)
        function.do("ret void")
        return function

    (code,) = toolchain.load([(uuid.uuid4().hex, make)])
    table = np.array([array.ctypes.data for array in inputs + outputs], np.uintp)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(code.address)(table.ctypes.data, steps)
    return [output[:size] for output in outputs]


def assert_same_bits(actual, expected, *inputs, name=""):
    """Compare exactly, zeros' signs included, and name the inputs that differ."""
    assert actual.dtype == expected.dtype, name
    wrong = np.zeros(len(actual), bool)
    for a, e in ((actual.real, expected.real), (actual.imag, expected.imag)):
        wrong |= ~((a == e) & (np.signbit(a) == np.signbit(e)) | (a != a) & (e != e))
    rows = list(zip(*(array[wrong][:6].tolist() for array in (*inputs, actual, expected))))
    assert not wrong.any(), f"{name}: {wrong.sum()} wrong; (inputs, actual, expected) = {rows}"
