"""Loads `driver.ll`, the native code that runs kernels, as two Python functions."""

import ctypes
import functools
import re
import time
from collections.abc import Callable, Sequence
from importlib import resources
from typing import NamedTuple

import numpy as np

from lazyarr.cpu.flags import masks, note_flags
from lazyarr.cpu.host import host
from lazyarr.cpu.llvm import toolchain
from lazyarr.cpu.llvm.builder import Function
from lazyarr.cpu.llvm.codegen import Effort
from lazyarr.ir.equality import exact_equality

_METH_FASTCALL = 0x80
_RELEASES_THE_GIL, _IS_ROUTINE, _IS_STOPPABLE = 1, 2, 4
RUN_SEGMENT, CALL_PYTHON, ROUTINE_HEADER_WORDS = 2, 3, 4
"""Positions in a routine's table."""


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@exact_equality
class Driver(NamedTuple):
    run: Callable[..., int]
    """A built-in function, since calling through ctypes would take microseconds."""
    work: Callable[[int, int, int], int]
    attach_pool: Callable[[int, int], int]
    """See `allocator.ll`, which is compiled along with the driver."""
    run_segment: int
    call_python: int
    """These two are addresses, for routines to call."""


@functools.cache
def _source() -> str:
    folder = resources.files(__package__)
    text = "".join(folder.joinpath(name).read_text() for name in ("driver.ll", "allocator.ll"))
    text = re.sub(r"(?m)^;.*$", "", text)
    text = re.sub(r"(%\w+) = word\((.*)\)", r"\1.at = at(\2)\n\1 = load i64, ptr \1.at", text)
    text = re.sub(r"= at\((.*), (.*)\)", r"= getelementptr i64, ptr \1, i64 \2", text)
    text = text.replace("@yield", "@SwitchToThread" if host().windows else "@sched_yield")
    for name, function in (("read_clock", "clock_gettime"), ("sleep", "usleep")):
        text = text.replace(f"  {name}(", ";" if host().windows else f"  call i32 @{function}(")
    text = text.replace("WALL_CLOCK", str(getattr(time, "CLOCK_MONOTONIC", 0)))
    text = text.replace("THREAD_CLOCK", str(getattr(time, "CLOCK_THREAD_CPUTIME_ID", 0)))
    text = text.replace("FLAGS", str(sum(masks())))
    for name, mask in zip(("BY_ZERO", "OVERFLOW", "UNDERFLOW", "INVALID"), masks()):
        text = text.replace(name, str(mask))
    return text.replace("pause()", "call void @llvm.x86.sse2.pause()" * host().x86)


def _entry(
    target: str, result: str, parameters: list[str], extra: list[str], name: str
) -> Function:
    """Return a function called `name` that passes its arguments, and `extra` ones, to `target`."""
    function = Function(name, result, parameters)
    function.declare(_source())
    arguments = [*map(" ".join, zip(parameters, function.arguments)), *extra]
    value = function.emit(f"call {result} @{target}({', '.join(arguments)})")
    function.do(f"ret {result} {value}")
    return function


@functools.cache
def driver() -> Driver:
    header = f"i64 {object.__basicsize__}"  # an ndarray's data pointer follows the object header
    entry = functools.partial(_entry, "enter", "ptr", ["ptr", "ptr", "i64"], [header])
    worker = functools.partial(_entry, "work", "i64", ["ptr", "i64", "i64"], [])
    requests: list[tuple[str, toolchain.Make]] = [(f"enter {header}", entry), ("work", worker)]
    for name, arity in (("run_segment", 3), ("call_python", 2), ("attach_pool", 2)):
        requests.append((name, functools.partial(_entry, name, "i64", ["ptr"] * arity, [])))
    enter, work, run_segment, call_python, attach = codes = toolchain.load(requests, Effort.LEAST)
    method = _MethodDef(b"run_kernels", enter.address, _METH_FASTCALL, None)
    signature = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    closure = np.array([id(np.ndarray), id(note_flags)], np.uintp)
    run = signature(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.byref(method), closure, None)
    # A built-in function reads its definition for as long as it lives, which may be past our end.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((method, codes, note_flags)))
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    attach_pool = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)(attach.address)
    return Driver(
        run, prototype(work.address), attach_pool, run_segment.address, call_python.address
    )


def routine_header(function: int, *, keeps_the_gil: bool) -> list[int]:
    mode = _IS_ROUTINE + (0 if keeps_the_gil else _RELEASES_THE_GIL)
    return [mode, function, driver().run_segment, driver().call_python]


def shared_steps_tables(
    table_of: Callable[[Sequence[tuple[str, str]]], str],
    function: str,
    steps: str,
    per_chunk: str,
    chunks: str,
    partial_bytes: int,
) -> str:
    """Emit a segment that calls `function` on chunks of a loop's steps, and return its address.

    It is a kernel with a row for each step. Its pointers are base 1, the row, and the chunk's
    `partial_bytes` of base 2.
    """
    kernel = [("i64", x) for x in (steps, per_chunk, chunks, chunks, "1", "3", "1")]
    kernel.append(("ptr", f"@{function}"))
    pointers = (1, 0, 0, 0, 0, 0), (0, 0, 0, 1, 0, 0), (2, 0, 0, 0, partial_bytes, 0)
    kernel += [("i64", str(word)) for words in ((3, 0, 0), *pointers) for word in words]
    start = [("i64", str(_IS_STOPPABLE)), ("i64", "1"), ("ptr", table_of(kernel))]
    return table_of([*start, ("i64", "0"), ("i64", chunks)])
