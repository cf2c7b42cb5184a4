"""The real or imaginary part of a complex array, whose writes reach that array."""

import weakref
from collections.abc import Callable

from lazyarr.api.arrays import views, writing
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.api.arrays.cell import Cell
from lazyarr.ir.node import Node
from lazyarr.ops.elementwise import COMPLEX, IMAG, REAL, Elementwise


class _PartCell(Cell):
    """Passes each write on to the complex array. It does not see later writes to that array."""

    __slots__ = ("op", "whole", "whole_view")

    def __init__(self, op: Elementwise, z: Array) -> None:
        super().__init__(op(z._node))
        # Weak, so that keeping `ifft(x).real` does not keep the complex values too.
        self.op, self.whole, self.whole_view = op, weakref.ref(z._cell), z._view

    def check_writable(self) -> None:
        super().check_writable()
        if (whole := self.whole()) is not None:
            whole.check_writable()

    def exclusive_memory(self) -> None:
        return None

    def writable_memory(self) -> None:
        return None

    def update(self, change: Callable[[Node], Node]) -> None:
        def change_part(base: Node) -> Node:
            z = views.read(base, self.whole_view)
            parts = {REAL: REAL(z), IMAG: IMAG(z)}
            parts[self.op] = change(parts[self.op])
            return writing.written(base, self.whole_view, COMPLEX(*parts.values()))

        if (whole := self.whole()) is None:
            super().update(change)
        else:
            whole.update(change_part)
            super().update(lambda _: self.op(views.read(whole.node, self.whole_view)))


def part_of(op: Elementwise, z: Array) -> Array:
    """Return the `REAL` or `IMAG` part of a complex array."""
    part = wrap(op(z._node), z._kind)
    if z._kind is Kind.ARRAY and not views.is_broadcast(z._view):
        part._cell = _PartCell(op, z)
    return part
