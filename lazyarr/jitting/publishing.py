"""Makes a run's effects on the program's objects: at its end, and at any commits before that."""

from __future__ import annotations

import functools
import operator
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lazyarr import on_demand
from lazyarr.api.arrays.array import Kind
from lazyarr.capture.captured import Replay
from lazyarr.ir.dtypes import NDArray
from lazyarr.jitting.declined import Resumption
from lazyarr.jitting.program import Call, Program
from lazyarr.runtime.stops import Checkpoint

CONTINUATIONS = "lazyarr.jitting.regions.continuations"

_REPLAY = """\
def replay(r, {variables}):
{making}
    yield result, ({containers}), ({appends})
{storing}
"""


def _make_function(*parts: Any) -> Any:
    return on_demand.module(CONTINUATIONS).make_function(*parts)


def _make_partial(function: Any, args: Sequence[Any], keywords: Any) -> Any:
    return functools.partial(function, *args, **dict(keywords))


class Replays:
    """The replays of one trace, each compiled when it is first needed."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._compiled: dict[int, Callable[..., Iterator[Any]]] = {}

    def start(self, replay: Replay, values: Sequence[Any], variables: Sequence[Any]) -> Any:
        """Return a generator that makes all the objects, yields, and then stores them."""
        if id(replay) not in self._compiled:
            sources = self.program.sources
            text = _REPLAY.format(
                variables=", ".join(sources.variables),
                making=textwrap.indent("\n".join(replay.making), "    "),
                containers="".join(f"{name}, " for name in replay.containers),
                appends="".join(f"({target}, {items}), " for target, items in replay.appends),
                storing=textwrap.indent("\n".join(replay.storing), "    "),
            )
            names = sources.namespace | {
                "make_function": _make_function,
                "make_partial": _make_partial,
            }
            exec(compile(text, __file__ + " (generated)", "exec"), names)
            self._compiled[id(replay)] = names.pop("replay")
        return self._compiled[id(replay)](values, *variables)


class Publisher:
    """Each replay is written against the objects as they were before the call. So this keeps what
    it needs to make a later one after an earlier."""

    def __init__(self, replays: Replays, variables: Sequence[Any]) -> None:
        self._replays, self._variables = replays, variables
        self._originals: dict[int, tuple[Any, Any]] = {}
        """The containers that it has rewritten, with their items from before."""
        self._appended: dict[int, tuple[int, list[Any]]] = {}
        """For each list, where its appended items start, and those."""
        self._copies: list[tuple[NDArray, NDArray]] = []
        """Arrays that it has published, each with the run's own."""
        self._lent: list[tuple[NDArray, NDArray]] = []
        """Arguments that the run is using for another value, each with that value."""

    def finish(self, results: Sequence[Any]) -> Any:
        return self._replay(self._replays.program.replay, results, is_last=True)

    def publish(
        self, call: Call, checkpoint: Checkpoint, is_private: bool
    ) -> tuple[Resumption, frozenset[str]]:
        """Make the effects up to a commit. Return the calls under way, and what was stored."""
        program = self._replays.program
        commit = program.commits[checkpoint.number]
        replay, count = commit.replay, len(commit.replay.kinds)
        own = checkpoint.values[:count]
        values = [
            x if k is Kind.WEAK else np.array(x, order="C") for x, k in zip(own, replay.kinds)
        ]
        self._copies = [(a, b) for a, b in zip(values, own) if a is not b]
        positions = (program.parameters[node] for node in commit.written)
        moved = {
            i: (np.array(value), value)
            for i, value in zip(positions, checkpoint.values[count:])
            if not _is_same_memory(value, call.arrays[i])
            and (i in program.written or value.tobytes() != call.arrays[i].tobytes())
        }
        lazy = set(call.lazy) - call.in_place
        changed = {*moved, *(program.parameters[node] for node in commit.traded)}
        in_use = [call.arrays[i] for i in changed - {*checkpoint.idle} if i not in lazy]
        self._lent = [] if is_private else [(x, x.copy()) for x in in_use]
        states, traded = self._replay(replay, program.wrapped(call, values, replay), is_last=False)
        if not (is_private and in_use):
            for i, (copy, value) in moved.items():
                if i in checkpoint.idle:
                    checkpoint.idle[i](call.arrays[i], copy)
                else:
                    program.write(call, i, copy)
                self._copies += [(call.arrays[i], value)] * (i in checkpoint.idle)
            for argument, value in traded:
                if idle := [i for i in checkpoint.idle if call.inputs[i] is argument]:
                    checkpoint.idle[idle[0]](call.arrays[idle[0]], np.asarray(value))
                elif argument is not None:
                    argument[...] = value
        lists = (target for target, _ in replay.appends)
        return Resumption(commit, states), replay.targets.union(replay.containers, lists)

    def copies_have_changed(self) -> bool:
        return not all(np.array_equal(a, b, equal_nan=True) for a, b in self._copies)

    def take_back_arguments(self) -> None:
        """Get ready for the run to go on."""
        for argument, value in self._lent:
            argument[...] = value
        self._lent, self._copies = [], []

    def _replay(self, replay: Replay, values: Sequence[Any], *, is_last: bool) -> Any:
        steps = self._replays.start(replay, values, self._variables)
        result, containers, appends = next(steps)
        for container in containers:
            if (earlier := self._appended.pop(id(container), None)) is not None:
                del container[earlier[0] : earlier[0] + len(earlier[1])]
            if not is_last:
                self._originals.setdefault(id(container), (container, container.copy()))
        for container, items in self._originals.values():
            container.clear()
            (container.extend if type(container) is list else container.update)(items)
            self._appended.pop(id(container), None)
        next(steps, None)
        for target, items in appends:
            start, earlier_items = self._appended.get(id(target), (len(target), []))
            end = start + len(earlier_items)
            found = target[start:end]
            # Unless someone has taken them out, the items that are there are brought up to date.
            if len(found) == len(earlier_items) and all(map(operator.is_, found, earlier_items)):
                target[start:end] = items
            else:
                target += items[len(earlier_items) :]
            self._appended[id(target)] = start, items
        return result


def _is_same_memory(value: NDArray, argument: NDArray) -> bool:
    return value.ctypes.data == argument.ctypes.data and (
        value.strides == argument.strides
        or (value.flags.c_contiguous and argument.flags.c_contiguous)
    )
