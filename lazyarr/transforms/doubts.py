"""Makes NaN of the higher derivatives at a kink that `kinks.py` could not follow.

The tangent that enters the kink is flagged. That changes no value, and compiles to nothing. But
the flag's own derivative is NaN where the kink is zero and its operand moves. An operand that is
zero whatever the inputs, as a point's distance from itself is, thus does no harm.
"""

import enum
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lazyarr.ir.graph import toposort
from lazyarr.ir.node import Node
from lazyarr.ir.trace import blaming, recording
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import Elementwise, Tangents, add_tangents
from lazyarr.ops.movement import RESHAPE, broadcast, reshape
from lazyarr.ops.reductions import REDUCE, reduce
from lazyarr.ops.sources import full_like


class _FlagSubject(enum.Enum):
    """What a flag is on. Zeros mean that nothing moves in some, and nothing in the others."""

    TANGENT = enum.auto()
    COTANGENT = enum.auto()
    ZEROS = enum.auto()


def _nan_where(mask: Node, like: Node) -> Node:
    return scalar.WHERE(mask, math.nan, full_like(like, 0))


def _moving(mask: Node, tangent: Node) -> Node:
    return scalar.BITWISE_AND(mask, scalar.NOT_EQUAL(tangent, 0))


# An unknown slope times a tangent. With `always`, a cotangent of zero does not clear the doubt.
_UNKNOWN: Elementwise = Elementwise(
    name="unknown_slope",
    infer=lambda t, mask, *, always: t.spec,
    numpy=lambda t, mask, *, always: np.where(mask & (t != 0), np.nan, 0).astype(t.dtype),
    expand=lambda t, mask, *, always: _nan_where(_moving(mask, t), t),
    jvp=lambda tangents, out, t, mask, **params: _UNKNOWN(tangents[0], mask, **params),
    transpose=lambda cotangent, linear, t, mask, *, always: [
        _nan_where(mask, cotangent) if always else _UNKNOWN(cotangent, mask, always=False),
        None,
    ],
)


def _flag_jvp(
    tangents: Tangents, out: Node, t: Node, x: Node, mask: Node, *, order: int, holds: _FlagSubject
) -> Node | None:
    dt, dx, _ = tangents
    passed = dt and _FLAG(dt, x, mask, order=order, holds=holds)
    if dx is None:
        return passed
    if holds is _FlagSubject.TANGENT:
        mask = _moving(mask, t)
    if order == 1:
        return add_tangents(passed, _UNKNOWN(dx, mask, always=holds is not _FlagSubject.COTANGENT))
    zeros = scalar.masked(full_like(dx, 0), dx)
    return add_tangents(passed, _FLAG(zeros, x, mask, order=order - 1, holds=_FlagSubject.ZEROS))


def _flag_transpose(
    cotangent: Node, linear: Any, t: Node, x: Node, mask: Node, *, order: int, holds: _FlagSubject
) -> list[Node | None]:
    other = {
        _FlagSubject.TANGENT: _FlagSubject.COTANGENT,
        _FlagSubject.COTANGENT: _FlagSubject.TANGENT,
    }.get(holds, holds)
    return [_FLAG(cotangent, x, mask, order=order, holds=other), None, None]


# It is `t`. Within `mask`, its derivative of this `order` by `x` is NaN.
_FLAG: Elementwise = Elementwise(
    name="doubted",
    infer=lambda t, x, mask, **_: t.spec,
    numpy=lambda t, x, mask, **_: t,
    expand=lambda t, x, mask, **_: t,
    jvp=_flag_jvp,
    transpose=_flag_transpose,
)


def doubted(kink: Node, mask: Node, order: int, given: Mapping[Node, Tangents]) -> Node:
    """Return the tangent of `kink`, whose derivatives from this `order` on are NaN in `mask`.

    `given` holds the tangents of each node's inputs.
    """

    def anew(node: Node, tangents: Tangents) -> Node:
        assert node.op.jvp is not None
        found: Node = node.op.jvp(tangents, node, *node.inputs, **node.params)
        return found

    def flagged(node: Node, mask: Node) -> Node:
        flags = {
            x: t and _FLAG(t, x, _spread(mask, node, x), order=order, holds=_FlagSubject.TANGENT)
            for x, t in zip(node.inputs, given[node])
        }
        return anew(node, [flags[x] for x in node.inputs])

    def at_squares(node: Node, mask: Node) -> Node:
        """A sum of squares is flat at zero. Only what is squared shows whether anything moves."""
        moving = [x for x, t in zip(node.inputs, given[node]) if t]
        if len(moving) > 1 or node.op.transpose is None or moving[0] not in given:
            return flagged(node, mask)
        inner = at_squares(moving[0], _spread(mask, node, moving[0]))
        return anew(node, [t and inner for t in given[node]])

    square = kink.inputs[-1]
    if kink.op in (scalar.ABS, scalar.HYPOT, scalar.COPYSIGN) or square not in given:
        return flagged(kink, mask)
    if kink.op is scalar.ROOT_OF_SQUARES:
        return anew(kink, [at_squares(square, mask)])
    return scalar.ADD(anew(kink, given[kink]), scalar.WHERE(mask, at_squares(square, mask), 0))


def _spread(mask: Node, node: Node, x: Node) -> Node:
    """Return the elements of the input `x` that may reach the `mask` of `node`."""
    if isinstance(node.op, Elementwise):
        return mask
    if node.op is RESHAPE:
        return reshape(mask, x.shape)
    if node.op is REDUCE:
        kept = tuple(1 if axis in node.params["axes"] else n for axis, n in enumerate(x.shape))
        return broadcast(reshape(mask, kept), x.shape)
    return broadcast(reduce(mask, range(mask.ndim), scalar.BITWISE_OR), x.shape)


def with_replaced(roots: Sequence[Node | None], changes: dict[Node, Node]) -> list[Node | None]:
    """Return `roots` with some tangents changed. One's replacement may depend on earlier ones."""
    oldest, new = min(node.serial for node in changes), dict[Node, Node]()

    def remake(wanted: Sequence[Node]) -> None:
        for node in toposort(wanted, stop=lambda x: x in new or x.serial < oldest):
            if node not in new and node.serial >= oldest:
                recording.origin = node.origin
                inputs = [new.get(x, x) for x in node.inputs]
                new[node] = node.with_inputs(inputs) if inputs != list(node.inputs) else node

    with blaming(None):
        for old in sorted(changes, key=lambda node: node.serial):
            remake([changes[old]])
            new[old] = new[changes[old]]
        remake(list(filter(None, roots)))
    return [root and new.get(root, root) for root in roots]
