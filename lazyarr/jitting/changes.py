"""Notices when another thread or a signal handler changes what a running trace has read."""

import contextlib
import functools
import types
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from lazyarr.capture.outside.guards import Item, LengthOf, Source, Sources
from lazyarr.capture.values.constness import are_same
from lazyarr.lazy.checksum import checksum

_FAILED = object()


def contents(arrays: Sequence[Any], most_bytes: int) -> list[int]:
    return [checksum(x) for x in arrays if type(x) is np.ndarray and x.nbytes <= most_bytes]


class Changes:
    """Reads again all that a call read at its start, from the objects that it found then."""

    def __init__(self, sources: Sources, variables: Sequence[Any]) -> None:
        found = dict(zip(sources.variables, variables))
        self._names = sources.namespace | found
        self._sources = sources.reads
        self._reads = {
            text: found[source.variable]
            for text, source in sources.reads.items()
            if source.expression and source.expression.can_change
        }
        self._guards = {text: True for text, guard in sources.guards.items() if guard.can_change}
        self._code = functools.cache(lambda text: compile(text, "<guard>", "eval"))

    def _now(self, text: str) -> Any:
        try:
            return eval(self._code(text), self._names)
        except Exception:
            return _FAILED

    def found(self) -> dict[str, Any]:
        """Return the expressions that have another value now."""
        now = {text: self._now(text) for text in self._reads | self._guards}
        return {
            text: now[text]
            for text, old in (self._reads | self._guards).items()
            if not _is_alike(now[text], old) and _is_alike(now[text], self._now(text))
        }

    def accept(self, targets: Collection[str]) -> None:
        """Take as they now are the `targets` of the run's own stores, and the items in those.

        They are watched from now on, since the run has taken its later reads from those stores.
        """
        for text in {*self._reads, *targets}:
            if text in targets or self._container_of(text) in targets:
                self._reads[text] = self._now(text)
        self._guards = {text: self._now(text) for text in self._guards}

    def _container_of(self, text: str) -> str | None:
        read = self._sources[text].expression if text in self._sources else None
        return (
            read.operands[0].variable
            if isinstance(read, Item | LengthOf) and type(read.operands[0]) is Source
            else None
        )

    def put_back(self, changes: Mapping[str, Any], targets: Collection[str]) -> None:
        """Let others' `changes` stand, where the run's own stores have overwritten them."""
        for text, value in changes.items():
            if text in targets and value is not _FAILED:
                with contextlib.suppress(SyntaxError, AttributeError, LookupError):
                    exec(f"{text} = value", self._names | {"value": value})


def _is_alike(first: Any, second: Any) -> bool:
    if isinstance(first, types.MethodType | types.BuiltinMethodType):  # each read makes a new one
        return bool(first == second)
    return are_same(first, second)
