"""Primitives that fold an axis: reduce, cumulative and matmul. Each keeps its operand's dtype."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import DType, NDArray
from lazyarr.ir.length import span
from lazyarr.ir.native import Native
from lazyarr.ir.node import Node, Op, Spec
from lazyarr.ops.assembly import concat
from lazyarr.ops.elementwise import (
    ADD,
    BITWISE_AND,
    BITWISE_OR,
    DIVIDE,
    EQUAL,
    ISNAN,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    Elementwise,
    Tangents,
    add_tangents,
    cast,
    folds_exactly,
    masked,
)
from lazyarr.ops.movement import (
    BROADCAST,
    broadcast,
    flip,
    move_axis,
    permute,
    reshape,
    slice_axis,
    viewed,
)
from lazyarr.ops.numpy_functions import InnerLoop, inner_loop
from lazyarr.ops.sources import constant


def identity(combine: Elementwise, dtype: DType) -> Any:
    """Return the value that a fold with `combine` starts from."""
    if combine is MULTIPLY:
        return dtype.type(1)
    if combine is BITWISE_AND:
        return ~dtype.type(0)
    if combine not in (MAXIMUM, MINIMUM):
        return dtype.type(0)
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if combine is MAXIMUM else np.iinfo(dtype).max)
    if dtype.kind == "b":
        return np.bool_(combine is MINIMUM)
    bound = -math.inf if combine is MAXIMUM else math.inf
    return dtype.type(complex(bound, bound) if dtype.kind == "c" else bound)


def _reduce_spec(x: Node, *, combine: Elementwise, axes: tuple[int, ...]) -> Spec:
    if combine in (MAXIMUM, MINIMUM) and any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(
            f"zero-size array to reduction operation {combine.name} which has no identity"
        )
    return Spec(tuple(n for axis, n in enumerate(x.shape) if axis not in axes), x.dtype)


def _reduce(x: NDArray, *, combine: Elementwise, axes: tuple[int, ...]) -> Any:
    assert combine.ufunc is not None
    return combine.ufunc.reduce(x, axis=axes, dtype=x.dtype)


def _cumulative(x: NDArray, *, combine: Elementwise, axis: int) -> Any:
    assert combine.ufunc is not None
    return combine.ufunc.accumulate(x, axis=axis, dtype=x.dtype)


def _spread(reduced: Node, x: Node, axes: tuple[int, ...]) -> Node:
    """Return the result of a reduction of `x`, repeated along the reduced axes."""
    kept = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
    return broadcast(reshape(reduced, kept), x.shape)


def _attains(x: Node, extremum: Node) -> Node:
    return cast(BITWISE_OR(EQUAL(x, extremum), ISNAN(x)), x.dtype)


def _shifted(x: Node, axis: int) -> Node:
    """Return `x` moved one place along `axis`, with ones in the first."""
    one = constant(1, x.dtype, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    return concat([one, slice_axis(x, axis, span(x.shape[axis] - 1))], axis)


def _reduce_jvp(
    tangents: Sequence[Node], out: Node, x: Node, *, combine: Elementwise, axes: tuple[int, ...]
) -> Node | None:
    (tangent,) = tangents
    if combine is ADD:
        return reduce(tangent, axes)
    if not x.size:
        return None
    if combine is not MULTIPLY:
        winners = _attains(x, _spread(out, x, axes))
        return DIVIDE(reduce(masked(winners, tangent), axes), reduce(winners, axes))
    # The product of the others, from both sides, because dividing `out` by a zero would fail.
    order, last = [*(axis for axis in range(x.ndim) if axis not in axes), *axes], out.ndim
    x, tangent = (
        reshape(permute(y, order), (*out.shape, x.size // out.size)) for y in (x, tangent)
    )
    before, after = (
        CUMULATIVE(_shifted(y, last), combine=MULTIPLY, axis=last) for y in (x, flip(x, last))
    )
    return reduce(MULTIPLY(tangent, MULTIPLY(before, flip(after, last))), [last])


def _recurrence(a: Node, b: Node, axis: int, multiply: Callable[[Node, Node], Node]) -> Node:
    """Solve `y[i] = a[i] * y[i - 1] + b[i]` without dividing, by halving the length."""
    length = b.shape[axis]
    if length < 2:
        return b

    def part(x: Node, start: int, stop: int, step: int = 2) -> Node:
        return slice_axis(x, axis, range(start, stop, step))

    pairs = length // 2
    a_odd, a_even = part(a, 1, length), part(a, 0, 2 * pairs)
    b_pairs = ADD(multiply(a_odd, part(b, 0, 2 * pairs)), part(b, 1, length))
    odd = _recurrence(MULTIPLY(a_odd, a_even), b_pairs, axis, multiply)
    later = ADD(
        multiply(part(a, 2, length), part(odd, 0, (length - 1) // 2, 1)), part(b, 2, length)
    )
    even = concat([part(b, 0, 1), later], axis)
    head, tail = b.shape[:axis], b.shape[axis + 1 :]
    columns = [reshape(part(x, 0, pairs, 1), (*head, pairs, 1, *tail)) for x in (even, odd)]
    woven = reshape(concat(columns, axis + 1), (*head, 2 * pairs, *tail))
    return concat([woven, part(even, pairs, pairs + 1)], axis) if length % 2 else woven


def _cumulative_jvp(
    tangents: Sequence[Node], out: Node, x: Node, *, combine: Elementwise, axis: int
) -> Node:
    (tangent,) = tangents
    if combine is ADD or not x.size:
        return CUMULATIVE(tangent, combine=ADD, axis=axis)
    previous = _shifted(out, axis)
    if combine is MULTIPLY:
        return _recurrence(x, MULTIPLY(tangent, previous), axis, MULTIPLY)
    stands, winners = cast(EQUAL(out, previous), x.dtype), _attains(x, out)
    total = _recurrence(stands, masked(winners, tangent), axis, masked)
    return DIVIDE(total, _recurrence(stands, winners, axis, MULTIPLY))


def matrix_transpose(x: Node) -> Node:
    return move_axis(x, x.ndim - 1, x.ndim - 2)


def _shared_matrix(x: Node) -> Node | None:
    """Return the one matrix that the stack `x` repeats, if it is such a broadcast."""
    if x.op is not BROADCAST or x.inputs[0].shape != (1,) * (x.ndim - 2) + x.shape[-2:]:
        return None
    return reshape(x.inputs[0], x.shape[-2:])


def _stack_times_matrix(stack: Node, matrix: Node) -> Node:
    rows = reshape(stack, (math.prod(stack.shape[:-1]), stack.shape[-1]))
    return reshape(MATMUL(rows, matrix), (*stack.shape[:-1], matrix.shape[-1]))


def _matmul_jvp(tangents: Tangents, out: Node, a: Node, b: Node) -> Node | None:
    # For a matrix that a stack shares, one tall product transposes to one cotangent, not a stack.
    da, db = tangents
    left: Node | None
    if da and (shared := _shared_matrix(da)):
        left = matrix_transpose(_stack_times_matrix(matrix_transpose(b), matrix_transpose(shared)))
    else:
        left = da and MATMUL(da, b)
    if db and (shared := _shared_matrix(db)):
        return add_tangents(left, _stack_times_matrix(a, shared))
    return add_tangents(left, db and MATMUL(a, db))


def _batch_matmul(batched: Sequence[bool], a: Node, b: Node) -> Node:
    if all(batched):
        return MATMUL(a, b)
    if batched[1]:
        return matrix_transpose(
            _batch_matmul((True, False), matrix_transpose(b), matrix_transpose(a))
        )
    size, *stack, rows, inner = a.shape
    tall = reshape(move_axis(a, 0, len(stack)), (*stack, size * rows, inner))
    return move_axis(reshape(MATMUL(tall, b), (*stack, size, rows, b.shape[-1])), len(stack), 0)


_NEVER_THREADED, _REPAYS_BANDS, _LARGE_GRAM = 1 << 14, 1 << 19, 1 << 26
_MANY_MATRICES = 16
_BAND = 256
"""BLAS packs the whole other factor anew for each band, which half as many rows as this repay."""


def is_thin(a: Node, b: Node) -> bool:
    """Return whether a matrix product cannot fill register tiles, and is better as a sum."""
    rows, (steps, columns) = a.shape[-2], b.shape[-2:]
    too_small = min(rows, steps) == 1 or columns < 4 or max(steps, columns) < 8
    return too_small or a.dtype.kind not in "fc"


def _needs_blas(a: Node, b: Node) -> bool:
    """Our tiles are real, and fall behind BLAS once a wide right factor outgrows the cache."""
    steps, columns = b.shape[-2:]
    is_large = columns >= 128 and steps * columns * b.dtype.itemsize > 1 << 20
    return not is_thin(a, b) and (is_large or b.dtype.kind == "c")


def _blas_product(a: Node, b: Node) -> Native | None:
    """Call BLAS on one thread for each matrix, or for each band of a large one."""
    if not _needs_blas(a, b) or not (function := inner_loop(np.matmul, a.dtype)):
        return None
    *stack, rows, columns = *a.shape[:-1], b.shape[-1]
    each = rows * columns * a.shape[-1] * (4 if a.dtype.kind == "c" else 1) // 4
    if each > _LARGE_GRAM and rows == columns and viewed(a) is viewed(b):
        return None  # NumPy may halve the work by symmetry, which bands could not
    loops, inner, least = tuple(range(len(stack))), [1, 2, 3], 1
    if each > _REPAYS_BANDS and math.prod(stack) < _MANY_MATRICES:
        inner = [0, 1, 2] if rows >= columns else [2, 1, 0]
        longest = max(rows, columns)  # a power of two of equal bands shares out evenly
        least = longest >> max(1, ((longest - 1) // _BAND).bit_length())
    i, k, j = (len(stack) + loop - min(inner) for loop in inner)
    m, n, p = inner
    return Native(
        InnerLoop((m, n, p), ((m, n), (n, p), (m, p))),
        ((*loops, i, k), (*loops, k, j), (*loops, i, j)),
        len(stack) + (0 in inner),
        each * math.prod(stack),
        function,
        least_tile=least,
        calls_blas=each > _NEVER_THREADED,
    )


# `combine` is ADD, MULTIPLY, MAXIMUM, MINIMUM, BITWISE_AND, BITWISE_OR or BITWISE_XOR. The sorted
# `axes` are dropped. Elements may be combined in any order.
REDUCE = Op(
    name="reduce",
    infer=_reduce_spec,
    numpy=_reduce,
    jvp=_reduce_jvp,
    transpose=lambda cotangent, linear, x, *, combine, axes: [_spread(cotangent, x, axes)],
    batch=lambda batched, x, *, combine, axes: reduce(x, (axis + 1 for axis in axes), combine),
    work=lambda x, **_: x.size,
    generated=True,
    exact=folds_exactly,
)

# Inclusive, and strictly in order. `combine` is as for REDUCE.
CUMULATIVE: Op = Op(
    name="cumulative",
    infer=lambda x, *, combine, axis: x.spec,
    numpy=_cumulative,
    jvp=_cumulative_jvp,
    transpose=lambda cotangent, linear, x, *, combine, axis: [
        flip(CUMULATIVE(flip(cotangent, axis), combine=ADD, axis=axis), axis)
    ],
    batch=lambda batched, x, *, combine, axis: CUMULATIVE(x, combine=combine, axis=axis + 1),
    generated=True,
    exact=folds_exactly,
)

# (..., m, k) by (..., k, n), with equal leading axes.
MATMUL: Op = Op(
    name="matmul",
    infer=lambda a, b: ((*a.shape[:-1], b.shape[-1]), a.dtype),
    numpy=np.matmul,
    jvp=_matmul_jvp,
    transpose=lambda cotangent, linear, a, b: (
        [MATMUL(cotangent, matrix_transpose(b)), None]
        if linear[0]
        else [None, MATMUL(matrix_transpose(a), cotangent)]
    ),
    batch=_batch_matmul,
    work=lambda a, b: a.size * b.shape[-1] // 16 + a.size + b.size,
    generated=lambda a, b: not _needs_blas(a, b),
    native=_blas_product,
    exact=lambda a, b: a.dtype.kind in "biu",
)


def reduce(
    x: Node, axes: Iterable[int], combine: Elementwise = ADD, *, keepdims: bool = False
) -> Node:
    axes = tuple(sorted(axes))
    if not axes:
        return x
    result = REDUCE(x, combine=combine, axes=axes)
    if keepdims:
        return reshape(result, tuple(1 if axis in axes else n for axis, n in enumerate(x.shape)))
    return result
