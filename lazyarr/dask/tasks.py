"""The Dask graph of some nodes. This is the only module that imports Dask."""

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import dask
import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from dask.tokenize import tokenize
from dask.utils import parse_bytes

from lazyarr.dask import boxes, worker
from lazyarr.dask.axes import is_opaque
from lazyarr.dask.blocks import work_of
from lazyarr.dask.boxes import Box, Grid
from lazyarr.dask.stages import Demand, Finish, Result, Splitter, TaskGroup
from lazyarr.dask.worker import Fragment, TaskProgram
from lazyarr.ir.dtypes import NDArray, Shape
from lazyarr.ir.graph import Graph, toposort
from lazyarr.ir.node import Node, Op
from lazyarr.lazy.lock import graph_lock
from lazyarr.ops.elementwise import ADD
from lazyarr.ops.movement import as_index, region_shape, whole
from lazyarr.ops.sources import BUFFER, IOTA, External
from lazyarr.rewrite import lowering
from lazyarr.rewrite.engine import Rule, rewrite
from lazyarr.runtime.settings import Settings, current

Key = tuple[Any, ...]

_FAN_IN = 8
_SEND_WHOLE_BYTES = 1 << 16
"""An array this small is sent whole to a task that needs part of it."""


def _open_up(node: Node) -> Node | None:
    """Expand a composite that could not be split otherwise. All other rules run in the tasks."""
    return lowering.expand(node) if is_opaque(node) else None


def evaluate(roots: Sequence[Node]) -> list[NDArray]:
    """Compute `roots` on the active scheduler, as new C-ordered arrays."""
    values = dask.compute(*to_dask(roots))
    return [np.require(value, root.dtype, ["C", "O", "W"]) for value, root in zip(values, roots)]


def to_dask(roots: Sequence[Node], chunks: Any = None) -> list[Any]:
    """Return a Dask array for each of `roots`, in `chunks` if given. Nothing is computed."""
    with graph_lock:
        leaves = [n for n in toposort(roots) if n.op is BUFFER or isinstance(n.op, External)]
        graph = Graph(leaves, roots)
        sources = [_own_copy(leaf) for leaf in leaves]
    # Dask runs one task on each thread that it was given. Tasks always compile, so that
    # a value that two of them compute has the same bits.
    settings = replace(current.settings, threads=1)
    if settings.backend == "auto":
        settings = replace(settings, backend="numba")
    chunk_bytes = parse_bytes(dask.config.get("array.chunk-size"))
    grids = [None if chunks is None else _requested(root, chunks) for root in roots]
    data = [s.params["value"] if s.op is BUFFER else s.params["array"].name for s in sources]
    token = tokenize(graph, data, grids, settings, chunk_bytes)

    outputs, _ = rewrite(graph(*sources), [Rule((Op,), _open_up)], merge=True)
    splitter = Splitter(toposort(outputs), list(zip(outputs, grids)), chunk_bytes)
    writer = _TaskWriter(token, splitter.stages, settings)
    arrays = [s.params["array"] for s in sources if s.op is not BUFFER]
    layers = writer.layers(arrays)
    return [
        dask.array.Array(
            layers,
            writer.names[result],
            boxes.chunks_of(result.grid),
            meta=np.empty((0,) * result.node.ndim, result.node.dtype),
        )
        for result in splitter.results
    ]


def _own_copy(leaf: Node) -> Node:
    """Return a source that neither an evaluation nor the user will change."""
    if leaf.op is BUFFER:
        return BUFFER(value=np.array(leaf.params["value"], leaf.dtype, order="C"), borrowed=False)
    return leaf.with_inputs(())


def _requested(node: Node, chunks: Any) -> Grid:
    lengths = dask.array.core.normalize_chunks(chunks, node.shape, dtype=node.dtype)
    if any(math.isnan(length) or length < 0 for axis in lengths for length in axis):
        raise ValueError(f"chunk sizes must be known and not negative, not {chunks}")
    return tuple(
        tuple(dict.fromkeys(bounds)) if bounds[-1] else (0, 0) for bounds in boxes.grid_of(lengths)
    )


class _TaskWriter:
    """Writes the tasks of `stages`, in one layer for each name."""

    def __init__(self, token: str, stages: Sequence[TaskGroup], settings: Settings) -> None:
        self._token, self._settings = token, settings
        self._counter = itertools.count()
        self._tasks: dict[str, dict[Key, Any]] = defaultdict(dict)
        self._made: dict[Hashable, Key] = {}
        self._grids: dict[Node, Grid] = {}
        self.names = {r: self._name("lazyarr") for stage in stages for r in stage.results}
        self._data = self._name("data")
        for stage in stages:
            self._write(stage)

    def layers(self, arrays: Sequence[Any]) -> Any:
        """Return the tasks, together with those of the Dask `arrays` that they read."""
        reads = {
            name: {
                key[0] for task in tasks.values() for key in task.dependencies if key not in tasks
            }
            for name, tasks in self._tasks.items()
        }
        beneath = HighLevelGraph.merge(*(array.dask for array in arrays))
        return HighLevelGraph({**beneath.layers, **self._tasks}, {**beneath.dependencies, **reads})

    def _name(self, prefix: str) -> str:
        return f"{prefix}-{tokenize(self._token, next(self._counter))}"

    def _add(self, key: Key, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        self._tasks[key[0]][key] = Task(key, function, *arguments)
        return TaskRef(key)

    def _once(self, name: str, identity: Hashable, make: Callable[[Key], Any]) -> TaskRef:
        """Return the task that `make` gives, shared by all who ask with the same `identity`."""
        if (name, identity) not in self._made:
            key = self._made[name, identity] = (name, len(self._tasks[name]))
            self._tasks[name][key] = make(key)
        return TaskRef(self._made[name, identity])

    def _write(self, stage: TaskGroup) -> None:
        keys = {}
        for result in stage.results:
            name = self.names[result] if result.finish is Finish.NOTHING else self._name("partial")
            keys[result] = [(name, *index) for index in boxes.indices(result.grid + result.folded)]
        plans, halos, fused = self._name("plan"), self._name("halo"), self._name("fused")
        for task, (graph, arguments) in enumerate(work_of(stage)):
            program = functools.partial(DataNode, value=TaskProgram(graph, self._settings))
            plan = self._once(plans, graph, program)
            pieces = [self._read(use, box, halos) for use, box in arguments]
            layout = tuple(tuple(part for part, _ in argument) for argument in pieces)
            chunks = [chunk for argument in pieces for _, chunk in argument]
            if len(keys) == 1:
                self._add(keys[stage.results[0]][task], worker.run, plan, layout, *chunks)
                continue
            values = self._add((fused, task), worker.run, plan, layout, *chunks)
            for position, result in enumerate(stage.results):
                self._add(keys[result][task], operator.getitem, values, position)
        for result in stage.results:
            if result.finish is Finish.TREE:
                self._write_trees(result, keys[result])
            elif result.finish is not Finish.NOTHING:
                self._write_carries(result, keys[result])

    def _read(self, use: Demand, box: Box, halos: str) -> list[tuple[Fragment, Any]]:
        """Return the parts of one argument, each with the chunk that holds it."""
        node = use.node
        if use.stored is not None:
            name, grid = self.names[use.stored], use.stored.grid
        elif node.op is IOTA:
            return [(Fragment((), (), ()), box[0].start)]
        elif node.op is BUFFER:
            held = whole(node.shape) if node.nbytes <= _SEND_WHOLE_BYTES else box
            value = node.params["value"][as_index(held)]
            chunk = self._once(self._data, (node, held), lambda key: DataNode(key, value))
            return [(Fragment(value.shape, boxes.relative(box, held), ()), chunk)]
        else:
            name, grid = node.params["array"].name, self._grid_of(node)
        parts = []
        for index in boxes.blocks_meeting(grid, box):
            held = boxes.block(grid, index)
            common = boxes.overlap(held, box)
            part = Fragment(region_shape(held), *(boxes.relative(common, b) for b in (held, box)))
            chunk, size = TaskRef((name, *index)), boxes.volume(held)
            if size * node.dtype.itemsize > _SEND_WHOLE_BYTES and 2 * boxes.volume(common) <= size:
                chunk = self._cut(halos, chunk, part.shape, part.source)
                shape = region_shape(common)
                part = Fragment(shape, whole(shape), part.target)
            parts.append((part, chunk))
        return parts

    def _grid_of(self, source: Node) -> Grid:
        if source not in self._grids:
            self._grids[source] = boxes.grid_of(source.params["array"].chunks)
        return self._grids[source]

    def _cut(self, name: str, chunk: TaskRef, shape: Shape, box: Box) -> TaskRef:
        return self._once(name, (chunk.key, box), lambda k: Task(k, worker.cut, chunk, shape, box))

    def _write_trees(self, result: Result, partials: list[Key]) -> None:
        ufunc = result.node.params.get("combine", ADD).ufunc
        name, count = self._name("combine"), math.prod(len(b) - 1 for b in result.folded)
        for position, index in enumerate(boxes.indices(result.grid)):
            level = list(map(TaskRef, partials[position * count : (position + 1) * count]))
            while len(level) > _FAN_IN:
                level = [
                    self._add((name, len(self._tasks[name])), worker.combine, ufunc, *group)
                    for group in (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
                ]
            self._add((self.names[result], *index), worker.combine, ufunc, *level)

    def _write_carries(self, result: Result, partials: list[Key]) -> None:
        ufunc, axis = result.node.params["combine"].ufunc, result.node.params["axis"]
        name = self.names[result]
        carries: dict[Hashable, list[TaskRef]] = defaultdict(list)
        label = self._name("carry")
        for index, key in zip(boxes.indices(result.grid), partials):
            before = carries[index[:axis], index[axis + 1 :]]
            block = TaskRef(key)
            if result.finish is Finish.OFFSETS:
                self._add((name, *index), worker.combine, ufunc, *before, block)
                carry = Task((label, *index), worker.carry, ufunc, axis, block, *before)
            else:
                block = self._add((name, *index), worker.accumulate, ufunc, axis, block, *before)
                carry = Task((label, *index), worker.carry, ufunc, axis, block)
            # In the blocks' layer, since in a chain the two depend on each other.
            self._tasks[name][carry.key] = carry
            before[:] = [TaskRef(carry.key)]
