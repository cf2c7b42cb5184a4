"""Arguments whose axes are not in C order, such as those in Fortran order.

The scheduler's loops run in C order. So it is given each such argument transposed, with a permute
on top, and rewriting moves the permutes to the outputs. For `a * 2 + b` in Fortran order, the plan
then computes `a.T * 2 + b.T` in one pass through memory, and the result is its transpose.
"""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph, parameter
from lazyarr.ir.interpret import Runner
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.movement import inverse, permute
from lazyarr.schedule.job import Job, Layout, layout_for

_MIN_BYTES = 32 << 10
"""A smaller array is in the first-level cache, where order matters less than a quick call."""
_CONTIGUITY = 0b11
"""NumPy's flags for C order and Fortran order."""

Axes = dict[int, tuple[int, ...]]
"""For some positions among the arguments or results: how to transpose the array there."""


@exact_equality
class Transposition(NamedTuple):
    arguments: Axes
    results: Axes

    def around(self, run: Runner) -> Runner:
        """Return a runner for the original job, given one for the transposed job."""
        arguments, results = self

        def run_transposed(*arrays: NDArray) -> list[NDArray]:
            found = list(run(*transposed(arrays, arguments)))
            for index, axes in results.items():
                result, view = found[index], found[index].transpose(axes)
                is_new = result.base is None and id(result) not in map(id, arrays)
                found[index] = _rearranged(result, view) if is_new else view
            return found

        return run_transposed


class _ArrayFields(ctypes.Structure):
    """The start of NumPy's `PyArrayObject`, which is part of its stable binary interface."""

    _fields_ = (
        ("header", ctypes.c_char * object.__basicsize__),
        ("data", ctypes.c_void_p),
        ("ndim", ctypes.c_int),
        ("shape_and_strides", ctypes.c_void_p),  # one block holds both
        ("strides_base_and_dtype", ctypes.c_void_p * 3),
        ("flags", ctypes.c_int),
    )


def _rearranged(owner: NDArray, view: NDArray) -> NDArray:
    """Give `owner` the layout of its transposed `view`, which as a result would own no memory.

    NumPy has deprecated setting `strides`, and has no other way.
    """
    mine, theirs = _ArrayFields.from_address(id(owner)), _ArrayFields.from_address(id(view))
    ctypes.memmove(mine.shape_and_strides, theirs.shape_and_strides, 2 * 8 * owner.ndim)
    mine.flags = mine.flags & ~_CONTIGUITY | theirs.flags & _CONTIGUITY
    return owner


def transposed(arrays: Sequence[NDArray], axes: Axes) -> list[NDArray]:
    return [x.transpose(axes[i]) if i in axes else x for i, x in enumerate(arrays)]


def _memory_order(node: Node, layout: Layout | None) -> tuple[int, ...] | None:
    """Return the axes from the largest stride to the smallest, unless that is C order."""
    if layout is None or layout.strides is None or node.nbytes < _MIN_BYTES:
        return None
    strides = layout.strides
    moving = [axis for axis, length in enumerate(node.shape) if length > 1 and strides[axis]]
    ordered = sorted(moving, key=lambda axis: -abs(strides[axis]))
    if ordered == moving:
        return None
    moved = dict(zip(moving, ordered))
    return tuple(moved.get(axis, axis) for axis in range(node.ndim))


def in_memory_order(job: Job) -> tuple[Job, Transposition] | None:
    """Return the same job on arguments transposed into the order of their memory, if it helps."""
    graph = job.graph
    orders = map(_memory_order, graph.parameters, job.layouts)
    arguments = {index: axes for index, axes in enumerate(orders) if axes}
    large = {i for i, x in enumerate(graph.outputs) if x.nbytes >= _MIN_BYTES and x.ndim > 1}
    wished = {output: axes for output, axes in job.orders or () if output in large}
    # Results in C order need one transposing pass either way, and it is best fused with the loads.
    is_free = job.orders is not None and not large
    if not (wished or (is_free and arguments) or any(i in arguments for _, i in job.writes)):
        return None
    leaves, views, layouts = list(graph.parameters), list(graph.parameters), list(job.layouts)
    for index, axes in arguments.items():
        node, layout = leaves[index], layouts[index]
        assert layout is not None
        assert layout.strides is not None
        shape, strides = (tuple(x[axis] for axis in axes) for x in (node.shape, layout.strides))
        leaves[index], layouts[index] = (
            parameter(Spec(shape, node.dtype)),
            layout_for(shape, strides),
        )
        views[index] = permute(leaves[index], inverse(axes))
    outputs, results = graph(*views), {}
    wished |= {output: arguments[index] for output, index in job.writes if index in arguments}
    for output, axes in wished.items():
        outputs[output], results[output] = permute(outputs[output], axes), inverse(axes)
    job = job._replace(graph=Graph(leaves, outputs), layouts=tuple(layouts))
    return job, Transposition(arguments, results)
