"""Gives a function its twin's code while a library holds it, unseen by whoever reads that code.

Python tells audit hooks before it reads `__code__`. So numba, cloudpickle and their kin find the
function's own code back in place.
"""

import dis
import os
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

_COMPUTING = frozenset(
    dis.opmap[name]
    for name in ("BINARY_OP", "CALL", "CALL_FUNCTION_EX", "CALL_KW")
    if name in dis.opmap
)
_BLIND_READERS = ("inspect", "lazyarr.jitting.regions.twins", __name__)
"""A twin's signature, file and first line are those of its original."""
_INSPECTING_CODE = ("getclosurevars", "_getmembers")
"""Those of `inspect` that go through the names in the code, or hand it on."""

_lent: weakref.WeakKeyDictionary[Any, tuple[types.CodeType, types.CodeType]]
_lent = weakref.WeakKeyDictionary()
_is_listening = False


def computes(code: types.CodeType) -> bool:
    return not _COMPUTING.isdisjoint(code.co_code[::2])


def lend_code(function: types.FunctionType, twin: types.CodeType) -> None:
    global _is_listening
    if not _is_listening:
        _is_listening = True
        sys.addaudithook(_before_reading)
    if function.__code__ is not twin:
        _lent[function], function.__code__ = (function.__code__, twin), twin


def _is_blind(frame: types.FrameType) -> bool:
    is_listed = frame.f_globals.get("__name__") in _BLIND_READERS
    return is_listed and frame.f_code.co_name not in _INSPECTING_CODE


def _before_reading(event: str, args: tuple[Any, ...]) -> None:
    if event == "object.__getattr__" and args[1] == "__code__" and args[0] in _lent:
        function, frame = args[0], sys._getframe().f_back
        if frame is None or not _is_blind(frame):
            original, twin = _lent.pop(function, (None, None))
            if function.__code__ is twin:
                function.__code__ = original


def follow_into_workers(adopt: Callable[[Any], None]) -> None:
    """A pool forks before it is given a function, which then reaches its workers by name."""

    def before_unpickling(event: str, args: tuple[Any, ...]) -> None:
        if event == "pickle.find_class":
            adopt(getattr(sys.modules.get(args[0]), "__dict__", {}).get(args[1]))

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: sys.addaudithook(before_unpickling))
