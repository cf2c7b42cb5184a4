"""The whole of scheduling: from a job to kernels, library calls and buffers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lazyarr.ir.graph import PARAMETER, toposort
from lazyarr.ir.node import Node, Op
from lazyarr.ir.trace import blaming
from lazyarr.ops.elementwise import CAST
from lazyarr.ops.movement import RESHAPE, whole
from lazyarr.rewrite import simplify
from lazyarr.schedule.buffers import BufferLayout, Uses, assign, lay_out_temporaries
from lazyarr.schedule.chains import alone
from lazyarr.schedule.fusion import Fusion, NumpyStep
from lazyarr.schedule.hazards import is_write
from lazyarr.schedule.in_place import StorageAssignment, StoredValue, copy_stage
from lazyarr.schedule.instructions import (
    Storage,
)
from lazyarr.schedule.job import Job
from lazyarr.schedule.journaling import Journaling, journaling
from lazyarr.schedule.order import readers_first
from lazyarr.schedule.partial_writes import partial_writes
from lazyarr.schedule.strips import into_kernels
from lazyarr.schedule.target import Target
from lazyarr.schedule.tiling import Kernel, tile
from lazyarr.schedule.transposition import Transposition, in_memory_order
from lazyarr.schedule.zeros import with_untouched_zeros

UNINTERRUPTED_WORK = 1 << 30
"""More work than this returns to Python on the way, where Ctrl-C can stop it."""

_SMALL_COPY_BYTES = 4096

# Copies an argument that is returned as it is, or makes an empty result: no job for a kernel.
COPY = Op(name="copy", infer=lambda x: x.spec, numpy=np.asarray)


@dataclass(eq=False)
class Plan:
    job: Job
    nodes: list[Node]
    """The rewritten graph, in order."""
    outputs: list[Node]
    fired: Counter[str]
    steps: list[Kernel | NumpyStep]
    copies_back: list[Kernel]
    """Run last: they put written arguments' values in their memory."""
    results: list[StoredValue]
    """Where each output ends up."""
    places: dict[Node, StoredValue]
    """Where the nodes are that library calls read and write."""
    memory: BufferLayout
    in_place: set[Node]
    """The updates and scatters that change their array where it lies."""
    donated: set[Storage]
    journaling: Journaling
    """What it saves of the written arguments, since it overwrites them as it goes."""
    transposition: Transposition | None
    """How to get the arguments of `job` from the caller's, and the caller's results from its."""


def make_plan(job: Job, target: Target, *, rewrites: bool = True, wrapped: bool = False) -> Plan:
    """Return the steps that compute `job`, and the memory that they use.

    The graph is rewritten, ordered, and fused into groups. Each group is lowered to stages, stages
    that share their outer loops are chained into kernels, and buffers are assigned last. Softmax
    has three groups (maximum, sum and division), which become one kernel that goes row by row.

    With `wrapped`, the caller promises to run the plan inside its `transposition`.
    """
    transposition = None
    if wrapped and rewrites and (reordered := in_memory_order(job)):
        job, transposition = reordered
    graph = job.graph
    outputs, fired = simplify(graph.outputs, optional=rewrites, permutes_last=bool(transposition))
    written = {output: graph.parameters[index] for output, index in job.writes}
    parameters = {
        node: Storage(node.dtype, node.size, index, layout.strides if layout else None)
        for index, (node, layout) in enumerate(zip(graph.parameters, job.layouts, strict=True))
    }
    donated = _donated(job, list(parameters.values()))
    strided = {node for node, storage in parameters.items() if storage.strides}
    if job.allocates_zeros:
        outputs = with_untouched_zeros(outputs, written)
    partial = partial_writes(outputs, written, strided)
    by_kernel = bool(job.writes) or not job.copies_back
    outputs = _with_own_memory(partial.outputs, written, by_kernel=by_kernel)
    nodes = toposort(outputs)
    destinations = {outputs[output]: parameters[node] for output, node in written.items()}
    strided.update(_written_in_place(nodes, {x for x in strided if parameters[x] in donated}))

    nodes = readers_first(nodes)
    tasks = Fusion(nodes, [*outputs, *partial.copies], strided).tasks
    partly_written = {parameters[x] for x in partial.chains}
    pinned = partial.pinned if job.copies_back else set()
    placement = StorageAssignment(
        tasks,
        strided,
        dict(parameters),
        outputs,
        destinations,
        donated,
        pinned,
        partly_written,
        reuse=rewrites,
    )
    results = [placement.place(node) for node in outputs]
    for place in results:
        place.storage.is_output = True
    places = {
        node: placement.place(node)
        for step in placement.steps
        if isinstance(step, NumpyStep)
        for node in step.sources + step.results
    }
    outside = {place.storage for place in (*results, *places.values())}
    steps = into_kernels(
        placement.steps,
        target,
        lambda s: s not in outside and s.parameter is None and not s.destination,
    )
    uses = [step if isinstance(step, Kernel) else _uses(step, places) for step in steps]
    memory = assign(uses, parameters.values(), donated, set(destinations.values()), reuse=rewrites)

    copies_back = []
    for output, node in written.items() if job.copies_back else ():
        source, argument = results[output], StoredValue(outputs[output], parameters[node])
        if memory.buffers[source.storage] is not memory.buffers[argument.storage]:
            memory.buffers[source.storage].result = None
            late = [
                (write.shape, write.params["region"])
                for write in partial.chains.get(node, ())
                if write not in pinned and placement.storages[write] is not argument.storage
            ]
            for box in dict.fromkeys(late or [(node.shape, whole(node.shape))]):
                copies_back += tile(alone(copy_stage(source, argument, *box)), target)
            results[output] = argument
    lay_out_temporaries(memory)
    # After a failure Python reads even the `mutable` ones again.
    kept = {memory.buffers[x] for x in (donated if job.is_resumable else destinations.values())}
    return Plan(
        job,
        nodes,
        outputs,
        fired,
        steps,
        copies_back,
        results,
        places,
        memory,
        placement.in_place,
        donated,
        journaling(steps, memory, kept, fails_later=False),
        transposition,
    )


def _donated(job: Job, parameters: Sequence[Storage]) -> set[Storage]:
    """Return the parameters that the plan may overwrite as it goes."""
    written = {index for _, index in job.writes}
    return {
        parameters[i] for i in job.mutable | written if i in written or not parameters[i].strides
    }


def _written_in_place(nodes: Sequence[Node], arrays: set[Node]) -> set[Node]:
    """Return `arrays`, with the later versions that may come to lie in their memory."""
    for node in nodes if arrays else ():
        if is_write(node) and node.inputs[0] in arrays:
            arrays.add(node)
    return arrays


def _with_own_memory(
    outputs: Sequence[Node], written: dict[int, Node], *, by_kernel: bool
) -> list[Node]:
    """Wrap in a copy each output that would otherwise share an argument's memory or another's."""
    result, taken = list(outputs), set()
    for index, node in sorted(enumerate(outputs), key=lambda item: item[0] not in written):
        if index in written and not node.size:
            node = written[index]
        owner = node
        while owner.op is RESHAPE:
            owner = owner.inputs[0]
        is_unchanged = node is written.get(index)
        if not is_unchanged and (owner.op is PARAMETER or owner in taken or not node.size):
            with blaming(node.origin):
                # A library call would keep a small plan from being one native call.
                is_quicker = node.nbytes <= _SMALL_COPY_BYTES and any(x.inputs for x in outputs)
                is_cast = node.size and (by_kernel or is_quicker)
                node = CAST(node, dtype=node.dtype) if is_cast else COPY(node)
        taken.add(owner)
        result[index] = node
    return result


def _uses(call: NumpyStep, places: dict[Node, StoredValue]) -> Uses:
    reads, writes = ([places[n].storage for n in nodes] for nodes in (call.sources, call.results))
    return Uses(reads, writes)
