"""Tapes, on which an early sweep of a loop leaves values for a later one, and their primitives.

A tape is not a value, so nothing can copy it. Steps address it by position, and are ordered by
integers that merely wait for each other. Only a routine knows these primitives.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

from lazyarr.ir.dtypes import INT64
from lazyarr.ir.node import Op, Spec

MAX_ROWS = 1 << 46
"""More than any tape can hold."""


@dataclass(eq=False)
class Reel:
    """The tapes of one loop. Each time that it runs, it takes their next rows."""

    root: Reel | None
    """That of the outermost loop, whose start rewinds all. None if this is that one."""
    steps: int | None
    """The number of steps in all, if that is fixed."""
    likely_bytes: int = 0
    """Of a root: how much all tapes may take for each of its steps."""
    least_bytes: int = 0
    """The part of that which is on its own tapes, and so is certain."""


@dataclass(eq=False)
class Tape:
    row: Spec
    reel: Reel
    rows_per_step: int
    """Inner loops of fixed length share the reel of the loop around them."""


def _in_routines_only(*_: Any, **__: Any) -> NoReturn:
    raise AssertionError("only a routine has tapes")


def _primitive(name: str, infer: Any = lambda *_, **__: ((), INT64)) -> Op:
    return Op(name=name, infer=infer, numpy=_in_routines_only, generated=True)


# `(count, *outer position, reel=)` makes room for `count` steps, and gives the first's position.
RESERVE = _primitive("reserve")
# `(count, index, reel=)` makes room for more steps, of a loop that could not count them ahead.
EXTEND = _primitive("extend")
# `(position, value, tape=)` gives something to wait for.
SAVE = _primitive("save")
# `(position, tape=)` gives what was saved there.
RECALL = _primitive("recall", lambda position, *, tape: tape.row)
# Its first operand, once the others have been evaluated.
AFTER = _primitive("after")
