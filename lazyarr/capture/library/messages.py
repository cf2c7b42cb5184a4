"""`print`, `warnings.warn` and logging, whose text capture never makes.

A log call that is off compiles to nothing. So does a warning in a branch, until it is taken. Under
a derivative all are left out, since the function is then run once more for its effects.
"""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable
from typing import Any

from lazyarr.capture import context
from lazyarr.capture.context import CannotCapture, Raised, current, guard
from lazyarr.capture.flow import scopes
from lazyarr.capture.outside.guards import Attribute, Equals, Holds, ResultOf
from lazyarr.capture.outside.lifting import lift_fixed
from lazyarr.capture.values.callables import Intrinsic, Message
from lazyarr.capture.values.instance import OutsideObject
from lazyarr.capture.values.protocol import as_constant, call
from lazyarr.ir.dtypes import BOOL
from lazyarr.ops.sources import constant

_LEVELS = {name: getattr(logging, name.upper()) for name in ("debug", "info", "warning", "error")}
_LEVELS |= {"critical": logging.CRITICAL, "exception": logging.ERROR}


def _say(what: str, *, is_rare: bool) -> None:
    capture = current()
    if scopes.skips_effect():
        return
    if not is_rare or len(capture.scopes) == 1 or capture.is_transformed or context.misses(what):
        raise CannotCapture(what, is_certain=True)
    context.guess(constant(False, BOOL), what)


class Logger(OutsideObject):
    def attribute(self, name: str) -> Any:
        if name not in (*_LEVELS, "log", "isEnabledFor") or not self.inherits(name):
            return super().attribute(name)
        if name in _LEVELS:
            return Message(lambda msg, *args, **kwargs: self._log(_LEVELS[name]))
        if name == "log":
            return Message(lambda level, msg, *args, **kwargs: self._log(level))
        return Intrinsic(self._is_on)

    def _is_on(self, level: Any) -> bool:
        level = as_constant(level, "it logs at")
        if not isinstance(level, int):
            raise Raised(None)
        is_on = bool(self.value.isEnabledFor(level))
        guard(Equals(ResultOf(self.kind.isEnabledFor, self.source, level), is_on))  # type: ignore[attr-defined]
        return is_on

    def _log(self, level: Any) -> None:
        if self._is_on(level):
            _say("it logs", is_rare=level >= logging.WARNING)


def _get_logger(name: Any = None) -> Any:
    return lift_fixed(logging.getLogger(as_constant(name, "it names a logger by")), "a logger")


def _by_root(name: str) -> Callable[..., None]:
    def log(*args: Any, **kwargs: Any) -> None:
        if logging.root.handlers:  # or else the call would set one up
            guard(Holds(Attribute(logging.root, "handlers")))
            return call(_get_logger().attribute(name), *args, **kwargs)  # type: ignore[no-any-return]
        _say("it logs", is_rare=False)

    return log


def known(function: Any) -> Intrinsic | None:
    """Return what stands for `print`, or for a function of `warnings` or `logging`."""
    name = function.__name__
    if function is print:
        return Message(lambda *args, **kwargs: _say("it prints", is_rare=False))
    if function is warnings.warn:
        return Message(lambda *args, **kwargs: _say("it warns", is_rare=True))
    if function is logging.getLogger:
        return Intrinsic(_get_logger)
    return Message(_by_root(name)) if name in _LEVELS and function is vars(logging)[name] else None
