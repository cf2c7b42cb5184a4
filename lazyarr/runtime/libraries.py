"""The conditions under which NumPy and other libraries are called between kernels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from lazyarr.cpu.threads import pool, usable_cpus
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.interpret import Prepare, apply
from lazyarr.ir.node import Node
from lazyarr.ops.rows import on_threads
from lazyarr.runtime.allocator import with_room
from lazyarr.runtime.blas import limited_blas
from lazyarr.runtime.settings import current


@contextmanager
def calling_libraries() -> Iterator[None]:
    with (
        np.errstate(all="ignore"),
        on_threads(lambda: current.settings.threads or usable_cpus()),
        limited_blas(),
        pool.resting(),
    ):
        yield


def call_library(node: Node, operands: Sequence[NDArray], prepare: Prepare) -> Any:
    """Return the value of `node`, from its NumPy rule."""
    with calling_libraries():
        if node.op.runs_users_code or node.op.graphs:  # these may have effects, so they run once
            return apply(node, operands, prepare)
        return with_room(lambda: apply(node, operands, prepare))
