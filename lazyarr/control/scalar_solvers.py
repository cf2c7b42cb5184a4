"""Roots and minima of a function of one number, as native loops that take SciPy's steps.

Each solver takes the function, its starting points, the function's constants and its options, and
gives the solution and whether it converged.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from lazyarr.control.while_loop import iterate
from lazyarr.ir.dtypes import BOOL, FLOAT64
from lazyarr.ir.graph import Graph
from lazyarr.ops.elementwise import ISFINITE, SIGN
from lazyarr.ops.sources import constant
from lazyarr.ops.terms import Term, apply, isnan, maximum, minimum, where

Functions = Sequence[Graph]
"""The function, and as many of its derivatives as the method uses."""
Terms = Sequence[Term]

_EPS = 2.0**-52
_GOLDEN = (3 - math.sqrt(5)) / 2
_MAX_WIDENINGS = 1000
_is_finite = functools.partial(apply, ISFINITE)


def _number(value: float) -> Term:
    return Term(constant(value, FLOAT64))


def _value(function: Graph, x: Term, constants: Terms) -> Term:
    return Term(function(x.reshape((1,)).node, *(c.node for c in constants))[0]).reshape(())


def _either(condition: Term, these: Terms, those: Terms) -> list[Term]:
    return [where(condition, x, y) for x, y in zip(these, those, strict=True)]


def _until(
    is_done: Callable[[Terms], Term],
    step: Callable[[Terms, Terms], Terms],
    state: Terms,
    constants: Terms,
    most: int,
) -> list[Term]:
    def counted(taken: Term, *leaves: Term) -> list[Term]:
        new = step(leaves[: len(state)], leaves[len(state) :])
        return [taken + 1, *new, ~is_done(new) & (taken + 1 < most)]

    start = ~is_done(state) & Term(constant(most > 0, BOOL))
    return iterate(counted, start, [_number(0), *state], constants)[1:]


def bracketed_root(
    method: str,
    functions: Functions,
    points: Terms,
    constants: Terms,
    *,
    xtol: float = 2e-12,
    rtol: float = 4 * _EPS,
    maxiter: int = 100,
) -> tuple[Term, Term]:
    """Brent's method, or bisection. The root lies between the best point `x` and `far`."""

    def arranged(state: Terms) -> list[Term]:
        x, fx, old, f_old, far, f_far, last, before = state
        has_crossed = apply(SIGN, fx) * apply(SIGN, f_old) < 0
        far, f_far, last, before = _either(has_crossed, [old, f_old, x - old, x - old], state[4:])
        kept = [x, fx, old, f_old, far, f_far]
        return [*_either(abs(f_far) < abs(fx), [far, f_far, x, fx, x, fx], kept), last, before]

    def is_close(state: Terms) -> Term:
        return state[1].equals(0) | (abs(state[4] - state[0]) < xtol + rtol * abs(state[0]))

    def step(state: Terms, constants: Terms) -> Terms:
        x, fx, old, f_old, far, f_far, last, before = state
        least, half = (xtol + rtol * abs(x)) / 2, (far - x) / 2
        near_slope, far_slope = (f_old - fx) / (old - x), (f_far - fx) / (far - x)
        curved = (f_far * far_slope - f_old * near_slope) / (
            far_slope * near_slope * (f_far - f_old)
        )
        trial = -fx * where(old.equals(far), 1 / near_slope, curved)
        is_good = (abs(before) > least) & (abs(fx) < abs(f_old))
        is_good &= 2 * abs(trial) < minimum(abs(before), 3 * abs(half) - least)
        last, before = (
            [half, half] if method == "bisect" else _either(is_good, [trial, last], [half, half])
        )
        new = x + where(abs(last) > least, last, where(half > 0, least, -least))
        return arranged(
            [new, _value(functions[0], new, constants), x, fx, far, f_far, last, before]
        )

    (a, b), (fa, fb) = points, (_value(functions[0], x, constants) for x in points)
    is_valid = (apply(SIGN, fa) * apply(SIGN, fb) <= 0) & _is_finite(a) & _is_finite(b)
    state = arranged([b, where(is_valid, fb, math.nan), a, fa, a, fa, b - a, b - a])
    state = _until(lambda x: is_close(x) | isnan(x[1]), step, state, constants, maxiter)
    return where(isnan(state[1]), math.nan, state[0]), is_close(state) & _is_finite(state[1])


def guessed_root(
    method: str,
    functions: Functions,
    points: Terms,
    constants: Terms,
    *,
    xtol: float = 1.48e-8,
    rtol: float = 0.0,
    maxiter: int = 50,
) -> tuple[Term, Term]:
    """The methods of Newton and Halley, or the secant's."""

    def is_close(state: Terms) -> Term:
        return abs(state[0] - state[2]) <= xtol + rtol * abs(state[2])

    def step(state: Terms, constants: Terms) -> Terms:
        x, fx, old, f_old = state
        slope, *curvature = [_value(f, x, constants) for f in functions[1:]] or [
            (fx - f_old) / (x - old)
        ]
        move = fx / slope
        for bend in (move * second / slope / 2 for second in curvature):
            move = where(abs(bend) < 1, move / (1 - bend), move)
        new = where(fx.equals(0), x, x - move)
        is_stuck = ~_is_finite(new)
        new = where(is_stuck, x, new)
        return [new, where(is_stuck, math.nan, _value(functions[0], new, constants)), x, fx]

    x, f = points[0], functools.partial(_value, functions[0], constants=constants)
    state = [x, f(x), _number(math.nan), _number(math.nan)]
    if method == "secant":
        other = points[1] if points[1:] else x * (1 + 1e-4) + where(x >= 0, 1e-4, -1e-4)
        second = [where(other.equals(x), math.nan, other), f(other)]
        state = _either(abs(second[1]) < abs(state[1]), state[:2] + second, second + state[:2])
    state = _until(lambda x: is_close(x) | isnan(x[1]), step, state, constants, maxiter)
    return state[0], is_close(state) & _is_finite(state[1]) & _is_finite(state[0])


def _bracket(function: Graph, points: Terms, constants: Terms) -> tuple[Terms, Term]:
    """Return three points whose middle one is the lowest, and whether there are such."""

    def step(state: Terms, constants: Terms) -> Terms:
        _, _, b, fb, c, fc = state
        new = c + (1 / _GOLDEN - 1) * (c - b)
        return [b, fb, c, fc, new, _value(function, new, constants)]

    state = [y for x in points or map(_number, (0, 1)) for y in (x, _value(function, x, constants))]
    if len(state) == 4:
        state = _either(state[1] < state[3], state[2:] + state[:2], state)
        state = [*step([*state[:2], *state], constants)]
        state = _until(lambda x: ~(x[5] < x[3]), step, state, constants, _MAX_WIDENINGS)
    a, fa, b, fb, c, fc = state
    is_dip = (fb <= fa) & (fb <= fc) & ((fb < fa) | (fb < fc))
    return [a, b, c], is_dip & ((a - b) * (b - c) > 0) & _is_finite(a - c)


def scalar_minimum(
    method: str,
    functions: Functions,
    points: Terms,
    constants: Terms,
    *,
    xtol: float = 1.48e-8,
    xatol: float = 3e-11,
    maxiter: int = 500,
) -> tuple[Term, Term]:
    """Brent's method, or golden sections. The three best points are `x`, `w` and `v`."""

    def is_close(state: Terms) -> Term:
        x, low, high = state[0], state[6], state[7]
        return abs(x - (low + high) / 2) <= 2 * (xtol * abs(x) + xatol / 3) - (high - low) / 2

    def step(state: Terms, constants: Terms) -> Terms:
        x, fx, w, fw, v, fv, low, high, last, before = state
        least, middle = xtol * abs(x) + xatol / 3, (low + high) / 2
        r, q = (x - w) * (fx - fv), (x - v) * (fx - fw)
        trial = ((x - v) * q - (x - w) * r) / (2 * (r - q))
        is_good = (abs(before) > least) & (abs(trial) < abs(before) / 2)
        is_good &= (trial > low - x) & (trial < high - x)
        is_at_edge = minimum(x + trial - low, high - x - trial) < 2 * least
        trial = where(is_at_edge, where(middle >= x, least, -least), trial)
        room = where(x >= middle, low, high) - x
        section = [_GOLDEN * room, room]
        last, before = section if method == "golden" else _either(is_good, [trial, last], section)
        u = x + where(last >= 0, 1.0, -1.0) * maximum(abs(last), least)
        fu = _value(functions[0], u, constants)
        is_best, is_second = fu <= fx, (fu <= fw) | w.equals(x)
        is_third = (fu <= fv) | v.equals(x) | v.equals(w)
        rest = _either(is_second, [u, fu, w, fw], [w, fw, *_either(is_third, [u, fu], [v, fv])])
        edge = where(is_best, x, u)
        sides = _either(is_best.equals(u >= x), [edge, high], [low, edge])
        return [*_either(is_best, [u, fu, x, fx, w, fw], [x, fx, *rest]), *sides, last, before]

    if method == "bounded":
        low, high = points
        x, is_valid = low + _GOLDEN * (high - low), (low <= high) & _is_finite(high - low)
    else:
        (a, x, c), is_valid = _bracket(functions[0], points, constants)
        low, high = minimum(a, c), maximum(a, c)
    x = where(is_valid, x, math.nan)
    state = [*[x, _value(functions[0], x, constants)] * 3, low, high, _number(0), _number(0)]
    state = _until(lambda x: is_close(x) | isnan(x[0]), step, state, constants, maxiter)
    return state[0], is_close(state) & _is_finite(state[1])


SOLVERS: dict[str, Any] = {
    **dict.fromkeys(["brentq", "brenth", "bisect", "ridder", "toms748"], bracketed_root),
    **dict.fromkeys(["newton", "secant", "halley"], guessed_root),
    **dict.fromkeys(["brent", "golden"], scalar_minimum),
    "bounded": functools.partial(scalar_minimum, xatol=1e-5),
}
