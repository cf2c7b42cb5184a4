"""Writes the code that, after a run, makes the function's result and its changes to objects.

For `self.time += dt; return self.u * 2` that is, with `r` the outputs of the graph:

    result = r[1]
    v0.time = r[0].item()
    return result

Until its appends, which come last, running it twice does no harm.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays import operands, views
from lazyarr.api.arrays.array import Array, Kind, view_of, wrap
from lazyarr.api.arrays.cell import Cell
from lazyarr.capture import branches, memory, outside, scopes
from lazyarr.capture.containers import describe
from lazyarr.capture.context import current, refuse
from lazyarr.capture.deferred import draws, lists, ragged
from lazyarr.capture.signatures import is_dask_array
from lazyarr.capture.values import (
    DICTS,
    UNBOUND,
    UNCHANGED,
    Instance,
    MixedNumber,
    Namespace,
    OneOf,
    Outside,
    are_same,
    is_constant,
    like_tuple,
    type_of,
)
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.node import Node


@exact_equality
class Replay(NamedTuple):
    making: list[str]
    """The lines that make `result`, and all that is stored."""
    storing: list[str]
    targets: frozenset[str]
    """The attributes, globals and items that `storing` assigns, as expressions."""
    containers: list[str]
    """The lists and dicts that it changes."""
    appends: list[tuple[str, str]]
    """Lists, each with the name of the items that must then be appended to it."""
    kinds: list[Kind]
    """One for each output that the lines use."""
    is_result: list[bool]
    """For each output, whether it is only returned, and not stored."""
    orders: tuple[tuple[int, memory.Axes], ...]
    """The outputs that are wanted in another order than C's, each with its axes in that order."""


class Writer:
    def __init__(self) -> None:
        self._capture = current()
        self.outputs: list[Node] = []
        self.kinds: list[Kind] = []
        self.is_result: list[bool] = []
        self._orders: dict[int, memory.Axes] = {}
        self._constant = self._capture.sources.constant
        self._lines: list[str] = []
        self._names: dict[int, str] = {}
        self._kept: dict[Cell, dict[int, Array]] = {}
        self._runs: dict[int, list[str]] = {}
        """The names of the runs in each list, by its `id`."""
        self._shown: set[int] = set()
        """The runs, by `id`, that some list in the text holds already."""
        self._first_lines: list[str] = []
        self._in_result = False
        self._targets: set[str] = set()
        self._containers: list[str] = []
        self._appends: list[tuple[str, str]] = []

    def write(self, result: Any) -> None:
        lifted = self._capture.lifted.values()
        self.changed = [x for x in lifted if isinstance(x, Outside) and _is_changed(x)]
        stores = [line for x in self.changed for line in self._stores(x)]
        self._stored = set(self._kept)
        self._in_result = True
        returned = self._result(result)
        making = [*self._first_lines, *self._arrays(), *self._lines, f"result = {returned}"]
        changes = frozenset(self._targets), self._containers, self._appends
        self.replay = Replay(
            making, stores, *changes, self.kinds, self.is_result, tuple(self._orders.items())
        )

    def kept_inputs(self) -> set[Node]:
        """Return the inputs that the lines may return or store, whole or as views."""
        cells, arrays = {*self._kept}.union(*map(scopes.partners, self._kept)), self._capture.arrays
        return {arrays[cell].node for cell in cells & arrays.keys()}

    def _result(self, value: Any) -> str:
        return self._value(value)

    def _name(self, value: Any) -> str:
        self._capture.shared[id(value)] = value  # keeps its `id` taken
        return self._names.setdefault(id(value), f"o{len(self._names)}")

    def _whole(self, cell: Cell) -> str:
        whole = wrap(cell.node)
        whole._cell = cell
        return self._in_order(whole)

    def _in_order(self, array: Array) -> str:
        """Return an expression for a new array that lies in memory as NumPy's would."""
        if (axes := memory.of(array).axes) is None:
            refuse("an array that it keeps has an unknown order in memory: take its `copy()`")
        output = self._output(array._node, Kind.ARRAY)
        if axes == memory.c(array.shape):
            return output
        self._orders[len(self.outputs) - 1] = axes
        return f"{self._constant(_laid_out)}({output}, {axes})"

    def _shows_base(self, array: Array) -> bool:
        """Return whether an array that shares memory with no other is still made as a view."""
        return views.is_broadcast(array._view)

    def _output(self, node: Node, kind: Kind) -> str:
        self.outputs.append(node)
        self.kinds.append(kind)
        self.is_result.append(self._in_result)
        return f"r[{len(self.outputs) - 1}]"

    def _number(self, node: Node) -> str:
        return self._output(node, Kind.WEAK) + ".item()"

    def _value(self, value: Any) -> str:
        """Return an expression for `value`."""
        if isinstance(value, tuple):
            items = "".join(f"{self._value(item)}, " for item in value)
            named = f"{self._constant(like_tuple)}({self._constant(type(value))}, ({items}))"
            return f"({items})" if type(value) is tuple else named
        if is_constant(value) or self._capture.lifted.get(id(value)) is value:
            return self._constant(value)
        if isinstance(value, Array):
            return self._array(value)
        if isinstance(value, MixedNumber):
            number = self._output(value.node, Kind.WEAK)
            table = {tag: (x.dtype, type_of(x)) for tag, x in branches.alternatives(value)}
            # In an object that the call's path has not made, the tag means nothing.
            unused = self._constant(next(iter(table.values())))
            convert = f"{self._constant(table)}.get({self._number(value.tag)}, {unused})"
            return f"{self._constant(_converted)}({number}, *{convert})"
        if isinstance(value, OneOf):
            tag = self._number(value.tag)
            *others, last = (self._value(option) for option in value.options)
            return (
                "("
                + "".join(f"{x} if {tag} == {i} else " for i, x in enumerate(others))
                + last
                + ")"
            )
        if isinstance(value, Outside | draws.Stream):
            return value.source.variable
        if id(value) not in self._names:
            self._make(value)
        return self._names[id(value)]

    def _make(self, value: Any) -> None:
        """Make an empty object and then fill it, since it may hold itself."""
        name, lines, items = self._name(value), self._lines, outside.contents_of(value)
        if ragged.is_ragged(value):
            lines.append(f"{name} = {self._ragged(value)}")
        elif type(items) is list:
            lines.append(f"{name} = []")
            lines.append(f"{name} += {self._list(items)}")
        elif type(items) in DICTS:
            lines.append(f"{name} = {self._constant(type(items))}()")
            for key, item in items.items():
                lines.append(f"{name}[{self._constant(key)}] = {self._value(item)}")
        elif type(value) is set:
            if [*set(iter(value))] != [*value]:
                refuse("a set that outlives the call has an order that cannot be made again")
            lines.append(f"{name} = set({self._constant(tuple(value))})")
        elif type(value) is slice:
            lines.append(f"{name} = slice(*{self._value((value.start, value.stop, value.step))})")
        elif isinstance(value, Instance):
            kind = type_of(value)
            lines.append(f"{name} = {self._constant(kind)}.__new__({self._constant(kind)})")
            for key, item in value.attributes.items():
                store = f"object.__setattr__({name}, {self._constant(key)}, {{}})"
                lines.extend(self._unless_absent(store, item))
        else:
            refuse(f"{describe(value)} that it makes outlives the call")

    def _list(self, items: list[Any]) -> str:
        parts = (
            "*" + self._run(x, items) if isinstance(x, lists.Run) else self._value(x) for x in items
        )
        return f"[{', '.join(parts)}]"

    def _run(self, run: lists.Run, items: list[Any]) -> str:
        if run.has_arrays and (self._capture.may_repeat_items or id(run) in self._shown):
            refuse("one array may be several items of a list that it keeps: append a copy")
        self._shown.add(id(run))
        name = f"run{len(self._first_lines)}"
        self._first_lines.append(f"{name} = {self._ragged(run)}")
        self._runs.setdefault(id(items), []).append(name)
        return name

    def _listed(self, cell: Cell, otherwise: str) -> str:
        """Return an expression for an array that may be an item of a run."""
        items, position = self._capture.listings.get(cell, (0, None))
        runs = self._runs.get(items, [])
        if position is None or len(runs) != 1 or self._capture.growing[items] is None:
            refuse("whether an array that it keeps is also in a list depends on values")
        at = self._number(position)
        return f"({runs[0]}[{at}] if 0 <= {at} < len({runs[0]}) else {otherwise})"

    def _ragged(self, value: Any) -> str:
        layout, (first, *rest) = ragged.flatten(value)
        is_array = first._kind is Kind.ARRAY and not isinstance(value, lists.Run)
        shown = self._array(first) if is_array else self._output(first._node, Kind.WEAK)
        parts = ", ".join([shown, *(self._output(x._node, Kind.WEAK) for x in rest)])
        return f"{self._constant(_unragged)}({self._constant(layout)}, {parts})"

    def _unless_absent(self, store: str, value: Any) -> list[str]:
        """Return the lines that store `value`, on the paths on which there is one."""
        options = value.options if isinstance(value, OneOf) else [value]
        absent = [i for i, option in enumerate(options) if option is UNBOUND or option is UNCHANGED]
        if len(absent) == len(options):
            return []
        line = store.replace("{}", self._value(value))
        return [f"if {self._number(value.tag)} not in {absent}: {line}" if absent else line]

    def _stores(self, owner: Outside) -> Iterator[str]:
        target, sources = owner.source.variable, self._capture.sources
        for name, value in owner.assigned.items():
            if isinstance(owner, Namespace):
                store = f"{target}[{self._constant(name)}] = {{}}"
            elif (
                hasattr(type(owner.value).__setattr__, "__code__")
                or not name.isascii()
                or not name.isidentifier()
            ):
                store = f"object.__setattr__({target}, {self._constant(name)}, {{}})"
            else:
                store = f"{sources.attribute(owner.source, name)} = {{}}"
            if store.endswith(" = {}"):  # targets are evaluated, so none may be a call that stores
                self._targets.add(store.removesuffix(" = {}"))
            self._targets.add(sources.attribute(owner.source, name))
            yield from self._unless_absent(store, value)
        old, new = owner.original, owner.contents
        if _has_other_items(owner):
            self._containers.append(target)
        if isinstance(new, list) and (
            len(old) != len(new) or any(isinstance(x, lists.Run) for x in new)
        ):
            yield f"{target}[:] = {self._list(new)}"
        elif new is not None:
            if isinstance(new, dict) and list(new)[: len(old)] != list(old):
                yield f"{target}.clear()"
                old = {}
            before = dict(enumerate(old)) if isinstance(old, list) else old
            for key, item in enumerate(new) if isinstance(new, list) else new.items():
                if key not in before or not are_same(item, before[key]):
                    self._targets.add(place := f"{target}[{self._constant(key)}]")
                    yield f"{place} = {self._value(item)}"
        if owner.appended:
            name, items = f"more{len(self._appends)}", self._list(owner.appended)
            self._lines.append(f"{name} = {items}")
            self._appends.append((target, name))

    def _array(self, array: Array) -> str:
        cell = array._cell
        if array._kind is Kind.WEAK:
            return self._number(array._node)
        if array._kind is Kind.SCALAR:
            return self._output(array._node, Kind.SCALAR) + "[()]"
        self._kept.setdefault(cell, {})[id(array)] = array
        return self._names.setdefault(id(array), f"o{len(self._names)}")

    def _arrays(self) -> Iterator[str]:
        """Yield the lines that name the arrays whose identity and memory matter."""
        capture = self._capture
        for cell, arrays in self._kept.items():
            self._in_result = cell not in self._stored
            given, identity = capture.arrays.get(cell), capture.identities.get(cell)
            is_listed = given is None and cell in capture.read_only
            partners = scopes.partners(cell)
            others = partners - capture.arrays.keys()
            if given is None and any(x in self._kept for x in others):
                refuse("two arrays that outlive the call may share memory")
            is_shared = given is None and bool(partners & capture.arrays.keys())
            if is_shared and not (identity and identity.is_known):
                refuse("an array that outlives the call may be a view of one from outside")
            first, *more = arrays.values()
            if not (given or identity or more or is_listed or self._shows_base(first)):
                yield f"{self._names[id(first)]} = {self._in_order(first)}"
                continue
            base = given.sources[0].variable if given else self._whole(cell)
            if is_listed:
                base = self._listed(cell, base)
            if identity:
                inputs = (capture.arrays[x] for x in identity.inputs)
                table = ", ".join(f"{x.number}: {x.sources[0].variable}" for x in inputs)
                base = f"{{{table}}}.get({self._number(identity.tag)}, {base})"
            yield f"base = {base}"
            for array in arrays.values():
                steps, positions = views.split(array._view)
                place = "".join(f", {self._number(position)}" for position in positions)
                view = f"{self._constant(_view)}(base, {self._constant(steps)}{place})"
                is_itself = not array._view and (given is None or given.array is array)
                yield f"{self._names[id(array)]} = {'base' if is_itself else view}"


def _is_changed(owner: Outside) -> bool:
    return bool(owner.assigned or owner.appended) or _has_other_items(owner)


def _has_other_items(owner: Outside) -> bool:
    old, new = owner.original, owner.contents
    if isinstance(new, dict):
        old, new = [*old.items()], [*new.items()]
        is_same = len(old) == len(new) and all(
            a[0] == b[0] and are_same(a[1], b[1]) for a, b in zip(old, new)
        )
    else:
        is_same = new is None or (len(old) == len(new) and all(map(are_same, old, new)))
    return not is_same


def _converted(number: Any, dtype: Any, kind: Any) -> Any:
    return kind((number.real if dtype.kind != "c" else number).astype(dtype)[()])


def _unragged(layout: Any, *values: Any) -> Any:
    return ragged.to_numpy(layout, [np.asarray(value) for value in values])


def _laid_out(array: Any, axes: memory.Axes) -> Any:
    """Compiled code makes a large array in the order that is wanted. Any other is copied."""
    if type(array) is not np.ndarray or array.transpose(axes).flags.c_contiguous:
        return array
    example = np.empty([2] * array.ndim, bool).transpose(np.argsort(axes))
    new = np.empty_like(example, array.dtype, shape=array.shape)
    new[...] = array
    return new


def _view(base: Any, steps: views.View, *positions: int) -> Any:
    if steps and is_dask_array(base):  # its own `reshape` takes only some shapes
        from lazyarr.api.dask import to_dask

        return to_dask(_view(operands.as_array(base), steps, *positions))
    if isinstance(base, Array):
        for step in steps:
            base = view_of(base, step)
    else:
        base = views.read_numpy(base, steps)
    return base[(*positions, ...)]
