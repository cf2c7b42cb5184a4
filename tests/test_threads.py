"""Threads that share functions, plans and pools. Python without the GIL is the real trial."""

import os
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazyarr as xp
from tests.processes import run_python

ROUNDS = int(os.environ.get("LAZYARR_TEST_EXAMPLES", 6))
THREADS = 4


@xp.jit
def smooth(x, scale):
    return xp.concat([x[:1], (x[1:] + x[:-1]) * scale])


@xp.jit
def decay(x):
    return xp.scan(lambda total, step: (total / 2 + step, None), 0.0, x)[0]


@xp.jit
def double(x):
    x *= 2


@xp.custom_jvp
def cube(x):
    return x**3


cube.defjvp(lambda primals, tangents: (cube(*primals), 3 * primals[0] ** 2 * tangents[0]))


def doubled(x):
    double(y := x.copy())
    return y


def halves(x):
    return 0.5 ** np.arange(len(x))[::-1]


JOBS = {
    "jit": (lambda x: smooth(x, x[0]), lambda x: np.r_[x[0], (x[1:] + x[:-1]) * x[0]]),
    "writes": (doubled, lambda x: 2 * x),
    "scan": (decay, lambda x: x @ halves(x)),
    "gradient of a scan": (xp.grad(decay), halves),
    "custom rule": (xp.grad(lambda x: xp.sum(cube(x))), lambda x: 3 * x**2),
    "vmap": (xp.vmap(xp.grad(xp.sin)), np.cos),
    "pool": (
        xp.jit(lambda x: (x[:, None] * xp.ones(100_000)).cumsum(axis=1)[:, -1]),
        lambda x: x * 100_000,
    ),
}


@pytest.mark.parametrize("name", JOBS)
def test_threads_get_their_own_answers(name):
    ours, theirs = JOBS[name]
    together = threading.Barrier(THREADS)

    def work(thread):
        together.wait()
        for step in range(ROUNDS):
            x = np.arange(3.0 + step % 5) + thread + step
            assert_allclose(np.asarray(ours(x)), theirs(x))

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(work, range(THREADS)))
    finally:
        sys.setswitchinterval(usual)


def test_threads_whose_first_journals_come_at_once(tmp_path):
    program = """
        import contextlib
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        import lazyarr as xp

        @xp.jit(strict=True)
        def bump(a, row):
            for _ in range(20):
                a[row] += 1
            if a[row, -1] < 0:
                raise OverflowError

        def work(row):
            for _ in range(100):
                with contextlib.suppress(OverflowError):
                    bump(a, row)

        a = np.zeros((4, 50_000))
        a[0, -1] = -1e9
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(4)))
        print(a[:, 0].tolist())
    """
    (tmp_path / "rows.py").write_text(textwrap.dedent(program))
    found = run_python("import rows", cwd=tmp_path, LAZYARR_CACHE_DIR=str(tmp_path / "cache"))
    assert found == str([2000.0] * 4)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads a function that the wheels export")
def test_openblas_stops_spinning_once_kernels_use_threads():
    program = """
        import ctypes, os, numpy as np, lazyarr as xp
        timeout = ctypes.CDLL(np._core._multiarray_umath.__file__).openblas_thread_timeout
        x = np.random.default_rng(0).random((600, 600))
        before, product = timeout(), x @ x
        with xp.config(threads=2):
            xp.jit(np.tanh)(x)
        assert (before, timeout()) == (0, 16) and (x @ x == product).all()
        assert os.system('test -z "$OPENBLAS_THREAD_TIMEOUT"') == 0
    """
    run_python(program, OPENBLAS_THREAD_TIMEOUT=None)
