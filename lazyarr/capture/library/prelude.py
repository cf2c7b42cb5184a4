"""Built-ins, written in Python for capture to evaluate, so that their loops compile like any."""

from collections.abc import Iterator
from typing import Any

import numpy

from lazyarr.api.numpy.editing import masks_of_pieces

_NOTHING = object()


def total(items: Any, /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def compensated_total(items: Any, /, start: Any = 0) -> Any:
    """From Python 3.12, `sum` keeps what rounding drops from a run of Python's own floats."""
    lost = None
    for item in items:
        if type(start) is float and (type(item) is float or type(item) is int):
            rounded = start + item
            if abs(start) >= abs(item):
                lost = (0.0 if lost is None else lost) + ((start - rounded) + item)
            else:
                lost = (0.0 if lost is None else lost) + ((item - rounded) + start)
            start = rounded
        else:
            if lost is not None and lost and lost - lost == 0:
                start = start + lost
            start, lost = start + item, None
    return start + lost if lost is not None and lost and lost - lost == 0 else start


def product(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def extreme(is_max: bool, items: Any, key: Any = None, default: Any = _NOTHING) -> Any:
    best = None
    for item in items:
        item_key = item if key is None else key(item)
        if best is None or (item_key > best[1] if is_max else item_key < best[1]):
            best = item, item_key
    if best is None:
        if default is _NOTHING:
            raise ValueError(f"{items} is empty")
        return default
    return best[0]


def any_true(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_true(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def matches(item: Any, wanted: Any) -> Any:
    return item is wanted or item == wanted


def all_match(first: Any, second: Any) -> bool:
    for item, other in zip(first, second):
        if not matches(item, other):
            return False
    return len(first) == len(second)


def contains(wanted: Any, items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if matches(item, wanted):
            return True
    return False


def mapped(function: Any, first: Any, /, *others: Any) -> Iterator[Any]:
    return (function(*items) for items in zip(first, *others))


def filtered(function: Any, items: Any) -> Iterator[Any]:
    return (item for item in items if (item if function is None else function(item)))


def reduced(function: Any, items: Any, initial: Any = _NOTHING) -> Any:
    if initial is _NOTHING:
        items = iter(items)
        initial = next(items, _NOTHING)
        if initial is _NOTHING:
            raise TypeError(f"{items} is empty")
    for item in items:
        initial = function(initial, item)
    return initial


def extended(result: list[Any], items: Any) -> list[Any]:
    for item in items:
        result.append(item)
    return result


def extreme_of_sequence(is_max: bool, items: Any) -> Any:
    if not len(items):
        raise ValueError(f"{items} is empty")
    best = items[0]
    for i in range(1, len(items)):
        if items[i] > best if is_max else items[i] < best:
            best = items[i]
    return best


def kept(items: Any, passes: Any, element: Any) -> list[Any]:
    result = []
    for item in items:
        if passes(item):
            result.append(element(item))
    return result


def item_of_both(first: list[Any], second: list[Any], index: int) -> Any:
    position = index + len(first) + len(second) if index < 0 else index
    if position >= len(first):
        return second[position - len(first)]
    if position < 0:
        raise IndexError("list index out of range")
    return first[position]


def push(items: list[Any], most: int | None, is_front: bool, more: Any, /) -> None:
    """Extend the items of a `deque` at one end."""
    for item in more:
        if is_front:
            items.insert(0, item)
        else:
            items.append(item)
        if most is not None and len(items) > most:
            items.pop(-1 if is_front else 0)


def is_before(first: Any, second: Any, is_strict: bool) -> Any:
    """Compare two tuples or lists."""
    for item, other in zip(first, second):
        if not matches(item, other):
            return item < other if is_strict else item <= other
    return len(first) < len(second) if is_strict else len(first) <= len(second)


def bisection(
    is_right: bool, a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None
) -> Any:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    lo, hi = int(lo), len(a) if hi is None or hi == -1 else int(hi)
    while lo < hi:
        middle = (lo + hi) // 2
        item = a[middle] if key is None else key(a[middle])
        if not x < item if is_right else item < x:
            lo = middle + 1
        else:
            hi = middle
    return lo


def is_close(a: Any, b: Any, *, rel_tol: Any = 1e-09, abs_tol: Any = 0.0) -> Any:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b, relative = float(+a), float(+b), float(+rel_tol)  # `+` rejects text
    if a == b or a - a != 0 or b - b != 0:
        return a == b
    gap = abs(a - b)
    return gap <= abs(relative * a) or gap <= abs(relative * b) or gap <= float(abs_tol)


def accumulated(items: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    return running_totals(iter(items), func, initial)


def running_totals(items: Any, func: Any, initial: Any) -> Iterator[Any]:
    total = _NOTHING if initial is None else initial
    if total is not _NOTHING:
        yield total
    for item in items:
        total = item if total is _NOTHING else total + item if func is None else func(total, item)
        yield total


def vectorised(function: Any, dtype: Any, numpy: Any, *args: Any) -> Any:
    """Do what `np.vectorize` does, which learns the dtype from a call of its own."""
    if dtype is None:
        dtype = numpy.asarray(function(*[x.ravel()[0] for x in args])).dtype
    arrays = [x.flatten() for x in numpy.broadcast_arrays(*args)]
    result = numpy.empty(len(arrays[0]), dtype)
    for i in range(len(result)):
        result[i] = function(*[x[i].item() for x in arrays])
    return result.reshape(numpy.broadcast_shapes(*[x.shape for x in args])).copy()


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    x = numpy.asarray(x)
    chosen, flat = numpy.zeros(x.size, x.dtype), x.ravel()
    for own, piece in zip(masks_of_pieces(x, condlist, len(funclist)), funclist):
        mask = numpy.broadcast_to(own.T, x.T.shape).T.ravel()
        if not callable(piece):
            chosen[mask] = piece
        elif mask.any():
            chosen[mask] = piece(flat[mask], *args, **kwargs)
    return chosen.reshape(x.shape)
