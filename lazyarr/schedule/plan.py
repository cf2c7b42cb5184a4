"""The whole of scheduling: from a job to kernels, library calls and buffers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lazyarr.ir.facts import can_fail, work
from lazyarr.ir.graph import PARAMETER, Graph, toposort
from lazyarr.ir.node import Node, Op
from lazyarr.ir.trace import blaming
from lazyarr.ops.elementwise import CAST
from lazyarr.ops.movement import RESHAPE, whole
from lazyarr.rewrite import simplify
from lazyarr.schedule.buffers import Memory, Uses, assign, lay_out_temporaries
from lazyarr.schedule.chains import alone, chain_stages
from lazyarr.schedule.fusion import Fusion, LibraryCall
from lazyarr.schedule.in_place import Place, Staging, copy_stage
from lazyarr.schedule.job import Job
from lazyarr.schedule.order import readers_first
from lazyarr.schedule.stage import Storage
from lazyarr.schedule.tiling import Kernel, tile

UNINTERRUPTED_WORK = 1 << 30
"""More work than this returns to Python on the way, where Ctrl-C can stop it."""

# Copies an argument that is returned as it is, or makes an empty result: no job for a kernel.
COPY = Op(name="copy", infer=lambda x: x.spec, numpy=np.asarray)


@dataclass(eq=False)
class Plan:
    job: Job
    nodes: list[Node]
    """The rewritten graph, in order."""
    outputs: list[Node]
    fired: Counter[str]
    steps: list[Kernel | LibraryCall]
    copies_back: list[Kernel]
    """Run last and without interruption: they put written arguments' values in their memory."""
    results: list[Place]
    """Where each output ends up."""
    places: dict[Node, Place]
    """Where the nodes are that library calls read and write."""
    memory: Memory
    in_place: set[Node]
    """The updates and scatters that change their array where it lies."""
    donated: set[Storage]
    is_atomic: bool
    """Whether it writes to arguments as it goes, and so must not be interrupted."""


def make_plan(job: Job, vector_bytes: int, *, rewrites: bool = True) -> Plan:
    graph = _simplified_whole(job.graph)
    job = job._replace(graph=graph)
    outputs, fired = simplify(graph.outputs, optional=rewrites)
    parameters = {
        node: Storage(node.dtype, node.size, index, layout.strides if layout else None)
        for index, (node, layout) in enumerate(zip(graph.parameters, job.layouts, strict=True))
    }
    strided = {node for node, storage in parameters.items() if storage.strides}
    written = {output: graph.parameters[index] for output, index in job.writes}
    outputs = _with_own_memory(outputs, written, by_kernel=bool(job.writes) or not job.copies_back)
    nodes = readers_first(toposort(outputs))
    fusion = Fusion(nodes, outputs, strided)

    mutable = {graph.parameters[index] for index in job.mutable}
    is_atomic = (
        not mutable.issuperset(written.values())
        and not any(map(can_fail, nodes))
        and sum(map(work, nodes)) < UNINTERRUPTED_WORK
    )
    if is_atomic:
        mutable.update(written.values())
    donated = {parameters[node] for node in mutable - strided}
    destinations = {outputs[output]: parameters[node] for output, node in written.items()}
    staging = Staging(fusion, dict(parameters), outputs, destinations, donated, reuse=rewrites)

    steps: list[Kernel | LibraryCall] = []
    for step in chain_stages(staging.steps):
        steps += [step] if isinstance(step, LibraryCall) else tile(step, vector_bytes)
    results = [staging.place(node) for node in outputs]
    for place in results:
        place.storage.is_output = True
    places: dict[Node, Place] = {}
    uses = [step if isinstance(step, Kernel) else _uses(step, staging, places) for step in steps]
    memory = assign(uses, parameters.values(), donated, set(destinations.values()), reuse=rewrites)

    copies_back = []
    for output, node in written.items() if job.copies_back else ():
        source, target = results[output], Place(outputs[output], parameters[node])
        if memory.buffers[source.storage] is not memory.buffers[target.storage]:
            memory.buffers[source.storage].result = None
            stage = copy_stage(source, target, node.shape, whole(node.shape))
            copies_back += tile(alone(stage), vector_bytes)
            results[output] = target
    lay_out_temporaries(memory)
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
        staging.in_place,
        donated,
        is_atomic,
    )


def _simplified_whole(graph: Graph) -> Graph:
    """Apply the rules of primitives that need to see the whole graph."""
    for rule in dict.fromkeys(node.op.simplify for node in graph.nodes if node.op.simplify):
        graph = rule(graph)
    return graph


def _with_own_memory(
    outputs: Sequence[Node], written: dict[int, Node], *, by_kernel: bool
) -> list[Node]:
    """Wrap in a copy each output that would otherwise share an argument's memory or another's."""
    result, taken = [], set()
    for index, node in enumerate(outputs):
        if index in written and not node.size:
            node = written[index]
        home = node
        while home.op is RESHAPE:
            home = home.inputs[0]
        is_unchanged = node is written.get(index)
        if not is_unchanged and (home.op is PARAMETER or home in taken or not node.size):
            with blaming(node.origin):
                node = CAST(node, dtype=node.dtype) if by_kernel and node.size else COPY(node)
        taken.add(home)
        result.append(node)
    return result


def _uses(call: LibraryCall, staging: Staging, places: dict[Node, Place]) -> Uses:
    sources = call.sources
    places.update((node, staging.place(node)) for node in sources + call.results)
    return Uses([places[n].storage for n in sources], [places[n].storage for n in call.results])
