"""Which of NumPy's functions take or make arrays of run-time shape."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import refuse
from lazyarr.capture.ragged import building, statistics, subscripts, variants
from lazyarr.capture.ragged.slices import Slice
from lazyarr.capture.ragged.variants import Form
from lazyarr.ops import elementwise as scalar

Function = Callable[..., Any]


def _where(condition: Any, *choices: Any) -> Any:
    return variants.apply(np.where, condition, *choices) if choices else _nonzero(condition)


def _nonzero(a: Any) -> tuple[Form, ...]:
    return tuple(subscripts.nonzero(a))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return variants.apply(
        np.clip, a, min if a_min is None else a_min, max if a_max is None else a_max
    )


def _round(a: Form, decimals: int = 0) -> Any:
    if a.dtype.kind == "b":
        refuse("it rounds booleans")
    return variants.apply(lambda x: np.round(x, decimals), a)


def _part(name: str) -> Function:
    def part(val: Form) -> Any:
        if val.dtype.kind != "c" and name == "real":
            return val
        if isinstance(val, Slice) or val.dtype.kind != "c":
            refuse(f"`{name}` of a slice of run-time length is a view")
        return variants.apply(lambda x: getattr(x, name), val)

    return part


def shape(a: Form) -> tuple[Any, ...]:
    return tuple(x.length.number if x.fixed is None else x.fixed for x in a.extents)


SIZED_BY_NUMBERS: dict[Any, Function] = {
    np.arange: building.arange,
    np.empty: building.empty,
    np.full: building.full,
    np.ones: building.ones,
    np.zeros: building.zeros,
}
SIZED_BY_VALUES: dict[Any, Function] = {
    np.argwhere: building.argwhere,
    np.flatnonzero: building.flatnonzero,
    np.nonzero: _nonzero,
    np.where: _where,
}
OF_ANY_OPERANDS: dict[Any, Function] = {
    np.append: building.append,
    np.clip: _clip,
    np.concatenate: building.concatenate,
    np.dot: statistics.dot,
    np.hstack: building.hstack,
    np.inner: statistics.inner,
    np.isclose: lambda a, b: variants.apply(np.isclose, a, b),
    np.matmul: statistics.matmul,
    np.outer: statistics.outer,
    np.vdot: statistics.vdot,
    np.vstack: building.vstack,
    **SIZED_BY_NUMBERS,
    **SIZED_BY_VALUES,
}


def _size(a: Any, axis: int | None = None) -> Any:
    return statistics.size(a, axis).number


SIZES: dict[Any, Function] = {
    len: lambda a: shape(a)[0] if a.extents else len(np.zeros(())),
    np.ndim: lambda a: len(a.extents),
    np.shape: shape,
    np.size: _size,
}
VIEWS: dict[Any, Function] = {
    np.asarray: building.asarray,
    np.flip: building.flip,
    np.imag: _part("imag"),
    np.real: _part("real"),
    np.reshape: building.reshaped,
    np.transpose: building.transpose,
}
"""What these give can be written through."""
OF_ONE_ARRAY: dict[Any, Function] = {
    abs: lambda x: variants.apply(abs, x),
    np.all: statistics.truth(scalar.BITWISE_AND),
    np.amax: statistics.largest,
    np.amin: statistics.smallest,
    np.any: statistics.truth(scalar.BITWISE_OR),
    np.argmax: statistics.position(scalar.MAXIMUM, "argmax"),
    np.argmin: statistics.position(scalar.MINIMUM, "argmin"),
    np.around: _round,
    np.array: building.array,
    np.astype: building.astype,
    np.copy: lambda a: building.array(a),
    np.count_nonzero: statistics.count_nonzero,
    np.cumprod: statistics.running(scalar.MULTIPLY),
    np.cumsum: statistics.running(scalar.ADD),
    np.delete: building.delete,
    np.diff: building.diff,
    np.empty_like: building.empty_like,
    np.full_like: building.full_like,
    np.insert: building.insert,
    np.linalg.norm: statistics.norm,
    np.max: statistics.largest,
    np.mean: statistics.mean,
    np.median: building.median,
    np.min: statistics.smallest,
    np.nan_to_num: lambda x: variants.apply(np.nan_to_num, x),
    np.ones_like: building.ones_like,
    np.prod: statistics.total(scalar.MULTIPLY),
    np.ptp: statistics.ptp,
    np.ravel: building.ravel,
    np.round: _round,
    np.searchsorted: statistics.searchsorted,
    np.sort: building.sort,
    np.std: statistics.std,
    np.sum: statistics.sum_,
    np.var: statistics.var,
    np.zeros_like: building.zeros_like,
    **SIZES,
    **VIEWS,
}


_COMBINED = {
    op.ufunc: op
    for op in (scalar.ADD, scalar.SUBTRACT, scalar.MULTIPLY, scalar.MAXIMUM, scalar.MINIMUM)
}


def ufunc_on_elements(ufunc: np.ufunc) -> Function:
    def call(*values: Any) -> Any:
        computed = ufunc(*values)
        samples = (
            (x.dtype.type(1).item() if x._is_python_number else x.dtype)
            if isinstance(x, Array)
            else x
            for x in values
        )
        ones = (np.ones(1, x) if isinstance(x, np.dtype) else x for x in samples)
        with np.errstate(all="ignore"):
            if not isinstance(computed, Array) or ufunc(*ones).dtype != computed.dtype:
                refuse(f"`{ufunc.__name__}` gives a dtype that compiled code does not have")
        return computed

    return call


def implementation(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Function:
    """Return what stands for `function` with these arguments, or break."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", function)
    found = OF_ANY_OPERANDS.get(function)
    if found is None and args and isinstance(args[0], Form):
        found = OF_ONE_ARRAY.get(function)
    if isinstance(function, np.ufunc) and not function.signature and function.nout == 1:
        if len(args) == function.nin and not kwargs:
            return functools.partial(variants.apply, ufunc_on_elements(function))
    elif isinstance(owner, np.ufunc) and name == "outer":
        found = functools.partial(statistics.outer_of, ufunc_on_elements(owner))
    elif isinstance(owner, np.ufunc) and name == "at" and owner in _COMBINED:
        found = functools.partial(subscripts.combine_at, _COMBINED[owner])
    if found is None:
        refuse(f"`{name}` needs a fixed shape, and this one is known only at run time")
    try:
        inspect.signature(found).bind(*args, **kwargs)
    except TypeError:
        refuse(f"`{name}` with these arguments needs a fixed shape")
    return found
