"""Evaluates expressions."""

from __future__ import annotations
import __future__

import ast
import functools
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import CannotCapture, current, refuse
from lazyarr.capture.flow import comprehensions, scopes, statements
from lazyarr.capture.flow.branches import as_value, branch, negated
from lazyarr.capture.flow.frames import Caller, Frame
from lazyarr.capture.library import float_modes
from lazyarr.capture.outside.state import Outside
from lazyarr.capture.source import syntax
from lazyarr.capture.source.ownership import package_of
from lazyarr.capture.values import inlining, iterator, operators
from lazyarr.capture.values.callables import Message
from lazyarr.capture.values.choice import split
from lazyarr.capture.values.constness import DICTS
from lazyarr.capture.values.protocol import (
    Arguments,
    Condition,
    Keywords,
    as_key,
    as_printable,
    call,
    of,
    stored,
)

_ELEMENTS_PER_EXPRESSION = 8


def evaluate(frame: Frame, node: ast.expr) -> Any:
    handler: Callable[[Frame, Any], Any] = _HANDLERS.get(type(node), _unsupported)
    value = frame.evaluated[node] = handler(frame, node)
    if is_operation := type(node) in (ast.BinOp, ast.Call):
        float_modes.keep_if_it_raises(value)
    if (capture := current()).longest_list and not frame.function.is_builtin:
        is_array = is_operation and type(value) is Array and value.ndim
        size = value.size if is_array and type(value.size) is int else 0
        capture.work += capture.steps_ahead * (1 + size / _ELEMENTS_PER_EXPRESSION)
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
    return of(evaluate(frame, node.operand)).unary(operators.UNARY[type(node.op)])


def _items(frame: Frame, nodes: Sequence[ast.expr]) -> list[Any]:
    items = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            unpacked = iterator.listed(evaluate(frame, node.value))
            frame.evaluated[node.value] = tuple(unpacked)
            items += unpacked
        else:
            items.append(evaluate(frame, node))
    return items


def _stored_items(frame: Frame, nodes: Sequence[ast.expr]) -> list[Any]:
    return [stored(item) for item in _items(frame, nodes)]


def _set(frame: Frame, node: ast.Set) -> Any:
    return scopes.born({*map(as_key, _items(frame, node.elts))})


def _mapping(frame: Frame, node: ast.expr) -> dict[Any, Any]:
    items = of(evaluate(frame, node)).whole()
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
            name = as_key(evaluate(frame, key))
            result[name] = stored(evaluate(frame, value))
    return scopes.born(result)


def _call(frame: Frame, node: ast.Call) -> Any:
    function = evaluate(frame, node.func)
    if function is print and not scopes.can_skip_effects():  # its arguments may guard values
        raise CannotCapture("it prints", is_certain=True)
    function = _as_message(function)
    if function is super and not node.args:
        parameters = frame.definition.node.args
        first = [*parameters.posonlyargs, *parameters.args][0].arg
        return call(super, frame.load("__class__"), frame.load(first))
    unpacks_last: Any = False
    if any(function is x for x in (sum, min, max)) and [*map(type, node.args)] == [
        ast.GeneratorExp
    ]:
        generator: Any = node.args[0]
        args = [comprehensions.comprehend(frame, generator, generator.elt, True)]
    elif unpacks_last := node.keywords and [*map(type, node.args)] == [ast.Starred]:
        args = [evaluate(frame, node.args[0].value)]  # type: ignore[attr-defined]
    elif isinstance(function, Message) and ast.Starred not in map(type, node.args):
        args = [_unshown(frame, x) for x in node.args]
    else:
        args = _items(frame, node.args)
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        name, value = keyword.arg, keyword.value
        more = _mapping(frame, value) if name is None else {name: evaluate(frame, value)}
        if more.keys() & kwargs.keys() or not all(isinstance(key, str) for key in more):
            refuse("it passes a keyword twice, or one that is no string")
        kwargs |= more
    args = iterator.listed(args[0]) if unpacks_last else args
    statements.locate(frame, node)
    return call_from(Caller(frame, node, function), args, kwargs)


def _as_message(function: Any) -> Any:
    """Return `print`, or a function of `warnings` or `logging`, as capture knows it."""
    real = function.value if isinstance(function, Outside) else function
    is_function = type(real) in (types.FunctionType, types.BuiltinFunctionType)
    if real is print or (is_function and package_of(real) in ("logging", "_warnings")):
        from lazyarr.capture.library import messages

        if (known := messages.known(of(function).real_function())) is not None:
            return known
    return function


def _unshown(frame: Frame, node: ast.expr) -> Any:
    """Evaluate an argument whose text nobody will see. Making that must have been harmless."""
    is_skipped = scopes.can_skip_effects()  # and so will be made when the function is run
    match node:
        case ast.JoinedStr(values=parts):
            for part in (x for x in parts if isinstance(x, ast.FormattedValue)):
                value = evaluate(frame, part.value)
                if not is_skipped:
                    split(functools.partial(_formatted_like, frame, part), value)
        case ast.BinOp(left=ast.Constant(value=str()), op=ast.Mod()) if is_skipped:
            evaluate(frame, node.right)
        case ast.Call(ast.Attribute(ast.Constant(value=str()), "format"), keywords=[]) if (
            is_skipped
        ):
            _items(frame, node.args)
        case _:
            return evaluate(frame, node)
    return ""


def _formatted_like(frame: Frame, node: ast.FormattedValue, value: Any) -> None:
    if of(value).is_traced:
        kind = of(value).kind
        value = range(0) if kind is np.ndarray else kind(0)  # which takes no specification either
    _text(frame, node, value)


def call_from(caller: Caller, args: Arguments, kwargs: Keywords) -> Any:
    capture = current()
    capture.calling = caller
    try:
        return of(caller.callee).call(args, kwargs)
    finally:
        capture.calling = None


def _check_annotations(frame: Frame, node: syntax.FunctionNode) -> None:
    """Before Python 3.14 they are evaluated, which may raise."""
    is_postponed = frame.function.globals.value.get("annotations") is __future__.annotations
    if is_postponed or sys.version_info >= (3, 14):
        return
    notes = [getattr(x, "annotation", None) for x in ast.iter_child_nodes(node.args)]
    pending: list[Any] = [x for x in (*notes, getattr(node, "returns", None)) if x is not None]
    for part in pending:
        if isinstance(part, ast.Name | ast.Attribute):
            evaluate(frame, part)
        elif isinstance(part, ast.Subscript | ast.Tuple | ast.List | ast.BinOp):
            pending += (x for x in ast.iter_child_nodes(part) if isinstance(x, ast.expr))
        elif not isinstance(part, ast.Constant):
            refuse("an annotation is more than a type")


def make_function(frame: Frame, node: syntax.FunctionNode) -> Any:
    defaults = tuple(evaluate(frame, value) for value in node.args.defaults)
    keywords = {
        parameter.arg: evaluate(frame, value)
        for parameter, value in zip(node.args.kwonlyargs, node.args.kw_defaults)
        if value is not None
    }
    _check_annotations(frame, node)
    outer, definition = frame.function, frame.definition.inner(node)
    return scopes.born(
        inlining.InlinedFunction(definition, outer.globals, frame, outer.cells, defaults, keywords)
    )


def _named(frame: Frame, node: ast.NamedExpr) -> Any:
    frame.store(node.target.id, value := evaluate(frame, node.value))
    return value


def _text(frame: Frame, node: ast.FormattedValue, value: Any) -> str:
    spec = evaluate(frame, node.format_spec) if node.format_spec else ""
    value = as_printable(value, "it formats")
    if node.conversion > 0:
        value = {"s": str, "r": repr, "a": ascii}[chr(node.conversion)](value)
    return format(value, spec)


def _subscript(frame: Frame, node: ast.Subscript) -> Any:
    owner, key = evaluate(frame, node.value), evaluate(frame, node.slice)
    return of(owner).item(key)


def _bytecode(frame: Frame, node: syntax.Bytecode) -> Any:
    from lazyarr.capture.flow import bytecode

    return bytecode.evaluate(frame, node)


def _optional(frame: Frame, node: ast.expr | None) -> Any:
    return None if node is None else evaluate(frame, node)


_HANDLERS: dict[type, Callable[[Frame, Any], Any]] = {
    ast.Constant: lambda frame, node: node.value,
    ast.Name: lambda frame, node: frame.load(node.id),
    ast.Attribute: lambda frame, node: of(evaluate(frame, node.value)).attribute(
        frame.definition.mangled(node.attr)
    ),
    ast.Subscript: _subscript,
    ast.Slice: lambda frame, node: slice(
        *(_optional(frame, part) for part in (node.lower, node.upper, node.step))
    ),
    ast.BinOp: lambda frame, node: operators.binary(
        operators.BINARY[type(node.op)], evaluate(frame, node.left), evaluate(frame, node.right)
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
    ast.FormattedValue: lambda frame, node: _text(frame, node, evaluate(frame, node.value)),
    ast.GeneratorExp: lambda frame, node: comprehensions.comprehend(frame, node, node.elt),
    ast.ListComp: lambda frame, node: call(
        list, comprehensions.comprehend(frame, node, node.elt, True)
    ),
    ast.SetComp: lambda frame, node: call(set, comprehensions.comprehend(frame, node, node.elt)),
    ast.DictComp: lambda frame, node: comprehensions.dict_comprehension(frame, node),
    syntax.Bytecode: _bytecode,
}
