"""The discrete Fourier transform along one axis or several."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ir.dtypes import DType, NDArray, real_dtype
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import decided, derived
from lazyarr.ir.native import Native, along
from lazyarr.ir.node import Node, Op, Spec
from lazyarr.ops.elementwise import CONJ
from lazyarr.ops.movement import reshape
from lazyarr.ops.numpy_functions import InnerLoop, inner_loop
from lazyarr.ops.terms import Term, count, where

OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
"""The `norm` under which the inverse transform is scaled as this one is."""


def _spec(x: Node | NDArray, *, kind: str, n: int, axis: int, **_: Any) -> Spec:
    shape = (*x.shape[:axis], n // 2 + 1 if kind == "rfft" else n, *x.shape[axis + 1 :])
    return Spec(shape, real_dtype(x.dtype) if kind == "irfft" else np.result_type(x.dtype, 1j))


def _steps(
    x: Node | NDArray, kind: str, n: int, axis: int, others: tuple[int, ...]
) -> list[tuple[str, int, int]]:
    """Return the kind, length and axis of each transform along one axis, in order."""
    rest = [(kind.replace("r", ""), x.shape[other], other) for other in others]
    return [*rest, (kind, n, axis)] if kind == "irfft" else [(kind, n, axis), *reversed(rest)]


def _transform(x: NDArray, *, norm: str, **params: Any) -> NDArray:
    for position, (kind, n, axis) in enumerate(_steps(x, **params)):
        out = x if position and "r" not in kind else np.empty(*_spec(x, kind=kind, n=n, axis=axis))
        x = getattr(np.fft, kind)(x, n, axis, norm, out)
    return x


def _expand(x: Node, *, norm: str, **params: Any) -> Node | None:
    if not params["others"]:
        return None
    for kind, n, axis in _steps(x, **params):
        x = FFT(x, kind=kind, n=n, axis=axis, others=(), norm=norm)
    return x


@exact_equality
class Butterflies(NamedTuple):
    """Code for a transform in vectors. Its numbers are a table of twiddles, and the scale.

    A real signal is taken as a complex one of half the length. With one length, each lane has a
    row. With two, a row is a matrix of that shape, whose columns and then rows are in the lanes.
    """

    kind: str
    lengths: tuple[int, ...]
    fills_lanes: bool = True
    """Whether each tile has a vector of rows."""


RADICES = (8, 4, 2, 3, 5, 7)
MOST_LANES = 8
_LONGEST_IN_LANES, _LONGEST = 1 << 11, 1 << 22
"""Beyond the first, a vector of rows leaves the cache. Beyond the second, tables are too large."""


def _lengths(n: int, is_real: bool, is_few: bool) -> tuple[int, ...]:
    """Return the `lengths` of the butterflies for a signal, or none if they do not suit it."""
    points = n // 2 if is_real else n
    if (is_real and n % 2) or not MOST_LANES <= points <= _LONGEST:
        return ()
    if pow(math.prod(RADICES), points.bit_length(), points):  # it has a larger prime factor
        return ()
    if not is_few and points <= _LONGEST_IN_LANES:
        return (points,)
    sides = [x for x in range(MOST_LANES, math.isqrt(points) + 1) if not points % x]
    side = max(sides, key=lambda x: (not (x % 8 or points // x % 8), x), default=0)
    return (points // side, side) if side else (points,)


def _roots(steps: NDArray, n: int) -> NDArray:
    """Return `exp(-2 pi i steps / n)`. Whole quarter turns are taken out, and are exact."""
    quarters = (8 * steps + n) // (2 * n)
    angles = (4 * steps - quarters * n) * (-np.pi / (2 * n))
    return np.array([1, -1j, -1, 1j])[quarters % 4] * (np.cos(angles) + 1j * np.sin(angles))  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=16)
def _twiddles(code: Butterflies, dtype: DType) -> NDArray:
    """Return the roots of each length, those between the two, and those that untangle a real."""
    points, parts = math.prod(code.lengths), [_roots(np.arange(n), n) for n in code.lengths]
    if len(code.lengths) == 2:
        between = _roots(np.outer(*map(np.arange, code.lengths)).ravel(), points)
        parts.append(between.conj() if code.kind[0] == "i" else between)
    if "r" in code.kind:
        turns = -1j * _roots(np.arange(points + 1), 2 * points)
        parts.append(turns.conj() if code.kind[0] == "i" else turns)
    return np.concatenate(parts, dtype=dtype)


def _scale_bits(n: int, halves: int, itemsize: int) -> int:
    """Return the word that holds `n ** (-halves / 2)`."""
    return int(np.array([n ** (-halves / 2), 0], f"f{itemsize}").view(np.int64)[0])


def _native(
    x: Node, *, kind: str, n: int, axis: int, others: tuple[int, ...], norm: str
) -> Native | None:
    if others:
        return None
    real, rows = real_dtype(x.dtype), math.prod(x.shape[:axis] + x.shape[axis + 1 :])
    halves = ["backward", "ortho", "forward"].index(OPPOSITE_NORM[norm] if kind[0] == "i" else norm)
    scale = derived(_scale_bits, n, halves, real.itemsize)
    loops = along(x.shape, axis), along(x.shape, axis, 1)
    lengths = decided(functools.partial(_lengths, is_real="r" in kind, is_few=rows < 6), n)
    if lengths:
        table = _twiddles(Butterflies(kind, lengths), np.result_type(real, 1j))
        points, is_matrix = math.prod(lengths), len(lengths) == 2
        is_wide = x.ndim > 1 and x.shape[loops[0].index(x.ndim - 2)] >= MOST_LANES
        code = Butterflies(kind, lengths, is_matrix or is_wide)
        scratch = 2 * (max(lengths) + 1) * 128 + is_matrix * 2 * (points + 1) * table.itemsize
        work = rows * points * points.bit_length()
        numbers, least = (table.ctypes.data, scale), 1 if is_matrix else MOST_LANES
        return Native(code, loops, x.ndim - 1, work, numbers, scratch, least, table=table)
    from numpy.fft import _pocketfft_umath as ufuncs  # type: ignore[attr-defined]

    name = ("rfft_n_odd" if n % 2 else "rfft_n_even") if kind == "rfft" else kind
    if not hasattr(ufuncs, name) or not (function := inner_loop(getattr(ufuncs, name), x.dtype)):
        return None
    call = InnerLoop((1, 2), ((1,), None, (2,)))
    return Native(call, loops, x.ndim - 1, 50 * rows * n, (*function, scale), least_tile=8)


def _batch(
    batched: Sequence[bool], x: Node, *, axis: int, others: tuple[int, ...], **params: Any
) -> Node:
    return FFT(x, axis=axis + 1, others=tuple(other + 1 for other in others), **params)


def _transpose(
    cotangent: Node, linear: Sequence[bool], x: Node, *, kind: str, **params: Any
) -> list[Node]:
    if kind in ("fft", "ifft"):  # their matrices are symmetric
        return [FFT(cotangent, kind=kind, **params)]
    n, axis = params["n"], params["axis"]
    # Half a spectrum: each frequency but the first and Nyquist's stands for two.
    k = count(n // 2 + 1)
    copies = where(k.equals(0) | (2 * k).equals(n), 1, 2).astype(real_dtype(x.dtype))
    copies = Term(reshape(copies.node, k.shape + (1,) * (x.ndim - 1 - axis)))
    params["norm"] = OPPOSITE_NORM[params["norm"]]
    if kind == "rfft":
        return [FFT((Term(CONJ(cotangent)) * (1 / copies)).node, kind="irfft", **params)]
    return [(Term(CONJ(FFT(cotangent, kind="rfft", **params))) * copies).node]


# `kind` is fft, ifft, rfft or irfft, and `n` the signal's length. The input is already padded or
# cut to fit, and is real for rfft only. The axes in `others` get the complex transform of the same
# direction, at their full lengths.
FFT: Op = Op(
    name="fft",
    infer=_spec,
    numpy=_transform,
    native=_native,
    expand=_expand,
    expands=lambda x, *, others, **_: bool(others),
    jvp=lambda tangents, out, x, **params: FFT(tangents[0], **params),
    transpose=_transpose,
    batch=_batch,
    mapped_axes=lambda call, position: [
        axis
        for axis in range(call.ndim)
        if axis not in (call.params["axis"], *call.params["others"])
    ],
)
