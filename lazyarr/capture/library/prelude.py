"""Built-ins, written in Python for capture to evaluate, so that their loops compile like any."""

from collections.abc import Iterator
from typing import Any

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
    best = best_key = _NOTHING
    for item in items:
        item_key = item if key is None else key(item)
        if best is _NOTHING or (item_key > best_key if is_max else item_key < best_key):
            best, best_key = item, item_key
    if best is _NOTHING:
        if default is _NOTHING:
            raise ValueError(f"{items} is empty")
        return default
    return best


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
