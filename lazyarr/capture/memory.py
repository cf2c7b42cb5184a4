"""What NumPy's results share with their arguments, and their order in memory.

A graph has neither layouts nor byte orders. Where a write could tell its copy from NumPy's view,
the two become partners, so that capture gives up if one is read after the other is written.
"""

from collections.abc import Sequence
from typing import Any

from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import scopes, signatures
from lazyarr.capture.context import current, refuse

# NumPy's call the method of that name, which a scalar has too.
_BY_METHOD = ("moveaxis", "reshape", "squeeze", "transpose")
# They give the array itself if its dtype and order are already right.
_CONVERSIONS = ("array", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "astype")


def with_numpys_memory(name: str, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> Any:
    """Return the result of NumPy's function or method `name`, given that of lazyarr's."""
    if type(result) is not Array:
        return result
    source, given = next(iter(args), None), [*args, *kwargs.values()]
    orders = [x.upper() for x in given if type(x) is str and x in ("C", "F", "c", "f")]
    order = "F" if name == "asfortranarray" else next(iter(orders), None)
    if type(source) is Array:
        if name in _BY_METHOD and source._kind is Kind.SCALAR:
            return keeping_scalar(source, result)
        if name in ("reshape", "ravel"):
            return _reshaped(source, result, name, order or "C")
        if name in _CONVERSIONS and result is source:
            return _unconverted(source, order, has_options=len(given) > 1)
        if name in ("diag", "diagonal") and source.ndim > 1 and result._cell is not source._cell:
            scopes.pair(result._cell, source._cell)
    if order == "F" and result.ndim > 1:
        current().uncertain_layouts.add(result._cell)
        if not result._view:
            current().fortran_ordered.add(result._cell)
    return result


def keeping_scalar(owner: Any, result: Any) -> Any:
    """Where an array's method gives an array with no axes, a NumPy scalar's gives a scalar."""
    is_scalar = type(owner) is Array and owner._kind is Kind.SCALAR
    if is_scalar and type(result) is Array and result._kind is Kind.ARRAY and not result.ndim:
        return wrap(result._node, Kind.SCALAR)
    return result


def part(array: Array, name: str) -> Array:
    """Return `array.real` or `array.imag`."""
    value: Array = getattr(array, name)
    if value is not array and array._kind is Kind.ARRAY:  # NumPy's would see later writes
        current().partners.setdefault(array._cell, set()).add(value._cell)
    elif value is not array:
        value._kind = array._kind
    return value


def _is_contiguous(array: Array, order: str) -> bool:
    flags = signatures.phantom(array).flags
    return flags.c_contiguous if order == "C" else flags.f_contiguous


def _reshaped(array: Array, result: Array, name: str, order: str) -> Array:
    """Where NumPy may give a view or a copy, give a copy that goes stale if a write could tell."""
    if name == "ravel" and array._cell not in current().uncertain_layouts:
        return result if _is_contiguous(array, order) else result.copy()
    if array._cell not in current().uncertain_layouts or result.shape == array.shape:
        return result
    copy = wrap(result._node)
    scopes.pair(copy._cell, array._cell)
    current().uncertain_layouts.add(copy._cell)
    return copy


def _unconverted(array: Array, order: str | None, *, has_options: bool) -> Array:
    """Return an array that lazyarr's conversion has left as it is, unless NumPy's may copy it."""
    capture, cell = current(), array._cell
    if order and (cell in capture.uncertain_layouts or not _is_contiguous(array, order)):
        refuse("whether it copies an array depends on its order in memory")
    if has_options and cell in capture.arrays and capture.arrays[cell].is_swapped:
        capture.read_only[cell] = "it writes to an array whose byte order NumPy may have changed"
    return array
