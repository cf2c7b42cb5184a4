"""`jit`: trace a function once, and run it compiled."""

import functools
from collections.abc import Callable
from typing import Any

from lazyarr.functional import staging, trees


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function`, traced and evaluated as one graph."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if staging.recording.trace is not None:
            return function(*args, **kwargs)
        leaves, tree = trees.flatten((args, kwargs))
        to = staging.destination(leaves)
        positions = [i for i, leaf in enumerate(leaves) if staging.is_array(leaf)]
        nodes = staging.to_nodes([leaves[i] for i in positions], to)
        for i, node in zip(positions, nodes):
            leaves[i] = staging.Placeholder(node.spec, staging.kind_of(leaves[i]))
        staged = staging.stage(
            "jit", lambda a, k: function(*a, **k), tree, leaves, computes=staging.is_array
        )
        return staged.rebuild(staging.deliver(staged.graph(*nodes, *staged.captured), to))

    return call
