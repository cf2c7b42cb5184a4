"""A job whose shapes hold symbols: it is planned once, and its tables are filled at each call."""

import functools
from collections.abc import Sequence

from lazyarr.cpu.words import TableSymbols
from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.interpret import Runner
from lazyarr.runtime.executable import Executable
from lazyarr.runtime.stops import Observer

_REMEMBERED = 64


class AnyLength:
    """It has the interface of an `Executable`, for the arguments that it `fits`."""

    is_tiny = False

    def __init__(self, executable: Executable, symbols: TableSymbols) -> None:
        """Nothing may examine the lengths of the job after this."""
        self.is_long, self.is_atomic = executable.is_long, executable.is_atomic
        resized = executable.resizer(symbols)
        symbols.close()
        holds, self._lengths = symbols.test(), symbols.reader()

        @functools.lru_cache(_REMEMBERED)
        def at(lengths: tuple[int, ...]) -> tuple[Executable, Runner] | None:
            return ((copy := resized(lengths)), copy.runner()) if holds(0, *lengths) else None

        self._at = at

    def fits(self, arrays: Sequence[NDArray]) -> bool:
        return self._at(self._lengths(arrays)) is not None

    def _sized(self, arrays: Sequence[NDArray]) -> tuple[Executable, Runner]:
        found = self._at(self._lengths(arrays))
        assert found is not None, "a plan was run on lengths that it does not serve"
        return found

    def runner(self, *, has_stores: bool = False) -> Runner:
        return lambda *arrays: self._sized(arrays)[1](*arrays)

    def observed(self, observer: Observer | None, arrays: Sequence[NDArray]) -> Sequence[NDArray]:
        return self._sized(arrays)[0].observed(observer, arrays)
