"""Linear systems, inverses and ranks."""

from collections.abc import Callable

import numpy as np
from numpy.linalg import LinAlgError

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.linalg.factorisations import svdvals
from lazyarr.api.linalg.matrices import as_read, floating, matrices, raises
from lazyarr.ir.dtypes import INT64, real_dtype
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import cast
from lazyarr.ops.linalg import systems
from lazyarr.ops.linalg.least_squares import LEAST_SQUARES
from lazyarr.ops.movement import broadcast, reshape
from lazyarr.ops.sources import constant
from lazyarr.ops.terms import Term, identity_like

Tolerance = float | Array | None


def _system(a: Node, right: Array) -> tuple[Node, Node, bool]:
    """Return both sides as matrices of one dtype, and whether the right side was a vector."""
    b = floating(right)
    is_vector = b.ndim == 1
    if not b.ndim or b.shape[-1 if is_vector else -2] != a.shape[-2]:
        raise LinAlgError(
            f"a right side of shape {b.shape} does not fit a matrix of shape {a.shape}: "
            f"it must have shape ({a.shape[-2]},) or (..., {a.shape[-2]}, k)"
        )
    dtype = np.result_type(a.dtype, b.dtype)
    return cast(a, dtype), cast(reshape(b, (b.size, 1)) if is_vector else b, dtype), is_vector


def solved(divide: Callable[[Term, Term], Term], x1: Array, x2: Array) -> Array:
    """Return the solution of square systems, which `divide` gets as stacks of one shape."""
    a, b, is_vector = _system(matrices(x1, square=True), x2)
    stack = operands.common_shape(a.shape[:-2], b.shape[:-2])
    y = divide(*(Term(broadcast(x, stack + x.shape[-2:])) for x in (a, b))).node
    return wrap(reshape(y, y.shape[:-1]) if is_vector else y)


def solve(x1: Array, x2: Array, /) -> Array:
    """Return `y` such that `x1 @ y == x2`. `x2` is a vector only if it has one axis."""
    return solved(lambda a, b: systems.solve(a, b, raises=raises()), x1, x2)


def inv(x: Array, /) -> Array:
    """Return the inverse of each matrix."""
    return wrap(systems.invert(Term(matrices(x, square=True)), raises=raises()).node)


def _relative(a: Node, rtol: Tolerance) -> Node:
    """Return the relative tolerance for the singular values of each matrix."""
    dtype = real_dtype(a.dtype)
    if rtol is None:
        return (
            Term(constant(max(a.shape[-2:]), dtype, a.shape[:-2])) * float(np.finfo(dtype).eps)
        ).node
    return operands.as_node(rtol, dtype)


def _one_of(old: Tolerance, rtol: Tolerance, name: str) -> Tolerance:
    if old is not None and rtol is not None:
        raise ValueError(f"give `{name}` or `rtol`, not both")
    return rtol if old is None else old


def pinv(
    x: Array, /, rcond: Tolerance = None, hermitian: bool = False, *, rtol: Tolerance = None
) -> Array:
    """Return the pseudo-inverse, dropping singular values up to `rtol` times the largest.

    `rtol`, or `rcond`, defaults to `max(M, N) * eps`.
    """
    node = as_read(x, hermitian)
    cutoff = _relative(node, _one_of(rcond, rtol, "rcond"))
    stack = operands.common_shape(node.shape[:-2], cutoff.shape)
    a = Term(broadcast(node, stack + node.shape[-2:]))
    is_tall = a.shape[-2] > a.shape[-1]
    wide = a.H if is_tall else a  # needs the smaller identity
    identity = identity_like(wide, wide.shape[-2])
    inverse = Term(
        LEAST_SQUARES(wide.node, identity.node, broadcast(cutoff, stack), raises=raises())
    )
    return wrap((inverse.H if is_tall else inverse).node)


def matrix_rank(
    x: Array, /, tol: Tolerance = None, hermitian: bool = False, *, rtol: Tolerance = None
) -> Array:
    """Return the number of singular values above `tol`, or above `rtol` times the largest.

    `rtol` defaults to `max(M, N) * eps`.
    """
    node = floating(x)
    a = reshape(node, (1, node.size)) if node.ndim < 2 else as_read(x, hermitian)
    cutoff = Term(_relative(a, _one_of(tol, rtol, "tol"))).column()
    operands.common_shape(a.shape[:-2], cutoff.shape[:-1])
    values = Term(svdvals(wrap(a))._node)
    if tol is None and values.shape[-1]:
        cutoff = cutoff * values.part(-1, 0, 1)
    return result((values > cutoff).astype(INT64).sum(-1).node)


def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """Return the least-squares solution, the squared residuals, the rank and the singular values.

    There is a residual for each column of `b` whenever `a` has more rows than columns.
    """
    matrix, right, is_vector = _system(matrices(a), b)
    if matrix.ndim != 2 or right.ndim != 2:
        raise LinAlgError(f"lstsq takes one matrix, not shape {matrix.shape}: use vmap for a stack")
    if isinstance(rcond, int | float) and rcond < 0:
        rcond = float(np.finfo(matrix.dtype).eps) / 2  # LAPACK's machine precision
    x = LEAST_SQUARES(matrix, right, _relative(matrix, rcond), raises=raises())
    misfit = Term(right) - Term(matrix) @ Term(x)
    residuals = (misfit.conj() * misfit).real().sum(0)
    if matrix.shape[0] <= matrix.shape[1]:
        residuals = residuals.part(0, 0, 0)
    return (
        wrap(reshape(x, x.shape[:1]) if is_vector else x),
        wrap(residuals.node),
        matrix_rank(wrap(matrix), rtol=rcond),
        svdvals(wrap(matrix)),
    )
