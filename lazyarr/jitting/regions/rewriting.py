"""Rewrites a function or module so that regions can take over from it. It still runs as Python.

Statement 7, `y = a * x`, becomes the following, in which `site` is a constant of the code:

    if site.is_head and outcome.resume <= 7:
        outcome = site.attempt()
    if outcome.resume <= 7:  # otherwise a region has done it, and has assigned `y`
        y = a * x

A loop also keeps a copy of its body as it was written, for steps too small to be worth watching.
Inner functions and classes are left alone, so the user's objects are never the rewritten ones.
"""

from __future__ import annotations

import ast
import builtins
import types
from collections.abc import Callable, Mapping
from typing import Any

from lazyarr.jitting.regions import findings
from lazyarr.jitting.regions.outline import (
    Block,
    Outline,
    blocks_of,
    changed,
    contents,
    is_docstring,
    returns,
)
from lazyarr.jitting.regions.region import NOTHING, RESULT, RETURNED
from lazyarr.jitting.regions.sites import STEPPED, LoopSite, StatementSite
from lazyarr.jitting.regions.syntax_building import LOAD, STORE, Builder

_OUTCOME = ".outcome"
_NO_REGIONS = "its function mentions `locals`, `vars`, `eval`, `except*` or a `__private` variable"
_FROM_THE_START = "a loop with an `else` or a declaration is compiled only whole, from its start"
_OPAQUE = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.pattern)


class _Temporaries:
    """A module's top level keeps its temporaries here, out of sight of `globals()`."""


class Rewriter:
    def __init__(
        self,
        outline: Outline,
        namespace: Mapping[str, Any],
        call_site: Callable[[], Any],
        eagerness: float = 1.0,
    ) -> None:
        self.outline = outline
        self.objects: dict[str, Any] = {}
        """What each placeholder in the new tree stands for."""
        self._namespace, self._call_site, self._eagerness = namespace, call_site, eagerness
        self._temporaries = _Temporaries()
        self._libraries = _imported_libraries(outline.body) if outline.is_module else set()

    def object(self, make: Builder, value: Any) -> ast.expr:
        self.objects[key := f"\0lazyarr {id(value)}"] = value
        return make.constant(key)

    def _temporary(self, make: Builder, name: str, context: ast.expr_context = LOAD) -> ast.expr:
        if self.outline.is_module:
            return make.attribute(self.object(make, self._temporaries), name, context)
        return make.name(name, context)

    def _set_outcome(self, make: Builder, value: ast.expr) -> ast.stmt:
        return make.assign(self._temporary(make, _OUTCOME, STORE), value)

    def _resume(self, make: Builder, op: type[ast.cmpop], number: int) -> ast.expr:
        return make.compare(make.attribute(self._temporary(make, _OUTCOME), "resume"), op, number)

    def _cells(self, make: Builder) -> ast.expr:
        if self.outline.is_module or not self.outline.shared:
            return make.constant(None)
        return make(ast.Lambda, make.parameters(), make.names(sorted(self.outline.shared)))

    def body(self) -> list[ast.stmt]:
        outline = self.outline
        if not outline.has_regions:
            span = findings.span_of(outline.filename, outline.body[0], outline.body[-1])
            findings.reasons[span] = _NO_REGIONS
            return [self._calls(node) for node in outline.body]
        if outline.is_module:
            setattr(self._temporaries, _OUTCOME, NOTHING)
            return self._block(outline.body, False)
        make = Builder(outline.body[0].lineno)
        start = self._set_outcome(make, self.object(make, NOTHING))
        return [start, *self._block(outline.body, False)]

    def _block(self, block: Block, in_loop: bool) -> list[ast.stmt]:
        outline = self.outline
        sites = [
            None
            if is_docstring(node) or outline.barrier(node)
            else StatementSite(outline, block, position, self._eagerness)
            for position, node in enumerate(block)
        ]
        result: list[ast.stmt] = []
        for position, (node, site) in enumerate(zip(block, sites)):
            make, number = Builder(node.lineno), outline.number[node]
            plain = self._statement(node, in_loop)
            if site is not None:
                site.later = sites[position + 1 :]
                site.is_head |= position > 0 and sites[position - 1] is None
                its = self.object(make, site)
                is_due = [make.attribute(its, "is_head"), self._resume(make, ast.LtE, number)]
                attempt = self._set_outcome(make, make.method(its, "attempt", self._cells(make)))
                result.append(make.when(make(ast.BoolOp, ast.And(), is_due), [attempt]))
            if site is not None or in_loop:
                is_done = self._resume(make, ast.GtE, outline.end[node])
                plain = [make.when(is_done, self._results(make, node), plain)]
            result += plain
        return result

    def _results(self, make: Builder, node: ast.stmt) -> list[ast.stmt]:
        """Return what stands in for a statement that a region has done."""
        values = make.attribute(self._temporary(make, _OUTCOME), "values")
        result = []
        if returns([node]) or self.outline.ends_function(node):
            leave = make(ast.Return, make.method(values, "pop", make.constant(RESULT)))
            result.append(make.when(self._resume(make, ast.Eq, RETURNED), [leave]))
        return result

    def _statement(self, node: ast.stmt, in_loop: bool) -> list[ast.stmt]:
        blocks = list(blocks_of(node))
        if not blocks:
            return [self._calls(node)]
        make, is_loop = Builder(node.lineno), isinstance(node, ast.For | ast.While)
        # The headers are rewritten first, on a copy without the blocks.
        parts = {
            name: [changed(part, body=[]) for part in getattr(node, name)]
            for name in ("handlers", "cases")
            if hasattr(node, name)
        }
        new: Any = self._calls(changed(node, **parts, **{x: [] for o, x in blocks if o is node}))
        for name in parts:
            for part, old in zip(getattr(new, name), getattr(node, name)):
                part.body = self._block(old.body, in_loop)
        for owner, name in blocks:
            if owner is node:
                setattr(new, name, self._block(getattr(node, name), in_loop or is_loop))
        if isinstance(node, ast.If) and in_loop:
            is_exit = self._resume(make, ast.Eq, self.outline.number[node] + 1)
            new.test = make(ast.BoolOp, ast.Or(), [is_exit, new.test])
        if isinstance(node, ast.For | ast.While):
            declares = {ast.Global, ast.Nonlocal} & contents(node).kinds
            if not (node.orelse or declares):
                return self._loop(make, node, new)
            span = findings.span_of(self.outline.filename, node, node)
            findings.reasons.setdefault(span, _FROM_THE_START)
        if is_loop or isinstance(node, ast.AsyncFor):
            new.body.insert(0, self._set_outcome(make, self.object(make, NOTHING)))
        return [new]

    def _loop(self, make: Builder, node: ast.For | ast.While, new: Any) -> list[ast.stmt]:
        """Return this, in which a `while` is a `for` whose body starts with `if not test: break`:

        loop = site.enter(iterable)
        for loop.item in loop.items:
            outcome = loop.step()
            if outcome is STEPPED: continue
            if outcome.resume < 0:
                for target in loop.chunk: <the body as written>
                else: continue
                break
            if outcome.resume: <break if the region has finished the loop>
            else: target = loop.item
            <the rewritten body>
        """
        name = f".loop{self.outline.number[node]}"
        loop, site = self._temporary(make, name), self.object(make, LoopSite(self.outline, node))
        stop = make(ast.Break)

        def unless(test: ast.expr) -> ast.stmt:
            return make.when(make(ast.UnaryOp, ast.Not(), test), [stop])

        if isinstance(node, ast.For):
            iterable, target, original = [new.iter], node.target, node.body
            begin = make.assign(node.target, make.attribute(loop, "item"))
        else:
            iterable, target = [], self._temporary(make, ".step", STORE)
            original, begin = [unless(node.test), *node.body], unless(new.test)
        chunk = make(ast.For, target, make.attribute(loop, "chunk"), original, [make(ast.Continue)])
        finish = make.when(self._resume(make, ast.GtE, self.outline.end[node]), [stop])
        goes_on = make.when(self._resume(make, ast.Eq, STEPPED.resume), [make(ast.Continue)])
        step = [
            self._set_outcome(make, make.method(loop, "step")),
            make.when(self._resume(make, ast.Lt, 0), [goes_on, chunk, stop]),
            make.when(self._resume(make, ast.Gt, 0), [*self._results(make, node), finish], [begin]),
            *new.body,
        ]
        item, items = make.attribute(loop, "item", STORE), make.attribute(loop, "items")
        steps = make(ast.For, item, items, step, [])
        if isinstance(node, ast.For):  # an error of the iterator is shown where Python shows it
            ast.copy_location(steps, node)
        enter = make.method(site, "enter", self._cells(make), *iterable)
        return [
            make.assign(self._temporary(make, name, STORE), enter),
            make(ast.Try, [steps], [], [], [make(ast.Expr, make.method(loop, "leave"))]),
        ]

    def _calls(self, node: Any) -> Any:
        """Return `node` with each call that may be of the user's code made through a call site."""
        if isinstance(node, list):
            return [self._calls(item) for item in node]
        if not isinstance(node, ast.AST) or isinstance(node, (*_OPAQUE, ast.Name, ast.Constant)):
            return node
        fields = {x: self._calls(value) for x, value in ast.iter_fields(node) if x != "annotation"}
        new = changed(node, **fields) if fields else node
        if isinstance(new, ast.Call) and not self._is_library(new.func):
            make = Builder(new.lineno)
            site = self.object(make, self._call_site())
            chosen = make.method(site, "choose", new.func)
            if _root(new.func) is not None:
                chosen = make(ast.IfExp, make.method(site, "is_idle"), new.func, chosen)
            new.func = chosen
        return new

    def _is_library(self, function: ast.expr) -> bool:
        name = _root(function)
        if name is None or name in self._libraries:
            return name is not None
        if name in self.outline.variables:
            return name in vars(builtins) and self.outline.is_module
        value = self._namespace.get(name)
        if type(value) is types.ModuleType:
            return value.__name__.partition(".")[0] in ("numpy", "math")
        return name not in self._namespace and name in vars(builtins)


def _root(node: ast.expr) -> str | None:
    """Return `a` for `a.b.c`, and None for any other kind of expression."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _imported_libraries(body: Block) -> set[str]:
    imports = (alias for node in body if isinstance(node, ast.Import) for alias in node.names)
    return {alias.asname or alias.name for alias in imports if alias.name in ("numpy", "math")}
