"""How a value crosses the edge of a branch or a loop: as a form, and a list of nodes.

A form says what is the same on every path, and the nodes hold the rest. For `(n, "a")` with `n`
either 0 or a traced int, it is `Structure(tuple, [Number(int), Same("a")])` with one int64 node.
`describe` gives the narrowest form of a value, and `unify` one that fits the values of two.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands, views
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.api.arrays.cell import Cell
from lazyarr.capture.context import current, refuse
from lazyarr.capture.flow.scopes import DEAD, Scope
from lazyarr.capture.memory import ordering, sharing
from lazyarr.capture.memory.sharing import Arrangement, Ownership, memory_of
from lazyarr.capture.values.choice import MixedNumber, OneOf, type_code
from lazyarr.capture.values.constness import NumberType, are_same, is_constant, number_type
from lazyarr.capture.values.protocol import Behaviour, of
from lazyarr.ir.dtypes import BOOL, INT64, DType
from lazyarr.ir.node import Node, Spec
from lazyarr.ops.elementwise import EQUAL, WHERE, cast
from lazyarr.ops.movement import broadcast
from lazyarr.ops.sources import CONSTANT, constant

TAG = Spec((), INT64)
NO_INPUT = -1
_MAX_OPTIONS = 6


Edge = tuple[int, int | Cell]
"""The position of an array's node, and that of another or an older cell that it may be."""


class Packing:
    """Collects nodes for several values, and notes which of their arrays may share memory."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.cells: dict[int, Cell] = {}
        """By the position of the array's node."""
        self.unsure: set[int] = set()
        """The positions that hold a view, or one of several arrays."""
        self.older: list[Edge] = []

    def edges(self, shared: set[tuple[int, int]]) -> list[Edge]:
        """Return the pairs of arrays whose identity is to be followed."""
        return [*self.older, *sorted(shared)] if current().experience.tracks_identity else []

    def with_flags(self, edges: Sequence[Edge]) -> list[Node]:
        return [*self.nodes, *filter(None, map(self.sameness, edges))]

    def sameness(self, edge: Edge) -> Node | None:
        first, second = (self.cells.get(x) if type(x) is int else x for x in edge)
        if not (isinstance(first, Cell) and isinstance(second, Cell)):
            return constant(False, BOOL)
        found = sharing.sameness(first, second)
        is_apart = found is not None and found.op is CONSTANT and not found.params["value"]
        return found if is_apart or self.unsure.isdisjoint(edge) else None

    def shared(self) -> set[tuple[int, int]]:
        partners = {i: sharing.partners(cell, with_ended=True) for i, cell in self.cells.items()}
        return {
            (i, j)
            for (i, first), (j, second) in itertools.combinations(self.cells.items(), 2)
            if first is second or second in partners[i]
        }


class Unpacking:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes: Iterator[tuple[int, Node]] = enumerate(nodes)
        self.position = -1
        self.cells: dict[int, Cell] = {}

    def take(self) -> Node:
        self.position, node = next(self._nodes)
        return node

    def share(self, pairs: set[tuple[int, int]], edges: Sequence[Edge]) -> None:
        """Link the arrays that may share memory. The last nodes tell, for `edges`, if they do."""
        for i, j in pairs:
            sharing.pair(self.cells[i], self.cells[j])
        for first, second in edges:
            other = self.cells[second] if isinstance(second, int) else second
            sharing.note_sameness(self.cells[first], other, self.take())


class Form:
    def specs(self) -> list[Spec]:
        return []

    def pack(self, value: Any, into: Packing) -> None:
        """Add a node for each of `specs`."""

    def unpack(self, source: Unpacking) -> Any:
        return DEAD

    def merged(self, other: Any) -> Form | None:
        """Return a form for the values of this one and another of its class, if there is one."""
        return None

    def accepts(self, value: Any) -> bool:
        return False


NOTHING = Form()
"""The form of a dead value."""


def pack(form: Form, value: Any, into: Packing) -> None:
    if value is DEAD:
        into.nodes += [constant(0, dtype, shape) for shape, dtype in form.specs()]
    else:
        form.pack(value, into)


@dataclass(eq=False)
class Same(Form):
    """A constant, or one object that is older than the branch or loop."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and are_same(self.value, other.value)

    def unpack(self, source: Unpacking) -> Any:
        return self.value

    def accepts(self, value: Any) -> bool:
        return are_same(self.value, value)


@dataclass(frozen=True)
class Number(Form):
    types: frozenset[NumberType]
    dtype: DType
    """Holds each of its values exactly."""
    traced: frozenset[DType] = field(compare=False)
    constants: tuple[Any, ...] = field(compare=False, default=())

    def specs(self) -> list[Spec]:
        return [Spec((), self.dtype), TAG][: min(len(self.types), 2)]

    def pack(self, value: Any, into: Packing) -> None:
        if isinstance(value, MixedNumber):
            into.nodes += [cast(value.node, self.dtype), value.tag]
            return
        into.nodes.append(operands.as_node(value, self.dtype))
        if len(self.types) > 1:
            kind = number_type(value)
            assert kind is not None
            into.nodes.append(constant(type_code(kind), INT64))

    def unpack(self, source: Unpacking) -> Any:
        if len(self.types) > 1:
            return MixedNumber(source.take(), source.take(), (*sorted(self.types, key=type_code),))
        ((_, kind),) = self.types
        return wrap(source.take(), kind)

    def merged(self, other: Number) -> Form | None:
        kinds, traced = self.types | other.types, self.traced | other.traced
        constants = self.constants + other.constants
        every = sorted({dtype for dtype, _ in kinds}, key=lambda dtype: dtype.num)
        for dtype in (*every, np.result_type(*every)):
            if (
                all(_holds_all(dtype, own) for own in traced)
                and all(_holds(dtype, number) for number in constants)
                and (len(kinds) > 1 or dtype == every[0])
            ):
                return Number(kinds, dtype, traced, constants)
        return None

    def accepts(self, value: Any) -> bool:
        own = _number_form(value)
        return own is not None and own.types <= self.types and self.merged(own) == self


def _holds_all(dtype: DType, other: DType) -> bool:
    loses_digits = other.kind in "iu" and other.itemsize == 8 and dtype.kind in "fc"
    return np.can_cast(other, dtype) and not loses_digits


def _holds(dtype: DType, number: Any) -> bool:
    own = np.asarray(number)
    if own.dtype == dtype:
        return True
    if "biufc".index(own.dtype.kind.replace("u", "i")) > "biufc".index(dtype.kind):
        return False
    with np.errstate(all="ignore"):
        return bool(own.astype(dtype).item() == own.item() or number != number)


def _number_form(value: Any) -> Number | None:
    if isinstance(value, MixedNumber):
        return Number(frozenset(value.types), value.node.dtype, frozenset([value.node.dtype]))
    kind = number_type(value)
    if kind is None:
        return None
    if type(value) is Array:
        return Number(frozenset([kind]), kind[0], frozenset([kind[0]]))
    return Number(frozenset([kind]), kind[0], frozenset(), (value,))


@dataclass(frozen=True)
class Tensor(Form):
    """An array. It gets a new cell, whose partners are the older cells that it may be."""

    spec: Spec
    partners: frozenset[Cell]
    inputs: frozenset[Cell]
    """The caller's arrays that it may be. A second node then says which."""
    is_known: bool
    arrangement: Arrangement
    read_only: str = ""
    """Why it must not be written, if so."""
    listed_in: int = 0
    """The `id` of the one list that it may be in. A last node then has its position, or -1."""

    def specs(self) -> list[Spec]:
        return [self.spec, *[TAG] * (bool(self.inputs) + bool(self.listed_in))]

    def pack(self, value: Array, into: Packing) -> None:
        cell, memory = value._cell, memory_of(value._cell)
        if value._view or len(into.nodes) in into.cells:
            into.unsure.add(len(into.nodes))
        into.cells[len(into.nodes)] = cell
        into.older += [(len(into.nodes), other) for other in self.partners]
        into.nodes.append(value._node)
        if self.inputs and memory.ownership and not value._view:
            into.nodes.append(memory.ownership.tag)
        elif self.inputs:
            given = None if value._view else current().arrays.get(cell)
            into.nodes.append(constant(given.number if given else NO_INPUT, INT64))
        if self.listed_in:
            into.nodes.append(memory.listing[1] if memory.listing else constant(-1, INT64))

    def unpack(self, source: Unpacking) -> Array:
        array = wrap(source.take())
        cell = source.cells[source.position] = array._cell
        for other in self.partners:
            sharing.pair(cell, other)
        if self.inputs:
            memory_of(cell).ownership = Ownership(source.take(), self.inputs, self.is_known)
        if self.listed_in:
            memory_of(cell).listing = self.listed_in, source.take()
        if self.read_only:
            sharing.forbid_writes(cell, self.read_only)
        return ordering.assign(array, self.arrangement)

    def merged(self, other: Tensor) -> Form | None:
        if self.spec != other.spec:
            return None
        lists = {form.listed_in for form in (self, other) if form.read_only}
        return Tensor(
            self.spec,
            self.partners | other.partners,
            self.inputs | other.inputs,
            self.is_known and other.is_known,
            self.arrangement.merged(other.arrangement),
            self.read_only or other.read_only,
            lists.pop() if len(lists) == 1 else 0,
        )

    def accepts(self, value: Any) -> bool:
        return type(value) is Array and (value._kind, value.shape, value.dtype) == (
            Kind.ARRAY,
            *self.spec,
        )


def _tensor_form(array: Array, scope: Scope | None) -> Tensor:
    capture, cell = current(), array._cell
    cells = {cell, *sharing.partners(cell)}
    older = frozenset(
        other
        for other in cells
        if not (scope and scope.made(other)) and not (other.trace and other.trace.closed)
    )
    inputs = frozenset(other for other in older if other in capture.arrays)
    memory = memory_of(cell)
    if memory.ownership is None and not array._view:
        inputs &= {cell}
    is_known = not inputs or (
        not array._view and (not memory.ownership or memory.ownership.is_known)
    )
    read_only = memory.read_only
    if views.is_broadcast(array._view):
        read_only = "it writes to an array that may be a broadcast view"
    spec = Spec(array.shape, array.dtype)
    listed_in = memory.listing[0] if memory.listing and not array._view else 0
    return Tensor(spec, older, inputs, is_known, ordering.of(array), read_only, listed_in)


@dataclass(frozen=True)
class Structure(Form):
    """A tuple or a ragged array, or a container or object that is new on each path."""

    kind: type[Behaviour] = field(compare=False)
    shell: Hashable
    parts: tuple[Form, ...]

    def specs(self) -> list[Spec]:
        return [spec for part in self.parts for spec in part.specs()]

    def pack(self, value: Any, into: Packing) -> None:
        for part, item in zip(self.parts, (of(value).parts() or (None, ()))[1], strict=True):
            pack(part, item, into)

    def unpack(self, source: Unpacking) -> Any:
        return self.kind.rebuilt(self.shell, [part.unpack(source) for part in self.parts])

    def merged(self, other: Structure) -> Form | None:
        if self.shell != other.shell:
            return None
        parts = tuple(map(unify, self.parts, other.parts))
        if self.kind.has_typed_parts and any(isinstance(part, Union) for part in parts):
            return None
        return Structure(self.kind, self.shell, parts)

    def accepts(self, value: Any) -> bool:
        if (found := of(value).parts()) is None or found[0] != self.shell:
            return False
        return not self.kind.has_typed_parts or all(
            p.accepts(x) for p, x in zip(self.parts, found[1])
        )


@dataclass(frozen=True)
class Union(Form):
    """One of several forms. The first node says which, and the nodes of the others are zeros."""

    options: tuple[Form, ...]

    def specs(self) -> list[Spec]:
        return [TAG, *(spec for option in self.options for spec in option.specs())]

    def pack(self, value: Any, into: Packing) -> None:
        given = value.options if isinstance(value, OneOf) else [value]
        places = [self._place(item) for item in given]
        tags = [constant(place, INT64) for place in places]
        is_kept = isinstance(value, OneOf) and places == list(range(len(places)))
        into.nodes.append(value.tag if is_kept else _picked(value, dict(enumerate(tags))))
        for place, option in enumerate(self.options):
            start, packed = len(into.nodes), {}
            for index in (i for i, chosen in enumerate(places) if chosen == place):
                option.pack(given[index], into)
                packed[index], into.nodes[start:] = into.nodes[start:], []
            if not packed:
                pack(option, DEAD, into)
            for column in zip(*packed.values()):
                into.nodes.append(_picked(value, dict(zip(packed, column))))

    def _place(self, value: Any) -> int:
        fitting = [i for i, option in enumerate(self.options) if option.accepts(value)]
        return min(fitting, key=lambda i: not isinstance(self.options[i], Same))

    def unpack(self, source: Unpacking) -> OneOf:
        return OneOf(source.take(), [option.unpack(source) for option in self.options])


def _picked(value: Any, nodes: dict[int, Node]) -> Node:
    (_, result), *others = nodes.items()
    for index, node in others:
        result = select(EQUAL(value.tag, index), node, result)
    return result


def select(condition: Node, first: Node, second: Node) -> Node:
    """Return `where`, for a condition without axes."""
    if (first.op is CONSTANT and second.op is CONSTANT and first.spec == condition.spec) and (
        first.params["value"] and not second.params["value"]
    ):
        return condition
    return WHERE(broadcast(condition, first.shape), first, second)


def describe(value: Any, scope: Scope | None, met: set[int] | None = None) -> Form:
    """Return the narrowest form of a value that leaves `scope`. With None, it is from before."""
    if value is DEAD:
        return NOTHING
    if isinstance(value, OneOf):
        return _union([describe(item, scope, met) for item in value.options])
    if isinstance(value, MixedNumber):
        return _number_form(value) or NOTHING
    if type(value) is Array:
        is_new = scope and (
            scope.made(value._cell) or (value._view and not _has_older_view(value, scope))
        )
        return loosened(Same(value), scope) if is_new else Same(value)
    is_new = scope is not None and scope.made(value)
    behaviour = of(value)
    if (is_new and not is_constant(value)) or not behaviour.has_identity:
        if (found := behaviour.parts()) is None:
            refuse("a function, set or iterator is made in a branch or loop, and used after it")
        shell, items = found
        met = set() if met is None else met
        if is_new and id(value) in met:
            refuse("an object is made in a branch or loop, and has two names after it")
        met.add(id(value))
        parts = [describe(item, scope, met) for item in items]
        if (
            behaviour.has_typed_parts
        ):  # its lengths are new objects each time that it is taken apart
            parts = [
                loosened(x) if number_type(y) and type(y) is Array else x
                for x, y in zip(parts, items)
            ]
        return Structure(type(behaviour), shell, tuple(parts))
    if isinstance(value, slice) and not is_constant(value):
        refuse("a slice that depends on values is kept after a branch or loop")
    return Same(value)


def _has_older_view(array: Array, scope: Scope) -> bool:
    """Return whether a view means the same after `scope`: none of its positions is made there."""
    return all(node.serial < scope.trace.start for node in views.split(array._view)[1])


def loosened(form: Form, scope: Scope | None = None) -> Form:
    """Return a form that also fits other values of the same type."""
    if not isinstance(form, Same):
        return form
    if type(form.value) is Array and form.value._kind is Kind.ARRAY:
        return _tensor_form(form.value, scope)
    return _number_form(form.value) or form


def _merged(first: Form, second: Form) -> Form | None:
    if first == second and not isinstance(first, Number | Structure):
        return first
    first, second = loosened(first), loosened(second)
    return first.merged(second) if type(first) is type(second) else None


def _union(forms: Sequence[Form]) -> Form:
    options: list[Form] = []
    for form in forms:
        for new in form.options if isinstance(form, Union) else [form]:
            for i, old in enumerate(options):
                if (both := _merged(old, new)) is not None:
                    options[i] = both
                    break
            else:
                options.append(new)
    if len(options) > _MAX_OPTIONS:
        refuse("a variable changes its type or shape from one step or branch to another")
    return Union(tuple(options))


def unify(first: Form, second: Form) -> Form:
    if first is NOTHING or second is NOTHING:
        return second if first is NOTHING else first
    if not isinstance(first, Union) and (both := _merged(first, second)) is not None:
        return both
    return _union([first, second])
