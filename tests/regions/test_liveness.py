"""A region drops a variable only if nothing can read it, and drops it then."""

import sys

import numpy as np
import pytest

import lazyarr
from lazyarr.jitting.regions import region
from tests.regions.test_programs import run

pytestmark = [
    pytest.mark.usefixtures("eagerly"),
    pytest.mark.filterwarnings("ignore:the matrix subclass"),
]

READERS = {
    "a query in a rare line": """
        import pandas as pd
        table = pd.DataFrame({"a": [1.0, 5.0, 9.0]})
        def f(x):
            for i in range(12):
                limit = x.sum() + i
                x = x * 0.5
                if i % 5 == 4:
                    print(table.query("a > @limit").size)
    """,
    "a query in a handler": """
        import pandas as pd
        table = pd.DataFrame({"a": [1.0, 5.0, 9.0]})
        def inner(x, k):
            limit = x.sum()
            print(end="")
            for i in range(50):
                try:
                    x[i % 4] += x[k[i]]
                except IndexError:
                    return table.query("a > @limit").size
        def f(x):
            return inner(x, np.arange(50))
    """,
    "a query in a helper": """
        import pandas as pd
        def above(x):
            return pd.DataFrame({"a": x}).query("a > @limit", level=1).values
        def f(x):
            limit = x.mean() + 0.25
            print(end="")
            return above(x)
    """,
    "a method that has the name of the user's": """
        import pandas as pd
        class Model:
            def query(self):
                return 1
        def f(x):
            limit = x.mean() + 0.25
            print(end="")
            return pd.Series([1.0]).to_frame("a").query("a < @limit").values
    """,
    "a callee that changes": """
        import itertools
        callees = itertools.chain([repr], itertools.repeat(eval))
        def inner(x, show):
            limit = x.mean() + 0.25
            print(end="")
            return show("limit")
        def f(x):
            return inner(x, next(callees))
    """,
    "another name for eval": """
        run = eval
        def f(x):
            limit = x.mean() + 0.25
            print(end="")
            return run("limit"), [*map(run, ["limit"])]
    """,
    "a matrix from text": """
        def f(x):
            a = np.outer(x, x)
            print(end="")
            return np.r_["a, a"]
    """,
    "an operator": """
        import sys
        class Peek:
            def __getitem__(self, name):
                return sys._getframe(1).f_locals[name]
        peek = Peek()
        def f(x):
            limit = x.mean() + 0.25
            print(end="")
            return peek["limit"]
    """,
    "a paused generator": """
        def steps(x):
            limit = x.mean() + 0.25
            yield
        def f(x):
            next(paused := steps(x))
            return paused.gi_frame.f_locals["limit"]
    """,
    "finally after a break": """
        def f(x):
            for i in (1, 2):
                try:
                    print(end="")
                    break
                finally:
                    y = x * 2
                    x[0] += 1
                y = 0
            return y
    """,
    "a swallowed error after a loop": """
        class Quiet:
            def __enter__(self):
                return self
            def __exit__(self, *error):
                return True
        quiet = Quiet()
        def inner(x, k):
            y = x * 2
            for i in range(50):
                x[i % 4] += 1
            with quiet:
                y = x[k[0]]
            return y
        def f(x):
            print(end="")
            return inner(x, np.array([9]))
    """,
    "a variable that had no value at first": """
        def f(x):
            for word in "a few more words than two".split():
                print(word)
                if x[0] > 0:
                    x = x + last
                x = x + 1
                print(word)
                last = x * 2
            return x
    """,
    "del": """
        def f(x):
            y = x * 2
            print(end="")
            del y
            return x
    """,
}


@pytest.mark.parametrize("name", READERS)
def test_a_variable_that_can_be_read_has_pythons_value(name, load, ran, capsys):
    def outcome(function):
        return [repr(function(np.arange(4.0))) for _ in range(3)], capsys.readouterr().out

    assert outcome(lazyarr.jit(load(READERS[name]).f)) == outcome(load(READERS[name]).f)
    assert ran


def test_a_handler_names_a_variable_of_a_compiled_function_in_text(load):
    module = load("""
        import pandas as pd
        table = pd.DataFrame({"a": [1.0, 5.0, 9.0]})
        def f(x, k):
            limit = x.sum()
            for i in range(50):
                try:
                    x[i % 4] += x[k[i]]
                except IndexError:
                    return table.query("a > @limit").size
    """)
    assert lazyarr.jit(module.f, strict=True)(np.ones(4), np.arange(50)) == 2


@pytest.fixture
def dropped(monkeypatch):
    names, assign = set(), region._assign

    def noting(frame, values):
        names.update(name for name, value in values.items() if value is region._DROPPED)
        return assign(frame, values)

    monkeypatch.setattr(region, "_assign", noting)
    return names


TEMPORARY = """
    import pandas as pd
    def report(x):
        print(np.round(x.sum(), 2))
    def f(x, then):
        try:
            pd.Series(x).median()
        except ValueError:
            pass
        for i in (1, 2):
            with np.errstate(all="ignore"):
                print(end="")
                t = x * 2
                x = t + 1
            report(x)
        return then["x"]
"""


def test_a_temporary_is_dropped_in_a_program_with_other_libraries(load, dropped):
    lazyarr.jit(load(TEMPORARY).f)(np.ones(3), {"x": 0})
    assert dropped == {"t"}


def test_a_reader_that_is_imported_later_finds_it(load, monkeypatch):
    jitted = lazyarr.jit(load(TEMPORARY.replace('then["x"]', 'then["t"]')).f)
    jitted(np.ones(3), {"t": 0})
    late = load(READERS["an operator"])
    monkeypatch.setitem(sys.modules, "late_reader", late)
    assert jitted(np.ones(3), late.peek).tolist() == [6, 6, 6]


SCRIPT = """
import numpy as np, sys
import helper
u = np.arange(5.0)
for i in range(20):
    t = u * 2
    u = t / 2 + 1
{}
"""
RUNNER = """
import runpy, sys
from lazyarr.jitting.regions import policy, region
policy.process.compiles_everything, assign = True, region._assign
def noting(frame, values):
    print(*(x for x in values if values[x] is region._DROPPED), file=sys.stderr, end="")
    return assign(frame, values)
region._assign = noting
from lazyarr.programs import command
try:
    command.main()
finally:
    print("ran" * bool(policy.process.region_runs), file=sys.stderr, end="")
"""
SCRIPT_READERS = {
    "import __main__": ("import __main__\ndef index(): print(__main__.t)", "helper.index()"),
    "at exit": (
        "import atexit, sys\natexit.register(lambda: print(sys.modules['__main__'].t))",
        "",
    ),
    "a computed name": (
        "def get(m): print(getattr(m, 'mod' + 'ules')['__main__'].t)",
        "helper.get(sys)",
    ),
    "timeit": ("", "import timeit; timeit.timeit('print(t)', 'from __main__ import t', number=1)"),
    "a late import": ("def show():\n    import late", "helper.show()"),
    "after an error": (
        "import atexit, __main__\natexit.register(lambda: print(__main__.s, __main__.i))",
        "for i in range(9):\n    s = u * i\n    u[i] = s[0]",
    ),
}


def outputs(folder, helper, ending):
    (folder / "script.py").write_text(SCRIPT.format(ending))
    (folder / "helper.py").write_text(helper)
    (folder / "late.py").write_text("from __main__ import t\nprint(t)")
    return run(folder, "-c", RUNNER, "script.py"), run(folder, "script.py")


@pytest.mark.parametrize("name", SCRIPT_READERS)
def test_another_module_reads_a_scripts_variables(name, tmp_path):
    ours, pythons = outputs(tmp_path, *SCRIPT_READERS[name])
    assert ours[:2] == pythons[:2] and "[" in ours[1] and "ran" in ours[2]


def test_a_script_and_its_helpers_that_read_nothing_drop_temporaries(tmp_path):
    ours, pythons = outputs(tmp_path, "import math\ndef show(x): print(x)", "helper.show(u)")
    assert ours[:2] == pythons[:2] and "t" in ours[2].removesuffix("ran").replace("i", "").split()
