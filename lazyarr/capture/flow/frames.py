"""The variables of one call, and how names are looked up."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lazyarr.capture import context
from lazyarr.capture.context import Raised, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.flow.scopes import DEAD, UNBOUND, Attributes
from lazyarr.capture.outside.state import ClosureCell, Globals
from lazyarr.capture.source.liveness import Names
from lazyarr.capture.source.syntax import Definition
from lazyarr.capture.values.choice import OneOf, replacing
from lazyarr.capture.values.protocol import stored
from lazyarr.ir.equality import exact_equality
from lazyarr.ops.elementwise import NOT_EQUAL

# How a call is leaving its statements. They are variables, so that branches join them and loops
# carry them. Each flag implies the one before it.
SKIPPING, BREAKING, RETURNED = FLAGS = "<skipping>", "<breaking>", "<returned>"
RESULT = "<result>"


@exact_equality
class Caller(NamedTuple):
    """A call in the text. The function that is being captured has neither frame nor node."""

    frame: Frame | None
    node: ast.Call | None
    callee: Any


@dataclass(eq=False)
class Closure:
    """A function's syntax, and where it finds the names that it does not bind."""

    definition: Definition
    globals: Globals
    parent: Frame | None
    """The frame that defined it, if the function being captured did."""
    cells: dict[str, ClosureCell]

    @property
    def module(self) -> str:
        return str(self.globals.value.get("__name__"))

    @property
    def is_builtin(self) -> bool:
        """Whether it is from the prelude, whose lines are not the user's."""
        return self.module == "lazyarr.capture.library.prelude"


class Frame:
    """A call of a function, or a comprehension inside one."""

    def __init__(
        self, function: Closure, names: Collection[str], parent: Frame | None = None
    ) -> None:
        self.function, self.definition = function, function.definition
        self.names = names
        self.parent = parent or function.parent
        self.variables = scopes.born(Attributes(dict.fromkeys(FLAGS, False) | {RESULT: DEAD}))
        self.loops: list[Names] = []
        """For each loop that it is in, what is live after a `break` or a `continue`."""
        self.handling: list[Raised] = []
        # Where it stands, for a commit:
        self.caller: Caller | None = None
        self.arguments: Sequence[Any] = ()
        self.statement: ast.stmt | None = None
        self.evaluated: dict[ast.expr, Any] = {}
        """The parts of that statement that have their values."""
        self.blocks: dict[ast.stmt, Any] = {}
        """For an open `for`, its items and how many are taken. For an open `with`, its managers."""
        self.owes_commit = False

    def owner(self, name: str) -> Frame | None:
        frame: Frame | None = self
        while frame is not None and name not in frame.names:
            frame = None if name in frame.definition.globals else frame.parent
        return frame

    def is_own(self, name: str) -> bool:
        """Return whether a variable belongs to a call that is being captured."""
        return self.owner(name) is not None

    def is_enclosed(self, name: str) -> bool:
        return self.is_own(name) or self.cell(name) is not None

    def cell(self, name: str) -> ClosureCell | None:
        return None if name in self.definition.globals else self.function.cells.get(name)

    def load(self, name: str) -> Any:
        if (owner := self.owner(name)) is not None:
            value = owner.variables.get(name, UNBOUND)
        elif (cell := self.cell(name)) is not None:
            value = cell.load()
        else:
            value = self.function.globals.load(self.definition.mangled(name))
        if value is UNBOUND:
            raise Raised(None)
        if value is DEAD:
            refuse(f"it cannot tell what `{name}` holds here")
        return bound(value) if type(value) is OneOf else value

    def store(self, name: str, value: Any) -> None:
        value = stored(value)
        if (owner := self.owner(name)) is not None:
            scopes.touch(owner.variables)[name] = value
        elif value is UNBOUND:
            refuse("it deletes a global or closure variable")
        elif (cell := self.cell(name)) is not None:
            cell.assign("cell_contents", value)
        else:
            self.function.globals.assign(self.definition.mangled(name), value)

    def set_flags(self, value: Any, *flags: str) -> None:
        scopes.touch(self.variables).update(dict.fromkeys(flags, value))

    def forget_all_but(self, live: Names) -> None:
        """Mark the variables that no later code reads, given `live` if it goes on as usual."""
        variables = scopes.touch(self.variables)
        if variables[SKIPPING] is not False:
            leaving = (
                self.loops[-1] if self.loops and variables[RETURNED] is not True else frozenset()
            )
            live = leaving if variables[SKIPPING] is True else live | leaving
        always = self.definition.always
        for name in self.names:
            if name not in live and name not in always:
                variables[name] = DEAD


def bound(value: OneOf) -> Any:
    """Return a variable that only some paths assign. On the others, Python raises."""
    if not any(option is UNBOUND for option in value.options):
        return value
    if len(value.options) > 2:
        return replacing(value, UNBOUND, _unbound)
    missing = int(value.options[1] is UNBOUND)
    likeness = UnboundLocalError("a variable has no value on this path")
    context.require_or_raise(NOT_EQUAL(value.tag, missing), likeness)
    return value.options[1 - missing]


def _unbound() -> None:
    raise Raised(None)
