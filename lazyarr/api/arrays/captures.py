"""NumPy arrays used as operands while a function is traced.

Each use must see the values of that moment, since the function may refill a scratch array. So a
use takes a snapshot. `jit` then borrows the arrays that did not change, in place of theirs.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

import numpy as np

from lazyarr.ir.dtypes import NDArray, as_dtype
from lazyarr.ir.node import Node
from lazyarr.ir.trace import recording
from lazyarr.lazy.borrowed import verifying_trace
from lazyarr.ops.sources import buffer

MAX_SNAPSHOT_BYTES = 64 << 20
"""A larger array is borrowed at once."""


def capture(value: NDArray) -> Node:
    """Return a node for the present values of an operand: the same node while they are the same."""
    latest: dict[Hashable, tuple[NDArray, Node]] | None = recording.operands
    if latest is None:
        return buffer(value, borrowed=True)
    key = value.__array_interface__["data"][0], value.shape, value.strides, value.dtype
    if key not in latest or not _is_current(*latest[key]):
        if value.nbytes > MAX_SNAPSHOT_BYTES or not _may_change(value):
            latest[key] = value, buffer(value, borrowed=True)
        else:
            latest[key] = value, buffer(np.array(value, as_dtype(value.dtype), order="C"))
    return latest[key][1]


def _may_change(value: NDArray) -> bool:
    return value.flags.writeable or (isinstance(value.base, np.ndarray) and _may_change(value.base))


def _is_current(value: NDArray, node: Node) -> bool:
    if node.params["borrowed"]:
        return True
    return bool(node.params["value"].tobytes() == value.astype(node.dtype, copy=False).tobytes())


@contextmanager
def capturing(*, borrow: bool) -> Iterator[None]:
    """Keep track of operands until the outermost trace ends, and then `borrow` the unchanged."""
    if recording.operands is not None:
        yield
        return
    latest: dict[Hashable, tuple[NDArray, Node]] = {}
    recording.operands = latest
    try:
        with verifying_trace():
            yield
    finally:
        recording.operands = None
    for value, node in latest.values() if borrow else ():
        if _is_current(value, node):
            node.redefine(node.op, {"value": value, "borrowed": True})
