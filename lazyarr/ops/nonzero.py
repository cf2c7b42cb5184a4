"""Where a mask is true."""

from typing import NamedTuple

import numpy as np

from lazyarr.ir.dtypes import INT64, NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.native import Native, along
from lazyarr.ir.node import Node, Op
from lazyarr.ops.elementwise import no_slope


@exact_equality
class TrueBits(NamedTuple):
    """Code that reads a mask a word of bits at a time."""


def _positions(mask: NDArray) -> NDArray:
    positions = np.zeros(mask.shape, INT64)
    for row in np.ndindex(mask.shape[:-1]):
        found = np.flatnonzero(mask[row])
        positions[row][: found.size] = found
    return positions


def _native(mask: Node) -> Native:
    loops = along(mask.shape, mask.ndim - 1)
    return Native(TrueBits(), (loops, loops), mask.ndim - 1, mask.size)


# Each row starts with the positions of its true elements, in order. The rest may hold anything.
NONZERO: Op = Op(
    name="nonzero",
    infer=lambda mask: (mask.shape, INT64),
    numpy=_positions,
    native=_native,
    jvp=no_slope,
    batch=lambda batched, mask: NONZERO(mask),
    mapped_axes=lambda call, position: range(call.ndim - 1),
)
