"""Whose code is whose. It asks no object anything, and imports neither NumPy nor the compiler."""

import functools
import os
import sys
import types
from typing import Any

FROZEN_PACKAGES = frozenset({"numpy", "lazyarr", "scipy", *sys.stdlib_module_names} - {"sys", "os"})
"""Capture knows these by its rows, and takes what they hold not to change. It inlines all else."""
OUR_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def package_of(value: Any) -> str:
    """Return the top-level package that defines a function, a class or an object's class."""
    kind = type(value)  # a proxy would be asked for its `__class__` by `isinstance`
    if kind is types.FunctionType:  # `functools.wraps` changes `__module__`
        module = value.__globals__.get("__name__")
    elif issubclass(kind, type | types.BuiltinFunctionType):
        module = value.__module__
    elif issubclass(kind, types.ModuleType):
        module = object.__getattribute__(value, "__dict__").get("__name__")
    else:
        module = kind.__module__
    package = module.partition(".")[0] if isinstance(module, str) else ""
    if package in sys.stdlib_module_names:
        file = getattr(sys.modules.get(package), "__file__", None) or _STANDARD_LIBRARY
        if not file.startswith((_STANDARD_LIBRARY, sys.base_prefix)):
            return f"the user's {package}"  # a file such as wave.py
    return package


def home_of(value: Any) -> str:
    """Return `package_of(value)` without asking an object anything, since it may be a proxy."""
    is_named = issubclass(type(value), type | types.ModuleType | types.FunctionType)
    return package_of(value if is_named else type(value))


def is_inlined(function: Any) -> bool:
    """Return whether a callable's own Python is compiled, be it the user's or a library's."""
    return type(function) is types.FunctionType and package_of(function) not in FROZEN_PACKAGES


@functools.cache
def is_users_file(filename: str) -> bool:
    """Return whether a file belongs to no installed package."""
    is_installed = "site-packages" in filename or "dist-packages" in filename
    return not (is_installed or filename.startswith((OUR_FOLDER, _STANDARD_LIBRARY, "<frozen")))


def file_of(module: Any) -> str:
    """Return its file without asking it, since it may be a proxy, or load when it is asked."""
    is_module = issubclass(type(module), types.ModuleType)
    file = object.__getattribute__(module, "__dict__").get("__file__") if is_module else ""
    return file if type(file) is str else ""
