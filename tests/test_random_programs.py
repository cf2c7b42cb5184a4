"""Random programs, run by NumPy and by lazyarr. One that fails is cut down to a few lines."""

import random
import textwrap
from typing import NamedTuple

import numpy as np
import pytest

import lazyarr
from lazyarr.cpu import kernel_tables
from lazyarr.runtime.settings import override
from lazyarr.schedule import simd, tiling
from tests import oracle
from tests.guard_pages import SIDES, guard_pages
from tests.program_writer import Plain, Writer, copies, run_plain
from tests.ragged.compare import assert_same
from tests.seeds import SALT, risky, seeds, sized
from tests.sources import execute

pytestmark = [
    pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning"),
    pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered"),
]


class Program(NamedTuple):
    inputs: dict
    lines: list
    results: list
    mode: str
    side: str | None = None
    """Of its guard pages."""
    ending: tuple = ()
    """Lines that may raise or warn, of which the first makes one more result, `risk`."""
    stretches: tuple = ()

    @property
    def source(self):
        results = self.results + ["risk"] * bool(self.ending)
        body = "\n".join([*self.lines, *self.ending, f"return {', '.join(results)},"])
        return f"def program({', '.join(self.inputs)}):\n{textwrap.indent(body, '    ')}"

    def failure(self):
        """Return what goes wrong in lazyarr, or None, which is also the answer if NumPy fails."""
        names = run_plain(self.lines, copies(self.inputs))
        if names is None or not self.results or not names.keys() >= set(self.results):
            return None
        return self.difference()

    def difference(self):
        theirs = copies(self.inputs)
        expected = oracle.outcome(execute(self.source, xp=Plain())["program"], *theirs.values())
        try:
            with guard_pages(self.side):
                found = oracle.outcome(self._run, ours := copies(self.inputs))
            if expected.error and "changed before the expression" in str(found.result):
                return None  # Python has run it with lazy arrays, and that error is its own
            oracle.assert_same_ending(found, expected)
            if not expected.error:
                for position, pair in enumerate(zip(found.result, expected.result, strict=True)):
                    assert_same(*map(np.asarray, pair), 1e-14 * (position == len(self.results)))
            if self.mode != "mutable":
                assert_same([*ours.values()], [*theirs.values()], 0)
        except Exception as error:
            return error
        return None

    def _run(self, arguments):
        function = execute(self.source, xp=lazyarr)["program"]
        if self.mode in ("jit", "mutable"):
            mutable = tuple(arguments) if self.mode == "mutable" else ()
            jitted = lazyarr.jit(function, mutable=mutable, strict=True)

            def call(extra):
                given = {
                    k: (oracle.stretched(x, extra), way) for k, (x, way) in self.inputs.items()
                }
                jitted(*copies(given).values())

            with oracle.after_other_lengths(call, self.stretches):
                return jitted(*arguments.values())
        arrays = function(*map(lazyarr.asarray, arguments.values()))
        if self.mode == "together":
            return lazyarr.compute(0, *arrays)[1:]
        return [x.compute() for x in arrays]

    def without(self, start):
        """Return the program without the statement at line `start`, and results that need it."""
        lines = self.lines
        margin = lines[start][: -len(lines[start].lstrip())] + " "
        ends = (i for i in range(start + 1, len(lines)) if not lines[i].startswith(margin))
        lines = lines[:start] + lines[next(ends, len(lines)) :]
        found = run_plain(lines, copies(self.inputs)) or {}
        return self._replace(lines=lines, results=[x for x in self.results if x in found])


def shrunk(program, fails):
    """Drop results and statements, the outer ones first, for as long as the program `fails`."""
    before = None
    while program.source != before:
        before = program.source
        for name in program.results:
            smaller = program._replace(results=[x for x in program.results if x != name])
            program = smaller if fails(smaller) else program
        for margin in sorted({len(line) - len(line.lstrip()) for line in program.lines}):
            for start in reversed(range(len(program.lines))):
                line = program.lines[start]
                if len(line) - len(line.lstrip()) == margin and fails(
                    rest := program.without(start)
                ):
                    program = rest
    return program


def ending(writer, mode):
    rng, (name, x), choice = writer.rng, writer.array(), writer.rng.random()
    # After a failure Python runs the function, and `lazyarr.add.at` refuses NumPy's arrays.
    # A lazy array without elements is never computed, and so cannot fail.
    has_rows = x.ndim and (x.size or (len(x) and mode == "jit"))
    if choice < 0.15 and has_rows and ".at(" not in "".join(writer.lines):
        position = f"xp.sum({writer.array()[0]} != 1) + {len(x) - 1}"
        if mode == "jit":  # without `int`, Python would fail only when `risk` is computed
            return [f"risk = {name}[int({position})] * 1", "x0[...] = 1"]
        return [f"risk = {name}[{position}] * 1"]
    if choice > 0.9:
        operand = f"xp.where({name} == 1, -1.0, 2.0) * ({name} != 0)"
        return [f"risk = {risky(rng, operand).replace('np.', 'xp.')}"]
    return []


def check(rng, mode, *, length, nesting=0):
    writer = Writer(rng, sized(rng, min(nesting, 1), nesting))
    for _ in range(rng.randint(*sized(rng, (1, 2 if nesting else 4), (3, length)))):
        writer.add_line()
    if nesting and "def " not in "".join(writer.lines):
        writer.try_line(writer.control_flow("last"))
    results = [name for name in writer.names if rng.random() < 0.25 or name in writer.twins]
    results += list(writer.names)[-1:]
    if mode == "lazy":
        mode = rng.choice(["together", "one by one"])
    lines = "\n".join(writer.lines).splitlines()
    program = Program(writer.inputs, lines, results, mode, rng.choice(SIDES), ending(writer, mode))
    rewrites = rng.random() < 0.9
    program = program._replace(stretches=oracle.some_stretches(rng))
    with override(rewrites=rewrites):
        if (error := program.difference()) is None:
            return
        program = shrunk(program, lambda other: type(other.failure()) is type(error))
        with np.printoptions(threshold=60):
            inputs = "\n".join(f"{name} = {given!r}" for name, given in program.inputs.items())
        raise AssertionError(
            f"{mode}, {rewrites=}, {program.side}, {program.stretches}\n{inputs}\n{program.source}"
        ) from program.failure()


@pytest.fixture(params=["usual tiles", "tiny tiles"])
def tiles(request, monkeypatch):
    """Tiny tiles and chunks bring the threaded, tiled paths within reach of small arrays."""
    if request.param == "tiny tiles":
        monkeypatch.setattr(tiling, "_tile_bytes", lambda *_: 64)
        monkeypatch.setattr(tiling, "_CHUNK_WORK", 50)
        monkeypatch.setattr(tiling, "_MATMUL_ROWS", 7)
        monkeypatch.setattr(kernel_tables, "_REPAYS_WAKING", 0)
        monkeypatch.setattr(simd, "_SMALL_WORK", 0)
        monkeypatch.setattr(simd, "LONG", 16)
    simd._cheapest.cache_clear()
    yield request.param
    simd._cheapest.cache_clear()


@pytest.mark.parametrize("mode", ["lazy", "jit", "mutable"])
@seeds(0.8)
def test_program_agrees_with_numpy(compiled, tiles, mode, seed):
    check(random.Random(f"{mode} {tiles} {seed}{SALT}"), mode, length=25)


@seeds(0.75)
def test_program_with_loops_and_branches_agrees_with_numpy(compiled, seed):
    rng = random.Random(f"loops {seed}{SALT}")
    check(rng, rng.choice(["lazy", "jit", "mutable"]), length=8, nesting=3)


@seeds(1)
def test_program_that_runs_at_once_agrees_with_numpy(seed):
    with lazyarr.config(backend="auto"):
        check(random.Random(f"auto {seed}{SALT}"), "lazy", length=25)


def test_shrinking_keeps_only_what_a_failure_needs():
    lines = ["a = x + 1", "b = x * 2", "def f():", "    c = x", "    return b - 3", "d = f()"]

    def is_negative(program):
        found = run_plain(program.lines, copies(program.inputs)) or {}
        return any(name in found and (found[name] < 0).any() for name in program.results)

    program = Program({"x": (np.ones(2), "C")}, lines, ["a", "d"], "jit")
    small = shrunk(program, is_negative)
    assert (small.lines, small.results) == ([lines[i] for i in (1, 2, 4, 5)], ["d"])
