"""A function's parameters: their names, and those that are static or mutable."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from lazyarr.capture.entry import Argument
from lazyarr.capture.values.constness import is_constant
from lazyarr.ir.equality import constant_key

_Parameter = inspect.Parameter
_ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)


class Parameters:
    """The names of a function's parameters, and those that are static or mutable."""

    def __init__(
        self,
        function: Callable[..., Any],
        static: str | Iterable[str],
        mutable: str | Iterable[str],
    ) -> None:
        try:
            signature = inspect.signature(function)
        except ValueError:  # some functions written in C have none
            signature = _ANY_ARGUMENTS
        kinds = {name: parameter.kind for name, parameter in signature.parameters.items()}
        rest = {kind: name for name, kind in kinds.items()}
        self._names = list(kinds)
        self._positional = [n for n, kind in kinds.items() if kind < _Parameter.VAR_POSITIONAL]
        self._more_positional = rest.get(_Parameter.VAR_POSITIONAL, "args")
        self._more_keywords = rest.get(_Parameter.VAR_KEYWORD)
        self.static = self._validated("static", static)
        self.mutable = self._validated("mutable", mutable)
        if both := set(self.static) & set(self.mutable):
            raise ValueError(f"{min(both)!r} cannot be both static and mutable")

    def _validated(self, option: str, given: str | Iterable[str]) -> tuple[str, ...]:
        is_one = isinstance(given, str) or not isinstance(given, Iterable)
        names: tuple[Any, ...] = (given,) if is_one else tuple(given)
        for name in names:
            if not isinstance(name, str):
                raise TypeError(f"{option}= takes a parameter's name or several, not {name!r}")
            if name not in self._names and self._more_keywords is None:
                raise ValueError(
                    f"{option}= names {name!r}, but the function's parameters are {self._names}"
                )
        return names

    def includes(self, names: tuple[str, ...], place: int | str) -> bool:
        """Return whether `names` cover the argument at a position or keyword."""
        if isinstance(place, str):
            return place in names or (place not in self._names and self._more_keywords in names)
        named = place < len(self._positional)
        return (self._positional[place] if named else self._more_positional) in names

    def name(self, place: int | str) -> str:
        """Return what the function calls the argument at a position or keyword."""
        if isinstance(place, str):
            return place
        extra = place - len(self._positional)
        return self._positional[place] if extra < 0 else f"{self._more_positional}[{extra}]"

    def arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Argument]:
        found = []
        for place, value in zip(_places(args, kwargs), (*args, *kwargs.values())):
            is_static = self.includes(self.static, place)
            found.append(Argument(place, self.name(place), value_key if is_static else None))
            try:
                hash(value if is_static else None)
            except TypeError as error:
                raise TypeError(
                    f"`static=` keys argument {self.name(place)!r} by its value, so it must be "
                    f"hashable ({error}). Pass a tuple or a frozen dataclass, or leave it out of "
                    "`static=`"
                ) from None
        return found

    def mutable_names(self, args: Sequence[Any], kwargs: dict[str, Any]) -> set[str]:
        places = _places(args, kwargs)
        return {self.name(place) for place in places if self.includes(self.mutable, place)}


def _places(args: Sequence[Any], kwargs: dict[str, Any]) -> list[int | str]:
    return [*range(len(args)), *kwargs]


def value_key(value: Any) -> object:
    """Return a key that tells `1`, `True` and `1.0` apart, and `0.0` from `-0.0`, at any depth."""
    if is_constant(value):
        return constant_key(value)
    from lazyarr.functional import trees  # slow to import

    leaves, tree = trees.flatten(value)
    if tree.is_leaf():
        return type(value), value
    # What cannot be hashed in a hashable container is left to that container's own equality.
    parts = [value_key(leaf) for leaf in leaves if isinstance(leaf, Hashable)]
    return tree, *parts, value if len(parts) < len(leaves) else None
