"""One trace of a function, and running it on NumPy, lazyarr or Dask arrays."""

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays import operands, views
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.api.arrays.cell import detached
from lazyarr.capture.captured import Captured, Replay
from lazyarr.capture.context import Feature, RunPlain
from lazyarr.capture.library.float_modes import stop_at_trapped_errors, with_callers_modes
from lazyarr.dask.source import is_dask_array
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph
from lazyarr.ir.interpret import Runner
from lazyarr.ir.node import Node
from lazyarr.jitting import length_graphs, write_checks
from lazyarr.jitting.turns import in_turn
from lazyarr.lazy.evaluate import evaluate, materialise
from lazyarr.ops.sources import BUFFER, buffer
from lazyarr.runtime.compile import watched
from lazyarr.runtime.float_errors import Watched
from lazyarr.runtime.interpreter import Interpreter
from lazyarr.runtime.settings import Settings, current
from lazyarr.schedule.job import Job, layout_of

_MAX_RUNNERS = 8
_FREE_PLANS, _MAX_PLANS = 64, 256


@exact_equality
class Call(NamedTuple):
    """A run that is about to start."""

    runnable: Watched | Interpreter
    runner: Runner
    needs_hold: bool
    """Whether signal handlers must wait for a commit, or for its end."""
    inputs: Sequence[Any] = ()
    arrays: Sequence[NDArray] = ()
    lazy: Sequence[int] = ()
    in_place: frozenset[int] = frozenset()
    """The written inputs whose own memory takes the writes."""
    is_careful: bool = False

    def fits(self, arrays: Sequence[NDArray]) -> bool:
        return self.runnable.fits is None or self.runnable.fits(arrays)

    def run(self) -> Sequence[NDArray]:
        return self.runner(*self.arrays)


class Program:
    """A captured graph, with the rules for the memory of its inputs. It holds none of them."""

    def __init__(self, captured: Captured, mutable_names: set[str]) -> None:
        stop_at_trapped_errors(captured, has_mutable=bool(mutable_names))
        self.written = captured.written
        self.captured, self.sources, self.replay = captured, captured.sources, captured.replay
        self.commits, self.parameters = captured.commits, captured.parameters
        self._constants, replay = captured.constants, captured.replay
        self._kinds, self._is_result = replay.kinds, replay.is_result
        names = captured.sources.variables
        self.loans = None if captured.sources.loans is None else names.index(captured.sources.loans)
        """The position among a call's variables of the generators that it borrows."""
        replays = replay, *(commit.replay for commit in self.commits.values())
        self._stores = any(x.storing or x.appends for x in replays)
        self.has_effects = self._stores or bool(self.written)
        inputs = captured.inputs
        self._is_argument = [any(source.is_argument for source in x.sources) for x in inputs]
        self._all_names = [
            [s.label if s.is_argument else f"<captured {s.label}>" for s in x.sources]
            for x in inputs
        ]
        self.names = [names[0] for names in self._all_names] + ["<constant>"] * len(self._constants)
        self._mutable = frozenset(
            i
            for i, x in enumerate(inputs)
            if x.is_array and any(_is_within(self.names[i], name) for name in mutable_names)
        )
        self._still_needed = {i for i, x in enumerate(inputs) if x.is_kept} - {*self.written}
        # As readers, these keep later writes to captured lazyarr arrays out of their memory.
        self._pins = [detached(node) for node in self._constants]
        self._calls: dict[Hashable, tuple[Call, ...]] = {}
        """Several, if each serves some of the lengths."""
        self._plans, self._is_general = 0, captured.symbols is not None
        self._compiling = threading.RLock()
        self.overwritten = sorted(self._mutable.union(self.written))
        self.ready: tuple[Settings | None, Any, Runner | None, Runner | None] = (None,) * 4
        """For NumPy arrays, under the settings last used: any test of their lengths, and what
        runs them unattended, if anything can. The last is for arrays that are plainly writable and
        apart."""
        self._usual: tuple[Settings | None, Any, Any] = None, None, None

    @functools.cached_property
    def _constant_arrays(self) -> list[NDArray]:
        materialise(self._constants)
        return [node.params["value"].view() for node in self._constants]

    def usual_call(self, inputs: Sequence[Any], *, are_apart: bool) -> Call | None:
        """Do what `prepare` does for NumPy arrays, if it has been asked under these settings."""
        settings, check, call = self._usual
        if settings is not current.settings:
            return None
        arrays = [*map(np.asarray, inputs)]
        if not call.fits(arrays):
            return None
        if check is not None and not are_apart:
            check(arrays)
        arrays += self._constant_arrays
        return Call(call.runnable, call.runner, call.needs_hold, inputs, arrays, (), call.in_place)

    def prepare(
        self,
        inputs: Sequence[Any],
        *,
        is_careful: bool = False,
        admits: Callable[[], bool] = lambda: True,
    ) -> Call | list[Any]:
        """Check and compile a call. If Dask must evaluate it, return its results instead.

        `admits` says whether it repays one more plan, once many lengths have needed their own.
        """
        inputs = tuple(x if is_lazy_array(x) else operands.to_numpy(x) for x in inputs)
        settings = current.settings
        check = self._check(settings)
        if check is not None:
            check(inputs)
        lazy = [i for i, x in enumerate(inputs) if is_lazy_array(x)]
        if (lazy or self._constants) and _is_chunked(self.pending(inputs)):
            return self._inlined(inputs, lazy)
        arrays = self.arrays(inputs)
        in_place = frozenset(i for i in self.written if i not in lazy or _owns_memory(inputs[i]))
        is_general = self._is_general and not settings.interprets
        layouts = (
            length_graphs.layouts(self.captured, arrays) if is_general else map(layout_of, arrays)
        )
        key: Hashable = settings, is_careful, in_place if lazy else None, *layouts
        if self.captured.symbols is not None and not is_general:
            key = key, *length_graphs.values(self.captured, arrays)
        known = self._calls.get(key, ())
        call = next((x for x in known if x.fits(arrays)), None)
        if call is None:
            self._plans += self.captured.symbols is not None and not settings.interprets
            if self._plans > _FREE_PLANS and not admits():
                raise RunPlain
            job = self._job(arrays, in_place if lazy else None)._replace(is_careful=is_careful)
            with in_turn(self._compiling):  # the next thread finds the plan in the cache
                compiled = self._compiled(job, arrays, is_general=is_general)
            if compiled.fits is None and is_general:  # so it serves only these lengths
                return self.prepare(inputs, is_careful=is_careful, admits=admits)
            runner = compiled.runner(has_stores=self._stores)
            call = Call(compiled, runner, self._needs_hold(compiled), in_place=in_place)
            kept = self._calls if len(self._calls) < _MAX_RUNNERS else {}
            self._calls = {**kept, key: (call, *known[:_MAX_PLANS])}
        if not (lazy or is_careful) and (is_general or self.captured.symbols is None):
            self._usual = settings, check, call
            if not settings.check:
                self.ready = settings, call.runnable.fits, *self._unattended(call, check)
        return call._replace(inputs=inputs, arrays=arrays, lazy=lazy, is_careful=is_careful)

    def _compiled(self, job: Job, arrays: Sequence[NDArray], *, is_general: bool) -> Any:
        if is_general:
            try:
                return watched(length_graphs.for_any_length(job, self.captured, arrays))
            except Exception:  # a rule that takes only integers
                if current.settings.debug:
                    raise
                self._is_general = False
        return watched(job._replace(graph=self.graph_for(arrays)))

    def _needs_hold(self, compiled: Watched | Interpreter) -> bool:
        if compiled.is_long and (self.has_effects or Feature.HANDLER in self.captured.features):
            return True
        is_split = bool(self.written) and (self._stores or not compiled.is_atomic)
        return is_split or self.loans is not None

    def _unattended(self, call: Call, check: Any) -> tuple[Runner | None, Runner | None]:
        if call.runnable.is_long or self.loans is not None:
            return None, None
        if call.needs_hold:  # which would take as long as a tiny run, whose effects can follow it
            return None, call.runner if call.runnable.is_tiny and not self._constants else None
        constants = self._constant_arrays
        return _prepared(call.runner, check, constants), _prepared(call.runner, None, constants)

    def results(self, call: Call, values: Sequence[NDArray]) -> Sequence[Any]:
        """Return the outputs of a run for the replay, having written the lazyarr inputs."""
        if not call.lazy:
            return values
        for i, value in zip(self.written, values[len(self._kinds) :]):
            if i not in call.in_place:
                self.write(call, i, value)
        return self.wrapped(call, values, self.replay)

    def write(self, call: Call, position: int, value: NDArray) -> None:
        if position in call.in_place or position not in call.lazy:
            np.copyto(call.arrays[position], value)
        else:
            call.inputs[position]._cell.write(call.inputs[position]._view, buffer(value))

    def wrapped(self, call: Call, values: Sequence[NDArray], replay: Replay) -> list[Any]:
        has_lazy_argument = any(self._is_argument[i] for i in call.lazy)
        return [
            wrap(buffer(value), kind)
            if call.lazy and kind is not Kind.WEAK and (has_lazy_argument or not is_result)
            else value
            for value, kind, is_result in zip(values, replay.kinds, replay.is_result)
        ]

    def _check(self, settings: Settings) -> Callable[[Sequence[Any]], None] | None:
        """Return what checks the memory of the inputs before each run, if any is overwritten."""
        written, names = set(self.written), self.names
        targets = written | self._mutable if settings.debug else written - self._mutable
        for i in targets & self._mutable:
            if len(self._all_names[i]) > 1:
                raise write_checks.overlapping(
                    *sorted(self._all_names[i], key=lambda x: x[0] == "<")[:2]
                )
        overwritten = set(self.overwritten)
        refused = sorted(overwritten & self._mutable), written, sorted(targets & self._mutable)
        others = sorted(overwritten - self._mutable), written, sorted(targets - self._mutable)

        def check(inputs: Sequence[Any]) -> None:
            if refused[0]:
                write_checks.check(inputs, *refused, names)
            if others[0]:
                try:
                    write_checks.check(inputs, *others, names)
                except write_checks.Unwritable:
                    raise RunPlain from None

        return check if overwritten else None

    def pending(self, inputs: Sequence[Any]) -> list[Node]:
        """Return the nodes of the inputs that are not in memory, and of the constants."""
        lazy = (
            x._cell.node if isinstance(x, Array) else operands.as_node(x)
            for x in filter(is_lazy_array, inputs)
        )
        return [*lazy, *self._constants]

    def arrays(self, inputs: Sequence[Any]) -> list[NDArray]:
        """Return the memory for each parameter. Pending operands are evaluated together."""
        lazy = [x for x in inputs if isinstance(x, Array)]
        materialise([x._cell.node for x in lazy if x.size >= x._cell.node.size])
        return [*map(_memory, inputs), *self._constant_arrays]

    def graph_for(self, arrays: Sequence[NDArray]) -> Graph:
        return length_graphs.with_lengths_of(self.captured, arrays)

    def job(self, arrays: Sequence[NDArray]) -> Job:
        """Return the job for just the lengths of `arrays`."""
        return self._job(arrays, None)._replace(graph=self.graph_for(arrays))

    def _job(self, arrays: Sequence[NDArray], in_place: frozenset[int] | None) -> Job:
        """With `in_place`, no memory but theirs is overwritten."""
        pairs = list(enumerate(self.written, start=len(self._kinds)))
        if in_place is None:
            mutable = {i for i in self._mutable if not write_checks.overlaps_itself(arrays[i])}
        else:
            mutable = set(self._mutable & in_place)
            pairs = [(output, i) for output, i in pairs if i in in_place]
        for _, i in pairs:
            if write_checks.overlaps_itself(arrays[i]):
                raise (write_checks.Unwritable if i in self._mutable else RunPlain)(
                    f"argument {self.names[i]!r} is overwritten, but its elements overlap each "
                    "other in memory: pass a copy"
                )
        layouts = tuple(map(layout_of, arrays))
        untouched: list[tuple[int, ...]] = [()] * (max(self.commits, default=-1) + 1)
        for number, commit in self.commits.items():
            held = {self.parameters[node] for node in (*commit.written, *commit.traded)}
            untouched[number] = tuple(i for _, i in pairs if i not in held)
        job = Job(
            self.captured.graph, layouts, tuple(pairs), frozenset(mutable - self._still_needed)
        )
        orders = self.replay.orders if in_place is None else None
        return job._replace(orders=orders, commits=tuple(untouched))

    def _inlined(self, inputs: Sequence[Any], lazy: Sequence[int]) -> list[Any]:
        """Record the graph on the inputs, some of which are Dask's to evaluate."""
        from lazyarr.api.dask import rebind
        from lazyarr.functional import tracing
        from lazyarr.functional.tracing import Destination

        to = tracing.destination(inputs[i] for i in lazy if self._is_argument[i])
        stored_as = tracing.destination(inputs[i] for i in lazy)
        outputs = with_callers_modes(self.graph_for(inputs))(
            *tracing.to_nodes(inputs, stored_as), *self._constants
        )
        count, written = len(self._kinds), [inputs[i] for i in self.written]
        kinds = [*self._kinds, *[Kind.ARRAY] * (len(outputs) - count)]
        places = [
            Destination.NUMPY if kind is Kind.WEAK else to if is_result else stored_as
            for kind, is_result in zip(kinds, self._is_result)
        ]
        places += [tracing.destination([x]) for x in written]
        places += [Destination.NUMPY] * (len(outputs) - len(places))  # the token
        # All that can fail comes before the first write. Dask results share their tasks.
        values: dict[int, Any] = {}
        for place in Destination:
            if chosen := [i for i, wanted in enumerate(places) if wanted is place]:
                wanted = [Kind.ARRAY if place is Destination.NUMPY else kinds[i] for i in chosen]
                found = tracing.deliver([outputs[i] for i in chosen], place, wanted)
                values.update(zip(chosen, found))
        for position, x in enumerate(written, start=count):
            if isinstance(x, Array):
                x._cell.write(x._view, detached(outputs[position]))
            elif isinstance(x, np.ndarray):
                x[...] = values[position]
            else:
                rebind(x, values[position])
        return [values[i] for i in range(count)]


def _prepared(runner: Runner, check: Any, constants: list[NDArray]) -> Runner:
    if check is None and not constants:
        return runner

    def run(*arrays: NDArray) -> Sequence[NDArray]:
        if check is not None:
            check(arrays)
        return runner(*arrays, *constants)

    return run


def _is_within(label: str, name: str) -> bool:
    return label == name or label.startswith((f"{name}[", f"{name}."))


def is_lazy_array(operand: Any) -> bool:
    return issubclass(type(operand), Array) or is_dask_array(operand)


def _is_chunked(nodes: Sequence[Node]) -> bool:
    if all(node.op is BUFFER for node in nodes):
        return False
    from lazyarr.api.dask import is_chunked

    return is_chunked(nodes)


def _memory(operand: Any) -> NDArray:
    if not isinstance(operand, Array):
        return np.asarray(operand)
    node = operand._cell.node
    if node.op is BUFFER:
        return np.asarray(views.read_numpy(node.params["value"], operand._view))
    return evaluate([operand._node])[0]


def _owns_memory(x: Array) -> bool:
    return not x._view and x._cell.exclusive_memory() is not None
