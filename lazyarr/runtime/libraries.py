"""The conditions under which NumPy and other libraries are called between kernels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lazyarr.cpu.flags import alarms, sound, take_alarms
from lazyarr.cpu.threads import on_threads, pool, usable_cpus
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.errstate import LISTEN, SETTINGS, heard, take_heard
from lazyarr.ir.facts import work
from lazyarr.ir.interpret import Prepare, apply
from lazyarr.ir.node import Node
from lazyarr.ops.linalg.stacks import repays_threads
from lazyarr.runtime.allocator import with_room
from lazyarr.runtime.blas import limited_blas
from lazyarr.runtime.settings import current

_LEAST_SHARED_WORK = 1 << 16
"""A library does less than this on one thread, sooner than our workers could sleep and wake."""


@contextmanager
def calling_libraries(blas_threads: int | None = None) -> Iterator[None]:
    with (
        on_threads(lambda: current.settings.threads or usable_cpus()),
        limited_blas(blas_threads),
        pool.resting(),
    ):
        yield


def library_call(node: Node, prepare: Prepare) -> Callable[[Node, Sequence[NDArray]], Any]:
    """Return what gives the value of `node`, perhaps with other lengths, from its operands."""
    may_have_effects = node.op.runs_users_code or node.op.graphs
    is_brief = all(x < _LEAST_SHARED_WORK for x in (work(node), *(x.size for x in node.inputs)))
    is_serial = node.op.calls_lapack and not repays_threads(node)

    def call(node: Node, operands: Sequence[NDArray]) -> Any:
        token = SETTINGS.set(LISTEN)
        try:
            if is_brief and current.settings.threads is None:
                return apply(node, operands, prepare)
            with calling_libraries(1 if is_serial else None):
                return with_room(lambda: apply(node, operands, prepare))
        finally:
            SETTINGS.reset(token)
            if heard:
                sound(sum({kind for kind, _ in take_heard()}))

    def call_once(node: Node, operands: Sequence[NDArray]) -> Any:
        """The user's code gives its own warnings, and may start runs that have their own alarms."""
        ours = take_alarms() if alarms else 0
        try:
            with calling_libraries(1 if is_serial else None):
                return apply(node, operands, prepare)
        finally:
            take_alarms()
            sound(ours)

    return call_once if may_have_effects else call
