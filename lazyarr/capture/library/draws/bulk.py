"""Functions that fill an array with NumPy's own numbers, from words that are made in vectors.

Each takes the address of a bit generator, its parameters, a count and an array. It makes only as
many words ahead as it is sure to use, so the generator ends just where NumPy would leave it.
"""

import ctypes
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from lazyarr.capture.library.draws import c_functions, legacy
from lazyarr.capture.library.draws.loans import TWISTER_WORDS, Loan
from lazyarr.cpu import memory
from lazyarr.cpu.llvm import toolchain
from lazyarr.cpu.llvm.builder import Function, Value, constant
from lazyarr.cpu.llvm.codegen import Effort
from lazyarr.ir.dtypes import FLOAT64, INT64, UINT64, DType, NDArray
from lazyarr.ops.effects import FOREIGN, CFunction

_LANES, _BLOCK = 16, 512
_UINT32 = np.dtype(np.uint32)
_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_ZIGGURATS = {"standard_normal": (0, 9, 52), "standard_exponential": (3, 11, 53)}
"""Where a word has its layer and its magnitude, and how many bits that has."""


class _Cells:
    """Numbers in memory."""

    def __init__(self, function: Function, pointer: str, dtype: DType) -> None:
        self.function, self.pointer, self.dtype = function, pointer, dtype

    def __add__(self, position: Value | int) -> "_Cells":
        steps = position if isinstance(position, int) else position.name
        pointer = memory.advance(self.function, self.pointer, self.dtype, steps)
        return _Cells(self.function, pointer, self.dtype)

    def get(self, lanes: int = 1) -> Value:
        return memory.load(self.function, self.pointer, self.dtype, lanes)

    def set(self, value: Value) -> None:
        memory.store(value, self.pointer)

    def target(self, dtype: DType) -> "_Cells":
        """Return what the pointer here points to."""
        return _Cells(self.function, self.function.emit(f"load ptr, ptr {self.pointer}"), dtype)


class _Filler:
    """Its public methods emit the functions of their names."""

    def __init__(self, symbol: str, parameters: int) -> None:
        self.function = f = Function(symbol, "void", ["ptr", *["i64"] * (parameters + 1), "ptr"])
        self.generator = _Cells(f, f.arguments[0], INT64)
        *self.parameters, self.count = (Value(f, INT64, 1, x) for x in f.arguments[1:-1])
        self.out, self.zero = _Cells(f, f.arguments[-1], FLOAT64), constant(f, INT64, 1, 0)

    def _room(self, dtype: DType, count: int) -> _Cells:
        space = self.function.alloca(f"[{count * dtype.itemsize // 4} x i32], align 64")
        return _Cells(self.function, space, dtype)

    def _variable(self, value: Value) -> _Cells:
        (cell := self._room(value.dtype, value.lanes)).set(value)
        return cell

    def _each(self, count: Value, body: Callable[[Value, int], None], widest: int = _LANES) -> None:
        """Call `body` with positions and a number of lanes: in vectors, and then one by one."""
        done = self._variable(self.zero)
        for lanes in dict.fromkeys((widest, 1)):
            with self.function.repeat_while(lambda: done.get() + lanes <= count):  # noqa: B023
                body(position := done.get(), lanes)
                done.set(position + lanes)

    @contextmanager
    def _blocks(self, least: int = 1) -> Iterator[tuple[_Cells, Value]]:
        """Yield how many numbers are done, which the body advances, and how many to try next."""
        done = self._variable(self.zero)
        with self.function.repeat_while(lambda: self.count - done.get() >= least):
            yield done, (self.count - done.get()).intrinsic("smin", _BLOCK)

    def _congruential_words(self, count: Value, words: _Cells) -> None:
        """PCG64. Each lane starts one step after the last, and jumps as many as there are lanes."""
        f, state = self.function, self.generator.target(INT64).target(UINT64)
        increment = f.emit(f"load i128, ptr {(state + 2).pointer}, align 8")

        def step() -> tuple[Value, Value]:
            old = f.emit(f"load i128, ptr {state.pointer}, align 8")
            new = f.emit(f"add i128 {f.emit(f'mul i128 {old}, u0x{_MULTIPLIER:x}')}, {increment}")
            f.do(f"store i128 {new}, ptr {state.pointer}, align 8")
            return state.get(), (state + 1).get()

        def output(low: Value, high: Value) -> Value:
            return (mixed := low ^ high).intrinsic("fshr", mixed, high >> 58)

        lows, highs = (self._room(UINT64, _LANES) for _ in range(2))
        with f.when((count >= _LANES).name), f.repeat(_LANES) as lane:
            for cells, half in zip((lows, highs), step()):
                (cells + Value(f, INT64, 1, lane)).set(half)
        powers = [pow(_MULTIPLIER, i, 1 << 128) for i in range(_LANES + 1)]
        shift = f.emit(f"mul i128 {increment}, u0x{sum(powers[:-1]) % (1 << 128):x}")
        halves = Value(f, UINT64, 2, f.emit(f"bitcast i128 {shift} to <2 x i64>"))
        add_low, add_high = (halves.shuffle([i] * _LANES) for i in range(2))
        by_high, by_low = divmod(powers[-1], 1 << 64)
        (b, a), mask = divmod(by_low, 1 << 32), (1 << 32) - 1

        def body(position: Value, lanes: int) -> None:
            if lanes == 1:
                (words + position).set(output(*step()))
                return
            low, high = lows.get(lanes), highs.get(lanes)
            (words + position).set(output(low, high))
            state.set(low.shuffle([lanes - 1, 2 * lanes - 1], high))
            least = (low & mask) * a
            middle = (low >> 32) * a + (least >> 32)
            other = (low & mask) * b + (middle & mask)
            upper = (low >> 32) * b + (middle >> 32) + (other >> 32) + low * by_high + high * by_low
            lows.set(total := ((other << 32) | (least & mask)) + add_low)
            highs.set(upper + add_high + (total < add_low).convert("zext", UINT64))

        self._each(count, body)

    def _twister_words(self, count: Value, words: _Cells) -> None:
        key, made = self.generator.target(_UINT32), self._variable(self.zero)
        place = key + TWISTER_WORDS

        def twist(start: int, following: int, far: int, i: Value, lanes: int) -> None:
            own, after, other = ((key + i + k).get(lanes) for k in (start, following, far))
            joined = (own & 0x80000000) | (after & 0x7FFFFFFF)
            (key + i + start).set(other ^ (joined >> 1) ^ (-(joined & 1) & 0x9908B0DF))

        def temper(i: Value, lanes: int) -> None:
            y = (key + first + i).get(lanes)
            y ^= y >> 11
            y ^= (y << 7) & 0x9D2C5680
            y ^= (y << 15) & 0xEFC60000
            (words + made.get() + i).set(y ^ (y >> 18))

        with self.function.repeat_while(lambda: made.get() < count):
            with self.function.when((place.get() >= TWISTER_WORDS).name):
                self._each(self.zero.like(227), functools.partial(twist, 0, 1, 397))
                self._each(self.zero.like(396), functools.partial(twist, 227, 228, 0))
                twist(623, 0, 396, self.zero, 1)
                place.set(place.get().like(0))
            first = place.get().convert("zext", INT64)
            some = (count - made.get()).intrinsic("smin", TWISTER_WORDS - first)
            self._each(some, temper)
            place.set((first + some).convert("trunc", _UINT32))
            made.set(made.get() + some)

    def _twister_fractions(self, count: Value, out: _Cells) -> None:
        pairs = _Cells(self.function, out.pointer, _UINT32)

        def convert(i: Value, lanes: int) -> None:
            word = (pairs + i * 2).get(2 * lanes).bitcast(UINT64)
            whole = ((word & 0xFFFFFFE0) << 21) | (word >> 38)
            (out + i).set(whole.convert("sitofp", FLOAT64) * 2.0**-53)

        self._twister_words(count * 2, pairs)
        self._each(count, convert)

    def legacy_random(self) -> None:
        with self._blocks() as (done, count):
            self._twister_fractions(count, self.out + done.get())
            done.set(done.get() + count)

    def random(self) -> None:
        def convert(i: Value, lanes: int) -> None:
            whole = (words + i).get(lanes) >> 11
            (self.out + done.get() + i).set(whole.convert("sitofp", FLOAT64) * 2.0**-53)

        with self._blocks() as (done, count):
            self._congruential_words(count, words := self._room(UINT64, _BLOCK))
            self._each(count, convert)
            done.set(done.get() + count)

    def _ziggurat(self, name: str) -> None:
        """One word in a hundred needs more. NumPy's function gets those, fed from the block."""
        f, (layer_at, size_at, bits) = self.function, _ZIGGURATS[name]
        f.declare(f"@lazyarr_{name}_layers = external global i64")
        f.declare(_FEEDER)
        limits = _Cells(f, f"@lazyarr_{name}_layers", UINT64)
        widths = _Cells(f, (limits + 256).pointer, FLOAT64)
        words, feeder, feed = (self._room(x, n) for x, n in ((UINT64, _BLOCK), *[(INT64, 4)] * 2))
        for cell, pointer in (
            *(
                (feeder + i, x)
                for i, x in ((0, feed.pointer), (1, "@fed_word"), (3, "@fed_double"))
            ),
            *((feed + i, x.pointer) for i, x in ((2, words), (3, self.generator))),
        ):
            f.do(f"store ptr {pointer}, ptr {cell.pointer}")
        with self._blocks() as (done, count):
            self._congruential_words(count, words)
            (feed + 1).set(count)
            used = self._variable(self.zero)
            with self.function.repeat_while(lambda: used.get() < count):
                word, target = (words + used.get()).get(), self.out + done.get()
                layer, size = (word >> layer_at) & 255, (word >> size_at) & ((1 << bits) - 1)
                x = (size.convert("sitofp", FLOAT64) * (widths + layer).get()).bitcast(UINT64)
                target.set(x ^ ((word & 256) << 55) if name == "standard_normal" else x)
                used.set(used.get() + 1)
                with f.when((size >= (limits + layer).get()).name, rarely=True):
                    feed.set(used.get() - 1)
                    slowly = f.call("double", f"lazyarr_{name}", ("ptr", feeder.pointer))
                    target.set(Value(f, FLOAT64, 1, slowly))
                    used.set(feed.get())
                done.set(done.get() + 1)

    def standard_normal(self) -> None:
        self._ziggurat("standard_normal")

    def standard_exponential(self) -> None:
        self._ziggurat("standard_exponential")

    def legacy_standard_normal(self) -> None:
        """The polar method, as in `legacy.py`. Its argument is that file's, and not the bits."""
        f, state = self.function, self.generator
        self.generator, has_spare = state.target(INT64), _Cells(f, (state + 1).pointer, _UINT32)
        f.declare(legacy.HELPERS)
        f.declare("declare double @log(double)")
        f.declare("declare double @llvm.sqrt.f64(double)")
        address = f.emit(f"ptrtoint ptr {state.pointer} to i64")

        def single(target: _Cells) -> None:
            target.set(Value(f, FLOAT64, 1, f.emit(f"call double @gaussian(i64 {address})")))

        def keep(i: Value, _: int) -> None:
            point = (fractions + i * 2).get(2) * 2.0 - 1.0
            square = (squared := point * point).shuffle([0]) + squared.shuffle([1])
            (self.out + done.get() + kept.get() * 2).set(point.shuffle([1, 0]))
            (squares + kept.get()).set(square)
            kept.set(kept.get() + ((square < 1) & (square > 0)).convert("zext", INT64))

        def logarithm(i: Value, _: int) -> None:
            value = f.call("double", "log", ("double", (squares + i).get().name))
            (fractions + i).set(Value(f, FLOAT64, 1, value))

        def scale(i: Value, lanes: int) -> None:
            factor = ((fractions + i).get(lanes) * -2.0 / (squares + i).get(lanes)).intrinsic(
                "sqrt"
            )
            points = self.out + done.get() + i * 2
            points.set(points.get(2 * lanes) * factor.shuffle(j // 2 for j in range(2 * lanes)))

        first = (has_spare.get() != 0).convert("zext", INT64)
        with f.when((first == 1).name):
            single(self.out)
        self.out, self.count = self.out + first, self.count - first
        fractions, squares = (self._room(FLOAT64, _BLOCK) for _ in range(2))
        with self._blocks(least=2) as (done, count):
            self._twister_fractions(count & -2, fractions)
            kept = self._variable(self.zero)
            self._each(count >> 1, keep, 1)
            self._each(kept.get(), logarithm, 1)
            self._each(kept.get(), scale, 8)
            done.set(done.get() + kept.get() * 2)
        with f.when((done.get() < self.count).name):
            single(self.out + done.get())

    def _bounded(self, is_masked: bool) -> None:
        arguments = ("i64", "0"), ("i64", self.parameters[0].name), ("i64", self.count.name)
        start, end = ("ptr", self.generator.pointer), ("ptr", self.out.pointer)
        self.function.call("void", _BOUNDED, start, *arguments, ("i32", str(int(is_masked))), end)

    def integers(self) -> None:
        self._bounded(is_masked=False)

    def legacy_integers(self) -> None:
        """From zero up to its parameter: NumPy masks a word, and rejects it if it is too large."""
        f, (most,) = self.function, self.parameters
        is_narrow = (most > 0) & (most < 1 << 32)
        with f.when((~is_narrow).name):
            self._bounded(is_masked=True)
        mask = functools.reduce(lambda x, shift: x | x >> shift, (1, 2, 4, 8, 16), most)

        def keep(i: Value, _: int) -> None:
            number = (words + i).get().convert("zext", INT64) & mask
            (self.out + done.get()).set(number)
            done.set(done.get() + (number <= most).convert("zext", INT64))

        with f.when(is_narrow.name), self._blocks() as (done, count):
            self._twister_words(count, words := self._room(_UINT32, _BLOCK))
            self._each(count, keep, 1)


_BOUNDED = "lazyarr_bounded_uint64_fill"
# A feed is how many words are used, how many there are, those words, and the real generator.
_FEEDER = """
define internal i64 @fed_word(ptr %feed) {
  %all = load {i64, i64, ptr, ptr}, ptr %feed
  %used = extractvalue {i64, i64, ptr, ptr} %all, 0
  %count = extractvalue {i64, i64, ptr, ptr} %all, 1
  %has_more = icmp slt i64 %used, %count
  br i1 %has_more, label %take, label %draw
take:
  %following = add i64 %used, 1
  store i64 %following, ptr %feed
  %words = extractvalue {i64, i64, ptr, ptr} %all, 2
  %word.at = getelementptr i64, ptr %words, i64 %used
  %word = load i64, ptr %word.at
  ret i64 %word
draw:
  %bits = extractvalue {i64, i64, ptr, ptr} %all, 3
  %state = load ptr, ptr %bits
  %next.at = getelementptr ptr, ptr %bits, i64 1
  %next = load ptr, ptr %next.at
  %drawn = call i64 %next(ptr %state)
  ret i64 %drawn
}

define internal double @fed_double(ptr %feed) {
  %word = call i64 @fed_word(ptr %feed)
  %top = lshr i64 %word, 11
  %whole = sitofp i64 %top to double
  %fraction = fmul double %whole, 0x3CA0000000000000
  ret double %fraction
}
"""


@functools.cache
def _layers(name: str) -> NDArray:
    """Return each layer's limit, a little low, and then its width, by asking NumPy for those."""
    (layer_at, size_at, bits), generator = _ZIGGURATS[name], np.random.SFC64(0)
    draw, widths = getattr(np.random.Generator(generator), name), np.empty(256)
    state = (ctypes.c_uint64 * 4).from_address(generator.ctypes.state_address)
    for layer in range(256):
        state[:] = [layer << layer_at | 1 << size_at, 0, 0, 0]  # its next word is the first
        widths[layer] = draw()
    limits = np.roll(widths, 1) / widths * 2.0**bits * (1 - 1e-9)
    limits[1] = 0
    return np.concatenate([limits.astype(UINT64), widths.view(UINT64)])


def _agrees(name: str, function: CFunction, generator: Callable[[], Any]) -> bool:
    """Return whether it does what NumPy does, whose states and methods are no stable interface."""
    ours, theirs, bounds = generator(), generator(), [6] * (function.result == INT64)
    loan, method = Loan(ours), name.removeprefix("legacy_")
    address = loan.spare if name == "legacy_standard_normal" else loan.address
    arguments = map(np.array, (True, address, *bounds))
    _, found = FOREIGN.numpy(*arguments, function=function, shape=(1001,))
    if bounds:
        expected = (theirs.randint if loan.spare else theirs.integers)(7, size=1001)
    else:
        expected = getattr(theirs, method)(1001)
    # Kernels scale a standard draw in two roundings, where a C compiler may have fused them.
    scaled = ours.normal(3, 7, 100), 3 + 7 * theirs.standard_normal(100)
    return np.array_equal(found, expected) and np.array_equal(*scaled)


@functools.cache
def _loaded(name: str) -> tuple[CFunction, toolchain.Code] | None:
    is_integer = name.endswith("integers")

    def make(symbol: str) -> Function:
        getattr(filler := _Filler(symbol, is_integer), name)()
        filler.function.do("ret void")
        return filler.function

    if name in _ZIGGURATS:
        toolchain.bind(f"lazyarr_{name}_layers", _layers(name).ctypes.data)
        toolchain.bind(f"lazyarr_{name}", c_functions.c_function(name, FLOAT64).address)
    elif is_integer:
        toolchain.bind(_BOUNDED, c_functions.c_function("bounded_uint64_fill", INT64).address)
    (code,) = toolchain.load([(f"bulk {name}", make)], Effort.SCALAR_PASSES)
    function = CFunction(f"bulk_{name}", code.address, INT64 if is_integer else FLOAT64, True)
    kind = np.random.RandomState if name.startswith("legacy") else np.random.default_rng
    return (function, code) if _agrees(name, function, lambda: kind(1)) else None


def filler(generator: Any, method: str) -> CFunction | None:
    """Return the function for a method without parameters, or for "integers", if there is one."""
    is_legacy = type(generator) is np.random.RandomState
    usual = np.random.MT19937 if is_legacy else np.random.PCG64
    name = "legacy_" * is_legacy + method
    has_one = type(generator._bit_generator) is usual and hasattr(_Filler, name)
    return found[0] if has_one and (found := _loaded(name)) else None
