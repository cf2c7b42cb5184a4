"""Rewrites a function or module so that regions can take over from it. It still runs as Python.

Statement 7, `y = a * f(x)`, becomes the following, in which the sites are constants of the code:

    if outcome.resume <= 7:
        outcome = site.attempt()
    if outcome.resume <= 7:  # otherwise a region has done it, and has assigned `y`
        y = meter.operated(a * call_site.choose(f)(x))
        site.done()

A loop or a function also keeps its body as it was written, for the steps that are not watched.
Inner functions and classes are left alone.
"""

from __future__ import annotations

import ast
import builtins
import re
import types
from collections.abc import Callable, Mapping
from typing import Any

from lazyarr.capture.source.syntax import own_nodes
from lazyarr.jitting.regions import findings, meter, policy
from lazyarr.jitting.regions.outline import (
    Block,
    Outline,
    blocks_of,
    changed,
    is_docstring,
    returns,
    without_declarations,
)
from lazyarr.jitting.regions.region import NOTHING, RESULT, RETURNED
from lazyarr.jitting.regions.sites import STEPPED, LoopSite, StatementSite
from lazyarr.jitting.regions.syntax_building import LOAD, STORE, Builder

_OUTCOME = ".outcome"
_NO_REGIONS = "its function mentions `locals`, `vars`, `eval`, `except*` or a `__private` variable"
_OPAQUE = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.pattern)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_BUILTIN_METHODS = frozenset(name for kind in (str, list, dict) for name in dir(kind))
_TRANSCENDENTAL = re.compile(
    r"(exp|log|logsumexp|softmax|power|hypot|erf|i?r?fft|(arc)?(sin|cos|tan))(h|n|\d+|m1|1p)?"
).fullmatch


class _Temporaries:
    """A module's top level keeps its temporaries here, out of sight of `globals()`."""


class Rewriter:
    def __init__(
        self,
        outline: Outline,
        namespace: Mapping[str, Any],
        call_site: Callable[..., Any],
        eagerness: float = policy.EAGERNESS,
    ) -> None:
        self.outline = outline
        self.objects: dict[str, Any] = {}
        """What each placeholder in the new tree stands for."""
        self._namespace, self._call_site, self._eagerness = namespace, call_site, eagerness
        self._temporaries = _Temporaries()
        self._libraries = _imported_libraries(outline.body)
        self._functions = {x.name for x in outline.number if isinstance(x, ast.FunctionDef)}
        self._sites: dict[ast.stmt, StatementSite] = {}
        self._size = 0
        """The nodes that `_calls` has passed."""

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

    def module(self) -> list[ast.stmt]:
        setattr(self._temporaries, _OUTCOME, NOTHING)
        return self._body()

    def function(self, twin: Any) -> list[ast.stmt]:
        """Return this, in which `twin` says which calls are watched:

        if twin.rests() or not (start := twin.begin()): <the body as written>
        else:
            try: <the rewritten body>
            finally: twin.end(start)
        """
        outline = self.outline
        declarations = [x for x in outline.number if isinstance(x, ast.Global | ast.Nonlocal)]
        if not outline.has_regions:  # and it may list its variables
            return [*declarations, *self._body()]
        make = Builder(outline.body[0].lineno)
        its, start = self.object(make, twin), make.name(".start")
        begins = make(ast.NamedExpr, make.name(".start", STORE), make.method(its, "begin"))
        tests = [make.method(its, "rests"), make(ast.UnaryOp, ast.Not(), begins)]
        body = [self._set_outcome(make, self.object(make, NOTHING))]
        end = make(ast.Expr, make.method(its, "end", start))
        watched = make(ast.Try, [*body, *self._body()], [], [], [end])
        plain = [*map(without_declarations, outline.body)]
        return [
            *declarations,
            make.when(make(ast.BoolOp, ast.Or(), tests), plain, [watched]),
        ]

    def _body(self) -> list[ast.stmt]:
        outline = self.outline
        if outline.has_regions:
            return self._block(outline.body, False)
        span = findings.span_of(outline.filename, outline.body[0], outline.body[-1])
        findings.reasons[span] = _NO_REGIONS
        body = outline.body if outline.is_module else map(without_declarations, outline.body)
        return [self._calls(node, is_sampled=False) for node in body]

    def _block(self, block: Block, in_loop: bool) -> list[ast.stmt]:
        outline = self.outline
        # What runs once has no count to go by.
        may_repeat = in_loop or not outline.is_module or policy.process.compiles_everything
        result: list[ast.stmt] = []
        previous = None
        for node in block:
            make, number, site = Builder(node.lineno), outline.number[node], None
            self._size = 0
            plain = self._statement(node, in_loop)
            if may_repeat and not (is_docstring(node) or outline.barrier(node)):
                site = StatementSite(outline, node, self._size, self._eagerness)
                self._sites[node], its = site, self.object(make, site)
                if previous is None:
                    site.is_head = True
                else:
                    previous.following = site
                attempt = self._set_outcome(make, make.method(its, "attempt", self._cells(make)))
                result.append(make.when(self._resume(make, ast.LtE, number), [attempt]))
                if isinstance(last := plain[-1], ast.Return) and last.value is not None:
                    plain = [changed(last, value=make.method(its, "done", last.value))]
                else:
                    plain.append(make(ast.Expr, make.method(its, "done")))
            if site is not None or in_loop:
                is_done = self._resume(make, ast.GtE, outline.end[node])
                plain = [make.when(is_done, self._results(make, node), plain)]
            result += plain
            previous = site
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
            keeps = self.outline.is_module and not in_loop
            return self._simple(node if keeps else without_declarations(node))
        make, is_loop = Builder(node.lineno), isinstance(node, ast.For | ast.While)
        # The headers are rewritten first, on a copy without the blocks.
        parts = {
            name: [changed(part, body=[]) for part in getattr(node, name)]
            for name in ("handlers", "cases")
            if hasattr(node, name)
        }
        new: Any = self._calls(changed(node, **parts, **{x: [] for o, x in blocks if o is node}))
        size = self._size
        for name in parts:
            for part, old in zip(getattr(new, name), getattr(node, name)):
                part.body = self._block(old.body, in_loop)
        for owner, name in blocks:
            if owner is node:
                setattr(new, name, self._block(getattr(node, name), in_loop or is_loop))
        if isinstance(node, ast.If) and in_loop:
            is_exit = self._resume(make, ast.Eq, self.outline.number[node] + 1)
            new.test = make(ast.BoolOp, ast.Or(), [is_exit, new.test])
        self._size = size
        return self._loop(make, node, new) if isinstance(node, ast.For | ast.While) else [new]

    def _simple(self, node: ast.stmt) -> list[ast.stmt]:
        """Rewrite a statement without blocks. A store into an array passes over its elements."""
        new = self._calls(node)
        match node:
            case ast.AugAssign(target=ast.Name(id=name)):
                make = Builder(node.lineno)
                return [new, make(ast.Expr, self._counted("operated", make.name(name)))]
            case ast.AugAssign() | ast.Assign(targets=[ast.Subscript()]):
                new.value = self._counted("operated", new.value)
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

        Its `else` follows, under `if loop.has_run_out`.
        """
        name = f".loop{self.outline.number[node]}"
        own = LoopSite(self.outline, node, self._eagerness)
        loop, site = self._temporary(make, name), self.object(make, own)
        arms = (x for x in node.body if isinstance(x, ast.If) and x.body[0] in self._sites)
        own.arms = {x: self._sites[x.body[0]] for x in arms}
        stop, body = make(ast.Break), [*map(without_declarations, node.body)]
        has_run_out = make.attribute(loop, "has_run_out", STORE)
        run_out = [make.assign(has_run_out, make.constant(True))] * bool(node.orelse)

        def unless(test: ast.expr) -> ast.stmt:
            return make.when(make(ast.UnaryOp, ast.Not(), test), [*run_out, stop])

        if isinstance(node, ast.For):
            iterable, target, original = [new.iter], node.target, body
            if self._is_pairing(node.iter):
                own.shares_iterator, count = False, 1 if node.iter.func.id == "enumerate" else None  # type: ignore[attr-defined]
                new.iter.args[:count] = [
                    make.method(site, "over", x) for x in new.iter.args[:count]
                ]
            begin = make.assign(node.target, make.attribute(loop, "item"))
        else:
            iterable, target = [], self._temporary(make, ".step", STORE)
            original, begin = [unless(node.test), *body], unless(new.test)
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
        steps = make(ast.For, item, items, step, run_out)
        if isinstance(node, ast.For):  # an error of the iterator is shown where Python shows it
            ast.copy_location(steps, node)
        afterwards = [self._set_outcome(make, self.object(make, NOTHING)), *new.orelse]
        enter = make.method(site, "enter", self._cells(make), *iterable)
        return [
            make.assign(self._temporary(make, name, STORE), enter),
            make(ast.Try, [steps], [], [], [make(ast.Expr, make.method(loop, "leave"))]),
            *[make.when(make.attribute(loop, "has_run_out"), afterwards)] * bool(node.orelse),
        ]

    def _is_pairing(self, node: ast.expr) -> bool:
        match node:
            case ast.Call(func=ast.Name(id="enumerate" | "zip" as name), args=[_, *_] as args):
                is_builtin = name not in self.outline.variables and name not in self._namespace
                return is_builtin and ast.Starred not in map(type, args)
        return False

    def _counted(self, function: str, value: ast.expr, *more: ast.expr) -> ast.expr:
        make = Builder(value.lineno)
        return make.method(self.object(make, meter), function, value, *more)

    def _calls(self, node: Any, *, is_sampled: bool = True, counts: bool = True) -> Any:
        """Return `node` with its results counted, and its calls made through call sites.

        Only code that a loop or a function `is_sampled` by can afford to count.
        """
        if isinstance(node, list):
            return [self._calls(x, is_sampled=is_sampled, counts=counts) for x in node]
        if not isinstance(node, ast.AST):
            return node
        self._size += isinstance(node, ast.expr)
        if isinstance(node, (*_OPAQUE, ast.Name, ast.Constant)) or not node._fields:
            return node
        size, is_inside = self._size, is_sampled and not isinstance(node, _COMPREHENSIONS)
        fields = {
            name: self._calls(value, is_sampled=is_inside, counts=counts and name != "slice")
            for name, value in ast.iter_fields(node)
            if name != "annotation"
        }
        new: Any = changed(node, **fields)
        if isinstance(node, ast.Call) and not self._is_library(node.func):
            site = self._through_site(node, new, is_sampled=is_sampled)
            if site is not None and is_sampled and counts:
                return Builder(node.lineno).method(site, "called", new, *self._operand(node, False))
        return self._with_count(node, new, self._size - size) if is_sampled and counts else new

    def _through_site(self, node: ast.Call, new: ast.Call, *, is_sampled: bool) -> ast.expr | None:
        if not is_sampled and getattr(node.func, "attr", "") in _BUILTIN_METHODS:
            return None
        make = Builder(node.lineno)
        given = [*node.args, *(x.value for x in node.keywords)]
        names = [x.id for x in own_nodes(given) if isinstance(x, ast.Name)]
        site = self.object(make, self._call_site(names, is_sampled=is_sampled))
        new.func = make.method(site, "choose", new.func)
        if not is_sampled and _root(node.func) is not None:
            new.func = make(ast.IfExp, make.method(site, "is_idle"), node.func, new.func)

        def handed(argument: ast.expr) -> ast.expr:
            name = getattr(argument, "id", "")
            is_function = type(self._namespace.get(name)) is types.FunctionType
            is_function |= name in self._functions or isinstance(argument, ast.Lambda)
            may_be = is_sampled and isinstance(argument, ast.Name | ast.Attribute)
            return make.method(site, "hand_over", argument) if is_function or may_be else argument

        new.args = [*map(handed, new.args)]
        new.keywords = [changed(x, value=handed(x.value)) if x.arg else x for x in new.keywords]
        return site

    @staticmethod
    def _operand(node: ast.Call, is_library: bool) -> list[ast.expr]:
        """Return the price of an element, and any variable that the call may reduce."""
        make, name = Builder(node.lineno), getattr(node.func, "attr", getattr(node.func, "id", ""))
        owner = None if is_library else getattr(node.func, "value", None)
        operand = next((x for x in (owner, *node.args[:1]) if isinstance(x, ast.Name)), None)
        price = meter.COSTLY if _TRANSCENDENTAL(name) else meter.CHEAP
        return [make.constant(price), operand or make.constant(None)]  # reading it has no effect

    def _with_count(self, node: Any, new: Any, size: int) -> Any:
        if not isinstance(node, ast.expr):
            return new
        make = Builder(node.lineno)
        match node:
            case ast.BinOp(left=ast.Constant(), right=ast.Constant()):
                return new
            case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=2 | 0.5)):
                return self._counted("operated", new)
            case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=int())):
                return self._counted("operated", new, make.constant(meter.SIGNED_POWER))
            case ast.BinOp(op=ast.Pow() | ast.Mod()):
                return self._counted("operated", new, make.constant(meter.COSTLY))
            case ast.UnaryOp(operand=ast.Constant()) | ast.UnaryOp(op=ast.Not()):
                return new
            case ast.BinOp() | ast.Compare() | ast.UnaryOp():
                return self._counted("operated", new)
            case ast.Subscript(ctx=ast.Load()):
                return self._counted("indexed", new)
            case ast.ListComp() | ast.DictComp() | ast.SetComp():
                return self._counted("collected", new, make.constant(size))
            case ast.Call(func=ast.Attribute(value=owner) as function):
                more = [function] * isinstance(owner, ast.Name)
                return self._counted("called", new, *self._operand(node, True), *more)
        return new

    def _is_library(self, function: ast.expr) -> bool:
        name = _root(function)
        if name is None or name in self._libraries:
            return name is not None
        if name in self.outline.variables:
            return False
        value = self._namespace.get(name)
        if type(value) is types.ModuleType:
            return value.__name__.partition(".")[0] in ("numpy", "math")
        return name not in self._namespace and name in vars(builtins) and name != "map"


def _root(node: ast.expr) -> str | None:
    """Return `a` for `a.b.c`, and None for any other kind of expression."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _imported_libraries(body: Block) -> set[str]:
    imports = (alias for node in body if isinstance(node, ast.Import) for alias in node.names)
    return {alias.asname or alias.name for alias in imports if alias.name in ("numpy", "math")}
