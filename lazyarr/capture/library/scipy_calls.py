"""The implementations of SciPy's rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays import dispatch, operands
from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import CannotCapture, Feature, current, refuse
from lazyarr.capture.library import numpy_calls
from lazyarr.capture.library.row_format import LibraryCall
from lazyarr.capture.values import numbers
from lazyarr.capture.values.constness import is_python_number
from lazyarr.ir.trace import NeedsValue, quietly

# Elsewhere, SciPy's signs of infinity and its cancellations are its own.
_DOMAINS: dict[str, Callable[[Any, Any], Any]] = {
    "beta": lambda a, b: (a > 0) & (b > 0) & (a + b < 1e15),
    "binom": lambda n, k: (k >= 0) & (n + k < 1e15) & ((n >= k) | (n >= 0) & (n % 1 + k % 1 == 0)),
    "boxcox": lambda x, power: (x != 0) | (power == 0) | (abs(power) > 1e-19),
    "boxcox1p": lambda x, power: (x != -1) | (power == 0) | (abs(power) > 1e-19),
    "poch": lambda z, m: (z > 1e-15) & (z + m > 0) & (z + abs(m) < 1e3),
    "pseudo_huber": lambda delta, r: (abs(r) < 1e100 * abs(delta)) & (abs(delta) < 1e50),
}


def special_ufunc(call: LibraryCall) -> Any:
    """SciPy's loops choose the dtype."""
    function, inputs = call.function, call.args[: call.function.nin]
    arrays = [operands.as_array(x) for x in inputs]
    if call.name in _DOMAINS and not current().is_transformed:
        with quietly():
            numbers.check(_DOMAINS[call.name](*(x.real.astype(float) for x in arrays)))
    if "dtype" not in call.kwargs and any(x.dtype.kind in "biu" for x in arrays):
        kinds = [
            type(y.dtype.type().item()) if is_python_number(x) and y.dtype != bool else y.dtype
            for x, y in zip(inputs, arrays)
        ]
        dtypes = function.resolve_dtypes((*kinds, *[None] * function.nout))
        inputs = [x.astype(dtype) for x, dtype in zip(arrays, dtypes)]
    return numpy_calls.ufunc(call._replace(args=[*inputs, *call.args[function.nin :]]))


def special(call: LibraryCall) -> Any:
    if not np.size(call.args[0]):
        refuse(f"it gives `{call.name}` no values")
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


def counting(call: LibraryCall) -> Any:
    """`factorial`, `comb` and `perm`, which are zero where there is nothing to count."""
    given = [operands.as_array(x).astype(float) for x in call.args]
    ours, (n, k) = dispatch.namespace().special, (given[0], given[-1])
    if (
        call.kwargs.get("exact")
        or call.kwargs.get("repetition")
        or len(given) != 1 + (call.name != "factorial")
    ):
        refuse(f"`{call.name}` is not compiled with these arguments")
    if call.name == "factorial":
        return np.where(n < 0, 0.0, ours.gamma(n + 1))[()]
    ways = ours.binom(n, k) if call.name == "comb" else ours.poch(n - k + 1, k)
    return np.where((k <= n) & (k >= 0), ways, 0.0)[()]
