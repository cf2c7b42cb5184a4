"""The LU factorisation with row pivoting, packed as LAPACK packs it. It needs SciPy."""

import importlib
from collections.abc import Sequence

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.node import MultiOp, Node, Op, Spec
from lazyarr.ops.linalg.stacks import diagonals, on_matrices, triangle
from lazyarr.ops.linalg.systems import solve_triangular
from lazyarr.ops.terms import Term, count, where

_INT32 = np.dtype(np.int32)


def _factor(a: NDArray) -> tuple[NDArray, NDArray]:
    (getrf,) = importlib.import_module("scipy.linalg").get_lapack_funcs(["getrf"], [a])
    packed, pivots = np.empty(a.shape, a.dtype), np.empty(a.shape[:-1], _INT32)
    for index in np.ndindex(a.shape[:-2]) if a.size else ():
        packed[index], pivots[index], _ = getrf(a[index])
    return packed, pivots


def _row_order(pivots: NDArray) -> NDArray:
    order = np.empty(pivots.shape, _INT32)
    for index in np.ndindex(pivots.shape[:-1]):
        rows = list(range(pivots.shape[-1]))
        for i, j in enumerate(pivots[index].tolist()):
            rows[i], rows[j] = rows[j], rows[i]
        order[index] = rows
    return order


# From the rows that were swapped in turn, to the order that the rows then have.
ROW_ORDER: Op = Op(
    name="row_order",
    infer=lambda pivots: Spec(pivots.shape, _INT32),
    numpy=_row_order,
    jvp=lambda tangents, out, pivots: None,
    batch=lambda batched, pivots: ROW_ORDER(pivots),
    fallible=True,
)


def factors(packed: Term, pivots: Term) -> tuple[Term, Term, Term]:
    """Return P, L and U, whose product is the matrix."""
    is_moved = count(packed.shape[-1]).column().equals(Term(ROW_ORDER(pivots.node)).row())
    lower = where(diagonals(packed).equals(0), 1, triangle(packed, upper=False))
    return is_moved.astype(packed.dtype), lower, triangle(packed, upper=True)


def _jvp(
    tangents: Sequence[Term], out: Sequence[Term], a: Term, *, raises: bool
) -> list[Term | None]:
    permutation, lower, upper = factors(*out)
    half = solve_triangular(lower, permutation.T @ tangents[0], upper=False, raises=raises)
    change = solve_triangular(upper.T, half.T, upper=False, raises=raises).T
    above = triangle(change, upper=True)
    return [lower @ (change - above) + above @ upper, None]


def _specs(a: Node, *, raises: bool) -> list[Spec]:
    return [a.spec, Spec(a.shape[:-1], _INT32)]


# Of square matrices. It gives the factors in one matrix, and the pivots.
LU: MultiOp = on_matrices(MultiOp, "lu", infer=_specs, numpy=_factor, jvp=_jvp)
