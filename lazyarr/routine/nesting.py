"""Opens a graph's loops and branches into nested lists of steps that share one set of names."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from lazyarr.control.body import stride
from lazyarr.control.cond import COND
from lazyarr.control.graphs import dependents
from lazyarr.control.scan import SCAN
from lazyarr.control.while_loop import WHILE
from lazyarr.ir.dtypes import BOOL, INT64
from lazyarr.ir.facts import can_fail, is_generated, native_step
from lazyarr.ir.graph import Graph, equivalent, parameter, toposort
from lazyarr.ir.node import PICK, MultiOp, Node, Spec
from lazyarr.ir.trace import blaming
from lazyarr.ops.assembly import GATHER
from lazyarr.ops.effects import CHECK, COMMIT, FOREIGN, KEEP
from lazyarr.ops.elementwise import ADD, BITWISE_AND, LESS, MULTIPLY, SUBTRACT, WHERE
from lazyarr.ops.movement import viewed
from lazyarr.ops.python_numbers import CHECKED_ADD, CHECKED_MULTIPLY, CHECKED_SUBTRACT
from lazyarr.ops.sources import CONSTANT, EMPTY, LENGTH, constant, known_integer
from lazyarr.rewrite import simplify
from lazyarr.routine.fallible import node_may_fail
from lazyarr.routine.merging import is_branch, merged
from lazyarr.routine.ranges import Ranges, without_floor
from lazyarr.routine.readers_first import in_place_order
from lazyarr.routine.steps import (
    TINY,
    Arm,
    Branch,
    Carry,
    CommitPoint,
    Compute,
    Loop,
    OutsideCall,
    Step,
    Taping,
)
from lazyarr.routine.sweeps import by_rows
from lazyarr.routine.tapes import AFTER, EXTEND, MAX_ROWS, RECALL, RESERVE, SAVE
from lazyarr.routine.taping import separated

# The same primitives, but left as they are by rewriting: a routine can really branch, and can
# leave memory as it finds it.
_BRANCH = replace(COND, name="branch", expand=None)
UNFILLED = replace(EMPTY, name="unfilled", expand=None)

_UNCHECKED = {CHECKED_ADD: ADD, CHECKED_SUBTRACT: SUBTRACT, CHECKED_MULTIPLY: MULTIPLY}
_INDEX = Spec((), INT64)


@dataclass
class _OpenBody:
    steps: list[Step]
    is_loop: bool = False
    known: dict[Hashable, Node] = field(default_factory=dict)
    """The values in registers that it has computed, for common-subexpression elimination."""


class Nesting:
    """`body` computes `outputs` from the parameters of `graph`.

    Each inner graph is rewritten, and then put in terms of the nodes outside it. Cheap work that
    is the same in every step moves out of its loops, and a carry that only counts is replaced by
    a multiple of the loop's counter.
    """

    def __init__(
        self, graph: Graph, commits: Sequence[Sequence[int]] | None, *, rewrites: bool
    ) -> None:
        """`commits` is the job's. If it is None, the graph's commits are left out."""
        self._commits, self._parameters = commits, graph.parameters
        self.body: list[Step] = []
        self.ranges = Ranges()
        self.fired: Counter[str] = Counter()
        self._rewrites = rewrites
        self._scopes = [_OpenBody(self.body)]
        self._depths: dict[Node, int] = {}
        self._equal: dict[Node, Node] = {}
        """For a value that merely waits for an effect, as a token does: the earliest equal one."""
        self.outputs = self._inline(graph, graph.parameters)

    def _inline(self, graph: Graph, arguments: Sequence[Node]) -> list[Node]:
        """Add the steps of `graph`."""
        leaves = {x: parameter(x.spec) for x in arguments if x.op is not CONSTANT}
        copies = {leaf: leaves.get(x, x) for leaf, x in zip(graph.parameters, arguments)}
        for node in graph.nodes:
            op = _BRANCH if node.op is COND else node.op
            op = UNFILLED if op is EMPTY and node.size > TINY else op
            inputs = tuple([copies[x] for x in node.inputs])
            copies[node] = Node(op, inputs, node.params, node.shape, node.dtype, node.origin)
        outputs, fired = simplify([copies[x] for x in graph.outputs], optional=self._rewrites)
        self.fired += fired
        if any(node.op is SCAN or is_branch(node) for node in toposort(outputs)):
            outputs = merged(separated(outputs, is_in_loop=any(x.is_loop for x in self._scopes)))

        new = {leaf: x for x, leaf in leaves.items()}
        order = _with_tapes_at_the_ends(in_place_order(toposort(outputs)))
        picks: dict[Node, dict[int, list[Node]]] = {}
        for node in order:
            if node.op is PICK:
                picks.setdefault(node.inputs[0], {}).setdefault(node.params["index"], []).append(
                    node
                )
        for node in order:
            if node in new:
                continue
            inputs = tuple([new[x] for x in node.inputs])
            if isinstance(node.op, MultiOp):
                with blaming(node.origin):
                    results = self._several(node.with_inputs(inputs), list(picks[node]))
                new.update((pick, results[i]) for i, same in picks[node].items() for pick in same)
            elif node.op in (AFTER, EXTEND, RECALL, RESERVE, SAVE):
                new[node] = self._taping(node.with_inputs(inputs))
            elif not (is_generated(node) or native_step(node)):
                new[node] = self._external(node.with_inputs(inputs), [0])[0]
            else:
                new[node] = self._add(node.with_inputs(inputs))
        return [new[node] for node in outputs]

    def _add(self, node: Node) -> Node:
        """Add a step for `node`, outside any loop that it does not vary with."""
        if self.ranges.add(node) and node.op in _UNCHECKED:
            node = Node(_UNCHECKED[node.op], node.inputs, {}, *node.spec, node.origin)
            self.ranges.add(node)
        if known := self._known(node):
            return known
        depth = len(self._scopes) - 1
        # An integer that is looked up outside a loop can be a term of the indices inside.
        is_lookup = node.op is GATHER and not node.shape and node.dtype.kind in "iu"
        if node.op is CONSTANT or is_lookup or all(x.size <= TINY for x in (node, *node.inputs)):
            key = node.op, node.inputs, node.op.key(node)
            for scope in self._scopes:
                if key in scope.known:
                    return scope.known[key]
            needed = max([self._depths.get(x, 0) for x in node.inputs], default=0)
            if not node.inputs:
                depth = 0
            elif not (node_may_fail(node, self.ranges) if is_lookup else can_fail(node)):
                loops = (d for d in range(needed + 1, depth + 1) if self._scopes[d].is_loop)
                depth = next(loops, depth + 1) - 1
            self._scopes[depth].known[key] = node
        self._scopes[depth].steps.append(Compute(node))
        self._depths[node] = depth
        if node.op in (CHECK, KEEP) and not node.shape:
            self._equal[node] = self._earliest(node.inputs[1])
        elif node.op is WHERE and len(both := set(map(self._earliest, node.inputs[1:]))) == 1:
            self._equal[node] = both.pop()
        return node

    def _known(self, node: Node) -> Node | None:
        """Return a simpler equal of a choice that bounds decide, as that of an index's sign."""
        if node.shape or node.op not in (LESS, BITWISE_AND, WHERE):
            return None
        first, *others = node.inputs
        if node.op is LESS and first.dtype == INT64:
            (least, most), (low, high) = map(self.ranges.bounds, node.inputs)
            return self._add(constant(most < low, BOOL)) if most < low or least >= high else None
        if node.op is LESS or first.op is not CONSTANT or first.dtype != BOOL:
            return None
        if node.op is WHERE:
            return others[not first.params["value"]]
        return others[0] if first.params["value"] else first

    def _taping(self, node: Node) -> Node:
        """The order of steps is now fixed, so nothing need wait any longer."""
        first = node.inputs[0]
        if node.op is AFTER:
            return first
        if node.op in (RECALL, SAVE):
            low, high = self.ranges.bounds(first)
            self.ranges.assume(first, (max(low, 0), min(high, MAX_ROWS - 1)))
            row = node.params["tape"].row  # as a gather or a scatter has, it gets a table
            node = node.with_inputs(
                [parameter(Spec((MAX_ROWS, *row.shape), row.dtype)), *node.inputs]
            )
        self._scopes[-1].steps.append(Taping(node))
        self._depths[node] = len(self._scopes) - 1
        if node.op is RESERVE and node.params["reel"].steps:
            return self._add(constant(0, INT64))
        return first if node.op is SAVE else node

    def _earliest(self, node: Node) -> Node:
        return self._equal.get(node, node)

    def _leaf(self, spec: Spec) -> Node:
        self._depths[leaf := parameter(spec)] = len(self._scopes) - 1
        return leaf

    @contextmanager
    def _inside(self, steps: list[Step], *, is_loop: bool) -> Iterator[None]:
        self._scopes.append(_OpenBody(steps, is_loop))
        yield
        self._scopes.pop()

    def _several(self, node: Node, used: list[int]) -> dict[int, Node]:
        if node.op is SCAN and self._rewrites and (graph := by_rows(node, self.ranges)):
            self.fired["sweep_by_rows"] += 1
            return dict(enumerate(self._inline(graph, node.inputs)))
        if node.op is SCAN:
            return dict(enumerate(self._scan(node)))
        if node.op is WHILE:
            return dict(enumerate(self._while(node)))
        if node.op in (COND, _BRANCH):
            return self._branch(node, used)
        if node.op is COMMIT:
            if self._commits is not None:
                untouched = [self._parameters[i] for i in self._commits[node.params["number"]]]
                self._scopes[-1].steps.append(CommitPoint(node, untouched))
            return {0: node.inputs[0]}
        return self._external(node, used)

    def _external(self, node: Node, used: list[int]) -> dict[int, Node]:
        specs = (
            node.op.infer(*node.inputs, **node.params)
            if isinstance(node.op, MultiOp)
            else [node.spec]
        )
        results = {i: self._leaf(Spec(*specs[i])) for i in used}
        self._scopes[-1].steps.append(OutsideCall(node, results))
        if node.op is FOREIGN:  # the order of steps is now fixed, so its token has done its job
            results = results | {0: node.inputs[0]}
        return results

    def _branch(self, node: Node, used: list[int]) -> dict[int, Node]:
        (predicate, *operands), graphs = node.inputs, node.params["branches"]
        if len(used) < len(graphs[0].outputs):
            graphs = [Graph(g.parameters, [g.outputs[i] for i in used]) for g in graphs]
        else:
            used = sorted(used)
        if predicate.op is CONSTANT:
            return dict(zip(used, self._inline(graphs[not predicate.params["value"]], operands)))
        branch = Branch(node.origin, predicate, (Arm([], []), Arm([], [])), [])
        outputs = []
        for arm, graph in zip(branch.arms, graphs):
            with self._inside(arm.body, is_loop=False):
                outputs.append([*map(self._earliest, self._inline(graph, operands))])
        results = {}
        for position, first, second in zip(used, *outputs):
            results[position] = first
            if first is second:
                continue
            if not first.shape and not any(arm.body for arm in branch.arms):
                results[position] = self._add(WHERE(predicate, first, second))
            else:
                results[position] = result = self._leaf(first.spec)
                branch.results.append(result)
                branch.arms[0].results.append(first)
                branch.arms[1].results.append(second)
                if result.spec == _INDEX:
                    lows, highs = zip(self.ranges.bounds(first), self.ranges.bounds(second))
                    self.ranges.assume(result, (min(lows), max(highs)))
        if branch.results or any(arm.body for arm in branch.arms):
            self._scopes[-1].steps.append(branch)
        return results

    def _scan(self, node: Node) -> list[Node]:
        (count, *inputs), scan = node.inputs, node.params["loop"]
        loop = Loop(node.origin, parameter(_INDEX), self._leaf(_INDEX), count)
        loop.reverse = True in scan.directions
        finals, rows = self._loop(loop, scan.body, inputs, scan.carries, scan.sequences)
        stacks = [self._leaf(Spec((scan.steps, *row.shape), row.dtype)) for row in rows]
        loop.stacks = dict(zip(stacks, rows))
        return [*finals, *stacks]

    def _while(self, node: Node) -> list[Node]:
        (start, *inputs), body = node.inputs, node.params["body"]
        carries = len(body.outputs) - 1
        loop = Loop(node.origin, parameter(_INDEX), self._leaf(_INDEX), start=start)
        if counted := _as_counted(body, start, inputs):
            count, body = counted
            loop.start, loop.count = None, count if count in inputs else self._add(count)
        finals, flags = self._loop(loop, body, inputs, carries, 0)
        loop.again = flags[0] if flags else None
        return [*finals, loop.steps_taken]

    def _loop(
        self, loop: Loop, body: Graph, inputs: Sequence[Node], carries: int, sequences: int
    ) -> tuple[list[Node], list[Node]]:
        """Fill and add `loop`. Return the last carries, and the other outputs of a step."""
        is_scan = len(body.parameters) > len(inputs)
        firsts = inputs[:carries]
        strides = list(map(stride, body.parameters[is_scan:], body.outputs[:carries]))
        self.ranges.add_counter(loop.counter, loop.count)
        self.ranges.assume(loop.steps_taken, (0, self.ranges.bounds(loop.counter)[1] + 1))
        with self._inside(loop.body, is_loop=True):
            self._depths[loop.counter] = len(self._scopes) - 1
            leaves = [
                self._leaf(first.spec) if step is None else self._after(first, step, loop.counter)
                for first, step in zip(firsts, strides)
            ]
            for sequence in inputs[carries : carries + sequences]:
                loop.rows[self._leaf(Spec(sequence.shape[1:], sequence.dtype))] = sequence
            kept = [x for i, x in enumerate(body.outputs) if i >= carries or strides[i] is None]
            needed = body if len(kept) == len(body.outputs) else Graph(body.parameters, kept)
            given = [*leaves, *loop.rows, *inputs[carries + sequences :]]
            outputs = iter(self._inline(needed, [self._index(loop), *given] if is_scan else given))
        self._scopes[-1].steps.append(loop)
        is_fixed = is_scan and loop.count is not None and loop.count.op in (CONSTANT, LENGTH)
        finals, taken = [], loop.count if loop.count and is_fixed else loop.steps_taken
        for leaf, first, step in zip(leaves, firsts, strides):
            if step is not None:
                finals.append(self._after(first, step, taken))
                continue
            carry = Carry(leaf, first, self._earliest(next(outputs)), self._leaf(first.spec))
            loop.carries.append(carry)
            finals.append(first if carry.update is leaf else carry.last)
        return finals, list(outputs)

    def _index(self, loop: Loop) -> Node:
        if not loop.reverse:
            return loop.counter
        assert loop.count is not None
        last = self._add(ADD(without_floor(loop.count), self._add(constant(-1, INT64))))
        return self._add(SUBTRACT(last, loop.counter))

    def _after(self, first: Node, step: int, steps: Node) -> Node:
        if step != 1:
            steps = self._add(MULTIPLY(steps, self._add(constant(step, INT64))))
        is_zero = first.op is CONSTANT and not first.params["value"]
        return steps if is_zero else self._add(ADD(first, steps))


def _with_tapes_at_the_ends(order: list[Node]) -> list[Node]:
    """Put a step's commit and the reads of tapes first, and the writes last, to part no kernels.

    But a view is saved before its array is written.
    """
    taping = [node for node in order if node.op in (RECALL, SAVE)]
    early = [x for x in taping if x.op is RECALL or not viewed(x.inputs[1]).inputs]
    early += [x for x in order if x.op is COMMIT and x.params["role"] == "head"]
    first = set(toposort(early))
    last = {x for x in taping if x not in first and viewed(x.inputs[1]) is x.inputs[1]}
    last = dependents(order, last)
    room = set(toposort(node for node in order if node.op is EXTEND))
    return sorted(order, key=lambda x: -2 if x in room else (x in last) - (x in first))


def _as_counted(body: Graph, start: Node, inputs: Sequence[Node]) -> tuple[Node, Graph] | None:
    """Recognise `counted_loop`. Return its count, and its body with any other condition."""
    *updates, again = body.outputs
    more, *others = again.inputs if again.op is BITWISE_AND else (again,)
    if more.op is not LESS or more.inputs[0] not in updates:
        return None
    position, count = updates.index(more.inputs[0]), more.inputs[1]
    if count in body.parameters[len(updates) :]:
        count = inputs[body.parameters.index(count)]
    elif count.op not in (CONSTANT, LENGTH):
        return None

    number = known_integer
    if stride(body.parameters[position], updates[position]) != 1 or number(inputs[position]) != 0:
        return None
    tests = start.op is LESS and number(start.inputs[0]) == 0 and equivalent(start.inputs[1], count)
    if not (tests or (number(start) == 1 and (number(count) or 0) > 0)):
        return None
    return count, Graph(body.parameters, [*updates, *others])
