"""Products, powers and diagonals."""

import operator
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from lazyarr.api.arrays import moving, operands
from lazyarr.api.arrays.array import Array, wrap
from lazyarr.api.arrays.part_views import diagonal_of
from lazyarr.api.linalg.matrices import check_matrices, floating
from lazyarr.api.linalg.systems import inv
from lazyarr.api.standard.manipulation import moveaxis, stack, unstack
from lazyarr.api.standard.statistical import sum
from lazyarr.control.expm import EXPM
from lazyarr.ops.movement import reshape
from lazyarr.ops.terms import Term, identity_like


def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """Return the cross products of the 3-vectors along `axis`."""
    x1, x2 = operands.as_array(x1), operands.as_array(x2)
    if any(x.shape[normalize_axis_index(axis, x.ndim)] != 3 for x in (x1, x2)):
        raise ValueError(f"cross needs length 3 on axis {axis}, not {x1.shape} and {x2.shape}")
    a, b = (unstack(moveaxis(x, axis, 0)) for x in (x1, x2))
    return stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis=axis)


def outer(x1: Array, x2: Array, /) -> Array:
    """Return the outer product of two vectors."""
    x1, x2 = operands.as_array(x1), operands.as_array(x2)
    if x1.ndim != 1 or x2.ndim != 1:
        raise ValueError(f"linalg.outer takes two vectors, not shapes {x1.shape} and {x2.shape}")
    return x1[:, None] * x2


def diagonal(x: Array, /, *, offset: int = 0) -> Array:
    """Return a diagonal of each matrix, read-only. A positive `offset` is above the main one."""
    x, offset = operands.as_array(x), operator.index(offset)
    check_matrices(x.shape)
    picked = diagonal_of(x, offset)
    return moving.broadcasted(picked, picked.shape)


def trace(x: Array, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """Return the sum of a diagonal of each matrix."""
    return sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


def matrix_power(x: Array, n: int, /) -> Array:
    """Return each matrix to the integer power `n`, which may be negative."""
    n = operator.index(n)
    x = operands.as_array(operands.for_viewing(x) if n == 1 else x)
    check_matrices(x.shape, square=True)
    if n == 1:
        return x
    if n == 0:
        return wrap(identity_like(Term(x._node), x.shape[-1]).node)
    square, power = inv(x) if n < 0 else x, None
    for position, bit in enumerate(reversed(f"{abs(n):b}")):
        square = square @ square if position else square
        if bit == "1":
            power = square if power is None else power @ square
    assert power is not None
    return moving.copied(power)


def expm(A: Array) -> Array:
    """Return the exponential of each matrix. As in SciPy, a single number counts as a matrix."""
    node = floating(A)
    node = reshape(node, (1, 1)) if node.size == 1 and node.ndim < 2 else node
    check_matrices(node.shape, square=True)
    return wrap(EXPM(node))


def multi_dot(arrays: Sequence[Array]) -> Array:
    """Return the product of matrices, in a cheap order. The first and last may be vectors."""
    chain = [operands.as_array(x) for x in arrays]
    if len(chain) < 2:
        raise ValueError("multi_dot needs at least two arrays")
    if any(x.ndim != 2 for x in chain[1:-1]) or not {chain[0].ndim, chain[-1].ndim} <= {1, 2}:
        raise ValueError(f"multi_dot takes matrices, not shapes {[x.shape for x in chain]}")
    first, last = (x.shape[end] if x.ndim == 2 else 1 for x, end in ((chain[0], 0), (chain[-1], 1)))
    sizes = [first, *(x.shape[-1] for x in chain[:-1]), last]
    # For each run of the chain: its least cost, and where to split it.
    best = {(i, i + 1): (0, i) for i in range(len(chain))}
    for length in range(2, len(chain) + 1):
        for i in range(len(chain) - length + 1):
            j = i + length
            best[i, j] = min(
                (best[i, k][0] + best[k, j][0] + sizes[i] * sizes[k] * sizes[j], k)
                for k in range(i + 1, j)
            )

    def product(i: int, j: int) -> Array:
        return chain[i] if j == i + 1 else product(i, best[i, j][1]) @ product(best[i, j][1], j)

    return product(0, len(chain))
