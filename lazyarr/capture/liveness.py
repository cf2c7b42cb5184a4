"""Which variables may still be read, so that branches join and loops carry only those."""

import ast
from collections.abc import Iterable, Sequence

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


def _assigned(target: ast.AST) -> Names:
    if isinstance(target, ast.Tuple | ast.List):
        return _NONE.union(*map(_assigned, target.elts))
    return frozenset([target.id]) if isinstance(target, ast.Name) else _NONE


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
                self.always |= read_names([*node.handlers, *node.finalbody])
            elif isinstance(node, ast.Name) and node.id == "super":
                self.always |= {"self", "cls"}
        self._block(body, _NONE, _NONE, _NONE)

    def _read(self, node: ast.AST) -> Names:
        if node not in self._reads:
            self._reads[node] = read_names([node])
        return self._reads[node]

    def _block(self, block: Sequence[ast.stmt], live: Names, broken: Names, again: Names) -> Names:
        """Return what is live before `block`, from what is after it, `break` and `continue`."""
        for statement in reversed(block):
            self.after[statement] = live
            live = self.before[statement] = self._before(statement, live, broken, again)
        return live

    def _before(self, node: ast.stmt, live: Names, broken: Names, again: Names) -> Names:
        match node:
            case ast.Assign(targets=targets):
                return live.difference(*map(_assigned, targets)) | self._read(node)
            case ast.Return() | ast.Raise():
                return self._read(node) | (live if isinstance(node, ast.Raise) else _NONE)
            case ast.Break():
                return broken
            case ast.Continue():
                return again
            case ast.If(test=test, body=body, orelse=orelse):
                arms = (self._block(arm, live, broken, again) for arm in (body, orelse))
                return self._read(test).union(*arms)
            case ast.For() | ast.While():
                return self._loop(node, live, self._block(node.orelse, live, broken, again))
            case ast.With(items=items, body=body):
                return self._block(body, live, broken, again) | read_names(items)
            case ast.Try(body=body, handlers=handlers, orelse=orelse, finalbody=finalbody):
                # A handler may start anywhere in the body, and go on to whatever follows.
                self.always |= live | broken | again if handlers else _NONE
                live = self._block(finalbody, live, broken, again)
                for handler in handlers:
                    self._block(handler.body, live, broken, again)
                return self._block([*body, *orelse], live, broken, again)
            case ast.Match(cases=cases):
                arms = (self._block(case.body, live, broken, again) for case in cases)
                return self._read(node).union(live, *arms)
        return live | self._read(node)

    def _loop(self, node: ast.For | ast.While, live: Names, exhausted: Names) -> Names:
        header = self._read(node.target if isinstance(node, ast.For) else node.test)
        bound = _assigned(node.target) if isinstance(node, ast.For) else _NONE
        between = exhausted | header
        while not (needed := self._block(node.body, between, live, between) - bound) <= between:
            between |= needed
        self.between_steps[node] = between
        self.at_step[node] = between if isinstance(node, ast.For) else needed
        return between | self._read(node.iter) if isinstance(node, ast.For) else between
