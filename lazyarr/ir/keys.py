"""Equality that is strict enough for keys.

Python takes named tuples of different classes for equal if their fields are. A cache that did so
would hand one program the code of another.
"""

from typing import Any, TypeVar

_Record = TypeVar("_Record", bound=tuple[Any, ...])


def exact_equality(kind: type[_Record]) -> type[_Record]:
    """Make a named tuple equal only to others of its class."""

    def equals(self: _Record, other: Any) -> bool:
        return type(other) is kind and tuple.__eq__(self, other)

    def differs(self: _Record, other: Any) -> bool:
        return not equals(self, other)

    for name, method in ("__eq__", equals), ("__ne__", differs):
        setattr(kind, name, method)
    return kind
