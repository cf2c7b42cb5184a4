"""Random programs, run by NumPy and by the numba back end.

Values are small whole numbers, so every order of summation gives the same bits.
"""

import os
import random

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import lazyarr
from lazyarr.cpu import program
from lazyarr.runtime.settings import override
from lazyarr.schedule import simd, tiling

EXAMPLES = int(os.environ.get("LAZYARR_TEST_EXAMPLES", "100"))
LENGTHS = [0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 12, 17, 33, 70]
DTYPES = ["float64"] * 4 + ["float32", "int64", "int32", "int8", "uint8", "complex128", "bool"]
MAX_SIZE = 20_000


class Writer:
    """Writes a program line by line, running it in NumPy to learn its shapes."""

    def __init__(self, rng):
        self.rng, self.lines, self.names = rng, [], {}
        self.lengths = rng.choices(LENGTHS, k=3)
        self.inputs = {f"x{i}": self.new_input() for i in range(rng.randint(1, 3))}
        self.names = copies(self.inputs)

    def new_input(self):
        rng = self.rng
        shape = rng.choices(self.lengths, k=rng.choice([0, 1, 1, 2, 2, 2, 3]))
        while np.prod(shape) > MAX_SIZE:
            shape.pop()
        data = np.random.default_rng(rng.getrandbits(32)).integers(-4, 5, (2, *shape))
        dtype = rng.choice(DTYPES)
        values = np.asarray(data[0] + 1j * data[1] if "complex" in dtype else data[0]).astype(dtype)
        return values, rng.choice(["C", "C", "C", "F", "reversed", "spaced"])

    def array(self):
        names = list(self.names)
        name = names[-1] if self.rng.random() < 0.4 else self.rng.choice(names)
        return name, self.names[name]

    def like(self, shape):
        """Return an operand that broadcasts to `shape`."""
        fitting = [n for n, x in self.names.items() if _fits(x.shape, shape)]
        if not fitting or self.rng.random() < 0.15:
            return str(self.rng.randint(0, 3))
        return self.rng.choice([n for n in fitting if self.names[n].shape == shape] * 3 + fitting)

    def index(self, x, like=None):
        items = []
        for axis, n in enumerate(x.shape):
            choice = self.rng.random()
            if like is not None:
                start = self.rng.randint(0, n - like[axis])
                items.append(f"{start}:{start + like[axis]}")
            elif choice < 0.2 and n:
                items.append(str(self.rng.randrange(-n, n)))
            else:
                items.append(
                    self.rng.choice([":", ":", "1:", ":-1", "1:-1", "::2", "1::2", "::-1", ":2"])
                )
        return ", ".join([*items, "..."])

    def expression(self):
        rng, (a, x) = self.rng, self.array()
        b, axis = self.like(x.shape), rng.randrange(max(x.ndim, 1))
        axes = tuple(i for i in range(x.ndim) if rng.random() < 0.5)
        keep = rng.random() < 0.5
        positions = f"xp.arange({rng.choice(LENGTHS)}) * 5 % {max((*x.shape, 1)[axis], 1)}"
        return rng.choice(
            [
                f"{a} {rng.choice('+-*')} {b}",
                f"{a} {rng.choice('+-')} {b} * {self.like(x.shape)}",
                f"({a} * 3 + {b}) % 7",
                f"xp.sqrt(xp.abs({a}) * xp.abs({a}) * xp.ones(())) // 1 - {b}",
                f"xp.where({a} > {b}, {a}, {self.like(x.shape)})",
                f"xp.maximum({a}, {b})",
                f"xp.astype({a} != 1, {rng.choice(DTYPES)!r})",
                f"{a}[..., None] + {self.array()[0]}",
                f"xp.sum({a}, axis={axes}, keepdims={keep})",
                f"{a} - xp.{rng.choice(['sum', 'max'])}({a}, axis={axis}, keepdims=True)",
                f"xp.{rng.choice(['max', 'min', 'any', 'all'])}({a}, axis={axes}, keepdims={keep})",
                f"xp.argmax({a}, axis={rng.choice([axis, None])})",
                f"xp.cumulative_sum({a}, axis={axis})",
                f"{a} @ {self.array()[0]}",
                f"{a} @ {a}.mT",
                f"{a}.mT @ {a}",
                f"{a}[{self.index(x)}]",
                f"{a}[{self.index(x)}]",
                f"{a}[1:] - {a}[:-1]",
                f"xp.permute_dims({a}, {rng.sample(range(x.ndim), x.ndim)})",
                f"xp.reshape({a}, {self.other_shape(x.shape)}, copy=True)",
                f"xp.broadcast_to({a}, {(rng.choice(self.lengths), *x.shape)}) * 1",
                f"xp.roll({a}, {rng.randint(-2, 2)}, axis={axis}) + {b}",
                f"xp.concat([{a}, {a} * 2, {self.like(x.shape)}][:{2 + keep}], axis={axis})",
                f"xp.stack([{a}, {a} + {b}, {a} * {b}], axis={rng.choice([0, -1])})",
                f"{a}[{':, ' * axis}{positions} - {rng.randint(0, 1)}] * 1",
                f"{a}[{positions}, {positions}] + 1",
                f"xp.sort({a}, axis={axis})",
                f"xp.asarray({a}, copy=True)",
                f"xp.zeros_like({a})",
            ]
        )

    def other_shape(self, shape):
        size, result = int(np.prod(shape)), []
        for _ in range(self.rng.randint(0, 2)):
            result.append(self.rng.choice([d for d in range(1, 20) if size % d == 0]))
            size //= result[-1]
        return (*result, size)

    def write(self):
        rng, (a, x) = self.rng, self.array()
        index = self.index(x)
        part = eval(f"x[{index}]")
        value = self.like(part.shape)
        if part.ndim == x.ndim and rng.random() < 0.5:
            value = f"{a}[{self.index(x, part.shape)}] * 2 + {value}"
        positions = f"xp.arange({rng.choice(LENGTHS)}) * 3 % {max((*x.shape, 1)[0], 1)}"
        return rng.choice(
            [
                f"{a}[{index}] = {value}",
                f"{a}[{index}] = {value}",
                f"{a}[{index}] += {value}",
                f"{a}[{a} > 1] = 0",
                f"{a}[{positions}] = {a}[({positions})[::-1]] + 1",
                f"xp.add.at({a}, {positions}, xp.ones_like({a}[{positions}]))",
            ]
        )

    def add_line(self):
        name = f"v{len(self.lines)}"
        is_write = self.rng.random() < 0.25
        line = self.write() if is_write else f"{name} = xp.asarray({self.expression()})"
        trial = self.replay([*self.lines, line])
        if trial is not None:
            self.lines.append(line)
            self.names = trial

    def replay(self, lines):
        names = copies(self.inputs)
        try:
            exec("\n".join(lines), {"xp": np}, names)
        except (TypeError, ValueError, IndexError, OverflowError, MemoryError, Warning):
            return None
        is_exact = all(
            x.size <= MAX_SIZE and np.abs(x.astype(complex)).sum() < 2**22 and x.dtype != "float16"
            for x in names.values()
        )
        return names if is_exact else None


def _fits(shape, target):
    return len(shape) <= len(target) and all(a in (1, b) for a, b in zip(shape[::-1], target[::-1]))


def copies(inputs):
    return {name: _laid_out(*spec) for name, spec in inputs.items()}


def _laid_out(values, layout):
    if layout == "reversed" and values.ndim:
        return values[::-1].copy()[::-1]
    if layout == "spaced" and values.ndim:
        return np.repeat(values, 2, axis=-1)[..., ::2]
    return values.copy(order="F" if layout == "F" else "C")


@pytest.fixture(params=["usual tiles", "tiny tiles"])
def tiles(request, monkeypatch):
    """Tiny tiles and chunks bring the threaded, tiled paths within reach of small arrays."""
    if request.param == "tiny tiles":
        monkeypatch.setattr(tiling, "_tile_bytes", lambda *_: 64)
        monkeypatch.setattr(tiling, "_CHUNK_WORK", 50)
        monkeypatch.setattr(tiling, "_MATMUL_ROWS", 7)
        monkeypatch.setattr(program, "_REPAYS_WAKING", 0)
        monkeypatch.setattr(simd, "_SMALL_WORK", 0)
        monkeypatch.setattr(simd, "LONG", 16)
    simd._cheapest.cache_clear()
    yield request.param
    simd._cheapest.cache_clear()


@pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning")
@pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered")
@pytest.mark.parametrize("mode", ["lazy", "jit", "mutable"])
@settings(max_examples=EXAMPLES)
@given(seed=st.integers(0, 2**32))
def test_program_agrees_with_numpy(compiled, tiles, mode, seed):
    rng = random.Random(f"{mode} {tiles} {seed}")
    writer = Writer(rng)
    for _ in range(rng.randint(3, 25)):
        writer.add_line()
    results = [name for name in writer.names if rng.random() < 0.25] + list(writer.names)[-1:]
    body = "\n    ".join([*writer.lines, f"return {', '.join(results)},"])
    source = f"def program({', '.join(writer.inputs)}):\n    {body}"
    note(
        f"{ {name: (x.shape, x.dtype, how) for name, (x, how) in writer.inputs.items()} }\n{source}"
    )
    scope = {"xp": lazyarr}
    exec(source, scope)

    arguments = copies(writer.inputs)
    with override(rewrites=rng.random() < 0.9):
        if mode == "lazy":
            arrays = scope["program"](*map(lazyarr.asarray, arguments.values()))
            found = [x.compute() for x in arrays] if seed % 2 else lazyarr.compute(0, *arrays)[1:]
        else:
            mutable = tuple(arguments) if mode == "mutable" else ()
            found = lazyarr.jit(scope["program"], mutable=mutable)(*arguments.values())
    for name, value in zip(results, found, strict=True):
        assert_array_equal(value, writer.names[name], err_msg=name, strict=True)
    if mode != "mutable":
        expected = copies(writer.inputs) if mode == "lazy" else writer.names
        for name, value in arguments.items():
            assert_array_equal(value, expected[name], err_msg=f"argument {name}")
