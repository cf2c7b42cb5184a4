"""NumPy's index syntax, where a length or the number of selected elements is a run-time value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, result, wrap
from lazyarr.capture.context import refuse, require
from lazyarr.capture.ragged import delayed, folds, layout, masks, slices, variants, writes
from lazyarr.capture.ragged.delayed import Delayed
from lazyarr.capture.ragged.integers import ZERO, either, equal, minimum
from lazyarr.capture.ragged.layout import Extent
from lazyarr.capture.ragged.masks import Masked
from lazyarr.capture.ragged.slices import Slice
from lazyarr.capture.ragged.variants import Form, as_delayed, as_slice
from lazyarr.ir.dtypes import BOOL, INT64, DType
from lazyarr.ir.facts import can_fail
from lazyarr.ir.graph import equivalent
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.effects import REQUIRE
from lazyarr.ops.elementwise import Elementwise, cast
from lazyarr.ops.movement import broadcast
from lazyarr.ops.sources import constant

Key = tuple[Any, ...]
EVERYTHING = slice(None)
_MASK_MISMATCH = "boolean index did not match indexed array"


def get_item(x: Form | Array, key: Key) -> Any:
    items = _expanded(key, len(variants.extents_of(x)))
    if (selected := _masked(x, items)) is not None:
        return selected
    source = _addressable(x)
    if items and _is_mask(items[0]) and all(map(_is_everything, items[1:])):
        value = as_delayed(source)
        return folds.compress([value], _fitted_mask(items[0], value.extents))[0]
    if any(map(_is_array, items)):
        source = source if isinstance(source, Slice) else _stored(source)
        positions = _positions(source, items)
        parts = [delayed.whole(source.base._node), *positions]
        return variants.finished(delayed.combine(GATHER, parts, positions[0].extents))
    view = source.viewed(*layout.select(source.extents, items))
    if not view.extents and not any(item is Ellipsis for item in key):
        return result(as_delayed(view).at({}))
    return view if isinstance(view, Slice) else variants.finished(view)


def set_item(x: Slice | Array, key: Key, value: Any) -> None:
    items = _expanded(key, len(variants.extents_of(x)))
    if _set_masked(x, items, value):
        return
    target = as_slice(x)
    if not any(map(_is_array, items)):
        view = target.viewed(*layout.select(target.extents, items))
        if not (isinstance(value, Slice) and view.shows_same(value)):  # the end of `x[i:] += v`
            writes.assign(view, assigned(value, view.dtype))
        return
    given = assigned(value, target.dtype)
    if _is_mask(items[0]) and all(map(_is_everything, items[1:])) and not given.extents:
        mask = _fitted_mask(items[0], target.extents)
        ndim, extra = len(mask.extents), len(target.extents) - len(mask.extents)
        target = target._replace(extents=(*mask.extents, *target.extents[ndim:]))
        parts = delayed.aligned(
            [mask.with_axes([*range(ndim), *[None] * extra]), given, target.now()]
        )
        writes.assign(target, delayed.combine(scalar.WHERE, parts, target.extents))
    else:
        writes.scatter(target.base, _positions(target, items), given)


def combine_at(combine: Elementwise, x: Any, key: Any, value: Any, /) -> None:
    """Do `combine.at(x, key, value)`."""
    items = _expanded(key if type(key) is tuple else (key,), len(variants.extents_of(x)))
    value = variants.operand(value)
    kind = value.dtype if isinstance(value, Form) else operands.promotion_type(value)
    is_plain = isinstance(x, Slice | Array) and x.dtype != BOOL and any(map(_is_array, items))
    if not is_plain or np.result_type(x.dtype, kind) != x.dtype:
        refuse(f"this `{combine.name}.at` needs fixed shapes")
    target = as_slice(x)
    writes.scatter(target.base, _positions(target, items), assigned(value, x.dtype), combine)


def nonzero(x: Form | Array) -> Sequence[Form]:
    """Return the indices of the elements that are not zero."""
    if not variants.extents_of(x):
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    mask = variants.apply(lambda element: element.astype(BOOL), x)
    if isinstance(mask, Array):
        return masks.nonzero(mask._node)
    mask = as_delayed(mask)
    counters = [delayed.coordinate(mask.extents, axis) for axis in range(len(mask.extents))]
    return folds.compress(counters, mask)


def _is_array(item: Any) -> bool:
    return isinstance(item, Form) or (isinstance(item, Array) and item.ndim > 0)


def _is_mask(item: Any) -> bool:
    return _is_array(item) and item.dtype == BOOL


def _is_everything(item: Any) -> bool:
    return isinstance(item, slice) and all(x is None for x in (item.start, item.stop, item.step))


def _expanded(key: Key, ndim: int) -> list[Any]:
    """Return the items of a key, with slices for an ellipsis and for the axes that it leaves."""
    items: list[Any] = []
    used, gaps = 0, []
    for item in key:
        if item is Ellipsis:
            gaps.append(len(items))
            continue
        if item is not None and not isinstance(item, slice):
            item = variants.operand(item)
            kind = (item.dtype if hasattr(item, "dtype") else np.dtype(type(item))).kind
            if kind not in "biu":
                raise IndexError("arrays used as indices must be of integer (or boolean) type")
            if not _is_array(item) and (kind == "b" or getattr(item, "_kind", None) is Kind.ARRAY):
                refuse("an index beside a run-time length is a bool, or an array without axes")
        used += len(variants.extents_of(item)) if _is_mask(item) else item is not None
        items.append(item)
    if len(gaps) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > ndim:
        raise IndexError(
            f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed"
        )
    gap = gaps[0] if gaps else len(items)
    if used == ndim and 0 < gap < len(items) and any(map(_is_array, items)):
        refuse("an ellipsis that stands for no axes separates index arrays")
    return [*items[:gap], *[EVERYTHING] * (ndim - used), *items[gap:]]


def _is_static(item: Any) -> bool:
    parts = (item.start, item.stop, item.step) if isinstance(item, slice) else (item,)
    return not any(isinstance(part, Array | Form) for part in parts)


def _leading_mask(x: Array, items: list[Any]) -> tuple[Node, Array] | None:
    """Return the mask that a key starts with, and what the rest of the key shows of `x`."""
    if (mask := masks.mask_behind(items, x.shape)) is not None:
        rest = items[mask.ndim :]
    elif items and isinstance(items[0], Array) and _is_mask(items[0]):
        mask, rest = items[0]._node, items[1:]
        if mask.shape != x.shape[: mask.ndim]:
            raise IndexError(_MASK_MISMATCH)
    else:
        return None
    return (mask, x[(*[EVERYTHING] * mask.ndim, *rest)]) if all(map(_is_static, rest)) else None


def _masked(x: Form | Array, items: list[Any]) -> Masked | None:
    if isinstance(x, Array) and (found := _leading_mask(x, items)):
        return Masked(operands.snapshot(found[1]._node), found[0])
    if isinstance(x, Masked) and _is_everything(items[0]) and all(map(_is_static, items[1:])):
        return Masked(wrap(x.values)[(*[EVERYTHING] * x.mask.ndim, *items[1:])]._node, x.mask)
    return None


def _set_masked(x: Slice | Array, items: list[Any], value: Any) -> bool:
    """Do `x[mask] = value` as a `where` over the whole of `x`, if that needs no compaction."""
    if not isinstance(x, Array) or not (found := _leading_mask(x, items)):
        return False
    mask, view = found
    trailing = view.shape[mask.ndim :]
    if isinstance(value, Masked):
        if len(value.trailing) != len(trailing) or not equivalent(value.mask, mask):
            return False
        node = cast(value.values, view.dtype)
    elif isinstance(value := variants.operand(value), Form) or np.ndim(value) > len(trailing):
        return False
    else:
        node = (
            assigned(value, view.dtype).at({})
            if not np.ndim(value)
            else cast(value._node, view.dtype)
        )
        node = broadcast(node, trailing)
    view[...] = wrap(Masked(broadcast(node, view.shape), mask).filled(view._node))
    return True


def assigned(value: Any, dtype: DType) -> Delayed:
    if not isinstance(value, Form) and not np.ndim(value := variants.operand(value)):
        element = wrap(constant(0, dtype))
        element[...] = value  # which refuses a Python integer that does not fit
        if isinstance(value, Array) and value._kind is not Kind.ARRAY and dtype.kind in "iu":
            _require_fit(value, element)
        return delayed.whole(element._node)
    if isinstance(value, Form | Array) and value.dtype.kind == "c" and dtype.kind not in "bc":
        refuse("it assigns complex numbers to a real array")
    return as_delayed(value)


def _require_fit(number: Array, stored: Array) -> None:
    """Leave it to Python to say what becomes of a number that an integer array cannot hold."""
    if not np.can_cast(number.dtype, stored.dtype):
        require((stored == (np.trunc(number) if number.dtype.kind == "f" else number))._node)


def _stored(x: Delayed) -> Slice:
    return slices.owning(variants.storage_of(x), x.extents)


def _addressable(x: Form | Array) -> Slice | Delayed:
    if isinstance(x, Slice | Array):
        return as_slice(x)
    value = as_delayed(x)
    return _stored(value) if any(map(can_fail, value.element.nodes)) else value


def _fitted_mask(item: Any, extents: Sequence[Extent]) -> Delayed:
    mask = as_delayed(item)
    return mask._replace(extents=tuple(map(_fitted_axis, mask.extents, extents)))


def _fitted_axis(mask: Extent, axis: Extent) -> Extent:
    fits = either(equal(mask.length, axis.length), equal(mask.length, ZERO))
    require(fits, IndexError, _MASK_MISMATCH)
    return Extent(minimum(mask.length, axis.length), min(mask.capacity, axis.capacity))


def _positions(x: Slice, items: list[Any]) -> list[Delayed]:
    """Return, for each axis of the base of `x`, where the elements lie that index arrays select."""
    basic: list[Any] = []
    arrays: dict[int, Delayed] = {}
    source_axis = view_axis = 0
    for item in items:
        indices = [as_delayed(item)] if _is_array(item) and not _is_mask(item) else []
        if _is_mask(item):
            for pair in zip(variants.extents_of(item), x.extents[source_axis:]):
                _fitted_axis(*pair)
            indices = list(map(as_delayed, nonzero(item)))
        arrays.update(enumerate(indices, view_axis))
        basic += [EVERYTHING] * len(indices) or [item]
        source_axis += len(indices) or item is not None
        view_axis += len(indices) or item is None or isinstance(item, slice)
    view = x.viewed(*layout.select(x.extents, basic))
    indices = delayed.aligned(list(arrays.values()), error=IndexError)

    # Beside an array, an integer counts as one. Unless they are all adjacent, their axes go first.
    advanced = [
        i for i, item in enumerate(items) if item is not None and not isinstance(item, slice)
    ]
    first = min(arrays) if advanced[-1] - advanced[0] < len(advanced) else 0
    rest: list[int | None] = [axis for axis in range(len(view.extents)) if axis not in arrays]
    count = len(indices[0].extents)
    order = [*rest[:first], *[None] * count, *rest[first:]]
    inner, extents = delayed.with_axes(view.extents, order)
    extents = (*extents[:first], *indices[0].extents, *extents[first + count :])
    spread = [*[None] * first, *range(count), *[None] * (len(rest) - first)]
    plain = view.placement.through(inner)

    positions = []
    for axis, start in enumerate(plain.origin):
        strides = (s._replace(axis=0) if s and s.axis == axis else None for s in plain.strides)
        position = delayed.reading(None, layout.Placement((start,), tuple(strides)), extents)
        moving = view.placement.stride_along(axis)
        if moving and moving[0] in arrays:
            index = indices[list(arrays).index(moving[0])].with_axes(spread).astype(INT64)
            length, position = view.extents[moving[0]].length, index._replace(extents=extents)
            if not (start.equals(0) and moving[1].equals(1) and length.equals(x.base.shape[axis])):
                numbers = [delayed.whole(number.node) for number in (length, start, moving[1])]
                position = delayed.combine(_position_in_slice, [position, *numbers], extents)
        positions.append(position)
    if any(view.placement.strides[axis] is None for axis in arrays):
        refuse("an array indexes a new axis of a slice of run-time length")
    return positions


def _position_in_slice(index: Node, length: Node, start: Node, step: Node) -> Node:
    index = scalar.WHERE(scalar.LESS(index, 0), scalar.ADD(index, length), index)
    is_inside = scalar.BITWISE_AND(scalar.LESS_EQUAL(0, index), scalar.LESS(index, length))
    index = REQUIRE(index, is_inside, error=IndexError, message="an index is out of bounds")
    return scalar.ADD(start, scalar.MULTIPLY(index, step))
