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
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.capture.context import Raised
from lazyarr.capture.flow.branches import as_value
from lazyarr.capture.library import (
    container_builtins,
    number_builtins,
    numpy_objects,
    prelude,
    reflection,
)
from lazyarr.capture.library.float_modes import ErrState
from lazyarr.capture.library.row_format import Order, Row
from lazyarr.capture.outside import lifting
from lazyarr.capture.values import (
    iterator,
    numbers,
    operators,
    sequence,
)
from lazyarr.capture.values.callables import Intrinsic
from lazyarr.capture.values.choice import splitting
from lazyarr.capture.values.constness import (
    DICTS,
)
from lazyarr.capture.values.deques import new_deque
from lazyarr.capture.values.instance import Instance
from lazyarr.capture.values.objects import Super
from lazyarr.capture.values.protocol import (
    call,
    of,
    stored,
)
from lazyarr.capture.values.range_values import make_range

Handler = Callable[..., Any]


def _partial(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not of(function).is_callable():
        raise Raised(None)
    return lifting.partial(function, *args, **kwargs)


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
    **_each(number_builtins.of_math, *_FUNCTIONS_OF_MATH, keywords="**"),
    **_each(number_builtins.convert, int, float, complex, keywords="base real imag"),
    abs: _unary("abs"),
    bool: _row(lambda value=False: as_value(operators.truth(value))),
    divmod: _row(number_builtins.quotient_and_rest),
    math.isclose: _by(prelude.is_close, "a b rel_tol abs_tol"),
    math.prod: _by(prelude.product, "start"),
    operator.index: _row(splitting(numbers.as_index)),
    operator.not_: _row(operators.negation),
    pow: _row(number_builtins.power, "base exp mod"),
    round: _row(number_builtins.rounded, "number ndigits"),
    # Text
    **_each(number_builtins.on_constants, str, bytes, keywords="**"),
    **_each(number_builtins.on_constants, repr, ascii, format, chr, ord, bin, hex, oct),
    # Containers
    **_each(container_builtins.new_dict, *DICTS, keywords="**"),
    **_each(container_builtins.new_set, set, frozenset),
    bisect.bisect_left: _row(functools.partial(call, prelude.bisection, False), "a x lo hi key"),
    bisect.bisect_right: _row(functools.partial(call, prelude.bisection, True), "a x lo hi key"),
    collections.deque: _row(new_deque, "iterable maxlen"),
    copy.copy: _row(lambda x: of(x).copied(lambda item: item), "x"),
    copy.deepcopy: _row(reflection.deep_copy, "**"),
    len: _row(splitting(lambda value: of(value).length())),
    list: _row(container_builtins.new_list),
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
    itertools.product: _row(container_builtins.product, "repeat"),
    iter: _row(iterator.iter_),
    map: _by(prelude.mapped),
    max: _row(functools.partial(container_builtins.extreme, True), "key default"),
    min: _row(functools.partial(container_builtins.extreme, False), "key default"),
    next: _row(iterator.next_),
    reversed: _row(lambda items: of(items).backwards()),
    sorted: _row(container_builtins.in_order, "key reverse"),
    sum: _row(container_builtins.total, "start"),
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
    np.fromiter: _row(numpy_objects.from_iterator, "**"),
    np.vectorize: _row(numpy_objects.vectorize, "**"),
    np.isscalar: _row(
        splitting(lambda element: issubclass(of(element).kind, np.ScalarType)), "element"
    ),
    np.iterable: _row(numpy_objects.is_iterable, "y"),
    np.ndenumerate: _row(numpy_objects.ndenumerate, "**"),
    np.ndindex: _row(numpy_objects.ndindex),
    np.poly1d: _row(numpy_objects.polynomial, "**"),
}
ROWS = {id(function): row for function, row in _TABLE.items()}
"""By identity, since a callable's own `__hash__` may be the user's code."""
