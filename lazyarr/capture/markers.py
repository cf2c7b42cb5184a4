"""Trace markers: effects by which programs count traces, and which only a tracing call has.

A marker is a `print` of fixed text, an integer `+= 1`, or an `append` of a constant, on a global or
closure variable that nothing else in the function reads, outside every loop and branch on values.
"""

import ast
import functools
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from lazyarr.capture.context import current
from lazyarr.capture.frames import Frame
from lazyarr.capture.values import Namespace, Outside
from lazyarr.ir.keys import exact_equality
from lazyarr.ir.trace import Origin, user_line


@exact_equality
class Marker(NamedTuple):
    action: Callable[[], Any]
    origin: Origin
    is_disturbed: Callable[[], bool]
    """Whether the function has also used its variable in another way, which makes it no marker."""


def takes(frame: Frame, node: ast.AST) -> bool:
    """Return whether `node` is a marker, and note it if so."""
    capture = current()
    if capture.markers is None:
        return False
    if capture.loop_depth or not all(scope.is_transform for scope in capture.scopes[1:]):
        return False
    marker = _marker(frame, node)
    if marker is not None:
        capture.markers.append(marker)
    return marker is not None


def _marker(frame: Frame, node: ast.AST) -> Marker | None:
    match node:
        case ast.Call(func=ast.Name(id="print"), args=args, keywords=[]):
            texts: list[Any] = [arg.value for arg in args if isinstance(arg, ast.Constant)]
            if len(texts) == len(args) and frame.load("print") is print:
                return Marker(
                    functools.partial(print, " ".join(map(str, texts))), user_line(), lambda: False
                )
        case ast.Call(
            func=ast.Attribute(value=ast.Name(id=name), attr="append"),
            args=[ast.Constant(value=item)],
            keywords=[],
        ):
            if (place := _variable(frame, name)) and type(items := _get(*place)) is list:
                lifted, (owner, key) = current().lifted, place
                action = functools.partial(items.append, item)
                return Marker(
                    action, user_line(), lambda: id(items) in lifted or _is_used(owner, key)
                )
        case ast.AugAssign(
            target=ast.Name(id=name), op=ast.Add(), value=ast.Constant(value=1 as one)
        ):
            if (place := _variable(frame, name)) and type(_get(*place)) is type(one) is int:
                return Marker(
                    functools.partial(_increment, *place), user_line(), lambda: _is_used(*place)
                )
    return None


def _variable(frame: Frame, name: str) -> tuple[Outside, str] | None:
    if frame.is_own(name):
        return None
    cell = frame.cell(name)
    return (frame.function.namespace, name) if cell is None else (cell, "cell_contents")


def _get(owner: Outside, name: str) -> Any:
    if isinstance(owner, Namespace):
        return owner.value.get(name)
    return owner.value.cell_contents if owner.value != types.CellType() else None


def _is_used(owner: Outside, name: str) -> bool:
    return name in owner.reads or name in owner.assigned


def _increment(owner: Outside, name: str) -> None:
    if isinstance(owner, Namespace):
        owner.value[name] += 1
    else:
        owner.value.cell_contents += 1
