"""Functions that a transform or a library calls while capture is under way."""

from __future__ import annotations

import ast
import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import dispatch, operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture.context import current, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.flow.frames import Closure, Frame
from lazyarr.capture.library.adoption import adopted
from lazyarr.capture.library.passing import leaves_of
from lazyarr.capture.memory import sharing
from lazyarr.capture.ragged import Ragged
from lazyarr.capture.ragged.variants import ordinary
from lazyarr.capture.source.liveness import read_names
from lazyarr.capture.values.choice import Choice, MixedNumber, split
from lazyarr.capture.values.constness import number_type
from lazyarr.capture.values.protocol import AS_TREE, of, opened
from lazyarr.ir.node import Node
from lazyarr.ir.trace import recording
from lazyarr.lazy.concrete import value_of
from lazyarr.ops.assembly import update
from lazyarr.ops.effects import new_token
from lazyarr.ops.elementwise import MULTIPLY, WHERE, cast
from lazyarr.ops.movement import broadcast, select
from lazyarr.ops.sources import CONSTANT


def call_back(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Evaluate a call that a library makes, and return what a library can take."""
    capture, trace = current(), recording.trace
    if trace is None:
        refuse("a library calls a function outside the trace")
    if trace is capture.scopes[-1].trace:
        return _call(function, args, kwargs)
    outer = capture.checks, capture.is_transformed, capture.can_start_over, capture.loop_depth
    capture.checks, capture.is_transformed, capture.loop_depth = new_token(), True, 0
    is_known = trace.eager and trace is capture.trace
    capture.can_start_over = capture.is_guarded or is_known
    capture.scopes.append(scope := scopes.Scope(trace, is_transform=True))
    trace.before_write = sharing.before_write
    try:
        result = dispatch.map_nested(_of_fixed_shape, Ragged, _call(function, args, kwargs))
        if capture.stale:  # later is too late: a derivative would take it for a constant
            leaves = leaves_of(result)
            sharing.refuse_stale(scope.nodes([x._node for x in leaves if type(x) is Array]))
        if scope.before:  # which are undone
            _refuse_overlap([box for box, _ in scope.before.values()])
            result = dispatch.map_nested(lambda x: wrap(x._node, x._kind), Array, result)
        if capture.checks.op is CONSTANT:
            return result
        if is_known:
            value_of(capture.checks, "a check")
            return result
        return dispatch.map_nested(functools.partial(_once_checked, capture.checks), Array, result)
    finally:
        trace.before_write = None
        for box, old in scope.before.values():
            scopes.fill(box, old)
        capture.scopes.pop()
        capture.checks, capture.is_transformed, capture.can_start_over, capture.loop_depth = outer


def _refuse_overlap(changed: Sequence[Any]) -> None:
    """Without `jit`, no run checks that an array which is written shows in no other."""
    capture, boxes = current(), {*map(id, changed)}
    given = [x for x in capture.alive if isinstance(x, np.ndarray) and id(x) in capture.lifted]
    written = [x for x in given if id(capture.lifted[id(x)]._cell) in boxes]
    if any(x is not y and np.may_share_memory(x, y) for x in written for y in given):
        refuse("it writes to an array that shares memory with another")


def _of_fixed_shape(value: Ragged) -> Array:
    if not isinstance(array := ordinary(value.store()), Array):
        refuse("the shape that a transformed function returns depends on values")
    return array


def _once_checked(token: Node, x: Array) -> Array:
    """Return `x` such that neither it nor its derivative is had without the checks.

    One element waits for them, which costs nothing in a loop that writes `x` in place.
    """
    node = x._node
    if not node.size:
        return x
    corner = (range(1),) * node.ndim
    first = select(node, corner)
    passed = broadcast(token, first.shape)
    is_real = node.dtype.kind == "f"  # whose zeros would be taken for masked ones after a `where`
    first = MULTIPLY(first, cast(passed, node.dtype)) if is_real else WHERE(passed, first, 0)
    return wrap(update(node, first, corner), x._kind)


def _call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    result = opened(of(function).call(*adopted((tuple(args), kwargs))), AS_TREE)
    result = dispatch.map_nested(_as_scalar, Choice, result)
    if any(isinstance(leaf, Choice) for leaf in leaves_of(result)):
        refuse("the type or shape that a transformed function returns depends on values")
    return result


def _as_scalar(number: Choice) -> Any:
    """A transform takes the widest type, but NumPy would see the one that the call has."""
    if isinstance(number, MixedNumber):
        return number.as_scalar() if number.has_one_dtype or current().is_transformed else number
    options = [y for _, x in number.alternatives() for y in of(x).possibilities()]
    kinds = [
        (x.node.dtype, Kind.SCALAR) if isinstance(x, MixedNumber) else number_type(x)
        for x in options
    ]
    if not current().is_transformed or None in kinds:
        return number
    widest = np.result_type(*(dtype for dtype, _ in filter(None, kinds)))
    return split(lambda x: wrap(cast(operands.as_node(x), widest), Kind.SCALAR), number)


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
