"""`except` under a transform, where no failed run can be left to Python.

Each statement of the `try` is captured twice: once to find the checks in it, and then in the branch
in which they all hold. The other branches run the handlers.
"""

import ast
import contextlib
from collections.abc import Sequence

from lazyarr.capture.context import Check, Raised, UndecidedHandler, current
from lazyarr.capture.flow import scopes, statements
from lazyarr.capture.flow.branches import branch
from lazyarr.capture.flow.frames import FLAGS, SKIPPING, Frame
from lazyarr.capture.values import operators
from lazyarr.ir.node import Node

_ERRORS_OF_NUMBERS = (ValueError, ZeroDivisionError, OverflowError)


def run_body(frame: Frame, node: ast.Try, block: Sequence[ast.stmt]) -> None:
    """Run the rest of a `try`'s body, and then its `else`, or else a handler."""
    if not block:
        return statements.run_block(frame, node.orelse)
    caught = [x for x in _ERRORS_OF_NUMBERS if statements.handler_for(frame, node, x)]
    capture, outer = current(), current().on_check

    def run_first(on_caught: Check) -> None:
        def on_check(condition: Node, error: type[Exception]) -> None:
            is_caught = any(issubclass(kind, error) for kind in caught)
            if (listener := on_caught if is_caught else outer) is not None:
                listener(condition, error)

        capture.on_check = on_check
        try:
            statements.run_block(frame, block[:1])
        finally:
            capture.on_check = outer

    def note(condition: Node, error: type[Exception]) -> None:
        if error not in caught or scopes.innermost() is not scope or scope.before:
            raise UndecidedHandler
        checks.append((condition, error))

    def decide(position: int) -> None:
        if position < len(checks):
            condition, error = checks[position]
            raised = Raised(error())
            branch(
                condition,
                lambda: decide(position + 1),
                lambda: statements.handle(frame, node, raised),
            )
            return
        try:
            run_first(lambda condition, error: None)
        except Raised as raised:
            return statements.handle(frame, node, raised)
        skipping = operators.truth(frame.variables[SKIPPING])
        branch(skipping, lambda: None, resume)

    def resume() -> None:
        frame.set_flags(False, *FLAGS)
        run_body(frame, node, block[1:])

    checks: list[tuple[Node, type[Exception]]] = []
    if caught:
        with contextlib.suppress(Raised), scopes.tentatively() as scope:
            run_first(note)
    decide(0)
