"""From arrays to their values."""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from lazyarr.api import operands, views
from lazyarr.api.array import Array
from lazyarr.api.cell import value_of, without_parameters
from lazyarr.ir.dtypes import NDArray
from lazyarr.lazy.evaluate import evaluate, materialise
from lazyarr.ops.sources import BUFFER, CONSTANT, buffer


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
    values = [_borrowed_memory(x) for x in arrays]
    pending = [i for i, value in enumerate(values) if value is None]
    nodes = {i: without_parameters(arrays[i]._node, action) for i in pending}
    roots = list(dict.fromkeys(nodes.values()))
    found = dict(zip(roots, evaluate(roots))) if roots else {}
    for i, node in nodes.items():
        x = arrays[i]
        values[i] = found[node]
        if node is x._cell.node:
            x._cell.replace(node, buffer(found[node], borrowed=True))
    return values  # type: ignore[return-value]


def _borrowed_memory(x: Array) -> NDArray | None:
    node = x._cell.node
    if node.op is not BUFFER or not node.params["borrowed"] or views.is_broadcast(x._view):
        return None
    if x._trace is not None:
        return None
    value: NDArray = node.params["value"]
    return views.read_numpy(value, x._view) if value.dtype.isnative else None


def peek(x: Array, action: str) -> NDArray:
    """Return the values without handing them over: the caller must not write to them."""
    node = x._cell.node
    if x._trace is not None:
        return value_of(x._node, action)
    if node.op is CONSTANT and not views.split(x._view)[1]:
        return np.broadcast_to(node.params["value"], x.shape)
    if node.op is not BUFFER:
        if x.size < node.size:
            return value_of(x._node, action)
        materialise([node])
    return views.read_numpy(node.params["value"], x._view)
