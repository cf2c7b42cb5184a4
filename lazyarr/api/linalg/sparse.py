"""Products of SciPy's sparse matrices and arrays with dense ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result
from lazyarr.control.sparse import SPARSE_MATMUL, as_position
from lazyarr.ir.dtypes import NDArray, Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import GATHER, SCATTER, concat
from lazyarr.ops.elementwise import ADD, MULTIPLY, cast
from lazyarr.ops.movement import broadcast, permute, reshape, select, slice_axis
from lazyarr.ops.sources import constant

# Up to this many diagonals fuse as shifted slices.
_MAX_DIAGONALS = 16


@exact_equality
class SparseLayout(NamedTuple):
    """All that is fixed about a sparse matrix when its product is recorded."""

    format: str
    shape: Shape
    offsets: tuple[int, ...] = ()


def parts(matrix: Any) -> tuple[SparseLayout, list[NDArray]]:
    """Return the layout and arrays of `matrix`. For CSR, CSC, COO and DIA, they are its own."""
    shape = tuple(map(int, matrix.shape))
    if matrix.format == "dia" and len(matrix.offsets) <= _MAX_DIAGONALS:
        return SparseLayout("dia", shape, tuple(matrix.offsets.tolist())), [matrix.data]
    if matrix.format == "coo":
        return SparseLayout("coo", shape), [matrix.row, matrix.col, matrix.data]
    matrix = matrix if matrix.format == "csc" else matrix.tocsr()
    return SparseLayout(matrix.format, shape), [matrix.indptr, matrix.indices, matrix.data]


def product(layout: SparseLayout, arrays: Sequence[Any], x: Any, *, sparse_first: bool) -> Array:
    """Return `matrix @ x` or `x @ matrix`, given the `parts` of the matrix."""
    *structure, data = map(operands.as_node, arrays)
    dense = operands.as_node(x)
    left, right = (layout.shape, dense.shape) if sparse_first else (dense.shape, layout.shape)
    if not (0 < dense.ndim <= 2 and left[-1] == right[0]):
        raise ValueError(f"matmul: dimension mismatch between shapes {left} and {right}")
    dtype = np.result_type(data.dtype, dense.dtype)
    data, dense = cast(data, dtype), cast(dense, dtype)
    transposed = not sparse_first and len(layout.shape) == 2  # a vector is stored as one row
    rows, columns = (1, *layout.shape)[-2:]
    dense = dense if sparse_first else _flipped(dense)
    zeros = constant(0, dtype, (columns if transposed else rows, *dense.shape[1:]))
    if layout.format == "dia":
        found = _by_diagonals(zeros, layout, data, dense, transposed)
    elif layout.format == "coo":
        targets, sources = [*map(as_position, structure)][:: -1 if transposed else 1]
        found = SCATTER(zeros, _scaled(GATHER(dense, sources), data), targets, combine=ADD)
    else:
        by_columns = layout.format == "csc"
        shape = (columns, rows) if by_columns else (rows, columns)
        found = SPARSE_MATMUL(
            *structure, data, dense, shape=shape, transposed=transposed != by_columns
        )
    return result(reshape(found if sparse_first else _flipped(found), left[:-1] + right[1:]))


def _flipped(x: Node) -> Node:
    return permute(x, range(x.ndim)[::-1])


def _scaled(rows: Node, factors: Node) -> Node:
    column = reshape(factors, (factors.size, *[1] * (rows.ndim - 1)))
    return MULTIPLY(broadcast(column, rows.shape), rows)


def _by_diagonals(total: Node, layout: SparseLayout, data: Node, x: Node, transposed: bool) -> Node:
    """`data[k, j]` is the element in column `j` of the diagonal `offsets[k]`."""
    for k, offset in enumerate(layout.offsets):
        columns = range(
            max(offset, 0), min(layout.shape[0] + offset, layout.shape[1], data.shape[1])
        )
        if not columns:
            continue
        rows = range(columns.start - offset, columns.stop - offset)
        targets, sources = (columns, rows) if transposed else (rows, columns)
        terms = _scaled(slice_axis(x, 0, sources), select(data, (range(k, k + 1), columns)))
        before, after = (
            constant(0, x.dtype, (length, *x.shape[1:]))
            for length in (targets.start, total.shape[0] - targets.stop)
        )
        total = ADD(total, concat([before, terms, after], 0))
    return total
