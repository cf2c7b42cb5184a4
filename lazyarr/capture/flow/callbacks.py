"""Functions that a transform or a library calls while capture is under way."""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from typing import Any

from lazyarr.api.arrays import dispatch
from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import current, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.flow.frames import Closure, Frame
from lazyarr.capture.library.adoption import adopted
from lazyarr.capture.library.passing import leaves_of
from lazyarr.capture.memory import sharing
from lazyarr.capture.source.liveness import read_names
from lazyarr.capture.values.choice import Choice, MixedNumber
from lazyarr.capture.values.protocol import of, opened
from lazyarr.ir.trace import recording


def call_back(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Evaluate a call that a library makes, and return what a library can take."""
    capture, trace = current(), recording.trace
    if trace is None:
        refuse("a library calls a function outside the trace")
    if trace is capture.scopes[-1].trace:
        return _call(function, args, kwargs)
    token, depth = capture.token, capture.loop_depth
    capture.token, capture.loop_depth = None, 0
    capture.scopes.append(scope := scopes.Scope(trace, is_transform=True))
    trace.before_write = sharing.before_write
    try:
        result = _call(function, args, kwargs)
        if capture.stale:  # later is too late: a derivative would take it for a constant
            leaves = leaves_of(result)
            sharing.refuse_stale(scope.nodes([x._node for x in leaves if type(x) is Array]))
        return result
    finally:
        trace.before_write = None
        capture.scopes.pop()
        capture.token, capture.loop_depth = token, depth


def _call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    result = opened(of(function).call(*adopted((tuple(args), kwargs))))
    result = dispatch.map_nested(_as_scalar, MixedNumber, result)
    if any(isinstance(leaf, Choice) for leaf in leaves_of(result)):
        refuse("the type or shape that a transformed function returns depends on values")
    return result


def _as_scalar(number: MixedNumber) -> Any:
    """A transform takes the widest type, but NumPy would see the one that the call has."""
    return number.as_scalar() if number.has_one_dtype or current().token is None else number


def compiled(function: Closure) -> Any:
    """Compile an inner function, with the present values of its free variables."""
    definition, frame = function.definition, Frame(function, ())
    node = definition.node
    names = sorted(read_names(definition.body) - definition.locals - definition.globals)
    free = [name for name in names if frame.is_enclosed(name)]
    signature = ast.arguments([], [ast.arg(name) for name in free], None, [], [], None, [])
    bare = copy.copy(node.args)
    bare.defaults, bare.kw_defaults = [], [None] * len(bare.kwonlyargs)
    inner = ast.FunctionDef(name="inner", args=bare, body=definition.body, decorator_list=[])
    outer = ast.FunctionDef(name="outer", args=signature, body=[inner], decorator_list=[])
    outer.body.append(ast.Return(ast.Name("inner", ast.Load())))
    module = ast.fix_missing_locations(ast.Module([outer], []))
    made: dict[str, Any] = {}
    exec(compile(module, definition.filename, "exec"), function.globals.value, made)
    result = made["outer"](*(of(frame.load(name)).real_function() for name in free))
    result.__name__ = result.__qualname__ = definition.name
    return result
