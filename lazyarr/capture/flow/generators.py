"""Generator functions. The statements around a `yield` must not branch or loop on values."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from lazyarr.capture.context import Raised, current, refuse
from lazyarr.capture.flow import expressions, statements
from lazyarr.capture.flow.frames import BREAKING, RETURNED, SKIPPING, Frame
from lazyarr.capture.source import syntax
from lazyarr.capture.values.protocol import of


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
            yield from of(expressions.evaluate(frame, value)).iterate()
        case ast.If(test=test, body=body, orelse=orelse):
            holds = _known(expressions.condition(frame, test))
            yield from run_generator(frame, body if holds else orelse)
        case ast.For() | ast.While():
            yield from _loop(frame, node)
        case ast.Try(handlers=[], body=body, finalbody=finalbody):
            yield from _then(frame, body, lambda: statements.run_block(frame, finalbody))
        case ast.With(items=[item], body=body):
            entered, leave = of(expressions.evaluate(frame, item.context_expr)).enter()
            if item.optional_vars is not None:
                statements.assign(frame, item.optional_vars, entered)
            yield from _then(frame, body, leave)
        case _:
            refuse("`yield` is not compiled in this position")


def _then(frame: Frame, body: Sequence[ast.stmt], cleanup: Any) -> Iterator[Any]:
    """Python would clean up a generator that is dropped part way."""

    def unfinished() -> None:
        refuse("it leaves a generator that has to clean up")

    current().last_checks.append(unfinished)
    try:
        yield from run_generator(frame, body)
    except Raised:
        refuse("an exception passes through a generator")
    statements.finally_(frame, lambda: None, lambda raised: cleanup())
    current().last_checks.remove(unfinished)


def _loop(frame: Frame, node: ast.For | ast.While) -> Iterator[Any]:
    def steps() -> Iterator[None]:
        if isinstance(node, ast.For):
            for item in of(expressions.evaluate(frame, node.iter)).iterate():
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
