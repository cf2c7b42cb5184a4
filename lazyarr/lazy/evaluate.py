"""Evaluation of pending graphs.

A stored node turns into a buffer, in place, so that everything recorded from it reads the stored
value and the graph beneath it is freed.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.graph import toposort
from lazyarr.ir.node import PICK, Node
from lazyarr.lazy import auto, borrowed
from lazyarr.lazy.keep import Verdict, worth_storing
from lazyarr.lazy.lock import graph_lock
from lazyarr.lazy.pending import become_buffer, ledger_of
from lazyarr.ops.sources import BUFFER, External, external_among
from lazyarr.runtime.signals import pass_interruption
from lazyarr.schedule.job import Job

_MAX_GATHERED_ELEMENTS = 1 << 20
"""A larger value that Dask evaluates stays in chunks."""


@exact_equality
class _Evaluation(NamedTuple):
    given: dict[Node, NDArray]
    nodes: list[Node]
    """All but the buffers, inputs first."""
    outputs: list[Node]
    """The roots, and then what else is stored."""
    verdict: Verdict
    external: External | None


def evaluate(roots: Sequence[Node]) -> list[NDArray]:
    """Return the values of the distinct `roots` as new C-ordered arrays, which the caller owns."""
    values, stored = _run(roots, store_roots=False)
    return [values[root].copy() if root in stored else values[root] for root in roots]


def materialise(roots: Sequence[Node], *, is_flush: bool = False) -> None:
    """Turn each of `roots` into a buffer. It is a flush if nobody has asked for their values."""
    if pending := [root for root in dict.fromkeys(roots) if root.op is not BUFFER]:
        _run(pending, store_roots=True, is_flush=is_flush)


def job_for(roots: Sequence[Node]) -> tuple[Job, list[NDArray]]:
    """Return the job that `evaluate` would compile now, and its arguments. Nothing changes."""
    with graph_lock:
        given, nodes, outputs, *_ = _prepare(roots, is_flush=False)
        return auto.job_for(given, nodes, outputs)


def _prepare(roots: Sequence[Node], *, is_flush: bool) -> _Evaluation:
    nodes = toposort(roots)
    verdict = worth_storing(nodes, roots, is_flush=is_flush)
    if external := external_among(nodes):
        small = (node for node in verdict.stored if node.size <= _MAX_GATHERED_ELEMENTS)
        verdict = verdict._replace(stored=dict.fromkeys(small))
    outputs = list(dict.fromkeys([*roots, *verdict.stored]))
    if any(node.op is PICK for node in verdict.stored):
        nodes = toposort(outputs)
    given = {node: node.params["value"] for node in nodes if node.op is BUFFER}
    rest = [node for node in nodes if node.op is not BUFFER]
    return _Evaluation(given, rest, outputs, verdict, external)


def _run(
    roots: Sequence[Node], *, store_roots: bool, is_flush: bool = False
) -> tuple[dict[Node, NDArray], dict[Node, None]]:
    run: Callable[[], Sequence[NDArray]]
    with graph_lock:
        given, nodes, outputs, (stored, passed_over), external = _prepare(roots, is_flush=is_flush)
        for node in passed_over:
            ledger_of(node).seen = True
        checks, writes = borrowed.checks_for(nodes), borrowed.readers.writes
        if external:
            run = functools.partial(external.evaluate, outputs)
        else:
            run = auto.bind(given, nodes, outputs)

    def is_overtaken() -> bool:
        """Return whether a lazy write, as of another thread, has changed what the run reads."""
        with graph_lock:
            return writes != borrowed.readers.writes and (
                any(node.op is BUFFER for node in nodes)
                or any(node.params["value"] is not value for node, value in given.items())
            )

    try:
        try:
            values = dict(zip(outputs, run()))
        except Exception:
            borrowed.verify(checks)  # the change may be the cause
            raise
        borrowed.verify(checks)  # only now, to find a change during the run too
    except Exception as error:
        pass_interruption(error)
        if not is_overtaken():
            raise
    if is_overtaken():
        return _run(roots, store_roots=store_roots, is_flush=is_flush)
    if store_roots:
        stored.update(dict.fromkeys(roots))
    with graph_lock:
        for node in stored:
            become_buffer(node, values[node])
    return values, stored
