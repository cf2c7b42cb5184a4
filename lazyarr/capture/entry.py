"""Captures one call of a function: for `jit`, or inline under a transform."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.api.arrays import captures
from lazyarr.api.arrays.array import Array
from lazyarr.capture.captured import Broken, Captured, Input
from lazyarr.capture.context import (
    CannotCapture,
    Capture,
    CaptureAgain,
    Experience,
    Feature,
    Raised,
    UndecidedHandler,
    WrongGuess,
    active,
    as_break,
    guard,
    refuse,
)
from lazyarr.capture.flow import callbacks, expressions, scopes
from lazyarr.capture.flow.frames import Caller
from lazyarr.capture.library.float_modes import capturing_modes
from lazyarr.capture.library.passing import leaves_of
from lazyarr.capture.memory import sharing
from lazyarr.capture.outside.distinctness import guard_distinctness
from lazyarr.capture.outside.guards import (
    Attribute,
    Equals,
    NoneMapped,
    PassedArgument,
    PassesOnly,
    ResultOf,
)
from lazyarr.capture.outside.lifting import lift, lift_fixed
from lazyarr.capture.outside.replay import Writer
from lazyarr.capture.outside.state import known_objects
from lazyarr.capture.source.ownership import package_of
from lazyarr.capture.values import kinds
from lazyarr.capture.values.constness import Transparent
from lazyarr.capture.values.protocol import Symbolic
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.facts import at_any_depth, can_fail
from lazyarr.ir.graph import PARAMETER, Graph, toposort, tracing
from lazyarr.ir.length import Length
from lazyarr.ir.trace import NeedsValue, Trace, blaming, recording
from lazyarr.ops.effects import COMMIT
from lazyarr.ops.sources import CONSTANT, close_over
from lazyarr.runtime.settings import current

_MAX_REMEMBERED = 256


@exact_equality
class Argument(NamedTuple):
    """How one argument of a call is found."""

    place: int | str
    name: str
    static_key: Callable[[Any], Any] | None
    """For a static argument, gives what must be equal at another call."""


def capture_call(
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    arguments: Sequence[Argument],
    experience: Experience,
) -> Captured | Broken:
    """Capture `function(*args, **kwargs)`. It has no effects, however it ends."""
    experience.least_room, tactics = 0, (experience.keeps_lists, experience.unites_lengths)
    attempt = functools.partial(_attempt, function, args, kwargs, arguments, experience)
    found = attempt(makes_symbols=not experience.needs_fixed_shapes)
    if isinstance(found, Broken) and found.has_symbols:
        found = attempt(makes_symbols=False)
        experience.needs_fixed_shapes = isinstance(found, Captured)
    if isinstance(found, Broken):
        experience.keeps_lists, experience.unites_lengths = tactics
    return found


def _attempt(
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    arguments: Sequence[Argument],
    experience: Experience,
    *,
    makes_symbols: bool,
) -> Captured | Broken:
    is_second_try, has_united, first = False, False, None
    while True:
        with captures.capturing(borrow=True), tracing("jit") as trace:
            capture = Capture(trace, experience)
            capture.is_second_try, capture.makes_symbols = is_second_try, makes_symbols
            try:
                with _capturing(capture, scopes.Scope(trace)):
                    result = _evaluate(capture, function, args, kwargs, arguments)
                    if not (_finds_counts(capture) or _finds_changing_integers(capture)):
                        return _finish(capture, result)
                continue
            except CaptureAgain:
                continue
            except (CannotCapture, Raised) as problem:
                broken = Broken(capture.sources, _without_frames(problem))
            except (Exception, RecursionError) as error:
                with blaming(next(reversed(capture.lines), None)):
                    broken = Broken(capture.sources, _without_frames(as_break(error)))
            finally:
                experience.statements += capture.steps
        broken.has_symbols = capture.symbols is not None
        if isinstance(broken.problem, Raised) or broken.has_symbols:
            return broken
        may_unite = Feature.CHOSEN_LENGTH in capture.features and not broken.problem.is_certain
        if may_unite and not has_united:
            experience.unites_lengths, has_united, first = True, True, first or broken
            continue
        experience.unites_lengths &= not has_united  # that was not the cause
        if Feature.BUFFERED_LIST in capture.features and not broken.problem.is_certain:
            experience.keeps_lists, first = True, first or broken
            continue
        if is_second_try or broken.problem.is_certain or Feature.GUESS not in capture.features:
            return first or broken
        is_second_try, first = True, first or broken


def _finds_counts(capture: Capture) -> bool:
    """Note the integers that have changed, and either equal a symbol or had to be fixed."""
    experience = capture.experience
    likely = {name: x for name, x in capture.integers.items() if x in capture.lengths}
    likely |= capture.specialised
    found = {name for name, x in likely.items() if experience.fixed.get(name, x) != x}
    found -= experience.counts
    experience.fixed |= capture.integers | capture.specialised
    experience.counts |= found
    return bool(found) and capture.makes_symbols


def _finds_changing_integers(capture: Capture) -> bool:
    """Note the integers that have changed while the shapes have not: those likely set none."""
    experience = capture.experience
    arrays = (x.node.shape for x in capture.arrays.values())
    shapes = tuple(tuple(None if type(n) is Length else n for n in shape) for shape in arrays)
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
        if isinstance(error.__context__, Raised):  # any other may be the caller's own
            _without_frames(error.__context__)
        error.__traceback__ = error.__context__ = None
        error = error.__cause__
    return problem


@contextlib.contextmanager
def _capturing(capture: Capture, outermost: scopes.Scope) -> Iterator[None]:
    previous, active.capture = active.capture, capture
    capture.call_back, capture.stand_in = callbacks.call_back, kinds.stand_in
    capture.scopes.append(outermost)
    outermost.trace.before_write = sharing.before_write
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
    guard(PassesOnly(len(args), tuple(kwargs)))
    values = []
    for (place, name, static_key), value in zip(arguments, (*args, *kwargs.values())):
        source = capture.sources.read(PassedArgument(place), name, is_argument=static_key is None)
        if static_key is not None:
            guard(Equals(ResultOf(static_key, source), static_key(value)))
        values.append(lift(value, source, is_static=static_key is not None))
    root = lift_fixed(function, getattr(function, "__name__", "self"))
    named = dict(zip(kwargs, values[len(args) :]))
    return expressions.call_from(Caller(None, None, root), values[: len(args)], named)


def _finish(capture: Capture, result: Any) -> Captured:
    for check in capture.last_checks:
        check()
    writer, changed = Writer(), [x for x in known_objects() if x.is_changed()]
    replay = writer.write(result, changed)
    written = [x for x in capture.arrays.values() if x.array._cell.node is not x.node]
    outputs = [*writer.outputs, *(x.array._cell.node for x in written)]
    scope = capture.scopes[0]
    scope.token = capture.checks
    if (token := scope.final_token(outputs)).op is not CONSTANT:
        outputs.append(token)
    used = set(toposort(outputs, stop=lambda node: node.serial < capture.trace.start))
    sharing.refuse_stale(used)
    arrays = {x.node: x.sources for x in capture.arrays.values()}
    used.update(node for node, _ in capture.places.values())
    parameters = [node for node in capture.inputs if node in used or node in arrays]
    places = {x: (parameters.index(node), axis) for x, (node, axis) in capture.places.items()}
    graph, constants = close_over(capture.trace, parameters, outputs)
    if any(node.op is PARAMETER for node in constants):
        refuse("it uses a value from a loop or a transform after its end")
    inside = at_any_depth(graph.nodes) if capture.commits else ()
    numbers = [node.params["number"] for node in inside if node.op is COMMIT]
    guard_distinctness(changed)
    if plain := [x for cell, x in capture.arrays.items() if not sharing.memory_of(cell).is_mapped]:
        guard(NoneMapped(np.memmap, *(x.sources[0] for x in plain)))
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
        replay=replay,
        commits={x: capture.commits[x] for x in numbers},
        parameters={node: position for position, node in enumerate(parameters)},
        raises=[_without_frames(raised) for raised in capture.raises],
        features=capture.features,
        lines=list(capture.lines),
        reads=[capture.inputs[x].label for x in parameters] + [*capture.assumptions],
        writes=[x.sources[0].label for x in written]
        + [label for x in changed for label in x.changes()],
        assumptions=capture.assumptions,
        symbols=capture.symbols,
        places=[*map(places.get, capture.symbols.lengths())] if capture.symbols else [],
        changing_inputs=[i for i, x in enumerate(parameters) if Length in map(type, x.shape)],
    )


def _guard_settings(capture: Capture, graph: Graph) -> None:
    """`linalg_errors` is the one setting that decides what is recorded. The rest choose runners."""
    mode = current.settings.linalg_errors
    may_matter = mode != "raise" or Feature.LAZYARR in capture.features
    if may_matter or any(map(can_fail, at_any_depth(graph.nodes))):
        guard(Equals(Attribute(Attribute(current, "settings"), "linalg_errors"), mode))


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
            return callbacks.call_back(lift_fixed(function), args, kwargs)
        cells = [x._cell for x in leaves_of((args, kwargs)) if isinstance(x, Array)]
        nodes = [cell.node for cell in cells]
        experience, may_go_on = Experience(), True
        cause: BaseException | None = None
        while may_go_on:
            try:
                return _inline(function, args, kwargs, experience)
            except UndecidedHandler as problem:
                raise ValueError(f"at {problem}") from None
            except WrongGuess as guess:
                experience.misses[str(guess).partition("\n")[0]] += 1
            except (CannotCapture, Raised, Exception) as problem:
                may_go_on, cause = isinstance(problem, CaptureAgain), problem
            for cell, node in zip(cells, nodes):
                cell.node = node
            recording.trace.has_skipped = False
        recording.trace.skips_effects = False  # running it has them
        try:
            return function(*args, **kwargs)
        except ValueError as error:  # NumPy may have reworded it
            refusal = next((x for x in (error, error.__cause__) if isinstance(x, NeedsValue)), None)
            if refusal is not None and isinstance(cause, CannotCapture):
                refusal.args = (
                    f"the function was run, since capture stops at {cause}. Then {refusal}",
                )
            raise

    return call


def _inline(
    function: Any, args: Sequence[Any], kwargs: dict[str, Any], experience: Experience
) -> Any:
    trace = recording.trace
    assert trace is not None
    capture = Capture(trace, experience)
    capture.is_guarded = False
    with _capturing(capture, scopes.Scope(Trace(trace.name, trace.start))), blaming(None):
        result = callbacks.call_back(lift_fixed(function), args, kwargs)
        leaves = list(leaves_of((result, args, kwargs)))
        if capture.stale:
            sharing.refuse_stale(toposort(x._node for x in leaves if isinstance(x, Array)))
        if any(isinstance(x, Symbolic) for x in leaves):
            refuse("it returns an object")
        return result
