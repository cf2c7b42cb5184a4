"""Calls of the user's own `numba.njit` functions, whose machine code is called directly."""

import functools
import inspect
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher

from lazyarr.api.arrays import operands
from lazyarr.api.arrays.array import Array
from lazyarr.capture.context import CannotCapture, python_number, refuse, require
from lazyarr.capture.flow import scopes
from lazyarr.capture.library.passing import for_each_type
from lazyarr.capture.memory import ordering
from lazyarr.capture.values.instance import OutsideObject
from lazyarr.capture.values.protocol import Arguments, Keywords, of
from lazyarr.cpu.llvm import numba_functions
from lazyarr.cpu.long_scalars import by_duration
from lazyarr.cpu.scalars import ScalarFunction
from lazyarr.ir.dtypes import DType, Shape
from lazyarr.ir.node import Node, now
from lazyarr.ops.elementwise import cast
from lazyarr.ops.vectorized import OF_ARRAYS, VECTORIZED, ArrayFunction

_BOXED = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64, "c": np.complex128}
"""numba gives Python's numbers."""


class NumbaFunction(OutsideObject):
    def call(self, args: Arguments, kwargs: Keywords) -> Any:
        return for_each_type(self._call, args, kwargs)

    def _call(self, args: Arguments, kwargs: Keywords) -> Any:
        if kwargs:
            bound = inspect.signature(self.value.py_func).bind(*args, **kwargs)
            bound.apply_defaults()
            args = bound.args
        since, nodes = now(), list(map(self._operand, args))
        if not nodes:
            refuse(f"it calls {self.description}, with no argument")
        arrays = (x for x, node in zip(args, nodes) if node.ndim)
        if numba_functions.sees_layout(self.pinned()) and not all(map(_is_dense, arrays)):
            refuse(f"it passes {self.description}, an array whose layout it may look at")
        types = tuple([x.dtype for x in nodes]), tuple([x.ndim for x in nodes])
        found = _compiled(self.pinned(), *types)
        if isinstance(found, str):
            raise CannotCapture(f"it calls {self.description}, {found}", is_certain=True)
        functions, is_tuple = found
        op = OF_ARRAYS if any(x.ndim for x in nodes) else VECTORIZED
        results = tuple([_boxed(op(*nodes, function=function)) for function in functions])
        scopes.watch(results, since)
        return results if is_tuple else results[0]

    def _operand(self, x: Any) -> Node:
        kind = of(x).kind
        is_number = kind in operands.NUMBERS or issubclass(kind, np.number | np.bool_)
        if type(x) is Array or isinstance(x, int | float | complex | np.generic | np.ndarray):
            node = operands.as_node(x) if is_number or kind is np.ndarray else None
            if node is not None and (is_number or (node.ndim and node.size)):
                return node
        refuse(f"it passes {self.description}, something other than numbers and filled arrays")


def _is_dense(x: Any) -> bool:
    """Return whether it is laid out as the copy that the function would get."""
    return type(x) is Array and ordering.is_c_ordered(x) and not ordering.gaps(x)


def _boxed(node: Node) -> Array:
    number = python_number(cast(node, np.dtype(_BOXED[node.dtype.kind])))
    if node.dtype == np.uint64:
        require((number >= 0)._node)
    return number


@functools.lru_cache(maxsize=256)
def _compiled(
    dispatcher: Dispatcher, dtypes: tuple[DType, ...], ranks: Shape
) -> tuple[list[ScalarFunction | ArrayFunction], bool] | str:
    """Return a function for each result and whether they form a tuple, or else why it cannot be."""
    whole = numba_functions.jit_scalar(dispatcher)
    try:
        _, result = numba_functions.compile_scalar(whole, dtypes, ranks)
    except TypeError:
        return "for which numba does not give numbers"
    if not numba_functions.only_returns(whole, sum(map(bool, ranks))):
        return "which may write to an array, draw random numbers or call Python"
    items = range(result) if isinstance(result, int) else ()
    functions: list[ScalarFunction | ArrayFunction] = []
    for jitted in [numba_functions.jit_scalar(dispatcher, i) for i in items] or [whole]:
        try:
            symbol, dtype = numba_functions.compile_scalar(jitted, dtypes, ranks)
        except TypeError:
            dtype = 0
        if isinstance(dtype, int) or numba_functions.returns_named_tuple(whole):
            return "which returns more than a plain tuple of numbers"
        name = dispatcher.__name__
        if any(ranks):
            call = numba_functions.callable_from_python(jitted)
            functions.append(ArrayFunction(name, symbol, dtype, call))
        else:
            functions.append(by_duration(ScalarFunction(symbol, dtype, dtypes, jitted, name)))
    return functions, bool(items)
