"""What a call gives in place of a result, when Python must make it or finish it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lazyarr.capture.context import CannotCapture
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.trace import Origin

if TYPE_CHECKING:
    from lazyarr.capture.captured import Commit
    from lazyarr.jitting.program import Program


@exact_equality
class Resumption(NamedTuple):
    """The calls that were under way at a commit, whose effects so far have been made."""

    commit: Commit
    states: Sequence[Any]
    """For each of its positions: the globals, the cells and the values."""
    thrown: BaseException | None = None
    """What a signal handler has raised there."""


class Declined:
    """The call has had no effect, unless there is a `rest`."""

    def __init__(
        self,
        problem: CannotCapture | None = None,
        error: Exception | None = None,
        program: Program | None = None,
        inputs: Sequence[Any] = (),
    ) -> None:
        self.problem = problem
        """The break. Without one, this call raises, or needs what only Python can do."""
        self.raises_at: Origin | None = None
        """The line at which capture expects Python to raise."""
        self.program, self.inputs, self.error = program, inputs, error
        """What has run, and why it failed, if it did."""
        self.is_fault = False
        """Whether the compiler itself has failed, which `strict` must not hide."""
        self.rest: Resumption | None = None
        self.is_long = False
        """Whether what is left may be worth compiling again."""


MISS = Declined()
"""The trace was made for another kind of call."""
