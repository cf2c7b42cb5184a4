"""Operands as stacks of matrices."""

from typing import Any

from numpy.linalg import LinAlgError

from lazyarr.api.arrays import operands
from lazyarr.ir.dtypes import FLOAT64
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import cast
from lazyarr.ops.linalg.stacks import hermitian
from lazyarr.ops.terms import Term
from lazyarr.runtime.settings import current


def raises() -> bool:
    """Return whether a factorisation that is recorded now is to raise if it fails."""
    return current.settings.linalg_errors == "raise"


def floating(x: Any) -> Node:
    node = operands.as_node(x)
    return node if node.dtype.kind in "fc" else cast(node, FLOAT64)


def check_matrices(shape: tuple[int, ...], *, square: bool = False) -> None:
    if len(shape) < 2:
        raise LinAlgError(f"a matrix needs at least two axes, but the array has shape {shape}")
    if square and shape[-1] != shape[-2]:
        raise LinAlgError(f"the last two axes must be square, but the array has shape {shape}")


def as_read(x: Any, is_hermitian: bool) -> Node:
    """Return matrices as NumPy reads them: Hermitian ones by their lower triangles."""
    node = matrices(x, square=is_hermitian)
    return hermitian(Term(node), upper=False).node if is_hermitian else node


def matrices(x: Any, *, square: bool = False) -> Node:
    node = floating(x)
    check_matrices(node.shape, square=square)
    return node
