"""The positions at which each row of a mask is true. Long gaps cost next to nothing."""

from collections.abc import Sequence

import numpy as np

from lazyarr.cpu import memory
from lazyarr.cpu.native.tile import Tile
from lazyarr.cpu.nest_loops import INT64
from lazyarr.ops.nonzero import TrueBits

_BYTE, _WORD = np.dtype(np.uint8), 64


def _places() -> Sequence[int]:
    """For each byte, the places of its set bits, as the bytes of a word."""
    bits = ([i for i in range(8) if byte >> i & 1] for byte in range(256))
    return [int.from_bytes(places, "little") for places in bits]


def emit(tile: Tile, code: TrueBits) -> None:
    function, (rows, length) = tile.function, tile.extents
    words = ", ".join(f"i64 {word}" for word in _places())
    function.declare(f"@bit_places = internal constant [256 x i64] [{words}]")
    found = function.alloca("i64")
    with function.repeat(rows.name) as row:
        mask, out = (array.at(tile.integer(row)) for array in tile.arrays)
        memory.store(tile.integer(0), found)
        whole = length & -_WORD if mask.strides[0].known == 1 else tile.integer(0)
        with function.when((whole > 0).name), function.repeat((whole // _WORD).name) as word:
            start = tile.integer(word) * _WORD
            flags = memory.load(function, mask.at(start).pointer, _BYTE, _WORD) != 0
            bits = tile.integer(function.emit(f"bitcast {flags} to i64"))
            with function.when((bits != 0).name):
                count = memory.load(function, found, INT64, 1)
                for shift in range(0, _WORD, 8):  # each store overwrites what the last had to spare
                    byte = (bits >> shift) & 255
                    entry = memory.advance(function, "@bit_places", INT64, byte.name)
                    places = memory.load(function, entry, _BYTE, 8).convert("zext", INT64)
                    memory.store(places + (start + shift).splat(8), out.at(count).pointer)
                    count += byte.intrinsic("ctpop")
                memory.store(count, found)
        with function.when((whole < length).name), function.repeat((length - whole).name) as rest:
            position, count = whole + tile.integer(rest), memory.load(function, found, INT64, 1)
            memory.store(position, out.at(count).pointer)
            flag = memory.load(function, mask.at(position).pointer, _BYTE, 1) != 0
            memory.store(count + flag.convert("zext", INT64), found)
