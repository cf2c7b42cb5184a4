"""The rewritten twins of functions, and the calls that choose between the two."""

from __future__ import annotations

import ast
import functools
import gc
import inspect
import linecache
import sys
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from lazyarr.capture.source import syntax
from lazyarr.capture.source.ownership import file_of, home_of, is_inlined, is_users_file, package_of
from lazyarr.jitting.regions import lending, policy
from lazyarr.jitting.regions import meter as metering
from lazyarr.jitting.regions.meter import Sampler, countdown, meter
from lazyarr.jitting.regions.outline import Outline, inner_codes
from lazyarr.jitting.regions.policy import process
from lazyarr.jitting.regions.region import variables_of
from lazyarr.jitting.regions.rewriting import Rewriter
from lazyarr.jitting.regions.syntax_building import Builder, compile_function, with_objects

_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_HEADROOM = 250
"""Frames that watching and compiling may need. Calls nearer to Python's limit are not watched."""
_IDLE_AFTER, _IDLE_FOR = 16, 256
_OFTEN, _LARGE = 16, 10_000
"""A library's function is worth a look after this many calls, or if given this many elements."""
# In the meter's nanoseconds
_CHOICE, _CALL = 1000, 4000
_RUN_PER_BYTE, _REWRITE_PER_BYTE, _PARSE_PER_LINE = 4, 5_000, 6_000
_SCIPY_CALL, _SCIPY_PASSES = 15_000, 3


class Twin:
    """The rewritten code of a function, which watches some calls and runs the rest as written."""

    def __init__(self, original: types.CodeType) -> None:
        self.code: types.CodeType | None = None
        self.is_settled = bool(original.co_flags & _ASYNC)
        """Whether it has all the code that it ever will."""
        self.sampler = Sampler(may_suspend=bool(original.co_flags & inspect.CO_GENERATOR))
        self.sampler.work = _RUN_PER_BYTE * len(original.co_code)
        self.rests: Callable[[], bool] = bool
        self.calls, self.asked = 0.0, 0
        """Those before it was rewritten: all, and those from watched lines."""
        self.missed = 0.0
        """The arithmetic that its calls have run plain."""
        self._rest = self._credited = self._active = 0

    def build(self, function: types.FunctionType, eagerness: float = policy.EAGERNESS) -> None:
        self.is_settled, original = True, function.__code__
        process.lost += _cost_of_rewriting(original)
        _parsed.add(original.co_filename)
        try:
            if (definition := syntax.definition_of(function)) is None:
                return
            outline = Outline(definition.body, original.replace(), definition.class_name)
            rewriter = Rewriter(outline, function.__globals__, CallSite, eagerness)
            make = Builder(original.co_firstlineno)
            node = make.function("<twin>", definition.node.args, rewriter.function(self))
            code = compile_function(node, outline.code, outline.class_name, original.co_freevars)
        except (SyntaxError, RecursionError):  # nested too deeply for the added blocks
            return
        if code.co_freevars == original.co_freevars:
            self.code = with_objects(code, rewriter.objects)
            _twins[id(self.code)] = self, None
            weakref.finalize(self.code, _twins.pop, id(self.code), None).atexit = False

    def begin(self) -> tuple[float, ...] | None:
        """Start to watch a call, unless the stack is too deep."""
        rest, self._rest = self._rest, 0
        self.credit(rest - self._credited)
        self._credited = 0
        try:
            sys._getframe(max(sys.getrecursionlimit() - _HEADROOM, 0))
        except ValueError:
            self._active += 1
            # In a recursion, the weights of its levels would multiply.
            return self.sampler.begin(rest if self._active == 1 else 0)
        self.rests = countdown(_HEADROOM)
        return None

    def end(self, start: tuple[float, ...]) -> None:
        self._active -= 1
        self.sampler.end(start, _CALL)
        meter.extent += self.sampler.extent
        self.missed += self.sampler.gain
        if self.sampler.rest and not process.compiles_everything:
            self._rest, self._credited = self.sampler.rest, 0
            self.rests = countdown(self._rest)

    def credit(self, calls: int) -> None:
        """Count calls that are not watched."""
        if calls > 0:
            self._credited += calls
            if not self._active:  # or a recursion's samples would feed on each other
                self.missed += calls * self.sampler.gain
                self.sampler.credit(calls)

    def lend_rest(self) -> int:
        """Return how many calls a caller may make of the original without asking."""
        left, self.rests = max(self._rest - self._credited, 0), bool
        self.credit(left)
        return left


# By identity, since equal code objects may come from different files.
_twins: dict[int, tuple[Twin, weakref.ref[types.CodeType] | None]] = {}
_parsed: set[str] = set()


def twin_of(function: types.FunctionType) -> Twin:
    code = function.__code__
    if (found := _twins.get(key := id(code))) is None:
        forget = weakref.ref(code, lambda _, twins=_twins: twins.pop(key, None))  # type: ignore[misc]
        found = _twins[key] = Twin(code), forget
    return found[0]


def _cost_of_rewriting(code: types.CodeType) -> float:
    lines = () if code.co_filename in _parsed else linecache.getlines(code.co_filename)
    return _REWRITE_PER_BYTE * (len(code.co_code) + 100) + _PARSE_PER_LINE * len(lines)


def unwrapped(function: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return the function behind a method, a partial or an object, and the arguments it binds."""
    kind = type(function)
    if kind is types.MethodType and type(function.__func__) is types.FunctionType:
        return function.__func__, (function.__self__,)
    if kind is functools.partial:
        inner, bound = unwrapped(function.func)
        return inner, (*bound, *function.args)
    if kind is not types.FunctionType and not issubclass(kind, type):
        method = next((vars(x)["__call__"] for x in kind.__mro__ if "__call__" in vars(x)), None)
        if is_inlined(method):
            return method, (function,)
    return function, ()


def _with_code(callee: Any, function: Any, bound: tuple[Any, ...], code: types.CodeType) -> Any:
    """Return a callable like `callee`, whose `function` has other code."""
    name, defaults, closure = function.__name__, function.__defaults__, function.__closure__
    new = types.FunctionType(code, function.__globals__, name, defaults, closure)
    new.__kwdefaults__, new.__qualname__ = function.__kwdefaults__, function.__qualname__
    if type(callee) is functools.partial:
        is_flat = type(callee.func) is not functools.partial
        return functools.partial(new, *bound, **callee.keywords) if is_flat else callee
    return new if function is callee else types.MethodType(new, bound[0])


def in_regions(callee: Any, *, is_decorated: bool = False) -> Any:
    """Return what to call in place of a jitted function, for one call that is not compiled."""
    process.import_cost = 0
    function, bound = unwrapped(callee)
    if type(function) is not types.FunctionType:
        return callee
    if not (twin := twin_of(function)).is_settled:
        twin.build(function, policy.DECORATED_EAGERNESS if is_decorated else policy.EAGERNESS)
    return callee if twin.code is None else _with_code(callee, function, bound, twin.code)


def adopt(value: Any) -> None:
    """Let a function of the user's have regions, whoever calls it."""
    function = unwrapped(value)[0]
    if type(function) is not types.FunctionType or not is_users_file(function.__code__.co_filename):
        return
    twin = twin_of(function)
    if not twin.is_settled and lending.computes(function.__code__):
        twin.build(function)
    if twin.code is not None:
        lending.lend_code(function, twin.code)


class CallSite:
    """A call on a plain line."""

    __slots__ = ("_borrows", "_is_foreign", "_names", "_passes", "_unchanged", "is_idle")

    def __init__(self, names: Sequence[str], *, is_sampled: bool) -> None:
        """`names` are among its arguments. Unless it `is_sampled`, it finds its own rest."""
        self._names, self._borrows = names, not is_sampled
        self._is_foreign, self._unchanged = False, 0
        self._passes = 0
        """Over its elements, of a callee that does not count its own work."""
        self.is_idle: Callable[[], bool] = bool

    def choose(self, callee: Any) -> Any:
        meter.overhead += _CHOICE
        function, bound = unwrapped(callee)
        if not is_inlined(function):
            is_builtin = type(function) is types.BuiltinFunctionType
            home = package_of(function) if is_builtin else home_of(function)
            self._is_foreign = not is_users_file(file_of(sys.modules.get(home)) or "<frozen>")
            self._passes = _SCIPY_PASSES if home == "scipy" else int(home != "math")
            if home == "scipy" and type(function) is not metering.ufunc:
                metering.count(_SCIPY_CALL)
            return self._leave(callee)
        twin, is_users = twin_of(function), is_users_file(function.__code__.co_filename)
        self._is_foreign, self._passes = not is_users, 0
        if not twin.is_settled:
            twin.calls += meter.weight
            twin.asked += 1
            if is_users or (
                twin.asked.bit_count() == 1 and self._is_worth_a_look(twin, function, bound)
            ):
                twin.build(function)
        if twin.code is None:
            twin.sampler.credit(1)
            self._passes = 1
            return self._leave(callee)
        self._unchanged = 0
        if function.__code__ is twin.code:
            return callee
        if not twin.rests():
            return _with_code(callee, function, bound, twin.code)
        twin.credit(1)
        meter.extent += twin.sampler.extent
        if self._borrows:
            self.is_idle = countdown(twin.lend_rest())
        return callee

    def _leave(self, callee: Any) -> Any:
        self._unchanged += 1
        if self._borrows and self._unchanged > _IDLE_AFTER:
            self.is_idle = countdown(max(_IDLE_FOR, self._unchanged * _IDLE_AFTER))
        return callee

    def _is_worth_a_look(self, twin: Twin, function: Any, bound: tuple[Any, ...]) -> bool:
        """Return whether a library's function may spend long on arrays."""
        meter.overhead += 10 * _CALL
        values = [*function.__globals__.values()]
        uses_numpy = any(type(x) is types.ModuleType and x.__name__ == "numpy" for x in values)
        if not (uses_numpy or function.__closure__ or bound):
            twin.is_settled = True
            return False
        if not process.affords(_cost_of_rewriting(function.__code__), is_speculative=True):
            return False
        if twin.calls >= _OFTEN:
            return True
        metering.find_numpy()
        frame = sys._getframe(2)
        variables = variables_of(frame)
        given = [variables.get(name, frame.f_globals.get(name)) for name in self._names]
        given += [x for part in (*given, *bound) for x in _parts(part)]
        return any(type(x) is metering.array and x.size >= _LARGE for x in given)

    def called(self, result: Any, per_element: float, operand: Any) -> Any:
        if self._passes:
            metering.called(result, self._passes * per_element, operand)
        return result

    def hand_over(self, argument: Any) -> Any:
        """A library may spend its time in a function that it is given."""
        if self._is_foreign and callable(argument):
            meter.overhead += _CHOICE
            adopt(argument)
        return argument


def _parts(value: Any) -> list[Any]:
    """Return the items of a tuple or the attributes of an object, running none of its code."""
    parts = gc.get_referents(value) if type(value) is not list else []
    return [*parts[:64], *(x for part in parts[:4] if type(part) is dict for x in part.values())]


def module_code(tree: ast.Module, original: types.CodeType, *, is_open: bool) -> types.CodeType:
    """Return the code of a script or a cell, rewritten. `original` is what Python compiles."""
    try:
        rewriter = Rewriter(Outline(tree.body, original, is_open=is_open), {}, CallSite)
        code = with_objects(syntax.compile_again(rewriter.module(), original), rewriter.objects)
    except (SyntaxError, RecursionError):
        return original
    _parsed.add(code.co_filename)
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
