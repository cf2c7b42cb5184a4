"""The arguments of a library's function: real containers, of values that have one type each."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lazyarr.api.arrays import dispatch
from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import refuse
from lazyarr.capture.library.adoption import is_dataclass_instance
from lazyarr.capture.values import lengths
from lazyarr.capture.values.choice import Choice, MixedNumber, split
from lazyarr.capture.values.protocol import Arguments, Keywords, Opening, Symbolic, opened
from lazyarr.ir.trace import NeedsValue


def leaves_of(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves_of(item)
    elif is_dataclass_instance(value):
        for field in dataclasses.fields(value):
            yield from leaves_of(getattr(value, field.name, None))
    else:
        yield value


def for_each_type(
    action: Callable[[Any, Any], Any], args: Arguments, kwargs: Keywords, *, is_tree: bool = False
) -> Any:
    """Call `action` on opened arguments, with a branch for each type that they may have."""

    def in_list(number: MixedNumber) -> Any:  # in an array, a number's type is its dtype
        return number.as_scalar() if number.has_one_dtype else number

    given, keywords = lengths.bare(opened((tuple(args), kwargs), Opening(is_tree)))
    given = tuple(
        dispatch.map_nested(in_list, MixedNumber, x) if type(x) is list else x for x in given
    )
    choices = [*{id(x): x for x in leaves_of((given, keywords)) if isinstance(x, Choice)}.values()]
    if not choices:
        return action(given, keywords)
    if len(choices) > 4:
        refuse("the types of too many arguments depend on values")

    def decided(*options: Any) -> Any:
        table = {id(choice): option for choice, option in zip(choices, options)}
        again = dispatch.map_nested(lambda x: table.get(id(x), x), Symbolic, (given, keywords))
        return for_each_type(action, *again, is_tree=is_tree)

    return split(decided, *choices)


def fix_numbers(leaves: Iterable[Any]) -> bool:
    """Return whether there are traced numbers, and the values of all can be had."""
    traced = [x for x in leaves if type(x) is Array and not x.ndim]
    try:
        return bool([x.item() for x in traced])
    except NeedsValue:
        return False
