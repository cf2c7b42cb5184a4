"""Derivative rules whose textbook form cancels, near zero or in a tail.

The slope of each is a primitive with a rule of its own, so that the next derivative does not cancel
either. For example, the product rule would make the slope of `(1 - x) * (1 + x)` zero at 1e-20.
"""

from collections.abc import Callable, Sequence

from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import DIVISION, Elementwise
from lazyarr.ops.special.formula import by_slopes, formula
from lazyarr.ops.terms import Term, apply, exp, isinf, on_terms, sqrt, total, where


def _is_complex(x: Term) -> bool:
    return x.dtype.kind == "c"


def _times_i(z: Term) -> Term:
    """Multiply exactly: the sign of a zero decides the side of a branch cut."""
    return apply(scalar.COMPLEX, -apply(scalar.IMAG, z), z.real())


def _plus_one(z: Term) -> Term:
    """Add without changing the sign of an imaginary part of zero."""
    return z - complex(-1, 0) if _is_complex(z) else z + 1


def _sech_squared(x: Term, tanh: Term) -> Term:
    """Return `1 - tanh**2`, from `1 - |tanh| = (1 + |tanh|) exp(-2 |x|)`."""
    x, tanh = (where(x.real() < 0, -v, v) if _is_complex(x) else abs(v) for v in (x, tanh))
    return (1 + tanh) * (1 + tanh) * exp(-2 * x)


# The second operand is tanh(x). It saves a division, and is not differentiated.
SECH_SQUARED: Elementwise = formula(
    "sech_squared",
    _sech_squared,
    by_slopes(lambda out, x, tanh: -2 * out * apply(scalar.TANH, x)),
)

EXPIT: Elementwise = formula(
    "expit",
    lambda x: 1 / (1 + exp(-x)),
    by_slopes(lambda y, x: 0.25 * apply(SECH_SQUARED, 0.5 * x, 2 * y - 1)),
)

ATANH_SLOPE = formula(
    "atanh_slope",
    lambda x: 1 / (1 - x) / (1 + x) if _is_complex(x) else 1 / ((1 - x) * (1 + x)),
    by_slopes(lambda y, x: 2 * y * (x * y)),
    DIVISION,
)

ATAN_SLOPE = formula(
    "atan_slope",
    lambda x: apply(ATANH_SLOPE, _times_i(x)) if _is_complex(x) else 1 / (1 + x * x),
    by_slopes(lambda y, x: -2 * y * (x * y)),
    DIVISION,
)

ASIN_SLOPE = formula(
    "asin_slope",
    lambda x: (
        1
        / (sqrt(_plus_one(-x)) * sqrt(_plus_one(x)) if _is_complex(x) else sqrt((1 - x) * (1 + x)))
    ),
    by_slopes(lambda y, x: x * y * y * y),
    2 * DIVISION,
)

ACOSH_SLOPE = formula(
    "acosh_slope",
    lambda x: 1 / (sqrt(x - 1) * sqrt(_plus_one(x))),
    by_slopes(lambda y, x: -x * y * y * y),
    2 * DIVISION,
)

# `x / length`, where `length` is hypot(x, y) and is not differentiated. It is zero at the origin.
COSINE: Elementwise = formula(
    "direction_cosine",
    lambda x, y, length: x / _divisor(length),
    by_slopes(
        lambda out, x, y, r: (sine := apply(COSINE, y, x, r)) * sine / _divisor(r),
        lambda out, x, y, r: -out * apply(COSINE, y, x, r) / _divisor(r),
    ),
    DIVISION,
)


def _divisor(length: Term) -> Term:
    return Term(scalar.nonzero_divisor(length.node))


def _tan_slope(y: Term, x: Term) -> Term:
    return apply(SECH_SQUARED, _times_i(x), _times_i(y)) if _is_complex(x) else 1 + y * y


def _asinh_slope(y: Term, x: Term) -> Term:
    return apply(ASIN_SLOPE, _times_i(x)) if _is_complex(x) else 1 / apply(scalar.HYPOT, x, 1)


def _logaddexp_jvp(tangents: Sequence[Term | None], out: Term, x: Term, y: Term) -> Term:
    # Not exp(x - out), in which the rounding of a large `out` would show.
    gap = where(x.equals(y) & isinf(x), 0, x - y)
    dx, dy = tangents
    return total(dx and dx * apply(EXPIT, gap), dy and dy * apply(EXPIT, -gap))


def _gammaln_slope(y: Term, x: Term) -> Term:
    from lazyarr.ops.special.gamma import digamma  # few programs need it

    return digamma(x)


def _set_slopes(op: Elementwise, *slopes: Callable[..., Term]) -> None:
    op.jvp = on_terms(by_slopes(*slopes))


_set_slopes(scalar.GAMMALN, _gammaln_slope)
_set_slopes(scalar.TAN, _tan_slope)
_set_slopes(scalar.TANH, lambda y, x: apply(SECH_SQUARED, x, y))
_set_slopes(scalar.ASIN, lambda y, x: apply(ASIN_SLOPE, x))
_set_slopes(scalar.ACOS, lambda y, x: -apply(ASIN_SLOPE, x))
_set_slopes(scalar.ATAN, lambda y, x: apply(ATAN_SLOPE, x))
_set_slopes(scalar.ASINH, _asinh_slope)
_set_slopes(scalar.ACOSH, lambda y, x: apply(ACOSH_SLOPE, x))
_set_slopes(scalar.ATANH, lambda y, x: apply(ATANH_SLOPE, x))
_set_slopes(
    scalar.HYPOT, lambda r, x, y: apply(COSINE, x, y, r), lambda r, x, y: apply(COSINE, y, x, r)
)
scalar.LOGADDEXP.jvp = on_terms(_logaddexp_jvp)
