"""The callable that `jit` returns."""

import functools
import sys
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any, overload

import numpy as np
from numpy import ndarray

from lazyarr.api.array import Array
from lazyarr.api.dask import refuse_to_explain
from lazyarr.functional import trees
from lazyarr.functional.jit.arguments import PLAIN_TYPES, Arguments, Parameters, ValueKey
from lazyarr.functional.jit.guards import refusing_writes
from lazyarr.functional.jit.program import Program
from lazyarr.functional.jit.traces import History, Traces, warn
from lazyarr.functional.tracing import Destination
from lazyarr.ir.trace import recording
from lazyarr.runtime.compile import without_collection
from lazyarr.runtime.explain import explain_job
from lazyarr.runtime.settings import current

Names = str | Iterable[str]


class Jitted:
    """A function that is traced once for each kind of arguments, and then runs compiled."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], mutable: Names, static: Names) -> None:
        if not callable(function):
            raise TypeError(f"jit takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._name: str = getattr(function, "__qualname__", type(function).__name__)
        self._parameters = Parameters(function, static, mutable)
        self._traces = Traces(function)
        self._history = History(self._name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Every line here counts: a call on small arrays takes about a microsecond.
        if recording.trace is not None:
            return self.__wrapped__(*args, **kwargs)
        if kwargs:
            return self._call(args, kwargs, None)
        key: tuple[object, ...] = ()
        for arg in args:
            if type(arg) is ndarray:
                key += (arg.shape, arg.dtype, arg.strides)
            else:
                key += (type(arg), arg if type(arg) in PLAIN_TYPES else None)
        traces = self._traces
        shortcut = traces.shortcuts.get(key)
        if shortcut is None or shortcut[0] is not current.settings:
            return self._call(args, kwargs, key)
        for read, value in traces.guards.expected:
            if read() is not value:
                return self._call(args, kwargs, key)
        return shortcut[1](args)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], key: Hashable) -> Any:
        arguments = Arguments(self._parameters, args, kwargs)
        traces = self._valid_traces()
        program = traces.find(arguments) or self._trace(traces, arguments)
        if key is not None and _is_simple(args, arguments, program):
            call = program.on_numpy(args, current.settings)
            traces.shortcuts[key] = current.settings, call
            return call(args)
        return program(arguments)

    def _valid_traces(self) -> Traces:
        traces = self._traces
        if (name := traces.guards.rebound()) is not None:
            self._history.note_rebinding(name)
            traces = self._traces = Traces(self.__wrapped__)
        return traces

    def _trace(self, traces: Traces, arguments: Arguments) -> Program:
        untraced = (x for x, key in zip(arguments.leaves, arguments.keys) if type(key) is ValueKey)
        with refusing_writes([*traces.guards.reachable(), *untraced]), without_collection():
            program = Program(self._run_on_traced, arguments)
        traces.guards.accept_assignments()
        traces.add(arguments, program)
        self._history.note_trace(arguments, program)
        return program

    def _run_on_traced(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = trees.flatten((args, kwargs))[0]
        result = self.__wrapped__(*args, **kwargs)
        known = set(map(id, given + trees.flatten(result)[0]))
        left = trees.flatten((args, kwargs))[0]
        if any(isinstance(leaf, Array) and id(leaf) not in known for leaf in left):
            warn(
                f"{self._name} stored an array in a list, dict or dataclass among its arguments, "
                "but jit gave it a copy of that container: return the array, or assign to the "
                "old one with `[...] =`"
            )
        return result

    def explain(self, /, *args: Any, profile: bool = False, **kwargs: Any) -> Any:
        """Return the plan for a call with these arguments, as an object that prints.

        With `profile`, it is run on copies of the arguments, and each kernel is timed.
        """
        arguments = Arguments(self._parameters, args, kwargs)
        traces = self._valid_traces()
        program = traces.find(arguments) or self._trace(traces, arguments)
        inputs = [arguments.leaves[i] for i in program.positions]
        refuse_to_explain(program.sources(inputs))
        arrays = program.arrays(inputs)
        job = program.job(arrays)
        if not profile:
            return explain_job(job, program.names)
        for i in job.mutable.union(parameter for _, parameter in job.writes):
            arrays[i] = np.copy(arrays[i])
        return explain_job(program.job(arrays), program.names, arrays)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        binds = instance is not None and hasattr(type(self.__wrapped__), "__get__")
        is_bound = isinstance(self.__wrapped__, types.MethodType | functools.partial | staticmethod)
        return _Method(self, instance) if binds and not is_bound else self

    def __reduce__(self) -> str | tuple[Any, ...]:
        found: Any = sys.modules.get(getattr(self, "__module__", ""))
        for name in self._name.split("."):
            found = getattr(found, name, None)
        if found is self:  # it has taken the name by which pickle would look for the function
            return str(self._name)
        return Jitted, (self.__wrapped__, self._parameters.mutable, self._parameters.static)

    def __repr__(self) -> str:
        return f"<jit of {self.__wrapped__!r}>"


class _Method(functools.partial[Any]):
    """A jitted function, bound to an instance."""

    func: Jitted

    def explain(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.func.explain(*self.args, *args, **kwargs)


def _is_simple(args: tuple[Any, ...], arguments: Arguments, program: Program) -> bool:
    """Return whether the key that `Jitted.__call__` makes decides the program for `args`."""
    if arguments.destination is not Destination.NUMPY or len(args) != len(arguments.leaves):
        return False
    return not (program.converted or program.captures_chunks) and all(
        arg is leaf and (type(key) is not ValueKey or type(arg) in PLAIN_TYPES)
        for arg, leaf, key in zip(args, arguments.leaves, arguments.keys)
    )


@overload
def jit(function: Callable[..., Any], /, *, mutable: Names = (), static: Names = ()) -> Jitted: ...
@overload
def jit(*, mutable: Names = (), static: Names = ()) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    function: Callable[..., Any] | None = None, /, *, mutable: Names = (), static: Names = ()
) -> Jitted | Callable[[Callable[..., Any]], Jitted]:
    """Return `function`, traced once for each kind of arguments and run as compiled kernels.

    Dask arguments give Dask results, lazyarr arguments give lazyarr results, and others give
    NumPy arrays. What the function writes into an argument shows in it afterwards, as in NumPy.
    The result's `explain(*args, profile=False)` gives the plan for a call.

    Args:
        function: Any callable. Without it, `jit` returns a decorator.
        mutable: The name of a parameter, or several, whose memory may be reused for results and
            scratch. It is not checked for overlap with other arguments, unless `debug` is set.
        static: The name of a parameter, or several, that the function gets as it is. Each of its
            values is traced separately, so it must be hashable.
    """
    if function is None:
        return lambda function: Jitted(function, mutable, static)
    return Jitted(function, mutable, static)
