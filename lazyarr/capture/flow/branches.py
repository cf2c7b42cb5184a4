"""A choice that depends on values: both arms are captured, and what they leave is joined."""

from collections.abc import Callable, Sequence
from typing import Any

from lazyarr.api.arrays.array import Array, wrap
from lazyarr.capture import context, scopes
from lazyarr.capture.context import RunPlain, current
from lazyarr.capture.deferred import forms, joins
from lazyarr.capture.scopes import Scope
from lazyarr.capture.values import DEAD, Attributes, MixedNumber, OneOf, Raised, type_code
from lazyarr.control.cond import cond
from lazyarr.ir.facts import can_fail
from lazyarr.ir.graph import Graph, equivalent
from lazyarr.ir.node import Node
from lazyarr.ir.trace import blaming
from lazyarr.ops.elementwise import BITWISE_INVERT, DIVISION, EQUAL, REAL, cast

Condition = bool | Node
Arm = Callable[[], Any]
_MAX_SPECULATED = 8
"""Arms with this few cheap scalar operations are both evaluated, and need no branch."""


def negated(condition: Condition) -> Condition:
    return not condition if isinstance(condition, bool) else negated_node(condition)


def negated_node(condition: Node) -> Node:
    return condition.inputs[0] if condition.op is BITWISE_INVERT else BITWISE_INVERT(condition)


def as_value(condition: Condition) -> Any:
    """Return the Python `bool` for a condition."""
    return condition if isinstance(condition, bool) else context.python_number(condition)


def branch(condition: Condition, first: Arm, second: Arm) -> Any:
    """Return `first() if condition else second()`, with the effects of that arm alone."""
    if isinstance(condition, bool):
        return first() if condition else second()
    holder = Attributes(value=DEAD)
    paths: list[Scope] = []
    for arm, other, avoided in ((first, second, negated), (second, first, lambda c: c)):
        try:
            with scopes.tentatively() as scope:
                value = arm()
                scope.before[id(holder)] = holder, dict(holder)
                holder["value"] = value
        except Raised as raised:
            return _unless_raised(avoided(condition), raised, other)
        paths.append(scope)
    scopes.born(holder)
    _join(condition, paths)
    return holder["value"]


def _unless_raised(condition: Any, raised: Raised, arm: Arm) -> Any:
    """An arm that raises needs no graph: check that it is not taken, and go on with the other."""
    fail_unless(condition, raised)
    try:
        return arm()
    except Raised:
        raise Raised(None) from None


def fail_unless(condition: Node, raised: Raised) -> None:
    raises = current().raises
    raises.append(raised)
    with blaming(raised.origin):
        context.require(condition, RunPlain, f"{len(raises) - 1}\n")


def _join(condition: Node, paths: Sequence[Scope]) -> None:
    capture = current()
    places = joins.changed_places(paths)
    values, described = zip(*(joins.described(places, scope) for scope in paths))
    layout = [place.unify(a, b) for place, a, b in zip(places, *described)]
    packings = [joins.packed(layout, row, scope) for row, scope in zip(values, paths)]
    outputs = [packing.nodes for packing in packings]
    if capture.token is not None:
        outputs = [[*x, scope.final_token(x) or capture.token] for x, scope in zip(outputs, paths)]
    results = _chosen(condition, paths, outputs)
    if capture.token is not None:
        capture.token = results.pop()
    if any(scope.fallible for scope in paths):
        scopes.innermost().fallible += [x for x in results if x.serial > paths[1].trace.start][:1]
    joins.assign(places, layout, results, packings[0].shared() | packings[1].shared())


def _chosen(condition: Node, paths: Sequence[Scope], outputs: Sequence[list[Node]]) -> list[Node]:
    """Return the outputs of the arm that `condition` picks."""
    results = list(outputs[0])
    alike = [equivalent(a, b) for a, b in zip(*outputs)]
    differing = [[x for x, same in zip(row, alike) if not same] for row in outputs]
    if all(map(_is_cheap, paths, differing)):
        return [a if same else forms.select(condition, a, b) for a, b, same in zip(*outputs, alike)]
    # What both arms compute stays in them, so that no write or draw happens twice.
    inside = [
        i
        for i, x in enumerate(results)
        if not (alike[i] and (paths[0].is_older(x) or not x.inputs))
    ]
    rows = [[row[i] for i in inside] for row in outputs]
    needed = (x for scope, row in zip(paths, rows) for x in scope.nodes(row) if scope.is_older(x))
    operands = list(dict.fromkeys(needed))
    first, second = (Graph(operands, row) for row in rows)
    for i, node in zip(inside, cond(condition, operands, (first, second))):
        results[i] = node
    return results


def _is_cheap(scope: Scope, outputs: Sequence[Node]) -> bool:
    own = [x for x in scope.nodes(outputs) if x.inputs and not scope.is_older(x)]
    return (
        len(own) <= _MAX_SPECULATED
        and not any(x.shape for x in outputs)
        and not any(
            can_fail(x) or getattr(x.op, "cost", DIVISION) >= DIVISION or x.inputs[0].shape
            for x in own
        )
    )


def is_choice(value: Any) -> bool:
    return type(value) is MixedNumber or type(value) is OneOf


def alternatives(value: MixedNumber | OneOf) -> list[tuple[int, Any]]:
    """Return each tag that `value` may have, with what it then is."""
    if isinstance(value, OneOf):
        return list(enumerate(value.options))
    return [(type_code(kind), _narrowed(value.node, *kind)) for kind in value.types]


def _narrowed(node: Node, dtype: Any, kind: Any) -> Array:
    return wrap(cast(REAL(node) if node.dtype.kind == "c" != dtype.kind else node, dtype), kind)


def split(function: Callable[..., Any], *values: Any) -> Any:
    """Return `function(*values)`, with a branch for each type that the values may have."""
    position = next((i for i, value in enumerate(values) if is_choice(value)), None)
    if position is None:
        return function(*values)
    choice = values[position]

    def among(options: list[tuple[int, Any]]) -> Any:
        (tag, option), *rest = options

        def taken() -> Any:
            return split(function, *(option if value is choice else value for value in values))

        return branch(EQUAL(choice.tag, tag), taken, lambda: among(rest)) if rest else taken()

    return among(alternatives(choice))
