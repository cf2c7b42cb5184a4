"""The rewritten twins of the user's functions, and the calls that choose between the two."""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from lazyarr.capture.source import syntax
from lazyarr.jitting import signals
from lazyarr.jitting.regions import callees, policy
from lazyarr.jitting.regions.estimate import Estimator, KnownNames
from lazyarr.jitting.regions.outline import Outline, inner_codes
from lazyarr.jitting.regions.region import variables_of
from lazyarr.jitting.regions.rewriting import Rewriter
from lazyarr.jitting.regions.syntax_building import (
    Builder,
    compile_function,
    compile_tree,
    with_objects,
)

_IDLE_AFTER, _IDLE_FOR = 16, 256
_SOLVERS = frozenset({"solve_ivp", "odeint", "minimize", "least_squares", "root", "fsolve"})
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Twin:
    """The rewritten code of a function, and whether its calls are large enough to use it."""

    def __init__(self, function: types.FunctionType, eagerness: float) -> None:
        self.code: types.CodeType | None = None
        self.rest = 0
        """How many more calls run the original."""
        self._ledger = policy.Account()
        original = function.__code__
        definition = None if original.co_flags & _ASYNC else syntax.definition_of(function)
        if definition is None:
            return
        self._body, self._filename = definition.body, definition.filename
        make = Builder(definition.node.lineno)
        try:
            outline = Outline(definition.body, original.replace(), definition.class_name)
            self._caller = outline.code
            call_site = functools.partial(CallSite, function.__globals__.get("__name__"))
            rewriter = Rewriter(outline, function.__globals__, call_site, eagerness)
            body = rewriter.body()
            if outline.has_regions:
                body.insert(0, make(ast.Expr, make.method(rewriter.object(make, self), "begin")))
            node = make.function("<twin>", definition.node.args, body)
            code = compile_function(node, outline.code, outline.class_name, original.co_freevars)
        except (SyntaxError, RecursionError):  # nested too deeply for the added blocks
            return
        if code.co_freevars == original.co_freevars:
            self.code = with_objects(code, rewriter.objects)

    def begin(self) -> None:
        ledger = self._ledger
        ledger.wait -= 1
        if ledger.wait < 0:
            frame, estimator = sys._getframe(1), Estimator()
            variables = dict(variables_of(frame))
            scope = KnownNames(self._filename, variables, frame.f_globals, None, (self._caller,))
            with signals.unswallowed():
                estimator.block(scope, self._body)
            ledger.postpone(estimate := estimator.total())
            if ledger.is_small(estimate):
                self.rest, ledger.wait = ledger.wait, 0


# By identity, since equal code objects may come from different files.
_twins: dict[int, tuple[Twin, weakref.ref[types.CodeType]]] = {}


def _twin_of(function: types.FunctionType, eagerness: float = 1.0) -> Any:
    """Return a function like this one whose code is rewritten, or this one."""
    key = id(function.__code__)
    if key not in _twins:
        forget = weakref.ref(function.__code__, lambda _, twins=_twins: twins.pop(key, None))  # type: ignore[misc]
        _twins[key] = Twin(function, eagerness), forget
    twin = _twins[key][0]
    if twin.code is None or twin.rest > 0:
        twin.rest -= 1
        return function
    name, defaults, closure = function.__name__, function.__defaults__, function.__closure__
    new = types.FunctionType(twin.code, function.__globals__, name, defaults, closure)
    new.__kwdefaults__, new.__qualname__ = function.__kwdefaults__, function.__qualname__
    return new


def _rewritten(callee: Any, is_wanted: Callable[[Any], bool], eagerness: float = 1.0) -> Any:
    function, bound = callees.unwrapped(callee)
    if type(function) is not types.FunctionType or not is_wanted(function):
        return callee
    twin = _twin_of(function, eagerness)
    if twin is function or function is callee:
        return callee if twin is function else twin
    if type(callee) is functools.partial:
        return functools.partial(twin, *bound, **callee.keywords) if _is_flat(callee) else callee
    return types.MethodType(twin, bound[0])


def _is_flat(partial: functools.partial[Any]) -> bool:
    return type(partial.func) is not functools.partial


def in_regions(function: Any, has_break: bool) -> Any:
    """Return what to call in place of a jitted function, for one call that is not compiled."""
    policy.process.start_cost = 0
    return _rewritten(function, callable, policy.DECORATED_EAGERNESS if has_break else 1)


class CallSite:
    """A call on a plain line. While its callees have nothing to gain, it is not asked."""

    __slots__ = ("_is_users", "_unchanged", "is_idle")

    def __init__(self, module: Any) -> None:
        self._is_users = functools.partial(callees.is_users, caller={"__name__": module})
        self._unchanged = 0
        self.is_idle: Callable[[], bool] = bool

    def choose(self, callee: Any) -> Any:
        chosen = _rewritten(callee, self._is_users)
        if chosen is not callee:
            self._unchanged = 0
        elif type(callee) is types.FunctionType and _is_solver(callee):
            return functools.partial(self._solve, callee)
        else:
            self._unchanged += 1
            if self._unchanged > _IDLE_AFTER:
                self.is_idle = functools.partial(next, itertools.repeat(True, _IDLE_FOR), False)
        return chosen

    def _solve(self, solver: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A solver's time goes to the function that it is given, which it only calls."""
        if args and self._is_users(args[0]) and "workers" not in kwargs:
            function = args[0]

            @functools.wraps(function)
            def call(*args: Any, **kwargs: Any) -> Any:
                return _twin_of(function)(*args, **kwargs)

            args = (call, *args[1:])
        return solver(*args, **kwargs)


def _is_solver(function: types.FunctionType) -> bool:
    return function.__name__ in _SOLVERS and str(function.__module__).startswith("scipy.")


def module_code(tree: ast.Module, original: types.CodeType, *, is_open: bool) -> types.CodeType:
    """Return the code of a script or a cell, rewritten. `original` is what Python compiles."""
    try:
        outline = Outline(tree.body, original, is_open=is_open)
        rewriter = Rewriter(outline, {}, functools.partial(CallSite, "__main__"))
        code = with_objects(compile_tree(rewriter.body(), original), rewriter.objects)
    except (SyntaxError, RecursionError):
        return original
    _register(code, tree)
    return code


def _register(module: types.CodeType, tree: ast.Module) -> None:
    """Name the source of the outermost functions and methods, which saves checking it."""
    definitions = {}
    for node in tree.body:
        is_class = isinstance(node, ast.ClassDef)
        for part in node.body if isinstance(node, ast.ClassDef) else [node]:
            if isinstance(part, ast.FunctionDef):
                line = min([part.lineno, *(x.lineno for x in part.decorator_list)])
                definitions[part.name, line] = part, getattr(node, "name", "") if is_class else ""
    for code in inner_codes(module):
        if found := definitions.get((code.co_name, code.co_firstlineno)):
            syntax.register(code, syntax.Definition(found[0], code.co_filename, found[1]))
