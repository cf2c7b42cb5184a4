"""NumPy's reductions, running totals and products, for arrays of run-time shape."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result, wrap
from lazyarr.capture.context import current, refuse, require
from lazyarr.capture.ragged import delayed, folds, layout, variants
from lazyarr.capture.ragged.delayed import Delayed
from lazyarr.capture.ragged.integers import (
    ONE,
    ZERO,
    Linear,
    choose,
    less,
    linear,
    maximum,
    minimum,
)
from lazyarr.capture.ragged.masks import Masked
from lazyarr.capture.ragged.nests import State, loop
from lazyarr.capture.ragged.variants import Form, apply, as_delayed, finished
from lazyarr.ir.dtypes import BOOL, FLOAT64, DType, as_dtype
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import Elementwise, cast
from lazyarr.ops.movement import reshape
from lazyarr.ops.reductions import identity, reduce
from lazyarr.ops.sources import constant


def _axes(x: Form, axis: Any) -> list[int]:
    return sorted(operands.as_axes(axis, len(variants.extents_of(x))))


def size(x: Form, axis: Any = None) -> Linear:
    extents = x.extents
    return functools.reduce(operator.mul, (extents[a].length for a in _axes(x, axis)), ONE)


def _require_elements(x: Form, axes: list[int], message: str) -> None:
    if x.dtype.kind == "c":
        refuse("it orders complex numbers in an array of run-time shape")
    for axis in axes:
        require(less(ZERO, x.extents[axis].length), ValueError, message)


def _result(folded: Delayed, ndim: int, axes: list[int], keepdims: bool) -> Any:
    if keepdims:
        kept = iter(range(ndim))
        folded = folded.with_axes([None if axis in axes else next(kept) for axis in range(ndim)])
    return finished(folded)


def _reduce(x: Form, combine: Elementwise, axis: Any, dtype: DType, keepdims: bool) -> Any:
    axes, ndim = _axes(x, axis), len(variants.extents_of(x))
    if not isinstance(x, Masked) or not x.mask.size:
        chooses = combine in (scalar.MAXIMUM, scalar.MINIMUM) and dtype.kind == "f"
        fold = folds.extremum if chooses and current().is_transformed else folds.fold
        return _result(fold(as_delayed(x).astype(dtype), axes, combine), ndim, axes, keepdims)
    combine = folds.for_dtype(combine, dtype)
    x, lead = Masked(cast(x.values, dtype), x.mask), x.mask.ndim
    trailing = [axis + lead - 1 for axis in axes if axis]
    if 0 not in axes:
        return Masked(reduce(x.values, trailing, combine, keepdims=keepdims), x.mask)
    filled = x.filled(constant(identity(combine, dtype), dtype))
    node = reduce(filled, [*range(lead), *trailing], combine, keepdims=keepdims)
    return result(reshape(node, node.shape[lead - 1 :]) if keepdims else node)


def _total_dtype(x: Form, dtype: Any) -> DType:
    return as_dtype(np.sum(np.ones(1, x.dtype), dtype=dtype).dtype)


def total(combine: Elementwise) -> Callable[..., Any]:
    def function(a: Form, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        return _reduce(a, combine, axis, _total_dtype(a, dtype), keepdims)

    return function


def extreme(combine: Elementwise) -> Callable[..., Any]:
    def function(a: Form, axis: Any = None, *, keepdims: bool = False) -> Any:
        message = f"zero-size array to reduction operation {combine.name} which has no identity"
        _require_elements(a, _axes(a, axis), message)
        return _reduce(a, combine, axis, a.dtype, keepdims)

    return function


def truth(combine: Elementwise) -> Callable[..., Any]:
    def function(a: Form, axis: Any = None, *, keepdims: bool = False) -> Any:
        return _reduce(a, combine, axis, BOOL, keepdims)

    return function


def position(extremum: Elementwise, name: str) -> Callable[..., Any]:
    def function(a: Form, axis: int | None = None, *, keepdims: bool = False) -> Any:
        axes = _axes(a, None if axis is None else operator.index(axis))
        _require_elements(a, axes, f"attempt to get {name} of an empty sequence")
        found = folds.position_of(as_delayed(a), axes, extremum)
        return _result(found, len(a.extents), axes, keepdims)

    return function


def searchsorted(a: Form, v: Any, side: str = "left") -> Array:
    """Bisect for one number."""
    if _ranks(a, v := variants.operand(v)) != [1, 0] or side not in ("left", "right"):
        refuse("this `searchsorted` takes a vector and a number")
    x, key = as_delayed(a), wrap(operands.as_node(v))
    length, capacity = x.extents[0][:2]
    if "c" in (x.dtype.kind, key.dtype.kind) or not capacity:
        refuse("this `searchsorted` takes real numbers")

    def halve(_: Linear, state: State) -> State:
        low, high = map(wrap, state)
        middle = (low + high) >> 1
        item = wrap(x.at({0: minimum(linear(middle), maximum(length - 1, ZERO))}))
        first, second = (item, key) if side == "left" else (key, item)
        is_less = (first < second) | ((second != second) & (first == first))
        goes_up = ((is_less if side == "left" else ~is_less) & (low < high))._node
        return [
            scalar.WHERE(goes_up, (middle + 1)._node, state[0]),
            scalar.WHERE(goes_up, state[1], middle._node),
        ]

    steps = next(count for count in range(64) if capacity < 1 << count)
    count = choose(less(ZERO, length), Linear(steps), ZERO)
    return result(loop(count, [ZERO.node, length.node], halve)[0])


def running(combine: Elementwise) -> Callable[..., Any]:
    def function(a: Form, axis: int | None = None, dtype: Any = None) -> Any:
        (along, *others) = _axes(a, None if axis is None else operator.index(axis))
        if others:
            refuse("it flattens an array of run-time shape")
        return folds.running(as_delayed(a).astype(_total_dtype(a, dtype)), along, combine)

    return function


sum_, largest, smallest = total(scalar.ADD), extreme(scalar.MAXIMUM), extreme(scalar.MINIMUM)


def count_nonzero(a: Form, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum_(apply(lambda x: x.astype(BOOL), a), axis, keepdims=keepdims)


def ptp(a: Form, axis: Any = None, *, keepdims: bool = False) -> Any:
    return apply(operator.sub, *(f(a, axis, keepdims=keepdims) for f in (largest, smallest)))


def _inexact(a: Form, dtype: Any = None) -> DType:
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        refuse("it takes a mean in integers")
    return as_dtype(dtype or (a.dtype if a.dtype.kind in "fc" else FLOAT64))


def _check_enough(count: Array) -> None:
    """NumPy warns of a statistic of too few values."""
    if not current().is_transformed:
        require((count > 0)._node)


def mean(a: Form, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    _check_enough(wrap(size(a, axis).node))
    summed = sum_(a, axis, _inexact(a, dtype), keepdims=keepdims)
    return apply(operator.truediv, summed, size(a, axis).number)


def _squared_magnitude(x: Array) -> Array:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def var(a: Form, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    squares = apply(lambda x, m: _squared_magnitude(x - m), a, mean(a, axis, keepdims=True))
    _check_enough(freedom := wrap(size(a, axis).node) - ddof)

    def divided(summed: Array, count: Array) -> Array:
        return summed / np.maximum(count, 0).astype(summed.dtype)

    return apply(divided, sum_(squares, axis, keepdims=keepdims), freedom)


def std(a: Form, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return apply(np.sqrt, var(a, axis, ddof=ddof, keepdims=keepdims))


def norm(x: Form, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    dtype, count = _inexact(x), len(_axes(x, axis))
    x = apply(lambda element: element.astype(dtype), x)
    if isinstance(ord, Array):
        refuse("the order of this norm is known only at run time")
    if (ord is None and (axis is None or count < 3)) or (ord, count) in ((2, 1), ("fro", 2)):
        return apply(np.sqrt, sum_(apply(_squared_magnitude, x), axis, keepdims=keepdims))
    if count != 1 or ord not in (1, np.inf):
        refuse(f"the norm of order {ord} needs a fixed shape")
    return (sum_ if ord == 1 else largest)(apply(abs, x), axis, keepdims=keepdims)


def _padded(given: Any, x: Delayed) -> Array:
    """Return a matrix filled up to its capacities with zeros, for the kernels' matrix product."""
    shape = tuple(extent.capacity for extent in x.extents)
    if isinstance(given, Array) and given.shape == shape:
        return given
    return wrap(delayed.evaluated(x, constant(0, x.dtype, shape)))


def matmul(a: Any, b: Any, /) -> Any:
    a, b = variants.operand(a), variants.operand(b)
    if min(_ranks(a, b)) > 1:  # kernels have register tiles
        a, b = variants.ordinary(a), variants.ordinary(b)
    if not isinstance(a, Form) and not isinstance(b, Form):
        return a @ b
    left, right = as_delayed(a), as_delayed(b)
    m, n = len(left.extents), len(right.extents)
    if not m or not n:
        raise ValueError("matmul: an operand has no axes; use * to multiply by a scalar")
    # Both get the axes (..., rows, shared, columns), less those that a vector lacks.
    shared = max(n - 2, 0)
    message = "matmul: the operands differ in the length of the axis that is summed"
    extent = layout.match(left.extents[-1], right.extents[shared], ValueError, message)
    left = left._replace(extents=(*left.extents[:-1], extent))
    right = right._replace(extents=(*right.extents[:shared], extent, *right.extents[shared + 1 :]))
    if m == n == 2 and all(x.is_tight or x.fixed for x in (*left.extents, *right.extents)):
        product = _padded(a, left) @ _padded(b, right)
        return finished(delayed.corner(product._node, (left.extents[0], right.extents[1])))
    if n > 1:
        left = left.with_axes([*range(m), None])
        right = right.with_axes([*range(shared), *[None] * (m > 1), shared, shared + 1])
    products = delayed.elementwise(operator.mul, [left, right])
    return finished(folds.fold(products, [len(products.extents) - min(n, 2)], scalar.ADD))


def _ranks(*values: Any) -> list[int]:
    return [len(variants.extents_of(value)) for value in values]


def dot(a: Any, b: Any, /) -> Any:
    if not 1 <= min(_ranks(a, b)) <= max(_ranks(a, b)) <= 2:
        refuse("`dot` of arrays of run-time shape takes vectors and matrices")
    return matmul(a, b)


def _require_vectors(*values: Any) -> None:
    if set(_ranks(*values)) != {1}:
        refuse("this product of arrays of run-time shape takes only vectors")


def inner(a: Any, b: Any, /) -> Any:
    _require_vectors(a, b)
    return matmul(a, b)


def vdot(a: Any, b: Any, /) -> Any:
    return inner(apply(lambda x: x.conj() if x.dtype.kind == "c" else x, a), b)


def outer_of(function: Callable[..., Any], a: Any, b: Any, /) -> Any:
    left, right = as_delayed(a), as_delayed(b)
    left = left.with_axes([*range(len(left.extents)), *[None] * len(right.extents)])
    return finished(delayed.elementwise(function, [left, right]))


def outer(a: Any, b: Any, /) -> Any:
    _require_vectors(a, b)
    return outer_of(operator.mul, a, b)
