"""Generators while a run draws from them: locked, and put back to a commit if the run fails."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import pickle
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

_BINOMIAL_BYTES = 256
_SPARE = struct.Struct("Pid")
"""What a `RandomState` holds: its bit generator, whether it has a spare Gaussian, and that."""
TWISTER_WORDS = 624

_open: dict[int, tuple[Loans, Loan]] = {}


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
        self.handle, self.lock = id(self), self.bits.lock
        self.address: int = self.bits.ctypes.bit_generator.value
        self.spare = (
            id(generator) + _spare_offset() if type(generator) is np.random.RandomState else 0
        )

    @functools.cached_property
    def binomial(self) -> int:
        """The address of the memory in which NumPy's binomial keeps its last set-up."""
        self._scratch = ctypes.create_string_buffer(_BINOMIAL_BYTES)
        return ctypes.addressof(self._scratch)

    @property
    def state(self) -> int:
        return int(self.bits.ctypes.state_address)

    @property
    def position(self) -> int:
        """The address of a Mersenne twister's position among its words."""
        return self.state + 4 * TWISTER_WORDS

    @property
    def gaussian(self) -> int:
        return self.spare + 8

    @property
    def _state_bytes(self) -> int:
        return int(id(self.bits) + type(self.bits).__basicsize__ - self.state)

    @property
    def marked_words(self) -> dict[str, int] | None:
        """How many words a commit keeps from each address, if that says how far it has come.

        A twister is too large to keep, so its first word stands for the rest.
        """
        if type(self.bits) not in _plain_types():
            return None
        is_twister = type(self.bits) is np.random.MT19937
        words = {"state": 1, "position": 1} if is_twister else {"state": self._state_bytes // 8}
        return words | ({"gaussian": 2} if self.spare else {})

    def snapshot(self) -> Any:
        spare = ctypes.string_at(self.spare, _SPARE.size) if self.spare else b""
        is_plain = type(self.bits) in _plain_types()
        state = ctypes.string_at(self.state, self._state_bytes) if is_plain else self.bits.state
        return spare, state if is_plain else pickle.dumps(state)

    def restore(self, snapshot: Any) -> None:
        spare, state = snapshot
        ctypes.memmove(self.spare, spare, len(spare))
        if type(self.bits) in _plain_types():
            ctypes.memmove(self.state, state, len(state))
        else:
            self.bits.state = pickle.loads(state)

    def twist(self) -> None:
        self.bits.random_raw(TWISTER_WORDS, output=False)

    def rewind(self, marks: Sequence[bytes], starts: list[Any]) -> None:
        """Go back to `marks`, which lie somewhere after one of the snapshots in `starts`."""
        words = self.marked_words or {}
        while "position" in words:
            self.restore(starts.pop(0))
            if ctypes.string_at(self.state, 8) == marks[0]:
                break
            self.twist()
            starts.append(self.snapshot())
        for name, mark in zip(words, marks):
            ctypes.memmove(getattr(self, name), mark, len(mark))


class Loans:
    """All the generators of one call. Every call takes their locks in the same order."""

    def __init__(self, *loans: Loan) -> None:
        self._loans = loans
        self._locks = sorted({loan.lock for loan in loans}, key=id)

    def __enter__(self) -> None:
        self._lock()
        for loan in self._loans:
            _open[loan.handle] = self, loan

    def __exit__(self, *_: Any) -> None:
        with self._held:
            for loan in self._loans:
                del _open[loan.handle]

    def keep(self) -> list[Any]:
        """Note where the generators are, at the start or at a commit, and return that."""
        snapshots = [loan.snapshot() for loan in self._loans]
        self.starts = {loan: [snapshot] for loan, snapshot in zip(self._loans, snapshots)}
        return snapshots

    def restore(self, snapshots: Sequence[Any]) -> None:
        for loan, snapshot in zip(self._loans, snapshots):
            loan.restore(snapshot)

    def rewind(self, marks: Sequence[bytes]) -> None:
        """Go back to a commit. It has no marks for the generators that were not yet in use."""
        with self.unlocked():
            rest = list(marks)
            for loan in self._loans:
                if count := len(loan.marked_words or ()) if rest else 0:
                    loan.rewind(rest[:count], list(self.starts[loan]))
                    del rest[:count]
                else:
                    loan.restore(self.starts[loan][0])

    @contextlib.contextmanager
    def unlocked(self) -> Iterator[None]:
        """Let Python code use the generators, whose methods lock them."""
        self._held.close()
        try:
            yield
        finally:
            self._lock()

    def _lock(self) -> None:
        with contextlib.ExitStack() as stack:
            for lock in self._locks:
                stack.enter_context(lock)
            self._held = stack.pop_all()


@contextlib.contextmanager
def handed_back(handle: int, *, seeds: bool) -> Iterator[Any]:
    """Yield a borrowed generator, for a call of one of its methods."""
    loans, loan = _open[handle]
    with loans.unlocked():
        yield loan.generator
    if seeds:
        loans.starts[loan].append(loan.snapshot())
