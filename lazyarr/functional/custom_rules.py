"""Changing what differentiation sees: `stop_gradient` and `custom_jvp`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from lazyarr import transforms
from lazyarr.api.arrays.array import Kind, wrap
from lazyarr.api.arrays.operands import as_integers
from lazyarr.capture.entry import evaluated
from lazyarr.functional import trees
from lazyarr.functional.derivatives import Function, tangent_nodes
from lazyarr.functional.traced_calls import as_arrays, require_callable, stage_on
from lazyarr.functional.tracing import (
    Destination,
    Staged,
    deliver,
    destination,
    is_numeric,
    kind_of,
    to_nodes,
)
from lazyarr.functional.trees import Tree
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph, build
from lazyarr.ir.node import Node
from lazyarr.ir.trace import recording
from lazyarr.ops.elementwise import STOP_GRADIENT, Tangents, add_tangents
from lazyarr.ops.sources import or_zeros
from lazyarr.transforms import Dual
from lazyarr.transforms.custom import CUSTOM_JVP, Rule


def stop_gradient(x: Any, /) -> Any:
    """Return `x`, an array or a nest of them, as a constant to every derivative."""
    leaves, tree = trees.flatten(x)
    numeric = list(filter(is_numeric, leaves))
    nodes = [STOP_GRADIENT(node) if node.trace else node for node in to_nodes(numeric)]
    arrays = iter(deliver(nodes, destination(numeric), list(map(kind_of, numeric))))
    return trees.unflatten(tree, [next(arrays) if is_numeric(leaf) else leaf for leaf in leaves])


@dataclass(frozen=True)
class _GraphRule:
    """A traced rule. The node's inputs are the arguments, then what `function` and it captured."""

    function: Graph
    graph: Graph
    arguments: int

    def __call__(self, tangents: Tangents, outs: Sequence[Node], *inputs: Node) -> Dual:
        count, known = self.arguments, len(self.function.parameters)
        given = map(or_zeros, tangents[:count], inputs)
        results = self.graph(*inputs[:count], *given, *inputs[known:])
        derived: Tangents = results[len(outs) :]
        if any(tangents[count:known]):  # the rule says nothing of what the function closes over
            closed_over = [*[None] * count, *tangents[count:known]]
            more = transforms.jvp(self.function, inputs[:known], closed_over).tangents
            derived = list(map(add_tangents, derived, more))
        return Dual(results[: len(outs)], derived)


@exact_equality
@dataclass(frozen=True)
class _WaitingRule:
    """A rule that is traced when a higher derivative needs it."""

    function: Graph
    identity: tuple[Any, ...]
    trace: Callable[[Sequence[Node]], Staged] = field(compare=False)

    def __call__(self, tangents: Tangents, outs: Sequence[Node], *inputs: Node) -> Dual:
        staged = self.trace(inputs)
        count = (len(staged.graph.parameters) - len(staged.captured)) // 2
        rule = _GraphRule(self.function, staged.graph, count)
        return rule(tangents, outs, *inputs, *staged.captured)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a graph is pickled only to be run


class CustomDerivative:
    """A function with a rule for its tangent, which each subclass sets in its own way."""

    _name: str
    _setter: str

    def __init__(self, fun: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        require_callable(self._name, fun)
        functools.update_wrapper(self, fun, updated=())
        self._function = fun
        self._fixed = sorted(as_integers(nondiff_argnums))
        self._rule: Function | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args = self._positional(args, kwargs)
        fixed = {i: args[i] for i in self._fixed if i < len(args)}
        leaves, tree = trees.flatten(tuple(x for i, x in enumerate(args) if i not in fixed))
        if not all(map(is_numeric, leaves)):
            raise TypeError(f"{self._name} takes arrays and numbers: put others in nondiff_argnums")
        to, nodes, kinds = destination(leaves), to_nodes(leaves), tuple(map(kind_of, leaves))

        def function(*moving: Any) -> Any:
            rest = iter(moving)
            arguments = [fixed[i] if i in fixed else next(rest) for i in range(len(args))]
            return as_arrays(self._name, evaluated(self._function)(*arguments))

        if recording.trace is None:  # then nothing can differentiate it
            results, result_tree = trees.flatten(
                function(*trees.unflatten(tree, map(wrap, nodes, kinds)))
            )
            return trees.unflatten(result_tree, deliver(to_nodes(results, to), to))
        staged = stage_on(self._name, function, tree, nodes, kinds)
        inputs = [*nodes, *staged.captured]
        trace = functools.partial(self._trace_rule, staged, tuple(fixed.values()), tree, kinds)
        rule: Rule
        if recording.in_custom_rule or self._rule is None:
            identity = (self, tree, kinds, *map(id, fixed.values()))
            rule, graph = _WaitingRule(staged.graph, identity, trace), staged.graph
        else:  # now, while the arrays that the rule closes over can still be read
            traced, known = trace(nodes, branching=True), len(inputs)
            rule = _GraphRule(staged.graph, traced.graph, len(nodes))
            inputs += traced.captured
            graph = build(lambda *xs: staged.graph(*xs[:known]), (x.spec for x in inputs))
        return staged.rebuild(deliver(CUSTOM_JVP.results(*inputs, function=graph, rule=rule), to))

    def _positional(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if not kwargs and not getattr(self._function, "__defaults__", None):
            return args
        bound = inspect.signature(self._function).bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs.keys() & kwargs.keys():
            raise TypeError(f"a {self._name} function cannot be given keyword-only arguments")
        return bound.args

    def _trace_rule(
        self,
        function: Staged,
        fixed: Sequence[Any],
        tree: Tree,
        kinds: Sequence[Kind],
        nodes: Sequence[Node],
        *,
        branching: bool = False,
    ) -> Staged:
        rule, outputs = self._rule, function.graph.outputs
        if rule is None:
            raise AttributeError(
                f"this {self._name} function has no rule: give it one with {self._setter}"
            )

        def checked(primals: Any, tangents: Any) -> list[Any]:
            pair = evaluated(rule)(*fixed, primals, tangents)
            if not (isinstance(pair, tuple | list) and len(pair) == 2):
                raise TypeError(
                    f"a {self._name} rule must return a pair: the value and its tangent"
                )
            values = to_nodes(trees.flatten_like(function.tree, pair[0], "the rule's value"))
            if [x.spec for x in values] != [x.spec for x in outputs]:
                raise TypeError(
                    f"a {self._name} rule's value must have the function's shape and dtype"
                )
            found = tangent_nodes(
                "the rule's tangent", pair[1], function.tree, outputs, Destination.LAZY
            )
            return [wrap(x) for x in (*values, *map(or_zeros, found, outputs))]

        nodes = nodes[: len(kinds)]
        both = trees.flatten((trees.unflatten(tree, nodes),) * 2)[1]
        previous, recording.in_custom_rule = recording.in_custom_rule, True
        try:
            return stage_on(
                self._name,
                checked,
                both,
                [*nodes, *nodes],
                [*kinds, *kinds],
                known=len(nodes) * branching,
            )
        finally:
            recording.in_custom_rule = previous


class custom_jvp(CustomDerivative):
    """A function whose derivative is given by a rule, for both modes and any order.

    Args:
        fun: The function. Its arguments are arrays, numbers or nests of them.
        nondiff_argnums: The positions of other arguments. The rule gets these first.
    """

    _name, _setter = "custom_jvp", "defjvp"

    def defjvp(self, jvp: Function) -> Function:
        """Set the rule: `jvp(primals, tangents)` returns the value and its tangent."""
        require_callable("defjvp", jvp)
        self._rule = jvp
        return jvp

    def defjvps(self, *jvps: Function | None) -> None:
        """Set a rule for each argument: `jvp(tangent, value, *primals)`, or None for zero."""
        if self._fixed:
            raise TypeError("defjvps cannot be used with nondiff_argnums: use defjvp")

        def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
            value = self(*primals)
            leaves, tree = trees.flatten(value)
            total = [wrap(or_zeros(None, node)) for node in to_nodes(leaves)]
            for jvp, tangent in zip(jvps, tangents):
                if jvp is not None:
                    part = trees.flatten_like(tree, jvp(tangent, value, *primals), "a tangent")
                    total = [x + y for x, y in zip(total, part)]
            return value, trees.unflatten(tree, total)

        self._rule = rule
