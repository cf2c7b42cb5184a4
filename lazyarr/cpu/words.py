"""Tables of words for native code, some of which may follow from the lengths of each call."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.ir.dtypes import NDArray
from lazyarr.ir.length import Length, Symbols


class TableSymbols(Symbols):
    """The symbols of a plan. All its tables that hold a length lie in one block, which is filled
    anew for other lengths. The first symbol is the address of that block."""

    def __init__(self) -> None:
        super().__init__()
        self.words: list[int] = []
        self.address = self.new(0, "")

    def reader(self) -> Callable[[Sequence[NDArray]], tuple[int, ...]]:
        """Return what finds the other symbols, whose sources are expressions of arguments `x`."""
        items = "".join(f"{source}, " for source in self.sources[1:])
        return eval(f"lambda x: ({items})")  # type: ignore[no-any-return]

    def filler(self, others: Any) -> Callable[[Sequence[int]], tuple[NDArray, Any]]:
        """Return what gives the block, and some nested tuples of lengths, for a call's lengths."""
        compute, count = self.function((tuple(self.words), others)), len(self.words)

        def fill(lengths: Sequence[int]) -> tuple[NDArray, Any]:
            block = np.empty(count, np.int64)
            block[:], found = compute(block.ctypes.data, *lengths)
            return block, found

        return fill


def table(words: Sequence[int]) -> tuple[Any, int]:
    """Return an array of `words` and its address, or else a slice of the block and its address."""
    if Length in map(type, words):
        symbols = next(x.symbols for x in words if type(x) is Length)
        if isinstance(symbols, TableSymbols):
            start = len(symbols.words)
            symbols.words += words
            return slice(start, len(symbols.words)), symbols.address + 8 * start
    array = np.array(words, np.int64)
    return array, array.ctypes.data
