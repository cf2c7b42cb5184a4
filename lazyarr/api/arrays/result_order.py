"""The order in memory that NumPy would give a recorded result, which decides what views it has."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays import views
from lazyarr.api.arrays.array import Array
from lazyarr.ir.dtypes import NDArray, c_strides
from lazyarr.ir.errstate import LISTENING, take_heard
from lazyarr.ir.trace import recording
from lazyarr.lazy.checksum import memory_order
from lazyarr.nested import map_nested
from lazyarr.ops.movement import PERMUTE, inverse
from lazyarr.runtime.signals import pass_interruption

_MODEL_LENGTH = 3


def following(result: Any, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Lay out a new `result` as `function` does its own, for small models of the arguments."""
    if recording.trace is not None or type(result) is not Array or len(result.shape) < 2:
        return result
    if not any(map(_may_be_permuted, args)):
        return result
    cell = result._cell
    if cell.link or result._lens or cell.strides:
        return result
    if any(type(x) is Array and x._cell is cell for x in (*args, *kwargs.values())):
        return result
    try:
        models, options = map_nested(_model, Array | np.ndarray, (args, kwargs))
        example = LISTENING.copy().run(function, *models, **options)
    except Exception as error:  # an option does not fit the models
        pass_interruption(error)
        return result
    finally:
        take_heard()
    if example.ndim == result.ndim and not example.flags.c_contiguous and result.size:
        axes = memory_order(example)
        steps = c_strides(tuple([result.shape[axis] for axis in axes]))
        cell.strides = tuple([steps[place] * result.itemsize for place in inverse(axes)])
    return result


def _may_be_permuted(x: Any) -> bool:
    if type(x) is Array:
        for step in x._view:
            if step.op is PERMUTE:
                return True
        return x._cell.strides is not None
    if type(x) is list or type(x) is tuple:
        return bool(x) and _may_be_permuted(x[0])
    return type(x) is np.ndarray and x.ndim > 1 and not x.flags.c_contiguous


def _model(x: Array | NDArray) -> Any:
    if isinstance(x, Array):
        strides = views.placed(x._cell.shape, x.itemsize, x._cell.strides, x._view).strides
    else:
        strides = x.strides
    shape = [min(length, _MODEL_LENGTH) for length in x.shape]
    axes = sorted(range(x.ndim), key=lambda axis: -abs(strides[axis]))
    lengths = [shape[axis] if strides[axis] else min(shape[axis], 1) for axis in axes]
    return np.broadcast_to(np.ones(lengths, x.dtype).transpose(inverse(axes)), shape)
