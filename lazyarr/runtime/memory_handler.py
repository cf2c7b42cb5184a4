"""NumPy's data memory handlers (NEP 49), which it offers only to C."""

import ctypes
import functools
from typing import Any

import numpy as np

_SET_HANDLER, _DEFAULT_HANDLER = 304, 306
"""Positions in NumPy's table of C functions, which never change."""
_CAPSULE_NAME = b"mem_handler"


class Handler(ctypes.Structure):
    """A `PyDataMem_Handler`. Its allocator is a context, malloc, calloc, realloc and free."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("allocator", ctypes.c_void_p * 5),
    )


def _python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _address_in(capsule: object, name: bytes | None) -> int:
    types = ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    return int(_python_function("PyCapsule_GetPointer", *types)(capsule, name))


@functools.cache
def _c_interface() -> Any:
    table = _address_in(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
    return ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))


def default_handler() -> Handler:
    capsule = ctypes.py_object.from_address(_c_interface()[_DEFAULT_HANDLER]).value
    return Handler.from_address(_address_in(capsule, _CAPSULE_NAME))


def keep_forever(value: object) -> None:
    """An array calls its handler when it dies, which may be after this package has."""
    _python_function("Py_IncRef", None, ctypes.py_object)(value)


def as_capsule(handler: Handler) -> object:
    keep_forever((handler, _CAPSULE_NAME))
    types = ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    return _python_function("PyCapsule_New", *types)(ctypes.byref(handler), _CAPSULE_NAME, None)


def set_handler(capsule: object) -> object:
    """Make new arrays in the current context use a handler, and return the one that they did."""
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
    return prototype(_c_interface()[_SET_HANDLER])(capsule)
