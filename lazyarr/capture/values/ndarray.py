"""Arrays and numbers that are known only at run time, with NumPy's and Python's meaning."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import ragged
from lazyarr.capture.context import Feature, Raised, current, guard, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.library import calling
from lazyarr.capture.memory import ordering, sharing
from lazyarr.capture.memory.sharing import memory_of
from lazyarr.capture.outside.guards import IsNot
from lazyarr.capture.values import (
    array_items,
    array_operators,
    iterator,
    lengths,
    numbers,
    operators,
)
from lazyarr.capture.values.callables import BuiltinMethod
from lazyarr.capture.values.constness import PYTHON_TYPES, natively
from lazyarr.capture.values.protocol import (
    Actual,
    Arguments,
    Behaviour,
    Condition,
    Indexed,
    Keywords,
    Rank,
    absent,
    as_constant,
    of,
    opened,
)
from lazyarr.ir.graph import PARAMETER
from lazyarr.ir.length import Length
from lazyarr.ir.node import Node
from lazyarr.ir.trace import NeedsValue
from lazyarr.lazy.concrete import value_of
from lazyarr.ops.movement import reshape

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer

_FIELDS = frozenset(
    {"shape", "ndim", "size", "dtype", "T", "mT", "real", "imag", "itemsize", "nbytes"}
    | {"device", "flat"}
)
_CONVERSIONS: dict[type, Callable[..., Any]] = {
    int: numbers.to_int,
    float: numbers.to_float,
    complex: numbers.to_complex,
}
_MAX_FOLDED_SIZE, _MAX_FOLDED_NODES = 1 << 16, 100


class _Traced(Actual):
    rank = Rank.ARRAY
    is_traced = True
    description = "a value that is known only at run time"

    @property
    def kind(self) -> type:
        return np.ndarray

    def is_instance(self, kind: Any) -> bool:
        if kind is Array:  # one trace serves NumPy's arrays and lazyarr's
            return current().is_transformed or refuse("it asks whether an array is lazyarr's")
        if not isinstance(kind, type) or type(kind).__module__.startswith("lazyarr"):
            return isinstance(self.subject if self.kind is np.ndarray else self.kind(0), kind)
        return issubclass(self.kind, kind)

    def attribute(self, name: str) -> Any:
        array = self.subject
        if name == "__class__":
            return self.kind
        if not hasattr(type(array), name):
            if hasattr(self.kind, name):
                refuse(f"the attribute `{name}` of an array is not compiled")
            absent(name)
        if name == "flat":
            return scopes.born(array.flat)
        if name not in _FIELDS:
            return BuiltinMethod(array, name)
        if name == "shape":  # NumPy makes a new one each time
            return lengths.shown(array.shape)
        return lengths.shown(ordering.keeping_scalar(array, getattr(array, name)))

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        if name == "__array_namespace__" and not current().is_transformed:
            args, kwargs = as_constant((tuple(args), kwargs), "it asks for the namespace of")
            return natively(np.empty(0).__array_namespace__, *args, **kwargs)
        return calling.call_method(self.subject, name, args, kwargs)

    def operate(self, name: str, a: Any, b: Any, in_place: bool) -> Any:
        return array_operators.binary(name, a, b, in_place)

    def adds_first(self) -> bool:
        return True

    def unary(self, name: str) -> Any:
        return array_operators.in_order(operators.function_of(name)(self.subject), [self.subject])

    def item(self, key: Any) -> Any:
        return array_items.read(self.subject, key)

    def set_item(self, key: Any, value: Any) -> None:
        array_items.write(self.subject, key, value)

    def contains(self, item: Any) -> Any:
        return operators.binary("eq", self.subject, item).any()

    def can_index(self) -> bool:
        return True

    def indexed(self) -> Indexed | None:
        return Indexed(self.length(), self.item) if self.subject.ndim else None

    def iterate(self) -> Iterator[Any]:
        return iterator.one_by_one(self.indexed) if self.subject.ndim else natively(iter, 0)

    def backwards(self) -> Any:
        return iterator.backwards_by_position(self.subject)

    def copied(self, part: Callable[[Any], Any]) -> Any:
        return array_operators.in_order(self.subject.copy(), [self.subject])


class ArrayValue(_Traced):
    def tell_apart(self, other: Behaviour) -> None:
        if not isinstance(other, ArrayValue):
            return
        one, another = self.subject._cell, other.subject._cell
        may_be_listed = memory_of(one).read_only and memory_of(another).read_only
        firsts, seconds = ({cell, *sharing.partners(cell)} for cell in (one, another))
        if may_be_listed or (firsts & seconds) - ({one} & {another}):
            refuse("whether two arrays are the same object depends on values")
        given = current().arrays
        inputs = ([x for cell, x in given.items() if cell in cells] for cells in (firsts, seconds))
        for first, second in itertools.product(*inputs):
            if first.number < second.number:
                guard(IsNot(first.sources[0], second.sources[0]))

    def attribute(self, name: str) -> Any:
        if name in ("real", "imag"):
            return ordering.part(self.subject, name)
        if name == "flat" and self.subject.ndim > 32:
            refuse("NumPy's `flat` takes at most 32 axes")
        return super().attribute(name)

    def set_attribute(self, name: str, value: Any) -> None:
        if name in ("real", "imag", "flat") and self.kind is np.ndarray:
            # The write makes an earlier `z.real` stale, and in `z.real += 1` that is the value.
            setattr(self.subject, name, value.copy() if type(value) is Array else opened(value))
        elif name == "shape" and self._is_own():
            self.subject.shape = as_constant(value, "it sets a shape to")
        else:
            super().set_attribute(name, value)

    def _is_own(self) -> bool:
        """Return whether this is a C-ordered array that the function has made, on every path."""
        capture, array = current(), self.subject
        if type(array) is not Array or self.kind is not np.ndarray or len(capture.scopes) > 1:
            return False
        is_shared = sharing.partners(array._cell) or any(
            x is array for x in capture.lifted.values()
        )
        return ordering.is_c_ordered(array) and not (is_shared or memory_of(array._cell).read_only)

    def truth(self) -> Condition:
        if self.subject.size != 1:
            raise Raised(None)
        if type(length := lengths.bare(self.subject)) is Length:
            return bool(length)
        return _folded(operators.is_nonzero(reshape(self.subject._node, ())))

    def converted(self, kind: type) -> Any:
        return _CONVERSIONS[kind](self.subject)

    def length(self) -> Any:
        return lengths.shown(self.subject.shape[0]) if self.subject.ndim else natively(len, 0)

    def constant(self, action: str) -> Any:
        """Floats often change, so a trace is made for the value of one only as a last resort."""
        capture, array = current(), self.subject
        if not array.ndim:
            capture.features.add(Feature.GUESS)
            if array.dtype.kind in "biu" or array._trace is None or capture.is_second_try:
                return array.item() if array._kind is Kind.WEAK else array.dtype.type(array.item())
        return super().constant(action)

    def real_function(self) -> Any:
        return super().real_function() if self.subject.ndim else self.subject.item()

    def spelled(self, writer: Writer) -> str:
        return writer.array(self.subject)


class TracedScalar(ArrayValue):
    """One of NumPy's scalars."""

    @property
    def kind(self) -> type:
        return self.subject.dtype.type  # type: ignore[no-any-return]

    def set_item(self, key: Any, value: Any) -> None:
        raise Raised(None)

    def contains(self, item: Any) -> Any:
        raise Raised(None)

    def copied(self, part: Callable[[Any], Any]) -> Any:
        return wrap(self.subject._node, self.subject._kind)

    def spelled(self, writer: Writer) -> str:
        return writer.output(self.subject._node, Kind.SCALAR) + "[()]"


class TracedNumber(TracedScalar):
    """One of Python's numbers."""

    @property
    def kind(self) -> type:
        return PYTHON_TYPES[self.subject.dtype.kind]

    def attribute(self, name: str) -> Any:
        if not hasattr(self.kind, name) and not current().is_transformed:  # not under a transform
            absent(name)
        if name == "bit_length" and self.kind is int:
            return BuiltinMethod(self.subject, name)
        if name in ("real", "imag") and self.kind is bool:
            return of(self.converted(int)).attribute(name)
        return super().attribute(name)

    def call_method(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        if name != "bit_length" or args or kwargs:
            return super().call_method(name, args, kwargs)
        size = abs(numbers.to_float(self.subject))
        numbers.check(size < 2.0**44)  # so that rounding cannot reach the next power of two
        return numbers.to_int(np.log2(2 * size + 1))

    def adds_first(self) -> bool:
        return False

    def unary(self, name: str) -> Any:
        return numbers.unary(operators.function_of(name), self.subject)

    def item(self, key: Any) -> Any:
        raise Raised(None)

    def spelled(self, writer: Writer) -> str:
        return writer.number(self.subject._node)


class RunValue(Actual):
    """Something whose size only a run knows."""

    has_identity = False
    has_typed_parts = True

    def parts(self) -> tuple[Hashable, Sequence[Any]]:
        return ragged.flatten(self.subject)

    @classmethod
    def rebuilt(cls, shell: Any, parts: list[Any]) -> Any:
        return ragged.unflatten(shell, parts)

    def spelled(self, writer: Writer) -> str:
        assembly, (first, *rest) = ragged.flatten(self.subject)
        shown = writer.array(first) if self.is_traced else writer.output(first._node, Kind.WEAK)
        parts = ", ".join([shown, *(writer.output(operands.as_node(x), Kind.WEAK) for x in rest)])
        return f"{writer.constant(_assembled)}({writer.resized(assembly)}, {parts})"


class RaggedValue(_Traced, RunValue):
    """An array whose shape only a run knows."""

    def tell_apart(self, other: Behaviour) -> None:
        if isinstance(other, _Traced) and other.kind is np.ndarray:
            one, another = (ragged.cell_of(x.subject) for x in (self, other))
            if another in sharing.partners(one):
                refuse("whether two arrays are the same object depends on values")

    def attribute(self, name: str) -> Any:
        if name in calling.RAGGED_METHODS or name == "sort":
            return BuiltinMethod(self.subject, name)
        return super().attribute(name)

    def truth(self) -> Condition:
        return bool(self.subject)

    def length(self) -> Any:
        return ragged.length(self.subject)

    def stored(self) -> Any:
        return ragged.stored(self.subject)

    def spelled(self, writer: Writer) -> str:
        return writer.made(self)

    def make(self, writer: Writer, name: str) -> None:
        writer.lines.append(f"{name} = {super().spelled(writer)}")


def _assembled(assembly: Any, *values: Any) -> Any:
    return ragged.to_numpy(assembly, [np.asarray(value) for value in values])


def _folded(node: Node) -> Condition:
    """Evaluate a condition that is quick to, and depends on no input.

    On the second try, do so too if it depends only on numbers, whose values then guard the trace.
    """
    if (answer := lengths.known(node)) is not None:
        return answer
    capture, nodes = current(), [node]
    for part in nodes:
        if part.op.graphs or part.size > _MAX_FOLDED_SIZE or len(nodes) > _MAX_FOLDED_NODES:
            return node
        if part.op is PARAMETER and (part.shape or part not in capture.trace.stand_ins):
            return node
        nodes += [source for source in part.inputs if source not in nodes]
    if node.trace is not None and not capture.is_second_try:
        capture.features.add(Feature.GUESS)
        return node
    try:
        return bool(value_of(node, "bool()"))
    except NeedsValue:
        return node
