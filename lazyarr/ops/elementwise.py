"""The table of scalar functions. Operands have one shape, and a dtype that NumPy accepts."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import BOOL, DType, NDArray, real_dtype
from lazyarr.ir.node import Fact, Node, Op
from lazyarr.ops import numpy_rules
from lazyarr.ops.movement import all_batched
from lazyarr.ops.sources import CONSTANT, full_like, or_zeros

CHEAP, DIVISION, TRANSCENDENTAL = 1, 8, 24

Tangents = Sequence[Node | None]
Rule = Callable[..., Node | None]


@dataclass(eq=False, repr=False, kw_only=True)
class Elementwise(Op):
    """A scalar function. A Python number among the operands takes the last node's dtype."""

    ufunc: np.ufunc | None = None
    """The ufunc whose promotion rules the public function follows."""
    cost: int = CHEAP
    """Rough time for one element, in additions."""
    python_cost: int = 0
    """What a `numpy` rule that loops in Python takes for an element, in NumPy's passes."""
    associative: bool = False
    """Whether partial results can be combined in any grouping, as those of a reduction are."""
    square_jvp: Rule | None = None
    """For a kink, like `abs`: the `jvp` of its square, which need only hold where that is zero."""
    generated: Fact = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.exact = self.exact or self._rounds_alike
        self.batch = self.batch or (
            lambda batched, *inputs, **params: self(*all_batched(batched, inputs), **params)
        )

    def _rounds_alike(self, *inputs: Node, **params: Any) -> bool:
        kinds = {self.infer(*inputs, **params)[1].kind, inputs[-1].dtype.kind}
        return "c" not in kinds and (self.cost < TRANSCENDENTAL or "f" not in kinds)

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
    return _function(name, ufunc, result=lambda dtype: BOOL, jvp=no_slope)


def no_slope(*_: Any, **__: Any) -> None:
    """The derivative rule of a primitive that is constant between its jumps."""


def add_tangents(first: Node | None, second: Node | None) -> Node | None:
    return first or second if first is None or second is None else ADD(first, second)


def _subtract_tangents(first: Node | None, second: Node | None) -> Node | None:
    if second is None:
        return first
    return NEGATIVE(second) if first is None else SUBTRACT(first, second)


def times(*slopes: Callable[..., Any]) -> Rule:
    """Return the derivative rule with these slopes, each a function of the result and inputs."""

    def jvp(tangents: Tangents, out: Node, *inputs: Node) -> Node | None:
        total = None
        for tangent, slope in zip(tangents, slopes):
            if tangent is not None and (factor := slope(out, *inputs)) is not None:
                total = add_tangents(total, MULTIPLY(tangent, factor))
        return total

    return jvp


def _over(divisor: Callable[[Node, Node], Node]) -> Rule:
    return lambda tangents, out, x: DIVIDE(tangents[0], divisor(out, x))


def _linear(tangents: Tangents, out: Node, *inputs: Node, **_: Any) -> Node:
    return out.with_inputs(list(map(or_zeros, tangents, inputs)))


def _multiply_jvp(tangents: Tangents, out: Node, x: Node, y: Node) -> Node | None:
    dx, dy = tangents
    if x is y and dx is dy:
        return MULTIPLY(dx, ADD(x, x))
    return add_tangents(dx and MULTIPLY(dx, y), dy and MULTIPLY(x, dy))


def _divide_jvp(tangents: Tangents, out: Node, x: Node, y: Node) -> Node:
    dx, dy = tangents
    return DIVIDE(_subtract_tangents(dx, dy and MULTIPLY(out, dy)), y)


def _remainder_jvp(tangents: Tangents, out: Node, x: Node, y: Node) -> Node | None:
    dx, dy = tangents
    return _subtract_tangents(dx, dy and MULTIPLY(dy, ROUND(DIVIDE(SUBTRACT(x, out), y))))


def _slope_in_base(out: Node, x: Node, y: Node) -> Node | None:
    if y.op is not CONSTANT:
        return masked(y, POW(x, SUBTRACT(y, 1)))
    power = y.params["value"]
    if power in (0, 1):
        return y if power else None
    return MULTIPLY(y, x if power == 2 else POW(x, power - 1))


def _slope_in_exponent(out: Node, x: Node, y: Node) -> Node:
    return MULTIPLY(out, LOG(WHERE(EQUAL(x, 0), 1, x)))


def nonzero_divisor(length: Node) -> Node:
    """Return a `length` to divide by, such that a length of zero gives a slope of zero."""
    return WHERE(EQUAL(length, 0), math.inf, length)


def _abs_jvp(tangents: Tangents, out: Node, x: Node) -> Node:
    if x.dtype.kind == "c":
        return REAL(MULTIPLY(tangents[0], CONJ(SIGN(x))))
    return MULTIPLY(tangents[0], SIGN(x))


def _sign_jvp(tangents: Tangents, out: Node, x: Node) -> Node | None:
    if x.dtype.kind != "c":
        return None
    turn = DIVIDE(IMAG(MULTIPLY(tangents[0], CONJ(out))), nonzero_divisor(ABS(x)))
    return MULTIPLY(COMPLEX(0, turn), out)


def _sum_of_squares_jvp(tangents: Tangents, out: Node, *inputs: Node) -> Node | None:
    total = None
    for tangent, x in zip(tangents, inputs):
        if tangent is not None:
            twice = WHERE(EQUAL(out, 0), ADD(x, x), 0)  # an infinity elsewhere would make a NaN
            is_complex = x.dtype.kind == "c"
            term = REAL(MULTIPLY(tangent, CONJ(twice))) if is_complex else MULTIPLY(tangent, twice)
            total = add_tangents(total, term)
    return total


def _over_squared_radius(numerator: Node, y: Node, x: Node) -> Node:
    radius = nonzero_divisor(HYPOT(y, x))
    return DIVIDE(DIVIDE(numerator, radius), radius)


def _gaussian(x: Node, scale: float) -> Node:
    return MULTIPLY(EXP(NEGATIVE(MULTIPLY(x, x))), scale / math.sqrt(math.pi))


def _extremum_jvp(tangents: Tangents, out: Node, x: Node, y: Node) -> Node | None:
    """A tie is shared equally."""
    tie = EQUAL(x, y)
    dx, dy = (
        tangent and masked(WHERE(tie, 0.5, cast(EQUAL(operand, out), x.dtype)), tangent)
        for tangent, operand in zip(tangents, (x, y))
    )
    return add_tangents(dx, dy)


def _complex_dtype(dtype: DType) -> DType:
    return np.dtype(dtype.char.upper())


def _make_complex(real: NDArray, imag: NDArray) -> NDArray:
    result = np.empty(real.shape, _complex_dtype(real.dtype))
    result.real, result.imag = real, imag
    return result


def _cast(x: NDArray, *, dtype: DType) -> NDArray:
    x = x.real if x.dtype.kind == "c" and dtype.kind in "iuf" else x
    if x.dtype.kind == "f" and dtype.kind in "iu":
        return numpy_rules.truncate(x, dtype)
    return x.astype(dtype)


ADD = _function(
    "add",
    np.add,
    associative=True,
    jvp=lambda tangents, out, x, y: add_tangents(*tangents),
    transpose=lambda cotangent, linear, x, y: [cotangent, cotangent],
)
SUBTRACT = _function(
    "subtract",
    np.subtract,
    jvp=lambda tangents, out, x, y: _subtract_tangents(*tangents),
    transpose=lambda cotangent, linear, x, y: [cotangent, NEGATIVE(cotangent)],
)
MULTIPLY: Elementwise = _function(
    "multiply",
    np.multiply,
    associative=True,
    jvp=_multiply_jvp,
    transpose=lambda cotangent, linear, x, y: (
        [MULTIPLY(cotangent, y), None] if linear[0] else [None, MULTIPLY(x, cotangent)]
    ),
)
DIVIDE: Elementwise = _function(
    "divide",
    np.divide,
    DIVISION,
    jvp=_divide_jvp,
    transpose=lambda cotangent, linear, x, y: [DIVIDE(cotangent, y), None],
)
FLOOR_DIVIDE = _function(
    "floor_divide", np.floor_divide, 2 * DIVISION, numpy=numpy_rules.floor_divide, jvp=no_slope
)
REMAINDER = _function("remainder", np.remainder, 2 * DIVISION, jvp=_remainder_jvp)
FMOD = _function("fmod", np.fmod, 2 * DIVISION, jvp=_remainder_jvp)
POW = _function(
    "pow",
    np.power,
    3 * TRANSCENDENTAL,
    numpy=numpy_rules.power,
    fallible=lambda x, y: y.dtype.kind == "i",
    error=lambda x, y: ValueError("Integers to negative integer powers are not allowed."),
    safe_operands=lambda x, y: {1: 0},
    jvp=times(_slope_in_base, _slope_in_exponent),
)
# NumPy's power where one exponent serves all elements. For 0.5 it is a square root, even of -inf.
POW_BY_SCALAR = _function(
    "pow_by_scalar", np.power, POW.cost, numpy=numpy_rules.power_by_scalar, jvp=POW.jvp
)
NEGATIVE: Elementwise = _function(
    "negative",
    np.negative,
    jvp=_linear,
    transpose=lambda cotangent, linear, x: [NEGATIVE(cotangent)],
)
ABS = _function("abs", np.absolute, result=real_dtype, jvp=_abs_jvp, square_jvp=_sum_of_squares_jvp)
SIGN = _function("sign", np.sign, 3, jvp=_sign_jvp)
SQRT = _function("sqrt", np.sqrt, DIVISION, jvp=_over(lambda y, x: ADD(y, y)))

CBRT = _function(
    "cbrt", np.cbrt, TRANSCENDENTAL, jvp=_over(lambda y, x: MULTIPLY(3, MULTIPLY(y, y)))
)
EXP = _function("exp", np.exp, TRANSCENDENTAL, jvp=times(lambda y, x: y))
EXP2 = _function("exp2", np.exp2, TRANSCENDENTAL, jvp=times(lambda y, x: MULTIPLY(y, math.log(2))))
EXPM1 = _function("expm1", np.expm1, TRANSCENDENTAL, jvp=times(lambda y, x: EXP(x)))
LOG = _function("log", np.log, TRANSCENDENTAL, jvp=_over(lambda y, x: x))
LOG1P = _function("log1p", np.log1p, TRANSCENDENTAL, jvp=_over(lambda y, x: ADD(x, 1)))
LOG2 = _function("log2", np.log2, TRANSCENDENTAL, jvp=_over(lambda y, x: MULTIPLY(x, math.log(2))))
LOG10 = _function(
    "log10", np.log10, TRANSCENDENTAL, jvp=_over(lambda y, x: MULTIPLY(x, math.log(10)))
)
SIN: Elementwise = _function("sin", np.sin, TRANSCENDENTAL, jvp=times(lambda y, x: COS(x)))
COS: Elementwise = _function(
    "cos", np.cos, TRANSCENDENTAL, jvp=times(lambda y, x: NEGATIVE(SIN(x)))
)
# The functions from here on that have no `jvp` get theirs in `slopes.py`.
TAN = _function("tan", np.tan, TRANSCENDENTAL)
ASIN = _function("asin", np.arcsin, TRANSCENDENTAL)
ACOS = _function("acos", np.arccos, TRANSCENDENTAL)
ATAN = _function("atan", np.arctan, TRANSCENDENTAL)
ATAN2 = _function(
    "atan2",
    np.arctan2,
    TRANSCENDENTAL,
    jvp=times(
        lambda out, y, x: _over_squared_radius(x, y, x),
        lambda out, y, x: _over_squared_radius(NEGATIVE(y), y, x),
    ),
)
SINH: Elementwise = _function("sinh", np.sinh, TRANSCENDENTAL, jvp=times(lambda y, x: COSH(x)))
COSH: Elementwise = _function("cosh", np.cosh, TRANSCENDENTAL, jvp=times(lambda y, x: SINH(x)))
TANH = _function("tanh", np.tanh, TRANSCENDENTAL)
ASINH = _function("asinh", np.arcsinh, TRANSCENDENTAL)
ACOSH = _function("acosh", np.arccosh, TRANSCENDENTAL)
ATANH = _function("atanh", np.arctanh, TRANSCENDENTAL)
HYPOT = _function("hypot", np.hypot, TRANSCENDENTAL, square_jvp=_sum_of_squares_jvp)
LOGADDEXP = _function("logaddexp", np.logaddexp, 2 * TRANSCENDENTAL)
_PYTHON_CALL = 100
# NumPy has no ufunc for these three; they promote as the real-only `cbrt` does.
ERF = _function(
    "erf",
    np.cbrt,
    TRANSCENDENTAL,
    numpy=numpy_rules.erf,
    python_cost=_PYTHON_CALL,
    jvp=times(lambda y, x: _gaussian(x, 2)),
)
ERFC = _function(
    "erfc",
    np.cbrt,
    2 * TRANSCENDENTAL,
    numpy=numpy_rules.erfc,
    python_cost=_PYTHON_CALL,
    jvp=times(lambda y, x: _gaussian(x, -2)),
)
GAMMALN = _function(
    "gammaln", np.cbrt, 4 * TRANSCENDENTAL, numpy=numpy_rules.gammaln, python_cost=_PYTHON_CALL
)

FLOOR = _function("floor", np.floor, jvp=no_slope)
CEIL = _function("ceil", np.ceil, jvp=no_slope)
TRUNC = _function("trunc", np.trunc, jvp=no_slope)
ROUND = _function("round", np.rint, jvp=no_slope)
COPYSIGN = _function(
    "copysign",
    np.copysign,
    jvp=times(lambda out, x, y: MULTIPLY(SIGN(x), SIGN(out))),
    square_jvp=lambda tangents, out, x, y: _sum_of_squares_jvp(tangents, out, x),
)
NEXTAFTER = _function(
    "nextafter", np.nextafter, DIVISION, jvp=lambda tangents, out, x, y: tangents[0]
)
MAXIMUM = _function("maximum", np.maximum, associative=True, jvp=_extremum_jvp)
MINIMUM = _function("minimum", np.minimum, associative=True, jvp=_extremum_jvp)

EQUAL = _predicate("equal", np.equal)
NOT_EQUAL = _predicate("not_equal", np.not_equal)
LESS = _predicate("less", np.less)
LESS_EQUAL = _predicate("less_equal", np.less_equal)
SIGNBIT = _predicate("signbit", np.signbit)
ISNAN = _predicate("isnan", np.isnan)
ISINF = _predicate("isinf", np.isinf)
ISFINITE = _predicate("isfinite", np.isfinite)

BITWISE_AND = _function("bitwise_and", np.bitwise_and, associative=True, jvp=no_slope)
BITWISE_OR = _function("bitwise_or", np.bitwise_or, associative=True, jvp=no_slope)
BITWISE_XOR = _function("bitwise_xor", np.bitwise_xor, associative=True, jvp=no_slope)
BITWISE_INVERT = _function("bitwise_invert", np.invert, jvp=no_slope)
BITWISE_LEFT_SHIFT = _function("bitwise_left_shift", np.left_shift, jvp=no_slope)
BITWISE_RIGHT_SHIFT = _function("bitwise_right_shift", np.right_shift, jvp=no_slope)

# REAL, IMAG and CONJ take complex operands only.
REAL: Elementwise = _function(
    "real",
    None,
    numpy=np.real,
    result=real_dtype,
    jvp=_linear,
    transpose=lambda cotangent, linear, x: [COMPLEX(cotangent, 0)],
)
IMAG: Elementwise = _function(
    "imag",
    None,
    numpy=np.imag,
    result=real_dtype,
    jvp=_linear,
    transpose=lambda cotangent, linear, x: [COMPLEX(0, NEGATIVE(cotangent))],
)
CONJ: Elementwise = _function(
    "conj", np.conjugate, jvp=_linear, transpose=lambda cotangent, linear, x: [CONJ(cotangent)]
)
COMPLEX: Elementwise = _function(
    "complex",
    None,
    numpy=_make_complex,
    result=_complex_dtype,
    jvp=_linear,
    transpose=lambda cotangent, linear, x, y: [REAL(cotangent), NEGATIVE(IMAG(cotangent))],
)

WHERE: Elementwise = _function(
    "where",
    None,
    numpy=np.where,
    jvp=lambda tangents, out, condition, x, y: WHERE(
        condition, or_zeros(tangents[1], x), or_zeros(tangents[2], y)
    ),
    transpose=lambda cotangent, linear, condition, x, y: [
        None,
        WHERE(condition, cotangent, 0),
        WHERE(condition, 0, cotangent),
    ],
)
CAST = Elementwise(
    name="cast",
    infer=lambda x, *, dtype: (x.shape, dtype),
    numpy=_cast,
    jvp=_linear,
    transpose=lambda cotangent, linear, x, *, dtype: [cast(cotangent, x.dtype)],
)


def cast(node: Node, dtype: DType) -> Node:
    return node if node.dtype == dtype else Node(CAST, (node,), {"dtype": dtype}, node.shape, dtype)


# The root of a sum of squares. At zero its slope is zero, like that of `abs`.
ROOT_OF_SQUARES = _function(
    "root_of_squares",
    None,
    DIVISION,
    numpy=np.sqrt,
    expand=SQRT,
    jvp=_over(lambda y, x: nonzero_divisor(ADD(y, y))),
    square_jvp=lambda tangents, out, x: tangents[0],
)


def _identity(x: Any) -> Any:
    return x


STOP_GRADIENT = _function("stop_gradient", None, numpy=_identity, expand=_identity, jvp=no_slope)
# The first operand, with the slope of the second.
SLOPED_AS = _function(
    "sloped_as",
    None,
    numpy=lambda value, other: value,
    expand=lambda value, other: value,
    jvp=lambda tangents, out, value, other: tangents[1],
)


def _product(*factors: NDArray, absorbing: tuple[bool, bool]) -> NDArray:
    result = np.multiply(*factors)
    for factor in itertools.compress(factors, absorbing):
        result = np.where(factor == 0, 0, result)
    return result


def _expand_product(*factors: Node, absorbing: tuple[bool, bool]) -> Node:
    result = MULTIPLY(*factors)
    for factor in itertools.compress(factors, absorbing):
        result = WHERE(EQUAL(factor, 0), 0, result)
    return result


def _product_jvp(tangents: Tangents, out: Node, x: Node, y: Node, **params: Any) -> Node | None:
    dx, dy = tangents
    return add_tangents(dx and PRODUCT(dx, y, **params), dy and PRODUCT(x, dy, **params))


def _quotient_jvp(tangents: Tangents, out: Node, x: Node, y: Node) -> Node:
    dx, dy = tangents
    return QUOTIENT(_subtract_tangents(dx, dy and masked(out, dy)), y)


# A multiplication that is zero wherever an `absorbing` factor is, even if the other is not finite.
PRODUCT: Elementwise = Elementwise(
    name="masked_multiply",
    infer=lambda x, y, *, absorbing: x.spec,
    numpy=_product,
    expand=_expand_product,
    jvp=_product_jvp,
    transpose=lambda cotangent, linear, x, y, **params: (
        [PRODUCT(cotangent, y, **params), None]
        if linear[0]
        else [None, PRODUCT(x, cotangent, **params)]
    ),
)

# A division that is zero wherever its numerator is.
QUOTIENT: Elementwise = _function(
    "masked_divide",
    None,
    DIVISION,
    numpy=lambda x, y: np.where(x == 0, 0, x / y),
    expand=lambda x, y: WHERE(EQUAL(x, 0), 0, DIVIDE(x, y)),
    jvp=_quotient_jvp,
    transpose=lambda cotangent, linear, x, y: [QUOTIENT(cotangent, y), None],
)


def masked(weight: Node, x: Node) -> Node:
    """Return `weight * x`, which is zero wherever `weight` is."""
    return PRODUCT(weight, x, absorbing=(True, False))


def folds_exactly(x: Node, *_: Node, combine: Elementwise | None, **__: Any) -> bool:
    """Return whether combining elements like those of `x` gives the same bits in any order."""
    return x.dtype.kind != "c" and (x.dtype.kind != "f" or combine not in (ADD, MULTIPLY))
