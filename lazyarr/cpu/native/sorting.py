"""Sorts, partitions and selections of each row, around NumPy's vectorised functions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from lazyarr.cpu import memory
from lazyarr.cpu.flags import masks
from lazyarr.cpu.llvm.builder import Value
from lazyarr.cpu.native.tile import Tile, TileArray
from lazyarr.cpu.nest_loops import INT64, loop
from lazyarr.ops.sorting import Ordering

_LANES = 16
_RUN = 32
"""Where ascending or descending runs are this long on average, merging them is quicker."""


def emit(tile: Tile, code: Ordering) -> None:
    function = tile.function
    # NumPy's functions raise flags when they compare NaNs, and NumPy reports none.
    before = function.call("i32", "fetestexcept", ("i32", str(sum(masks()))))
    with function.repeat(tile.extents[0].name) as row:
        getattr(_SortedRow(tile, tile.integer(row)), code.method)()
    after = function.call("i32", "fetestexcept", ("i32", str(sum(masks()))))
    with function.when(function.emit(f"icmp ne i32 {before}, {after}"), rarely=True):
        function.call("i32", "feclearexcept", ("i32", function.emit(f"xor i32 {before}, {after}")))


class _SortedRow:
    """Its public methods are those that an `Ordering` can name."""

    def __init__(self, tile: Tile, row: Value) -> None:
        self.tile, self.function, self.length = tile, tile.function, tile.extents[1]
        self.x, *self.others, self.out = (array.at(row) for array in tile.arrays)
        self.scratch = self._dense(tile.scratch)
        self.zero = tile.integer(0)

    def _dense(self, pointer: str) -> TileArray:
        return TileArray(pointer, self.x.dtype, [self.tile.integer(1)])

    def _get(self, array: TileArray, position: Value, lanes: int = 1) -> Value:
        pointer = array.at(position).pointer
        return memory.load(self.function, pointer, memory.stored_dtype(array.dtype), lanes)

    def _put(self, array: TileArray, position: Value, value: Value) -> None:
        memory.store(value, array.at(position).pointer)

    @contextmanager
    def _each(self, count: Value) -> Iterator[Value]:
        with self.function.repeat(count.name) as position:
            yield self.tile.integer(position)

    def _fold(
        self,
        count: Value,
        start: Sequence[Value],
        step: Callable[..., Sequence[Value]],
        stride: int = 1,
    ) -> Sequence[Value]:
        bounds = "0", count.name, stride
        return loop(self.function, bounds, start, lambda i, x: step(self.tile.integer(i), *x))

    def _call(self, number: int, *arguments: TileArray | Value, result: str = "void") -> Value:
        typed = (str(x) if isinstance(x, Value) else f"ptr {x.pointer}" for x in arguments)
        text = f"call {result} {self.tile.number(number, 'ptr')}({', '.join(typed)})"
        if result == "void":
            self.function.do(text)
            return self.zero
        return self.tile.integer(self.function.emit(f"sext i32 {self.function.emit(text)} to i64"))

    def _copied(self, target: TileArray) -> TileArray:
        if self.x.strides[0].known == 1:
            nbytes = self.length * self.x.dtype.itemsize
            pointers = ("ptr", target.pointer), ("ptr", self.x.pointer)
            arguments = *pointers, ("i64", nbytes.name), ("i1", "false")
            self.function.call("void", "llvm.memcpy.p0.p0.i64", *arguments)
        else:
            with self._each(self.length) as i:
                self._put(target, i, self._get(self.x, i))
        return target

    def _keys(self) -> TileArray:
        return self.x if self.x.strides[0].known == 1 else self._copied(self.scratch)

    def _counted(self) -> TileArray:
        with self._each(self.length) as i:
            self._put(self.out, i, i)
        return self.out

    def sort(self) -> None:
        self._call(0, self._copied(self.out), self.length, self.zero)

    def argsort(self) -> None:
        self._call(0, self._keys(), self._counted(), self.length, self.zero)

    def partition(self) -> None:
        self._call(0, self._copied(self.out), self.length, self.tile.integer(self.tile.number(1)))

    def argpartition(self) -> None:
        rank = self.tile.integer(self.tile.number(1))
        self._call(0, self._keys(), self._counted(), self.length, rank)

    def stable_sort(self) -> None:
        """Only the signs of zeros tell equal floats apart, so put those back in their order."""
        self.sort()

        def halve(_: Value, start: Value, left: Value) -> Sequence[Value]:
            half = left >> 1
            return (self._get(self.out, start + half) < 0).select(start + half, start), left - half

        steps = 64 - self.length.derive(f"call i64 @llvm.ctlz.i64({self.length}, i1 false)")
        self.function.declare("declare i64 @llvm.ctlz.i64(i64, i1)")
        start, _ = self._fold(steps, [self.zero, self.length], halve)
        start += ((self._get(self.out, start) < 0) & (start + 1 < self.length)).select(
            self.zero.like(1), 0
        )

        def restore(i: Value, place: Value) -> Sequence[Value]:
            value = self._get(self.x, i)
            with self.function.when((is_zero := value == 0).name):
                self._put(self.out, place, value)
            return [is_zero.select(place + 1, place)]

        with self.function.when((self._get(self.out, start) == 0).name):
            self._fold(self.length, [start], restore)

    def stable_argsort(self) -> None:
        """The quick sort, with each run of ties then put in order, is mostly many times faster.

        It also needs no memory, for want of which NumPy's stable sort can fail.
        """
        function, keys, n = self.function, self._keys(), self.length

        def count(i: Value, last: Value, rises: Value, falls: Value) -> Sequence[Value]:
            key = self._get(keys, i)
            more = ((x < y).convert("zext", INT64) for x, y in ((last, key), (key, last)))
            return key, rises + next(more), falls + next(more)

        def order_ties(i: Value, start: Value, last: Value) -> Sequence[Value]:
            key = self._get(keys, self._get(self.out, (i < n).select(i, 0)))
            ends = (i == n) | ((key != last) & ((key == key) | (last == last)))
            with function.when((ends & (i - start > 1)).name):
                self._call(2, self.out.at(start), i - start, self.zero)
            return ends.select(i, start), key

        if keys.dtype.itemsize <= 2:  # a radix sort
            merges = self.zero == 0
        else:
            _, rises, falls = self._fold(n, [self._get(keys, self.zero), *[self.zero] * 2], count)
            merges = (rises * _RUN < n) | (falls * _RUN < n)
        status = function.alloca("i64")
        memory.store(self.zero.like(-1), status)
        with function.when(merges.name):
            memory.store(self._call(1, keys, self._counted(), n, self.zero, result="i32"), status)
        with function.when((memory.load(function, status, INT64, 1) < 0).name):
            self._call(0, keys, self._counted(), n, self.zero)
            self._fold(n + 1, [self.zero, self._get(keys, self.zero)], order_ties)

    def _ranks(self) -> tuple[TileArray, TileArray]:
        ranks, out = (x._replace(strides=x.strides[1:]) for x in (*self.others, self.out))
        return ranks, out

    def select_by_sorting(self) -> None:
        ranks, out = self._ranks()
        self._call(0, self._copied(self.scratch), self.length, self.zero)
        with self._each(self.tile.extents[2]) as i:
            self._put(out, i, self._get(self.scratch, self._rank(ranks, i)))

    def _rank(self, ranks: TileArray, position: Value) -> Value:
        """The arm of a branch that is not taken may ask for any rank."""
        return self._get(ranks, position).intrinsic("umin", self.length - 1)

    def select(self) -> None:
        """Partition only the part, between the pivots so far, in which each rank lies."""
        function, values, (ranks, out) = self.function, self._copied(self.scratch), self._ranks()
        pivots = TileArray(function.alloca("[32 x i64]"), INT64, values.strides)
        self._put(pivots, self.zero, self.zero - 1)
        with self._each(self.tile.extents[2]) as i:
            rank = self._rank(ranks, i)

            def narrow(j: Value, low: Value, high: Value) -> Sequence[Value]:
                pivot = self._get(pivots, j)
                start = (pivot == rank).select(pivot, pivot + 1)
                end = (pivot == rank).select(pivot + 1, pivot)
                return (
                    ((pivot <= rank) & (start > low)).select(start, low),
                    ((pivot >= rank) & (end < high)).select(end, high),
                )

            low, high = self._fold(i + 1, [self.zero, self.length], narrow)
            part, count = self._dense(values.at(low).pointer), high - low
            scans = (count >= _LANES) & ((rank == low) | (rank == high - 1))
            self._put(pivots, i + 1, scans.select(self.zero - 1, rank))
            with function.when((~scans).name):
                self._call(0, part, count, rank - low)
                self._put(out, i, self._get(values, rank))
            for is_least in (True, False):
                with function.when((scans & (rank == (low if is_least else high - 1))).name):
                    self._put(out, i, self._extreme(part, count, is_least))

    def _extreme(self, values: TileArray, count: Value, is_least: bool) -> Value:
        def better(x: Value, y: Value) -> Value:
            return ((x < y) | (y != y)).select(*((x, y) if is_least else (y, x)))

        def step(i: Value, best: Value) -> Sequence[Value]:
            start = (i + _LANES > count).select(count - _LANES, i)
            return [better(best, self._get(values, start, _LANES))]

        (best,) = self._fold(count, [self._get(values, self.zero, _LANES)], step, _LANES)
        while half := best.lanes // 2:
            best = better(best.shuffle(range(half)), best.shuffle(range(half, 2 * half)))
        return best
