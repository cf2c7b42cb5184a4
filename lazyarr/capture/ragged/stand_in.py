"""The object that stands for a NumPy array of run-time shape in the user's code."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.api.arrays.cell import Cell
from lazyarr.api.arrays.dispatch import map_nested
from lazyarr.capture.context import CannotCapture, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.memory import ordering, sharing
from lazyarr.capture.ragged import (
    building,
    functions,
    layout,
    slices,
    statistics,
    subscripts,
    variants,
)
from lazyarr.capture.ragged.masks import Masked
from lazyarr.capture.ragged.slices import Slice
from lazyarr.capture.ragged.variants import Form
from lazyarr.ir.dtypes import DType
from lazyarr.ir.facts import can_fail
from lazyarr.ir.node import Node
from lazyarr.ir.trace import recording

Function = Callable[..., Any]
Otherwise = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]

_IN_C_ORDER = (operator.matmul, np.matmul, np.dot, np.inner, np.outer)


def _compute(function: Function, *values: Any) -> Any:
    given = map(unwrapped, values)
    return (
        statistics.matmul(*given)
        if function is operator.matmul
        else variants.apply(function, *given)
    )


def apply(function: Function, *values: Any) -> Any:
    """Apply an elementwise function, or `matmul`."""
    return _following(wrapped(_compute(function, *values)), function, values)


def _operators(function: Function) -> tuple[Function, Function, Function]:
    """Return the plain, reflected and in-place methods of an operator."""
    return (
        lambda *values: apply(function, *values),
        lambda self, other: apply(function, other, self),
        lambda *both: in_place(function, *both),
    )


def _method(function: Any) -> Function:
    return lambda self, *args, **kwargs: call(function, (self, *args), kwargs)


class Ragged:
    """A slice, a selection or a computed value. It has NumPy's operators and common methods."""

    __slots__ = ("_form", "_is_sole", "_order", "_selection", "_trace")

    def __init__(self, form: Form) -> None:
        self._form, self._trace = form, recording.trace
        self._is_sole = not isinstance(form, Slice)
        """Whether nothing else can show its memory."""
        self._order: str | None = "C"
        """Until it has a cell: the order of NumPy's array in memory, if that is known."""
        self._selection: tuple[Node, Masked] | None = None
        """The first value of its cell, and that value before it was compacted."""

    @property
    def form(self) -> Form:
        """The cheapest way to read its present value."""
        if self._selection and isinstance(self._form, Slice):
            first, selection = self._selection
            return selection if self._form.base._cell.node is first else self._form
        return self._form

    def store(self) -> Slice:
        """Give it a cell, if it has none, and return the view of that."""
        form = self._form
        if isinstance(form, Slice):
            return form
        if self._trace is not recording.trace:
            refuse("it changes a temporary array that was made outside this loop or branch")
        value = variants.as_delayed(form)
        self._form = view = slices.owning(variants.storage_of(value), value.extents)
        if any(map(can_fail, value.element.nodes)):  # it must raise even if nothing reads it
            scopes.innermost().fallible.append(view.base._node)
        if self._order != "C":
            ordering.laid_out(view.base, (1, 0) if self._order else None)
        if isinstance(form, Masked):
            self._selection = view.base._cell.node, form
        return view

    @property
    def dtype(self) -> DType:
        return self._form.dtype

    @property
    def ndim(self) -> int:
        return len(self._form.extents)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    shape, size = property(_method(np.shape)), property(_method(np.size))
    T, real, imag = (property(_method(function)) for function in (np.transpose, np.real, np.imag))

    def __getitem__(self, key: Any) -> Any:
        return get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        set_item(self, key, value)

    def fill(self, value: Any) -> None:
        if np.ndim(value):
            raise ValueError("setting an array element with a sequence.")
        self[...] = value

    def copy(self) -> Any:
        return wrapped(building.array(self.form))

    def conj(self) -> Any:
        return call(np.conj, (self,), {}) if self.dtype.kind == "c" else self

    def flatten(self) -> Any:
        form = variants.ordinary(self.form)
        return form.flatten() if isinstance(form, Array) else wrapped(building.flatten(form))

    def reshape(self, *shape: Any) -> Any:
        return call(np.reshape, (self, shape[0] if len(shape) == 1 else shape), {})

    def transpose(self, *axes: Any) -> Any:
        return call(np.transpose, (self, axes[0] if len(axes) == 1 else axes or None), {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        if isinstance(view := variants.ordinary(self._form), Array):
            return getattr(view, name)
        refuse(f"`{name}` needs a fixed shape, and this one is known only at run time")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return call(function, args, kwargs)

    def _needs_values(self, *_: Any, **__: Any) -> NoReturn:
        refuse("it needs the values of an array whose shape is known only at run time")

    __array__ = __bool__ = __complex__ = __contains__ = __float__ = __format__ = _needs_values
    __index__ = __int__ = __iter__ = __len__ = __str__ = _needs_values
    __hash__ = None  # type: ignore[assignment]

    __add__, __radd__, __iadd__ = _operators(operator.add)
    __sub__, __rsub__, __isub__ = _operators(operator.sub)
    __mul__, __rmul__, __imul__ = _operators(operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _operators(operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__, __imod__ = _operators(operator.mod)
    __pow__, __rpow__, __ipow__ = _operators(operator.pow)
    __and__, __rand__, __iand__ = _operators(operator.and_)
    __or__, __ror__, __ior__ = _operators(operator.or_)
    __xor__, __rxor__, __ixor__ = _operators(operator.xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _operators(operator.rshift)
    __matmul__, __rmatmul__, __imatmul__ = _operators(operator.matmul)
    __lt__, __gt__ = _operators(operator.lt)[:2]
    __le__, __ge__ = _operators(operator.le)[:2]
    __eq__, __ne__ = _operators(operator.eq)[0], _operators(operator.ne)[0]
    __neg__, __pos__ = _operators(operator.neg)[0], _operators(operator.pos)[0]
    __abs__, __invert__ = _operators(abs)[0], _operators(operator.invert)[0]

    all, any, argmax, argmin = map(_method, (np.all, np.any, np.argmax, np.argmin))
    astype, clip = map(_method, (np.astype, np.clip))
    cumprod, cumsum, dot, max = map(_method, (np.cumprod, np.cumsum, np.dot, np.max))
    mean, min, nonzero, prod = map(_method, (np.mean, np.min, np.nonzero, np.prod))
    ravel, round, std, sum, var = map(_method, (np.ravel, np.round, np.std, np.sum, np.var))


def unwrapped(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(unwrapped, value))
    return value.form if isinstance(value, Ragged) else value


def wrapped(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(wrapped, value))
    return Ragged(value) if isinstance(value, Form) else value


def order_of(x: Any) -> str | None:
    """Return "C", "F" for a matrix in Fortran order, "" if there is no order, or else None."""
    if not isinstance(x, Array | Ragged) or x.ndim < 2:
        return ""
    if isinstance(x, Array):
        if not ordering.has_order(x.shape):
            return ""
        return "C" if ordering.is_c_ordered(x) else "F" if ordering.of(x).axes == (1, 0) else None
    if not isinstance(x._form, Slice):
        return x._order
    axes = [stride.axis for stride in x._form.placement.strides if stride]
    if len(axes) < 2:
        return ""
    if (order := order_of(x._form.base)) is None:
        return None
    if axes == sorted(axes, reverse=order == "F"):
        return "C"
    return "F" if x.ndim == 2 else None


def ordered(result: Any, order: str | None) -> Any:
    if order != "C" and isinstance(result, Ragged):
        result._order = order if result.ndim == 2 else None
        if isinstance(result._form, Slice):
            ordering.laid_out(result._form.base, (1, 0) if result._order else None)
    elif order != "C" and type(result) is Array and not result._view:
        return ordering.laid_out(result, (1, 0) if order and result.ndim == 2 else None)
    return result


def _following(result: Any, function: Any, inputs: Sequence[Any]) -> Any:
    """Through run-time shapes, only C order and the Fortran order of matrices are followed."""
    if getattr(result, "ndim", 0) < 2 or function in _IN_C_ORDER or function in functions.VIEWS:
        return result
    if function is np.argwhere:
        return ordered(result, "F")
    orders = {order_of(y) for x in inputs for y in (x if type(x) in (tuple, list) else [x])} - {""}
    is_elementwise = isinstance(function, np.ufunc | type(abs))
    if orders <= {"C"} or (is_elementwise and "C" in orders and result.ndim == 2):
        return result
    return ordered(result, "F" if is_elementwise and orders == {"F"} else None)


def cell_of(x: Array | Ragged) -> Cell:
    return x.store().base._cell if isinstance(x, Ragged) else x._cell


def viewing(copy: Any, source: Array | Ragged) -> Any:
    """Return `copy`, which now stands for what may be a view of `source`."""
    if isinstance(source, Array) or isinstance(source._form, Slice):  # a name gives it a cell
        sharing.stand_for_view(cell_of(copy), sharing.Viewed(cell_of(source)))
    return copy


def _key(key: Any) -> subscripts.Key:
    return unwrapped(key if type(key) is tuple else (key,))  # type: ignore[no-any-return]


def get_item(x: Array | Ragged, key: Any) -> Any:
    """Return `x[key]`."""
    item = subscripts.get_item(x._form if isinstance(x, Ragged) else x, _key(key))
    if isinstance(x, Ragged) and isinstance(item, Slice):
        x._is_sole = False
    if getattr(result := wrapped(item), "ndim", 0) < 2 or isinstance(item, Slice):
        return result
    # NumPy puts the axes that arrays index first in memory.
    items = key if type(key) is tuple else (key,)
    is_picked = [type(i) is list or getattr(i, "ndim", 0) > 0 for i in items]
    is_plain = all(order_of(i) in ("", "C") and i is not None and i is not ... for i in items)
    if is_plain and x.ndim == result.ndim == 2 and sum(is_picked) == 1:
        return ordered(result, "C" if is_picked[0] else "F")
    is_leading = is_picked == sorted(is_picked, reverse=True)
    is_c = is_leading and all(order_of(i) in ("", "C") for i in (x, *items))
    return ordered(result, "C" if is_c else None)


def set_item(x: Array | Ragged, key: Any, value: Any) -> None:
    """Do `x[key] = value`."""
    subscripts.set_item(x.store() if isinstance(x, Ragged) else x, _key(key), unwrapped(value))


def in_place(function: Function, x: Any, value: Any) -> Any:
    """Do `x += value`, or the like for another `function` of `operator`, and return `x`."""
    computed = _compute(function, x, value)
    is_array = isinstance(x, Ragged) or (isinstance(x, Array) and x._kind is Kind.ARRAY)
    return _write_result(x, computed) if is_array else wrapped(computed)


def _write_result(x: Array | Ragged, computed: Any) -> Array | Ragged:
    if not np.can_cast(computed.dtype, x.dtype, "same_kind"):
        raise TypeError(
            f"cannot cast the result from {computed.dtype} to {x.dtype} in place, "
            "with casting rule 'same_kind'"
        )
    if len(variants.extents_of(computed)) > x.ndim:
        raise ValueError("non-broadcastable output operand doesn't match the broadcast shape")
    if (
        isinstance(x, Ragged)
        and isinstance(x._form, Masked)
        and isinstance(computed, Masked)
        and computed.values.shape == x._form.values.shape
        and x._trace is recording.trace
    ):
        x._form = building.astype(computed, x.dtype)  # the middle of `y[mask] += 1`
        return x
    set_item(x, ..., computed)
    return x


def _natively(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


def call(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], otherwise: Otherwise = _natively
) -> Any:
    """Call a function of NumPy's, or `len` or `abs`. `otherwise` does so for ordinary arrays."""
    if isinstance(function, np.ufunc) and len(args) == function.nin + 1 and "out" not in kwargs:
        args, kwargs = args[:-1], kwargs | {"out": args[-1]}
    if (out := kwargs.get("out")) is not None and isinstance(function, np.ufunc):
        rest = {name: value for name, value in kwargs.items() if name != "out"}
        compute = functools.partial(call, otherwise=otherwise) if holds_ragged(args) else otherwise
        computed = variants.operand(unwrapped(compute(function, args, rest)))
        return _write_result(out[0] if isinstance(out, tuple) else out, computed)
    values = [x._form for x in _among((args, kwargs))]
    is_fixed = bool(values) and all(layout.fixed_shape(x.extents) is not None for x in values)
    if not is_fixed:
        return _by_loops(function, args, kwargs)
    if (
        function in functions.VIEWS
        or function in functions.SIZES
        or any(map(variants.is_looped, values))
    ):
        with contextlib.suppress(CannotCapture):
            return _by_loops(function, args, kwargs)
    args, kwargs = map_nested(lambda x: variants.ordinary(x.store()), Ragged, (args, kwargs))
    return (
        call(function, args, kwargs)
        if takes(function, args, kwargs)
        else otherwise(function, args, kwargs)
    )


def _by_loops(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given, named = unwrapped(tuple(args)), {name: unwrapped(x) for name, x in kwargs.items()}
    is_written = function in functions.VIEWS or getattr(function, "__name__", "") == "at"
    if is_written and args and isinstance(args[0], Ragged):
        given, args[0]._is_sole = (args[0].store(), *given[1:]), False
    answer = functions.implementation(function, given, named)(*given, **named)
    if given and answer is given[0]:
        return args[0]
    result = _following(wrapped(answer), function, args)
    is_copy = function is np.reshape and cell_of(result) is not cell_of(args[0])
    is_copy |= function is np.ravel and isinstance(args[0], Ragged)
    return viewing(result, args[0]) if is_copy else result


def _among(values: Any) -> list[Ragged]:
    found: list[Ragged] = []
    map_nested(found.append, Ragged, values)
    return found


def holds_ragged(value: Any) -> bool:
    return bool(_among(value))


def is_traced(value: Any) -> bool:
    """Return whether `value` is an array whose elements depend on the call."""
    return isinstance(value, Array) and value._node.trace is not None


def takes(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Return whether this call of one of NumPy's functions takes or makes a run-time shape."""
    if holds_ragged((args, kwargs)):
        return True
    if not args or not isinstance(function, Hashable):
        return False
    if function in functions.SIZED_BY_VALUES:
        return len(args) == 1 and not kwargs and is_traced(args[0])
    if function not in functions.SIZED_BY_NUMBERS:
        return False
    sizes = args[:3] if function is np.arange else args[0]
    return any(map(is_traced, sizes if type(sizes) in (tuple, list) else [sizes]))


def indexes(x: Any, key: Any, value: Any = None) -> bool:
    """Return whether `x[key]`, or assigning `value` to it, involves a run-time shape."""
    items = key if type(key) is tuple else (key,)
    if holds_ragged((x, items, value)):
        return isinstance(x, Array | Ragged)
    return isinstance(x, Array) and any(
        any(map(is_traced, (item.start, item.stop, item.step)))
        if isinstance(item, slice)
        else is_traced(item) and item.dtype == bool and item.ndim > 0
        for item in items
    )
