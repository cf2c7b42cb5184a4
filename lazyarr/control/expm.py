"""The matrix exponential, by a Taylor series of the scaled matrix and repeated squaring.

The scale comes from the norms of powers (Al-Mohy and Higham, 2009), which are far smaller than
the power of the norm if the matrix is badly scaled.
"""

import functools
import math
from collections.abc import Sequence

from lazyarr.control.body import Body
from lazyarr.control.counted import counted_loop, new_counter
from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.interpret import interpreter
from lazyarr.ir.node import Node, Op, Spec
from lazyarr.ops.assembly import concat
from lazyarr.ops.elementwise import CEIL, EXP2, ISFINITE, LOG2, MAXIMUM
from lazyarr.ops.linalg.stacks import diagonal, stack_axes
from lazyarr.ops.movement import all_batched, reshape
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import constant, full_like
from lazyarr.ops.terms import Term, apply, identity_like, maximum, on_terms, total, where

# For a scaled norm up to one, the terms beyond this are below rounding.
_DEGREE, _STRIDE = 20, 4

Dual = Sequence[Term]
"""A stack of matrices, and perhaps its tangent."""


def _product(x: Dual, y: Dual) -> Dual:
    return [x[0] @ y[0], *(x[0] @ dy + dx @ y[0] for dx, dy in zip(x[1:], y[1:]))]


def _log_norm(a: Term) -> Term:
    sums = abs(a).sum(-2, keepdims=True)
    return apply(LOG2, Term(reduce(sums.node, [len(a.shape) - 1], MAXIMUM, keepdims=True)))


def _squarings(a: Term) -> Term:
    square = a @ a
    tight = maximum(_log_norm(square) / 2, _log_norm(square @ a) / 3)
    bound = where(tight < math.inf, tight, _log_norm(a))
    return where(apply(ISFINITE, bound), apply(CEIL, maximum(bound, 0)), 0)


def _series(a: Dual) -> Dual:
    """Return the exponential less the identity, by Horner's rule in the fourth power."""
    powers = [a]
    while len(powers) < _STRIDE:
        powers.append(_product(powers[-1], a))
    result: Dual = []
    for first in reversed(range(1, _DEGREE, _STRIDE)):
        terms = [[x * (1 / math.factorial(k)) for x in p] for k, p in enumerate(powers, first)]
        higher = [_product(powers[-1], result)] if result else []
        result = [total(*parts) for parts in zip(*higher, *terms[::-1])]
    return result


def _on_diagonal(x: Term) -> Term:
    return identity_like(x.row(), x.shape[-1]) * x.row()


def _squared(rest: Dual, ones: Term) -> tuple[Dual, Term]:
    """Square `rest + diag(ones)`.

    A diagonal element keeps its one apart until it has fallen to a half. So slow modes lose no
    digits to the many squarings that fast ones need, nor do small results.
    """
    fallen = where(abs(diagonal(rest[0]) + ones) < 0.5, ones, 0)
    rest = [rest[0] + _on_diagonal(fallen), *rest[1:]]
    ones = ones - fallen
    return [y + (ones.row() + ones.column()) * x for x, y in zip(rest, _product(rest, rest))], ones


def _exponential(*a: Term) -> Term:
    """Return the exponential of `a[0]`, or its derivative in the direction `a[1]`."""
    if not a[0].node.size:
        return a[-1]
    squarings = _squarings(a[0])
    start = _series([x * apply(EXP2, -squarings) for x in a])
    body = Body()
    counter, steps = new_counter(body), squarings.astype(INT64).node
    carries = [body.carry(x.node) for x in start]
    carries.append(body.carry(constant(1, squarings.dtype, a[0].shape[:-1])))
    *rest, ones = map(Term, carries)
    going, (new_rest, new_ones) = Term(counter) < Term(body.constant(steps)), _squared(rest, ones)
    updates = [where(going, new, old) for new, old in zip(new_rest, rest)]
    updates.append(where(Term(reshape(going.node, going.shape[:-1])), new_ones, ones))
    body.advance(carries, [x.node for x in updates])
    most = reduce(steps, range(steps.ndim), MAXIMUM)
    *rest, ones = map(Term, counted_loop(body, counter, most, carries))
    return rest[1] if a[1:] else rest[0] + _on_diagonal(ones)


@functools.lru_cache(maxsize=16)
def _graph(*specs: Spec) -> Graph:
    return build(lambda *inputs: [_exponential(*map(Term, inputs)).node], specs)


def _evaluate(*arrays: NDArray) -> NDArray:
    return interpreter(_graph(*(Spec(x.shape, x.dtype) for x in arrays)))(*arrays)[0]


def _blocks(on: Term, above: Term) -> Node:
    """Return `[[on, above], [0, on]]`, whose exponential has a derivative above its diagonal."""
    last = len(on.shape) - 1
    rows = [on.node, above.node], [full_like(on.node, 0), on.node]
    return concat([concat(row, last) for row in rows], last - 1)


def _jvp(tangents: Sequence[Term | None], out: Term, a: Term, *direction: Term) -> Term:
    da, n = tangents[0], a.shape[-1]
    if da and not direction:
        return Term(EXPM(a.node, da.node))
    along = tangents[1] and Term(EXPM(a.node, tangents[1].node))
    doubled = da and Term(EXPM(_blocks(a, *direction), _blocks(da, Term(full_like(da.node, 0)))))
    return total(along, doubled and doubled.part(-2, 0, n).part(-1, n, 2 * n))


# The exponential of its operand. Given a second, the derivative in that direction.
EXPM: Op = Op(
    name="expm",
    infer=lambda a, *direction: a.spec,
    numpy=_evaluate,
    expand=on_terms(_exponential),
    jvp=on_terms(_jvp),
    transpose=lambda cotangent, linear, a, direction: [None, EXPM(Term(a).T.node, cotangent)],
    batch=lambda batched, *inputs: EXPM(*all_batched(batched, inputs)),
    work=lambda a, *direction: a.size * (a.shape[-1] + 64),
    mapped_axes=stack_axes,
)
