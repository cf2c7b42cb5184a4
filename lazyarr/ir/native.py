"""What a primitive's `native` rule gives: a function that the driver calls on tiles of problems."""

from collections.abc import Hashable
from dataclasses import dataclass

from lazyarr.ir.dtypes import NDArray, Shape

_ENOUGH_ROWS = 16

Loops = tuple[int, ...]
"""For each axis of an array, the number of the loop that goes along it."""


@dataclass(frozen=True, eq=False)
class Native:
    """Operands may have any strides. The result is in C order, and overlaps none of them."""

    code: Hashable
    """A record that decides the machine code. `cpu/native/` has an emitter for each kind."""
    loops: tuple[Loops, ...]
    """Of each operand, and then of the result."""
    separate: int
    """How many of the first loops go over separate problems. The last is cut into tiles."""
    work: int
    """Rough running time, in additions."""
    numbers: tuple[int, ...] = ()
    """What the code gets at run time, such as the addresses of functions."""
    scratch: int = 0
    """The bytes that each thread needs."""
    least_tile: int = 1
    calls_blas: bool = False
    table: NDArray | None = None
    """Keeps alive what an address among the `numbers` points to."""


def along(shape: Shape, axis: int, loop: int = 0) -> Loops:
    """Return the loops of an array with a problem for each row along `axis`.

    That axis gets inner loop number `loop`. Tiles are cut from the last long axis of the others.
    """
    others = [other for other in range(len(shape)) if other != axis]
    if others and shape[others[-1]] < _ENOUGH_ROWS:
        others.sort(key=lambda other: min(shape[other], _ENOUGH_ROWS))
    return tuple([others.index(i) if i != axis else len(others) + loop for i in range(len(shape))])
