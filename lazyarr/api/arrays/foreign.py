"""Other people's arrays: types that give NumPy's operations a meaning of their own."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

# A subclass that redefines only these still computes as an ndarray does.
_BOOKKEEPING = {
    *("__new__", "__init__", "__init_subclass__", "__class_getitem__", "__array_finalize__"),
    *("__repr__", "__str__", "__format__", "__reduce__", "__reduce_ex__", "__setstate__"),
}
_SEQUENCES = (list, tuple)


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _is_foreign(kind: type) -> bool:
    """Return whether treating a `kind` of object as a plain array could change an answer.

    That is so for `numpy.matrix`, masked arrays, quantities with units, and pandas and xarray
    objects. Memory maps and Dask's arrays compute as NumPy's do.
    """
    if issubclass(kind, np.ndarray):
        added = (base for base in kind.__mro__ if base not in np.memmap.__mro__)
        names = {name for base in added for name in vars(base)} - _BOOKKEEPING
        return any(callable(getattr(np.ndarray, name, None)) for name in names)
    if _package(kind) == "lazyarr" or str(kind.__module__).startswith("dask.array"):
        return False
    return any(getattr(kind, name, None) for name in ("__array_ufunc__", "__array_function__"))


is_foreign: Callable[[type], bool] = functools.lru_cache(maxsize=1024)(_is_foreign)


def is_labelled(kind: type) -> bool:
    """Return whether `kind` adds labels to its elements, but leaves their arithmetic alone."""
    return any(_package(base) in ("pandas", "xarray") for base in kind.__mro__)


def foreign_types(values: Iterable[Any]) -> list[type]:
    """Return the type of each foreign array among `values`, or in lists and tuples among them."""
    found: list[type] = []
    for value in values:
        kind = type(value)
        if kind in _SEQUENCES:
            found += filter(is_foreign, set(map(type, value)))
        elif is_foreign(kind):
            found.append(kind)
    return found


def type_name(kind: type) -> str:
    return f"{_package(kind)}.{kind.__name__}"


def refuse_foreign(value: Any, transform: str) -> None:
    """Raise if `transform` would lose the meaning of `value` by tracing it as a plain array."""
    if is_foreign(type(value)):
        raise TypeError(
            f"{transform} cannot trace a {type_name(type(value))}, which has its own rules for "
            "arithmetic: pass `numpy.asarray(x)` to compute with its plain values"
        )
