"""`python -m lazyarr` against `python`, and the notebook cell."""

import os
import subprocess
import sys
import textwrap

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
        print(type(shell.run_cell("%%lazyarr\\nu[99]").error_in_exec).__name__)
    """)
    assert "150000 149999 3" in output
    assert output.endswith("IndexError")
