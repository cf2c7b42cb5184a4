"""What lazyarr assumes of the process around it: signals, limits, patches and odd installations."""

import gc
import os
import sys
import threading
import weakref
import zipfile

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import lazyarr as xp
from lazyarr.cpu import threads
from lazyarr.cpu.quota import cpu_quota
from lazyarr.runtime.blas import limited_blas
from tests.processes import ROOT, run_python

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
SECONDS = int(os.environ.get("LAZYARR_TEST_EXAMPLES", 20)) / 10

LARGE_SUM = """
    import threading, numpy as np, lazyarr as xp
    x = np.linspace(0, 1, 1_000_000)
    assert np.isclose(xp.jit(lambda x: np.sum(np.exp(x)))(x), np.exp(x).sum())
"""

INTERRUPTED = """
    import random, signal, time, numpy as np, lazyarr as xp
    random.seed(0)
    a = np.arange(1.0, 65.0)
    signal.signal(signal.SIGALRM, signal.default_int_handler)

    def survives(call, longest):
        try:
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, longest))
                call()
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            return False
        return True
"""


@linux_only
def test_ctrl_c_at_any_moment_of_first_calls(tmp_path):
    program = f"""
        def first_call():
            names = random.choices(["negative", "abs", "floor", "square", "ceil"], k=3)
            def f(module, x):
                u, v, w = (getattr(module, name) for name in names)
                return u(v(w(x + x) * x) - x) / x
            assert np.array_equal(xp.jit(lambda x: f(xp, x))(a), f(np, a))

        longest = 1e-3
        while not survives(first_call, longest):  # through the imports
            longest *= 1.1
        end = time.process_time() + {SECONDS}
        while time.process_time() < end:
            longest *= 0.8 if survives(first_call, longest) else 1.05
        first_call()
    """
    run_python(INTERRUPTED, program, LAZYARR_CACHE_DIR=str(tmp_path))


@linux_only
def test_ctrl_c_at_any_moment_of_vectorize():
    program = """
        def first_call():
            assert np.array_equal(xp.vectorize(lambda x: x + 1)(a), a + 1)

        longest = 1e-3
        while not survives(first_call, longest):  # through numba's import
            longest *= 1.2
        for _ in range(20):
            survives(first_call, 0.05)
        first_call()
    """
    run_python(INTERRUPTED, program)


@linux_only
def test_ctrl_c_does_not_wait_for_the_compiler():
    program = """
        import threading
        from lazyarr.cpu.shield import shielded

        go, finished = threading.Event(), []
        def work():
            signal.setitimer(signal.ITIMER_REAL, 1e-3)
            finished.append(go.wait(60))
        assert not survives(lambda: shielded(work), 1e6) and not finished
        go.set()
        assert shielded(lambda: finished) == [True]
    """
    run_python(INTERRUPTED, program)


def test_compiling_while_python_exits():
    program = """
        import atexit, numpy as np, lazyarr as xp
        atexit.register(lambda: print(xp.jit(lambda x: x + 1)(np.ones(1))))
    """
    assert run_python(program) == "[2.]"


@pytest.mark.parametrize("first", ["", "import lazyarr; lazyarr.jit"])
def test_green_threads(first):
    pytest.importorskip("gevent")
    patch = "from gevent import monkey; monkey.patch_all()"
    run_python(first, patch, LARGE_SUM, LAZYARR_THREADS="2")


@linux_only
@pytest.mark.parametrize("folder", [None, "~/kernels"])
def test_no_home_folder(tmp_path, folder):
    nobody = "import pwd; pwd.getpwuid = {}.__getitem__"
    gone = {"HOME": None, "XDG_CACHE_HOME": None, "LAZYARR_CACHE_DIR": folder}
    path = os.pathsep.join([str(ROOT), *sys.path])
    run_python(nobody, LARGE_SUM, cwd=tmp_path, PYTHONPATH=path, **gone)
    assert not list(tmp_path.iterdir())


def test_zipped_versions_keep_their_own_kernels(tmp_path):
    cache, counts = tmp_path / "cache", []
    for version in ("old", "new"):
        with zipfile.ZipFile(tmp_path / f"{version}.zip", "w") as archive:
            for path in (ROOT / "lazyarr").rglob("*.[pl][yl]"):
                archive.write(path, path.relative_to(ROOT))
            archive.writestr("lazyarr/cpu/change.py", f"# {version}")
        program = f"""
            import sys; sys.path.insert(0, {archive.filename!r})
            import numpy as np, lazyarr as xp
            assert ".zip" in xp.__file__ and xp.jit(lambda x: x + 1)(np.ones(1)) == 2
        """
        run_python(program, LAZYARR_CACHE_DIR=str(cache))
        counts.append(len(list(cache.rglob("*.lazyarr"))))
    assert counts[1] == 2 * counts[0] > 0


def test_numba_switched_off():
    program = """
        import pytest
        with pytest.raises(RuntimeError, match="NUMBA_DISABLE_JIT"):
            xp.vectorize(lambda v: v + 1)(x)
    """
    run_python(LARGE_SUM, program, NUMBA_DISABLE_JIT="1")


@pytest.mark.parametrize(
    ("omp", "numba", "expected"),
    [
        ("", "", 8),
        ("1", "", 1),
        ("", "2", 2),
        ("3,2", "", 3),
        ("1", "4", 4),
        ("0", "x", 8),
        ("99", "", 8),
    ],
)
def test_default_threads(monkeypatch, omp, numba, expected):
    monkeypatch.setattr(threads, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    monkeypatch.setenv("NUMBA_NUM_THREADS", numba)
    assert threads.usable_cpus() == expected


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, sys.maxsize),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "max 100000", "a/b/cpu.max": "1000 100000"}, 1),
        ("1:cpu:/outside", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, sys.maxsize),
        ("", {}, sys.maxsize),
    ],
)
def test_a_containers_quota(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(str(tmp_path)) == expected


def test_a_worker_process_starts_no_threads():
    unset = dict.fromkeys(["LAZYARR_THREADS", "NUMBA_NUM_THREADS"])
    program = "from lazyarr.cpu.threads import pool; print(len(pool.alarms))"
    assert run_python(LARGE_SUM, program, **unset, OMP_NUM_THREADS="1") == "0"


def test_workers_are_not_among_the_programs_threads():
    program = """
        from lazyarr.cpu.threads import pool
        assert pool.alarms and threading.enumerate() == [threading.main_thread()]
    """
    run_python(LARGE_SUM, program, LAZYARR_THREADS="2")


@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()",
        "atexit.register(work)",
    ],
)
def test_first_use_after_main_has_ended(start):
    program = """
        import atexit, threading, numpy as np, lazyarr as xp

        def inverses(a):
            return xp.scan(lambda a, _: (xp.linalg.inv(a), None), a, xp.arange(2))[0]

        def work():
            x = np.linspace(1, 0, 400_000).reshape(400, -1)
            assert np.isclose(xp.jit(lambda x: np.sum(np.exp(x)))(x), np.exp(x).sum())
            assert np.array_equal(xp.jit(lambda x: np.sort(x))(x), np.sort(x))
            assert np.allclose(xp.jit(inverses)(2 * np.eye(20)), 2 * np.eye(20))
            assert np.array_equal(xp.vectorize(lambda v: v + 1)(x), x + 1)
            assert np.isclose(xp.einsum("ij,ij,ij", *[xp.asarray(x)] * 3), (x**3).sum())
            print("done")
    """
    assert run_python(program, start, LAZYARR_THREADS="2") == "done"


def test_a_destructor_waits_for_no_thread_while_python_exits():
    program = """
        from lazyarr.cpu.shield import shielded
        least = xp.jit(lambda x: np.sort(np.exp(x))[0, 0], strict=True)

        class Last:
            def __del__(self, shielded=shielded, least=least, x=x.reshape(8, -1)):
                print(shielded(lambda: 2), float(least(x)))

        least(x.reshape(8, -1))
        last = Last()
    """
    assert run_python(LARGE_SUM, program, LAZYARR_THREADS="2") == "2 1.0"


@pytest.fixture
def blas_threads():
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.lib_controllers:
        pytest.skip("this BLAS has no limit to set")
    with blas.limit(limits=3):
        yield lambda: {library.num_threads for library in blas.lib_controllers}


def test_overlapping_limits_leave_blas_as_it_was(blas_threads):
    entered, leave = threading.Event(), threading.Event()

    def other():
        with xp.config(threads=2), limited_blas():
            entered.set()
            leave.wait()

    thread = threading.Thread(target=other)
    with xp.config(threads=1), limited_blas():
        thread.start()
        entered.wait()
        during = blas_threads()
    leave.set()
    thread.join()
    assert (during, blas_threads()) == ({1}, {3})
    with xp.config(threads=9), limited_blas():
        assert blas_threads() == {3}


def test_threads_limit_a_library_call(blas_threads, compiled):
    def look(x):
        return x * max(blas_threads())

    with xp.config(threads=1):
        assert xp.jit(lambda x: xp.callback(look, x, shape=(1,), dtype=float))(np.ones(1)) == 1
    assert blas_threads() == {3}


def test_workers_rest_while_a_loop_calls_a_library(compiled):
    seen = []

    def look(x):
        seen.append((threads.pool.in_use.locked(), threads.pool.words[threads._ACTIVE]))
        return x

    def step(x, _):
        return xp.sin(x) + xp.callback(look, x[0], shape=(), dtype=float), None

    x = expected = np.linspace(0, 1, 400_000)
    for _ in range(3):
        expected = np.sin(expected) + expected[0]
    with xp.config(threads=2):
        result = xp.jit(lambda x: xp.scan(step, x, xp.arange(3))[0])(x)
    assert np.allclose(result, expected)
    assert seen == [(True, 0)] * 3


@linux_only
def test_idle_memory_makes_room():
    program = """
        import resource
        from lazyarr.cpu.driver import driver
        from lazyarr.runtime.allocator import allocate

        def cap(spare):
            size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + spare, resource.RLIM_INFINITY))

        byte = np.dtype(np.uint8)
        driver()
        allocate((240 << 20,), byte)
        cap(100 << 20)
        allocate((250 << 20,), byte)  # the first block goes
        np.empty(260 << 20, byte)  # the second was not kept
    """
    run_python("import numpy as np", program)


def test_dropped_vectorized_functions_let_go_of_their_tables():
    def use(n):
        table = np.full(200_000, n)
        assert xp.jit(xp.vectorize(lambda i: table[i]))(np.arange(3))[0] == n
        return weakref.ref(table)

    tables = [use(n) for n in range(10)]
    gc.collect()
    assert sum(table() is not None for table in tables) <= 8
