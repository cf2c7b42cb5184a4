"""The rest of NumPy under lazyarr's name: these functions evaluate their arguments."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array
from lazyarr.api.arrays.cell import Link
from lazyarr.api.arrays.dispatch import UFUNC_METHODS, through_numpy
from lazyarr.ir.dtypes import DTYPES, NDArray
from lazyarr.nested import map_nested

# Libraries take the presence of these names to mean that arrays can have such a dtype.
_MISSING_DTYPES = {"clongdouble", "complex256", "float16", "float128", "half", "longdouble"}
# These describe, build on or test the NumPy package itself.
_ABOUT_NUMPY = {"core", "ctypeslib", "f2py", "get_include", "show_config", "show_runtime", "test"}
_WITHHELD = _MISSING_DTYPES | _ABOUT_NUMPY


def adopted(values: Any) -> Any:
    """Return what NumPy returned, with its arrays as ours, so that they take traced values."""
    if type(values) in operands.NUMBERS:
        return values

    def adopt(value: NDArray) -> Any:
        supported = type(value) is np.ndarray and value.dtype in DTYPES
        return operands.borrow(value, Link.VIEWS) if supported else value

    return map_nested(adopt, np.ndarray, values)


def evaluating(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Return a NumPy function that takes and returns lazyarr arrays. Errors call it `name`."""

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        return adopted(through_numpy(name, function, *args, **kwargs))

    if isinstance(function, np.ufunc):
        for method in UFUNC_METHODS:
            setattr(call, method, evaluating(getattr(function, method), f"{name}.{method}"))
    return call


def by_numpy(what: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Array:
    """Return the array that NumPy's `function` gives, for arguments that ours leaves to it."""
    name = f"numpy.{function.__name__} with {what}"
    return operands.as_array(through_numpy(name, function, *args, **kwargs))


def numpy_name(module: ModuleType, name: str) -> Any:
    """Do the work of `__getattr__` for our counterpart of a NumPy module."""
    if name.startswith("_") or name in _WITHHELD or not hasattr(module, name):
        ours = module.__name__.replace("numpy", "lazyarr")
        raise AttributeError(f"module {ours!r} has no attribute {name!r}")
    value = getattr(module, name)
    if isinstance(value, type) or not callable(value):
        return value
    return evaluating(value, f"{module.__name__}.{name}")
