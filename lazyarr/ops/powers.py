"""Powers whose exponent is a constant, as products and roots.

The commonest are recorded so, and have the same bits on every back end. The others stay `pow`,
whose derivative is shorter, until they are compiled.
"""

import math

import numpy as np

from lazyarr.ir.dtypes import FLOAT64, NDArray
from lazyarr.ir.node import Node
from lazyarr.ir.trace import known_as
from lazyarr.ops.elementwise import (
    ABS,
    ADD,
    DIVIDE,
    DIVISION,
    EQUAL,
    LESS,
    MULTIPLY,
    POW,
    POW_BY_SCALAR,
    SQRT,
    SUBTRACT,
    WHERE,
    Elementwise,
    add_tangents,
    cast,
    no_slope,
    times,
)
from lazyarr.ops.sources import CONSTANT, full_like

_SHORTCUTS = {2: "square", -1: "reciprocal", 0.5: "sqrt"}  # that NumPy takes for `**`
_MAX_EXPONENT = 64
# The roundings that may go uncorrected, each counted as often as later steps multiply its error.
_SPARE_ROUNDINGS = 3


def _product_error(x: NDArray, y: NDArray) -> NDArray:
    """Dekker's method: cut each factor into halves whose products are exact."""
    a, b = (v * 134217729.0 - (v * 134217729.0 - v) for v in (x, y))
    error: NDArray = a * b - x * y + a * (y - b) + (x - a) * b + (x - a) * (y - b)
    return error


# What rounding takes from the product of two float64, unless that overflows or underflows.
PRODUCT_ERROR = Elementwise(
    name="product_error",
    infer=lambda x, y: x.spec,
    numpy=_product_error,
    jvp=no_slope,
    exact=lambda x, y: False,
)

# A primitive, because at zero the product rule would multiply zero by infinity.
TIMES_ROOT = Elementwise(
    name="times_root",
    infer=lambda x: x.spec,
    numpy=lambda x: np.sqrt(x) * x,
    expand=lambda x: MULTIPLY(SQRT(x), x),
    jvp=times(lambda y, x: MULTIPLY(SQRT(x), 1.5)),
    cost=DIVISION,
)


def power(base: Node, exponent: Node, *, takes_root: bool = False) -> Node:
    """Record `base ** exponent`. If it `takes_root`, an exponent of 0.5 means a square root."""
    if exponent.op is not CONSTANT:
        return (POW_BY_SCALAR if takes_root else POW)(base, exponent)
    number = exponent.params["value"]
    if base.dtype.kind == "i" and number < 0 and base.size:
        raise ValueError("Integers to negative integer powers are not allowed.")
    result = SQRT(base) if takes_root and number == 0.5 else _common_power(base, number)
    result = result or POW(base, exponent)
    if result is not base:
        name = _SHORTCUTS.get(number.item(), "power") if base.shape else "power"
        result.origin = known_as(name, result.origin)
    return result


def _common_power(x: Node, exponent: float) -> Node | None:
    if exponent in (1, 2) or (x.dtype.kind != "c" and exponent in (3, 4)):
        return _repeated_product(x, int(exponent.real))
    if x.dtype.kind != "f":
        return None
    if exponent == 0:
        return full_like(x, 1)
    if exponent in (-1, -2):
        return DIVIDE(1, x) if exponent == -1 else DIVIDE(DIVIDE(1, x), x)
    if exponent in (0.5, -0.5, 1.5, -1.5):
        x = _radicand(x)
        if exponent > 0:
            return SQRT(x) if exponent == 0.5 else TIMES_ROOT(x)
        return DIVIDE(1, SQRT(x)) if exponent == -0.5 else DIVIDE(DIVIDE(1, SQRT(x)), x)
    return None


def _radicand(x: Node) -> Node:
    """pow, unlike sqrt, treats -0 and -inf as positive."""
    return WHERE(EQUAL(x, -math.inf), math.inf, ADD(x, 0))


def _expand(x: Node, y: Node) -> Node | None:
    if y.op is not CONSTANT or x.dtype.kind == "c":
        return None
    exponent = y.params["value"]
    if x.dtype.kind != "f":
        return None if exponent < 0 else _repeated_product(x, int(exponent))
    if common := _common_power(x, exponent):
        return common
    if exponent == 2.5:
        x = _radicand(x)
        return MULTIPLY(MULTIPLY(x, x), SQRT(x))
    if not abs(exponent) <= _MAX_EXPONENT or exponent % 1:
        return None
    if x.dtype == FLOAT64:
        return _corrected_product(x, int(exponent))
    product = _repeated_product(cast(x, FLOAT64), abs(int(exponent)))
    return cast(product if exponent > 0 else DIVIDE(1, product), x.dtype)


def _expand_by_scalar(x: Node, y: Node) -> Node | None:
    if y.op is not CONSTANT:
        return None
    return SQRT(x) if y.params["value"] == 0.5 else _expand(x, y) or POW(x, y)


POW.expand, POW_BY_SCALAR.expand = _expand, _expand_by_scalar


def _squarings(count: int) -> list[bool]:
    """Return the steps that raise x to `count`: true to square, false to multiply by x."""
    return [step for bit in f"{count:b}"[1:] for step in [True, False][: 1 + int(bit)]]


def _repeated_product(x: Node, count: int) -> Node:
    result = x if count else full_like(x, 1)
    for squares in _squarings(count):
        result = MULTIPLY(result, result if squares else x)
    return result


def _corrected_product(x: Node, exponent: int) -> Node:
    """Return a whole power to within 4 ULP, by carrying what the early products lose.

    For `x**6` the steps give x**2, x**3 and x**6. The last two may round. What the first
    loses is carried along, as a tangent would be, and added back at the end.
    """
    steps = _squarings(abs(exponent))
    weights = [2 ** sum(steps[i + 1 :]) for i in range(len(steps))]
    base, base_lost = x, None
    if exponent < 0:  # first, since x**-exponent may overflow where the result is subnormal
        base = DIVIDE(1, x)
        base_lost = MULTIPLY(SUBTRACT(SUBTRACT(1, MULTIPLY(x, base)), PRODUCT_ERROR(x, base)), base)
    result, lost = base, base_lost
    for i, squares in enumerate(steps):
        factor = result if squares else base
        if squares:
            lost = lost and MULTIPLY(lost, ADD(result, result))
        else:
            lost = add_tangents(
                lost and MULTIPLY(lost, base), base_lost and MULTIPLY(base_lost, result)
            )
        if sum(weights[i:]) > _SPARE_ROUNDINGS:
            lost = add_tangents(lost, PRODUCT_ERROR(result, factor))
        result = MULTIPLY(result, factor)
    assert lost is not None
    return WHERE(LESS(ABS(lost), ABS(result)), ADD(result, lost), result)
