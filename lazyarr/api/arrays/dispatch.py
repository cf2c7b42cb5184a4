"""NumPy's functions called on lazy arrays: ours where we have one, and otherwise NumPy's own."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import lazyarr
from lazyarr.api.arrays import views
from lazyarr.api.arrays.array import Array, Kind
from lazyarr.api.arrays.cell import is_capturing
from lazyarr.api.arrays.foreign import foreign_types, is_foreign, type_name
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.length import Length
from lazyarr.ir.trace import NeedsValue, format_origin, user_line
from lazyarr.lazy.concrete import without_parameters
from lazyarr.nested import found_in as found_in
from lazyarr.nested import map_nested as map_nested

_MODULES = {
    "numpy": "lazyarr",
    "numpy.fft": "lazyarr.fft",
    "numpy.linalg": "lazyarr.linalg",
    "numpy.lib.stride_tricks": "lazyarr.lib.stride_tricks",
}
_ATOMS = frozenset({bool, int, float, str, type(None)})
UFUNC_METHODS = ("accumulate", "at", "outer", "reduce", "reduceat")
_UFUNC_MODULES = {"numpy": "lazyarr", "scipy.special._ufuncs": "lazyarr.special"}


def namespace() -> Any:
    return lazyarr


def _tracer(x: Array) -> str | None:
    """Return the name of the transform that keeps NumPy from the values of `x`, if one does."""
    trace = x._trace
    if trace is None or trace.closed:
        return None
    # jit can add a scalar argument's value to its key, and grad knows values that have no slope.
    if trace.stand_ins:
        with contextlib.suppress(NeedsValue):
            without_parameters(x._node, "NumPy")
            return None
    return trace.name


def _numpy_made(name: str) -> NeedsValue:
    return NeedsValue(
        f"at {format_origin(user_line())}, NumPy needs the values of an array that {name} is "
        "tracing with only its shape and dtype. To write it into an array that NumPy made, index "
        "one with it or convert it, change the import to `import lazyarr as np` (or copy that "
        "array with `lazyarr.array`). To pass it to other code, use `lazyarr.callback`"
    )


def tracer_among(values: Any) -> str | None:
    return next(filter(None, map(_tracer, found_in(values, Array))), None)


def may_leave_to_numpy(values: Any) -> bool:
    """Return whether NumPy can take over an operation on strings, dates or objects."""
    return not (is_capturing() or tracer_among(values))


def refuse_traced(values: Any) -> None:
    """Raise if any of `values`, which NumPy is about to store, is traced."""
    if transform := tracer_among(values):
        raise _numpy_made(transform)


def _peeked(x: Array) -> Any:
    """Return what NumPy code would hold in place of `x`, read-only."""
    values = np.broadcast_to(x._peek("NumPy"), x.shape)
    if x._kind is Kind.ARRAY:
        return values
    return values.item() if x._is_python_number else values[()]


def are_atoms(args: Any, kwargs: dict[str, Any]) -> bool:
    """Return whether the arguments are plain Python values, with no array to look for."""
    values = (*args, *kwargs.values()) if kwargs else args
    return not values or _ATOMS.issuperset(map(type, values))


def through_numpy(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` on copies of the arrays' values, and take over what it writes to them.

    If it returns a view of a copy, it is called again on memory that the array shares.
    """
    if are_atoms(args, kwargs):
        return function(*args, **kwargs)
    if transform := tracer_among((args, kwargs)):
        if foreign := foreign_types((*args, *kwargs.values())):
            raise TypeError(
                f"{name} got a {type_name(foreign[0])}, whose own rules for arithmetic need values "
                f"that {transform} does not have while it traces. Pass `numpy.asarray(x)` to "
                "compute with its plain values"
            )
        raise ValueError(
            f"lazyarr has no lazy version of {name}, called at {format_origin(user_line())}, and "
            f"NumPy's needs values that {transform} does not have while it traces. Call it "
            f"through `lazyarr.callback`, or outside {transform}"
        )
    lent: dict[int, tuple[Array, NDArray]] = {}
    before: dict[int, bytes] = {}

    def lend(x: Array) -> Any:
        if x._kind is not Kind.ARRAY:
            return _peeked(x)
        if id(x) not in lent:
            lent[id(x)] = x, np.array(x._peek(name), dtype=x.dtype)
            before[id(x)] = lent[id(x)][1].tobytes()
        return lent[id(x)][1]

    def call() -> Any:
        given, keywords = map_nested(lend, Array, (args, kwargs))
        return function(*given, **keywords)

    result = call()
    written = [(x, new) for x, new in lent.values() if new.tobytes() != before[id(x)]]
    for x, new in written:
        x[...] = new
    if kwargs.get("out") is None and not written:
        results = found_in(result, np.ndarray) if lent and not is_capturing() else []
        viewed = [x for x, y in lent.values() if any(np.may_share_memory(y, z) for z in results)]
        for x in viewed:
            lent[id(x)] = x, views.read_numpy(x._cell.share(), x._view)
        return call() if viewed else result
    owners = {id(copy): x for x, copy in lent.values()}
    return map_nested(lambda value: owners.get(id(value), value), np.ndarray, result)


def _ours(module: str | None, name: str) -> Any:
    """Return a function that we define. A module's `__getattr__` would lead back to NumPy."""
    if module is None:
        return None
    found = functools.reduce(getattr, module.split(".")[1:], namespace())
    return vars(found).get(name) or (getattr(found, name) if name in found.__all__ else None)


def _are_known(types: Iterable[type]) -> bool:
    known = (np.ndarray, Array)
    return all(issubclass(kind, known) and not is_foreign(kind) for kind in types)


def answers_for_itself(other: Any, reflected: str) -> bool:
    """Return whether an operator must go through `foreign_operator`, by NEP 13.

    Any other foreign array has the method named `reflected`, which can keep our array lazy.
    """
    kind = type(other)
    if not is_foreign(kind) or getattr(kind, "__array_ufunc__", None) is None:
        return False
    # Not `getattr`, which would find the `__ror__` that makes unions of classes.
    has_method = any(vars(base).get(reflected) for base in kind.__mro__[:-1])
    return issubclass(kind, np.ndarray) or not has_method


def foreign_operator(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """Return what `function`, from the module `operator`, gives with NumPy arrays for ours."""

    def call(first: Any, second: Any) -> Any:
        answer = function(first, second)
        return left if answer is first else answer

    return through_numpy(f"the operator {function.__name__}", call, left, right)


def _call(
    name: str, ours: Any, theirs: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    def is_numpy(value: Any) -> bool:
        return isinstance(value, np.ndarray)

    out = kwargs.get("out")
    if any(map(is_numpy, out if isinstance(out, tuple) else (out,))):
        refuse_traced((args, kwargs))
        args = map_nested(_peeked, Array, args)  # so that `ndarray += x` copies nothing
    elif ours is not None:
        try:
            return ours(*args, **kwargs)
        except TypeError:  # an argument or a dtype that only NumPy takes, or the caller's mistake
            if tracer_among((args, kwargs)):
                try:
                    inspect.signature(ours).bind(*args, **kwargs)
                except TypeError as mismatch:
                    name = f"{name} with these arguments ({mismatch})"
                else:
                    raise
    return through_numpy(name, theirs, *args, **kwargs)


def array_function(function: Any, types: Iterable[type], args: Any, kwargs: dict[str, Any]) -> Any:
    module, name = function.__module__, function.__name__
    ours = _ours(_MODULES.get(module), name) if _are_known(types) else None
    return _call(f"{module}.{name}", ours, function, args, kwargs)


def array_ufunc(ufunc: np.ufunc, method: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
    name, ours = ufunc.__name__, None
    if _are_known(
        type(x) for x in inputs if hasattr(x, "__array_ufunc__") and type(x) is not Length
    ):
        for theirs, module in _UFUNC_MODULES.items():
            if getattr(sys.modules.get(theirs), name, None) is ufunc:
                ours = _ours(module, name)
                break
        if is_capturing():
            ours = importlib.import_module("lazyarr.api.numpy.own_cases").UFUNCS.get(ufunc, ours)
    if len(kwargs.get("out", ())) == 1:
        (kwargs["out"],) = kwargs["out"]
    if method == "__call__":
        return _call(f"the ufunc {name}", ours, ufunc, inputs, kwargs)
    call = functools.partial(_call, f"the ufunc method {name}.{method}")
    if method == "at" and isinstance(inputs[0], np.ndarray):
        refuse_traced(inputs)
        ours = None
    return call(getattr(ours, method, None), getattr(ufunc, method), inputs, kwargs)
