"""NumPy's functions that mean just what ours do, and so may be called on small stored arrays."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays import shortcuts
from lazyarr.api.arrays.array import Array
from lazyarr.api.arrays.shortcuts import Function
from lazyarr.lazy.eager import SMALL
from lazyarr.ops import elementwise as scalar
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.standard_cases import STANDARD_CASES

DirectCall = Callable[[tuple[Any, ...], dict[str, Any]], Array | None]
"""Takes the arguments of a call. It gives None where the call has to be recorded."""


def _first(x: Any, *options: int | tuple[int, ...]) -> int:
    return int(x.size)


def _joined(arrays: tuple[Any, ...], axis: int = 0) -> int:
    return sum(x.size for x in arrays)


def _broadcast(x: Any, y: Any, z: Any) -> int:
    return np.broadcast(x, y, z).size


def _chosen(mask: Any, x: Any, y: Any) -> int:
    common = np.result_type(x, y)  # NumPy would wrap a Python integer that does not fit
    return _broadcast(mask, np.asarray(x, common), np.asarray(y, common))


_REDUCTIONS = {
    getattr(np, name): getattr(np.ndarray, name)
    for name in ("all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum")
}
_OPTIONS = frozenset({"axis", "keepdims"})
_PLAIN_OPTIONS = frozenset({int, bool, type(None)})
_OTHERS: dict[Function, Callable[..., int]] = {
    **dict.fromkeys((np.cumprod, np.cumsum, np.roll, np.trace), _first),
    **dict.fromkeys((np.linalg.cholesky, np.linalg.det, np.linalg.inv, np.linalg.norm), _first),
    **dict.fromkeys((np.column_stack, np.concatenate, np.hstack, np.stack, np.vstack), _joined),
    np.clip: _broadcast,
    np.where: _chosen,
    np.eye: lambda n: n * n,
    np.outer: lambda a, b: a.size * b.size,
    np.linalg.solve: lambda a, b: b.size * (a.size // a.shape[-1] ** 2),
}
"""For each, a bound on the size of its result. That raises for the calls that are not direct."""
_PRIMITIVES = {
    op.ufunc: op
    for op in vars(scalar).values()
    if isinstance(op, Elementwise) and op.ufunc is getattr(np, op.name, op.numpy) and not op.work
}


def direct_call(theirs: Function, ours: Function) -> DirectCall | None:
    """Return the shortcut for `ours`, whose namesake in NumPy is `theirs`, if it has one."""
    if theirs in _PRIMITIVES:
        return _elementwise(_PRIMITIVES[theirs], ours)
    if theirs in _REDUCTIONS:
        return functools.partial(_reduce, _REDUCTIONS[theirs], ours)
    if theirs in _OTHERS:
        return functools.partial(_call, _checked(theirs, _OTHERS[theirs]), ours)
    if theirs is np.array or theirs is np.asarray:
        return functools.partial(_convert, ours)
    if theirs is np.dot or theirs is np.matmul:
        return functools.partial(_multiply, ours)
    return None


def ufunc_call(ufunc: np.ufunc, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array | None:
    """Make the shortcut for a call that NumPy has handed over, as in `numpy.float64(2) * x`."""
    return _UFUNCS[ufunc](args, kwargs) if ufunc in _UFUNCS else None


def _elementwise(op: Elementwise, ours: Function) -> DirectCall:
    def on_floats(*values: Any) -> Any:
        if np.result_type(*values).kind != "f":
            raise TypeError("recording knows how this function promotes")
        return op.numpy(*values) if op.numpy is op.ufunc else shortcuts.by_rule(op, *values)

    assert op.ufunc is not None
    is_plain = op.numpy is op.ufunc and op not in STANDARD_CASES
    count, function = op.ufunc.nin, op.numpy if is_plain else on_floats
    shortcut: Function = shortcuts.unary if count == 1 else shortcuts.binary

    def call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return None if kwargs or len(args) != count else shortcut(function, ours, *args, 5)

    return call


def _reduce(
    method: Function, ours: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Array | None:
    def reduce(values: Any) -> Any:
        if not values.size or values.dtype.kind == "c":
            raise ValueError("NumPy may warn, or break a rule of the standard")
        return method(values, *options, **kwargs)

    if not 0 < len(args) <= 2:
        return None
    options = args[1:]
    if not (options or kwargs):
        return shortcuts.unary(reduce, ours, args[0], 5)
    is_plain = _PLAIN_OPTIONS.issuperset(map(type, (*options, *kwargs.values())))
    if not (is_plain and _OPTIONS.issuperset(kwargs)):
        return None
    return shortcuts.unary(reduce, lambda x: ours(x, *options, **kwargs), args[0], 5)


def _checked(theirs: Function, bound: Callable[..., int]) -> Function:
    def checked(*values: Any, **options: Any) -> Any:
        if not 0 < bound(*values) <= SMALL:
            raise ValueError("the result is large, or empty")
        return theirs(*values, **options)

    return checked


def _call(
    theirs: Function, ours: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Array | None:
    is_plain = _PLAIN_OPTIONS.issuperset(map(type, kwargs.values()))
    if not (is_plain and _OPTIONS.issuperset(kwargs)):
        return None
    return shortcuts.call(theirs, ours, args, kwargs)


def _convert(ours: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array | None:
    is_list = len(args) == 1 and not kwargs and type(args[0]) in (list, tuple)
    return shortcuts.from_list(ours, args[0]) if is_list else None


def _multiply(ours: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array | None:
    if kwargs or len(args) != 2 or any(type(x) is not Array or x.ndim > 2 for x in args):
        return None
    return shortcuts.product(np.matmul, ours, args[0], args[1], 5)


_UFUNCS = {ufunc: _elementwise(op, ufunc) for ufunc, op in _PRIMITIVES.items() if ufunc}
