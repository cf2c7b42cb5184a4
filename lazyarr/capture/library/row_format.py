"""What a row of the table says about a library's function, and a call that is matched to one."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from lazyarr.api.arrays import dispatch
from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import refuse
from lazyarr.ir.equality import exact_equality


class Order(enum.Enum):
    """How the axes of a new result lie in memory."""

    REHEARSED = enum.auto()
    """As they do when the library is given small models of the arguments, or else unknown."""
    KEPT = enum.auto()
    """As `REHEARSED`. Where that cannot tell, operands in C order give a result in C order."""
    OWN = enum.auto()
    """As the implementation says. The call is not rehearsed, so that must check it too."""


@exact_equality
class LibraryCall(NamedTuple):
    name: str
    function: Any
    """The library's own. That of a method takes the array first."""
    args: Sequence[Any]
    kwargs: dict[str, Any]
    named: dict[str, Any]
    """The arguments that are given, by the names of the row's parameters."""

    def ours(self, *args: Any, **kwargs: Any) -> Any:
        """Call lazyarr's function of this name: with `args` if there are any, and more keywords."""
        args, kwargs = (args, kwargs) if args else (tuple(self.args), self.kwargs | kwargs)
        if isinstance(self.function, ArrayMethod):
            return self.function(*args, **kwargs)
        return dispatch.array_function(self.function, (Array,), args, kwargs)


@exact_equality
class ArrayMethod(NamedTuple):
    name: str

    def __call__(self, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, self.name)(*args, **kwargs)


@exact_equality
class Row(NamedTuple):
    """A function with no effect but `writes`, whose result depends only on its arguments."""

    parameters: str
    """Those that it takes, in order. `*name` takes all further positions, and those after `|` are
    taken only by keyword. Any other is a break."""
    implementation: Callable[[LibraryCall], Any] | None = LibraryCall.ours
    """None if lazyarr has none. The library's own is then called, but only on known values."""
    order: Order = Order.REHEARSED
    aliases: bool = False
    """Whether a result may be an argument, or a view of one."""
    writes: str = "out"
    """The parameter whose array it changes."""
    takes_objects: bool = False
    """Whether it may be given any, to call them or to pass them on to a function."""
    is_for_transforms: bool = False
    """If so the implementation has the library's values, but not all its signs, special cases or
    warnings. It serves only a transform's arrays, and otherwise the row counts as having none."""

    def takes(self, keywords: Iterable[str]) -> bool:
        names = self.parameters.split()
        return "**" in names or all(keyword in names for keyword in keywords)

    def bind(
        self, name: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> LibraryCall:
        names = self.parameters.split()
        positional = names[: names.index("|")] if "|" in names else names
        last = next((i for i, x in enumerate(names) if x[0] == "*"), None)
        if last is None and len(args) > len(positional):
            refuse(f"`{name}` is not compiled with {len(args)} arguments")
        named = dict(zip(names[:last], args))
        if last is not None:
            named[names[last]] = tuple(args[last:])
        for key in kwargs:
            if key not in names or key in named:
                refuse(f"`{name}` is not compiled with the keyword `{key}`")
        return LibraryCall(name, function, args, kwargs, named | kwargs)


def by_name(prefix: str, groups: dict[str, Row]) -> dict[str, Row]:
    return {prefix + name: row for names, row in groups.items() for name in names.split()}
