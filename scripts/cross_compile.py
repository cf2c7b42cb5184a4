"""Compile the benchmarks' kernels for other systems, and check the symbols that they need there.

The programs are planned as for the other CPU and run on this one, since the IR is portable. Each
module that they compile goes through the other system's back end too. Nothing runs over there.
"""

import argparse
import ctypes
import functools
import os
import sys
import tempfile

import lazyarr as xp
from benchmarks import measure, model_race, models
from lazyarr.cpu import host
from lazyarr.cpu.llvm import codegen, linker, toolchain

FAMILIES = {
    "arm": [("arm64-apple-darwin", "apple-m1"), ("aarch64-unknown-linux-gnu", "neoverse-n1")],
    "windows": [("x86_64-pc-windows-msvc-elf", "haswell")],
}
MATH = "ceil cos floor fma fmod lgamma log log10 log1p log2 pow rint sin sqrt tan tgamma trunc"
STANDARD_C = {"memcpy", "memmove", "memset"} | {f + s for f in MATH.split() for s in ("", "f")}
STANDARD_C |= {"feclearexcept", "fetestexcept"}
POSIX = {"sched_yield", "clock_gettime", "usleep"}
BEYOND_STANDARD_C = {
    "apple": POSIX | {"bzero", "memset_pattern16", "__sincos_stret", "__chkstk_darwin"},
    "linux": POSIX | {"sincos"},
    "windows": {"SwitchToThread", "__chkstk"},
}


def lacking(triple: str, symbols: set[str]) -> set[str]:
    (own,) = (names for system, names in BEYOND_STANDARD_C.items() if system in triple)
    return {name for name in symbols - STANDARD_C - own if not name.startswith(("Py", "_Py"))}


def needed_symbols(generators: list[codegen.CodeGenerator]) -> dict[str, set[str]]:
    needed: dict[str, set[str]] = {generator.triple: set() for generator in generators}
    native = codegen.native()
    compile_natively = native.compile

    def compile_everywhere(text: str, effort: codegen.Effort) -> bytes:
        for generator in generators:
            needed[generator.triple] |= linker.outside_symbols(generator.compile(text, effort))
        return compile_natively(text, effort)

    codegen.binding().initialize_all_targets()
    codegen.binding().initialize_all_asmprinters()
    target = host.describe(generators[0])
    host.describe, native.compile = lambda generator: target, compile_everywhere
    yield_here = ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value
    toolchain.bind("SwitchToThread", yield_here)
    for name, (function, *_) in measure.EVERYTHING.items():
        xp.jit(functools.partial(function, xp))(*measure.make_inputs(name, scale=0.0037))
    for model in models.MODELS.values():
        model_race.on_lazyarr(model)()
    return needed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    generators = [codegen.CodeGenerator(*cpu, "") for cpu in FAMILIES[parser.parse_args().family]]
    with tempfile.TemporaryDirectory() as empty_cache, xp.config(backend="numba"):
        os.environ["LAZYARR_CACHE_DIR"] = empty_cache
        needed = needed_symbols(generators)
    failed = False
    for triple, symbols in needed.items():
        print(f"{triple}: {toolchain.statistics.compiled} functions, which call", *sorted(symbols))
        if missing := lacking(triple, symbols):
            print("  not known to exist there:", *sorted(missing))
        failed |= bool(missing) or not symbols
    return failed


if __name__ == "__main__":
    sys.exit(main())
