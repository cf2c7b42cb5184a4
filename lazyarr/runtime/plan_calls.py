"""The library calls of a plan, which Python makes between its kernels."""

from collections.abc import Mapping

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.interpret import Prepare, apply
from lazyarr.ir.node import MultiOp, Node
from lazyarr.ops.movement import Movement, viewed
from lazyarr.ops.resizing import Resize
from lazyarr.ops.sources import CONSTANT
from lazyarr.runtime.allocator import allocate
from lazyarr.runtime.libraries import library_call
from lazyarr.schedule.buffers import Buffer
from lazyarr.schedule.fusion import NumpyStep
from lazyarr.schedule.plan import Plan

UNUSED: NDArray = np.zeros(1, np.int64)
"""Stands for a base that is not there."""


class PlanCalls:
    def __init__(self, plan: Plan, bases: Mapping[Buffer, int], prepare: Prepare) -> None:
        self._memory, self._places, self._bases = plan.memory, plan.places, bases
        self._workspace = max(bases.values(), default=0)  # library results share their slots
        calls = [step.node for step in plan.steps if isinstance(step, NumpyStep)]
        self._calls = {node: library_call(node, prepare) for node in calls}
        operands = (viewed(x) for call in calls for x in call.inputs)
        self._constants: dict[Node, NDArray] = {
            x: apply(x, ()) for x in operands if x.op is CONSTANT and not plan.job.symbols
        }

    def _array(self, node: Node, bases: list[NDArray], resized: Resize) -> NDArray:
        """Return the memory of a stored node, or of a view of one."""
        views = []
        while isinstance(node.op, Movement):
            views.append(node)
            node = node.inputs[0]
        shape = resized(node.shape)
        if node.op is CONSTANT:
            array = self._constants[node] if self._constants else apply(resized(node), ())
        elif (buffer := self._buffer(node)).dtype is not None:
            array = bases[self._bases[buffer] - 1].reshape(shape)
        elif buffer in self._bases:
            array = np.ndarray(shape, node.dtype, bases[self._bases[buffer] - 1])
        else:
            array = np.ndarray(shape, node.dtype, bases[self._workspace], resized(buffer.offset))
        for view in reversed(views):
            array = view.op.numpy(array, **resized(view.params))
        return np.asarray(array)

    def _buffer(self, node: Node) -> Buffer:
        return self._memory.buffers[self._places[node].storage]

    def run(self, call: NumpyStep, bases: list[NDArray], resized: Resize) -> None:
        slots = [self._bases[self._buffer(result)] - 1 for result in call.results]
        for slot in slots:
            bases[slot] = UNUSED  # frees a dead result before the next is made
        operands = [self._array(x, bases, resized) for x in call.node.inputs]
        value = self._calls[call.node](resized(call.node), operands)
        taken = set()
        for result, slot in zip(call.results, slots):
            is_picked = isinstance(call.node.op, MultiOp)
            array = np.asarray(value[result.params["index"]] if is_picked else value, result.dtype)
            # Every operand is a view, so an array that is none is new.
            is_new = not isinstance(array.base, np.ndarray) and id(array) not in taken
            taken.add(id(array))
            shape = resized(result.shape)
            if is_new and array.flags.carray and array.shape == shape:
                bases[slot] = array
            else:
                bases[slot] = allocate(shape, result.dtype)
                bases[slot][...] = array
