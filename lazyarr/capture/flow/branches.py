"""A choice that depends on values: both arms are captured, and what they leave is joined."""

from collections.abc import Callable
from typing import Any

from lazyarr.capture import context
from lazyarr.capture.context import Raised, current
from lazyarr.capture.flow import scopes
from lazyarr.capture.flow.scopes import DEAD, Attributes, Scope
from lazyarr.capture.values.protocol import Condition
from lazyarr.ir.node import Node
from lazyarr.ir.trace import blaming
from lazyarr.ops.elementwise import BITWISE_INVERT

Arm = Callable[[], Any]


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
    from lazyarr.capture.flow import joins

    holder = Attributes(value=DEAD)
    paths: list[Scope] = []
    for arm, other, avoided in ((first, second, negated), (second, first, lambda c: c)):
        try:
            with scopes.tentatively() as scope:
                value = arm()
                scope.before[id(holder)] = holder, dict(holder)
                holder["value"] = value
        except Raised as raised:
            return _unless_raised(avoided(condition), raised.with_traceback(None), other)
        paths.append(scope)
    scopes.born(holder)
    joins.join_arms(condition, paths)
    return holder["value"]


def _unless_raised(condition: Any, raised: Raised, arm: Arm) -> Any:
    """An arm that raises needs no graph: check that it is not taken, and go on with the other."""
    fail_unless(condition, raised)
    try:
        return arm()
    except Raised:
        raise Raised(None) from None


def fail_unless(condition: Node, raised: Raised) -> None:
    likeness = raised.likeness or ValueError("the function raises on this path")
    raises = current().raises
    raises.append(raised)
    with blaming(raised.origin):
        context.require_or_raise(condition, likeness, f"{len(raises) - 1}\n")
