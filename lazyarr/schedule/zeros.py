"""Large arrays of zeros that are left to the operating system, whose pages cost nothing until
they are touched. A fresh page is far slower than filling a reused one, so few must be touched."""

import math
import mmap
from collections import Counter
from collections.abc import Container, Sequence

import numpy as np

from lazyarr.ir.graph import toposort
from lazyarr.ir.node import Node, Op, Spec
from lazyarr.ir.trace import blaming
from lazyarr.ops.assembly import SCATTER
from lazyarr.ops.movement import viewed
from lazyarr.ops.sources import CONSTANT
from lazyarr.schedule.hazards import is_write

_LEAST_BYTES = 32 << 20
"""The C library clears anything smaller itself."""
_NEVER_REUSED_BYTES = 256 << 20

ZEROS = Op(name="zeros", infer=Spec, numpy=np.zeros)


def is_large_zeros(node: Node) -> bool:
    is_large = node.op is CONSTANT and node.nbytes >= _LEAST_BYTES
    return is_large and not any(node.params["value"].tobytes())


def touched_bytes(write: Node) -> int:
    """Return about how much memory the pages take that `write` stores to."""
    value = write.inputs[1]
    if write.op is SCATTER:
        runs = write.inputs[2].size
    else:
        partial = [axis for axis, (a, b) in enumerate(zip(value.shape, write.shape)) if a != b]
        runs = math.prod(value.shape[: max(partial, default=0)])
    return value.nbytes + runs * mmap.PAGESIZE


def stays_untouched(zeros: Node, touched: float) -> bool:
    return zeros.nbytes > _NEVER_REUSED_BYTES or 4 * touched <= zeros.nbytes


def sparse_writes(nodes: Sequence[Node]) -> list[Node]:
    """Return each write to large zeros after which most of them are never written."""
    firsts: dict[Node, Node] = {}
    touched = Counter[Node]()
    for node in filter(is_write, nodes):
        base = viewed(node.inputs[0])
        if first := node if is_large_zeros(node.inputs[0]) else firsts.get(base):
            firsts[node] = first
            touched[first] += touched_bytes(node)
    return [first for first, nbytes in touched.items() if stays_untouched(first, nbytes)]


def with_untouched_zeros(outputs: Sequence[Node], written: Container[int]) -> list[Node]:
    """Return `outputs`, with a library call for each array of zeros that is best left unfilled."""
    nodes = toposort(outputs)
    chosen = {*sparse_writes(nodes)}
    rebuilt: dict[Node, Node] = {}
    for node in nodes if chosen else ():
        if node in chosen or any(x in rebuilt for x in node.inputs):
            inputs = [rebuilt.get(x, x) for x in node.inputs]
            with blaming(node.origin):
                if node in chosen:
                    inputs[0] = ZEROS(shape=node.shape, dtype=node.dtype)
                rebuilt[node] = node.with_inputs(inputs)
    return [
        ZEROS(shape=x.shape, dtype=x.dtype)
        if is_large_zeros(x) and i not in written
        else rebuilt.get(x, x)
        for i, x in enumerate(outputs)
    ]
