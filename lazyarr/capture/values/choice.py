"""Values whose type depends on the data. An operation on one is a branch for each type."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture.flow import branches
from lazyarr.capture.values import operators
from lazyarr.capture.values.constness import PYTHON_TYPES, NumberType
from lazyarr.capture.values.protocol import Arguments, Condition, Keywords, Rank, Symbolic, of
from lazyarr.ir.node import Node
from lazyarr.ops import elementwise

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer

F = TypeVar("F", bound=Callable[..., Any])


class Choice(Symbolic):
    rank = Rank.CHOICE
    description = "a value whose type depends on the data"
    tag: Node

    def alternatives(self) -> list[tuple[int, Any]]:
        """Return each tag that it may have, with what it then is."""
        raise NotImplementedError

    def attribute(self, name: str) -> Any:
        return split(lambda x: of(x).attribute(name), self)

    def set_attribute(self, name: str, value: Any) -> None:
        split(lambda x: of(x).set_attribute(name, value), self)

    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        return split(lambda x: of(x).call(args, kwargs), self)

    def item(self, key: Any) -> Any:
        return split(lambda x: of(x).item(key), self)

    def set_item(self, key: Any, value: Any) -> None:
        split(lambda x: of(x).set_item(key, value), self)

    def truth(self) -> Condition:
        return of(split(lambda x: branches.as_value(of(x).truth()), self)).truth()

    def unary(self, name: str) -> Any:
        return split(lambda x: of(x).unary(name), self)

    def adds_first(self) -> bool:
        return True

    def operate(self, name: str, a: Any, b: Any, in_place: bool) -> Any:
        a, b = _settled(a, b, name), _settled(b, a, name)
        return split(lambda a, b: operators.binary(name, a, b, in_place), a, b)


@dataclass(eq=False)
class OneOf(Choice):
    """A value that is `options[tag]`, as after `best = None if empty else x`."""

    tag: Node
    options: list[Any]

    def alternatives(self) -> list[tuple[int, Any]]:
        return list(enumerate(self.options))

    def possibilities(self) -> Sequence[Any]:
        return self.options

    def spelled(self, writer: Writer) -> str:
        tag = writer.number(self.tag)
        *others, last = map(writer.value, self.options)
        return f"({''.join(f'{x} if {tag} == {i} else ' for i, x in enumerate(others))}{last})"


@dataclass(eq=False)
class MixedNumber(Choice):
    """A number whose type depends on the data, as that of `max(0.0, x[i])` does."""

    node: Node
    """Its value, in a dtype that holds it whichever type it has."""
    tag: Node
    """The `type_code` of that type."""
    types: tuple[NumberType, ...]

    def alternatives(self) -> list[tuple[int, Any]]:
        return [(type_code(kind), self._narrowed(*kind)) for kind in self.types]

    def _narrowed(self, dtype: Any, kind: Kind) -> Array:
        node = self.node
        node = elementwise.REAL(node) if node.dtype.kind == "c" != dtype.kind else node
        return wrap(elementwise.cast(node, dtype), kind)

    def as_scalar(self) -> Array:
        """Return it as a NumPy scalar, for a use to which its type makes no difference."""
        return wrap(self.node, Kind.SCALAR)

    @property
    def has_one_dtype(self) -> bool:
        return len({dtype for dtype, _ in self.types}) == 1

    def truth(self) -> Condition:
        return operators.is_nonzero(self.node)

    def spelled(self, writer: Writer) -> str:
        number = writer.output(self.node, Kind.WEAK)
        table = {tag: (x.dtype, of(x).kind) for tag, x in self.alternatives()}
        # In an object that the call's path has not made, the tag means nothing.
        unused = writer.constant(next(iter(table.values())))
        convert = f"{writer.constant(table)}.get({writer.number(self.tag)}, {unused})"
        return f"{writer.constant(_converted)}({number}, *{convert})"


def type_code(kind: NumberType) -> int:
    return 2 * kind[0].num + (kind[1] is Kind.WEAK)


def _converted(number: Any, dtype: Any, kind: Any) -> Any:
    return kind((number.real if dtype.kind != "c" else number).astype(dtype)[()])


def _settled(value: Any, other: Any, name: str) -> Any:
    """Return a number of mixed type as a plain one, if no type would give another result."""
    if not isinstance(value, MixedNumber) or name in ("pow", "matmul"):
        return value
    if (type(other) is Array and other._kind is not Kind.WEAK) or isinstance(other, np.generic):
        examples = (PYTHON_TYPES[t.kind]() if k is Kind.WEAK else t for t, k in value.types)
        results = {np.result_type(example, other.dtype) for example in examples}
        if results == {np.result_type(value.node.dtype, other.dtype)} and (
            value.node.dtype.itemsize >= 8 or value.node.dtype.kind == "f"
        ):
            return value.as_scalar()
    return value


def split(function: Callable[..., Any], *values: Any) -> Any:
    """Return `function(*values)`, with a branch for each type that the values may have."""
    choice = next((value for value in values if isinstance(value, Choice)), None)
    if choice is None:
        return function(*values)

    def among(options: list[tuple[int, Any]]) -> Any:
        (tag, option), *rest = options

        def taken() -> Any:
            return split(function, *(option if value is choice else value for value in values))

        if not rest:
            return taken()
        return branches.branch(elementwise.EQUAL(choice.tag, tag), taken, lambda: among(rest))

    return among(choice.alternatives())


def splitting(function: F) -> F:
    """Let a function be written for positional arguments that have one type each."""
    return cast(F, lambda *args, **kwargs: split(functools.partial(function, **kwargs), *args))


def replacing(value: Any, marker: Any, otherwise: Callable[[], Any]) -> Any:
    """Return `value`, or `otherwise()` on the paths on which it is `marker`."""
    if type(value) is OneOf and any(x is marker for x in value.options):
        return split(lambda x: otherwise() if x is marker else x, value)
    return otherwise() if value is marker else value
