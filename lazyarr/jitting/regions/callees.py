"""What a callable is: the user's own, something that has a price, or a break.

Objects are told apart by `type`, never by `isinstance` or `getattr`, which may run their code.
"""

import contextlib
import functools
import math
import os
import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lazyarr.jitting.regions import sizes
from lazyarr.jitting.regions.sizes import UNKNOWN, Price, Shaped

_OURS = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_STANDARD = os.path.dirname(contextlib.__file__) + os.sep
_NUMERIC = ("numpy", "lazyarr", "scipy.special", "scipy.linalg", "scipy.fft")
_SCALAR = frozenset({"math", "cmath", "operator", "_operator", "itertools", "functools", "copy"})
_EFFECTS = ("save", "load", "genfromtxt", "fromfile", "tofile", "set_", "seed", "default_rng")
_PLAIN_BUILTINS = frozenset(
    {"open", "input", "print", "eval", "exec", "str", "repr", "format", "set", "hash", "id", "ord"}
)
_DENSITIES = ("pdf", "pmf", "cdf", "sf")
_METHODS = (types.FunctionType, types.MethodDescriptorType, type(np.sum))


@functools.cache
def is_users_file(filename: str) -> bool:
    """Return whether a file belongs to no installed package."""
    is_installed = "site-packages" in filename or "dist-packages" in filename
    return not (is_installed or filename.startswith((_OURS, _STANDARD, "<frozen")))


def is_users(function: Any, caller: Mapping[str, Any]) -> bool:
    """Return whether it is a Python function of the user's, or of the same package as `caller`."""
    if type(function) is not types.FunctionType:
        return False
    if is_users_file(function.__code__.co_filename):
        return True
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    return package == str(caller.get("__name__")).partition(".")[0]


def is_users_class(kind: Any) -> bool:
    if not issubclass(type(kind), type):
        return False
    name = _module_name(kind)
    filename = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return is_users_file(filename) if filename else name not in sys.stdlib_module_names


def _module_name(kind: type) -> str:
    return str(vars(type)["__module__"].__get__(kind))


def is_method(value: Any) -> bool:
    return type(value) in _METHODS or type(value).__name__ == "cython_function_or_method"


def attribute(owner: Any, name: str) -> tuple[Any, type | None]:
    """Return an attribute as it is stored, and the class of `owner` if it comes from there."""
    kind = type(owner)
    if kind is types.ModuleType:
        if owner is np and name in ("random", "fft"):  # NumPy imports these on demand
            return getattr(np, name), None
        return vars(owner).get(name, UNKNOWN), None
    is_class = issubclass(kind, type)
    for base in type.mro(owner if is_class else kind):
        slot = vars(base).get("__dict__")
        if not is_class and type(slot) is types.GetSetDescriptorType:
            if name in (own := slot.__get__(owner)):
                return own[name], None
            break
    for base in type.mro(owner if is_class else kind):
        if name in vars(base):
            found = vars(base)[name]
            is_field = type(found) is types.MemberDescriptorType or "tuplegetter" in str(
                type(found)
            )
            if is_field and not is_class:
                with contextlib.suppress(AttributeError):
                    return found.__get__(owner), None
            if type(found) is staticmethod:
                return found.__func__, None
            return found, None if is_class else kind
    return UNKNOWN, None


def unwrapped(function: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return the function behind a method, a partial or an object, and the arguments it binds."""
    kind = type(function)
    if kind is types.MethodType and type(function.__func__) is types.FunctionType:
        return function.__func__, (function.__self__,)
    if kind is functools.partial:
        inner, bound = unwrapped(function.func)
        return inner, (*bound, *function.args)
    if kind is not types.FunctionType and is_users_class(kind) and not issubclass(kind, type):
        method = next((vars(x)["__call__"] for x in kind.__mro__ if "__call__" in vars(x)), None)
        if type(method) is types.FunctionType:
            return method, (function,)
    return function, ()


def closure_and_defaults(function: types.FunctionType) -> dict[str, Any]:
    code = function.__code__
    names = reversed(code.co_varnames[: code.co_argcount])
    variables = dict(zip(names, reversed(function.__defaults__ or ())))
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            variables[name] = cell.cell_contents
    return variables | (function.__kwdefaults__ or {})


def why_foreign(value: Any) -> str | None:
    """Return why an object cannot be worked on in compiled code, or None if it may be."""
    kind = type(value)
    if kind in (str, bytes, set):
        return f"it works on a {kind.__name__}"
    module = _module_name(kind)
    if module == "builtins" or module.startswith(_NUMERIC) or is_users_class(kind):
        return None
    return f"it works on a {module.partition('.')[0]}.{kind.__name__}"


def is_density(owner: Any, name: str) -> bool:
    """Return whether a method is like `scipy.stats.norm.logpdf`."""
    kind = type(owner)
    is_distribution = kind.__name__.endswith("_gen") and _module_name(kind).startswith(
        "scipy.stats"
    )
    return is_distribution and name.removeprefix("log") in _DENSITIES


def price_of_method(
    owner: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Price | str:
    """Return the price of a method that is not written in Python, or why it is a break."""
    kind = type(owner)
    if name.startswith(_EFFECTS):
        return f"it calls `{name}`"
    if kind is dict and name in ("items", "values", "keys") and len(owner) <= 64:
        return Price(list(getattr(owner, name)()), 50)
    if kind in (list, dict, tuple) or owner is UNKNOWN:
        return Price(UNKNOWN, 50)
    if is_density(owner, name):
        return sizes.call("density", "", args, kwargs)
    if _module_name(kind).startswith("numpy.random"):
        return sizes.call(name, "", args, kwargs)
    return why_foreign(owner) or sizes.call(name, "", [owner, *args], kwargs)


def price_of_call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Price | str:
    """Return the price of a library's function, or why it is a break."""
    kind = type(function)
    if kind is Shaped:
        return sizes.elementwise(args)
    if kind is np.ufunc:
        price = sizes.call(function.__name__, "", args, kwargs)
        return price._replace(result=Shaped(sizes.broadcast(args)))
    if kind.__name__ == "CPUDispatcher":  # numba compiles an entry to it, which takes a while
        return Price(UNKNOWN, 200, sum(map(sizes.size_of, args)), steps=50)
    if kind in (types.BuiltinFunctionType, types.MethodType):
        owner = function.__self__
        if type(owner) not in (types.ModuleType, types.NoneType):
            return price_of_method(owner, function.__name__, args, kwargs)
    elif not (is_method(function) or kind is type):
        return why_foreign(function) or sizes.elementwise(args)
    name, module = function.__name__, str(function.__module__)
    if module == "builtins" and name not in _PLAIN_BUILTINS:
        return _builtin(name, args)
    if module in _SCALAR:
        return Price(UNKNOWN, 60)
    if module.startswith(_NUMERIC) and not name.startswith(_EFFECTS):
        return sizes.call(name, module, args, kwargs)
    return f"it calls `{name}`" + ("" if module == "builtins" else f" of {module.split('._')[0]}")


def _builtin(name: str, args: Sequence[Any]) -> Price:
    shapes = [sizes.shape_of(arg) for arg in args]
    result: Any = UNKNOWN
    if name == "range" and args and None not in (bounds := [*map(sizes.integer, args)]):
        result = range(*bounds)  # type: ignore[arg-type]
    elif name == "len" and shapes and shapes[0]:
        result = shapes[0][0]
    elif name in ("int", "round", "min", "max") and all(type(x) in (int, float) for x in args):
        result = {"min": min, "max": max}.get(name, lambda x: int(x[0]))(args)
    elif name in ("reversed", "list", "tuple", "abs") and args:
        result = args[0]
    elif name in ("zip", "enumerate") and shapes and all(shapes[: 1 if name != "zip" else None]):
        columns: Sequence[Any] = [range(shapes[0][0]), args[0]] if name == "enumerate" else args
        count = min(sizes.shape_of(column)[0] for column in columns)
        rows = [
            tuple(x[i] if sizes.is_sequence(x) else Shaped(x.shape[1:]) for x in columns)
            for i in (range(count) if count <= 12 else [count // 2])
        ]
        result = rows if count <= 12 else Repeated(rows[0], count)
    elif name in ("sum", "min", "max", "any", "all") and len(args) == 1:
        return Price(UNKNOWN, 60 * math.prod(shapes[0][:1]))
    return Price(result, 50)


class Repeated:
    """A long sequence, of which one item stands for all."""

    def __init__(self, item: Any, count: int) -> None:
        self.item, self.count = item, count
