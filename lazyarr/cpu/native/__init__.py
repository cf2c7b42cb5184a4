"""The machine code of native steps: one emitter for each kind of `Native.code`."""

from collections.abc import Callable
from typing import Any

from lazyarr.cpu.llvm.builder import Function
from lazyarr.cpu.native import fft, inner_loops, numba_step, sorting, true_bits
from lazyarr.cpu.native.tile import Tile, for_each_tile
from lazyarr.ops.fft import Butterflies
from lazyarr.ops.nonzero import TrueBits
from lazyarr.ops.numpy_functions import InnerLoop
from lazyarr.ops.sorting import Ordering
from lazyarr.ops.vectorized import NumbaCall
from lazyarr.schedule.code import Nest

_EMITTERS: dict[type, Callable[[Tile, Any], None]] = {
    Butterflies: fft.emit,
    InnerLoop: inner_loops.emit,
    NumbaCall: numba_step.emit,
    Ordering: sorting.emit,
    TrueBits: true_bits.emit,
}


def emit_native(nest: Nest, name: str) -> Function:
    assert nest.native is not None
    return for_each_tile(nest, name, _EMITTERS[type(nest.native.code)])
