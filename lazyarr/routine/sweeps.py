"""Turns a sweep over columns into a sweep along each row.

In `for j in ...: y[:, j] = a * y[:, j - 1] + x[:, j]`, each step takes one element from every row,
and so a line of the cache for each. But no row reads another, so the loop over the rows can go
outside. It then gets vectors and threads, and goes through memory once.
"""

import functools
import math
from collections import Counter
from collections.abc import Sequence

from lazyarr.control.counted import for_each
from lazyarr.ir.affine import ZERO, Affine, Index, counters
from lazyarr.ir.dtypes import INT64, Shape
from lazyarr.ir.facts import can_fail
from lazyarr.ir.graph import Graph, parameter
from lazyarr.ir.node import PICK, Node
from lazyarr.ir.trace import blaming
from lazyarr.ops.assembly import GATHER, SCATTER
from lazyarr.ops.counting import counted, counting_axes
from lazyarr.ops.effects import COMMIT
from lazyarr.ops.elementwise import ADD, MULTIPLY, TRANSCENDENTAL, Elementwise
from lazyarr.ops.movement import Movement, through, viewed
from lazyarr.ops.sources import CONSTANT, IOTA, LENGTH, constant
from lazyarr.routine.ranges import Ranges

_MAX_NODES = 300
_LEAST_STEPS = 8
_LEAST_ROWS = 64
"""The rows that fill no vector are taken one by one."""
_MAX_PASSES = 4
"""Over its largest array. It gives up its commits, so it must be as brief as a kernel."""


class _NotByRows(Exception):
    pass


def by_rows(scan: Node, ranges: Ranges) -> Graph | None:
    """Return a graph that does `scan` a row at a time, if that is the same and is quicker."""
    loop, steps = scan.params["loop"], ranges.bounds(scan.inputs[0])[1]
    body, updates = loop.body, loop.body.outputs[: loop.carries]
    if loop.sequences or len(body.outputs) > loop.carries or any(loop.sweeps):
        return None
    leaves = body.parameters[1 : 1 + loop.carries]
    changes = {leaf: x for leaf, x in zip(leaves, updates) if not _only_commits(leaf, x)}
    shapes = [(x.inputs[1] if x.op is SCATTER else x).shape for x in changes.values()]
    if not shapes or math.prod(rows := shapes[0]) < _LEAST_ROWS or len(body.nodes) > _MAX_NODES:
        return None
    if any(isinstance(x.op, Elementwise) and x.op.cost >= TRANSCENDENTAL for x in body.nodes):
        return None  # it takes a whole column to hide their latency
    largest = max(x.size for x in scan.inputs)
    if steps < _LEAST_STEPS or steps * math.prod(rows) > _MAX_PASSES * largest:
        return None

    given = [parameter(x.spec) for x in scan.inputs]
    outside, known = dict(zip(body.parameters[1:], given[1:])), Ranges()
    for new, old in zip(given, scan.inputs):
        if not old.shape and old.dtype.kind in "iu":
            known.assume(new, ranges.bounds(old))

    def one_step(row: list[Node], counter: Node, state: Sequence[Node]) -> Sequence[Node]:
        known.assume(counter, (0, steps - 1))
        values = outside | dict(zip(changes, state)) | {body.parameters[0]: counter}
        return _Step(values, changes, row, rows, known).updates(body)

    def nest(row: list[Node], state: Sequence[Node]) -> Sequence[Node]:
        if len(row) == len(rows):
            return for_each(given[0], state, functools.partial(one_step, row))
        return for_each(constant(rows[len(row)], INT64), state, lambda i, x: nest([*row, i], x))

    try:
        last = outside | dict(zip(changes, nest([], [outside[leaf] for leaf in changes])))
    except _NotByRows:
        return None
    return Graph(given, [last[leaf] for leaf in leaves])


def _only_commits(token: Node, update: Node) -> bool:
    if update.op is not PICK or (commit := update.inputs[0]).op is not COMMIT:
        return False
    return commit.params["role"] == "head" and commit.inputs[0] is token


def _require(condition: object) -> None:
    if not condition:
        raise _NotByRows


class _Step:
    """One row's part of a step. An index has a variable for each row counter, then for lookups."""

    def __init__(
        self,
        values: dict[Node, Node],
        changes: dict[Node, Node],
        row: list[Node],
        rows: Shape,
        known: Ranges,
    ) -> None:
        self._values, self._changes, self._rows, self._known = values, changes, rows, known
        self._variables, self._extents, self._row = [*row], [*rows], counters(len(rows))
        self._elements: dict[tuple[Node, Index], Node] = {}
        self._owned: dict[Node, tuple[Affine | None, ...]] = {}
        """For each carry, the part that belongs to the row."""
        self._is_across: Counter[bool] = Counter()

    def updates(self, body: Graph) -> list[Node]:
        updates = []
        for leaf, update in self._changes.items():
            if update.op is SCATTER:
                _require(_root(update) is leaf)
                updates.append(self._array(update))
            else:
                _require(leaf.shape == self._rows)
                value, index = self._element(update, self._row), self._positions(leaf, self._row)
                updates.append(SCATTER(self._values[leaf], value, *index, combine=None))
        proved = {*self._values, *(node for node, _ in self._elements)}
        _require(all(x in proved or x.op in (COMMIT, PICK) or not can_fail(x) for x in body.nodes))
        _require(self._is_across[True] and 2 * self._is_across[True] >= self._is_across[False])
        return updates

    def _array(self, node: Node) -> Node:
        if node not in self._values:
            _require(node.op is SCATTER and _root(node) in self._changes)
            base, value, *indices = node.inputs
            combine = node.params["combine"]
            _require(value.shape == self._rows and not (combine and combine.fallible))
            index = self._positions(node, self._looked_up(base, indices, self._row))
            inputs = self._array(base), self._element(value, self._row), *index
            with blaming(node.origin):
                self._values[node] = SCATTER(*inputs, combine=combine)
        return self._values[node]

    def _element(self, node: Node, index: Index) -> Node:
        if (node, index) not in self._elements:
            with blaming(node.origin):
                self._elements[node, index] = self._computed(node, index)
        return self._elements[node, index]

    def _computed(self, node: Node, index: Index) -> Node:
        if node.op is CONSTANT:
            return constant(node.params["value"], node.dtype)
        if node.op is LENGTH:
            return node
        if node.op is IOTA:
            return self._position(index[0])
        if isinstance(node.op, Movement):
            if (inner := through(node, index, self._extents)) is None:
                raise _NotByRows
            return self._element(node.inputs[0], inner)
        if node.op is GATHER:
            table, *indices = node.inputs
            _require(not isinstance(viewed(table).op, Elementwise))  # which is better made once
            return self._element(table, self._looked_up(table, indices, index))
        if isinstance(node.op, Elementwise):
            inputs = tuple([self._element(x, index) for x in node.inputs])
            element = Node(node.op, inputs, node.params, (), node.dtype, node.origin)
            fits = self._known.add(element) and node.op.name.startswith("checked_")
            _require(fits or not can_fail(node))
            return element
        array = self._array(node)
        return GATHER(array, *self._positions(node, index)) if index else array

    def _looked_up(self, table: Node, indices: Sequence[Node], at: Index) -> Index:
        """Return where `indices` lead, each of which must count, or be one number in range."""
        counting, rank, index = counting_axes(table, indices), indices[0].ndim, []
        for axis, (x, length) in enumerate(zip(indices, table.shape)):
            if axis in counting and (position := counted(x, at[:rank], self._extents)):
                index.append(position)
                continue
            _require((source := viewed(x)).size == 1 or source.op is CONSTANT)
            number = self._element(source, (ZERO,) * source.ndim)
            _require(self._known.is_within(number, length))
            index += counters(1, len(self._variables))
            self._variables.append(number)
            self._extents.append(length)
        return (*index, *at[rank:])

    def _positions(self, array: Node, index: Index) -> list[Node]:
        rank = len(self._rows)
        part = tuple([x if x.terms and x.terms[0][0] < rank else None for x in index])
        if (carry := _root(array)) in self._changes:
            variables = sorted(v for x in part if x for v, _ in x.terms)
            is_own = variables == [*range(rank)] and len(part) - part.count(None) == rank
            _require(is_own and self._owned.setdefault(carry, part) == part)
        if any(part) and None in part:
            self._is_across[part[-1] is None] += 1
        return list(map(self._position, index))

    def _position(self, position: Affine) -> Node:
        terms = [MULTIPLY(self._variables[v], factor) for v, factor in position.terms]
        return functools.reduce(ADD, terms, constant(position.constant, INT64))


def _root(array: Node) -> Node:
    while array.op is SCATTER:
        array = array.inputs[0]
    return array
