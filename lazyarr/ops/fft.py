"""The discrete Fourier transform along one axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import real_dtype
from lazyarr.ir.node import Node, Op, Spec
from lazyarr.ops.elementwise import CONJ
from lazyarr.ops.movement import reshape
from lazyarr.ops.terms import Term, count, where

OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
"""The `norm` under which the inverse transform is scaled as this one is."""


def _spec(x: Node, *, kind: str, n: int, axis: int, norm: str) -> Spec:
    shape = (*x.shape[:axis], n // 2 + 1 if kind == "rfft" else n, *x.shape[axis + 1 :])
    return Spec(shape, real_dtype(x.dtype) if kind == "irfft" else np.result_type(x.dtype, 1j))


def _transpose(
    cotangent: Node, linear: Sequence[bool], x: Node, *, kind: str, n: int, axis: int, norm: str
) -> list[Node]:
    if kind in ("fft", "ifft"):  # their matrices are symmetric
        return [FFT(cotangent, kind=kind, n=n, axis=axis, norm=norm)]
    # Half a spectrum: each frequency but the first and Nyquist's stands for two.
    k = count(n // 2 + 1)
    copies = where(k.equals(0) | (2 * k).equals(n), 1, 2).astype(real_dtype(x.dtype))
    copies = Term(reshape(copies.node, k.shape + (1,) * (x.ndim - 1 - axis)))
    params: dict[str, Any] = {"n": n, "axis": axis, "norm": OPPOSITE_NORM[norm]}
    if kind == "rfft":
        return [FFT((Term(CONJ(cotangent)) * (1 / copies)).node, kind="irfft", **params)]
    return [(Term(CONJ(FFT(cotangent, kind="rfft", **params))) * copies).node]


# `kind` is fft, ifft, rfft or irfft, and `n` the signal's length. The input is already padded or
# cut to fit, and is real for rfft only.
FFT: Op = Op(
    name="fft",
    infer=_spec,
    numpy=lambda x, *, kind, **params: getattr(np.fft, kind)(x, **params),
    jvp=lambda tangents, out, x, **params: FFT(tangents[0], **params),
    transpose=_transpose,
    batch=lambda batched, x, *, axis, **params: FFT(x, axis=axis + 1, **params),
    mapped_axes=lambda call, position: [a for a in range(call.ndim) if a != call.params["axis"]],
)
