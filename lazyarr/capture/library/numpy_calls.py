"""The implementations of NumPy's rows for which lazyarr's function of that name is not enough."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lazyarr.api.arrays import dispatch, operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import context
from lazyarr.capture.context import python_number, refuse
from lazyarr.capture.library.row_format import LibraryCall
from lazyarr.capture.memory import ordering
from lazyarr.capture.values import numbers
from lazyarr.capture.values.callables import Partial
from lazyarr.capture.values.constness import is_python_number
from lazyarr.ir.dtypes import as_dtype
from lazyarr.ir.trace import quietly
from lazyarr.ops.elementwise import cast
from lazyarr.ops.sources import EMPTY

_MAX_LISTED = 64
# These ufuncs take any Python integer beside an array, where the others raise.
_OPERATORS = {"divide": operator.truediv} | dict.fromkeys(
    ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"), operator.eq
)


def ufunc(call: LibraryCall) -> Any:
    function, args = call.function, call.args
    inputs, outs = list(args[: function.nin]), tuple(args[function.nin :])
    if (out := call.kwargs.get("out")) is not None:
        outs = out if type(out) is tuple else (out,)
    kwargs = {key: value for key, value in call.kwargs.items() if key != "out"}
    if function in (np.floor_divide, np.divmod):
        numbers.check_floor_division(*inputs)
    arrays = [x for x in inputs if isinstance(x, Array) and not is_python_number(x)]
    if len(inputs) == 2 and len(arrays) == 1:
        like = _OPERATORS.get(function.__name__, operator.add)
        inputs = [numbers.beside(x, arrays[0].dtype, like) for x in inputs]
    kwargs |= {"out": outs} if outs else {}
    return dispatch.array_ufunc(function, "__call__", inputs, kwargs)


def ufunc_method(call: LibraryCall) -> Any:
    owner, kwargs = call.function.__self__, dict(call.kwargs)
    if owner is np.floor_divide:
        numbers.check_floor_division(call.args)
    if kwargs.get("out") is not None and type(kwargs["out"]) is not tuple:
        kwargs["out"] = (kwargs["out"],)
    return dispatch.array_ufunc(owner, call.function.__name__, call.args, kwargs)


def scalar_type(call: LibraryCall) -> Any:
    """As in `np.float32(x)`."""
    if len(call.named) != 1:
        refuse(f"it calls `np.{call.name}` on several traced values")
    given, dtype = call.args[0], as_dtype(call.function)
    value = operands.as_array(given)
    if value is given and value.ndim and value.dtype == dtype:
        return value
    return wrap(cast(value._node, dtype), Kind.ARRAY if value.ndim else Kind.SCALAR)


def _order(call: LibraryCall) -> str | None:
    order = call.named.get("order")
    return order.upper() if type(order) is str else None


def converted(call: LibraryCall) -> Any:
    """`asarray` and its kin give the array itself if its dtype and order are already right."""
    source, order = call.args[0], _order(call)
    if call.name in ("ascontiguousarray", "asfortranarray"):
        order = "C" if call.name == "ascontiguousarray" else "F"
        result = dispatch.namespace().array(source, call.named.get("dtype"), copy=None, ndmin=1)
    else:
        result = call.ours()
    if type(source) is not Array or result._cell is not source._cell:
        return result
    if call.name == "astype" and order == "A":  # either order will do, but no gaps
        order = "C" if ordering.gaps(source, "F") else "F"
    result = ordering.unconverted(result, order)
    is_copy = result._cell is not source._cell
    if is_copy and call.name != "astype" and call.named.get("copy") is False:
        refuse("whether it can avoid a copy depends on an array's order in memory")
    return result


def reshaped(call: LibraryCall) -> Any:
    source, order = operands.as_array(call.args[0]), _order(call) or "C"
    if order in ("A", "K"):
        if call.name != "reshape" or ordering.hidden_gaps(source):
            refuse("it reads an array's elements in their order in memory")
        order = "F" if ordering.gaps(source) and not ordering.gaps(source, "F") else "C"
    result = call.ours(source, *call.args[1:], **call.kwargs)
    if call.name == "flatten":
        return result
    if source._kind is Kind.SCALAR and call.name == "reshape":
        return ordering.keeping_scalar(source, result)
    if call.named.get("copy") is False and ordering.hidden_gaps(source):
        refuse("whether it can avoid a copy depends on an array's order in memory")
    return ordering.reshaped(source, result, order, needs_dense=call.name == "ravel")


def split(call: LibraryCall) -> Any:
    operator.index(call.named.get("axis", 0))  # ours takes None
    return call.ours()


def complex_part(call: LibraryCall) -> Any:
    return ordering.part(call.args[0], call.name) if type(call.args[0]) is Array else call.ours()


def empty(call: LibraryCall) -> Array:
    zeros = call.ours()
    return wrap(EMPTY(shape=zeros.shape, dtype=as_dtype(zeros.dtype)))


def argsort(call: LibraryCall) -> Any:
    """Among equal values, NumPy's default order is not the stable one."""
    is_default = call.named.get("kind") is None and "stable" not in call.named
    more = {"stable": False} if is_default and len(call.args) < 3 else {}
    return as_function(call._replace(kwargs=call.kwargs | more))


def as_function(call: LibraryCall) -> Any:
    """Do a method by NumPy's function of its name."""
    return call._replace(function=getattr(np, call.name)).ours()


def partition_in_place(call: LibraryCall) -> None:
    call.args[0][...] = as_function(call)


def bincount(call: LibraryCall) -> Any:
    """A larger value makes ours raise, and the call then runs plain."""
    x, minlength = call.args[0], call.named.get("minlength", 0)
    if isinstance(x, Array) and x._trace is not None:
        if not minlength:
            refuse("the length of `bincount` depends on values: give it `minlength`")
        context.require(((x >= 0) & (x < minlength))._node)
    return call.ours()


def spread(call: LibraryCall) -> Any:
    result = as_function(call)
    lost = call.named.get("ddof", call.named.get("correction", 0))
    if lost and np.size(call.args[0]) <= lost * result.size:
        refuse("it has no degrees of freedom left")
    return result


def frequencies(call: LibraryCall) -> Any:
    if is_python_number(spacing := call.named.get("d")):  # NumPy then divides as Python does
        numbers.check(spacing != 0, ZeroDivisionError)
    return getattr(dispatch.namespace().fft, call.name)(*call.args, **call.kwargs)


def covariance(call: LibraryCall) -> Any:
    """NumPy checks the values of the weights."""
    for name in ("fweights", "aweights"):
        if call.named.get(name) is not None:
            weights = operands.as_array(call.named[name])
            numbers.check((weights >= 0) & ((weights % 1 == 0) | (name == "aweights")))
            if weights.ndim != 1:
                refuse(f"`{name}` of `cov` is not a vector")
    return call.ours()


def choose(call: LibraryCall) -> Any:
    if len(call.named["choices"]) > 32:
        refuse("NumPy limits the number of choices")
    return call.ours()


def finite(call: LibraryCall) -> Any:
    """NumPy has its own warnings for a result that is not finite, so Python makes that call."""
    with quietly():
        result = call.ours()
    if (first := result[0] if isinstance(result, tuple) else result).dtype.kind in "fc":
        numbers.check(np.isfinite(first))
    return result


def arange(call: LibraryCall) -> Any:
    if len(call.args) > 1 and any(getattr(x, "itemsize", 8) < 4 for x in call.args[:2]):
        refuse("NumPy's `arange` may overflow between narrow integers")
    return call.ours()


def cross(call: LibraryCall) -> Any:
    axes = (call.named.get("axis", call.named.get(name, -1)) for name in ("axisa", "axisb"))
    if any(np.shape(call.named[x])[-1 if n is None else n] != 3 for x, n in zip("ab", axes)):
        refuse("NumPy has deprecated `cross` of vectors in a plane")
    return call.ours()


def put_along_axis(call: LibraryCall) -> Any:
    if call.named["axis"] is None and np.ndim(call.named["indices"]) != 1:
        refuse("`put_along_axis` without an axis needs a vector of indices")
    return call.ours()


def of_arrays(call: LibraryCall) -> Any:
    """NumPy makes a Python number among the first two arguments an array of its default dtype."""
    strong = [wrap(operands.as_node(x)) if is_python_number(x) else x for x in call.args[:2]]
    return call.ours(*strong, *call.args[2:], **call.kwargs)


def pseudo_inverse(call: LibraryCall) -> Any:
    """NumPy's default cutoff is not the standard's."""
    if "rtol" in call.named or call.named.get("rcond") is not None:
        return call.ours()
    return call.ours(call.args[0], 1e-15, call.named.get("hermitian", False))


def least_squares(call: LibraryCall) -> Any:
    """NumPy solves in double precision, whose epsilon sets the default cutoff."""
    a, b = (operands.as_array(call.named[name]) for name in "ab")
    dtype = np.result_type(*(x.dtype if x.dtype.kind in "fc" else float for x in (a, b)))
    wide = np.result_type(dtype, float)
    x, residuals, rank, values = call.ours(a.astype(wide), b.astype(wide), call.named.get("rcond"))
    if residuals.size:  # at a lower rank, NumPy gives no residuals
        numbers.check(rank == len(x))
    real = np.finfo(dtype).dtype
    return x.astype(dtype), residuals.astype(real), rank.astype(np.int32), values.astype(real)


def singular_values(call: LibraryCall) -> Any:
    """With `hermitian`, NumPy takes eigenvectors, whose signs are not those of an SVD's."""
    if not call.named.get("hermitian") or not call.named.get("compute_uv", True):
        return call.ours()
    values, vectors = np.linalg.eigh(operands.as_array(call.args[0]))
    turn = np.argsort(abs(values), stable=True)[..., ::-1]
    values = np.take_along_axis(values, turn, -1)
    vectors = np.take_along_axis(vectors, turn[..., None, :], -1)
    return vectors, abs(values), (vectors * np.copysign(1, values)[..., None, :]).mT.conj()


def skipping_nans(call: LibraryCall) -> Any:
    """NumPy warns of a slice that holds only NaN, so Python makes a call that gives one."""
    result = spread(call) if call.name in ("nanstd", "nanvar") else call.ours()
    if result.dtype.kind in "fc":
        numbers.check(~np.isnan(result))
    return result


def calling_back(call: LibraryCall) -> Any:
    """The function that it is given is captured like any other, whoever wrote it."""
    return call.ours(Partial(call.args[0], ()), *call.args[1:], **call.kwargs)


def item(call: LibraryCall) -> Any:
    array, *index = call.args
    if not index and array.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return _listed(array.ravel()[index[0] if index else 0] if len(index) < 2 else array[*index])


def to_list(call: LibraryCall) -> Any:
    return _listed(call.args[0]) if call.args[0].size <= _MAX_LISTED else call.ours()


def _listed(array: Array) -> Any:
    if array.ndim:
        return [_listed(row) for row in array]
    if array.dtype.kind in "iu":
        return numbers.to_int(array)
    return python_number(cast(array._node, np.dtype(type(array.dtype.type().item()))))
