"""Every elementwise function and operator, on every dtype, against array-api-strict.

Each example has every pair of special values, followed by values that Hypothesis chose.
"""

import inspect
import operator

import numpy as np
import pytest
from array_api_strict import _elementwise_functions as chapter
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import lazyarr
from conformance.reference import (
    DTYPES,
    differing,
    effort,
    evaluated,
    from_reference,
    special_values,
    strict,
)

ARITY = {
    name: len(inspect.signature(getattr(strict, name)).parameters)
    for name in strict.__all__
    if hasattr(chapter, name)
    and inspect.isfunction(getattr(strict, name))
    and name not in ("asarray", "broadcast_to", "iinfo", "clip")
    and "_flags" not in name
}
ROUNDED = {
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "exp", "expm1"),
    *("hypot", "log", "log10", "log1p", "log2", "logaddexp", "pow", "sin", "sinh", "tan", "tanh"),
}
# For these, the standard leaves the sign of a zero open when the operands are -0 and +0.
EITHER_ZERO = {"maximum", "minimum"}
# For these, it leaves the sign of an infinite part open when the other part is NaN.
EITHER_INFINITY = {"sin", "sinh"}
UNARY_OPERATORS = ["neg", "pos", "abs", "invert"]
BINARY_OPERATORS = [
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift"),
    *("and_", "or_", "xor", "eq", "ne", "lt", "le", "gt", "ge"),
]
DRAWN = 8


def operands_of(dtype):
    special = special_values(dtype)
    # Complex functions are held to the reference at ordinary sizes and at the special values.
    elements = {"min_magnitude": 1e-3, "max_magnitude": 16} if dtype.kind == "c" else {}
    elements = {key: float(np.float32(bound)) for key, bound in elements.items()}
    pairs = np.reshape(np.meshgrid(special, special), (2, -1))
    drawn = arrays(dtype, (2, DRAWN), elements=elements, fill=st.nothing())
    return drawn.map(lambda values: np.concat([pairs, values], axis=1))


OPERANDS = st.fixed_dictionaries({dtype: operands_of(dtype) for dtype in DTYPES})


def in_domain(name, x1, x2):
    """Return the operands without what the standard forbids: negative exponents and shifts."""
    if x1.dtype.kind == "i" and (name == "pow" or name.endswith("shift")):
        x2 = np.maximum(x2, ~x2)
    elif x1.dtype.kind in "fc" and name.endswith("shift"):
        x2 = np.zeros_like(x2)  # or the reference objects to the values before the dtype
    return (x1, x2)[: ARITY[name]]


def reference_decides(name, operands, expected):
    """Return where the reference is the judge. `test_special_cases.py` covers the rest."""
    x1, x2 = operands[0], operands[-1]
    if name == "floor_divide":
        return ~np.isinf(x1) & ~np.isinf(x2)
    if x1.dtype.kind != "c":
        return True
    if name in ("expm1", "sign"):
        return np.isfinite(x1)
    if name in ("pow", "reciprocal"):  # left to the implementation
        return np.isfinite(x1) & np.isfinite(x2) & np.isfinite(expected) & (x1 != 0)
    return True


def tolerance(name, dtype):
    if dtype.kind == "c":
        # Each of these cancels in NumPy, so its error is relative to one.
        scale = name in ("log1p", "expm1")
        return {"ulps": 512 if name == "pow" else 16, "scale": scale, "signed_zeros": False}
    # Both sides may be 4 ULP from the truth.
    ulps = 8 if name in ROUNDED else 0
    return {"ulps": ulps, "scale": name == "logaddexp", "signed_zeros": name not in EITHER_ZERO}


@pytest.mark.parametrize("name", ARITY)
def test_function(name, backend):
    @effort(backend)
    @given(OPERANDS)
    def check(drawn):
        operands = {dtype: in_domain(name, *values) for dtype, values in drawn.items()}

        def call(xp, dtype):
            return getattr(xp, name)(*map(xp.asarray, operands[dtype]))

        wanted = from_reference(call)
        found = evaluated(call(lazyarr, dtype) for dtype in wanted)
        for dtype, [actual], [expected] in zip(wanted, found, evaluated(wanted.values())):
            wrong = differing(actual, expected, **tolerance(name, dtype))
            if name in EITHER_INFINITY:
                mirrored = ~differing(-actual, expected) & np.isnan(expected)
                wrong &= ~mirrored
            wrong &= reference_decides(name, operands[dtype], expected)
            table = [x[wrong][:5] for x in (*operands[dtype], actual, expected)]
            assert not wrong.any(), f"{dtype} operands, actual and expected: {table}"

    check()


@pytest.mark.parametrize("symbol", UNARY_OPERATORS + BINARY_OPERATORS)
def test_operator(symbol, backend):
    """Between arrays, with a Python scalar on either side, and in place."""
    plain = getattr(operator, symbol)
    in_place = getattr(operator, "i" + symbol.rstrip("_"), plain)

    def call(xp, dtype):
        x, y = (xp.asarray(np.array(values).astype(dtype)) for values in ([0, 5, 3], [2, 1, 3]))
        if symbol in UNARY_OPERATORS:
            return plain(x)
        number = dtype.type(2).item()
        return (
            plain(x, y),
            plain(x, number),
            plain(number, y),
            in_place(xp.asarray(x, copy=True), y),
        )

    wanted = from_reference(call)
    found = evaluated(call(lazyarr, dtype) for dtype in wanted)
    for dtype, actuals, expecteds in zip(wanted, found, evaluated(wanted.values())):
        for actual, expected in zip(actuals, expecteds, strict=True):
            assert not differing(actual, expected, **tolerance(symbol, dtype)).any(), dtype
