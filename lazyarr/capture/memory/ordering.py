"""How NumPy's arrays would lie in memory, which decides whether a reshape is a view.

A graph has no layouts. A known order is in the strides of an array's cell, and what strides cannot
say is in its `Memory`. Where a write could tell a copy from NumPy's view, the two become
partners, so that capture gives up if one is read after the other is written.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lazyarr.api.arrays import operands, views
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture.memory import sharing
from lazyarr.capture.memory.sharing import Arrangement, Gaps, Viewed
from lazyarr.capture.outside import signatures
from lazyarr.ir.dtypes import NDArray, Shape
from lazyarr.ir.length import hint
from lazyarr.ops.movement import PERMUTE, inverse
from lazyarr.ops.windows import WINDOW

Axes = tuple[int, ...]
UNKNOWN = Arrangement(None, Gaps.ANY)


def axes_of(shape: Shape, strides: Sequence[int]) -> Axes:
    """Return the axes from the largest stride to the smallest, with those of no extent in place."""
    moving = [axis for axis, length in enumerate(shape) if length > 1 and strides[axis]]
    moved = dict(zip(moving, sorted(moving, key=lambda axis: -abs(strides[axis]))))
    return tuple([moved.get(axis, axis) for axis in range(len(shape))]) if all(shape) else c(shape)


def c(shape: Shape) -> Axes:
    return tuple(range(len(shape)))


def has_order(shape: Shape) -> bool:
    return len(shape) - shape.count(1) > 1 and all(shape)


def of(array: Array) -> Arrangement:
    """Return how NumPy's array would lie."""
    cell, shape = array._cell, array.shape
    hidden = sharing.memory_of(cell).hidden
    if hidden is None and not array._view and cell.strides is None:
        return Arrangement(c(shape), Gaps.NONE)
    is_unknown = (hidden and hidden.axes is None) or views.is_broadcast(array._view)
    if is_unknown and has_order(shape):
        return UNKNOWN
    shown = _placed(array)
    axes = axes_of(shape, shown.strides)
    return Arrangement(axes, max(hidden_gaps(array), _gaps(shown.transposed(axes))))


def assign(array: Array, arrangement: Arrangement) -> Array:
    """Say how a new array lies."""
    cell, shape = array._cell, array.shape
    axes = arrangement.axes if has_order(shape) else c(shape)
    cell.strides = None
    if axes is not None and axes != c(shape):
        strides = signatures.c_byte_strides(tuple(shape[axis] for axis in axes), array.dtype)
        cell.strides = tuple(strides[position] for position in inverse(axes))
    if axes is None or arrangement.gaps:
        sharing.memory_of(cell).hidden = Arrangement(axes, arrangement.gaps)
    return array


def laid_out(array: Array, axes: Axes | None) -> Array:
    """Say that a new array is dense, with its axes in this order or in an unknown one."""
    if not has_order(array.shape):
        return array
    if array._view:
        array = wrap(array._node)
    sharing.memory_of(array._cell).hidden = None
    return assign(array, UNKNOWN if axes is None else Arrangement(axes, Gaps.NONE))


def hidden_gaps(array: Array) -> Gaps:
    """Return the gaps that NumPy's array may have and its strides do not show."""
    hidden = sharing.memory_of(array._cell).hidden
    return hidden.gaps if hidden else Gaps.NONE


def gaps(array: Array, order: str = "C") -> Gaps:
    """Return the gaps that NumPy's array may have, read in that order."""
    if order == "C" and not array._view and array._cell.strides is None:
        return hidden_gaps(array)
    shown = _placed(array)
    return max(hidden_gaps(array), _gaps(shown if order == "C" else shown.transposed()))


def _placed(array: Array) -> views.Placed:
    cell = array._cell
    return views.placed(cell.node.shape, array.itemsize, cell.strides, array._view)


def _gaps(shown: views.Placed) -> Gaps:
    if shown.is_c_contiguous:
        return Gaps.NONE
    # With strides of zero, any slice reshapes to a view, which a scaled layout would not.
    is_repeated = any(n > 1 and not stride for n, stride in zip(shown.shape, shown.strides))
    is_even = not is_repeated and shown.can_reshape((math.prod(shown.shape),))
    return Gaps.EVEN if is_even else Gaps.ANY


def is_order_unknown(array: Array) -> bool:
    hidden = sharing.memory_of(array._cell).hidden
    return hidden is not None and hidden.axes is None and has_order(array.shape)


def is_c_ordered(array: Array) -> bool:
    """Return whether NumPy's array would surely have its axes in C order."""
    shape = array.shape
    if len(shape) < 2:
        return True
    if is_order_unknown(array):
        return False
    if array._cell.strides is None and not any(
        step.op in (PERMUTE, WINDOW) for step in array._view
    ):
        return True
    return axes_of(shape, _placed(array).strides) == c(shape)


def longest_model(arrays: Iterable[Array]) -> int:
    """Return the length to which the models of these arrays are cut, so that they stay small."""
    ndim = max((x.ndim for x in arrays), default=0)
    return 8 if ndim < 4 else 3 if ndim < 7 else 2


def model(array: Array, longest: int, guess: str) -> NDArray:
    """Return small zeros that lie as NumPy's array would, or in the order `guess` if unknown."""
    shape = tuple([min(hint(n), longest) if n > 1 else int(n) for n in array.shape])
    if is_order_unknown(array):
        return np.zeros(shape, array.dtype, "C" if guess == "C" else "F")
    if not shape or (not array._view and array._cell.strides is None):
        return np.zeros(shape, array.dtype)
    shown = _placed(array)
    axes = axes_of(array.shape, shown.strides)
    lengths = [shape[axis] if shown.strides[axis] else min(shape[axis], 1) for axis in axes]
    spread = 2 if _gaps(shown.transposed(axes)) else 1
    zeros = np.zeros((*lengths, spread), array.dtype)[..., 0].transpose(inverse(axes))
    return zeros if zeros.shape == shape else np.broadcast_to(zeros, shape)


def guesses(arrays: Iterable[Array]) -> str:
    """Return the orders to try. What comes out the same for both is known."""
    return "CF" if any(map(is_order_unknown, arrays)) else "C"


def ordered_like(result: Array, examples: Sequence[Any]) -> Array:
    """Give a new array the order that NumPy's results for models agree on."""
    shape = result.shape
    if not has_order(shape):
        return result
    found = {
        axes_of(shape, x.strides)
        if np.ndim(x) == len(shape) and all(m > 1 or n == 1 for m, n in zip(x.shape, shape))
        else None
        for x in examples
    }
    return laid_out(result, found.pop() if len(found) == 1 else None)


def _allocated(*inputs: NDArray) -> NDArray:
    flags: Any = [["readonly"]] * len(inputs) + [["writeonly", "allocate"]]
    dtypes: Any = [None] * len(inputs) + [bool]
    return np.nditer([*inputs, None], ["zerosize_ok"], flags, dtypes).operands[-1]


def following(result: Any, inputs: Sequence[Any], function: Callable[..., Any] = _allocated) -> Any:
    """Give the new result of an elementwise operation, or of `function`, its operands' order."""
    if type(result) is not Array or len(result.shape) < 2:
        return result
    arrays = [x for x in inputs if type(x) is Array]
    if all(map(is_c_ordered, arrays)):
        return result if is_c_ordered(result) else laid_out(result, c(result.shape))
    if len(arrays) < len(inputs) and any(type(x) in (list, tuple) for x in inputs):
        arrays = [*map(operands.as_array, inputs)]
    longest = longest_model(arrays)
    examples = [function(*(model(x, longest, way) for x in arrays)) for way in guesses(arrays)]
    return ordered_like(result, examples)


def selected(result: Array, array: Array, key: Any) -> Array:
    """Give the copy that `array[key]` makes NumPy's order, in which the indexed axes come first."""
    if not has_order(result.shape):
        return result
    items = [
        operands.as_array(x) if type(x) in (list, tuple, range) else x
        for x in (key if type(key) is tuple else (key,))
    ]
    arrays = [array, *(x for x in items if type(x) is Array)]
    if all(type(x) is Array for x in items) and all(map(is_c_ordered, arrays)):
        return laid_out(result, c(result.shape))
    longest = longest_model([result, *arrays])

    def small(item: Any, guess: str) -> Any:
        if type(item) is Array:
            zeros = model(item, longest, guess)
            return ~zeros if item.dtype == bool else zeros
        if type(item) is slice:
            return slice(None)
        return item if item is None or item is Ellipsis or isinstance(item, bool | np.bool) else 0

    try:
        examples = [
            model(array, longest, way)[tuple(small(x, way) for x in items)]
            for way in guesses(arrays)
        ]
    except IndexError:
        examples = []
    return ordered_like(result, examples)


def view_copy(values: Array, source: Array) -> Array:
    """Return a copy of `values` that stands for what may be a view of `source`."""
    copy = wrap(values._node)
    sharing.stand_for_view(copy._cell, Viewed(source._cell))
    return copy


def keeping_scalar(owner: Any, result: Any) -> Any:
    """Where an array's method gives an array with no axes, a NumPy scalar's gives a scalar."""
    is_scalar = type(owner) is Array and owner._kind is Kind.SCALAR
    if is_scalar and type(result) is Array and result._kind is Kind.ARRAY and not result.ndim:
        return wrap(result._node, Kind.SCALAR)
    return result


def part(array: Array, name: str) -> Array:
    """Return `array.real` or `array.imag`."""
    value: Array = getattr(array, name)
    if array.dtype.kind == "c" and array._kind is Kind.ARRAY:
        shown = signatures.phantom(array, at_origin=True)
        value._cell.strides = shown.strides
        sharing.memory_of(value._cell).hidden = sharing.memory_of(array._cell).hidden
        viewed = Viewed(array._cell, "" if views.is_broadcast(array._view) else name)
        if not views.split(array._view)[1]:
            viewed = viewed._replace(bounds=byte_bounds(shown))
        sharing.stand_for_view(value._cell, viewed)
    elif value is not array:
        value._kind = array._kind
        if name == "imag":  # NumPy's zeros are in Fortran order if the array is
            is_fortran = gaps(array) and not gaps(array, "F")
            axes = c(array.shape)[:: -1 if is_fortran else 1]
            return laid_out(value, None if is_order_unknown(array) else axes)
    return value


def reshaped(array: Array, result: Array, order: str, *, needs_dense: bool) -> Array:
    """Where NumPy may give a view or a copy, give a copy that goes stale if a write could tell.

    `ravel` needs a dense array for a view, and `reshape` only one whose gaps are even.
    """
    hidden, axes = hidden_gaps(array), c(result.shape)[:: 1 if order == "C" else -1]
    if needs_dense and not hidden:
        return result.copy() if gaps(array, order) else result
    if not needs_dense and (hidden < Gaps.ANY or _only_splits_axes(array, result)):
        if result._cell is array._cell:
            return result
        if hidden < Gaps.ANY:
            return laid_out(result, axes)
    copy = view_copy(result, array)
    if needs_dense:
        return copy
    return assign(
        copy, Arrangement(axes if order == "C" and is_c_ordered(array) else None, Gaps.ANY)
    )


def _only_splits_axes(array: Array, result: Array) -> bool:
    old, new = ({1, *itertools.accumulate(x.shape, operator.mul)} for x in (array, result))
    return old <= new


def unconverted(array: Array, order: str | None) -> Array:
    """Return an array that lazyarr's conversion has left as it is, unless NumPy's may copy it."""
    if order not in ("C", "F"):
        return array
    if hidden_gaps(array):
        return view_copy(array, array)
    return array.copy() if gaps(array, order) else array
