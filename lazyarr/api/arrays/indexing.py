"""Reading and writing through an index."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays import index_parsing, moving, operands, views, writing
from lazyarr.api.arrays.array import Array, Kind, over, wrap
from lazyarr.api.arrays.cell import Cell, unescaped
from lazyarr.ir.dtypes import BOOL, NDArray, Shape
from lazyarr.ir.node import Node
from lazyarr.ir.trace import recording
from lazyarr.lazy import eager
from lazyarr.lazy.evaluate import materialise
from lazyarr.lazy.flush import flush_quietly, flush_small_readers
from lazyarr.lazy.lock import graph_lock
from lazyarr.ops.assembly import scatter_into
from lazyarr.ops.elementwise import WHERE, Elementwise, cast
from lazyarr.ops.movement import broadcast, inverse, permute, reshape
from lazyarr.ops.sources import BUFFER, CONSTANT, buffer, constant

# A stored array this long, and this many times larger than a write, is not worth a new version.
_MIN_OVERWRITTEN_SIZE = 1024
_SMALL_WRITE_RATIO = 32
# After this many small writes in a row, an array that is not too large is stored to take the rest.
_MAX_SMALL_WRITES = 32
_MAX_STORED_UNASKED = 1 << 30


def get_item(x: Array, index: Any) -> Array:
    key = index_parsing.parse(x, index)
    view = key.view
    if not key.arrays:
        if key.element and not view.shape:
            return _element(view)
        return moving.copied(view) if key.copies else view
    axes, indices = index_parsing.index_arrays(key)
    view = moving.permuted(view, _indexed_first(axes, view.ndim))
    gathered = unescaped(views.gathered(view._cell.node, view._view, indices))
    node = permute(gathered, _result_order(key, axes, indices))
    return wrap(node, Kind.SCALAR if key.element and not node.shape else Kind.ARRAY)


def _element(view: Array) -> Array:
    source = view._cell.node
    if source.op is not BUFFER or recording.trace is not None or views.split(view._view)[1]:
        return wrap(view._node, Kind.SCALAR)
    # Read now: a NumPy scalar is a snapshot, and this one pins no memory.
    value = views.read_numpy(source.params["value"], view._view)
    return wrap(buffer(np.array(value, dtype=source.dtype)), Kind.SCALAR)


def _only_mask(key: index_parsing.ParsedIndex) -> tuple[int, Node] | None:
    """Return the axis and mask, if one mask is the key's only array and its axes stay in place."""
    (axis, index), *others = key.arrays
    fits = index.shape == key.view.shape[axis : axis + index.ndim]
    in_place = key.adjacent or axis == 0
    return (axis, index) if index.dtype == BOOL and not others and fits and in_place else None


def _indexed_first(axes: list[int], ndim: int) -> list[int]:
    return axes + [axis for axis in range(ndim) if axis not in axes]


def _result_order(
    key: index_parsing.ParsedIndex, axes: list[int], indices: list[Node]
) -> list[int]:
    """Return the permutation from a gather's axes (the indices', then the rest) to NumPy's."""
    count = indices[0].ndim
    rest = range(count, count + key.view.ndim - len(axes))
    before = axes[0] if key.adjacent else 0
    return [*rest[:before], *range(count), *rest[before:]]


def set_item(x: Array, index: Any, value: Any, *, combine: Elementwise | None = None) -> None:
    """Do `x[index] = value`, or with `combine` and an array in the index, `ufunc.at`."""
    key = index_parsing.parse(writable(x), index)
    view = key.view
    _check_writable(view)
    if not key.arrays:
        assert combine is None
        if not _is_same_view(view, value):  # the last step of `x[i] += v`
            _assign(view, _fitted(_assigned(view, value), view.shape))
        return
    mask = _only_mask(key) if combine is None else None
    node = _assigned(view, value)
    if mask:
        # A value that is the same for every selected position needs no count of them.
        trailing = view.shape[mask[0] + mask[1].ndim :]
        if all(length == 1 for length in node.shape[: max(node.ndim - len(trailing), 0)]):
            _assign_where(view, *mask, broadcast(_fitted(node, trailing), view.shape))
            return
    axes, indices = index_parsing.index_arrays(key)
    order = _indexed_first(axes, view.ndim)
    shape = indices[0].shape + tuple(view.shape[axis] for axis in order[len(axes) :])
    result_order = _result_order(key, axes, indices)
    node = _fitted(node, tuple(shape[axis] for axis in result_order))
    node = permute(node, inverse(result_order))
    view = moving.permuted(view, order)

    def scatter(memory: NDArray, *operands: NDArray) -> None:
        with np.errstate(all="ignore"):
            scatter_into(memory, *operands, combine=combine)

    if view._cell.write_through(view._view, scatter, node, *indices):
        return
    if not _overwrite(view, scatter, node, *indices):
        view._cell.update(lambda base: writing.scattered(base, view._view, node, indices, combine))


def store_result(x: Array, result: Array) -> Array:
    """Write the result of an in-place operator, or of a function with `out=`, into `x`."""
    _check_writable(x)
    if result.shape != x.shape and operands.common_shape(result.shape, x.shape) != x.shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {x.shape} doesn't match the broadcast "
            f"shape {result.shape}"
        )
    if result.dtype != x.dtype and not np.can_cast(result.dtype, x.dtype, "same_kind"):
        raise TypeError(
            f"cannot cast the result from {result.dtype} to {x.dtype} in place, "
            "with casting rule 'same_kind'"
        )
    _assign(x, broadcast(cast(operands.snapshot(result._node), x.dtype), x.shape))
    return x


def writable(x: Array) -> Array:
    """Return `x`, or for a scalar an array without axes whose writes reach it."""
    if x._kind is Kind.ARRAY:
        return x
    if x._kind is Kind.WEAK:
        raise TypeError("a traced Python number does not support item assignment")
    cell = x._cell
    cell.node = cell.node  # its memory may be one of NumPy's scalars
    return over(cell)


def _check_writable(x: Array) -> None:
    views.check_writable(x._view)
    x._cell.check_writable()
    for node in (x._cell.node, *views.split(x._view)[1]):
        unescaped(node)


def _is_same_view(view: Array, value: Any) -> bool:
    return (
        type(value) is Array
        and value._cell is view._cell
        and views.are_same(value._view, view._view)
    )


def _assigned(view: Array, value: Any) -> Node:
    if type(value) in operands.NUMBERS:
        return constant(value, view.dtype)
    if isinstance(value, np.integer) and view.dtype.kind == "i":  # NumPy refuses to wrap it
        return constant(int(value), view.dtype)
    if isinstance(value, Array):
        return cast(operands.snapshot(value._node), view.dtype)
    return operands.as_node(value, view.dtype)


def _fitted(node: Node, shape: Shape) -> Node:
    """Broadcast an assigned value, which may have extra leading axes of length one."""
    extra = node.ndim - len(shape)
    if extra > 0 and set(node.shape[:extra]) == {1}:
        node = reshape(node, node.shape[extra:])
    return broadcast(node, shape)


def _assign_where(view: Array, axis: int, mask: Node, value: Node) -> None:
    padded = reshape(mask, mask.shape + (1,) * (view.ndim - axis - mask.ndim))
    everywhere = broadcast(padded, view.shape)

    def change(base: Node) -> Node:
        merged = WHERE(everywhere, value, unescaped(views.read(base, view._view)))
        return writing.written(base, view._view, merged)

    def write(memory: NDArray, values: NDArray, where: NDArray) -> None:
        np.copyto(memory, values, where=where)

    if value.size and not view._cell.write_through(view._view, write, value, everywhere):
        view._cell.update(change)


def _assign(view: Array, value: Node) -> None:
    if value.size and not _overwrite(view, np.copyto, value):
        view._cell.write(view._view, value)


def _overwrite(view: Array, write: Callable[..., None], value: Node, *indices: Node) -> bool:
    """Call `write` on the memory of `view` and the operands' values, if that is best and is safe.

    Otherwise a loop of small writes that also reads would copy the whole array at each step.
    """
    cell = view._cell
    if recording.trace is not None or cell.root is not cell or cell.shared_memory() is not None:
        return False
    if cell.node.size < max(value.size * _SMALL_WRITE_RATIO, _MIN_OVERWRITTEN_SIZE):
        cell.small_writes = 0
        return False
    if not _is_owned(cell.node):
        _count_small_write(cell)
    if not _is_owned(cell.node):
        return False
    operands = (value, *indices, *views.split(view._view)[1])
    materialise([node for node in operands if node.op is not CONSTANT])
    if cell.node.users:
        flush_small_readers(cell.node)
    with graph_lock:
        if (memory := cell.exclusive_memory()) is None:
            return False
        try:
            target = views.read_numpy(memory, view._view)
            if not np.may_share_memory(target, memory):  # a reshape of Fortran order copied it
                return False
            write(target, *map(_stored, (value, *indices)))
        except IndexError:  # it is recorded, and fails at evaluation as any other write does
            return False
    return True


def _is_owned(node: Node) -> bool:
    return node.op is BUFFER and not node.params["borrowed"]


def _count_small_write(cell: Cell) -> None:
    cell.small_writes += 1
    if cell.small_writes == _MAX_SMALL_WRITES and eager.is_on():
        if cell.node.nbytes <= _MAX_STORED_UNASKED:
            flush_quietly([cell.node])
        cell.small_writes = 0


def _stored(node: Node) -> NDArray:
    return np.asarray(node.op.numpy(**node.params))
