"""NumPy's and SciPy's meaning, for the calls in which lazyarr's own function differs from it."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import dispatch, operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import context, numbers, scopes, signatures
from lazyarr.capture.context import current, python_number, refuse
from lazyarr.capture.memory import keeping_scalar, part, view_copy, with_numpys_memory
from lazyarr.capture.values import is_python_number, package_of
from lazyarr.ir.dtypes import FLOAT32, as_dtype
from lazyarr.ir.trace import NeedsValue
from lazyarr.ops.elementwise import cast
from lazyarr.ops.sources import EMPTY

Arguments = Sequence[Any]
Keywords = dict[str, Any]

# Their dtypes, or what a function that they are given sees, cannot be matched.
_UNMATCHED = frozenset({"eig", "eigvals", "piecewise", "unique_values", "unwrap"})
_JOINS = ("concatenate", "stack")
# NumPy's give back the very array if its shape is already right, so `shape = ...` reaches both.
_MAY_KEEP = ("squeeze", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays")
_NARROW = frozenset(map(np.dtype, "?bB"))


def call_as_numpy(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Call a function of NumPy, SciPy or an array library on arguments that may be traced."""
    name, module = getattr(function, "__name__", ""), getattr(function, "__module__", "") or ""
    if isinstance(function, np.ufunc):
        return _ufunc(function, args, kwargs)
    if package_of(function) != "numpy":
        return _scipy(function, name, module, args, kwargs)
    if isinstance(function, type):
        return _converted(function, args, kwargs)
    if kwargs and not args:
        args, kwargs = _first_by_position(function, kwargs)
    if name in _UNMATCHED and not (name == "unwrap" and args[0].dtype.kind == "f"):
        refuse(f"lazyarr's `{name}` differs from NumPy's")
    if name in _JOINS and kwargs.get("out") is not None and kwargs.get("dtype") is not None:
        refuse(f"NumPy's `{name}` takes `out` or `dtype`, and not both")
    result = _corrected(function, name, module, args, kwargs)
    return with_numpys_memory(name, args, kwargs, result)


def _corrected(function: Any, name: str, module: str, args: Arguments, kwargs: Keywords) -> Any:
    if module == "numpy" and name in _SPECIAL:
        return _SPECIAL[name](function, *args, **kwargs)
    if name == "pinv" and "rtol" not in kwargs and [*args, kwargs.get("rcond")][1] is None:
        args = [args[0], 1e-15, *args[2:]]  # lazyarr's default is the standard's
        kwargs = {key: value for key, value in kwargs.items() if key != "rcond"}
    if name in ("real", "imag") and isinstance(args[0], Array):
        return part(args[0], name)
    try:
        result = _ours(function, *args, **kwargs)
    except ValueError as error:
        if _is_left_to_numpy(function) and dispatch.tracer_among((args, kwargs)):
            refuse(str(error))  # it is lazyarr's limit, so Python need not be asked
        raise
    if name in _MAY_KEEP and args:
        is_one = isinstance(result, Array)
        return _kept(args[0], result) if is_one else type(result)(map(_kept, args, result))
    if name == "matrix_power" and int([*args, *kwargs.values()][-1]) == 1:
        return _kept(args[0], result)
    if _is_numpys(function, result) and _gives_a_view(function, args, kwargs):
        refuse(f"NumPy's `{name}` returns memory that it is given")
    if name == "lstsq" and result[1].size:  # at a lower rank, NumPy gives no residuals
        numbers.check(result[2] == len(result[0]))
    return result


def _first_by_position(function: Any, kwargs: Keywords) -> tuple[Arguments, Keywords]:
    """Make `np.squeeze(a=x)` read as `np.squeeze(x)`, where the rules here look for the array."""
    try:
        first = next(iter(inspect.signature(function).parameters.values()))
    except (ValueError, StopIteration):
        return (), kwargs
    if first.kind is not first.POSITIONAL_OR_KEYWORD or first.name not in kwargs:
        return (), kwargs
    return (kwargs[first.name],), {key: x for key, x in kwargs.items() if key != first.name}


def _ours(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return dispatch.array_function(function, (Array,), args, kwargs)


def _ufunc(ufunc: np.ufunc, args: Arguments, kwargs: Keywords) -> Any:
    inputs, outs = list(args[: ufunc.nin]), tuple(args[ufunc.nin :])
    if (out := kwargs.get("out")) is not None:
        outs = out if type(out) is tuple else (out,)
    kwargs = {key: value for key, value in kwargs.items() if key != "out"}
    if ufunc in (np.floor_divide, np.divmod):
        numbers.check_floor_division(*inputs)
    arrays = [x for x in inputs if isinstance(x, Array) and not is_python_number(x)]
    if len(inputs) == 2 and len(arrays) == 1:
        inputs = [numbers.beside(x, arrays[0].dtype, np.add) for x in inputs]
    result = dispatch.array_ufunc(
        ufunc, "__call__", inputs, kwargs | ({"out": outs} if outs else {})
    )
    if (
        getattr(result, "dtype", None) == FLOAT32 and arrays and not outs and "dtype" not in kwargs
    ) and (all(x.dtype in _NARROW for x in arrays)):
        refuse(f"NumPy's `{ufunc.__name__}` of {arrays[0].dtype} gives float16")
    return result


def _converted(kind: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Call a scalar type, as in `np.float32(x)`."""
    if not issubclass(kind, np.generic) or len(args) != 1 or kwargs:
        refuse(f"it calls `np.{kind.__name__}` on traced values")
    value, dtype = operands.as_array(args[0]), as_dtype(kind)
    if value is args[0] and value.ndim and value.dtype == dtype:
        return with_numpys_memory("asarray", [value, dtype], {}, value)
    if is_python_number(value) and dtype.kind in "iu":
        numbers.check_fits(value, dtype)
    return wrap(cast(value._node, dtype), Kind.ARRAY if value.ndim else Kind.SCALAR)


def _is_left_to_numpy(function: Any) -> bool:
    ours = getattr(dispatch.namespace(), function.__name__, None)
    return getattr(ours, "__wrapped__", None) is function


def _is_numpys(function: Any, result: Any) -> bool:
    """Return whether NumPy's own function made this result, from copies of known values."""
    is_adopted = type(result) is Array and _is_left_to_numpy(function)
    return is_adopted or bool(_numpy_arrays(result))


def _gives_a_view(function: Any, args: Arguments, kwargs: Keywords) -> bool:
    def shares_memory(lent: tuple[Arguments, Keywords], order: str) -> bool:
        given, keywords = dispatch.map_nested(lambda x: x.copy(order), np.ndarray, lent)
        results = _numpy_arrays(function(*given, **keywords))
        pairs = itertools.product(results, _numpy_arrays((given, keywords)))
        return any(itertools.starmap(np.may_share_memory, pairs))

    def is_view(*given: Any, **keywords: Any) -> bool:
        """Try either order in memory, since the trace does not keep NumPy's."""
        has_order = any(x.ndim > 1 for x in _numpy_arrays((given, keywords)))
        return any(shares_memory((given, keywords), order) for order in "CF"[: 1 + has_order])

    if kwargs.get("out") is not None:
        return False
    return bool(dispatch.through_numpy(function.__name__, is_view, *args, **kwargs))


def _numpy_arrays(values: Any) -> list[Any]:
    found: list[Any] = []
    dispatch.map_nested(found.append, np.ndarray, values)
    return found


def _kept(given: Any, result: Array) -> Array:
    is_array = type(given) is Array and given._kind is Kind.ARRAY
    return given if is_array and given.shape == result.shape else result


def _empty(function: Any, *args: Any, **kwargs: Any) -> Array:
    zeros = _ours(function, *args, **kwargs)
    return wrap(EMPTY(shape=zeros.shape, dtype=as_dtype(zeros.dtype)))


def _einsum(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Of one operand, NumPy's may be a view."""
    result, arrays = _ours(function, *args, **kwargs), [x for x in args if isinstance(x, Array)]
    if len(arrays) == 1 and result.ndim > 0 and result._cell is not arrays[0]._cell:
        scopes.stand_for_view(result._cell, scopes.Viewed(arrays[0]._cell))
    return result


def _array(function: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy refuses a Python number that the dtype cannot hold."""

    def check(item: Array) -> None:
        if is_python_number(item):
            numbers.check_fits(item, result.dtype)

    result = _ours(function, *args, **kwargs)
    if result.dtype.kind in "iu":
        dispatch.map_nested(check, Array, args[:1])
    return result


def _as_bool(function: Any, *args: Any, **kwargs: Any) -> Any:
    result = _ours(function, *args, **kwargs)
    return python_number(result._node) if isinstance(result, Array) else result


def _argsort(function: Any, *args: Any, **kwargs: Any) -> Any:
    if len(args) < 3 and kwargs.get("kind") is None:
        kwargs = {"stable": False} | kwargs
    return _ours(function, *args, **kwargs)


def _contiguous(function: Any, array: Any, *args: Any, **kwargs: Any) -> Any:
    """It gives the array itself if that is contiguous, and otherwise a copy."""
    result = _ours(function, array, *args, **kwargs)
    is_uncertain = isinstance(array, Array) and signatures.hidden_gaps(array)
    return view_copy(result, array) if is_uncertain else result


def _bincount(function: Any, x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    """A larger value makes ours raise, and the call then runs plain."""
    if isinstance(x, Array) and x._trace is not None:
        if not minlength:
            refuse("the length of `bincount` depends on values: give it `minlength`")
        context.require(((x >= 0) & (x < minlength))._node)
    return _ours(function, x, weights=weights, minlength=minlength)


def _histogram(function: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy gives back the very arrays of edges that it is given."""
    counts, *edges = _ours(function, *args, **kwargs)
    bins: Any = args[len(edges)] if len(args) > len(edges) else kwargs.get("bins")
    if len(edges) == 1:
        return counts, _kept(bins, edges[0])
    if not isinstance(bins, list | tuple) and not np.ndim(bins):
        return counts, *edges
    if len(bins) == 2:
        return counts, *map(_kept, bins, edges)
    shared = _kept(bins, edges[0])
    return counts, shared, shared


def _quantile(function: Any, /, a: Any, q: Any, *args: Any, **kwargs: Any) -> Any:
    if operands.as_array(a).dtype.kind in "biu" and operands.as_array(q).dtype.kind != "f":
        refuse(f"NumPy's `{function.__name__}` of integers has another dtype than lazyarr's")
    return _ours(function, a, q, *args, **kwargs)


def _spread(function: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    result, ddof = _ours(function, a, *args, **kwargs), kwargs.get("ddof", 0)
    if ddof and operands.as_array(a).size <= ddof * result.size:
        refuse("it has no degrees of freedom left")
    return result


def _of_reals(function: Any, *args: Any, **kwargs: Any) -> Any:
    if any(np.iscomplexobj(x) for x in map(operands.as_array, args[:2])):
        refuse(f"NumPy's `{function.__name__}` takes no complex numbers")
    return _ours(function, *args, **kwargs)


def _cov(function: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy checks the values of the weights."""
    given = dict(zip(("fweights", "aweights"), args[5:])) | kwargs
    for name in ("fweights", "aweights"):
        if given.get(name) is not None:
            weights = operands.as_array(given[name])
            numbers.check((weights >= 0) & ((weights % 1 == 0) | (name == "aweights")))
            if weights.ndim != 1:
                refuse(f"`{name}` of `cov` is not a vector")
    return _ours(function, *args, **kwargs)


def _put_along_axis(function: Any, arr: Any, indices: Any, values: Any, axis: Any) -> Any:
    if axis is None and np.ndim(indices) != 1:
        refuse("`put_along_axis` without an axis needs a vector of indices")
    return _ours(function, arr, indices, values, axis)


_SPECIAL: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("digitize", "isneginf", "isposinf"), _of_reals),
    "cov": _cov,
    "put_along_axis": _put_along_axis,
    **dict.fromkeys(("empty", "empty_like"), _empty),
    **dict.fromkeys(("allclose", "array_equal", "array_equiv"), _as_bool),
    **dict.fromkeys(("array", "asarray"), _array),
    **dict.fromkeys(("histogram", "histogram2d"), _histogram),
    "einsum": _einsum,
    "var": _spread,
    "std": _spread,
    "argsort": _argsort,
    "ascontiguousarray": _contiguous,
    "bincount": _bincount,
}
_SPECIAL["quantile"] = _SPECIAL["nanquantile"] = _quantile


def call_method(array: Array, name: str, args: Arguments, kwargs: Keywords) -> Any:
    if name in ("argsort", "argpartition", "sum", "var", "std"):
        return call_as_numpy(getattr(np, name), [array, *args], kwargs)
    if name == "partition":
        array[...] = call_as_numpy(np.partition, [array, *args], kwargs)
        return None
    if name == "item":
        element = array.ravel()[args[0] if args else 0] if len(args) < 2 else array[args]
        if not args and array.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return _as_python(element)
    if name == "tolist" and array.size <= _MAX_LISTED:
        return _listed(array)
    if name in ("tofile", "tobytes") or (name == "view" and (args or kwargs)):
        refuse(f"it calls `{name}` on an array")
    is_real_array = array._kind is Kind.ARRAY and array.dtype.kind != "c"
    if name in ("conj", "conjugate") and is_real_array and not args:
        return array
    result = keeping_scalar(array, getattr(array, name)(*args, **kwargs))
    if name == "squeeze":
        return _kept(array, result)
    if name == "conjugate" and is_python_number(array):
        return python_number(result._node)
    return with_numpys_memory(name, [array, *args], kwargs, result)


_MAX_LISTED = 64


def _as_python(element: Array) -> Array:
    if element.dtype.kind in "iu":
        return numbers.to_int(element)
    return python_number(cast(element._node, np.dtype(type(element.dtype.type().item()))))


def _listed(array: Array) -> Any:
    return [_listed(row) for row in array] if array.ndim else _as_python(array)


def _scipy(function: Any, name: str, module: str, args: Arguments, kwargs: Keywords) -> Any:
    ours = dispatch.namespace()
    if module.startswith("scipy.special") and name in ours.special.__all__:
        return getattr(ours.special, name)(*args, **kwargs)
    if module.startswith("scipy.linalg") and name in _LINALG:
        if any(value for key, value in kwargs.items() if key.startswith("overwrite")):
            refuse(f"it lets `{name}` overwrite its arguments")
        return _scipy_linalg(ours.linalg, name, args, kwargs)
    if module.startswith("scipy.fft") and name in ours.fft.__all__ and len(args) <= 4:
        return getattr(ours.fft, name)(*args, **{k: v for k, v in kwargs.items() if k != "workers"})
    current().features.add("lazyarr")
    args, kwargs = dispatch.map_nested(_real_integer, Array, (tuple(args), kwargs))
    try:
        return function(*args, **kwargs)
    except NeedsValue:
        raise context.CannotCapture(
            f"`{name}` of {module} needs NumPy's arrays", is_certain=True
        ) from None


def _real_integer(x: Array) -> Any:
    """A library may ask `isinstance(axis, int)`."""
    is_integer = is_python_number(x) and x.dtype.kind in "bi"
    return x.item() if is_integer and x._trace is current().trace else x


_LINALG = ("solve_triangular", "cho_solve", "cho_factor", "expm", "cholesky", "inv", "det", "solve")


def _scipy_linalg(ours: Any, name: str, args: Arguments, kwargs: Keywords) -> Any:
    if kwargs.pop("check_finite", True) and name != "expm":
        for x in (*args[0], *args[1:]) if type(args[0]) is tuple else args:
            if isinstance(x, Array) and x.dtype.kind in "fc":
                numbers.check(np.isfinite(x))
    if name == "cholesky":
        return ours.cholesky(args[0], upper=not kwargs.get("lower", (*args, False)[1]))
    if name in ("inv", "det", "solve") and (kwargs or len(args) > 1 + (name == "solve")):
        refuse(f"it gives options to SciPy's `{name}`")
    result = getattr(ours, name)(*args, **kwargs)
    if name == "cho_factor":  # SciPy leaves the input in the other triangle
        factor, lower = result
        triangle = np.tri(factor.shape[-1], dtype=bool)
        return np.where(triangle if lower else triangle.T, factor, args[0]), lower
    return result
