"""The standard's special values for complex functions, on top of the primitives, which are NumPy's.

Each differs only where a part is infinite, NaN or a zero's sign, so derivatives are untouched.
"""

import math

from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import COMPLEX, COPYSIGN, EQUAL, IMAG, ISFINITE, ISINF, REAL, WHERE


def _expm1(z: Node) -> Node:
    x, y = REAL(z), IMAG(z)
    w = scalar.EXPM1(COMPLEX(scalar.ADD(x, 0), y))  # which makes -0 positive
    vanishes = EQUAL(x, -math.inf)
    real = WHERE(ISFINITE(y), REAL(w), WHERE(EQUAL(x, math.inf), x, REAL(w)))
    imag = WHERE(ISFINITE(y), WHERE(EQUAL(y, 0), y, IMAG(w)), WHERE(vanishes, 0, IMAG(w)))
    is_usual = scalar.BITWISE_AND(ISFINITE(z), ISFINITE(w))
    return WHERE(is_usual, w, COMPLEX(WHERE(vanishes, -1, real), imag))


def _tanh(z: Node) -> Node:
    w = scalar.TANH(z)  # NumPy gives the zero at an infinity the sign of sin(2 * imag)
    return WHERE(ISINF(REAL(z)), COMPLEX(REAL(w), COPYSIGN(0, IMAG(z))), w)


def _tan(z: Node) -> Node:
    w = scalar.TAN(z)
    return WHERE(ISINF(IMAG(z)), COMPLEX(COPYSIGN(0, REAL(z)), IMAG(w)), w)


def _sign(z: Node) -> Node:
    return WHERE(scalar.ISNAN(z), complex(math.nan, math.nan), scalar.SIGN(z))


STANDARD_CASES = {scalar.EXPM1: _expm1, scalar.TANH: _tanh, scalar.TAN: _tan, scalar.SIGN: _sign}
