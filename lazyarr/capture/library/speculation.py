"""A library's array API code outside a transform, where it must do what it does for NumPy's arrays.

It is run on the traced arrays, which pass for eager ones: each test that it makes of their values
is guessed, and checked at every run. So its own checks still hold. The same call on NumPy's arrays
gives the types and memory of the result. NaN and infinities, for which SciPy treats NumPy's arrays
apart, are left to Python, and so are floating-point errors.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from lazyarr.api.arrays import dispatch
from lazyarr.api.arrays.array import Array, Kind, wrap
from lazyarr.capture import context
from lazyarr.capture.context import CannotCapture, CaptureAgain, current, refuse
from lazyarr.capture.flow import scopes
from lazyarr.capture.library import rehearsal, scipy_calls
from lazyarr.capture.library.adoption import adopted
from lazyarr.capture.library.packages import is_array_code
from lazyarr.capture.library.passing import leaves_of
from lazyarr.capture.library.row_format import LibraryCall
from lazyarr.capture.values import numbers
from lazyarr.capture.values.constness import is_constant
from lazyarr.ir.errstate import Modes
from lazyarr.ir.length import Length
from lazyarr.ir.node import Node, now
from lazyarr.ir.trace import blaming, modes_of, recording, under, user_line
from lazyarr.ops.elementwise import BITWISE_AND, BITWISE_INVERT

_MAX_TESTS = 64
"""More are a sign of an iteration, whose steps depend on values."""
_MAX_ELEMENTS = 1 << 23
"""Of the arguments, since capture makes the call once on models as large."""


def call(made: LibraryCall) -> Any:
    capture, name, since = current(), made.name, now()
    leaves = list(leaves_of((made.args, made.kwargs)))
    arrays = [x for x in leaves if type(x) is Array]
    _refuse_unusual(made, leaves)
    _check_finite(arrays)
    before, features = [x._cell.node for x in arrays], capture.features.copy()
    with rehearsal.warnings_as_breaks(name), _trapping(), _guessing(name):
        result = scipy_calls.by_source(made)
    capture.features &= features  # unlike lazyarr's own results, these are not lazy without jit
    if any(x._cell.node is not node for x, node in zip(arrays, before)):
        refuse(f"`{name}` writes to an argument")
    result = rehearsal.conformed_in_full(made, arrays, adopted(result))
    _check_finite(dispatch.found_in(result, Array))
    scopes.watch(result, since)
    return result


def _check_finite(arrays: list[Array]) -> None:
    for x in arrays:
        if x.dtype.kind in "fc":
            numbers.check(np.isfinite(x).all())


def _refuse_unusual(made: LibraryCall, leaves: list[Any]) -> None:
    size, is_traced = 0, False
    for x in leaves:
        if type(x) is Array:
            is_input = x._kind is Kind.ARRAY and x._trace is not None
            if (is_input and x.dtype.kind in "biu") or not x.size or Length in map(type, x.shape):
                refuse(f"`{made.name}` is compiled only for floats in arrays of one shape")
            size, is_traced = size + x.size, is_traced or is_input
        elif id(x) in current().understudies:
            is_traced = True
        elif not _is_plain(x):
            refuse(f"`{made.name}` is compiled only for arrays and constants")
    if size > _MAX_ELEMENTS or not is_traced:
        raise CannotCapture(f"it calls a library's `{made.name}`", is_certain=True)


def _is_plain(value: Any) -> bool:
    if isinstance(value, type):
        return is_array_code(value) or issubclass(value, np.generic)
    return is_constant(value) and not callable(value)


def _trapping() -> contextlib.AbstractContextManager[None]:
    """Only Python knows which floating-point errors SciPy silences, so any error ends a run."""
    origin = user_line()
    return blaming(under(origin, Modes("raise", "raise", None, "raise").within(modes_of(origin))))


@contextlib.contextmanager
def _guessing(name: str) -> Iterator[None]:
    trace = recording.trace
    tests: list[str] = []
    assert trace is not None

    def guess(value: Array) -> bool:
        frame = sys._getframe(2)
        if frame.f_code.co_name == "is_lazy_array":  # which asks only whether there is an answer
            return True
        tests.append(kind := f"the test in line {frame.f_lineno} of `{frame.f_code.co_name}`")
        if len(tests) > _MAX_TESTS:
            raise CannotCapture(f"what `{name}` does depends on values", is_certain=True)
        condition, misses = wrap(value._node).reshape(()).astype(bool), context.misses(kind)
        holds = _is_likely(condition._node) != bool(misses % 2)
        is_right = (condition if holds else ~condition)._node
        if misses < 2:
            context.guess(is_right, kind)
        else:  # both answers occur, and Python takes the odd one
            context.require(is_right)
        return holds

    trace.guess_truth = guess
    try:
        yield
    except (ValueError, Warning):
        if not tests or context.misses(tests[-1]) > 2:
            raise
        current().experience.misses[context.guess_name(tests[-1])] += 1  # the other is likelier
        raise CaptureAgain from None
    finally:
        trace.guess_truth = None


def _is_likely(condition: Node) -> bool:
    """A library asks whether `all` is well, or whether `any` value is odd."""
    if condition.op is BITWISE_INVERT:
        return not _is_likely(condition.inputs[0])
    if len(condition.inputs) == 1 and "combine" not in condition.params:
        return _is_likely(condition.inputs[0])
    return condition.params.get("combine") is BITWISE_AND
