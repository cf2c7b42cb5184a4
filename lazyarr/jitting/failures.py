"""A call whose compiled run has failed, or that `strict=True` could not compile."""

import ast
import copy
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from lazyarr import on_demand
from lazyarr.capture.captured import Captured
from lazyarr.capture.context import CannotCapture, Feature, RunPlain
from lazyarr.ir.errstate import Trapped
from lazyarr.ir.trace import NeedsValue, Origin, format_origin
from lazyarr.jitting.compiled import REGIONS
from lazyarr.jitting.declined import Declined
from lazyarr.jitting.program import is_lazy_array
from lazyarr.jitting.publishing import CONTINUATIONS
from lazyarr.jitting.write_checks import Unwritable

# Python would not raise these: they come from lazyarr's own checks and limits.
_OURS = (Unwritable, FloatingPointError, MemoryError)


def run_in_python(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], failure: Declined
) -> Any:
    """Finish a call whose compiled run has ended early, so that its outcome is Python's own."""
    assert failure.program is not None
    error, captured = failure.error, failure.program.captured

    def wrap(function: Any) -> Any:
        return on_demand.module(REGIONS).in_regions(function) if failure.is_long else function

    def rest() -> Any:
        if failure.rest is None:
            return wrap(function)(*args, **kwargs)
        return on_demand.module(CONTINUATIONS).finish(failure.rest, wrap)

    if isinstance(error, Trapped):
        return rest()
    if isinstance(error, _OURS) and not (isinstance(error, MemoryError) and failure.is_long):
        raise error
    is_lazy = Feature.LAZYARR in captured.features or any(map(is_lazy_array, failure.inputs))
    if error is None or not is_lazy or Feature.HANDLER in captured.features:
        return rest()
    certain, origin = _certain_error(error, captured)
    try:
        result = rest()
    except Exception as own:
        if certain is None or not _needs_capture(own):
            if type(own) is type(error):
                own.add_note(f"The compiled function raised: {error}")
            raise
    else:
        # Lazy arrays have only recorded the operation that fails, and would raise when read.
        if certain is not error:
            return result
    _raise_at(certain, origin)


def _needs_capture(error: Exception) -> bool:
    """Return whether lazyarr has refused NumPy's arrays, which it takes only under `jit`.

    That is so for `add.at`, and for an array that the body of a `scan` indexes.
    """
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_ours = frame.f_globals.get("__name__", "").startswith("lazyarr.")
    return isinstance(error, NeedsValue) or (is_ours and isinstance(error, TypeError))


def _certain_error(error: Exception, captured: Captured) -> tuple[Any, Origin | None]:
    """Return the exception that a failure stands for, if that is known, and its line."""
    if not isinstance(error, RunPlain | OverflowError):
        return error, _recorded_at(error, captured.lines)
    if (number := str(error).partition("\n")[0]).isdigit():
        raised = captured.raises[int(number)]
        return copy.copy(raised.exception), raised.origin
    return None, None


def refuse_or_raise(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], declined: Declined
) -> Any:
    """Raise what Python does, if capture has met an error. Otherwise say what is not compiled."""
    problem = declined.problem
    if problem is None or problem.may_raise:
        result = function(*args, **kwargs)
        if problem is None:
            if declined.raises_at is None:  # another thread changed what the trace had read
                return result
            problem = CannotCapture("tracing it raises an exception that Python does not")
            problem.origin = declined.raises_at
    callers = "".join(f", called from {format_origin(x)}" for x in reversed(problem.callers))
    raise ValueError(
        f"jit(strict=True) cannot compile {format_origin(problem.origin)}{callers}: "
        f"{problem.reason}"
    ) from problem.__cause__


def _recorded_at(error: Exception, lines: Sequence[Origin]) -> Origin | None:
    text = "\n".join([str(error), *getattr(error, "__notes__", ())]).replace(")", "\n") + "\n"
    return next((line for line in lines if f"at {format_origin(line)}\n" in text), None)


def _raise_at(error: BaseException, origin: Origin | None) -> NoReturn:
    """Raise from a frame at the user's line, so that the traceback ends there."""
    if origin is not None:
        tree = ast.increment_lineno(ast.parse("raise error"), origin[1] - 1)
        for node in ast.walk(tree.body[0]):  # no columns, so no carets
            node.col_offset = node.end_col_offset = -1  # type: ignore[attr-defined]
        code = compile(tree, origin[0], "exec").replace(co_name="<compiled>")
        exec(code, {"error": error.with_traceback(None)})
    raise error
