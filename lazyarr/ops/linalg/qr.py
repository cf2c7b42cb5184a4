"""The QR factorisation. Where a factor is not unique, it turns as little as it can."""

from collections.abc import Sequence

import numpy as np

from lazyarr.ir.node import MultiOp, Node, Spec
from lazyarr.ops.assembly import concat
from lazyarr.ops.linalg.stacks import diagonals, on_matrices, triangle
from lazyarr.ops.linalg.systems import solve_triangular
from lazyarr.ops.terms import Term, where


def extended(basis: Term, tangent: Term) -> Term:
    """Return the tangent of a unitary `basis`, given that of its first columns."""
    known, size = tangent.shape[-1], basis.shape[-1]
    if known == size:
        return tangent
    rest = -(basis.part(-1, 0, known) @ (tangent.H @ basis.part(-1, known, size)))
    return Term(concat([tangent.node, rest.node], len(basis.shape) - 1))


def _qr_specs(a: Node, *, mode: str, raises: bool) -> list[Spec]:
    *stack, m, n = a.shape
    k = m if mode == "complete" else min(m, n)
    return [Spec((*stack, m, k), a.dtype), Spec((*stack, k, n), a.dtype)][mode == "r" :]


def _qr_jvp(
    tangents: Sequence[Term], out: Sequence[Term], a: Term, *, mode: str, raises: bool
) -> list[Term]:
    (da,), k = tangents, min(a.shape[-2:])
    all_q, r = map(Term, QR.results(a.node, mode="reduced", raises=raises)) if mode == "r" else out
    q, square = all_q.part(-1, 0, k), r.part(-2, 0, k).part(-1, 0, k)
    moved = solve_triangular(square.T, da.part(-1, 0, k).T, upper=False, raises=raises).T
    change, side = q.H @ moved, diagonals(square)
    turn = where(side < 0, change, where(side > 0, -change.H, change - change.real()))
    dq = extended(all_q, q @ turn if a.shape[-2] == k else q @ (turn - change) + moved)
    return [dq, triangle(all_q.H @ (da - dq @ r), upper=True)][mode == "r" :]


# `mode` is "complete" or "reduced" for (Q, R), and "r" for R alone.
QR: MultiOp = on_matrices(
    MultiOp,
    "qr",
    infer=_qr_specs,
    numpy=lambda a, *, mode: [np.linalg.qr(a, "r")] if mode == "r" else np.linalg.qr(a, mode),
    jvp=_qr_jvp,
)
