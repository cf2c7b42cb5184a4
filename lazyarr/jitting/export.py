"""A jitted function as a C function, for the shapes of some examples."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, wrap
from lazyarr.api.arrays.cell import detached
from lazyarr.api.arrays.foreign import refuse_foreign
from lazyarr.capture.context import Feature, current, refuse
from lazyarr.capture.library.adoption import adopted
from lazyarr.capture.outside.lifting import lift_fixed
from lazyarr.capture.values.choice import MixedNumber
from lazyarr.capture.values.protocol import AS_TREE, Symbolic, of, opened
from lazyarr.functional import trees
from lazyarr.functional.tracing import is_array, is_numeric
from lazyarr.ir.dtypes import as_dtype
from lazyarr.ir.graph import Graph, parameter
from lazyarr.ir.node import Node, Spec
from lazyarr.ir.trace import format_origin
from lazyarr.jitting.compiled import Compiled
from lazyarr.jitting.parameters import Parameters
from lazyarr.jitting.traces import Refusal
from lazyarr.runtime.c_export import Exported
from lazyarr.schedule.job import Job


def _as_passed(example: Any) -> Any:
    """Return a new object like `example`, in C order. A number stays one: its type promotes."""
    refuse_foreign(example, "export")
    array = np.array(example, order="C")
    if array.dtype != as_dtype(array.dtype):
        raise ValueError(f"cannot export for an example of dtype {array.dtype}: make it native")
    if isinstance(example, np.generic):
        return array[()]
    return array if is_array(example) else array.item()


def _output(path: str, leaf: Any) -> Node:
    """Return the value of a result. The caller's buffer is sure to fit it, or it is refused."""
    if isinstance(leaf, MixedNumber):
        if any(dtype.itemsize != leaf.node.dtype.itemsize for dtype, _ in leaf.types):
            refuse(f"the dtype of `{path}` depends on values: convert it to one")
        return leaf.node
    if of(leaf).has_typed_parts:
        refuse(f"the shape of `{path}` depends on values: return a fixed shape and a mask or count")
    if not is_numeric(leaf):
        refuse(f"`{path}` is {of(leaf).description}, and not always an array or a number")
    return operands.as_node(leaf)


def _flattened(value: Any) -> tuple[list[Any], trees.Tree]:
    return trees.flatten(opened(value, AS_TREE), lambda x: isinstance(x, Symbolic))


def _outputs(function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Array]:
    """Capture the call. All that it gives back must be in the arrays that this returns."""
    arguments = adopted(arguments)
    before, nesting = _flattened(arguments)
    result = of(lift_fixed(function)).call(arguments, {})
    after, new_nesting = _flattened(arguments)
    if new_nesting != nesting or any(map(operator.is_not, before, after)):
        refuse("it changes a container among its arguments: write into the array, or return it")
    leaves, tree = _flattened(result)
    paths = trees.paths(tree, "result")
    return [wrap(detached(_output(*x))) for x in zip(paths, leaves) if not isinstance(x[1], str)]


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
    arrays = [_as_passed(leaves[i]) for i in varying]

    def flat(*inputs: Array) -> list[Array]:
        current().trace.stand_ins.clear()  # C checks no guards, so no input may become a constant
        current().features.add(Feature.EXPORT)
        given = dict(zip(varying, inputs))
        arguments = trees.unflatten(tree, [given.get(i, x) for i, x in enumerate(leaves)])
        return _outputs(function, arguments)

    compiled = Compiled(flat)
    trace = compiled.capture(arrays, {})
    if isinstance(trace, Refusal):
        if (problem := trace.declined.problem) is None:
            raise ValueError("cannot export a function that raises on its examples")
        raise ValueError(f"cannot export {format_origin(problem.origin)}: {problem.reason}")
    captured, values = trace.captured, trace.program.arrays(trace.inputs(arrays, {}))
    positions = {
        s.label: i for i, x in enumerate(captured.inputs) for s in x.sources if s.is_argument
    }
    own = [positions.get(x.name) for x in compiled.parameters.arguments(arrays, {})]
    if captured.sources.loans or len(captured.writes) > len(
        set(own).intersection(captured.written)
    ):
        changed = ", ".join(captured.writes) or "a random generator"
        raise ValueError(f"cannot export a function that changes what is outside it: {changed}")

    graph, results = captured.graph, len(captured.replay.kinds)
    order = [*own, *(i for i in range(len(values)) if i not in own)]
    inputs = [
        parameter(Spec(np.shape(x), np.result_type(x))) if i is None else graph.parameters[i]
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
