"""Loops and branches as one machine function: what it computes, and what it never copies."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from benchmarks.model_race import library
from benchmarks.models import MODELS
from lazyarr.cpu.llvm import toolchain
from lazyarr.routine import steps

pytestmark = pytest.mark.usefixtures("compiled")


def routine_of(function, *arguments):
    return xp.explain(*[function(*map(xp.asarray, arguments))])._plan


def inside_loops(routine):
    loops = [step for step in steps.walk(routine.body) if isinstance(step, steps.Loop)]
    assert loops
    return [step for loop in loops for step in steps.walk(loop.body)]


def most_moved_in_a_step(routine):
    """Return the most elements that one statement or kernel inside a loop goes through."""
    sizes = [0]
    for step in inside_loops(routine):
        if isinstance(step, steps.Copy):
            sizes.append(step.target.size)
        elif isinstance(step, steps.Kernels):
            sizes += [part.stage.iterations for kernel in step.plan.steps for part in kernel.parts]
    return max(sizes)


def extend(table, i):
    table[i] = xp.sin(table[i - 1]) + 1.5
    return table


def fill(table):
    return xp.scan(lambda t, i: (extend(t, i), None), table, xp.arange(1, len(table)))[0]


def fill_under_cond(table):
    def step(t, i):
        return xp.cond(t[i - 1] < 2.49, lambda t: extend(t, i), lambda t: t, t), None

    return xp.scan(step, table, xp.arange(1, len(table)))[0]


def fill_in_while(table):
    def step(state):
        return extend(*state), state[1] + 1

    return xp.while_loop(lambda s: (s[1] < len(table)) & (s[0][0] > 0), step, (table, 1))[0]


def fill_nested(table):
    def block(t, start):
        return xp.scan(lambda t, j: (extend(t, start + j), None), t, xp.arange(1, 4))[0], None

    return xp.scan(block, table, xp.arange(0, len(table) - 4, 4))[0]


def fill_columns(table):
    return fill(xp.stack([table, table / 2]).T)[:, 1]


def fill_along_a_later_axis(table):
    def step(t, i):
        t[:, i] = xp.sin(t[:, i - 1]) + 1.5
        return t, None

    return xp.scan(step, xp.stack([table, table / 2]), xp.arange(1, len(table)))[0][1]


def batched(function):
    return lambda table: xp.vmap(function)(xp.stack([table, table / 2]))[1]


def gradient(function):
    return xp.grad(lambda table: xp.sum(function(table) ** 2))


FILLS = {
    f.__name__: f
    for f in (
        fill,
        fill_under_cond,
        fill_in_while,
        fill_nested,
        fill_columns,
        fill_along_a_later_axis,
    )
}


@pytest.mark.parametrize(
    "transform", [lambda f: f, batched, gradient], ids=["plain", "vmap", "grad"]
)
@pytest.mark.parametrize("name", FILLS)
def test_a_write_to_a_carry_never_copies_it(name, transform):
    function, table = transform(FILLS[name]), np.linspace(1, 2, 120)
    assert most_moved_in_a_step(routine_of(function, table)) <= 8
    with xp.config(backend="numpy"):
        expected = np.asarray(function(xp.asarray(table)))
    assert_allclose(function(xp.asarray(table)), expected, 1e-12)


def halve_until_small(x, limit):
    return xp.while_loop(lambda x: x > limit, lambda x: xp.sin(x) * 0.9, x)


def test_the_gradient_of_a_while_loop_is_native_and_compiles_once():
    slope = xp.jit(xp.grad(halve_until_small))
    slope(np.array(1.0), np.array(0.5))
    before = toolchain.statistics.compiled
    for limit in (2.0, 0.1, 1e-30):
        x, expected = 1.0, 1.0
        while x > limit:
            x, expected = np.sin(x) * 0.9, expected * np.cos(x) * 0.9
        assert_allclose(slope(np.array(1.0), np.array(limit)), expected, 1e-12)
    assert toolchain.statistics.compiled == before
    routine = routine_of(xp.grad(halve_until_small), 1.0, 0.5)
    assert not any(isinstance(step, steps.OutsideCall) for step in steps.walk(routine.body))


def test_a_third_length_compiles_nothing():
    function = xp.jit(fill)
    function(np.ones(1000)), function(np.ones(1200))
    before = toolchain.statistics.compiled
    assert_array_equal(function(np.ones(1777))[:1000], function(np.ones(1000)))
    assert toolchain.statistics.compiled == before


@pytest.mark.parametrize(("size", "writes"), [(50, 20), (100_000, 20), (100_000, 90_000)])
@pytest.mark.parametrize("dtype", [np.int8, np.float64, np.complex128])
def test_a_failed_loop_leaves_its_argument_as_it_was(size, writes, dtype):
    @xp.jit
    def mark(x, positions, count):
        def step(state):
            t, i = state
            t[positions[i]] += 1
            return t, i + 1

        x[...] = xp.while_loop(lambda state: state[1] < count, step, (x, 0))[0]

    positions = np.append(np.random.default_rng(0).integers(0, size, writes), size)
    x = (np.arange(size) % 7).astype(dtype)
    expected = x.copy()
    with pytest.raises(IndexError):
        mark(x, positions, np.array(writes + 1))
    assert_array_equal(x, expected)
    mark(x, positions, np.array(writes))
    np.add.at(expected, positions[:-1], 1)
    assert_array_equal(x, expected)


def test_an_exception_in_a_callback_leaves_the_loop():
    seen = []

    def look(x):
        seen.append(float(x))
        if x > 2:
            raise KeyError("far enough")
        return x

    def step(x, _):
        return xp.callback(look, x, shape=(), dtype=xp.float64) + 1, None

    with pytest.raises(KeyError, match="far enough"):
        xp.scan(step, np.array(0.0), length=10)
    assert seen == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["nuts", "kalman_gradient", "adaptive_ode", "ode_gradient"])
def test_models_never_return_to_python(name):
    function, arguments = MODELS[name](library(xp, xp.special, xp, xp))
    text = str(xp.jit(function).explain(*arguments))
    assert "0 library calls, in one machine function" in text


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_stops_an_endless_loop():
    code = (
        "import signal, numpy as np, lazyarr as xp\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # background jobs ignore it
        "f = xp.jit(lambda x: xp.while_loop(lambda x: x > 0, lambda x: xp.sin(x) + 1, x))\n"
        "f(np.array(0.0)); print(flush=True); f(np.array(1.0))"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[1], **pipes
    ) as child:
        try:
            child.stdout.readline()
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()


def test_a_row_of_a_row_sees_what_was_written_to_the_whole():
    def fold(total, row):
        return xp.scan(lambda total, v: (total * 0.5 + v, None), total, row)[0], None

    def f(x):
        def step(total, _):
            return xp.scan(fold, total, xp.reshape(xp.sin(total + x[:6]), (2, 3)))[0], None

        return xp.scan(step, x[0], x)[0]

    x, expected = np.arange(1.0, 30), 1.0
    for _ in x:
        for v in np.sin(expected + x[:6]):
            expected = expected * 0.5 + v
    assert_allclose(xp.jit(f)(x), expected)


def test_work_that_ignores_the_counter_stays_after_the_commit():
    def waves(e, steps):
        h = np.zeros_like(e)
        for t in range(steps):
            h[:-1] += e[1:] - e[:-1]
            e[1:] += h[1:] - h[:-1]
            e[0] = np.sin(0.2 * t)
        return h

    loop = str(xp.jit(waves).explain(np.ones(5000), np.int64(300))).partition("\nfor ")[2]
    assert loop.splitlines()[1].strip() == "commit"
