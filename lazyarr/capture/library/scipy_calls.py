"""The implementations of SciPy's rows."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lazyarr.api.arrays import dispatch, operands
from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import CannotCapture, Feature, current, refuse
from lazyarr.capture.library import numpy_calls
from lazyarr.capture.library.row_format import LibraryCall
from lazyarr.capture.values import numbers
from lazyarr.capture.values.constness import is_python_number
from lazyarr.ir.trace import NeedsValue


def special_ufunc(call: LibraryCall) -> Any:
    """SciPy's loops choose the dtype."""
    function, inputs = call.function, call.args[: call.function.nin]
    arrays = [operands.as_array(x) for x in inputs]
    if "dtype" not in call.kwargs and any(x.dtype.kind in "biu" for x in arrays):
        kinds = [
            type(y.dtype.type().item()) if is_python_number(x) and y.dtype != bool else y.dtype
            for x, y in zip(inputs, arrays)
        ]
        dtypes = function.resolve_dtypes((*kinds, *[None] * function.nout))
        inputs = [x.astype(dtype) for x, dtype in zip(arrays, dtypes)]
    return numpy_calls.ufunc(call._replace(args=[*inputs, *call.args[function.nin :]]))


def special(call: LibraryCall) -> Any:
    return getattr(dispatch.namespace().special, call.name)(*call.args, **call.kwargs)


def polygamma(call: LibraryCall) -> Any:
    x = operands.as_array(call.named["x"])
    wide = x.astype(np.result_type(x.dtype, float))
    return dispatch.namespace().special.polygamma(call.named["n"], wide)


def zscore(call: LibraryCall) -> Any:
    """SciPy warns of values that are nearly all the same."""
    a, axis = operands.as_array(call.named["a"]), call.named.get("axis", 0)
    mean = a.mean(axis, keepdims=True)
    spread = a.std(axis, ddof=call.named.get("ddof", 0), keepdims=True)
    numbers.check(spread > 1000 * float(np.finfo(spread.dtype).eps) * abs(mean))
    return (a - mean) / spread


def fft(call: LibraryCall) -> Any:
    keywords = {name: x for name, x in call.kwargs.items() if name != "workers"}
    return getattr(dispatch.namespace().fft, call.name)(*call.args, **keywords)


def by_source(call: LibraryCall) -> Any:
    """Run a library's own Python, which is written for the array API, on the traced arrays."""
    current().features.add(Feature.LAZYARR)
    args, kwargs = dispatch.map_nested(_real_integer, Array, (tuple(call.args), call.kwargs))
    try:
        return call.function(*args, **kwargs)
    except NeedsValue:
        raise CannotCapture(f"`{call.name}` needs NumPy's arrays", is_certain=True) from None


def _real_integer(x: Array) -> Any:
    """A library may ask `isinstance(axis, int)`."""
    is_integer = is_python_number(x) and x.dtype.kind in "bi"
    return x.item() if is_integer and x._trace is current().trace else x


def _checked(call: LibraryCall) -> dict[str, Any]:
    """Return the arguments that lazyarr's function takes, having made SciPy's checks."""
    named = {name: x for name, x in call.named.items() if not name.startswith("overwrite")}
    if any(call.named[name] for name in call.named.keys() - named.keys()):
        refuse(f"it lets `{call.name}` overwrite its arguments")
    if named.pop("check_finite", True):
        for name in named.keys() & {"a", "b", "c_and_lower"}:
            x = operands.as_array(named[name][0] if name == "c_and_lower" else named[name])
            if x.dtype.kind in "fc":
                numbers.check(np.isfinite(x))
    return named


def linalg(call: LibraryCall) -> Any:
    named = _checked(call)
    arrays = [named.pop(name) for name in ("a", "c_and_lower", "b") if name in named]
    return getattr(dispatch.namespace().linalg, call.name)(*arrays, **named)


def matrix_exponential(call: LibraryCall) -> Any:
    return dispatch.namespace().linalg.expm(call.named["A"])


def cholesky(call: LibraryCall) -> Any:
    named = _checked(call)
    return dispatch.namespace().linalg.cholesky(named["a"], upper=not named.get("lower"))


def cho_factor(call: LibraryCall) -> Any:
    """Some versions of SciPy leave the input in the other triangle."""
    factor, lower = linalg(call)
    if not call.function(np.eye(2) + 1)[0][1, 0]:
        return factor, lower
    triangle = np.tri(factor.shape[-1], dtype=bool)
    return np.where(triangle if lower else triangle.T, factor, call.named["a"]), lower


def determinant(call: LibraryCall) -> Any:
    """SciPy's is in double precision, lest it overflow."""
    a = operands.as_array(_checked(call)["a"])
    return np.linalg.det(a.astype(np.result_type(a.dtype, float)))


def inverse(call: LibraryCall) -> Any:
    a = operands.as_array(_checked(call)["a"])
    if a.dtype.kind not in "fc":  # SciPy inverts its converted copy in place, which can crash it
        refuse("it gives SciPy's `inv` no floats")
    found = np.linalg.inv(a)
    _check_condition(a, found, 2)
    return found


def solve(call: LibraryCall) -> Any:
    """One more right-hand side, of arbitrary numbers, estimates the norm of the inverse."""
    a, b = map(operands.as_array, operator.itemgetter("a", "b")(_checked(call)))
    if current().is_transformed or not b.size or a.ndim < 2 or not b.ndim:
        return np.linalg.solve(a, b)
    columns = b[:, None] if b.ndim == 1 else b
    probe = np.sin(np.arange(1.0, a.shape[-1] + 1) ** 2)[:, None]
    dtype = b.dtype if b.dtype.kind in "fc" else np.dtype(float)
    probe = np.broadcast_to((probe / abs(probe).sum()).astype(dtype), (*columns.shape[:-1], 1))
    found = np.linalg.solve(a, np.concatenate([columns, probe], -1))
    _check_condition(a, found[..., -1:], 100 * a.shape[-1])
    return found[..., 0] if b.ndim == 1 else found[..., :-1]


def _check_condition(a: Array, inverted: Any, margin: int) -> None:
    """Leave to Python a matrix that SciPy may warn is ill-conditioned."""
    if a.size and not current().is_transformed:
        first, second = (abs(x).sum(-2).max(-1) for x in (a, inverted))
        numbers.check(first * second < 1 / (margin * float(np.finfo(inverted.dtype).eps)))
