"""The built-ins and the parts of the standard library that capture knows, by identity."""

from __future__ import annotations

import abc
import ast
import cmath
import contextlib
import copy
import dataclasses
import functools
import itertools
import math
import operator
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import (
    attributes,
    calls,
    containers,
    iteration,
    library,
    numbers,
    operators,
    outside,
    scopes,
)
from lazyarr.capture.branches import as_value, branch, negated, split
from lazyarr.capture.context import current, python_number, refuse
from lazyarr.capture.deferred import ragged
from lazyarr.capture.float_modes import ErrState
from lazyarr.capture.values import (
    DICTS,
    BuiltinMethod,
    Cursor,
    Instance,
    Intrinsic,
    Outside,
    Partial,
    Raised,
    Range,
    Super,
    Symbolic,
    UserFunction,
    is_constant,
    is_python_number,
    is_users_class,
    like_tuple,
    number_type,
    own_methods,
    package_of,
    type_of,
)
from lazyarr.ir.trace import quietly
from lazyarr.ops.elementwise import ROUND

Handler = Callable[..., Any]
_ABSENT = object()
_MAX_COMPREHENDED = 256
_PURE = (str, repr, format, bytes, chr, ord, bin, hex, oct, frozenset, ascii)
_COPYING = {"__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__getnewargs__"}
_WRITTEN_IN_C = ("builtins", "_operator", "operator", "_functools")
_KEYWORDS: dict[Any, tuple[str, ...] | None] = {
    **dict.fromkeys((dict, str, bytes)),  # any
    **dict.fromkeys((min, max), ("key", "default")),
    complex: ("real", "imag"),
    enumerate: ("iterable", "start"),
    int: ("base",),
    pow: ("base", "exp", "mod"),
    round: ("number", "ndigits"),
    sorted: ("key", "reverse"),
    sum: ("start",),
    zip: ("strict",),
}


def handler_for(function: Any) -> Handler | None:
    if (found := _table().get(id(function))) is not None:
        return found
    module = getattr(function, "__self__", None)
    if module is math or module is cmath:
        return _for_each_type(functools.partial(_math, function))
    return None


def _with_keywords(function: Any, handler: Handler) -> Handler:
    """A handler's own parameters have names, which most built-ins do not accept."""
    allowed = _KEYWORDS.get(function, ())
    if allowed is None or getattr(function, "__module__", "") not in _WRITTEN_IN_C:
        return handler

    def checked(*args: Any, **kwargs: Any) -> Any:
        if any(name not in allowed for name in kwargs):
            raise Raised(None)
        return handler(*args, **kwargs)

    return checked


def _for_each_type(handler: Handler) -> Handler:
    return lambda *args, **kwargs: split(functools.partial(handler, **kwargs), *args)


def _folding(function: Any, traced: Handler) -> Handler:
    """Call `function` itself on constants."""

    def handler(*args: Any, **kwargs: Any) -> Any:
        if is_constant((*args, *kwargs.values())):
            return library.adopted(calls.natively(function, *args, **kwargs))
        return traced(*args, **kwargs)

    return _for_each_type(handler)


def _on_constants(function: Any, *args: Any, **kwargs: Any) -> Any:
    given = tuple(iteration.listed(x) if isinstance(x, Cursor) else x for x in args)
    args, kwargs = containers.as_printable((given, kwargs), f"it calls `{function.__name__}` on")
    return library.adopted(calls.natively(function, *args, **kwargs))


def _math(function: Any, *args: Any, **kwargs: Any) -> Any:
    if function is math.prod:
        return calls.in_prelude("product", *args, **kwargs)
    if not any(isinstance(x, Array) for x in args) or kwargs:
        return _on_constants(function, *args, **kwargs)
    if function.__self__ is math and function.__name__ not in _INTEGER_MATH:
        with quietly():
            return numbers.math_function(function.__name__, *args)
    if function in (cmath.exp, cmath.sqrt, cmath.sin, cmath.cos, cmath.phase) and len(args) == 1:
        name = "angle" if function is cmath.phase else function.__name__
        with quietly():
            result = library.call(getattr(np, name), [numbers.to_complex(*args)], {})
        numbers.check(np.isfinite(result))
        return python_number(result._node)
    return _on_constants(function, *args)


_INTEGER_MATH = ("factorial", "comb", "perm", "gcd", "lcm")


def _conversion(kind: type, traced: Handler) -> Handler:
    def convert(value: Any, *more: Any, **kwargs: Any) -> Any:
        if attributes.is_object(value, name := f"__{kind.__name__}__") and not (more or kwargs):
            return attributes.call_special(value, name)
        for x in (value, *more):
            if type(x) in (list, dict, set):
                raise Raised(None)
            if not (isinstance(x, Array) or is_constant(x)):
                refuse(f"it calls `{kind.__name__}` on {containers.describe(x)}")
        return traced(value, *more, **kwargs)

    return _folding(kind, convert)


def _extreme(is_max: bool, *args: Any, **options: Any) -> Any:
    items = args
    if not args or (len(args) > 1 and "default" in options):
        raise Raised(None)
    if len(args) == 1:
        (items,) = args
        is_run = type(items) is list and items and ragged.is_ragged(items[-1])
        if (is_run or operators.is_traced(items)) and not options:
            return calls.in_prelude("extreme_of_sequence", is_max, items)
    is_short = type(items) in (tuple, list) and items and not ragged.is_ragged(items[-1])
    if options or not is_short:
        return calls.in_prelude("extreme", is_max, items, **options)
    best, *rest = items
    for item in rest:
        is_better = operators.truth(operators.binary(ast.Gt if is_max else ast.Lt, item, best))
        best = branch(is_better, lambda: item, lambda: best)  # noqa: B023
    return best


def _sum(items: Any, /, start: Any = 0) -> Any:
    if isinstance(start, str | bytes):
        raise Raised(None)
    is_compensated = sys.version_info >= (3, 12) and not operators.is_traced(items)
    return calls.in_prelude("compensated_total" if is_compensated else "total", items, start)


def _round(value: Any, ndigits: Any = None) -> Any:
    if not isinstance(value, Array) or not hasattr(type_of(value), "__round__"):
        refuse(f"it rounds {containers.describe(value)}")
    if ndigits is None:
        return numbers.to_int(wrap(ROUND(value._node)) if value.dtype.kind == "f" else value)
    if is_python_number(value):
        return _on_constants(round, value, ndigits)  # Python rounds through decimal text
    return value.round(numbers.as_integer(ndigits))


def _range(*args: Any) -> Any:
    bounds = [numbers.as_index(x) for x in args]
    if is_constant(tuple(bounds)):
        return calls.natively(range, *bounds)
    if len(bounds) > 3:
        raise Raised(None)
    if len(bounds) == 3 and isinstance(bounds[2], Array):
        numbers.check(bounds[2] != 0)
    elif bounds[2:] == [0]:
        raise Raised(None)
    return Range(*([0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]))


def _alternatives(kinds: Any) -> list[Any]:
    """Return the classes that the second argument of `isinstance` names, in order."""
    if isinstance(kinds, Outside) and typing.get_origin(kinds.value) is typing.Union:
        current().sources.guard_identity(kinds.source, kinds.value)
        kinds = kinds.value.__args__
    if type(kinds) is types.UnionType:
        kinds = kinds.__args__
    if type(kinds) is tuple:
        return [kind for part in kinds for kind in _alternatives(part)]
    if isinstance(kinds, Symbolic) or (isinstance(kinds, type) and not is_constant(kinds)):
        refuse(f"it tests for being an instance of {containers.describe(kinds)}")
    if isinstance(kinds, abc.ABCMeta):
        hooks = (x for x in kinds.__mro__ if is_users_class(x) and "__subclasshook__" in vars(x))
        if any(
            package_of(getattr(x.__subclasshook__, "__func__", x.__subclasshook__)) != "typing"
            for x in hooks
        ):
            refuse(f"{kinds.__name__} has its own `__subclasshook__`")
        sources = current().sources  # `register` changes the token
        sources.guard(f"{sources.constant(abc.get_cache_token)}() == {abc.get_cache_token()}")
    return [kinds]


def _issubclass(kind: Any, kinds: Any) -> Any:
    return _on_constants(issubclass, kind, tuple(_alternatives(kinds)))


def _isinstance(value: Any, kinds: Any) -> bool:
    return any(_is_instance_of(value, kind) for kind in _alternatives(kinds))


def _is_instance_of(value: Any, kinds: Any) -> bool:
    if kinds is Array and operators.is_traced(value):
        return True
    if isinstance(value, Cursor | Partial | BuiltinMethod):
        if kinds in (np.ndarray, list, tuple, dict, str, int, float):
            return False
    elif is_constant(value):
        return isinstance(value, kinds)
    kind = type_of(value)
    if not isinstance(kinds, type) or type(kinds).__module__.startswith("lazyarr"):
        is_scalar = isinstance(value, Array) and kind is not np.ndarray
        return isinstance(kind(0) if is_scalar else value, kinds)
    if isinstance(value, Instance | Outside | UserFunction) and kinds not in kind.__mro__:
        has_own_class = any("__class__" in vars(x) for x in kind.__mro__ if is_users_class(x))
        if has_own_class or getattr(kinds, "_is_protocol", False):
            refuse(f"whether it is a {kinds.__name__} depends on the attributes of an object")
    return kinds in kind.__mro__ or issubclass(kind, kinds)


def _getattr(owner: Any, name: Any, *default: Any) -> Any:
    name = containers.as_constant(name, "it names an attribute by")
    if len(default) > 1 or not isinstance(name, str):
        raise Raised(None)
    if default and isinstance(owner, Array) and not hasattr(type_of(owner), name):
        return default[0]
    try:
        return attributes.get_attribute(owner, name)
    except Raised as raised:
        if default and isinstance(raised.exception, AttributeError):
            return default[0]
        raise


def _hasattr(owner: Any, name: Any) -> bool:
    if isinstance(owner, Array) and name != "__array_namespace__":
        return hasattr(type_of(owner), name)
    return _getattr(owner, name, _ABSENT) is not _ABSENT


def _callable(value: Any) -> bool:
    if isinstance(value, UserFunction | Partial | BuiltinMethod | Intrinsic):
        return True
    if isinstance(value, Instance | Outside):
        return attributes.class_has(type_of(value), "__call__")
    return not isinstance(value, Symbolic) and callable(value)


def _partial(function: Any, /, *args: Any, **kwargs: Any) -> Partial:
    if is_constant(function) and not callable(function):
        raise Raised(None)
    return outside.partial(function, *args, **kwargs)


def _list(items: Any = ()) -> list[Any]:
    if type(items) is list:
        return scopes.born(list(items))
    found = iteration.indexed(items)
    if found is None:
        return scopes.born(iteration.listed(items))
    cursor = scopes.born(Cursor(None, lambda: found))
    current().features.add("guess")
    most = iteration.MAX_ITEMS if current().is_static else _MAX_COMPREHENDED
    if type(found.length) is int and found.length <= most:
        return scopes.born([ragged.stored(found.item(i)) for i in range(found.length)])
    if isinstance(items, range) and len(items) <= iteration.MAX_ITEMS:
        return scopes.born(list(items))
    return calls.in_prelude("extended", scopes.born([]), cursor)  # type: ignore[no-any-return]


def _dict(kind: type, items: Any = (), /, **more: Any) -> Any:
    return scopes.born(kind(containers.pairs_of(items), **more))


def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    values = iteration.listed(items)
    kinds = {number_type(x) if type(x) is Array else None for x in values}
    if key is None and len(kinds) == 1 and (kind := kinds.pop()) and kind[0].kind in "iuf":
        return _sorted_numbers(values, kind[1], reverse)
    keys = values if key is None else [calls.call(key, [value], {}) for value in values]
    if (key is None and all(type(x) is tuple and x and type(x[0]) is str for x in values)) and (
        len({x[0] for x in values}) == len(values)
    ):
        keys = [x[0] for x in values]
    keys = containers.as_constant(keys, "it sorts by")
    order = sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)
    return scopes.born([values[i] for i in order])


def _sorted_numbers(values: list[Array], kind: Kind, reverse: bool) -> list[Any]:
    array = library.call(np.array, [values], {})
    numbers.check(array == array)  # Python's order depends on where a NaN is
    reverse = containers.as_constant(reverse, "it sorts by")
    step = calls.natively(sorted, [-1, 1], reverse=reverse)[1]  # Python may reject `reverse`
    turn = slice(None, None, step)
    ordered = library.call(np.sort, [array[turn]], {"stable": True})[turn]
    return scopes.born([wrap(ordered[i]._node, kind) for i in range(len(values))])


def _copy(value: Any, part: Handler = lambda item: item) -> Any:
    if operators.is_traced(value):
        return library.with_layout_of(value.copy(), (value,))
    value = outside.contents_of(value)
    if is_constant(value):
        return value
    containers.refuse_runs(value)
    if isinstance(value, tuple) and not own_methods(type(value)) & _COPYING:
        return like_tuple(value, map(part, value))
    if type(value) is list:
        return scopes.born([*map(part, value)])
    if type(value) in DICTS:
        return scopes.born(type(value)((key, part(item)) for key, item in value.items()))
    refuse(f"it copies {containers.describe(value)}")


def _deepcopy(whole: Any) -> Any:
    """What the original holds twice, the copy holds twice."""
    copies: dict[int, Any] = {}
    capture, outsiders = current(), []

    def part(value: Any) -> Any:
        if id(value) not in copies:
            if isinstance(value, Outside):
                outsiders.append(value.source.variable)
            elif type(value) is Array and value._kind is Kind.ARRAY:
                if value is not whole and scopes.partners(value._cell):
                    refuse("whether it copies one array twice depends on values")
                if (given := capture.arrays.get(value._cell)) and given.array is value:
                    outsiders.append(given.sources[0].variable)
            copies[id(value)] = _copy(value, part)
        return copies[id(value)]

    result = part(whole)
    capture.sources.guard_distinct(outsiders)
    return result


def _wraps(wrapped: Any) -> Intrinsic:
    def update(wrapper: Any) -> Any:
        if not (isinstance(wrapper, UserFunction) and scopes.innermost().made(wrapper)):
            refuse(f"it gives {containers.describe(wrapper)} the attributes of another function")
        wrapper.wrapped = wrapped
        return wrapper

    return Intrinsic(update)


def _replace(value: Any, /, **changes: Any) -> Any:
    kind = type_of(value)
    names = [field.name for field in dataclasses.fields(kind) if field.init]
    kept = {name: attributes.get_attribute(value, name) for name in names if name not in changes}
    return attributes.instantiate(kind, [], kept | changes)


def _polynomial(*args: Any, **kwargs: Any) -> Intrinsic:
    args, kwargs = containers.as_constant((args, kwargs), "it makes a `poly1d` of")
    coefficients = library.adopted(np.poly1d(*args, **kwargs).coeffs)
    if len(coefficients) < 2:  # it would be false, unlike any function
        refuse("it makes a `poly1d` of degree zero")
    return Intrinsic(lambda x: library.call(np.polyval, [coefficients, x], {}))


def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    return operators.binary(ast.FloorDiv, a, b), operators.binary(ast.Mod, a, b)


def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is not None:
        return _on_constants(pow, base, exp, mod)
    return operators.binary(ast.Pow, base, exp)


def _type(value: Any, *more: Any) -> Any:
    return refuse("it makes a class") if more else outside.lift_fixed(type_of(value))


@functools.cache
def _table() -> dict[int, Handler]:
    def prelude(name: str) -> Handler:
        return functools.partial(calls.in_prelude, name)

    def operation(kind: Any) -> Handler:
        is_unary = kind in (ast.USub, ast.UAdd, ast.Invert, abs)
        if is_unary:
            return functools.partial(operators.unary, kind)
        return lambda a, b: operators.binary(kind, a, b)

    rearranging: tuple[Any, ...] = (
        itertools.product,
        itertools.combinations,
        itertools.permutations,
    )
    rearranging += (itertools.pairwise, itertools.islice, itertools.count, itertools.zip_longest)
    table: dict[Any, Handler] = {
        **{function: operation(kind) for function, kind in operators.SYNTAX.items()},
        **{function: functools.partial(_on_constants, function) for function in _PURE},
        **{function: functools.partial(iteration.over_items, function) for function in rearranging},
        **{kind: functools.partial(_dict, kind) for kind in DICTS},
        abs: operation(abs),
        all: prelude("all_true"),
        any: prelude("any_true"),
        bool: lambda value=False: as_value(operators.truth(value)),
        callable: _for_each_type(_callable),
        complex: _conversion(complex, numbers.to_complex),
        divmod: _divmod,
        enumerate: iteration.enumerate_,
        filter: prelude("filtered"),
        float: _conversion(float, numbers.to_float),
        getattr: _for_each_type(_getattr),
        hasattr: _for_each_type(_hasattr),
        int: _conversion(int, numbers.to_int),
        isinstance: _for_each_type(_isinstance),
        issubclass: _issubclass,
        iter: iteration.iter_,
        len: _for_each_type(containers.length),
        list: _for_each_type(_list),
        map: prelude("mapped"),
        max: functools.partial(_extreme, True),
        min: functools.partial(_extreme, False),
        next: iteration.next_,
        pow: _pow,
        range: _for_each_type(_range),
        reversed: iteration.reversed_,
        round: _folding(round, _round),
        set: lambda items=(): scopes.born({*map(containers.as_key, iteration.listed(items))}),
        setattr: attributes.set_attribute,
        slice: slice,
        sorted: _sorted,
        sum: _sum,
        super: Super,
        tuple: _for_each_type(lambda items=(): tuple(map(ragged.stored, iteration.listed(items)))),
        type: _for_each_type(_type),
        zip: iteration.zip_,
        contextlib.nullcontext: lambda enter_result=None: attributes.new_instance(
            contextlib.nullcontext, {"enter_result": enter_result}
        ),
        copy.copy: lambda x: _copy(x),
        copy.deepcopy: _deepcopy,
        dataclasses.replace: _replace,
        functools.partial: _partial,
        functools.reduce: prelude("reduced"),
        functools.wraps: _wraps,
        itertools.chain: functools.partial(iteration.over_items, itertools.chain),
        np.errstate: ErrState,
        np.isscalar: _for_each_type(lambda value: issubclass(type_of(value), np.ScalarType)),
        np.poly1d: _polynomial,
        operator.attrgetter: lambda name: Intrinsic(
            lambda x: functools.reduce(_getattr, name.split("."), x)
        ),
        operator.itemgetter: lambda key: Intrinsic(lambda x: containers.get_item(x, key)),
        np.ndenumerate: iteration.ndenumerate,
        operator.getitem: containers.get_item,
        operator.index: _for_each_type(numbers.as_index),
        operator.not_: lambda value: as_value(negated(operators.truth(value))),
        typing.cast: lambda kind, value: value,
    }
    return {id(function): _with_keywords(function, handler) for function, handler in table.items()}
