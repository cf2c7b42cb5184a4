"""Comprehensions and generator expressions, as iterators or as native loops that append."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from lazyarr.capture.context import Feature, current, refuse
from lazyarr.capture.flow import expressions, scopes, statements
from lazyarr.capture.flow.frames import Frame
from lazyarr.capture.library import prelude
from lazyarr.capture.source import syntax
from lazyarr.capture.values import iterator
from lazyarr.capture.values.callables import Intrinsic
from lazyarr.capture.values.protocol import Condition, Indexed, as_key, call, of, stored
from lazyarr.capture.values.range_values import TracedRange
from lazyarr.ir.trace import NeedsValue
from lazyarr.lazy.concrete import value_of

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def comprehend(
    frame: Frame, node: Comprehension, element: ast.expr, is_used_up: bool = False
) -> Any:
    """Return an iterator. One that is sure to be `used up` at once may be a list instead."""
    first = node.generators[0]
    iterable = of(expressions.evaluate(frame, first.iter)).iterable()
    if not is_used_up:
        iterable = iterator.iter_(iterable)
    names = syntax.bound_names(part.target for part in node.generators)

    def on_item(part: ast.expr) -> Intrinsic:
        def action(item: Any) -> Any:
            inner = Frame(frame.function, names, frame)
            statements.assign(inner, first.target, item)
            return expressions.evaluate(inner, part)

        return Intrinsic(action)

    if (
        is_used_up
        and first.ifs
        and len(node.generators) == 1
        and _may_filter_values(iterable, first)
    ):
        if _may_keep_closure(element):
            refuse("a comprehension that filters on values makes functions")
        passes = on_item(ast.BoolOp(ast.And(), first.ifs))
        return call(prelude.kept, iterable, passes, on_item(element))

    def items(inner: Frame, depth: int) -> Iterator[Any]:
        part = node.generators[depth]
        for item in of(expressions.evaluate(inner, part.iter) if depth else iterable).iterate():
            statements.assign(inner, part.target, item)
            if all(_known(expressions.condition(inner, test)) for test in part.ifs):
                if depth + 1 < len(node.generators):
                    yield from items(inner, depth + 1)
                else:
                    yield stored(expressions.evaluate(inner, element))

    def index() -> Indexed | None:
        # A closure sees the last value of a variable, so all the items must share one frame.
        if _may_keep_closure(element):
            return None
        if len(node.generators) > 1 or first.ifs or not (source := of(iterable).indexed()):
            return None

        return source.mapped(lambda _, item: on_item(element).action(item))

    return iterator.Cursor(
        items(Frame(frame.function, names, frame), 0), index, runs_users_code=True
    )


def _may_filter_values(iterable: Any, clause: ast.comprehension) -> bool:
    if current().is_second_try and isinstance(iterable, range):
        return False
    current().features.add(Feature.GUESS)
    reads_items = any(isinstance(x, ast.Subscript) for x in syntax.own_nodes(clause.ifs))
    if isinstance(iterable, range):
        return reads_items
    return of(iterable).is_traced or isinstance(iterable, TracedRange)


def _may_keep_closure(element: ast.expr) -> bool:
    """One that is given to a function such as `sum` or `max` is used up at once."""
    parts = list(ast.walk(element))
    used = {
        argument
        for x in parts
        if isinstance(x, ast.Call) and getattr(x.func, "id", "") in _CONSUMERS
        for argument in (
            *x.args,
            *(keyword.value for keyword in x.keywords if keyword.arg == "key"),
        )
    }
    return any(isinstance(x, ast.Lambda | ast.GeneratorExp) and x not in used for x in parts)


_CONSUMERS = frozenset({"sum", "min", "max", "any", "all", "sorted", "list", "tuple"})


def _known(holds: Condition) -> bool:
    try:
        return holds if isinstance(holds, bool) else bool(value_of(holds, "bool()"))
    except NeedsValue:
        refuse("which items a comprehension keeps depends on values: use a mask, or a `for` loop")


def dict_comprehension(frame: Frame, node: ast.DictComp) -> Any:
    pairs = iterator.listed(comprehend(frame, node, ast.Tuple([node.key, node.value], ast.Load())))
    return scopes.born({as_key(key): value for key, value in pairs})
