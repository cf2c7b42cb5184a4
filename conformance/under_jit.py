"""Run other projects' installed tests with their code under `jit`, and with checking on.

    python conformance/under_jit.py cpython --every 1    all of CPython's tests of the language
    python conformance/under_jit.py numpy                one in 20 of NumPy's
    python conformance/under_jit.py scipy --plain        the same sample without lazyarr

Every statement that can be compiled is, however small. Further options go to pytest.
"""

import argparse
import collections
import gc
import importlib.util
import itertools
import signal
import sys
import zlib
from pathlib import Path

import pytest

import lazyarr
from lazyarr.jitting.checking import Check
from lazyarr.jitting.regions import policy, sites
from lazyarr.jitting.regions.region import Region

SUITES = {
    "cpython": (
        "test",
        "augassign binop bool builtin class compare complex contains contextlib dataclasses "
        "decorators descr dict dictcomps enumerate exceptions float funcattrs generators genexps "
        "grammar index int isinstance iter keywordonlyarg list listcomps long math "
        "named_expressions opcodes patma positional_only_arg pow property raise range richcmp "
        "scope set setcomps slice sort super tuple unary unpack with yield_from",
    ),
    "numpy": (
        "numpy",
        "_core/einsum _core/indexing _core/multiarray _core/numeric _core/scalarmath "
        "_core/shape_base _core/ufunc _core/umath fft/pocketfft lib/arraypad lib/arraysetops "
        "lib/function_base lib/index_tricks lib/nanfunctions lib/shape_base lib/stride_tricks "
        "lib/twodim_base lib/type_check linalg/linalg",
    ),
    "scipy": (
        "scipy",
        "fft/basic integrate/quadrature linalg/basic linalg/decomp_cholesky linalg/matfuncs "
        "signal/signaltools special/basic special/logsumexp stats/stats",
    ),
}
LEFT_OUT = {"PtyTests", "test_compile_top_level_await", "test_multiprocess"}
"""They open a terminal, an event loop's sockets or a pool of processes."""
MAX_VISITS = 1000
"""After a test has weighed or entered this many regions, the rest of it runs as Python.

A visit at each tiny statement would make a loop of many steps take minutes.
"""


def files_of(suite: str) -> list[Path]:
    package, names = SUITES[suite]
    root, paths = Path(importlib.util.find_spec(package).origin).parent, []
    for folder, _, name in (each.rpartition("/") for each in names.split()):
        path = root / folder / ("tests" if folder else "") / f"test_{name}"
        paths.append(path / "__init__.py" if path.is_dir() else path.with_suffix(".py"))
    return [path for path in paths if path.exists()]


def time_out(*_: object) -> None:
    pytest.fail("it has used up its CPU time")


class Plugin:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.counts = options, collections.Counter[str]()

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [
            item
            for item in items
            if zlib.crc32("::".join(item.listnames()[-2:]).encode()) % self.options.every == 0
            and not item.get_closest_marker("slow")
            and LEFT_OUT.isdisjoint(name.partition("[")[0] for name in item.listnames())
        ]

    @pytest.fixture(autouse=True)
    def time_limit(self):
        gc.freeze()  # many tests collect, and would each time walk the syntax trees of all
        signal.signal(signal.SIGPROF, time_out)
        signal.setitimer(signal.ITIMER_PROF, self.options.timeout, 1)  # a test may swallow it
        yield
        signal.setitimer(signal.ITIMER_PROF, 0)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Function):
        self.counts["ran"] += 1
        if self.options.plain:
            return (yield)
        checks, run, depth = [], Check.run, sys.getrecursionlimit()
        visits, run_region, postpone = itertools.count(), Region.run, sites._Site.postpone

        def is_early() -> bool:
            policy.process.compiles_everything = next(visits) < MAX_VISITS
            return policy.process.compiles_everything

        with (
            pytest.MonkeyPatch.context() as patch,
            lazyarr.config(check=True, backend=self.options.backend),
        ):
            patch.setattr(policy.process, "compiles_everything", True)
            patch.setattr(Check, "run", lambda *given: checks.append(1) or run(*given))
            patch.setattr(
                Region, "run", lambda *x, **y: run_region(*x, **y) if is_early() else None
            )
            patch.setattr(sites._Site, "postpone", lambda *x: (is_early(), postpone(*x)))
            patch.setattr(item, "obj", lazyarr.jit(item.obj))
            try:
                return (yield)
            finally:
                sys.setrecursionlimit(depth)
                self.counts["ran compiled code"] += bool(checks)

    def pytest_terminal_summary(self, terminalreporter) -> None:
        terminalreporter.line(", ".join(f"{n} {what}" for what, n in self.counts.items()))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--every", type=int, default=20, help="run one test in this many")
    parser.add_argument("--backend", default="auto", help="`numpy` tests capture alone, sooner")
    parser.add_argument("--plain", action="store_true", help="to see what fails without lazyarr")
    parser.add_argument("--timeout", type=float, default=60, help="CPU seconds for each test")
    options, others = parser.parse_known_args()
    files = files_of(options.suite)
    flags = ["-q", "-pno:cacheprovider", "--disable-warnings", "--tb=line", "--assert=plain"]
    flags += ["--continue-on-collection-errors", f"--rootdir={files[0].parent}"]
    flags += ["-opython_classes=None"] * (options.suite == "cpython")  # the others are mixins
    return pytest.main([*map(str, files), *flags, *others], plugins=[Plugin(options)])


if __name__ == "__main__":
    sys.exit(main())
