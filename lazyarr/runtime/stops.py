"""How a resumable job's run ends early, and how it shows its state on the way."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.equality import exact_equality


@exact_equality
class Checkpoint(NamedTuple):
    """The operands of one of the graph's commits. The run may still own their memory."""

    number: int
    values: Sequence[NDArray]
    marks: Sequence[bytes]
    idle: Mapping[int, Callable[[NDArray, NDArray], None]]
    """The written parameters whose own memory the run leaves alone until its end. Each comes with
    what stores a new value in that memory, and leaves alone the elements that were not written."""


class Stopped(BaseException):
    """A run has ended with `error`. Its arguments are as they were at `checkpoint`.

    With no checkpoint they are as they came, unless the state `is_lost`.
    """

    def __init__(
        self, error: BaseException, checkpoint: Checkpoint | None = None, *, is_lost: bool = False
    ) -> None:
        self.error, self.checkpoint, self.is_lost = error, checkpoint, is_lost
        self.would_recur = False
        """Whether a check has failed, so that a second run would end too."""


class Observer(Protocol):
    """Is called every few milliseconds of a long run, and ends the run by raising."""

    can_stop: Callable[[], bool] | None
    """Set while the run lasts. Says whether it could go back to a commit, if it were ended now."""

    def pause(self, checkpoint: Callable[[], Checkpoint]) -> None:
        """The run is at a commit."""
