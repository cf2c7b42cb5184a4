"""The standard's Fourier transforms, with NumPy's additions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lazyarr.api.arrays import moving, operands
from lazyarr.api.arrays.array import Array, wrap
from lazyarr.api.standard.creation import arange
from lazyarr.api.standard.manipulation import roll
from lazyarr.api.standard.searching import where
from lazyarr.ir.dtypes import FLOAT64, as_dtype, checked_shape
from lazyarr.ir.length import Length, as_length, span
from lazyarr.ir.node import Node
from lazyarr.ops.assembly import concat
from lazyarr.ops.elementwise import CONJ, cast
from lazyarr.ops.fft import FFT, OPPOSITE_NORM
from lazyarr.ops.movement import slice_axis
from lazyarr.ops.sources import constant

Integers = Sequence[int] | None


def _norm(norm: str | None) -> str:
    if norm is not None and norm not in OPPOSITE_NORM:
        raise ValueError(f'invalid norm {norm!r}: use "backward", "ortho" or "forward"')
    return norm or "backward"


def _complex(x: Node) -> Node:
    return cast(x, np.result_type(x.dtype, 1j))


def _resized(x: Node, axis: int, length: int) -> Node:
    if length <= x.shape[axis]:
        return slice_axis(x, axis, span(length))
    missing = (*x.shape[:axis], length - x.shape[axis], *x.shape[axis + 1 :])
    return concat([x, constant(0, x.dtype, checked_shape(missing))], axis)


def _length(n: int) -> int:
    if (n := as_length(n)) < 1:
        raise ValueError(f"invalid number of FFT data points ({n}): it must be at least 1")
    return n


def _transform(
    kind: str, x: Node, n: int | None, axis: int, norm: str | None, others: tuple[int, ...] = ()
) -> Node:
    axis = normalize_axis_index(axis, x.ndim)
    if n is None:
        n = 2 * (x.shape[axis] - 1) if kind == "irfft" else x.shape[axis]
    n = _length(n)
    if kind != "rfft":
        x = _complex(x)
    elif x.dtype.kind == "c":
        raise TypeError(f"a real FFT needs real input, not {x.dtype}: use fft, or take real(x)")
    elif x.dtype.kind != "f":
        x = cast(x, FLOAT64)
    x = _resized(x, axis, n // 2 + 1 if kind == "irfft" else n)
    return FFT(x, kind=kind, n=n, axis=axis, others=others, norm=_norm(norm))


def _transform_axes(kind: str, x: Array, s: Integers, axes: Integers, norm: str | None) -> Array:
    """Apply `kind` to the last of `axes`, and its complex counterpart to the others."""
    node, norm = operands.as_node(x), _norm(norm)
    if axes is None:
        axes = range(node.ndim) if s is None else range(-len(s), 0)
    axes = [normalize_axis_index(axis, node.ndim) for axis in operands.as_integers(axes)]
    if s is not None and len(s) != len(axes):
        raise ValueError(f"s and axes have different lengths: {len(s)} and {len(axes)}")
    lengths = [None] * len(axes) if s is None else s
    steps = [
        (kind.replace("r", ""), node.shape[axis] if n == -1 else n, axis)
        for n, axis in zip(lengths, axes)
    ]
    if not steps:
        if "r" in kind:
            raise IndexError("a real FFT needs at least one axis")
        return moving.copied(wrap(_complex(node)))
    if len(set(axes)) == len(axes):
        for _, n, axis in steps[:-1]:
            node = _resized(node, axis, _length(node.shape[axis] if n is None else n))
        return wrap(_transform(kind, node, *steps[-1][1:], norm, tuple(axes[:-1])))
    steps[-1] = (kind, *steps[-1][1:])
    for step, n, axis in steps if kind == "irfft" else reversed(steps):
        node = _transform(step, node, n, axis, norm)
    return wrap(node)


def fft(x: Array, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """Return the discrete Fourier transform of `x`, padded or cut to `n` points along `axis`."""
    return wrap(_transform("fft", operands.as_node(x), n, axis, norm))


def ifft(x: Array, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """Return the inverse of `fft`."""
    return wrap(_transform("ifft", operands.as_node(x), n, axis, norm))


def rfft(x: Array, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """Return the `n // 2 + 1` non-negative frequencies of `fft`, for real `x`."""
    return wrap(_transform("rfft", operands.as_node(x), n, axis, norm))


def irfft(
    x: Array, /, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> Array:
    """Return the real signal of `n` points whose `rfft` is `x`. By default `n` is even."""
    return wrap(_transform("irfft", operands.as_node(x), n, axis, norm))


def hfft(x: Array, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """Return the real spectrum of a Hermitian signal of `n` points, given its first half."""
    conjugate = CONJ(_complex(operands.as_node(x)))
    return wrap(_transform("irfft", conjugate, n, axis, OPPOSITE_NORM[_norm(norm)]))


def ihfft(
    x: Array, /, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> Array:
    """Return the inverse of `hfft`."""
    return wrap(CONJ(_transform("rfft", operands.as_node(x), n, axis, OPPOSITE_NORM[_norm(norm)])))


def fftn(
    x: Array, /, s: Integers = None, axes: Integers = None, norm: str | None = "backward"
) -> Array:
    """Return `fft` over `axes` (by default all), with the lengths `s`."""
    return _transform_axes("fft", x, s, axes, norm)


def ifftn(
    x: Array, /, s: Integers = None, axes: Integers = None, norm: str | None = "backward"
) -> Array:
    """Return the inverse of `fftn`."""
    return _transform_axes("ifft", x, s, axes, norm)


def rfftn(
    x: Array, /, s: Integers = None, axes: Integers = None, norm: str | None = "backward"
) -> Array:
    """Return `fftn` of real `x`, with only the non-negative frequencies of the last of `axes`."""
    return _transform_axes("rfft", x, s, axes, norm)


def irfftn(
    x: Array, /, s: Integers = None, axes: Integers = None, norm: str | None = "backward"
) -> Array:
    """Return the real array, of lengths `s` along `axes`, whose `rfftn` is `x`."""
    return _transform_axes("irfft", x, s, axes, norm)


def fft2(
    x: Array, /, s: Integers = None, axes: Integers = (-2, -1), norm: str | None = "backward"
) -> Array:
    """Return `fftn`, by default over the last two axes."""
    return _transform_axes("fft", x, s, axes, norm)


def ifft2(
    x: Array, /, s: Integers = None, axes: Integers = (-2, -1), norm: str | None = "backward"
) -> Array:
    """Return `ifftn`, by default over the last two axes."""
    return _transform_axes("ifft", x, s, axes, norm)


def rfft2(
    x: Array, /, s: Integers = None, axes: Integers = (-2, -1), norm: str | None = "backward"
) -> Array:
    """Return `rfftn`, by default over the last two axes."""
    return _transform_axes("rfft", x, s, axes, norm)


def irfft2(
    x: Array, /, s: Integers = None, axes: Integers = (-2, -1), norm: str | None = "backward"
) -> Array:
    """Return `irfftn`, by default over the last two axes."""
    return _transform_axes("irfft", x, s, axes, norm)


def _points(n: int) -> int:
    if not isinstance(n, int | Length | np.integer) or n < 1:
        raise ValueError(f"n should be a positive integer, not {n!r}")
    return int(n)


def _frequencies(cycles: Array, n: int, d: Any, dtype: Any) -> Array:
    dtype = FLOAT64 if dtype is None else as_dtype(dtype)
    if dtype.kind != "f":
        raise ValueError(f"frequencies need a real floating-point dtype, not {dtype}")
    return wrap(cast((cycles * (1.0 / (n * d)))._node, dtype))


def fftfreq(n: int, /, d: float = 1.0, device: Any = None, *, dtype: Any = None) -> Array:
    """Return the frequencies that `fft` gives for `n` samples, `d` apart."""
    n = _points(n)
    k = arange(n, device=device)
    return _frequencies(where(2 * k < n, k, k - n), n, d, dtype)


def rfftfreq(n: int, /, d: float = 1.0, device: Any = None, *, dtype: Any = None) -> Array:
    """Return the frequencies that `rfft` gives for `n` samples, `d` apart."""
    n = _points(n)
    return _frequencies(arange(n // 2 + 1, device=device), n, d, dtype)


def _shifted(x: Array, axes: int | Integers, direction: int) -> Array:
    x = operands.as_array(x)
    axes = operands.as_axes(axes, x.ndim)
    shifts = tuple(direction * (x.shape[axis] // 2) for axis in axes)
    return roll(x, shifts, axis=axes) if axes else moving.copied(x)


def fftshift(x: Array, /, axes: int | Integers = None) -> Array:
    """Return `x` with the zero frequency moved to the middle of `axes` (by default all)."""
    return _shifted(x, axes, 1)


def ifftshift(x: Array, /, axes: int | Integers = None) -> Array:
    """Return the inverse of `fftshift`."""
    return _shifted(x, axes, -1)
