"""The journal: the old bytes of what a run has overwritten since its last commit.

Kernels and routines append to it just before a store, so undoing touches no other element. It is
a list of blocks, newest first. Each call of a function fills blocks of its own, so threads share
none. A block starts with the address of the one before it and of its newest entry, and fills from
its end. An entry is an address, a length and those bytes.
"""

import ctypes
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from lazyarr.cpu.llvm import toolchain
from lazyarr.cpu.llvm.builder import Function, Value, constant
from lazyarr.cpu.llvm.codegen import Effort
from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ir.equality import exact_equality

COMMIT, IS_RUNNING, NEWEST, BLOCKS, GROW, SPARES, LAST_PAUSE, PACE, SLACK, CONTROL_WORDS = range(10)
"""The words of a run's control block. Work is only estimated, so each pause sets `PACE`, to how
often batches are doubled (or -1 to halve them), and `SLACK`, to the same for the work until the
next pause."""
START, LOST = 0, -1
"""What `COMMIT` holds before the first commit, and while the last one cannot be restored."""

BLOCK_BYTES = 16 << 10
_PREVIOUS, _CURSOR, _HEADER_BYTES = 0, 1, 16
_LOCK, _FIRST, _COUNT, _SINK = range(4)
"""The words of the spare blocks' list. The sink is a block for when memory has run out."""
_MAX_SPARES = 4096


class Words:
    """64-bit words at an address, in generated code. `tag` is any metadata for the accesses."""

    def __init__(self, function: Function, address: str, tag: str = "") -> None:
        self.function, self.address, self._tag = function, address, tag

    def at(self, word: int) -> str:
        return self.function.emit(f"getelementptr i64, ptr {self.address}, i64 {word}")

    def __getitem__(self, word: int) -> Value:
        text = f"load i64, ptr {self.at(word)}, align 1{self._tag}"
        return Value(self.function, INT64, 1, self.function.emit(text))

    def __setitem__(self, word: int, value: Value | int) -> None:
        name = value if isinstance(value, int) else value.name
        self.function.do(f"store i64 {name}, ptr {self.at(word)}, align 1{self._tag}")

    def atomically(self, action: str, word: int, value: Value | int) -> Value:
        name = value if isinstance(value, int) else value.name
        text = f"atomicrmw {action} ptr {self.at(word)}, i64 {name} seq_cst"
        return Value(self.function, INT64, 1, self.function.emit(text))


def _pointer(address: Value) -> str:
    return address.function.emit(f"inttoptr {address} to ptr")


def _words(address: Value, tag: str = "") -> Words:
    return Words(address.function, _pointer(address), tag)


def as_integer(function: Function, pointer: str) -> Value:
    return Value(function, INT64, 1, function.emit(f"ptrtoint ptr {pointer} to i64"))


def _copy(target: Value, source: Value, nbytes: Value) -> None:
    arguments = ("ptr", _pointer(target)), ("ptr", _pointer(source)), ("i64", nbytes.name)
    target.function.call("void", "llvm.memcpy.p0.p0.i64", *arguments, ("i1", "false"))


def _variables(function: Function, *values: Value | int) -> Words:
    variables = Words(function, function.alloca(f"[{len(values)} x i64]"))
    for position, value in enumerate(values):
        variables[position] = value
    return variables


@contextmanager
def _unless_taken(spares: Words) -> Iterator[None]:
    """Nobody waits for the lock, whose holder may be lost in a fork."""
    with spares.function.when((spares.atomically("xchg", _LOCK, 1) == 0).name):
        yield
        spares.atomically("xchg", _LOCK, 0)


def _new_block(control: Words, tag: str = "") -> Value:
    function = control.function
    call = f"call i64 {_pointer(control[GROW])}(ptr {control.address})"
    return Value(function, INT64, 1, function.emit(call + tag))


def _grow(name: str) -> Function:
    """Takes the control block, and returns an empty block that is now the journal's newest."""
    function = Function(name, "i64", ["ptr"])
    control, found = Words(function, function.arguments[0]), _variables(function, 0)
    spares = _words(control[SPARES])
    with _unless_taken(spares), function.when((spares[_FIRST] != 0).name):
        found[0] = spares[_FIRST]
        spares[_FIRST], spares[_COUNT] = _words(found[0])[_PREVIOUS], spares[_COUNT] - 1
    with function.when((found[0] == 0).name):
        found[0] = as_integer(function, function.call("ptr", "malloc", ("i64", str(BLOCK_BYTES))))
    with function.when((found[0] != 0).name):
        _words(found[0])[_PREVIOUS] = control.atomically("xchg", NEWEST, found[0])
        control.atomically("add", BLOCKS, 1)
    with function.when((found[0] == 0).name):
        control[COMMIT], found[0] = LOST, as_integer(function, spares.at(_SINK))
    _words(found[0])[_CURSOR] = found[0] + BLOCK_BYTES
    function.do(f"ret {found[0]}")
    return function


def _save(name: str) -> Function:
    """Takes the control block, an address and a length, and appends all those bytes."""
    function = Function(name, "void", ["ptr", "i64", "i64"])
    control = Words(function, function.arguments[0])
    rest = _variables(function, *(Value(function, INT64, 1, x) for x in function.arguments[1:]))
    with function.repeat_while(lambda: rest[1] > 0):
        block, nbytes = _new_block(control), rest[1].intrinsic("smin", BLOCK_BYTES - 32)
        _words(block)[_CURSOR] = start = block + (BLOCK_BYTES - 16) - ((nbytes + 7) & -8)
        _words(start)[0], _words(start)[1] = rest[0], nbytes
        _copy(start + 16, rest[0], nbytes)
        rest[0], rest[1] = rest[0] + nbytes, rest[1] - nbytes
    function.do("ret void")
    return function


def _close(name: str) -> Function:
    """Takes the control block, and whether to put the old bytes back. Empties the journal."""
    function = Function(name, "void", ["ptr", "i64"])
    control, undoes = Words(function, function.arguments[0]), function.arguments[1]
    spares = _words(control[SPARES])
    with function.repeat_while(lambda: control[NEWEST] != 0):
        block = control[NEWEST]
        header = _words(block)
        with (
            function.when(function.emit(f"icmp ne i64 {undoes}, 0")),
            function.repeat_while(lambda: header[_CURSOR] < block + BLOCK_BYTES),
        ):
            start = header[_CURSOR]
            _copy(_words(start)[0], start + 16, nbytes := _words(start)[1])
            header[_CURSOR] = start + 16 + ((nbytes + 7) & -8)
        control[NEWEST], unwanted = header[_PREVIOUS], _variables(function, block)
        with _unless_taken(spares), function.when((spares[_COUNT] < _MAX_SPARES).name):
            header[_PREVIOUS], unwanted[0] = spares[_FIRST], 0
            spares[_FIRST], spares[_COUNT] = block, spares[_COUNT] + 1
        function.call("void", "free", ("ptr", _pointer(unwanted[0])))
    control[BLOCKS] = 0
    function.do("ret void")
    return function


@exact_equality
class Helpers(NamedTuple):
    grow: toolchain.Code
    save: toolchain.Code
    close: toolchain.Code
    spares: NDArray


_SPARE_BLOCKS = np.zeros(_SINK + BLOCK_BYTES // 8, np.int64)
"""Its address is kept. Threads that race through a cache would each make one, and free the rest."""


@functools.cache
def helpers() -> Helpers:
    makers = {"grow": _grow, "save": _save, "close": _close}
    requests: list[tuple[str, toolchain.Make]] = [(f"journal {k}", f) for k, f in makers.items()]
    grow, save, close = toolchain.load(requests, Effort.LEAST)
    return Helpers(grow, save, close, _SPARE_BLOCKS)


class Journal:
    """The journal of a run that Python leads from step to step."""

    def __init__(self) -> None:
        self.control: NDArray = _empty_control().copy()

    def save(self, array: NDArray) -> None:
        start, end = np.lib.array_utils.byte_bounds(array)
        _SAVE(helpers().save.address)(self.control.ctypes.data, start, end - start)

    def close(self, *, undo: bool) -> None:
        if self.control[NEWEST]:
            _CLOSE(helpers().close.address)(self.control.ctypes.data, undo)


_SAVE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_CLOSE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


@functools.cache
def _empty_control() -> NDArray:
    control = np.zeros(CONTROL_WORDS, np.int64)
    control[GROW], control[SPARES] = helpers().grow.address, helpers().spares.ctypes.data
    return control


class JournalWriter:
    """Emits one function's appends. `tag` keeps them from aliasing its arrays."""

    def __init__(self, control: Words, tag: str = "") -> None:
        self._control, self._tag = control, tag
        self._function = function = control.function
        with function.in_entry():
            self._full = as_integer(function, _variables(function, 0, 0).address)
            self._own = _variables(function, self._full)
            """The block that it is filling."""

    def append(self, pointer: str, nbytes: int, array_tag: str = "") -> None:
        """Save the few bytes at `pointer`, which are about to be overwritten."""
        function, tag, size = self._function, self._tag, 16 + -(-nbytes // 8) * 8
        block = self._own[0]
        is_full = _words(block, tag)[_CURSOR] - size < block + _HEADER_BYTES
        with function.when(is_full.name, rarely=True):
            self._own[0] = _new_block(self._control, tag)
        header = _words(self._own[0], tag)
        header[_CURSOR] = start = header[_CURSOR] - size
        entry = _words(start, tag)
        entry[0], entry[1] = as_integer(function, pointer), nbytes
        bits = f"i{8 * nbytes}" if nbytes <= 8 else f"<{nbytes} x i8>"
        old = function.emit(f"load {bits}, ptr {pointer}, align 1{array_tag}")
        function.do(f"store {bits} {old}, ptr {entry.at(2)}, align 1{tag}")

    def end_block(self) -> None:
        """Keep later entries after those that another function is about to append."""
        self._own[0] = self._full

    def clear(self, close: Callable[[], None]) -> None:
        """Drop all entries. If they are all in its own block, it keeps that and calls nothing."""
        function, block = self._function, self._own[0]
        has_block = block != self._full
        with function.when(has_block.name):
            _words(block, self._tag)[_CURSOR] = block + BLOCK_BYTES
        own = has_block.select(constant(function, INT64, 1, 1), 0)
        with function.when((self._control[BLOCKS] != own).name, rarely=True):
            close()
