"""The library calls that a routine can make without Python."""

from collections.abc import Sequence

from lazyarr.cpu.routine.frame import Frame
from lazyarr.routine.steps import External


def call_natively(
    frame: Frame, step: External, operands: Sequence[str | None], targets: dict[int, str]
) -> bool:
    """Emit `step` and return True, if it has a native form.

    `operands` point to each one's first element, with strides in `step.operands`, or are None for
    a constant. `targets` are C-ordered memory for the results that are used.
    """
    return False
