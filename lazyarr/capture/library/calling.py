"""Calls of NumPy, SciPy, lazyarr, and libraries written for the array API.

A function of NumPy or SciPy needs a row in `table`. On constants it is then called now. Otherwise
the row's implementation records it, and a `rehearsal` gives the result the library's own types and
memory.
"""

from __future__ import annotations

import enum
import functools
import math
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lazyarr.api.arrays import dispatch
from lazyarr.api.arrays.array import Array
from lazyarr.capture import ragged
from lazyarr.capture.context import CannotCapture, Feature, Raised, current, is_sequence, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.library import (
    float_modes,
    postponing,
    prelude,
    rehearsal,
    scipy_calls,
    speculation,
    table,
)
from lazyarr.capture.library.adoption import adopted, refuse_dtype_variants
from lazyarr.capture.library.packages import is_array_code
from lazyarr.capture.library.passing import fix_numbers, for_each_type, leaves_of
from lazyarr.capture.library.row_format import ArrayMethod, LibraryCall, Order, Row
from lazyarr.capture.memory import ordering
from lazyarr.capture.outside.lifting import lift_fixed
from lazyarr.capture.source.ownership import package_of
from lazyarr.capture.values import lengths, numbers
from lazyarr.capture.values.constness import is_constant, is_python_number, natively
from lazyarr.capture.values.protocol import Arguments, Keywords, Symbolic, of
from lazyarr.ir.node import now
from lazyarr.ir.trace import recording

_EFFECTS_OF_XARRAY = ("to_", "plot", "load", "close", "random", "pipe")
# These are quicker as nodes than as memory.
_CREATION = frozenset(
    {"zeros", "ones", "empty", "full", "arange", "eye", "identity", "indices", "tri"}
)
_PURE_MODULES = ("lazyarr.fft", "lazyarr.linalg", "lazyarr.special")
_SPECIAL_FOLDS = ("log_softmax", "logsumexp", "softmax")
_METHODS_AS_FUNCTIONS = frozenset({"compress", "dot", "nonzero", "repeat"})
RAGGED_METHODS = {*_METHODS_AS_FUNCTIONS, *table.LIKE_FUNCTIONS.split(), "reshape"} - {"put"}
"""Those of an array of run-time shape that are called as NumPy's functions of the same name."""
_MAX_SPECULATED = 1 << 20
"""The most elements to compute now for code that may never run."""
_STORED = frozenset({"a", "object", "real", "fill_value", "value", "val", "values"})
"""The parameters whose floats NumPy converts to the dtype of the result."""
_TELLING_LISTS = frozenset({"block", "choose", "select"})


STANDARD_ROWS: dict[int, Row] = {}
"""Those of `standard_library`, which needs every kind of value, so that `kinds` puts them here."""


def has_standard_row(function: Any) -> bool:
    return id(function) in STANDARD_ROWS


def is_of_random(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("numpy.random")


def call(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Call a function that is not the user's."""
    if (row := STANDARD_ROWS.get(id(function))) is not None:
        if not row.takes(kwargs):
            raise Raised(None)
        assert row.implementation is not None
        return row.implementation(LibraryCall(function.__name__, function, args, kwargs, {}))
    if is_of_random(function):
        from lazyarr.capture.library.draws import seeds

        return seeds.call(function, args, kwargs)
    package = package_of(function)
    if package == "lazyarr" or package_of(getattr(function, "__func__", None)) == "lazyarr":
        return _lazyarr(function, args, kwargs)
    if package not in ("numpy", "scipy") and not is_array_code(function):
        name = getattr(function, "__qualname__", type(function).__name__)
        raise CannotCapture(f"it calls `{name}`", is_certain=True)
    for x in (*args, *kwargs.values()):
        if (answer := of(x).array_function(function, args, kwargs)) is not NotImplemented:
            return answer
    with float_modes.calling(function):
        return for_each_type(functools.partial(_call, function), args, kwargs)


def _lazyarr(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    module = getattr(function, "__globals__", {}).get("__name__", "")
    name = getattr(function, "__name__", "")
    if module.endswith("random.streams"):
        if not hasattr(function, "__wrapped__"):
            refuse("it makes a random generator")
        return of(lift_fixed(function.__wrapped__)).call(args, kwargs)
    is_fallback = type(function) is types.FunctionType  # and no transform, such as `grad(np.sin)`
    if is_fallback and package_of(getattr(function, "__wrapped__", None)) == "numpy":
        return of(function.__wrapped__).call(args, kwargs)
    if name in ("config", "explain") or module.endswith("settings"):
        refuse(f"it calls `lazyarr.{name}`")
    if name in ("callback", "vectorize") and args:
        args = [of(args[0]).real_function(), *args[1:]]
    current().features.add(Feature.LAZYARR)
    if name == "piecewise":
        return of(lift_fixed(prelude.piecewise)).call(args, kwargs)

    def action(given: Arguments, keywords: Keywords) -> Any:
        home = getattr(function, "__module__", "")
        twin = getattr(np, name, None) if home == "lazyarr" else None
        if twin is not None and _is_ragged_call(twin, given, keywords):
            return _call(twin, given, keywords)
        if home in _PURE_MODULES and ragged.holds_ragged((given, keywords)):
            if home == "lazyarr.special" and name not in _SPECIAL_FOLDS and not keywords:
                return ragged.apply(function, *given)
            if keywords.get("out") is None:
                return postponing.call(LibraryCall(name, function, given, keywords, {}))
        since, result = now(), adopted(function(*given, **keywords))
        twin = getattr(np.fft, name, None) if home == "lazyarr.fft" else twin
        row = None if twin is None or "order" in keywords else table.row_of(twin)
        if row and type(result) is Array and not result._view and result._node.serial > since:
            if row.order is Order.KEPT and not getattr(twin, "signature", None):
                result = _in_operands_order(result, leaves_of(given))
            if row.order is not Order.OWN and ordering.is_c_ordered(result):
                rehearsal.prefer_order(LibraryCall(name, twin, given, keywords, {}), row, result)
        return result

    is_of_arrays = module.startswith("lazyarr.api") and name != "callback"
    return for_each_type(action, args, kwargs, is_tree=not is_of_arrays)


def _in_operands_order(result: Array, leaves: Iterable[Any]) -> Array:
    """Give a new array the order that its operands share, which saves a transposing pass."""
    ordered = [x for x in leaves if type(x) is Array and ordering.has_order(x.shape)]
    if not ordered or any(map(ordering.is_c_ordered, ordered)) or result._cell.strides:
        return result
    axes, *others = {ordering.of(x).axes for x in ordered}
    is_shared = axes and not others and len(axes) == result.ndim
    return ordering.laid_out(result, axes) if is_shared else result


def _is_ragged_call(function: Any, args: Any, kwargs: Keywords) -> bool:
    """Integers from outside that set a shape become constants, and so do not make it ragged."""
    leaves = list(leaves_of((args, kwargs)))
    if not any(isinstance(x, ragged.Ragged) for x in leaves):
        if (recording.trace and recording.trace.eager) or not ragged.takes(function, args, kwargs):
            return False
        return not fix_numbers(leaves[:3] if function is np.arange else leaves_of(args[0]))
    return bool(ragged.takes(function, args, kwargs))


def _call(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    name = getattr(function, "__name__", "")
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        row = table.row_of(function.__self__) and table.ROWS.get(f"numpy.ufunc.{name}")
    else:
        row = table.row_of(function)
    if row is table.SPECIAL_UFUNC and not isinstance(function, np.ufunc):
        function = getattr(sys.modules["scipy.special._ufuncs"], name)
    if row is not None:
        return _by_row(row, name, function, args, kwargs)
    if not current().is_transformed and _asks_about_arrays(function):
        if Feature.LAZYARR in current().features:
            refuse("it asks which library an array is of, and uses lazyarr's beside NumPy's")
        models = dispatch.map_nested(_empty_like, Array, (tuple(args), kwargs))
        return _constant_result(natively(function, *models[0], **models[1]), name)
    if not _takes_traced_arrays(function):
        if _may_speculate(function):
            return speculation.call(LibraryCall(name, function, args, kwargs, {}))
        module = getattr(function, "__module__", None) or package_of(function)
        raise CannotCapture(f"it calls {module}.{name}", is_certain=True)
    _refuse_objects(name, leaves := list(leaves_of((args, kwargs))))
    since, result = now(), scipy_calls.by_source(LibraryCall(name, function, args, kwargs, {}))
    scopes.watch([result := adopted(result), *(x for x in leaves if type(x) is Array)], since)
    return _in_c_order_at_best(result, leaves)


def _may_speculate(function: Any) -> bool:
    """Without the array API switched on, SciPy takes only NumPy's arrays."""
    if package_of(function) != "scipy":
        return package_of(function) == "array_api_extra" and type(function) is types.FunctionType
    is_on = getattr(sys.modules.get("scipy._lib._array_api"), "SCIPY_ARRAY_API", False)
    return bool(is_on) and (is_array_code(function) or is_array_code(type(function)))


def _in_c_order_at_best(result: Any, leaves: Iterable[Any]) -> Any:
    """For code that has no rule of order: any operand in another makes the result's unknown."""
    arrays = [x for x in leaves if type(x) is Array]
    if all(map(ordering.is_c_ordered, arrays)):
        return result
    cells = {x._cell for x in arrays}
    return dispatch.map_nested(
        lambda x: x if x._cell in cells else ordering.laid_out(x, None), Array, result
    )


def _takes_traced_arrays(value: Any) -> bool:
    """These libraries do other things for lazy arrays, which only a transform's would be."""
    package, path = package_of(value), str(getattr(value, "__module__", "")).split(".")
    tells_lazy_arrays = package in ("scipy", "uarray") or (
        "array_api_extra" in path and path[-1] != "_at"
    )
    return package != "numpy" and (current().is_transformed or not tells_lazy_arrays)


def _asks_about_arrays(function: Any) -> bool:
    """Return whether it is one of those that tell which library and device an array has."""
    is_helper = str(getattr(function, "__module__", "")).endswith(
        "array_api_compat.common._helpers"
    )
    return is_helper and function.__name__.startswith(("is_", "array_namespace", "device"))


def _empty_like(array: Array) -> Any:
    return (
        np.zeros((0,) * array.ndim, array.dtype)
        if of(array).kind is np.ndarray
        else of(array).kind()
    )


def _refuse_objects(name: str, leaves: Arguments) -> None:
    for leaf in leaves:
        if isinstance(leaf, Symbolic) and not leaf.is_function:
            refuse(f"it passes {leaf.description} to `{name}`")
    refuse_dtype_variants(leaves)


def _by_row(row: Row, name: str, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    leaves, since = list(leaves_of((args, kwargs))), now()
    _refuse_objects(name, () if row.takes_objects else leaves)
    if not all(map(_is_inert, leaves)) and row.order is not Order.OWN:
        refuse(f"`{name}` would run the code of one of its arguments")
    arrays = [x for x in leaves if type(x) is Array]
    call = row.bind(name, function, args, kwargs)
    targets = call.named.get(row.writes), args[getattr(function, "nin", len(args)) :]
    if any(map(is_sequence, leaves if name in _TELLING_LISTS else leaves_of(targets))):
        refuse(f"`{name}` treats a list otherwise than an array")
    if not isinstance(function, ArrayMethod) and _is_ragged_call(function, args, kwargs):
        result = _or_postponed(call, row, lambda: ragged.call(function, (*args,), kwargs, _call))
    elif name in table.SIZED_BY_VALUES and any(x._trace for x in arrays):
        result = _or_postponed(call, row, lambda: _recorded(call, row, leaves))
    else:
        result = _recorded(call, row, leaves)
    _check_numbers_fit(call, call.named.get(row.writes) if result is None else result)
    scopes.watch([result, *arrays], since)
    return result


def _or_postponed(call: LibraryCall, row: Row, record: Callable[[], Any]) -> Any:
    """Return `record()`, or if that needs a shape or values, let each run call the library."""
    writes = [x for name, x in call.named.items() if name == row.writes or "overwrite" in name]
    if call.name == "nan_to_num" and call.named.get("copy", True) is True:
        writes = []
    is_out = len(call.args) > getattr(call.function, "nin", math.inf)
    if is_out or any(x is not None and x is not False for x in writes):
        return record()
    try:
        return record()
    except (CannotCapture, TypeError, ValueError) as error:
        if getattr(error, "is_certain", False):
            raise
    result = postponing.call(call, aliases=row.aliases and "bins" not in row.parameters)
    return scopes.born(result) if type(result) is list else result


def _recorded(call: LibraryCall, row: Row, leaves: Arguments) -> Any:
    name, arrays = call.name, [x for x in leaves if type(x) is Array]
    is_spared = row.is_for_transforms and not (
        current().is_transformed and dispatch.tracer_among(arrays)
    )
    if row.implementation is None or is_spared:
        return _on_known_values(call, arrays)
    if all(map(is_constant, leaves)) and name not in _CREATION and _may_fold(call, leaves):
        with rehearsal.warnings_as_breaks(name):
            return _constant_result(natively(call.function, *call.args, **call.kwargs), name)
    result = adopted(row.implementation(_first_by_position(call, row)))
    if row.order is Order.OWN:
        return result
    result = rehearsal.conformed(call, row, arrays, result)
    return scopes.born(result) if type(result) is list else result


def _is_inert(value: Any) -> bool:
    """Return whether a library can be given this without calling the user's code, or an effect."""
    if isinstance(value, type):
        return package_of(value) in ("numpy", "builtins")
    if isinstance(value, enum.Enum):
        return isinstance(value, int | float | str)
    return not callable(value)


def _may_fold(call: LibraryCall, leaves: Arguments) -> bool:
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


def _on_known_values(call: LibraryCall, arrays: Arguments) -> Any:
    """Call a function that lazyarr lacks."""
    if dispatch.tracer_among(arrays):
        refuse(f"`{call.name}` needs values: call it outside, or through `lazyarr.callback`")
    if not _may_fold(call, list(leaves_of(call.named))):
        refuse(f"`{call.name}` would take long, in code that may never run")
    function = functools.partial(natively, call.function)
    with rehearsal.warnings_as_breaks(call.name):
        value = dispatch.through_numpy(call.name, function, *call.args, **call.kwargs)
    return _in_c_order_at_best(_constant_result(value, call.name), arrays)


def _first_by_position(call: LibraryCall, row: Row) -> LibraryCall:
    """Make `np.squeeze(a=x)` read as `np.squeeze(x)`, as lazyarr's function takes it."""
    args, kwargs = list(call.args), dict(call.kwargs)
    for name in row.parameters.split()[len(args) : 2]:
        if name not in kwargs or (args and name not in ("b", "v")) or call.name == "arange":
            break
        args.append(kwargs.pop(name))
    return call._replace(args=args, kwargs=kwargs)


def _check_numbers_fit(call: LibraryCall, result: Any) -> None:
    """NumPy raises or saturates at a Python number beyond an integer dtype, where ours wraps."""
    if not isinstance(result, Array | ragged.Ragged) or result.dtype.kind not in "iu":
        return
    for name, value in call.named.items():
        is_place = name in rehearsal.SIZES or name in rehearsal.POSITIONS or name in rehearsal.AXES
        for x in () if is_place or name == "*inputs" else map(lengths.shown, leaves_of(value)):
            if is_sequence(x):
                is_converted = "dtype" in call.named or name in _STORED - {"a"}
            elif is_converted := type(x) is Array and is_python_number(x):
                is_converted = x.dtype.kind == "i" or name in _STORED
            if is_converted and x.dtype.kind in "if":
                numbers.check_fits(x, result.dtype)


def _constant_result(value: Any, name: str) -> Any:
    result = adopted(value)
    if not all(isinstance(x, Array) or is_constant(x) for x in leaves_of(result)):
        refuse(f"`{name}` makes {of(value).description}")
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
            return _by_row(row, name, ArrayMethod(name), [owner, *given], keywords)
        if isinstance(owner, ragged.Ragged):
            refuse_dtype_variants(leaves)
        if not _takes_traced_arrays(owner) and _may_speculate(owner):
            return speculation.call(
                LibraryCall(name, ArrayMethod(name), [owner, *given], keywords, {})
            )
        if not _takes_traced_arrays(owner) or name.startswith(_EFFECTS_OF_XARRAY):
            refuse(f"it calls `{name}`, which may have effects")
        result = adopted(getattr(owner, name)(*given, **keywords))
        scopes.watch([result, owner, *given], since)
        return result

    is_ragged = isinstance(owner, ragged.Ragged)
    if is_ragged and name == "reshape" and len(args) != 1:
        args = [tuple(args)]
    if is_ragged and name == "sort":
        return of(owner).set_item(..., call(np.sort, [owner, *args], kwargs))
    if name in (
        RAGGED_METHODS if is_ragged else _METHODS_AS_FUNCTIONS if isinstance(owner, Array) else ()
    ):
        return call(
            getattr(np, name),
            [*args[:1], owner, *args[1:]] if name == "compress" else [owner, *args],
            kwargs,
        )
    return for_each_type(action, args, kwargs)


def indexed_helper(owner: Any, key: Any) -> Any:
    """Index `np.r_` or one of its kin."""
    name = next((name for name in ("r_", "c_", "mgrid", "ogrid") if owner is vars(np)[name]), None)
    if name is None or is_constant(key):
        return owner[key] if owner is np.s_ else adopted(owner[key])
    if ragged.holds_ragged(key):
        return postponing.call(LibraryCall(name, owner.__getitem__, [key], {}, {}))
    return _in_c_order_at_best(adopted(getattr(dispatch.namespace(), name)[key]), leaves_of(key))
