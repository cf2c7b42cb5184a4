"""The record of each array's memory, and what a write to one array does to those that share it.

After `p = a if c else b`, the cell of `p` is a new one, with `a` and `b` as its partners. A write
to any of them makes its partners stale, and capture gives up only if a stale value is then used.
A copy that stands for a view has its array as a partner, and all of that array's partners too.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple
from weakref import WeakSet

from lazyarr.api.arrays.cell import Cell
from lazyarr.capture import context
from lazyarr.capture.context import current, refuse
from lazyarr.capture.flow.scopes import touch
from lazyarr.ir.dtypes import BOOL
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import parameter
from lazyarr.ir.node import Node
from lazyarr.ir.trace import blaming
from lazyarr.ops.elementwise import NOT_EQUAL
from lazyarr.ops.sources import constant


class Gaps(enum.IntEnum):
    """How far apart neighbours may lie in memory. A later one includes the earlier."""

    NONE = 0
    EVEN = 1
    """As in `z.real` or a column. A reshape is still a view, but `ravel` copies."""
    ANY = 2


@exact_equality
class Arrangement(NamedTuple):
    """How NumPy's array would lie in memory."""

    axes: tuple[int, ...] | None
    """From the largest stride to the smallest, or None if that is unknown."""
    gaps: Gaps

    def merged(self, other: Arrangement) -> Arrangement:
        if self.axes != other.axes:
            return Arrangement(None, Gaps.ANY)
        return Arrangement(self.axes, max(self.gaps, other.gaps))


@exact_equality
class Viewed(NamedTuple):
    cell: Cell
    part: str = ""
    """Whether it is the "real" or the "imag" part, whose writes are passed on to `cell`."""
    bounds: tuple[float, float] = (-math.inf, math.inf)
    """The addresses between which its phantom lies."""

    def excludes(self, other: Viewed | None) -> bool:
        if other is None or other.cell is not self.cell:
            return False
        (start, stop), (other_start, other_stop) = self.bounds, other.bounds
        is_apart = stop <= other_start or other_stop <= start
        return is_apart or {self.part, other.part} == {"real", "imag"}


@dataclass
class Ownership:
    """Which of the caller's arrays a joined array is, if any."""

    tag: Node
    """The number of that array, or -1."""
    inputs: frozenset[Cell]
    is_known: bool
    """False if it may also be a view of one."""
    is_carry: bool = False

    def is_seldom_input(self) -> bool:
        """Return whether to guess, at a write, that it is none of them."""
        can_check = self.is_known and not current().is_transformed
        return can_check and not self.is_carry and not context.misses("alias")


class Memory:
    """All that is known of a cell's memory, beyond its strides. The defaults describe a new one."""

    hidden: Arrangement | None = None
    """If its order is unknown, or it has gaps that its strides do not show."""
    ownership: Ownership | None = None
    choices: frozenset[Cell] = frozenset()
    """Links, both ways, an array that a branch or loop has chosen and those that it may be."""
    same_as: Mapping[Cell, Node] = MappingProxyType({})
    """For some of those, whether it is that very array. If not, the two share nothing."""
    viewed: Viewed | None = None
    """For a copy that stands for one of NumPy's views, what it would show."""
    view_copies: Collection[Cell] = ()
    """The reverse of `viewed`."""
    read_only = ""
    """Why a write could not reach all that shares it, if so."""
    listing: tuple[int, Node] | None = None
    """If a loop has put it in a list: the list's `id`, and the position there."""
    quickest_order: tuple[int, ...] | None = None
    """For a result of lazyarr's own functions, which may be returned in any order."""
    is_mapped = False
    """Whether it is a caller's `np.memmap`, whose class NumPy passes on."""
    is_reread = False
    """Whether it stands for several reads of a table, each of which may give a new array."""
    may_be_listed = False
    """Whether a list may hold it already: it is a carry, or has been appended."""


def memory_of(cell: Cell) -> Memory:
    table = current().memory
    return table.get(cell) or table.setdefault(cell, Memory())


def partners(cell: Cell, *, with_ended: bool = False) -> set[Cell]:
    """Return the cells that may share memory with `cell`. Those of ended scopes are left out."""
    # `a` and `b` are not partners through `p`, so two choices are never followed in a row.
    pending = [(cell, False)]
    met = set(pending)
    for other, is_chosen in pending:
        memory = memory_of(other)
        steps = {(x, False) for x in memory.view_copies}
        if memory.viewed:
            steps.add((memory.viewed.cell, False))
        if not is_chosen:
            steps |= {(x, True) for x in memory.choices}
        pending += steps - met
        met |= steps
    found = {other for other, _ in met if other is not cell}
    if found and (own := memory_of(cell).viewed):
        found = {x for x in found if not own.excludes(memory_of(x).viewed)}
    return {x for x in found if with_ended or x.trace is None or not x.trace.closed}


def pair(first: Cell, second: Cell) -> None:
    memory_of(first).choices |= {second}
    memory_of(second).choices |= {first}


def sameness(first: Cell, second: Cell) -> Node | None:
    """Return whether two cells are one array, unless they may share memory in another way."""
    if first is second or second not in partners(first, with_ended=True):
        return constant(first is second, BOOL)
    return memory_of(first).same_as.get(second)


def note_sameness(first: Cell, second: Cell, is_same: Node) -> None:
    for one, other in (first, second), (second, first):
        memory_of(one).same_as = {**memory_of(one).same_as, other: is_same}


def may_be_mapped(cell: Cell) -> bool:
    return any(memory_of(x).is_mapped for x in (cell, *partners(cell)))


def stand_for_view(copy: Cell, viewed: Viewed) -> None:
    memory_of(copy).viewed, shown = viewed, memory_of(viewed.cell)
    if not isinstance(shown.view_copies, WeakSet):
        shown.view_copies = WeakSet()
    shown.view_copies.add(copy)


def forbid_writes(cell: Cell, reason: str) -> None:
    memory = memory_of(cell)
    current().listings.count += not memory.read_only
    memory.read_only = reason


def is_stale(node: Node) -> bool:
    return node in current().stale


def refuse_stale(nodes: Iterable[Node]) -> None:
    for node in current().stale.intersection(nodes):
        with blaming(node.origin):
            refuse("it writes to an array that may share memory with one that it uses later")


def make_stale(cell: Cell) -> None:
    if not is_stale(cell.node):
        capture = current()
        node = touch(cell).node = parameter(cell.node.spec, capture.trace)
        capture.stale.add(node)


def before_write(cell: Cell) -> None:
    memory = memory_of(cell)
    if memory.read_only:
        refuse(memory.read_only)
    touch(cell)
    if memory.viewed and memory.viewed.part:  # its array comes here next
        return
    owner = memory.ownership
    for other in partners(cell):
        if owner and other in owner.inputs and owner.is_seldom_input():
            context.guess(NOT_EQUAL(owner.tag, current().arrays[other].number), "alias")
        else:
            make_stale(other)
