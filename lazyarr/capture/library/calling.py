"""Calls of NumPy, SciPy, lazyarr, and libraries written for the array API.

A function of NumPy or SciPy needs a row in `table`. On constants it is then called now. Otherwise
the row's implementation records it, and a `rehearsal` gives the result the library's own types and
memory.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import math
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lazyarr.api.arrays import dispatch
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import (
    attributes,
    callbacks,
    calls,
    containers,
    float_modes,
    iteration,
    memory,
    numbers,
    outside,
    scopes,
)
from lazyarr.capture.branches import is_choice, split
from lazyarr.capture.context import CannotCapture, current, refuse
from lazyarr.capture.deferred import densities, draws, lists, ragged
from lazyarr.capture.library import rehearsal, scipy_calls, table
from lazyarr.capture.library.rows import Call, Method, Order, Row
from lazyarr.capture.library.scipy_calls import scipy_attribute as scipy_attribute
from lazyarr.capture.library.scipy_calls import sparse_product as sparse_product
from lazyarr.capture.values import (
    DICTS,
    Instance,
    MixedNumber,
    Outside,
    Partial,
    Range,
    Symbolic,
    Transparent,
    UserFunction,
    is_constant,
    is_python_number,
    like_tuple,
    package_of,
    type_of,
)
from lazyarr.ir.dtypes import as_dtype
from lazyarr.ir.node import now
from lazyarr.ir.trace import NeedsValue, quietly
from lazyarr.ops.sources import buffer

Arguments = Any
Keywords = dict[str, Any]

ARRAY_PACKAGES = frozenset({"array_api_compat", "array_api_extra", "einops", "opt_einsum"})
_ARRAY_PARTS_OF_SCIPY = frozenset(
    {"special", "stats", "fft", "linalg", "signal", "integrate", "cluster", "spatial", "ndimage"}
    | {"constants", "differentiate", "interpolate"}
)
_ARRAY_CLASSES = ("xarray.core.", "scipy.spatial.transform.")
_RANDOM_PARAMETERS = frozenset({"rng", "random_state", "seed"})
_EFFECTS_OF_XARRAY = ("to_", "plot", "load", "close", "random", "pipe")
_OTHER_ORDER = np.dtype(float).newbyteorder().byteorder
# These are quicker as nodes than as memory.
_CREATION = frozenset(
    {"zeros", "ones", "empty", "full", "arange", "eye", "identity", "indices", "tri"}
)
_MAX_SPECULATED = 1 << 20
"""The most elements to compute now for code that may never run."""
_STORED = frozenset({"a", "object", "real", "fill_value", "value", "val", "values"})
"""The parameters whose floats NumPy converts to the dtype of the result."""


def is_array_code(function: Any) -> bool:
    """Return whether a library's function is pure, and may be given traced arrays."""
    if isinstance(function, type):
        module = function.__module__
        return module.startswith(_ARRAY_CLASSES) or not ARRAY_PACKAGES.isdisjoint(module.split("."))
    if not isinstance(function, types.FunctionType):
        if package_of(function) in ("scipy", "uarray"):  # the functions of `scipy.fft` are objects
            return getattr(function, "__module__", "").startswith("scipy.fft")
        return package_of(function) == "numpy" and isinstance(function, type(np.sum))
    package, *parts = function.__globals__.get("__name__", "").split(".")
    if package == "scipy" and not is_within(function):
        path = (function.__module__ or "").split(".")
        is_public = "." not in function.__qualname__ and not function.__name__.startswith("_")
        is_random = not _RANDOM_PARAMETERS.isdisjoint(inspect.signature(function).parameters)
        return is_public and not is_random and not _ARRAY_PARTS_OF_SCIPY.isdisjoint(path[1:2])
    return package in ARRAY_PACKAGES or not ARRAY_PACKAGES.isdisjoint(parts)


def is_within(function: types.FunctionType) -> bool:
    """Return whether `function` is of the package that was decorated, and so is the user's code."""
    callers = [caller for caller in current().callers if not caller.is_builtin]
    if not callers:
        return package_of(function) not in ("scipy", "numpy") or "<locals>" in function.__qualname__
    package = str(callers[-1].namespace.value.get("__name__")).partition(".")[0]
    return package == package_of(function)


def opened(value: Any, depth: int = 0) -> Any:
    """Return a value for a library, with real containers in place of those that stand for some."""
    value = outside.contents_of(value)
    if depth > 200:
        refuse("its containers are nested too deeply, or hold themselves")
    inner = functools.partial(opened, depth=depth + 1)
    if isinstance(value, tuple):
        return like_tuple(value, map(inner, value))
    if type(value) is list:
        if value and isinstance(value[-1], lists.Run):
            # A library reads only the values, so which arrays the items are does not matter.
            prefix = [x.copy() if type(x) is Array else x for x in value[:-1]]
            return containers.as_run([*prefix, value[-1]]).as_array()
        containers.refuse_runs(value)
        return [*map(inner, value)]
    if type(value) in DICTS:
        return type(value)((key, inner(item)) for key, item in value.items())
    if isinstance(value, Instance | Outside) and dataclasses.is_dataclass(kind := type_of(value)):
        instance = object.__new__(kind)
        for name, item in attributes.fields_of(value).items():
            object.__setattr__(instance, name, inner(item))
        return instance
    if isinstance(value, Range):
        return range(*map(numbers.as_integer, (value.start, value.stop, value.step)))
    return value


def adopted(value: Any, *, shallow: bool = False) -> Any:
    """Return what a library gave, as values of the evaluator. Its containers are new."""
    if not shallow:
        if isinstance(value, np.ndarray):
            if type(value) is not np.ndarray:
                refuse(f"it makes an array of type {type(value).__name__}")
            _refuse_swapped([value.dtype])
            array = wrap(buffer(np.array(value, as_dtype(value.dtype), order="C")))
            return memory.laid_out(array, memory.axes_of(value.shape, value.strides))
        if isinstance(value, tuple):
            return like_tuple(value, map(adopted, value))
        if type(value) is list:
            value = [*map(adopted, value)]
        elif type(value) in DICTS:
            value = type(value)((key, adopted(item)) for key, item in value.items())
        elif dataclasses.is_dataclass(value) and not isinstance(value, type | Symbolic):
            names = [field.name for field in dataclasses.fields(value)]
            names = [x for x in {*names, *getattr(value, "__dict__", ())} if hasattr(value, x)]
            parts = {name: adopted(getattr(value, name)) for name in sorted(names)}
            return attributes.new_instance(type(value), parts)
    is_new = type(value) in (list, set, *DICTS) or is_array_code(type(value))
    return scopes.born(value) if is_new else value


def _refuse_swapped(values: Arguments) -> None:
    """A graph has only the machine's byte order, and bytes that go to a file would differ."""
    for x in values if current().token is not None else ():
        is_name = type(x) in (str, bytes) and x[:1] in (_OTHER_ORDER, _OTHER_ORDER.encode())
        if is_name or (isinstance(x, np.dtype) and not x.isnative):
            refuse(f"the dtype {x} is not in this machine's byte order")


def leaves_of(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves_of(item)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type | Symbolic):
        for field in dataclasses.fields(value):
            yield from leaves_of(getattr(value, field.name, None))
    else:
        yield value


with_layout_of = memory.following


def _for_each_type(action: Callable[[Any, Any], Any], args: Arguments, kwargs: Keywords) -> Any:
    """Call `action` on opened arguments, with a branch for each type that they may have."""

    def in_list(number: MixedNumber) -> Any:  # in an array, a number's type is its dtype
        return wrap(number.node, Kind.SCALAR) if len({t for t, _ in number.types}) == 1 else number

    given, keywords = opened((tuple(args), kwargs))
    given = tuple(
        dispatch.map_nested(in_list, MixedNumber, x) if type(x) is list else x for x in given
    )
    choices = list({id(x): x for x in leaves_of((given, keywords)) if is_choice(x)}.values())
    if not choices:
        return action(given, keywords)
    if len(choices) > 4:
        refuse("the types of too many arguments depend on values")

    def decided(*options: Any) -> Any:
        table = {id(choice): option for choice, option in zip(choices, options)}
        again = dispatch.map_nested(lambda x: table.get(id(x), x), Symbolic, (given, keywords))
        return _for_each_type(action, *again)

    return split(decided, *choices)


def call(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Call a function that is not the user's."""
    package = package_of(function)
    if package == "lazyarr" or package_of(getattr(function, "__func__", None)) == "lazyarr":
        return _lazyarr(function, args, kwargs)
    if package not in ("numpy", "scipy") and not is_array_code(function):
        name = getattr(function, "__qualname__", type(function).__name__)
        raise CannotCapture(f"it calls `{name}`", is_certain=True)
    with float_modes.calling(function):
        return _for_each_type(functools.partial(_call, function), args, kwargs)


def _lazyarr(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    module = getattr(function, "__globals__", {}).get("__name__", "")
    name = getattr(function, "__name__", "")
    if module.endswith("random.streams"):
        if not hasattr(function, "__wrapped__"):
            refuse("it makes a random generator")
        return calls.call(outside.lift_fixed(function.__wrapped__), args, kwargs)
    is_fallback = type(function) is types.FunctionType  # and no transform, such as `grad(np.sin)`
    if is_fallback and package_of(getattr(function, "__wrapped__", None)) == "numpy":
        return calls.call(function.__wrapped__, args, kwargs)
    if name in ("config", "explain") or module.endswith("settings"):
        refuse(f"it calls `lazyarr.{name}`")
    if name in ("callback", "vectorize") and args:
        args = [callbacks.real_function(args[0]), *args[1:]]
    current().features.add("lazyarr")

    def action(given: Arguments, keywords: Keywords) -> Any:
        twin = getattr(np, name, None) if getattr(function, "__module__", "") == "lazyarr" else None
        if twin is not None and _is_ragged_call(twin, given, keywords):
            return ragged.call(twin, given, keywords, _call)
        since, result = now(), adopted(function(*given, **keywords))
        row = None if twin is None or "order" in keywords else table.row_of(twin)
        is_kept = row and row.order is Order.KEPT and not getattr(twin, "signature", None)
        if is_kept and type(result) is Array and not result._view and result._node.serial > since:
            return _in_operands_order(result, leaves_of(given))
        return result

    return _for_each_type(action, args, kwargs)


def _in_operands_order(result: Array, leaves: Iterator[Any]) -> Array:
    """Give a new array the order that its operands share, which saves a transposing pass."""
    ordered = [x for x in leaves if type(x) is Array and memory.has_order(x.shape)]
    if not ordered or any(map(memory.is_c_ordered, ordered)) or result._cell.strides:
        return result
    axes, *others = {memory.of(x).axes for x in ordered}
    is_shared = axes and not others and len(axes) == result.ndim
    return memory.laid_out(result, axes) if is_shared else result


def _is_ragged_call(function: Any, args: Arguments, kwargs: Keywords) -> bool:
    """Integers from outside that set a shape become constants, and so do not make it ragged."""
    leaves = list(leaves_of((args, kwargs)))
    if not any(isinstance(x, ragged.Ragged) for x in leaves):
        if current().token is None or not ragged.takes(function, args, kwargs):
            return False
        return not _fix_numbers(leaves[:3] if function is np.arange else leaves_of(args[0]))
    return bool(ragged.takes(function, args, kwargs))


def _fix_numbers(leaves: Arguments) -> bool:
    """Return whether there are traced numbers, and the values of all can be had."""
    traced = [x for x in leaves if type(x) is Array and not x.ndim]
    try:
        return bool([x.item() for x in traced])
    except NeedsValue:
        return False


def _call(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    if function is np.ndindex:
        return iteration.iter_(tuple(np.ndindex(*containers.as_constant(args, "it counts to"))))
    name = getattr(function, "__name__", "")
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        row = table.row_of(function.__self__) and table.ROWS.get(f"numpy.ufunc.{name}")
    else:
        row = table.row_of(function)
    if row is table.SPECIAL_UFUNC and not isinstance(function, np.ufunc):
        function = getattr(sys.modules["scipy.special._ufuncs"], name)
    if row is not None:
        return _by_row(row, name, function, args, kwargs)
    if not _takes_traced_arrays(function):
        module = getattr(function, "__module__", None) or package_of(function)
        raise CannotCapture(f"it calls {module}.{name}", is_certain=True)
    _refuse_objects(name, leaves := list(leaves_of((args, kwargs))))
    since, result = now(), scipy_calls.by_source(Call(name, function, args, kwargs, {}))
    scopes.watch([result := adopted(result), *(x for x in leaves if type(x) is Array)], since)
    return _in_c_order_at_best(result, leaves)


def _in_c_order_at_best(result: Any, leaves: Arguments) -> Any:
    """For code that has no rule of order: any operand in another makes the result's unknown."""
    arrays = [x for x in leaves if type(x) is Array]
    if all(map(memory.is_c_ordered, arrays)):
        return result
    cells = {x._cell for x in arrays}
    return dispatch.map_nested(
        lambda x: x if x._cell in cells else memory.laid_out(x, None), Array, result
    )


def _takes_traced_arrays(value: Any) -> bool:
    """SciPy skips its checks for lazy arrays, which is right only where Python's would be lazy."""
    package = package_of(value)
    return package != "numpy" and (package not in ("scipy", "uarray") or current().token is None)


def _refuse_objects(name: str, leaves: Arguments) -> None:
    for leaf in leaves:
        if isinstance(leaf, Symbolic | draws.Stream) and not _is_function(leaf):
            refuse(f"it passes {containers.describe(leaf)} to `{name}`")
    _refuse_swapped(leaves)


def _by_row(row: Row, name: str, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    leaves, since = list(leaves_of((args, kwargs))), now()
    _refuse_objects(name, leaves)
    if not all(map(_is_inert, leaves)) and row.order is not Order.OWN:
        refuse(f"`{name}` would run the code of one of its arguments")
    arrays = [x for x in leaves if type(x) is Array]
    call = row.bind(name, function, args, kwargs)
    if not isinstance(function, Method) and _is_ragged_call(function, args, kwargs):
        result = ragged.call(function, args, kwargs, _call)
    elif row.implementation is None:
        result = _on_known_values(call, arrays)
    elif all(map(is_constant, leaves)) and name not in _CREATION and _may_fold(call, leaves):
        with rehearsal.warnings_as_breaks(name):
            return _constant_result(calls.natively(function, *args, **kwargs), name)
    else:
        result = adopted(row.implementation(_first_by_position(call, row)))
        _check_numbers_fit(call, call.named.get(row.writes) if result is None else result)
        if row.order is not Order.OWN:
            result = rehearsal.conformed(call, row, arrays, result)
            result = scopes.born(result) if type(result) is list else result
    scopes.watch([result, *arrays], since)
    return result


def _is_inert(value: Any) -> bool:
    """Return whether a library can be given this without calling the user's code, or an effect."""
    if isinstance(value, type):
        return package_of(value) in ("numpy", "builtins")
    if isinstance(value, enum.Enum):
        return isinstance(value, int | float | str)
    return not callable(value)


def _may_fold(call: Call, leaves: Arguments) -> bool:
    """A branch or a loop may never be entered, so it gets no costly work done in advance."""
    if not all(map(_is_inert, leaves)):
        return False
    if isinstance(call.function, np.ufunc | type) or all(
        x.is_transform for x in current().scopes[1:]
    ):
        return True
    sizes = leaves_of([x for name, x in call.named.items() if name in rehearsal.SIZES])
    size = math.prod(abs(int(x)) + 1 for x in sizes if isinstance(x, int | np.integer))
    given = sum(x.size if type(x) is Array else len(x) if type(x) is range else 0 for x in leaves)
    return bool(size * max(given, 1) <= _MAX_SPECULATED)


def _on_known_values(call: Call, arrays: Arguments) -> Any:
    """Call a function that lazyarr lacks."""
    if dispatch.tracer_among(arrays):
        refuse(f"`{call.name}` needs values: call it outside, or through `lazyarr.callback`")
    if not _may_fold(call, list(leaves_of(call.named))):
        refuse(f"`{call.name}` would take long, in code that may never run")
    function = functools.partial(calls.natively, call.function)
    with rehearsal.warnings_as_breaks(call.name):
        value = dispatch.through_numpy(call.name, function, *call.args, **call.kwargs)
    return _in_c_order_at_best(_constant_result(value, call.name), arrays)


def _first_by_position(call: Call, row: Row) -> Call:
    """Make `np.squeeze(a=x)` read as `np.squeeze(x)`, as lazyarr's function takes it."""
    args, kwargs = list(call.args), dict(call.kwargs)
    for name in row.parameters.split()[len(args) : 2]:
        if name not in kwargs or (args and name not in ("b", "v")) or call.name == "arange":
            break
        args.append(kwargs.pop(name))
    return call._replace(args=args, kwargs=kwargs)


def _check_numbers_fit(call: Call, result: Any) -> None:
    """NumPy raises or saturates at a Python number beyond an integer dtype, where ours wraps."""
    if type(result) is not Array or result.dtype.kind not in "iu":
        return
    for name, value in call.named.items():
        is_place = name in rehearsal.SIZES or name in rehearsal.POSITIONS or name in rehearsal.AXES
        for x in () if is_place or name == "*inputs" else leaves_of(value):
            is_traced_number = type(x) is Array and is_python_number(x)
            if is_traced_number and (
                x.dtype.kind == "i" or (x.dtype.kind == "f" and name in _STORED)
            ):
                numbers.check_fits(x, result.dtype)


def _is_function(value: Any) -> bool:
    return isinstance(value, UserFunction | Partial) or (
        isinstance(value, Outside) and isinstance(value.value, types.FunctionType | Transparent)
    )


def _constant_result(value: Any, name: str) -> Any:
    result = adopted(value)
    if not all(isinstance(x, Array) or is_constant(x) for x in leaves_of(result)):
        refuse(f"`{name}` makes {containers.describe(value)}")
    return result


def call_method(owner: Any, name: str, args: Arguments, kwargs: Keywords) -> Any:
    """Call a method of an array, of a ufunc, or of an object that lazyarr made."""

    def action(given: Arguments, keywords: Keywords) -> Any:
        since, leaves = now(), list(leaves_of((given, keywords)))
        if isinstance(owner, np.ufunc):
            return _call(getattr(owner, name), given, keywords)
        if isinstance(owner, Array):
            if (row := table.ROWS.get(f"numpy.ndarray.{name}")) is None:
                refuse(f"it calls `{name}` on an array")
            return _by_row(row, name, Method(name), [owner, *given], keywords)
        if isinstance(owner, ragged.Ragged):
            _refuse_swapped(leaves)
        if scipy_calls.is_distribution(owner):
            if any(isinstance(x, Array) for x in leaves):
                with quietly():
                    result = densities.call(owner, name, given, keywords)
                result = memory.laid_out(result, memory.c(result.shape))
            else:
                result = getattr(owner, name)(*given, **keywords)
        elif not _takes_traced_arrays(owner) or name.startswith(_EFFECTS_OF_XARRAY):
            refuse(f"it calls `{name}`, which may have effects")
        else:
            result = getattr(owner, name)(*given, **keywords)
        result = adopted(result)
        scopes.watch([result, owner, *given], since)
        return result

    if isinstance(owner, Array) and name in ("dot", "nonzero", "compress", "repeat"):
        return call(
            getattr(np, name),
            [*args[:1], owner, *args[1:]] if name == "compress" else [owner, *args],
            kwargs,
        )
    return _for_each_type(action, args, kwargs)


def draw(stream: Any, name: str, args: Arguments, kwargs: Keywords) -> Any:
    current().features.add("effect")

    def action(given: Arguments, keywords: Keywords) -> Any:
        leaves = leaves_of((given, keywords))
        stream.is_known &= len(current().scopes) == 1 and all(map(is_constant, leaves))
        if stream.is_known and name not in ("seed", "set_state", "shuffle", "spawn"):
            return adopted(getattr(stream.value, name)(*given, **keywords))
        stream.is_known = False
        sizes = [keywords.get("size"), *(given if name in ("rand", "randn", "random") else ())]
        if name == "shuffle" and type(given[0]) is list:
            refuse("it shuffles a list")
        if _fix_numbers(list(leaves_of(sizes))):
            fix = functools.partial(dispatch.map_nested, int, Array)
            given = fix(given) if len(sizes) > 1 else given
            keywords = keywords | {"size": fix(sizes[0])} if "size" in keywords else keywords
        with quietly():
            return stream.draw(name, given, keywords)

    return _for_each_type(action, args, kwargs)


def indexed_helper(owner: Any, key: Any) -> Any:
    """Index `np.r_` or one of its kin."""
    name = next((name for name in ("r_", "c_", "mgrid", "ogrid") if owner is vars(np)[name]), None)
    if name is None or is_constant(key):
        return owner[key] if owner is np.s_ else adopted(owner[key])
    return _in_c_order_at_best(adopted(getattr(dispatch.namespace(), name)[key]), leaves_of(key))
