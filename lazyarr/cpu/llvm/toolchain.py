"""Turns IR into machine code with numba's code generator. Only this file touches numba.

numba is imported at the first use, because that takes longer than most programs' arithmetic.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from lazyarr.cpu.llvm import disk_cache
from lazyarr.cpu.llvm.builder import DType, Function, module_text

Make: TypeAlias = Callable[[str], Function | Sequence[Function]]

MEMORY_ENTRIES = 512
# Functions compiled together share LLVM's fixed costs, but each one's disk entry holds them all.
_FUNCTIONS_PER_MODULE = 8
# The loader reserves whole pages for an image's sections but forgets the table of addresses that
# calls go through, and then aborts. One writable byte reserves a page, which has room for it.
_WRITABLE_PAGE = "@lazyarr_writable = global i8 1\n"


@dataclass(frozen=True)
class Host:
    """What the CPU that numba compiles for can do."""

    vector_bytes: int
    registers: int
    fma: bool
    x86: bool


@dataclass
class Statistics:
    """How many functions this process has compiled, and how many it has loaded from disk."""

    compiled: int = 0
    loaded: int = 0


class _Image:
    """One object file in executable memory.

    An engine frees its code only as a whole, so each image has its own. It is closed by a later
    `load`, under the lock, and so never at exit, when daemon threads may still be running it.
    """

    def __init__(self, engine: Any) -> None:
        self.engine = engine
        weakref.finalize(self, _unused_engines.append, engine).atexit = False


@dataclass(frozen=True, eq=False)
class Code:
    """A function's address, which is valid for as long as this object is held."""

    address: int
    image: _Image


statistics = Statistics()
_lock = threading.RLock()
_recent: OrderedDict[str, Code] = OrderedDict()
_unused_engines: list[Any] = []
_scalar_symbols: dict[int, str] = {}


class _Toolchain:
    """numba's code generator, set up for small functions that need no optimisation passes."""

    def __init__(self) -> None:
        import llvmlite.binding as llvm
        import numba
        from numba.core.codegen import JITCPUCodegen
        from numba.core.compiler_lock import global_compiler_lock

        self.llvm, self.lock = llvm, global_compiler_lock
        self.triple = llvm.get_process_triple()
        # Where the loader can keep an image in one piece and reach other code through stubs,
        # constants are addressed relative to the code, which saves an instruction on each.
        self.compact = compact = self.triple.startswith("x86_64") and "linux" in self.triple

        class Codegen(JITCPUCodegen):  # type: ignore[misc]
            def _customize_tm_options(self, options: dict[str, Any]) -> None:
                super()._customize_tm_options(options)
                options["opt"] = 2
                if compact:
                    options.update(reloc="pic", codemodel="small")

        with self.lock:
            self.codegen = Codegen("lazyarr")
        self.target = llvm.Target.from_triple(self.triple)
        versions = numba.__version__, llvm.llvm_version_info
        self.origin = repr((self.codegen.magic_tuple(), versions, disk_cache.source_digest()))

    @contextmanager
    def _parsed(self, text: str) -> Iterator[Any]:
        # A context keeps every constant and type that it has seen, so each module gets its own.
        llvm = self.llvm
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = self.triple, self.codegen._data_layout
            module.verify()
            yield module

    @contextmanager
    def _in_written_order(self) -> Iterator[None]:
        """Turn off LLVM's instruction schedulers, which numba's own functions get back.

        To save registers they undo the interleaving of a wide vector's parts, and the CPU then
        waits on one long chain at a time. They also take a quarter of the compile time.
        """
        try:
            self.llvm.set_option("lazyarr", "-enable-misched=false")
            self.llvm.set_option("lazyarr", "-disable-post-ra=true")
            yield
        finally:
            self.llvm.set_option("lazyarr", "-enable-misched=true")
            self.llvm.set_option("lazyarr", "-disable-post-ra=false")

    def compile(self, text: str) -> bytes:
        with self._parsed(_WRITABLE_PAGE + text) as module, self._in_written_order():
            return bytes(self.codegen._tm.emit_object(module))

    def assembly(self, text: str) -> str:
        with self._parsed(text) as module:
            return str(self.codegen._tm.emit_assembly(module))

    def link(self, code: bytes) -> _Image:
        llvm = self.llvm
        machine = self.target.create_target_machine(jit=True)
        contiguous = True if self.compact else None
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=contiguous)
        # The engine needs a module to start from; left in, that would be compiled too.
        (placeholder,) = engine._modules
        engine.remove_module(placeholder)
        placeholder.close()
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return _Image(engine)


_toolchain = functools.cache(_Toolchain)


@contextmanager
def _locked() -> Iterator[_Toolchain]:
    with _lock, _toolchain().lock:
        yield _toolchain()


def _before_fork() -> None:
    """Wait for any import or compilation under way, which the child could never finish."""
    _lock.acquire()
    if _toolchain.cache_info().currsize:
        _toolchain().lock.acquire()


def _after_fork() -> None:
    if _toolchain.cache_info().currsize:
        _toolchain().lock.release()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )

_PROBE = """define void @probe(ptr %p) {
%x = load <16 x float>, ptr %p
%y = call <16 x float> @llvm.fmuladd.v16f32(<16 x float> %x, <16 x float> %x, <16 x float> %x)
store <16 x float> %y, ptr %p
ret void
}
declare <16 x float> @llvm.fmuladd.v16f32(<16 x float>, <16 x float>, <16 x float>)"""


@functools.cache
def host() -> Host:
    """Describe the target, which `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` may have changed."""
    with _locked() as toolchain:
        triple, _, features = toolchain.codegen.magic_tuple()
        if not triple.startswith("x86_64"):
            return Host(vector_bytes=16, registers=32, fma=True, x86=False)
        flags = {flag[1:]: flag[0] == "+" for flag in features.split(",") if flag}
        if flags.keys() >= {"avx512f", "avx", "fma"}:
            avx512, avx, fma = flags["avx512f"], flags["avx"], flags["fma"]
        else:  # the rest follows from the CPU's name, in a table that only LLVM can read
            assembly = toolchain.assembly(_PROBE)
            avx512, avx, fma = "zmm" in assembly, "ymm" in assembly, "vfmadd" in assembly
    return Host(64 if avx512 else 32 if avx else 16, 32 if avx512 else 16, fma, x86=True)


def _symbol(key: str) -> str:
    return "lazyarr_" + hashlib.sha256(key.encode()).hexdigest()[:32]


def _functions(key: str, make: Make) -> Sequence[Function]:
    made = make(_symbol(key))
    functions = [made] if isinstance(made, Function) else made
    if all(function.name != _symbol(key) for function in functions):
        raise ValueError("one of the functions made must have the name that `make` was given")
    return functions


def _object_code(toolchain: _Toolchain, wanted: dict[str, Make]) -> dict[str, bytes]:
    """Return an object file that defines each key's function, from disk or newly compiled."""
    disk = disk_cache.DiskCache(disk_cache.default_folder(), toolchain.origin)
    objects = {key: code for key in wanted if (code := disk.read(key))}
    statistics.loaded += len(objects)
    missing = [key for key in wanted if key not in objects]
    for start in range(0, len(missing), _FUNCTIONS_PER_MODULE):
        keys = missing[start : start + _FUNCTIONS_PER_MODULE]
        code = toolchain.compile(module_text(f for k in keys for f in _functions(k, wanted[k])))
        statistics.compiled += len(keys)
        for key in keys:
            objects[key] = code
            disk.write(key, code)
    return objects


def load(requests: Sequence[tuple[str, Make]]) -> list[Code]:
    """Return machine code for each (key, make), from memory, from disk, or else from `make`.

    The key must determine the code. `make` gets the name to give its function, and must start
    the names of any others with it: several requests may share a module.
    """
    with _locked() as toolchain:
        while _unused_engines:
            _unused_engines.pop().close()
        found = {key: _recent[key] for key, _ in requests if key in _recent}
        if wanted := {key: make for key, make in requests if key not in found}:
            objects = _object_code(toolchain, wanted)
            images = {code: toolchain.link(code) for code in set(objects.values())}
            for key, code in objects.items():
                image = images[code]
                found[key] = Code(image.engine.get_function_address(_symbol(key)), image)
        for key in found:
            _recent[key] = found[key]
            _recent.move_to_end(key)
        while len(_recent) > MEMORY_ENTRIES:
            _recent.popitem(last=False)
        return [found[key] for key, _ in requests]


def jit_scalar(function: Callable[..., Any], index: int | None = None) -> Any:
    """Return a numba function that calls `function`, and picks item `index` of its result."""
    with _locked():
        import numba

        is_plain = inspect.isfunction(function)
        callee = numba.njit(function, boundscheck=True) if is_plain else function
        # The wrapper lets numba deal with defaults, fixed signatures, ufuncs and built-ins.
        if index is None:
            return numba.njit(lambda *arguments: callee(*arguments))
        return numba.njit(lambda *arguments: callee(*arguments)[index])


def compile_scalar(jitted: Any, dtypes: Sequence[DType]) -> tuple[str, DType | int]:
    """Compile what `jit_scalar` gave; return its symbol, and its result's dtype or tuple length.

    Kernels call it as `i32 status(ptr result, ptr exception, arguments...)`. They refer to it by a
    name that spells its signature and is bound afresh in each process, so no cached one is stale.
    """
    with _locked() as toolchain:
        from numba import from_dtype, types
        from numba.core.errors import NumbaError, UnsupportedBytecodeError
        from numba.np.numpy_support import as_dtype

        signature = (types.StarArgTuple.from_types([from_dtype(dtype) for dtype in dtypes]),)
        try:
            jitted.compile(signature)
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise TypeError(str(error)) from None
        compiled = jitted.overloads[signature]
        returned = types.unliteral(compiled.signature.return_type)
        if isinstance(returned, types.BaseTuple) and len(returned):
            return "", len(returned)
        if not isinstance(returned, types.Number | types.Boolean):
            raise TypeError(
                f"it must return a number or a tuple of them on every path, not {returned}"
            )
        dtype = np.dtype(as_dtype(returned))
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        spelling = "_".join(each.name for each in (dtype, *dtypes))
        symbol = _scalar_symbols.setdefault(address, f"lazyarr{len(_scalar_symbols)}_{spelling}")
        toolchain.llvm.add_symbol(symbol, address)
        return symbol, dtype
