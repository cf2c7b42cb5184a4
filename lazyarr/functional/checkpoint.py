"""Trading time for memory in reverse mode."""

from collections.abc import Sequence
from typing import Any

from lazyarr.api.arrays.operands import as_integers
from lazyarr.capture.entry import evaluated
from lazyarr.control.checkpoint import CHECKPOINT
from lazyarr.functional import trees
from lazyarr.functional.derivatives import Function, positions_of
from lazyarr.functional.traced_calls import Transformed, require_callable, stage_on
from lazyarr.functional.tracing import deliver, destination, is_array, kind_of, to_nodes


def checkpoint(fun: Function, *, static_argnums: int | Sequence[int] = ()) -> Function:
    """Return `fun`, but reverse mode keeps only its arguments, and runs it again for the rest.

    Arguments that are not arrays, and those at `static_argnums`, reach `fun` as they are.
    """
    require_callable("checkpoint", fun)

    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        static = positions_of("checkpoint", as_integers(static_argnums), len(args))
        moving = [None if i in static else x for i, x in enumerate(args)]
        leaves, tree = trees.flatten((moving, kwargs))
        arrays = list(filter(is_array, leaves))

        def function(*traced: Any) -> Any:
            given = iter(traced)
            rest, named = trees.unflatten(tree, [next(given) if is_array(x) else x for x in leaves])
            return evaluated(fun)(
                *(args[i] if i in static else x for i, x in enumerate(rest)), **named
            )

        to = destination(arrays)
        nodes, flat = to_nodes(arrays, to), trees.flatten(tuple(arrays))[1]
        staged = stage_on("checkpoint", function, flat, nodes, map(kind_of, arrays))
        results = CHECKPOINT.results(*nodes, *staged.captured, function=staged.graph, repeats=False)
        return staged.rebuild(deliver(results, to, staged.kinds))

    return Transformed(checkpointed, checkpoint, fun, static_argnums=static_argnums)
