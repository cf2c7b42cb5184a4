"""The distributions of `RandomState` that loops use most. NumPy does not export their functions.

Each takes the address of the generator's bit generator, flag and spare Gaussian. They call the C
library's `log` and `exp`, as NumPy does, and so give the same bits.
"""

import functools
from collections.abc import Callable

from lazyarr.cpu.llvm import toolchain
from lazyarr.cpu.llvm.builder import Function

# Marsaglia's polar method makes two Gaussians from a point in the unit disc, and keeps one.
HELPERS = """
%bits = type { ptr, ptr, ptr, ptr }
%state = type { ptr, i32, double }

define internal double @uniform(i64 %address) {
  %state = inttoptr i64 %address to ptr
  %bits = load ptr, ptr %state
  %own = load ptr, ptr %bits
  %next.at = getelementptr %bits, ptr %bits, i32 0, i32 3
  %next = load ptr, ptr %next.at
  %u = call double %next(ptr %own)
  ret double %u
}

define internal double @coordinate(i64 %address) {
  %u = call double @uniform(i64 %address)
  %twice = fmul double %u, 2.0
  %x = fsub double %twice, 1.0
  ret double %x
}

define internal double @gaussian(i64 %address) {
entry:
  %state = inttoptr i64 %address to ptr
  %flag.at = getelementptr %state, ptr %state, i32 0, i32 1
  %spare.at = getelementptr %state, ptr %state, i32 0, i32 2
  %flag = load i32, ptr %flag.at
  %has_spare = icmp ne i32 %flag, 0
  br i1 %has_spare, label %take, label %throw
take:
  %spare = load double, ptr %spare.at
  store i32 0, ptr %flag.at
  store double 0.0, ptr %spare.at
  ret double %spare
throw:
  %x = call double @coordinate(i64 %address)
  %y = call double @coordinate(i64 %address)
  %xx = fmul double %x, %x
  %yy = fmul double %y, %y
  %square = fadd double %xx, %yy
  %is_inside = fcmp olt double %square, 1.0
  %is_off_centre = fcmp one double %square, 0.0
  %hits = and i1 %is_inside, %is_off_centre
  br i1 %hits, label %scale, label %throw
scale:
  %log = call double @log(double %square)
  %energy = fmul double %log, -2.0
  %ratio = fdiv double %energy, %square
  %factor = call double @llvm.sqrt.f64(double %ratio)
  %kept = fmul double %factor, %x
  store i32 1, ptr %flag.at
  store double %kept, ptr %spare.at
  %given = fmul double %factor, %y
  ret double %given
}
"""


def _gaussian(f: Function) -> str:
    return f.emit(f"call double @gaussian(i64 {f.arguments[0]})")


def _normal(f: Function) -> str:
    scaled = f.emit(f"fmul double {f.arguments[2]}, {_gaussian(f)}")
    return f.emit(f"fadd double {f.arguments[1]}, {scaled}")


def _exponential(f: Function) -> str:
    rest = f.emit(f"fsub double 1.0, {f.emit(f'call double @uniform(i64 {f.arguments[0]})')}")
    standard = f.emit(f"fneg double {f.call('double', 'log', ('double', rest))}")
    return f.emit(f"fmul double {f.arguments[1]}, {standard}")


FUNCTIONS: dict[str, tuple[int, Callable[[Function], str]]] = {
    "polar": (0, _gaussian),
    "polar_lognormal": (2, lambda f: f.call("double", "exp", ("double", _normal(f)))),
    "polar_normal": (2, _normal),
    "scaled_logarithm": (1, _exponential),
}
"""How many parameters each has, and what emits its result."""


@functools.cache
def compiled(name: str) -> toolchain.Code:
    count, body = FUNCTIONS[name]

    def make(symbol: str) -> Function:
        function = Function(symbol, "double", ["i64", *["double"] * count])
        function.declare(HELPERS)
        function.declare("declare double @log(double)")
        function.declare("declare double @llvm.sqrt.f64(double)")
        function.do(f"ret double {body(function)}")
        return function

    return toolchain.load([(f"legacy draw {name}", make)])[0]
