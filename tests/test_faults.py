"""Each fault ends in the right answer or a clear error, and leaves the library usable."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as xp

DATA = np.arange(35.0).reshape(5, 7)
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


@pytest.fixture(autouse=True)
def still_usable():
    yield
    with xp.config(backend="numba"):
        assert float(xp.sum(xp.arange(100_000) * 2)) == 99_999 * 100_000


def start(script):
    """Run `script` in a process whose worker threads have been started."""
    prelude = """
        import os, signal, sys, numpy as np, lazyarr as xp
        signal.signal(signal.SIGINT, signal.default_int_handler)
        xp.config(backend="numba", threads=2)
        def check():
            assert float(xp.sum(xp.asarray(np.ones(1 << 20)) * 2)) == 1 << 21
        check()
    """
    source = textwrap.dedent(prelude) + textwrap.dedent(script)
    root = Path(__file__).parent.parent
    return subprocess.Popen(
        [sys.executable, "-c", source], cwd=root, stdout=subprocess.PIPE, text=True
    )


def finish(process):
    try:
        output = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    assert process.returncode == 0
    return output.split()


def test_eight_threads_compute_and_compile_at_once():
    data = np.arange(100_000)
    shared = xp.asarray(data) * 3 + 1
    step = xp.jit(lambda x, n: x % (n + 2) + x // 7)
    barrier = threading.Barrier(8)

    def work(n):
        barrier.wait()
        with xp.config(backend="numba"):
            for _ in range(3):
                own = data.astype(["i4", "i8", "f4", "f8"][n % 4])
                assert_array_equal(step(own, n), own % (n + 2) + own // 7)
                assert int(xp.sum(shared + n)) == np.sum(data * 3 + 1 + n)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_settings_and_traces_belong_to_their_thread():
    def elsewhere():
        return float(xp.sum(xp.zeros(2) / xp.zeros(2)))

    def f(x):
        with ThreadPoolExecutor(1) as pool:
            assert np.isnan(pool.submit(elsewhere).result())
        return x + 1

    with xp.config(debug_nans=True):
        assert_array_equal(xp.jit(f)(DATA), DATA + 1)


@posix
def test_a_fork_after_computing_and_an_exit_with_workers_alive():
    process = start("""
        if (child := os.fork()) == 0:
            signal.alarm(100)
            check()
            print(int(xp.jit(lambda x: xp.max(x * x))(np.arange(1 << 20))), flush=True)
            sys.exit()
        print(os.waitpid(child, 0)[1])
        check()
    """)
    assert finish(process) == [str((2**20 - 1) ** 2), "0"]


@posix
def test_ctrl_c_in_a_long_computation():
    process = start("""
        import threading
        @xp.jit
        def hours(x):
            return xp.sum(xp.sin(x[:, None] * x))
        hours(np.ones(1 << 10))
        threading.Timer(1, os.kill, (os.getpid(), int(signal.SIGINT))).start()
        try:
            hours(np.arange(1 << 22, dtype=float))
        except KeyboardInterrupt:
            print("interrupted")
        check()
    """)
    assert finish(process) == ["interrupted"]


def test_a_result_too_large_for_memory(backend):
    x = xp.broadcast_to(xp.arange(1024.0), (2**40, 1024))
    with pytest.raises(MemoryError, match=r"8\.0+ PiB|9,?007,?199,?254,?740,?992"):
        (x + 1).compute()


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (lambda: xp.zeros((1,) * 65), "64 dimensions"),
        (lambda: xp.zeros((1,) * 64)[None], "64 dimensions"),
        (lambda: xp.zeros((2**32, 2**31)), "too big"),
        (lambda: xp.zeros((2**32, 1)) + xp.zeros(2**32), "too big"),
        (lambda: xp.zeros((2**32, 1)) @ xp.zeros((1, 2**32)), "too big"),
        (lambda: xp.concat([xp.zeros(2**62, dtype=xp.int8)] * 2), "too big"),
    ],
)
def test_impossible_shapes_are_refused_when_recorded(record, message):
    with pytest.raises(ValueError, match=message):
        record()


def test_arrays_past_two_to_the_31_index_correctly(compiled):
    data = np.zeros(2**31 + 2**21, np.int8)  # only the pages that are touched take memory
    data[-5:] = [1, 2, 3, 4, 5]
    x, index = xp.asarray(data), np.array([2**31 + 2**21 - 2, -1, 7])
    assert_array_equal((x[index] + 1).compute(), [5, 6, 1])
    assert_array_equal((x[-6:] * 2).compute(), data[-6:] * 2)
    last_column = xp.reshape(x, (-1, 2**21))[:, -1]
    assert (int(xp.argmax(last_column)), int(xp.sum(last_column))) == (2**10, 5)
    assert int(xp.max(xp.arange(2**31 + 5) ^ 1)) == 2**31 + 5


def unaligned(_):
    array = np.empty(DATA.nbytes + 1, np.uint8)[1:].view(float).reshape(DATA.shape)
    array[...] = DATA
    return array


def field(_):
    records = np.zeros(DATA.shape, [("flag", "u1"), ("value", "f8")])
    records["value"] = DATA
    return records["value"]


def memory_mapped(folder):
    np.save(folder / "data.npy", DATA)
    return np.load(folder / "data.npy", mmap_mode="r")


ODD_INPUTS = {
    "byte_swapped": lambda _: DATA.astype(DATA.dtype.newbyteorder()),
    "unaligned": unaligned,
    "field": field,
    "fortran": lambda _: np.asfortranarray(DATA),
    "negative_strides": lambda _: DATA[::-1, ::-1],
    "zero_stride": lambda _: np.broadcast_to(DATA[1], DATA.shape),
    "read_only": lambda _: np.frombuffer(DATA.tobytes()).reshape(DATA.shape),
    "memory_mapped": memory_mapped,
}


@pytest.mark.parametrize("name", ODD_INPUTS)
def test_odd_inputs_give_the_same_result_as_clean_ones(backend, name, tmp_path):
    def f(x):
        return x * 2 + x[::-1], x.sum(axis=0), x @ x.T, x.reshape(-1)[3:], x[[4, 0], [1, 6]]

    odd = ODD_INPUTS[name](tmp_path)
    expected = f(np.array(odd, dtype=float, order="C"))
    for results in (xp.jit(f)(odd), xp.compute(*f(xp.asarray(odd)))):
        for result, wanted in zip(results, expected, strict=True):
            assert_allclose(result.astype(result.dtype.type), wanted, rtol=0, strict=True)


@pytest.mark.parametrize(
    ("array", "name"),
    [
        (np.ma.masked_array([1.0]), "masked"),
        (np.ones(1, np.float16), "float16"),
    ],
)
def test_unsupported_arrays_are_refused_by_name(array, name):
    assert xp.jit(lambda x: x)(array) is array
    with pytest.raises(TypeError, match=name):
        xp.asarray(array)
    if name != "masked":  # which has its own arithmetic
        with pytest.raises(TypeError, match=name):
            xp.ones(1) + array


@pytest.mark.parametrize(
    "use", [lambda y: y + 1, xp.compute, np.asarray, xp.jit(abs), lambda y: xp.jit(lambda: y * 2)()]
)
def test_an_escaped_value_names_the_line_that_made_it(use):
    def leak(x):
        leaked.append(x * 2)

    leaked = []
    xp.vmap(leak)(DATA)
    line = leak.__code__.co_firstlineno + 1
    with pytest.raises(ValueError, match=f"test_faults.py:{line} while vmap"):
        use(leaked[0])


def test_a_function_that_raises_while_traced_can_be_called_again():
    f = xp.jit(lambda x, n: x * (1 / n))
    with pytest.raises(ZeroDivisionError):
        f(DATA, 0)
    assert_array_equal(f(DATA, 2), DATA / 2)
