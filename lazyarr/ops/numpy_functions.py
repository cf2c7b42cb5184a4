"""The addresses of NumPy's own C functions, for native steps. Each is None if it is not found."""

import ctypes
import functools
from typing import NamedTuple

import numpy as np
from numpy._core import _multiarray_umath as core  # type: ignore[attr-defined]

from lazyarr.ir.dtypes import DType
from lazyarr.ir.equality import exact_equality

_Words = ctypes.POINTER(ctypes.c_size_t)
_GET_ARR_FUNCS = 365
"""The place of `PyDataType_GetArrFuncs` in NumPy's C API."""
_SORT, _ARGSORT, _STABLE = 33, 36, 2
"""Places in `PyArray_ArrFuncs`."""
_SELECTIONS = {
    False: "_ZN2np10qsort_simd14QSelect_{}I{}EEvPT_ll",
    True: "_ZN2np10qsort_simd17ArgQSelect_{}I{}EEvPT_Plll",
}
_MANGLED = {"f8": "d", "f4": "f", "i8": "l", "i4": "i", "u8": "m", "u4": "j"}

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@exact_equality
class InnerLoop(NamedTuple):
    """Code that calls a generalised ufunc's loop. Its numbers are the function and its data.

    Loops are counted from the tiled one, which is 0.
    """

    dimensions: tuple[int, ...]
    """The loop of each core dimension. Without loop 0 among them, that is the outer loop."""
    cores: tuple[tuple[int, ...] | None, ...]
    """The loops along each array's core axes. None is a scalar, which is the next number."""


class _UfuncObject(ctypes.Structure):
    _fields_ = (
        ("header", ctypes.c_char * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        ("functions", _Words),
        ("data", _Words),
        ("ntypes", ctypes.c_int),
    )


@functools.cache
def inner_loop(ufunc: np.ufunc, first: DType) -> tuple[int, int] | None:
    """Return the function and data of the loop of `ufunc` whose first operand is `first`."""
    found = _UfuncObject.from_address(id(ufunc))
    if (found.nin, found.nout, found.ntypes) != (ufunc.nin, ufunc.nout, ufunc.ntypes):
        return None
    for position, types in enumerate(ufunc.types):
        if types[0] == first.char and found.functions[position]:
            return found.functions[position], found.data[position] if found.data else 0
    return None


@functools.cache
def sort_function(dtype: DType, *, of_indices: bool = False, stable: bool = False) -> int | None:
    """Return `int f(void *values, [intp *indices], intp length, void *unused)`."""
    api = ctypes.cast(capsule_pointer(core._ARRAY_API, None), _Words)
    functions = ctypes.PYFUNCTYPE(_Words, ctypes.py_object)(api[_GET_ARR_FUNCS])(dtype)
    return functions[(_ARGSORT if of_indices else _SORT) + _STABLE * stable] or None


@functools.cache
def select_function(dtype: DType, *, of_indices: bool = False) -> int | None:
    """Return `void f(void *values, [intp *indices], intp length, intp rank)`.

    These are no stable interface, so one is taken only if it does just what NumPy's method does.
    """
    library, letter = ctypes.CDLL(core.__file__), _MANGLED.get(dtype.str[1:])
    sample = (np.arange(1000) ** 2 % 997).astype(dtype)
    for target in ("X86_V4", "X86_V3"):
        function = getattr(library, _SELECTIONS[of_indices].format(target, letter), None)
        if function is None or not core.__cpu_features__.get(target):
            continue
        arrays = [sample.copy(), np.arange(sample.size)][: 1 + of_indices]
        function(*map(ctypes.c_size_t, [*(x.ctypes.data for x in arrays), sample.size, 400]))
        expected = (np.argpartition if of_indices else np.partition)(sample, 400)
        if np.array_equal(arrays[-1], expected):
            return ctypes.cast(function, ctypes.c_void_p).value
    return None
