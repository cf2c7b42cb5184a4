"""An undo log, so that a plan which may raise can still write to its arguments in place.

Without one, such a plan makes an argument's new value in other memory and copies it in at the
end. That is two passes over the array, even to change one element.
"""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from lazyarr.ir.dtypes import NDArray, Shape
from lazyarr.ir.graph import toposort
from lazyarr.ir.interpret import Runner
from lazyarr.ir.node import Node, Op
from lazyarr.ir.trace import blaming
from lazyarr.ops.assembly import SCATTER, UPDATE
from lazyarr.ops.movement import RESHAPE, Region, as_index, whole
from lazyarr.schedule.job import Job, Layout

# The time that saving takes, as the bytes that could be copied instead.
_COST_OF_UPDATE = 16 << 10
_COST_OF_SCATTER = 256 << 10
_COST_PER_BYTE = 8


class _Journal:
    """The elements that one run has overwritten, oldest first."""

    def __init__(self, arguments: Sequence[NDArray]) -> None:
        self._arguments = arguments
        self._entries: list[tuple[NDArray, Any, NDArray]] = []

    def save(self, parameter: int, shape: Shape, index: Any) -> None:
        array = self._arguments[parameter].reshape(shape)
        self._entries.append((array, index, array[index].copy()))

    def roll_back(self) -> None:
        for array, index, old in reversed(self._entries):
            array[index] = old


_journal: ContextVar[_Journal | None] = ContextVar("journal", default=None)


def _save(values: NDArray, *indices: NDArray, parameter: int, shape: Shape) -> NDArray:
    if journal := _journal.get():
        journal.save(parameter, shape, tuple(index.copy() for index in indices))
    return values


# The values of a scatter, once the elements that it will overwrite are in the journal.
SAVE = Op(name="save_overwritten", infer=lambda values, *_, **__: values.spec, numpy=_save)


class UndoLog(NamedTuple):
    regions: list[tuple[int, Shape, Region]]
    """What is saved before a run: regions of arguments, each seen with some shape."""

    def around(self, run: Runner) -> Runner:
        """Return `run`, made to leave its arguments as they were if it raises."""

        def guarded(*arguments: NDArray) -> Sequence[NDArray]:
            journal = _Journal(arguments)
            for parameter, shape, region in self.regions:
                journal.save(parameter, shape, as_index(region))
            token = _journal.set(journal)
            try:
                return run(*arguments)
            except BaseException:
                journal.roll_back()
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
    return (_saving(outputs, scatters), UndoLog(regions)) if repays else None


def _small_writes(node: Node, parameter: Node, layout: Layout | None) -> list[Node] | None:
    """Return the writes that turn `parameter` into `node`, if they are all that does, and small."""
    writes, cost = [], 0
    while node is not parameter:
        if node.op in (UPDATE, SCATTER):
            writes.append(node)
            cost += _COST_OF_UPDATE if node.op is UPDATE else _COST_OF_SCATTER
            cost += _COST_PER_BYTE * node.inputs[1].nbytes
        elif node.op is not RESHAPE or layout is not None:
            return None
        node = node.inputs[0]
    return writes if cost <= parameter.nbytes else None


def _saving(outputs: Sequence[Node], scatters: Mapping[Node, int]) -> list[Node]:
    """Make each of the `scatters` wait for a step that saves what it overwrites."""
    if not scatters:
        return list(outputs)
    new: dict[Node, Node] = {}
    for node in toposort(outputs):
        inputs = [new[source] for source in node.inputs]
        if node in scatters:
            with blaming(node.origin):
                inputs[1] = SAVE(*inputs[1:], parameter=scatters[node], shape=node.shape)
        new[node] = node.with_inputs(inputs) if inputs else node
    return [new[node] for node in outputs]
