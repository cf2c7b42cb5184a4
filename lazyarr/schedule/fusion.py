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

from lazyarr.ir.affine import ZERO, Affine, Index, counters, flatten, within
from lazyarr.ir.dtypes import Shape
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.facts import is_library_call, native_step
from lazyarr.ir.graph import PARAMETER
from lazyarr.ir.length import larger
from lazyarr.ir.native import Native
from lazyarr.ir.node import PICK, MultiOp, Node
from lazyarr.ops.assembly import CONCAT, GATHER, piece_regions
from lazyarr.ops.counting import counted_within
from lazyarr.ops.effects import CHECK
from lazyarr.ops.movement import BROADCAST, RESHAPE, Movement, through, viewed
from lazyarr.ops.reductions import CUMULATIVE, MATMUL, REDUCE
from lazyarr.ops.sources import CONSTANT
from lazyarr.schedule.costs import (
    ALL,
    MAX_REPEATS,
    Costs,
    Requests,
    is_inlinable,
    is_streamed,
    own_cost,
)
from lazyarr.schedule.cuts import cut_loops, is_short_concat, reached_pieces
from lazyarr.schedule.factors import Factors, find_factors, unsplit
from lazyarr.schedule.group import Computation, Element, Group, NestKind, Sink, new_group
from lazyarr.schedule.hazards import Hazards, is_write, owner

_MAX_WEIGHT = 600
_MAX_STREAMS = 14
"""Of loads in one loop. The hardware's prefetcher follows only a dozen or two."""
_STREAMS_WORTH_A_STAGE = 4
_MAX_UNRELATED_WEIGHT = 100
_MAX_SINKS = 12
_RECENT_GROUPS = 4


@dataclass(eq=False)
class NumpyStep:
    """A node that NumPy computes between kernels, and the nodes that receive its results."""

    node: Node
    results: list[Node]

    @property
    def sources(self) -> list[Node]:
        """The stored nodes that its operands are views of. Constants need no memory."""
        return [source for source in map(viewed, self.node.inputs) if source.op is not CONSTANT]


@exact_equality
class _OpenGroup(NamedTuple):
    """A group that further nodes may join."""

    group: Group
    shape: Shape
    axes: tuple[int, ...] | None
    """The axes that it folds."""


def _checks_all(check: Node, group: Group, index: Index) -> bool:
    """Return whether computing `check` at `index` looks at every element of its condition."""
    condition = check.inputs[0]
    if condition.op is CONSTANT:
        return True
    shape = condition.inputs[0].shape if condition.op is BROADCAST else condition.shape
    index = tuple(ZERO if length == 1 else i for i, length in zip(index, shape))
    if group.has_lookup(index):
        return False
    address, reached = flatten(index, shape), 1
    for step, variable in sorted((abs(step), variable) for variable, step in address.terms):
        if step != reached:
            return False
        reached *= group.extents[variable]
    return tuple(address.bounds(group.extents)) == (0, math.prod(shape) - 1)


class Fusion:
    """Splits `nodes` into `tasks`. `strided` nodes may not be C-ordered."""

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Node], strided: set[Node]) -> None:
        self._strided = strided
        self._factors = find_factors(nodes, strided)
        self._costs = Costs(nodes)
        self._requests: dict[Node, Requests] = defaultdict(dict)
        self._stored = dict.fromkeys(outputs, -1)
        """Nodes that must be in memory, with the `from_end` of the first task to load them."""
        self._picks: dict[Node, list[Node]] = defaultdict(list)
        self._hazards = Hazards(nodes, strided)
        self._open: deque[_OpenGroup] = deque(maxlen=_RECENT_GROUPS)
        self.tasks: list[Group | NumpyStep] = []
        for node in reversed(nodes):
            if node in self._stored or node in self._requests:
                self._place(node, self._requests.pop(node, {}))
        self.tasks.reverse()

    def _place(self, node: Node, requests: Requests) -> None:
        """Compute `node` in each group that requests it, or store it and have those load it.

        In softmax, the sum and the division both request `e = exp(x - m)`. It is too costly to
        compute twice, so it is stored. The sum's group wants it at its own index, so that group
        computes and stores it, and only the division loads it.
        """
        if node.op is CONSTANT or (
            node not in self._stored and self._should_inline(node, requests)
        ):
            for (group, index), share in requests.items():
                self._compute(group, Element(node, index), share)
            if node not in self._stored:
                return
            requests = {}
        reader = max([self._stored.get(node, -1), *(group.from_end for group, _ in requests)])
        joined = self._store(node, requests, reader)
        for group, index in requests:
            if group is not joined:
                group.loads.append(Element(node, index))
                group.weight += group.copies(index)

    def _should_inline(self, node: Node, requests: Requests) -> bool:
        if not is_inlinable(node):
            return False
        if node.op is CHECK and not any(_checks_all(node, *request) for request in requests):
            return False
        if any(group.weight > _MAX_WEIGHT for group, _ in requests):
            return not node.inputs
        if self._costs.streams[node] >= _STREAMS_WORTH_A_STAGE and any(
            len(group.streams) >= _MAX_STREAMS for group, _ in requests
        ):
            return False
        if self._hazards.would_delay_read(node, requests):
            return False
        if node.op is CONCAT:
            return len(requests) <= MAX_REPEATS and cut_loops(node, requests)
        return not node.inputs or self._costs.favour_inlining(node, requests)

    def _compute(self, group: Group, element: Element, share: int = ALL) -> None:
        """Have `group` compute `element` from its operands."""
        node, index = element
        group.weight += own_cost(node) * group.copies(index)
        table, lengths = None, tuple[int, ...]()
        if node.op is GATHER:
            source, *indices = node.inputs
            count = indices[0].ndim
            position, operands, lengths = self._addressed(
                group, node, indices, index[:count], share
            )
            table = self._load(group, source, position + index[count:], lengths)
        elif node.op is CONCAT:
            # A piece that is out of reach stands as the concat itself.
            operands = [
                self._want(group, *piece[0], share * piece[1] // ALL) if piece else element
                for piece in reached_pieces(group, element)
            ]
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
        group.computations.append(Computation(element, tuple(operands), table, lengths))

    def _addressed(
        self, group: Group, node: Node, indices: Sequence[Node], at: Index, share: int = ALL
    ) -> tuple[Index, list[Element], Shape]:
        """Return the position that the `indices` of a gather or scatter give, when read `at`.

        Each index that must be computed is a new variable, and comes with its element and the
        length of its axis. One that only counts, like `arange(n)`, is just its loop's variable.
        """
        position, operands, lengths = [], list[Element](), []
        for x, length in zip(indices, node.inputs[0].shape):
            counted = counted_within(x, at, group.extents, length)
            if counted is None:
                (counted,) = counters(1, len(group.extents) + len(operands))
                operands.append(self._want(group, x, at, share))
                lengths.append(length)
            position.append(counted)
        return tuple(position), operands, tuple(lengths)

    def _follow(self, group: Group, node: Node, index: Index, extents: Sequence[int]) -> Element:
        """Return the element that a view shows, as far as index arithmetic can tell."""
        smallest = Element(node, index)
        while isinstance(node.op, Movement):
            inner = through(node, index, extents)
            if inner is None:
                self._keep(node, group.from_end)
                break
            node, index = node.inputs[0], inner
            if node.size <= smallest.node.size:
                smallest = Element(node, index)
        if self._hazards.should_copy_early(smallest.node, group, Element(node, index)):
            self._keep(smallest.node, group.from_end)
            return smallest
        return Element(node, index)

    def _want(self, group: Group, node: Node, index: Index, share: int = ALL) -> Element:
        element = self._follow(group, node, index, group.extents)
        requests, key = self._requests[element.node], (group, element.index)
        requests[key] = larger(share, requests[key]) if key in requests else share
        if is_streamed(element.node):
            group.add_stream(element)
        return element

    def _load(self, group: Group, node: Node, index: Index, lookups: Sequence[int] = ()) -> Element:
        """Like `_want`, for an element that must come from memory."""
        element = self._follow(group, node, index, [*group.extents, *lookups])
        self._keep(element.node, group.from_end)
        group.loads.append(element)
        return element

    def _keep(self, node: Node, reader: int) -> None:
        self._stored[node] = max(self._stored.get(node, -1), reader)

    def _store(self, node: Node, requests: Requests, reader: int) -> Group | None:
        """Put `node` in memory before the task `reader` from the end. Return any group it joins."""
        op = node.op
        if op is PARAMETER:
            pass
        elif op is PICK:
            self._picks[node.inputs[0]].append(node)
            self._keep(node.inputs[0], reader)
        elif (array := owner(node, self._strided)) is not node:
            self._keep(array, reader)
        elif op is CONCAT and not is_short_concat(node):
            for piece, region in zip(node.inputs, piece_regions(node)):
                group = self._start(NestKind.MAP, self._factors_of(piece))
                self._sink(group, Element(node, within(group.index, region)), piece)
        elif isinstance(op, Movement) or is_inlinable(node):
            return self._store_map(node, requests, reader)
        elif op in (REDUCE, CUMULATIVE):
            self._store_fold(node, reader)
        elif is_write(node):
            self._store_write(node)
        elif native := native_step(node):
            self._store_native(node, native)
        elif op is MATMUL and not is_library_call(node):
            self._store_matmul(node)
        else:
            call = NumpyStep(node, self._picks[node] if isinstance(op, MultiOp) else [node])
            for source in call.sources:
                self._keep(source, len(self.tasks))
            self.tasks.append(call)
        return None

    def _factors_of(self, node: Node) -> Factors:
        return self._factors.get(node) or unsplit(node.shape)

    def _start(self, kind: NestKind, factors: Factors, folded: tuple[int, ...] = ()) -> Group:
        group = new_group(kind, len(self.tasks), factors, folded)
        self.tasks.append(group)
        return group

    def _sink(self, group: Group, target: Element, value: Node) -> None:
        group.sinks.append(Sink(target, (self._want(group, value, group.index),)))

    def _recent(self, shape: Shape, reader: int) -> list[_OpenGroup]:
        """Return the groups over `shape` that have room and run early enough, earliest first."""
        return [
            entry
            for entry in reversed(self._open)
            if entry.shape == shape
            and entry.group.from_end >= reader
            and len(entry.group.sinks) < _MAX_SINKS
            and entry.group.weight <= _MAX_WEIGHT
            and len(entry.group.streams) < _MAX_STREAMS
        ]

    def _store_map(self, node: Node, requests: Requests, reader: int) -> Group | None:
        if isinstance(node.op, Movement):
            (x,) = node.inputs
            if node.op is RESHAPE:  # of a strided array
                group = self._start(NestKind.MAP, unsplit(x.shape))
                flat = (ZERO,) * (node.ndim - 1) + (flatten(group.index, x.shape),)
                self._sink(group, Element(node, flat[: node.ndim]), x)
            else:
                group = self._start(NestKind.MAP, self._factors_of(node))
                inner = through(node, group.index, group.extents)
                assert inner is not None
                value = self._want(group, x, inner)
                group.sinks.append(Sink(Element(node, group.index), (value,)))
            return None
        host = None if node.op is CONCAT else self._host(node, requests, reader)
        group = host or self._start(NestKind.MAP, self._factors_of(node))
        if host is None:
            self._open.append(_OpenGroup(group, node.shape, None))
        element = Element(node, group.index)
        if node.op is CONCAT:
            cut_loops(node, {(group, group.index): ALL})
        group.sinks.append(Sink(element, (element,)))
        self._compute(group, element)
        return host

    def _host(self, node: Node, requests: Requests, reader: int) -> Group | None:
        """Return a group that can compute and store `node` as it goes."""
        for group, _, _ in self._recent(node.shape, reader):
            wanted = [index for other, index in requests if other is group]
            if self._stored.get(node, -1) < group.from_end and wanted in ([], [group.index]):
                is_small = group.kind is NestKind.MAP and group.weight <= _MAX_UNRELATED_WEIGHT
                shares_work = any(
                    (group, group.index) in self._requests.get(x, ()) for x in node.inputs
                )
                if wanted or is_small or (group.kind is NestKind.MAP and shares_work):
                    return group
        return None

    def _store_fold(self, node: Node, reader: int) -> None:
        (x,) = node.inputs
        if node.op is CUMULATIVE:
            kind, axes = NestKind.CUMULATIVE, (node.params["axis"],)
        else:
            kind, axes = NestKind.REDUCE, node.params["axes"]
        siblings = (e.group for e in self._recent(x.shape, reader + 1) if e.axes == axes)
        group = next((sibling for sibling in siblings if sibling.kind is kind), None)
        if group is None:
            group = self._start(kind, self._factors_of(x), axes)
            self._open.append(_OpenGroup(group, x.shape, axes))
        kept = (
            i
            for axis, i in enumerate(group.index)
            if kind is not NestKind.REDUCE or axis not in axes
        )
        self._sink(group, Element(node, tuple(kept)), x)

    def _store_write(self, node: Node) -> None:
        base, value, *indices = node.inputs
        guards = [indices.pop()] if "guard" in node.params else []
        group = self._start(NestKind.SCATTER if indices else NestKind.MAP, self._factors_of(value))
        self._open.clear()  # joining a later group would put a read after this write
        if base.op is not CONSTANT:
            self._keep(base, group.from_end)
        self._hazards.add_write(node, group)
        if indices:
            count = indices[0].ndim
            group.sinks.append(Sink(Element(node, ()), ()))
            position, operands, lengths = self._addressed(group, node, indices, group.index[:count])
            target = Element(node, position + group.index[count:])
        else:
            target = Element(node, within(group.index, node.params["region"]))
            group.sinks.append(Sink(target, ()))  # `clashes` needs it while the value is wanted
            operands, lengths = [], ()
        operands += [self._want(group, x, group.index) for x in guards]
        group.sinks[0] = Sink(target, (self._want(group, value, group.index), *operands), lengths)

    def _store_native(self, node: Node, native: Native) -> None:
        arrays = list(zip((*node.inputs, node), native.loops))
        lengths = {loop: n for x, loops in arrays for loop, n in zip(loops, x.shape)}
        shape = tuple([lengths[loop] for loop in range(len(lengths))])
        inner = tuple(range(native.separate, len(shape)))
        group = self._start(NestKind.NATIVE, unsplit(shape), inner)
        group.native = native
        *operands, result = (Element(x, tuple([group.index[i] for i in at])) for x, at in arrays)
        group.sinks.append(Sink(result, tuple([self._load(group, *x) for x in operands])))

    def _store_matmul(self, node: Node) -> None:
        a, b = node.inputs
        group = self._start(NestKind.MATMUL, unsplit((*node.shape, a.shape[-1])), (node.ndim,))
        *batch, row, column, step = group.index
        factors = (
            self._load(group, a, (*batch, row, step)),
            self._load(group, b, (*batch, step, column)),
        )
        group.sinks.append(Sink(Element(node, (*batch, row, column)), factors))
