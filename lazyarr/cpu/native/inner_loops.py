"""A call of the inner loop of one of NumPy's generalised ufuncs."""

from collections.abc import Sequence

from lazyarr.cpu import memory
from lazyarr.cpu.native.tile import Tile
from lazyarr.cpu.nest_loops import INT64
from lazyarr.ops.numpy_functions import InnerLoop


def emit(tile: Tile, code: InnerLoop) -> None:
    function, zero = tile.function, tile.integer(0)

    def table(words: Sequence[object]) -> str:
        start = function.alloca(f"[{len(words)} x i64], align 8")
        for position, word in enumerate(words):
            function.do(f"store {word}, ptr {memory.advance(function, start, INT64, position)}")
        return f"ptr {start}"

    arrays, pointers, outer, inner = iter(tile.arrays), [], [], []
    for core in code.cores:
        if core is None:
            pointers.append(table([f"i64 {tile.number(2)}"]))
            outer.append(zero)
            continue
        x = next(arrays)
        pointers.append(f"ptr {x.pointer}")
        outer.append(x.strides[0] * x.dtype.itemsize)
        inner += [x.strides[loop] * x.dtype.itemsize for loop in core]
    count = zero.like(1) if 0 in code.dimensions else tile.extents[0]
    dimensions = [count, *(tile.extents[loop] for loop in code.dimensions)]
    arguments = [
        table(pointers),
        table(dimensions),
        table(outer + inner),
        f"ptr {tile.number(1, 'ptr')}",
    ]
    function.do(f"call void {tile.number(0, 'ptr')}({', '.join(arguments)})")
