"""The curvature of a function of eigenvalues or singular values `w`, where some of them are equal.

Its gradient is `left @ diag(g) @ right.H`, where `g` holds its slopes in `w`. The derivative of
that has the factors `(g[j] - g[i]) / (w[j] - w[i])`, which at a tie are 0 / 0. If the function
treats the tied values alike, as a sum over them does, L'Hôpital's rule gives the limit: move them
apart, and see how `g` responds. Otherwise there is no limit, and the result is not finite.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.graph import PARAMETER, Graph, equivalent, toposort
from lazyarr.ir.node import Node, Op
from lazyarr.ops.elementwise import MAXIMUM, SIN, Elementwise
from lazyarr.ops.linalg.stacks import diagonals
from lazyarr.ops.linalg.undefined import without_slope
from lazyarr.ops.movement import Movement, all_batched, broadcast, reshape, viewed
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import or_zeros
from lazyarr.ops.terms import Term, apply, count, maximum, on_terms, total, where
from lazyarr.transforms.forward import is_differentiable, jvp

# Tied values come out of LAPACK within this many roundings of the largest.
_ROUNDINGS = 16


def _rounding(x: Term) -> float:
    return _ROUNDINGS * float(np.finfo(x.dtype).eps)


def _largest(values: Term) -> Term:
    """Return the largest absolute value for each matrix, with two axes of length one."""
    return Term(reduce(abs(values).node, [len(values.shape) - 1], MAXIMUM, keepdims=True)).row()


def noise(values: Term) -> Term:
    """Return how far apart rounding alone can put two of `values`."""
    return _rounding(values) * _largest(values)


def _differences(x: Term) -> Term:
    return x.row() - x.column()


def _sums(x: Term) -> Term:
    return x.row() + x.column()


def gaps(values: Term) -> Term:
    """Return `values[j] - values[i]`, or zero where that is only rounding, but they are not."""
    gap = _differences(values)
    if not values.shape[-1]:
        return gap
    tiny, size = noise(values), abs(values)
    return where((abs(gap) <= tiny) & (maximum(size.row(), size.column()) > tiny), 0, gap)


def tangent_of_spectrum(
    da: Term, a: Term, values: Term, left: Term, right: Term, *, singular: bool
) -> Term:
    """Return the tangent of the `values` of `a`, whose vectors are `left` and `right`."""
    return Term(PROJECT(*(x.node for x in (da, a, values, left, right)), singular=singular))


def _projected(da: Term, values: Term, left: Term, right: Term) -> Term:
    change = (left.conj() * (da @ right)).sum(-2)
    return change if values.dtype.kind == "c" else change.real()


def _project(da: NDArray, a: NDArray, values: NDArray, *vectors: NDArray, singular: bool) -> Any:
    change = (vectors[0].conj() * (da @ vectors[1])).sum(-2)
    return change if values.dtype.kind == "c" else change.real


def _project_jvp(
    tangents: Sequence[Term | None], out: Term, da: Term, *factors: Term, singular: bool
) -> Term | None:
    (dda, _, _, d_left, d_right), (_, values, left, right) = tangents, factors
    parts = (
        dda and tangent_of_spectrum(dda, *factors, singular=singular),
        d_left and _projected(da, values, d_left, right),
        d_right and _projected(da, values, left, d_right),
    )
    return total(*parts) if any(parts) else None


def _irregular(like: Node, seed: int) -> Node:
    """Return numbers with no pattern, from 1 to 3."""
    numbers = (2 + apply(SIN, (count(like.size) + seed) * (count(like.size) + 0.5))).astype(
        like.dtype
    )
    return reshape(numbers.node, like.shape)


def _responses(g: Node, values: Node) -> list[tuple[Term, Term]]:
    """Return two ways to move `values` apart, each with the tangent that it gives `g`.

    The second also stirs whatever else `g` reads. That may hide a dependence on `values`, as the
    carry of a loop can, and then the two disagree.
    """
    values, n = viewed(values), values.shape[-1]  # `vmap` may have repeated them
    order = toposort([g], stop=lambda node: node is values)
    own = [node for node in order if node.spec == values.spec and equivalent(node, values)]
    reached = set(own)
    for node in order:
        if not reached.isdisjoint(node.inputs):
            reached.add(node)

    def is_leaf(node: Node) -> bool:
        if node in reached:
            return node in own
        return not isinstance(node.op, Elementwise | Movement)

    leaves = [node for node in toposort([g], stop=is_leaf) if is_leaf(node)]
    graph, responses = Graph(leaves, [g]), []
    position = count(n).astype(values.dtype) + 1
    slant = 1 + 1j if values.dtype.kind == "c" else 1
    for stirs, probe in enumerate([position, position * position * (slant / n)]):
        moves = broadcast(probe.node, values.shape)
        tangents: list[Node | None] = [moves if x in own else None for x in leaves]
        for index, x in enumerate(leaves if stirs else ()):
            if x not in own and is_differentiable(x) and (x.inputs or x.op is PARAMETER):
                tangents[index] = _irregular(x, index)
        responses.append((probe, Term(or_zeros(jvp(graph, leaves, tangents).tangents[0], g))))
    return responses


def _ratio(
    pair: Callable[[Term], Term],
    divisor: Term,
    g: Term,
    values: Term,
    responses: Sequence[tuple[Term, Term]],
) -> Term:
    """Return `pair(g) / divisor`, or its limit where that is as near as the quotient's rounding."""
    (first, second), rounding = (pair(dg) / pair(probe) for probe, dg in responses), _rounding(g)
    scale = total(*(_sums(abs(dg)) / abs(pair(probe)) for probe, dg in responses))
    is_symmetric = abs(first - second) <= scale * math.sqrt(rounding)
    largest, misfit = _largest(values), abs(pair(g) - first * pair(values))
    is_near = abs(pair(values)) <= largest * rounding**0.25
    explains = misfit <= rounding * (_sums(abs(g)) + abs(first) * largest)
    return where(is_symmetric & is_near & explains, without_slope(first), pair(g) / divisor)


def _assemble_jvp(
    tangents: Sequence[Term | None], out: Term, g: Term, *factors: Term, singular: bool
) -> Term | None:
    (dg, da, *_), (_, values, left, right) = tangents, factors
    direct = dg and Term(ASSEMBLE(dg.node, *(x.node for x in factors), singular=singular))
    if da is None or not g.node.size:
        return direct
    responses = _responses(g.node, values.node)
    moved = da @ right
    change = left.H @ moved
    same = diagonals(change).equals(0)
    together = where(same, 0, _ratio(_differences, gaps(values), g, values, responses))
    if not singular:
        return total(direct, (right @ (change * together) @ left.H).T)
    apart = _ratio(_sums, _sums(values), g, values, responses)
    own = where(same, apart, 0).sum(-2, keepdims=True)
    apart = apart if change.dtype.kind == "c" else where(same, 0, apart)
    inside = (change + change.H) * (together * 0.5) + (change - change.H) * (apart * 0.5)
    turn = left @ inside @ right.H
    if left.shape[-2] > left.shape[-1]:
        turn = turn + ((moved - left @ change) * own) @ right.H
    if right.shape[-2] > right.shape[-1]:
        turn = turn + left @ ((left.H @ da - change @ right.H) * own.T)
    return total(direct, turn.conj())


def _on_factors(name: str, value: Callable[..., Term], **rules: Any) -> Op:
    """Return a primitive of one operand that it is linear in, a matrix, its values and vectors."""
    op: Op = Op(
        name=name,
        expand=on_terms(
            lambda x, a, values, left, right, *, singular: value(x, values, left, right)
        ),
        batch=lambda batched, *inputs, **params: op(*all_batched(batched, inputs), **params),
        mapped_axes=lambda call, position: range(call.inputs[1].ndim - 2),
        **rules,
    )
    return op


PROJECT: Op = _on_factors(
    "project_on_vectors",
    _projected,
    infer=lambda da, a, values, *_, **__: values.spec,
    numpy=_project,
    jvp=on_terms(_project_jvp),
    transpose=lambda g, linear, da, *rest, **params: [ASSEMBLE(g, *rest, **params), *[None] * 4],
)

ASSEMBLE: Op = _on_factors(
    "assemble_from_vectors",
    lambda g, values, left, right: (left.conj() * g.row()) @ right.T,
    infer=lambda g, a, *_, **__: a.spec,
    numpy=lambda g, a, values, left, right, **_: (left.conj() * g[..., None, :]) @ right.mT,
    jvp=on_terms(_assemble_jvp),
    transpose=lambda da, linear, g, *rest, **params: [PROJECT(da, *rest, **params), *[None] * 4],
)
