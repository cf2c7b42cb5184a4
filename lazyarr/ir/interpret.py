"""Evaluation of nodes in order, freeing each value after its last use."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.errstate import LISTEN, SETTINGS, heard, take_heard
from lazyarr.ir.graph import Graph
from lazyarr.ir.node import MultiOp, Node
from lazyarr.ir.trace import Derived, format_origin, name_the_line

Runner = Callable[..., Sequence[NDArray]]
"""Takes an array for each parameter of a graph, and returns one for each output."""
Prepare = Callable[[Graph], Runner]


Listen = Callable[[Sequence[Node], Sequence[Node]], Callable[..., None]]
"""Called with the nodes and outputs at the first floating-point error. What it gives is called with
that node and each later one, its operands, and what NumPy reported for it."""


def interpreter(graph: Graph, *, debug_nans: bool = False, listen: Listen | None = None) -> Runner:
    def run(*arrays: NDArray) -> list[NDArray]:
        given = dict(zip(graph.parameters, arrays))
        return interpret(graph.nodes, given, graph.outputs, debug_nans=debug_nans, listen=listen)

    return run


def apply(node: Node, operands: Sequence[Any], prepare: Prepare = interpreter) -> Any:
    """Return the value of `node`: an array, or several for a `MultiOp`."""
    params = node.params | {"prepare": prepare} if node.op.graphs else node.params
    try:
        value = node.op.numpy(*operands, **params)
    except Exception as error:
        name_the_line(error, node.origin)
        raise
    return value if isinstance(node.op, MultiOp) else np.asarray(value, dtype=node.dtype)


def interpret(
    order: Sequence[Node],
    given: Mapping[Node, NDArray],
    outputs: Sequence[Node],
    *,
    debug_nans: bool = False,
    listen: Listen | None = None,
) -> list[NDArray]:
    """Evaluate `order` from the `given` leaves. The results are C-ordered and share no memory."""
    values: dict[Node, Any] = {
        leaf: np.asarray(value, dtype=leaf.dtype) for leaf, value in given.items()
    }
    last_reader = {source: node for node in order for source in node.inputs}
    for node in outputs:
        last_reader[node] = node
    suspects: dict[Node, Node] = {}
    listener, users_settings = None, SETTINGS.get()
    token = SETTINGS.set(LISTEN)
    try:
        for node in order:
            operands = [values[source] for source in node.inputs]
            if node.op.runs_users_code or node.op.graphs:
                SETTINGS.set(users_settings)
                # What a solver tries on its way is not a value that is used.
                inner = listen if node.op.sequential or node.op.expand else None
                prepare = functools.partial(interpreter, debug_nans=debug_nans, listen=inner)
                values[node] = apply(node, operands, prepare)
                SETTINGS.set(LISTEN)
            else:
                values[node] = apply(node, operands)
            if heard or listener:
                reported = take_heard()
                if listen and (listener or reported):
                    listener = listener or listen(order, outputs)
                    listener(node, operands, reported)
            if debug_nans:
                _watch_for_nan(node, operands, values[node], suspects)
            for source in node.inputs:
                if last_reader[source] is node:
                    values.pop(source, None)
    finally:
        SETTINGS.reset(token)
        if heard:
            take_heard()
    taken = {id(value) for value in given.values()}
    results = []
    for node in outputs:
        if node in suspects:
            raise _nan_error(suspects[node])
        value = values[node]
        flags = value.flags
        owned = flags.owndata and flags.c_contiguous and flags.writeable
        if id(value) in taken or not owned:
            value = np.array(value, order="C")
        taken.add(id(value))
        results.append(value)
    return results


def _has_nan(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_has_nan, value))
    return bool(np.isnan(value).any())


def _watch_for_nan(
    node: Node, operands: Sequence[Any], value: Any, suspects: dict[Node, Node]
) -> None:
    """Raise at a new NaN. One in a derivative may yet be masked, so it waits until it is used."""
    maker = next((suspects[source] for source in node.inputs if source in suspects), None)
    has_nan = _has_nan(value)
    if maker is None and has_nan and operands and not _has_nan(operands):
        maker = node
    if maker is not None and not isinstance(node.origin, Derived):
        raise _nan_error(maker)
    if maker is not None and has_nan:
        suspects[node] = maker


def _nan_error(node: Node) -> FloatingPointError:
    within = " in a derivative" if isinstance(node.origin, Derived) else ""
    return FloatingPointError(
        f"{node.op.name}{within} made a NaN from inputs without one "
        f"(recorded at {format_origin(node.origin)})"
    )
