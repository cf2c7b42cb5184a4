"""`for` and `while`: whether each is rolled into a native loop or unrolled, and how it is left."""

import ast
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, Kind
from lazyarr.capture import context
from lazyarr.capture.context import CannotCapture, Feature, Raised, current, refuse
from lazyarr.capture.flow import branches, commits, expressions, loops, scopes, statements
from lazyarr.capture.flow.branches import branch, negated
from lazyarr.capture.flow.frames import BREAKING, FLAGS, RETURNED, SKIPPING, Frame
from lazyarr.capture.flow.joins import Place
from lazyarr.capture.source import syntax
from lazyarr.capture.values import iterator, numbers, operators
from lazyarr.capture.values.choice import MixedNumber, split
from lazyarr.capture.values.constness import number_type
from lazyarr.capture.values.protocol import Condition, Indexed, of
from lazyarr.ir.dtypes import INT64
from lazyarr.ir.graph import toposort
from lazyarr.ir.node import Node, now
from lazyarr.ops.assembly import GATHER, SCATTER, UPDATE
from lazyarr.ops.elementwise import DIVISION, Elementwise
from lazyarr.ops.movement import BROADCAST, RESHAPE, Movement
from lazyarr.ops.reductions import REDUCE
from lazyarr.ops.windows import WINDOW

_ALWAYS_UNROLLED = 4
_ENDLESS = 2**48
_UNROLLED_IF_SIMPLE = 128
"""Steps without branches or inner loops may fuse, or make a list whose length is then known."""
_FUSED_NODES, _UNROLLED_NODES = 4000, 600
"""The most nodes that unrolling may make: if all are elementwise, and otherwise."""
_GROUP, _BEYOND_THE_CACHE = 8, 1 << 15
_LARGE = 256
"""The size from which an array's passes through memory cost more than a loop does."""


class _LoopStatement:
    def __init__(self, frame: Frame, node: ast.For | ast.While) -> None:
        self.frame, self.node = frame, node
        liveness = frame.definition.liveness
        self.live_after = liveness.after[node]
        self.live = liveness.between_steps[node] | self.live_after
        self.most_unrolled = current().experience.max_unrolled
        self.inside = list(syntax.own_nodes(node.body))

    def run(self, action: Callable[[], None]) -> None:
        frame, capture = self.frame, current()
        frame.loops.append(self.live)
        capture.loop_depth += 1
        try:
            action()
        finally:
            frame.loops.pop()
            capture.loop_depth -= 1
        broke = operators.truth(frame.variables[BREAKING]) if self.node.orelse else True
        frame.set_flags(frame.variables[RETURNED], SKIPPING, BREAKING)
        if broke is not True:
            statements.choose(frame, broke, [], self.node.orelse, self.live_after, resumes=True)

    def body(self) -> None:
        statements.run_block(self.frame, self.node.body)
        self.frame.set_flags(False, SKIPPING)

    def unless(self, condition: Condition, action: Callable[[], None]) -> None:
        """Take some steps, unless `condition` says that the loop has ended."""

        def steps() -> None:
            self.frame.set_flags(False, *FLAGS)
            action()
            self.frame.forget_all_but(self.live)

        if condition is False:
            action()
        else:
            branch(condition, lambda: self.frame.forget_all_but(self.live), steps)

    def has_ended(self) -> Condition:
        return operators.truth(self.frame.variables[BREAKING])

    def roll(
        self, step: Callable[[Node | None], Condition], can_unroll: bool, **options: Any
    ) -> bool:
        """Return whether it has become a native loop. If not, nothing has happened.

        A body that cannot be captured once for all steps may yet be captured for each.
        """
        frame = self.frame
        current().features.add(Feature.GUESS)

        def whole_step(counter: Node | None) -> Condition:
            frame.set_flags(False, *FLAGS)
            again = step(counter)
            if not self.node.orelse:
                frame.set_flags(False, BREAKING)
            frame.forget_all_but(self.live)
            return again

        frame.forget_all_but(self.live)
        capture = current()
        known, outer = len(capture.commits), capture.can_unroll
        capture.can_unroll = outer or (can_unroll and isinstance(self.node, ast.For))
        try:
            loops.roll(
                whole_step,
                frame.variables,
                self._seeds(),
                is_statement=capture.is_guarded,
                **options,
            )
        except loops.FirstStepDiffers:
            raise
        except (CannotCapture, Raised, Exception) as error:
            if not can_unroll or getattr(error, "is_certain", False):
                raise
            del capture.commits[known:]
            return False
        finally:
            capture.can_unroll = outer
        if not self.node.orelse:
            frame.set_flags(frame.variables[RETURNED], BREAKING)
        return True

    def _seeds(self) -> list[Place]:
        variables, assigned = self.frame.variables, syntax.bound_names([self.node])
        written = {
            target.id
            for node in self.inside
            if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
            if isinstance(target := node.value, ast.Name)
        }
        places = {}
        for name, value in variables.items():
            if name in assigned and (number_type(value) or isinstance(value, MixedNumber)):
                place = Place(variables, name)
            elif type(value) is Array and value._kind is Kind.ARRAY and name in written | assigned:
                place = Place(value._cell)
            else:
                continue
            is_own = not any(scope.is_transform for scope in current().scopes)
            if is_own or place.box is variables or name in written:
                places[place.identity] = place
        return list(places.values())

    def contains(self, *kinds: type) -> bool:
        return any(isinstance(node, kinds) for node in self.inside)


class _ListChanges(BaseException):
    """A step changes a list that its loop goes over."""


class _InGroups(BaseException):
    """The steps of a loop would fuse, and are too many to unroll."""


class _Unroll(Exception):
    """The steps of a loop would fuse."""


def run(frame: Frame, node: ast.For | ast.While) -> None:
    if isinstance(node, ast.While):
        repeated = _WhileLoop(frame, node)
        return repeated.run(repeated.start)
    iterable, loop = expressions.evaluate(frame, node.iter), _ForLoop(frame, node)
    loop.run(lambda: split(loop.over, iterable))


class _ForLoop(_LoopStatement):
    node: ast.For

    def over(self, iterable: Any) -> None:
        iterable = of(iterable).iterable()
        self._recipe = iterator.recipe_of(iterable)
        items = of(iterable).indexed()
        if items is None and type(iterable) is list:
            return self._over_list(iterable)
        if items is None:
            return self.unroll(of(iterable).iterate(), is_pure=of(iterable).is_pure())
        if type(items.length) is int and self._is_short(items.length):
            return self.unroll(range(items.length), items.item)
        self.roll_from(0, items)

    def _over_list(self, items: list[Any]) -> None:
        """Unroll until the steps have made the length of the list depend on values."""
        count = 0

        def known() -> Iterator[Any]:
            nonlocal count
            while count < len(items) and not of(items).can_index():
                count += 1
                yield items[count - 1]

        self.unroll(known())
        if (ended := self.has_ended()) is not True and (rest := of(items).indexed()):
            self.unless(ended, lambda: self.roll_from(count, rest))
        elif ended is not True:
            of(items).whole()  # breaks if a run is left

    def _is_short(self, length: int) -> bool:
        appends = any(getattr(node, "attr", "") == "append" for node in self.inside)
        most = self.most_unrolled if appends else min(_UNROLLED_IF_SIMPLE, self.most_unrolled)
        if length <= 1 or (current().is_second_try and length <= most):
            return True
        if self.contains(ast.For, ast.While, ast.Break, ast.Return):
            return False
        is_simple = appends and not self.contains(ast.If)
        return length <= (_UNROLLED_IF_SIMPLE if is_simple else _ALWAYS_UNROLLED)

    def step(self, item: Any, first: int, counter: Any = 0) -> None:
        """Take the step for the item at position `first + counter`."""
        self.frame.blocks[self.node] = self._recipe, first, counter
        statements.assign(self.frame, self.node.target, item)
        self.body()

    def unroll(
        self,
        items: Iterable[Any],
        fetch: Callable[[Any], Any] = lambda item: item,
        *,
        is_pure: bool = True,
        first: int = 0,
    ) -> None:
        """`fetch` may run the user's code, since it is called only in a step that is taken."""
        for count, item in enumerate(items):
            if count > self.most_unrolled:
                refuse(f"it would have to unroll a loop of more than {count - 1:,} steps")
            self.unless(self.has_ended(), lambda: self.step(fetch(item), first + count))  # noqa: B023
            if (ended := self.has_ended()) is True:
                break
            if ended is not False and not is_pure:
                refuse("how much of an iterator it uses depends on values")

    def _roll_in_groups(self, first: int, items: Indexed) -> None:
        """Roll a loop whose steps fuse a group at a time, and then one for those that are left."""
        count = numbers.offset(items.present_length(), -first)
        count = operators.binary("mul", count, operators.binary("gt", count, 0))
        groups = operators.binary("floordiv", count, _GROUP)
        done = operators.binary("mul", groups, _GROUP)

        def take(start: Any, size: int, counter: Node | None) -> Condition:
            assert counter is not None
            taken = operators.binary("mul", context.python_number(counter), size)
            taken = operators.binary("add", taken, start)
            self.frame.blocks[self.node] = self._recipe, first, taken
            commits.commit(self.frame, self.node, "head")
            for position in (numbers.offset(taken, i) for i in range(size)):
                self.step(items.item(numbers.offset(position, first)), first, position)
            return True

        for start, size, steps in (
            (0, _GROUP, groups),
            (done, 1, operators.binary("sub", count, done)),
        ):
            if type(steps) is not int or steps:
                step, node = functools.partial(take, start, size), operands.as_node(steps, INT64)
                self.roll(step, False, count=node, is_long=True)

    def roll_from(self, first: int, items: Indexed, *, is_live: bool = False) -> None:
        """With `is_live`, each step asks whether there is another item, and there is a first."""
        passes: list[list[Node]] = []

        def step(counter: Node | None) -> Condition:
            assert counter is not None
            start, taken = now(), context.python_number(counter)
            self.frame.blocks[self.node] = self._recipe, first, taken
            commits.commit(self.frame, self.node, "head")
            self.step(items.item(numbers.offset(taken, first)), first, taken)
            passes.append(nodes := self._step_nodes(start))
            if type(items.length) is int and _fuses(items.length, nodes):
                raise _Unroll
            if is_live:
                is_last = self._lacks(items, numbers.offset(taken, first + 1))
                ends = branch(self.has_ended(), lambda: True, lambda: branches.as_value(is_last))
                return negated(operators.truth(ends))
            if any(id(x) in scopes.innermost().before for x in items.lists):
                raise _ListChanges
            return negated(self.has_ended())

        count = _ENDLESS if is_live else numbers.offset(items.present_length(), -first)
        can_unroll = type(count) is int and count <= self.most_unrolled and not items.lists
        known = len(current().commits)

        def once_settled() -> None:
            is_few = type(count) is int and count < 2 * _GROUP
            if not (is_few or is_live or items.lists) and _waits_for_memory(passes[-1]):
                raise _InGroups

        try:
            is_rolled = self.roll(
                step,
                can_unroll,
                count=operands.as_node(count, INT64),
                may_peel=not first,
                once_settled=once_settled,
                is_long=not can_unroll or count > _UNROLLED_IF_SIMPLE,
            )
        except _ListChanges:
            del current().commits[known:]
            if items.length_now is None:
                refuse("it changes a list that it goes through backwards")
            self.unless(
                self._lacks(items, first), lambda: self.roll_from(first, items, is_live=True)
            )
        except _InGroups:
            del current().commits[known:]
            self._roll_in_groups(first, items)
        except loops.FirstStepDiffers:

            def peeled() -> None:
                self.step(items.item(0), 0)
                self.unless(self.has_ended(), lambda: self.roll_from(1, items))

            self.unless(self._lacks(items, 0), peeled)
        else:
            if not is_rolled:
                self.unroll(range(first, items.length), items.item, first=first)

    @staticmethod
    def _lacks(items: Indexed, position: Any) -> Condition:
        return operators.truth(operators.binary("le", items.present_length(), position))

    def _step_nodes(self, start: int) -> list[Node]:
        """Return the nodes of the step just captured, or none if it may leave the loop."""
        if self.has_ended() is not False:
            return []
        scope = current().scopes[-1]
        arrays = [x for x in self.frame.variables.values() if type(x) is Array]
        cells = [box for box, _ in scope.before.values() if hasattr(box, "node")]
        roots = [x._cell.node for x in arrays] + [cell.node for cell in cells]
        return [x for x in toposort(roots, stop=lambda x: x.serial <= start) if x.serial > start]


def _fuses(length: int, nodes: list[Node]) -> bool:
    """Return whether a step is better repeated in the graph than looped."""
    if length > _UNROLLED_IF_SIMPLE or any(node.op.graphs for node in nodes):
        return False
    budget = _FUSED_NODES if all(map(_is_map, nodes)) else _UNROLLED_NODES
    return any(_elements(node) >= _LARGE for node in nodes) and length * len(nodes) <= budget


def _waits_for_memory(nodes: list[Node]) -> bool:
    """Return whether a step is a little elementwise work on arrays that the cache cannot hold."""
    large = [x for x in nodes if x.inputs and x.size >= _BEYOND_THE_CACHE and x.op is not WINDOW]
    if not large or any(x.op.graphs for x in nodes) or len(nodes) * _GROUP > _UNROLLED_NODES:
        return False
    if any(x.size < _BEYOND_THE_CACHE <= y.size for x in nodes for y in x.inputs if x.op is REDUCE):
        return False
    is_cheap = sum(getattr(x.op, "cost", 0) for x in large) < DIVISION
    return is_cheap and all(_is_map(x) or x.op is GATHER for x in large)


def _elements(node: Node) -> int:
    """Return how many elements an operation computes or stores."""
    if not node.inputs or isinstance(node.op, Movement):
        return 0
    return node.inputs[1].size if node.op in (SCATTER, UPDATE) else node.size


def _is_map(node: Node) -> bool:
    return not node.inputs or isinstance(node.op, Elementwise) or node.op in (BROADCAST, RESHAPE)


class _WhileLoop(_LoopStatement):
    node: ast.While

    def test(self) -> Condition:
        """Return whether another step follows."""
        self.frame.statement, ended = self.node, self.has_ended()
        if ended is False:
            return expressions.condition(self.frame, self.node.test)
        return operators.truth(
            branch(
                ended,
                lambda: False,
                lambda: branches.as_value(expressions.condition(self.frame, self.node.test)),
            )
        )

    def start(self) -> None:
        going = self.test()
        if going is True and current().is_second_try:
            return self.unroll(min(_UNROLLED_IF_SIMPLE, self.most_unrolled))
        self.roll_if(going)

    def unroll(self, most: int) -> None:
        """Take steps for as long as it is known that there is one more."""
        going: Condition = True
        for _ in range(most):
            self.body()
            if (going := self.test()) is not True:
                break
        self.roll_if(going, may_unroll=False)

    def roll_if(self, going: Condition, *, may_peel: bool = True, may_unroll: bool = True) -> None:
        def step(_: Node | None) -> Condition:
            commits.commit(self.frame, self.node, "head")
            self.body()
            return self.test()

        def peeled() -> None:
            self.body()
            self.roll_if(self.test(), may_peel=False, may_unroll=may_unroll)

        if going is False:
            return
        if self.has_ended() is not False:  # keep the flags of the paths that have left
            return self.unless(
                negated(going), lambda: self.roll_if(True, may_peel=may_peel, may_unroll=False)
            )
        try:
            is_rolled = self.roll(
                step, may_unroll and going is True, start=going, may_peel=may_peel
            )
        except loops.FirstStepDiffers:
            self.unless(negated(going), peeled)
        else:
            if not is_rolled:
                self.unroll(self.most_unrolled)
        is_endless = isinstance(self.node.test, ast.Constant) and not self.contains(ast.Break)
        if is_endless and self.frame.variables[RETURNED] is not False:
            self.frame.set_flags(True, RETURNED)
