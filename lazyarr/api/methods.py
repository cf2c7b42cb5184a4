"""The methods that NumPy's arrays have beyond the standard. Most call the function of that name."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from lazyarr.api.arrays import evaluation, indexing, moving, operands, thin, views
from lazyarr.api.arrays.array import Array, Kind, attribute, method, view_of
from lazyarr.api.arrays.cell import Link
from lazyarr.api.arrays.dispatch import namespace
from lazyarr.api.arrays.result_order import following
from lazyarr.ir.dtypes import NDArray, as_dtype

_LIKE_FUNCTIONS = (
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "clip"),
    *("cumprod", "cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero"),
    *("prod", "put", "ravel", "repeat", "round", "searchsorted", "squeeze", "std", "sum"),
    *("swapaxes", "take", "trace", "var"),
)


def _like_function(name: str) -> None:
    def call(self: Array, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(namespace(), name)(self, *args, **kwargs)

    call.__doc__ = f"Call `lazyarr.{name}` on this array."
    method(call, name)


for _name in _LIKE_FUNCTIONS:
    _like_function(_name)


def _one_or_many(values: tuple[Any, ...]) -> Any:
    """Return `(2, 3)` for the arguments of both `f(2, 3)` and `f((2, 3))`."""
    return values[0] if len(values) == 1 else values


class Flat:
    """The elements of an array in C order, to iterate over, read and write."""

    def __init__(self, array: Array) -> None:
        self.base = array

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Array]:
        return (self.base[index] for index in np.ndindex(self.base.shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.base.flatten(), dtype=dtype)

    def __getitem__(self, key: Any) -> Array:
        picked = self.base.reshape(-1)[key]
        return picked.copy() if picked.ndim else picked

    def __setitem__(self, key: Any, value: Any) -> None:
        base = indexing.writable(self.base)
        elements = base.reshape(-1)
        if np.ndim(value):
            value = namespace().resize(value, elements[key].shape)
        elements[key] = value
        if elements._cell is not base._cell:
            base[...] = elements.reshape(base.shape)


def _flat(self: Array) -> Flat:
    """The elements in C order, to iterate over, read and write."""
    return Flat(self)


def _real(self: Array) -> Any:
    """The real part. Assign to it to change that of the array."""
    return namespace().real(self) if self.dtype.kind == "c" else self


def _imag(self: Array) -> Any:
    """The imaginary part. Assign to it to change that of a complex array."""
    return namespace().imag(self)


def _set_imag(self: Array, value: Any) -> None:
    if self.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    indexing.writable(self).imag[...] = value


attribute("flat", _flat, lambda self, value: Flat(self).__setitem__(slice(None), value))
attribute("real", _real, lambda self, value: indexing.writable(self).real.__setitem__(..., value))
attribute("imag", _imag, _set_imag)


@method
def compute(self: Array) -> NDArray:
    """Evaluate the array, and return its values as a NumPy array."""
    return evaluation.compute_all([self])[0]


@method
def conjugate(self: Array, /, *args: Any, **kwargs: Any) -> Any:
    """Return the complex conjugate. As in NumPy, a real array is returned itself."""
    if self.dtype.kind != "c" and self._kind is Kind.ARRAY and not (args or kwargs):
        return self
    return namespace().conjugate(self, *args, **kwargs)


Array.conj = conjugate


@method
def __round__(self: Array, ndigits: int | None = None) -> Any:
    if ndigits is None or self._is_python_number:
        return round(self._number("round()").item(), ndigits)
    return self.round(ndigits)


def _reshaped(x: Array, *shape: Any) -> Array:
    return moving.reshaped(x, operands.as_integers(_one_or_many(shape)))


@method
def reshape(self: Array, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
    """Return the elements in another shape: a view where NumPy's would be."""
    if order == "C" and copy is None:
        found = thin.view(np.ndarray.reshape, _reshaped, self, *shape)
        return _reshaped(self, *shape) if found is None else found
    lengths = operands.as_integers(_one_or_many(shape))
    if order == "A":
        flags = moving.layout(self).flags
        order = "F" if flags.f_contiguous and not flags.c_contiguous else "C"
    if order == "F":
        return moving.reshaped(self.T, lengths[::-1], copy=copy).T
    if order != "C":
        raise ValueError(f"order must be 'C', 'F' or 'A', not {order!r}")
    return moving.reshaped(self, lengths, copy=copy)


@method
def transpose(self: Array, *axes: Any) -> Any:
    """Return a view with the axes permuted, by default reversed."""
    order = _one_or_many(axes) if axes else None
    return self.T if order is None else namespace().permute_dims(self, order)


@method
def flatten(self: Array, order: str = "C") -> Any:
    """Return a one-dimensional copy."""
    return moving.copied(self.ravel(order) if order in "AK" else self.reshape(-1, order=order))


def _copy(values: Any, order: str) -> Any:
    return values.copy(order)


@method
def copy(self: Array, order: str = "C") -> Array:
    """Return an array with the same values, which later writes to this one do not reach."""
    if (copied := thin.call(_copy, copy, (self, order), {})) is not None:
        return copied
    copied = moving.copied(self)
    copied._kind = self._kind
    following(moving.laid_out(copied, order), _copy, (self, order), {})
    return copied


@method
def astype(
    self: Array,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Any:
    """Return the values cast to `dtype`."""
    if casting != "unsafe" and not np.can_cast(self.dtype, np.dtype(dtype), casting):
        raise TypeError(
            f"cannot cast from {self.dtype} to {np.dtype(dtype)} by the rule {casting!r}"
        )
    cast = namespace().astype(self, dtype, copy=copy or not moving.is_in_order(self, order))
    if order == "C" and type(cast) is Array and not moving.is_in_order(cast, order):
        return cast.copy()
    return cast if cast is self or type(cast) is not Array else moving.laid_out(cast, order)


@method
def view(self: Array, dtype: Any = None, type: Any = None) -> Any:
    """Return a view. With another `dtype` it evaluates the array, and shows the same bytes.

    With a `type` of NumPy array, it is a view of what `compute` gives.
    """
    if inspect.isclass(dtype) and issubclass(dtype, np.ndarray):
        dtype, type = None, dtype
    if type is not None:
        return np.asarray(self.view(dtype)).view(type)
    if dtype is None or np.dtype(dtype) == self.dtype:
        return view_of(self)
    as_dtype(dtype)
    values = self._peek("view(dtype)")
    if self._kind is not Kind.ARRAY:
        return operands.as_array(values.astype(self.dtype).view(dtype)[()])
    memory = views.read_numpy(self._cell.share(), self._view)
    return operands.borrow(memory.view(dtype), self._cell.root.link or Link.VIEWS)


@method
def fill(self: Array, value: Any) -> None:
    """Set every element to one number."""
    if np.ndim(value):
        raise ValueError("fill takes one number: assign an array with x[...] = values")
    self[...] = value


@method
def sort(self: Array, axis: int = -1, *args: Any, **kwargs: Any) -> None:
    """Sort in place."""
    self[...] = namespace().sort(self, axis, *args, **kwargs)


@method
def partition(self: Array, kth: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
    """Partition in place."""
    self[...] = namespace().partition(self, kth, axis, *args, **kwargs)


@method
def compress(self: Array, condition: Any, *args: Any, **kwargs: Any) -> Any:
    """Evaluate the slices for which `condition` holds."""
    return namespace().compress(condition, self, *args, **kwargs)
