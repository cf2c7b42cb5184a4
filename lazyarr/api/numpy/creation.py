"""NumPy's ways to make arrays."""

import functools
import operator
from collections.abc import Callable
from types import GenericAlias
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, wrap
from lazyarr.api.arrays.moving import copied, laid_out, layout
from lazyarr.api.arrays.operands import as_array, as_shape, for_viewing, promoted
from lazyarr.api.numpy.editing import pad
from lazyarr.api.numpy.fallback import adopted, by_numpy, evaluating
from lazyarr.api.numpy.metadata import isscalar, ndim
from lazyarr.api.numpy.shapes import atleast_1d, diagonal, ravel
from lazyarr.api.standard.creation import arange, asarray, empty, eye, linspace, zeros
from lazyarr.api.standard.manipulation import broadcast_arrays, concat, stack
from lazyarr.api.standard.searching import nonzero, where
from lazyarr.api.standard.statistical import cumulative_prod


class _AnyArray(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, np.ndarray | Array) and not isscalar(value)

    def __subclasscheck__(cls, kind: type) -> bool:
        return kind is cls or issubclass(kind, np.ndarray | Array)


class ndarray(metaclass=_AnyArray):
    """Make an uninitialised array. For `isinstance`, it matches lazyarr's arrays and NumPy's."""

    def __new__(cls, shape: Any, dtype: Any = float, *, order: str | None = None) -> Any:
        return empty(shape, dtype=dtype)

    def __class_getitem__(cls, parameters: Any) -> GenericAlias:
        return GenericAlias(cls, parameters)


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Array:
    """Return a new array with the values of `object`, and at least `ndmin` axes."""
    x, ndmin = asarray(object, dtype, order, copy=copy), operator.index(ndmin)
    return x if x.ndim >= ndmin else x.reshape((1,) * (ndmin - x.ndim) + x.shape)


def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    """Return `a` as an array with at least one axis, copied unless it is in C order."""
    x = array(a, dtype, copy=None, ndmin=1)
    return x if not x.size or layout(x).flags.c_contiguous else copied(x)


def copy(a: Any, order: str = "K", subok: bool = False) -> Array:
    """Return a copy of `a`."""
    return laid_out(copied(as_array(a)), order)


def identity(n: int, dtype: Any = None) -> Array:
    """Return the `n` by `n` identity matrix."""
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Array:
    """Return a matrix with ones at and below diagonal `k`, and zeros above."""
    return (arange(N)[:, None] + k >= arange(N if M is None else M)).astype(dtype)


def diag(v: Any, k: int = 0) -> Array:
    """Return diagonal `k` of a matrix, or a matrix with a vector on that diagonal."""
    v, k = as_array(for_viewing(v) if getattr(v, "ndim", None) == 2 else v), operator.index(k)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, not shape {v.shape}")
    by_column = pad(v, (max(k, 0), max(-k, 0)))
    return where(eye(by_column.size, k=k, dtype=bool), by_column, v.dtype.type(0))


def diagflat(v: Any, k: int = 0) -> Array:
    """Return a matrix with all the elements of `v` on diagonal `k`."""
    return diag(ravel(v), k)


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Array:
    """Return the first `N` powers of a vector, as columns."""
    x = as_array(x)
    if x.ndim != 1:
        raise ValueError(f"vander takes a vector, not shape {x.shape}")
    x = x.astype(np.promote_types(x.dtype, int))
    (columns,) = as_shape(x.size if N is None else N)
    factors = where(arange(columns) == 0, 1, x[:, None])
    powers = cumulative_prod(factors, axis=1)
    return powers if increasing else powers[:, ::-1]


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    """Return each element's index along each axis, stacked or (if `sparse`) as a tuple."""
    grid = ix_(*(arange(length) for length in as_shape(dimensions)))
    grid = tuple(axis.astype(dtype) for axis in grid)
    if sparse:
        return grid
    return stack(broadcast_arrays(*grid)) if grid else zeros(0, dtype=dtype)


def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any
) -> Any:
    """Call `function` with one array of indices for each axis of `shape`."""
    grid = broadcast_arrays(*indices(shape, dtype, sparse=True))
    return function(*map(copied, grid), **kwargs)


def ix_(*args: Any) -> tuple[Array, ...]:
    """Return index arrays that select every combination of the given positions."""
    mesh = []
    for axis, given in enumerate(args):
        index = as_array(given)
        if index.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if index.dtype == bool:
            (index,) = nonzero(index)
        elif not index.size:
            index = index.astype(int)
        mesh.append(index.reshape([index.size if i == axis else 1 for i in range(len(args))]))
    return tuple(mesh)


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    """Return `num` powers of `base`, with exponents evenly spaced from `start` to `stop`."""
    if ndim(base):
        return by_numpy("several bases", np.logspace, start, stop, num, endpoint, base, dtype, axis)
    powers: Array = base ** linspace(start, stop, num, endpoint=endpoint, axis=axis)
    return powers if dtype is None else powers.astype(dtype)


def _with_numbers(key: Any) -> Any:
    """Return a slice with its bounds evaluated, since they decide a length."""
    bounds = (key.start, key.stop, key.step)
    return slice(*(bound.item() if isinstance(bound, Array) else bound for bound in bounds))


class _Grid:
    """Index it with a slice for each axis. An imaginary step is a number of points."""

    def __init__(self, *, dense: bool) -> None:
        self._dense = dense

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return adopted(np.ogrid[_with_numbers(key)])
        axes = adopted(np.ogrid[tuple(map(_with_numbers, key))])
        return stack(broadcast_arrays(*axes)) if self._dense else axes


class _Joiner:
    """Index it with arrays, numbers and slices to join them."""

    def __init__(self, name: str, join: Callable[[list[Array]], Array]) -> None:
        self._name, self._join = name, join

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if any(isinstance(item, str) for item in items):
            return evaluating(getattr(np, self._name).__getitem__, f"{self._name}['...']")(key)
        pieces = [ogrid[item] if isinstance(item, slice) else item for item in items]
        return self._join([atleast_1d(wrap(node)) for node in promoted(*pieces)])


mgrid, ogrid = _Grid(dense=True), _Grid(dense=False)
r_, c_ = _Joiner("r_", concat), _Joiner("c_", lambda pieces: concat(_as_columns(pieces), axis=-1))


def _as_columns(pieces: list[Array]) -> list[Array]:
    return [piece[:, None] if piece.ndim == 1 else piece for piece in pieces]


def _by_shape(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a NumPy function that reads only an array's shape, without evaluating the array."""

    @functools.wraps(function, updated=())
    def call(arr: Any, *args: Any, **kwargs: Any) -> Any:
        return adopted(function(np.broadcast_to(0, np.shape(arr)), *args, **kwargs))

    return call


diag_indices_from = _by_shape(np.diag_indices_from)
tril_indices_from = _by_shape(np.tril_indices_from)
triu_indices_from = _by_shape(np.triu_indices_from)
