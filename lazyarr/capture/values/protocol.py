"""Python's data model: all that the evaluator may ask of a value.

Constants, arrays, tuples, and the lists, dicts and sets that the function makes are themselves, so
that a library can take them. Their behaviour is in a `Actual` around them. Anything else is a
`Symbolic`. `of(value)` gives either, and whatever its class does not define is a break.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from lazyarr.capture.context import Raised, current, refuse
from lazyarr.capture.values.constness import is_printable, natively
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer

Arguments = Sequence[Any]
Keywords = dict[str, Any]
Condition = bool | Node


class Rank(enum.IntEnum):
    """Of the two operands of an operator, the one of higher rank decides what it means."""

    BUILTIN, SCALAR, ARRAY, LIBRARY, OBJECT, MATRIX, CHOICE = range(7)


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
class Opening(NamedTuple):
    is_tree: bool
    """Whether it is for a transform, which takes dataclasses apart and calls none of their code."""
    depth: int = 0


_FOR_NUMPY, AS_TREE = Opening(is_tree=False), Opening(is_tree=True)


class Behaviour:
    """Each method takes and gives values as variables hold them."""

    subject: Any
    """What a variable holds."""
    rank = Rank.BUILTIN
    is_traced = False
    """Whether it is an array or a number that is known only at run time."""
    is_unique = False
    """Whether capture has made it, or makes only one stand-in for it."""
    is_function = False
    """Whether a library may be given it, to call it back."""

    # What it is

    @property
    def kind(self) -> type:
        """What `type` would give without capture."""
        refuse("it needs the type of an iterator or a method")

    @property
    def description(self) -> str:
        return f"an object of type {self.kind.__name__}"

    def is_instance(self, kind: Any) -> bool:
        return kind in self.kind.__mro__ or issubclass(self.kind, kind)

    @property
    def family(self) -> object:
        """Two values of different families are surely two objects."""
        return type(self)

    def tell_apart(self, other: Behaviour) -> None:
        """Prove or guard that another value of its family is another object, or break."""
        if not self.is_unique:
            refuse(f"it asks whether {self.description} is the same object as another")

    def possibilities(self) -> Sequence[Any]:
        """Return all that it may be, if that depends on the path."""
        return [self.subject]

    # Attributes and calls

    def attribute(self, name: str) -> Any:
        refuse(f"it reads `{name}` of {self.description}")

    def set_attribute(self, name: str, value: Any) -> None:
        self.set_as_object(name, value)

    def set_as_object(self, name: str, value: Any) -> None:
        """Do what `object.__setattr__` does."""
        refuse(f"it assigns `{name}` of {self.description}")

    def store(self, name: str, value: Any) -> None:
        """Put an attribute in its own dict or slot."""
        refuse(f"it assigns `{name}` of {self.description}")

    def is_callable(self) -> bool:
        return self.is_function

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        raise Raised(None)

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        """Call a method that is not written in Python."""
        refuse(f"it calls the method `{name}` of {self.description}")

    def enter(self) -> tuple[Any, Callable[[], Any]]:
        """Enter a context manager. Return its value, and what leaves it without an exception."""
        refuse(f"it enters {self.description}")

    # Operators, by the names in `operator`

    def truth(self) -> Condition:
        refuse(f"it tests {self.description}")

    def operate(self, name: str, a: Any, b: Any, in_place: bool) -> Any:
        """Apply an operator, of which this is the operand of highest rank, and above `BUILTIN`."""
        raise NotImplementedError

    def array_function(self, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        """Answer for a library's function of which this is an argument, as NumPy lets it."""
        return NotImplemented

    def update(self, name: str, other: Any) -> bool:
        """Apply an operator in place, if this is a container that takes it."""
        return False

    def adds_first(self) -> bool:
        """Return whether `list += self` goes to `__radd__`, which Python tries first."""
        return False

    def repeated(self, count: Any) -> Any:
        """Multiply by a traced integer, or give None if that needs its value."""

    def equals(self, other: Any) -> Any:
        """Answer `==` between built-in values that are not both constants, or give None."""

    def unary(self, name: str) -> Any:
        refuse(f"it applies an operator to {self.description}")

    def converted(self, kind: type) -> Any:
        """Give it to `int`, `float` or `complex`."""
        refuse(f"it calls `{kind.__name__}` on {self.description}")

    # Items

    def item(self, key: Any) -> Any:
        refuse(f"it indexes {self.description}")

    def set_item(self, key: Any, value: Any) -> None:
        refuse(f"it changes {self.description}")

    def delete_item(self, key: Any) -> None:
        refuse(f"it changes {self.description}")

    def length(self) -> Any:
        raise Raised(None)

    def contains(self, item: Any) -> Any:
        """Answer `in`, or give None to have the items searched."""

    # Iteration

    def iterable(self) -> Any:
        """Return what gives its items: for an object, the iterator that it makes."""
        return self.subject

    def iterate(self) -> Iterator[Any]:
        """Return its items, whose number must be known now. Each is read in its turn."""
        refuse(f"it iterates over {self.description}")

    def can_index(self) -> bool:
        return False

    def indexed(self) -> Indexed | None:
        """Return its items by position, if a traced counter can fetch them."""
        return None

    def is_pure(self) -> bool:
        """Return whether nobody could tell how many of its items have been taken."""
        return True

    def backwards(self) -> Any:
        """Return an iterator for `reversed`."""
        refuse(f"it reverses {self.description}")

    # Leaving capture

    def constant(self, action: str) -> Any:
        """Return the real value of what must be known now. `action` begins a break's reason."""
        refuse(f"{action} {self.description}")

    def whole(self) -> Any:
        """For a container, return a real one that has all its items."""
        return self.subject

    def opened(self, opening: Opening) -> Any:
        """Return it for a library, with real containers in place of those that stand for some."""
        return self.subject

    def real_function(self) -> Any:
        """Return what can be called after capture, as `lazyarr.callback` will, or be read there."""
        return self.constant("it gives to other code a function that captures")

    def copied(self, part: Callable[[Any], Any]) -> Any:
        """Return a copy that holds `part(item)` for each item."""
        refuse(f"it copies {self.description}")

    def stored(self) -> Any:
        """Return it, now that it has a name: later lines may change it, or what it has read."""
        return self.subject

    # Crossing the edge of a branch or a loop

    has_identity = True
    """If so, only one that the branch or loop has made is taken apart."""
    has_typed_parts = False
    """Whether its parts are arrays and numbers whose types are part of its own."""

    def parts(self) -> tuple[Hashable, Sequence[Any]] | None:
        """Return a shell that tells its type, and must be the same on each path, and its values."""
        return None

    @classmethod
    def rebuilt(cls, shell: Any, parts: list[Any]) -> Any:
        raise NotImplementedError

    # Outliving the call

    def spelled(self, writer: Writer) -> str:
        """Return an expression that gives it after a run."""
        return writer.made(self)

    def make(self, writer: Writer, name: str) -> None:
        """Write the lines that make it empty and then fill it, since it may hold itself."""
        refuse(f"{self.description} that it makes outlives the call")


class Actual(Behaviour):
    """The behaviour of a value that is itself."""

    def __init__(self, subject: Any) -> None:
        self.subject = subject

    @property
    def kind(self) -> type:
        return type(self.subject)

    @property
    def family(self) -> object:
        return self.kind

    def is_instance(self, kind: Any) -> bool:
        return isinstance(self.subject, kind)


class Symbolic(Behaviour):
    """A value that only the evaluator understands. A library may call it, and do nothing else."""

    @property
    def subject(self) -> Any:
        return self

    def truth(self) -> Condition:
        return True

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return current().call_back(self, args, kwargs)

    def __bool__(self) -> bool:
        refuse("a library looks into an object that is being traced")


@functools.singledispatch
def behaviour(value: Any) -> Behaviour:
    """`kinds.py` registers a class for each type."""
    raise NotImplementedError


def of(value: Any) -> Behaviour:
    kind = type(value)  # and not `__class__`, which may be the user's code
    return value if issubclass(kind, Symbolic) else behaviour.dispatch(kind)(value)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return of(function).call(args, kwargs)


def stored(value: Any) -> Any:
    return of(value).stored()


def opened(value: Any, opening: Opening = _FOR_NUMPY) -> Any:
    if opening.depth > 200:
        refuse("its containers are nested too deeply, or hold themselves")
    return of(value).opened(Opening(opening.is_tree, opening.depth + 1))


def as_constant(value: Any, action: str) -> Any:
    return of(value).constant(action)


def as_printable(value: Any, action: str) -> Any:
    """Return constants of which text may be made."""
    value = as_constant(value, action)
    if not is_printable(value):
        refuse(f"{action} an object that makes its own text")
    return value


def as_key(value: Any) -> Any:
    key = as_constant(value, "it makes a key of")
    natively(hash, key)
    return key


def absent(name: str) -> NoReturn:
    raise Raised(AttributeError(name))
