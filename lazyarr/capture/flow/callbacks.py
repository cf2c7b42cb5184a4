"""Functions that a transform or a library calls while capture is under way."""

from __future__ import annotations

import ast
import copy
import functools
from collections.abc import Sequence
from typing import Any

from lazyarr.api.arrays import dispatch
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import calls, containers, library, scopes
from lazyarr.capture.branches import is_choice
from lazyarr.capture.context import current, refuse
from lazyarr.capture.frames import Frame
from lazyarr.capture.liveness import read_names
from lazyarr.capture.values import (
    MixedNumber,
    Outside,
    Partial,
    Symbolic,
    UserFunction,
    is_constant,
)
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
    trace.before_write = scopes.before_write
    try:
        result = _call(function, args, kwargs)
        if capture.stale:  # later is too late: a derivative would take it for a constant
            leaves = library.leaves_of(result)
            scopes.refuse_stale(scope.nodes([x._node for x in leaves if type(x) is Array]))
        return result
    finally:
        trace.before_write = None
        capture.scopes.pop()
        capture.token, capture.loop_depth = token, depth


def _call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    result = library.opened(calls.call(function, *library.adopted((tuple(args), kwargs))))
    result = dispatch.map_nested(_as_scalar, MixedNumber, result)
    if any(map(is_choice, library.leaves_of(result))):
        refuse("the type or shape that a transformed function returns depends on values")
    return result


def _as_scalar(number: MixedNumber) -> Any:
    """A transform takes the widest type, but NumPy would see the one that the call has."""
    is_one_dtype = len({dtype for dtype, _ in number.types}) == 1
    return wrap(number.node, Kind.SCALAR) if is_one_dtype or current().token is None else number


def real_function(function: Any) -> Any:
    """Return a function that can be called after capture, as `lazyarr.callback` will."""
    if isinstance(function, Outside):
        current().sources.guard_identity(function.source, function.value)
        return function.value
    if isinstance(function, Partial):
        keywords = {name: real_function(value) for name, value in function.kwargs.items()}
        parts = map(real_function, function.args)
        return functools.partial(real_function(function.function), *parts, **keywords)
    if isinstance(function, UserFunction):
        return _compiled(function)
    return (
        function if callable(function) and not isinstance(function, Symbolic) else _fixed(function)
    )


def _fixed(value: Any) -> Any:
    if getattr(value, "dtype", None) is not None and not is_constant(value) and not value.ndim:
        return value.item()
    return containers.as_constant(value, "it gives to other code a function that captures")


def _compiled(function: UserFunction) -> Any:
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
    exec(compile(module, definition.filename, "exec"), function.namespace.value, made)
    result = made["outer"](*(real_function(frame.load(name)) for name in free))
    result.__name__ = result.__qualname__ = definition.name
    result.__defaults__ = tuple(map(real_function, function.defaults))
    result.__kwdefaults__ = {k: real_function(v) for k, v in function.keyword_defaults.items()}
    return result
