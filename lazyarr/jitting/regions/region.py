"""Some consecutive statements, as a function of the variables that they read."""

from __future__ import annotations

import ast
import ctypes
import math
import sys
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lazyarr import on_demand
from lazyarr.capture.source import syntax
from lazyarr.capture.source.liveness import Names, read_names
from lazyarr.jitting.regions import findings
from lazyarr.jitting.regions.findings import Break, Failure
from lazyarr.jitting.regions.outline import Block, Outline, live_before
from lazyarr.jitting.regions.policy import Balance, process
from lazyarr.jitting.regions.syntax_building import Builder, compile_function
from lazyarr.runtime import signals

if TYPE_CHECKING:
    from lazyarr.jitting.regions.region_traces import RegionTraces

Variables = Mapping[str, Any]
Cells = Callable[[], Any] | None
"""A function whose closure is the shared variables of a running call."""


class Outcome:
    """Where plain Python goes on, and what the function returns if that is its end."""

    __slots__ = ("resume", "values")

    def __init__(self, resume: int, values: dict[str, Any]) -> None:
        self.resume, self.values = resume, values


NOTHING = Outcome(0, {})
RETURNED, RESULT = sys.maxsize, ".result"
UNFINISHED = ".unfinished"
"""Among a region's values if its loop goes on: how many steps it has taken."""
_OURS = ("_lazyarr_", RESULT, UNFINISHED)


class _Dropped:
    def __repr__(self) -> str:
        return "<not kept by lazyarr, since no code can read it>"


_DROPPED = _Dropped()
"""What a debugger finds in a dead variable, whose old value is freed as it is in Python."""


def variables_of(frame: types.FrameType) -> Variables:
    variables = frame.f_locals
    if variables is frame.f_globals:
        return variables
    copy = dict(variables)
    if type(variables) is dict:  # before Python 3.13, a snapshot that would keep its values alive
        variables.clear()
    return copy


def _assign(frame: types.FrameType, values: Variables) -> dict[str, Any]:
    """Give a running call's variables their values, and return those that are no variables."""
    ours = {name: value for name, value in values.items() if name.startswith(_OURS)}
    if len(ours) < len(values):
        variables = frame.f_locals
        is_snapshot = type(variables) is dict and variables is not frame.f_globals
        if is_snapshot:  # before Python 3.13
            variables.clear()
        variables.update({name: value for name, value in values.items() if name not in ours})
        if is_snapshot:
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)
            variables.clear()
    return ours


class Region:
    """For `y = a * x; z = y + 1`, after which only `z` is read, the function is

    def region(a, x):
        y = a * x
        z = y + 1
        return (z,)
    """

    def __init__(
        self,
        outline: Outline,
        body: Block,
        live: Names | None,
        bound: Collection[str],
        span: findings.Lines,
        *,
        is_protected: bool,
    ) -> None:
        """`live` is what may be read afterwards, or None if the statements end the function."""
        self.span, self._outline = span, outline
        make, assigned = Builder(span.first), syntax.bound_names(body)
        has_loop = any(isinstance(node, ast.For | ast.While) for node in body)
        private = outline.private | {x for x in assigned.union(bound) if x.startswith("_lazyarr_")}
        self._changing = outline.counters() | (assigned if has_loop else set())
        self._changing |= {"_lazyarr_first", "_lazyarr_limit"}
        self._returns = live is None
        self.outputs = sorted(assigned & private & (live or set()))
        self._assigned = dict.fromkeys(assigned & outline.private, _DROPPED)
        self._drops = live is not None and not self._assigned.keys() <= live
        if live is not None:
            body = [*body, Builder(span.last)(ast.Return, make.names(self.outputs))]
        needed = live_before(body) & private
        self.inputs = sorted(name for name in needed if name in bound)
        self._absent = needed.difference(self.inputs)
        mentioned = read_names(body) | assigned
        if "super" in mentioned and outline.code.co_argcount:
            first = outline.code.co_varnames[0]
            self.inputs = [first, *(name for name in self.inputs if name != first)]
        free = [] if outline.is_module else sorted(outline.shared)
        outer = sorted(assigned.intersection(free))
        global_ = sorted(assigned - private - set(free))
        # A variable with no value yet must not be looked for among the globals.
        unbound = sorted((mentioned & private) - assigned - set(self.inputs))
        declarations: list[ast.stmt] = [
            *([make(ast.Nonlocal, outer)] if outer else []),
            *([make(ast.Global, global_)] if global_ else []),
            *(make.when(make.constant(False), [make.assign(x, make.name(x))]) for x in unbound),
        ]
        node = make.function("<region>", make.parameters(self.inputs), [*declarations, *body])
        self._code = compile_function(node, outline.code, outline.class_name, free)
        definition = syntax.Definition(node, outline.filename, outline.class_name)
        definition.title = outline.code.co_name
        if is_protected:  # a handler around it may read them after an exception at any line
            definition.liveness.always |= set(self.outputs) & outline.private
        syntax.register(self._code, definition)
        self._traces: RegionTraces | None = None
        self._function: types.FunctionType | None = None
        self._namespace: dict[str, Any] | None = None

    def fits(self, variables: Variables) -> bool:
        """Return whether what was found in building it still holds."""
        if self._absent and any(name in variables for name in self._absent):
            return False
        return not (self._drops and self._outline.may_be_watched())

    def _closure(self, cells: Cells) -> tuple[types.CellType, ...]:
        if cells is None or not self._code.co_freevars:
            return ()
        found = dict(zip(cells.__code__.co_freevars, cells.__closure__ or ()))
        return tuple(found[name] for name in self._code.co_freevars)

    def _arguments(
        self, variables: Variables, namespace: dict[str, Any], cells: Cells
    ) -> Sequence[Any] | None:
        try:
            function = self._function
            if function is None or function.__closure__ or function.__globals__ is not namespace:
                function = types.FunctionType(self._code, namespace, closure=self._closure(cells))
                self._function = None if function.__closure__ else function
            return (function, *[variables[name] for name in self.inputs])
        except KeyError:
            return None

    def compile(
        self,
        variables: Variables,
        namespace: dict[str, Any],
        cells: Cells,
        ledger: Balance,
        counters: set[str],
    ) -> Failure | None:
        """Add a trace for these values, or return why there can be none."""
        arguments, origin = self._arguments(variables, namespace, cells), self.span[:2]
        if arguments is None:
            return Failure(Break(origin, "it reads a variable that may have no value"))
        if self._traces is None:
            process.pay_for_import()
            with signals.unswallowed():
                try:
                    traces = on_demand.module("lazyarr.jitting.regions.region_traces")
                except Exception as error:  # the program has no need of it
                    process.lost = math.inf
                    return Failure(Break(origin, f"lazyarr's compiler does not load: {error!r}"))
            self._traces = traces.RegionTraces(arguments[0], self._changing)
            self._namespace = namespace
        return self._traces.add(arguments, ledger, counters)

    def run(
        self, frame: types.FrameType, variables: Variables, cells: Cells, *, is_loop: bool = False
    ) -> dict[str, Any] | None:
        """Assign its variables in `frame`. Return its other values, or None if it did nothing.

        If it `is_loop` and has to leave, Python only finishes the present step.
        """
        arguments = self._arguments(variables, frame.f_globals, cells)
        if arguments is None or self._traces is None or frame.f_globals is not self._namespace:
            return None
        if not self.fits(variables):
            return None
        if self._returns:  # so it assigns nothing, and the trace sees to signals
            if type(found := self._traces.run(arguments)) is list:
                return {RESULT: found[0]}
        else:
            with signals.Hold():
                if type(found := self._traces.run(arguments)) is list:
                    return _assign(frame, self._assigned | dict(zip(self.outputs, found[0])))
        if found is None:
            return None
        continuations = on_demand.module("lazyarr.jitting.regions.continuations")
        wrap = on_demand.module("lazyarr.jitting.regions").in_regions
        assigned: dict[str, Any] = {}
        try:
            result = continuations.finish_region(
                found, wrap, assigned, one_step=is_loop, returns=self._returns
            )
        finally:
            _assign(frame, {x: value for x, value in assigned.items() if x in self._assigned})
        if type(result) is continuations.Unfinished:
            return {UNFINISHED: result.steps}
        outputs = {name: assigned[name] for name in self.outputs if name in assigned}
        return {RESULT: result} if self._returns else _assign(frame, outputs)
