"""Operators on nodes, so that long formulas read as mathematics."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import DType, Shape
from lazyarr.ir.length import Length, span
from lazyarr.ir.node import Node
from lazyarr.nested import map_nested
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import Elementwise, cast
from lazyarr.ops.movement import broadcast, move_axis, reshape, slice_axis
from lazyarr.ops.reductions import MATMUL, reduce
from lazyarr.ops.sources import IOTA, constant


def _operators(op: Elementwise) -> tuple[Callable[[Term, Any], Term], ...]:
    return (lambda x, y: apply(op, x, y)), (lambda x, y: apply(op, y, x))


class Term:
    """A node whose operators broadcast and promote. Matrices lie in the last two axes."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.shape: Shape = node.shape
        self.dtype: DType = node.dtype

    __add__, __radd__ = _operators(scalar.ADD)
    __sub__, __rsub__ = _operators(scalar.SUBTRACT)
    __mul__, __rmul__ = _operators(scalar.MULTIPLY)
    __truediv__, __rtruediv__ = _operators(scalar.DIVIDE)
    __lt__, __gt__ = _operators(scalar.LESS)
    __le__, __ge__ = _operators(scalar.LESS_EQUAL)
    __and__ = _operators(scalar.BITWISE_AND)[0]
    __or__ = _operators(scalar.BITWISE_OR)[0]
    __xor__ = _operators(scalar.BITWISE_XOR)[0]
    __lshift__ = _operators(scalar.BITWISE_LEFT_SHIFT)[0]
    __rshift__ = _operators(scalar.BITWISE_RIGHT_SHIFT)[0]
    equals = _operators(scalar.EQUAL)[0]

    def __neg__(self) -> Term:
        return apply(scalar.NEGATIVE, self)

    def __abs__(self) -> Term:
        return apply(scalar.ABS, self)

    def __invert__(self) -> Term:
        return apply(scalar.BITWISE_INVERT, self)

    def __matmul__(self, other: Term) -> Term:
        return Term(MATMUL(self.node, other.node))

    def astype(self, dtype: DType) -> Term:
        return Term(cast(self.node, dtype))

    def reshape(self, shape: Shape) -> Term:
        return Term(reshape(self.node, shape))

    def broadcast_to(self, shape: Shape) -> Term:
        return Term(broadcast(self.node, shape))

    def conj(self) -> Term:
        return apply(scalar.CONJ, self) if self.dtype.kind == "c" else self

    def real(self) -> Term:
        return apply(scalar.REAL, self) if self.dtype.kind == "c" else self

    def sum(self, axis: int, *, keepdims: bool = False) -> Term:
        return Term(reduce(self.node, [axis % len(self.shape)], keepdims=keepdims))

    def part(self, axis: int, start: int, stop: int) -> Term:
        return Term(slice_axis(self.node, axis % len(self.shape), span(start, stop)))

    @property
    def T(self) -> Term:
        return Term(move_axis(self.node, len(self.shape) - 1, len(self.shape) - 2))

    @property
    def H(self) -> Term:
        return self.T.conj()

    def row(self) -> Term:
        """Return vectors as matrices of one row."""
        return Term(reshape(self.node, (*self.shape[:-1], 1, self.shape[-1])))

    def column(self) -> Term:
        """Return vectors as matrices of one column."""
        return Term(reshape(self.node, (*self.shape, 1)))


def _aligned(operands: tuple[Any, ...], shape: Shape = ()) -> list[Node]:
    kinds = (x.dtype if isinstance(x, Term) else 0 if type(x) is Length else x for x in operands)
    dtype = np.result_type(*kinds)
    for x in operands:
        if isinstance(x, Term) and x.shape != shape:
            rank = max(len(shape), len(x.shape))
            old, new = ((1,) * (rank - len(lengths)) + lengths for lengths in (shape, x.shape))
            shape = tuple(m if n == 1 else n for n, m in zip(old, new))
    return [
        broadcast(cast(x.node, dtype), shape) if isinstance(x, Term) else constant(x, dtype, shape)
        for x in operands
    ]


def apply(op: Elementwise, *operands: Term | complex, **params: Any) -> Term:
    """Return a scalar function of terms and Python numbers."""
    return Term(op(*_aligned(operands), **params))


def where(condition: Term, x: Term | complex, y: Term | complex) -> Term:
    chosen, other = _aligned((x, y), condition.shape)
    return Term(scalar.WHERE(broadcast(condition.node, chosen.shape), chosen, other))


exp = functools.partial(apply, scalar.EXP)
log = functools.partial(apply, scalar.LOG)
log1p = functools.partial(apply, scalar.LOG1P)
sqrt = functools.partial(apply, scalar.SQRT)
isnan = functools.partial(apply, scalar.ISNAN)
isinf = functools.partial(apply, scalar.ISINF)
minimum = functools.partial(apply, scalar.MINIMUM)
maximum = functools.partial(apply, scalar.MAXIMUM)


def count(length: int) -> Term:
    return Term(IOTA(length=length))


def diagonal_number(rows: int, columns: int) -> Term:
    """Return a matrix that is zero on the diagonal, positive above it and negative below."""
    return count(columns).row() - count(rows).column()


def identity_like(x: Term, size: int) -> Term:
    """Return an identity matrix of `size` for each matrix of `x`."""
    identity = diagonal_number(size, size).equals(0).astype(x.dtype)
    return Term(broadcast(identity.node, (*x.shape[:-2], size, size)))


def on_terms(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function on terms, or lists of them, into one on nodes."""

    @functools.wraps(rule)
    def on_nodes(*args: Any, **params: Any) -> Any:
        return map_nested(lambda x: x.node, Term, rule(*map_nested(Term, Node, args), **params))

    return on_nodes


def total(*terms: Term | None) -> Term:
    """Return the sum of the terms that are not None, which stands for a zero tangent."""
    return functools.reduce(Term.__add__, [term for term in terms if term is not None])
