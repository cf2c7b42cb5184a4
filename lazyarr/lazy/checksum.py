"""Checksums of memory, of which a running statement takes at most one for each array."""

import opcode
import sys
import threading
from collections.abc import Hashable
from types import CodeType, FrameType
from typing import Any

import numpy as np
import xxhash

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.trace import _NOT_THE_USERS

_CHUNK = 1 << 14
_MIN_REMEMBERED_BYTES = 1 << 16
"""Less is summed sooner than the user's statement is found."""
_ENDS_STATEMENT = frozenset(
    code for name, code in opcode.opmap.items() if name.startswith(("STORE_", "POP_", "JUMP"))
)
_MARK = "<lazyarr statement>"


def distinct(memory: NDArray) -> NDArray:
    """Return `memory` without the repeats of its broadcast axes."""
    if all(memory.strides):
        return memory
    return memory[tuple([slice(None if stride else 1) for stride in memory.strides])]


def memory_order(memory: NDArray) -> list[int]:
    """Return the order of axes in which `memory` is quickest to read."""
    return sorted(range(memory.ndim), key=lambda axis: -abs(memory.strides[axis]))


def checksum(memory: NDArray) -> int:
    """Return a number that depends on every bit of `memory`, and on their places in C order."""
    chunks: Any = [memory]
    if not memory.flags.c_contiguous:
        access: Any = ["readonly", "contig"]
        chunks = np.nditer(
            memory, ["external_loop", "buffered"], access, order="C", buffersize=_CHUNK
        )
    total = 0
    for chunk in chunks:
        total = xxhash.xxh3_64_intdigest(chunk, total)
    return total


class _Statement(threading.local):
    """One run of one statement of the user's, and the checksums that it has taken."""

    def __init__(self) -> None:
        self.sums: dict[Hashable, int] = {}
        self._place: tuple[int, CodeType | None, int] = 0, None, 0

    def checksum(self, memory: NDArray, version: int) -> int:
        """Return `checksum(memory)`. One that was taken under another `version` is not reused."""
        if memory.nbytes < _MIN_REMEMBERED_BYTES:
            return checksum(memory)
        self.follow()
        layout = None if memory.flags.c_contiguous else (memory.shape, memory.strides)
        key = memory.__array_interface__["data"][0], memory.nbytes, layout, version
        if key not in self.sums:
            self.sums[key] = checksum(memory)
        return self.sums[key]

    def follow(self) -> None:
        """Forget the checksums, unless the user's code is still in the same run of a statement."""
        call: FrameType = sys._getframe()
        while (user := call.f_back) and user.f_code.co_filename.startswith(_NOT_THE_USERS):
            call = user
        # A loop may come back to one instruction. Only a mark in the frame of its call tells so.
        if call.f_locals.get(_MARK) is self.sums:
            return
        frame, code, before = self._place
        if user is None:
            self.end()
            return
        is_later = frame == id(user) and code is user.f_code and before < user.f_lasti
        passed = user.f_code.co_code[before : user.f_lasti : 2] if is_later else b""
        if not (is_later and _ENDS_STATEMENT.isdisjoint(passed)):
            self.end()
        self._place = id(user), user.f_code, user.f_lasti
        call.f_locals[_MARK] = self.sums

    def end(self) -> None:
        self.sums = {}


statement = _Statement()
