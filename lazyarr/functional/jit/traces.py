"""A function's traces: the flat function that each becomes, and the bounded table of them."""

from __future__ import annotations

import collections
import textwrap
import threading
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from lazyarr.capture.context import CannotCapture
from lazyarr.capture.entry import Broken, Captured
from lazyarr.capture.sources import Sources
from lazyarr.functional.jit.program import Program
from lazyarr.ir.trace import Origin, user_line
from lazyarr.runtime.settings import current

MAX_TRACES = 256
"""A trace that is long, or pins much memory, counts as several."""
WARN_AT_TRACES = 16
_NODES_PER_TRACE = 1000
_BYTES_PER_TRACE = 4 << 20


class Declined:
    """What a call gives in place of a result when it has not run compiled. It had no effect."""

    def __init__(
        self,
        problem: CannotCapture | None = None,
        error: Exception | None = None,
        trace: GuardedTrace | None = None,
        inputs: Sequence[Any] = (),
    ) -> None:
        self.problem = problem
        """The break. Without one, this call raises, or needs what only Python can do."""
        self.raises_at: Origin | None = None
        """The line at which capture expects Python to raise."""
        self.error, self.trace, self.inputs = error, trace, inputs
        """What a run on these inputs raised before it was rolled back."""


MISS = Declined()
"""The trace was made for another kind of call."""
Entry = Callable[[Sequence[Any], dict[str, Any]], Any]

_GUARDED = """\
def call(args, kwargs):
    is_numpy = True
    try:
{guards}
    except Exception:
        return MISS
{body}
"""
_RUN = """\
settings, {runners} = program.ready
{choice}
try:
    {enter}r = run({arrays}) if is_numpy and settings is current.settings else program.run({inputs})
except Exception as error:
    return Declined(None, error, trace, ({inputs}))
"""


def _generated(sources: Sources, body: str, **names: Any) -> Entry:
    guards = textwrap.indent("\n".join(sources.lines), " " * 8)
    text = _GUARDED.format(guards=guards, body=textwrap.indent(body, " " * 4))
    namespace: dict[str, Any] = sources.namespace | names | {"MISS": MISS, "ndarray": np.ndarray}
    exec(compile(text, __file__ + " (generated)", "exec"), namespace)
    entry: Entry = namespace.pop("call")
    return entry


class GuardedTrace:
    """One kind of call. `call` checks the guards, runs the graph and replays the effects."""

    def __init__(self, captured: Captured, program: Program) -> None:
        self.captured, self.program = captured, program
        names = [x.sources[0].variable for x in captured.inputs]
        arrays = [n if x.is_array else f"asarray({n})" for n, x in zip(names, captured.inputs)]
        self._inputs = "".join(f"{name}, " for name in names)
        contexts = ", ".join(captured.sources.contexts)
        enter = f"with {contexts}: " if contexts else ""
        apart = _plainly_apart(captured, program.overwritten)
        body = _RUN.format(
            runners="run, direct" if apart else "_, run",
            choice=f"if is_numpy and {apart}: run = direct" if apart else "",
            enter=enter,
            arrays=", ".join(arrays),
            inputs=self._inputs,
        )
        self.call = _generated(
            captured.sources,
            body + "\n".join(captured.replay.lines),
            program=program,
            trace=self,
            current=current,
            asarray=np.asarray,
            Declined=Declined,
        )
        pinned = sum(node.nbytes for node in captured.constants)
        weight = max(len(captured.graph.nodes) // _NODES_PER_TRACE, pinned // _BYTES_PER_TRACE, 1)
        self.weight = min(weight, MAX_TRACES // 8)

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

    weight = 1

    def __init__(self, broken: Broken) -> None:
        problem = broken.problem
        self.declined = Declined(problem if isinstance(problem, CannotCapture) else None)
        self.declined.raises_at = None if self.declined.problem else problem.origin
        self.call = _generated(broken.sources, "return declined", declined=self.declined)


class Traces:
    """Traces by the shapes of the arguments, so that a call tries only a few."""

    def __init__(self) -> None:
        self._buckets: dict[Hashable, tuple[GuardedTrace | Refusal, ...]] = {}
        self._by_age: collections.deque[tuple[Hashable, GuardedTrace | Refusal]] = (
            collections.deque()
        )
        self._lock = threading.Lock()

    def candidates(self, args: Sequence[Any]) -> tuple[GuardedTrace | Refusal, ...]:
        return self._buckets.get(_key(args), ())

    def add(self, args: Sequence[Any], trace: GuardedTrace | Refusal) -> None:
        """Keep `trace`, and forget the oldest to make room."""
        with self._lock:
            self._buckets[_key(args)] = trace, *self.candidates(args)
            self._by_age.append((_key(args), trace))
            while sum(old.weight for _, old in self._by_age) > MAX_TRACES:
                self._forget(*self._by_age[0])

    def remove(self, trace: GuardedTrace) -> None:
        with self._lock:
            for key, old in list(self._by_age):
                if old is trace:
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
    True: "Each shape, dtype and layout needs its own trace: pad to a few sizes",
    False: "Each value needs its own trace, unless it is an array, or a number that sets no shape",
}
_OTHER_REASON = "the objects that it reads keep changing their types or nesting"


def warn(message: str, origin: Origin | None = None) -> None:
    warnings.warn_explicit(message, RuntimeWarning, *(origin or user_line()))
