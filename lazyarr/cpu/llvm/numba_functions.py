"""Compiles users' scalar functions. Only this file touches numba, which is slow to import."""

import graphlib
import inspect
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.cpu.llvm import codegen, linker
from lazyarr.cpu.shield import shielded
from lazyarr.ir.dtypes import DType, Shape

# Only machine code calls these functions. Entries from Python and from C would be most of the
# time to compile one, and of the memory, which numba never frees.
_NO_ENTRIES = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_scalar_symbols: dict[int, str] = {}

_DEFINITION = re.compile(r'^define [^@]*@"?([^"(]+)"?\(.*?\n(.*?)^}', re.MULTILINE | re.DOTALL)
_LABEL = re.compile(r'^"?([^\s":]+)"?:', re.MULTILINE)
_JUMP = re.compile(r'label %"?([^\s",]+)')
_CALL = re.compile(r'\bcall [^@\n]*?([@%])"?([^\s"(]+)"?\(')
_ONLY_READ = re.compile(r"\bread(?:only|none)\b[^%]*%arg\.arguments\.\d+\.4\b")
"""The data of an array, in a function's parameters."""
_HARMLESS = re.compile(
    r"llvm\..*|NRT_.*|mem(cpy|move|set|cmp)|_*(u?(div|mod)ti3|pow[i].f2)|Py_FatalError|numba_"
    r"(gil_.*|xx.*|ez_.*|fixed_fmod.?|cpow.?|attempt_nocopy_reshape)"
    rf"|(numba_)?({'|'.join(dir(math))}|rint|round|fmin|fmax|sincos|exp10)f?"
)
"""The outside functions that have no effect."""
_TELL_LAYOUT = frozenset({"as_strided", "ctypes", "flags", "isfortran", "nditer", "strides"})


def _numba() -> Any:
    codegen.binding()
    import numba

    if numba.config.DISABLE_JIT:
        raise RuntimeError(
            "vectorize needs numba's compiler, which NUMBA_DISABLE_JIT turns off. Unset it, or "
            "call the function on whole arrays with lazyarr.callback and numpy.vectorize."
        )
    return numba


def jit_scalar(function: Callable[..., Any], index: int | None = None) -> Any:
    """Return a numba function that calls `function`, and picks item `index` of its result."""

    def wrap() -> Any:
        njit = _numba().njit
        is_plain = inspect.isfunction(function)
        callee = njit(function, boundscheck=True, **_NO_ENTRIES) if is_plain else function
        # The wrapper lets numba deal with defaults, fixed signatures, ufuncs and built-ins.
        if index is None:
            return njit(lambda *arguments: callee(*arguments), **_NO_ENTRIES)
        return njit(lambda *arguments: callee(*arguments)[index], **_NO_ENTRIES)

    return shielded(wrap)


def callable_from_python(jitted: Any) -> Callable[..., Any]:
    """Give an entry to what `jit_scalar` gave, through which numba raises its exceptions."""
    entry = shielded(lambda: _numba().njit(lambda *arguments: jitted(*arguments)))
    return lambda *arguments: shielded(lambda: entry(*arguments))  # the first call compiles


def compile_scalar(
    jitted: Any, dtypes: Sequence[DType], ranks: Shape = ()
) -> tuple[str, DType | int]:
    """Compile what `jit_scalar` gave; return its symbol, and its result's dtype or tuple length.

    Kernels call it as `i32 status(ptr result, ptr exception, arguments...)`. They refer to it by a
    name that spells its signature and is bound afresh in each process, so no cached one is stale.
    An argument with one of the `ranks` above zero is an array in C order.
    """
    return shielded(lambda: _compile(jitted, dtypes, ranks or (0,) * len(dtypes)))


def _compile(jitted: Any, dtypes: Sequence[DType], ranks: Shape) -> tuple[str, DType | int]:
    numba = _numba()
    types, errors = numba.types, numba.core.errors
    given = [
        types.Array(x, n, "C") if n else x for x, n in zip(map(numba.from_dtype, dtypes), ranks)
    ]
    signature = (types.StarArgTuple.from_types(given),)
    try:
        jitted.compile(signature)
    except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
        raise TypeError(str(error)) from None
    compiled = jitted.overloads[signature]
    returned = types.unliteral(compiled.signature.return_type)
    if isinstance(returned, types.BaseTuple) and len(returned):
        return "", len(returned)
    if not isinstance(returned, types.Number | types.Boolean):
        raise TypeError(f"it must return a number or a tuple of them on every path, not {returned}")
    dtype = np.dtype(numba.np.numpy_support.as_dtype(returned))
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    spelling = "_".join(each.name for each in (dtype, *dtypes)) + "".join(f"_{n}" for n in ranks)
    symbol = _scalar_symbols.setdefault(address, f"lazyarr{len(_scalar_symbols)}_{spelling}")
    linker.bind(symbol, address)
    return symbol, dtype


def _reached(jitted: Any) -> tuple[str, dict[str, str]]:
    """Return the IR of what `compile_scalar` compiled, and the bodies of the functions it uses."""
    compiled = next(iter(jitted.overloads.values()))
    bodies = dict(_DEFINITION.findall(text := shielded(compiled.library.get_llvm_str)))
    names = [compiled.fndesc.llvm_func_name]
    for name in names:
        names += {x for _, x in _CALL.findall(bodies[name]) if x in bodies}.difference(names)
    return text, {name: bodies[name] for name in names}


def may_run_long(jitted: Any) -> bool:
    """Return whether what `compile_scalar` compiled loops, makes arrays or calls by address."""
    _, bodies = _reached(jitted)
    graph: dict[Any, list[Any]] = {}
    for name, body in bodies.items():
        first, *rest = _LABEL.split(body)
        blocks = dict(zip(["", *rest[::2]], [first, *rest[1::2]]))
        graph |= {(name, x): [(name, y) for y in _JUMP.findall(blocks[x])] for x in blocks}
        calls = _CALL.findall(body)
        if any(sigil == "%" or "MemInfo_alloc" in callee for sigil, callee in calls):
            return True
        graph[name] = [callee for _, callee in calls if callee in bodies]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError:
        return True
    return False


def only_returns(jitted: Any, arrays: int) -> bool:
    """Return whether it has no effect: LLVM finds no write to its `arrays`, and it calls only
    functions that are known. It reaches any other memory through a "dynamic global"."""
    text, bodies = _reached(jitted)
    name = next(iter(bodies))
    (head,) = (x for x in text.splitlines() if x.startswith("define ") and name in x)
    calls = (call for body in bodies.values() for call in _CALL.findall(body))
    return (
        len(_ONLY_READ.findall(head)) == arrays
        and all(sigil == "@" and (x in bodies or _HARMLESS.fullmatch(x)) for sigil, x in calls)
        and not any("numba.dynamic.globals" in body for body in bodies.values())
    )


def sees_layout(dispatcher: Any) -> bool:
    """Return whether it, or a function that it calls, names a way to tell an array's strides."""
    functions = [dispatcher.py_func]
    for function in functions:
        codes = [function.__code__]
        for code in codes:
            codes += filter(inspect.iscode, code.co_consts)
        names = {name for code in codes for name in code.co_names}
        read = [*map(function.__globals__.get, names)]
        read += [cell.cell_contents for cell in function.__closure__ or ()]
        for value in read:
            if inspect.ismodule(value):
                read += [x for x in map(vars(value).get, names) if all(x is not y for y in read)]
            elif callable(value):
                names.add(getattr(value, "__name__", ""))  # it may be imported under another
                callee = getattr(value, "py_func", None)
                functions += [callee] if callee and callee not in functions else []
        if not _TELL_LAYOUT.isdisjoint(names):
            return True
    return False


def returns_named_tuple(jitted: Any) -> bool:
    returned = next(iter(jitted.overloads.values())).signature.return_type
    return isinstance(returned, _numba().types.BaseNamedTuple)
