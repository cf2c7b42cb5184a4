"""A group: nodes that one loop nest computes, each at the indices where it is wanted."""

from __future__ import annotations

import enum
import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from lazyarr.ir.affine import Affine, Index, flatten
from lazyarr.ir.dtypes import Shape, c_strides
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.native import Native
from lazyarr.ir.node import Node
from lazyarr.schedule.factors import Factors

# Trailing axes up to this long, with up to this many elements in all, may be unrolled.
_SHORT_AXIS = 4
TINY = 16
MIN_STREAM_BYTES = 16 << 10
"""Less memory than this stays in the cache, and needs no prefetching."""


class NestKind(enum.Enum):
    MAP = "map"
    REDUCE = "reduce"
    CUMULATIVE = "cumulative"
    SCATTER = "scatter"
    MATMUL = "matmul"
    NATIVE = "native"


@exact_equality
class Element(NamedTuple):
    """A node's value at an index."""

    node: Node
    index: Index  # type: ignore[assignment]


@exact_equality
class Computation(NamedTuple):
    element: Element
    operands: tuple[Element, ...]
    table: Element | None = None
    """What a gather loads. The operands are the variables that follow the group's own."""
    lengths: Shape = ()
    """For each operand of a gather, the length of the axis that it indexes."""


@exact_equality
class Sink(NamedTuple):
    """A value that leaves the group, for the memory of `target.node`."""

    target: Element
    operands: tuple[Element, ...]
    """The value, then any indices and any guard. For a product or native step, its operands."""
    lengths: Shape = ()
    """For each index of a scatter, the length of its axis."""


@dataclass(eq=False)
class Group:
    kind: NestKind
    from_end: int
    """How many tasks run after it. Groups are made from the outputs backwards."""
    extents: list[int]
    index: Index
    """The loops' position in the shape that they cover."""
    folded: frozenset[int]
    """The variables that are reduced or accumulated over."""
    short: frozenset[int]
    """The variables that may be unrolled."""
    sinks: list[Sink] = field(default_factory=list)
    computations: list[Computation] = field(default_factory=list)
    """Consumers before producers."""
    loads: list[Element] = field(default_factory=list)
    cuts: dict[int, set[int]] = field(default_factory=dict)
    """For a variable, the values at which a concat passes to another piece."""
    weight: int = 0
    """Rough size of the code."""
    streams: set[Hashable] = field(default_factory=set)
    """The separate runs of memory that it is known to load."""
    native: Native | None = None

    @property
    def iterations(self) -> int:
        return math.prod(self.extents)

    def add_stream(self, load: Element) -> None:
        """Count a load. Those that cover much the same memory, as in a stencil, count once."""
        address = flatten(load.index, load.node.shape)
        low, high = address.bounds(self.extents)
        if (high - low) * load.node.dtype.itemsize >= MIN_STREAM_BYTES:
            self.streams.add((load.node, address.terms, low // (high - low + 1)))

    def has_lookup(self, index: Index) -> bool:
        """Return whether `index` has a variable that is loaded, and is no loop's counter."""
        return any(v >= len(self.extents) for position in index for v, _ in position.terms)

    def copies(self, index: Index) -> int:
        """Return how many times unrolling would repeat the code for `index`."""
        if not self.short:
            return 1
        used = {v for position in index for v, _ in position.terms if v in self.short}
        return math.prod(self.extents[v] for v in used)

    def evaluations(self, index: Index) -> int:
        """Return how many times the loops would compute an element at `index`."""
        rolled = math.prod(n for v, n in enumerate(self.extents) if v not in self.short)
        return rolled * self.copies(index)

    def reuse(self, index: Index) -> int:
        """Return how many steps of inner loops an element at `index` stays the same for."""
        deepest = max((position.terms[-1][0] for position in index if position.terms), default=-1)
        return math.prod(self.extents[deepest + 1 :])


def new_group(
    kind: NestKind, from_end: int, factors: Factors, folded_axes: tuple[int, ...] = ()
) -> Group:
    """Return a group with a loop for each factor."""
    extents: list[int] = []
    index, folded = [], set()
    for axis, lengths in enumerate(factors):
        terms = []
        for length, stride in zip(lengths, c_strides(lengths)):
            if length != 1:
                if axis in folded_axes:
                    folded.add(len(extents))
                terms.append((len(extents), stride))
                extents.append(length)
        index.append(Affine(0, tuple(terms)))
    short, size = set(), 1
    if kind in (NestKind.MAP, NestKind.REDUCE):
        longest = TINY if math.prod(extents) <= TINY else _SHORT_AXIS
        for variable in reversed(range(len(extents))):
            size *= extents[variable]
            if variable in folded or extents[variable] > longest or size > TINY:
                break
            short.add(variable)
    return Group(kind, from_end, extents, tuple(index), frozenset(folded), frozenset(short))
