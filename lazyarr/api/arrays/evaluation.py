"""From arrays to their values."""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from lazyarr.api.arrays import operands, views
from lazyarr.api.arrays.array import SCALAR, Array
from lazyarr.api.arrays.cell import Link
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.era import era
from lazyarr.lazy import borrowed
from lazyarr.lazy.concrete import without_parameters
from lazyarr.lazy.evaluate import evaluate
from lazyarr.lazy.threshold import small
from lazyarr.ops.sources import buffer


@overload
def compute(x: Any, /) -> NDArray: ...
@overload
def compute(*arrays: Any) -> tuple[NDArray, ...]: ...
def compute(*arrays: Any) -> NDArray | tuple[NDArray, ...]:
    """Evaluate arrays together, doing common work once.

    Returns a NumPy array for one argument, and a tuple of them for several.
    """
    values = compute_all([operands.as_array(x) for x in arrays])
    return values[0] if len(values) == 1 else tuple(values)


def compute_all(arrays: Sequence[Array], action: str = "compute()") -> list[NDArray]:
    """Return writable values. An array that is not a view goes on to borrow its result."""
    values = [_without_evaluation(x) for x in arrays]
    pending = [i for i, value in enumerate(values) if value is None]
    nodes = {i: without_parameters(arrays[i]._node, action) for i in pending}
    roots = list(dict.fromkeys(nodes.values()))
    found = dict(zip(roots, evaluate(roots))) if roots else {}
    for i, node in nodes.items():
        x = arrays[i]
        values[i] = found[node]
        if x._cell.holds(node) and x._cell.link is None:
            x._cell.replace(node, buffer(found[node], borrowed=True))
    return values  # type: ignore[return-value]


def _without_evaluation(x: Array) -> NDArray | None:
    """Return the result for `x`, if it borrows that or is small and stored."""
    if (values := small_result(x)) is not None:
        return values
    cell = x._cell
    values = borrowed_memory(x)
    if values is not None or cell.memory is None or x.size > small.size or x._trace is not None:
        return values
    node = None if x._view or cell.link else x._node
    values = np.array(x._peek("compute()"), order="K" if cell.strides or x._view else "C")
    if node is not None:
        cell.replace(node, buffer(values, borrowed=True))
    return values


def small_result(x: Array) -> NDArray | None:
    """Return the result for a small `x`, if that needs no node."""
    if x._held is None and x._kind is SCALAR:
        return np.array(x._data)
    cell = x._cell
    if cell.root is not cell or cell._node is not None:
        return None
    is_whole = x._step is None and x._shown is None
    if cell.link is Link.NUMPY and is_whole:
        return cell.memory  # type: ignore[no-any-return]
    if is_whole:
        return cell.lend()
    if x._era is not era.now or not x._data.flags.writeable:
        return None
    if cell.link is Link.NUMPY:
        return x._data[...]  # type: ignore[no-any-return]
    return None if cell.is_borrowed else np.array(x._data)


def borrowed_memory(x: Array) -> NDArray | None:
    """Return the memory that `x` borrows, if the user may have it as it is."""
    cell = x._cell
    if x._trace is not None or views.is_broadcast(x._view):
        return None
    if cell.root.link is Link.NUMPY:
        value = cell.share()
    elif cell.shared_memory() is None and borrowed.is_borrowed(node := cell.node):
        borrowed.hand_out(node)
        value = node.params["value"]
    else:
        return None
    return views.read_numpy(value, x._view) if value.dtype.isnative else None
