"""One trace of a function, and running it on NumPy, lazyarr or Dask arrays."""

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from array_api_compat import is_dask_array

from lazyarr.api import captures, operands, views
from lazyarr.api.array import Array, Kind, wrap
from lazyarr.api.cell import detached
from lazyarr.api.dask import is_chunked, rebind
from lazyarr.functional import tracing
from lazyarr.functional.jit import writes
from lazyarr.functional.jit.arguments import Arguments, ValueKey
from lazyarr.functional.tracing import Destination, Placeholder
from lazyarr.ir.dtypes import NDArray, as_dtype
from lazyarr.ir.interpret import Runner
from lazyarr.ir.node import Node, Spec
from lazyarr.lazy.evaluate import evaluate, settle
from lazyarr.ops.sources import BUFFER, buffer
from lazyarr.runtime.compile import compile
from lazyarr.runtime.settings import Settings, current
from lazyarr.schedule.job import Job, layout_of

Call = Callable[[Sequence[Any]], Any]
"""From the leaves of the arguments to the function's result."""

_CAPTURED = "<captured array>"
_MAX_RUNNERS = 8


class Program:
    """A function traced on one kind of arguments. It holds none of them.

    Its graph's parameters are the leaves at `positions`, and then what it captured.
    """

    def __init__(self, function: Callable[..., Any], arguments: Arguments) -> None:
        keys = arguments.keys
        self.positions = [i for i, key in enumerate(keys) if not isinstance(key, ValueKey)]
        converted: set[int] = set()
        leaves = list(arguments.leaves)
        for i in self.positions:
            leaves[i] = _placeholder(arguments, i, converted)
        with captures.capturing(borrow=True):
            self._staged = staged = tracing.stage(
                "jit", function, arguments.tree, leaves, computes=tracing.is_array, keep_writes=True
            )
        self.converted = tuple(sorted(converted))
        """The positions of the numbers whose values the function looked at."""
        self.nodes = len(staged.graph.nodes)
        self.pinned_bytes = sum(node.nbytes for node in staged.captured)
        self.names = [arguments.names[i] for i in self.positions]
        self.names += [_CAPTURED] * len(staged.captured)
        self._mutable = frozenset(
            parameter
            for parameter, i in enumerate(self.positions)
            if arguments.mutable[i] and not isinstance(keys[i], type)
        )
        # As readers, these keep later writes to captured lazyarr arrays out of their memory.
        self._pins = [detached(node) for node in staged.captured]
        self._calls: dict[Settings, Call] = {}
        self._lazy_runners: dict[Hashable, Runner] = {}

    @functools.cached_property
    def _captured(self) -> list[NDArray]:
        settle(self._staged.captured)
        # Views, whose shapes the user cannot change.
        return [node.params["value"].view() for node in self._staged.captured]

    def __call__(self, arguments: Arguments) -> Any:
        if arguments.destination is Destination.NUMPY and not self.captures_chunks:
            return self.on_numpy(arguments.leaves, current.settings)(arguments.leaves)
        inputs = [arguments.leaves[i] for i in self.positions]
        self._check_lazy_writes(inputs)
        pending = [x._cell.node for x in inputs if isinstance(x, Array)]
        if arguments.destination is Destination.LAZY and not (
            self.captures_chunks or is_chunked(pending)
        ):
            return self._on_lazy(inputs)
        return self._inlined(inputs, arguments.destination)

    @functools.cached_property
    def captures_chunks(self) -> bool:
        """Whether it captured an array whose values are Dask's to evaluate."""
        return is_chunked(self._staged.captured)

    def sources(self, inputs: Sequence[Any]) -> list[Node]:
        """Return the nodes of the inputs that are not in memory, and of what it captured."""
        pending = (x for x in inputs if isinstance(x, Array) or is_dask_array(x))
        return [*map(operands.as_node, pending), *self._staged.captured]

    def arrays(self, inputs: Sequence[Any]) -> list[NDArray]:
        """Return the memory for each parameter. Pending operands are evaluated together."""
        lazy = [x for x in inputs if isinstance(x, Array)]
        settle([x._cell.node for x in lazy if x.size >= x._cell.node.size])
        return [*map(_memory, inputs), *self._captured]

    def job(self, arrays: Sequence[NDArray], in_place: frozenset[int] | None = None) -> Job:
        """Return the job for `arrays`. With `in_place`, no memory but theirs is overwritten."""
        staged = self._staged
        pairs = list(enumerate(staged.written, start=len(staged.kinds)))
        if in_place is None:
            mutable = {i for i in self._mutable if not writes.overlaps_itself(arrays[i])}
        else:
            mutable = set(self._mutable & in_place)
            pairs = [(output, i) for output, i in pairs if i in in_place]
        for _, i in pairs:
            if writes.overlaps_itself(arrays[i]):
                raise ValueError(
                    f"argument {self.names[i]!r} is overwritten, but its elements overlap each "
                    "other in memory: pass a copy"
                )
        return Job(staged.graph, tuple(map(layout_of, arrays)), tuple(pairs), frozenset(mutable))

    def _targets(self, settings: Settings) -> list[int]:
        """Return the parameters that must overlap no other."""
        written = set(self._staged.written)
        return sorted(written | self._mutable if settings.debug else written - self._mutable)

    def on_numpy(self, leaves: Sequence[Any], settings: Settings) -> Call:
        """Return what runs this program on NumPy arrays and numbers like `leaves`."""
        call = self._calls.get(settings)
        if call is None:
            call = self._calls[settings] = self._specialised(leaves, settings)
        return call

    def _specialised(self, leaves: Sequence[Any], settings: Settings) -> Call:
        # The closures refer to no program, so that dropping one frees it at once.
        staged, positions, captured, names = (
            self._staged,
            self.positions,
            self._captured,
            self.names,
        )
        examples = self.arrays([leaves[i] for i in positions])
        overwritten = sorted(self._mutable.union(staged.written))
        writes.check_writable(examples, overwritten, staged.written, names)
        runner = compile(self.job(examples))
        targets, asarray = self._targets(settings), np.asarray
        is_single = staged.tree.is_leaf() and staged.kinds in ([Kind.ARRAY], [Kind.SCALAR])

        def direct(leaves: Sequence[Any]) -> Any:
            return runner(*leaves)[0]

        def general(leaves: Sequence[Any]) -> Any:
            arrays = [asarray(leaves[i]) for i in positions] + captured
            if overwritten:
                writes.check_writable(arrays, overwritten, staged.written, names)
                if targets and len(arrays) > 1:
                    writes.check_apart(arrays, targets, names)
            values = runner(*arrays)
            return values[0] if is_single else _result(staged, values, arrays)

        takes_leaves = all(type(leaf) is np.ndarray for leaf in leaves)
        return direct if takes_leaves and is_single and not (captured or overwritten) else general

    def _check_lazy_writes(self, inputs: Sequence[Any]) -> None:
        lazy = {i: x for i, x in enumerate(inputs) if isinstance(x, Array)}
        written = [i for i in self._staged.written if i in lazy]
        for i in written:
            if views.is_broadcast(lazy[i]._view):
                raise writes.read_only(self.names[i], written=True)
            if lazy[i]._cell.node in self._staged.captured:
                raise writes.overlapping(self.names[i], _CAPTURED)
        targets = [i for i in self._targets(current.settings) if i in lazy]
        writes.check_lazy_writes(lazy, targets, self.names)

    def _on_lazy(self, inputs: Sequence[Any]) -> Any:
        """Run now. A written lazyarr array gets new memory, unless it alone can read its own."""
        staged, settings = self._staged, current.settings
        arrays = self.arrays(inputs)
        plain = {i for i, x in enumerate(inputs) if not isinstance(x, Array)}
        overwritten = sorted(self._mutable.union(staged.written) & plain)
        writes.check_writable(arrays, overwritten, staged.written, self.names)
        writes.check_apart(arrays, [i for i in self._targets(settings) if i in plain], self.names)
        in_place = frozenset(i for i in staged.written if i in plain or _owns_memory(inputs[i]))

        key = settings, in_place, *map(layout_of, arrays)
        runner = self._lazy_runners.get(key)
        if runner is None:
            runner = compile(self.job(arrays, in_place))
            kept = self._lazy_runners if len(self._lazy_runners) < _MAX_RUNNERS else {}
            self._lazy_runners = {**kept, key: runner}
        values = runner(*arrays)

        for i, value in zip(staged.written, values[len(staged.kinds) :]):
            if i not in in_place:
                inputs[i]._cell.write(inputs[i]._view, buffer(value))
        results = [
            value if kind is Kind.WEAK else wrap(buffer(value), kind)
            for value, kind in zip(values, staged.kinds)
        ]
        return _result(staged, results, _as_results(inputs, staged))

    def _inlined(self, inputs: Sequence[Any], to: Destination) -> Any:
        """Record the graph on the operands, some of which are Dask's to evaluate."""
        staged, count = self._staged, len(self._staged.kinds)
        outputs = staged.graph(*tracing.to_nodes(inputs, to), *staged.captured)
        written = [(inputs[i], node) for i, node in zip(staged.written, outputs[count:])]
        plain = [x if isinstance(x, np.ndarray) else np.empty(0) for x in inputs]
        targets = [i for i in staged.written if plain[i] is inputs[i]]
        writes.check_writable(plain, targets, staged.written, self.names)
        writes.check_apart(plain, targets, self.names)
        for i, j in itertools.product(staged.written, range(len(inputs))):
            if i != j and inputs[i] is inputs[j] and is_dask_array(inputs[i]):
                raise writes.overlapping(self.names[i], self.names[j])
        # All that can fail comes before the first write. Dask results share their tasks.
        chunked = [(x, node) for x, node in written if is_dask_array(x)]
        local = [(x, node) for x, node in written if isinstance(x, np.ndarray)]
        nodes = [*outputs[:count], *(node for _, node in chunked)]
        results = tracing.deliver(nodes, to, [*staged.kinds, *[Kind.ARRAY] * len(chunked)])
        values = tracing.deliver([node for _, node in local], Destination.NUMPY)
        for (x, _), value in zip(local, values):
            x[...] = value
        for (x, _), value in zip(chunked, results[count:]):
            rebind(x, value)
        for x, node in written:
            if isinstance(x, Array):
                x._cell.write(x._view, detached(node))
        return staged.rebuild(results[:count], inputs)


def _placeholder(arguments: Arguments, position: int, converted: set[int]) -> Placeholder:
    key, leaf = arguments.keys[position], arguments.leaves[position]

    def stand_in() -> Node:
        converted.add(position)
        return operands.as_node(leaf)

    try:
        if isinstance(key, type):
            return Placeholder(Spec((), as_dtype(key)), tracing.kind_of(leaf), stand_in)
        assert isinstance(key, tuple)
        shape, dtype, strides = key
        spec = Spec(shape, as_dtype(dtype))
    except TypeError as error:
        raise TypeError(f"argument {arguments.names[position]!r}: {error}") from None
    is_c_ordered = strides == writes.c_byte_strides(shape, dtype)
    return Placeholder(spec, strides=None if is_c_ordered else strides)


def _memory(operand: Any) -> NDArray:
    if not isinstance(operand, Array):
        return np.asarray(operand)
    node = operand._cell.node
    if node.op is BUFFER:
        return np.asarray(views.read_numpy(node.params["value"], operand._view))
    return evaluate([operand._node])[0]


def _owns_memory(x: Array) -> bool:
    return not x._view and x._cell.exclusive_memory() is not None


def _as_results(inputs: Sequence[Any], staged: tracing.Staged) -> dict[int, Array]:
    """Return the written arguments that the function returned, as lazyarr arrays."""
    return {
        i: x if isinstance(x := inputs[i], Array) else operands.borrow(x)
        for i in staged.returned.values()
    }


def _result(staged: tracing.Staged, values: Sequence[Any], arguments: Any) -> Any:
    if Kind.WEAK in staged.kinds:
        values = [v.item() if kind is Kind.WEAK else v for v, kind in zip(values, staged.kinds)]
    return staged.rebuild(values, arguments)
