"""The places in a rewritten function from which compiled code may take over."""

from __future__ import annotations

import ast
import collections
import itertools
import operator
import sys
import types
from collections.abc import Iterator
from threading import get_ident
from typing import Any, NamedTuple

from lazyarr.capture.source.liveness import read_names
from lazyarr.capture.source.syntax import bound_names, own_nodes
from lazyarr.ir.equality import exact_equality
from lazyarr.jitting.regions import findings, policy
from lazyarr.jitting.regions import meter as metering
from lazyarr.jitting.regions.findings import PRINTS, Break, Failure
from lazyarr.jitting.regions.meter import Sampler, meter
from lazyarr.jitting.regions.outline import (
    Block,
    Outline,
    changed,
    contents,
    ends_early,
    escapes,
    live_before,
    printing_line,
    returns,
)
from lazyarr.jitting.regions.policy import Balance, process
from lazyarr.jitting.regions.region import (
    NOTHING,
    RETURNED,
    UNFINISHED,
    Cells,
    Outcome,
    Region,
    Variables,
    variables_of,
)
from lazyarr.jitting.regions.syntax_building import LOAD, STORE, Builder
from lazyarr.runtime.settings import current

RESTING = Outcome(-1, {})
"""Tells a loop to take its next steps as they were written."""
STEPPED = Outcome(-2, {})
"""Tells a loop that its present step is done."""
_RAN_OUT = -3
"""Where a region resumes if its loop's `else` is due."""
_FROM_THE_START = "a loop over these items compiles only from its start, once it has run before"
_MAX_MISSES = 8
_AFTER_CAPTURE = 0.7
"""The part of a trace's cost that is still to pay once it is captured."""
_WORTH_WATCHING = 5000
"""A region that saves less would not repay the watching of the step or call around it."""
_MANY_STEPS, _MANY_RUNS, _SELDOM = 32, 64, 17
_PER_NODE = 10
"""The nanoseconds that Python takes for a node of syntax, at least."""
_STATEMENT, _STEP, _ENTRY, _LOOK = 700, 2500, 4000, 10_000
"""What watching each takes, in the meter's nanoseconds."""


class _Site:
    def __init__(self, outline: Outline, node: ast.stmt, eagerness: float) -> None:
        self.outline, self.node = outline, node
        self.ledger = Balance(eagerness)
        self.region: Region | None = None
        self.missed = 0.0
        """The arithmetic that it has run plain since its last trace."""
        self.since = 0.0
        """The meter's work when that began."""
        self.visits = self.next_look = self._misses = 0
        findings.compiled.discard(node)  # a cell that is run again has the same syntax tree
        findings.breaks.pop(node, None)

    def run(
        self, region: Region, frame: types.FrameType, variables: Variables, cells: Cells
    ) -> dict[str, Any] | None:
        """Run the region. After many misses in a row, it is tried only at each look."""
        values = region.run(frame, variables, cells, is_loop=isinstance(self, LoopSite))
        self._misses = 0 if values is not None else self._misses + 1
        meter.overhead += policy.CALL * (values is None)
        return values

    @property
    def is_worth_trying(self) -> bool:
        return self._misses < _MAX_MISSES or self.visits >= self.next_look

    def postpone(self) -> None:
        meter.overhead += _LOOK
        self.next_look = self.visits + 1 + self.visits // 8 * (not process.compiles_everything)

    def agrees(self, span: findings.Lines, objection: str | None) -> bool:
        if objection is None:
            findings.reasons.pop(span, None)
        else:
            findings.reasons[span] = objection
        return objection is None

    def compile(
        self,
        region: Region,
        frame: types.FrameType,
        variables: Variables,
        cells: Cells,
        gain: float,
    ) -> Failure | bool:
        """Return whether there is now a trace that repays its machine code, or the break.

        `gain` is the arithmetic that a run would do.
        """
        counters = {"_lazyarr_first"}
        for loop in policy.running.loops:
            if isinstance(loop, RunningLoop) and max(loop.total, loop.done) > _MANY_STEPS:
                counters |= loop.site.counters if loop.site.outline is self.outline else set()
        failure = region.compile(variables, frame.f_globals, cells, self.ledger, counters)
        if failure is not None:
            self.ledger.trials = 0
            # Other calls may well have arrays of this machine's byte order.
            arrays = (
                variables[x] for x in region.inputs if type(variables.get(x)) is metering.array
            )
            return all(x.dtype.isnative for x in arrays) and failure
        is_small = self.ledger.saving(gain) < 0 and not process.compiles_everything
        if is_small or self.ledger.benefit < _AFTER_CAPTURE * self.ledger.cost:
            process.lost += self.ledger.capturing
            self.ledger.trials = 0
            return self.agrees(region.span, policy.TOO_SMALL if is_small else policy.TOO_BRIEF)
        if self.ledger.waits_for_trial(gain):
            self.next_look = self.visits + (1 if self.ledger.trials else self.visits)
            return self.agrees(region.span, policy.KEEPS_CHANGING)
        self.ledger.invest()
        self.region, self.missed, self.visits, self.next_look = region, 0.0, 0, 0
        return True


class StatementSite(_Site):
    """A statement at which a region may start. Only the head of each run looks ahead."""

    def __init__(self, outline: Outline, node: ast.stmt, size: int, eagerness: float) -> None:
        """`size` counts its own nodes of syntax."""
        super().__init__(outline, node, eagerness)
        self.is_head = isinstance(node, ast.For | ast.While)
        self.following: StatementSite | None = None
        """The site of the next statement, if that has one."""
        self._size, self._prints = size, printing_line([node]) == node.lineno
        self._start = self._mark = self._runs = self._extent = self._whole_extent = 0.0
        self._finisher = 0
        self._built: tuple[Region, Block] | None = None
        self._resume, self._traces, self._gain = 0, 0, 0.0

    def attempt(self, cells: Cells = None) -> Outcome:
        self.visits += 1
        outcome = NOTHING
        if self.region is not None and self.is_worth_trying:
            frame = sys._getframe(1)
            outcome = self._outcome(self.region, frame, variables_of(frame), cells)
        if outcome is NOTHING and self.is_head and self.visits >= self.next_look:
            outcome = self._look(sys._getframe(1), cells)
        self._start, self._traces, self._mark = meter.gain, meter.traces, meter.extent
        self._finisher = 0
        return outcome

    def done(self, result: Any = None) -> Any:
        """Note that Python has run the statement."""
        if not self.missed:
            self.since = meter.work
            if self._prints:
                origin = self.outline.filename, self.node.lineno
                findings.note_broken_line(origin, Break(origin, PRINTS))
        weight = meter.weight
        size = _PER_NODE * self._size * weight
        self._extent = max(self._extent, meter.extent - self._mark + self._size)
        meter.extent = self._mark + self._extent
        meter.work += size
        if meter.gain > self._start:
            meter.gain += size
            self.missed += meter.gain - self._start
        self._runs += weight
        # One thread finishes it twice in a row only in a recursion, whose counts would overlap.
        is_recursive, self._finisher = self._finisher == get_ident(), get_ident()
        if is_recursive or self._traces != meter.traces:
            self.missed = self._runs = 0.0
        meter.overhead += _STATEMENT
        return result

    def _outcome(
        self, region: Region, frame: types.FrameType, variables: Variables, cells: Cells
    ) -> Outcome:
        if (values := self.run(region, frame, variables, cells)) is None:
            return NOTHING
        self.ledger.earn(self._gain, self._gain)
        meter.extent += self._whole_extent
        return Outcome(self._resume, values)

    def _look(self, frame: types.FrameType, cells: Cells) -> Outcome:
        self.postpone()
        if not (sites := self._longest_run()):
            return NOTHING
        outline, run = self.outline, [site.node for site in sites]
        span, runs = findings.span_of(outline.filename, run[0], run[-1]), max(self._runs, 1)
        gain = sum(site.missed / max(site._runs, 1) for site in sites)
        self.ledger.entering = policy.FINAL_CALL if returns(run) else policy.CALL
        if (
            saving := self.ledger.saving(gain)
        ) < _WORTH_WATCHING and not process.compiles_everything:
            self.agrees(span, policy.TOO_SMALL if self._runs else policy.TOO_BRIEF)
            return NOTHING
        extent = sum(site._extent for site in sites)
        if not self.agrees(span, self.ledger.objection(saving * runs, self.since, extent)):
            return NOTHING
        variables = variables_of(frame)
        live = None if returns(run) else outline.live_after(run, {**frame.f_globals, **variables})
        if self._built is None or self._built[1] != run or not self._built[0].fits(variables):
            is_protected = self.node in outline.protected
            self._built = (
                Region(outline, run, live, variables, span, is_protected=is_protected),
                run,
            )
        found = self.compile(region := self._built[0], frame, variables, cells, gain)
        if isinstance(found, Failure):
            culprits = [found.statement_among(span[0], run) or run[-1]]
            if found.problem.reason == policy.IN_LIBRARIES:
                culprits = [x for x in own_nodes(run) if isinstance(x, ast.stmt)]
            for node in culprits:
                findings.breaks[node] = found.problem
                findings.obstacles[findings.span_of(span[0], node, node)] = found.problem
            return self._look(frame, cells)
        if not found:
            if not self.ledger.trials and self.following is not None:
                self.following.is_head |= findings.reasons.get(span) == policy.KEEPS_CHANGING
            return NOTHING
        for site in sites:
            site.missed = site._runs = 0.0
        self._resume, self._gain = RETURNED if live is None else outline.end[run[-1]], gain
        self._whole_extent = extent
        findings.compiled.update(run)
        return self._outcome(region, frame, variables, cells)

    def _longest_run(self) -> list[StatementSite]:
        """Return the sites from here that may be captured together, and wake the next head."""
        outline, takes_all = self.outline, process.compiles_everything
        sites: list[StatementSite] = []
        site: StatementSite | None = self
        length, has_returned, has_gained = 0, False, False
        while site and not (escapes(site.node) or findings.break_in(outline.filename, site.node)):
            if not takes_all and printing_line([site.node], is_sure=True):
                break
            if not (sites or takes_all or site.missed) and site._runs:
                break  # a line without arithmetic could only be a break
            sites.append(site)
            has_returned |= returns([site.node])
            has_gained |= takes_all or site.missed > 0 or site.node in findings.compiled
            if has_gained and (not has_returned or outline.ends_function(site.node)):
                length, has_gained = len(sites), False
            site = None if isinstance(site.node, ast.Return) else site.following
        if following := (sites[length - 1] if length else self).following:
            following.is_head |= self._runs > 0 or takes_all
        return sites[:length]


class LoopSite(_Site):
    """A loop, the rest of which a region may take over at any step.

    An `if` in its body that cannot be compiled becomes an *exit*: the region stops there, Python
    finishes that step, and the region is entered again at the next.
    """

    node: ast.For | ast.While

    def __init__(self, outline: Outline, node: ast.For | ast.While, eagerness: float) -> None:
        super().__init__(outline, node, eagerness)
        self.ends_early = ends_early(node)
        self.sampler = Sampler(may_suspend=bool(contents(node).kinds & {ast.Yield, ast.YieldFrom}))
        self.unwatched = 0
        """The steps since the last sample."""
        self.entries = 0
        self.arms: dict[ast.stmt, _Site] = {}
        """For each `if` of its body, a site that is visited when that holds."""
        self.shares_iterator = True
        """Whether other code may advance an `enumerate` or a `zip` that it goes through."""
        self.problem: Break | None = None
        self.is_promising = True
        self._span = findings.span_of(outline.filename, node, node)
        self._exits: set[ast.stmt] = set()
        self._built: Region | None = None
        self._layout = _Fetching(range)
        self._is_checked, self._runs, self._steps_run = current.settings.check, 0, 0

    @property
    def counters(self) -> set[str]:
        """The variables that have a new value at each step."""
        steps = (x for x in self.node.body if isinstance(x, ast.AugAssign))
        targets = [self.node.target] if isinstance(self.node, ast.For) else []
        return bound_names([*targets, *(x.target for x in steps)])

    def over(self, items: Any) -> Any:
        """Note an argument of the `enumerate` or `zip` that it goes through."""
        self.shares_iterator |= not _is_sequence(items)
        return items

    def enter(self, cells: Cells, *iterable: Any) -> RunningLoop:
        self.entries += 1
        meter.overhead += _ENTRY
        return RunningLoop(self, cells, *iterable)

    def take_over(self, loop: RunningLoop, frame: types.FrameType) -> Outcome:
        """Run the remaining steps in compiled code, up to an exit, if that is possible yet."""
        is_due = self.visits >= self.next_look and self.problem is None
        is_ready = self.region is not None and self.is_worth_trying and loop.is_resumable()
        if not (is_ready or (is_due and self._repays(loop))):
            return NOTHING
        layout, given = loop.rest()
        if self._is_checked:
            # A trace's runs 1, 2, 4 and so on are compared with Python, so those are single steps.
            is_compared = (self._runs + 1).bit_count() == 1
            given["_lazyarr_limit"] = 1 if is_compared else 2 ** min(self._runs, 40)
        variables = collections.ChainMap(given, variables_of(frame))  # type: ignore[arg-type]
        values = None
        if is_ready and self.region is not None and layout == self._layout:
            values = self.run(self.region, frame, variables, loop.cells)
        is_wanted = values is None and (not is_ready or (is_due and self._repays(loop)))
        if is_wanted and (region := self._compile(loop, layout, frame, variables)):
            values = self.run(region, frame, variables, loop.cells)
        return NOTHING if values is None else self._outcome(loop, values)

    def _outcome(self, loop: RunningLoop, values: dict[str, Any]) -> Outcome:
        end, left = self.outline.end[self.node], loop.total - loop.done
        taken = values.get(UNFINISHED) or values.pop("_lazyarr_taken", left)
        resume = values.pop("_lazyarr_resume", end)
        self.ledger.earn(self.sampler.gain * taken, self.sampler.work * taken)
        self._runs += 1
        self._steps_run += taken
        is_futile = self.ledger.saving(self.sampler.gain * self._steps_run / self._runs) < 0
        if self._runs >= _MANY_RUNS and is_futile and not process.compiles_everything:
            self.region = None
            self._give_up(Break(self._span[:2], "it takes too few steps at a time"))
        # Python's own iterator says whether a list has grown.
        goes_on = UNFINISHED in values or (resume == _RAN_OUT and any(self._layout.are_lists))
        loop.has_run_out = resume == _RAN_OUT and not goes_on
        resume = end if loop.has_run_out else resume
        if goes_on or resume != end:
            loop.skip(taken - 1)
        return STEPPED if goes_on else Outcome(resume, values)

    def _repays(self, loop: RunningLoop) -> bool:
        """Take a look, and return whether to compile the loop now."""
        sampler, takes_all = self.sampler, process.compiles_everything
        if not takes_all:
            # A first step binds the variables, and settles their types.
            if not loop.done or sampler.samples < 1 + (sampler.work < policy.LONG_STEP):
                return False
            self.postpone()
        loop.is_promising = self.is_promising = False
        if not loop.is_resumable():
            return self.agrees(self._span, _FROM_THE_START)
        if problem := self._find_exits():
            return self._give_up(problem)
        if sampler.work > policy.LONG_STEP and not takes_all:
            return False
        steps = self._steps(loop)
        saving = self.ledger.saving(sampler.gain * steps) / steps
        if saving < policy.CALL / steps / 4 and not takes_all:
            return self.agrees(self._span, policy.TOO_SMALL)
        ahead = saving * max(loop.total - loop.done, 0)
        objection = self.ledger.objection(saving * self.visits, self.since, sampler.extent, ahead)
        # Its parts would be judged on the same terms, and would save less.
        loop.is_promising = self.is_promising = objection == policy.TOO_BRIEF
        return self.agrees(self._span, objection)

    def _steps(self, loop: RunningLoop) -> float:
        return max(loop.total, self.sampler.executions / self.entries, loop.done, 1)

    def _give_up(self, problem: Break) -> bool:
        self.problem, self.is_promising = problem, False
        findings.obstacles[self._span] = problem
        return False

    def _find_exits(self) -> Break | None:
        """Make exits of the statements that are known to break, or return why that will not do."""
        outline = self.outline
        if problem := outline.barrier(changed(self.node, body=[], orelse=[])):
            return Break(self._span[:2], problem)
        for node in self.node.body:
            reason = outline.barrier(node) or ("it returns" * returns([node]))
            found = findings.break_in(outline.filename, node)
            if isinstance(node, ast.If) and printing_line(node.body):
                self._adds_exit(node)
            if found is None and reason:
                found = Break((outline.filename, node.lineno), reason)
            if found is not None and node not in self._exits and not self._adds_exit(node):
                return found
        return None

    def _adds_exit(self, node: ast.stmt | None) -> bool:
        if not isinstance(node, ast.If) or node in self._exits or returns(node.orelse):
            return False
        if self.outline.barrier(changed(node, body=[])) or printing_line(node.orelse):
            return False
        if (arm := self.arms.get(node)) and arm.visits >= self.sampler.samples > 3:
            return False  # it is always taken
        self._exits.add(node)
        self.region = self._built = None
        return True

    def _compile(
        self, loop: RunningLoop, layout: _Fetching, frame: types.FrameType, variables: Variables
    ) -> Region | None:
        region = self._built
        if region is None or layout != self._layout or not region.fits(variables):
            self.region, self._layout = None, layout
            region = self._built = self._build(variables, frame.f_globals)
        gain = self.sampler.gain * self._steps(loop)
        found = self.compile(region, frame, variables, loop.cells, gain)
        if isinstance(found, Failure):
            culprit = found.statement_among(self.outline.filename, self.node.body)
            # A break that no one statement has is most likely that of a seldom branch.
            seldom = (x for x, arm in self.arms.items() if 4 * arm.visits <= self.sampler.samples)
            suspects = seldom if culprit is None and not process.compiles_everything else [culprit]
            if sum(map(self._adds_exit, suspects)) and process.affords(0):
                findings.breaks[self.node] = found.problem
                return self._compile(loop, layout, frame, variables)
            self._give_up(found.problem)
            if max(loop.total, loop.done) > _MANY_STEPS:  # too many to unroll from its start
                findings.breaks[self.node] = found.problem
        elif self.ledger.trials:  # at its next step
            loop.is_promising = self.is_promising = True
        elif found:
            self.since = meter.work
            findings.compiled.add(self.node)
            return region
        return None

    def _build(self, variables: Variables, namespace: Variables) -> Region:
        outline, node = self.outline, self.node
        in_reach = {**namespace, **variables}
        make, live = Builder(node.lineno), outline.live_after([node], in_reach)
        start: list[ast.stmt] = []
        body, orelse = list(node.body), []

        def resume_at(number: int) -> ast.stmt:
            return make.assign("_lazyarr_resume", make.constant(number))

        has_lists = any(self._layout.are_lists)
        if node.orelse or has_lists:
            orelse = [resume_at(_RAN_OUT)]
            live |= outline.private if node.orelse else outline.liveness.between_steps[node]
        if self._exits or self._is_checked or orelse:
            live |= {"_lazyarr_resume"}
            start = [resume_at(outline.end[node])]
        for position, statement in enumerate(node.body):
            if statement in self._exits:
                leave = [resume_at(outline.number[statement] + 1), make(ast.Break)]
                body[position] = changed(statement, body=leave)
                live |= read_names([statement]) | outline.live_after([statement], in_reach)
                live |= outline.liveness.between_steps[node]
        if isinstance(node, ast.For) and self._layout.kind is not range:
            body[:0] = self._fetch(make, node.target)
        if self._is_checked:
            taken, limit = make.name("_lazyarr_taken"), make.name("_lazyarr_limit")
            leave = [resume_at(outline.number[node.body[0]]), make(ast.Break)]
            is_over = make.when(make(ast.Compare, taken, [ast.Gt()], [limit]), leave)
            body.insert(len(body) - len(node.body), is_over)
            live |= outline.liveness.between_steps[node] | live_before(node.body)
        if self._exits or self._is_checked or self.ends_early or has_lists:
            live |= {"_lazyarr_taken"}
            start.append(make.assign("_lazyarr_taken", make.constant(0)))
            one = make.constant(1)
            body.insert(0, make(ast.AugAssign, make.name("_lazyarr_taken", STORE), ast.Add(), one))
        for i in itertools.compress(itertools.count(), self._layout.are_lists):
            length = make(
                ast.Call, make.name("_lazyarr_len"), [make.name(f"_lazyarr_items{i}")], []
            )
            has_shrunk = make.compare(make.name("_lazyarr_position"), ast.GtE, length)
            body.insert(0, make.when(has_shrunk, [resume_at(_RAN_OUT), make(ast.Break)]))
        loop = changed(node, body=body, orelse=orelse)
        if isinstance(loop, ast.For):
            bounds = [make.name(f"_lazyarr_{name}") for name in ("first", "stop", "step")]
            loop.iter = make(ast.Call, make.name("_lazyarr_range"), bounds, [])
            if self._layout.kind is not range:
                loop.target = make.name("_lazyarr_position", STORE)
        else:  # capture would unroll a loop whose first test it can answer
            is_open = make.compare(make.name("_lazyarr_first"), ast.GtE, 0)
            loop.test = make(ast.BoolOp, ast.And(), [is_open, loop.test])
        is_protected = node in outline.protected
        return Region(
            outline, [*start, loop], live, variables, self._span, is_protected=is_protected
        )

    def _fetch(self, make: Builder, target: ast.expr) -> list[ast.stmt]:
        """Return what gives `target` the item at a position, in the sequences of the layout."""
        kind, position = self._layout.kind, make.name("_lazyarr_position")

        def item(i: int, key: ast.expr) -> ast.expr:
            return make(ast.Subscript, make.name(f"_lazyarr_items{i}"), key, LOAD)

        def counted(i: int) -> ast.expr:
            steps = make(ast.BinOp, position, ast.Mult(), item(i, make.constant(1)))
            return make(ast.BinOp, item(i, make.constant(0)), ast.Add(), steps)

        sequences = enumerate(self._layout.sequences)
        items = [counted(i) if x is range else item(i, position) for i, x in sequences]
        if kind is enumerate:
            items.insert(0, make(ast.BinOp, position, ast.Add(), make.name("_lazyarr_offset")))
        return [make.assign(target, items[0] if kind is None else make(ast.Tuple, items, LOAD))]


def _is_sequence(items: Any) -> bool:
    kind = type(items)
    return kind is list or kind is tuple or kind is range or (kind is metering.array and items.ndim)


_SIZED = frozenset({"dict", "dict_items", "dict_keys", "dict_values", "set", "str"})
_SIZED |= {"list_iterator", "tuple_iterator", "range_iterator", "dict_itemiterator"}


def _length(items: Any) -> int:
    """Return how many items there are, or 0 if only the user's code could tell."""
    kind = type(items)
    if kind is enumerate or kind is zip:
        return _length(next(iter(items.__reduce__()[1]), None))
    if kind is range:
        return len(items[: 2**62])
    is_sized = _is_sequence(items) or (kind.__module__ == "builtins" and kind.__name__ in _SIZED)
    return operator.length_hint(items) if is_sized else 0


@exact_equality
class _Fetching(NamedTuple):
    """How a `for` finds the item at a position."""

    kind: type | None
    """`range`, `enumerate`, `zip`, or None for a sequence's own items."""
    sequences: tuple[type, ...] = ()

    @property
    def are_lists(self) -> list[bool]:
        """For each sequence, whether a step could change its length."""
        return [kind is list for kind in self.sequences]


class RunningLoop(policy.Progress):
    """One execution of a loop. For a `while`, its items are endless and mean nothing."""

    item: Any = None
    chunk: Iterator[Any]
    has_run_out = False
    """Whether its `else` is due."""

    def __init__(self, site: LoopSite, cells: Cells, *iterable: Any) -> None:
        self.site, self.cells = site, cells
        metering.find_numpy()
        source: Any = iterable[0] if iterable else itertools.repeat(None)
        self._kind: type | None = None
        self._sequences, self._offset = [source] if _is_sequence(source) else [], 0
        if (type(source) is enumerate or type(source) is zip) and not site.shares_iterator:
            recipe: Any = source.__reduce__()
            self._kind, parts, *is_strict = recipe
            if self._kind is enumerate:
                *parts, self._offset = parts
            self._sequences = [] if is_strict else [x.__reduce__()[1][0] for x in parts]
        # A chain never asks an exhausted iterator again.
        self.items: Iterator[Any] = (
            iter(source) if type(source) is range else itertools.chain(source)
        )
        self._taken = self._resting = 0
        self._sample: tuple[float, ...] | None = None
        self._length = min(map(_length, self._sequences or [source]))
        self.total = 0 if site.ends_early else self._length
        self._is_resumable = self.is_resumable()
        self.is_promising, self.started = site.is_promising and self._is_resumable, meter.work
        self.step_work = site.sampler.work
        site.since = site.since or meter.work
        self._listed = policy.running.loops  # a generator may be resumed by another thread
        self._listed.append(self)

    def leave(self) -> None:
        self._listed.remove(self)
        self._close(self._resting if self.total else (self._resting + 1) // 2)
        copies = 1 if self._is_resumable else max(self._length, 1)  # capture unrolls it
        meter.extent += self.site.sampler.extent * copies
        del self.items
        self.item = self.cells = None
        self.chunk, self._sequences = iter(()), []

    def _close(self, unwatched: int) -> None:
        """Count the step that was watched, or those that were not."""
        site, sampler = self.site, self.site.sampler
        if self._sample is not None:
            sampler.end(self._sample, _STEP)
            self._sample, self.step_work = None, sampler.work
            site.visits += 1
        elif unwatched:
            sampler.credit(unwatched)
            sampler.rest -= unwatched
            site.unwatched += unwatched
            site.visits += unwatched
        self._resting = 0

    def is_resumable(self) -> bool:
        """Return whether compiled code can go on from the present item."""
        if isinstance(self.site.node, ast.While):
            return True
        firsts = [type(x[0]) for x in self._sequences if type(x) in (list, tuple) and x]
        are_numbers = all(x is int or x is float or x is complex for x in firsts)
        return bool(self._sequences) and self._length < 2**62 and are_numbers

    def rest(self) -> tuple[_Fetching, dict[str, Any]]:
        """Return how its items are found, and the variables that give those that are left."""
        layout, sequences = _Fetching(range), self._sequences
        if not sequences:
            return layout, {"_lazyarr_first": 0}
        given: dict[str, Any] = {"range": range, "len": len, "offset": self._offset}
        if self._kind is None and type(sequences[0]) is range:
            rest = sequences[0][self.done :]
        else:
            layout = _Fetching(self._kind, tuple(map(type, sequences)))
            rest = range(self.done, min(map(len, sequences)))
            for i, x in enumerate(sequences):
                given[f"items{i}"] = (x.start, x.step) if type(x) is range else x
        given |= {"first": rest.start, "stop": rest.stop, "step": rest.step}
        return layout, {f"_lazyarr_{name}": value for name, value in given.items()}

    def skip(self, count: int) -> None:
        """Pass over the steps that a region has taken."""
        if count > 0:
            if isinstance(self.site.node, ast.For):
                next(itertools.islice(self.items, count, count), None)
            self._taken += count

    def step(self) -> Outcome:
        """Decide how the step that is about to begin will run."""
        site, sampler = self.site, self.site.sampler
        self._close(self._resting)
        self.done += self._taken
        self._taken = 1
        if site.region is not None or (site.visits >= site.next_look and site.problem is None):
            outcome = site.take_over(self, sys._getframe(1))
            if outcome is not NOTHING:
                return outcome
        if sampler.is_winning and not (site.is_promising or site.region) and self.done % _SELDOM:
            site.visits += 1
            return NOTHING  # it needs watching, but no measuring
        if sampler.rest <= 0 or process.compiles_everything:
            self._sample, site.unwatched = sampler.begin(site.unwatched), 0
            return NOTHING
        if self.done or site.problem is not None:
            self._taken = sampler.rest
        if not self.total:  # it may end at any step, and must know about how many it has taken
            self._taken = min(self._taken, self.done + 2)
        if self._length:
            self._taken = max(min(self._taken, self._length - self.done), 1)
        self._resting = self._taken
        meter.overhead += _STEP
        self.chunk = itertools.chain((self.item,), itertools.islice(self.items, self._taken - 1))
        return RESTING
