"""A jitted function as a C function, for the shapes of some examples."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, wrap
from lazyarr.api.arrays.cell import detached
from lazyarr.capture.entry import evaluated
from lazyarr.functional import trees
from lazyarr.functional.jit.arguments import Parameters
from lazyarr.functional.jit.compiled import Compiled
from lazyarr.functional.jit.traces import Refusal
from lazyarr.functional.tracing import is_array, is_numeric
from lazyarr.ir.dtypes import as_dtype
from lazyarr.ir.graph import Graph, parameter
from lazyarr.ir.node import Spec
from lazyarr.ir.trace import format_origin
from lazyarr.runtime.export import Exported
from lazyarr.schedule.job import Job


def export(
    function: Callable[..., Any], parameters: Parameters, examples: Sequence[Any]
) -> Exported:
    """Arrays and floats among `examples` become the C function's inputs. All else is fixed."""
    leaves, tree = trees.flatten(tuple(examples))
    is_static = [
        parameters.includes(parameters.static, place)
        for place, example in enumerate(examples)
        for _ in trees.flatten(example)[0]
    ]
    varying = [
        i
        for i, x in enumerate(leaves)
        if (is_array(x) or isinstance(x, float | complex)) and not is_static[i]
    ]
    arrays = [
        np.array(x, as_dtype(x.dtype), order="C") for x in (np.asarray(leaves[i]) for i in varying)
    ]

    def flat(*inputs: Array) -> list[Array]:
        given = dict(zip(varying, inputs))
        arguments = trees.unflatten(tree, [given.get(i, x) for i, x in enumerate(leaves)])
        results = trees.flatten(evaluated(function)(*arguments))[0]
        return [wrap(detached(operands.as_node(x))) for x in results if is_numeric(x)]

    trace = Compiled(flat).capture(arrays, {})
    if isinstance(trace, Refusal):
        if (problem := trace.declined.problem) is None:
            raise ValueError("cannot export a function that raises on its examples")
        raise ValueError(f"cannot export {format_origin(problem.origin)}: {problem.reason}")
    captured, values = trace.captured, trace.program.arrays(trace.inputs(arrays, {}))
    positions = {id(x): i for i, x in enumerate(values)}
    own = [positions.get(id(x)) for x in arrays]
    if captured.sources.contexts or len(captured.writes) > len(
        set(own).intersection(captured.written)
    ):
        changed = ", ".join(captured.writes) or "a random generator"
        raise ValueError(f"cannot export a function that changes what is outside it: {changed}")

    graph, results = captured.graph, len(captured.replay.kinds)
    order = [*own, *(i for i in range(len(values)) if i not in own)]
    inputs = [
        parameter(Spec(x.shape, x.dtype)) if i is None else graph.parameters[i]
        for i, x in zip(own, arrays)
    ]
    inputs += [graph.parameters[i] for i in order[len(own) :] if i is not None]
    fixed = {
        position: np.array(values[i], inputs[position].dtype, order="C")
        for position, i in enumerate(order)
        if position >= len(own) and i is not None
    }
    if len(graph.outputs) > results + len(captured.written):  # the token, which nobody reads
        fixed[len(inputs) + results] = np.empty((), bool)
    writes = tuple((output, order.index(i)) for output, i in enumerate(captured.written, results))
    return Exported(Job(Graph(inputs, graph.outputs), (None,) * len(inputs), writes), fixed)
