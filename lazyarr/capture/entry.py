"""Captures one call of a function: for `jit`, or inline under a transform."""

from __future__ import annotations

import contextlib
import itertools
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from lazyarr.api.arrays import captures
from lazyarr.api.arrays.array import Array
from lazyarr.capture import attributes, callbacks, calls, library, outside, scopes
from lazyarr.capture.context import (
    CannotCapture,
    Capture,
    Experience,
    UndecidedHandler,
    active,
    refuse,
)
from lazyarr.capture.deferred import draws
from lazyarr.capture.float_modes import capturing_modes
from lazyarr.capture.frames import Caller
from lazyarr.capture.replay import Replay, Writer
from lazyarr.capture.sources import Source, Sources
from lazyarr.capture.values import Namespace, Outside, Raised, Symbolic, Transparent, package_of
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.facts import at_any_depth, can_fail
from lazyarr.ir.graph import PARAMETER, Graph, toposort, tracing
from lazyarr.ir.node import Node
from lazyarr.ir.trace import Origin, Trace, blaming, recording
from lazyarr.ops.effects import COMMIT
from lazyarr.ops.sources import CONSTANT, close_over
from lazyarr.runtime.settings import current

if TYPE_CHECKING:
    from lazyarr.capture.commits import Commit

_MAX_REMEMBERED = 256


@exact_equality
class Argument(NamedTuple):
    """How one argument of a call is found."""

    place: int | str
    name: str
    static_key: Callable[[Any], Any] | None
    """For a static argument, gives what must be equal at another call."""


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
    features: set[str]
    lines: list[Origin]
    reads: list[str]
    writes: list[str]
    assumptions: dict[str, tuple[bool, Any]]


@dataclass
class Broken:
    """A call that cannot be captured, and the guards under which another would break too."""

    sources: Sources
    problem: CannotCapture | Raised


def capture_call(
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    arguments: Sequence[Argument],
    experience: Experience,
) -> Captured | Broken:
    """Capture `function(*args, **kwargs)`. It has no effects, however it ends."""
    is_static, first = False, None
    while True:
        with captures.capturing(borrow=True), tracing("jit") as trace:
            capture = Capture(trace, experience)
            capture.is_static = is_static
            try:
                with _capturing(capture, scopes.Scope(trace)):
                    result = _evaluate(capture, function, args, kwargs, arguments)
                    if not _finds_changing_integers(capture):
                        return _finish(capture, result)
                continue
            except (CannotCapture, Raised) as problem:
                broken = Broken(capture.sources, _without_frames(problem))
            except (Exception, RecursionError) as error:
                with blaming(next(reversed(capture.lines), None)):
                    broken = Broken(capture.sources, _without_frames(calls.as_break(error)))
        if isinstance(broken.problem, Raised):
            return broken
        if is_static or broken.problem.is_certain or "guess" not in capture.features:
            return first or broken
        is_static, first = True, broken


def _finds_changing_integers(capture: Capture) -> bool:
    """Note the integers that have changed while the shapes have not: those likely set none."""
    experience = capture.experience
    shapes = tuple(key for is_array, key in capture.assumptions.values() if is_array)
    if len(experience.integers) > _MAX_REMEMBERED:
        experience.integers.clear()
    first = experience.integers.setdefault(shapes, {})
    changed = {name for name, x in capture.integers.items() if first.setdefault(name, x) != x}
    changed -= experience.changing
    experience.changing |= changed
    return bool(changed)


def _without_frames(problem: Any) -> Any:
    """A traceback would keep the call's arguments alive."""
    error = problem
    while error is not None and not current.settings.debug:
        error.__traceback__ = error.__context__ = None
        error = error.__cause__
    return problem


@contextlib.contextmanager
def _capturing(capture: Capture, outermost: scopes.Scope) -> Iterator[None]:
    previous, active.capture = active.capture, capture
    capture.call_back = callbacks.call_back
    capture.scopes.append(outermost)
    outermost.trace.before_write = scopes.before_write
    try:
        with capturing_modes(capture):
            yield
    finally:
        active.capture = previous


def _evaluate(
    capture: Capture,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    arguments: Sequence[Argument],
) -> Any:
    sources = capture.sources
    keywords = f"(*kwargs,) == {sources.constant(tuple(kwargs))}" if kwargs else "not kwargs"
    sources.guard(f"len(args) == {len(args)} and {keywords}")
    values = []
    for (place, name, static_key), value in zip(arguments, (*args, *kwargs.values())):
        where = f"args[{place}]" if isinstance(place, int) else f"kwargs[{sources.constant(place)}]"
        source = sources.read(where, name, is_argument=static_key is None)
        if static_key is not None:
            key = sources.derived(static_key, source)
            sources.guard(f"{key.variable} == {sources.constant(static_key(value))}")
        values.append(outside.lift(value, source, is_static=static_key is not None))
    root = outside.lift_fixed(function, getattr(function, "__name__", "self"))
    named = dict(zip(kwargs, values[len(args) :]))
    return calls.call_from(Caller(None, None, root), values[: len(args)], named)


def _finish(capture: Capture, result: Any) -> Captured:
    if capture.shared.get("unfinished generators"):
        refuse("it leaves a generator that has to clean up")
    attributes.check_order()
    writer = Writer()
    writer.write(result)
    written = [x for x in capture.arrays.values() if x.array._cell.node is not x.node]
    outputs = [*writer.outputs, *(x.array._cell.node for x in written)]
    scope = capture.scopes[0]
    scope.token = capture.token
    if (token := scope.final_token(outputs)) is not None and token.op is not CONSTANT:
        outputs.append(token)
    used = set(toposort(outputs, stop=lambda node: node.serial < capture.trace.start))
    scopes.refuse_stale(used)
    arrays = {x.node: x.sources for x in capture.arrays.values()}
    parameters = [node for node in capture.inputs if node in used or node in arrays]
    graph, constants = close_over(capture.trace, parameters, outputs)
    if any(node.op is PARAMETER for node in constants):
        refuse("it uses a value from a loop or a transform after its end")
    inside = at_any_depth(graph.nodes) if capture.commits else ()
    numbers = [node.params["number"] for node in inside if node.op is COMMIT]
    _guard_distinctness(capture, writer.changed)
    _guard_settings(capture, graph)
    kept = writer.kept_inputs()
    return Captured(
        sources=capture.sources,
        graph=graph,
        inputs=[
            Input(arrays.get(x) or [capture.inputs[x]], x in arrays, x in kept) for x in parameters
        ],
        constants=constants,
        written=[parameters.index(x.node) for x in written],
        replay=writer.replay,
        commits={x: capture.commits[x] for x in numbers},
        parameters={node: position for position, node in enumerate(parameters)},
        raises=[_without_frames(raised) for raised in capture.raises],
        features=capture.features,
        lines=list(capture.lines),
        reads=[capture.inputs[x].label for x in parameters] + [*capture.assumptions],
        writes=[x.sources[0].label for x in written] + _labels(writer.changed),
        assumptions=capture.assumptions,
    )


def _guard_settings(capture: Capture, graph: Graph) -> None:
    """`linalg_errors` is the one setting that decides what is recorded. The rest choose runners."""
    mode, sources = current.settings.linalg_errors, capture.sources
    may_matter = mode != "raise" or "lazyarr" in capture.features
    if may_matter or any(map(can_fail, at_any_depth(graph.nodes))):
        sources.guard(f"{sources.constant(current)}.settings.linalg_errors == {mode!r}")


def _labels(changed: Sequence[Outside]) -> list[str]:
    labels = []
    for owner in changed:
        label, is_cell = owner.source.label, type(owner.value) is types.CellType
        prefix = "" if isinstance(owner, Namespace) else f"{label}."
        labels += [label] if is_cell or not owner.assigned else [prefix + x for x in owner.assigned]
    return labels


def _guard_distinctness(capture: Capture, changed: Sequence[Outside]) -> None:
    """A write to one object must not show in another that capture took for a different one."""
    known = [x for x in capture.lifted.values() if isinstance(x, Outside | draws.Stream)]
    dicts = [x for x in known if type(x) is Outside and type(x.value) is dict]
    for owner, items in itertools.product(known, dicts):  # `vars(owner)` may be one of the dicts
        if isinstance(owner, Outside) and (owner.assigned or (owner.reads and items in changed)):
            is_namespace = isinstance(owner, Namespace)
            own = owner.value if is_namespace else getattr(owner.value, "__dict__", None)
            if own is items.value:
                refuse(f"`{items.source.label}` holds variables that it also uses by name")
            if type(own) is dict and not callable(owner.value):
                holder = owner.source.variable + ".__dict__" * (not is_namespace)
                capture.sources.guard(f"{holder} is not {items.source.variable}")
    sharers = _guard_own_dicts(capture, [x for x in known if isinstance(x, Outside)])
    streams = [x for x in known if isinstance(x, draws.Stream)]
    for kind in {type(x.value) for x in changed} | {type(x.value) for x in streams}:
        names = [x.source.variable for x in known if type(x.value) is kind]
        if any(name.startswith("v") for name in names) and not sharers.issuperset(names):
            capture.sources.guard_distinct(names)


def _guard_own_dicts(capture: Capture, known: Sequence[Outside]) -> set[str]:
    """Guard that objects whose attributes could meet have a `__dict__` each, and name them."""
    assigned = {name for owner in known for name in owner.assigned}
    holders, dicts = {}, set()
    for owner in known:
        if assigned.isdisjoint((*owner.assigned, *owner.looked_up, *owner.reads)):
            continue
        variable = owner.source.variable
        if isinstance(owner, Namespace):
            holders[variable] = variable
            dicts.add(id(owner.value))
        elif type(owner.value).__dictoffset__ and not isinstance(owner.value, type):
            holders[variable] = f"{variable}.__dict__"
            dicts.add(id(vars(owner.value)))
        if len(dicts) < len(holders):
            refuse(f"`{owner.source.label}` shares its attributes with another object")
    if any(variable != holder for variable, holder in holders.items()):
        capture.sources.guard_distinct(holders.values())
    return set(holders)


def evaluated(function: Any) -> Callable[..., Any]:
    """Return `function` for a transform to call while it traces, with Python's control flow.

    It is captured, as it is under `jit`. Only if that breaks, and there is no `jit`, is it run.
    """

    def call(*args: Any, **kwargs: Any) -> Any:
        if recording.trace is None or (
            package_of(function) == "lazyarr" and not isinstance(function, Symbolic | Transparent)
        ):
            return function(*args, **kwargs)
        if active.capture is not None:
            return callbacks.call_back(outside.lift_fixed(function), args, kwargs)
        cells = [x._cell for x in library.leaves_of((args, kwargs)) if isinstance(x, Array)]
        nodes = [cell.node for cell in cells]
        try:
            return _inline(function, args, kwargs)
        except UndecidedHandler as problem:
            raise ValueError(f"at {problem}") from None
        except (CannotCapture, Raised, Exception):
            for cell, node in zip(cells, nodes):
                cell.node = node
        return function(*args, **kwargs)

    return call


def _inline(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    trace = recording.trace
    assert trace is not None
    capture = Capture(trace, Experience())
    capture.is_guarded = False
    with _capturing(capture, scopes.Scope(Trace(trace.name, trace.start))), blaming(None):
        result = callbacks.call_back(outside.lift_fixed(function), args, kwargs)
        leaves = list(library.leaves_of((result, args, kwargs)))
        if capture.stale:
            scopes.refuse_stale(toposort(x._node for x in leaves if isinstance(x, Array)))
        if any(isinstance(x, Symbolic) for x in leaves):
            refuse("it returns an object")
        return result
