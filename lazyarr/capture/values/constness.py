"""What a variable may hold during capture.

Constants, tuples, and the lists, dicts and sets that the function makes are themselves. Arrays and
numbers that are known only at run time are `Array` or `Ragged`. Anything else is one of the classes
here. They have none of Python's protocols, so other code cannot read through them unguarded.
"""

from __future__ import annotations

import collections
import enum
import os
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.capture.context import current, refuse
from lazyarr.capture.deferred import draws, ragged
from lazyarr.capture.sources import Source
from lazyarr.ir.dtypes import DType
from lazyarr.ir.equality import constant_key, exact_equality
from lazyarr.ir.node import Node
from lazyarr.ir.trace import Origin, user_line

if TYPE_CHECKING:
    from lazyarr.capture.frames import Frame
    from lazyarr.capture.syntax import Definition

NUMBERS = (bool, int, float, complex)
DICTS = (dict, collections.OrderedDict)
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
PYTHON_TYPES = {"b": bool, "i": int, "f": float, "c": complex}


class Absent(enum.Enum):
    UNBOUND = enum.auto()
    DEAD = enum.auto()
    """No later code reads it, so it joins with anything."""
    UNCHANGED = enum.auto()
    """An attribute of an outside object that this path has not assigned."""


UNBOUND, DEAD, UNCHANGED = Absent


class Raised(BaseException):
    """The function raises `exception` here, or, if that is None, one that Python must make."""

    def __init__(self, exception: BaseException | None) -> None:
        self.exception = exception
        self.origin: Origin = user_line()


class Transparent:
    """A callable that capture looks through, to the function that it wraps."""

    __wrapped__: Callable[..., Any]
    _binds: bool
    """Whether it becomes a method when a class holds it."""


class Symbolic:
    """A value that only the evaluator understands. A library may call it, and do nothing else."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return current().call_back(self, args, kwargs)

    def __bool__(self) -> bool:
        refuse("a library looks into an object that is being traced")

    def __eq__(self, other: object) -> bool:
        return self is other

    __hash__ = object.__hash__


class Attributes(dict[str, Any]):
    """Variables or attributes. Unlike in a dict, one may be bound on some paths only."""

    def default(self, name: str) -> Any:
        return UNBOUND


class Assignments(Attributes):
    """The attributes of an outside object that the function has assigned."""

    def __init__(self, reads: dict[Any, Any]) -> None:
        self.reads = reads

    def default(self, name: str) -> Any:
        return self.reads.get(name, UNCHANGED)


class Outside(Symbolic):
    """An object that existed before the call. Reads of it are guarded, and writes are logged."""

    def __init__(self, value: Any, source: Source, *, is_static: bool = False) -> None:
        self.value, self.source = value, source
        self.is_static = is_static
        """Whether the numbers in it are constants."""
        self.reads: dict[Any, Any] = {}
        self.looked_up: set[str] = set()
        """The attributes that have been looked for in its `__dict__`, found or not."""
        self.assigned = Assignments(self.reads)
        self.appended: list[Any] = []
        """For a list: what has been appended, which takes no knowledge of its other items."""
        self.original: Any = None
        self.contents: Any = None
        """For a list or dict that has been opened: its items as they were, and as they are."""


class Namespace(Outside):
    """The globals of a module, which are read and assigned like attributes."""

    def __init__(self, variables: dict[str, Any], source: Source) -> None:
        super().__init__(variables, source)
        self.builtins: dict[str, Any] = {}
        """The built-in functions and classes that have been read through it."""
        self.finds_builtins: Any = types.FunctionType((lambda: True).__code__, variables)
        """A guard for all of those, which leaves the lookup to Python since that is quickest."""


@dataclass(eq=False)
class Instance(Symbolic):
    """An object that the function made."""

    kind: type
    attributes: Attributes = field(default_factory=Attributes)


@dataclass(eq=False)
class UserFunction(Symbolic):
    definition: Definition
    namespace: Namespace
    parent: Frame | None
    """The frame that defined it, if the function being captured did."""
    cells: dict[str, Outside]
    defaults: tuple[Any, ...]
    keyword_defaults: dict[str, Any]
    wrapped: Any = None
    """The function whose name `functools.wraps` has given it."""

    @property
    def is_builtin(self) -> bool:
        """Whether it is from the prelude, whose lines are not the user's."""
        return bool(self.namespace.value.get("__name__") == "lazyarr.capture.prelude")


@dataclass(eq=False)
class Partial(Symbolic):
    """A bound method, or the result of `functools.partial`."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class BuiltinMethod(Symbolic):
    """A method of an array, a container, a constant or a random generator."""

    owner: Any
    name: str


class Intrinsic(Symbolic):
    """A function that the evaluator makes, which takes its values as they are."""

    def __init__(self, action: Callable[..., Any]) -> None:
        self.action = action


@dataclass(eq=False)
class Super(Symbolic):
    after: type
    instance: Any


@dataclass(eq=False)
class Range(Symbolic):
    """A `range` with a bound that is known only at run time."""

    start: Any
    stop: Any
    step: Any


@exact_equality
class Indexed(NamedTuple):
    """Items that a native loop can fetch by its counter. Either integer may be traced."""

    length: Any
    item: Callable[[Any], Any]
    lists: tuple[list[Any], ...] = ()
    """Those that the items come from. If a step changes one, `length` no longer holds."""
    length_now: Callable[[], Any] | None = None

    def mapped(self, function: Callable[[Any, Any], Any]) -> Indexed:
        """Return the items `function(position, item)`."""
        return self._replace(item=lambda position: function(position, self.item(position)))

    def present_length(self) -> Any:
        return self.length_now() if self.length_now else self.length


@exact_equality
class Recipe(NamedTuple):
    """An iterator, as the call of a built-in that makes it."""

    function: Callable[..., Any]
    args: tuple[Any, ...]


@dataclass(eq=False)
class Cursor(Symbolic):
    """An iterator: the result of `iter`, `zip`, a generator and their kin."""

    items: Iterator[Any] | None
    index: Callable[[], Indexed | None] | None = None
    """Gives all its items by position, if it can. It is None once one has been taken."""
    is_pure: bool = True
    """Whether taking its items runs none of the user's code."""
    recipe: Recipe | None = None
    """Until an item has been taken, and if it can be made again."""


NumberType = tuple[DType, Kind]


@dataclass(eq=False)
class MixedNumber(Symbolic):
    """A number whose type depends on the data, as that of `max(0.0, x[i])` does."""

    node: Node
    """Its value, in a dtype that holds it whichever type it has."""
    tag: Node
    """The `type_code` of that type."""
    types: tuple[NumberType, ...]


@dataclass(eq=False)
class OneOf(Symbolic):
    """A value that is `options[tag]`, as after `best = None if empty else x`."""

    tag: Node
    options: list[Any]


def type_code(kind: NumberType) -> int:
    return 2 * kind[0].num + (kind[1] is Kind.WEAK)


def number_type(value: Any) -> NumberType | None:
    """Return the type of a number, traced or not, if a graph can hold it."""
    if type(value) is Array:
        return None if value._kind is Kind.ARRAY else (value.dtype, value._kind)
    if type(value) in NUMBERS:
        fits = type(value) is not int or -(2**63) <= value < 2**63
        return (np.dtype(type(value)), Kind.WEAK) if fits else None
    if isinstance(value, np.generic) and value.dtype.char in "?bhilqBHILQfdFD":
        return value.dtype, Kind.SCALAR
    return None


def is_python_number(value: Any) -> bool:
    return type(value) in NUMBERS or (type(value) is Array and value._kind is Kind.WEAK)


def type_of(value: Any) -> type:
    """Return what `type(value)` would be without capture."""
    if isinstance(value, Array):
        if value._kind is Kind.ARRAY:
            return np.ndarray
        return PYTHON_TYPES[value.dtype.kind] if value._kind is Kind.WEAK else value.dtype.type
    if isinstance(value, Outside):
        return type(value.value)
    if isinstance(value, Instance):
        return value.kind
    if isinstance(value, UserFunction):
        return types.FunctionType
    if isinstance(value, Range):
        return range
    if isinstance(value, ragged.Ragged):
        return np.ndarray
    if isinstance(value, draws.Stream):
        return type(value.value)
    if isinstance(value, Symbolic):
        refuse("it needs the type of an iterator or a method")
    return type(value)


_ATOMS = frozenset(
    {*NUMBERS, str, bytes, range, types.NoneType, types.EllipsisType, types.NotImplementedType}
    | {object, np.finfo, np.iinfo, types.UnionType, types.GenericAlias, types.ModuleType}
)


TEXT_METHODS = frozenset({"__repr__", "__str__", "__format__"})
_CREATION = frozenset(
    {"__new__", "__init__", "__init_subclass__", "__prepare__", "__class_getitem__"}
    | {"__new_member__", "__annotate_func__", "__subclasshook__"}
)
_SEQUENCE_METHODS = frozenset({"__iter__", "__len__", "__getitem__", "__getattribute__", "__del__"})
HEAP_TYPE = 1 << 9
FROZEN_PACKAGES = frozenset({"numpy", "lazyarr", "scipy", *sys.stdlib_module_names} - {"sys", "os"})
"""What their modules and classes hold is taken not to change."""


def is_users_class(kind: type) -> bool:
    """Return whether a class is one that the program may change."""
    # `types.new_class` and `make_dataclass` name their own module as that of the class.
    is_frozen = package_of(kind) in FROZEN_PACKAGES and kind.__module__ not in ("types", "abc")
    return bool(kind.__flags__ & HEAP_TYPE) and not is_frozen


def own_methods(kind: type) -> set[str]:
    """Return the special methods of a class that run the user's code on its instances."""
    return {
        name
        for base in kind.__mro__
        if is_users_class(base)
        for name, entry in vars(base).items()
        if name.startswith("__") and name.endswith("__") and name not in _CREATION
        if isinstance(entry, Transparent | staticmethod | classmethod)
        or (type(entry) is types.FunctionType and package_of(entry) not in FROZEN_PACKAGES)
    }


def is_plain_tuple(value: Any) -> bool:
    """Return whether `value` is a tuple that its class and its items describe in full."""
    return type(value) is tuple or (
        isinstance(value, tuple)
        and _SEQUENCE_METHODS.isdisjoint(own_methods(type(value)))
        and not (type(value).__dictoffset__ and vars(value))
    )


def is_constant(value: Any) -> bool:
    """Return whether `value` is known now, cannot change, and has only Python's own operators."""
    kind = type(value)
    if kind in _ATOMS:
        return True
    if kind is tuple or kind is frozenset:
        return all(map(is_constant, value))
    if issubclass(kind, type | enum.Enum | tuple):
        if issubclass(kind, enum.EnumType) and not own_methods(value) <= TEXT_METHODS:
            return False  # it would hand out its members
        return own_methods(kind) <= TEXT_METHODS and (
            not issubclass(kind, tuple)
            or issubclass(kind, enum.Enum)
            or (is_plain_tuple(value) and all(map(is_constant, value)))
        )
    if issubclass(kind, np.dtype | np.ufunc):
        return True
    if type(value) is slice:
        return is_constant((value.start, value.stop, value.step))
    if isinstance(value, np.generic):
        return not isinstance(value, np.void) and not is_users_class(kind)
    return is_library_function(value)


def package_of(value: Any) -> str:
    """Return the top-level package that defines a function, a class or an object's class."""
    if isinstance(value, types.FunctionType):  # `functools.wraps` changes `__module__`
        module = value.__globals__.get("__name__")
    elif isinstance(value, type | types.BuiltinFunctionType):
        module = value.__module__
    else:
        module = value.__name__ if isinstance(value, types.ModuleType) else type(value).__module__
    package = module.partition(".")[0] if isinstance(module, str) else ""
    if package in sys.stdlib_module_names:
        file = getattr(sys.modules.get(package), "__file__", None) or _STANDARD_LIBRARY
        if not file.startswith((_STANDARD_LIBRARY, sys.base_prefix)):
            return f"the user's {package}"  # a file such as wave.py
    return package


def home_of(value: Any) -> str:
    """Return `package_of(value)` without asking an object anything, since it may be a proxy."""
    is_named = issubclass(type(value), type | types.ModuleType | types.FunctionType)
    return package_of(value if is_named else type(value))


def is_library_function(value: Any) -> bool:
    """Return whether `value` is a built-in, or a function that NumPy or lazyarr exports."""
    if isinstance(value, types.BuiltinFunctionType):
        return isinstance(value.__self__, types.ModuleType | None)
    if isinstance(value, Symbolic | Transparent) or not callable(value):
        return False
    if package_of(value) not in ("numpy", "lazyarr"):  # before it is asked for any attribute
        return False
    name, module = getattr(value, "__name__", ""), getattr(value, "__module__", None)
    return isinstance(name, str) and getattr(sys.modules.get(module or ""), name, None) is value


def are_same(first: Any, second: Any) -> bool:
    """Return whether no program could tell two values apart."""
    if first is second:
        return True
    return (
        type(first) is type(second)
        and is_constant(first)
        and is_constant(second)
        and constant_key(first) == constant_key(second)
    )


def like_tuple(example: tuple[Any, ...] | type, items: Any) -> Any:
    """Return `items` as a tuple, or as a named tuple of the same class."""
    if isinstance(example, type):
        return tuple.__new__(example, items)
    if not is_plain_tuple(example):
        refuse(f"it uses a {type(example).__name__}, which is more than a tuple")
    return tuple.__new__(type(example), items)
