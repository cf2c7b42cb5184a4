"""Python's `random` module. Its methods are inlined, down to two that step its Mersenne twister."""

from __future__ import annotations

import ctypes
import functools
import random
import struct
import threading
from collections.abc import Callable
from typing import Any

from lazyarr.api.arrays import operands
from lazyarr.capture import context
from lazyarr.capture.context import python_number, refuse
from lazyarr.capture.library.draws.loans import TWISTER_WORDS, Loan
from lazyarr.capture.library.draws.stream import Borrowed
from lazyarr.capture.values import numbers
from lazyarr.capture.values.callables import BuiltinMethod
from lazyarr.capture.values.instance import OutsideObject
from lazyarr.capture.values.protocol import Arguments, Keywords
from lazyarr.cpu.llvm import toolchain
from lazyarr.cpu.llvm.builder import Function
from lazyarr.ir.dtypes import FLOAT64, INT64
from lazyarr.ops.effects import FOREIGN, CFunction

_STATE = struct.Struct(f"i{TWISTER_WORDS}I")
"""What a `Random` holds: a position, and the words."""
_lock = threading.Lock()

_NEXT_WORD = """
define internal i64 @next_word(i64 %address) {
entry:
  %position.at = inttoptr i64 %address to ptr
  %words = getelementptr i32, ptr %position.at, i32 1
  %position = load i32, ptr %position.at
  %has_more = icmp ult i32 %position, 624
  br i1 %has_more, label %take, label %twist
twist:
  %i = phi i32 [0, %entry], [%following, %twist]
  %following = add i32 %i, 1
  %next = urem i32 %following, 624
  %beyond = add i32 %i, 397
  %far = urem i32 %beyond, 624
  %own.at = getelementptr i32, ptr %words, i32 %i
  %next.at = getelementptr i32, ptr %words, i32 %next
  %far.at = getelementptr i32, ptr %words, i32 %far
  %own.word = load i32, ptr %own.at
  %next.word = load i32, ptr %next.at
  %far.word = load i32, ptr %far.at
  %upper = and i32 %own.word, u0x80000000
  %lower = and i32 %next.word, u0x7fffffff
  %joined = or i32 %upper, %lower
  %half = lshr i32 %joined, 1
  %is_odd = trunc i32 %joined to i1
  %matrix = select i1 %is_odd, i32 u0x9908b0df, i32 0
  %mixed = xor i32 %half, %matrix
  %new = xor i32 %far.word, %mixed
  store i32 %new, ptr %own.at
  %goes_on = icmp ult i32 %following, 624
  br i1 %goes_on, label %twist, label %take
take:
  %at = phi i32 [%position, %entry], [0, %twist]
  %after = add i32 %at, 1
  store i32 %after, ptr %position.at
  %word.at = getelementptr i32, ptr %words, i32 %at
  %a = load i32, ptr %word.at
  %a.shifted = lshr i32 %a, 11
  %b = xor i32 %a, %a.shifted
  %b.shifted = shl i32 %b, 7
  %b.masked = and i32 %b.shifted, u0x9d2c5680
  %c = xor i32 %b, %b.masked
  %c.shifted = shl i32 %c, 15
  %c.masked = and i32 %c.shifted, u0xefc60000
  %d = xor i32 %c, %c.masked
  %d.shifted = lshr i32 %d, 18
  %tempered = xor i32 %d, %d.shifted
  %wide = zext i32 %tempered to i64
  ret i64 %wide
}
"""


def _top_bits(f: Function, dropped: object) -> str:
    return f.emit(f"lshr i64 {f.emit(f'call i64 @next_word(i64 {f.arguments[0]})')}, {dropped}")


def _fraction(f: Function) -> str:
    high = f.emit(f"shl i64 {_top_bits(f, 5)}, 26")
    whole = f.emit(f"sitofp i64 {f.emit(f'or i64 {high}, {_top_bits(f, 6)}')} to double")
    return f"double {f.emit(f'fdiv double {whole}, {float(2**53)}')}"


def _bits(f: Function) -> str:
    return f"i64 {_top_bits(f, f.emit(f'sub i64 32, {f.arguments[1]}'))}"


_NATIVE: dict[str, tuple[str, int, Callable[[Function], str]]] = {
    "random": ("double", 0, _fraction),
    "getrandbits": ("i64", 1, _bits),
}


@functools.cache
def _compiled(name: str) -> tuple[CFunction, toolchain.Code]:
    result, count, body = _NATIVE[name]

    def make(symbol: str) -> Function:
        function = Function(symbol, result, ["i64"] * (1 + count))
        function.declare(_NEXT_WORD)
        function.do(f"ret {body(function)}")
        return function

    code = toolchain.load([(f"Python's {name}", make)])[0]
    return CFunction(f"python_{name}", code.address, INT64 if count else FLOAT64), code


@functools.cache
def _state_offset() -> int:
    probe = random.Random(0)
    *words, position = probe.getstate()[1]
    memory = ctypes.string_at(id(probe), random.Random.__basicsize__)
    return memory.index(_STATE.pack(position, *words))


class _PythonLoan(Loan):
    spare = 0
    lock = _lock

    def __init__(self, generator: random.Random) -> None:
        self.generator, self.handle = generator, id(self)
        self.address = id(generator) + _state_offset()

    @property
    def state(self) -> int:
        return self.address + 4

    @property
    def position(self) -> int:
        return self.address

    @property
    def marked_words(self) -> dict[str, int]:
        return {"state": 1, "position": 1}

    def snapshot(self) -> bytes:
        return ctypes.string_at(self.address, _STATE.size)

    def restore(self, snapshot: bytes) -> None:
        ctypes.memmove(self.address, snapshot, len(snapshot))

    def twist(self) -> None:
        self.generator.getrandbits(32 * TWISTER_WORDS)


class PythonRandom(OutsideObject, Borrowed):
    loan = _PythonLoan

    def attribute(self, name: str) -> Any:
        is_native = name in _NATIVE and self.inherits(name)
        return BuiltinMethod(self, name) if is_native else super().attribute(name)

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        if name not in _NATIVE or kwargs or len(args) != _NATIVE[name][1]:
            refuse(f"`{name}` of a random generator runs only in Python")
        counts = [numbers.as_index(x) for x in args]
        if any(type(count) is int and not 0 < count <= 32 for count in counts):
            refuse("it draws no bits, or more than 32 at once")
        for count in counts:
            numbers.check((count > 0) & (count <= 32))
        nodes = self.input("address"), *(operands.as_node(count, INT64) for count in counts)
        token, value = FOREIGN.results(
            context.token(), *nodes, function=_compiled(name)[0], shape=()
        )
        context.set_token(token)
        return python_number(value)
