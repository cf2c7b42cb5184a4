"""NumPy's functions that take or give Python's own objects, such as iterators."""

from __future__ import annotations

from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.capture.context import refuse
from lazyarr.capture.library import number_builtins, prelude
from lazyarr.capture.library.adoption import adopted
from lazyarr.capture.memory import ordering
from lazyarr.capture.values import (
    array_items,
    iterator,
    numbers,
)
from lazyarr.capture.values.callables import Intrinsic
from lazyarr.capture.values.choice import splitting
from lazyarr.capture.values.constness import (
    DICTS,
)
from lazyarr.capture.values.protocol import (
    as_constant,
    call,
    of,
)


def from_iterator(iter: Any, dtype: Any, count: Any = -1) -> Any:
    if as_constant(count, "it counts to") != -1:
        refuse("it gives `fromiter` a count")
    array = call(np.array, call(list, iter), dtype)
    return array if array.ndim == 1 else refuse("it gives `fromiter` sequences")


def vectorize(pyfunc: Any, otypes: Any = None) -> Intrinsic:
    otypes = as_constant(otypes, "it vectorizes for")
    if otypes is not None and len(otypes) != 1:
        refuse("it vectorizes a function with several results")

    def vectorised(*args: Any) -> Any:
        arrays = [call(np.asarray, x) for x in args]
        if not all(type(x) is Array and x.size and ordering.is_c_ordered(x) for x in arrays):
            refuse("it calls a vectorized function on no elements, or on some not in C order")
        result = call(prelude.vectorised, pyfunc, otypes and otypes[0], np, *arrays)
        if result.dtype.kind in "fc":  # NumPy would warn of what Python's floats do silently
            numbers.check(np.isfinite(result).all())
        return result

    return Intrinsic(vectorised)


def polynomial(*args: Any, **kwargs: Any) -> Intrinsic:
    args, kwargs = as_constant((args, kwargs), "it makes a `poly1d` of")
    coefficients = adopted(np.poly1d(*args, **kwargs).coeffs)
    if len(coefficients) < 2:  # it would be false, unlike any function
        refuse("it makes a `poly1d` of degree zero")
    return Intrinsic(lambda x: call(np.polyval, coefficients, x))


def ndenumerate(array: Any) -> iterator.Cursor:
    if type(array) is not Array or array._kind is not Kind.ARRAY:
        refuse(f"it calls `ndenumerate` on {of(array).description}")
    return iterator.by_position(array_items.elements(array)).made_by(np.ndenumerate, array)


@splitting
def is_iterable(y: Any) -> bool:
    if of(y).is_traced:
        return bool(y.ndim)
    return of(y).kind in (list, tuple, *DICTS) or bool(number_builtins.on_constants(np.iterable, y))


def ndindex(*shape: Any) -> iterator.Cursor:
    return iterator.iter_(tuple(np.ndindex(*as_constant(shape, "it counts to"))))
