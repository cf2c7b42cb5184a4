"""Finds out what the CPU can do."""

import functools

from lazyarr.cpu.llvm import codegen
from lazyarr.cpu.shield import shielded
from lazyarr.schedule.target import Target

_PROBE = """define void @probe(ptr %p) {
%x = load <16 x float>, ptr %p
%y = call <16 x float> @llvm.fmuladd.v16f32(<16 x float> %x, <16 x float> %x, <16 x float> %x)
store <16 x float> %y, ptr %p
ret void
}
declare <16 x float> @llvm.fmuladd.v16f32(<16 x float>, <16 x float>, <16 x float>)"""


def describe(generator: codegen.CodeGenerator) -> Target:
    windows = "windows" in generator.triple
    if not generator.triple.startswith("x86_64"):
        line = 128 if "apple" in generator.triple else 64
        return Target(16, 32, fma=True, x86=False, windows=windows, cache_line=line)
    flags = {flag[1:]: flag[0] == "+" for flag in generator.features.split(",") if flag}
    if flags.keys() >= {"avx512f", "avx", "fma"}:
        avx512, avx, fma = flags["avx512f"], flags["avx"], flags["fma"]
    else:  # the rest follows from the CPU's name, in a table that only LLVM can read
        assembly = generator.assembly(_PROBE)
        avx512, avx, fma = "zmm" in assembly, "ymm" in assembly, "vfmadd" in assembly
    vector_bytes, registers = (64, 32) if avx512 else (32 if avx else 16, 16)
    return Target(vector_bytes, registers, fma, x86=True, windows=windows)


@functools.cache
def host() -> Target:
    """Describe this CPU, or the one that `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` name."""
    return shielded(lambda: describe(codegen.native()))
