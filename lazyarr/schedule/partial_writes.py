"""Keeps a plan from storing those elements of an argument that Python leaves alone.

Another thread may be writing them. So the argument's new value is put as a chain of writes, each
of which stores only its own elements: `where(mask, new, old)` becomes a guarded update. What fits
no chain is computed from a copy of the argument, and stored where it differs from that copy.
"""

import functools
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from lazyarr.ir.dtypes import BOOL, c_strides
from lazyarr.ir.graph import equivalent, toposort
from lazyarr.ir.node import Node
from lazyarr.ir.trace import blaming
from lazyarr.ops.assembly import GATHER, SCATTER, UPDATE, may_repeat
from lazyarr.ops.elementwise import CAST, WHERE
from lazyarr.ops.movement import RESHAPE, Movement, Region, reshape, select, viewed, whole
from lazyarr.ops.sources import constant
from lazyarr.schedule.hazards import GUARDED_SCATTER, GUARDED_UPDATE, is_write
from lazyarr.schedule.instructions import Guard
from lazyarr.schedule.strided import moved

_MAX_CHOICES = 64


@dataclass
class PartialWrites:
    outputs: list[Node]
    chains: dict[Node, list[Node]] = field(default_factory=dict)
    """For each parameter that is only partly written: its writes, in order."""
    copies: list[Node] = field(default_factory=list)
    """They must be stored, so that each element is read from the argument once."""

    @property
    def pinned(self) -> set[Node]:
        """The writes that must be in place. The boxes of the others can be copied back."""
        found: set[Node] = set()
        for chain in self.chains.values():
            count = max((i for i, x in enumerate(chain, 1) if x.op is not UPDATE), default=0)
            found.update(chain[:count])
        return found


def passed_on(node: Node) -> Sequence[Node]:
    """Return the operands whose elements `node` may hold unwritten."""
    if node.op is WHERE:
        return node.inputs[1:]
    return node.inputs[:1] if is_write(node) or isinstance(node.op, Movement) else ()


def keeping(array: Node, nodes: Sequence[Node]) -> set[Node]:
    """Return `array`, and those of the ordered `nodes` that may hold its elements unwritten."""
    found = {array}
    for node in nodes:
        if not found.isdisjoint(passed_on(node)):
            found.add(node)
    return found


def partial_writes(
    outputs: Sequence[Node], written: Mapping[int, Node], strided: Set[Node]
) -> PartialWrites:
    """Return equal outputs. `written` has the parameter that some of them end up in."""
    found = PartialWrites(list(outputs))
    nodes = toposort(outputs) if written else []
    changes: dict[Node, Callable[[Node, dict[Node, Node]], Node]] = {}
    chains, merged = {}, {}
    for output, array in written.items():
        if not (array.size and passed_on(outputs[output])):
            continue
        finder = _WriteChainFinder(array, keeping(array, nodes), array in strided)
        try:
            chains[array] = finder.writes(outputs[output])
        except _NoChain:
            merged[output] = array
        changes.update(finder.guarded if chains.get(array) else {})
    new = {array: CAST(array, dtype=array.dtype) for array in merged.values()}
    found.copies = list(new.values())
    for node in nodes if changes or merged else ():
        if node in changes or any(x in new for x in node.inputs):
            with blaming(node.origin):
                rebuilt = node.with_inputs([new.get(x, x) for x in node.inputs])
                new[node] = changes[node](rebuilt, new) if node in changes else rebuilt
    found.outputs = [new.get(x, x) for x in outputs]
    found.chains = {x: [new.get(w, w) for w in chain] for x, chain in chains.items() if chain}
    for output, array in merged.items():
        with blaming(outputs[output].origin):
            operands = array, found.outputs[output], new[array]
            write = GUARDED_UPDATE(*operands, region=whole(array.shape), guard=Guard.CHANGED)
        found.outputs[output], found.chains[array] = write, [write]
    return found


def masked_part(write: Node) -> Node | None:
    """Return the `where` of a write such as `a[i][mask] = v`, which puts back what `mask` lacks."""
    base, value, *indices = write.inputs
    where = _unreshaped(value)
    if where.op is not WHERE or write.params.get("combine") is not None:
        return None
    if write.op is UPDATE:
        old, place = where.inputs[2], _place(select(base, write.params["region"]))
        return where if place and viewed(old) is viewed(base) and _place(old) == place else None
    old = _unreshaped(where.inputs[2])
    if old.op is not GATHER or len(old.inputs) != 1 + len(indices) or may_repeat(base, indices):
        return None
    return where if all(map(equivalent, old.inputs, (base, *indices))) else None


def _unreshaped(node: Node) -> Node:
    return node.inputs[0] if node.op is RESHAPE else node


class _NoChain(Exception):
    """A value cannot be put as writes to its array."""


class _WriteChainFinder:
    """Finds the writes that lead from `array` to its new value."""

    def __init__(self, array: Node, keeps: Set[Node], is_strided: bool) -> None:
        self._array, self._keeps, self._is_strided = array, keeps, is_strided
        self.guarded: dict[Node, Callable[[Node, dict[Node, Node]], Node]] = {}
        """How to make each guarded update, from its node and the other nodes that are rebuilt."""

    def writes(self, node: Node) -> list[Node]:
        chain: list[Node] = []
        inner: set[Node] = set()
        while node is not self._array:
            if node not in self._keeps:
                return []
            if node.op is RESHAPE and not self._is_strided:
                node = node.inputs[0]
                continue
            if is_write(node):
                base, value = node.inputs[:2]
                if node.op is UPDATE and value in self._keeps:
                    inner |= self._roots(value)
                    self._guard(node, base, value, node.params["region"])
                elif node.op is SCATTER and masked_part(node):
                    self.guarded[node] = _guarded_scatter
            else:
                base, *others = self._roots(node)
                fits = base.shape == node.shape if self._is_strided else base.size == node.size
                if others or not (fits and self._guard(node, base, node, whole(node.shape))):
                    if others or base is not self._array or not fits:
                        raise _NoChain
                    return []
            chain.append(node)
            node = base
        if inner - {self._array, *chain}:  # a write through a reshaped view, put back whole
            raise _NoChain
        return chain[::-1]

    def _roots(self, value: Node) -> set[Node]:
        """Return the versions of the array that `value` chooses among, or is a view of."""
        pending, seen = [value], {value}
        for node in pending:
            if not is_write(node):
                pending += (fresh := self._keeps & set(passed_on(node)) - seen)
                seen |= fresh
        if sum(node.op is WHERE for node in pending) > _MAX_CHOICES:
            raise _NoChain
        return {node for node in pending if node is self._array or is_write(node)}

    def _guard(self, node: Node, base: Node, value: Node, region: Region) -> bool:
        """Return whether `value` keeps some of `base[region]`, and so `node` needs a guard."""

        def mask(base: Node, value: Node) -> Node | bool:
            return _where_written(value, select(reshape(base, node.shape), region))

        def guarded(rebuilt: Node, new: dict[Node, Node]) -> Node:
            array = reshape(new.get(base, base), node.shape)
            values = rebuilt if value is node else rebuilt.inputs[1]
            where = _as_node(mask(array, values), values)
            return GUARDED_UPDATE(array, values, where, region=region, guard=Guard.TRUE)

        if mask(base, value) is True:
            return False
        self.guarded[node] = guarded
        return True


def _guarded_scatter(scatter: Node, _: object) -> Node:
    where = masked_part(scatter)
    assert where is not None
    mask = reshape(where.inputs[0], scatter.inputs[1].shape)
    return GUARDED_SCATTER(*scatter.inputs, mask, combine=None, guard=Guard.TRUE)


def _as_node(mask: Node | bool, like: Node) -> Node:
    return constant(mask, BOOL, like.shape) if isinstance(mask, bool) else mask


def _place(view: Node, movements: Sequence[Node] = ()) -> tuple[int, ...] | None:
    """Return the offset, lengths and strides of `view` in its array, after more `movements`."""
    movements = list(movements)
    shape = movements[0].shape if movements else view.shape
    while isinstance(view.op, Movement):
        movements.append(view)
        view = view.inputs[0]
    layout = 0, c_strides(view.shape)
    for movement in reversed(movements):
        if (following := moved(movement, layout)) is None:
            return None
        layout = following
    return layout[0], *(x for axis in zip(shape, layout[1]) if axis[0] > 1 for x in axis)


def _where_written(value: Node, old: Node) -> Node | bool:
    """Return where `value` is not simply chosen from the view `old`."""
    array, place = viewed(old), _place(old)

    @functools.cache
    def mask(node: Node, movements: tuple[Node, ...], depth: int) -> Node | bool:
        if node is array:
            return place is None or _place(node, movements) != place
        if depth > 4 * _MAX_CHOICES or is_write(node) or not passed_on(node):
            return True
        if node.op is not WHERE:
            inner = mask(node.inputs[0], (*movements, node), depth + 1)
            return inner if isinstance(inner, bool) else node.op(inner, **node.params)
        first, second = (mask(x, movements, depth + 1) for x in node.inputs[1:])
        if first is second:
            return first
        if first is True and second is False:
            return node.inputs[0]
        return WHERE(node.inputs[0], _as_node(first, node), _as_node(second, node))

    return mask(value, (), 0)
