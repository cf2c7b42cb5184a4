"""The table of scalar functions. Operands have one shape, and a dtype that NumPy accepts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import BOOL, DType, NDArray, real_dtype
from lazyarr.ir.node import Node, Op
from lazyarr.ops import special_cases
from lazyarr.ops.sources import full_like

CHEAP, DIVISION, TRANSCENDENTAL = 1, 8, 24


@dataclass(eq=False, repr=False, kw_only=True)
class Elementwise(Op):
    """A scalar function. A Python number among the operands takes the last node's dtype."""

    ufunc: np.ufunc | None = None
    """The ufunc whose promotion rules the public function follows."""
    cost: int = CHEAP
    """Rough time for one element, in additions."""

    def __call__(self, *operands: Any, **params: Any) -> Node:
        like = next(x for x in reversed(operands) if isinstance(x, Node))
        inputs = tuple(x if isinstance(x, Node) else full_like(like, x) for x in operands)
        if any(x.shape != like.shape for x in inputs) or (
            self.ufunc and any(x.dtype != like.dtype for x in inputs)
        ):
            raise AssertionError(f"{self.name} neither broadcasts nor promotes: {inputs}")
        return Node(self, inputs, params, *self.infer(*inputs, **params))


def _function(
    name: str,
    ufunc: np.ufunc | None,
    cost: int = CHEAP,
    *,
    numpy: Callable[..., Any] | None = None,
    result: Callable[[DType], DType] = lambda dtype: dtype,
    **rules: Any,
) -> Elementwise:
    return Elementwise(
        name=name,
        infer=lambda *inputs: (inputs[-1].shape, result(inputs[-1].dtype)),
        numpy=numpy or ufunc,  # type: ignore[arg-type]
        ufunc=ufunc,
        cost=cost,
        **rules,
    )


def _predicate(name: str, ufunc: np.ufunc) -> Elementwise:
    return _function(name, ufunc, result=lambda dtype: BOOL)


def _complex_dtype(dtype: DType) -> DType:
    return np.dtype(dtype.char.upper())


def _make_complex(real: NDArray, imag: NDArray) -> NDArray:
    result = np.empty(real.shape, _complex_dtype(real.dtype))
    result.real, result.imag = real, imag
    return result


def _cast(x: NDArray, *, dtype: DType) -> NDArray:
    return (x.real if x.dtype.kind == "c" and dtype.kind in "iuf" else x).astype(dtype)


ADD = _function("add", np.add)
SUBTRACT = _function("subtract", np.subtract)
MULTIPLY = _function("multiply", np.multiply)
DIVIDE = _function("divide", np.divide, DIVISION)
FLOOR_DIVIDE = _function(
    "floor_divide", np.floor_divide, 2 * DIVISION, numpy=special_cases.floor_divide
)
REMAINDER = _function("remainder", np.remainder, 2 * DIVISION)
FMOD = _function("fmod", np.fmod, 2 * DIVISION)
POW = _function("pow", np.power, 3 * TRANSCENDENTAL, numpy=special_cases.power, fallible=True)
NEGATIVE = _function("negative", np.negative)
ABS = _function("abs", np.absolute, result=real_dtype)
SIGN = _function("sign", np.sign, 3, numpy=special_cases.sign)
SQRT = _function("sqrt", np.sqrt, DIVISION)

CBRT = _function("cbrt", np.cbrt, TRANSCENDENTAL)
EXP = _function("exp", np.exp, TRANSCENDENTAL)
EXP2 = _function("exp2", np.exp2, TRANSCENDENTAL)
EXPM1 = _function("expm1", np.expm1, TRANSCENDENTAL, numpy=special_cases.expm1)
LOG = _function("log", np.log, TRANSCENDENTAL)
LOG1P = _function("log1p", np.log1p, TRANSCENDENTAL)
LOG2 = _function("log2", np.log2, TRANSCENDENTAL)
LOG10 = _function("log10", np.log10, TRANSCENDENTAL)
SIN = _function("sin", np.sin, TRANSCENDENTAL)
COS = _function("cos", np.cos, TRANSCENDENTAL)
TAN = _function("tan", np.tan, TRANSCENDENTAL)
ASIN = _function("asin", np.arcsin, TRANSCENDENTAL)
ACOS = _function("acos", np.arccos, TRANSCENDENTAL)
ATAN = _function("atan", np.arctan, TRANSCENDENTAL)
ATAN2 = _function("atan2", np.arctan2, TRANSCENDENTAL)
SINH = _function("sinh", np.sinh, TRANSCENDENTAL)
COSH = _function("cosh", np.cosh, TRANSCENDENTAL)
TANH = _function("tanh", np.tanh, TRANSCENDENTAL, numpy=special_cases.tanh)
ASINH = _function("asinh", np.arcsinh, TRANSCENDENTAL)
ACOSH = _function("acosh", np.arccosh, TRANSCENDENTAL)
ATANH = _function("atanh", np.arctanh, TRANSCENDENTAL)
HYPOT = _function("hypot", np.hypot, TRANSCENDENTAL)
LOGADDEXP = _function("logaddexp", np.logaddexp, 2 * TRANSCENDENTAL)
# NumPy has no ufunc for these three; they promote as the real-only `cbrt` does.
ERF = _function("erf", np.cbrt, TRANSCENDENTAL, numpy=special_cases.erf)
ERFC = _function("erfc", np.cbrt, 2 * TRANSCENDENTAL, numpy=special_cases.erfc)
GAMMALN = _function("gammaln", np.cbrt, 4 * TRANSCENDENTAL, numpy=special_cases.gammaln)

FLOOR = _function("floor", np.floor)
CEIL = _function("ceil", np.ceil)
TRUNC = _function("trunc", np.trunc)
ROUND = _function("round", np.rint)
COPYSIGN = _function("copysign", np.copysign)
NEXTAFTER = _function("nextafter", np.nextafter, DIVISION)
MAXIMUM = _function("maximum", np.maximum)
MINIMUM = _function("minimum", np.minimum)

EQUAL = _predicate("equal", np.equal)
NOT_EQUAL = _predicate("not_equal", np.not_equal)
LESS = _predicate("less", np.less)
LESS_EQUAL = _predicate("less_equal", np.less_equal)
SIGNBIT = _predicate("signbit", np.signbit)
ISNAN = _predicate("isnan", np.isnan)
ISINF = _predicate("isinf", np.isinf)
ISFINITE = _predicate("isfinite", np.isfinite)

BITWISE_AND = _function("bitwise_and", np.bitwise_and)
BITWISE_OR = _function("bitwise_or", np.bitwise_or)
BITWISE_XOR = _function("bitwise_xor", np.bitwise_xor)
BITWISE_INVERT = _function("bitwise_invert", np.invert)
BITWISE_LEFT_SHIFT = _function("bitwise_left_shift", np.left_shift)
BITWISE_RIGHT_SHIFT = _function("bitwise_right_shift", np.right_shift)

# REAL, IMAG and CONJ take complex operands only.
REAL = _function("real", None, numpy=np.real, result=real_dtype)
IMAG = _function("imag", None, numpy=np.imag, result=real_dtype)
CONJ = _function("conj", np.conjugate)
COMPLEX = _function("complex", None, numpy=_make_complex, result=_complex_dtype)

WHERE = _function("where", None, numpy=np.where)
CAST = Elementwise(name="cast", infer=lambda x, *, dtype: (x.shape, dtype), numpy=_cast)


def cast(node: Node, dtype: DType) -> Node:
    return node if node.dtype == dtype else Node(CAST, (node,), {"dtype": dtype}, node.shape, dtype)
