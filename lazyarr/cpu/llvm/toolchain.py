"""From a key to callable machine code: out of memory, off the disk, or newly compiled."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import NamedTuple, TypeAlias

import xxhash
from cachetools import LRUCache

from lazyarr.cpu.llvm import codegen, disk_cache, linker
from lazyarr.cpu.llvm.builder import Function, module_text
from lazyarr.cpu.llvm.codegen import Effort
from lazyarr.cpu.shield import shielded
from lazyarr.ir.equality import exact_equality

Make: TypeAlias = Callable[[str], Function | Sequence[Function]]

# Functions compiled together share LLVM's fixed costs, but each one's disk entry holds them all.
_FUNCTIONS_PER_MODULE = 8


@exact_equality
class Code(NamedTuple):
    """A function's address, which is valid for as long as this object is held."""

    address: int
    image: linker.Image


statistics = SimpleNamespace(compiled=0, loaded=0)
"""How many functions this process has compiled, and how many it has loaded from disk."""
_lock = threading.RLock()
_recent = LRUCache[str, Code](512)

if hasattr(os, "register_at_fork"):  # the child could never finish a `load` under way
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def bind(name: str, address: int) -> None:
    """Let code that is loaded from now on call `address` as `name`.

    Code on disk holds only the name, so this is how it reaches what moves between processes.
    Functions of the C library and of Python need no binding.
    """
    shielded(lambda: linker.bind(name, address))


def _symbol(key: str) -> str:
    return "lazyarr_" + xxhash.xxh3_128_hexdigest(key.encode())


def _functions(key: str, make: Make) -> Sequence[Function]:
    made = make(_symbol(key))
    functions = [made] if isinstance(made, Function) else made
    if all(function.name != _symbol(key) for function in functions):
        raise ValueError("one of the functions made must have the name that `make` was given")
    return functions


@functools.cache
def _origin() -> str | None:
    """Name all that machine code depends on, beside its key."""
    llvm, generator, source = codegen.binding(), codegen.native(), disk_cache.source_digest()
    cpu = generator.triple, generator.cpu, generator.features
    return source and repr((cpu, llvm.llvm_version_info, source))


def _disk() -> disk_cache.DiskCache | None:
    folder, origin = disk_cache.default_folder(), _origin()
    return disk_cache.DiskCache(folder, origin) if folder and origin else None


def _linked(keys: Sequence[str], code: bytes) -> dict[str, Code]:
    image = linker.link(code)
    return {key: Code(image.engine.get_function_address(_symbol(key)), image) for key in keys}


def _from_disk(keys: Sequence[str]) -> dict[str, Code]:
    disk, found = _disk(), dict[str, Code]()
    modules: dict[bytes, list[str]] = {}
    for key in keys:
        if disk and (code := disk.read(key)):
            modules.setdefault(code, []).append(key)
    for code, held in modules.items():
        # Another kernel of the module may call a function that only its own process had.
        with contextlib.suppress(RuntimeError):
            found |= _linked(held, code)
    statistics.loaded += len(found)
    return found


def _compiled(keys: Sequence[str], text: str, effort: Effort) -> dict[str, Code]:
    code, disk = codegen.native().compile(text, effort), _disk()
    statistics.compiled += len(keys)
    if disk:
        for key in keys:
            disk.write(key, code)
    return _linked(keys, code)


def load(requests: Sequence[tuple[str, Make]], effort: Effort = Effort.BACK_END) -> list[Code]:
    """Return machine code for each (key, make), from memory, from disk, or else from `make`.

    The key must determine the code. `make` gets the name to give its function, and must start
    the names of any others with it: several requests may share a module.
    """
    keys = [f"{effort.name} {key}" for key, _ in requests]
    makers = {key: make for key, (_, make) in zip(keys, requests)}
    with _lock:
        found = {key: _recent[key] for key in makers if key in _recent}
        if missing := [key for key in makers if key not in found]:
            found |= shielded(lambda: _from_disk(missing))
        missing = [key for key in makers if key not in found]
        for start in range(0, len(missing), _FUNCTIONS_PER_MODULE):
            batch = missing[start : start + _FUNCTIONS_PER_MODULE]
            text = module_text(f for key in batch for f in _functions(key, makers[key]))
            found |= shielded(functools.partial(_compiled, batch, text, effort))
        _recent.update(found)
    return [found[key] for key in keys]
