"""Checks a trace against Python, for `config(check=True)`.

The trace runs first, on copies, and its effects are only noted. Then Python makes the call, and
that is the one that counts.
"""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lazyarr.capture.context import Feature
from lazyarr.floats.events import holds_users_graphs, rebuilt
from lazyarr.ir.facts import is_reproducible
from lazyarr.ir.graph import Graph
from lazyarr.ir.node import PICK, MultiOp, Node
from lazyarr.jitting.declined import Declined
from lazyarr.jitting.differences import differences
from lazyarr.jitting.explanation import line_ranges
from lazyarr.jitting.program import Call, Program
from lazyarr.ops.elementwise import MULTIPLY
from lazyarr.ops.sources import EMPTY, constant
from lazyarr.runtime import signals
from lazyarr.runtime.explain.profile import same_layout
from lazyarr.runtime.interpreter import Interpreter
from lazyarr.runtime.stops import Checkpoint, Stopped

_MOVES = (0, 0.0), (4, np.nan), (-4, 1.0), (2, 0.0)
"""How many ULP to move by, and what `empty` holds. The first is what the others are compared to."""
_MAX_SHOWN = 5
_DRAWS = "the state of the generators"

State = dict[str, Any]
"""Values, by the expression that finds them after the call."""


class _TooLong(BaseException):
    """Python would take seconds or more."""


class _Impatient:
    can_stop: Callable[[], bool] | None = None

    def pause(self, checkpoint: Callable[[], Checkpoint]) -> None:
        raise _TooLong


class _Noting(ast.NodeTransformer):
    """Turns the stores of a replay into items of `noted`."""

    def __init__(self, targets: frozenset[str]) -> None:
        self._targets = targets

    def _note(self, target: str, value: ast.expr) -> ast.AST:
        return ast.parse(f"noted[{target!r}] = {ast.unparse(value)}").body[0]

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        target = ast.unparse(node.targets[0])
        return self._note(target, node.value) if target in self._targets else node

    def visit_Expr(self, node: Any) -> Any:
        if ast.unparse(node.value.func) != "object.__setattr__":
            return node
        owner, name, value = node.value.args
        return self._note(f"getattr({owner.id}, {name.id})", value)


class Check:
    """One call, whose guards have found `variables` and `inputs`."""

    def __init__(self, program: Program, call: Call, variables: Sequence[Any]) -> None:
        self._program, self._call, sources = program, call, program.sources
        self._names = sources.namespace | dict(zip(sources.variables, variables))
        self._loans: Any = None if program.loans is None else variables[program.loans]
        self._inputs = [x.sources[0].variable for x in program.captured.inputs]
        replay = program.replay
        self._containers = {*replay.containers, *(target for target, _ in replay.appends)}
        # A perturbed run must start from them again, after Python has changed them.
        self._before = {name: self._names[name].copy() for name in self._containers}
        self._arrays = [
            same_layout(x) if i in program.overwritten else x for i, x in enumerate(call.arrays)
        ]
        self._draws = self._loans and self._loans.keep()
        self._has_given_draws = Feature.SEEDED_GENERATOR not in program.captured.features

    def run(self, python: Callable[[], Any]) -> Any:
        """Return Python's result, or a `Declined` if there is nothing to compare."""
        declined = Declined(None, None, self._program, self._call.inputs)
        declined.is_long = self._call.runnable.is_long
        if Feature.UNSEEDED_GENERATOR in self._program.captured.features:
            return declined
        try:
            compiled = self._compiled(self._call.runnable, self._arrays, _Impatient())
        except Stopped as stopped:
            if not isinstance(stopped.error, _TooLong) and signals.is_interruption(stopped.error):
                raise stopped.error from None
            return declined
        try:
            with signals.unswallowed():
                result = python()
        except Exception as error:
            if isinstance(error, Warning | MemoryError) or signals.is_interruption(error):
                raise
            raise self._mismatch([f"it finishes, where Python raises {error!r}"]) from error
        found = {text: self._read(text) for text in compiled} | {"result": result}
        if any(self._differences(found, compiled, [])):
            with contextlib.suppress(Stopped):  # then a few ULP decide whether it fails at all
                moved = [self._moved(seed, *x) for seed, x in enumerate(_MOVES)]
                if shown := [*self._differences(found, compiled, moved)]:
                    raise self._mismatch(shown)
        return result

    def _read(self, text: str) -> Any:
        if text == _DRAWS:
            return self._loans.keep()
        with contextlib.suppress(AttributeError, KeyError):
            return None if text == "result" else eval(text, self._names)
        return None

    def _moved(self, seed: int, ulp: int, uninitialised: float) -> State:
        """Run through NumPy with all that is rounded `ulp` off, and fill what `empty` makes."""
        moves, job = np.random.default_rng(seed), self._program.job(self._arrays)
        runnable = Interpreter(job._replace(graph=_off_by(job.graph, ulp, uninitialised)), False)
        return self._compiled(runnable, [_nudged(x, abs(ulp), moves) for x in self._arrays], None)

    def _compiled(self, runnable: Any, given: Sequence[Any], observer: Any) -> State:
        program, replay, state = self._program, self._program.replay, State()
        arrays = [same_layout(x) if i in program.overwritten else x for i, x in enumerate(given)]
        # Python's call gives the warnings.
        modes: Any = {x: "ignore" if mode != "raise" else mode for x, mode in np.geterr().items()}
        with contextlib.ExitStack() as stack:
            stack.enter_context(np.errstate(**modes))
            if self._loans:
                stack.enter_context(self._loans)
                stack.callback(self._loans.restore, self._loans.keep())
                self._loans.restore(self._draws)
            values = runnable.observed(observer, arrays)
            state |= {_DRAWS: self._loans.keep()} if self._loans and self._has_given_draws else {}
        state |= {self._inputs[i]: arrays[i] for i in program.written}
        state |= {name: items.copy() for name, items in self._before.items()}
        names = self._names | state | {"r": values, "noted": state}
        noted = frozenset(x for x in replay.targets if x.partition("[")[0] not in self._containers)
        exec(_noting_code(tuple(replay.making), tuple(replay.storing), noted), names)
        for target, items in replay.appends:
            state[target] += names[items]
        return state | {"result": names["result"]}

    def _differences(self, found: State, compiled: State, moved: Sequence[State]) -> Iterator[str]:
        for text, value in compiled.items():
            label = self._program.sources.spelled(text)
            yield from differences(label, found[text], value, [x.get(text) for x in moved])

    def _mismatch(self, shown: Sequence[str]) -> AssertionError:
        lines = ", ".join(line_ranges(self._program.captured.lines))
        return AssertionError(
            f"the compiled code of {lines} differs from Python: {'; '.join(shown[:_MAX_SHOWN])}"
        )


@functools.lru_cache(maxsize=16)
def _noting_code(making: Sequence[str], storing: Sequence[str], targets: frozenset[str]) -> Any:
    stores = ast.unparse(_Noting(targets).visit(ast.parse("\n".join(storing))))
    return compile("\n".join([*making, stores]), __file__ + " (generated)", "exec")


def _off_by(graph: Graph, ulp: int, uninitialised: float) -> Graph:
    """Inputs alone would not do: they may be zeros, integers or draws, or finer than the work."""

    def make(node: Node, copy: Node) -> Node:
        is_inexact = not isinstance(node.op, MultiOp) and node.dtype.kind in "fc"
        if node.op is EMPTY:
            return constant(uninitialised if is_inexact else ulp > 0, node.dtype, node.shape)
        if is_inexact and _is_rounded(node):
            return MULTIPLY(copy, 1 + ulp * np.finfo(node.dtype).eps)
        return copy

    return rebuilt(graph, make)


def _is_rounded(node: Node) -> bool:
    source = node.inputs[0] if node.op is PICK else node
    return not (is_reproducible(source) or holds_users_graphs(source) or source.op.sequential)


def _nudged(array: Any, ulp: int, moves: np.random.Generator) -> Any:
    if array.dtype.kind not in "fc" or 0 in array.strides:
        return array
    moved, steps = same_layout(array), moves.integers(-ulp, ulp + 1, array.shape)
    with np.errstate(all="ignore"):
        moved *= 1 + steps * np.finfo(array.dtype).eps
    return moved
