"""Puts object code into executable memory. Call everything here through `shielded`.

LLVM ends the process at a symbol that it cannot find, so each is found and bound beforehand.
"""

import ctypes
import functools
import struct
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from lazyarr.cpu.llvm import codegen

_ELF_SYMBOL_TABLE, _MACH_O_SYMBOL_TABLE = 2, 2
_MADE_BY_THE_LOADER = {"", "_GLOBAL_OFFSET_TABLE_"}

_bound: set[str] = set()
_engines: dict[weakref.ref["Image"], Any] = {}
"""Each image's engine, until a later `link` finds the image gone.

No destructor does that: it could be interrupted, or run at exit under a daemon thread's feet.
"""


class Image:
    """One object file in executable memory. An engine frees its code only as a whole."""

    def __init__(self, engine: Any) -> None:
        self.engine = engine
        _engines[weakref.ref(self)] = engine


def _undefined_in_elf(code: bytes) -> Iterator[int]:
    start, size, count = struct.unpack_from("<40xQ10xHH", code)
    sections = [struct.unpack_from("<4xI16xQQI", code, start + i * size) for i in range(count)]
    for kind, offset, length, link in sections:
        if kind == _ELF_SYMBOL_TABLE:
            symbols = struct.iter_unpack("<I2xH16x", code[offset : offset + length])
            yield from (sections[link][1] + name for name, section in symbols if not section)


def _undefined_in_mach_o(code: bytes) -> Iterator[int]:
    at = 32
    for _ in range(struct.unpack_from("<16xI", code)[0]):
        kind, size = struct.unpack_from("<II", code, at)
        if kind == _MACH_O_SYMBOL_TABLE:
            offset, count, names = struct.unpack_from("<8xIII", code, at)
            symbols = struct.iter_unpack("<IxB10x", code[offset : offset + 16 * count])
            # C's names begin with an underscore here, which LLVM leaves out when it looks them up.
            yield from (names + name + 1 for name, section in symbols if not section)
        at += size


def outside_symbols(code: bytes) -> set[str]:
    """Return the names that an object file uses and does not define.

    The IR does not tell, since LLVM adds calls of its own, as to `memcpy` or `__chkstk`.
    """
    starts = _undefined_in_elf(code) if code.startswith(b"\x7fELF") else _undefined_in_mach_o(code)
    return {code[at : code.index(0, at)].decode() for at in starts} - _MADE_BY_THE_LOADER


@functools.cache
def _libraries() -> list[ctypes.CDLL]:
    """Return the libraries that generated code may call: Python, and the system's C library."""
    if sys.platform == "win32":
        return [ctypes.pythonapi, *map(ctypes.CDLL, ("ucrtbase", "kernel32", "ntdll"))]
    return [ctypes.pythonapi]  # the whole process


def bind(name: str, address: int) -> None:
    codegen.binding().add_symbol(name, address)
    _bound.add(name)


def _find(name: str) -> int:
    for library in _libraries():
        if address := ctypes.cast(getattr(library, name, None), ctypes.c_void_p).value:  # type: ignore[arg-type]
            return address
    raise RuntimeError(
        f"compiled code calls {name!r}, which this system's C library lacks. "
        "Set LAZYARR_BACKEND=numpy to run without compiling."
    )


def link(code: bytes) -> Image:
    llvm, generator = codegen.binding(), codegen.native()
    for unused in [image for image in _engines if image() is None]:
        _engines.pop(unused).close()
    for name in outside_symbols(code) - _bound:
        bind(name, _find(name))
    machine = llvm.Target.from_triple(generator.triple).create_target_machine(jit=True)
    contiguous = True if generator.compact else None
    # An engine needs a module to start from; left in, that would be compiled too.
    with llvm.create_context() as context, llvm.parse_assembly("", context) as placeholder:
        engine = llvm.create_mcjit_compiler(placeholder, machine, use_lmm=contiguous)
        engine.remove_module(placeholder)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return Image(engine)
