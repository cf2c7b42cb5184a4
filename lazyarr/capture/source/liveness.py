"""Which variables may still be read, so that branches join and loops carry only those."""

import ast
import builtins
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lazyarr.ir.equality import exact_equality

Names = frozenset[str]
_NONE: Names = frozenset()
_DEFERRED = (ast.FunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)


def read_names(roots: Iterable[ast.AST | None]) -> Names:
    """Return every variable that some code needs to be bound."""
    names = set()
    for node in (node for root in roots if root is not None for node in ast.walk(root)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
    return frozenset(names)


def _quoted_names(roots: Iterable[ast.AST]) -> Names:
    """Return the words that some code passes to libraries, as in pandas' `query("a > @limit")`."""
    calls = (node for root in roots for node in ast.walk(root) if isinstance(node, ast.Call))
    theirs = (call for call in calls if getattr(call.func, "id", "") not in vars(builtins))
    given = (getattr(part, "value", None) for call in theirs for part in ast.walk(call))
    return _NONE.union(*(re.findall(r"\w+", text) for text in given if type(text) is str))


def _assigned(target: ast.AST) -> Names:
    if isinstance(target, ast.Tuple | ast.List):
        return _NONE.union(*map(_assigned, target.elts))
    return frozenset([target.id]) if isinstance(target, ast.Name) else _NONE


def _may_swallow(item: ast.withitem) -> bool:
    callee = getattr(item.context_expr, "func", None)
    return getattr(callee, "attr", getattr(callee, "id", "")) != "errstate"


@exact_equality
class _Jumps(NamedTuple):
    """What is live where a `break`, a `continue` and an exception would go on."""

    broken: Names = _NONE
    again: Names = _NONE
    caught: Names = _NONE


class Liveness:
    """The usual backward analysis, on the statements of one function."""

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.before: dict[ast.stmt, Names] = {}
        self.at_step: dict[ast.stmt, Names] = {}
        """For each loop, as a step starts."""
        self.between_steps: dict[ast.stmt, Names] = {}
        """For each loop, before it decides whether to take another step."""
        self.always = _NONE
        """Read by inner functions and handlers, which may run at any time."""
        self._reads: dict[ast.AST, Names] = {}
        for node in (node for statement in body for node in ast.walk(statement)):
            if isinstance(node, ast.FunctionDef | ast.Lambda):
                own = {arg.arg for arg in ast.iter_child_nodes(node.args) if type(arg) is ast.arg}
                self.always |= read_names([node]) - own
            elif isinstance(node, _DEFERRED):
                self.always |= read_names([node])
            elif isinstance(node, ast.Try):
                self.always |= read_names([*node.handlers, *node.finalbody]) | _quoted_names(
                    node.handlers
                )
        self._block(body, _NONE, _Jumps())

    def _read(self, node: ast.AST) -> Names:
        if node not in self._reads:
            self._reads[node] = read_names([node])
        return self._reads[node]

    def _block(self, block: Sequence[ast.stmt], live: Names, jumps: _Jumps) -> Names:
        """Return what is live before `block`, from what is live after it."""
        live |= jumps.caught
        for statement in reversed(block):
            self.after[statement] = live
            live = self.before[statement] = self._before(statement, live, jumps) | jumps.caught
        return live

    def _before(self, node: ast.stmt, live: Names, jumps: _Jumps) -> Names:
        match node:
            case ast.Assign(targets=targets):
                return live.difference(*map(_assigned, targets)) | self._read(node)
            case ast.Return() | ast.Raise():
                return self._read(node) | (live if isinstance(node, ast.Raise) else _NONE)
            case ast.Break():
                return jumps.broken
            case ast.Continue():
                return jumps.again
            case ast.If(test=test, body=body, orelse=orelse):
                return self._read(test).union(
                    *(self._block(x, live, jumps) for x in (body, orelse))
                )
            case ast.For() | ast.While():
                return self._loop(node, live, jumps)
            case ast.With(items=items, body=body):
                inside = jumps._replace(caught=live) if any(map(_may_swallow, items)) else jumps
                return self._block(body, live, inside) | read_names(items)
            case ast.Try() | ast.TryStar():
                return self._try(node, live, jumps)
            case ast.Match(cases=cases):
                arms = (self._block(case.body, live, jumps) for case in cases)
                return self._read(node).union(live, *arms)
        return live | self._read(node)

    def _try(self, node: ast.Try | ast.TryStar, live: Names, jumps: _Jumps) -> Names:
        self.always |= live | jumps.broken | jumps.again if node.handlers else _NONE
        if node.finalbody:
            caught = self._block(node.finalbody, _NONE, jumps)
            live = self._block(node.finalbody, live | jumps.broken | jumps.again, jumps)
            jumps = jumps._replace(caught=caught)
        handled = (self._block(x.body, live, jumps) | read_names([x.type]) for x in node.handlers)
        inside = jumps._replace(caught=jumps.caught.union(*handled))
        return self._block(node.body, self._block(node.orelse, live, jumps), inside)

    def _loop(self, node: ast.For | ast.While, live: Names, jumps: _Jumps) -> Names:
        header = self._read(node.target if isinstance(node, ast.For) else node.test)
        bound = _assigned(node.target) if isinstance(node, ast.For) else _NONE
        between = self._block(node.orelse, live, jumps) | header
        while True:
            needed = self._block(node.body, between, _Jumps(live, between, jumps.caught)) - bound
            if needed <= between:
                break
            between |= needed
        self.between_steps[node] = between
        self.at_step[node] = between if isinstance(node, ast.For) else needed
        return between | self._read(node.iter) if isinstance(node, ast.For) else between
