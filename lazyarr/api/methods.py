"""The methods that NumPy's arrays have beyond the standard.

`Array` inherits from this module, so the rest of `api` is looked up only when a method runs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr import api
from lazyarr.api.dispatch import namespace

if TYPE_CHECKING:
    from lazyarr.api.array import Array


def _method(name: str) -> Callable[..., Array]:
    """Return a method that calls the function of that name, with the array first."""

    def method(self: Array, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(namespace(), name)(self, *args, **kwargs)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"Call `lazyarr.{name}` on this array."
    return method


_astype, _imag, _real = map(_method, ("astype", "imag", "real"))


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
        return iter(self.base.ravel())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.base.flatten(), dtype=dtype)

    def __getitem__(self, key: Any) -> Array:
        picked = self.base.ravel()[key]
        return picked.copy() if picked.ndim else picked

    def __setitem__(self, key: Any, value: Any) -> None:
        elements = self.base.flatten()
        if np.ndim(value):
            value = namespace().resize(value, elements[key].shape)
        elements[key] = value
        self.base[...] = elements.reshape(self.base.shape)


class NumpyMethods:
    __slots__ = ()

    def __len__(self: Any) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return int(self.shape[0])

    def __iter__(self: Any) -> Iterator[Array]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return (self[i] for i in range(len(self)))

    def __contains__(self: Any, value: Any) -> bool:
        matches = self == value
        return matches is not False and bool(matches.any()._values("the `in` operator"))

    def __round__(self: Any, ndigits: int | None = None) -> Any:
        if ndigits is None or self._is_python_number:
            return round(self._number("round()").item(), ndigits)
        return self.round(ndigits)

    def __floor__(self: Any) -> int:
        return int(math.floor(self._number("math.floor()").item()))  # noqa: RUF046

    def __ceil__(self: Any) -> int:
        return int(math.ceil(self._number("math.ceil()").item()))  # noqa: RUF046

    def __trunc__(self: Any) -> int:
        return int(self._number("math.trunc()").item())

    @property
    def itemsize(self: Any) -> int:
        """The bytes in one element."""
        return int(self.dtype.itemsize)

    @property
    def nbytes(self: Any) -> int:
        """The bytes that the elements take once computed."""
        return int(self.size * self.itemsize)

    @property
    def real(self: Any) -> Array:
        """The real part. Assign to it to change that of the array."""
        return _real(self) if self.dtype.kind == "c" else self

    @real.setter
    def real(self: Any, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self: Any) -> Array:
        """The imaginary part. Assign to it to change that of a complex array."""
        return _imag(self)

    @imag.setter
    def imag(self: Any, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self.imag[...] = value

    @property
    def flat(self: Any) -> Flat:
        """The elements in C order, to iterate over, read and write."""
        return Flat(self)

    @flat.setter
    def flat(self: Any, value: Any) -> None:
        Flat(self)[:] = value

    def item(self: Any, *index: Any) -> Any:
        """Evaluate one element, as a Python number."""
        return self._values("item()").item(*index)

    def tolist(self: Any) -> Any:
        """Evaluate the array, as nested lists of Python numbers."""
        return self._values("tolist()").tolist()

    def tobytes(self: Any, order: str = "C") -> bytes:
        """Evaluate the array, as raw bytes."""
        return bytes(self._values("tobytes()").astype(self.dtype, copy=False).tobytes(order))

    def is_integer(self: Any) -> bool:
        """Evaluate whether a scalar is a whole number."""
        return float(self).is_integer()

    def reshape(self: Any, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        """Return the elements in another shape: a view where NumPy's would be."""
        lengths = api.operands.as_integers(_one_or_many(shape))
        if order == "F":
            return api.moving.reshaped(self.T, lengths[::-1], copy=copy).T
        if order != "C":
            raise ValueError(f"order must be 'C' or 'F', not {order!r}")
        return api.moving.reshaped(self, lengths, copy=copy)

    def transpose(self: Any, *axes: Any) -> Any:
        """Return a view with the axes permuted, by default reversed."""
        order = _one_or_many(axes) if axes else None
        return self.T if order is None else namespace().permute_dims(self, order)

    def flatten(self: Any, order: str = "C") -> Any:
        """Return a one-dimensional copy."""
        return api.moving.copied(self.ravel(order))

    def copy(self: Any, order: str = "C") -> Array:
        """Return an array with the same values, which later writes to this one do not reach."""
        copied = api.moving.copied(self)
        copied._kind = self._kind
        return copied

    def astype(
        self: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: bool = True
    ) -> Array:
        """Return the values cast to `dtype`."""
        if not np.can_cast(self.dtype, np.dtype(dtype), casting):
            raise TypeError(
                f"cannot cast from {self.dtype} to {np.dtype(dtype)} by the rule {casting!r}"
            )
        return _astype(self, dtype, copy=copy)

    def view(self: Any, dtype: Any = None) -> Array:
        """Return a view. With another `dtype` it is a read-only copy of the evaluated bytes."""
        if dtype is None or np.dtype(dtype) == self.dtype:
            return api.array.view_of(self)
        values = np.array(self._values("view(dtype)"), self.dtype, order="C").view(dtype)
        copy = api.operands.as_array(values)
        return api.moving.broadcasted(copy, copy.shape)

    def fill(self: Any, value: Any) -> None:
        """Set every element to one number."""
        if np.ndim(value):
            raise ValueError("fill takes one number: assign an array with x[...] = values")
        self[...] = value

    def sort(self: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        """Sort in place."""
        self[...] = namespace().sort(self, axis, *args, **kwargs)

    def partition(self: Any, kth: Any, axis: int = -1) -> None:
        """Partition in place."""
        self[...] = namespace().partition(self, kth, axis)

    def compress(self: Any, condition: Any, *args: Any, **kwargs: Any) -> Any:
        """Evaluate the slices for which `condition` holds."""
        return namespace().compress(condition, self, *args, **kwargs)

    def tofile(self: Any, *args: Any, **kwargs: Any) -> None:
        """Evaluate the array, and write it to a file as NumPy does."""
        self._values("tofile()").astype(self.dtype, copy=False).tofile(*args, **kwargs)

    all = _method("all")
    any = _method("any")
    argmax = _method("argmax")
    argmin = _method("argmin")
    argpartition = _method("argpartition")
    argsort = _method("argsort")
    choose = _method("choose")
    clip = _method("clip")
    conj = conjugate = _method("conj")
    cumprod = _method("cumprod")
    cumsum = _method("cumsum")
    diagonal = _method("diagonal")
    dot = _method("dot")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    nonzero: Callable[..., Any] = _method("nonzero")
    prod = _method("prod")
    put: Callable[..., Any] = _method("put")
    ravel = _method("ravel")
    repeat = _method("repeat")
    round = _method("round")
    searchsorted = _method("searchsorted")
    squeeze = _method("squeeze")
    std = _method("std")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    take = _method("take")
    trace = _method("trace")
    var = _method("var")
