"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lazyarr.capture import (
    attributes,
    calls,
    containers,
    float_modes,
    iteration,
    operators,
    outside,
    scopes,
    statements,
    syntax,
)
from lazyarr.capture.branches import Condition, as_value, branch, negated
from lazyarr.capture.context import CannotCapture, current, refuse
from lazyarr.capture.deferred import bytecode, ragged
from lazyarr.capture.frames import Caller, Frame
from lazyarr.capture.values import DICTS, Cursor, Indexed, Intrinsic, Range, Super, UserFunction
from lazyarr.ir.errstate import CALLERS
from lazyarr.ir.trace import NeedsValue, recording
from lazyarr.lazy.concrete import value_of


def evaluate(frame: Frame, node: ast.expr) -> Any:
    handler: Callable[[Frame, Any], Any] = _HANDLERS.get(type(node), _unsupported)
    value = frame.evaluated[node] = handler(frame, node)
    if recording.modes is not CALLERS and type(node) in (ast.BinOp, ast.Call):
        float_modes.keep_if_it_raises(value)
    return value


def _unsupported(frame: Frame, node: ast.expr) -> Any:
    refuse(f"`{type(node).__name__.lower()}` is not compiled in this position")


def condition(frame: Frame, node: ast.expr) -> Condition:
    """Return the truth of an expression. Only that of each operand of `and` and `or` is joined."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return negated(condition(frame, node.operand))
    if isinstance(node, ast.BoolOp):

        def operand(part: ast.expr) -> Any:
            return as_value(condition(frame, part))

        return operators.truth(_short_circuit(frame, node, operand))
    return operators.truth(evaluate(frame, node))


def _short_circuit(
    frame: Frame, node: ast.BoolOp, operand: Callable[[ast.expr], Any], position: int = 0
) -> Any:
    value = operand(node.values[position])
    if position + 1 == len(node.values):
        return value
    holds = operators.truth(value)
    goes_on = holds if isinstance(node.op, ast.And) else negated(holds)
    return branch(
        goes_on, lambda: _short_circuit(frame, node, operand, position + 1), lambda: value
    )


def _compare(frame: Frame, node: ast.Compare, left: Any, position: int) -> Any:
    right = evaluate(frame, node.comparators[position])
    value = operators.compare(type(node.ops[position]), left, right)
    if position + 1 == len(node.ops):
        return value
    return branch(
        operators.truth(value), lambda: _compare(frame, node, right, position + 1), lambda: value
    )


def _unary(frame: Frame, node: ast.UnaryOp) -> Any:
    if isinstance(node.op, ast.Not):
        return as_value(condition(frame, node))
    return operators.unary(type(node.op), evaluate(frame, node.operand))


def _items(frame: Frame, nodes: Sequence[ast.expr]) -> list[Any]:
    items = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            unpacked = iteration.listed(evaluate(frame, node.value))
            frame.evaluated[node.value] = tuple(unpacked)
            items += unpacked
        else:
            items.append(evaluate(frame, node))
    return items


def _stored_items(frame: Frame, nodes: Sequence[ast.expr]) -> list[Any]:
    return [ragged.stored(item) for item in _items(frame, nodes)]


def _set(frame: Frame, node: ast.Set) -> Any:
    if all(type(item) is ast.Constant for item in node.elts):  # Python makes it in another order
        return scopes.born(eval(compile(ast.Expression(node), "<set>", "eval")))
    return scopes.born({*map(containers.as_key, _items(frame, node.elts))})


def _mapping(frame: Frame, node: ast.expr) -> dict[Any, Any]:
    items = outside.contents_of(evaluate(frame, node))
    if type(items) not in DICTS:
        refuse("`**` is compiled only on dicts")
    frame.evaluated[node] = copy = dict(items)
    return copy


def _dict(frame: Frame, node: ast.Dict) -> Any:
    result: dict[Any, Any] = {}
    for key, value in zip(node.keys, node.values):
        if key is None:
            result |= _mapping(frame, value)
        else:
            name = containers.as_key(evaluate(frame, key))
            result[name] = ragged.stored(evaluate(frame, value))
    return scopes.born(result)


def _call(frame: Frame, node: ast.Call) -> Any:
    function = evaluate(frame, node.func)
    if function is print:  # before its arguments, whose formatting would guard their values
        raise CannotCapture("it prints", is_certain=True)
    if function is super and not node.args:
        parameters = frame.definition.node.args
        return Super(
            frame.load("__class__"), frame.load([*parameters.posonlyargs, *parameters.args][0].arg)
        )
    unpacks_last: Any = False
    if any(function is x for x in (sum, min, max)) and [*map(type, node.args)] == [
        ast.GeneratorExp
    ]:
        generator: Any = node.args[0]
        args = [_comprehend(frame, generator, generator.elt, True)]
    elif unpacks_last := node.keywords and [*map(type, node.args)] == [ast.Starred]:
        args = [evaluate(frame, node.args[0].value)]  # type: ignore[attr-defined]
    else:
        args = _items(frame, node.args)
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        name, value = keyword.arg, keyword.value
        more = _mapping(frame, value) if name is None else {name: evaluate(frame, value)}
        if more.keys() & kwargs.keys() or not all(isinstance(key, str) for key in more):
            refuse("it passes a keyword twice, or one that is no string")
        kwargs |= more
    args = iteration.listed(args[0]) if unpacks_last else args
    statements.locate(frame, node)
    return calls.call_from(Caller(frame, node, function), args, kwargs)


def make_function(frame: Frame, node: syntax.FunctionNode) -> Any:
    notes: list[Any] = [getattr(x, "annotation", None) for x in ast.iter_child_nodes(node.args)]
    notes = [x for x in [*notes, getattr(node, "returns", None)] if x is not None]
    if any(isinstance(part, ast.Call) for note in notes for part in ast.walk(note)):
        refuse("an annotation calls a function")
    defaults = tuple(evaluate(frame, value) for value in node.args.defaults)
    keywords = {
        parameter.arg: evaluate(frame, value)
        for parameter, value in zip(node.args.kwonlyargs, node.args.kw_defaults)
        if value is not None
    }
    outer, definition = frame.function, frame.definition.inner(node)
    return scopes.born(
        UserFunction(definition, outer.namespace, frame, outer.cells, defaults, keywords)
    )


def _named(frame: Frame, node: ast.NamedExpr) -> Any:
    frame.store(node.target.id, value := evaluate(frame, node.value))
    return value


def _formatted(frame: Frame, node: ast.FormattedValue) -> str:
    value = evaluate(frame, node.value)
    spec = evaluate(frame, node.format_spec) if node.format_spec else ""
    value = containers.as_printable(value, "it formats")
    if node.conversion > 0:
        value = {"s": str, "r": repr, "a": ascii}[chr(node.conversion)](value)
    return format(value, spec)


Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def _comprehend(
    frame: Frame, node: Comprehension, element: ast.expr, is_used_up: bool = False
) -> Any:
    """Return an iterator. One that is sure to be `used up` at once may be a list instead."""
    first = node.generators[0]
    iterable = iteration.source_of(evaluate(frame, first.iter))
    if not is_used_up:
        iterable = iteration.started(iterable)
    names = syntax.bound_names(part.target for part in node.generators)

    def on_item(part: ast.expr) -> Intrinsic:
        def action(item: Any) -> Any:
            inner = Frame(frame.function, names, frame)
            statements.assign(inner, first.target, item)
            return evaluate(inner, part)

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
        return calls.in_prelude("kept", iterable, passes, on_item(element))

    def items(inner: Frame, depth: int) -> Iterator[Any]:
        part = node.generators[depth]
        for item in iteration.iterate(evaluate(inner, part.iter) if depth else iterable):
            statements.assign(inner, part.target, item)
            if all(_known(condition(inner, test)) for test in part.ifs):
                if depth + 1 < len(node.generators):
                    yield from items(inner, depth + 1)
                else:
                    yield ragged.stored(evaluate(inner, element))

    def index() -> Indexed | None:
        # A closure sees the last value of a variable, so all the items must share one frame.
        if _may_keep_closure(element):
            return None
        if len(node.generators) > 1 or first.ifs or not (source := iteration.indexed(iterable)):
            return None

        return source.mapped(lambda _, item: on_item(element).action(item))

    return scopes.born(Cursor(items(Frame(frame.function, names, frame), 0), index, is_pure=False))


def _may_filter_values(iterable: Any, clause: ast.comprehension) -> bool:
    if current().is_static and isinstance(iterable, range):
        return False
    current().features.add("guess")
    reads_items = any(isinstance(x, ast.Subscript) for x in syntax.own_nodes(clause.ifs))
    is_counted = isinstance(iterable, Range) or (isinstance(iterable, range) and reads_items)
    return is_counted or operators.is_traced(iterable)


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


def _dict_comprehension(frame: Frame, node: ast.DictComp) -> Any:
    pairs = iteration.listed(
        _comprehend(frame, node, ast.Tuple([node.key, node.value], ast.Load()))
    )
    return scopes.born({containers.as_key(key): value for key, value in pairs})


def _optional(frame: Frame, node: ast.expr | None) -> Any:
    return None if node is None else evaluate(frame, node)


_HANDLERS: dict[type, Callable[[Frame, Any], Any]] = {
    ast.Constant: lambda frame, node: node.value,
    ast.Name: lambda frame, node: frame.load(node.id),
    ast.Attribute: lambda frame, node: attributes.get_attribute(
        evaluate(frame, node.value), frame.definition.mangled(node.attr)
    ),
    ast.Subscript: lambda frame, node: containers.get_item(
        evaluate(frame, node.value), evaluate(frame, node.slice)
    ),
    ast.Slice: lambda frame, node: slice(
        *(_optional(frame, part) for part in (node.lower, node.upper, node.step))
    ),
    ast.BinOp: lambda frame, node: operators.binary(
        type(node.op), evaluate(frame, node.left), evaluate(frame, node.right)
    ),
    ast.UnaryOp: _unary,
    ast.BoolOp: lambda frame, node: _short_circuit(frame, node, lambda x: evaluate(frame, x)),
    ast.Compare: lambda frame, node: _compare(frame, node, evaluate(frame, node.left), 0),
    ast.IfExp: lambda frame, node: branch(
        condition(frame, node.test),
        lambda: evaluate(frame, node.body),
        lambda: evaluate(frame, node.orelse),
    ),
    ast.Call: _call,
    ast.Lambda: make_function,
    ast.NamedExpr: _named,
    ast.Tuple: lambda frame, node: tuple(_stored_items(frame, node.elts)),
    ast.List: lambda frame, node: scopes.born(_stored_items(frame, node.elts)),
    ast.Set: _set,
    ast.Dict: _dict,
    ast.JoinedStr: lambda frame, node: "".join(evaluate(frame, part) for part in node.values),
    ast.FormattedValue: _formatted,
    ast.GeneratorExp: lambda frame, node: _comprehend(frame, node, node.elt),
    ast.ListComp: lambda frame, node: calls.call(
        list, [_comprehend(frame, node, node.elt, True)], {}
    ),
    ast.SetComp: lambda frame, node: calls.call(set, [_comprehend(frame, node, node.elt)], {}),
    ast.DictComp: _dict_comprehension,
    syntax.Bytecode: lambda frame, node: bytecode.evaluate(frame, node),
}
