"""Norms and condition numbers. Every norm has a slope of zero at zero."""

import math
from collections.abc import Sequence

from numpy.linalg import LinAlgError

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.api.linalg.factorisations import slogdet, svdvals
from lazyarr.api.linalg.matrices import floating, matrices, raises
from lazyarr.ir.dtypes import Shape
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import ISNAN, MAXIMUM, MINIMUM, ROOT_OF_SQUARES
from lazyarr.ops.linalg.systems import invert
from lazyarr.ops.linalg.undefined import with_corner
from lazyarr.ops.movement import permute, reshape
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import constant
from lazyarr.ops.terms import Term, apply, identity_like, where

Axes = int | Sequence[int] | None


def _power(x: Term, exponent: float) -> Term:
    return Term((wrap(x.node) ** exponent)._node)


def _vector_norm(node: Node, axes: Sequence[int], order: float) -> Node:
    if isinstance(order, str):
        raise ValueError(f"invalid norm order {order!r} for vectors: give a number")
    norms = _p_norm(node, axes, float(order))
    return with_corner(norms, node, axes) if order > 0 and order != 2 else norms


def _p_norm(node: Node, axes: Sequence[int], order: float) -> Node:
    x = Term(node)
    if order == 0:
        return reduce((~x.equals(0)).astype(x.real().dtype).node, axes)
    if order == 1:
        return reduce(abs(x).node, axes)
    if order == -math.inf:
        return reduce(abs(x).node, axes, MINIMUM)
    if order == math.inf and all(x.shape[axis] for axis in axes):
        return reduce(abs(x).node, axes, MAXIMUM)
    if order == math.inf:
        return constant(0, x.real().dtype, reduce(node, axes).shape)
    if order == 2:
        return ROOT_OF_SQUARES(reduce((x.conj() * x).real().node, axes))
    total = Term(reduce(_power(abs(x), order).node, axes))
    root = _power(total, 1 / order)
    return (where(total.equals(0), 0, root) if order > 0 else root).node


def _matrix_norm(x: Node, order: float | str | None) -> Node:
    rows, columns = x.ndim - 2, x.ndim - 1
    if order in (None, "fro", "f"):
        return _vector_norm(x, (rows, columns), 2)
    if order in ("nuc", 2, -2):
        parts = svdvals(wrap(x))._node
    elif order in (1, -1, math.inf, -math.inf):
        parts = _p_norm(x, [rows if order in (1, -1) else columns], 1)
    else:
        raise ValueError(
            f"invalid matrix norm order {order!r}: use 'fro', 'nuc', 1, 2, inf, -1, -2 or -inf"
        )
    norms = _p_norm(parts, [rows], 1 if order == "nuc" else math.inf * float(order or 0))
    is_euclidean = order in ("nuc", 2, -2) and min(x.shape[-2:]) == 1
    return with_corner(norms, x, (rows, columns), euclidean=is_euclidean)


def _shaped(norms: Node, shape: Shape, axes: Sequence[int], keepdims: bool) -> Array:
    kept = tuple(1 if axis in axes else n for axis, n in enumerate(shape))
    return result(reshape(norms, kept) if keepdims else norms)


def vector_norm(x: Array, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Array:
    """Return the `ord`-norm of the vectors along `axis`, by default of all elements."""
    node = floating(x)
    axes = operands.as_axes(axis, node.ndim)
    norms = _vector_norm(node, axes, 2 if ord is None else ord)
    return _shaped(norms, node.shape, axes, keepdims)


def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: float | str | None = "fro") -> Array:
    """Return a norm of each matrix: "fro", "nuc", 1, 2, inf, -1, -2 or -inf."""
    return norm(x, ord, (-2, -1), keepdims)


def norm(
    x: Array, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Array:
    """Return a vector norm over one axis, or a matrix norm over two, as NumPy does."""
    node = floating(x)
    axes = operands.as_axes(axis, node.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        norms = _vector_norm(node, axes, 2 if ord is None else ord)  # type: ignore[arg-type]
    elif len(axes) == 2:
        stack = [axis for axis in range(node.ndim) if axis not in axes]
        norms = _matrix_norm(permute(node, [*stack, *axes]), ord)
    else:
        raise ValueError(f"norm works on one axis or two, not {len(axes)}: see vector_norm")
    return _shaped(norms, node.shape, axes, keepdims)


def cond(x: Array, p: float | str | None = None) -> Array:
    """Return the condition number of each matrix in the norm `p`, by default the 2-norm."""
    a = Term(matrices(x, square=p not in (None, 2, -2)))
    if 0 in a.shape[-2:]:
        raise LinAlgError("cond is not defined on empty matrices")
    if p in (None, 2, -2):
        values = svdvals(wrap(a.node))
        largest, smallest = Term(values[..., 0]._node), Term(values[..., -1]._node)
        top, bottom = (smallest, largest) if p == -2 else (largest, smallest)
        ratio = where(largest.equals(0), 1, top) / bottom
    else:
        singular = Term(slogdet(wrap(a.node)).sign._node).equals(0)
        inverse = invert(
            where(singular.column().column(), identity_like(a, a.shape[-1]), a), raises=raises()
        )
        product = Term(_matrix_norm(a.node, p)) * Term(_matrix_norm(inverse.node, p))
        ratio = where(singular, math.inf, product)
    has_nan = Term(reduce(ISNAN(a.node), range(len(ratio.shape), len(a.shape)), MAXIMUM))
    return result(where(apply(ISNAN, ratio) & ~has_nan, math.inf, ratio).node)
