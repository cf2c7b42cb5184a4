"""Questions about an array that its values do not decide, so they work while tracing."""

import math
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.api.arrays.operands import as_array, as_axes
from lazyarr.api.arrays.views import phantom, read_numpy, resolved
from lazyarr.ir.dtypes import NDArray, Shape
from lazyarr.lazy.borrowed import is_borrowed


def _described(a: Any) -> Any:
    """Return something with the shape and dtype of `a`, without copying or evaluating it."""
    return a if hasattr(a, "dtype") and hasattr(a, "shape") else _converted(a)


def _converted(a: Any) -> Any:
    try:
        return as_array(a)
    except TypeError:  # strings and objects have shapes too
        return np.asarray(a)


def shape(a: Any) -> Shape:
    """Return the length of each axis."""
    return tuple(_described(a).shape)


def ndim(a: Any) -> int:
    """Return the number of axes."""
    return len(shape(a))


def size(a: Any, axis: Any = None) -> int:
    """Return the number of elements, in all or along `axis`."""
    lengths = shape(a)
    return math.prod(lengths[i] for i in as_axes(axis, len(lengths)))


def isscalar(element: Any) -> bool:
    """Return whether `element` is a number, or an array that NumPy would have given as one."""
    return element._kind is not Kind.ARRAY if isinstance(element, Array) else np.isscalar(element)


def iscomplexobj(x: Any) -> bool:
    """Return whether the dtype is complex."""
    return bool(_described(x).dtype.kind == "c")


def isrealobj(x: Any) -> bool:
    """Return whether the dtype is not complex."""
    return not iscomplexobj(x)


def shares_memory(a: Any, b: Any, /, max_work: Any = None) -> bool:
    """Return whether two arrays show any of the same elements."""
    if isinstance(a, Array) and isinstance(b, Array) and (root := a._cell.root) is b._cell.root:
        memory = phantom(root.shape, root.node.dtype, root.strides, ())
        return np.shares_memory(_shown(a, memory), _shown(b, memory))
    first, second = (_borrowed(x) if isinstance(x, Array) else x for x in (a, b))
    return first is not None and second is not None and np.shares_memory(first, second)


def _shown(x: Array, memory: NDArray) -> NDArray:
    return read_numpy(x._cell.within(memory), resolved(x._view, "shares_memory()"))


def _borrowed(x: Array) -> NDArray | None:
    node = x._cell.root.node
    return _shown(x, node.params["value"]) if is_borrowed(node) else None


may_share_memory = shares_memory
