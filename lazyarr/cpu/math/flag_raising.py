"""Raising a status flag where a function picks an infinity or a NaN, and does not compute it."""

from lazyarr.cpu.llvm.builder import Value, literal
from lazyarr.cpu.math.lanes import FLOAT64
from lazyarr.ir.errstate import DIVIDE_BY_ZERO, INVALID, OVERFLOW

_QUOTIENTS = {DIVIDE_BY_ZERO: (1.0, 0.0), INVALID: (0.0, 0.0), OVERFLOW: (1e300, 1e-300)}


def insist_on(value: Value) -> None:
    """Have every lane of `value` computed, for its flags, though it is not used."""
    value.function.do(f"store volatile {value}, ptr {value.function.alloca(value.type)}")


def flag_if(condition: Value, kind: int) -> None:
    """Raise the flag if any lane of `condition` is set, by a division that LLVM cannot drop."""
    function = condition.function
    top, bottom = (literal(number, FLOAT64) for number in _QUOTIENTS[kind])
    with function.when(condition.any(), rarely=True):
        slot = function.alloca("double")
        function.do(f"store volatile double {bottom}, ptr {slot}")
        divisor = function.emit(f"load volatile double, ptr {slot}")
        quotient = function.emit(f"fdiv double {top}, {divisor}")
        function.do(f"store volatile double {quotient}, ptr {slot}")
