"""Factorisations inside a routine, as calls of the LAPACK that SciPy exports.

As NumPy does, each matrix is copied to Fortran order and double precision, and its result back.
"""

import ctypes
import functools
import importlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from lazyarr.cpu import memory
from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.math import apply
from lazyarr.cpu.nest_loops import INT32, INT64, Vector, filled, joined, parts
from lazyarr.cpu.routine.frame import RoutineFrame
from lazyarr.cpu.shield import shielded
from lazyarr.ir.dtypes import FLOAT64, DType, c_strides, real_dtype
from lazyarr.ir.equality import exact_equality
from lazyarr.ir.length import Length
from lazyarr.ir.node import Node, Op
from lazyarr.ops.linalg.determinants import DET, SLOGDET
from lazyarr.ops.linalg.stacks import repays_threads
from lazyarr.ops.linalg.systems import CHOLESKY, SOLVE, SOLVE_TRIANGULAR
from lazyarr.ops.numpy_functions import capsule_pointer
from lazyarr.routine.steps import OutsideCall

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)

_LEAST_THREADED = 1024
"""The fewest elements for which OpenBLAS shares any of these calls among its threads."""
_is_serial = ContextVar("is_serial", default=False)


@contextmanager
def on_the_calling_thread() -> Iterator[None]:
    """Emit calls of the unblocked functions, which use no threads.

    BLAS's limit is the whole process's, so code that runs without Python cannot set it.
    """
    token = _is_serial.set(True)
    try:
        yield
    finally:
        _is_serial.reset(token)


@functools.cache
def _exported() -> dict[str, Any]:
    """Return SciPy's BLAS and LAPACK functions as capsules, or none if it is not installed."""
    names = "scipy.linalg.cython_blas", "scipy.linalg.cython_lapack"
    try:
        blas, lapack = shielded(lambda: [importlib.import_module(name) for name in names])
    except ImportError:
        return {}
    capsules: dict[str, Any] = blas.__pyx_capi__ | lapack.__pyx_capi__
    return capsules if b"(int *, int *" in _capsule_name(capsules["dgesv"]) else {}


def _in_precision(x: Vector, dtype: DType) -> Vector:
    real = real_dtype(dtype)
    opcode = "fpext" if real == FLOAT64 else "fptrunc"
    return joined([p if p.dtype == real else p.convert(opcode, real) for p in parts(x)])


@exact_equality
class _Strided(NamedTuple):
    """Memory that generated code reads or writes one element at a time."""

    frame: RoutineFrame
    pointer: str
    dtype: DType
    strides: Sequence[int]

    def at(self, *index: Value) -> "_Strided":
        """Return what is left after indexing the leading axes."""
        pointer = self.pointer
        for position, stride in zip(index, self.strides):
            steps = position * self.frame.integer(stride)
            pointer = memory.advance(self.frame.function, pointer, self.dtype, steps.name)
        return self._replace(pointer=pointer, strides=self.strides[len(index) :])

    def _parts(self) -> list[str]:
        function, count = self.frame.function, 1 + (self.dtype.kind == "c")
        return [memory.advance(function, self.pointer, self._real, k) for k in range(count)]

    @property
    def _real(self) -> DType:
        return self.dtype if self.dtype.kind == "i" else real_dtype(self.dtype)

    def load(self) -> Any:
        return joined([memory.load(self.frame.function, p, self._real, 1) for p in self._parts()])

    def store(self, value: Vector) -> None:
        value = value if self.dtype.kind == "i" else _in_precision(value, self.dtype)
        for part, pointer in zip(parts(value), self._parts()):
            memory.store(part, pointer)


def _variable(frame: RoutineFrame, value: Vector) -> _Strided:
    variable = _Strided(frame, frame.function.alloca("[2 x i64], align 8"), value.dtype, ())
    variable.store(value)
    return variable


@contextmanager
def _indices(frame: RoutineFrame, shape: Sequence[int]) -> Iterator[list[Value]]:
    with ExitStack() as loops:
        counters = [loops.enter_context(frame.function.repeat(frame.number(n))) for n in shape]
        yield [Value(frame.function, INT64, 1, counter) for counter in counters]


class _MatrixProblem:
    """One matrix of a stack. `a` and any right side `b` are copies that LAPACK may overwrite."""

    def __init__(
        self,
        frame: RoutineFrame,
        node: Node,
        operands: Sequence[_Strided],
        targets: dict[int, _Strided],
    ) -> None:
        self.frame, self.node, self.targets = frame, node, targets
        self.dtype = dtype = np.result_type(operands[0].dtype, FLOAT64)
        self.n, self.columns = n, columns = node.inputs[-1].shape[-2:]
        may_use_threads = n * max(n, columns) >= _LEAST_THREADED
        self.is_unblocked = _is_serial.get() and may_use_threads
        frame.tables.calls_blas |= may_use_threads
        start = frame.scratch(n * (n + columns + 1) * dtype.itemsize)
        a, b, pivots = (
            memory.advance(frame.function, start, dtype, frame.number(n * k))
            for k in (0, n, n + columns)
        )
        self.a, self.b = (_Strided(frame, x, dtype, (1, n)) for x in (a, b))
        self.pivots = _Strided(frame, pivots, INT32, (1,))
        self.info = _variable(frame, filled(frame.function, INT32, 1, 0))
        for operand, copy, width in zip(operands, (self.a, self.b), (n, columns)):
            with _indices(frame, (n, width)) as index:
                copy.at(*index).store(operand.at(*index).load())

    def number(self, value: complex) -> Vector:
        return filled(self.frame.function, self.dtype, 1, value)

    def call(self, name: str, *arguments: _Strided | int | str) -> None:
        """Call a function of this dtype. Fortran takes even integers and letters by address."""
        frame, pointers = self.frame, []
        for x in arguments:
            if isinstance(x, str):
                x = _variable(frame, filled(frame.function, np.dtype(np.int8), 1, ord(x)))
            elif isinstance(x, int | Length):
                x = _variable(frame, frame.integer(x).convert("trunc", INT32))
            pointers.append(f"ptr {x.pointer}")
        capsule = _exported()[("z" if self.dtype.kind == "c" else "d") + name]
        address = frame.number(capsule_pointer(capsule, _capsule_name(capsule)), "ptr")
        frame.function.do(f"call void {address}({', '.join(pointers)})")

    def deliver(self, element: Callable[[Value, Value], Vector]) -> None:
        """Raise if `info` says that the call failed, or else store the result, or NaN."""
        failed = self.info.load() != 0
        if self.node.params["raises"]:
            self.frame.fail_if(failed, self.node)
        for target in self.targets.values():
            with _indices(self.frame, (self.n, self.columns)) as index:
                target.at(*index).store(
                    apply("where", failed, self.number(math.nan), element(*index))
                )


def _factorise(p: _MatrixProblem) -> None:
    p.call("getf2" if p.is_unblocked else "getrf", p.n, p.n, p.a, p.n, p.pivots, p.info)


def _substitute(p: _MatrixProblem, side: str, diagonal: str = "N") -> None:
    if not p.is_unblocked:
        one = _variable(p.frame, p.number(1))
        p.call("trsm", "L", side, "N", diagonal, p.n, p.columns, one, p.a, p.n, p.b, p.n)
        return
    with _indices(p.frame, [p.columns]) as (j,):
        p.call("trsv", side, "N", diagonal, p.n, p.a, p.n, p.b.at(p.frame.integer(0), j), 1)


def _solve(p: _MatrixProblem) -> None:
    if p.is_unblocked:
        _factorise(p)
        with _indices(p.frame, (p.columns, p.n)) as (j, i):
            row = p.pivots.at(i).load().convert("sext", INT64) - 1
            here, there = p.b.at(i, j), p.b.at(row, j)
            value = here.load()
            here.store(there.load())
            there.store(value)
        _substitute(p, "L", "U")
        _substitute(p, "U")
    else:
        p.call("gesv", p.n, p.columns, p.a, p.n, p.pivots, p.b, p.n, p.info)
    p.deliver(lambda i, j: p.b.at(i, j).load())


def _is_zero(p: _MatrixProblem, x: Vector) -> Value:
    return parts(apply("equal", x, p.number(0)))[0]


def _solve_triangular(p: _MatrixProblem) -> None:
    with _indices(p.frame, [p.n]) as (i,):
        p.info.store(_is_zero(p, p.a.at(i, i).load()).select(1, p.info.load()))
    _substitute(p, "U" if p.node.params["upper"] else "L")
    p.deliver(lambda i, j: p.b.at(i, j).load())


def _cholesky(p: _MatrixProblem) -> None:
    upper = p.node.params["upper"]
    p.call("potf2" if p.is_unblocked else "potrf", "U" if upper else "L", p.n, p.a, p.n, p.info)
    p.deliver(
        lambda i, j: apply("where", i > j if upper else i < j, p.number(0), p.a.at(i, j).load())
    )


def _sign_and_logarithm(p: _MatrixProblem) -> tuple[Vector, Vector]:
    _factorise(p)
    sign = _variable(p.frame, p.number(1))
    logarithm = _variable(p.frame, filled(p.frame.function, FLOAT64, 1, 0))
    with _indices(p.frame, [p.n]) as (i,):
        pivot, row = p.a.at(i, i).load(), p.pivots.at(i).load().convert("sext", INT64)
        turned = apply("multiply", sign.load(), apply("sign", pivot))
        sign.store(apply("where", row == i + 1, turned, apply("negative", turned)))
        logarithm.store(logarithm.load() + apply("log", apply("abs", pivot)))
    singular = p.info.load() != 0
    return (
        apply("where", singular, p.number(0), sign.load()),
        singular.select(-math.inf, logarithm.load()),
    )


def _slogdet(p: _MatrixProblem) -> None:
    results = _sign_and_logarithm(p)
    for position, target in p.targets.items():
        target.store(results[position])


def _det(p: _MatrixProblem) -> None:
    sign, logarithm = _sign_and_logarithm(p)
    size = apply("exp", logarithm)
    for target in p.targets.values():
        target.store(joined([parts(apply("multiply", part, size))[0] for part in parts(sign)]))


_EMITTERS: dict[Op, Callable[[_MatrixProblem], None]] = {
    SOLVE: _solve,
    SOLVE_TRIANGULAR: _solve_triangular,
    CHOLESKY: _cholesky,
    SLOGDET: _slogdet,
    DET: _det,
}


def call_natively(
    frame: RoutineFrame, step: OutsideCall, operands: Sequence[str | None], targets: dict[int, str]
) -> bool:
    """Emit `step` and return True, if LAPACK can do it.

    `operands` point to each one's first element, with strides in `step.operands`, or are None for
    a constant. `targets` are C-ordered memory for the results that are used.
    """
    node = step.node
    if node.op not in _EMITTERS or not all(0 < x.size < 2**31 for x in node.inputs):
        return False
    if (repays_threads(node) and not _is_serial.get()) or not _exported():
        return False
    sources = []
    for x, pointer, view in zip(node.inputs, operands, step.operands):
        if pointer is None or view is None:
            number = _variable(frame, frame.constant(x.params["value"], x.dtype))
            sources.append(number._replace(strides=(0,) * x.ndim))
        else:
            sources.append(_Strided(frame, pointer, x.dtype, view.strides))
    with _indices(frame, node.inputs[0].shape[:-2]) as index:
        results = {
            position: _Strided(frame, targets[position], x.dtype, c_strides(x.shape)).at(*index)
            for position, x in step.results.items()
        }
        _EMITTERS[node.op](_MatrixProblem(frame, node, [x.at(*index) for x in sources], results))
    return True
