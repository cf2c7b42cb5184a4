"""The product of a matrix in compressed rows with a dense one, as a loop over those rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.control.body import Body
from lazyarr.control.counted import counted_loop, new_counter
from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ir.node import Node, Op, Spec
from lazyarr.ops.assembly import GATHER, SCATTER
from lazyarr.ops.effects import CHECK
from lazyarr.ops.elementwise import (
    ADD,
    BITWISE_AND,
    LESS_EQUAL,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    SUBTRACT,
    Tangents,
    cast,
)
from lazyarr.ops.movement import broadcast, move_axis, reshape
from lazyarr.ops.sources import constant

_MAX_IN_REGISTERS = 8
"""With more columns than this, `x` gets a loop over them."""


def _infer(*inputs: Node, shape: tuple[int, int], transposed: bool) -> Spec:
    return Spec((shape[transposed], *inputs[-1].shape[1:]), inputs[-1].dtype)


def _multiply(*arrays: NDArray, shape: tuple[int, int], transposed: bool) -> Any:
    from scipy.sparse import csc_array, csr_array  # whoever has such a matrix has SciPy

    *parts, x = arrays
    kind, shape = (csc_array, shape[::-1]) if transposed else (csr_array, shape)
    return kind(tuple(parts[::-1]), shape=shape) @ x


def _expand(
    indptr: Node, indices: Node, data: Node, x: Node, *, shape: tuple[int, int], transposed: bool
) -> Node:
    """Each row sums its own terms, in order. Transposed, it adds them to the result instead."""
    zeros = constant(0, x.dtype, (shape[transposed], *x.shape[1:]))
    if not (data.size and x.size and zeros.size):
        return zeros
    rows, entries = Body(), Body()
    is_narrow = x.size <= _MAX_IN_REGISTERS * x.shape[0]
    in_registers = is_narrow and not transposed
    row, pointers = new_counter(rows), rows.constant(indptr)
    result = rows.carry(zeros)
    start, stop = (cast(GATHER(pointers, at), INT64) for at in (row, ADD(row, 1)))
    stored = min(data.size, indices.size)
    fits = BITWISE_AND(LESS_EQUAL(0, start), LESS_EQUAL(stop, stored))
    stop = CHECK(fits, stop, message="a sparse matrix's indptr is out of bounds", error=IndexError)
    # Clamped too, so that the back end can see that no entry is out of bounds.
    start, stop = MAXIMUM(start, 0), MINIMUM(stop, stored)

    step = new_counter(entries)
    entry = ADD(entries.constant(start), step)
    indices, data = (entries.constant(rows.constant(table)) for table in (indices, data))
    column, value, x = as_position(GATHER(indices, entry)), GATHER(data, entry), rows.constant(x)
    if in_registers:
        total = entries.carry(constant(0, x.dtype, x.shape[1:]))
        entries.updates[total] = ADD(total, _scaled(value, GATHER(entries.constant(x), column)))
    elif is_narrow:
        total, term = entries.carry(result), _scaled(value, entries.constant(GATHER(x, row)))
        entries.updates[total] = SCATTER(total, term, column, combine=ADD)
    else:
        target, source = (column, entries.constant(row))[:: 1 if transposed else -1]
        total = entries.carry(result)
        entries.updates[total] = _add_row(total, target, source, value, entries.constant(x))
    (last,) = counted_loop(entries, step, SUBTRACT(stop, start), [total])
    rows.updates[result] = SCATTER(result, last, row, combine=None) if in_registers else last
    return counted_loop(rows, row, constant(shape[0], INT64), [result])[0]


def as_position(index: Node) -> Node:
    """Return a stored index as int64. A negative one is out of bounds, and not from the end."""
    if index.dtype.itemsize < 8:
        return cast(cast(index, np.dtype(f"u{index.dtype.itemsize}")), INT64)
    return BITWISE_AND(cast(index, INT64), 2**63 - 1)


def _scaled(factor: Node, x: Node) -> Node:
    return MULTIPLY(broadcast(factor, x.shape), x)


def _add_row(total: Node, target: Node, source: Node, factor: Node, x: Node) -> Node:
    """Return `total` after `total[target] += factor * x[source]`."""
    body = Body()
    column, sums = new_counter(body), body.carry(total)
    term = MULTIPLY(body.constant(factor), GATHER(body.constant(x), body.constant(source), column))
    body.updates[sums] = SCATTER(sums, term, body.constant(target), column, combine=ADD)
    return counted_loop(body, column, constant(x.shape[1], INT64), [sums])[0]


def _jvp(tangents: Tangents, out: Node, *inputs: Node, **params: Any) -> Node:
    if tangents[2] is not None or tangents[3] is None:
        raise TypeError("cannot differentiate with respect to the entries of a sparse matrix")
    return SPARSE_MATMUL(*inputs[:3], tangents[3], **params)


def _batch(batched: Sequence[bool], *inputs: Node, **params: Any) -> Node:
    if any(batched[:3]):
        raise TypeError("cannot batch the entries of a sparse matrix: map over the dense operand")
    size, rows, *columns = inputs[3].shape
    wide = reshape(move_axis(inputs[3], 0, 1), (rows, size * math.prod(columns)))
    product = SPARSE_MATMUL(*inputs[:3], wide, **params)
    return move_axis(reshape(product, (product.shape[0], size, *columns)), 1, 0)


# Takes the `indptr`, `indices` and `data` of a CSR matrix of `shape`, and a vector or matrix with
# the dtype of `data`. The sparse matrix is `transposed` first, which makes it a CSC one.
SPARSE_MATMUL: Op = Op(
    name="sparse_matmul",
    infer=_infer,
    numpy=_multiply,
    expand=_expand,
    jvp=_jvp,
    transpose=lambda cotangent, linear, *inputs, shape, transposed: [
        *[None] * 3,
        SPARSE_MATMUL(*inputs[:3], cotangent, shape=shape, transposed=not transposed),
    ],
    batch=_batch,
    work=lambda indptr, indices, data, x, **_: indptr.size + data.size * math.prod(x.shape[1:]),
)
