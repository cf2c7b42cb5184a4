"""The capture that this thread is making: its inputs, its effects, and how it gives up.

A traced Python number is an `Array` of kind `WEAK`, without axes: bool, int64, float64 or
complex128. A traced NumPy scalar has the kind `SCALAR`.
"""

from __future__ import annotations

import collections
import contextlib
import enum
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn
from weakref import WeakKeyDictionary

from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture.outside.guards import Expression, Source, Sources
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.errstate import DEFAULT, Event, Modes
from lazyarr.ir.graph import parameter
from lazyarr.ir.length import Length, Symbols
from lazyarr.ir.node import Node, Spec, now
from lazyarr.ir.trace import NeedsValue, Origin, Trace, format_origin, user_line
from lazyarr.ops.effects import REQUIRE, new_token
from lazyarr.ops.sources import CONSTANT

if TYPE_CHECKING:
    from lazyarr.api.arrays.cell import Cell
    from lazyarr.capture.captured import Commit
    from lazyarr.capture.flow.scopes import Scope
    from lazyarr.capture.memory.sharing import Memory


class Raised(BaseException):
    """The function raises `exception` here, or, if that is None, one that Python must make."""

    def __init__(self, exception: BaseException | None, likeness: Exception | None = None) -> None:
        self.exception = exception
        self.likeness = exception if isinstance(exception, Exception) else likeness
        """What a transform raises for it, since Python cannot take over there."""
        self.origin: Origin = user_line()


class CannotCapture(BaseException):
    """A break. It is no `Exception`, so that no library that capture calls can swallow it."""

    def __init__(self, reason: str, *, is_certain: bool = False) -> None:
        super().__init__(reason)
        self.is_certain = is_certain
        """Whether it would break here even if more values were known, so that no retry helps."""
        self.may_raise = False
        """Whether tracing met an error that may be the function's own. Only Python can tell."""
        self.reason = reason
        self.origin: Origin = user_line()
        if not self.origin[1] and active.capture is not None:
            self.origin = next(reversed(active.capture.lines), self.origin)
        self.callers: list[Origin] = []
        """The lines of the calls that led there, outermost first."""

    def __str__(self) -> str:
        return f"{format_origin(self.origin)}: {self.reason}"


def as_break(error: BaseException) -> CannotCapture:
    """An error in tracing may be the user's or a limit of lazyarr. Running plain will tell."""
    if action := getattr(error, "action", ""):
        problem = CannotCapture(f"{action} needs a value that is known only at run time")
    else:
        problem = CannotCapture(f"tracing it raises {type(error).__name__}: {error}")
        problem.may_raise = not isinstance(error, NeedsValue | RecursionError)
    problem.__cause__ = error
    return problem


class CaptureAgain(CannotCapture):
    """`Experience` has learnt something that earlier lines would have needed."""

    def __init__(self) -> None:
        super().__init__("what capture learns of it keeps changing", is_certain=True)


class UndecidedHandler(CannotCapture):
    """Under a transform. Running the function would not help: it would skip the handler."""

    def __init__(self) -> None:
        super().__init__(
            "values decide whether this raises, and a transform cannot take the handler around "
            "it: test for the case with `if`",
            is_certain=True,
        )


Check = Callable[[Node, type[Exception]], None]
"""Takes a condition, and the class of what Python raises unless it holds, or a base of it."""


class RunPlain(Exception):
    """Raised by a graph whose call only Python can finish."""


class WrongGuess(RunPlain):
    """Raised by a graph that was captured on a guess that does not hold."""


@dataclass
class Experience:
    """What the earlier captures and runs of one function have shown."""

    integers: dict[Hashable, dict[str, int]] = field(default_factory=dict)
    """For each set of array shapes, the first value of each integer that it read, by label."""
    changing: set[str] = field(default_factory=set)
    """The integers that have had another value since, and so are inputs."""
    counters: set[str] = field(default_factory=set)
    """Those of them that will not have a value twice, and so are never made constants."""
    statements: int = 0
    """How many its captures have evaluated."""
    shapes: dict[tuple[str, int], tuple[int | None, ...]] = field(default_factory=dict)
    """By label and rank, the shape of each array, with None for a length that has changed."""
    fixed: dict[str, int] = field(default_factory=dict)
    """The last value of each integer that was a constant."""
    counts: set[str] = field(default_factory=set)
    """The integers that have changed and seem to set a shape, and so are lengths."""
    needs_fixed_shapes: bool = False
    """Whether a capture has broken only because a length was a symbol."""
    misses: collections.Counter[str] = field(default_factory=collections.Counter)
    """How often each guess has been wrong."""
    max_statements: int = 200_000
    """The most that one capture may evaluate."""
    max_unrolled: int = 10_000
    """The most steps of a loop whose body has to be captured for each."""
    expects_items_to_change: bool = False
    """Whether the integers in a list argument are inputs from the start."""
    is_thrifty: bool = False
    """Whether to break where compiled code would surely be slower than Python."""
    mixed_items: dict[Any, set[Any]] = field(default_factory=dict)
    """For a type of number, all the types that have shared a list with it."""
    least_room: int = 0
    """For a list of numbers that a loop changes, in the call that is being captured."""
    joins_whole_lists: bool = False
    """Whether the numbers that a list had before a loop go into its run, since they are changed."""
    tracks_identity: bool = False
    """Whether joins find out which arrays are one object, since two such outlive the call."""
    keeps_lists: bool = False
    """Whether lists of numbers stay lists of items, since their use as buffers has broken."""
    unites_lengths: bool = False
    """Whether a choice between arrays of two lengths is one array, since two have broken."""


class Feature(enum.Enum):
    """Something that a capture has met."""

    GUESS = enum.auto()
    """An integer or a loop that a second try would treat otherwise."""
    BUFFERED_LIST = enum.auto()
    """A list of numbers that it has put in a buffer, and could have kept as items."""
    CHOSEN_LENGTH = enum.auto()
    """A variable that holds one of several arrays, which differ in length."""
    HANDLER = enum.auto()
    """A `try` or a `with`, which would see an exception."""
    LAZYARR = enum.auto()
    """A call of lazyarr's own, whose result is lazy without `jit` too."""
    SEEDED_GENERATOR = enum.auto()
    UNSEEDED_GENERATOR = enum.auto()
    EXPORT = enum.auto()
    """The graph will run without Python."""


@exact_equality
class InputArray(NamedTuple):
    number: int
    array: Array
    node: Node
    sources: list[Source]
    """All the ways in which the function has reached it."""


@dataclass
class Listings:
    """What is known of the arrays that loops put in lists, of which a run makes copies."""

    lists: dict[int, list[Any] | None] = field(default_factory=dict)
    """Those lists by `id`, or None for one whose items may have moved since."""
    count: int = 0
    """How many arrays have become read-only for being in one."""
    step_start: int = 0
    """A serial from the start of the innermost native loop's step."""
    may_repeat: bool = False
    """Whether one array may be several items."""


class Capture:
    """The state of one capture that does not depend on where in the function it is."""

    # These two are from higher layers.
    call_back: Callable[[Any, Sequence[Any], dict[str, Any]], Any]
    """Evaluates a call that a library makes of a function that it was given."""
    stand_in: Callable[[Any, Source, bool], Any]
    """Makes what stands for an outside object."""

    def __init__(self, trace: Trace, experience: Experience) -> None:
        self.trace = trace
        self.experience = experience
        self.is_guarded = True
        """False under a transform without `jit`, whose graph serves one call."""
        self.is_second_try = False
        """Whether to keep integers constant and unroll loops, after a first try has failed."""
        self.features: set[Feature] = set()

        # What it has read
        self.sources = Sources()
        self.inputs: dict[Node, Source] = {}
        self.arrays: dict[Cell, InputArray] = {}
        self.lifted: dict[Hashable, Any] = {}
        """What stands for each outside object, by its `id`. What holds the attributes of a constant
        has a key of its own, since the constant stands for itself."""
        self.class_views: dict[int, Any] = {}
        """By the `id` of a class, one live view of its dict, so that equal guards are merged."""
        self.fixed_classes: set[int] = set()
        self.understudies: dict[int, tuple[Any, Any]] = {}
        """By `id`, a library's objects around traced arrays, each with its like around models."""
        self.origins: dict[int, tuple[Any, Source]] = {}
        """By `id`, the stand-ins for objects that cannot change, each with its source."""
        self.alive: list[Any] = []
        """Objects whose `id` must stay taken."""
        self.assumptions: dict[str, tuple[bool, Any]] = {}
        """By label, whether each guarded value is an array, and what must stay the same."""
        self.integers: dict[str, int] = {}
        """The integers from outside that it has taken as constants."""
        self.specialised: dict[str, int] = {}
        """Those that it took as inputs, and whose values it then needed."""
        self.expects_change = False
        """Whether what is being read is the target of `+=` or its kin."""
        self.makes_symbols = False
        """Whether lengths that have changed become symbols."""
        self.symbols: Symbols | None = None
        self.lengths: dict[int, Length] = {}
        """The symbols that shapes may hold, by their present values."""
        self.places: dict[int, tuple[Node, int | None]] = {}
        """For each of those, an input and the axis that has it, or None for the input's value."""

        # Its arrays' memory
        self.memory: WeakKeyDictionary[Cell, Memory] = WeakKeyDictionary()
        self.stale: set[Node] = set()
        self.listings = Listings()
        self.sequences: dict[int, Any] = {}
        """By `id`, the arrays that a library is given in place of a list."""
        self.loop_lengths: list[int] = []
        self.rooms: set[int] = set()
        """The capacities that arrays have been given because a loop changes their length."""
        self.first_room = 0
        """The capacity that arrays of unknown length get at first, once one has needed it."""

        # Its effects, and the ways in which a run can end
        self.checks = new_token()
        """Orders checks and draws. A transformed function has its own, for checks alone."""
        self.is_transformed = False
        """If so there are no effects, and numbers have NumPy's meaning where Python's raise."""
        self.can_start_over = True
        """Whether anyone would act on a `RunPlain` or a `WrongGuess`."""
        self.infallible: list[range] = []
        """The serials of nodes that are known not to fail, whatever their primitive says."""
        self.raises: list[Raised] = []
        """The exceptions that a run can end in. A `RunPlain` names one by its position."""
        self.constant_errors: list[Event] = []
        self.callers_modes: Modes = DEFAULT
        self.commits: list[Commit] = []
        self.streams: list[Any] = []
        """The generators that it has drawn from, in order."""
        self.last_checks: list[Callable[[], None]] = []
        """What can only be judged at the end. Each may break."""

        # Where it stands
        self.scopes: list[Scope] = []
        self.lines: dict[Origin, None] = {}
        self.packages: list[str] = []
        """Those of the user's functions that are being evaluated, outermost first."""
        self.calling: Any = None
        """The `Caller` that is under way, until a function's frame takes it."""
        self.on_check: Check | None = None
        """Inside a `try` under a transform, is told of each check that is left out."""
        self.steps = 0
        self.loop_depth = 0
        self.lesson: Any = None
        """What earlier passes have shown of the innermost native loop."""
        self.steps_ahead: float = 1
        """About how often the present line runs, by the counts of the native loops around it."""
        self.work: float = 0
        """About how many simple expressions Python would have evaluated by now."""
        self.longest_list = 0
        self.can_unroll = False
        """Whether a break would only make a `for` around it be unrolled."""

    def input(self, source: Source, spec: Spec) -> Node:
        """Return a parameter whose value each call takes from `source`: an array or a number."""
        node = parameter(spec, self.trace)
        self.inputs[node] = source
        return node


class _Active(threading.local):
    capture: Capture | None = None


active = _Active()


def current() -> Capture:
    if active.capture is None:
        raise ValueError("a function that was defined under a transform was called after its end")
    return active.capture


def refuse(reason: str) -> NoReturn:
    """Break. `reason` completes the sentence "This line cannot be compiled, because"."""
    raise CannotCapture(reason)


def guard(condition: Expression) -> None:
    """Let the trace serve only the calls for which `condition` holds."""
    current().sources.guard(condition)


def for_sequence(array: Any) -> Any:
    return current().sequences.setdefault(id(array), array)


def is_sequence(array: Any) -> bool:
    return id(array) in current().sequences


def python_number(node: Node) -> Array:
    return wrap(node, Kind.WEAK)


def token() -> Node:
    """Return the token for the next effect, which then gives its own to `set_token`."""
    capture = current()
    if capture.is_transformed:
        refuse("it has an effect inside a transformed function")
    return capture.checks


def set_token(node: Node) -> None:
    current().checks = node


def require(condition: Node, error: type[Exception] = RunPlain, message: str = "") -> None:
    """Fail the run, if it gets here, unless all of `condition` is true.

    Python then takes over at the last commit. A call with lazy arrays raises `error`.
    """
    if condition.op is not CONSTANT or not condition.params["value"]:
        if issubclass(error, RunPlain) and not current().can_start_over:
            refuse("only Python can judge the values here, inside a transformed function")
        set_token(REQUIRE(current().checks, condition, error=error, message=message))


def require_or_raise(condition: Node, likeness: Exception, message: str = "") -> None:
    """Leave the run to Python unless `condition` holds. If nobody can, raise `likeness`."""
    if current().can_start_over:
        return require(condition, RunPlain, message)
    if current().on_check is not None:
        raise UndecidedHandler
    require(condition, type(likeness), str(likeness))


def guess_name(kind: str) -> str:
    return f"{kind} at {format_origin(user_line())}"


def misses(kind: str) -> int:
    """Return how often this line's guess of that kind has been wrong for this function."""
    return current().experience.misses[guess_name(kind)]


def guess(condition: Node, kind: str) -> None:
    """Assume `condition`. A run in which it is false counts a miss, and is captured again."""
    require(condition, WrongGuess, guess_name(kind) + "\n")


def guess_size(condition: Node, kind: str) -> None:
    """Like `guess`. Where nobody would capture again, a wrong guess is an error."""
    if current().can_start_over:
        return guess(condition, kind)
    message = "values have given an array a size for which this transform needs `jit` around it"
    return require(condition, ValueError, message)


@contextlib.contextmanager
def infallible() -> Iterator[None]:
    """Let the nodes made inside be dropped if unused, since the caller knows they cannot fail."""
    start = now() + 1
    yield
    current().infallible.append(range(start, now() + 1))
