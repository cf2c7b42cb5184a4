"""Triangular systems and Cholesky factors, as in `scipy.linalg`.

Nothing is overwritten or checked for being finite, so those flags have no effect.
"""

from collections.abc import Hashable
from typing import Any

from lazyarr.api.arrays.array import Array, wrap
from lazyarr.api.linalg.matrices import matrices, raises
from lazyarr.api.linalg.systems import solved
from lazyarr.ops.linalg import systems
from lazyarr.ops.linalg.stacks import diagonals
from lazyarr.ops.terms import Term, where

_TRANSPOSITIONS = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Return `x` such that `a @ x == b`, reading only the upper (or `lower`) triangle of `a`.

    With `trans` 1 or "T" the system has the transpose of `a`, and with 2 or "C" its adjoint.
    """
    if not isinstance(trans, Hashable) or trans not in _TRANSPOSITIONS:
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    form = _TRANSPOSITIONS[trans]

    def divide(a: Term, b: Term) -> Term:
        a = where(diagonals(a).equals(0), 1, a) if unit_diagonal else a
        a = a if form == "N" else a.T if form == "T" else a.H
        return systems.solve_triangular(a, b, upper=bool(lower) != (form == "N"), raises=raises())

    return solved(divide, a, b)


def cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """Return the upper (or `lower`) Cholesky factor, and `lower`: what `cho_solve` takes."""
    factor = systems.CHOLESKY(matrices(a, square=True), upper=not lower, raises=raises())
    return wrap(factor), lower


def cho_solve(
    c_and_lower: tuple[Array, Any], b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """Return `x` such that `a @ x == b`, given what `cho_factor(a)` returns."""
    if not isinstance(c_and_lower, tuple | list) or len(c_and_lower) != 2:
        raise TypeError("cho_solve takes a pair: the factor, and whether it is the lower one")
    factor, is_lower = c_and_lower

    def divide(c: Term, b: Term) -> Term:
        lower = c if is_lower else c.H
        half = systems.solve_triangular(lower, b, upper=False, raises=raises())
        return systems.solve_triangular(lower.H, half, upper=True, raises=raises())

    return solved(divide, factor, b)
