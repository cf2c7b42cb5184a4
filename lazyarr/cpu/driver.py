"""Loads `driver.ll`, the native code that runs kernels, as two Python functions."""

import ctypes
import functools
import os
import re
from collections.abc import Callable
from importlib import resources
from typing import NamedTuple

import numpy as np

from lazyarr.cpu.llvm import toolchain
from lazyarr.cpu.llvm.builder import Function

_METH_FASTCALL = 0x80


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class Driver(NamedTuple):
    run: Callable[..., int]
    """A built-in function, since calling through ctypes would take microseconds."""
    work: Callable[[int, int, int], int]


@functools.cache
def _source(file: str) -> str:
    text = resources.files(__package__).joinpath(file).read_text()
    text = re.sub(r"(?m)^;.*$", "", text)
    text = re.sub(r"(%\w+) = word\((.*)\)", r"\1.at = at(\2)\n\1 = load i64, ptr \1.at", text)
    text = re.sub(r"= at\((.*), (.*)\)", r"= getelementptr i64, ptr \1, i64 \2", text)
    text = text.replace("@yield", "@SwitchToThread" if os.name == "nt" else "@sched_yield")
    return text.replace("pause()", "call void @llvm.x86.sse2.pause()" * toolchain.host().x86)


def _entry(
    file: str, target: str, result: str, parameters: list[str], extra: list[str], name: str
) -> Function:
    """Return a function called `name` that passes its arguments, and `extra` ones, to `target`."""
    function = Function(name, result, parameters)
    function.declare(_source(file))
    arguments = [*map(" ".join, zip(parameters, function.arguments)), *extra]
    value = function.emit(f"call {result} @{target}({', '.join(arguments)})")
    function.do(f"ret {result} {value}")
    return function


@functools.cache
def driver() -> Driver:
    header = f"i64 {object.__basicsize__}"  # an ndarray's data pointer follows the object header
    entry = functools.partial(_entry, "driver.ll", "enter", "ptr", ["ptr", "ptr", "i64"], [header])
    worker = functools.partial(_entry, "driver.ll", "work", "i64", ["ptr", "i64", "i64"], [])
    enter, work = codes = toolchain.load([(f"enter {header}", entry), ("work", worker)])
    method = _MethodDef(b"run_kernels", enter.address, _METH_FASTCALL, None)
    signature = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    run = signature(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.byref(method), np.ndarray, None)
    # A built-in function reads its definition for as long as it lives, which may be past our end.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((method, codes)))
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    return Driver(run, prototype(work.address))


@functools.cache
def repeater() -> toolchain.Code:
    parameters = ["ptr", "ptr", "i64", "ptr", "ptr"]
    make = functools.partial(_entry, "repeat.ll", "repeat", "i64", parameters, [])
    return toolchain.load([("repeat", make)])[0]
