"""NumPy's index syntax, parsed into a view and the index arrays that then apply to it."""

from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays import moving, operands, views
from lazyarr.api.arrays.array import Array, Kind, view_of
from lazyarr.ir.dtypes import BOOL, INT64
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import Length, as_length
from lazyarr.ir.node import Node
from lazyarr.lazy.concrete import value_of
from lazyarr.ops.elementwise import cast
from lazyarr.ops.movement import broadcast, reshape
from lazyarr.ops.sources import buffer

_ARRAY_LIKE = (Array, np.ndarray, list, tuple, range, bool, np.bool_)


@exact_equality
class ParsedIndex(NamedTuple):
    view: Array
    """What the slices, integers and new axes select. Axes that arrays index are left whole."""
    arrays: list[tuple[int, Node]]
    """Each integer or boolean array, with the first axis of `view` that it indexes."""
    adjacent: bool
    """Whether the arrays' axes stay where they are, instead of going first."""
    element: bool
    """Whether NumPy gives a scalar for a 0-d result."""
    copies: bool
    """Whether NumPy gives a copy although `arrays` is empty, as it does for a 0-d array."""


def _item(item: Any) -> Any:
    """Return an index that is not basic as an int, or as the node of an array."""
    if isinstance(item, _ARRAY_LIKE) or getattr(item, "ndim", None):
        node = operands.as_node(item)
    elif hasattr(item, "__index__"):
        return as_length(item)
    else:
        raise IndexError(
            "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays "
            f"are valid indices, not {type(item).__name__}"
        )
    if node.dtype.kind not in "biu" and (node.size or not isinstance(item, list | tuple)):
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    is_integer = _is_scalar(item) and node.dtype != BOOL
    if is_integer and node.trace is None and not node.inputs:
        return int(item)
    return node if node.dtype == BOOL else cast(node, INT64)


def _is_scalar(item: Any) -> bool:
    return isinstance(item, Array) and item._kind is not Kind.ARRAY


def _axes_used(item: Any) -> int:
    if isinstance(item, Node) and item.dtype == BOOL:
        return item.ndim
    return 1


def parse(x: Array, key: Any) -> ParsedIndex:
    items = list(key) if isinstance(key, tuple) else [key]
    shape, used, ellipses = x.shape, 0, 0
    copies = False
    for i, item in enumerate(items):
        if type(item) is slice or type(item) is int:
            used += 1
        elif item is Ellipsis:
            ellipses += 1
        elif item is not None:
            items[i] = _item(item)
            used += _axes_used(items[i])
            copies = copies or (isinstance(items[i], Node) and not _is_scalar(item))
    if used > len(shape):
        raise IndexError(
            f"too many indices for array: array is {len(shape)}-dimensional, "
            f"but {used} were indexed"
        )
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")

    basic: list[Any] = []
    arrays: list[tuple[int, Node]] = []
    positions: dict[int, Node] = {}
    axis = kept = 0  # in `x`, and in the view
    for item in items:
        if type(item) is int or type(item) is Length:
            if not -shape[axis] <= item < shape[axis]:
                raise IndexError(
                    f"index {item} is out of bounds for axis {axis} with size {shape[axis]}"
                )
            basic.append(item)
            axis += 1
        elif not isinstance(item, Node):
            count = len(shape) - used if item is Ellipsis else 1
            basic.append(item)
            axis, kept = axis + count * (item is not None), kept + count
        elif item.dtype != BOOL and not item.shape:
            if not shape[axis]:
                raise IndexError(f"an index is out of bounds for axis {axis} with size 0")
            positions[kept] = item
            basic.append(slice(None))
            axis, kept = axis + 1, kept + 1
        else:
            count = _axes_used(item)
            _check_mask(item, shape[axis : axis + count], axis)
            arrays.append((kept - len(positions), item if count else reshape(item, (1,))))
            basic += [slice(None)] * count or [None]
            axis, kept = axis + count, kept + max(count, 1)
    view = view_of(x)
    view._view = views.indexed(view._view, shape, tuple(basic))
    if positions:
        view = moving.picked(view, positions)
    if not arrays:
        return ParsedIndex(view, arrays, True, not ellipses, copies)
    # Beside an array, an integer counts as one.
    advanced = [i for i, item in enumerate(items) if isinstance(item, int | Length | Node)]
    return ParsedIndex(view, arrays, advanced[-1] - advanced[0] < len(advanced), not ellipses, True)


def _check_mask(index: Node, lengths: tuple[int, ...], axis: int) -> None:
    if index.dtype == BOOL and any(n not in (0, length) for n, length in zip(index.shape, lengths)):
        raise IndexError(
            f"boolean index did not match indexed array from axis {axis}: its shape is "
            f"{index.shape}, but the axes have {lengths}"
        )


def index_arrays(key: ParsedIndex) -> tuple[list[int], list[Node]]:
    """Return the axes that arrays index, and integer arrays of one shape. Masks are evaluated."""
    axes: list[int] = []
    indices: list[Node] = []
    for axis, index in key.arrays:
        if index.dtype == BOOL:
            positions = np.nonzero(value_of(index, "boolean indexing"))
            indices += [buffer(np.array(found, dtype=INT64)) for found in positions]
            axes += range(axis, axis + index.ndim)
        else:
            indices.append(index)
            axes.append(axis)
    shapes = [index.shape for index in indices]
    try:
        shape = operands.common_shape(*shapes)
    except ValueError:
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
        ) from None
    if 0 not in shape and any(key.view.shape[axis] == 0 for axis in axes):
        raise IndexError("an index is out of bounds for an axis with size 0")
    return axes, [broadcast(index, shape) for index in indices]
