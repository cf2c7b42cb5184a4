"""Users' scalar functions as elementwise operations."""

import math
import pickle
import sys
import textwrap
import types

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp
from lazyarr.cpu.scalars import specialize
from tests.cpu.harness import run
from tests.processes import run_python


@xp.vectorize
def collatz_steps(n):
    """Count the steps to 1. It never returns for 0, so it must not see padding."""
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@xp.vectorize
def checked_root(x):
    if x < 0:
        raise ValueError("negative input")
    return math.sqrt(x)


@xp.vectorize
def mixed(flag, small, z, scale=2.0):
    return z * small * scale if flag else -z


@pytest.mark.parametrize("size", [0, 1, 37, 20_011])
def test_branches_and_loops(backend, size):
    n = np.arange(size) % 50
    expected = np.array([collatz_steps.__wrapped__(k) for k in range(1, 51)])[n]
    steps = collatz_steps(xp.asarray(n) + 1)
    assert_array_equal((steps * 2).compute(), expected * 2, strict=True)


def test_operands_broadcast_and_keep_their_dtypes(backend):
    flag, small = np.array([[True], [False]]), np.array([-3, 0, 100], np.int8)
    z = np.array([1 + 2j, -3j, 0.5], np.complex64)[::-1]
    expected = np.where(flag, z * small * 2.0, -z).astype(complex)
    assert_array_equal(mixed(flag, small, z).compute(), expected, strict=True)
    assert complex(mixed(True, z=1j, small=3, scale=0.5)) == 1.5j


def test_exception_keeps_its_type_and_names_the_line(backend):
    x = xp.asarray(np.arange(100.0))
    with pytest.raises(ValueError, match=r"negative input.*test_vectorize\.py"):
        checked_root(50 - x).compute()
    assert_array_equal(checked_root(x * x).compute(), np.arange(100.0))


def test_tables_are_not_read_out_of_bounds(backend):
    table = np.array([5.0, 6.0])
    with pytest.raises(IndexError):
        xp.vectorize(lambda i: table[i])([0, 10**9]).compute()


def test_under_jit():
    step = xp.jit(lambda x, shift: checked_root(x + shift) + 1)
    assert_array_equal(step(np.array([0.0, 5.0]), 4.0), [3, 4])
    with pytest.raises(ValueError, match="negative input"):
        step(np.array([0.0, 5.0]), -1.0)


def test_failure_that_cannot_be_replayed_names_the_function():
    named = pytest.raises(ValueError, match=r"function checked_root raised.*test_vectorize\.py")
    with named, xp.config(backend="numba"):
        xp.scan(lambda x, _: (checked_root(x - 2), None), np.ones(100), length=1000)


def test_functions_alike_but_for_a_closure_stay_apart(backend):
    def adder(n):
        return xp.vectorize(lambda x: x + n)

    x = xp.asarray([1, 2])
    assert [adder(n)(x).compute().tolist() for n in (1, 5)] == [[2, 3], [6, 7]]


def test_numba_functions_and_built_ins():
    x = np.array([0.5, 2.0], np.float32)
    for f in (numba.njit("f8(f8)")(lambda x: math.gamma(x)), math.gamma):
        assert_allclose(xp.vectorize(f)(x).compute(), [math.sqrt(math.pi), 1], rtol=1e-6)


def test_otypes_and_several_results():
    @xp.vectorize(otypes=[np.float32, bool])
    def halve(n):
        return n // 2, n % 2 == 1

    half, odd = xp.compute(*halve([4, 7]))
    assert_array_equal(half, np.array([2, 3], np.float32), strict=True)
    assert_array_equal(odd, np.array([False, True]), strict=True)


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: open("file"), "open"),  # noqa: SIM115
        (lambda x: x if x else None, "on every path"),
        (lambda x: "text", "must return a number"),
        (lambda x, y: x, "argument"),
    ],
)
def test_what_numba_cannot_compile_is_refused_when_recorded(f, cause):
    with pytest.raises(TypeError, match=rf"(?s)cannot compile <lambda>\(float64\).*{cause}"):
        xp.vectorize(f)([1.0])


def test_bad_arguments():
    with pytest.raises(TypeError, match="needs a function"):
        xp.vectorize(3)
    with pytest.raises(TypeError, match=r"otypes=\[float\]"):
        xp.vectorize(abs, otypes=float)
    with pytest.raises(ValueError, match="lists 2 dtypes"):
        xp.vectorize(abs, otypes="dd")(1.0)
    with pytest.raises(ValueError, match="broadcast"):
        mixed([True] * 2, [1] * 3, 1j)


def test_lanes_report_their_own_failures_and_survive_pickling():
    x = np.array([2, 0, 4, 1, 0], np.int8)
    function = specialize(lambda n: 4 / n > 1, (x.dtype,), "ratio")
    values, failed = run(pickle.loads(pickle.dumps(function)).emit, x)
    assert_array_equal(failed, x == 0)
    assert_array_equal(values, [True, False, False, True, False])


def damped(x, rate=0.5):
    return xp.exp(-rate * x)


def test_code_that_imports_lazyarr_in_place_of_numpy(backend):
    table, root, sine = xp.arange(3.0) * 2, xp.sqrt(2), xp.sin

    def wave(x):
        return damped(x) * sine(xp.pi * x) + table[xp.int64(x)] if x < 2 else root

    x = np.array([0.25, 1.5, 7])
    expected = np.where(x < 2, np.exp(-x / 2) * np.sin(np.pi * x) + [0, 2, 0], np.sqrt(2))
    assert_allclose(xp.vectorize(wave)(x).compute(), expected)
    assert_allclose(xp.vectorize(xp.cos)(x).compute(), np.cos(x))


def test_a_traced_array_cannot_be_captured():
    with pytest.raises(ValueError, match="capture by a vectorized function"):
        xp.vmap(lambda x: xp.vectorize(lambda i: x[i])([0]))(np.ones((1, 2)))


GAIN, TABLE, LARGE_TABLE = 2.0, np.ones(3), np.ones(200_000)
settings = types.ModuleType("settings")
settings.inner = types.ModuleType("inner")
settings.inner.gain = settings.offset = 2.0


def helper(v):
    return v * GAIN


def offset_of(module):
    return module.offset


def passes_a_module(v):
    chosen = settings
    return v + offset_of(chosen)


def closure():
    gain = 2.0

    def change(monkeypatch):
        nonlocal gain
        gain = 3.0

    return lambda v: v * gain, change


def tripled(array):
    return lambda monkeypatch: np.multiply(array, 3, out=array)


def rebound(name, value):
    return lambda monkeypatch: monkeypatch.setitem(globals(), name, value)


def defaulted(v, gain=2.0):
    return v * gain


READS = {
    "global": lambda: (lambda v: v * GAIN, rebound("GAIN", 3.0)),
    "helper's global": lambda: (lambda v: helper(v), rebound("GAIN", 3.0)),
    "helper": lambda: (lambda v: helper(v), rebound("helper", lambda v: -v)),
    "built-in": lambda: (lambda v: abs(v), rebound("abs", lambda v: -v)),
    "closure": closure,
    "default": lambda: (defaulted, lambda patch: patch.setattr(defaulted, "__defaults__", (3.0,))),
    "module": lambda: (
        lambda v: v * settings.inner.gain,
        lambda patch: patch.setattr(settings.inner, "gain", 3.0),
    ),
    "module that is passed on": lambda: (
        passes_a_module,
        lambda patch: patch.setattr(settings, "offset", 3.0),
    ),
    "array": lambda: (lambda v: v * TABLE[1], tripled(TABLE)),
    "large array": lambda: (lambda v: v * LARGE_TABLE[int(v)], tripled(LARGE_TABLE)),
    "array in a tuple": lambda: (lambda v, pair=(1, TABLE): v * pair[1][0], tripled(TABLE)),
}


@pytest.mark.parametrize("name", READS)
def test_a_call_sees_what_the_function_reads_at_that_time(monkeypatch, name):
    f, change = READS[name]()
    mapped, x = xp.vectorize(f), np.ones(20_000)
    jitted = xp.jit(lambda x: mapped(x) + 0, strict=True)
    pending, before = mapped(x), f(1.0)
    assert jitted(x)[0] == before
    change(monkeypatch)
    assert f(1.0) != before == pending.compute()[0]
    assert mapped(x).compute()[0] == jitted(x)[0] == f(1.0)


def test_a_function_that_is_vectorized_under_jit_sees_changes(monkeypatch):
    jitted = xp.jit(lambda x: xp.vectorize(lambda v: v * GAIN)(x), strict=True)
    assert jitted(np.ones(1)) == 2
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert jitted(np.ones(1)) == 3


@pytest.mark.parametrize("steps", [1, 6])
def test_changes_that_the_jitted_function_makes_are_seen(monkeypatch, steps):
    monkeypatch.setitem(globals(), "GAIN", 0.0)
    table, gain = np.zeros(1), 0.0
    mapped = xp.vectorize(lambda v: v + GAIN + table[0] + gain)

    def by_global(x):
        global GAIN
        for _ in range(steps):
            x = mapped(x)
            GAIN = 1.0
        return mapped(x)

    def by_array(x):
        for _ in range(steps):
            x = mapped(x)
            table[0] = 1
        return mapped(x)

    def by_closure(x):
        nonlocal gain
        for _ in range(steps):
            x = mapped(x)
            gain = 1.0
        return mapped(x)

    for earlier, f in enumerate((by_global, by_array, by_closure)):
        assert xp.jit(f)(np.zeros(1)) == steps + earlier * (steps + 1)


def test_pickling():
    assert pickle.loads(pickle.dumps(collatz_steps)) is collatz_steps
    restored = pickle.loads(pickle.dumps(xp.vectorize(helper, otypes=[np.float32])))
    assert_array_equal(restored([1.0]).compute(), np.float32([2]), strict=True)


def test_only_functions_with_loops_run_between_kernels():
    compiled = numba.njit("i8(i8)")(lambda n: n)
    kinds = {
        "vectorized": [checked_root, xp.vectorize(math.gamma), xp.vectorize(compiled)],
        "vectorized_with_loops": [collatz_steps, xp.vectorize(lambda n: np.ones(n).sum())],
    }
    for name, functions in kinds.items():
        for f in functions:
            assert f(xp.arange(1, 100_000))._node.op.name == name


def test_functions_with_loops_batch_loop_and_export():
    n, expected = np.array([[6, 7], [27, 1]]), [[8, 16], [111, 0]]
    assert_array_equal(xp.vmap(xp.vmap(collatz_steps))(n), expected)
    looped = xp.jit(
        lambda n: xp.scan(lambda _, k: (None, collatz_steps(k)), None, n)[1], strict=True
    )
    assert_array_equal(looped(n), expected)
    native, steps = xp.jit(collatz_steps).export(n), np.empty_like(n)
    table = np.array([n.ctypes.data, steps.ctypes.data], np.uintp)
    workspace = np.empty(native.workspace_bytes, np.uint8)
    assert native.ctypes(table.ctypes.data, workspace.ctypes.data) == 0
    assert_array_equal(steps, expected)


def test_the_earliest_error_of_a_function_with_loops_is_raised():
    @xp.vectorize
    def settle(x):
        if x > 3000:
            raise IndexError("late")
        if x == 3000:
            raise KeyError("early")
        for _ in range(200):
            x = np.cos(x)
        return x

    with xp.config(threads=3, backend="numba"), pytest.raises(KeyError, match="early"):
        settle(xp.arange(50_000.0)).compute()


@pytest.mark.skipif(sys.platform == "win32", reason="needs setitimer")
@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_signal_ends_an_element_that_never_would(tmp_path, threads):
    program = """
        import faulthandler, signal, numba, numpy as np, pytest, lazyarr as xp

        def steps(n):
            count = 0
            while n != 1:
                n, count = n // 2, count + 1
            return count

        def looped(n):
            for i in range(10 if n[0] else 10**15):
                n[1] += mapped(n[1] % 1000 + 1)

        def expire(*_):
            raise KeyboardInterrupt

        faulthandler.dump_traceback_later(120, exit=True)
        signal.signal(signal.SIGALRM, expire)
        mapped = xp.vectorize(steps)
        for call, size in [
            (xp.vectorize(numba.njit(steps)), 1),
            (xp.jit(mapped, strict=True), 50_000),
            (xp.jit(looped, strict=True), 100),
        ]:
            np.asarray(call(np.ones(size, int)))
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.2)
                np.asarray(call(np.zeros(size, int)))
    """
    (script := tmp_path / "script.py").write_text(textwrap.dedent(program))
    run_python(f"import runpy; runpy.run_path({str(script)!r})", LAZYARR_THREADS=threads)
