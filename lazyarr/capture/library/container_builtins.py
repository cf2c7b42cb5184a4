"""Built-ins that make containers, or go through them."""

from __future__ import annotations

import itertools
import math
import sys
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, wrap
from lazyarr.api.methods import Flat
from lazyarr.capture.context import Feature, Raised, current, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.flow.branches import branch
from lazyarr.capture.library import prelude
from lazyarr.capture.values import (
    iterator,
    mapping,
    numbers,
    operators,
    runs,
)
from lazyarr.capture.values.choice import splitting
from lazyarr.capture.values.constness import (
    natively,
    number_type,
)
from lazyarr.capture.values.lists import AnyList
from lazyarr.capture.values.protocol import (
    Indexed,
    as_constant,
    as_key,
    call,
    of,
    stored,
)

_MAX_COMPREHENDED = 256


def _in_any_order(items: Any) -> Any:
    """Return the items of a set for a use to which their order makes no difference."""
    is_sortable = type(items) in (set, frozenset) and {*map(type, items)} in ({int}, {str})
    return tuple(sorted(items)) if is_sortable else items


def extreme(is_max: bool, /, *args: Any, **options: Any) -> Any:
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


def total(items: Any, /, start: Any = 0) -> Any:
    if isinstance(start, str | bytes):
        raise Raised(None)
    is_compensated = sys.version_info >= (3, 12) and not of(items).is_traced
    return call(prelude.compensated_total if is_compensated else prelude.total, items, start)


@splitting
def new_list(items: Any = ()) -> Any:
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


def new_set(kind: type, items: Any = (), /) -> Any:
    is_set = type(items) in (set, frozenset)
    return scopes.born(kind(items if is_set else map(as_key, iterator.listed(items))))


def new_dict(kind: type, items: Any = (), /, **more: Any) -> Any:
    return scopes.born(kind(mapping.pairs_of(items), **more))


def in_order(items: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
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


def product(*iterables: Any, repeat: Any = 1) -> iterator.Cursor:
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
