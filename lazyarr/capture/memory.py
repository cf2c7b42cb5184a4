"""What NumPy's results share with their arguments, and their order in memory.

A graph has neither layouts nor byte orders. Where a write could tell its copy from NumPy's view,
the two become partners, so that capture gives up if one is read after the other is written.
"""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import byte_bounds

from lazyarr.api.arrays import views
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import scopes, signatures
from lazyarr.capture.context import Gaps, current, refuse

# NumPy's call the method of that name, which a scalar has too.
_BY_METHOD = ("moveaxis", "reshape", "squeeze", "transpose")
# They give the array itself if its dtype and order are already right.
_CONVERSIONS = ("array", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "astype")
_ORDER_POSITIONS = {
    **dict.fromkeys(("copy", "flatten", "ravel"), 1),
    **dict.fromkeys(("asanyarray", "asarray", "astype", "empty", "ones", "reshape", "zeros"), 2),
    **dict.fromkeys(("empty_like", "ones_like", "zeros_like"), 2),
    **dict.fromkeys(("full", "full_like"), 3),
    "eye": 4,
}


def with_numpys_memory(name: str, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> Any:
    """Return the result of NumPy's function or method `name`, given that of lazyarr's."""
    if type(result) is not Array:
        return result
    source, order = next(iter(args), None), _order(name, args, kwargs)
    if type(source) is Array:
        is_shared = result._cell is source._cell
        if name in _BY_METHOD and source._kind is Kind.SCALAR:
            return keeping_scalar(source, result)
        is_known = name == "reshape" and not signatures.hidden_gaps(source)
        if name in ("flatten", "ravel", "reshape") and order in ("A", "K") and not is_known:
            refuse("it reads an array's elements in their order in memory")
        if name in ("reshape", "ravel"):
            return _reshaped(source, result, name, order or "C")
        if name in _CONVERSIONS and is_shared:
            if name == "astype" and order == "A":  # either order will do, but no gaps
                order = "C" if signatures.gaps(source, "F") else "F"
            result = _unconverted(result, order)
            if (
                result._cell is not source._cell
                and name != "astype"
                and kwargs.get("copy") is False
            ):
                refuse("whether it can avoid a copy depends on an array's order in memory")
        if name in ("diag", "diagonal") and source.ndim > 1 and not is_shared:
            scopes.stand_for_view(result._cell, scopes.Viewed(source._cell))
        if result._cell is source._cell:
            return result
    if order == "F" and result.ndim > 1:
        current().uncertain_layouts.add(result._cell)
        if not result._view:
            current().fortran_ordered.add(result._cell)
    return result


def _order(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> str | None:
    if name == "asfortranarray":
        return "F"
    position = _ORDER_POSITIONS.get(name, len(args))
    order = args[position] if position < len(args) else kwargs.get("order")
    return order.upper() if type(order) is str else None


def view_copy(values: Array, source: Array) -> Array:
    """Return a copy of `values` that stands for what may be a view of `source`."""
    copy = wrap(values._node)
    scopes.stand_for_view(copy._cell, scopes.Viewed(source._cell))
    return copy


def keeping_scalar(owner: Any, result: Any) -> Any:
    """Where an array's method gives an array with no axes, a NumPy scalar's gives a scalar."""
    is_scalar = type(owner) is Array and owner._kind is Kind.SCALAR
    if is_scalar and type(result) is Array and result._kind is Kind.ARRAY and not result.ndim:
        return wrap(result._node, Kind.SCALAR)
    return result


def part(array: Array, name: str) -> Array:
    """Return `array.real` or `array.imag`."""
    value: Array = getattr(array, name)
    if array.dtype.kind == "c" and array._kind is Kind.ARRAY:
        shown = signatures.phantom(array, at_origin=True)
        value._cell.strides = shown.strides
        if array._cell in current().uncertain_layouts:
            current().uncertain_layouts.add(value._cell)
        elif hidden := signatures.hidden_gaps(array):
            current().gaps[value._cell] = hidden
        viewed = scopes.Viewed(array._cell, "" if views.is_broadcast(array._view) else name)
        if not views.split(array._view)[1]:
            viewed = viewed._replace(bounds=byte_bounds(shown))
        scopes.stand_for_view(value._cell, viewed)
    elif value is not array:
        value._kind = array._kind
    return value


def _reshaped(array: Array, result: Array, name: str, order: str) -> Array:
    """Where NumPy may give a view or a copy, give a copy that goes stale if a write could tell."""
    hidden = signatures.hidden_gaps(array)
    if name == "ravel" and not hidden:
        return result.copy() if signatures.gaps(array, order) else result
    if name == "reshape" and (hidden < Gaps.ANY or _only_splits_axes(array, result)):
        return result
    copy = view_copy(result, array)
    if name == "reshape":
        current().gaps[copy._cell] = Gaps.ANY
    if copy.ndim > 1 and not (order == "C" and signatures.is_c_ordered(array)):
        current().uncertain_layouts.add(copy._cell)
    return copy


def _only_splits_axes(array: Array, result: Array) -> bool:
    old, new = ({1, *itertools.accumulate(x.shape, operator.mul)} for x in (array, result))
    return old <= new


def _unconverted(array: Array, order: str | None) -> Array:
    """Return an array that lazyarr's conversion has left as it is, unless NumPy's may copy it."""
    capture, cell = current(), array._cell
    if order in ("C", "F") and signatures.hidden_gaps(array):
        is_right = order == "F" and cell in capture.fortran_ordered and not array._view
        return array if is_right else view_copy(array, array)
    if order in ("C", "F") and signatures.gaps(array, order):
        return array.copy()
    return array
