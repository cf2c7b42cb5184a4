"""Where the elements of a view lie in the memory of its array."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lazyarr.ir.dtypes import Shape
from lazyarr.ir.node import Node
from lazyarr.ops.movement import RESHAPE

_ORIGIN = np.empty(1, np.uint8)

Strided = tuple[int, Shape]
"""An offset and strides, in elements."""


def moved(movement: Node, source: Strided) -> Strided | None:
    """Return where a movement's elements are, or None if strides cannot say."""
    offset, strides = source
    array = as_strided(_ORIGIN, movement.inputs[0].shape, strides)  # never read
    try:
        if movement.op is RESHAPE:
            view = array.reshape(movement.shape, copy=False)
        else:
            view = movement.op.numpy(array, **movement.params)
    except ValueError:
        return None
    return offset + view.ctypes.data - _ORIGIN.ctypes.data, view.strides
