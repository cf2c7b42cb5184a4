"""A job as a C function."""

import ctypes
from collections.abc import Mapping

from lazyarr.cpu.routine.c_entry import entry_point
from lazyarr.cpu.routine.lapack import on_the_calling_thread
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.trace import format_origin
from lazyarr.runtime.compile import compile_graph, routine_for
from lazyarr.runtime.executable import Executable
from lazyarr.schedule.buffers import ALIGNMENT
from lazyarr.schedule.job import Job

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


class Exported:
    """`int f(void **arrays, void *workspace)`, which lives as long as this or its `ctypes` does.

    Attributes:
        ctypes: The function, for ctypes and numba.
        address: The function's address.
        workspace_bytes: How much memory each call that is under way needs for itself.
        arrays: The `shape` and `dtype` of each array that it takes, inputs first.
    """

    def __init__(self, job: Job, fixed: Mapping[int, NDArray]) -> None:
        """The caller passes the parameters that are not `fixed`, and then the new results."""
        job = job._replace(allocates_zeros=False)  # the caller's memory may hold anything
        with on_the_calling_thread():
            executable = Executable(routine := routine_for(job), compile_graph)
        assert executable.routine is not None
        native = executable.routine.native
        for node in native.tables.python_calls:
            raise ValueError(
                f"cannot export {format_origin(node.origin)}: its {node.op.name} needs Python"
            )
        new = [x for x, slot in zip(job.graph.outputs, routine.results) if slot.argument is None]
        bases = [*job.graph.parameters, *new]
        entry = entry_point(native, len(bases), fixed)
        self.arrays = [x.spec for i, x in enumerate(bases) if i not in fixed]
        self.address = entry.address
        self.workspace_bytes = executable.workspace_bytes(threads=1) + ALIGNMENT
        self.ctypes = _SIGNATURE(entry.address)
        self.ctypes._keeps_alive = entry  # type: ignore[attr-defined]
