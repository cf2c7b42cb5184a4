"""The body of a loop while it is built or changed, and its reduction to what is needed."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from lazyarr.control.graphs import dependents, may_fail
from lazyarr.ir.dtypes import INT64
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.facts import is_library_call
from lazyarr.ir.graph import parameter, substitute, toposort
from lazyarr.ir.node import PICK, Node, Spec
from lazyarr.ops.effects import COMMIT
from lazyarr.ops.elementwise import ADD, DIVISION, SUBTRACT, Elementwise
from lazyarr.ops.movement import RESHAPE
from lazyarr.ops.reductions import CUMULATIVE, MATMUL, REDUCE
from lazyarr.ops.sources import CONSTANT

_IN_REGISTERS = 16

# `total + term`, for a carry `total` whose terms a loop may add in any order, as `sum` does.
UNORDERED_ADD = Elementwise(
    name="unordered_add",
    infer=lambda total, term: total.spec,
    numpy=np.add,
    jvp=ADD.jvp,
)


def is_costly(node: Node) -> bool:
    """Return whether reading a stored value of `node` is quicker than computing it again."""
    if isinstance(node.op, Elementwise):
        return node.op.cost >= DIVISION
    is_call = is_library_call(node) or node.op.mapped_axes is not None  # even one that expands
    return is_call or node.op in (PICK, REDUCE, CUMULATIVE, MATMUL)


def shrinks(node: Node) -> bool:
    """Return whether `node` is smaller than an operand, as a part of it is."""
    return any(node.size < source.size for source in node.inputs)


def stride(leaf: Node, update: Node) -> int | None:
    """Return what each step adds to a carry, if that is a constant integer."""
    if (
        leaf.spec != Spec((), INT64)
        or update.op not in (ADD, SUBTRACT)
        or update.inputs[0] is not leaf
    ):
        return None
    step, sign = update.inputs[1], 1 if update.op is ADD else -1
    return sign * int(step.params["value"]) if step.op is CONSTANT else None


def _reshapes(node: Node, sources: Container[Node]) -> bool:
    return node.op is RESHAPE and node.inputs[0] in sources


@exact_equality
class Closed(NamedTuple):
    """A body's next carries and other outputs, and the leaves that they need."""

    outputs: list[Node]
    carries: dict[Node, Node]
    sequences: dict[Node, Node]
    constants: dict[Node, Node]

    @property
    def inputs(self) -> list[Node]:
        return [*self.carries.values(), *self.sequences.values(), *self.constants.values()]


class Body:
    """Nodes that describe one step. Each table maps leaves inside the loop to values outside."""

    def __init__(self) -> None:
        self.carries: dict[Node, Node] = {}
        self.sequences: dict[Node, Node] = {}
        self.constants: dict[Node, Node] = {}
        self.updates: dict[Node, Node] = {}
        """For each carry, its value in the next step."""
        self.index = parameter(Spec((), INT64))
        """Of a scan's step. It counts down in a sweep that goes backwards."""
        self.sweeps: dict[Node, int] = {}
        """For the leaves of a scan, unless it is zero."""

    def carry(self, initial: Node) -> Node:
        self.carries[leaf := parameter(initial.spec)] = initial
        return leaf

    def row(self, sequence: Node) -> Node:
        self.sequences[leaf := parameter(Spec(sequence.shape[1:], sequence.dtype))] = sequence
        return leaf

    def constant(self, value: Node) -> Node:
        self.constants[leaf := parameter(value.spec)] = value
        return leaf

    def leaves_for(self, inputs: Sequence[Node], carries: int, sequences: int = 0) -> list[Node]:
        """Return a leaf for each of a loop's inputs: carries, then sequences, then constants."""
        return [
            *map(self.carry, inputs[:carries]),
            *map(self.row, inputs[carries : carries + sequences]),
            *map(self.constant, inputs[carries + sequences :]),
        ]

    def advance(self, carries: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
        """Take the first `outputs` as the updates of `carries`, and return the rest."""
        self.updates.update(zip(carries, outputs))
        return list(outputs[len(carries) :])

    def replace(self, leaves: dict[Node, Node], outputs: Sequence[Node]) -> list[Node]:
        """Put other nodes in place of some `leaves`. Return the `outputs` with that done."""
        if not leaves:
            return list(outputs)
        new = {x: x for x in (*self.sequences, *self.constants)} | leaves
        roots = [*self.updates.values(), *outputs]
        for node in toposort(roots, stop=new.__contains__):  # all are remade, to keep their order
            if node not in new:
                new[node] = node.with_inputs([new[x] for x in node.inputs]) if node.inputs else node
        return self.advance([*self.updates], [new[root] for root in roots])

    def reached_by(self, leaves: Iterable[Node]) -> set[Node]:
        """Return `leaves`, and the carries that come to depend on them."""
        found, order = set(leaves), toposort(self.updates.values())
        while True:
            reached = dependents(order, found)
            if not (more := {x for x in self.carries if self.updates[x] in reached} - found):
                return found
            found |= more

    def carries_beneath(self, roots: Sequence[Node], among: Container[Node]) -> list[Node]:
        """Return the carries `among` some that `roots` depend on, in this or an earlier step."""
        return [x for x in self._needed(roots, self.constants) if x in self.carries and x in among]

    def close(
        self,
        finals: Sequence[Node],
        outputs: Sequence[Node],
        *,
        may_idle: bool,
        hoists: bool = True,
    ) -> Closed:
        """Return the least loop that gives `outputs` in each step, and the `finals` that change.

        If it `hoists`, costly work and slices that are the same in every step move out, unless they
        can fail and the loop `may_idle`, which is to take no step.
        """
        changing = {leaf: x for leaf, x in self.carries.items() if self.updates[leaf] is not leaf}
        fixed = {leaf: x for leaf, x in self.carries.items() if leaf not in changing}
        fixed |= self.constants
        roots = [*(leaf for leaf in finals if leaf in changing), *outputs]

        varying = {self.index, *changing, *self.sequences}
        movable: dict[Node, Node] = {}
        nodes = self._needed(roots, stop=fixed) if hoists else []
        is_pythons = any(node.op is COMMIT for node in nodes)
        for node in nodes:
            if node in varying or node in fixed:
                continue
            if sweep := max((self.sweeps.get(x, 0) for x in node.inputs), default=0):
                self.sweeps[node] = sweep
            if not varying.isdisjoint(node.inputs) or (may_idle and may_fail(node)):
                varying.add(node)
            elif isinstance(node.op, Elementwise) and node.op.square_jvp:
                continue  # the derivative of its square must find it in the same graph
            elif is_pythons and isinstance(node.op, Elementwise) and node.size <= _IN_REGISTERS:
                continue  # it must not warn unless a step gets there, and a routine moves it anyway
            elif is_costly(node) or shrinks(node) or _reshapes(node, movable):
                movable[node] = node
        needed = self._needed(roots, stop=fixed | movable)
        moved = [node for node in needed if node in movable]
        fixed |= dict(zip(moved, substitute(moved, fixed)))

        used = set(needed)
        carries, sequences, constants = (
            {leaf: x for leaf, x in table.items() if leaf in used}
            for table in (changing, self.sequences, fixed)
        )
        updates = [self.updates[leaf] for leaf in carries]
        return Closed([*updates, *outputs], carries, sequences, constants)

    def _needed(self, roots: Iterable[Node], stop: dict[Node, Node]) -> list[Node]:
        """Return the nodes that `roots` depend on in this or an earlier step, inputs first."""
        pending = list(dict.fromkeys(roots))
        found = set(pending)
        for node in pending:
            if node in stop or node in self.sequences:
                continue
            for source in (self.updates[node],) if node in self.carries else node.inputs:
                if source not in found:
                    found.add(source)
                    pending.append(source)
        return toposort(pending, stop=lambda node: True)
