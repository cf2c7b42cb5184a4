"""Notices when another thread or a signal handler changes what a running trace has read."""

import contextlib
import re
import types
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from lazyarr.capture.sources import Sources
from lazyarr.capture.values import are_same

_SMALL_BYTES = 4096
"""An array this small may be a flag, which a loop reads only once."""
_FAILED = object()
_MAKES_SOMETHING = re.compile(r"[kv]\d+\(")


def small_contents(arrays: Sequence[Any]) -> list[bytes]:
    return [x.tobytes() for x in arrays if type(x) is np.ndarray and x.nbytes <= _SMALL_BYTES]


class Changes:
    """Reads again all that a call read at its start, from the objects that it found then."""

    def __init__(self, sources: Sources, variables: Sequence[Any]) -> None:
        found = dict(zip(sources.variables.values(), variables))
        self._names = sources.namespace | found
        self._reads = {
            text: found[name]
            for text, name in sources.variables.items()
            if not (_MAKES_SOMETHING.match(text) or text.startswith(("args[", "kwargs[")))
        }
        conditions = (text for text, decides in sources.guards.items() if decides)
        self._guards = {x: True for x in conditions if "args" not in x and "tobytes" not in x}
        self._codes = {
            text: compile(text, "<guard>", "eval") for text in self._reads | self._guards
        }

    def _now(self, text: str) -> Any:
        try:
            return eval(self._codes[text], self._names)
        except Exception:
            return _FAILED

    def found(self) -> dict[str, Any]:
        """Return the expressions that have another value now."""
        now = {text: self._now(text) for text in self._codes}
        return {
            text: now[text]
            for text, old in (self._reads | self._guards).items()
            if not _is_alike(now[text], old) and _is_alike(now[text], self._now(text))
        }

    def accept(self, targets: Collection[str]) -> None:
        """Take as they now are the `targets` of the run's own stores, and the items in those."""
        for text in set(targets).difference(self._codes):  # later steps may read what it has stored
            self._codes[text], self._reads[text] = compile(text, "<guard>", "eval"), None
        for text in self._reads:
            if text in targets or any(x in targets for x in re.findall(r"(\w+)[\[)]", text)):
                self._reads[text] = self._now(text)
        self._guards = {text: self._now(text) for text in self._guards}

    def put_back(self, changes: Mapping[str, Any], targets: Collection[str]) -> None:
        """Let others' `changes` stand, where the run's own stores have overwritten them."""
        for text, value in changes.items():
            if text in targets and value is not _FAILED:
                with contextlib.suppress(SyntaxError, AttributeError):
                    exec(f"{text} = value", self._names | {"value": value})


def _is_alike(first: Any, second: Any) -> bool:
    if isinstance(first, types.MethodType | types.BuiltinMethodType):  # each read makes a new one
        return bool(first == second)
    return are_same(first, second)
