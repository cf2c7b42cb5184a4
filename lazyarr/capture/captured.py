"""What a capture gives: a graph, the code around it, and the places where Python can take over."""

from __future__ import annotations

import ast
import types
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lazyarr.api.arrays.array import Kind
from lazyarr.capture.context import CannotCapture, Feature, Raised
from lazyarr.capture.outside.guards import Source, Sources
from lazyarr.capture.source.syntax import Definition
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import Graph
from lazyarr.ir.length import Symbols
from lazyarr.ir.node import Node
from lazyarr.ir.trace import Origin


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
    orders: tuple[tuple[int, tuple[int, ...]], ...]
    """The outputs that are wanted in another order than C's, each with its axes in that order."""


@exact_equality
class Position(NamedTuple):
    """Where one call stands. Its state has a value for each of `names`, `parts` and `blocks`."""

    definition: Definition
    path: Sequence[ast.stmt]
    """The statements around it, outermost first, and then the one that it is at."""
    names: Sequence[str]
    parts: Sequence[ast.expr]
    """What it has evaluated of that statement."""
    call: ast.Call | None
    """The call in that statement which is under way. A constructor's result is among `parts`."""
    blocks: Sequence[ast.stmt]
    """The `for` and `with` statements that it has entered."""


@dataclass
class Commit:
    """Its operands are those of `replay`, and then the values of the `written` arrays."""

    positions: list[Position]
    """Outermost first. The replay gives for each its globals, its cells and its values."""
    replay: Replay
    written: list[Node]
    """Parameters of the graph, like the next."""
    traded: list[Node]
    """Those that a loop passes between variables, which the replay puts back."""
    is_head: bool
    """Whether it heads a loop's step, so that the statement after the loop commits too."""
    codes: dict[Any, types.CodeType] = field(default_factory=dict)
    """Belongs to whoever resumes from it."""


@exact_equality
class Input(NamedTuple):
    """A parameter of the graph."""

    sources: list[Source]
    is_array: bool
    is_kept: bool
    """Whether the function returns or stores it, so that its memory is not free for reuse."""


@dataclass
class Captured:
    """One call of a function, as a graph and the code around it."""

    sources: Sources
    graph: Graph
    """From `inputs` and then `constants`, to those of `replay`, then `written`, then a token."""
    inputs: list[Input]
    constants: list[Node]
    written: list[int]
    replay: Replay
    commits: dict[int, Commit]
    """Those of the graph, by number."""
    parameters: dict[Node, int]
    """The position among `inputs` of each parameter that they name."""
    raises: list[Raised]
    features: set[Feature]
    lines: list[Origin]
    reads: list[str]
    writes: list[str]
    assumptions: dict[str, tuple[bool, Any]]
    symbols: Symbols | None
    """If it serves many lengths."""
    places: list[tuple[int, int | None] | None]
    """For each symbol that the graph may hold, an input and its axis, or None for its value."""
    changing_inputs: list[int]
    """Those whose shapes hold a symbol."""


@dataclass
class Broken:
    """A call that cannot be captured, and the guards under which another would break too."""

    sources: Sources
    problem: CannotCapture | Raised
    has_symbols: bool = False
