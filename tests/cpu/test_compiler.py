"""Loading machine code: caching, freeing, threads, forks and other CPUs."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cachetools import LRUCache

from lazyarr.cpu.host import host
from lazyarr.cpu.llvm import toolchain
from lazyarr.cpu.llvm.builder import Function
from lazyarr.schedule.target import Target

x86_only = pytest.mark.skipif(not host().x86, reason="names x86 CPUs")


def adder(n, prefix=None):
    def make(symbol):
        function = Function(symbol, "i64", ["i64"])
        function.do(f"ret i64 {function.emit(f'add i64 {function.arguments[0]}, {n}')}")
        return function

    return f"{prefix or uuid.uuid4()} add {n}", make


def call(code, argument=100):
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(code.address)(argument)


def counts():
    return toolchain.statistics.compiled, toolchain.statistics.loaded


def start(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def output(process):
    text, _ = process.communicate(timeout=600)
    assert process.returncode == 0, text
    return text.strip()


def test_code_comes_from_memory_then_disk_then_the_compiler(monkeypatch):
    requests = [adder(n) for n in range(20)]
    compiled, loaded = counts()
    codes = toolchain.load([*requests, requests[0]])
    assert [call(code) for code in codes] == [*range(100, 120), 100]
    assert toolchain.load(requests) == codes[:20]
    assert counts() == (compiled + 20, loaded)
    toolchain._recent.clear()
    again = toolchain.load([requests[17], adder(50), requests[3]])
    assert [call(code) for code in again] == [117, 150, 103]
    assert counts() == (compiled + 21, loaded + 2)


def test_code_calls_its_helpers_libm_and_python():
    def make(symbol):
        helper = Function(f"{symbol}_cube_root", "double", ["double"])
        helper.do(f"ret double {helper.call('double', 'cbrt', ('double', helper.arguments[0]))}")
        function = Function(symbol, "ptr", ["double"])
        root = function.call("double", helper.name, ("double", function.arguments[0]))
        function.do(f"ret ptr {function.call('ptr', 'PyFloat_FromDouble', ('double', root))}")
        return [helper, function]

    (code,) = toolchain.load([(uuid.uuid4().hex, make)])
    assert ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_double)(code.address)(8.0) == 2.0


def test_compiler_survives_bad_ir():
    with pytest.raises(RuntimeError, match="parsing"):
        toolchain.load([adder("nonsense")])
    assert call(*toolchain.load([adder(1)])) == 101


def test_no_writable_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LAZYARR_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert call(*toolchain.load([adder(1)])) == 101


def test_evicted_code_is_freed_unless_it_is_held(monkeypatch):
    monkeypatch.setattr(toolchain, "_recent", LRUCache(1))
    (held,) = toolchain.load([adder(1)])
    dropped = toolchain.load([adder(2)])[0].image.engine
    for n in range(2):
        toolchain.load([adder(n)])
    assert dropped.closed
    assert call(held) == 101


def test_threads_compile_each_function_once():
    requests = [adder(n) for n in range(12)]
    compiled, _ = counts()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda i: call(*toolchain.load([requests[i % 12]])), range(48)))
    assert results == [100 + i % 12 for i in range(48)]
    assert counts()[0] == compiled + 12


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fork_while_another_thread_compiles():
    key, make = adder(1)
    compiling = threading.Event()

    def slowly(symbol):
        compiling.set()
        threading.Event().wait(0.2)
        return make(symbol)

    thread = threading.Thread(target=toolchain.load, args=([(key, slowly)],))
    thread.start()
    compiling.wait()
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            os._exit(call(*toolchain.load([adder(2)])))
        finally:
            os._exit(1)
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 102


FILL = """
from tests.cpu.test_compiler import adder, call, counts, toolchain
assert [call(*toolchain.load([adder(n, "shared")])) for n in range(20)] == list(range(100, 120))
print(*counts())
"""


NEIGHBOURS = """
import sys
from lazyarr.cpu.llvm import linker
from tests.cpu.test_compiler import Function, adder, call, toolchain

def caller(symbol):
    function = Function(symbol, "i64", ["i64"])
    function.do(f"ret i64 {function.call('i64', 'only_here', ('i64', '1'))}")
    return function

requests = [adder(1, "shared")]
if sys.argv[1:]:
    linker.bind("only_here", 8)
    requests.append(("caller", caller))
print(call(toolchain.load(requests)[0]))
"""


def test_a_kernel_loads_without_what_its_neighbour_called(cache_folder):
    assert output(start("-c", NEIGHBOURS, "both")) == output(start("-c", NEIGHBOURS)) == "101"


def test_six_processes_fill_one_cache(cache_folder):
    for process in [start("-c", FILL) for _ in range(6)]:
        assert sum(map(int, output(process).split())) == 20
    assert len(list(cache_folder.iterdir())) == 20
    assert output(start("-c", FILL)) == "0 20"
    if os.environ.get("NUMBA_CPU_NAME") != "generic":
        assert output(start("-c", FILL, NUMBA_CPU_NAME="generic")) == "20 0"


@x86_only
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("generic", Target(16, 16, fma=False, x86=True)),
        ("haswell", Target(32, 16, fma=True, x86=True)),
        ("skylake-avx512", Target(64, 32, fma=True, x86=True)),
    ],
)
def test_host_is_the_cpu_that_numba_is_told_to_target(name, expected):
    script = "from lazyarr.cpu.host import host; print(host())"
    expected = expected._replace(windows=os.name == "nt")
    assert output(start("-c", script, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES="")) == str(expected)


@pytest.mark.skipif(os.environ.get("NUMBA_CPU_NAME") == "generic", reason="already on one")
def test_functions_on_a_generic_cpu():
    names = ["accuracy", "exact_functions", "complex_functions"]
    files = [f"tests/cpu/test_{name}.py" for name in names]
    process = start(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", *files, NUMBA_CPU_NAME="generic"
    )
    assert " passed" in output(process)
