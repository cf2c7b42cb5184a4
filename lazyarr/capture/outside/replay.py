"""Writes the code that, after a run, makes the function's result and its changes to objects.

For `self.time += dt; return self.u * 2` that is, with `r` the outputs of the graph:

    result = r[1]
    v0.time = r[0].item()
    return result

Until its appends, which come last, running it twice does no harm.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands, views
from lazyarr.api.arrays.array import Array, Kind, over, view_of
from lazyarr.api.arrays.cell import Cell
from lazyarr.capture.captured import Replay
from lazyarr.capture.context import CaptureAgain, current, refuse
from lazyarr.capture.flow.scopes import UNBOUND, UNCHANGED
from lazyarr.capture.memory import ordering, sharing
from lazyarr.capture.memory.sharing import Ownership, memory_of
from lazyarr.capture.outside.signatures import is_dask_array
from lazyarr.capture.values.protocol import Behaviour, of
from lazyarr.ir.node import Node
from lazyarr.ops.resizing import Resizing

_MAX_VALUES = 50_000
"""Writing and compiling the text for one takes as long as Python takes to make a thousand."""


class Writer:
    """Each kind of value spells itself, with these methods."""

    is_for_variables = False
    """Whether it writes a function's own variables, which may hold more than a result may."""

    def __init__(self) -> None:
        self._capture = current()
        self.constant = self._capture.sources.constant
        self.outputs: list[Node] = []
        self.lines: list[str] = []
        self.targets: set[str] = set()
        self.containers: list[str] = []
        self._appends: list[tuple[str, str]] = []
        self._kinds: list[Kind] = []
        self._is_result: list[bool] = []
        self._orders: dict[int, ordering.Axes] = {}
        self._names: dict[int, str] = {}
        self._kept: dict[Cell, dict[int, Array]] = {}
        self._runs: dict[int, list[str]] = {}
        """The names of the runs in each list, by its `id`."""
        self._shown: set[int] = set()
        """The runs, by `id`, that some list in the text holds already."""
        self._first_lines: list[str] = []
        self._in_result = False
        self._count = 0

    def write(self, result: Any, changed: Sequence[Any]) -> Replay:
        """Return the code that stores what has `changed` in outside objects, and gives `result`."""
        stores = [line for owner in changed for line in owner.stores(self)]
        self._stored = set(self._kept)
        self._in_result = True
        returned = self._result(result)
        making = [*self._first_lines, *self._arrays(), *self.lines, f"result = {returned}"]
        changes = frozenset(self.targets), self.containers, self._appends
        orders = tuple(self._orders.items())
        return Replay(making, stores, *changes, self._kinds, self._is_result, orders)

    def kept_inputs(self) -> set[Node]:
        """Return the inputs that the lines may return or store, whole or as views."""
        cells, arrays = (
            {*self._kept}.union(*map(sharing.partners, self._kept)),
            self._capture.arrays,
        )
        return {arrays[cell].node for cell in cells & arrays.keys()}

    def value(self, value: Any) -> str:
        """Return an expression for `value`."""
        self._count += 1
        if self._count > _MAX_VALUES:
            refuse(f"it returns or stores more than {_MAX_VALUES:,} objects: use an array")
        if (known := self._capture.origins.get(id(value))) is None:
            return of(value).spelled(self)
        for item in value if isinstance(value, tuple) else ():  # its arrays are kept
            self.value(item)
        return known[1].variable

    def _result(self, value: Any) -> str:
        return self.value(value)

    def _name(self, value: Any) -> str:
        self._capture.alive.append(value)
        return self._names.setdefault(id(value), f"o{len(self._names)}")

    def made(self, value: Behaviour) -> str:
        """Return the name of an object, which is made where it is first met."""
        if id(value.subject) not in self._names:
            value.make(self, self._name(value.subject))
        return self._names[id(value.subject)]

    def cells(self, closure: Any) -> dict[str, str]:
        """Return an expression for the cell of each free variable of a function."""
        refuse("a function that it makes outlives the call")

    def output(self, node: Node, kind: Kind) -> str:
        self.outputs.append(node)
        self._kinds.append(kind)
        self._is_result.append(self._in_result)
        return f"r[{len(self.outputs) - 1}]"

    def number(self, node: Node) -> str:
        return self.output(node, Kind.WEAK) + ".item()"

    def resized(self, value: Any) -> str:
        """Return an expression for a constant that may hold lengths."""
        if (symbols := self._capture.symbols) is None:
            return self.constant(value)
        resized = self.constant(lambda *values: Resizing(symbols, values)(value))
        return f"{resized}({', '.join(symbols.sources)})"

    def unless_absent(self, store: str, value: Any) -> list[str]:
        """Return the lines that store `value`, on the paths on which there is one."""
        options = of(value).possibilities()
        absent = [i for i, option in enumerate(options) if option is UNBOUND or option is UNCHANGED]
        if len(absent) == len(options):
            return []
        line = store.replace("{}", self.value(value))
        return [f"if {self.number(value.tag)} not in {absent}: {line}" if absent else line]

    def append(self, target: str, items: str) -> None:
        name = f"more{len(self._appends)}"
        self.lines.append(f"{name} = {items}")
        self._appends.append((target, name))

    def run(self, run: Any, items: list[Any]) -> str:
        """Return the name of a list of those of `items` whose number only a run knows."""
        if run.has_arrays and (self._capture.listings.may_repeat or id(run) in self._shown):
            refuse("one array may be several items of a list that it keeps: append a copy")
        self._shown.add(id(run))
        name = f"run{len(self._first_lines)}"
        self._first_lines.append(f"{name} = {self.value(run)}")
        self._runs.setdefault(id(items), []).append(name)
        return name

    def _listed(self, cell: Cell, otherwise: str) -> str:
        """Return an expression for an array that may be an item of a run."""
        items, position = memory_of(cell).listing or (0, None)
        runs = self._runs.get(items, [])
        if position is None or len(runs) != 1 or self._capture.listings.lists[items] is None:
            refuse("an array that it keeps is read-only, or may also be in a list: take a copy")
        at = self.number(position)
        return f"({runs[0]}[{at}] if 0 <= {at} < len({runs[0]}) else {otherwise})"

    def _whole(self, cell: Cell) -> str:
        return self._in_order(over(cell))

    def _in_order(self, array: Array, axes: ordering.Axes | None = None) -> str:
        """Return an expression for a new array that lies in memory as NumPy's would."""
        if (axes := axes or ordering.of(array).axes) is None:
            refuse("an array that it keeps has an unknown order in memory: take its `copy()`")
        output = self.output(array._node, Kind.ARRAY)
        if axes == ordering.c(array.shape):
            return output
        self._orders[len(self.outputs) - 1] = axes
        return f"{self.constant(_laid_out)}({output}, {axes})"

    def _owner(self, ownership: Ownership, among: frozenset[Cell], otherwise: str) -> str:
        """Return an expression for the one of the caller's arrays that a joined array is."""
        inputs = (self._capture.arrays[x] for x in among)
        table = ", ".join(f"{x.number}: {x.sources[0].variable}" for x in inputs)
        return f"{{{table}}}.get({self.number(ownership.tag)}, {otherwise})"

    def array(self, array: Array) -> str:
        cell = array._cell
        if array._kind is Kind.WEAK:
            return self.number(array._node)
        if array._kind is Kind.SCALAR:
            return self.output(array._node, Kind.SCALAR) + "[()]"
        self._kept.setdefault(cell, {})[id(array)] = array
        return self._name(array)

    def _arrays(self) -> Iterator[str]:
        """Yield the lines that name the arrays whose identity and memory matter."""
        capture = self._capture
        bases: dict[Cell, str] = {}
        for cell, arrays in self._kept.items():
            self._in_result = cell not in self._stored
            given, ownership = capture.arrays.get(cell), memory_of(cell).ownership
            is_listed = given is None and bool(memory_of(cell).read_only)
            partners = sharing.partners(cell)
            twins = [x for x in partners if x in bases and x not in capture.arrays and not given]
            if not all(x in memory_of(cell).same_as for x in twins):
                if not (capture.experience.tracks_identity or self.is_for_variables):
                    capture.experience.tracks_identity = True
                    raise CaptureAgain
                refuse("two arrays that outlive the call may share memory")
            is_shared = given is None and bool(partners & capture.arrays.keys())
            if is_shared and not (ownership and ownership.is_known):
                refuse("an array that outlives the call may be a view of one from outside")
            first, *more = arrays.values()
            if more and memory_of(cell).is_reread:
                refuse("whether two reads of a table's values share memory depends on pandas")
            bases[cell] = self._names[id(first)]
            if not (given or ownership or more or is_listed or twins or first._view):
                yield f"{bases[cell]} = {self._in_order(first, memory_of(cell).quickest_order)}"
                continue
            base = given.sources[0].variable if given else self._whole(cell)
            if is_listed:
                base = self._listed(cell, base)
            if ownership:
                base = self._owner(ownership, ownership.inputs, base)
            for twin in twins:
                base = f"{bases[twin]} if {self.number(memory_of(cell).same_as[twin])} else {base}"
            name = bases[cell] = f"base{len(bases)}"
            yield f"{name} = {base}"
            for array in arrays.values():
                steps, positions = views.split(array._view)
                place = "".join(f", {self.number(position)}" for position in positions)
                view = f"{self.constant(_view)}({name}, {self.resized(steps)}{place})"
                itself = given.array if given else array if array.ndim else first
                is_itself = not array._view and array is itself
                yield f"{self._names[id(array)]} = {name if is_itself else view}"


def _laid_out(array: Any, axes: ordering.Axes) -> Any:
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
