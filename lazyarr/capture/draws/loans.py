"""Generators while a run draws from them: locked, and put back as they were if the run fails."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

_BINOMIAL_BYTES = 256
_SPARE = struct.Struct("Pid")
"""What a `RandomState` holds: its bit generator, whether it has a spare Gaussian, and that."""
_open: dict[int, tuple[Loans, Any]] = {}


@functools.cache
def _spare_offset() -> int:
    """Return where a `RandomState` keeps its `_SPARE`, since `get_state` is slow."""
    probe = np.random.RandomState(0)
    probe.standard_normal()
    memory = ctypes.string_at(id(probe), np.random.RandomState.__basicsize__)
    state: Any = probe.get_state(legacy=False)
    offset = memory.index(struct.pack("d", state["gauss"])) + 8 - _SPARE.size
    address, has_spare, _ = _SPARE.unpack_from(memory, offset)
    if not has_spare or not 0 < address - id(probe) < len(memory):
        raise ValueError("this NumPy lays out RandomState in an unknown way")
    return offset


@functools.cache
def _plain_types() -> frozenset[type]:
    """Return the bit generators whose whole state is plain data at the end of the object."""
    random = np.random
    return frozenset({random.MT19937, random.PCG64, random.PCG64DXSM, random.Philox, random.SFC64})


class Loan:
    """One generator, for one call. Its integers are inputs of the graph."""

    def __init__(self, generator: Any) -> None:
        self.generator, self.bits = generator, generator._bit_generator
        self.handle = id(self)
        self.address: int = self.bits.ctypes.bit_generator.value
        self.spare = (
            id(generator) + _spare_offset() if type(generator) is np.random.RandomState else 0
        )

    @functools.cached_property
    def binomial(self) -> int:
        """The address of the memory in which NumPy's binomial keeps its last set-up."""
        self._scratch = ctypes.create_string_buffer(_BINOMIAL_BYTES)
        return ctypes.addressof(self._scratch)

    def save(self) -> None:
        regions = [(self.spare, _SPARE.size)] if self.spare else []
        if type(self.bits) in _plain_types():
            start = self.bits.ctypes.state_address
            regions.append((start, id(self.bits) + type(self.bits).__basicsize__ - start))
            self._state = None
        else:
            self._state = self.bits.state
        self._memory = [(start, ctypes.string_at(start, size)) for start, size in regions]

    def restore(self) -> None:
        for start, contents in self._memory:
            ctypes.memmove(start, contents, len(contents))
        if self._state is not None:
            self.bits.state = self._state


class Loans:
    """All the generators of one call. Every call takes their locks in the same order."""

    def __init__(self, *loans: Loan) -> None:
        self._loans = loans
        self._locks = sorted({loan.bits.lock for loan in loans}, key=id)

    def __enter__(self) -> None:
        self._lock()
        for loan in self._loans:
            loan.save()
            _open[loan.handle] = self, loan.generator

    def __exit__(self, error: type[BaseException] | None, *_: Any) -> None:
        with self._held:
            for loan in self._loans:
                del _open[loan.handle]
                if error is not None:
                    loan.restore()

    def _lock(self) -> None:
        with contextlib.ExitStack() as stack:
            for lock in self._locks:
                stack.enter_context(lock)
            self._held = stack.pop_all()


@contextlib.contextmanager
def handed_back(handle: int) -> Iterator[Any]:
    """Yield a borrowed generator unlocked, for a call of one of its methods, which lock it."""
    loans, generator = _open[handle]
    loans._held.close()
    try:
        yield generator
    finally:
        loans._lock()
