"""An undo log, so that a plan which may raise can still write to its arguments in place.

Without one, such a plan makes an argument's new value in other memory and copies it in at the
end. That is two passes over the array, even to change one element.
"""

from collections.abc import Hashable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ir.dtypes import NDArray, Shape
from lazyarr.ir.graph import toposort
from lazyarr.ir.interpret import Runner
from lazyarr.ir.keys import exact_equality
from lazyarr.ir.node import Node, Op
from lazyarr.ir.trace import blaming
from lazyarr.ops.assembly import GATHER, SCATTER, UPDATE
from lazyarr.ops.counting import counting_axes
from lazyarr.ops.movement import BROADCAST, RESHAPE, Region, as_index, broadcast, whole
from lazyarr.schedule.job import Job, Layout

# The time that saving takes, as the bytes that could be copied instead.
_COST_OF_UPDATE = 16 << 10
_COST_OF_SCATTER = 256 << 10
_COST_PER_BYTE = 4


@exact_equality
class _Overwritten(NamedTuple):
    """Elements of an argument, which is seen with `shape`, as they were before a write."""

    parameter: int
    shape: Shape
    position: Any
    values: NDArray


_journal: ContextVar[list[_Overwritten] | None] = ContextVar("journal", default=None)
"""What the current run has overwritten, oldest first."""


def _save(passed: NDArray, old: NDArray, *indices: NDArray, **array: Any) -> NDArray:
    if (journal := _journal.get()) is not None:
        position = tuple(index.copy() for index in indices)
        journal.append(_Overwritten(**array, position=position, values=old.copy()))
    return passed


# Its first operand, once the `old` elements at the `indices` are in the journal.
SAVE = Op(name="save_overwritten", infer=lambda passed, *_, **__: passed.spec, numpy=_save)


@exact_equality
class UndoLog(NamedTuple):
    regions: list[tuple[int, Shape, Any]]
    """What is saved before a run: NumPy indices into arguments, each seen with some shape."""

    def around(self, run: Runner) -> Runner:
        """Return `run`, made to leave its arguments as they were if it raises."""

        def guarded(*arguments: NDArray) -> Sequence[NDArray]:
            journal = [
                _Overwritten(i, shape, index, arguments[i].reshape(shape)[index].copy())
                for i, shape, index in self.regions
            ]
            token = _journal.set(journal)
            try:
                return run(*arguments)
            except BaseException:
                for parameter, shape, position, values in reversed(journal):
                    arguments[parameter].reshape(shape)[position] = values
                raise
            finally:
                _journal.reset(token)

        return guarded


def with_undo_log(
    job: Job, outputs: Sequence[Node], written: Mapping[int, int]
) -> tuple[list[Node], UndoLog] | None:
    """Return outputs that log their writes, and the log, if that is cheaper than copying.

    `written` maps an output to the parameter that must end up holding it. For `x[:10] = 1;
    x[i] += y`, ten elements are saved before the run, and `x[i]` once the plan has computed `i`.
    An argument that changes all over is saved whole, so that all of them roll back together.
    """
    regions: list[tuple[int, Shape, Region]] = []
    scatters: dict[Node, int] = {}
    repays = False
    for output, index in written.items():
        parameter = job.graph.parameters[index]
        writes = _small_writes(outputs[output], parameter, job.layouts[index])
        if writes is None:
            regions.append((index, parameter.shape, whole(parameter.shape)))
            continue
        repays = repays or bool(writes)
        regions += [(index, w.shape, w.params["region"]) for w in writes if w.op is UPDATE]
        scatters.update((write, index) for write in writes if write.op is SCATTER)
    if not repays:
        return None
    return _saving(outputs, scatters), UndoLog([(i, s, as_index(r)) for i, s, r in regions])


def _small_writes(node: Node, parameter: Node, layout: Layout | None) -> list[Node] | None:
    """Return the writes that turn `parameter` into `node`, if they are all that does, and small.

    Of several writes to the same elements, only the first is returned.
    """
    writes: dict[Hashable, Node] = {}
    while node is not parameter:
        if node.op in (UPDATE, SCATTER):
            writes[node.shape, node.params.get("region"), node.inputs[2:]] = node
        elif node.op is not RESHAPE or layout is not None:
            return None
        node = node.inputs[0]
    cost = sum(
        (_COST_OF_UPDATE if write.op is UPDATE else _COST_OF_SCATTER)
        + _COST_PER_BYTE * write.inputs[1].nbytes
        for write in writes.values()
    )
    return list(writes.values()) if cost <= parameter.nbytes else None


def _saving(outputs: Sequence[Node], scatters: Mapping[Node, int]) -> list[Node]:
    """Make each of the `scatters` wait for a step that saves what it overwrites."""
    if not scatters:
        return list(outputs)
    new: dict[Node, Node] = {}
    for node in toposort(outputs):
        inputs = [new[source] for source in node.inputs]
        if node in scatters:
            with blaming(node.origin):
                inputs[2:] = _after_saving(inputs[0], inputs[2:], scatters[node])
        new[node] = node.with_inputs(inputs) if inputs else node
    return [new[node] for node in outputs]


def _after_saving(array: Node, indices: list[Node], parameter: int) -> list[Node]:
    """Return the same indices, one of which passes through the step that saves `array[indices]`."""
    compact = [x.inputs[0] if x.op is BROADCAST else x for x in indices]
    if np.broadcast_shapes(*(x.shape for x in compact)) != indices[0].shape:
        compact = indices
    counting = counting_axes(array, indices)  # these stay as they are, to be seen as strides
    axis = min(range(len(indices)), key=counting.__contains__)
    old = GATHER(array, *indices)
    passed = SAVE(compact[axis], old, *compact, parameter=parameter, shape=array.shape)
    return [*indices[:axis], broadcast(passed, indices[axis].shape), *indices[axis + 1 :]]
