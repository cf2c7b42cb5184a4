"""Every elementwise function, for every dtype, as vector code with NumPy's results.

A lane's result never depends on the other lanes or on how many there are.
"""

import operator
from collections.abc import Callable
from typing import Any

from lazyarr.cpu.llvm.builder import Complex, Value
from lazyarr.cpu.math import (
    complex_analytic,
    complexes,
    error_function,
    exponential,
    floats,
    gamma,
    integer_operations,
    logarithmic,
    real_powers,
    trigonometric,
)
from lazyarr.cpu.math.casts import cast

__all__ = ["apply", "cast"]

_Table = dict[str, Callable[..., Any]]

_REAL: _Table = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "abs": abs,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "where": Value.select,
    "real": lambda x: x,
    "imag": lambda x: x.like(0),
    "conj": lambda x: x,
}

_INTEGER: _Table = {
    **_REAL,
    **dict.fromkeys(["floor", "ceil", "trunc", "round"], lambda x: x),
    **dict.fromkeys(["isnan", "isinf"], lambda x: x != x),
    "isfinite": lambda x: x == x,
    "signbit": lambda x: x < 0,
    "maximum": lambda x, y: (x > y).select(x, y),
    "minimum": lambda x, y: (x < y).select(x, y),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_invert": operator.invert,
    "bitwise_left_shift": integer_operations.left_shift,
    "bitwise_right_shift": integer_operations.right_shift,
    "floor_divide": integer_operations.floor_divide,
    "remainder": integer_operations.remainder,
    "fmod": integer_operations.fmod,
    "pow": integer_operations.power,
    "sign": integer_operations.sign,
}

_BOOL: _Table = {
    **_INTEGER,
    **dict.fromkeys(["add", "maximum"], operator.or_),
    **dict.fromkeys(["multiply", "minimum"], operator.and_),
}

_FLOAT: _Table = {
    **_REAL,
    "divide": operator.truediv,
    "complex": Complex,
    "floor": floats.floor,
    "ceil": lambda x: x.intrinsic("ceil"),
    "trunc": lambda x: x.intrinsic("trunc"),
    "round": lambda x: x.intrinsic("rint"),
    "sqrt": floats.sqrt,
    "sign": floats.sign,
    "signbit": floats.signbit,
    "copysign": floats.copysign,
    "nextafter": floats.nextafter,
    "isnan": floats.isnan,
    "isinf": floats.isinf,
    "isfinite": floats.isfinite,
    "maximum": floats.maximum,
    "minimum": floats.minimum,
    "floor_divide": floats.floor_divide,
    "remainder": floats.remainder,
    "fmod": floats.fmod,
    "pow": real_powers.power,
    "pow_by_scalar": lambda x, y: real_powers.power(x, y, takes_root=True),
    "product_error": real_powers.product_error,
    "cbrt": real_powers.cbrt,
    "hypot": real_powers.hypot,
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "tanh": exponential.tanh,
    "log": logarithmic.log,
    "log2": logarithmic.log2,
    "log10": logarithmic.log10,
    "log1p": logarithmic.log1p,
    "logaddexp": logarithmic.logaddexp,
    "asinh": logarithmic.asinh,
    "acosh": logarithmic.acosh,
    "atanh": logarithmic.atanh,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "asin": trigonometric.asin,
    "acos": trigonometric.acos,
    "atan": trigonometric.atan,
    "atan2": trigonometric.atan2,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
    "gammaln": gamma.gammaln,
}

_COMPLEX: _Table = {
    "add": complexes.add,
    "subtract": complexes.subtract,
    "multiply": complexes.fused_multiply,
    "divide": complexes.divide,
    "negative": complexes.negative,
    "conj": complexes.conj,
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "abs": complexes.absolute,
    "sign": complexes.sign,
    "round": lambda z: Complex(z.real.intrinsic("rint"), z.imag.intrinsic("rint")),
    "equal": complexes.equal,
    "not_equal": lambda z, w: ~complexes.equal(z, w),
    "less": complexes.less,
    "less_equal": complexes.less_equal,
    "maximum": complexes.maximum,
    "minimum": complexes.minimum,
    "isnan": complexes.isnan,
    "isinf": complexes.isinf,
    "isfinite": complexes.isfinite,
    "where": complexes.where,
    "pow": complex_analytic.power,
    "pow_by_scalar": complex_analytic.power_or_root,
    "sqrt": complex_analytic.sqrt,
    "exp": complex_analytic.exp,
    "exp2": complex_analytic.exp2,
    "expm1": complex_analytic.expm1,
    "log": complex_analytic.log,
    "log2": complex_analytic.log2,
    "log10": complex_analytic.log10,
    "log1p": complex_analytic.log1p,
    "sin": complex_analytic.sin,
    "cos": complex_analytic.cos,
    "tan": complex_analytic.tan,
    "asin": complex_analytic.asin,
    "acos": complex_analytic.acos,
    "atan": complex_analytic.atan,
    "sinh": complex_analytic.sinh,
    "cosh": complex_analytic.cosh,
    "tanh": complex_analytic.tanh,
    "asinh": complex_analytic.asinh,
    "acosh": complex_analytic.acosh,
    "atanh": complex_analytic.atanh,
}

_BY_KIND = {"b": _BOOL, "i": _INTEGER, "u": _INTEGER, "f": _FLOAT, "c": _COMPLEX}


def apply(name: str, *operands: Value | Complex) -> Value | Complex:
    """Emit the function `name` on operands of one width and, a condition apart, one dtype."""
    result: Value | Complex = _BY_KIND[operands[-1].dtype.kind][name](*operands)
    return result
