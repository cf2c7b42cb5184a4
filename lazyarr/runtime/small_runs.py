"""A runner for a plan that is one brief native call, where each microsecond of Python shows."""

import functools
import itertools
import types
from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from lazyarr.cpu.driver import driver
from lazyarr.cpu.threads import ALONE
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.interpret import Runner
from lazyarr.ir.node import Spec

_RUN = """\
def run({arguments}):
    {allocations}
    workspace = {workspace}
    {call}
    if status:
        if status > 0:
            fail(status, ({bases}workspace))
        return in_general({arguments})  # nothing has run: one is not a plain ndarray
    return [{outputs}]
"""

_CALL = "status = native(table, ALONE, {bases}workspace)"
# Python runs signal handlers after a call, but not after unpacking. So whoever called `run` has its
# results before a handler can raise, and can still make the effects that go with its writes.
_UNBROKEN_CALL = "[status] = starmap(native, ((table, ALONE, {bases}workspace),))"


@functools.lru_cache(maxsize=256)
def _compiled(text: str) -> types.CodeType:
    return compile(text, __file__ + " (generated)", "exec")


def small_runner(
    table: NDArray,
    arguments: int,
    results: Sequence[Spec],
    workspace_bytes: int,
    outputs: Sequence[int],
    fail: Callable[[int, Sequence[NDArray]], NoReturn],
    in_general: Runner,
    *,
    has_effects: bool,
) -> Runner:
    """Return a function without loops. `outputs` are positions among the arguments and results."""
    bases = [f"a{i}, " for i in range(arguments + len(results))]
    text = _RUN.format(
        arguments="".join(bases[:arguments]),
        allocations="; ".join(
            f"a{arguments + i} = empty({spec.shape}, dtype{i})" for i, spec in enumerate(results)
        ),
        call=(_UNBROKEN_CALL if has_effects else _CALL).format(bases="".join(bases)),
        bases="".join(bases),
        workspace=f"empty({workspace_bytes}, byte)" if workspace_bytes else "table",
        outputs="".join(bases[i] for i in outputs),
    )
    names = {f"dtype{i}": spec.dtype for i, spec in enumerate(results)} | {
        "native": driver().run,
        "starmap": itertools.starmap,
        "table": table,
        "ALONE": ALONE,
        "empty": np.empty,
        "byte": np.dtype(np.uint8),
        "fail": fail,
        "in_general": in_general,
    }
    exec(_compiled(text), names)
    return names.pop("run")  # type: ignore[return-value]
