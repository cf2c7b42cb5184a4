"""Calls: of the user's functions, which are evaluated inline, and of everything else."""

from __future__ import annotations

import contextlib
import enum
import re
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.capture import (
    attributes,
    containers,
    float_modes,
    iteration,
    library,
    outside,
    prelude,
    python_builtins,
    scopes,
    statements,
    syntax,
)
from lazyarr.capture.branches import is_choice, split
from lazyarr.capture.context import CannotCapture, current, refuse
from lazyarr.capture.deferred import bytecode, draws, generators, ragged
from lazyarr.capture.frames import Caller, Frame
from lazyarr.capture.values import (
    DICTS,
    FROZEN_PACKAGES,
    BuiltinMethod,
    Cursor,
    Instance,
    Intrinsic,
    Outside,
    Partial,
    Raised,
    Symbolic,
    Transparent,
    UserFunction,
    is_constant,
    own_methods,
    package_of,
)
from lazyarr.ir.errstate import heard, take_heard
from lazyarr.ir.trace import NeedsValue, recording

Arguments = Sequence[Any]
Keywords = dict[str, Any]
_CONTEXT_MANAGER = contextlib.contextmanager(iter).__code__
_IMMUTABLE = (str, bytes, int, float, complex, frozenset, range, slice, np.generic, np.dtype)
"""The classes whose methods depend only on their arguments, and change none of them."""
_FIELD_WITH_ATTRIBUTE = re.compile(r"{[^{}:]*\.")


def natively(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that Python would call with these very values, so its errors are Python's."""
    take_heard()  # what capture itself has met
    try:
        result = function(*args, **kwargs)
    except (LookupError, AttributeError, ArithmeticError) as error:
        raise Raised(error) from None
    except (TypeError, ValueError) as error:
        if all(map(is_constant, (*args, *kwargs.values()))):
            raise Raised(error) from None
        raise
    if heard:
        float_modes.note_constant_errors()
    return result


def call_from(caller: Caller, args: Arguments, kwargs: Keywords) -> Any:
    capture = current()
    capture.calling = caller
    try:
        return call(caller.callee, args, kwargs)
    finally:
        capture.calling = None


def call(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    if isinstance(function, UserFunction):
        return _inline(function, args, kwargs)
    if isinstance(function, Partial):
        return call(function.function, [*function.args, *args], function.kwargs | kwargs)
    if isinstance(function, Intrinsic):
        return function.action(*args, **kwargs)
    if isinstance(function, Transparent):
        return call(outside.lift_fixed(function.__wrapped__), args, kwargs)
    if is_choice(function):
        return split(lambda option: call(option, args, kwargs), function)
    if isinstance(function, BuiltinMethod):
        return _call_method(function.owner, function.name, args, kwargs)
    if draws.makes_generator(function):
        return draws.made(function, args, kwargs)
    if isinstance(function, Instance | Outside):
        return _call_object(function, args, kwargs)
    if attributes.is_object(function, "__call__"):
        return call(attributes.special_method(function, "__call__"), args, kwargs)
    if (handler := python_builtins.handler_for(function)) is not None:
        return handler(*args, **kwargs)
    if isinstance(function, type) and package_of(function) not in ("numpy", "lazyarr", "builtins"):
        if issubclass(function, enum.Enum):
            return _member(function, args, kwargs)
        if not library.is_array_code(function):
            return attributes.instantiate(function, args, kwargs)
    if isinstance(function, Symbolic) or not callable(function):
        raise Raised(None)
    return library.call(function, args, kwargs)


def _member(kind: type[enum.Enum], args: Arguments, kwargs: Keywords) -> Any:
    values = containers.as_constant(tuple(args), "it looks up")
    if len(values) == 1 and not kwargs:
        for member in kind:
            if is_constant(member._value_) and member._value_ == values[0]:
                return member
    is_own = package_of(getattr(kind._missing_, "__func__", kind._missing_)) != "enum"
    if is_own or kwargs or len(values) != 1 or own_methods(kind):
        refuse(f"it calls {kind.__name__}")
    return natively(kind, *values)


def in_prelude(name: str, /, *args: Any, **kwargs: Any) -> Any:
    function = getattr(prelude, name)
    definition = syntax.definition_of(function)
    if definition is None:
        refuse("lazyarr is installed without its source")
    namespace = outside.namespace_of(vars(prelude))
    namespace.reads.setdefault("_NOTHING", prelude._NOTHING)
    namespace.reads.setdefault("matches", Intrinsic(containers.matches))
    defaults, keywords = function.__defaults__ or (), function.__kwdefaults__ or {}
    return _inline(UserFunction(definition, namespace, None, {}, defaults, keywords), args, kwargs)


def _call_object(function: Instance | Outside, args: Arguments, kwargs: Keywords) -> Any:
    value: Any = function.value if isinstance(function, Outside) else None
    if isinstance(function, Outside) and getattr(value, "__module__", "") == "numpy.random":
        current().sources.guard_identity(function.source, value)
        if draws.makes_generator(value):
            return draws.made(value, args, kwargs)
        if value is np.random.seed:
            return library.draw(outside.lift_fixed(np.random.mtrand._rand), "seed", args, kwargs)
    if isinstance(function, Outside) and library.is_array_code(value):
        current().sources.guard_identity(function.source, value)
        return library.call(value, args, kwargs)
    if isinstance(function, Outside) and type(value) is types.FunctionType:
        return _call_function(function, args, kwargs)
    if isinstance(function, Outside) and isinstance(value, Transparent):
        return call(outside.read(function, "__wrapped__", value.__wrapped__), args, kwargs)
    if type(value) is staticmethod and isinstance(function, Outside):
        return call(outside.read(function, "__func__", value.__func__), args, kwargs)
    if isinstance(value, np.vectorize) or not isinstance(
        getattr(type(value) if value is not None else function.kind, "__call__", None),  # type: ignore[union-attr]  # noqa: B004
        types.FunctionType | Transparent,
    ):
        raise CannotCapture(f"it calls {containers.describe(function)}", is_certain=True)
    return call(attributes.special_method(function, "__call__"), args, kwargs)


def _call_function(function: Outside, args: Arguments, kwargs: Keywords) -> Any:
    value, sources = function.value, current().sources
    if value.__code__ is _CONTEXT_MANAGER:
        return _Managed(
            call(outside.read(function, "__wrapped__", value.__wrapped__), args, kwargs)
        )
    if (handler := python_builtins.handler_for(value)) is not None:
        sources.guard_identity(function.source, value)
        return handler(*args, **kwargs)
    is_callee = bool(current().callers) and not library.is_within(value)
    if is_callee and package_of(value) in FROZEN_PACKAGES:
        name = f"{value.__module__}.{value.__qualname__}"
        raise CannotCapture(f"it calls {name}", is_certain=True)
    if "evaluated" not in function.reads:
        name = function.source.variable
        sources.guard(f"{name}.__code__ is {sources.constant(value.__code__)}")
        if name.startswith("v"):
            sources.guard(f"{name}.__globals__ is {sources.constant(value.__globals__)}")
        function.reads["evaluated"] = _as_function(function)
    return _inline(function.reads["evaluated"], args, kwargs)


def _closure_of(function: Outside) -> dict[str, Outside]:
    value, sources, cells = function.value, current().sources, {}
    for i, (name, cell) in enumerate(zip(value.__code__.co_freevars, value.__closure__ or ())):
        if function.source.variable.startswith("v"):
            source = sources.read(f"{function.source.variable}.__closure__[{i}]", name)
        else:
            source = sources.fixed(cell, name)
        cells[name] = outside.lift(cell, source)
    return cells


def defaults_of(function: Outside) -> tuple[tuple[Any, ...], Keywords]:
    value = function.value
    found: list[Any] = []
    for name in ("__defaults__", "__kwdefaults__"):
        given = getattr(value, name)
        if given is None:  # a call that needed one would raise now, and be run plain
            found.append(None)
            continue
        sources = current().sources
        source = sources.read(f"{function.source.variable}.{name}", f"{value.__name__}.{name}")
        is_fixed = is_constant(tuple(given.values()) if isinstance(given, dict) else given)
        if is_fixed and isinstance(given, tuple):
            outside.guard_constant(given, source)
            found.append(given)
        else:
            found.append(outside.contents_of(outside.lift(given, source, is_static=is_fixed)))
    return found[0] or (), found[1] or {}


def _as_function(function: Outside) -> UserFunction:
    value = function.value
    definition = syntax.definition_of(value) or bytecode.definition_of(value.__code__)
    namespace = outside.namespace_of(value.__globals__)
    return UserFunction(definition, namespace, None, _closure_of(function), *defaults_of(function))


def _inline(function: UserFunction, args: Arguments, kwargs: Keywords) -> Any:
    definition, origin = function.definition, recording.origin
    frame, capture = Frame(function, definition.locals), current()
    frame.caller, frame.arguments, capture.calling = capture.calling, args, None
    frame.variables.update(_bound(function, args, kwargs))
    if definition.is_generator:
        return scopes.born(Cursor(generators.run_generator(frame, definition.body), is_pure=False))
    callers = current().callers
    callers.append(function)
    try:
        return statements.run_function(frame)
    except CannotCapture as error:
        if origin is not None and not function.is_builtin:
            error.callers.insert(0, origin)
        raise
    except (Exception, RecursionError) as error:
        problem = as_break(error)
        if origin is not None and not function.is_builtin:
            problem.callers.append(origin)
        raise problem from error
    finally:
        callers.pop()
        recording.origin = origin


def as_break(error: BaseException) -> CannotCapture:
    """An error in tracing may be the user's or a limit of lazyarr. Running plain will tell."""
    if action := getattr(error, "action", ""):
        problem = CannotCapture(f"{action} needs a value that is known only at run time")
    else:
        problem = CannotCapture(f"tracing it raises {type(error).__name__}: {error}")
        problem.may_raise = not isinstance(error, NeedsValue | RecursionError)
    problem.__cause__ = error
    return problem


def _bound(function: UserFunction, args: Arguments, kwargs: Keywords) -> dict[str, Any]:
    """Match arguments to parameters. Python words the error for those that do not match."""
    signature = function.definition.node.args
    names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    by_keyword = {parameter.arg for parameter in (*signature.args, *signature.kwonlyargs)}
    given = dict(zip(names, args))
    rest = {name: value for name, value in kwargs.items() if name not in by_keyword}
    if (
        (len(args) > len(names) and not signature.vararg)
        or (rest and not signature.kwarg)
        or not by_keyword.isdisjoint(given.keys() & kwargs.keys())
    ):
        raise Raised(None)
    given |= {name: value for name, value in kwargs.items() if name in by_keyword}
    defaults = dict(zip(reversed(names), reversed(function.defaults))) | function.keyword_defaults
    values = defaults | given
    if len(values) < len(names) + len(signature.kwonlyargs):
        raise Raised(None)
    if signature.vararg:
        values[signature.vararg.arg] = tuple(map(ragged.stored, args[len(names) :]))
    if signature.kwarg:
        values[signature.kwarg.arg] = scopes.born(rest)
    return {name: ragged.stored(value) for name, value in values.items()}


def _call_method(owner: Any, name: str, args: Arguments, kwargs: Keywords) -> Any:
    if isinstance(owner, draws.Stream):
        return library.draw(owner, name, args, kwargs)
    if owner is object and name == "__setattr__" and not kwargs:
        return attributes.set_as_object(*args)
    if owner is object and name == "__init__" and len(args) == 1 and not kwargs:
        return None
    if any(owner is kind for kind in DICTS) and name == "fromkeys" and not kwargs:
        keys = map(containers.as_key, iteration.listed(args[0]))
        return scopes.born(owner.fromkeys(keys, *args[1:]))
    if outside.is_container(owner) or isinstance(owner, tuple | list | dict | set):
        return containers.call_method(owner, name, args, kwargs)
    if isinstance(owner, Symbolic):
        refuse(f"it calls the method `{name}` of {containers.describe(owner)}")
    if isinstance(owner, np.ufunc) or not is_constant(owner) or library.is_array_code(owner):
        return library.call_method(owner, name, args, kwargs)
    kind = owner if isinstance(owner, type) else type(owner)
    if not issubclass(kind, _IMMUTABLE) or name in ("dump", "tofile"):
        raise CannotCapture(f"it calls `{kind.__name__}.{name}`", is_certain=True)
    args = [iteration.listed(x) if isinstance(x, Cursor) else x for x in args]
    given, keywords = containers.as_printable((tuple(args), kwargs), f"it calls `{name}` on")
    is_format = issubclass(kind, str) and name in ("format", "format_map")
    if is_format and _FIELD_WITH_ATTRIBUTE.search(given[0] if owner is kind else owner):
        refuse("a format string reads an attribute")
    return library.adopted(natively(getattr(owner, name), *given, **keywords))


class _Managed(Symbolic):
    """The result of a function that `contextlib.contextmanager` has decorated."""

    def __init__(self, generator: Cursor) -> None:
        self.generator = generator

    def leave(self) -> None:
        for _ in iteration.iterate(self.generator):
            refuse("the generator of a context manager yields twice")


def enter(manager: Any) -> tuple[Any, Callable[[], Any]]:
    """Enter a context manager. Return its value, and what leaves it without an exception."""
    if isinstance(manager, _Managed):
        return iteration.next_(manager.generator), manager.leave
    if isinstance(manager, float_modes.ErrState):
        return manager.enter()
    if isinstance(manager, Instance) and manager.kind is contextlib.nullcontext:
        return attributes.get_attribute(manager, "enter_result"), lambda: None
    if not isinstance(manager, Instance | Outside):
        refuse(f"it enters {containers.describe(manager)}")
    start, end = (attributes.special_method(manager, name) for name in ("__enter__", "__exit__"))
    if start is None or end is None:
        raise Raised(None)
    current().features.add("handler")
    return call(start, [], {}), lambda: call(end, [None, None, None], {})
