"""Compiles users' scalar functions. Only this file touches numba, which is slow to import."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.cpu import shield
from lazyarr.cpu.llvm import linker
from lazyarr.ir.dtypes import DType

_scalar_symbols: dict[int, str] = {}


def jit_scalar(function: Callable[..., Any], index: int | None = None) -> Any:
    """Return a numba function that calls `function`, and picks item `index` of its result."""
    with shield.lock:
        import numba

        is_plain = inspect.isfunction(function)
        callee = numba.njit(function, boundscheck=True) if is_plain else function
        # The wrapper lets numba deal with defaults, fixed signatures, ufuncs and built-ins.
        if index is None:
            return numba.njit(lambda *arguments: callee(*arguments))
        return numba.njit(lambda *arguments: callee(*arguments)[index])


def compile_scalar(jitted: Any, dtypes: Sequence[DType]) -> tuple[str, DType | int]:
    """Compile what `jit_scalar` gave; return its symbol, and its result's dtype or tuple length.

    Kernels call it as `i32 status(ptr result, ptr exception, arguments...)`. They refer to it by a
    name that spells its signature and is bound afresh in each process, so no cached one is stale.
    """
    with shield.lock:
        from numba import from_dtype, types
        from numba.core.errors import NumbaError, UnsupportedBytecodeError
        from numba.np.numpy_support import as_dtype

        signature = (types.StarArgTuple.from_types([from_dtype(dtype) for dtype in dtypes]),)
        try:
            jitted.compile(signature)
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise TypeError(str(error)) from None
        compiled = jitted.overloads[signature]
        returned = types.unliteral(compiled.signature.return_type)
        if isinstance(returned, types.BaseTuple) and len(returned):
            return "", len(returned)
        if not isinstance(returned, types.Number | types.Boolean):
            raise TypeError(
                f"it must return a number or a tuple of them on every path, not {returned}"
            )
        dtype = np.dtype(as_dtype(returned))
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        spelling = "_".join(each.name for each in (dtype, *dtypes))
        symbol = _scalar_symbols.setdefault(address, f"lazyarr{len(_scalar_symbols)}_{spelling}")
        linker.bind(symbol, address)
        return symbol, dtype
