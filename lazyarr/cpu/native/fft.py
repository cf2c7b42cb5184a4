"""Fourier transforms with a row in each lane, so that no butterfly shuffles a vector.

A few rows at a time are brought into scratch, as a vector of real parts and one of imaginary parts
for each point. Stockham's passes then go back and forth between two such buffers.
"""

import cmath
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from lazyarr.cpu import memory
from lazyarr.cpu.host import host
from lazyarr.cpu.llvm.builder import Complex, Function, Value, constant
from lazyarr.cpu.native.tile import Tile, TileArray
from lazyarr.cpu.nest_loops import INT64, counting
from lazyarr.ir.dtypes import DType, real_dtype
from lazyarr.ir.equality import exact_equality
from lazyarr.ops.fft import MOST_LANES, RADICES, Butterflies


def _plus(x: Complex, y: Complex) -> Complex:
    return Complex(x.real + y.real, x.imag + y.imag)


def _minus(x: Complex, y: Complex) -> Complex:
    return Complex(x.real - y.real, x.imag - y.imag)


def _times(x: Complex, y: Complex) -> Complex:
    return Complex(x.real.fma(y.real, -(x.imag * y.imag)), x.real.fma(y.imag, x.imag * y.real))


def _turned(x: Complex, steps: int, n: int) -> Complex:
    """Return `x * exp(-2 pi i steps / n)`, for up to three eighths of a turn."""
    eighths = 8 * steps // n
    if eighths % 2:
        x = Complex((x.real + x.imag) * math.sqrt(0.5), (x.imag - x.real) * math.sqrt(0.5))
    return Complex(x.imag, -x.real) if eighths >= 2 else x


def _butterfly(x: Sequence[Complex]) -> list[Complex]:
    """Return the transform of an odd number of points, or of 2, 4 or 8."""
    n, half = len(x), len(x) // 2
    if n % 2 == 0:
        odds = [_turned(y, k, n) for k, y in enumerate(_butterfly(x[1::2]))]
        evens = _butterfly(x[::2])
        return [*map(_plus, evens, odds), *map(_minus, evens, odds)]
    pairs = [(_plus(x[j], x[-j]), _minus(x[j], x[-j])) for j in range(1, half + 1)]
    out = [x[0]] * n
    for k in range(1, half + 1):
        out[0] = _plus(out[0], pairs[k - 1][0])
        even, odd = x[0], Complex(*[x[0].real.like(0)] * 2)
        for j, (total, gap) in enumerate(pairs, 1):
            root = cmath.rect(1, 2 * math.pi * (j * k % n) / n)
            even = Complex(*(a.fma(root.real, b) for a, b in zip(_parts(total), _parts(even))))
            odd = Complex(gap.imag.fma(root.imag, odd.real), gap.real.fma(-root.imag, odd.imag))
        out[k], out[-k] = _plus(even, odd), _minus(even, odd)
    return out


def _parts(x: Complex) -> tuple[Value, Value]:
    return x.real, x.imag


def _transposed(vectors: Sequence[Value]) -> list[Value]:
    rows, n, size = list(vectors), len(vectors), 1
    while size < n:
        low = [n + j - size if j & size else j for j in range(n)]
        for i in (i for i in range(n) if not i & size):
            first, second = rows[i], rows[i + size]
            rows[i] = first.shuffle(low, second)
            rows[i + size] = first.shuffle([j + size for j in low], second)
        size *= 2
    return rows


def _radices(n: int) -> list[int]:
    found = []
    for radix in RADICES:
        while not n % radix:
            found.append(radix)
            n //= radix
    if 8 in found and 2 in found:
        return [4, 4, *(radix for radix in found[1:] if radix != 2)]
    return found


class _VectorCode:
    """Vectors of one dtype in one function. Positions count real numbers."""

    def __init__(self, function: Function, dtype: DType) -> None:
        self.function, self.dtype = function, dtype
        self.lanes = min(host().vector_bytes // dtype.itemsize, MOST_LANES)

    def integer(self, number: int | Value) -> Value:
        return constant(self.function, INT64, 1, 0).like(number)

    def at(self, pointer: str, position: int | Value) -> str:
        return memory.advance(self.function, pointer, self.dtype, self.integer(position).name)

    def load(self, pointer: str, position: int | Value = 0, lanes: int = 0) -> Value:
        pointer = self.at(pointer, position)
        return memory.load(self.function, pointer, self.dtype, lanes or self.lanes)

    def store(self, value: Value, pointer: str, position: int | Value = 0) -> None:
        memory.store(value, self.at(pointer, position))

    def point(self, buffer: str, k: int | Value, imag: int | Value | None = None) -> Complex:
        start = self.at(buffer, k * (2 * self.lanes))
        return Complex(self.load(start), self.load(start, self.lanes if imag is None else imag))

    def put(self, x: Complex, buffer: str, k: int | Value, imag: int | Value | None = None) -> None:
        start = self.at(buffer, k * (2 * self.lanes))
        self.store(x.real, start)
        self.store(x.imag, start, self.lanes if imag is None else imag)

    def twiddle(self, table: str, k: Value) -> Complex:
        start = self.at(table, k * 2)
        return Complex(*(self.load(start, part, 1).splat(self.lanes) for part in range(2)))

    @contextmanager
    def each(self, count: int | Value) -> Iterator[Value]:
        with self.function.repeat(self.integer(count).name) as counter:
            yield Value(self.function, INT64, 1, counter)

    @contextmanager
    def blocks(self, count: int | Value) -> Iterator[Value]:
        """Yield the start of each vector of `count` things. The last moves back, if it can."""
        count = self.integer(count)
        with self.each((count + (self.lanes - 1)) // self.lanes) as block:
            start = (block * self.lanes).intrinsic("smin", count - self.lanes)
            yield start.intrinsic("smax", 0)


def _pass(radix: int, has_twiddles: bool, dtype: DType, is_inverse: bool) -> Function:
    """The inverse transform is the same with real and imaginary parts exchanged."""
    name = f"fft_{dtype}_{radix}_{has_twiddles}_{is_inverse}"
    function = Function(name, "void", [*["ptr noalias"] * 3, "i64", "i64"])
    code, (source, target, table) = _VectorCode(function, dtype), function.arguments[:3]
    groups, stride = (Value(function, INT64, 1, x) for x in function.arguments[3:])
    imag = -code.lanes if is_inverse else code.lanes
    source, target = (code.at(x, code.lanes * is_inverse) for x in (source, target))
    apart = groups * stride
    with code.each(groups) as p:
        first = p * stride
        roots = [code.twiddle(table, first * k) for k in range(1, radix) if has_twiddles]
        with code.each(stride) as q:
            inputs = code.at(source, (first + q) * (2 * code.lanes))
            outputs = code.at(target, (first * radix + q) * (2 * code.lanes))
            points = _butterfly([code.point(inputs, apart * j, imag) for j in range(radix)])
            for k, y in enumerate(points):
                code.put(_times(y, roots[k - 1]) if k and roots else y, outputs, stride * k, imag)
    function.do("ret void")
    return function


@exact_equality
class _Rows(NamedTuple):
    """Rows of points in memory, each of two real numbers. All distances count real numbers."""

    pointer: str
    rows: Value
    row: Value
    step: Value
    imag: Value


def _scaled(x: Value, factor: int) -> Value:
    return x * factor if x.known is None else x.like(x.known * factor)


class _Transform(_VectorCode):
    def __init__(self, tile: Tile, code: Butterflies) -> None:
        super().__init__(tile.function, real_dtype(tile.arrays[0].dtype))
        self.kind, self.lengths, self.fills_lanes = code
        self.points, self.table = math.prod(code.lengths), tile.number(0, "ptr")
        scalar = constant(self.function, self.dtype, 1, 0)
        self.scale = Value(self.function, self.dtype, 1, tile.number(1, scalar.type))
        self.scale = (self.scale * 0.5 if self.kind == "rfft" else self.scale).splat(self.lanes)
        size = 2 * self.lanes * (max(code.lengths) + 1)
        self.first, self.second, self.rest = (self.at(tile.scratch, size * i) for i in range(3))
        self.x, self.out = (
            self._rows(array, tile.extents[0], loop) for loop, array in enumerate(tile.arrays, 1)
        )

    def _rows(self, array: TileArray, rows: Value, loop: int) -> _Rows:
        row, step = array.strides[0], array.strides[loop]
        if array.dtype.kind == "c":
            return _Rows(array.pointer, rows, _scaled(row, 2), _scaled(step, 2), self.integer(1))
        return _Rows(array.pointer, rows, row, _scaled(step, 2), step)

    def _lane_pointers(self, x: _Rows, first: Value) -> list[str]:
        """Lanes past the last row repeat it."""
        rows = ((first + lane).intrinsic("smin", x.rows - 1) for lane in range(self.lanes))
        return [self.at(x.pointer, row * x.row) for row in rows]

    def _read(self, x: _Rows, first: Value, k: Value, pointers: Sequence[str] = ()) -> Complex:
        """Return point `k` of the rows from `first`, which are at `pointers` if those are given."""
        if pointers := [self.at(pointer, k * x.step) for pointer in pointers]:
            both = pointers, [self.at(pointer, x.imag) for pointer in pointers]
            return Complex(*(memory.load_lanes(self.function, p, self.dtype, 0) for p in both))
        start = self.at(x.pointer, first * x.row + k * x.step)
        if x.row.known == 1:
            return Complex(self.load(start), self.load(start, x.imag))
        pairs = self.load(start, lanes=2 * self.lanes)
        return Complex(*(pairs.shuffle(range(i, 2 * self.lanes, 2)) for i in range(2)))

    def _write(
        self, y: Complex, x: _Rows, first: Value, k: Value, pointers: Sequence[str] = ()
    ) -> None:
        if pointers := [self.at(pointer, k * x.step) for pointer in pointers]:
            memory.store_lanes(y.real, pointers, 0)
            memory.store_lanes(y.imag, [self.at(pointer, x.imag) for pointer in pointers], 0)
            return
        start = self.at(x.pointer, first * x.row + k * x.step)
        if x.row.known == 1:
            self.store(y.real, start)
            self.store(y.imag, start, x.imag)
        else:
            self.store(memory.interleave(_parts(y)), start)

    def _pointers_if_apart(self, x: _Rows, first: Value) -> Sequence[str]:
        """Return no pointers where the lanes' rows lie side by side."""
        is_dense = x.row.known == 1 or (x.row.known, x.imag.known) == (2, 1)
        return () if is_dense and self.fills_lanes else self._lane_pointers(x, first)

    def _bring(self, x: _Rows, first: Value, count: int, buffer: str) -> None:
        if (x.step.known, x.imag.known) != (2, 1):
            pointers = self._pointers_if_apart(x, first)
            with self.each(count) as k:
                self.put(self._read(x, first, k, pointers), buffer, k)
            return
        pointers = self._lane_pointers(x, first)
        with self.blocks(2 * count) as start:
            target = self.at(buffer, start * self.lanes)
            for j, vector in enumerate(_transposed([self.load(p, start) for p in pointers])):
                self.store(vector, target, j * self.lanes)

    def _deliver(self, buffer: str, x: _Rows, first: Value, count: int, scale: Value) -> None:
        if (x.step.known, x.imag.known) != (2, 1):
            pointers = self._pointers_if_apart(x, first)
            with self.each(count) as k:
                y = Complex(*(part * scale for part in _parts(self.point(buffer, k))))
                self._write(y, x, first, k, pointers)
            return
        pointers = self._lane_pointers(x, first)
        with self.blocks(2 * count) as start:
            source = self.at(buffer, start * self.lanes)
            vectors = [self.load(source, j * self.lanes) * scale for j in range(self.lanes)]
            for pointer, vector in zip(pointers, _transposed(vectors)):
                self.store(vector, pointer, start)

    def _passes(self, n: int, table: str, source: str, target: str) -> tuple[str, str]:
        """Return the buffer that holds the transform of `source`, and the other."""
        stride = 1
        for radix in _radices(n):
            n //= radix
            self.function.include(helper := _pass(radix, n > 1, self.dtype, self.kind[0] == "i"))
            pointers = (("ptr", x) for x in (source, target, table))
            self.function.call(
                "void", helper.name, *pointers, ("i64", str(n)), ("i64", str(stride))
            )
            source, target, stride = target, source, stride * radix
        return source, target

    @staticmethod
    def _untangled(x: Complex, mirrored: Complex, turn: Complex) -> tuple[Complex, Complex]:
        """Pass between the spectra of a real signal and of its pairs, at a point and its mirror."""
        mirrored = Complex(mirrored.real, -mirrored.imag)
        total, gap = _plus(x, mirrored), _times(_minus(x, mirrored), turn)
        return _plus(total, gap), Complex(total.real - gap.real, gap.imag - total.imag)

    def _untangle(self, buffer: str) -> None:
        n, turns = self.points, self.at(self.table, 2 * self.points)
        with self.each(n // 2 + 1) as k:
            pair = self.point(buffer, k), self.point(buffer, n - k)
            for y, place in zip(self._untangled(*pair, self.twiddle(turns, k)), (k, n - k)):
                self.put(y, buffer, place)

    def in_lanes(self) -> None:
        n = self.points
        with self.blocks(self.x.rows) as first:
            self._bring(self.x, first, n + (self.kind == "irfft"), self.first)
            if self.kind == "irfft":
                for k in (0, n):
                    self.store(self.scale.like(0), self.first, (2 * k + 1) * self.lanes)
                self._untangle(self.first)
            result, _ = self._passes(n, self.table, self.first, self.second)
            if self.kind == "rfft":
                self.put(self.point(result, 0), result, n)
                self._untangle(result)
            self._deliver(result, self.out, first, n + (self.kind == "rfft"), self.scale)

    def _matrix(self, x: _Rows, columns: int) -> _Rows:
        """Return the first row of `x` as the columns of a matrix."""
        return _Rows(x.pointer, self.integer(columns), x.step, _scaled(x.step, columns), x.imag)

    def _dense(self, pointer: str) -> _Rows:
        return _Rows(pointer, *map(self.integer, (1, 0, 2, 1)))

    def _untangle_row(self, x: _Rows, out: _Rows, turns: str) -> None:
        n, zero, back = self.points, self.integer(0), range(self.lanes - 1, -1, -1)
        count, is_forward = n + (self.kind == "rfft"), self.kind == "rfft"
        source, target = self._matrix(x, n + 1), self._matrix(out, count)
        pointers = self._pointers_if_apart
        with self.blocks(count) as k:
            opposite = n + 1 - self.lanes - k
            here, there = (self._read(source, i, zero, pointers(source, i)) for i in (k, opposite))
            there = Complex(*(part.shuffle(back) for part in _parts(there)))
            if not is_forward:  # the first and last points count as real
                is_end = counting(self.function, INT64, self.lanes) + k.splat(self.lanes) == 0
                here, there = (Complex(y.real, is_end.select(0.0, y.imag)) for y in (here, there))
            turn = self._read(self._matrix(self._dense(turns), n + 1), k, zero)
            y, _ = self._untangled(here, there, turn)
            if is_forward:
                y = Complex(y.real * self.scale, y.imag * self.scale)
            self._write(y, target, k, zero, pointers(target, k))

    def as_matrices(self) -> None:
        (height, width), n = self.lengths, self.points
        between, turns = (self.at(self.table, 2 * (height + width + i)) for i in (0, n))
        twiddles = self._matrix(self._dense(between), width)
        middle, pairs = self._dense(self.rest), self._dense(self.at(self.rest, 2 * n + 2))
        with self.each(self.x.rows) as row:
            x, out = (
                y._replace(pointer=self.at(y.pointer, row * y.row)) for y in (self.x, self.out)
            )
            if self.kind == "irfft":
                self._untangle_row(x, pairs, turns)
            columns = self._matrix(pairs if self.kind == "irfft" else x, width)
            with self.blocks(width) as first:
                self._bring(columns, first, height, self.first)
                result, _ = self._passes(height, self.table, self.first, self.second)
                with self.each(height) as k:
                    y = _times(self.point(result, k), self._read(twiddles, first, k))
                    self._write(y, self._matrix(middle, width), first, k)
            rows = middle._replace(rows=self.integer(height), row=self.integer(2 * width))
            is_forward = self.kind == "rfft"
            with self.blocks(height) as first:
                self._bring(rows, first, width, self.first)
                table = self.at(self.table, 2 * height)
                result, _ = self._passes(width, table, self.first, self.second)
                target = self._matrix(pairs if is_forward else out, height)
                scale = self.scale.like(1) if is_forward else self.scale
                self._deliver(result, target, first, width, scale)
            if is_forward:
                self.store(self.load(pairs.pointer, 0, 2), pairs.pointer, 2 * n)
                self._untangle_row(pairs, out, turns)


def emit(tile: Tile, code: Butterflies) -> None:
    transform = _Transform(tile, code)
    (transform.in_lanes if len(code.lengths) == 1 else transform.as_matrices)()
