"""The discrete Fourier transform along one axis or several."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import NDArray, real_dtype
from lazyarr.ir.node import Node, Op, Spec
from lazyarr.ops.elementwise import CONJ
from lazyarr.ops.movement import reshape
from lazyarr.ops.rows import across_rows
from lazyarr.ops.terms import Term, count, where

OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
"""The `norm` under which the inverse transform is scaled as this one is."""


def _spec(x: Node | NDArray, *, kind: str, n: int, axis: int, **_: Any) -> Spec:
    shape = (*x.shape[:axis], n // 2 + 1 if kind == "rfft" else n, *x.shape[axis + 1 :])
    return Spec(shape, real_dtype(x.dtype) if kind == "irfft" else np.result_type(x.dtype, 1j))


def _transform(
    x: NDArray, *, kind: str, n: int, axis: int, others: tuple[int, ...], norm: str
) -> NDArray:
    def step(name: str, source: NDArray, target: NDArray, length: int, along: int) -> NDArray:
        routine = getattr(np.fft, name)
        across_rows(
            lambda rows, out: routine(rows, length, along, norm, out), source, target, axis=along
        )
        return target

    out = np.empty(*_spec(x, kind=kind, n=n, axis=axis))
    if kind == "irfft":
        spectrum = np.empty(x.shape, x.dtype) if others else x
        for other in others:
            x = step("ifft", x, spectrum, x.shape[other], other)
        return step(kind, x, out, n, axis)
    step(kind, x, out, n, axis)
    for other in reversed(others):
        step(kind.removeprefix("r"), out, out, out.shape[other], other)
    return out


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
    jvp=lambda tangents, out, x, **params: FFT(tangents[0], **params),
    transpose=_transpose,
    batch=_batch,
    mapped_axes=lambda call, position: [
        axis
        for axis in range(call.ndim)
        if axis not in (call.params["axis"], *call.params["others"])
    ],
)
