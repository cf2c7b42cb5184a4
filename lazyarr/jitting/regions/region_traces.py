"""The traces of one region. This is where regions meet the compiler."""

import ast
import types
from collections.abc import Sequence
from typing import Any

from lazyarr.capture.context import WrongGuess
from lazyarr.capture.source import syntax
from lazyarr.ir.facts import at_any_depth, inner_graphs, is_library_call, work
from lazyarr.ir.length import hint
from lazyarr.ir.node import Node
from lazyarr.ir.trace import recording
from lazyarr.jitting.compiled import Compiled
from lazyarr.jitting.declined import Declined, Resumption
from lazyarr.jitting.regions import findings, policy
from lazyarr.jitting.regions.findings import Break, Failure
from lazyarr.jitting.regions.outline import inner_codes
from lazyarr.jitting.regions.policy import Balance
from lazyarr.jitting.regions.syntax_building import Builder
from lazyarr.jitting.traces import WARN_AT_TRACES, Refusal
from lazyarr.ops.assembly import GATHER, SCATTER, UPDATE
from lazyarr.ops.fft import FFT
from lazyarr.ops.reductions import MATMUL

_FORGIVEN_FAILURES, _PLANS_FOR_ANY_LENGTH = 2, 2
_PER_READ, _LOANS = 150, 25_000
"""What each value that it reads, and borrowing generators, add to a call."""
_LEAST_SHARE, _LIBRARY_PASSES, _NUMPY_CALL = 0.2, 10, 500
_MAX_STATEMENTS, _MAX_UNROLLED = 10_000, 32


class RegionTraces(Compiled):
    """Captures only when it is told to, and leaves every error for Python to raise again."""

    def __init__(self, function: types.FunctionType, changing: set[str]) -> None:
        super().__init__(_caller_of(function) if function.__closure__ else function)
        self._first = 0 if function.__closure__ else 1
        self._origin = function.__code__.co_filename, function.__code__.co_firstlineno
        self._experience.changing |= changing
        self._experience.max_unrolled = _MAX_UNROLLED
        self._experience.expects_items_to_change = True
        self._experience.is_thrifty = not policy.process.compiles_everything
        self.history.count = WARN_AT_TRACES  # the policy bounds them, with no warning
        self._runs = self._failures = 0
        self._error = ""

    def _admits(self, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
        return False

    def _keeps_failing(self) -> bool:
        return self._failures > _FORGIVEN_FAILURES + self._runs // 8

    def add(self, arguments: Sequence[Any], ledger: Balance, counters: set[str]) -> Failure | None:
        """Capture a call of `arguments[0]` on the rest, or return why that cannot be done.

        The `ledger` learns what compiling it would cost.
        """
        if self._keeps_failing():
            return Failure(Break(self._origin, f"its compiled runs keep failing ({self._error})"))
        experience, budget = self._experience, max(ledger.benefit / 3, policy.LEAST_BUDGET)
        experience.max_statements = int(min(budget / policy.PER_STATEMENT, _MAX_STATEMENTS))
        experience.counters |= counters
        experience.statements = 0
        trace = self.find(arguments[self._first :], {})
        if not isinstance(trace, Refusal):
            nodes = [*at_any_depth(trace.captured.graph.nodes)]
            plans = 1 if trace.captured.symbols is None else _PLANS_FOR_ANY_LENGTH
            per_node = policy.PER_NODE * (policy.IN_LOOPS if any(map(inner_graphs, nodes)) else 1)
            ledger.cost = plans * (policy.TRACE + len(nodes) * per_node)
            sources = trace.captured.sources
            ledger.capturing = experience.statements * policy.PER_STATEMENT
            ledger.reading = _PER_READ * len(sources.variables) + _LOANS * bool(sources.loans)
            if policy.process.compiles_everything or _fusible_share(nodes) > _LEAST_SHARE:
                return None
            self._traces.remove(trace.program)
            failure = Failure(Break(self._origin, policy.IN_LIBRARIES))
        elif (problem := trace.declined.problem) is None:
            failure = Failure(Break(self._origin, "it raises an exception"))
        else:
            failure = Failure(Break(problem.origin, problem.reason), problem.callers)
            is_too_long = experience.statements > experience.max_statements
            if (problem.is_certain or problem.callers) and not is_too_long:
                for origin in (problem.origin, *problem.callers):
                    findings.note_broken_line(origin, failure.problem)
        policy.process.lost += (experience.statements + 4) * policy.PER_STATEMENT
        return failure

    def run(self, arguments: Sequence[Any]) -> list[Any] | Resumption | None:
        """Return a list of the result, or what Python must finish, or None if it did nothing."""
        if recording.trace is not None or self._keeps_failing():
            return None
        result = self(arguments[self._first :], {})
        if type(result) is Declined:
            if result.error is not None and not isinstance(result.error, WrongGuess):
                self._failures += 1
                self._error = f"{type(result.error).__name__}: {result.error}".partition("\n")[0]
            return result.rest
        self._runs += 1
        return [result]


def _fusible_share(nodes: Sequence[Node]) -> float:
    """Return the part of NumPy's time for some nodes that is arithmetic, or Python's own."""
    fusible = library = 1
    for node in nodes:
        if node.inputs and not inner_graphs(node):
            amount = hint(work(node))
            if node.op is MATMUL:
                library += amount // 2
            elif node.op is FFT:  # which takes about a third of NumPy's time
                fusible += _LIBRARY_PASSES * amount // 2
            elif node.op is GATHER:  # NumPy copies as fast, and often faster
                library += 4 * amount
            elif node.op is UPDATE or node.op is SCATTER:
                fusible += hint(node.inputs[1].size) // 4
            elif is_library_call(node):
                library += _LIBRARY_PASSES * amount
            else:
                fusible += amount * getattr(node.op, "cost", 1)
            fusible += _NUMPY_CALL
    return fusible / (fusible + library)


def _caller_of(function: types.FunctionType) -> types.FunctionType:
    """Return `lambda region, *names: region(*names)`: each call has a closure of its own."""
    code = function.__code__
    make, names = Builder(0), code.co_varnames[: code.co_argcount]
    call = make(ast.Call, make.name("_lazyarr_region"), [make.name(name) for name in names], [])
    node = make.function(
        "<caller>", make.parameters(["_lazyarr_region", *names]), [make(ast.Return, call)]
    )
    caller = next(inner_codes(syntax.compile_again([node], code)))
    syntax.register(caller, syntax.Definition(node, code.co_filename))
    return types.FunctionType(caller, function.__globals__)
