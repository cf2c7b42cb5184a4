"""Elementwise functions written by the user."""

import dis
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array, result
from lazyarr.api.arrays.dispatch import namespace
from lazyarr.cpu.llvm.numba_functions import jit_scalar
from lazyarr.cpu.scalars import ScalarFunction, specialize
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
        return specialize(_for_numba(f), dtypes, name)
    except TypeError as error:
        raise TypeError(
            f"numba cannot compile {name}({', '.join(map(str, dtypes))}). Keep to the Python that "
            "numba supports, and put numba.njit on functions that it calls from other modules; or "
            f"run it on whole NumPy arrays with lazyarr.callback. The cause: {error}"
        ) from None


def _for_numba(value: Any, callers: tuple[FunctionType, ...] = ()) -> Any:
    """Return what `value` would be had its author imported NumPy, which numba knows, for lazyarr.

    A function is rebuilt around such values. Those that it calls from its own module are compiled.
    """
    if value is namespace():
        return np
    if isinstance(value, Array):
        return np.array(value._values("capture by a vectorized function"), value.dtype)[()]
    name = getattr(value, "__name__", "")
    if callable(value) and name in namespace().__all__ and getattr(namespace(), name) is value:
        return getattr(np, name, value)
    if not inspect.isfunction(value) or value in callers:
        return value
    if callers and value.__globals__ is not callers[0].__globals__:
        return value

    def convert(item: Any) -> Any:
        return _for_numba(item, (*callers, value))

    names = value.__globals__.keys() & _global_names(value.__code__)
    scope = value.__globals__ | {name: convert(value.__globals__[name]) for name in names}
    defaults = tuple(map(convert, value.__defaults__ or ()))
    cells = tuple(CellType(convert(cell.cell_contents)) for cell in value.__closure__ or ())
    rebuilt = FunctionType(value.__code__, scope, name, defaults or None, cells)
    return jit_scalar(rebuilt) if callers else rebuilt


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _global_names(instruction.argval)
