"""Generator functions. The statements around a `yield` must not branch or loop on values."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from lazyarr.capture import calls, expressions, iteration, statements, syntax
from lazyarr.capture.context import current, refuse
from lazyarr.capture.frames import BREAKING, RETURNED, SKIPPING, Frame
from lazyarr.capture.values import Raised


def run_generator(frame: Frame, block: Sequence[ast.stmt]) -> Iterator[Any]:
    for node in block:
        if any(isinstance(x, ast.Yield | ast.YieldFrom) for x in syntax.own_nodes([node])):
            statements.locate(frame, node)
            yield from _yielding(frame, node)
        else:
            statements.run_block(frame, [node])
        if _known(frame.variables[SKIPPING]):
            return


def _known(flag: Any) -> bool:
    if not isinstance(flag, bool):
        refuse("whether a generator yields depends on values")
    return flag


def _yielding(frame: Frame, node: ast.stmt) -> Iterator[Any]:
    match node:
        case ast.Expr(value=ast.Yield(value=value)):
            yield None if value is None else expressions.evaluate(frame, value)
        case ast.Expr(value=ast.YieldFrom(value=value)):
            yield from iteration.iterate(expressions.evaluate(frame, value))
        case ast.If(test=test, body=body, orelse=orelse):
            holds = _known(expressions.condition(frame, test))
            yield from run_generator(frame, body if holds else orelse)
        case ast.For() | ast.While():
            yield from _loop(frame, node)
        case ast.Try(handlers=[], body=body, finalbody=finalbody):
            yield from _then(frame, body, lambda: statements.run_block(frame, finalbody))
        case ast.With(items=[item], body=body):
            entered, leave = calls.enter(expressions.evaluate(frame, item.context_expr))
            if item.optional_vars is not None:
                statements.assign(frame, item.optional_vars, entered)
            yield from _then(frame, body, leave)
        case _:
            refuse("`yield` is not compiled in this position")


def _then(frame: Frame, body: Sequence[ast.stmt], cleanup: Any) -> Iterator[Any]:
    """Python would clean up a generator that is dropped part way, so capture counts the open."""
    unfinished = current().shared.setdefault("unfinished generators", [])
    unfinished.append(frame)
    try:
        yield from run_generator(frame, body)
    except Raised:
        refuse("an exception passes through a generator")
    statements.finally_(frame, lambda: None, lambda raised: cleanup())
    unfinished.remove(frame)


def _loop(frame: Frame, node: ast.For | ast.While) -> Iterator[Any]:
    def steps() -> Iterator[None]:
        if isinstance(node, ast.For):
            for item in iteration.iterate(expressions.evaluate(frame, node.iter)):
                yield statements.assign(frame, node.target, item)  # type: ignore[func-returns-value]
        else:
            while _known(expressions.condition(frame, node.test)):
                yield None

    for _ in steps():
        yield from run_generator(frame, node.body)
        if _known(frame.variables[BREAKING]):
            return frame.set_flags(frame.variables[RETURNED], SKIPPING, BREAKING)
        frame.set_flags(False, SKIPPING)
    yield from run_generator(frame, node.orelse)
