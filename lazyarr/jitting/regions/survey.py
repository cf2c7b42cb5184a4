"""Finds all the plain lines of a function, for `explain`. It has no effects.

Capture stops at the first break. So each plain statement is taken out, with those that need its
results, and what is left is captured again.
"""

import ast
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

from lazyarr.capture.source import syntax
from lazyarr.capture.source.liveness import read_names
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.trace import Origin
from lazyarr.jitting.compiled import Compiled
from lazyarr.jitting.regions import findings
from lazyarr.jitting.regions.findings import PRINTS, Break, Failure
from lazyarr.jitting.regions.outline import Block, Outline, blocks_of, changed, printing_line
from lazyarr.jitting.regions.syntax_building import compile_function
from lazyarr.jitting.regions.twins import unwrapped
from lazyarr.jitting.traces import Refusal

_MAX_CAPTURES = 24


@exact_equality
class Survey(NamedTuple):
    plain: list[Failure]
    compiled: list[Origin]
    later: list[Origin]
    """Lines that need the result of a plain one, and so are captured only when they run."""


def survey(callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Survey | None:
    function, bound = unwrapped(callee)
    definition = syntax.definition_of(function) if type(function) is types.FunctionType else None
    if definition is None or not isinstance(definition.node, ast.FunctionDef):
        return None
    outline = Outline(definition.body, function.__code__, definition.class_name)
    filename, statements = outline.filename, list(outline.number)
    kwargs = getattr(callee, "keywords", {}) | kwargs if bound else kwargs
    plain: dict[ast.stmt, Failure] = {}
    later: set[ast.stmt] = set()
    lines: list[Origin] = []
    for _ in range(_MAX_CAPTURES):
        later = _dependents(statements, plain)
        node = changed(definition.node, body=_without(definition.body, {*plain, *later}))
        trace = Compiled(_like(function, node, outline)).find((*bound, *args), kwargs)
        if not isinstance(trace, Refusal):
            lines = trace.captured.lines
            break
        if (problem := trace.declined.problem) is None:
            break
        failure = Failure(Break(problem.origin, problem.reason), problem.callers)
        culprit = failure.statement_among(filename, statements[::-1])
        if culprit is None or culprit in plain:
            break
        plain[culprit] = failure
    failures = {x.problem.origin: x for x in plain.values()}
    pending = {(filename, x.lineno) for x in later}
    guessed = [Break((filename, x.lineno), PRINTS) for x in later if printing_line([x]) == x.lineno]
    for known in (*guessed, *filter(None, map(findings.breaks.get, statements))):
        if known.origin in pending or known.origin not in lines:
            failures.setdefault(known.origin, Failure(known))
    has_run = {(filename, x.lineno) for x in later if x in findings.compiled}
    gone = pending.union(failures, ((filename, x.lineno) for x in plain))
    compiled = [*(line for line in lines if line not in gone), *has_run]
    return Survey([*failures.values()], compiled, sorted(pending - has_run - failures.keys()))


def _dependents(statements: Block, plain: dict[ast.stmt, Failure]) -> set[ast.stmt]:
    unknown: set[str] = set()
    found = set()
    for node in statements:
        header = changed(node, **{name: [] for owner, name in blocks_of(node) if owner is node})
        if node not in plain and not unknown.isdisjoint(read_names([header])):
            found |= {x for x in syntax.own_nodes([node]) if isinstance(x, ast.stmt)} - plain.keys()
        if node in plain or node in found:
            unknown |= syntax.bound_names([node])
    return found


def _without(block: Block, dropped: set[ast.stmt]) -> list[ast.stmt]:
    result: list[ast.stmt] = []
    for node in block:
        if node in dropped:
            result.append(ast.copy_location(ast.Pass(), node))
        else:
            names = [name for owner, name in blocks_of(node) if owner is node]
            result.append(changed(node, **{x: _without(getattr(node, x), dropped) for x in names}))
    return result


def _like(function: types.FunctionType, node: ast.FunctionDef, outline: Outline) -> Any:
    """Return a function with the surroundings of `function`, and the body of `node`."""
    free = function.__code__.co_freevars
    code = compile_function(
        changed(node, name="<survey>", decorator_list=[]), outline.code, outline.class_name, free
    )
    syntax.register(code, syntax.Definition(node, outline.filename, outline.class_name))
    cells = dict(zip(free, function.__closure__ or ()))
    closure = tuple(cells[name] for name in code.co_freevars)
    new = types.FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    new.__kwdefaults__ = function.__kwdefaults__
    return new
