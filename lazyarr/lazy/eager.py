"""Work that is too small to gain from being recorded, and so is done at once by NumPy.

Only the "auto" back end does this, outside traces. Nothing that the user can observe happens
early: the user's own code is never run, and work that fails stays recorded, to fail at evaluation.
"""

from typing import Any

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.errstate import (
    CALLERS,
    DEFAULT,
    LISTENING,
    Event,
    current_modes,
    heard,
    report,
    take_heard,
)
from lazyarr.ir.facts import work
from lazyarr.ir.interpret import apply, interpret
from lazyarr.ir.node import PICK, Node
from lazyarr.ir.trace import modes_of, recording, user_line
from lazyarr.lazy import history
from lazyarr.lazy.history import Entry
from lazyarr.lazy.lock import graph_lock
from lazyarr.lazy.pending import become_buffer, ledger_of
from lazyarr.lazy.threshold import SMALL, small
from lazyarr.ops.elementwise import Elementwise
from lazyarr.ops.movement import Movement
from lazyarr.ops.sources import BUFFER, External
from lazyarr.runtime.blas import limited_blas
from lazyarr.runtime.float_errors import as_recorded, listen
from lazyarr.runtime.settings import current
from lazyarr.runtime.signals import pass_interruption

MAX_WORK = 8 * SMALL
_MAX_NODES = 64
_MAX_PYTHON_WORK = 30_000
"""About what it takes to record a node and run its compiled plan."""


def is_on() -> bool:
    return recording.trace is None and not current.settings.records_all


def python_work(node: Node) -> int:
    """Return what interpreting `node` takes beyond its `work`, which a kernel would save."""
    return node.size * node.op.python_cost if isinstance(node.op, Elementwise) else 0


def history_of(source: Node) -> Entry:
    """Return the history of a node without inputs."""
    ledger = ledger_of(source)
    if ledger.history is None:
        is_buffer = source.op is BUFFER
        ledger.history = history.given(source.params["value"]) if is_buffer else _entry(source, {})
    return ledger.history


def compute_now(root: Node) -> tuple[NDArray, Entry] | None:
    """Return new memory with the value of `root`, and its history, if that is small work."""
    if root.trace is not None or root.size > small.size or not is_on():
        return None
    with graph_lock:
        order: dict[Node, None] = {}
        if not _gather(root, order, _MAX_NODES):
            return None
        try:
            with limited_blas():
                result = LISTENING.copy().run(_compute, order, root)
            if heard:
                _report_errors_of(list(order), root)
            return result
        except Exception as error:  # it is raised again for whoever reads the value
            take_heard()
            pass_interruption(error)
            return None


def _report_errors_of(order: list[Node], root: Node) -> None:
    noticed = modes_of(root.origin).within(DEFAULT).noticed()
    if any(kind & noticed for kind, _ in take_heard()):
        events: dict[Event, None] = {}
        interpret(order, {}, [root], listen=listen(events))
        as_recorded(events)


def report_heard() -> None:
    """Report at the user's line what NumPy has just met under `LISTENING`."""
    modes = current_modes()
    if due := [(kind, name) for kind, name in take_heard() if modes.of(kind) != "ignore"]:
        file, line = user_line()
        report([Event(kind, name, file, line, CALLERS) for kind, name in due], modes)


def _gather(node: Node, order: dict[Node, None], depth: int) -> bool:
    """Add the graph of `node` to `order`, inputs first. Return whether all of it is small work."""
    if node.op is not BUFFER:
        was_left_pending = node.inputs and node.ledger is not None
        if was_left_pending or not depth or len(order) > _MAX_NODES or not _is_small(node):
            return False
        for source in node.inputs:
            if source not in order and not _gather(source, order, depth - 1):
                return False
    order[node] = None
    return True


def _is_small(node: Node) -> bool:
    op = node.op
    if isinstance(op, Movement):
        return node.size <= small.size or node.size <= node.inputs[0].size
    if op.runs_users_code or op.graphs or isinstance(op, External) or node.size > small.size:
        return False
    if python_work(node) > _MAX_PYTHON_WORK:  # left pending, it is compiled once it is hot
        return False
    for source in node.inputs:
        if source.size > small.size:  # as when a few rows are gathered from a large table
            return op.generated is True and work(node) <= small.size
    return op.work is None or work(node) <= MAX_WORK


def _compute(order: dict[Node, None], root: Node) -> tuple[NDArray, Entry]:
    values: dict[Node, Any] = {}
    entries: dict[Node, Entry] = {}
    for node in order:
        if node.op is BUFFER:
            values[node] = np.asarray(node.params["value"], node.dtype)
            entries[node] = history_of(node)
        else:
            values[node] = apply(node, [values[source] for source in node.inputs])
            entries[node] = _entry(node, entries)
    for node in [node.inputs[0] for node in order if node.op is PICK]:
        for pick in node.picks():  # the caller will want these next
            if pick not in order:
                entry = _entry(pick, entries)
                become_buffer(pick, np.array(apply(pick, [values[node]]), order="C"))
                ledger_of(pick).history = entry
    value = values.pop(root)
    flags = value.flags
    is_new = flags.owndata and not any(value is other for other in values.values())
    if not (is_new and flags.c_contiguous and flags.writeable):
        value = np.array(value, order="C")
    return value, entries[root]


def _entry(node: Node, entries: dict[Node, Entry]) -> Entry:
    operands = map(entries.__getitem__, node.inputs)
    return history.remember(
        [node.shape, node.dtype, node.origin, (node.op, node.params), *operands]
    )
