"""A runner for a plan that is one brief native call, where each microsecond of Python shows."""

import functools
import itertools
import types
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from lazyarr.cpu.driver import driver
from lazyarr.cpu.flags import alarms
from lazyarr.cpu.threads import ALONE
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.interpret import Runner
from lazyarr.ir.node import Spec

_RUN = """\
def run({arguments}):
    if wary:
        return watched({arguments})
    {allocations}
    workspace = {workspace}
    {call}
    if status:
        if status > 0:
            try:
                fail(status, ({bases}workspace))
            except BaseException as error:
                if alarms:
                    watch.settle_early_end(error, ({arguments}), None, is_brief=True)
                raise
        return in_general({arguments})  # nothing has run: one is not a plain ndarray
    if alarms:
        watch.settle(({arguments}), [{outputs}])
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
    is_unbroken: bool,
) -> Runner:
    """Return a function without loops. `outputs` are positions among the arguments and results."""
    bases = [f"a{i}, " for i in range(arguments + len(results))]
    text = _RUN.format(
        arguments="".join(bases[:arguments]),
        allocations="; ".join(
            f"a{arguments + i} = empty(shape{i}, dtype{i})" for i in range(len(results))
        ),
        call=(_UNBROKEN_CALL if is_unbroken else _CALL).format(bases="".join(bases)),
        bases="".join(bases),
        workspace="empty(nbytes, byte)" if workspace_bytes else "table",
        outputs="".join(bases[i] for i in outputs),
    )
    names: dict[str, Any] = {
        **{f"shape{i}": spec.shape for i, spec in enumerate(results)},
        **{f"dtype{i}": spec.dtype for i, spec in enumerate(results)},
        "nbytes": workspace_bytes,
        "native": driver().run,
        "starmap": itertools.starmap,
        "table": table,
        "ALONE": ALONE,
        "empty": np.empty,
        "byte": np.dtype(np.uint8),
        "fail": fail,
        "in_general": in_general,
        "wary": (),
        "alarms": (),
    }
    exec(_compiled(text), names)
    return names.pop("run")  # type: ignore[no-any-return]


def with_watch(run: Any, watch: Any) -> Runner | None:
    """Return a small runner that does inline what `watch.wrapping` does, or None for another."""
    if "in_general" not in (names := getattr(run, "__globals__", {})):
        return None
    wrapped = {"watched": watch.wrapping(run), "in_general": watch.wrapping(names["in_general"])}
    names = names | wrapped | {"watch": watch, "wary": watch.wary, "alarms": alarms}
    return types.FunctionType(run.__code__, names)
