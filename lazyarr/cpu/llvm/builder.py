"""Writes LLVM IR as text, which is many times quicker than building it from objects."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Operand: TypeAlias = "Value | float"

BOOL = np.dtype(np.bool_)
_OPCODE_COLUMN = {"f": 0, "i": 1, "u": 2, "b": 2}
_RARELY = ', !prof !{!"branch_weights", i32 1, i32 4000}'


class Phi:
    """A phi node, whose incoming edges may be added after it is used."""

    def __init__(self, name: str, type: str) -> None:
        self.name, self.type = name, type
        self._edges: list[str] = []

    def add(self, value: str, block: str) -> None:
        self._edges.append(f"[{value}, %{block}]")

    def __str__(self) -> str:
        return f"{self.name} = phi {self.type} {', '.join(self._edges)}"


class Function:
    """One function under construction. Names carry their `%`; labels do not."""

    def __init__(self, name: str, result: str, parameters: Sequence[str]) -> None:
        self.name, self.result, self.parameters = name, result, tuple(parameters)
        self.arguments = tuple(f"%a{i}" for i in range(len(parameters)))
        self.block = "entry"
        self.declarations: dict[str, str] = {}
        self._allocas: list[str] = []
        self._entry: list[str | Phi] = []
        self._lines: list[str | Phi] = []
        self._known_at_entry = set(self.arguments)
        self._count = 0

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def emit(self, text: str) -> str:
        """Append an instruction, and return the name of its result."""
        name = self._fresh("%v")
        self._lines.append(f"{name} = {text}")
        if self._lines is self._entry:
            self._known_at_entry.add(name)
        return name

    def do(self, text: str) -> None:
        """Append an instruction that has no result."""
        self._lines.append(text)

    def declare(self, text: str) -> None:
        """Add a line at module level, once. External functions are told apart by name alone."""
        external = text.startswith("declare ")
        self.declarations[text[text.index("@") :].partition("(")[0] if external else text] = text

    def include(self, helper: Function) -> None:
        """Define `helper` privately in this function's module, once for each name."""
        self.declarations |= helper.declarations
        self.declarations[f"@{helper.name}"] = helper.text("internal ")

    def call(self, result: str, callee: str, *arguments: tuple[str, str]) -> str:
        """Call an intrinsic, a C function or an included helper with (type, name) pairs."""
        if f"@{callee}" not in self.declarations:
            self.declare(f"declare {result} @{callee}({', '.join(t for t, _ in arguments)})")
        text = f"call {result} @{callee}({', '.join(f'{t} {name}' for t, name in arguments)})"
        if result == "void":
            self.do(text)
            return ""
        return self.emit(text)

    @contextmanager
    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        """Repeat what is emitted inside. `condition` emits the test at the loop's head."""
        head, body, after = (self.new_block() for _ in range(3))
        self.jump(head)
        self.start_block(head)
        self.branch(condition().name, body, after)
        self.start_block(body)
        yield
        self.jump(head)
        self.start_block(after)

    def alloca(self, text: str) -> str:
        """Reserve stack space for a type, such as `[8 x double], align 64`, once per call."""
        name = self._fresh("%s")
        self._allocas.append(f"{name} = alloca {text}")
        self._known_at_entry.add(name)
        return name

    def new_block(self) -> str:
        return self._fresh("b")

    def start_block(self, label: str) -> None:
        self.block = label
        self._lines.append(f"{label}:")

    def phi(self, type: str, *edges: tuple[str, str]) -> Phi:
        """Append a phi node with the (value, block) edges known so far."""
        phi = Phi(self._fresh("%p"), type)
        for edge in edges:
            phi.add(*edge)
        self._lines.append(phi)
        return phi

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: str, then: str, otherwise: str, *, rarely: bool = False) -> None:
        self.do(f"br i1 {condition}, label %{then}, label %{otherwise}{_RARELY if rarely else ''}")

    @contextmanager
    def in_entry(self) -> Iterator[None]:
        """Put the straight code that is emitted inside at the start of the function."""
        lines, self._lines = self._lines, self._entry
        yield
        self._lines = lines

    def hoisted(self, *operands: str) -> AbstractContextManager[None]:
        """Return `in_entry()` if all the `operands` are known there, or else no context."""
        are_known = all(x[0] != "%" or x in self._known_at_entry for x in operands)
        return self.in_entry() if are_known else nullcontext()

    @contextmanager
    def when(self, condition: str, *, rarely: bool = False) -> Iterator[None]:
        """Run the body only if the `i1` named `condition` is set."""
        body, after = self.new_block(), self.new_block()
        self.branch(condition, body, after, rarely=rarely)
        self.start_block(body)
        yield
        self.jump(after)
        self.start_block(after)

    @contextmanager
    def repeat(self, count: int | str) -> Iterator[str]:
        """Run the body `count` times, at least once, yielding its i64 counter."""
        before, body, after = self.block, self.new_block(), self.new_block()
        self.jump(body)
        self.start_block(body)
        counter = self.phi("i64", ("0", before))
        yield counter.name
        following = self.emit(f"add i64 {counter.name}, 1")
        counter.add(following, self.block)
        self.branch(self.emit(f"icmp ult i64 {following}, {count}"), body, after)
        self.start_block(after)

    def text(self, linkage: str = "") -> str:
        parameters = ", ".join(map(" ".join, zip(self.parameters, self.arguments)))
        head = f"define {linkage}{self.result} @{self.name}({parameters}) nounwind {{\nentry:"
        return "\n".join([head, *self._allocas, *map(str, self._entry + self._lines), "}"])


def module_text(functions: Iterable[Function]) -> str:
    """Return the IR of a module that defines `functions`."""
    parts: dict[str, str] = {}
    definitions = {}
    for function in functions:
        parts |= function.declarations
        definitions[f"@{function.name}"] = function.text()
    return "\n".join((parts | definitions).values())


@functools.cache
def scalar_type(dtype: DType) -> str:
    """Return the LLVM type of one lane in a register, where a bool is one bit."""
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


@functools.cache
def vector_type(dtype: DType, lanes: int) -> str:
    """One lane is a plain scalar, which is all that LLVM's loop analyses understand."""
    return scalar_type(dtype) if lanes == 1 else f"<{lanes} x {scalar_type(dtype)}>"


def literal(number: float, dtype: DType) -> str:
    """Return a scalar constant's text. Floats round to the dtype and integers wrap."""
    if dtype.kind == "f":
        if dtype.itemsize == 4:
            with np.errstate(over="ignore"):
                number = float(np.float32(number))
        return "0x" + struct.pack(">d", number).hex()
    if dtype.kind == "b":
        return "true" if number else "false"
    half = 1 << (8 * dtype.itemsize - 1)
    return str((int(number) + half) % (2 * half) - half)


def constant(function: Function, dtype: DType, lanes: int, number: float) -> Value:
    """Return `number` in every lane."""
    text = literal(number, dtype)
    name = text if lanes == 1 else f"splat ({scalar_type(dtype)} {text})"
    return Value(function, dtype, lanes, name, known=number)


class Value:
    """A vector of `lanes` real numbers or bools; `known` is their value if it is a constant.

    Operators emit one machine operation each. `//`, `%` and shifts are the raw ones, meant for
    index arithmetic and bit tricks: NumPy's semantics are in `functions.apply`.
    """

    __slots__ = ("dtype", "function", "known", "lanes", "name", "type")

    def __init__(
        self, function: Function, dtype: DType, lanes: int, name: str, known: float | None = None
    ) -> None:
        self.function, self.dtype, self.lanes, self.name = function, dtype, lanes, name
        self.type = vector_type(dtype, lanes)
        self.known = known

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a Value has no truth value while code is being generated: use select")

    def like(self, other: Operand) -> Value:
        """Return `other`, as a constant of this dtype and width if it is a Python number."""
        if isinstance(other, Value):
            return other
        return constant(self.function, self.dtype, self.lanes, other)

    def derive(self, text: str, dtype: DType | None = None) -> Value:
        """Emit an instruction whose result has as many lanes, and by default the same dtype."""
        dtype = self.dtype if dtype is None else dtype
        return Value(self.function, dtype, self.lanes, self.function.emit(text))

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell this value's type."""
        element = f"f{8 * self.dtype.itemsize}" if self.dtype.kind == "f" else None
        return f"v{self.lanes}" * (self.lanes > 1) + (element or scalar_type(self.dtype))

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """Call `llvm.<name>`, whose operands and result all have this value's type."""
        callee = f"llvm.{name}.{self.suffix}"
        arguments = [(self.type, self.like(value).name) for value in (self, *others)]
        result = self.function.call(self.type, callee, *arguments)
        return Value(self.function, self.dtype, self.lanes, result)

    def convert(self, opcode: str, dtype: DType) -> Value:
        """Apply a conversion instruction such as `sext` or `fptrunc`."""
        return self.derive(f"{opcode} {self} to {vector_type(dtype, self.lanes)}", dtype)

    def bitcast(self, dtype: DType) -> Value:
        """Read the same bits as `dtype`; the lane count changes if its size differs."""
        lanes = self.lanes * self.dtype.itemsize // dtype.itemsize
        target = vector_type(dtype, lanes)
        same = target == self.type
        name = self.name if same else self.function.emit(f"bitcast {self} to {target}")
        return Value(self.function, dtype, lanes, name)

    def shuffle(self, indices: Iterable[int], other: Value | None = None) -> Value:
        """Pick lanes by index from this value followed by `other`."""
        indices = list(indices)
        if len(indices) == 1:
            source = self if other is None or indices[0] < self.lanes else other
            return Value(self.function, self.dtype, 1, source.lane(indices[0] % self.lanes))
        first = self._as_vector()
        second = f"{first.rpartition(' ')[0]} poison" if self.lanes == 1 else f"{self.type} poison"
        picks = ", ".join([f"i32 {index}" for index in indices])
        second = second if other is None else other._as_vector()
        text = f"shufflevector {first}, {second}, <{len(indices)} x i32> <{picks}>"
        return Value(self.function, self.dtype, len(indices), self.function.emit(text))

    def _as_vector(self) -> str:
        if self.lanes > 1:
            return str(self)
        vector = f"<1 x {self.type}>"
        return f"{vector} {self.function.emit(f'insertelement {vector} poison, {self}, i64 0')}"

    def splat(self, lanes: int) -> Value:
        """Repeat a one-lane value."""
        if lanes == self.lanes:
            return self
        if self.known is not None:
            return constant(self.function, self.dtype, lanes, self.known)
        vector = vector_type(self.dtype, lanes)
        first = self.function.emit(f"insertelement {vector} poison, {self}, i64 0")
        text = f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        return Value(self.function, self.dtype, lanes, self.function.emit(text))

    def lane(self, index: int | str = 0) -> str:
        """Return the name of one lane as an LLVM scalar."""
        if self.lanes == 1:
            return self.name
        return self.function.emit(f"extractelement {self}, i64 {index}")

    @staticmethod
    def from_scalar(function: Function, dtype: DType, name: str) -> Value:
        """Return the one-lane value that holds an LLVM scalar."""
        return Value(function, dtype, 1, name)

    def any(self) -> str:
        """Return the name of an `i1` that says whether any lane of this bool is set."""
        if self.lanes == 1:
            return self.name
        bits = self.function.emit(f"bitcast {self} to i{self.lanes}")
        return self.function.emit(f"icmp ne i{self.lanes} {bits}, 0")

    def count(self) -> Value:
        """Return how many lanes of this bool are set, up to 64."""
        bits = self.function.emit(f"bitcast {self} to i{self.lanes}")
        if self.lanes < 64:
            bits = self.function.emit(f"zext i{self.lanes} {bits} to i64")
        return Value(self.function, np.dtype(np.int64), 1, bits).intrinsic("ctpop")

    def select(self, then: Operand, otherwise: Operand) -> Value:
        """Choose lane by lane on this bool. At least one choice must be a Value."""
        model = then if isinstance(then, Value) else otherwise
        assert isinstance(model, Value)
        return model.derive(f"select {self}, {model.like(then)}, {model.like(otherwise)}")

    def fma(self, factor: Operand, addend: Operand) -> Value:
        """Return `self * factor + addend`, rounded once if the host has the instruction."""
        return self.intrinsic("fmuladd", factor, addend)

    def __neg__(self) -> Value:
        return self.derive(f"fneg {self}") if self.dtype.kind == "f" else self.like(0) - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        if self.dtype.kind == "f":
            return self.intrinsic("fabs")
        return (self < 0).select(-self, self) if self.dtype.kind == "i" else self

    def _binary(self, opcodes: str, left: Operand, right: Operand) -> Value:
        """Emit the float, signed or unsigned one of three opcodes."""
        opcode = opcodes.split()[_OPCODE_COLUMN[self.dtype.kind]]
        return self.derive(f"{opcode} {self.like(left)}, {self.like(right).name}")

    def _compare(self, predicates: str, other: Operand) -> Value:
        predicate = predicates.split()[_OPCODE_COLUMN[self.dtype.kind]]
        opcode = "fcmp" if self.dtype.kind == "f" else "icmp"
        return self.derive(f"{opcode} {predicate} {self}, {self.like(other).name}", BOOL)

    def __add__(self, other: Operand) -> Value:
        return self._binary("fadd add add", self, other)

    def __radd__(self, other: float) -> Value:
        return self._binary("fadd add add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return self._binary("fsub sub sub", self, other)

    def __rsub__(self, other: float) -> Value:
        return self._binary("fsub sub sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return self._binary("fmul mul mul", self, other)

    def __rmul__(self, other: float) -> Value:
        return self._binary("fmul mul mul", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return self._binary("fdiv - -", self, other)

    def __rtruediv__(self, other: float) -> Value:
        return self._binary("fdiv - -", other, self)

    def __floordiv__(self, other: Operand) -> Value:
        return self._binary("- sdiv udiv", self, other)

    def __mod__(self, other: Operand) -> Value:
        return self._binary("- srem urem", self, other)

    def __and__(self, other: Operand) -> Value:
        return self._binary("- and and", self, other)

    def __or__(self, other: Operand) -> Value:
        return self._binary("- or or", self, other)

    def __xor__(self, other: Operand) -> Value:
        return self._binary("- xor xor", self, other)

    def __lshift__(self, other: Operand) -> Value:
        return self._binary("- shl shl", self, other)

    def __rshift__(self, other: Operand) -> Value:
        return self._binary("- ashr lshr", self, other)

    def __lt__(self, other: Operand) -> Value:
        return self._compare("olt slt ult", other)

    def __le__(self, other: Operand) -> Value:
        return self._compare("ole sle ule", other)

    def __gt__(self, other: Operand) -> Value:
        return self._compare("ogt sgt ugt", other)

    def __ge__(self, other: Operand) -> Value:
        return self._compare("oge sge uge", other)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._compare("oeq eq eq", other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._compare("une ne ne", other)

    __hash__ = object.__hash__


@dataclass(frozen=True, eq=False)
class Complex:
    """A vector of complex numbers, held as separate real and imaginary vectors."""

    real: Value
    imag: Value

    @property
    def dtype(self) -> DType:
        return np.dtype(f"c{2 * self.real.dtype.itemsize}")

    @property
    def lanes(self) -> int:
        return self.real.lanes

    def splat(self, lanes: int) -> Complex:
        return Complex(self.real.splat(lanes), self.imag.splat(lanes))
