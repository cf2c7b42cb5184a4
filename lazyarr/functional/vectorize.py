"""Elementwise functions written by the user."""

import functools
import inspect
import math
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from cachetools import LRUCache

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result
from lazyarr.capture.context import Feature, active
from lazyarr.cpu.long_scalars import by_duration
from lazyarr.cpu.scalars import ScalarFunction, specialize
from lazyarr.functional.scalar_reads import Reads
from lazyarr.functional.traced_calls import Transformed
from lazyarr.ir.dtypes import DType, as_dtype
from lazyarr.ir.node import Op
from lazyarr.ir.trace import recording
from lazyarr.ops.elementwise import cast
from lazyarr.ops.movement import broadcast
from lazyarr.ops.vectorized import LONG_VECTORIZED, VECTORIZED
from lazyarr.schedule.group import TINY

_MAX_VERSIONS = 32
_lock = threading.Lock()

Compiled = ScalarFunction | tuple[ScalarFunction, ...]


def vectorize(
    f: Callable[..., Any] | None = None, otypes: Iterable[Any] | None = None
) -> Callable[..., Any]:
    """Turn a function of scalars into an elementwise function of arrays, compiled by numba.

    `f` is a Python or numba function, which may branch, loop and raise. It is compiled again
    when a variable or an array that it reads from outside has changed. If it returns a tuple, so
    does the new function. `otypes` lists the results' dtypes, which are otherwise those that numba
    infers. Without `f`, this gives a decorator.
    """
    if f is None:
        return functools.partial(vectorize, otypes=otypes)
    if not callable(f):
        raise TypeError(f"vectorize needs a function, not {type(f).__name__}")
    if otypes is not None and (isinstance(otypes, type) or not isinstance(otypes, Iterable)):
        raise TypeError("otypes must list a dtype for each result, as in otypes=[float]")
    wanted = None if otypes is None else [as_dtype(dtype) for dtype in otypes]
    name = getattr(f, "__name__", repr(f))
    compiled = LRUCache[Hashable, Compiled](_MAX_VERSIONS)

    def vectorized(*args: Any, **kwargs: Any) -> Array | tuple[Array, ...]:
        nodes = [operands.as_node(value) for value in _positional(f, name, args, kwargs)]
        shape = operands.common_shape(*(node.shape for node in nodes))
        dtypes = tuple(node.dtype for node in nodes)
        reads = Reads(f)
        if active.capture is not None and active.capture.is_guarded:
            reads.guard(active.capture, f)
        with _lock:
            found = compiled.get((dtypes, reads.key))
        if found is None:
            found = _compile(reads.for_numba(), name, dtypes)
            with _lock:
                compiled[dtypes, reads.key] = found
        functions = found if isinstance(found, tuple) else (found,)
        results = [function.dtype for function in functions] if wanted is None else wanted
        if len(results) != len(functions):
            raise ValueError(
                f"otypes lists {len(results)} dtypes, but {name} returns {len(functions)}"
            )
        inputs = [broadcast(node, shape) for node in nodes]
        arrays = tuple(
            result(cast(_primitive(function, math.prod(shape))(*inputs, function=function), dtype))
            for function, dtype in zip(functions, results)
        )
        return arrays if isinstance(found, tuple) else arrays[0]

    return Transformed(vectorized, vectorize, f, otypes=wanted)


def _positional(
    f: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    if kwargs:
        bound = inspect.signature(f).bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs:
            raise TypeError(f"vectorize cannot pass keyword-only arguments to {name}: remove the *")
        args = bound.args
    if not args:
        raise TypeError(f"the vectorized {name} needs at least one argument")
    return args


def _primitive(function: ScalarFunction, size: int) -> Op:
    is_alone = active.capture is not None and Feature.EXPORT in active.capture.features
    # Such a loop serves signals between its steps, and a hand-over would take most of its time.
    is_a_step = size <= TINY and _is_in_loop()
    return LONG_VECTORIZED if function.has_loops and not (is_alone or is_a_step) else VECTORIZED


def _is_in_loop() -> bool:
    if active.capture is not None and active.capture.loop_depth:
        return True
    return recording.trace is not None and recording.trace.name in ("scan", "while_loop")


def _compile(f: Callable[..., Any], name: str, dtypes: tuple[DType, ...]) -> Compiled:
    try:
        found = specialize(f, dtypes, name)
    except TypeError as error:
        raise TypeError(
            f"numba cannot compile {name}({', '.join(map(str, dtypes))}). Keep to the Python that "
            "numba supports, and put numba.njit on functions that it calls from other modules; or "
            f"run it on whole NumPy arrays with lazyarr.callback. The cause: {error}"
        ) from None
    return tuple(map(by_duration, found)) if isinstance(found, tuple) else by_duration(found)
