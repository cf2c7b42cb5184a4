"""The places in a rewritten function from which compiled code may take over."""

from __future__ import annotations

import ast
import collections
import itertools
import operator
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from lazyarr.capture.source.liveness import read_names
from lazyarr.jitting import signals
from lazyarr.jitting.regions import findings, policy
from lazyarr.jitting.regions.estimate import (
    Estimate,
    Estimator,
    KnownNames,
    ends_early,
)
from lazyarr.jitting.regions.findings import Break, Failure
from lazyarr.jitting.regions.outline import (
    Block,
    Outline,
    changed,
    escapes,
    live_before,
    returns,
)
from lazyarr.jitting.regions.policy import Account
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
from lazyarr.jitting.regions.syntax_building import STORE, Builder
from lazyarr.runtime.settings import current

RESTING = Outcome(-1, {})
"""Tells a loop to take its next steps as they were written."""
STEPPED = Outcome(-2, {})
"""Tells a loop that its present step is done."""
_MAX_MISSES = 8


class _Site:
    def __init__(self, outline: Outline, node: ast.stmt, eagerness: float = 1.0) -> None:
        self.outline, self.node = outline, node
        self.ledger = Account(eagerness)
        self._misses = 0
        self._is_protected = node in outline.protected
        findings.compiled.discard(node)  # a cell that is run again has the same syntax tree

    def scope(self, frame: types.FrameType, variables: Variables) -> KnownNames:
        own = {} if self.outline.is_module else dict(variables)
        return KnownNames(self.outline.filename, own, frame.f_globals, None, (self.outline.code,))

    def run(
        self, region: Region, frame: types.FrameType, variables: Variables, cells: Cells
    ) -> dict[str, Any] | None:
        """Run the region. After many misses in a row, it is tried only at each look."""
        values = region.run(frame, variables, cells, is_loop=isinstance(self, LoopSite))
        self._misses = 0 if values is not None else self._misses + 1
        policy.process.region_runs += values is not None
        return values

    @property
    def is_worth_trying(self) -> bool:
        return self._misses < _MAX_MISSES or self.ledger.wait <= 0

    def agrees(self, estimate: Estimate, span: findings.Lines, **terms: Any) -> bool:
        objection = self.ledger.objection(estimate, **terms)
        if objection is not None:
            findings.reasons[span] = objection
            return False
        findings.reasons.pop(span, None)
        self.ledger.spend(estimate)
        return True


class StatementSite(_Site):
    """A statement at which a region may start. Only the head of each run is asked."""

    def __init__(self, outline: Outline, block: Block, position: int, eagerness: float) -> None:
        super().__init__(outline, block[position], eagerness)
        self._rest = block[position:]
        self.is_head = position == 0 or isinstance(self.node, ast.For | ast.While)
        self.later: list[StatementSite | None] = []
        """The sites of the statements that follow in the block."""
        self._is_first_look = True
        self._compiled: tuple[Region, int, Block] | None = None

    def attempt(self, cells: Cells = None) -> Outcome:
        if self._compiled is not None and self.is_worth_trying:
            frame = sys._getframe(1)
            region, resume, _ = self._compiled
            if (values := self.run(region, frame, variables_of(frame), cells)) is not None:
                return Outcome(resume, values)
        self.ledger.wait -= 1
        return NOTHING if self.ledger.wait >= 0 else self._look(sys._getframe(1), cells)

    def _look(self, frame: types.FrameType, cells: Cells) -> Outcome:
        outline, variables = self.outline, variables_of(frame)
        with signals.unswallowed():
            run, estimate = self._longest_run(self.scope(frame, variables))
        self._is_first_look = False
        if not run:
            self.ledger.postpone(estimate)
            return NOTHING
        span = findings.span_of(outline.filename, run[0], run[-1])
        if not self.agrees(estimate, span):
            return NOTHING
        live = None if returns(run) else outline.live_after(run, {**frame.f_globals, **variables})
        if (
            self._compiled is not None
            and self._compiled[2] == run
            and self._compiled[0].fits(variables)
        ):
            region = self._compiled[0]
        else:
            region = Region(outline, run, live, variables, span, is_protected=self._is_protected)
        failure = region.compile(variables, frame.f_globals, cells, self.ledger.benefit)
        if failure is not None:
            culprit = failure.statement_among(outline.filename, run) or run[-1]
            findings.breaks[culprit] = failure.problem
            return self._look(frame, cells)
        resume = RETURNED if live is None else outline.end[run[-1]]
        self._compiled = region, resume, run
        findings.compiled.update(run)
        values = self.run(region, frame, variables, cells)
        return NOTHING if values is None else Outcome(resume, values)

    def _longest_run(self, scope: KnownNames) -> tuple[Block, Estimate]:
        """Return the statements from here that may be captured together, and wake the next head."""
        outline, estimator = self.outline, Estimator()
        if self._compiled is not None:  # a miss: what it would gain is not gained yet
            for node in self._compiled[2]:
                findings.compiled.discard(node)
        count, estimate, has_returned = 0, None, False
        for position, node in enumerate(self._rest):
            # Code that runs once repays only in a loop, which is quicker to compile alone.
            is_apart = self._is_first_look and not policy.process.compiles_everything
            if (
                position
                and is_apart
                and any(map(_is_loop, self._rest[position - 1 : position + 1]))
            ):
                break
            if escapes(node) or (position and self.later[position - 1] is None):
                break
            estimator.statement(scope, node)
            if estimator.problem is not None:
                findings.note_break(estimator.problem)
                break
            has_returned |= returns([node])
            if not has_returned or outline.ends_function(node):
                count, estimate = position + 1, estimator.total()
            if isinstance(node, ast.Return):
                break
        if following := next(filter(None, self.later[max(count - 1, 0) :]), None):
            following.is_head = True
        return self._rest[:count], estimate or estimator.total()


def _is_loop(node: ast.stmt) -> bool:
    return isinstance(node, ast.For | ast.While)


class LoopSite(_Site):
    """A loop, the rest of which a region may take over at any step.

    An `if` in its body that cannot be compiled becomes an *exit*: the region stops there, Python
    finishes that step, and the region is entered again at the next.
    """

    node: ast.For | ast.While

    def __init__(self, outline: Outline, node: ast.For | ast.While) -> None:
        super().__init__(outline, node)
        self.ends_early = ends_early(node)
        self.region: Region | None = None
        self.is_small = self.is_promising = False
        self.stride = 4
        """How many small steps run unwatched at a time."""
        self.entries = self.steps = 0
        self._problem: Break | None = None
        self._exits: set[ast.stmt] = set()
        self._is_checked, self._runs = current.settings.check, 0

    def enter(self, cells: Cells, *iterable: Any) -> RunningLoop:
        self.entries += 1
        return RunningLoop(self, cells, *iterable)

    def take_over(self, loop: RunningLoop, frame: types.FrameType) -> Outcome:
        """Run the remaining steps in compiled code, up to an exit, if that is possible yet."""
        rest = loop.rest()
        variables = variables_of(frame)
        if rest is not None:
            bounds = {
                "_lazyarr_range": range,
                "_lazyarr_first": rest.start,
                "_lazyarr_stop": rest.stop,
                "_lazyarr_step": rest.step,
            }
            variables = collections.ChainMap(bounds, variables)  # type: ignore[arg-type]
        if self._is_checked:
            # A trace's runs 1, 2, 4 and so on are compared with Python, so those are single steps.
            limit = 1 if (self._runs + 1).bit_count() == 1 else 2 ** min(self._runs, 40)
            variables = collections.ChainMap({"_lazyarr_limit": limit}, variables)  # type: ignore[arg-type]
        values = None
        is_possible = rest is not None or isinstance(self.node, ast.While)
        if self.region is not None and is_possible and self.is_worth_trying:
            values = self.run(self.region, frame, variables, loop.cells)
        is_due = values is None and self.ledger.wait <= 0
        if is_due and self._compiles(loop, frame, variables, is_possible) and self.region:
            values = self.run(self.region, frame, variables, loop.cells)
        if values is None:
            return NOTHING
        self._runs += 1
        if UNFINISHED in values:
            loop.skip(values[UNFINISHED] - 1 if rest is not None else 0)
            return STEPPED
        taken = values.pop("_lazyarr_taken", 1)
        loop.skip(taken - 1 if rest is not None else 0)
        return Outcome(values.pop("_lazyarr_resume", self.outline.end[self.node]), values)

    def _compiles(
        self, loop: RunningLoop, frame: types.FrameType, variables: Variables, is_possible: bool
    ) -> bool:
        outline, node, rest = self.outline, self.node, loop.rest()
        findings.steps[node] = max(self.steps / self.entries, 1)
        item = rest[len(rest[: 2**62]) // 2] if rest else loop.item
        with signals.unswallowed():
            whole, compiled, problem = self._estimate(self.scope(frame, variables), item)
        self.is_small = self.ledger.is_small(whole)
        span = findings.span_of(outline.filename, node, node)
        if problem is None and not is_possible:
            reason = "it is too small to repay a compiled call, until its whole loop does"
            findings.reasons.setdefault(span, reason)
            self.ledger.postpone(whole)  # only the statement's site can compile it, from its start
            return False
        is_worthwhile = compiled.share > policy.LEAST_SHARE
        if compiled.work > policy.LONG_STEP and not compiled.may_grow:
            is_worthwhile, compiled = False, compiled._replace(cost=2 * compiled.cost)
        self.is_promising = problem is None and self.region is None and is_worthwhile
        loop.is_promising = self.is_promising
        if problem is not None:
            self.ledger.postpone(whole)
            findings.reasons[span] = (
                f"line {problem.origin[1]} is in its loop, and {problem.reason}"
            )
            findings.note_break(problem)
            return False
        if not loop.done and not policy.process.compiles_everything:
            self.ledger.postpone(whole)  # a first step binds the variables, and settles their types
            if findings.steps[node] > 1 or self.entries == 1:
                self.ledger.wait = 0
            return False
        overhead = policy.CALL / max(loop.total, findings.steps[node])
        if not self.agrees(compiled, span, loop=loop, overhead=overhead):
            return False
        loop.is_promising = self.is_promising = False
        region = self.region
        if region is None or not region.fits(variables):
            region = self._build(variables, frame.f_globals, span)
        failure = region.compile(variables, frame.f_globals, loop.cells, self.ledger.benefit)
        if failure is not None:
            self._note(failure)
            return False
        self.region = region
        findings.compiled.add(node)
        return True

    def _note(self, failure: Failure) -> None:
        culprit = failure.statement_among(self.outline.filename, self.node.body)
        if isinstance(culprit, ast.If) and culprit not in self._exits and self.region is None:
            self._exits.add(culprit)
        else:
            self._problem = failure.problem
        findings.breaks[self.node] = failure.problem
        findings.note_break(failure.problem)

    def _estimate(self, scope: KnownNames, item: Any) -> tuple[Estimate, Estimate, Break | None]:
        """Estimate a whole step, and the part before and between its exits. Find the exits."""
        estimator, node, problem = Estimator(), self.node, self._problem
        estimator.step(scope, changed(node, body=[]), item)
        problem, left_out = problem or estimator.problem, [0.0, 0.0]
        for statement in node.body:
            estimator.problem, before = None, estimator.total()
            estimator.statement(scope, statement)
            reason = self.outline.barrier(statement) or ("it returns" * returns([statement]))
            found = estimator.problem
            found = found or (Break((scope.filename, statement.lineno), reason) if reason else None)
            if found is not None and self._may_be_exit(scope, statement):
                findings.note_break(found)
                if self.region is None:
                    self._exits.add(statement)
            if statement in self._exits:
                left_out[0] += estimator.gain - before.gain
                left_out[1] += estimator.cost - before.cost
            else:
                problem = problem or found
        whole = estimator.total()
        kept = whole._replace(gain=whole.gain - left_out[0], cost=whole.cost - left_out[1])
        return whole, kept, problem

    def _may_be_exit(self, scope: KnownNames, node: ast.stmt) -> bool:
        if not isinstance(node, ast.If) or returns(node.orelse):
            return False
        if self.outline.barrier(changed(node, body=[])):
            return False
        estimator = Estimator()
        is_always_taken = estimator.truth(scope, node.test) is True
        estimator.block(scope, node.orelse)
        return estimator.problem is None and not is_always_taken

    def _build(self, variables: Variables, namespace: Variables, span: findings.Lines) -> Region:
        outline, node = self.outline, self.node
        in_reach = {**namespace, **variables}
        make, live = Builder(node.lineno), outline.live_after([node], in_reach)
        start: list[ast.stmt] = []
        body = list(node.body)
        if self._exits or self._is_checked:
            live |= {"_lazyarr_resume", "_lazyarr_taken"}
            start = [make.assign("_lazyarr_resume", make.constant(outline.end[node]))]
            for position, statement in enumerate(node.body):
                if statement in self._exits:
                    resume = make.assign(
                        "_lazyarr_resume", make.constant(outline.number[statement] + 1)
                    )
                    body[position] = changed(statement, body=[resume, make(ast.Break)])
                    live |= read_names([statement]) | outline.live_after([statement], in_reach)
                    live |= outline.liveness.between_steps[node]
            if self._is_checked:
                taken, limit = make.name("_lazyarr_taken"), make.name("_lazyarr_limit")
                first = make.assign("_lazyarr_resume", make.constant(outline.number[node.body[0]]))
                is_over = make(ast.Compare, taken, [ast.Gt()], [limit])
                body.insert(0, make.when(is_over, [first, make(ast.Break)]))
                live |= outline.liveness.between_steps[node] | live_before(node.body)
            if isinstance(node, ast.For) or self._is_checked:
                start.append(make.assign("_lazyarr_taken", make.constant(0)))
                count = make(
                    ast.AugAssign, make.name("_lazyarr_taken", STORE), ast.Add(), make.constant(1)
                )
                body.insert(0, count)
        loop = changed(node, body=body)
        if isinstance(loop, ast.For):
            bounds = [
                make.name(name) for name in ("_lazyarr_first", "_lazyarr_stop", "_lazyarr_step")
            ]
            loop.iter = make(ast.Call, make.name("_lazyarr_range"), bounds, [])
        return Region(
            outline, [*start, loop], live, variables, span, is_protected=self._is_protected
        )


_SIZED: tuple[type, ...] = (list, tuple, dict, type({}.items()), type({}.values()))
_ITERATORS = tuple(type(iter(x)) for x in ([0], (), range(0), np.empty(0)))


def _length(items: Any) -> int:
    """Return how many items there are, or 0 if only the user's code could tell."""
    kind = type(items)
    if kind in (enumerate, zip):
        return _length(next(iter(items.__reduce__()[1]), None))
    if kind is range:
        return len(items[: 2**62])
    if kind in _SIZED or kind in _ITERATORS or (kind is np.ndarray and items.ndim):
        return operator.length_hint(items)
    return 0


class RunningLoop(policy.Progress):
    """One execution of a loop. For a `while`, its items are endless and mean nothing."""

    item: Any = None
    chunk: Iterator[Any]

    def __init__(self, site: LoopSite, cells: Cells, *iterable: Any) -> None:
        self._site, self.cells = site, cells
        items: Any = iterable[0] if iterable else itertools.repeat(None)
        is_range = type(items) is range and abs(items.stop - items.start) < 2**62
        self._range: range | None = items if is_range else None
        # A chain never asks an exhausted iterator again.
        self.items: Iterator[Any] = iter(items) if is_range else itertools.chain(items)
        self._taken = 0
        self._length = _length(items)
        self.total = 0 if site.ends_early else self._length
        self.is_promising = site.is_promising
        self._listed = policy.running.loops  # a generator may be resumed by another thread
        self._listed.append(self)

    def leave(self) -> None:
        self._listed.remove(self)
        site = self._site
        site.steps += self._taken if self.total else (self._taken + 1) // 2
        findings.steps[site.node] = max(site.steps / site.entries, 1)
        del self.items
        self.item = self.cells = None
        self.chunk = iter(())

    def rest(self) -> range | None:
        """Return the items that are left, the present one first, if they are a range."""
        return None if self._range is None else self._range[self.done :]

    def skip(self, count: int) -> None:
        """Pass over the steps that a region has taken."""
        if count > 0:
            next(itertools.islice(self.items, count, count), None)
            self._taken += count

    def step(self) -> Outcome:
        """Decide how the step that is about to begin will run."""
        site, ledger = self._site, self._site.ledger
        if self._taken > 1 and site.is_small:
            site.stride = max(site.stride, 2 * self._taken)
        self.done += self._taken
        site.steps += self._taken
        ledger.wait -= self._taken
        self._taken = 1
        if site.region is not None or ledger.wait <= 0:
            outcome = site.take_over(self, sys._getframe(1))
            if outcome is not NOTHING:
                return outcome
        if not site.is_small:
            return NOTHING
        if self.done or site.region is None:
            self._taken = max(min(site.stride, ledger.wait), 1)
        if self._length:
            self._taken = max(min(self._taken, self._length - self.done), 1)
        self.chunk = itertools.chain((self.item,), itertools.islice(self.items, self._taken - 1))
        return RESTING
