"""Splitting loops so that reshapes need no division.

After `reshape(x.T, (-1,))`, one loop over the result could not index `x` by adding multiples of
its counter. Two loops, one for each merged axis, can.
"""

import itertools
import math
from collections.abc import Sequence

from lazyarr.ir.dtypes import Shape, c_strides
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import RESHAPE, Movement, index_map
from lazyarr.ops.reductions import REDUCE

Factors = tuple[Shape, ...]
"""For each axis, the lengths of the loops that cover it, outermost first."""


def unsplit(shape: Shape) -> Factors:
    return tuple([(length,) for length in shape])


def find_factors(nodes: Sequence[Node], strided: set[Node]) -> dict[Node, Factors]:
    """Return the factors of the nodes that need any. `strided` parameters are not C-ordered."""
    found: dict[Node, Factors] = {}
    for node in nodes:
        op = node.op
        if op is RESHAPE:
            (x,) = node.inputs
            if isinstance(x.op, Elementwise | Movement) or x.op is REDUCE or x in strided:
                factors = _regrouped(found.get(x) or unsplit(x.shape), node.shape)
                if factors != unsplit(node.shape):
                    found[node] = factors
            continue
        known = next((found[x] for x in node.inputs if x in found), None) if found else None
        if known is None:
            continue
        if isinstance(op, Elementwise):
            found[node] = known
        elif isinstance(op, Movement):
            found[node] = _moved(known, node)
        elif op is REDUCE:
            found[node] = tuple(f for a, f in enumerate(known) if a not in node.params["axes"])
    return found


def _moved(factors: Factors, movement: Node) -> Factors:
    """An axis keeps its factors if the movement passes all of it on as one axis."""
    result = list(unsplit(movement.shape))
    for lengths, position in zip(factors, index_map(movement)):
        if len(position.terms) == 1:
            ((axis, _),) = position.terms
            if movement.shape[axis] == math.prod(lengths):
                result[axis] = lengths
    return tuple(result)


def _regrouped(factors: Factors, shape: Shape) -> Factors:
    """Return the factors after a reshape: ((4,), (6,)) into (2, 12) gives ((2,), (2, 6))."""
    boundaries = sorted(set(c_strides(tuple(itertools.chain(*factors)))))
    result = []
    for length, stride in zip(shape, c_strides(shape)):
        end = stride * length
        inside = [b for b in boundaries if stride < b < end and b % stride == 0 and end % b == 0]
        result.append(tuple(b // a for a, b in itertools.pairwise([stride, *inside, end]))[::-1])
    return tuple(result)
