"""NumPy's functions that make, join and rearrange arrays, for shapes known only at run time."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, wrap
from lazyarr.capture import context
from lazyarr.capture.ragged import delayed, growth, layout, slices, subscripts, variants, writes
from lazyarr.capture.ragged.delayed import Delayed
from lazyarr.capture.ragged.growth import GROWTH as GROWTH
from lazyarr.capture.ragged.growth import MIN_ROOM
from lazyarr.capture.ragged.integers import (
    ONE,
    ZERO,
    Linear,
    both,
    choose,
    equal,
    less,
    linear,
    maximum,
    minimum,
)
from lazyarr.capture.ragged.layout import Extent, Extents
from lazyarr.capture.ragged.masks import Masked
from lazyarr.capture.ragged.slices import Slice
from lazyarr.capture.ragged.subscripts import EVERYTHING
from lazyarr.capture.ragged.variants import Form, apply, as_delayed, finished
from lazyarr.ir.dtypes import INT64, as_dtype
from lazyarr.ir.length import hint
from lazyarr.ops.assembly import concat
from lazyarr.ops.elementwise import MINIMUM
from lazyarr.ops.movement import reshape
from lazyarr.ops.reductions import identity
from lazyarr.ops.sources import constant

MAX_BOUND = 1 << 26
"""A bound on a length that is looser than this is no use as a capacity."""
_ROOM = "room"


def first_room() -> int:
    """Guess a length: as many as the longest loop has steps, or the largest input has elements.

    Memory that no element reaches is never touched, so a generous guess costs little. It stays
    the same throughout a capture, so that arrays with that room can be joined.
    """
    capture = context.current()
    if not capture.first_room:
        steps = [count for count in map(hint, capture.loop_lengths) if count <= MAX_BOUND]
        sizes = [hint(node.size) for node in capture.inputs]
        capture.first_room = min(2 * max(MIN_ROOM, *steps, *sizes, 0), MAX_BOUND)
    return capture.first_room


def _extent(length: Linear, room: int) -> Extent:
    context.require(less(Linear(-1), length), ValueError, "negative dimensions are not allowed")
    capacity = max(length.bounds[1], 0)
    if length.terms and capacity > MAX_BOUND:
        capacity = room * GROWTH ** context.misses(_ROOM)
        context.guess(less(length, Linear(capacity + 1)), _ROOM)
    return Extent(minimum(maximum(length, ZERO), Linear(capacity)), capacity)


def extents_for(shape: Any) -> Extents:
    lengths = list(map(linear, shape if isinstance(shape, tuple | list) else [shape]))
    others = math.prod(max(length.constant or 1, 1) for length in lengths)
    unknown = max(sum(length.constant is None for length in lengths), 1)
    room = math.ceil(min(first_room(), MAX_BOUND / others) ** (1 / unknown))
    return tuple(_extent(length, room) for length in lengths)


def _filled(extents: Extents, value: Any, dtype: Any) -> Any:
    if variants.extents_of(value := variants.operand(value)):
        context.refuse("it fills an array of run-time shape with an array")
    if isinstance(value, Array) and value.dtype.kind in "fc" and np.dtype(dtype).kind in "iu":
        context.refuse("it fills integers of run-time shape with a float")
    element = operands.as_node(value, None if dtype is None else as_dtype(dtype))
    return finished(delayed.whole(element)._replace(extents=extents))


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _filled(extents_for(shape), fill_value, dtype)


def zeros(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 0.0, dtype)


def ones(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 1.0, dtype)


def empty(shape: Any, dtype: Any = None) -> Slice:
    extents = extents_for(shape)
    return slices.owning(delayed.new_storage(extents, as_dtype(dtype or float)), extents)


def full_like(a: Form, fill_value: Any, dtype: Any = None) -> Any:
    return _filled(a.extents, fill_value, dtype or a.dtype)


def zeros_like(a: Form, dtype: Any = None) -> Any:
    return full_like(a, 0, dtype)


def ones_like(a: Form, dtype: Any = None) -> Any:
    return full_like(a, 1, dtype)


def empty_like(prototype: Form, dtype: Any = None) -> Slice:
    storage = delayed.new_storage(prototype.extents, as_dtype(dtype or prototype.dtype))
    return slices.owning(storage, prototype.extents)


def arange(start: Any, stop: Any = None, step: Any = 1, *, dtype: Any = None) -> Any:
    given = (0, start, step) if stop is None else (start, stop, step)
    dtypes = [np.result_type(getattr(x, "dtype", type(x))) for x in given]
    if any(x.kind != "i" for x in dtypes) or (stop is not None and dtypes[1].itemsize < 4):
        context.refuse("`arange` of a run-time length takes wide signed integers")
    first, last, stride = map(linear, given)
    if not stride.constant:
        context.refuse("the step of this `arange` is not a constant")
    sign = 1 if stride.constant > 0 else -1
    extent = _extent(
        (maximum((last - first) * sign, ZERO) - 1) // (stride * sign) + 1, first_room()
    )
    if dtype is not None and as_dtype(dtype) not in (INT64, float):
        context.refuse("`arange` of a run-time length gives int64 or float64")
    return finished(delayed.counting(first, stride, extent).astype(as_dtype(dtype or INT64)))


def astype(x: Form, dtype: Any, *, copy: bool = True) -> Any:
    wanted = as_dtype(dtype)
    return x if wanted == x.dtype and not copy else apply(lambda value: value.astype(wanted), x)


def array(x: Form, dtype: Any = None) -> Any:
    return astype(x, dtype or x.dtype)


def asarray(x: Form, dtype: Any = None) -> Any:
    return astype(x, dtype or x.dtype, copy=False)


def transpose(a: Form, axes: Any = None) -> Any:
    ndim = len(a.extents)
    order = range(ndim)[::-1] if axes is None else operands.as_axes(axes, ndim)
    if len(order) != ndim:
        raise ValueError("axes don't match array")
    return variants.with_axes(a, order)


def flip(m: Form, axis: Any = None) -> Any:
    ndim = len(m.extents)
    axes = operands.as_axes(axis, ndim)
    return subscripts.get_item(
        m, tuple(slice(None, None, -1 if a in axes else None) for a in range(ndim))
    )


def flatten(a: Form) -> Any:
    if len(a.extents) == 1:
        return array(a)
    value = as_delayed(a)
    mask = delayed.whole(operands.as_node(True))._replace(extents=value.extents)
    return subscripts.get_item(value, (mask,))


def ravel(a: Form) -> Any:
    if isinstance(a, Slice):
        # Whether it is a view depends on the strides of memory that a later call brings.
        context.refuse("it ravels a slice of run-time length")
    return flatten(a)


def reshaped(a: Form, shape: Any) -> Any:
    """A vector that only gets axes of length one gives a view, and anything else a copy."""
    lengths = list(map(linear, shape if isinstance(shape, tuple | list) else [shape]))
    long = [length for length in lengths if length.constant != 1]
    if len(a.extents) == len(long) == 1:
        if long[0].constant != -1:
            context.require(equal(long[0], a.extents[0].length))
        return variants.with_axes(a, [0 if length is long[0] else None for length in lengths])
    if layout.fixed_shape(a.extents) is not None and all(x.constant is not None for x in lengths):
        context.refuse("this `reshape` is one of an ordinary array")
    flat = as_delayed(a if len(a.extents) == 1 else flatten(a))
    total, most = flat.extents[0][:2]
    if sum(length.constant == -1 for length in lengths) == 1:
        rest = -functools.reduce(operator.mul, lengths)
        context.require(less(ZERO, rest))
        lengths = [total // maximum(rest, ONE) if x.constant == -1 else x for x in lengths]
    most //= math.prod(max(length.constant or 1, 1) for length in lengths)
    extents: Extents = ()
    steps = [ONE]
    for length in reversed(lengths):
        capacity = most if length.constant is None else max(length.constant, 0)
        context.require(both(less(Linear(-1), length), less(length, Linear(capacity + 1))))
        extents = Extent(minimum(maximum(length, ZERO), Linear(capacity)), capacity), *extents
        steps.insert(0, steps[0] * extents[0].length)
    context.require(equal(steps[0], total), ValueError, "cannot reshape array")
    placement = layout.Placement((ZERO,), tuple(layout.Stride(0, step) for step in steps[1:]))
    return finished(delayed.corner(delayed.evaluated(flat.viewed(placement, extents)), extents))


def _vector(value: Any) -> Any:
    x = as_delayed(value)
    return flatten(x) if x.extents else x.with_axes([None])


def append(arr: Any, values: Any, axis: int | None = None) -> Slice:
    if axis is not None:
        return concatenate([arr, values], axis)
    return concatenate([_vector(arr), _vector(values)])


def _with_rank(value: Any, ndim: int) -> Delayed:
    x = as_delayed(value)
    return x.with_axes([*[None] * (ndim - len(x.extents)), *range(len(x.extents))])


def hstack(tup: Sequence[Any]) -> Slice:
    pieces = [_with_rank(x, 1) for x in tup]
    return concatenate(pieces, int(len(pieces[0].extents) > 1))


def vstack(tup: Sequence[Any]) -> Slice:
    return concatenate([_with_rank(x, 2) for x in tup])


def _cut(arr: Form, obj: Any, axis: int | None, gap: int) -> tuple[Delayed, Delayed, int]:
    """Return the parts of `arr` before the position `obj` and from `gap` places after it."""
    if (
        isinstance(obj, slice | Form | list | bool)
        or np.ndim(obj)
        or np.result_type(obj).kind != "i"
    ):
        context.refuse("this `delete` or `insert` takes one position")
    x = as_delayed(_vector(arr) if axis is None and len(arr.extents) > 1 else arr)
    axis = normalize_axis_index(axis or 0, len(x.extents))
    length, capacity = x.extents[axis][:2]
    start = linear(obj)
    start = choose(less(start, ZERO), start + length, start)
    is_inside = both(less(Linear(-1), start), less(start + gap, length + 1))
    context.require(is_inside, IndexError, f"an index is out of bounds for axis {axis}")
    start, place = minimum(maximum(start, ZERO), length), layout.identity(len(x.extents))
    parts = []
    for first, count in ((ZERO, start), (start + gap, maximum(length - start - gap, ZERO))):
        origin = tuple(first if a == axis else ZERO for a in range(len(x.extents)))
        extents = (*x.extents[:axis], Extent(count, capacity), *x.extents[axis + 1 :])
        parts.append(x.viewed(place._replace(origin=origin), extents))
    return parts[0], parts[1], axis


def delete(arr: Form, obj: Any, axis: int | None = None) -> Slice:
    before, after, axis = _cut(arr, obj, axis, 1)
    return _joined([before, after], axis, before.extents[axis].capacity)


def insert(arr: Form, obj: Any, values: Any, axis: int | None = None) -> Slice:
    before, after, axis = _cut(arr, obj, axis, 0)
    new = subscripts.assigned(values, arr.dtype).astype(arr.dtype)
    if axis or len(new.extents) > len(before.extents):
        context.refuse("this `insert` is along the first axis")
    new = _with_rank(new, len(before.extents))
    whole = before._replace(extents=(new.extents[0], *before.extents[1:]))
    new = delayed.aligned([whole, new], onto_first=True)[1]
    return _joined([before, new, after], 0, before.extents[0].capacity + new.extents[0].capacity)


def sort(a: Form) -> Slice:
    """Sort a selection: all of the values, with those that are not selected put last."""
    if not isinstance(a, Masked) or a.trailing or a.dtype.kind == "c":
        context.refuse("`sort` needs a fixed shape, or a selection by a mask")
    last = np.nan if a.dtype.kind == "f" else identity(MINIMUM, a.dtype)
    everything = wrap(a.filled(constant(last, a.dtype))).ravel()
    return slices.owning(np.sort(everything)._node, a.extents)  # type: ignore[attr-defined]


def median(a: Form) -> Any:
    ordered = sort(a)
    count = ordered.extents[0].length
    context.require(less(ZERO, count))
    half = Linear(2)
    low, high, last = (
        ordered.base[i.number] for i in ((count - 1) // half, count // half, count - 1)
    )
    if a.dtype.kind != "f":
        return (low.astype(float) + high) / 2
    middle = np.where(wrap(equal((count - 1) // half, count // half)), low, (low + high) / 2)
    return np.where(np.isnan(last), last, middle)[()]


def flatnonzero(a: Any) -> Form:
    flat = a.ravel() if isinstance(a, Array) else a if len(a.extents) == 1 else flatten(a)
    return subscripts.nonzero(flat)[0]


def argwhere(a: Any) -> Any:
    found = subscripts.nonzero(a)
    masked = [x for x in found if isinstance(x, Masked)]
    if not masked:
        return concatenate([variants.with_axes(x, [0, None]) for x in found], 1)
    columns = [reshape(x.values, (*x.values.shape, 1)) for x in masked]
    return Masked(concat(columns, masked[0].mask.ndim), masked[0].mask)


def diff(a: Form, *, axis: int = -1) -> Any:
    if isinstance(a, Masked):
        a = a.compacted()
    lead = [EVERYTHING] * normalize_axis_index(axis, len(a.extents))
    later, earlier = (subscripts.get_item(a, (*lead, part)) for part in (slice(1, None), slice(-1)))
    return apply(operator.ne if a.dtype == bool else operator.sub, later, earlier)


def concatenate(arrays: Sequence[Any], axis: int = 0) -> Slice:
    pieces = [as_delayed(piece) for piece in arrays]
    ndim = len(pieces[0].extents)
    if not ndim or any(len(piece.extents) != ndim for piece in pieces):
        raise ValueError("all the input arrays must have the same number of dimensions, not zero")
    axis = normalize_axis_index(axis, ndim)
    return _joined(pieces, axis, sum(piece.extents[axis].capacity for piece in pieces))


def _joined(pieces: Sequence[Delayed], axis: int, capacity: int) -> Slice:
    extents, ndim = list(pieces[0].extents), len(pieces[0].extents)
    message = "all the input array dimensions except for the concatenation axis must match exactly"
    for piece in pieces[1:]:
        for i, (mine, theirs) in enumerate(zip(extents, piece.extents)):
            joined = Extent(mine.length + theirs.length, capacity)
            extents[i] = joined if i == axis else layout.match(mine, theirs, ValueError, message)
    if room := growth.room_among([piece.extents[axis] for piece in pieces]):
        extents[axis] = growth.within(extents[axis].length, room)
    elif extents[axis].length.bounds[1] > capacity:
        extents[axis] = Extent(minimum(extents[axis].length, Linear(capacity)), capacity)
    dtype = np.result_type(*(piece.dtype for piece in pieces))
    whole = slices.owning(delayed.new_storage(tuple(extents), dtype), tuple(extents))
    start = ZERO
    for piece in pieces:
        part = (*extents[:axis], piece.extents[axis], *extents[axis + 1 :])
        origin = tuple(start if a == axis else ZERO for a in range(ndim))
        target = whole.viewed(layout.identity(ndim)._replace(origin=origin), part)
        writes.assign(target, piece._replace(extents=part))
        start += piece.extents[axis].length
    return whole
