"""A function's traces: the flat function that each becomes, and the bounded table of them."""

from __future__ import annotations

import collections
import itertools
import textwrap
import threading
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from lazyarr import on_demand
from lazyarr.capture.captured import Broken, Captured
from lazyarr.capture.context import CannotCapture
from lazyarr.capture.outside.guards import Sources
from lazyarr.capture.outside.symbols import guard_conditions
from lazyarr.ir.length import hint
from lazyarr.ir.trace import Origin, user_line
from lazyarr.jitting.attended import Attendance
from lazyarr.jitting.declined import MISS, Declined
from lazyarr.jitting.program import Call, Program
from lazyarr.jitting.publishing import Publisher, Replays
from lazyarr.runtime import signals
from lazyarr.runtime.settings import current
from lazyarr.runtime.stops import Stopped

MAX_TRACES = 256
"""A trace that is long, or pins much memory, counts as several."""
WARN_AT_TRACES = 16
_NODES_PER_TRACE = 1000
_BYTES_PER_TRACE = 4 << 20


Entry = Callable[[Sequence[Any], dict[str, Any]], Any]

_FAULTS = (AssertionError, AttributeError, ImportError, KeyError, NameError, NotImplementedError)
_GUARDED = """\
def call(args, kwargs):
    is_numpy = True
    try:
{guards}
    except Exception as error:
        if is_interruption(error):
            raise
        return MISS
{body}
"""
_RUN = """\
settings, fits, {runners} = program.ready
{choice}
if not (run and is_numpy and settings is current.settings{fits}):
    return trace.attend(args, kwargs, ({variables}), ({inputs}), is_numpy, {are_apart})
r = None
try:
    r = run({arrays})
{replay}
    return result
except BaseException as error:
    return trace.recover(error, r, ({variables}), ({inputs}))
"""


def _generated(sources: Sources, body: str, **names: Any) -> Entry:
    guards = textwrap.indent("\n".join(sources.lines()), " " * 8)
    text = _GUARDED.format(guards=guards, body=textwrap.indent(body, " " * 4))
    names |= {"MISS": MISS, "is_interruption": signals.is_interruption}
    namespace: dict[str, Any] = sources.namespace | names
    exec(compile(text, __file__ + " (generated)", "exec"), namespace)
    entry: Entry = namespace.pop("call")
    return entry


class GuardedTrace:
    """One kind of call. `call` checks the guards, runs the graph and replays the effects."""

    def __init__(
        self, function: Callable[..., Any], captured: Captured, program: Program, admits: Entry
    ) -> None:
        self._function, self.captured, self.program = function, captured, program
        self._admits = admits
        self._runs = itertools.count(1)
        names = [x.sources[0].variable for x in captured.inputs]
        arrays = [n if x.is_array else f"asarray({n})" for n, x in zip(names, captured.inputs)]
        self._inputs = "".join(f"{name}, " for name in names)
        self._replays = Replays(program)
        apart, replay = _plainly_apart(captured, program.overwritten), captured.replay
        # No handler runs after these, since they call nothing.
        appends = [f"list_ = {target}; list_ += {items}" for target, items in replay.appends]
        body = _RUN.format(
            runners="run, direct" if apart else "_, run",
            choice=f"if are_apart := is_numpy and {apart}: run = direct" if apart else "",
            are_apart="are_apart" if apart else "True",
            fits=f" and fits(({', '.join(arrays)},))" if captured.symbols else "",
            variables="".join(f"{name}, " for name in captured.sources.variables),
            inputs=self._inputs,
            arrays=", ".join(arrays),
            replay=textwrap.indent("\n".join([*replay.making, *replay.storing, *appends]), "    "),
        )
        pinned = sum(hint(node.nbytes) for node in captured.constants)
        weight = max(len(captured.graph.nodes) // _NODES_PER_TRACE, pinned // _BYTES_PER_TRACE, 1)
        self.weight = min(weight, MAX_TRACES // 8)
        self.serves_many_shapes = captured.symbols is not None and any(
            place and not fixed for place, fixed in zip(captured.places, captured.symbols.fixed())
        )
        if captured.symbols is not None:
            guard_conditions(captured.symbols, captured.sources)
        self.call = _generated(
            captured.sources, body, program=program, trace=self, current=current, asarray=np.asarray
        )

    def attend(
        self,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        variables: Sequence[Any],
        inputs: Sequence[Any],
        is_numpy: bool,
        are_apart: bool,
    ) -> Any:
        """Make a call that `call` cannot make by itself, such as the first."""
        program, publisher = self.program, Publisher(self._replays, variables)
        try:
            call: Call | list[Any] | None
            call = program.usual_call(inputs, are_apart=are_apart) if is_numpy else None
            if call is None:
                with signals.unswallowed():
                    call = program.prepare(inputs, admits=lambda: self._admits(args, kwargs))
        except Exception as error:
            declined = self.recover(error, None, variables, inputs)
            if isinstance(error, _FAULTS):
                declined.is_fault = True
            return declined
        if not isinstance(call, Call):
            return publisher.finish(call)
        if current.settings.check and not call.lazy and next(self._runs).bit_count() == 1:
            check = on_demand.module("lazyarr.jitting.checking").Check
            return check(program, call, variables).run(lambda: self._function(*args, **kwargs))
        return Attendance(program, publisher, variables, inputs).run(call)

    def recover(
        self,
        error: BaseException,
        results: Sequence[Any] | None,
        variables: Sequence[Any],
        inputs: Sequence[Any],
    ) -> Any:
        """Deal with an exception from an unattended run, or from before or after it."""
        publisher = Publisher(self._replays, variables)
        if isinstance(error, Stopped):
            call = self.program.prepare(inputs)
            assert isinstance(call, Call)
            with signals.Hold():
                return Attendance(self.program, publisher, variables, inputs).after(call, error)
        is_interruption = signals.is_interruption(error)
        if results is not None and is_interruption:  # its writes must not stand without its stores
            with signals.Hold():
                publisher.finish(results)
        if is_interruption or results is not None:
            raise error
        assert isinstance(error, Exception)
        return Declined(None, error, self.program, inputs)

    def inputs(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Return the inputs of the graph for a call, or `MISS`."""
        return _generated(self.captured.sources, f"return ({self._inputs})")(args, kwargs)


def _plainly_apart(captured: Captured, overwritten: Sequence[int]) -> str:
    """Return a quick test that the inputs can be overwritten: each owns its memory."""
    names = [x.sources[0].variable for x in captured.inputs if x.is_array]
    targets = [captured.inputs[i].sources[0].variable for i in overwritten]
    tests = [f"{name}.flags.writeable" for name in targets]
    if targets and len(names) > 1:
        tests += [f"{name}.base is None" for name in names]
        pairs = {(min(a, b), max(a, b)) for a in targets for b in names if a != b}
        if len(pairs) <= 4 * len(names):
            tests += [f"{a} is not {b}" for a, b in sorted(pairs)]
        else:
            tests.append(f"len({{{', '.join(map('id({})'.format, names))}}}) == {len(names)}")
    return " and ".join(tests)


class Refusal:
    """A kind of call that cannot be captured."""

    weight, serves_many_shapes = 1, False

    def __init__(self, broken: Broken) -> None:
        problem = broken.problem
        self.declined = Declined(problem if isinstance(problem, CannotCapture) else None)
        self.declined.raises_at = None if self.declined.problem else problem.origin
        self.call = _generated(broken.sources, "return declined", declined=self.declined)


class Traces:
    """Traces by the shapes of the arguments, so that a call tries only a few, and those that serve
    many lengths."""

    def __init__(self) -> None:
        self._buckets: dict[Hashable, tuple[GuardedTrace | Refusal, ...]] = {}
        self._by_age: collections.deque[tuple[Hashable, GuardedTrace | Refusal]] = (
            collections.deque()
        )
        self._lock = threading.Lock()

    def candidates(self, args: Sequence[Any]) -> tuple[GuardedTrace | Refusal, ...]:
        return self._buckets.get(_key(args), ()) + self._buckets.get(None, ())

    def add(self, args: Sequence[Any], trace: GuardedTrace | Refusal) -> None:
        """Keep `trace`, and forget the oldest to make room."""
        key = None if trace.serves_many_shapes else _key(args)
        with self._lock:
            self._buckets[key] = trace, *self._buckets.get(key, ())
            self._by_age.append((key, trace))
            while sum(old.weight for _, old in self._by_age) > MAX_TRACES:
                self._forget(*self._by_age[0])

    def remove(self, program: Program) -> None:
        with self._lock:
            for key, old in list(self._by_age):
                if isinstance(old, GuardedTrace) and old.program is program:
                    self._forget(key, old)

    def _forget(self, key: Hashable, trace: GuardedTrace | Refusal) -> None:
        self._by_age.remove((key, trace))
        self._buckets[key] = tuple(old for old in self._buckets[key] if old is not trace)
        if not self._buckets[key]:
            del self._buckets[key]


def _key(args: Sequence[Any]) -> Hashable:
    return tuple([getattr(x, "shape", ()) if hasattr(type(x), "__dlpack__") else () for x in args])


class History:
    """Counts what changes from one trace of a function to the next, to warn once."""

    def __init__(self, function_name: str) -> None:
        self._function_name = function_name
        self.count = 0
        self._last: dict[str, Any] = {}
        self._changes: collections.Counter[str] = collections.Counter()

    def note(self, captured: Captured) -> None:
        self.count += 1
        if self.count > WARN_AT_TRACES:
            return
        for label, (is_array, key) in captured.assumptions.items():
            if self._last.get(label, (is_array, key)) != (is_array, key):
                self._changes[f"{label!r} keeps changing. {_ADVICE[is_array]}"] += 1
        self._last = captured.assumptions
        if self.count == WARN_AT_TRACES:
            reason = max(self._changes, key=self._changes.__getitem__, default=_OTHER_REASON)
            warn(f"jit has traced {self._function_name} {self.count} times, because {reason}")


_ADVICE = {
    True: "Each dtype and layout needs its own trace, and here each shape: pad to a few sizes",
    False: "Each value needs its own trace, unless it is an array, or a number that sets no shape",
}
_OTHER_REASON = "the objects that it reads keep changing their types or nesting"


def warn(message: str, origin: Origin | None = None) -> None:
    warnings.warn_explicit(message, RuntimeWarning, *(origin or user_line()))
