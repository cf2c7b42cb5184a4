"""`np.errstate` in compiled code, and traces for the settings under which errors stop a run."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array
from lazyarr.capture.captured import Captured
from lazyarr.capture.context import Capture, Raised, current, refuse
from lazyarr.capture.outside.guards import AllOf, AnyOf, Attribute, Equals, Is, ResultOf, Sources
from lazyarr.capture.values.protocol import Symbolic, as_constant
from lazyarr.ir import errstate
from lazyarr.ir.errstate import CALLERS, LISTEN, SETTINGS, Modes, current_modes
from lazyarr.ir.graph import Graph
from lazyarr.ir.node import Node
from lazyarr.ir.trace import EagerChoice, blaming, modes_of, recording, under, user_line
from lazyarr.ops.effects import KEEP
from lazyarr.runtime import settings
from lazyarr.runtime.float_errors import kinds_by_modes

_ONLY_FOR_PYTHON = object()
"""Stands for a handler that the compiled code sets. A run stops before it would be called."""


@contextlib.contextmanager
def capturing_modes(capture: Capture) -> Iterator[None]:
    """A trace serves any caller. A transform's graph serves one, whose settings it records."""
    previous = recording.modes
    callers = capture.callers_modes = previous or current_modes()
    recording.modes = CALLERS if capture.is_guarded else callers
    token = SETTINGS.set(LISTEN)
    try:
        yield
    finally:
        SETTINGS.reset(token)
        errstate.take_heard()
        recording.modes = previous
    if capture.constant_errors:
        _report_constant_errors(capture, callers)


class ErrState(Symbolic):
    """Stands for `np.errstate(...)`, whose settings go into the nodes that are recorded within."""

    description = "an `errstate`"

    def __init__(self, **given: Any) -> None:
        handler = _ONLY_FOR_PYTHON if given.pop("call", None) is not None else None
        given = as_constant(given, "it sets `errstate` to")
        try:
            with np.errstate(**given):
                every = given.pop("all", None)
        except (TypeError, ValueError):
            raise Raised(None) from None
        self._modes = Modes(**given).within(Modes(every, every, every, every, handler))

    def enter(self) -> tuple[None, Callable[[], None]]:
        previous = recording.modes
        assert previous is not None
        if self._modes.call is not None and not current().is_guarded:
            refuse("it sets a handler for floating-point errors")
        recording.modes = self._modes.within(previous)
        return None, lambda: setattr(recording, "modes", previous)


def keep_if_it_raises(value: Any) -> None:
    """Under an `errstate`, a value may be computed only to see if it raises."""
    capture, modes = current(), recording.modes
    if type(value) is not Array or capture.is_transformed or not modes:
        return
    if "raise" in (capture.callers_modes if modes is CALLERS else modes)[:4]:
        node = value._cell.node
        capture.scopes[-1].fallible += [node] * bool(node.inputs and node.dtype.kind in "fc")


def refuse_if_errors_raise(name: str) -> None:
    """For a function of a library's whose compiled form meets other errors than its own does."""
    if not (capture := current()).is_guarded or capture.is_transformed:
        return
    own = recording.modes or CALLERS
    if None in own[:4]:
        callers = capture.callers_modes
        same_settings = Is(ResultOf(SETTINGS.get), SETTINGS.get())
        capture.sources.guard(AnyOf(same_settings, Equals(ResultOf(_raising), _raising(callers))))
        own = own.within(callers)
    if any(_raising(own)):
        refuse(f"only Python can tell which floating-point errors `{name}` raises")


def _raising(modes: Modes | None = None) -> tuple[bool, ...]:
    return tuple(mode in ("raise", "call", "log") for mode in (modes or current_modes())[:4])


def calling(function: Any) -> contextlib.AbstractContextManager[None]:
    """Return the context in which to record a call of one of NumPy's functions."""
    if function is not np.where and function is not np.select:
        return contextlib.nullcontext()
    origin = user_line()
    return blaming(under(origin, modes_of(origin), EagerChoice))


def _report_constant_errors(capture: Capture, callers: Modes) -> None:
    events = capture.constant_errors
    if capture.is_guarded:
        _guard(capture.sources, callers)
        if any(event.kind & event.modes.within(callers).trapped() for event in events):
            raise Raised(None)
        if settings.current.settings.check:  # Python will make the call, and warn
            return
    errstate.report(events, callers)


def stop_at_trapped_errors(captured: Captured, *, has_mutable: bool) -> None:
    """Give the graph checks for the errors that now raise or call, and guard the trace for those.

    A graph that is straight and pure needs neither: it can fail once it has run.
    """
    graph = captured.graph
    if not (has_mutable or captured.written or any(map(_needs_checks, graph.nodes))):
        return
    if possible := kinds_by_modes(graph):
        _guard(captured.sources, callers := current_modes())
        if any(kinds & modes.within(callers).trapped() for modes, kinds in possible.items()):
            from lazyarr.floats.checked_graphs import with_checks

            captured.graph = with_checks(graph, lambda modes: modes.within(callers).trapped())


def with_callers_modes(graph: Graph) -> Graph:
    """Return a trace's graph for Dask to evaluate later, under the settings that hold now."""
    if (callers := current_modes()) is errstate.DEFAULT:
        return graph
    new = {x: x for x in graph.parameters}
    for node in graph.nodes:
        origin = under(node.origin, modes_of(node.origin).within(callers))
        inputs = tuple(new[x] for x in node.inputs)
        new[node] = Node(node.op, inputs, node.params, *node.spec, origin)
    return Graph(graph.parameters, [new[x] for x in graph.outputs])


def _needs_checks(node: Node) -> bool:
    """An unused value or arm of `where` may raise no flag, and Python raises for it."""
    op = node.op
    may_be_unused = op is KEEP or type(node.origin) is EagerChoice
    return bool(op.sequential or op.runs_users_code or op.graphs or may_be_unused)


def _traps(callers: Modes | None = None) -> tuple[int, int]:
    """Return what is trapped under the caller's settings, and where the code asks for warnings."""
    return (callers or current_modes()).trapped(), errstate.DEFAULT.trapped()


def _guard(sources: Sources, callers: Modes) -> None:
    same_settings = Is(ResultOf(SETTINGS.get), SETTINGS.get())
    same_filters = Equals(Attribute(warnings, "filters"), list(warnings.filters))
    sources.guard(
        AnyOf(AllOf(same_settings, same_filters), Equals(ResultOf(_traps), _traps(callers)))
    )
