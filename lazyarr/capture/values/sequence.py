"""Items and methods of arrays, tuples, lists, dicts and sets."""

from __future__ import annotations

import ast
import enum
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import (
    attributes,
    calls,
    context,
    iteration,
    library,
    memory,
    numbers,
    operators,
    outside,
    scopes,
)
from lazyarr.capture.branches import alternatives, branch, is_choice, split
from lazyarr.capture.context import current, refuse
from lazyarr.capture.deferred import lists, ragged
from lazyarr.capture.values import (
    DICTS,
    TEXT_METHODS,
    Cursor,
    Instance,
    MixedNumber,
    OneOf,
    Outside,
    Raised,
    Range,
    Symbolic,
    is_constant,
    is_python_number,
    is_users_class,
    like_tuple,
    number_type,
    own_methods,
    package_of,
    type_of,
)
from lazyarr.ir.node import now
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.elementwise import EQUAL

_MAX_CHOICES = 16
_ITEM_TYPE = "the type of an item"
_READS = {"copy", "keys", "values", "items", "get", "union", "intersection", "difference"}
_READS |= {"issubset", "issuperset", "isdisjoint", "index", "count", "_asdict", "_replace"}
_TAKES = {"pop", "popitem", "remove", "setdefault", "insert", "clear", "__delitem__"}


def describe(value: Any) -> str:
    """Return a phrase for a value, for messages."""
    if isinstance(value, Outside):
        return f"`{value.source.label}`, of type {type(value.value).__name__}"
    if isinstance(value, Cursor):
        return "an iterator"
    if isinstance(value, Array | ragged.Ragged):
        return "a value that is known only at run time"
    kind = value.kind if isinstance(value, Instance) else type(value)
    return f"an object of type {kind.__name__}"


def as_constant(value: Any, action: str) -> Any:
    """Return the real value of what must be known now. `action` begins the reason for a break."""
    value = outside.contents_of(value)
    if is_constant(value):
        return value
    if isinstance(value, tuple) and own_methods(type(value)) <= TEXT_METHODS:
        return like_tuple(value, (as_constant(item, action) for item in value))
    if type(value) in (list, set):
        return type(value)(as_constant(item, action) for item in value)
    if type(value) in DICTS:
        return type(value)((key, as_constant(item, action)) for key, item in value.items())
    if isinstance(value, slice):
        return slice(*as_constant((value.start, value.stop, value.step), action))
    if isinstance(value, Array) and not value.ndim and _may_look_at(value):
        number = value.item()
        return number if value._kind is Kind.WEAK else value.dtype.type(number)
    refuse(f"{action} {describe(value)}")


def _may_look_at(number: Array) -> bool:
    """Floats often change, so a trace is made for the value of one only as a last resort."""
    current().features.add("guess")
    return number.dtype.kind in "biu" or number._trace is None or current().is_static


def as_printable(value: Any, action: str) -> Any:
    """Return constants of which text may be made."""
    value = as_constant(value, action)
    if not outside.is_printable(value):
        refuse(f"{action} an object that makes its own text")
    return value


def as_key(value: Any) -> Any:
    key = as_constant(value, "it makes a key of")
    calls.natively(hash, key)
    return key


def refuse_runs(*values: Any) -> None:
    if any(type(x) is list and any(isinstance(item, lists.Run) for item in x) for x in values):
        refuse("it uses all of a list whose length depends on values")


def as_run(items: Sequence[Any]) -> Any:
    """Return a list that ends in a run as one run."""
    *prefix, last = items
    if not prefix:
        return last
    refuse_runs(prefix)
    run = lists.empty_run(last.example)
    for item in prefix:
        run = run.appended(snapshot(item))
    return calls.in_prelude("extended", scopes.born([run]), [last])[-1]


def _bounds(part: slice) -> tuple[Any, Any, Any]:
    return part.start, part.stop, part.step


def _index(key: Any) -> Any:
    """Return an index for an array, in which the type of an integer does not matter."""
    if type(key) is tuple:
        return tuple(map(_index, key))
    if type(key) is slice:
        return slice(*(x if x is None else numbers.as_index(_index(x)) for x in _bounds(key)))
    if isinstance(key, MixedNumber) and all(dtype.kind in "iu" for dtype, _ in key.types):
        return wrap(key.node, Kind.SCALAR)
    if isinstance(key, np.integer):
        return int(key)
    if isinstance(key, Range):
        key = range(
            *(as_constant(x, "it indexes by a range to") for x in (key.start, key.stop, key.step))
        )
    key = library.opened(key)
    if isinstance(key, Symbolic) and not is_choice(key):
        refuse(f"it indexes an array by {describe(key)}")
    return key


def _has_choice(key: Any) -> bool:
    return any(map(is_choice, key)) if type(key) is tuple else is_choice(key)


def _for_each_index(action: Callable[[Any], Any], key: Any) -> Any:
    return split(lambda *parts: action(parts), *key) if type(key) is tuple else split(action, key)


def _is_ragged_access(array: Any, key: Any, *value: Any) -> bool:
    # Without jit, a transform keeps its own rules for masks.
    parts = key if type(key) is tuple else (key,)
    has_mask = any(isinstance(part, Array) and part.dtype.kind == "b" for part in parts)
    if has_mask and current().token is None:
        return False
    return bool(ragged.indexes(array, key, *value))


def get_item(owner: Any, key: Any) -> Any:
    if is_choice(owner):
        return split(lambda option: get_item(option, key), owner)
    if operators.is_traced(owner):
        key, since = _index(key), now()
        if _has_choice(key):
            return _for_each_index(lambda chosen: get_item(owner, chosen), key)
        if is_python_number(owner):
            raise Raised(None)
        value = ragged.get_item(owner, key) if _is_ragged_access(owner, key) else owner[key]
        scopes.watch(value, since)
        if type(value) is type(owner) is Array and value._cell is owner._cell:
            scopes.innermost().note_picks(value._view, owner._view)
        is_copy = isinstance(value, Array) and value._cell is not getattr(owner, "_cell", None)
        if is_copy and value._kind is Kind.ARRAY and type(value) is Array and value.ndim > 1:
            return memory.selected(value, owner, key) if type(owner) is Array else value
        return value
    if is_choice(key):
        return split(lambda option: get_item(owner, option), key)
    if outside.is_container(owner):
        if owner.contents is None and (found := _unopened_item(owner, key)):
            return found[0]
        owner = outside.contents_of(owner)
    if isinstance(owner, Instance | Outside):
        return attributes.call_special(owner, "__getitem__", key)
    if isinstance(owner, type) and is_users_class(owner) and not isinstance(owner, enum.EnumType):
        return calls.call(attributes.get_attribute(owner, "__class_getitem__"), [key], {})
    if isinstance(owner, dict):
        return calls.natively(operator.getitem, owner, as_key(key))
    if isinstance(owner, list | tuple):
        return _sequence_item(owner, key)
    if package_of(owner) in ("numpy", "lazyarr") and not is_constant(owner):
        return library.indexed_helper(owner, key if owner is np.s_ else library.opened(key))
    if isinstance(owner, Symbolic):
        refuse(f"it indexes {describe(owner)}")
    if library.is_array_code(type(owner)):
        return library.adopted(owner[_index(key)])
    return library.adopted(
        calls.natively(operator.getitem, owner, as_constant(key, "it indexes by"))
    )


def _unopened_item(owner: Outside, key: Any) -> tuple[Any, ...]:
    """Read one item of an outside container, so that the others may change or grow."""
    if not isinstance(owner.value, list):
        if not outside.original_has(owner, key := as_key(key)):
            raise Raised(KeyError(key))
        return (outside.original_item(owner, key),)
    if type(key) is not int or any(isinstance(item, lists.Run) for item in owner.appended):
        return ()
    if -len(owner.appended) <= key < 0:
        return (owner.appended[key],)
    position = key + len(owner.appended) if key < 0 else key
    is_there = -len(owner.value) <= position < len(owner.value)
    return (outside.original_item(owner, position),) if is_there else ()


def _sequence_item(items: Any, key: Any) -> Any:
    if type(items) is list and items and isinstance(items[-1], lists.Run):
        if type(key) is int and 0 <= key < len(items) - 1:
            return items[key]
        if isinstance(key, slice):
            refuse_runs(items)
        if 0 < len(items) - 1 <= _MAX_CHOICES:  # joining the two would copy the run at each read
            return calls.in_prelude("item_of_both", items[:-1], items[-1:], numbers.as_index(key))
        return as_run(items).item(numbers.as_index(key))
    refuse_runs(items)
    if isinstance(key, Array) and key._trace is not None and not key.ndim and items:
        kinds = {number_type(item) for item in items}
        if len(kinds) == 1 and (kind := kinds.pop()) is not None:
            since = now()
            value = wrap(
                GATHER(operands.as_node(list(items), kind[0]), numbers.as_index(key)._node), kind[1]
            )
            scopes.watch(value, since)
            return value
        if len(items) <= _MAX_CHOICES and all(map(_may_be_chosen, items)):
            return _chosen_item(items, numbers.as_index(key), 0)
    value = calls.natively(
        operator.getitem, items, as_constant(key, "it indexes a list or tuple by")
    )
    return scopes.born(value) if isinstance(key, slice) and type(value) is list else value


def _may_be_chosen(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_may_be_chosen, value))
    return bool(number_type(value)) or isinstance(value, Array | Outside | Instance)


def _chosen_item(items: Sequence[Any], key: Array, position: int) -> Any:
    if position == len(items):
        raise Raised(None)
    is_it = operators.truth((key == position) | (key == position - len(items)))
    return branch(is_it, lambda: items[position], lambda: _chosen_item(items, key, position + 1))


def set_item(owner: Any, key: Any, value: Any) -> None:
    if is_choice(owner):
        split(lambda option: set_item(option, key, value), owner)
    elif operators.is_traced(owner):
        if isinstance(value, MixedNumber) and np.can_cast(value.node.dtype, owner.dtype):
            value = wrap(value.node, Kind.SCALAR)
        split(lambda option: _write(owner, _index(key), library.opened(option)), value)
    elif isinstance(owner, Instance | Outside) and not outside.is_container(owner):
        attributes.call_special(owner, "__setitem__", key, value)
    elif package_of(owner) == "lazyarr" and not isinstance(owner, Symbolic):
        owner[_index(key)] = library.opened(value)
    elif is_choice(key):
        split(lambda option: set_item(owner, option, value), key)
    else:
        call_method(owner, "__setitem__", [key, value])


def _write(array: Any, key: Any, value: Any) -> None:
    if getattr(array, "_kind", Kind.ARRAY) is not Kind.ARRAY:
        raise Raised(None)
    if _has_choice(key):
        _for_each_index(lambda chosen: _write(array, _index(chosen), value), key)
        return
    if isinstance(value, Symbolic):
        refuse(f"it stores {describe(value)} in an array")
    numbers.check_store(array, key, value)
    since = now()
    if _is_ragged_access(array, key, value):
        ragged.set_item(array, key, value)
    else:
        array[key] = value
    scopes.watch(array, since)


def length(value: Any) -> Any:
    if isinstance(value, ragged.Ragged):
        return ragged.length(value)
    if isinstance(value, Range):
        return calls.call(
            max, [numbers.range_items(value.start, value.stop, value.step).length, 0], {}
        )
    if outside.is_container(value):
        if value.contents is None:
            return operators.binary(ast.Add, outside.original_length(value), length(value.appended))
        value = outside.contents_of(value)
    if type(value) is list:
        runs = [item for item in value if isinstance(item, lists.Run)]
        return sum((run.length for run in runs), len(value) - len(runs))
    if isinstance(value, Instance | Outside):
        return attributes.call_special(value, "__len__")
    if isinstance(value, Symbolic):
        raise Raised(None)
    return calls.natively(len, value)


def contains(item: Any, owner: Any) -> Any:
    if outside.is_container(owner) and not isinstance(owner.value, list) and owner.contents is None:
        return outside.original_has(owner, as_key(item))
    if isinstance(owner, Outside) and type(owner.value) is set:
        return outside.original_has(owner, as_key(item))
    owner = outside.contents_of(owner)
    if attributes.is_object(owner, "__contains__"):
        if (method := attributes.special_method(owner, "__contains__")) is not None:
            return calls.call(method, [item], {})
        return calls.in_prelude("contains", item, owner)
    if operators.is_traced(owner):
        return operators.binary(ast.Eq, owner, item).any()
    if is_constant(item) and (isinstance(owner, dict | set) or is_constant(owner)):
        return calls.natively(operator.contains, owner, item)
    if isinstance(owner, dict | str) or (
        isinstance(owner, set | frozenset) and not number_type(item)
    ):
        return calls.natively(operator.contains, owner, as_key(item))
    return calls.in_prelude("contains", item, owner)


def matches(item: Any, wanted: Any) -> Any:
    """Compare as containers do, to which an object equals itself even if it is a NaN."""
    return split(_matches, item, wanted)


def _matches(item: Any, wanted: Any) -> Any:
    if item is wanted:
        return True
    kinds = number_type(item), number_type(wanted)
    if not (kinds[0] and kinds[1]):
        if isinstance(item, Array | Outside) and operators.compare(ast.Is, item, wanted) is True:
            return True
    elif kinds[0] == kinds[1] and kinds[0][0].kind in "fc":
        are_numbers = [operators.compare(ast.Eq, x, x) for x in (item, wanted)]
        if not any(x is True or x is np.True_ for x in are_numbers) and any(
            map(operators.is_traced, are_numbers)
        ):
            numbers.check(are_numbers[0] | are_numbers[1])  # Python knows if two NaNs are one
    return operators.compare(ast.Eq, item, wanted)


def append(owner: Any, item: Any) -> None:
    if isinstance(owner, Outside):
        current().features.add("effect")
        owner = owner.appended
    if isinstance(item, MixedNumber) and current().loop_depth:
        item = _as_widest(item)
    follows_run = bool(owner) and isinstance(owner[-1], lists.Run)
    _note_repeats(item, is_copied=follows_run or len(current().scopes) > 1)
    if follows_run and not isinstance(item, lists.Run):
        split(lambda option: _append_to_run(owner, option), item)
    else:
        scopes.touch(owner).append(ragged.stored(item))


def _note_repeats(item: Any, is_copied: bool) -> None:
    """Note whether a run is about to copy an array that some list may hold already."""
    capture = current()
    if type(item) is tuple or isinstance(item, OneOf):
        for part in item.options if isinstance(item, OneOf) else item:
            _note_repeats(part, is_copied)
    elif type(item) is Array and item._kind is Kind.ARRAY:
        copied = (item._cell, *scopes.partners(item._cell, with_ended=True)) if is_copied else ()
        for cell in copied:
            is_older = cell.trace is None or cell.trace.start < capture.step_start
            if is_older or cell in capture.maybe_listed or item._cell in capture.read_only:
                capture.may_repeat_items = True
        capture.maybe_listed.add(item._cell)


def _as_widest(number: MixedNumber) -> Any:
    """A run's items have one type. Guess that a total which began as `0` has been added to."""
    if current().token is None or context.misses(_ITEM_TYPE):
        return number
    tag, widest = max(
        alternatives(number),
        key=lambda option: (option[1].dtype == number.node.dtype, option[1]._kind is Kind.SCALAR),
    )
    context.guess(EQUAL(number.tag, tag), _ITEM_TYPE)
    return widest


def _append_to_run(items: list[Any], item: Any) -> None:
    capture, run = current(), items[-1]
    is_whole = type(item) is Array and item._kind is Kind.ARRAY and not item._view
    is_new = (
        is_whole and scopes.innermost().made(item._cell) and item._cell not in capture.read_only
    )
    scopes.touch(items)[-1] = run.appended(snapshot(item))
    if is_new:
        capture.growing.setdefault(id(items), items)
        capture.listings[item._cell] = id(items), run.length._node


def snapshot(item: Any) -> Any:
    """Return an item for a run, which holds its values and not the array itself."""
    capture = current()
    for part in item if type(item) is tuple else (item,):
        if type(part) is Array and part._kind is Kind.ARRAY:
            if part._cell in capture.arrays or part._cell in capture.identities:
                refuse("how often it appends an array from outside depends on values")
            for cell in (part._cell, *scopes.partners(part._cell)):
                capture.read_only[cell] = "it writes to an array that a loop has put in a list"
                capture.listings.pop(cell, None)
    return item


def call_method(owner: Any, name: str, args: Sequence[Any], kwargs: Any = None) -> Any:
    """Call a method of a tuple, list, dict or set."""
    kwargs = kwargs or {}
    kind = type_of(owner)
    if kwargs and name not in ("sort", "update", "_replace", "move_to_end", "popitem"):
        raise Raised(None)
    if isinstance(owner, Outside) and name in _TAKES:
        # A run's changes are made after it, so two threads would take the same item.
        refuse(f"it calls `{name}` on `{owner.source.label}`, which other threads may share")
    if kind is list and name in ("append", "extend"):
        (argument,) = args
        for item in iteration.taken(argument) if name == "extend" else [argument]:
            append(owner, item)
        return None
    if kind in DICTS and name == "get" and len(args) <= 2:
        return get_item(owner, args[0]) if contains(args[0], owner) else (*args, None)[1]
    if kind in DICTS and name == "update" and len(args) <= 1:
        for key, value in itertools.chain(*map(pairs_of, args), kwargs.items()):
            set_item(owner, key, value)
        return None
    if kind is list and name == "sort" and not args:
        return set_item(owner, slice(None), calls.call(sorted, [owner], kwargs))
    items = outside.contents_of(owner, for_writing=name not in _READS)
    if isinstance(items, Symbolic) or not isinstance(items, tuple | list | dict | set):
        refuse(f"it changes {describe(owner)}")
    if isinstance(items, list) and items and isinstance(items[-1], lists.Run):
        return _change_run(items, name, args)
    refuse_runs(items)
    arguments = _method_arguments(items, name, args)
    if name not in _READS:
        scopes.touch(items)
    result = calls.natively(getattr(items, name), *arguments, **kwargs)
    return (
        scopes.born(result) if name in _READS and isinstance(result, list | dict | set) else result
    )


def pairs_of(source: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the keys and values that a dict takes from `source`."""
    source = outside.contents_of(source)
    if isinstance(source, Instance | Outside) and hasattr(type_of(source), "keys"):
        refuse(f"it makes a dict of {describe(source)}")
    for pair in [*source.items()] if type(source) in DICTS else iteration.taken(source):
        key, value = iteration.listed(pair)
        yield as_key(key), value


def _method_arguments(items: Any, name: str, args: Sequence[Any]) -> Sequence[Any]:
    if name in ("index", "count", "remove") and not isinstance(items, set):
        as_constant(items, "it searches")
    if isinstance(items, set) or name in ("index", "count", "remove"):
        return [as_constant(x, "it compares") for x in args]
    if not args:
        return args
    first, *rest = args
    first = as_constant(first, "it indexes a list or dict by")
    if isinstance(first, slice):
        return [first, *map(iteration.listed, rest)]
    return [first, *map(ragged.stored, rest)]


def _change_run(items: list[Any], name: str, args: Sequence[Any]) -> Any:
    run, result = as_run(items), None
    current().growing[id(items)] = None
    if name == "pop" and not args:
        run, result = run.popped()
    elif name == "__setitem__" and not isinstance(args[0], slice):
        _note_repeats(args[1], is_copied=True)
        run = run.replaced(numbers.as_index(args[0]), snapshot(args[1]))
    else:
        refuse(f"it calls `{name}` on a list whose length depends on values")
    scopes.touch(items)[:] = [run]
    return result
