"""`range`, with bounds that are constants or known only at run time."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lazyarr.api.arrays.array import Array
from lazyarr.capture import ragged
from lazyarr.capture.context import Raised, python_number
from lazyarr.capture.values import iterator, lengths, numbers, operators
from lazyarr.capture.values.constness import is_constant, natively
from lazyarr.capture.values.protocol import Condition, Indexed, Opening, Symbolic, call
from lazyarr.capture.values.real_objects import ConstantValue
from lazyarr.ir.length import Length
from lazyarr.ops.elementwise import SIGN

if TYPE_CHECKING:
    from lazyarr.capture.outside.replay import Writer


def make_range(*args: Any) -> Any:
    bounds = [numbers.as_index(x) for x in args]
    if is_constant(tuple(bounds)):
        return natively(range, *bounds)
    if len(bounds) > 3:
        raise Raised(None)
    if len(bounds) == 3:
        numbers.check(lengths.bare(bounds[2]) != 0)
    return TracedRange(*([0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]))


class RangeValue(ConstantValue):
    def can_index(self) -> bool:
        return True

    def indexed(self) -> Indexed:
        numbers_ = self.subject
        return _items(len(numbers_), numbers_.start, numbers_.stop, numbers_.step)

    def backwards(self) -> Any:
        return iterator.iter_(self.subject[::-1]).made_by(reversed, self.subject)


@dataclass(eq=False)
class TracedRange(Symbolic):
    start: Any
    stop: Any
    step: Any

    @property
    def kind(self) -> type:
        return range

    @property
    def family(self) -> object:
        return range

    def attribute(self, name: str) -> Any:
        return getattr(self, name) if name in ("start", "stop", "step") else super().attribute(name)

    def length(self) -> Any:
        return call(max, self.indexed().length, 0)

    def truth(self) -> Condition:
        return operators.truth(self.length())

    def can_index(self) -> bool:
        return True

    def indexed(self) -> Indexed:
        start, stop, step = self.start, self.stop, self.step
        if type(known := lengths.bare(step)) in (int, Length):
            high, low = (stop, start) if known > 0 else (start, stop)
            span = high if type(low) is int and not low else operators.binary("sub", high, low)
            stride = abs(known)
        else:
            sign = python_number(SIGN(step._node))
            span, stride = operators.binary("sub", stop, start) * sign, step * sign
        span, stride = lengths.bare((span, stride))
        length = span if type(stride) is int and stride == 1 else (span - 1) // stride + 1
        return _items(lengths.shown(length), start, stop, step)

    def iterate(self) -> Iterator[Any]:
        return iterator.one_by_one(self.indexed)

    def backwards(self) -> Any:
        return iterator.backwards_by_position(self)

    def opened(self, opening: Opening) -> Any:
        return range(*map(operator.index, (self.start, self.stop, self.step)))

    def spelled(self, writer: Writer) -> str:
        return f"range(*{writer.value((self.start, self.stop, self.step))})"


def _items(length: Any, start: Any, stop: Any, step: Any) -> Indexed:
    def item(position: Any) -> Any:
        value = position if type(step) is int and step == 1 else position * step
        value = value if type(start) is int and not start else start + value
        if isinstance(value, Array):
            ragged.note_counter(value, start, stop, step)
        return value

    return Indexed(length, item)
