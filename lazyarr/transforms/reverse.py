"""Reverse mode: the linear part of forward mode, transposed."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from lazyarr.ir.graph import Graph
from lazyarr.ir.node import PICK, Node
from lazyarr.ir.trace import Derived, blaming, format_origin, recording
from lazyarr.ops.assembly import Scattered
from lazyarr.ops.elementwise import ADD, DIVIDE, MULTIPLY, PRODUCT, QUOTIENT, SUBTRACT, Tangents
from lazyarr.ops.movement import RESHAPE, Movement, reshape
from lazyarr.ops.reductions import MATMUL
from lazyarr.transforms.accumulation import Accumulator, add_in_place
from lazyarr.transforms.forward import Linearized, is_differentiable, linearize
from lazyarr.transforms.masking import Zeros, distinct, protect
from lazyarr.transforms.scatters import scatter_into


def transpose(
    graph: Graph,
    arguments: Tangents,
    cotangents: Tangents,
    zeros: Zeros = Zeros.STRUCTURAL,
    totals: Tangents | None = (),
) -> list[Node | None]:
    """Return a cotangent for each parameter of `graph`, given one for each output.

    The graph is linear in the parameters whose argument is None. `zeros` describes `cotangents`.
    With `totals`, each result is added to its own, by writing only the elements that change.
    Loops and branches do so too, to the cotangents so far, unless `totals` is None.
    """
    cotangents = distinct(cotangents)
    values = {x: value for x, value in zip(graph.parameters, arguments, strict=True) if value}
    sums: dict[Node, Accumulator] = defaultdict(Accumulator)
    of_results: dict[Node, dict[int, Node]] = defaultdict(dict)
    with blaming(None):
        for node in graph.nodes:
            if all(x in values for x in node.inputs):
                recording.origin = node.origin
                values[node] = node.with_inputs([values[x] for x in node.inputs])
        for node, total in zip(graph.parameters, totals or ()):
            if total is not None:
                sums[node].add(total)
        for node, cotangent in zip(graph.outputs, cotangents, strict=True):
            if cotangent is not None and node not in values:
                recording.origin = Derived(node.origin)
                sums[_unmarked(node)].add(cotangent)
        for node in reversed(graph.nodes):
            recording.origin = Derived(node.origin)
            if node in of_results:
                count = len(node.op.infer(*node.inputs, **node.params))
                given: Any = list(map(of_results.pop(node).get, range(count)))
            elif node in sums:
                own = sums.pop(node)
                for scatter in own.take_beneath(node) if isinstance(node.op, Movement) else ():
                    sums[_unmarked(node.inputs[0])].add(scatter)
                if own.is_empty:
                    continue
                given = own.total(node)
            else:
                continue
            if node.op is PICK:
                picked, index = of_results[node.inputs[0]], node.params["index"]
                picked[index] = ADD(picked[index], given) if index in picked else given
                continue
            linear = [x not in values for x in node.inputs]
            _check_linear(node, linear)
            operands = [values.get(x, x) for x in node.inputs]
            assert node.op.transpose is not None
            params = node.params
            if node.op.sequential:
                adds = (flag and totals is not None for flag in linear)
                so_far = [_taken(sums, x) if flag else None for x, flag in zip(node.inputs, adds)]
                params = params | {"totals": so_far}
            parts = node.op.transpose(given, linear, *operands, **params)
            for x, part, is_linear in zip(node.inputs, parts, linear, strict=True):
                if is_linear and part is not None:
                    is_gathered = isinstance(part, Scattered)
                    sums[_unmarked(x)].add(scatter_into(x.shape, part) if is_gathered else part)
        results = [sums[x].total(x) if x in sums else None for x in graph.parameters]
    return protect(cotangents, results, zeros, matrices=True)


def _unmarked(x: Node) -> Node:
    """Look beneath the reshapes that `distinct` makes, so that one value has one sum."""
    while x.op is RESHAPE and x.shape == x.inputs[0].shape:
        (x,) = x.inputs
    return x


def _taken(sums: dict[Node, Accumulator], x: Node) -> Node | None:
    """Remove and return the cotangent of `x` so far, with that of any array that it reshapes."""
    if not x.shape:
        return None
    x = _unmarked(x)
    total = sums.pop(x).total(x) if x in sums else None
    if x.op is RESHAPE and (beneath := _taken(sums, x.inputs[0])):
        beneath = reshape(beneath, x.shape)
        return add_in_place(beneath, total) if total else beneath
    return total


def _check_linear(node: Node, linear: list[bool]) -> None:
    """Refuse what only a faulty custom rule can have done to its tangents."""
    op = node.op
    if (
        op.transpose is None
        or (op in (MULTIPLY, PRODUCT, MATMUL) and all(linear))
        or (op in (DIVIDE, QUOTIENT) and linear[1])
        or node.params.get("combine") not in (None, ADD, SUBTRACT)
        or not all(is_differentiable(x) for x, flag in zip(node.inputs, linear) if flag)
    ):
        raise TypeError(
            f"reverse mode needs a derivative rule that is linear in its tangents, but {op.name} "
            f"at {format_origin(node.origin)} is not: apply it to the primal values only"
        )


def pull_back(
    linearized: Linearized,
    active: Sequence[bool],
    cotangents: Tangents,
    zeros: Zeros = Zeros.STRUCTURAL,
) -> list[Node | None]:
    """Return a cotangent for each input of a linearized graph, given one for each output."""
    _, residuals, linear, nonzero = linearized
    given = [cotangent for cotangent, flag in zip(cotangents, nonzero, strict=True) if flag]
    arguments = [*residuals, *[None] * sum(active)]
    found = iter(transpose(linear, arguments, given, zeros)[len(residuals) :])
    return [next(found) if moves else None for moves in active]


def vjp(
    graph: Graph, primals: Sequence[Node], active: Sequence[bool], wanted: int | None = None
) -> tuple[Sequence[Node], Callable[..., list[Node | None]]]:
    """Return the outputs of `graph`, and a function from their cotangents to its inputs'."""
    linearized = linearize(graph, primals, active, wanted)
    return linearized.outputs, functools.partial(pull_back, linearized, active)
