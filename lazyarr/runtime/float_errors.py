"""Gives the floating-point warnings of compiled code.

A run pays nothing for them: the CPU's status flags tell afterwards that something may have gone
wrong. They are also raised by work that Python would not do, or does in silence. So the graph is
then evaluated again, with care, and that decides what is reported.
"""

import functools
import time
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.cpu.flags import alarms, take_alarms
from lazyarr.cpu.words import TableSymbols
from lazyarr.floats.events import possible_kinds, watched_nodes
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.errstate import DEFAULT, Event, Modes, Trapped, current_modes, report
from lazyarr.ir.facts import work
from lazyarr.ir.graph import Graph
from lazyarr.ir.interpret import Prepare, Runner, interpreter
from lazyarr.ir.trace import modes_of
from lazyarr.ops.resizing import Resizing
from lazyarr.runtime.any_length import AnyLength
from lazyarr.runtime.executable import Executable
from lazyarr.runtime.signals import pass_interruption
from lazyarr.runtime.small_runs import with_watch
from lazyarr.runtime.stops import Observer, Stopped
from lazyarr.schedule.job import Job

if TYPE_CHECKING:
    from lazyarr.floats.repeating import Repetition

_EARLY_ALARMS = 4, 32
"""The same flags under the same settings are examined this often, and then at powers of two. The
second is for a brief job."""
_BRIEF_WORK = 1 << 18
_MAX_INTERPRETED_BYTES = 64 << 20
"""NumPy would store a larger value, which kernels may never have done."""
_MAX_REPEATED_SECONDS = 1.0
_REMEMBERED = 32
_WARY_RUNS, _FEW_BYTES = 3, 64 << 10
_MAX_COPIED_BYTES = 4 << 20
"""Copying this much takes a small part of the time of compiling."""

Deliver = Callable[[Collection[Event]], None]


def as_recorded(events: Collection[Event]) -> None:
    """Report the events of a graph whose nodes hold the settings of their time."""
    report(events, DEFAULT)


def as_called(events: Collection[Event]) -> None:
    """Report the events of a compiled function, or fail so that Python gives them."""
    callers = current_modes()
    for event in events:
        if event.kind & event.modes.within(callers).trapped():
            raise Trapped(event)
    report(events, callers)


class Watch:
    """Examines the alarms of one job's runs. `prepare` compiles a graph with no watch."""

    def __init__(self, job: Job, prepare: Prepare, deliver: Deliver) -> None:
        self._graph, self._prepare, self._deliver = job.graph, prepare, deliver
        self._overwritten = job.mutable | {parameter for _, parameter in job.writes}
        self._is_resumable = job.is_resumable
        self._settings: tuple[Any, ...] = ()
        self._noticed = self._trapped = 0
        self._counts = Counter[int]()
        self._explained: set[int] = set()
        """The flags that have been examined after a run whose results showed their error."""
        self._checked = dict[tuple[Graph, int, Modes], Runner]()
        self._repetitions = dict[tuple[Graph, bool], "Repetition"]()
        self._symbols = job.symbols
        parameters = self._graph.parameters
        size = sum(parameters[i].nbytes for i in self._overwritten)
        self.may_copy = bool(self._overwritten) and size <= _MAX_COPIED_BYTES
        self.wary = [True] * (_WARY_RUNS if size <= _FEW_BYTES else 1) * self.may_copy
        """An item for each coming run that copies what it overwrites, so that it can be repeated:
        the first few, and one whose alarm would be examined."""
        if job.symbols:  # whose lengths can be examined only now
            self._possible, self._is_loop, self._early_alarms  # noqa: B018

    def _graph_for(self, arguments: Sequence[NDArray]) -> Graph:
        if not isinstance(self._symbols, TableSymbols):
            return self._graph
        if len(self._repetitions) > _REMEMBERED:
            self._repetitions, self._checked = {}, {}
        return Resizing(self._symbols, (0, *self._symbols.reader()(arguments)))(self._graph)

    def wrapping(self, run: Runner) -> Runner:
        def watched(*arguments: NDArray) -> Sequence[NDArray]:
            before = self._copies(arguments) if self.wary else None
            start = time.monotonic()
            try:
                results = run(*arguments)
            except BaseException as error:
                if alarms:
                    is_brief = time.monotonic() - start < _MAX_REPEATED_SECONDS
                    self.settle_early_end(error, arguments, before, is_brief=is_brief)
                raise
            if alarms:
                is_brief = time.monotonic() - start < _MAX_REPEATED_SECONDS
                self.settle(arguments, results, before, may_repeat=is_brief or not self._is_loop)
            return results

        return watched

    def _copies(self, arguments: Sequence[NDArray]) -> list[NDArray]:
        del self.wary[:1]
        return [np.copy(x) if i in self._overwritten else x for i, x in enumerate(arguments)]

    def settle_early_end(
        self,
        error: BaseException,
        arguments: Sequence[NDArray],
        before: Sequence[NDArray] | None,
        *,
        is_brief: bool,
    ) -> None:
        """The steps that a loop has taken are kept, so their warnings are due."""
        if self._is_loop:
            stopped = error if isinstance(error, Stopped) else Stopped(error)
            state = stopped.checkpoint.values if stopped.checkpoint else ()
            results = [*state, *(arguments[i] for i in self._overwritten)]
            # A signal may have ended a loop that nothing else would.
            may_repeat = is_brief and stopped.would_recur
            self.settle(arguments, results, before, may_repeat=may_repeat, is_finished=False)
        take_alarms()

    def settle(
        self,
        arguments: Sequence[NDArray],
        results: Sequence[NDArray],
        before: Sequence[NDArray] | None = None,
        *,
        may_repeat: bool = True,
        is_finished: bool = True,
    ) -> None:
        """Report what lies behind this thread's alarm. `before` has the overwritten values."""
        callers = current_modes() if self._deliver is as_called else DEFAULT
        if not (flags := self._flags_to_examine(results, callers)):
            return
        from lazyarr.floats.evidence import Evidence, shows

        repeatable: Graph | None = None
        graph = self._graph_for(arguments)
        unrepeatable: Graph | None = graph
        if may_repeat:
            repetition = self._repetition(graph, is_copied=before is not None)
            repeatable, unrepeatable = repetition.repeatable, repetition.unrepeatable
        events = self._repeat(repeatable, before or arguments, flags, callers) if repeatable else []
        # Lanes beside a failing step go further than Python would, or stop sooner.
        unrepeatable = unrepeatable if is_finished else graph
        if unrepeatable and (unexplained := flags & ~sum({event.kind for event in events})):
            evidence = Evidence(unrepeatable, callers, is_finished=is_finished)
            events += evidence.events(unexplained, results)
        events = [event for event in events if is_finished or shows(event.kind, results)]
        try:
            self._deliver(events)
        except Trapped as trapped:
            if self._is_resumable:
                raise Stopped(trapped) from None
            raise

    def _flags_to_examine(self, results: Sequence[NDArray], callers: Modes) -> int:
        """Take this thread's alarm, and return its flags if their turn has come."""
        filters, settings = warnings.filters, self._settings
        if not settings or settings[0] is not filters or settings[1:] != (filters, callers):
            self._adopt(callers)
            self._settings = filters, list(filters), callers
        if not (flags := take_alarms() & self._noticed):
            return 0
        count = self._counts[flags] = self._counts[flags] + 1
        if self.may_copy and not self.wary and self._is_due(count + 1):
            self.wary.append(True)
        from lazyarr.floats.evidence import shows_anew

        # A real error must not hide among false alarms, such as those of comparing NaNs.
        is_new = flags not in self._explained and shows_anew(flags, results)
        if not (is_new or self._is_due(count) or self._trapped):
            return 0
        self._explained.update([flags] * is_new)
        return flags

    def _adopt(self, callers: Modes) -> None:
        self._counts.clear()
        self._explained.clear()
        self._noticed = self._trapped = 0
        for modes, kinds in self._possible.items():
            self._noticed |= kinds & modes.within(callers).shown()
            self._trapped |= kinds & modes.within(callers).trapped()

    @functools.cached_property
    def _possible(self) -> dict[Modes, int]:
        return kinds_by_modes(self._graph)

    @functools.cached_property
    def _is_loop(self) -> bool:
        return any(x.op.graphs and x.op.fallible for x in watched_nodes(self._graph.nodes))

    def _repetition(self, graph: Graph, *, is_copied: bool) -> "Repetition":
        from lazyarr.floats.repeating import Repetition

        if (found := self._repetitions.get((graph, is_copied))) is None:
            lost = set() if is_copied else self._overwritten
            found = self._repetitions[graph, is_copied] = Repetition(graph, lost)
        return found

    def _repeat(
        self, graph: Graph, arguments: Sequence[NDArray], kinds: int, callers: Modes
    ) -> list[Event]:
        """Evaluate the graph by NumPy, or compiled if it must be: that gives one of each kind."""
        if not self._is_loop and all(x.nbytes <= _MAX_INTERPRETED_BYTES for x in graph.nodes):
            found: list[Event] = []
            try:
                listening_interpreter(graph, found.extend)(*arguments)
            except Exception as error:  # the run itself has raised it
                pass_interruption(error)
            return found
        from lazyarr.floats.checked_graphs import with_checks

        events = []
        while kinds:
            run = self._checked.get((graph, kinds, callers))
            if run is None:
                wanted = functools.partial(_noticed_among, kinds, callers)
                run = self._prepare(with_checks(graph, wanted))
                self._checked[graph, kinds, callers] = run
            try:
                run(*arguments)
                break
            except Trapped as trapped:
                if self._is_own(trapped.event, kinds, callers):
                    break
                events.append(trapped.event)
                kinds &= ~trapped.event.kind
            except Exception as error:
                pass_interruption(error)
                break
            finally:
                take_alarms()
        return events

    def _is_own(self, event: Event, kinds: int, callers: Modes) -> bool:
        """Return whether `event` comes from a check that the job has itself."""
        is_trapped = (
            self._deliver is as_called and event.kind & event.modes.within(callers).trapped()
        )
        return bool(is_trapped or not event.kind & kinds)

    @functools.cached_property
    def _early_alarms(self) -> int:
        is_brief = not self._is_loop and sum(map(work, self._graph.nodes)) < _BRIEF_WORK
        return _EARLY_ALARMS[is_brief]

    def _is_due(self, count: int) -> bool:
        return count <= self._early_alarms or count.bit_count() == 1


class Watched:
    """An executable whose runs go through a watch."""

    def __init__(self, executable: Executable | AnyLength, watch: Watch) -> None:
        self._executable, self._watch = executable, watch
        self.is_long, self.is_atomic = executable.is_long, executable.is_atomic
        self.is_tiny = executable.is_tiny
        self.fits = executable.fits if isinstance(executable, AnyLength) else None
        """If it serves many lengths, says whether it serves those of some arguments."""

    def runner(self, *, has_stores: bool = False) -> Runner:
        run = self._executable.runner(has_stores=has_stores)
        return with_watch(run, self._watch) or self._watch.wrapping(run)

    def observed(self, observer: Observer | None, arrays: Sequence[NDArray]) -> Sequence[NDArray]:
        return self._watch.wrapping(lambda *x: self._executable.observed(observer, x))(*arrays)


def _noticed_among(kinds: int, callers: Modes, modes: Modes) -> int:
    return kinds & modes.within(callers).noticed()


def kinds_by_modes(graph: Graph) -> dict[Modes, int]:
    """Return the errors that are possible under each of the settings that the nodes hold."""
    possible: dict[Modes, int] = {}
    for node in watched_nodes(graph.nodes):
        if kinds := possible_kinds(node):
            modes = modes_of(node.origin)
            possible[modes] = possible.get(modes, 0) | kinds
    return possible


def listening_interpreter(
    graph: Graph, deliver: Deliver | None, *, debug_nans: bool = False
) -> Runner:
    """Return a runner that evaluates `graph` by NumPy, and then delivers its events."""

    def run(*arrays: NDArray) -> Sequence[NDArray]:
        events: dict[Event, None] = {}
        try:
            return interpreter(graph, debug_nans=debug_nans, listen=listen(events))(*arrays)
        finally:
            if events and deliver:
                deliver(events)

    return run


def listen(events: dict[Event, None]) -> Callable[..., Any]:
    """Return what `interpret` takes in order to add to `events`."""

    def listener(*graph: Any) -> Any:
        from lazyarr.floats.listener import Listener

        return Listener(events, *graph)

    return listener
