"""The walk over built-in containers, for code that cannot wait for optree to be imported."""

from collections.abc import Callable
from typing import Any


def map_nested(function: Callable[[Any], Any], kind: Any, value: Any) -> Any:
    """Apply `function` to everything of type `kind` in nested tuples, lists and dicts."""
    if isinstance(value, kind):
        return function(value)
    if type(value) is dict:
        return {key: map_nested(function, kind, item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)([map_nested(function, kind, item) for item in value])
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map_nested(function, kind, item) for item in value)
    return value


def found_in(value: Any, kind: Any) -> list[Any]:
    found: list[Any] = []
    map_nested(found.append, kind, value)
    return found
