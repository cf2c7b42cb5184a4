"""The rows for Python's built-ins and standard library.

Their implementations take capture's values as they are, and use only the protocols of those. So
effects, sharing and order need no columns here.
"""

from __future__ import annotations

import bisect
import cmath
import collections
import contextlib
import copy
import dataclasses
import functools
import itertools
import math
import operator
import sys
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.api.methods import Flat
from lazyarr.capture.context import Feature, Raised, current, python_number, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.flow.branches import as_value, branch
from lazyarr.capture.library import prelude, reflection
from lazyarr.capture.library.adoption import adopted
from lazyarr.capture.library.float_modes import ErrState
from lazyarr.capture.library.row_format import Order, Row
from lazyarr.capture.memory import ordering
from lazyarr.capture.outside import lifting
from lazyarr.capture.values import (
    array_items,
    iterator,
    mapping,
    numbers,
    operators,
    runs,
    sequence,
)
from lazyarr.capture.values.callables import Intrinsic
from lazyarr.capture.values.choice import splitting
from lazyarr.capture.values.constness import (
    DICTS,
    is_constant,
    is_python_number,
    natively,
    number_type,
)
from lazyarr.capture.values.deques import new_deque
from lazyarr.capture.values.instance import Instance
from lazyarr.capture.values.lists import AnyList
from lazyarr.capture.values.objects import Super
from lazyarr.capture.values.protocol import (
    Indexed,
    Rank,
    as_constant,
    as_key,
    as_printable,
    call,
    of,
    stored,
)
from lazyarr.capture.values.range_values import make_range
from lazyarr.ir.trace import quietly
from lazyarr.ops.elementwise import ROUND

Handler = Callable[..., Any]
_MAX_COMPREHENDED = 256
_INTEGER_MATH = ("factorial", "comb", "perm", "gcd", "lcm")
_COMPLEX_MATH = {"exp": np.exp, "sqrt": np.sqrt, "sin": np.sin, "cos": np.cos, "phase": np.angle}


def _on_constants(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    action = f"it calls `{function.__name__}` on"
    args, kwargs = as_printable((iterator.used_up(args), kwargs), action)
    return adopted(natively(function, *args, **kwargs))


@splitting
def _math(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    name, is_real = function.__name__, function.__self__ is math
    if kwargs or not any(isinstance(x, Array) for x in args) or name in _INTEGER_MATH:
        return _on_constants(function, *args, **kwargs)
    if not is_real and (name not in _COMPLEX_MATH or len(args) != 1):
        return _on_constants(function, *args)
    with quietly():
        if is_real:
            return numbers.math_function(name, *args)
        result = call(_COMPLEX_MATH[name], numbers.to_complex(*args))
    numbers.check(np.isfinite(result))
    return python_number(result._node)


@splitting
def _convert(kind: type, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs:
        return of(args[0]).converted(kind)
    given = (*args, *kwargs.values())
    if kind is complex and not is_constant(given) and all(map(_is_array_or_number, given)):
        return numbers.to_complex(*args, **kwargs)
    return _on_constants(kind, *args, **kwargs)


def _is_array_or_number(value: Any) -> bool:
    return isinstance(value, Array) or bool(number_type(value))


def _in_any_order(items: Any) -> Any:
    """Return the items of a set for a use to which their order makes no difference."""
    is_sortable = type(items) in (set, frozenset) and {*map(type, items)} in ({int}, {str})
    return tuple(sorted(items)) if is_sortable else items


def _extreme(is_max: bool, /, *args: Any, **options: Any) -> Any:
    if not args or (len(args) > 1 and "default" in options):
        raise Raised(None)
    items = args if len(args) > 1 else args[0] if options else _in_any_order(args[0])
    is_iterator = isinstance(items, iterator.Cursor | Flat)
    if not options and not is_iterator and of(items).can_index() and of(items).kind is not range:
        return call(prelude.extreme_of_sequence, is_max, items)
    if options or not (type(items) in (tuple, list) and items):
        return call(prelude.extreme, is_max, items, **options)
    best, *rest = items
    for item in rest:
        is_better = operators.truth(operators.binary("gt" if is_max else "lt", item, best))
        best = branch(is_better, lambda: item, lambda: best)  # noqa: B023
    return best


def _sum(items: Any, /, start: Any = 0) -> Any:
    if isinstance(start, str | bytes):
        raise Raised(None)
    is_compensated = sys.version_info >= (3, 12) and not of(items).is_traced
    return call(prelude.compensated_total if is_compensated else prelude.total, items, start)


@splitting
def _round(number: Any, ndigits: Any = None) -> Any:
    is_in_decimal = is_python_number(number) and ndigits is not None  # as Python's is
    if not isinstance(number, Array) or is_in_decimal:
        return _on_constants(round, number, ndigits)
    if not hasattr(of(number).kind, "__round__"):
        raise Raised(None)
    if ndigits is None:
        return numbers.to_int(wrap(ROUND(number._node)) if number.dtype.kind == "f" else number)
    return number.round(operator.index(ndigits))


@splitting
def _divmod(a: Any, b: Any) -> Any:
    if is_constant((a, b)):
        return _on_constants(divmod, a, b)
    if any(of(x).rank > Rank.ARRAY for x in (a, b)):
        refuse("it calls `divmod` on an object")
    return operators.binary("floordiv", a, b), operators.binary("mod", a, b)


def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    return operators.binary("pow", base, exp) if mod is None else _on_constants(pow, base, exp, mod)


@splitting
def _list(items: Any = ()) -> Any:
    if isinstance(behaviour := of(items), AnyList):
        return scopes.born(behaviour.items().copy())
    found = of(items).indexed()
    if found is None:
        return scopes.born(iterator.listed(items))
    current().features.add(Feature.GUESS)
    most = iterator.MAX_ITEMS if current().is_second_try else _MAX_COMPREHENDED
    if type(found.length) is int and found.length <= most:
        return scopes.born([stored(found.item(i)) for i in range(found.length)])
    if isinstance(items, range) and len(items) <= iterator.MAX_ITEMS:
        return scopes.born(list(items))
    made = call(prelude.extended, scopes.born([]), iterator.Cursor(None, lambda: found))
    if type(found.length) is int and not found.lists and runs.is_growing(made) and len(made) == 1:
        made[0] = runs.Run(made[0].item_type, made[0].columns, found.length)
    return made


def _set(kind: type, items: Any = (), /) -> Any:
    is_set = type(items) in (set, frozenset)
    return scopes.born(kind(items if is_set else map(as_key, iterator.listed(items))))


def _dict(kind: type, items: Any = (), /, **more: Any) -> Any:
    return scopes.born(kind(mapping.pairs_of(items), **more))


def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    values = iterator.listed(_in_any_order(items) if key is None else items)
    reverse = as_constant(reverse, "it sorts by")
    keys = values if key is None else [call(key, value) for value in values]
    if any(type(x) is Array for x in keys) and all(map(number_type, keys)):
        return _sorted_by_numbers(values, keys, reverse)
    if (key is None and all(type(x) is tuple and x and type(x[0]) is str for x in values)) and (
        len({x[0] for x in values}) == len(values)
    ):
        keys = [x[0] for x in values]
    keys = as_constant(keys, "it sorts by")
    order = sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)
    return scopes.born([values[i] for i in order])


def _sorted_by_numbers(values: list[Any], keys: list[Any], reverse: bool) -> list[Any]:
    types = {number_type(x) for x in keys}
    dtypes = {x[0] for x in types if x}
    if len(dtypes) > 1 or dtypes.pop().kind not in "iuf":
        refuse("it sorts by numbers of several sizes or kinds")
    array = call(np.array, keys)
    numbers.check(array == array)  # Python's order depends on where a NaN is
    step = natively(sorted, [-1, 1], reverse=reverse)[1]  # Python may reject `reverse`
    turn, kinds = slice(None, None, step), {number_type(x) for x in values}
    if len(kinds) > 1 or (kind := kinds.pop()) is None:
        order = call(np.argsort, array[turn], stable=True)[turn]
        return scopes.born([of(values[turn]).item(order[i]) for i in range(len(values))])
    if keys is values:
        ordered = call(np.sort, array[turn], stable=True)[turn]
    else:
        ordered = call(np.array, values)[turn][call(np.argsort, array[turn], stable=True)][turn]
    return scopes.born([wrap(ordered[i]._node, kind[1]) for i in range(len(values))])


def _product(*iterables: Any, repeat: Any = 1) -> iterator.Cursor:
    """That of ranges can be fetched by position."""
    cursor = iterator.rearranged(itertools.product, *iterables, repeat=repeat)
    factors = iterables * as_constant(repeat, "it repeats by")
    if factors and all(type(x) is range for x in factors):
        size = math.prod(map(len, factors))

        def item(position: Any) -> tuple[Any, ...]:
            found: list[Any] = []
            for factor in reversed(factors):
                position, own = position // (len(factor) or 1), position % (len(factor) or 1)
                found.insert(0, factor.start + factor.step * own)
            return tuple(found)

        cursor.index = lambda: Indexed(size, item)
        cursor.made_by(itertools.product, *factors)
    return cursor


def _from_iterator(iter: Any, dtype: Any, count: Any = -1) -> Any:
    if as_constant(count, "it counts to") != -1:
        refuse("it gives `fromiter` a count")
    array = call(np.array, call(list, iter), dtype)
    return array if array.ndim == 1 else refuse("it gives `fromiter` sequences")


def _vectorize(pyfunc: Any, otypes: Any = None) -> Intrinsic:
    otypes = as_constant(otypes, "it vectorizes for")
    if otypes is not None and len(otypes) != 1:
        refuse("it vectorizes a function with several results")

    def vectorised(*args: Any) -> Any:
        arrays = [call(np.asarray, x) for x in args]
        if not all(type(x) is Array and x.size and ordering.is_c_ordered(x) for x in arrays):
            refuse("it calls a vectorized function on no elements, or on some not in C order")
        return call(prelude.vectorised, pyfunc, otypes and otypes[0], np, *arrays)

    return Intrinsic(vectorised)


def _partial(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not of(function).is_callable():
        raise Raised(None)
    return lifting.partial(function, *args, **kwargs)


def _polynomial(*args: Any, **kwargs: Any) -> Intrinsic:
    args, kwargs = as_constant((args, kwargs), "it makes a `poly1d` of")
    coefficients = adopted(np.poly1d(*args, **kwargs).coeffs)
    if len(coefficients) < 2:  # it would be false, unlike any function
        refuse("it makes a `poly1d` of degree zero")
    return Intrinsic(lambda x: call(np.polyval, coefficients, x))


def _ndenumerate(array: Any) -> iterator.Cursor:
    if type(array) is not Array or array._kind is not Kind.ARRAY:
        refuse(f"it calls `ndenumerate` on {of(array).description}")
    return iterator.by_position(array_items.elements(array)).made_by(np.ndenumerate, array)


@splitting
def _is_iterable(y: Any) -> bool:
    if of(y).is_traced:
        return bool(y.ndim)
    return of(y).kind in (list, tuple, *DICTS) or bool(_on_constants(np.iterable, y))


def _ndindex(*shape: Any) -> iterator.Cursor:
    return iterator.iter_(tuple(np.ndindex(*as_constant(shape, "it counts to"))))


class _NullContext(Instance):
    def enter(self) -> tuple[Any, Callable[[], Any]]:
        return self.attribute("enter_result"), lambda: None


def _null_context(enter_result: Any = None) -> Instance:
    return _NullContext(contextlib.nullcontext, {"enter_result": enter_result})


def _row(handler: Handler, keywords: str = "") -> Row:
    """`keywords` are all that Python's own function takes, or `**` for any."""
    return Row(f"*args {keywords}", lambda made: handler(*made.args, **made.kwargs), Order.OWN)


def _each(handler: Handler, *functions: Any, keywords: str = "") -> dict[Any, Row]:
    """Return rows for a handler that takes the function itself first."""
    return {x: _row(functools.partial(handler, x), keywords) for x in functions}


def _by(function: Any, keywords: str = "") -> Row:
    return _row(functools.partial(call, function), keywords)


def _binary(name: str) -> Row:
    return _row(lambda a, b: operators.binary(name, a, b))


def _unary(name: str) -> Row:
    return _row(lambda x: of(x).unary(name))


_FUNCTIONS_OF_MATH = [
    x for module in (math, cmath) for x in vars(module).values() if type(x) is type(len)
]
_TABLE: dict[Any, Row] = {
    # Numbers and operators
    **{operators.function_of(name): _binary(name) for name in operators.BINARY.values()},
    **{operators.function_of(name): _unary(name) for name in (*operators.UNARY.values(), "abs")},
    **_each(_math, *_FUNCTIONS_OF_MATH, keywords="**"),
    **_each(_convert, int, float, complex, keywords="base real imag"),
    abs: _unary("abs"),
    bool: _row(lambda value=False: as_value(operators.truth(value))),
    divmod: _row(_divmod),
    math.isclose: _by(prelude.is_close, "a b rel_tol abs_tol"),
    math.prod: _by(prelude.product, "start"),
    operator.index: _row(splitting(numbers.as_index)),
    operator.not_: _row(operators.negation),
    pow: _row(_pow, "base exp mod"),
    round: _row(_round, "number ndigits"),
    # Text
    **_each(_on_constants, str, bytes, keywords="**"),
    **_each(_on_constants, repr, ascii, format, chr, ord, bin, hex, oct),
    # Containers
    **_each(_dict, *DICTS, keywords="**"),
    **_each(_set, set, frozenset),
    bisect.bisect_left: _row(functools.partial(call, prelude.bisection, False), "a x lo hi key"),
    bisect.bisect_right: _row(functools.partial(call, prelude.bisection, True), "a x lo hi key"),
    collections.deque: _row(new_deque, "iterable maxlen"),
    copy.copy: _row(lambda x: of(x).copied(lambda item: item), "x"),
    copy.deepcopy: _row(reflection.deep_copy, "**"),
    len: _row(splitting(lambda value: of(value).length())),
    list: _row(_list),
    operator.getitem: _row(lambda owner, key: of(owner).item(key)),
    operator.itemgetter: _row(lambda key: Intrinsic(lambda x: of(x).item(key))),
    prelude.matches: _row(sequence.matches),
    range: _row(splitting(make_range)),
    slice: _row(slice),
    tuple: _row(splitting(lambda items=(): tuple(map(stored, iterator.listed(items))))),
    # Iterators, and what uses them up
    **_each(iterator.rearranged, itertools.chain, itertools.islice, itertools.pairwise),
    **_each(iterator.rearranged, itertools.zip_longest, keywords="**"),
    **_each(iterator.rearranged, itertools.combinations, itertools.permutations, keywords="r"),
    **_each(iterator.rearranged, itertools.count, keywords="start step"),
    all: _by(prelude.all_true),
    any: _by(prelude.any_true),
    enumerate: _row(iterator.enumerate_, "iterable start"),
    filter: _by(prelude.filtered),
    functools.reduce: _by(prelude.reduced),
    itertools.accumulate: _by(prelude.accumulated, "func initial"),
    itertools.product: _row(_product, "repeat"),
    iter: _row(iterator.iter_),
    map: _by(prelude.mapped),
    max: _row(functools.partial(_extreme, True), "key default"),
    min: _row(functools.partial(_extreme, False), "key default"),
    next: _row(iterator.next_),
    reversed: _row(lambda items: of(items).backwards()),
    sorted: _row(_sorted, "key reverse"),
    sum: _row(_sum, "start"),
    zip: _row(iterator.zip_, "strict"),
    # Classes, attributes and functions
    callable: _row(splitting(lambda value: of(value).is_callable())),
    contextlib.nullcontext: _row(_null_context, "enter_result"),
    dataclasses.replace: _row(reflection.replaced, "**"),
    functools.partial: _row(_partial, "**"),
    functools.wraps: _row(reflection.wraps, "**"),
    getattr: _row(reflection.attribute),
    hasattr: _row(reflection.has_attribute),
    isinstance: _row(reflection.is_instance),
    issubclass: _row(reflection.is_subclass),
    operator.attrgetter: _row(reflection.attribute_getter),
    setattr: _row(reflection.set_attribute),
    super: _row(Super),
    type: _row(reflection.type_of),
    typing.cast: _row(lambda typ, val: val, "typ val"),
    # NumPy's, which take or give Python's objects
    np.errstate: _row(ErrState, "**"),
    np.fromiter: _row(_from_iterator, "**"),
    np.vectorize: _row(_vectorize, "**"),
    np.isscalar: _row(
        splitting(lambda element: issubclass(of(element).kind, np.ScalarType)), "element"
    ),
    np.iterable: _row(_is_iterable, "y"),
    np.ndenumerate: _row(_ndenumerate, "**"),
    np.ndindex: _row(_ndindex),
    np.poly1d: _row(_polynomial, "**"),
}
ROWS = {id(function): row for function, row in _TABLE.items()}
"""By identity, since a callable's own `__hash__` may be the user's code."""
