"""Elementwise functions written by the user."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from lazyarr.api import operands
from lazyarr.api.array import Array, result
from lazyarr.backends.numba.scalars import ScalarFunction, specialize
from lazyarr.ir.dtypes import DType, as_dtype
from lazyarr.ops.elementwise import cast
from lazyarr.ops.movement import broadcast
from lazyarr.ops.vectorized import VECTORIZED


def vectorize(
    f: Callable[..., Any] | None = None, otypes: Iterable[Any] | None = None
) -> Callable[..., Any]:
    """Turn a function of scalars into an elementwise function of arrays, compiled by numba.

    `f` is a Python or numba function, which may branch, loop and raise. Its result must depend
    on its arguments alone, and the globals that it reads are frozen when it is compiled. If it
    returns a tuple, so does the new function. `otypes` lists the results' dtypes, which are
    otherwise those that numba infers. Without `f`, this gives a decorator.
    """
    if f is None:
        return functools.partial(vectorize, otypes=otypes)
    if not callable(f):
        raise TypeError(f"vectorize needs a function, not {type(f).__name__}")
    if otypes is not None and (isinstance(otypes, type) or not isinstance(otypes, Iterable)):
        raise TypeError("otypes must list a dtype for each result, as in otypes=[float]")
    wanted = None if otypes is None else [as_dtype(dtype) for dtype in otypes]
    name = getattr(f, "__name__", repr(f))
    compiled: dict[tuple[DType, ...], ScalarFunction | tuple[ScalarFunction, ...]] = {}

    @functools.wraps(f, updated=())
    def vectorized(*args: Any, **kwargs: Any) -> Array | tuple[Array, ...]:
        nodes = [operands.as_node(value) for value in _positional(f, name, args, kwargs)]
        shape = operands.common_shape(*(node.shape for node in nodes))
        dtypes = tuple(node.dtype for node in nodes)
        if dtypes not in compiled:
            compiled[dtypes] = _compile(f, name, dtypes)
        found = compiled[dtypes]
        functions = found if isinstance(found, tuple) else (found,)
        results = [function.dtype for function in functions] if wanted is None else wanted
        if len(results) != len(functions):
            raise ValueError(
                f"otypes lists {len(results)} dtypes, but {name} returns {len(functions)}"
            )
        inputs = [broadcast(node, shape) for node in nodes]
        arrays = tuple(
            result(cast(VECTORIZED(*inputs, function=function), dtype))
            for function, dtype in zip(functions, results)
        )
        return arrays if isinstance(found, tuple) else arrays[0]

    return vectorized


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


def _compile(
    f: Callable[..., Any], name: str, dtypes: tuple[DType, ...]
) -> ScalarFunction | tuple[ScalarFunction, ...]:
    try:
        return specialize(f, dtypes, name)
    except TypeError as error:
        raise TypeError(
            f"numba cannot compile {name}({', '.join(map(str, dtypes))}). Keep to the Python that "
            "numba supports, and put numba.njit on the functions that it calls; or run it on whole "
            f"NumPy arrays with lazyarr.callback. The cause: {error}"
        ) from None
