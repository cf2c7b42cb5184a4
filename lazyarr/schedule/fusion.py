"""Fusion: which nodes are stored, and which loop nest computes each of the others.

One sweep from outputs to inputs. By the time it reaches a node, it knows every group that wants
the node and at which indices. It either computes the node there, or stores it, which starts a
new group or joins a recent one.
"""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lazyarr.ir.dtypes import Shape
from lazyarr.ir.facts import is_library_call
from lazyarr.ir.graph import PARAMETER
from lazyarr.ir.node import PICK, MultiOp, Node
from lazyarr.ops.assembly import CONCAT, GATHER, SCATTER, UPDATE, piece_regions
from lazyarr.ops.movement import RESHAPE, Movement, viewed
from lazyarr.ops.reductions import CUMULATIVE, MATMUL, REDUCE
from lazyarr.ops.sources import CONSTANT, IOTA
from lazyarr.schedule.affine import ZERO, Affine, Index, are_disjoint, flatten, through, within
from lazyarr.schedule.costs import MAX_REPEATS, Costs, Requests, is_inlinable, own_cost
from lazyarr.schedule.factors import Factors, find_factors, unsplit
from lazyarr.schedule.group import Computation, Element, Group, Kind, Sink, new_group

_MAX_WEIGHT = 600
_GATHER_WEIGHT = 36
"""Each reads its own stream of indices, and prefetching follows only a dozen or two."""
_MAX_UNRELATED_WEIGHT = 100
_MAX_SINKS = 12
_MAX_BOXES = 32
_RECENT_GROUPS = 4


@dataclass(eq=False)
class LibraryCall:
    """A node that NumPy computes between kernels, and the nodes that receive its results."""

    node: Node
    results: list[Node]

    @property
    def sources(self) -> list[Node]:
        """The stored nodes that its operands are views of. Constants need no memory."""
        return [source for source in map(viewed, self.node.inputs) if source.op is not CONSTANT]


class _Open(NamedTuple):
    """A group that further nodes may join."""

    group: Group
    shape: Shape
    axes: tuple[int, ...] | None
    """The axes that it folds."""


class Fusion:
    """Splits `nodes` into `tasks`. `strided` parameters are not C-ordered."""

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Node], strided: set[Node]) -> None:
        self._strided = strided
        self._factors = find_factors(nodes, strided)
        self._costs = Costs(nodes)
        self._requests: dict[Node, Requests] = defaultdict(dict)
        self._stored = dict.fromkeys(outputs, -1)
        """Nodes that must be in memory, with the highest rank that reads them from there."""
        self._picks: dict[Node, list[Node]] = defaultdict(list)
        writes = [n for n in nodes if n.op in (UPDATE, SCATTER) and n.inputs[0].op is not CONSTANT]
        self._writer = {self.home(node.inputs[0]): node for node in writes}
        """For each array that is written, the last write: the one that may be in place."""
        self._writing_group: dict[Node, Group] = {}
        self._open: deque[_Open] = deque(maxlen=_RECENT_GROUPS)
        self.tasks: list[Group | LibraryCall] = []
        for node in reversed(nodes):
            if node in self._stored or node in self._requests:
                self._place(node, self._requests.pop(node, {}))
        self.tasks.reverse()

    def home(self, node: Node) -> Node:
        """Return the node whose memory a stored `node` is: a reshape shares its input's."""
        while node.op is RESHAPE and node.inputs[0] not in self._strided:
            node = node.inputs[0]
        return node

    def clashes(self, group: Group, read: Element) -> bool:
        """Return whether the write that `group` does in place could change what it reads."""
        written = group.sinks[0].target
        if group.kind is Kind.SCATTER or _has_lookup(group, read.index):
            return True
        if not group.extents:  # its one element is written last
            return False
        ours, theirs = (flatten(index, node.shape) for node, index in (read, written))
        if ours == theirs or are_disjoint((ours,), (theirs,), group.extents):
            return False
        same_axes = read.node.shape == written.node.shape
        return not (same_axes and are_disjoint(read.index, written.index, group.extents))

    def _place(self, node: Node, requests: Requests) -> None:
        if node.op is CONSTANT or (
            node not in self._stored and self._should_inline(node, requests)
        ):
            for (group, index), share in requests.items():
                self._compute(group, Element(node, index), share)
            if node not in self._stored:
                return
            requests = {}
        reader = max([self._stored.get(node, -1), *(group.rank for group, _ in requests)])
        joined = self._store(node, requests, reader)
        for group, index in requests:
            if group is not joined:
                group.loads.append(Element(node, index))
                group.weight += group.copies(index)

    def _should_inline(self, node: Node, requests: Requests) -> bool:
        if not is_inlinable(node):
            return False
        if any(group.weight > _MAX_WEIGHT for group, _ in requests):
            return node.op is IOTA
        if self._would_outlive_operand(node, requests):
            return False
        if node.op is CONCAT:
            return len(requests) <= MAX_REPEATS and self._cut(node, requests)
        return node.op is IOTA or self._costs.favour_inlining(node, requests)

    def _would_outlive_operand(self, node: Node, requests: Requests) -> bool:
        """Return whether inlining `node` would delay a read until after the array is written."""
        for source in node.inputs:
            array = viewed(source)
            writer = self._writing_group.get(array)
            if writer is None:
                continue
            if node.op is GATHER and 2 * node.size <= array.size:  # it clashes with any write
                return any(group.rank <= writer.rank for group, _ in requests)
            if node.size <= array.size <= 2 * source.size:
                return any(group.rank < writer.rank for group, _ in requests)
        return False

    def _cut(self, node: Node, requests: Requests) -> bool:
        """Cut the groups' loops where they cross between pieces, unless one cannot be cut."""
        axis = node.params["axis"]
        starts = [region[axis].start for region in piece_regions(node)[1:]]
        planned = {group: dict(group.cuts) for group, _ in requests}
        for group, index in requests:
            position = index[axis]
            if not position.terms:
                continue
            (variable, step), *others = position.terms
            if others or variable in group.folded or group.kind is Kind.SCATTER:
                return False
            ahead = [start - position.constant for start in starts]
            firsts = [-(-gap // step) if step > 0 else gap // step + 1 for gap in ahead]
            inside = {first for first in firsts if 0 < first < group.extents[variable]}
            planned[group][variable] = planned[group].get(variable, set()) | inside
        for group, cuts in planned.items():
            if math.prod(len(c) + 1 for v, c in cuts.items() if v not in group.short) > _MAX_BOXES:
                return False
        for group, cuts in planned.items():
            group.cuts = cuts
        return True

    def _compute(self, group: Group, element: Element, share: float = 1.0) -> None:
        """Have `group` compute `element` from its operands."""
        node, index = element
        group.weight += own_cost(node) * group.copies(index)
        table = None
        if node.op is GATHER:
            group.weight += _GATHER_WEIGHT
            source, *indices = node.inputs
            count = indices[0].ndim
            operands = [self._want(group, x, index[:count], share) for x in indices]
            position = _lookups(group, len(indices)) + index[count:]
            table = self._load(group, source, position, source.shape[: len(indices)])
        elif node.op is CONCAT:
            operands = self._want_pieces(group, element, share)
        elif node.op is REDUCE:
            (x,), axes = node.inputs, node.params["axes"]
            operands = []
            for point in itertools.product(*(range(x.shape[axis]) for axis in axes)):
                full = list(index)
                for axis, position_on_axis in zip(axes, point):
                    full.insert(axis, Affine(position_on_axis))
                operands.append(self._want(group, x, tuple(full), share))
        else:
            operands = [self._want(group, x, index, share) for x in node.inputs]
        group.computations.append(Computation(element, tuple(operands), table))

    def _want_pieces(self, group: Group, element: Element, share: float) -> list[Element]:
        """Ask for the pieces that the index can reach. Any other stands as the concat itself."""
        (node, index), operands = element, []
        axis = node.params["axis"]
        low, high = index[axis].bounds(group.extents)
        for piece, region in zip(node.inputs, piece_regions(node)):
            start, stop = region[axis].start, region[axis].stop
            reached = min(stop, high + 1) - max(start, low)
            if reached <= 0:
                operands.append(element)
                continue
            inside = index[axis].scaled(1, -start) if stop - start > 1 else ZERO
            position = (*index[:axis], inside, *index[axis + 1 :])
            unrolled = any(variable in group.short for variable, _ in index[axis].terms)
            part = 1 if unrolled and stop - start == 1 else reached / (high + 1 - low)
            operands.append(self._want(group, piece, position, share * part))
        return operands

    def _follow(self, group: Group, node: Node, index: Index, extents: Sequence[int]) -> Element:
        """Return the element that a view shows, as far as index arithmetic can tell."""
        smallest = Element(node, index)
        while isinstance(node.op, Movement):
            inner = through(node, index, extents)
            if inner is None:
                self._keep(node, group.rank)
                break
            node, index = node.inputs[0], inner
            if node.size <= smallest.node.size:
                smallest = Element(node, index)
        array = self.home(node)
        if array in self._writer and 2 * smallest.node.size <= array.size:
            # Copying a small part early lets the whole array be written in place.
            writer = self._writing_group.get(array)
            too_late = writer is None or writer.rank > group.rank
            if too_late or (writer is group and self.clashes(group, Element(node, index))):
                self._keep(smallest.node, group.rank)
                return smallest
        return Element(node, index)

    def _want(self, group: Group, node: Node, index: Index, share: float = 1.0) -> Element:
        element = self._follow(group, node, index, group.extents)
        requests, key = self._requests[element.node], (group, element.index)
        requests[key] = max(share, requests.get(key, 0))
        return element

    def _load(self, group: Group, node: Node, index: Index, lookups: Sequence[int] = ()) -> Element:
        """Like `_want`, for an element that must come from memory."""
        element = self._follow(group, node, index, [*group.extents, *lookups])
        self._keep(element.node, group.rank)
        group.loads.append(element)
        return element

    def _keep(self, node: Node, reader: int) -> None:
        self._stored[node] = max(self._stored.get(node, -1), reader)

    def _store(self, node: Node, requests: Requests, reader: int) -> Group | None:
        """Put `node` in memory before rank `reader` runs. Return the group that it joined."""
        op = node.op
        if op is PARAMETER:
            pass
        elif op is PICK:
            self._picks[node.inputs[0]].append(node)
            self._keep(node.inputs[0], reader)
        elif self.home(node) is not node:
            self._keep(self.home(node), reader)
        elif op is CONCAT and not self._is_short_concat(node):
            for piece, region in zip(node.inputs, piece_regions(node)):
                group = self._start(Kind.MAP, self._factors_of(piece))
                self._sink(group, Element(node, within(group.index, region)), piece)
        elif isinstance(op, Movement) or is_inlinable(node):
            return self._store_map(node, requests, reader)
        elif op in (REDUCE, CUMULATIVE):
            self._store_fold(node, reader)
        elif op in (UPDATE, SCATTER):
            self._store_write(node)
        elif op is MATMUL and not is_library_call(node):
            self._store_matmul(node)
        else:
            call = LibraryCall(node, self._picks[node] if isinstance(op, MultiOp) else [node])
            for source in call.sources:
                self._keep(source, len(self.tasks))
            self.tasks.append(call)
        return None

    def _is_short_concat(self, node: Node) -> bool:
        group = new_group(Kind.MAP, 0, unsplit(node.shape))
        unrolled = all(v in group.short for v, _ in group.index[node.params["axis"]].terms)
        return unrolled and is_inlinable(node)

    def _factors_of(self, node: Node) -> Factors:
        return self._factors.get(node) or unsplit(node.shape)

    def _start(self, kind: Kind, factors: Factors, folded: tuple[int, ...] = ()) -> Group:
        group = new_group(kind, len(self.tasks), factors, folded)
        self.tasks.append(group)
        return group

    def _sink(self, group: Group, target: Element, value: Node) -> None:
        group.sinks.append(Sink(target, (self._want(group, value, group.index),)))

    def _recent(self, shape: Shape, reader: int) -> list[_Open]:
        """Return the groups over `shape` that have room and run early enough, earliest first."""
        return [
            entry
            for entry in reversed(self._open)
            if entry.shape == shape
            and entry.group.rank >= reader
            and len(entry.group.sinks) < _MAX_SINKS
            and entry.group.weight <= _MAX_WEIGHT
        ]

    def _store_map(self, node: Node, requests: Requests, reader: int) -> Group | None:
        if isinstance(node.op, Movement):
            (x,) = node.inputs
            if node.op is RESHAPE:  # of a strided parameter
                group = self._start(Kind.MAP, unsplit(x.shape))
                flat = (ZERO,) * (node.ndim - 1) + (flatten(group.index, x.shape),)
                self._sink(group, Element(node, flat[: node.ndim]), x)
            else:
                group = self._start(Kind.MAP, self._factors_of(node))
                inner = through(node, group.index, group.extents)
                assert inner is not None
                value = self._want(group, x, inner)
                group.sinks.append(Sink(Element(node, group.index), (value,)))
            return None
        host = None if node.op is CONCAT else self._host(node, requests, reader)
        group = host or self._start(Kind.MAP, self._factors_of(node))
        if host is None:
            self._open.append(_Open(group, node.shape, None))
        element = Element(node, group.index)
        if node.op is CONCAT:
            self._cut(node, {(group, group.index): 1})
        group.sinks.append(Sink(element, (element,)))
        self._compute(group, element)
        return host

    def _host(self, node: Node, requests: Requests, reader: int) -> Group | None:
        """Return a group that can compute and store `node` as it goes."""
        for group, _, _ in self._recent(node.shape, reader):
            wanted = [index for other, index in requests if other is group]
            if self._stored.get(node, -1) < group.rank and wanted in ([], [group.index]):
                is_small = group.kind is Kind.MAP and group.weight <= _MAX_UNRELATED_WEIGHT
                shares_work = any(
                    (group, group.index) in self._requests.get(x, ()) for x in node.inputs
                )
                if wanted or is_small or (group.kind is Kind.MAP and shares_work):
                    return group
        return None

    def _store_fold(self, node: Node, reader: int) -> None:
        (x,) = node.inputs
        if node.op is CUMULATIVE:
            kind, axes = Kind.CUMULATIVE, (node.params["axis"],)
        else:
            kind, axes = Kind.REDUCE, node.params["axes"]
        siblings = (e.group for e in self._recent(x.shape, reader + 1) if e.axes == axes)
        group = next((sibling for sibling in siblings if sibling.kind is kind), None)
        if group is None:
            group = self._start(kind, self._factors_of(x), axes)
            self._open.append(_Open(group, x.shape, axes))
        kept = (
            i for axis, i in enumerate(group.index) if kind is not Kind.REDUCE or axis not in axes
        )
        self._sink(group, Element(node, tuple(kept)), x)

    def _store_write(self, node: Node) -> None:
        base, value, *indices = node.inputs
        group = self._start(Kind.SCATTER if indices else Kind.MAP, self._factors_of(value))
        self._open.clear()  # joining a later group would put a read after this write
        if base.op is not CONSTANT:
            self._keep(base, group.rank)
        if self._writer.get(self.home(base)) is node:
            self._writing_group[self.home(base)] = group
        count = indices[0].ndim if indices else 0
        if indices:
            target = _lookups(group, len(indices)) + group.index[count:]
        else:
            target = within(group.index, node.params["region"])
        group.sinks.append(Sink(Element(node, target), ()))  # `clashes` needs the target
        positions = [self._want(group, x, group.index[:count]) for x in indices]
        operands = (self._want(group, value, group.index), *positions)
        group.sinks[0] = Sink(Element(node, target), operands)

    def _store_matmul(self, node: Node) -> None:
        a, b = node.inputs
        group = self._start(Kind.MATMUL, unsplit((*node.shape, a.shape[-1])), (node.ndim,))
        *batch, row, column, step = group.index
        factors = (
            self._load(group, a, (*batch, row, step)),
            self._load(group, b, (*batch, step, column)),
        )
        group.sinks.append(Sink(Element(node, (*batch, row, column)), factors))


def _lookups(group: Group, count: int) -> Index:
    """Return variables for positions that are loaded: they follow the loops' own."""
    return tuple(Affine(0, ((len(group.extents) + i, 1),)) for i in range(count))


def _has_lookup(group: Group, index: Index) -> bool:
    return any(v >= len(group.extents) for position in index for v, _ in position.terms)
