"""NumPy's settings for floating-point errors: reading them, obeying them, and listening instead."""

import contextvars
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from types import FrameType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from lazyarr.ir.equality import exact_equality

DIVIDE_BY_ZERO, OVERFLOW, UNDERFLOW, INVALID = KINDS = 1, 2, 4, 8
"""The kinds of error, as NumPy's flags. A set of kinds is their sum."""
_WORDS = dict(zip(KINDS, ("divide by zero", "overflow", "underflow", "invalid value")))
_SEPARATOR = " encountered in "


@exact_equality
class Modes(NamedTuple):
    """The arguments of `errstate`, in the order of `KINDS`. None leaves one to the caller."""

    divide: str | None = None
    over: str | None = None
    under: str | None = None
    invalid: str | None = None
    call: Any = None

    def __hash__(self) -> int:
        return hash(self[:4])  # a handler need not be hashable

    def within(self, outer: "Modes") -> "Modes":
        return Modes(*[other if own is None else own for own, other in zip(self, outer)])

    def of(self, kind: int) -> Any:
        return self[KINDS.index(kind)]

    def without(self, kinds: int) -> "Modes":
        modes = ["ignore" if kind & kinds else mode for kind, mode in zip(KINDS, self)]
        return Modes(*modes, self.call)  # type: ignore[call-arg]

    def noticed(self) -> int:
        """Return the kinds that are not ignored."""
        return sum(kind for kind, mode in zip(KINDS, self) if mode != "ignore")

    def shown(self) -> int:
        """Like `noticed`, but for warnings that the filters now drop."""
        silent = ("ignore", *["warn"] * (_warning_actions() == {"ignore"}))
        return sum(kind for kind, mode in zip(KINDS, self) if mode not in silent)

    def trapped(self) -> int:
        """Return the kinds that raise, or run the user's code."""
        trapping = ("raise", "call", "log", *["warn"] * ("error" in _warning_actions()))
        return sum(kind for kind, mode in zip(KINDS, self) if mode in trapping)


CALLERS = Modes()
DEFAULT = Modes("warn", "warn", "ignore", "warn")
IGNORED = Modes(*["ignore"] * len(KINDS))


def _warning_actions() -> set[str]:
    """Return what the filters may do with a `RuntimeWarning`."""
    actions: set[str] = set()
    for action, message, category, module, line in warnings.filters:
        if issubclass(RuntimeWarning, category):
            actions.add(action)
            if message is None and module is None and not line:
                return actions
    return actions | {"default"}


@exact_equality
class Event(NamedTuple):
    """A floating-point error in an operation, and the settings of the line that recorded it."""

    kind: int
    operation: str
    file: str
    line: int
    modes: Modes

    def __str__(self) -> str:
        return _WORDS[self.kind] + _SEPARATOR + self.operation


class Trapped(FloatingPointError):
    """Stops a run at an event, for Python to take the step and to do what the settings say."""

    def __init__(self, event: Event) -> None:
        super().__init__(str(event))
        self.event = event

    def __reduce__(self) -> tuple[Any, ...]:
        return Trapped, (self.event,)


heard: dict[int, list[tuple[int, str]]] = {}
"""By thread: the kinds and operations that NumPy has reported under `LISTENING`. It is nearly
always empty, which is quicker to see than a thread's own variable."""


def _hear(text: str) -> None:
    words, _, operation = text.removeprefix("Warning: ").strip().partition(_SEPARATOR)
    kind = next(kind for kind in KINDS if _WORDS[kind] == words)
    heard.setdefault(threading.get_ident(), []).append((kind, operation))


def take_heard() -> list[tuple[int, str]]:
    return heard.pop(threading.get_ident(), [])


LISTENING = contextvars.Context()
"""`LISTENING.copy().run(f)` calls `f`, and adds its floating-point errors to `heard`."""
LISTENING.run(np.seterr, all="log")
LISTENING.run(np.seterrcall, SimpleNamespace(write=_hear))

((SETTINGS, LISTEN),) = LISTENING.items()
"""The variable that NumPy keeps its settings in, and its value for listening. Reading or setting
it is many times quicker than `geterr` or `errstate`."""
UNCHANGED = contextvars.Context().run(SETTINGS.get)
with np.errstate(all="ignore"):
    SILENT = SETTINGS.get()

_latest: tuple[Any, Modes] = UNCHANGED, DEFAULT


def current_modes() -> Modes:
    global _latest
    if (settings := SETTINGS.get()) is UNCHANGED:
        return DEFAULT
    if (latest := _latest)[0] is not settings:
        modes = IGNORED if settings is LISTEN else Modes(**np.geterr())
        if "call" in modes or "log" in modes:
            modes = modes._replace(call=np.geterrcall())
        latest = _latest = settings, DEFAULT if modes == DEFAULT else modes
    return latest[1]


def report(events: Iterable[Event], callers: Modes) -> None:
    """Do for each event what NumPy would."""
    for event in events:
        modes = event.modes.within(callers)
        mode = modes.of(event.kind)
        if mode == "warn":
            _warn(str(event), event.file, event.line)
        elif mode == "raise":
            error = FloatingPointError(str(event))
            error.add_note(f"recorded at {event.file}:{event.line}")
            raise error
        elif mode == "print":
            print(f"Warning: {event}", file=sys.stderr)
        elif mode != "ignore" and modes.call is None:
            raise NameError(f"errstate is {mode!r} for {event}, but no handler is set")
        elif mode == "call":
            modes.call(_WORDS[event.kind], event.kind)
        elif mode == "log":
            modes.call.write(f"Warning: {event}\n")


_without_module: dict[str, dict[str, Any]] = {}


def _warn(message: str, file: str, line: int) -> None:
    """Warn as the line itself would: filters may name its module, which remembers what it gave."""
    names = next(_namespaces_of(file), None) or _without_module.setdefault(file, {})
    module, registry = names.get("__name__", file), names.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, RuntimeWarning, file, line, module, registry)


def _namespaces_of(file: str) -> Iterator[dict[str, Any]]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_filename == file:
            yield frame.f_globals
        frame = frame.f_back
    for module in list(sys.modules.values()):
        if type(module) is type(sys) and vars(module).get("__file__") == file:
            yield vars(module)
