"""`python -m lazyarr` against `python`, and the notebook cell."""

import os
import py_compile
import subprocess
import sys
import textwrap
import zipapp

import pytest

from tests.processes import ROOT, run_python

HOT = """
import numpy as np
u = np.arange(40.0)
for n in range(150_000):
    u[1:] = 0.5 * (u[1:] + u[:-1]) + 0.01 * np.cos(u[1:])
    if n % 50_000 == 0:
        print(n, round(u.sum(), 4))
"""
SCRIPTS = {
    "surroundings": """
        '''The docstring.'''
        from __future__ import annotations
        import sys, helper
        for i in range(3):
            size: Unknown = i
        print(sys.argv, sys.path[0], __file__, __name__, __doc__, __spec__, helper.twice(2))
        print(sorted(globals()), sys.modules["__main__"].size)
        print("lazyarr.capture.entry" in sys.modules)
        sys.exit(3)
    """,
    "traceback": """
        import helper
        def f(n):
            for i in range(n):
                helper.twice(None if i == 2 else i)
        f(5)
    """,
    "global in a comprehension": """
        import numpy as np
        def force():
            return np.array([np.sin(k * t) for k in (1.0, 2.0)])
        u = np.zeros(2)
        for i in range(200_000):
            t = i * 1e-5
            u = u + force()
        print(u.round(1))
    """,
    "its own limit on threads": """
        import os, sys
        print("numpy" in sys.modules)
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        import numpy, threadpoolctl
        print([pool["num_threads"] for pool in threadpoolctl.threadpool_info()])
    """,
    "a long expression": "x = 1.0\nprint(" + " + ".join(["x"] * 1500) + ")",
    "a warning is shown once": "import warnings\ndef old(): warnings.warn('old')\nold()"
    + HOT
    + "old()",
    "the deepest recursion": """
        import sys, numpy as np
        def depth(n):
            np.ones(1000) * 2
            return n and depth(n - 1) + 1
        for limit in (sys.getrecursionlimit(), 2000):
            sys.setrecursionlimit(limit)
            print(limit, depth(limit - 8))
    """,
    "no compiler": "import sys\nsys.modules['cachetools'] = None" + HOT,
    "a file that is left open": """
        import sys, numpy as np
        class Log:
            def __init__(self):
                self.file, self.cycle = open(sys.stdout.fileno(), "w", closefd=False), self
            def __del__(self):
                self.file.write("the last line")
                self.file.flush()
        log = Log()
        u = np.ones(50)
        for i in range(200_000):
            u = u * 0.999 + np.sin(u) * 0.001
    """,
    "syntax error": "x = (",
    "message": "raise SystemExit('stopped')",
    "interrupt": "raise KeyboardInterrupt",
    "timeout in a loop without effects": """
        import signal, numpy as np
        def out_of_time(*_):
            raise TimeoutError
        def solve(u):
            for i in range(10**11):
                u = u * 0.999 + np.sin(u) * 0.001
        if hasattr(signal, "alarm"):
            signal.signal(signal.SIGALRM, out_of_time)
            signal.alarm(2)
            try:
                solve(np.ones(50))
            except TimeoutError:
                print("timed out")
    """,
    "processes": """
        import multiprocessing, pickle
        class Point:
            def norm(self):
                return 5
        def work(n):
            return sum(i for i in range(n)), Point()
        def main():
            assert pickle.loads(pickle.dumps(work)) is work
            for method in sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()}):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print([(total, point.norm()) for total, point in pool.map(work, [3, 4])])
        if __name__ == "__main__":
            main()
    """,
}


def run(folder, *arguments):
    command, environment = [sys.executable, *arguments], os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_runs_as_under_python(name, tmp_path):
    (folder := tmp_path / "a folder").mkdir()
    (folder / "script.py").write_text(textwrap.dedent(SCRIPTS[name]))
    (folder / "helper.py").write_text("def twice(x):\n    return 2 * x")
    arguments = [os.path.join("a folder", "script.py"), "--report", "--", "-m"]
    assert run(tmp_path, "-m", "lazyarr", *arguments) == run(tmp_path, *arguments)


COUNT = """
import sys
if policy := sys.modules.get("lazyarr.jitting.regions.policy"):
    assert policy.process.region_runs, "nothing was compiled"
"""


@pytest.mark.parametrize("name", ["token", "queue", "random", "heapq", "tempfile", "dataclasses"])
def test_a_module_beside_the_script_is_the_scripts_alone(name, tmp_path):
    (tmp_path / f"{name}.py").write_text("print('imported')\nPRICE = 6")
    own = f"import {name}\nprint({name}.PRICE)\n"
    before = own * (name != "token")  # NumPy itself needs that one
    for script in (own, before + HOT + COUNT + before, HOT + COUNT + before):
        (tmp_path / "run.py").write_text(script)
        if (expected := run(tmp_path, "run.py"))[0] == 0:
            assert run(tmp_path, "-m", "lazyarr", "run.py") == expected


ENDINGS = {
    "nothing": "",
    "a file in a global": "file = open('out', 'w'); file.write('kept')\ndef cycle(): pass",
    "a file in a cycle": "c = [open('out', 'wb', 0)]; c.append(c); c[0].write(b'kept')",
    "a compressed file": "import gzip\nfile = gzip.open('out', 'wt'); file.write('kept')",
    "a replaced stream": "import sys; sys.stdout = open('out', 'w'); print('kept')",
    "a generator": "def g():\n try: yield\n finally: print('closed')\nnext(it := g())",
}


@pytest.mark.parametrize("name", ENDINGS)
def test_an_exit_loses_nothing(name, tmp_path):
    (tmp_path / "run.py").write_text(ENDINGS[name])

    def outcome(*options):
        (tmp_path / "out").write_text("")
        return run(tmp_path, *options, "run.py"), (tmp_path / "out").stat().st_size

    assert outcome("-m", "lazyarr") == outcome()


def test_a_script_may_change_its_path(tmp_path):
    script = "import sys, numpy\nsys.path[:] = ['plugins']" + HOT + COUNT
    (tmp_path / "run.py").write_text(script)
    assert run(tmp_path, "-m", "lazyarr", "run.py") == run(tmp_path, "run.py")


@pytest.mark.parametrize("name", ["app", "app.pyz", "app.pyc"])
def test_a_folder_an_archive_and_bytecode_run_as_under_python(name, tmp_path):
    (tmp_path / "app").mkdir()
    source = "import sys\nprint(sys.argv, sys.path[0], __name__, __file__)"
    (main := tmp_path / "app" / "__main__.py").write_text(source)
    zipapp.create_archive(tmp_path / "app", tmp_path / "app.pyz")
    py_compile.compile(main, tmp_path / "app.pyc")
    assert run(tmp_path, "-m", "lazyarr", name, "x") == run(tmp_path, name, "x")


RELAX = """
import numpy as np
def relax(rate, u=None):
    u = np.linspace(0, 1, 20_000) if u is None else u.copy()
    for _ in range(3000):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
    return (u.std() - 0.2) ** 2
"""
CALLERS = {
    "an optimiser": """
        from scipy.optimize import minimize_scalar
        found = minimize_scalar(lambda x: relax(x), bounds=(0, 0.4), options={"maxiter": 4})
        print(round(found.x, 3))
    """,
    "a library that keeps it": """
        import inspect, pickle, cloudpickle, numba, installed
        code, caller = relax.__code__, installed.Caller(relax)
        print(round(caller.run(), 6), caller.function is relax)
        print(inspect.signature(relax), inspect.getsource(relax))
        assert pickle.loads(pickle.dumps(relax)) is relax
        installed.Caller(relax)
        assert b"lazyarr." not in cloudpickle.dumps(relax)
        installed.Caller(relax)
        assert relax.__code__ is code
        installed.Caller(relax)
        print(sorted(inspect.getclosurevars(relax).unbound))
        installed.Caller(relax)
        assert dict(inspect.getmembers(relax))["__code__"] is code
        def double(x):
            return 2 * x + abs(x)
        installed.Caller(double)
        print(numba.njit(double)(2.0))
    """,
    "an installed library": """
        import installed
        field = np.linspace(0, 1, 20_000)
        print([round(installed.relax(0.1, field), 6) for _ in range(2)])
    """,
    "an import inside a function": """
        def measure(rate):
            from installed import relax
            field = np.linspace(0, 1, 20_000)
            return relax(rate, field)
        print([round(measure(0.1), 6) for _ in range(2)])
    """,
    "a pool": """
        import multiprocessing, os
        if hasattr(os, "fork"):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(pool.map(relax, [0.1, 0.2])[0].round(6))
                print(pool.apply(exec, (COUNT,)))
        raise SystemExit
    """,
}


@pytest.mark.parametrize("name", CALLERS)
def test_hot_code_is_compiled_whoever_calls_it(name, tmp_path):
    (packages := tmp_path / "site-packages").mkdir()
    caller = """
        class Caller:
            def __init__(self, function):
                self.function = function
            def run(self):
                return sum(map(self.function, [0.1, 0.2]))
    """
    (packages / "installed.py").write_text(RELAX + textwrap.dedent(caller))
    start = f"import sys, scipy.optimize\nsys.path.append({str(packages)!r})\nCOUNT = {COUNT!r}"
    (tmp_path / "run.py").write_text(start + RELAX + textwrap.dedent(CALLERS[name]) + COUNT)
    expected = run(tmp_path, "run.py")
    assert expected[0] == 0
    assert run(tmp_path, "-m", "lazyarr", "run.py") == expected


def test_a_loop_that_fails_leaves_its_variables_and_pythons_traceback(tmp_path):
    source = """
        import atexit, numpy as np
        x = np.arange(600_000)
        atexit.register(lambda: print(m))
        for m in range(700_000):
            m = int(x[m]) % 7
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(source))
    assert run(tmp_path, "-m", "lazyarr", "script.py") == run(tmp_path, "script.py")


def test_a_module_runs_as_under_python(tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "__init__.py").write_text("VALUE = 7")
    source = "import sys\nfrom . import VALUE\nprint(VALUE, sys.argv, __spec__.name, sys.path[0])"
    (package / "__main__.py").write_text(source)
    arguments = ["-m", "package", "x"]
    assert run(tmp_path, "-m", "lazyarr", *arguments) == run(tmp_path, *arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "usage"), (["--fast", "a.py"], "--fast"), (["missing.py"], "can't open file")],
)
def test_bad_arguments_are_named(arguments, message, tmp_path):
    status, _, errors = run(tmp_path, "-m", "lazyarr", *arguments)
    assert status == 2
    assert message in errors


def test_the_report_gives_compiled_and_plain_lines(tmp_path):
    (tmp_path / "script.py").write_text(HOT + "import time\nfor _ in u:\n    time.sleep(0.02)")
    status, output, report = run(tmp_path, "-m", "lazyarr", "--report", "script.py")
    assert (status, output) == run(tmp_path, "script.py")[:2]
    summary, rows = report.splitlines()[:3], report.splitlines()[3:]
    assert "compiled" in summary[1] and "capturing and compiling" in summary[2]
    assert "plain     script.py:10" in rows[0]
    assert "why: " in rows[1] and len(rows) < 20


def test_the_cell_shares_its_variables_and_shows_its_value():
    output = run_python(f"""
        from IPython.core.interactiveshell import InteractiveShell
        from lazyarr.jitting.regions import policy
        shell = InteractiveShell.instance()
        shell.run_cell("%load_ext lazyarr").raise_error()
        result = shell.run_cell("%%lazyarr\\n" + {HOT!r} + "n + 1")
        print(result.result, shell.user_ns["n"], policy.process.region_runs)
        assert shell.run_cell("%%lazyarr\\n1 + 1;").result is None
        print(type(shell.run_cell("%%lazyarr\\nu[99]").error_in_exec).__name__)
    """)
    assert "150000 149999 3" in output
    assert output.endswith("IndexError")
