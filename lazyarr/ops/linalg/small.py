"""Small real matrices as arithmetic on their elements, which vectorises across a stack.

As in NumPy, the work is done in float64. Each function gives None for matrices that are not small.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import FLOAT64
from lazyarr.ops.assembly import concat
from lazyarr.ops.effects import CHECK
from lazyarr.ops.elementwise import BITWISE_XOR
from lazyarr.ops.movement import broadcast, reshape
from lazyarr.ops.sources import full_like
from lazyarr.ops.terms import Term, apply, log, maximum, minimum, sqrt, total, where

# The code grows as the cube of the size, so only a long stack repays compiling the larger ones.
_MAX_SIZE, _MAX_SIZE_IN_STACK, _LONG_STACK = 6, 8, 1024
_TINY, _BOOST = float(np.finfo(FLOAT64).tiny), 2.0**64

SINGULAR, INDEFINITE = "Singular matrix", "Matrix is not positive definite"

Elements = list[list[Term]]
"""Row by row. Each keeps the two axes of the matrix, with length one."""


def is_small(a: Any, *_: Any, **__: Any) -> bool:
    most = _MAX_SIZE_IN_STACK if math.prod(a.shape[:-2]) >= _LONG_STACK else _MAX_SIZE
    return bool(a.dtype.kind == "f" and 0 < a.shape[-1] <= most)


def _if_small(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def expand(a: Term, *rest: Term, **params: Any) -> Any:
        if not is_small(a):
            return None
        found = function(*(x.astype(FLOAT64) for x in (a, *rest)), **params)
        if isinstance(found, Term):
            return found.astype(a.dtype)
        return [x.astype(a.dtype) for x in found]

    return expand


def _rows(a: Term) -> list[Term]:
    return [a.part(-2, i, i + 1) for i in range(a.shape[-2])]


def _elements(a: Term) -> Elements:
    return [[row.part(-1, j, j + 1) for j in range(a.shape[-1])] for row in _rows(a)]


def _joined(pieces: Sequence[Term], axis: int) -> Term:
    return Term(concat([x.node for x in pieces], len(pieces[0].shape) + axis))


def _unless(failures: Sequence[Term], x: Term, message: str, raises: bool) -> Term:
    failed = functools.reduce(operator.or_, failures)
    if not raises:
        return where(failed, math.nan, x)
    condition = broadcast((~failed).node, x.shape)
    return Term(CHECK(condition, x.node, message=message, error=np.linalg.LinAlgError))


def _pivot(rows: Elements, k: int) -> Term:
    """Swap row `k` with the first that is largest in column `k`. Return whether that is another."""
    old, beats = list(rows[k]), []
    for row in rows[k + 1 :]:
        beats.append(larger := abs(row[k]) > abs(rows[k][k]))
        rows[k] = [where(larger, x, y) for x, y in zip(row, rows[k])]
    later = None
    for row, larger in zip(rows[::-1], beats[::-1]):
        chosen = larger if later is None else larger & ~later
        row[:] = [where(chosen, x, y) for x, y in zip(old, row)]
        later = larger if later is None else larger | later
    assert later is not None
    return later


def _eliminate(rows: Elements) -> list[Term]:
    """Overwrite `rows` with their LU factors, and return whether each column made a swap.

    Whatever lies beyond the leading square takes part. Sums and reciprocals are taken as
    OpenBLAS takes them, so that rounding mostly leaves the same matrices exactly singular.
    """

    def subtract_earlier(row: list[Term], j: int, k: int) -> None:
        if k:
            row[j] = row[j] - total(*(row[m] * rows[m][j] for m in range(k)))

    swaps = []
    for k in range(len(rows)):
        for row in rows[k:]:
            subtract_earlier(row, k, k)
        if rows[k + 1 :]:
            swaps.append(_pivot(rows, k))
            pivot = rows[k][k]
            boost = where(abs(pivot) < _TINY, _BOOST, 1.0)  # or the reciprocal would overflow
            reciprocal = 1 / (pivot * boost)
            for row in rows[k + 1 :]:
                row[k] = row[k] * boost * reciprocal
        for j in range(k + 1, len(rows[k])):
            subtract_earlier(rows[k], j, k)
    return swaps


def _substitute(a: Elements, b: Sequence[Term], upper: bool, raises: bool) -> Term:
    order = range(len(a))[:: -1 if upper else 1]
    solved: dict[int, Term] = {}
    for i in order:
        rest = b[i]
        for j, x in solved.items():
            rest = rest - a[i][j] * x
        solved[i] = rest / a[i][i]
    solution = _joined([solved[i] for i in range(len(a))], -2)
    return _unless([a[i][i].equals(0) for i in order], solution, SINGULAR, raises)


@_if_small
def solve(a: Term, b: Term, *, raises: bool) -> Term:
    rows = [[*row, right] for row, right in zip(_elements(a), _rows(b))]
    _eliminate(rows)
    return _substitute(rows, [row[-1] for row in rows], True, raises)


@_if_small
def solve_triangular(a: Term, b: Term, *, upper: bool, raises: bool) -> Term:
    return _substitute(_elements(a), _rows(b), upper, raises)


@_if_small
def cholesky(a: Term, *, upper: bool, raises: bool) -> Term:
    rows, failures = _elements(a.T if upper else a), []
    zero = Term(full_like(rows[0][0].node, 0))
    for j, top in enumerate(rows):
        for row in rows[j:] if j else ():  # rounded as in `_eliminate`
            row[j] = row[j] - total(*(row[k] * top[k] for k in range(j)))
        failures.append(top[j] <= 0)
        top[j:] = sqrt(top[j]), *[zero] * (len(rows) - j - 1)
        for row in rows[j + 1 :]:
            row[j] = row[j] * (1 / top[j])
    lines = zip(*rows) if upper else rows
    factor = _joined([_joined(line, -1) for line in lines], -2)
    return _unless(failures, factor, INDEFINITE, raises)


def _sign_and_pivots(a: Term) -> tuple[Term, list[Term]]:
    """Return the sign of the determinant, and the absolute values whose product is the rest."""
    rows = _elements(a)
    swaps = _eliminate(rows)
    pivots = [row[i] for i, row in enumerate(rows)]
    flips = [*swaps, *(pivot < 0 for pivot in pivots)]
    negative = functools.reduce(functools.partial(apply, BITWISE_XOR), flips)
    singular = functools.reduce(operator.or_, [pivot.equals(0) for pivot in pivots])
    return where(singular, 0.0, where(negative, -1.0, 1.0)), [abs(pivot) for pivot in pivots]


def _number(x: Term) -> Term:
    return Term(reshape(x.node, x.shape[:-2]))


@_if_small
def det(a: Term, *, raises: bool) -> Term:
    sign, sizes = _sign_and_pivots(a)
    # The least times the greatest overflows or underflows only if the whole product does.
    while len(sizes) > 2:
        least, most, middle = minimum(*sizes[:2]), maximum(*sizes[:2]), []
        for size in sizes[2:]:
            least, size = minimum(least, size), maximum(least, size)
            most, size = maximum(most, size), minimum(most, size)
            middle.append(size)
        sizes = [least * most, *middle]
    return _number(where(sign.equals(0), 0, sign * functools.reduce(Term.__mul__, sizes)))


@_if_small
def slogdet(a: Term, *, raises: bool) -> list[Term]:
    sign, sizes = _sign_and_pivots(a)
    logarithm = functools.reduce(Term.__add__, map(log, sizes))
    return [_number(sign), _number(where(sign.equals(0), -math.inf, logarithm))]
