"""Marks that leave a value as it is, and make NaN of a derivative that is not known."""

import math
from collections.abc import Sequence
from typing import Any

from lazyarr.ir.dtypes import BOOL
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import EQUAL, MULTIPLY, Elementwise
from lazyarr.ops.movement import broadcast, reshape
from lazyarr.ops.reductions import reduce
from lazyarr.ops.sources import constant
from lazyarr.ops.terms import Term, on_terms, where


def _mark(name: str, **rules: Any) -> Elementwise:
    """Return a primitive whose value is its first operand."""
    return Elementwise(
        name=name,
        infer=lambda x, other: x.spec,
        numpy=lambda x, other: x,
        expand=lambda x, other: x,
        **rules,
    )


def _slope_unless(tangents: Sequence[Term], out: Term, x: Term, unknown: Term) -> Term:
    return tangents[0] * where(unknown, math.nan, 1.0).astype(x.dtype)


_SLOPE_UNKNOWN = _mark("slope_unknown", jvp=on_terms(_slope_unless))

# Its value is never read. It is flat at zero, with NaN for curvature where flagged.
_CURVATURE_UNKNOWN = _mark(
    "curvature_unknown",
    jvp=lambda tangents, out, x, unknown: MULTIPLY(tangents[0], _SLOPE_UNKNOWN(x, unknown)),
)

# A norm, and something whose derivatives at zero are those of the norm's square.
_CORNER = _mark(
    "corner",
    jvp=lambda tangents, *_: tangents[0],
    square_jvp=lambda tangents, *_: tangents[1],
)


def without_slope(x: Term) -> Term:
    return Term(_SLOPE_UNKNOWN(x.node, constant(True, BOOL, x.shape)))


def with_corner(norms: Node, x: Node, axes: Sequence[int], *, euclidean: bool = False) -> Node:
    """Return the `norms` of `x`, whose squares have no curvature at zero unless `euclidean`."""
    if x.trace is None or not x.size:  # nothing can differentiate it
        return norms
    if euclidean or x.size == norms.size:
        return _CORNER(norms, reduce((Term(x).conj() * Term(x)).real().node, axes))
    kept = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    at_zero = broadcast(reshape(EQUAL(norms, 0), kept), x.shape)
    return _CORNER(norms, reduce(Term(_CURVATURE_UNKNOWN(x, at_zero)).real().node, axes))
