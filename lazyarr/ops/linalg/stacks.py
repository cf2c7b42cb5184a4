"""What the primitives on stacks of matrices have in common."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.facts import work
from lazyarr.ir.node import MultiOp, Node, Op
from lazyarr.ops.linalg.small import is_small
from lazyarr.ops.movement import all_batched, move_axis, reshape
from lazyarr.ops.terms import Term, diagonal_number, on_terms, where

_Op = TypeVar("_Op", bound=Op)
_LEAST_SHARED_WORK = 1 << 23


def repays_threads(call: Node) -> bool:
    """Return whether LAPACK's threads gain more than they then take from kernels by spinning."""
    return work(call) >= _LEAST_SHARED_WORK


def diagonals(x: Term) -> Term:
    return diagonal_number(*x.shape[-2:])


def diagonal(x: Term) -> Term:
    return where(diagonals(x).equals(0), x, 0).sum(-1)


def triangle(x: Term, *, upper: bool) -> Term:
    return where(diagonals(x) >= 0 if upper else diagonals(x) <= 0, x, 0)


def hermitian(x: Term, *, upper: bool) -> Term:
    """Return the Hermitian matrix that one triangle of `x` stands for."""
    k = diagonals(x)
    return where(k.equals(0), x.real(), where(k > 0 if upper else k < 0, x, x.H))


def stack_axes(call: Node, position: int | None) -> Sequence[int]:
    return range(call.inputs[0].ndim - 2)


def _system_axes(call: Node, position: int | None) -> Sequence[int]:
    """Each right-hand side stands alone too."""
    return [*stack_axes(call, position), *[call.ndim - 1] * (position in (None, 1))]


def _sparing(op: Op, function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the `numpy` rule of `op`, which halves a stack to find the matrices that fail."""

    def results(arrays: Sequence[NDArray], params: dict[str, Any]) -> Sequence[NDArray]:
        try:
            value = function(*arrays, **params)
        except np.linalg.LinAlgError:
            stack = arrays[0].shape[:-2]
        else:
            return value if isinstance(op, MultiOp) else [value]
        if math.prod(stack) <= 1:
            specs = op.infer(*arrays, **params, raises=False)
            specs = specs if isinstance(op, MultiOp) else [specs]
            return [np.full(shape, math.nan, dtype) for shape, dtype in specs]
        axis = stack.index(max(stack))
        halves = zip(*(np.array_split(x, 2, axis) for x in arrays))
        return [np.concat(pair, axis) for pair in zip(*(results(h, params) for h in halves))]

    def numpy(*arrays: NDArray, raises: bool, **params: Any) -> Any:
        if raises:
            return function(*arrays, **params)
        found = results(arrays, params)
        return found if isinstance(op, MultiOp) else found[0]

    return numpy


def on_matrices(
    kind: type[_Op],
    name: str,
    *,
    infer: Callable[..., Any],
    numpy: Callable[..., Any],
    jvp: Callable[..., Any],
    expand: Callable[..., Any] | None = None,
    **rules: Any,
) -> _Op:
    """Return a primitive that treats each matrix alone. `jvp` and `expand` work on terms."""

    def batch(batched: Sequence[bool], *inputs: Node, **params: Any) -> Any:
        make = op.results if isinstance(op, MultiOp) else op
        return make(*all_batched(batched, inputs), **params)

    defaults: dict[str, Any] = {
        "batch": batch,
        "calls_lapack": True,
        "expands": is_small,
        "mapped_axes": stack_axes,
        "work": lambda a, *rest, **_: (
            sum(x.size for x in (a, *rest)) * (1 + min(a.shape[-2:]) // 8)
        ),
        "fallible": lambda *inputs, raises, **_: raises,
    }
    op = kind(
        name=name,
        infer=infer,
        numpy=numpy,
        jvp=on_terms(jvp),
        expand=expand and on_terms(expand),
        **defaults | rules,
    )
    op.numpy = _sparing(op, numpy)
    return op


def on_systems(name: str, **rules: Any) -> Op:
    """Return a primitive that divides the columns of its second operand by its first."""

    def batch(batched: Sequence[bool], a: Node, b: Node, *rest: Node, **params: Any) -> Node:
        if batched[0] or any(batched[2:]):
            return op(*all_batched(batched, (a, b, *rest)), **params)
        # One factorisation serves the whole batch, laid out as more columns.
        size, *stack, rows, columns = b.shape
        wide = reshape(move_axis(b, 0, b.ndim - 2), (*stack, rows, size * columns))
        solution = reshape(op(a, wide, *rest, **params), (*stack, a.shape[-1], size, columns))
        return move_axis(solution, b.ndim - 2, 0)

    op = on_matrices(
        Op,
        name,
        infer=lambda a, b, *_, **__: ((*a.shape[:-2], a.shape[-1], b.shape[-1]), a.dtype),
        batch=batch,
        mapped_axes=_system_axes,
        **rules,
    )
    return op
