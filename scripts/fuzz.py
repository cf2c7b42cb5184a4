"""Run many random programs of each fuzzer, and count those that compile, differ or crash.

    python scripts/fuzz.py -n 20000                  every fuzzer, from seed 0
    python scripts/fuzz.py slices --start 417 -n 1   one program again

A fuzzer is a Hypothesis test, and a seed decides all that it draws. The programs run between guard
pages in a child process, which is started again after a crash. A program counts as compiled if it
passed and made machine code.
"""

import argparse
import collections
import faulthandler
import os
import random
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import pytest
from hypothesis import given, settings

ROOT = Path(__file__).resolve().parent.parent
FUZZERS = {
    "programs": "test_random_programs.py::test_program_agrees_with_numpy",
    "control": "test_random_programs.py::test_program_with_loops_and_branches_agrees_with_numpy",
    "eager": "test_random_programs.py::test_program_that_runs_at_once_agrees_with_numpy",
    "writes": "jit/test_random_writes.py::test_arguments_and_results_are_numpys",
    "functions": "jit/test_any_function.py::test_random_function",
    "loops": "test_parallel_loops.py::test_random_loops_agree_with_python",
    "slices": "ragged/test_random_slices.py::test_loops_over_slices_agree_with_numpy",
    "gradients": "ragged/test_random_gradients.py::test_gradient_agrees_with_a_complex_step",
    "regions": "regions/test_random_functions.py::test_functions",
    "scripts": "regions/test_random_functions.py::test_scripts",
}
OUTCOMES = ["compiled", "plain", "differing", "crashed"]
_ENTROPY_BYTES = 1 << 14
_HANG_SECONDS = 120


def read_log(log: Path) -> dict[int, str]:
    """Return each seed's outcome. A seed is logged as crashed until it has finished."""
    return {int(seed): outcome for seed, outcome in map(str.split, log.read_text().splitlines())}


class Child:
    """A pytest plugin, so that a fuzzer has its fixtures. Its variants take seeds in turn."""

    def __init__(self, seeds: range, log: Path) -> None:
        self.seeds, self.log, self.done = seeds, log, read_log(log)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool:
        from lazyarr.cpu.driver import driver
        from lazyarr.cpu.llvm import toolchain
        from tests import guard_pages

        variants, handle = pyfuncitem.session.items, pyfuncitem.obj.hypothesis
        fixtures = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
        guards_itself = hasattr(pyfuncitem.module, "guard_pages")
        drawn, loads, load = [], [], toolchain.load

        @settings(database=None)
        @given(**handle._given_kwargs)
        def draw(**arguments: object) -> None:
            drawn.append(None)
            with guard_pages.guard_pages(None if guards_itself else side):
                loads.clear()
                handle.inner_test(**fixtures, **arguments)

        driver()
        with self.log.open("a", buffering=1) as log, pytest.MonkeyPatch.context() as patch:
            patch.setattr(toolchain, "load", lambda *given: loads.append(None) or load(*given))
            patch.setattr(toolchain, "_disk", lambda: None)  # few programs would be met again
            patch.setattr(toolchain, "MEMORY_ENTRIES", 4096)
            for seed in self.seeds:
                if seed in self.done or variants[seed % len(variants)] is not pyfuncitem:
                    continue
                print(seed, "crashed", file=log)
                faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
                rng = random.Random(seed)
                side = rng.choice(guard_pages.SIDES)
                try:
                    drawn.clear()
                    while not drawn:  # some bytes make no example
                        draw.hypothesis.fuzz_one_input(rng.randbytes(_ENTROPY_BYTES))
                    print(seed, "compiled" if loads else "plain", file=log)
                except (Exception, pytest.fail.Exception):
                    print(seed, "differing", file=log)
                    print(f"seed {seed} differs:\n{traceback.format_exc(-4)}", file=sys.stderr)
        faulthandler.cancel_dump_traceback_later()
        return True


def fuzz(name: str, seeds: range, log: Path) -> dict[int, str]:
    log.write_text("")
    command = [sys.executable, __file__, name, f"--start={seeds.start}", f"-n={len(seeds)}"]
    outcomes: dict[int, str] = {}
    while len(outcomes) < len(seeds):
        child = subprocess.run([*command, f"--log={log}"], stdout=subprocess.PIPE, text=True)
        before, outcomes = outcomes, read_log(log)
        last = next(reversed(outcomes), None)
        if outcomes == before or (child.returncode and outcomes[last] != "crashed"):
            sys.exit(f"{child.stdout}\n{name} failed outside any program")
        if child.returncode:
            print(f"seed {last} crashed", file=sys.stderr)
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("fuzzers", nargs="*", help=f"any of: {', '.join(FUZZERS)}")
    parser.add_argument("-n", type=int, default=200, help="programs for each fuzzer")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--log", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.fuzzers if name not in FUZZERS]:
        parser.error(f"there is no fuzzer called {unknown[0]}")
    seeds = range(options.start, options.start + options.n)
    if options.log:
        test = f"{ROOT / 'tests'}/{FUZZERS[options.fuzzers[0]]}"
        flags = ["-qs", "-pno:cacheprovider", "--disable-warnings"]
        return pytest.main([test, *flags], plugins=[Child(seeds, options.log)])
    failed = False
    print(f"{'':10}", *(f"{title:>10}" for title in [*OUTCOMES, "CPU s"]), " first failing seeds")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LAZYARR_CACHE_DIR"] = folder
        for name in options.fuzzers or FUZZERS:
            start = sum(os.times()[:4])
            outcomes = fuzz(name, seeds, Path(folder, "log"))
            counts = collections.Counter(outcomes.values())
            bad = sorted(seed for seed, outcome in outcomes.items() if outcome in OUTCOMES[2:])
            columns = [
                *(counts[outcome] for outcome in OUTCOMES),
                round(sum(os.times()[:4]) - start),
            ]
            print(f"{name:10}", *(f"{x:10}" for x in columns), "", *bad[:8], flush=True)
            failed |= bool(bad)
    return failed


if __name__ == "__main__":
    sys.exit(main())
